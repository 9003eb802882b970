"""Trains a policy with PPO, and saves it with its learning curve."""

import argparse
import math
from collections.abc import Callable
from dataclasses import fields
from pathlib import Path
from typing import Any

from phyz_env._cli.options import add_env_arguments, at_least, env_keywords, for_a_policy
from phyz_env._train.run import train
from phyz_env._train.session import ENV_KEYWORDS
from phyz_env._train.settings import Settings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """A setting that is not given is None, since its default depends on the task, the adapter and `--resume`."""
    parser.epilog = "The manual's page on training lists each task's defaults."
    parser.add_argument("task", metavar="TASK", help="such as Ant-v5, or your own as module:Class or file.py:Class")
    parser.add_argument(
        "--out", type=Path, default=Path("runs"), metavar="DIR", help="for TASK.npz and the logs (default: runs)"
    )
    parser.add_argument("--resume", action="store_true", help="go on with the run in DIR, under its settings")
    add_env_arguments(parser)
    parser.set_defaults(seed=None)
    parser.add_argument("--target", type=_finite, help="a mean return; the time to reach it is recorded")
    parser.add_argument("--stop-at-target", action=argparse.BooleanOptionalAction)
    parser.add_argument("--hidden", type=at_least(1), nargs="+", help="the widths of the actor and of the critic")
    parser.add_argument("--actor-key", help="the entry of a Dict observation that the actor reads (default: actor)")
    parser.add_argument("--critic-key", help="the one that the critic reads (default: critic)")
    for field in fields(Settings):
        if field.metadata:
            parse = at_least(1) if field.type is int else _positive(field.metadata["most"])
            text = f"{field.metadata['help']} (default: {field.default:g})"
            parser.add_argument(f"--{field.name.replace('_', '-')}", type=parse, help=text)


def run(args: argparse.Namespace) -> int:
    if env_keywords(args.task, args, ENV_KEYWORDS)["task"] is None:
        raise ValueError(f"{args.task!r} is a model, which has no reward: train a task, such as file.py:Class")
    given = {field.name: value for field in fields(Settings) if (value := getattr(args, field.name)) is not None}
    train(given | {"set": for_a_policy(args.task) | dict(args.set)}, args.out, resume=args.resume, gpu=args.gpu)
    return 0


def _positive(most: float) -> Callable[[str], Any]:
    def number(text: str) -> float:
        if not 0 < (value := float(text)) <= most:
            raise argparse.ArgumentTypeError(f"must be in (0, {most}], got {text}")
        return value

    return number


def _finite(text: str) -> float:
    try:
        if math.isfinite(value := float(text)):
            return value
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"expected a finite number, got {text!r}")
