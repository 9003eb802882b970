"""Steps an env with random actions, and reports its speed and the episodes' returns."""

import argparse
import json
import time
from collections.abc import Iterator
from contextlib import closing
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode
from gymnasium.vector.utils import batch_space
from numpy.typing import NDArray
from tqdm import tqdm

from phyz_env._cli.options import TARGET_HELP, add_env_arguments, at_least, env_keywords
from phyz_env._env.vector import PhyzVectorEnv
from phyz_env._gpu import adapters

_WORLDS_ON_GPU, _WORLDS_ON_SOFTWARE = 4096, 256
_STEPS = 1000  # the longest time limit of a task, so that every world finishes an episode
_SPARE_ACTIONS = 2**16


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("target", metavar="TASK_OR_FILE", help=TARGET_HELP)
    parser.add_argument(
        "--num-envs",
        type=at_least(1),
        help=f"worlds (default: {_WORLDS_ON_GPU} on a GPU, {_WORLDS_ON_SOFTWARE} on a software adapter)",
    )
    parser.add_argument("--steps", type=at_least(1), default=_STEPS, help="of each world (default: %(default)s)")
    add_env_arguments(parser)
    parser.add_argument("--json", action="store_true", help="print the report as one JSON object")


def run(args: argparse.Namespace) -> int:
    keywords = env_keywords(args.target, args)
    is_software = adapters.describe(adapters.choose(args.gpu)).is_software
    count = args.num_envs or (_WORLDS_ON_SOFTWARE if is_software else _WORLDS_ON_GPU)
    with closing(PhyzVectorEnv(num_envs=count, **keywords)) as envs:
        seconds, episodes = _play(envs, args.steps, args.seed, args.target)
    report = {
        "env": args.target,
        "adapter": str(envs.gpu.info),
        "is_software": is_software,
        "num_envs": count,
        "steps": args.steps,
        "seed": args.seed,
        "seconds": seconds,
        "steps_per_second": count * args.steps / seconds,
        **episodes.summary(),
    }
    print(json.dumps(report, allow_nan=False) if args.json else _text(report))
    return 0


class _Episodes:
    """The returns and lengths of the episodes that have ended."""

    def __init__(self, envs: PhyzVectorEnv) -> None:
        self._next_step = envs.autoreset_mode == AutoresetMode.NEXT_STEP
        self._running = np.zeros((2, envs.num_envs))  # each world's return and length
        self._finished = [np.zeros((2, 0))]
        self._diverged = 0

    def add(self, rewards: NDArray[Any], ended: NDArray[np.bool_], info: dict[str, Any]) -> None:
        self._running[0] += rewards
        self._running[1] += 1
        self._diverged += int(np.sum(info.get("diverged", 0)))
        if ended.any():
            self._finished.append(self._running[:, ended])
            self._running[0, ended] = 0
            self._running[1, ended] = -1 if self._next_step else 0  # A step that only resets is in no episode.

    def summary(self) -> dict[str, Any]:
        returns, lengths = np.hstack(self._finished)
        return {
            "episodes": len(returns),
            "diverged": self._diverged,
            "returns": _statistics(returns),
            "lengths": _statistics(lengths),
        }


def _statistics(values: NDArray[np.float64]) -> dict[str, float] | None:
    return {name: float(getattr(values, name)()) for name in ("mean", "std", "min", "max")} if values.size else None


def _random_actions(envs: PhyzVectorEnv, seed: int) -> Iterator[NDArray[np.float32]]:
    """Random windows on rows that are drawn once. Batches that came in turn would give each world a periodic input."""
    space = batch_space(envs.single_action_space, envs.num_envs + _SPARE_ACTIONS)
    space.seed(seed)
    rows = space.sample()
    while True:
        first = space.np_random.integers(_SPARE_ACTIONS)
        yield rows[first : first + envs.num_envs]


def _play(envs: PhyzVectorEnv, steps: int, seed: int, label: str) -> tuple[float, _Episodes]:
    """The seconds spent inside the env, and the episodes."""
    episodes, actions, seconds = _Episodes(envs), _random_actions(envs, seed), 0.0
    envs.reset(seed=seed)
    with tqdm(range(steps), desc=label, unit="step") as progress:
        for _ in progress:
            batch = next(actions)
            start = time.perf_counter()
            _, rewards, terminated, truncated, info = envs.step(batch)
            ended = terminated | truncated
            if envs.autoreset_mode == AutoresetMode.DISABLED and ended.any():
                envs.reset(options={"reset_mask": ended})
            seconds += time.perf_counter() - start
            episodes.add(rewards, ended, info)
    return seconds, episodes


def _text(report: dict[str, Any]) -> str:
    work = f"{report['num_envs']:,} worlds x {report['steps']:,} steps in {report['seconds']:.3g} s"
    lines = {
        "adapter": report["adapter"] + ", software" * report["is_software"],
        "speed": f"{report['steps_per_second']:,.0f} env steps per second ({work})",
        "episodes": f"{report['episodes']:,} ended",
    }
    if report["diverged"]:
        lines["episodes"] += f", {report['diverged']:,} of them by diverging"
    for name in ("returns", "lengths"):
        if report[name]:
            lines[name] = ", ".join(f"{key} {value:.5g}" for key, value in report[name].items())
    return "\n".join(f"{name:9} {text}" for name, text in lines.items())
