"""Steps an env with random actions or a policy, and reports its speed and the episodes' returns."""

import argparse
import json
import time
from collections.abc import Iterator
from contextlib import closing, nullcontext
from itertools import islice
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode
from gymnasium.vector.utils import batch_space
from numpy.typing import NDArray
from tqdm import tqdm

from phyz_env._cli.options import TARGET_HELP, add_env_arguments, at_least, env_keywords, for_a_policy
from phyz_env._cli.video import Video, filming, video_keywords
from phyz_env._env.policy import Policy
from phyz_env._env.vector import PhyzVectorEnv
from phyz_env._gpu import adapters
from phyz_env._observations import entries

_WORLDS_ON_GPU, _WORLDS_ON_SOFTWARE = 4096, 256
_STEPS = 1000  # the longest time limit of a task, so that every world finishes an episode
_SPARE_ACTIONS = 2**16
_STEPS_PER_ROLLOUT, _BYTES_PER_ROLLOUT = 20, 1 << 26  # The second is a bound on its observations.

_Step = tuple[float, Any, Any, Any]  # seconds in the env, rewards, and the masks of ended and diverged worlds


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("target", metavar="TASK_OR_FILE", help=TARGET_HELP)
    parser.add_argument(
        "--num-envs",
        type=at_least(1),
        help=f"worlds (default: {_WORLDS_ON_GPU} on a GPU, {_WORLDS_ON_SOFTWARE} on a software adapter)",
    )
    parser.add_argument("--steps", type=at_least(1), default=_STEPS, help="of each world (default: %(default)s)")
    parser.add_argument(
        "--policy", metavar="FILE_OR_NAME", help="an .npz policy, or a built-in one such as Ant-v5 (default: random)"
    )
    parser.add_argument("--video", metavar="FILE", help="write what happens to an .mp4 or a .gif")
    parser.add_argument(
        "--video-worlds", type=at_least(1), metavar="N", help="show the first N worlds in a grid (default: 1)"
    )
    add_env_arguments(parser)
    parser.add_argument("--json", action="store_true", help="print the report as one JSON object")


def run(args: argparse.Namespace) -> int:
    if args.video_worlds and args.video is None:
        raise ValueError("--video-worlds needs --video")
    if args.video_worlds and args.num_envs and args.video_worlds > args.num_envs:
        raise ValueError(f"--video-worlds must be at most --num-envs, {args.num_envs}, got {args.video_worlds}")
    with nullcontext() if args.video is None else filming(args.video) as video:
        report = _roll_out(args, video)
    print(json.dumps(report, allow_nan=False) if args.json else _text(report))
    return 0


def _roll_out(args: argparse.Namespace, video: Video | None) -> dict[str, Any]:
    keywords, shown = for_a_policy(args.target) | env_keywords(args.target, args), args.video_worlds or 1
    if video:
        keywords = video_keywords(keywords, shown)
    policy = None if args.policy is None else Policy.load(args.policy)
    if policy is not None:
        keywords.setdefault("clip_actions", bool(np.isfinite([policy.action_low, policy.action_high]).any()))
    is_software = adapters.describe(adapters.choose(args.gpu)).is_software
    count = args.num_envs or max(shown, _WORLDS_ON_SOFTWARE if is_software else _WORLDS_ON_GPU)
    with closing(PhyzVectorEnv(num_envs=count, **keywords)) as envs:
        envs.reset(seed=args.seed)
        if policy is not None:
            envs.rollout(policy, 1)  # Refuses a policy that does not fit, and compiles one that does.
            envs.reset(seed=args.seed)
        episodes, seconds = _Episodes(envs), 0.0
        stride = video.start(envs, shown, args.steps) if video else 0
        steps = _random_steps(envs, args.seed) if policy is None else _policy_steps(envs, policy, args.steps, stride)
        with tqdm(islice(steps, args.steps), args.target, args.steps, unit="step") as progress:
            for done, (spent, rewards, ended, diverged) in enumerate(progress, 1):
                seconds += spent
                episodes.add(rewards, ended, diverged)
                if video and done % stride == 0:
                    video.add_frame()
    return {
        "env": args.target,
        "policy": args.policy,
        "adapter": str(envs.gpu.info),
        "is_software": is_software,
        "num_envs": count,
        "steps": args.steps,
        "seed": args.seed,
        "seconds": seconds,
        "steps_per_second": count * args.steps / seconds,
        **episodes.summary(),
    }


class _Episodes:
    """The returns and lengths of the episodes that have ended."""

    def __init__(self, envs: PhyzVectorEnv) -> None:
        self._next_step = envs.autoreset_mode == AutoresetMode.NEXT_STEP
        self._running = np.zeros((2, envs.num_envs))  # each world's return and length
        self._finished = [np.zeros((2, 0))]
        self._diverged = 0

    def add(self, rewards: NDArray[Any], ended: NDArray[np.bool_], diverged: Any) -> None:
        self._running[0] += rewards
        self._running[1] += 1
        self._diverged += int(np.sum(diverged))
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
    """Draws rows once, and yields slices at random offsets. Cycling through batches would make the inputs periodic."""
    space = batch_space(envs.single_action_space, envs.num_envs + _SPARE_ACTIONS)
    space.seed(seed)
    rows = space.sample()
    while True:
        first = space.np_random.integers(_SPARE_ACTIONS)
        yield rows[first : first + envs.num_envs]


def _random_steps(envs: PhyzVectorEnv, seed: int) -> Iterator[_Step]:
    for actions in _random_actions(envs, seed):
        start = time.perf_counter()
        _, rewards, terminated, truncated, info = envs.step(actions)
        ended = terminated | truncated
        if envs.autoreset_mode == AutoresetMode.DISABLED and ended.any():
            envs.reset(options={"reset_mask": ended})
        yield time.perf_counter() - start, rewards, ended, info.get("diverged", 0)


def _policy_steps(envs: PhyzVectorEnv, policy: Policy, steps: int, stride: int) -> Iterator[_Step]:
    """Steps in rollouts. With a `stride`, one ends at each of its multiples, where a video needs a frame."""
    nbytes = sum(tensor.nbytes for tensor in entries(envs.resident.observations).values())
    length = max(1, min(_STEPS_PER_ROLLOUT, _BYTES_PER_ROLLOUT // max(1, nbytes)))
    while stride % length:
        length -= 1
    for first in range(0, steps, length):
        start = time.perf_counter()
        batch = envs.rollout(policy, min(length, steps - first))
        each = (time.perf_counter() - start) / len(batch.rewards)
        for rewards, ended, diverged in zip(
            batch.rewards, batch.terminated | batch.truncated, batch.diverged, strict=True
        ):
            yield each, rewards, ended, diverged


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
