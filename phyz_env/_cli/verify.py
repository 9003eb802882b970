"""Compares this machine's adapter with MuJoCo, for tasks, model files or folders of them."""

import argparse
import os
import re
from importlib.util import find_spec
from pathlib import Path

from phyz_env._cli import folder
from phyz_env._cli.folder_jobs import per_kind
from phyz_env._cli.options import TARGET_HELP, add_env_arguments, at_least, env_keywords
from phyz_env._load.load import find_model
from phyz_env._tasks import TASKS, plain_id
from phyz_env._tasks.resolve import names_task
from phyz_env._verify import compare, own_task

_EXTRA = ("imageio", "packaging")  # Gymnasium's own MuJoCo envs import these.
_RESERVED = ("max_episode_steps", "autoreset_mode", "dtype", "states", "per_kind")
_TABLE_DEFAULTS = {"match": "", "num_envs": 4096, "timeout": 900, "jobs": 1, "save": None}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("targets", nargs="+", metavar="TARGET", help=f"{TARGET_HELP}; or a folder of models")
    parser.add_argument("--load-only", action="store_true", help="only check that the models load, with no adapter")
    parser.add_argument(
        "--states",
        type=at_least(10),
        default=compare.STATES,
        help="how many to compare, before those posed for each kind of constraint (default: %(default)s)",
    )
    add_env_arguments(parser)
    add = parser.add_argument_group("for a folder").add_argument
    add("--match", type=_pattern, metavar="REGEX", help="only the files with this in their path")
    add("--num-envs", type=at_least(1), help="worlds in which the speed is measured (default: %(default)s)")
    add("--timeout", type=at_least(1), help="seconds for a model (default: %(default)s)")
    add("--jobs", type=at_least(1), help="processes side by side (default: %(default)s)")
    add("--save", type=Path, metavar="FILE", help="JSON, with the full reports, rewritten at each result")
    parser.set_defaults(**_TABLE_DEFAULTS)


def run(args: argparse.Namespace) -> int:
    """0 if every target passes, or with --load-only if every model loads, and otherwise 1."""
    if args.load_only or any(map(_is_folder, args.targets)):
        return folder.check({name: path for target in args.targets for name, path in _models(target, args)}, args)
    for name, default in _TABLE_DEFAULTS.items():
        if getattr(args, name) != default:
            raise ValueError(f"--{name.replace('_', '-')} needs a folder")
    return _compare(args)


def _pattern(text: str) -> str:
    try:
        return re.compile(text).pattern
    except re.error as error:
        raise argparse.ArgumentTypeError(f"{text!r} is not a regular expression: {error}") from None


def _is_folder(target: str) -> bool:
    """A folder that is named after a task, as the output of a training run may be, does not hide that task."""
    return os.path.isdir(target) and not names_task(target)


def _models(target: str, args: argparse.Namespace) -> list[tuple[str, Path]]:
    """The files that a target stands for, each with the name of its row."""
    if not _is_folder(target):
        if names_task(target):
            raise ValueError(f"{target} is a task, but --load-only and folders go only with model files")
        return [(target, find_model(target))]
    found = [(path.relative_to(target).as_posix(), path) for path in folder.find_models(Path(target))]
    if not (found := [(name, path) for name, path in found if re.search(args.match, name)]):
        raise ValueError(f"found no model to check under {target}")
    return found if len(args.targets) == 1 else [(path.as_posix(), path) for _, path in found]


def _compare(args: argparse.Namespace) -> int:
    envs = [env_keywords(target, args, _RESERVED) for target in args.targets]
    missing = [name for name in _EXTRA if find_spec(name) is None]
    if missing and any(plain_id(target) in TASKS for target in args.targets):
        raise ImportError(f"verifying a task needs the `verify` extra: pip install {' '.join(missing)}")

    failed = []
    for target, keywords in zip(args.targets, envs, strict=True):
        if keywords["task"] and plain_id(target) not in TASKS:
            report = own_task.verify(states=args.states, seed=args.seed, **keywords)
        else:
            report = compare.verify(states=args.states, per_kind=per_kind(args.states), seed=args.seed, **keywords)
        print(f"{target} on {report.adapter}\n{report}\n", flush=True)
        if not report.passed:
            failed.append(target)
    median, tail = compare.MEDIAN_BOUND, compare.TAIL_BOUND
    print(f"Bounds: {median:.0e} on the median of q and v, {tail:.0e} on every 99th percentile.")
    print(f"Out of bounds: {', '.join(failed)}" if failed else "Passed.")
    return 1 if failed else 0
