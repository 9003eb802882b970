"""Gymnasium's Humanoid and HumanoidStandup."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from phyz_env._physics.data import Data
from phyz_env._physics.model import Model
from phyz_env._tasks.base import Named, Outcome, Range, inside
from phyz_env._tasks.runners import Locomotion, ground_position
from phyz_env._trace.graph import Scalar, Vector
from phyz_env._trace.ops import clip, sum_of_squares, where, zeros


@dataclass(frozen=True, kw_only=True)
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

    def observe(self, data: Data) -> dict[str, Vector]:
        return super().observe(data) | {
            "cinert": data.cinert[1:] if self.include_cinert_in_observation else zeros(0),
            "cvel": data.cvel[1:] if self.include_cvel_in_observation else zeros(0),
            "qfrc_actuator": data.qfrc_actuator[6:] if self.include_qfrc_actuator_in_observation else zeros(0),
            "cfrc_ext": data.cfrc_ext[1:] if self.include_cfrc_ext_in_observation else zeros(0),
        }

    def observation_structure(self, model: Model, sizes: dict[str, int]) -> dict[str, int]:
        return super().observation_structure(model, sizes) | {"ten_length": 0, "ten_velocity": 0}

    def describe(self, data: Data) -> Named:
        return {"tendon_length": data.ten_length, "tendon_velocity": data.ten_velocity}


@dataclass(frozen=True, kw_only=True)
class Humanoid(_Humanoid):
    id = "Humanoid-v5"
    xml_file = "humanoid.xml"

    forward_reward_weight: float = 1.25
    contact_cost_weight: float = 5e-7
    contact_cost_range: Range = (-math.inf, 10.0)
    healthy_reward: float = 5.0
    terminate_when_unhealthy: bool = True
    healthy_z_range: Range = (1.0, 2.0)

    def describe(self, data: Data) -> Named:
        return ground_position(data) | super().describe(data)

    def judge(self, before: Data, after: Data, action: Vector, dt: Scalar) -> Outcome:
        velocity = (after.subtree_com(0) - before.subtree_com(0)) / dt
        healthy = inside(after.qpos[2], self.healthy_z_range)
        terms = {
            "reward_survive": where(healthy, self.healthy_reward, 0.0),
            "reward_forward": velocity[0] * self.forward_reward_weight,
            "reward_ctrl": -(sum_of_squares(action) * self.ctrl_cost_weight),
            "reward_contact": -clip(
                sum_of_squares(after.cfrc_ext) * self.contact_cost_weight, *self.contact_cost_range
            ),
        }
        info = {"x_velocity": velocity[0], "y_velocity": velocity[1], **terms}
        return Outcome(sum(terms.values()), ~healthy & self.terminate_when_unhealthy, info)


@dataclass(frozen=True, kw_only=True)
class HumanoidStandup(_Humanoid):
    id = "HumanoidStandup-v5"
    xml_file = "humanoidstandup.xml"

    uph_cost_weight: float = 1.0  # Gymnasium stores it and never uses it.
    impact_cost_weight: float = 5e-7
    impact_cost_range: Range = (-math.inf, 10.0)

    def describe(self, data: Data) -> Named:
        x, y, z = data.qpos[:3]
        position = {"x_position": x, "y_position": y, "z_distance_from_origin": z - data.model.qpos0[2]}
        return position | super().describe(data)

    def judge(self, before: Data, after: Data, action: Vector, dt: Scalar) -> Outcome:
        terms = {
            "reward_linup": after.qpos[2] / after.model.timestep,
            "reward_quadctrl": -(sum_of_squares(action) * self.ctrl_cost_weight),
            "reward_impact": -clip(sum_of_squares(after.cfrc_ext) * self.impact_cost_weight, *self.impact_cost_range),
        }
        return Outcome(sum(terms.values()) + 1.0, np.False_, terms)
