"""Makes envs by Gymnasium's ids, and registers those ids under `phyz/`."""

from typing import Any, cast

import gymnasium

from phyz_env._env.vector import PhyzVectorEnv
from phyz_env._physics.load import model_names
from phyz_env._tasks import NAMESPACE, TASKS, find_task

_IGNORED = ("disable_env_checker", "copy", "shared_memory", "context", "daemon")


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


def make_vec(
    id: str,
    num_envs: int = 1,
    vectorization_mode: gymnasium.VectorizeMode | str | None = None,
    vector_kwargs: dict[str, Any] | None = None,
    **keywords: Any,
) -> PhyzVectorEnv:
    """As `gymnasium.make_vec`, for one of Gymnasium's v5 MuJoCo tasks.

    It takes that task's keywords and those of `PhyzVectorEnv`. So that a call written for Gymnasium works as it is,
    `vector_kwargs` may hold `autoreset_mode`, and what only says how to run separate envs has no effect.
    """
    if isinstance(id, str) and (id in model_names() or id.lower().endswith((".xml", ".urdf"))):
        raise ValueError(f"{id!r} is a model, not a task: use phyz_env.PhyzVectorEnv({id!r}, num_envs)")
    task = find_task(id)
    if vectorization_mode is not None:
        gymnasium.VectorizeMode(vectorization_mode)
    if keywords.pop("wrappers", None):
        raise TypeError("wrappers would run once for each world; wrap the result with gymnasium.wrappers.vector")
    keywords = {name: value for name, value in (keywords | (vector_kwargs or {})).items() if name not in _IGNORED}
    return cast(PhyzVectorEnv, gymnasium.make_vec(f"{NAMESPACE}/{task.id}", num_envs, task=task.id, **keywords))
