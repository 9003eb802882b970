"""Makes envs by Gymnasium's ids, and registers those ids under `phyz/`."""

from typing import Any, cast

import gymnasium

from phyz_env._env.vector import PhyzVectorEnv
from phyz_env._tasks import NAMESPACE, TASKS, find_task


def register_tasks() -> None:
    for task in TASKS.values():
        if f"{NAMESPACE}/{task.id}" not in gymnasium.registry:
            gymnasium.register(
                f"{NAMESPACE}/{task.id}",
                entry_point="phyz_env:PhyzEnv",
                vector_entry_point="phyz_env:PhyzVectorEnv",
                max_episode_steps=task.max_episode_steps,
                reward_threshold=task.reward_threshold,
                kwargs={"task": task.id},
            )


def make_vec(id: str, num_envs: int = 1, **keywords: Any) -> PhyzVectorEnv:
    """As `gymnasium.make_vec`, for one of Gymnasium's v5 MuJoCo tasks.

    It takes that task's keywords and those of `PhyzVectorEnv`. Gymnasium's `vectorization_mode` has no effect, and
    `vector_kwargs` may hold `autoreset_mode`, so that a call written for Gymnasium works as it is.
    """
    if (mode := keywords.pop("vectorization_mode", None)) is not None:
        gymnasium.VectorizeMode(mode)
    if keywords.pop("wrappers", None):
        raise TypeError("wrappers would run once for each world; wrap the result with gymnasium.wrappers.vector")
    keywords |= keywords.pop("vector_kwargs", None) or {}
    return cast(PhyzVectorEnv, gymnasium.make_vec(f"{NAMESPACE}/{find_task(id).id}", num_envs, **keywords))
