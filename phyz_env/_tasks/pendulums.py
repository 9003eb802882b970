"""Gymnasium's InvertedPendulum and InvertedDoublePendulum."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar

from phyz_env._physics.data import Data
from phyz_env._physics.model import Model
from phyz_env._tasks.base import Outcome, Random, Task, noisy_start
from phyz_env._trace.graph import Scalar, Vector
from phyz_env._trace.ops import clip, cos, sin, where


@dataclass(frozen=True, kw_only=True)
class InvertedPendulum(Task):
    id = "InvertedPendulum-v5"
    xml_file = "inverted_pendulum.xml"
    frame_skip = 2
    reward_threshold = 950.0
    info_dtypes: ClassVar[Mapping[str, str]] = {"reward_survive": "int64"}

    reset_noise_scale: float = 0.01

    def reset(self, model: Model, random: Random) -> tuple[Vector, Vector]:
        return noisy_start(model, random, self.reset_noise_scale, normal_velocity=False)

    def observe(self, data: Data) -> dict[str, Vector]:
        return {"qpos": data.qpos, "qvel": data.qvel}

    def judge(self, before: Data, after: Data, action: Vector, dt: Scalar) -> Outcome:
        fallen = abs(after.qpos[1]) > 0.2
        reward = where(fallen, 0.0, 1.0)
        return Outcome(reward, fallen, {"reward_survive": reward})


@dataclass(frozen=True, kw_only=True)
class InvertedDoublePendulum(Task):
    id = "InvertedDoublePendulum-v5"
    xml_file = "inverted_double_pendulum.xml"
    frame_skip = 5
    reward_threshold = 9100.0

    healthy_reward: float = 10.0
    reset_noise_scale: float = 0.1

    def reset(self, model: Model, random: Random) -> tuple[Vector, Vector]:
        return noisy_start(model, random, self.reset_noise_scale, normal_velocity=True)

    def observe(self, data: Data) -> dict[str, Vector]:
        return {
            "cart": data.qpos[:1],
            "sin": sin(data.qpos[1:]),
            "cos": cos(data.qpos[1:]),
            "qvel": clip(data.qvel, -10.0, 10.0),
            "qfrc_constraint": clip(data.qfrc_constraint[:1], -10.0, 10.0),
        }

    def judge(self, before: Data, after: Data, action: Vector, dt: Scalar) -> Outcome:
        x, _, height = after.site_xpos(0)
        lower, upper = after.qvel[1:3]
        fallen = height <= 1.0
        terms = {
            "reward_survive": where(fallen, 0.0, self.healthy_reward),
            "distance_penalty": -(x * x * 0.01 + (height - 2.0) * (height - 2.0)),
            "velocity_penalty": -(lower * lower * 1e-3 + upper * upper * 5e-3),
        }
        return Outcome(sum(terms.values()), fallen, terms)
