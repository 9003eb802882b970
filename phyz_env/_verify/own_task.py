"""Compares a user's task with `ReferenceEnv`, term by term.

Both play the same episodes with random actions. After each step MuJoCo takes over the env's state, so the errors are
those of one step.
"""

import warnings
from collections import defaultdict
from contextlib import closing
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode

from phyz_env._env.vector import PhyzVectorEnv, core_of
from phyz_env._observations import entries
from phyz_env._reference.env import ReferenceEnv
from phyz_env._verify.compare import MEDIAN_BOUND, STATES, Report, Row, state_errors
from phyz_env._verify.reference import converge

_MOST_WORLDS = 16
_RESETS = 0.05  # the share of the worlds that are reset after a step, so that enough starts are compared
_STATE = "q and v"


def verify(*, states: int = STATES, seed: int = 0, **keywords: Any) -> Report:
    count, rng = min(states, _MOST_WORLDS), np.random.default_rng(seed)
    envs = PhyzVectorEnv(num_envs=count, autoreset_mode=AutoresetMode.DISABLED, dtype=np.float64, **keywords)
    with closing(envs), warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".* is not finite")  # The report has them.
        pair = _Pair(envs, [ReferenceEnv(world_index=k, dtype=np.float64, **keywords) for k in range(count)])
        pair.reset(np.ones(count, bool), seed)
        space: Any = envs.single_action_space
        low = np.where(space.bounded_below, space.low, np.minimum(space.high - 2, -1))
        high = np.where(space.bounded_above, space.high, np.maximum(low + 2, 1))
        for _ in range(-(-states // count)):
            ended = pair.step(rng.uniform(low, high, envs.action_space.shape).astype(np.float32))
            if (ended := ended | (rng.random(count) < _RESETS)).any():
                pair.reset(ended, None)
        return Report(str(envs.gpu.info), pair.rows(), {}, [])


class _Pair:
    def __init__(self, envs: PhyzVectorEnv, references: list[ReferenceEnv]) -> None:
        self._envs, self._references = envs, references
        self._errors: dict[str, list[float]] = defaultdict(list)
        self._terms, self._attributes = envs.get_attr("reward_terms")[0], core_of(envs).attributes.names()
        self._faults: dict[str, int] = defaultdict(int)
        for reference in references:
            converge(reference.model)

    def reset(self, mask: Any, seed: int | None) -> None:
        observations, info = self._envs.reset(seed=seed, options={"reset_mask": mask} if seed is None else None)
        worlds = np.flatnonzero(mask).tolist()
        theirs = [self._named(*self._references[k].reset(seed=None if seed is None else seed + k)) for k in worlds]
        self._compare(", after a reset", worlds, self._named(observations, info), theirs)

    def step(self, actions: Any) -> Any:
        """Gives the worlds that have ended."""
        ours = self._envs.step(actions)
        theirs = [reference.step(action) for reference, action in zip(self._references, actions, strict=True)]
        named = [
            dict(zip(("reward", "terminated", "truncated"), x[1:4], strict=True)) | self._named(x[0], x[4])
            for x in (ours, *theirs)
        ]
        self._compare("", list(range(len(theirs))), named[0], named[1:])
        return ours[2] | ours[3]

    def rows(self) -> list[Row]:
        names = sorted(self._errors, key=lambda name: name.endswith("reset"))
        rows = [Row.of(x, np.array(self._errors[x]), MEDIAN_BOUND if x.startswith(_STATE) else np.inf) for x in names]
        return rows + [Row(f"not finite: {what}", count, np.nan, np.nan, False) for what, count in self._faults.items()]

    def _named(self, observations: Any, info: dict[str, Any]) -> dict[str, Any]:
        for what in filter(None, np.ravel(info.get("not_finite", ()))):
            self._faults[str(what)] += 1
        named = {f"observation {key or ''}".strip(): x for key, x in entries(observations).items()}
        for name, values in info.items():
            if not name.startswith("_") and name not in ("diverged", "contact_overflow", "not_finite"):
                named[f"{'reward term' if name in self._terms else 'info'} {name}"] = values
        return named

    def _compare(self, suffix: str, worlds: list[int], ours: dict[str, Any], theirs: list[dict[str, Any]]) -> None:
        envs, first = self._envs, self._references[0]
        q, v = (x.astype(np.float64) for x in envs.world_state.download())
        generators = envs.np_random
        extra = [name for name in ("act", "mocap_pos", "mocap_quat", "eq_active") if name in self._attributes]
        held = {name: envs.get_attr(name) for name in (*extra, *first.memory, *first.persistent)}
        for k, expected in zip(worlds, theirs, strict=True):
            reference, data = self._references[k], self._references[k].data
            errors = state_errors({"q": q[[k]], "v": v[[k]]}, {"q": data.qpos[None], "v": data.qvel[None]})
            self._errors[_STATE + suffix].append(errors.item())
            for name, values in expected.items():
                self._add(name + suffix, ours[name][k], values)
            data.qpos[:], data.qvel[:], reference.np_random = q[k], v[k], generators[k]
            for name, values in held.items():
                own = getattr(data, name) if name in extra else (reference.memory | reference.persistent)[name]
                self._add(f"{'' if name in extra else 'memory '}{name}{suffix}", values[k], own)
                own[...] = values[k]

    def _add(self, name: str, ours: Any, theirs: Any) -> None:
        ours, theirs = np.asarray(ours, float), np.asarray(theirs, float)
        self._errors[name].append(abs(ours - theirs).max(initial=0) / (1 + abs(theirs).max(initial=0)))
