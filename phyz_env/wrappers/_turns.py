"""The base of the wrappers that add up each world's episode, and so must see all of its steps."""

from typing import Any

import numpy as np
from gymnasium import error
from gymnasium.vector import AutoresetMode

from phyz_env._archive import Arrays
from phyz_env._env.results import Info, Mask, StepResult
from phyz_env._migrations import wrapper_state
from phyz_env.compute._moments import START, Moment, Moments
from phyz_env.wrappers._base import Envs, Wrapper


class EpisodeWrapper(Wrapper):
    """Tracks which worlds applied their action in a step, and which the env inside moved without the wrapper."""

    _seen: Moment

    def __init__(self, env: Envs) -> None:
        super().__init__(env)
        self._due = np.zeros(self.num_envs, bool) if self._mode == AutoresetMode.NEXT_STEP else None
        self._join()

    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> tuple[Any, Info]:
        observations, info, mask = self._reset(seed, options)
        self._begin(slice(None) if mask is None else mask)
        self._seen = START if mask is None else np.where(mask, START, self._seen)
        return observations, info

    def step(self, actions: Any, *, mask: Mask | None = None) -> StepResult:
        if self._seen is not self._moments.now and (missed := self._missed()).any():
            raise error.ResetNeeded(
                f"{type(self).__name__} has missed a step or a restore of world {missed.argmax()}, so the return of "
                "its episode is unknown: reset through the wrappers after you use the env inside"
            )
        result = self._step(actions, mask)
        ended, due, acted = result[2] | result[3], self._due, mask
        if due is not None:
            self._due = ended.copy() if mask is None else ended | (due & ~mask)
            acted = ~due if mask is None else mask & ~due
        result = self._count(result, ended, mask, acted)
        self._seen = self._moments.now  # Last, so that an interrupted step counts as missed.
        return result

    def __getstate__(self) -> dict[str, Any]:
        state = {"_turns": self._episodes()} | vars(self)
        return {name: x for name, x in state.items() if name not in ("_due", "_moments", "_seen")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = wrapper_state(state)
        arrays = state.pop("_turns")
        vars(self).update(state)
        self._restore_episodes(arrays)

    def _count(self, result: StepResult, ended: Mask, called: Mask | None, acted: Mask | None) -> StepResult:
        """Takes in a step. A world that was called but did not act was only reset. None stands for all worlds."""
        raise NotImplementedError

    def _restart(self, worlds: Any) -> None:
        """Starts the sums of these worlds from 0."""
        raise NotImplementedError

    def _episodes(self) -> Arrays:
        """The arrays that `_restore_episodes` takes back. "partial" marks the episodes of which steps were missed."""
        missed = self._missed()
        arrays = {} if self._due is None else {"due": self._due & ~missed}
        return arrays | ({"partial": missed} if missed.any() else {})

    def _restore_episodes(self, arrays: Arrays) -> None:
        self._due = arrays.get("due")
        self._join()
        if "partial" in arrays:
            self._restart(arrays["partial"])

    def _join(self) -> None:
        """Goes on from where the worlds are. An env of another package shows no moments, so it never seems to move."""
        self._moments: Moments = getattr(self.env.unwrapped, "_moments", None) or Moments()
        self._seen = self._moments.now

    def _missed(self) -> Mask:
        """Catches up with the resets of the env inside, and gives the worlds that moved in any other way."""
        now = self._moments.now
        moved = np.broadcast_to(now != self._seen, self.num_envs)
        if (started := moved & (now == START)).any():
            self._begin(started)
            self._seen = np.where(started, START, self._seen)
        return np.asarray(moved & ~started)

    def _begin(self, worlds: Any) -> None:
        if self._due is not None:
            self._due[worlds] = False
        self._restart(worlds)
