"""The loop that collects, updates, evaluates and saves."""

import json
import math
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import ExitStack, closing
from dataclasses import asdict
from typing import Any, NamedTuple

import numpy as np
from tqdm import tqdm

from phyz_env._env.checkpoint.format import checkpoint_of
from phyz_env._env.policy import Policy
from phyz_env._env.rollout import Rollout
from phyz_env._files import replacing
from phyz_env._observations import entries
from phyz_env._train import ppo
from phyz_env._train.evaluation import Evaluator
from phyz_env._train.logs import Events, plot
from phyz_env._train.saved import SavedRun
from phyz_env._train.session import Session
from phyz_env.wrappers._torch import Bridge

_SAVE_SECONDS = 60.0  # the longest time between saves


class _Trial(NamedTuple):
    """An evaluation that has started."""

    policy: Policy
    row: dict[str, float] | None  # of the curve; None for the best policy of a resumed run
    result: Future[dict[str, float]]


class Trainer:
    """At most one evaluation is under way, so the curve does not depend on how long each takes."""

    def __init__(self, session: Session, cleanup: ExitStack) -> None:
        self._session, self._settings, self._progress = session, session.settings, session.progress
        device = ppo.best_device()
        cleanup.enter_context(ppo.tensor_cores(device))
        cleanup.enter_context(ppo.half_the_threads())
        self._bridge, self._learner = (
            Bridge(session.envs, device),
            ppo.Learner(session.interface, self._settings, device),
        )
        if isinstance(session.start, SavedRun):
            self._learner.restore(session.start.learner, session.start.worlds.name)
        else:
            self._learner.observe(ppo.uploaded(session.start, session.interface, self._bridge))
        self._policy, _ = self._learner.download()
        seed = (self._settings.seed << 32) + (1 << 31)
        self._evaluator = cleanup.enter_context(closing(Evaluator(session.trials, seed, session.seconds)))
        first_step = self._steps() + 1 if self._progress.update else 0
        self._events = cleanup.enter_context(closing(Events(session.path(".logs"), first_step)))
        self._trial: _Trial | None = None
        self._saved_at, self._progress.best_return = session.seconds(), None
        if self._progress.curve and session.path(".npz").exists():  # The task may have changed since it was scored.
            best = Policy.load(session.path(".npz"))
            self._trial = _Trial(best, None, self._evaluator.start(best))

    def train(self, interrupted: Callable[[], bool]) -> None:
        settings, progress, seconds = self._settings, self._progress, self._session.seconds
        form = "{l_bar}{bar}| {n:.0f} s{postfix}"
        with tqdm(desc=settings.task, total=settings.seconds, bar_format=form, mininterval=1) as bar:
            last = False
            while not (last or self._is_solved()):
                began = seconds()
                row, now = self._update(), seconds()
                needed = 2 * (now - began + max(self._evaluator.durations, default=0)) + 1
                progress.out_of_time = now + needed > settings.seconds
                last = progress.out_of_time or progress.update >= settings.updates or interrupted()
                if last or now - self._saved_at > _SAVE_SECONDS:
                    self._save()
                due = last or progress.update % settings.eval_every == 0
                self._take_result(wait=due)
                if due and not self._is_solved():
                    self._trial = _Trial(self._policy, row, self._evaluator.start(self._policy))
                self._take_result(wait=last)
                bar.set_postfix_str(self._status(row), refresh=False)
                bar.update(min(seconds(), settings.seconds) - bar.n)
        plot(self._record(), self._session.path(".png"))

    def _update(self) -> dict[str, float]:
        session, settings, number = self._session, self._settings, self._progress.update + 1
        with session.timed("collect"), self._bridge:
            rollout = session.collect(self._policy, settings.noise(number))
        with session.timed("first_update" if number == 1 else "update"):
            self._learner.update(ppo.uploaded(rollout, session.interface, self._bridge), number)
            reward, terms = _mean_rewards(rollout)  # On CUDA, the update is still running.
            self._policy, figures = self._learner.download()
        if settings.max_pitch < math.inf:
            seen = entries(rollout.last_observations)[self._policy.observation_key]
            if (fallen := ppo.has_fallen(seen, settings)).any():
                session.envs.reset(options={"reset_mask": fallen})
        self._progress.update = number
        with session.timed("log"):
            figures["reward"] = reward
            self._events.add("train", figures, self._steps())
            self._events.add("reward", terms, self._steps())
        return {"update": number, "steps": self._steps(), **figures}

    def _take_result(self, *, wait: bool) -> None:
        """Records the evaluation that is under way, if it has ended, and saves the policy if it is the best so far."""
        trial, progress, target = self._trial, self._progress, self._settings.target
        if trial is None or not (wait or trial.result.done()):
            return
        with self._session.timed("wait_for_evaluation"):
            result, self._trial = trial.result.result(), None
        if progress.best_return is None or result["return"] >= progress.best_return:
            progress.best_return = result["return"]
            with self._session.timed("save"):
                trial.policy.save(self._session.path(".npz"))
        if target is not None and result["return"] >= target and progress.seconds_to_target is None:
            progress.seconds_to_target = result["seconds"]
        if trial.row is not None:
            progress.curve.append(result | trial.row)
            self._events.add("evaluation", result, int(trial.row["steps"]))
        self._session.count("evaluate", self._evaluator.durations[-1])
        self._save()

    def _save(self) -> None:
        session = self._session
        with session.timed("save"):
            self._progress.seconds = self._saved_at = session.seconds()
            run = SavedRun(self._settings, self._progress, self._learner.state(), checkpoint_of(session.envs))
            run.write(session.path(".resume.npz"))
            with replacing(session.path(".json")) as draft:
                draft.write_text(json.dumps(self._record(), indent=1) + "\n")

    def _record(self) -> dict[str, Any]:
        devices = {"adapter": str(self._session.envs.gpu.info), "torch_device": self._learner.device}
        record = {"settings": asdict(self._settings)} | devices | asdict(self._progress)
        return dict(json.loads(json.dumps(record), parse_constant=lambda _: None))  # JSON has no infinity.

    def _is_solved(self) -> bool:
        return self._settings.stop_at_target and self._progress.seconds_to_target is not None

    def _steps(self) -> int:
        """They include the first rollout, which only gives the observations their moments."""
        return (self._progress.update + 1) * self._settings.steps * self._settings.num_envs

    def _status(self, row: dict[str, float]) -> str:
        curve, best = self._progress.curve, self._progress.best_return
        text = f"{row['steps']:,} steps, reward {row['reward']:.3g}"
        return text if best is None else f"{text}, return {curve[-1]['return']:.0f}, best {best:.0f}"


def _mean_rewards(rollout: Rollout) -> tuple[float, dict[str, float]]:
    """The mean of the reward and of each of its terms, over the steps that are part of an episode."""
    kept = ~rollout.ignored
    count = max(1, int(np.count_nonzero(kept)))
    reward, *terms = (float((values * kept).sum()) / count for values in (rollout.rewards, *rollout.terms.values()))
    return reward, dict(zip(rollout.terms, terms, strict=True))
