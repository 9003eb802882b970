"""The benchmarks' command line. Each subcommand is a module with `add_arguments` and `run`."""

import argparse
from collections.abc import Sequence

from . import adapters, compute, features, render, robots, suite, tasks, vary

_SUBCOMMANDS = {
    "tasks": tasks,
    "suite": suite,
    "robots": robots,
    "vary": vary,
    "features": features,
    "render": render,
    "adapters": adapters,
    "compute": compute,
}


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m scripts.bench", description="Times phyz-env beside its peers.")
    subparsers = parser.add_subparsers(dest="command", required=True)
    for name, module in _SUBCOMMANDS.items():
        summary = (module.__doc__ or "").partition("\n")[0]
        module.add_arguments(subparsers.add_parser(name, help=summary, description=module.__doc__))
    args = parser.parse_args(arguments)
    return int(_SUBCOMMANDS[args.command].run(args))
