"""Gymnasium's tasks that move along x on a flat model: HalfCheetah, Hopper, Walker2d and Swimmer."""

import math
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from phyz_env._physics.data import Data
from phyz_env._physics.model import Model
from phyz_env._tasks.base import Named, Outcome, Random, Range, Task, inside, noisy_start
from phyz_env._trace.graph import Scalar, Vector
from phyz_env._trace.ops import all_of, clip, norm, sum_of_squares, where


@dataclass(frozen=True, kw_only=True)
class Locomotion(Task):
    """Starts near `qpos0`, and can hide the leading positions, which say where on the ground it is."""

    ground_coordinates: ClassVar[int] = 1
    normal_velocity_noise: ClassVar[bool] = False

    reset_noise_scale: float = 0.1
    exclude_current_positions_from_observation: bool = True

    def reset(self, model: Model, random: Random) -> tuple[Vector, Vector]:
        return noisy_start(model, random, self.reset_noise_scale, normal_velocity=self.normal_velocity_noise)

    def observe(self, data: Data) -> dict[str, Vector]:
        skipped = self.ground_coordinates if self.exclude_current_positions_from_observation else 0
        return {"qpos": data.qpos[skipped:], "qvel": data.qvel}

    def observation_structure(self, model: Model, sizes: dict[str, int]) -> dict[str, int]:
        return {"skipped_qpos": model.nq - sizes["qpos"], **sizes}


def ground_position(data: Data) -> Named:
    return {
        "x_position": data.qpos[0],
        "y_position": data.qpos[1],
        "distance_from_origin": norm(data.qpos[:2]),
    }


@dataclass(frozen=True, kw_only=True)
class Runner(Locomotion):
    forward_reward_weight: float = 1.0
    ctrl_cost_weight: float = 0.1

    def judge(self, before: Data, after: Data, action: Vector, dt: Scalar) -> Outcome:
        speed = (after.qpos[0] - before.qpos[0]) / dt
        terms = {
            "reward_forward": speed * self.forward_reward_weight,
            "reward_ctrl": -(sum_of_squares(action) * self.ctrl_cost_weight),
        }
        return Outcome(sum(terms.values()), np.False_, {"x_velocity": speed, **terms})


@dataclass(frozen=True, kw_only=True)
class HalfCheetah(Runner):
    id = "HalfCheetah-v5"
    xml_file = "half_cheetah.xml"
    frame_skip = 5
    reward_threshold = 4800.0
    normal_velocity_noise = True

    def describe(self, data: Data) -> Named:
        return {"x_position": data.qpos[0]}


@dataclass(frozen=True, kw_only=True)
class Swimmer(Runner):
    id = "Swimmer-v5"
    xml_file = "swimmer.xml"
    frame_skip = 4
    reward_threshold = 360.0
    ground_coordinates = 2

    ctrl_cost_weight: float = 1e-4

    def describe(self, data: Data) -> Named:
        return ground_position(data)

    def judge(self, before: Data, after: Data, action: Vector, dt: Scalar) -> Outcome:
        reward, terminated, info = super().judge(before, after, action, dt)
        return Outcome(reward, terminated, info | {"y_velocity": (after.qpos[1] - before.qpos[1]) / dt})


@dataclass(frozen=True, kw_only=True)
class Walker2d(Runner):
    id = "Walker2d-v5"
    xml_file = "walker2d_v5.xml"
    frame_skip = 4

    ctrl_cost_weight: float = 1e-3
    healthy_reward: float = 1.0
    terminate_when_unhealthy: bool = True
    healthy_z_range: Range = (0.8, 2.0)
    healthy_angle_range: Range = (-1.0, 1.0)
    reset_noise_scale: float = 5e-3

    def observe(self, data: Data) -> dict[str, Vector]:
        return super().observe(data) | {"qvel": clip(data.qvel, -10.0, 10.0)}

    def describe(self, data: Data) -> Named:
        return {"x_position": data.qpos[0], "z_distance_from_origin": data.qpos[1] - data.model.qpos0[1]}

    def healthy(self, data: Data) -> Scalar:
        return inside(data.qpos[1], self.healthy_z_range) & inside(data.qpos[2], self.healthy_angle_range)

    def judge(self, before: Data, after: Data, action: Vector, dt: Scalar) -> Outcome:
        reward, _, info = super().judge(before, after, action, dt)
        healthy = self.healthy(after)
        bonus = where(healthy, self.healthy_reward, 0.0)
        return Outcome(reward + bonus, ~healthy & self.terminate_when_unhealthy, info | {"reward_survive": bonus})


@dataclass(frozen=True, kw_only=True)
class Hopper(Walker2d):
    id = "Hopper-v5"
    xml_file = "hopper.xml"
    reward_threshold = 3800.0

    healthy_state_range: Range = (-100.0, 100.0)
    healthy_z_range: Range = (0.7, math.inf)
    healthy_angle_range: Range = (-0.2, 0.2)

    def healthy(self, data: Data) -> Scalar:
        state = [*data.qpos[2:], *data.qvel]
        return super().healthy(data) & all_of(inside(x, self.healthy_state_range) for x in state)
