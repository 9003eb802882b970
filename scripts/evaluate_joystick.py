"""How well a policy follows the joystick, here and in MuJoCo: python scripts/evaluate_joystick.py FILE_OR_NAME"""

import argparse
import json
from collections.abc import Callable
from contextlib import closing
from functools import partial
from typing import Any

import numpy as np
from gymnasium.vector import SyncVectorEnv

import phyz_env
from phyz_env.tasks.joystick import QuadrupedJoystick

AXES = ("forwards", "sideways", "turn")
_KEYWORDS: dict[str, Any] = {"clip_actions": True, "max_episode_steps": -1}


def play(envs: Any, policy: Callable[[Any], Any], steps: int, seed: int) -> dict[str, float]:
    """Plays one episode of at most `steps` steps in each world, and gives the tracking errors and the return."""
    (observations, _), running = envs.reset(seed=seed), np.ones(envs.num_envs, bool)
    errors, rewards = [], []
    for _ in range(steps):
        observations, reward, terminated, _, info = envs.step(policy(observations))
        errors.append((info["velocity"] - info["command"])[running])
        rewards.append(reward * running)
        if not (running := running & ~terminated).any():
            break
    means = dict(zip(AXES, np.abs(np.concatenate(errors)).mean(axis=0).tolist(), strict=True))
    return means | {"fell": float(1 - running.mean()), "return": float(np.sum(rewards) / envs.num_envs)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("policy", metavar="FILE_OR_NAME", help=f"an .npz policy for {QuadrupedJoystick.id}")
    parser.add_argument("--episodes", type=int, default=16, help="in each simulator (default: %(default)s)")
    parser.add_argument("--steps", type=int, default=1000, help="of each episode (default: %(default)s)")
    parser.add_argument("--seed", type=int, default=0, help="of the first episode (default: %(default)s)")
    parser.add_argument("--json", action="store_true", help="print the report as one JSON object")
    args = parser.parse_args()
    if min(args.episodes, args.steps) < 1 or args.seed < 0:
        parser.error("--episodes and --steps must be at least 1, and --seed at least 0")
    try:
        policy = phyz_env.Policy.load(args.policy)
        if policy.task != QuadrupedJoystick.id:
            raise ValueError(f"{args.policy} is for {policy.task}, not {QuadrupedJoystick.id}")
    except (OSError, ValueError) as error:
        parser.error(str(error))

    with closing(phyz_env.make_vec(QuadrupedJoystick.id, args.episodes, **_KEYWORDS)) as ours:
        theirs = SyncVectorEnv([partial(phyz_env.ReferenceEnv, task=QuadrupedJoystick, **_KEYWORDS)] * args.episodes)
        report = {
            "standing still": play(ours, lambda _: np.zeros((args.episodes, 12)), args.steps, args.seed),
            "policy": play(ours, policy, args.steps, args.seed),
            "policy in MuJoCo": play(theirs, policy, args.steps, args.seed),
        }
    if args.json:
        print(json.dumps(report))
        return
    print(f"{args.episodes} episodes, with pushes and noise: mean absolute error from the command")
    print(f"{'':16} forwards m/s  sideways m/s  turn rad/s   fell   return")
    for name, row in report.items():
        print("{:16} {:12.3f} {:13.3f} {:11.3f} {:6.0%} {:8.0f}".format(name, *row.values()))


if __name__ == "__main__":
    main()
