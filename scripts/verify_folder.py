"""Loads every MJCF and URDF model under a folder, compares each with MuJoCo, and prints a Markdown table.

Files that another includes are left out. The exit status is 1 if any model is refused, fails or is out of bounds.
"""

import argparse
import multiprocessing
import re
import sys
import time
from contextlib import closing
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import numpy as np

from phyz_env import PhyzVectorEnv, UnsupportedModelError
from phyz_env._cli.options import add_env_arguments, at_least
from phyz_env._env.arguments import checked_fittings
from phyz_env._physics.load import included_files, load_model
from phyz_env._verify import compare
from phyz_env._verify.reference import BareReference
from phyz_env._verify.states import Sampler, draw_actions

LOADED = ("Model", "nv", "nu", "Geoms")
MEASURED = ("Median", "99th percentile", "Worst row", "First step, s", "Physics steps/s")
GOOD = ("loads", "passes")

_ROOT = re.compile(rb"<(mujoco|robot)[\s>]")
_TIMED_SECONDS = 1.0
_STEPS_PER_ACTION = 10


def parse_arguments(arguments: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--match", default="", metavar="REGEX", help="only the files with this in their path")
    parser.add_argument("--load-only", action="store_true", help="only find what is refused, which needs no adapter")
    parser.add_argument("--states", type=at_least(10), default=compare.STATES, help="as for phyz-env verify")
    parser.add_argument("--num-envs", type=at_least(1), default=4096, help="for the speed (default: %(default)s)")
    parser.add_argument("--timeout", type=at_least(1), default=900, help="seconds for a model (default: %(default)s)")
    add_env_arguments(parser)
    return parser.parse_args(arguments)


def find_models(folder: Path) -> list[Path]:
    files = [path for path in sorted(folder.rglob("*")) if path.suffix.lower() in (".xml", ".mjcf", ".urdf")]
    files = [path for path in files if path.is_file() and _ROOT.search(path.read_bytes().replace(b"\0", b""))]
    parts = {part for path in files for part in included_files(path.read_bytes(), path.parent)}
    return [path for path in files if path.resolve() not in parts]


def load(path: Path, keywords: dict[str, Any]) -> dict[str, Any]:
    try:
        m = load_model(path, checked_fittings(keywords))
    except UnsupportedModelError as error:
        return {"Result": "refused: " + "; ".join(str(error).split("\n  - ")[1:])}
    except (OSError, ValueError) as error:
        return {"Result": f"error: {str(error).removeprefix(f'cannot compile {path}: ')}"}
    return {"nv": m.nv, "nu": m.nu, "Geoms": m.ngeom, "Result": "loads"}


def speed(path: Path, args: argparse.Namespace) -> dict[str, Any]:
    """Resident steps under random actions, which for servos are targets about the home pose."""
    start = time.perf_counter()
    with closing(PhyzVectorEnv(path, args.num_envs, gpu=args.gpu, **dict(args.set))) as envs:
        envs.reset(seed=args.seed)
        envs.step(np.zeros(envs.resident.actions.shape))
        first_step = time.perf_counter() - start

        rng, joints = np.random.default_rng(args.seed), dict(args.set).get("actuation") == "joints"
        reference = BareReference(path, envs.frame_skip, envs._fittings, joint_actuation=joints)
        sampler = Sampler(reference, envs.single_action_space, rng)
        cases = rng.permutation(args.num_envs) % len(played := sampler.draw(min(args.num_envs, args.states), 0))
        envs.world_state.upload(q=[played[k].q for k in cases], v=[played[k].v for k in cases])
        steps, seconds = 0, 0.0
        while seconds < _TIMED_SECONDS:
            envs.resident.actions.write(draw_actions(sampler.usual_actions, rng, args.num_envs))
            start = time.perf_counter()
            for _ in range(_STEPS_PER_ACTION):
                envs.step_resident()
            envs.resident.rewards.numpy()
            seconds += time.perf_counter() - start
            steps += _STEPS_PER_ACTION * envs.frame_skip * args.num_envs
    return {"First step, s": f"{first_step:.1f}", "Physics steps/s": f"{steps / seconds:,.0f}"}


def accuracy(path: Path, args: argparse.Namespace) -> dict[str, Any]:
    per_kind = args.states * compare.STATES_PER_KIND // compare.STATES
    report = compare.verify(
        path, None, states=args.states, per_kind=per_kind, seed=args.seed, gpu=args.gpu, **dict(args.set)
    )
    failed = [f"{row.name.strip()} ({row.median:.0e}, {row.tail:.0e})" for row in report.rows if not row.passed]
    return {
        "Median": f"{report.rows[0].median:.1e}",
        "99th percentile": f"{report.rows[0].tail:.1e}",
        "Worst row": f"{np.max([row.tail for row in report.rows]):.1e}",
        "Result": f"out of bounds: {'; '.join(failed)}" if failed else "passes",
    }


def measure(path: Path, args: argparse.Namespace, pipe: Connection) -> None:
    try:
        pipe.send(speed(path, args) | accuracy(path, args))
    except Exception as error:
        pipe.send({"Result": f"error: {type(error).__name__}: {error}"})


def measure_apart(path: Path, args: argparse.Namespace) -> dict[str, Any]:
    """In a process of its own, so that a driver that crashes or compiles for ever costs only this model."""
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe(duplex=False)
    process = context.Process(target=measure, args=(path, args, theirs))
    process.start()
    theirs.close()
    try:
        return dict(ours.recv()) if ours.poll(args.timeout) else {"Result": f"error: not done in {args.timeout} s"}
    except EOFError:
        return {"Result": "error: the process died"}
    finally:
        process.kill()
        process.join()


def main(arguments: list[str] | None = None) -> int:
    args = parse_arguments(arguments)
    names = {path.relative_to(args.folder).as_posix(): path for path in find_models(args.folder)}
    names = {name: path for name, path in names.items() if re.search(args.match, name)}
    if not names:
        sys.exit(f"found no model to check under {args.folder}")
    columns = (*LOADED, *(() if args.load_only else MEASURED), "Result")
    print(f"| {' | '.join(columns)} |\n{'|---' * len(columns)}|")
    good = 0
    for name, path in names.items():
        row = {"Model": name} | load(path, dict(args.set))
        if row["Result"] == "loads" and not args.load_only:
            row |= measure_apart(path, args)
        good += row["Result"] in GOOD
        print("|", " | ".join(" ".join(str(row.get(column, "")).split()) for column in columns), "|", flush=True)
    print(f"\n{good} of {len(names)} models {'load' if args.load_only else 'pass'}.")
    return int(good < len(names))


if __name__ == "__main__":
    sys.exit(main())
