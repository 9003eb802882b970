"""Gymnasium's tasks that move along x on a flat model: HalfCheetah, Hopper, Walker2d and Swimmer."""

import math
from typing import Any, ClassVar

import numpy as np

from phyz_env._tasks.gymnasium.base import GymnasiumTask, Named, Range, add_noise, clipped, cost, free_camera, inside
from phyz_env._tasks.world.world import World


class Locomotion(GymnasiumTask):
    """Starts near `qpos0`, and can hide the leading positions, which say where on the ground it is."""

    ground_coordinates: ClassVar[int] = 1
    normal_velocity_noise: ClassVar[bool] = False

    reset_noise_scale: float = 0.1
    exclude_current_positions_from_observation: bool = True

    def reset(self, world: World) -> None:
        add_noise(world, self.reset_noise_scale, normal_velocity=self.normal_velocity_noise)

    def observe(self, world: World) -> Named:
        skipped = self.ground_coordinates if self.exclude_current_positions_from_observation else 0
        return {"qpos": world.qpos[skipped:], "qvel": world.qvel}

    def observation_structure(self, nq: int, sizes: dict[str, int]) -> dict[str, int]:
        return {"skipped_qpos": nq - sizes["qpos"], **sizes}


def ground_position(world: World) -> Named:
    return {
        "x_position": world.qpos[0],
        "y_position": world.qpos[1],
        "distance_from_origin": np.linalg.norm(world.qpos[:2]),
    }


def _speed(world: World, axis: int) -> Any:
    return (world.qpos[axis] - world.previous.qpos[axis]) / world.dt


class Runner(Locomotion):
    forward_reward_weight: float = 1.0
    ctrl_cost_weight: float = 0.1

    def reward(self, world: World) -> Named:
        return {
            "reward_forward": _speed(world, 0) * self.forward_reward_weight,
            "reward_ctrl": cost(world.action, self.ctrl_cost_weight),
        }

    def step_info(self, world: World) -> Named:
        return {"x_velocity": _speed(world, 0)}


class HalfCheetah(Runner):
    id = "HalfCheetah-v5"
    xml_file = "half_cheetah.xml"
    env_keywords = free_camera(distance=4.0)
    frame_skip = 5
    reward_threshold = 4800.0
    normal_velocity_noise = True

    def info(self, world: World) -> Named:
        return {"x_position": world.qpos[0]}


class Swimmer(Runner):
    id = "Swimmer-v5"
    xml_file = "swimmer.xml"
    frame_skip = 4
    reward_threshold = 360.0
    ground_coordinates = 2

    ctrl_cost_weight: float = 1e-4

    def info(self, world: World) -> Named:
        return ground_position(world)

    def step_info(self, world: World) -> Named:
        return super().step_info(world) | {"y_velocity": _speed(world, 1)}


class Walker2d(Runner):
    id = "Walker2d-v5"
    xml_file = "walker2d_v5.xml"
    env_keywords = free_camera(distance=4.0, lookat=(0.0, 0.0, 1.15), elevation=-20.0)
    frame_skip = 4

    ctrl_cost_weight: float = 1e-3
    healthy_reward: float = 1.0
    terminate_when_unhealthy: bool = True
    healthy_z_range: Range = (0.8, 2.0)
    healthy_angle_range: Range = (-1.0, 1.0)
    reset_noise_scale: float = 5e-3

    def observe(self, world: World) -> Named:
        return super().observe(world) | {"qvel": clipped(world.qvel, -10.0, 10.0)}

    def info(self, world: World) -> Named:
        return {"x_position": world.qpos[0], "z_distance_from_origin": world.qpos[1] - world.model.qpos0[1]}

    def healthy(self, world: World) -> Any:
        return inside(world.qpos[1], self.healthy_z_range) & inside(world.qpos[2], self.healthy_angle_range)

    def reward(self, world: World) -> Named:
        return super().reward(world) | {"reward_survive": np.where(self.healthy(world), self.healthy_reward, 0.0)}

    def terminated(self, world: World) -> Any:
        return ~self.healthy(world) & self.terminate_when_unhealthy


class Hopper(Walker2d):
    id = "Hopper-v5"
    xml_file = "hopper.xml"
    env_keywords = free_camera(distance=3.0, lookat=(0.0, 0.0, 1.15), elevation=-20.0)
    reward_threshold = 3800.0

    healthy_state_range: Range = (-100.0, 100.0)
    healthy_z_range: Range = (0.7, math.inf)
    healthy_angle_range: Range = (-0.2, 0.2)

    def healthy(self, world: World) -> Any:
        state = np.concatenate([world.qpos[2:], world.qvel])
        return super().healthy(world) & np.all(inside(state, self.healthy_state_range))
