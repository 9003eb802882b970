"""Gymnasium's Reacher and Pusher."""

from dataclasses import dataclass

import numpy as np

from phyz_env._physics.data import Data
from phyz_env._physics.model import Model
from phyz_env._tasks.base import Outcome, Random, Task
from phyz_env._trace.graph import Scalar, Vector
from phyz_env._trace.ops import cos, norm, sin, sum_of_squares, vector


def _check_joints(task: Task, model: Model, least: int) -> None:
    if model.nv < least:
        raise ValueError(f"the model has too few joints for {task.id}, whose reset places the last {least}")


@dataclass(frozen=True, kw_only=True)
class Reacher(Task):
    id = "Reacher-v5"
    xml_file = "reacher.xml"
    frame_skip = 2
    max_episode_steps = 50
    reward_threshold = -3.75

    reward_dist_weight: float = 1.0
    reward_control_weight: float = 1.0

    def reset(self, model: Model, random: Random) -> tuple[Vector, Vector]:
        _check_joints(self, model, 2)
        q = random.uniform(-0.1, 0.1, model.nq) + model.qpos0
        q[-2:] = random.until(lambda: random.uniform(-0.2, 0.2, 2), lambda goal: norm(goal) < 0.2, 2)
        v = random.uniform(-0.005, 0.005, model.nv)
        v[-2:] = 0.0
        return q, v

    def observe(self, data: Data) -> dict[str, Vector]:
        return {
            "cos": cos(data.qpos[:2]),
            "sin": sin(data.qpos[:2]),
            "target": data.qpos[2:],
            "qvel": data.qvel[:2],
            "miss": (data.xpos("fingertip") - data.xpos("target"))[:2],
        }

    def judge(self, before: Data, after: Data, action: Vector, dt: Scalar) -> Outcome:
        terms = {
            "reward_dist": -(norm(after.xpos("fingertip") - after.xpos("target")) * self.reward_dist_weight),
            "reward_ctrl": -(sum_of_squares(action) * self.reward_control_weight),
        }
        return Outcome(sum(terms.values()), np.False_, terms)


@dataclass(frozen=True, kw_only=True)
class Pusher(Task):
    id = "Pusher-v5"
    xml_file = "pusher_v5.xml"
    frame_skip = 5
    max_episode_steps = 100
    reward_threshold = 0.0

    reward_near_weight: float = 0.5
    reward_dist_weight: float = 1.0
    reward_control_weight: float = 0.1

    def reset(self, model: Model, random: Random) -> tuple[Vector, Vector]:
        _check_joints(self, model, 4)
        low, high = vector([-0.3, -0.2]), vector([0.0, 0.2])
        q = vector(model.qpos0)
        q[-4:-2] = random.until(lambda: random.uniform(low, high, 2), lambda place: norm(place) > 0.17, 2)
        q[-2:] = 0.0
        v = random.uniform(-0.005, 0.005, model.nv)
        v[-4:] = 0.0
        return q, v

    def observe(self, data: Data) -> dict[str, Vector]:
        bodies = {name: data.xpos(name) for name in ("tips_arm", "object", "goal")}
        return {"qpos": data.qpos[:7], "qvel": data.qvel[:7], **bodies}

    def judge(self, before: Data, after: Data, action: Vector, dt: Scalar) -> Outcome:
        terms = {
            "reward_dist": -(norm(after.xpos("object") - after.xpos("goal")) * self.reward_dist_weight),
            "reward_ctrl": -(sum_of_squares(action) * self.reward_control_weight),
            "reward_near": -(norm(after.xpos("object") - after.xpos("tips_arm")) * self.reward_near_weight),
        }
        return Outcome(sum(terms.values()), np.False_, terms)
