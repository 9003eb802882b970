"""The command `phyz-env`. Each subcommand is a module with `add_arguments` and `run`."""

import argparse
import os
import sys
import warnings
from collections.abc import Sequence
from typing import Any, NoReturn

from tqdm import tqdm

from phyz_env._cli import doctor, export, listing, rollout, train, verify
from phyz_env._gpu.errors import GpuError, NoAdapterError

_SUBCOMMANDS = {
    "rollout": rollout,
    "train": train,
    "export": export,
    "list": listing,
    "verify": verify,
    "doctor": doctor,
}

_REFUSED = 2
_INTERRUPTED = 130  # 128 + SIGINT, as a shell reports it
_PIPE_CLOSED = 141  # 128 + SIGPIPE


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(_REFUSED, f"{self.prog}: error: {message} (see {self.prog} --help)\n")


def main(arguments: Sequence[str] | None = None) -> int:
    """Runs a command line, by default the process's own, and returns its exit status."""
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            status = _run(arguments)
        print(end="", flush=True)  # A closed pipe must show here. Unlike flush(), this works with no stdout at all.
    except KeyboardInterrupt:
        print("phyz-env: interrupted", file=sys.stderr)
        return _INTERRUPTED
    except BrokenPipeError:
        # Python flushes stdout once more as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return _PIPE_CLOSED
    except NoAdapterError as error:
        return _refuse(f"{str(error).splitlines()[0]} `phyz-env doctor` says what to do.")
    except (GpuError, ImportError, MemoryError, OSError, TypeError, ValueError) as error:
        return _refuse(str(error) or type(error).__name__)
    return status


def _run(arguments: Sequence[str] | None) -> int:
    parser = _Parser(prog="phyz-env", description="Gymnasium's MuJoCo tasks, thousands of worlds at a time on a GPU.")
    subparsers = parser.add_subparsers(dest="command", required=True)
    for name, module in _SUBCOMMANDS.items():
        module.add_arguments(subparsers.add_parser(name, help=module.__doc__, description=module.__doc__))
    try:
        args = parser.parse_args(arguments)
    except SystemExit as stop:
        return int(stop.code or 0)
    return int(_SUBCOMMANDS[args.command].run(args))


def _refuse(message: str) -> int:
    first, *details = (line.strip() for line in message.strip().splitlines())
    print(f"phyz-env: error: {first} {'; '.join(details)}".rstrip(), file=sys.stderr)
    return _REFUSED


def _show_warning(message: Warning | str, *_where: Any, **_more: Any) -> None:
    tqdm.write(f"warning: {message}", file=sys.stderr)
