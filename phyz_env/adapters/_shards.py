"""Runs a range of a larger env's worlds in an env of its own, and joins the results of such shards."""

import warnings
from collections.abc import Sequence
from dataclasses import fields
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from phyz_env._env.checkpoint.format import Checkpoint, checkpoint_of, resume_from
from phyz_env._env.checkpoint.state import action_spaces, restorer
from phyz_env._env.registry import make_vec
from phyz_env._env.results import Info, Mask, StepResult
from phyz_env._env.rollout import Rollout
from phyz_env._env.vector import PhyzVectorEnv, core_of
from phyz_env._gpu.host import copy_into, fresh_array
from phyz_env._gpu.receipt import Receipt
from phyz_env._observations import Observations, each, final_obs, gathered
from phyz_env._tasks.resolve import names_task

DESCRIBED = (
    *("single_observation_space", "single_action_space", "metadata", "spec"),
    *("autoreset_mode", "frame_skip", "dt", "max_episode_steps", "layout"),
)


class Reply(NamedTuple):
    value: Any
    error: Exception | None
    warnings: list[Warning | str]


class Shard:
    """Every call goes through `run`, so that errors and warnings reach the caller's process as they were."""

    def run(self, method: str, *args: Any) -> Reply:
        value, error = None, None
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", RuntimeWarning)
            try:
                value = getattr(self, method)(*args)
            except Exception as failure:
                error = failure
        return Reply(value, error, [warning.message for warning in caught])

    def build(self, source: Any, worlds: range, keywords: dict[str, Any]) -> dict[str, Any]:
        if names_task(source):
            self._envs = envs = make_vec(source, len(worlds), **keywords)
        else:
            self._envs = envs = PhyzVectorEnv(source, len(worlds), **keywords)
        self._core = core_of(envs)
        self._core.rollout_collector(first_world=worlds.start)
        self._core.buffers.number_worlds(worlds.start)
        described = {name: getattr(envs, name) for name in DESCRIBED}
        return described | {"adapter": envs.gpu.info, "varied": self._core.attributes.varied.shapes}

    def reset(self, seeds: Any, mask: Mask | None) -> tuple[Observations, Info]:
        if mask is not None and not mask.any():
            return self._observations(), {}
        return self._envs.reset(seed=seeds, options=None if mask is None else {"reset_mask": mask})

    def step(self, actions: NDArray[Any], mask: Mask | None) -> StepResult:
        if mask is not None and not mask.any():
            return self._observations(), np.zeros(len(mask), self._core.config.dtype), mask, mask, {}
        result = self._envs.step(actions, mask=mask)
        if "final_obs" in (info := result[4]):  # One array travels far faster than one for each world.
            info["final_obs"] = gathered(np.stack, info["final_obs"][info["_final_obs"]])
        return result

    def rollout(self, policy: Any, steps: int, keywords: dict[str, Any]) -> Rollout:
        return self._envs.rollout(policy, steps, **keywords)

    def call(self, name: str, args: Sequence[Any], keywords: dict[str, Any]) -> tuple[Any, ...]:
        return self._envs.call(name, *args, **keywords)

    def set_attr(self, name: str, values: Any) -> None:
        self._envs.set_attr(name, values)

    def set_table(self, name: str, values: Any) -> None:
        self._envs.set_table(name, values)

    def capture(self) -> Checkpoint:
        return checkpoint_of(self._envs)

    def check(self, checkpoint: Checkpoint) -> None:
        restorer(self._core, action_spaces(self._envs), checkpoint)

    def resume(self, checkpoint: Checkpoint) -> tuple[Observations, Info, Mask]:
        """Gives the observations, the info, and a mask of the worlds that have finished."""
        with warnings.catch_warnings(action="ignore"):  # `check` has already issued the warnings.
            return *resume_from(self._envs, checkpoint), self._core.buffers.read("ended")[:, 0] != 0

    def _observations(self) -> Observations:
        envs = self._envs
        return each(lambda x, box: x.numpy().astype(box.dtype), envs.resident.observations, envs.observation_space)


def join(arrays: Sequence[Observations], axis: int = 0) -> Observations:
    """As `np.concatenate`, on several threads and into memory whose pages are in place. Dicts join key by key."""
    if isinstance(arrays[0], dict):
        return gathered(lambda parts: join(parts, axis), arrays)
    shape, ends = list(arrays[0].shape), np.cumsum([array.shape[axis] for array in arrays])
    shape[axis] = int(ends[-1])
    joined = fresh_array(tuple(shape), arrays[0].dtype)
    for part, array in zip(np.split(joined, ends[:-1], axis), arrays, strict=True):
        copy_into(part, array)
    return joined


def join_infos(infos: Sequence[Info], shards: Sequence[range]) -> Info:
    """A shard that lacks a key contributes zeros, as worlds that do not report it do in one env."""
    joined: Info = {}
    for key, example in {key: value for info in infos for key, value in info.items()}.items():
        if key == "final_obs":
            joined[key] = join([info[key] for info in infos if key in info])
        elif isinstance(example, dict):
            joined[key] = join_infos([info.get(key, {}) for info in infos], shards)
        else:
            joined[key] = np.full(
                (shards[-1].stop, *example.shape[1:]), None if key == "not_finite" else 0, example.dtype
            )
            for info, worlds in zip(infos, shards, strict=True):
                if key in info:
                    joined[key][worlds.start : worlds.stop] = info[key]
    if "final_obs" in joined:
        joined["final_obs"] = final_obs(joined["final_obs"], joined["_final_obs"])
    return joined


def join_rollouts(batches: Sequence[Rollout]) -> Rollout:
    parts = {field.name: [getattr(batch, field.name) for batch in batches] for field in fields(Rollout)}
    receipts, finals, last = (parts.pop(name) for name in ("receipt", "final_observations", "last_observations"))
    totals = {field.name: [getattr(receipt, field.name) for receipt in receipts] for field in fields(Receipt)}
    steps = np.concatenate([np.nonzero(batch.terminated | batch.truncated)[0] for batch in batches])
    return Rollout(
        **{name: join(arrays, axis=1) for name, arrays in parts.items()},
        final_observations=each(lambda rows: rows[np.argsort(steps, kind="stable")], join(finals)),
        last_observations=join(last),
        receipt=Receipt(**{name: sum(values[1:], values[0]) for name, values in totals.items()}),
    )
