"""The return, length and duration of episodes."""

import time
from collections import deque
from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode

from phyz_env._archive import Arrays
from phyz_env._checks import whole_number
from phyz_env._env.results import Info, Mask, StepResult
from phyz_env._migrations import wrapper_state
from phyz_env.wrappers._base import Envs, Turns, Wrapper


class RecordEpisodeStatistics(Wrapper):
    """Reports each finished episode's return, length and seconds as `info["episode"]`, with keys "r", "l" and "t".

    `info["_episode"]` marks the worlds. In same-step mode `info["final_info"]` has both keys too.

    Attributes:
        return_queue, length_queue, time_queue: Of the last `buffer_length` episodes.
        episode_count: The episodes finished so far.
    """

    def __init__(self, env: Envs, buffer_length: int = 100) -> None:
        super().__init__(env)
        self._kept = whole_number(buffer_length, "buffer_length", 1)
        self.return_queue: deque[float] = deque(maxlen=self._kept)
        self.length_queue: deque[int] = deque(maxlen=self._kept)
        self.time_queue: deque[float] = deque(maxlen=self._kept)
        self.episode_count = 0
        self._turns = Turns(self.num_envs, self._mode)
        self._returns, self._lengths = np.zeros(self.num_envs), np.zeros(self.num_envs, np.int64)
        self._starts = np.full(self.num_envs, time.perf_counter())

    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> tuple[Any, Info]:
        observations, info, mask = self._reset(seed, options)
        worlds = slice(None) if mask is None else mask
        self._turns.reset(worlds)
        self._restart(worlds, time.perf_counter())
        return observations, info

    def step(self, actions: Any, *, mask: Mask | None = None) -> StepResult:
        observations, rewards, terminated, truncated, info = self._step(actions, mask)
        ended = terminated | truncated
        acted = self._turns.step(mask, ended)
        self._returns += rewards if acted is None else rewards * acted
        self._lengths += 1 if acted is None else acted
        worlds = ended.nonzero()[0]
        if len(worlds):
            now, episode = time.perf_counter(), {}
            for key, values, queue in (
                ("r", self._returns[worlds], self.return_queue),
                ("l", self._lengths[worlds], self.length_queue),
                ("t", now - self._starts[worlds], self.time_queue),
            ):
                episode[key] = np.zeros(len(ended), values.dtype)
                episode[key][worlds] = values
                queue.extend(values[-self._kept :].tolist())
            self.episode_count += len(worlds)
            self._restart(worlds, now)
            report: Info = {"episode": episode, "_episode": ended}
            info = info | report
            if self._mode == AutoresetMode.SAME_STEP:
                info["final_info"] = info.get("final_info", {}) | report
        return observations, rewards, terminated, truncated, info

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_clock": time.perf_counter(), "_turns": self._turns.state()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Shifts the start times, since `perf_counter` has a different zero in each process."""
        state = wrapper_state(state)
        starts = state["_starts"] - state.pop("_clock") + time.perf_counter()
        vars(self).update(state, _starts=starts, _turns=Turns.from_state(state["_turns"]))

    def _settings(self) -> dict[str, Any]:
        return {"buffer_length": self._kept}

    def _state(self) -> Arrays:
        queues = np.zeros((3, self._kept))
        for row, queue in zip(queues, self._queues(), strict=True):
            row[: len(queue)] = queue
        return self._turns.state() | {
            "returns": self._returns,
            "lengths": self._lengths,
            "seconds": time.perf_counter() - self._starts,
            "queues": queues,
            "counts": np.array([self.episode_count, *map(len, self._queues())], np.int64),
        }

    def _restorer(self, arrays: Arrays, name: str) -> Callable[[], None]:
        def restore() -> None:
            self._turns.restore(arrays)
            self._returns, self._lengths = arrays["returns"], arrays["lengths"]
            self._starts = time.perf_counter() - arrays["seconds"]
            self.episode_count, *sizes = arrays["counts"].tolist()
            for queue, row, size, kind in zip(
                self._queues(), arrays["queues"], sizes, (float, int, float), strict=True
            ):
                queue.clear()
                queue.extend(map(kind, row[:size]))

        return restore

    def _queues(self) -> tuple[deque[Any], ...]:
        return self.return_queue, self.length_queue, self.time_queue

    def _restart(self, worlds: Any, now: float) -> None:
        self._returns[worlds], self._lengths[worlds], self._starts[worlds] = 0, 0, now
