"""What a run has before torch is loaded: its clock, its files, and its envs at the point where training starts."""

import math
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from phyz_env._env.checkpoint.format import resume_from
from phyz_env._env.policy import Policy
from phyz_env._env.registry import make_vec
from phyz_env._env.rollout import Rollout
from phyz_env._env.vector import PhyzVectorEnv, core_of
from phyz_env._train.interface import Interface
from phyz_env._train.saved import Progress, SavedRun
from phyz_env._train.settings import Settings

# The learner relies on these, whatever the task's own `env_keywords`.
ENV_KEYWORDS: dict[str, Any] = {
    "clip_actions": True,
    "autoreset_mode": "NextStep",
    "dtype": np.float32,
    "observe": "state",
}
_LONGEST_TRIAL = 1000  # steps, for a task with no time limit


class Session:
    """`began` is the reading of `time.monotonic` at which the command started.

    Attributes:
        start: The run that is resumed, or else a first rollout, for the moments of the observations.
    """

    envs: PhyzVectorEnv
    trials: PhyzVectorEnv
    interface: Interface
    start: SavedRun | Rollout

    def __init__(self, settings: Settings, progress: Progress, stem: Path, began: float) -> None:
        self.settings, self.progress, self._stem, self._zero = settings, progress, stem, began - progress.seconds

    def open(self, saved: SavedRun | None, gpu: str | None, cleanup: ExitStack) -> None:
        settings, keywords = self.settings, {**self.settings.set, **ENV_KEYWORDS, "gpu": gpu}
        with self.timed("compile"):
            self.envs = envs = cleanup.enter_context(closing(make_vec(settings.task, settings.num_envs, **keywords)))
            self.interface = Interface.of(envs, settings)
            if settings.max_pitch < math.inf and self.interface.actor_sizes[0] < 2:
                raise ValueError("--max-pitch reads the second number of the observation, and this task has only one")
            keywords |= {"layout": envs.layout, "max_episode_steps": envs.max_episode_steps or _LONGEST_TRIAL}
            self.trials = cleanup.enter_context(closing(make_vec(settings.task, settings.eval_episodes, **keywords)))
        with self.timed("first_rollout"):
            self.start = self._begin() if saved is None else self._resume(saved)

    def collect(self, policy: Policy, noise: float, seed: int | None = None) -> Rollout:
        deviations = noise * self.interface.scale
        return self.envs.rollout(policy, self.settings.steps, action_std=deviations, seed=seed, terms=True)

    def path(self, suffix: str) -> Path:
        return Path(f"{self._stem}{suffix}")

    def seconds(self) -> float:
        """Since the start of the run, without the time for which it was stopped."""
        return time.monotonic() - self._zero

    @contextmanager
    def timed(self, phase: str) -> Iterator[None]:
        began = time.monotonic()
        yield
        self.count(phase, time.monotonic() - began)

    def count(self, phase: str, seconds: float) -> None:
        self.progress.phases[phase] = self.progress.phases.get(phase, 0.0) + seconds

    def _begin(self) -> Rollout:
        envs, settings = self.envs, self.settings
        envs.reset(seed=settings.seed << 32)
        first = self.collect(self.interface.policy(), settings.std, settings.seed)
        # Spread the time limits, so that every rollout sees all parts of an episode.
        envs.set_attr("_elapsed_steps", np.arange(envs.num_envs) * (envs.max_episode_steps or 1) // envs.num_envs)
        return first

    def _resume(self, saved: SavedRun) -> SavedRun:
        """A checkpoint holds the task's parameters, but those of `--set` and of the task's file must win."""
        parameters = core_of(self.envs).attributes.parameters
        wanted = dict(parameters.exact)
        resume_from(self.envs, saved.worlds)
        for name, values in wanted.items():
            if not np.array_equal(values, parameters.exact[name]):
                self.envs.set_attr(f"_{name}", values)
        return saved
