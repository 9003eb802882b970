"""The return, length and duration of episodes."""

import time
from collections import deque
from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode
from numpy.typing import NDArray

from phyz_env._archive import Arrays
from phyz_env._checks import whole_number
from phyz_env._env.results import Info, Mask, StepResult
from phyz_env._migrations import wrapper_state
from phyz_env.compute._moments import START
from phyz_env.wrappers._base import Envs
from phyz_env.wrappers._turns import EpisodeWrapper


class RecordEpisodeStatistics(EpisodeWrapper):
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
        self._partial = np.full(self.num_envs, self._seen != START)  # These episodes began without the wrapper.
        self._returns, self._lengths = np.zeros(self.num_envs), np.zeros(self.num_envs, np.int64)
        self._starts = np.full(self.num_envs, time.perf_counter())

    @property
    def episode_returns(self) -> NDArray[np.float64]:
        """Of each world's episode so far. That of a finished episode stays until its world is reset."""
        return self._returns

    @property
    def episode_lengths(self) -> NDArray[np.int64]:
        """The steps that `episode_returns` adds up."""
        return self._lengths

    def _count(self, result: StepResult, ended: Mask, called: Mask | None, acted: Mask | None) -> StepResult:
        observations, rewards, terminated, truncated, info = result
        self._returns += rewards if acted is None else rewards * acted
        self._lengths += 1 if acted is None else acted
        if acted is not None and acted is not called:
            self._restart((~acted if called is None else called & ~acted).nonzero()[0])
        whole = ended & ~self._partial
        worlds = whole.nonzero()[0]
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
            report: Info = {"episode": episode, "_episode": whole}
            info = info | report
            if self._mode == AutoresetMode.SAME_STEP:
                info["final_info"] = info.get("final_info", {}) | report
        if self._mode == AutoresetMode.SAME_STEP:
            self._restart(ended.nonzero()[0])
        return observations, rewards, terminated, truncated, info

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_clock": time.perf_counter()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Shifts the start times, since `perf_counter` has a different zero in each process."""
        state = wrapper_state(state)
        starts = state["_starts"] - state.pop("_clock") + time.perf_counter()
        super().__setstate__(state | {"_starts": starts})

    def _settings(self) -> dict[str, Any]:
        return {"buffer_length": self._kept}

    def _state(self) -> Arrays:
        queues = np.zeros((3, self._kept))
        for row, queue in zip(queues, self._queues(), strict=True):
            row[: len(queue)] = queue
        return self._episodes() | {
            "returns": self._returns,
            "lengths": self._lengths,
            "seconds": time.perf_counter() - self._starts,
            "queues": queues,
            "counts": np.array([self.episode_count, *map(len, self._queues())], np.int64),
        }

    def _restorer(self, arrays: Arrays, name: str) -> Callable[[], None]:
        def restore() -> None:
            self._returns, self._lengths = arrays["returns"], arrays["lengths"]
            self._starts = time.perf_counter() - arrays["seconds"]
            self._restore_episodes(arrays)
            self.episode_count, *sizes = arrays["counts"].tolist()
            for queue, row, size, kind in zip(
                self._queues(), arrays["queues"], sizes, (float, int, float), strict=True
            ):
                queue.clear()
                queue.extend(map(kind, row[:size]))

        return restore

    def _queues(self) -> tuple[deque[Any], ...]:
        return self.return_queue, self.length_queue, self.time_queue

    def _restart(self, worlds: Any) -> None:
        self._returns[worlds], self._lengths[worlds], self._starts[worlds] = 0, 0, time.perf_counter()
        self._partial[worlds] = False

    def _episodes(self) -> Arrays:
        arrays = super()._episodes()
        return arrays | ({"partial": self._partial | arrays.get("partial", False)} if self._partial.any() else {})

    def _restore_episodes(self, arrays: Arrays) -> None:
        self._partial = np.zeros(self.num_envs, bool)
        super()._restore_episodes(arrays)
        self._partial |= arrays.get("partial", False)
