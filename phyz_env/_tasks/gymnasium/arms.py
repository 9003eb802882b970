"""Gymnasium's Reacher and Pusher."""

from typing import Any

import numpy as np

from phyz_env._tasks.gymnasium.base import GymnasiumTask, Named, cost, free_camera
from phyz_env._tasks.world.world import World


def _check_joints(world: World, least: int) -> None:
    if world.model.nv < least:
        raise IndexError(f"its reset places the last {least}")


def _distance(world: World, first: str, second: str) -> Any:
    return np.linalg.norm(world.body(first).xpos - world.body(second).xpos)


class Reacher(GymnasiumTask):
    id = "Reacher-v5"
    xml_file = "reacher.xml"
    frame_skip = 2
    max_episode_steps = 50
    reward_threshold = -3.75

    reward_dist_weight: float = 1.0
    reward_control_weight: float = 1.0

    def reset(self, world: World) -> None:
        _check_joints(world, 2)
        random, q = world.random, world.qpos
        q += random.uniform(-0.1, 0.1, world.model.nq)
        q[-2:] = random.until(lambda: random.uniform(-0.2, 0.2, 2), lambda goal: np.linalg.norm(goal) < 0.2, 2)
        world.qvel = random.uniform(-0.005, 0.005, world.model.nv)
        world.qvel[-2:] = 0.0

    def observe(self, world: World) -> Named:
        return {
            "cos": np.cos(world.qpos[:2]),
            "sin": np.sin(world.qpos[:2]),
            "target": world.qpos[2:],
            "qvel": world.qvel[:2],
            "miss": (world.body("fingertip").xpos - world.body("target").xpos)[:2],
        }

    def reward(self, world: World) -> Named:
        return {
            "reward_dist": -(_distance(world, "fingertip", "target") * self.reward_dist_weight),
            "reward_ctrl": cost(world.action, self.reward_control_weight),
        }


class Pusher(GymnasiumTask):
    id = "Pusher-v5"
    xml_file = "pusher_v5.xml"
    env_keywords = free_camera(distance=4.0)
    frame_skip = 5
    max_episode_steps = 100
    reward_threshold = 0.0

    reward_near_weight: float = 0.5
    reward_dist_weight: float = 1.0
    reward_control_weight: float = 0.1

    def reset(self, world: World) -> None:
        _check_joints(world, 4)
        random, q, low, high = world.random, world.qpos, [-0.3, -0.2], [0.0, 0.2]
        q[-4:-2] = random.until(lambda: random.uniform(low, high, 2), lambda place: np.linalg.norm(place) > 0.17, 2)
        q[-2:] = 0.0
        world.qvel = random.uniform(-0.005, 0.005, world.model.nv)
        world.qvel[-4:] = 0.0

    def observe(self, world: World) -> Named:
        bodies = {name: world.body(name).xpos for name in ("tips_arm", "object", "goal")}
        return {"qpos": world.qpos[:7], "qvel": world.qvel[:7], **bodies}

    def reward(self, world: World) -> Named:
        return {
            "reward_dist": -(_distance(world, "object", "goal") * self.reward_dist_weight),
            "reward_ctrl": cost(world.action, self.reward_control_weight),
            "reward_near": -(_distance(world, "object", "tips_arm") * self.reward_near_weight),
        }
