"""Makes the env of a task, and registers the built-in ones under `phyz/`."""

import re
from typing import Any, cast

import gymnasium
from gymnasium.envs.registration import ENV_ID_RE, EnvSpec

from phyz_env._env.vector import PhyzVectorEnv
from phyz_env._load.load import model_names
from phyz_env._tasks import NAMESPACE, TASK_IDS, plain_id
from phyz_env._tasks.base import task_id
from phyz_env._tasks.resolve import GivenTask, find_task

_VECTOR_ENTRY_POINT = "phyz_env:PhyzVectorEnv"
_IGNORED = ("disable_env_checker", "copy", "shared_memory", "context", "daemon")


def register_tasks() -> None:
    for name in TASK_IDS:
        if f"{NAMESPACE}/{name}" not in gymnasium.registry:
            gymnasium.register(f"{NAMESPACE}/{name}", **_registration(name))


def _registration(given: GivenTask) -> dict[str, Any]:
    task = find_task(given)
    return {
        "entry_point": "phyz_env:PhyzEnv",
        "vector_entry_point": _VECTOR_ENTRY_POINT,
        "max_episode_steps": task.env_keywords.get("max_episode_steps", task.max_episode_steps),
        "reward_threshold": getattr(task, "reward_threshold", None),
        "kwargs": {"task": given},
    }


def _spec(given: GivenTask) -> EnvSpec:
    if isinstance(given, str):
        for spec in map(gymnasium.registry.get, (f"{NAMESPACE}/{plain_id(given)}", given)):
            if spec is not None and spec.vector_entry_point == _VECTOR_ENTRY_POINT:
                return spec
    name = task_id(find_task(given))
    return EnvSpec(name if ENV_ID_RE.fullmatch(name) else re.sub(r"\W", "_", name), **_registration(given))


def make_vec(
    id: GivenTask,
    num_envs: int = 1,
    vectorization_mode: gymnasium.VectorizeMode | str | None = None,
    vector_kwargs: dict[str, Any] | None = None,
    **keywords: Any,
) -> PhyzVectorEnv:
    """As `gymnasium.make_vec`, for a task's id, its class, an instance or "module:Class".

    It takes that task's keywords and those of `PhyzVectorEnv`. So that a call written for Gymnasium works as it is,
    `vector_kwargs` may hold `autoreset_mode`, and options for worker processes have no effect.
    """
    if isinstance(id, str) and (id in model_names() or id.lower().endswith((".xml", ".urdf"))):
        raise ValueError(f"{id!r} is a model, not a task: use phyz_env.PhyzVectorEnv({id!r}, num_envs)")
    spec = _spec(id)
    if vectorization_mode is not None:
        gymnasium.VectorizeMode(vectorization_mode)
    if keywords.pop("wrappers", None):
        raise TypeError("wrappers would run once for each world; wrap the result with gymnasium.wrappers.vector")
    keywords = {name: value for name, value in (keywords | (vector_kwargs or {})).items() if name not in _IGNORED}
    if "task" in keywords:
        raise TypeError("make_vec takes the task as its first argument, not as a keyword")
    return cast(PhyzVectorEnv, gymnasium.make_vec(spec, num_envs, **keywords))
