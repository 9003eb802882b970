"""How well a policy does a robot task, here and in MuJoCo: python scripts/evaluate_robot.py TASK POLICY

The exit status is 1 if the two mean returns differ by more than 5%.
"""

import argparse
import json
from collections.abc import Callable
from contextlib import closing
from functools import partial
from typing import Any

import numpy as np
from gymnasium.vector import SyncVectorEnv

import phyz_env
from phyz_env._cli.options import add_env_arguments, at_least

_LONGEST = 1000  # steps, for a task with no time limit
_AGREEMENT = 0.05


def play(envs: Any, policy: Callable[[Any], Any], steps: int, seed: int) -> dict[str, Any]:
    """Plays one episode of at most `steps` steps in each world. Gives each figure that the info allows, by world."""
    (observations, _), running = envs.reset(seed=seed), np.ones(envs.num_envs, bool)
    series: dict[str, list[Any]] = {}
    for _ in range(steps):
        observations, reward, terminated, truncated, info = envs.step(policy(observations))
        for name, values in ({"return": reward, "fell": terminated} | _figures(info)).items():
            series.setdefault(name, []).append(np.where(running, values, np.nan))
        if not (running := running & ~terminated & ~truncated).any():
            break
    last = np.sum(~np.isnan(series["return"]), axis=0) - 1, np.arange(len(running))
    reductions: dict[str, Any] = {"return": np.nansum} | dict.fromkeys(("fell", "left tile", "climbed, m"), np.nanmax)
    reductions |= dict.fromkeys(("success", "distance, m"), lambda values, axis: values[last])
    return {name: reductions.get(name, np.nanmean)(np.array(values), axis=0) for name, values in series.items()}


def _figures(info: dict[str, Any]) -> dict[str, Any]:
    names = {"left_tile": "left tile", "climbed": "climbed, m", "joint_error": "joint error, rad"}
    names |= {"success": "success", "distance": "distance, m"}
    figures = {name: info[key] for key, name in names.items() if key in info}
    if "command" in info:
        error = np.abs(info["velocity"] - info["command"])
        figures["speed error, m/s"] = np.linalg.norm(error[:, :2], axis=1)
        figures |= dict(zip(("forwards, m/s", "sideways, m/s", "turn, rad/s"), error.T, strict=True))
    return figures


def measure(keywords: dict[str, Any], policy: Any, count: int, compared: int, steps: int | None, seed: int) -> Any:
    """The mean figures of `count` episodes, of the first `compared` of them, and of the same in MuJoCo."""
    with closing(phyz_env.PhyzVectorEnv(num_envs=count, **keywords)) as envs:
        envs.reset(seed=seed)
        envs.rollout(policy, 0)  # It refuses a policy of another task.
        steps = steps or envs.max_episode_steps or _LONGEST
        ours = play(envs, policy, steps, seed)
    columns = {"all": ours}
    if compared := min(compared, count):
        shared = {name: value for name, value in keywords.items() if name not in ("gpu", "layout")}
        makers = [partial(phyz_env.ReferenceEnv, world_index=k, **shared) for k in range(compared)]
        columns["compared"] = {name: values[:compared] for name, values in ours.items()}
        columns["in MuJoCo"] = play(SyncVectorEnv(makers), policy, steps, seed)
    return {
        title: {"episodes": len(column["return"])} | {name: float(values.mean()) for name, values in column.items()}
        for title, column in columns.items()
    }


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", metavar="TASK", help="an id, module:Class or file.py:Class")
    parser.add_argument("policy", metavar="POLICY", help="an .npz file, or the name of a built-in policy")
    parser.add_argument("--episodes", type=at_least(1), default=256, help="(default: %(default)s)")
    parser.add_argument("--compare", type=at_least(0), default=16, help="of them in MuJoCo too (default: %(default)s)")
    parser.add_argument("--steps", type=at_least(1), help="the most in an episode (default: the task's limit)")
    parser.add_argument("--json", action="store_true", help="print the report as one JSON object")
    add_env_arguments(parser)
    args = parser.parse_args()
    try:
        keywords = {"task": args.task, "gpu": args.gpu, "clip_actions": True} | dict(args.set)
        report = measure(
            keywords, phyz_env.Policy.load(args.policy), args.episodes, args.compare, args.steps, args.seed
        )
    except (OSError, TypeError, ValueError) as error:
        parser.error(str(error))
    if args.json:
        print(json.dumps(report))
    else:
        print(" " * 18, *(f"{title:>10}" for title in report))
        for name in report["all"]:
            print(f"{name:18}", *(f"{column[name]:10.4g}" for column in report.values()))
    if not args.compare:
        return 0
    ours, theirs = report["compared"]["return"], report["in MuJoCo"]["return"]
    return int(abs(ours - theirs) > _AGREEMENT * abs(ours))


if __name__ == "__main__":
    raise SystemExit(main())
