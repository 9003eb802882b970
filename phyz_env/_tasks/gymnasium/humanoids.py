"""Gymnasium's Humanoid and HumanoidStandup."""

import math
from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np

from phyz_env._tasks.gymnasium.base import Named, Range, clipped, cost, free_camera, inside
from phyz_env._tasks.gymnasium.runners import Locomotion, ground_position
from phyz_env._tasks.world.world import World


class _Humanoid(Locomotion):
    frame_skip = 5
    ground_coordinates = 2
    info_dtypes: ClassVar[Mapping[str, str]] = {}

    ctrl_cost_weight: float = 0.1
    reset_noise_scale: float = 1e-2
    include_cinert_in_observation: bool = True
    include_cvel_in_observation: bool = True
    include_qfrc_actuator_in_observation: bool = True
    include_cfrc_ext_in_observation: bool = True

    def observe(self, world: World) -> Named:
        return super().observe(world) | {
            "cinert": world.cinert[1:] if self.include_cinert_in_observation else np.zeros(0),
            "cvel": world.cvel[1:] if self.include_cvel_in_observation else np.zeros(0),
            "qfrc_actuator": world.qfrc_actuator[6:] if self.include_qfrc_actuator_in_observation else np.zeros(0),
            "cfrc_ext": world.cfrc_ext[1:] if self.include_cfrc_ext_in_observation else np.zeros(0),
        }

    def observation_structure(self, nq: int, sizes: dict[str, int]) -> dict[str, int]:
        return super().observation_structure(nq, sizes) | {"ten_length": 0, "ten_velocity": 0}

    def info(self, world: World) -> Named:
        return {"tendon_length": world.ten_length, "tendon_velocity": world.ten_velocity}


class Humanoid(_Humanoid):
    id = "Humanoid-v5"
    xml_file = "humanoid.xml"
    env_keywords = free_camera(distance=4.0, lookat=(0.0, 0.0, 2.0), elevation=-20.0)

    forward_reward_weight: float = 1.25
    contact_cost_weight: float = 5e-7
    contact_cost_range: Range = (-math.inf, 10.0)
    healthy_reward: float = 5.0
    terminate_when_unhealthy: bool = True
    healthy_z_range: Range = (1.0, 2.0)

    def info(self, world: World) -> Named:
        return ground_position(world) | super().info(world)

    def reward(self, world: World) -> Named:
        return {
            "reward_survive": np.where(inside(world.qpos[2], self.healthy_z_range), self.healthy_reward, 0.0),
            "reward_forward": self.velocity(world)[0] * self.forward_reward_weight,
            "reward_ctrl": cost(world.action, self.ctrl_cost_weight),
            "reward_contact": -clipped(-cost(world.cfrc_ext, self.contact_cost_weight), *self.contact_cost_range),
        }

    def terminated(self, world: World) -> Any:
        return ~inside(world.qpos[2], self.healthy_z_range) & self.terminate_when_unhealthy

    def step_info(self, world: World) -> Named:
        return {"x_velocity": self.velocity(world)[0], "y_velocity": self.velocity(world)[1]}

    def velocity(self, world: World) -> Any:
        return (world.body(0).subtree_com - world.previous.body(0).subtree_com) / world.dt


class HumanoidStandup(_Humanoid):
    id = "HumanoidStandup-v5"
    xml_file = "humanoidstandup.xml"
    env_keywords = free_camera(distance=4.0, lookat=(0.0, 0.0, 0.8925), elevation=-20.0)

    uph_cost_weight: float = 1.0  # Gymnasium stores it and never uses it.
    impact_cost_weight: float = 5e-7
    impact_cost_range: Range = (-math.inf, 10.0)

    def info(self, world: World) -> Named:
        x, y, z = world.qpos[:3]
        position = {"x_position": x, "y_position": y, "z_distance_from_origin": z - world.model.qpos0[2]}
        return position | super().info(world)

    def reward(self, world: World) -> Named:
        return {
            "reward_linup": world.qpos[2] / world.model.opt.timestep,
            "reward_quadctrl": cost(world.action, self.ctrl_cost_weight),
            "reward_impact": -clipped(-cost(world.cfrc_ext, self.impact_cost_weight), *self.impact_cost_range),
            "_constant": 1.0,
        }
