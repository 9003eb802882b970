"""The arguments that subcommands share: which env to build, and where."""

import argparse
import json
import os
from collections.abc import Callable, Iterable
from typing import Any

from phyz_env._checks import suggestion
from phyz_env._load.load import find_model, model_names
from phyz_env._tasks import SUITE_TASKS, TASK_IDS, plain_id
from phyz_env._tasks.resolve import names_task

TARGET_HELP = "a task such as Ant-v5 or module:Class, a built-in model such as pendulum, or an MJCF or URDF file"

_WORDS = {"true": True, "false": False, "none": None}


def add_env_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--seed", type=at_least(0), default=0, help="of the starts and the actions (default: 0)")
    parser.add_argument("--gpu", help="an adapter's index or part of its name (default: PHYZ_GPU, or the best)")
    add_set_argument(parser)


def add_set_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--set",
        type=_keyword,
        action="append",
        default=[],
        metavar="KEYWORD=VALUE",
        help="a keyword of the env, such as frame_skip=2 or healthy_z_range=0.5,inf; may be repeated",
    )


def at_least(least: int) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if not text.isdecimal() or int(text) < least:
            raise argparse.ArgumentTypeError(f"expected a whole number of at least {least}, got {text!r}")
        return int(text)

    return parse


def env_keywords(target: str, args: argparse.Namespace, reserved: Iterable[str] = ()) -> dict[str, Any]:
    """The keywords of `PhyzVectorEnv`, except `num_envs`. `reserved` are those that the subcommand sets itself."""
    keywords = dict(args.set)
    is_task = names_task(target)
    for name in ("task", "num_envs", "gpu", "seed", *reserved, *([] if is_task else ["xml_file"])):
        if name in keywords:
            raise ValueError(f"--set cannot set {name} here; see phyz-env {args.command} --help")
    if is_task:
        return {"xml_file": None, "task": target, "gpu": args.gpu} | keywords
    try:
        find_model(target)
    except FileNotFoundError:
        if os.path.splitext(target)[1] or os.path.dirname(plain_id(target)):
            raise
        hint = suggestion(plain_id(target), [*TASK_IDS, *model_names()])
        raise ValueError(f"there is no task, model or file {target!r}{hint}") from None
    return {"xml_file": target, "task": None, "gpu": args.gpu} | keywords


def for_a_policy(target: str) -> dict[str, Any]:
    """Defaults of the env's keywords. A policy reads one array, and the Control Suite's observations are dicts."""
    return {"flat_observation": True} if plain_id(target) in SUITE_TASKS else {}


def _keyword(text: str) -> tuple[str, Any]:
    name, equals, value = text.partition("=")
    if not (equals and name.isidentifier()):
        raise argparse.ArgumentTypeError(f"expected KEYWORD=VALUE, got {text!r}")
    if name == "xml_file":
        return name, value
    if value.startswith("{"):
        try:
            return name, json.loads(value)
        except ValueError as error:
            raise argparse.ArgumentTypeError(f"the value of {name} is not JSON: {error}") from None
    if "," in value:
        return name, tuple(_scalar(part.strip()) for part in value.strip("()[]").split(","))
    return name, _scalar(value)


def _scalar(text: str) -> Any:
    for number in (int, float):
        try:
            return number(text)
        except ValueError:
            continue
    return _WORDS.get(text.lower(), text)
