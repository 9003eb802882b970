"""A model with no task."""

from typing import Any

from phyz_env._tasks.base import Task
from phyz_env._tasks.world.world import World


class Bare(Task):
    id = "a model without a task"
    max_episode_steps = None
    flat_observation = True

    keyframe: int | str | None = None

    def reward(self, world: World) -> float:
        return 0.0

    def observe(self, world: World) -> dict[str, Any]:
        return {"qpos": world.qpos, "qvel": world.qvel}
