"""A model with no task."""

from dataclasses import dataclass

import numpy as np

from phyz_env._physics.data import Data
from phyz_env._physics.model import Model
from phyz_env._tasks.base import Outcome, Random, Task
from phyz_env._trace.graph import Scalar, Vector
from phyz_env._trace.ops import vector, zeros


@dataclass(frozen=True, kw_only=True)
class Bare(Task):
    id = "a model without a task"
    max_episode_steps = None

    keyframe: int | str | None = None

    def start_keyframe(self, model: Model) -> int | None:
        return None if self.keyframe is None else model.index("keyframe", self.keyframe)

    def reset(self, model: Model, random: Random) -> tuple[Vector, Vector]:
        key = self.start_keyframe(model)
        if key is None:
            return vector(model.qpos0), zeros(model.nv)
        return vector(model.key_qpos[key]), vector(model.key_qvel[key])

    def observe(self, data: Data) -> dict[str, Vector]:
        return {"qpos": data.qpos, "qvel": data.qvel}

    def judge(self, before: Data, after: Data, action: Vector, dt: Scalar) -> Outcome:
        return Outcome(0.0, np.False_, {})
