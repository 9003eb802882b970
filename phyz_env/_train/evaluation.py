"""Plays policies without noise, on a thread of its own, while training goes on."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor

import numpy as np

from phyz_env._env.policy import Policy
from phyz_env._env.vector import PhyzVectorEnv

_STEPS_PER_ROLLOUT = 50


def evaluate(
    envs: PhyzVectorEnv, policy: Policy, seed: int, cancelled: Callable[[], bool] = lambda: False
) -> dict[str, float]:
    """Plays one episode in each world, and gives the statistics of the returns and lengths."""
    envs.reset(seed=seed)
    returns, lengths, running = np.zeros(envs.num_envs), np.zeros(envs.num_envs), np.ones(envs.num_envs, bool)
    while running.any():
        if cancelled():
            raise CancelledError
        batch = envs.rollout(policy, _STEPS_PER_ROLLOUT)
        going_on = np.logical_and.accumulate(np.vstack([running, ~(batch.terminated | batch.truncated)]))
        returns += batch.rewards.sum(0, np.float64, where=going_on[:-1])
        lengths += going_on[:-1].sum(0)
        running = going_on[-1]
    return {"return": float(returns.mean()), "return_std": float(returns.std()), "length": float(lengths.mean())}


class Evaluator:
    """Every evaluation has the same starts, so that their returns compare.

    Attributes:
        durations: The seconds that each evaluation took.
    """

    def __init__(self, envs: PhyzVectorEnv, seed: int, clock: Callable[[], float]) -> None:
        self._envs, self._seed, self._clock = envs, seed, clock
        self._thread, self._closed = ThreadPoolExecutor(1, "phyz-env-evaluate"), threading.Event()
        self.durations: list[float] = []

    def start(self, policy: Policy) -> Future[dict[str, float]]:
        """The result also has `seconds`, which is the clock's reading at the end."""
        return self._thread.submit(self._evaluate, policy)

    def close(self) -> None:
        self._closed.set()
        self._thread.shutdown(cancel_futures=True)

    def _evaluate(self, policy: Policy) -> dict[str, float]:
        began = time.monotonic()
        result = evaluate(self._envs, policy, self._seed, self._closed.is_set)
        self.durations.append(time.monotonic() - began)
        return {"seconds": self._clock()} | result
