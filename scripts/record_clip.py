"""Records a policy's motion as a clip for `TrackMotion`: python scripts/record_clip.py TASK POLICY OUT.npy"""

import argparse
from collections.abc import Callable
from typing import Any

import numpy as np

import phyz_env
from phyz_env._cli.options import add_set_argument, at_least


def record(env: Any, policy: Callable[[Any], Any], steps: int, skipped: int, seed: int) -> Any:
    """The `qpos` after each step of a `ReferenceEnv`, without the first `skipped`."""
    (observation, _), poses = env.reset(seed=seed), []
    for step in range(skipped + steps):
        observation, _, terminated, truncated, _ = env.step(policy(observation))
        if terminated or truncated:
            raise ValueError(f"the episode ended after {step + 1} steps: try another --seed, or fewer --steps")
        poses.append(env.data.qpos.copy())
    return np.array(poses[skipped:])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", metavar="TASK", help="an id, module:Class or file.py:Class")
    parser.add_argument("policy", metavar="POLICY", help="an .npz file, or the name of a built-in policy")
    parser.add_argument("out", metavar="OUT.npy")
    parser.add_argument("--steps", type=at_least(2), default=1000, help="in the clip (default: %(default)s)")
    parser.add_argument("--skip", type=at_least(0), default=25, help="steps before it starts (default: %(default)s)")
    parser.add_argument("--seed", type=at_least(0), default=0, help="of the episode (default: %(default)s)")
    add_set_argument(parser)
    args = parser.parse_args()
    try:
        keywords: dict[str, Any] = {"task": args.task, "vary": None, "max_episode_steps": -1} | dict(args.set)
        env = phyz_env.ReferenceEnv(**keywords)
        np.save(args.out, record(env, phyz_env.Policy.load(args.policy), args.steps, args.skip, args.seed))
    except (OSError, TypeError, ValueError) as error:
        parser.error(str(error))


if __name__ == "__main__":
    main()
