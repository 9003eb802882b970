"""Helpers for the adapters: opening an env, choosing worlds and splitting infos."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import repeat
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from numpy.typing import NDArray

from phyz_env._env.registry import make_vec
from phyz_env._env.results import Info
from phyz_env._tasks.base import Task
from phyz_env._tasks.resolve import GivenTask
from phyz_env.wrappers._base import Envs, autoreset_mode

Worlds = int | Iterable[int] | None


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(f"{error}: install phyz-env with its extra [{extra}]", name=error.name) from error


def open_envs(env: GivenTask | Envs, num_envs: int | None, mode: AutoresetMode, keywords: dict[str, Any]) -> Envs:
    """Makes a task's env in the mode that a library needs, or checks that a given env is in it."""
    if isinstance(env, str | Task | type):
        keywords = {"autoreset_mode": mode} | keywords
        env = make_vec(env, 1 if num_envs is None else num_envs, **keywords)
    elif not isinstance(env, VectorEnv):
        raise TypeError(f"env must be a task, a task's id or a gymnasium.vector.VectorEnv, got {type(env).__name__}")
    elif keywords or num_envs not in (None, env.num_envs):
        raise TypeError(f"{', '.join(keywords) or 'num_envs'} can only be given with a task's id, not with an env")
    if (found := autoreset_mode(env)) != mode:
        raise ValueError(f"this library needs autoreset_mode={mode.value!r}, got {found.value!r}")
    return env


def world_numbers(worlds: Worlds, count: int) -> NDArray[np.intp]:
    if worlds is None:
        return np.arange(count)
    given = np.atleast_1d(list(worlds) if isinstance(worlds, Iterator) else np.asarray(worlds))
    if given.ndim > 1 or (given.size and given.dtype.kind not in "iu"):
        raise TypeError(f"worlds must be chosen by an integer or a list of integers, got {worlds!r}")
    if given.size and not -count <= given.min() <= given.max() < count:
        raise IndexError(f"there are {count} worlds, got the indices {worlds!r}")
    numbers = given.astype(np.intp)
    numbers[numbers < 0] += count
    return numbers


def get_attribute(envs: Envs, name: str, worlds: Worlds) -> list[Any]:
    values = envs.unwrapped.get_attr(name)  # type: ignore[attr-defined]
    return [values[world] for world in world_numbers(worlds, envs.num_envs).tolist()]


def set_attribute(envs: Envs, name: str, value: Any, worlds: Worlds) -> None:
    """Gives one value, which may be a tuple, to each of the worlds."""
    values = [value] * envs.num_envs if worlds is None else get_attribute(envs, name, None)
    for world in world_numbers(worlds, envs.num_envs).tolist():
        values[world] = value
    envs.unwrapped.set_attr(name, values)  # type: ignore[attr-defined]


def empty_dicts(count: int) -> list[Info]:
    return [{} for _ in repeat(None, count)]


def info_dicts(info: Info, worlds: NDArray[np.intp]) -> list[Info]:
    """A dict for each of `worlds`, with what it reported."""
    dicts: list[Info] = empty_dicts(len(worlds))
    for key, values in info.items():
        if key in ("final_obs", "final_info") or (key.startswith("_") and key[1:] in info):
            continue
        reporting, chosen = dicts, worlds
        if "_" + key in info and not (mask := info["_" + key][worlds]).all():
            reporting, chosen = [dicts[k] for k in mask.nonzero()[0].tolist()], worlds[mask]
        if isinstance(values, dict):
            column = info_dicts(values, chosen)
        else:
            column = values[chosen].tolist() if values.ndim == 1 else list(values[chosen])
        for each, value in zip(reporting, column, strict=True):
            each[key] = value
    return dicts
