"""Loads every MJCF, URDF and MJB model under a folder, compares each with MuJoCo, and prints a Markdown table.

Files that another includes are left out. The exit status is 1 if any model is refused, fails or is out of bounds.
"""

import argparse
import json
import multiprocessing
import os
import re
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import closing, contextmanager
from multiprocessing.connection import Connection
from multiprocessing.synchronize import Lock
from pathlib import Path
from typing import Any

import mujoco
import numpy as np
from bench.worker import caches_in

from phyz_env import PhyzVectorEnv, UnsupportedModelError
from phyz_env._cli.options import add_env_arguments, at_least
from phyz_env._env.arguments import checked_edits
from phyz_env._env.vector import core_of
from phyz_env._load.encodings import included_files
from phyz_env._load.load import Source, compile_model, resolve_model
from phyz_env._load.messages import mujoco_warnings
from phyz_env._load.unsupported import check_supported
from phyz_env._verify import compare
from phyz_env._verify.convex import verify_convex
from phyz_env._verify.posed import searched_pairs
from phyz_env._verify.reference import BareReference
from phyz_env._verify.states import Sampler, draw_actions

LOADED = ("Model", "nv", "nu", "Geoms")
MEASURED = ("Median", "99th percentile", "Worst row", "Cold start, s", "Physics steps/s")
CONVEX = ("Fed MuJoCo's contacts", "Depth, mm", "Normal", "ccd_tolerance moves MuJoCo by")  # all 99th percentiles

_ROOT = re.compile(rb"<(mujoco|robot)[\s>]")
_TIMED_SECONDS = 1.0
_STEPS_PER_ACTION = 10
_CONVEX_SHARE = 4  # The parts of the test of convex contact take one in so many states.
_SPAWN = multiprocessing.get_context("spawn")

Cells = dict[str, Any]  # by column. "Faults" is a list, and "Report" the text of verify.
Job = Callable[[Path, argparse.Namespace, Lock], Iterator[Cells]]


def parse_arguments(arguments: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--match", default="", metavar="REGEX", help="only the files with this in their path")
    parser.add_argument("--load-only", action="store_true", help="only find what is refused, which needs no adapter")
    parser.add_argument("--states", type=at_least(10), default=compare.STATES, help="as for phyz-env verify")
    parser.add_argument("--num-envs", type=at_least(1), default=4096, help="for the speed (default: %(default)s)")
    parser.add_argument("--timeout", type=at_least(1), default=900, help="seconds for a model (default: %(default)s)")
    parser.add_argument("--jobs", type=at_least(1), default=1, help="processes side by side (default: %(default)s)")
    parser.add_argument("--save", type=Path, metavar="FILE", help="JSON, with full reports, rewritten at each result")
    add_env_arguments(parser)
    return parser.parse_args(arguments)


def find_models(folder: Path) -> list[Path]:
    everything = [path for path in sorted(folder.rglob("*")) if path.is_file()]
    files = [path for path in everything if path.suffix.lower() in (".xml", ".mjcf", ".urdf")]
    files = [path for path in files if _ROOT.search(path.read_bytes().replace(b"\0", b""))]
    parts = {part for path in files for part in included_files(path.read_bytes(), path.parent)}
    return sorted([path for path in files if path.resolve() not in parts] + list(filter(is_binary, everything)))


def is_binary(path: Path) -> bool:
    return path.suffix.lower() == ".mjb"


def source_of(path: Path) -> Source:
    with mujoco_warnings():
        return resolve_model(mujoco.MjModel.from_binary_path(str(path))) if is_binary(path) else path


def load(path: Path, keywords: dict[str, Any]) -> tuple[Cells, list[Job]]:
    """What loading shows, and the jobs that measure the rest."""
    try:
        m = compile_model(source_of(path), checked_edits(keywords))
        check_supported(m, str(path))
    except UnsupportedModelError as error:
        return {"Faults": ["refused: " + "; ".join(str(error).split("\n  - ")[1:])]}, []
    except (OSError, ValueError) as error:
        return {"Faults": [f"error: {str(error).removeprefix(f'cannot compile {path}: ')}"]}, []
    jobs: list[Job] = [whole_steps, convex_parts] if searched_pairs(m) else [whole_steps]
    return {"nv": m.nv, "nu": m.nu, "Geoms": m.ngeom}, jobs


def whole_steps(path: Path, args: argparse.Namespace, clock: Lock) -> Iterator[Cells]:
    """One compiled kernel serves the start, the speed and the errors."""
    source, keywords = source_of(path), dict(args.set)
    start = time.perf_counter()
    with closing(PhyzVectorEnv(source, args.num_envs, gpu=args.gpu, **keywords)) as envs:
        envs.reset(seed=args.seed)
        envs.step(np.zeros(envs.resident.actions.shape))
        yield {"Cold start, s": f"{time.perf_counter() - start:.1f}"}
        yield {"Physics steps/s": f"{speed(envs, args, clock):,.0f}"}
        keywords |= {"layout": envs.layout, "gpu": envs.gpu, "seed": args.seed}
        report = compare.verify(source, None, states=args.states, per_kind=per_kind(args.states), **keywords)
    yield {
        "Median": f"{report.rows[0].median:.1e}",
        "99th percentile": f"{report.rows[0].tail:.1e}",
        "Worst row": f"{np.max([row.tail for row in report.rows]):.1e}",
        CONVEX[3]: f"{report.unconverged.tail:.1e}" if report.unconverged else "",
        "Faults": faults(report.rows),
        "Report": f"{report.adapter}\n{report}",
    }


def speed(envs: PhyzVectorEnv, args: argparse.Namespace, clock: Lock) -> float:
    """Resident steps under random actions, which for servos are targets about the home pose."""
    rng, joints = np.random.default_rng(args.seed), dict(args.set).get("actuation") == "joints"
    reference = BareReference(
        core_of(envs).config.source, envs.frame_skip, core_of(envs).config.edits, joint_actuation=joints
    )
    sampler = Sampler(reference, envs.single_action_space, rng)
    with mujoco_warnings():
        played = sampler.draw(min(args.num_envs, args.states), 0)
    cases = rng.permutation(args.num_envs) % len(played)
    envs.world_state.upload(q=[played[k].q for k in cases], v=[played[k].v for k in cases])
    times: list[float] = []
    with holding(clock, args.timeout):
        while sum(times) < _TIMED_SECONDS:
            envs.resident.actions.write(draw_actions(sampler.usual_actions, rng, args.num_envs))
            start = time.perf_counter()
            for _ in range(_STEPS_PER_ACTION):
                envs.step_resident()
            envs.resident.rewards.numpy()
            times.append(time.perf_counter() - start)
    # The median leaves out the moments when another process steps, or has the CPU.
    return float(_STEPS_PER_ACTION * envs.frame_skip * args.num_envs / np.median(times))


@contextmanager
def holding(clock: Lock, timeout: float) -> Iterator[None]:
    """One process is timed at a time. One that was killed meanwhile must not stop the rest."""
    held = clock.acquire(timeout=timeout / 4)
    try:
        yield
    finally:
        if held:
            clock.release()


def convex_parts(path: Path, args: argparse.Namespace, clock: Lock) -> Iterator[Cells]:
    states, fittings = max(10, args.states // _CONVEX_SHARE), checked_edits(dict(args.set))
    rows = verify_convex(source_of(path), fittings, states, per_kind(states), seed=args.seed, gpu=args.gpu)
    yield {column: f"{row.tail:.1e}" for column, row in zip(CONVEX, rows, strict=False)} | {"Faults": faults(rows)}


def per_kind(states: int) -> int:
    return states * compare.STATES_PER_KIND // compare.STATES


def faults(rows: list[compare.Row]) -> list[str]:
    return [f"out of bounds: {row.name.strip()} ({row.median:.0e}, {row.tail:.0e})" for row in rows if not row.passed]


def work(job: Job, path: Path, args: argparse.Namespace, clock: Lock, cache: str, pipe: Connection) -> None:
    os.environ.update(caches_in(cache))
    try:
        for cells in job(path, args, clock):
            pipe.send(cells)
    except Exception as error:
        pipe.send({"Faults": [f"error: {type(error).__name__}: {error}"]})
    pipe.send(None)


def work_apart(job: Job, path: Path, args: argparse.Namespace, clock: Lock) -> list[Cells]:
    """In a process of its own, with an empty shader cache. A driver that crashes or never ends costs only this job."""
    ours, theirs = _SPAWN.Pipe(duplex=False)
    results: list[Cells] = []
    deadline = time.monotonic() + args.timeout
    with tempfile.TemporaryDirectory() as cache:
        process = _SPAWN.Process(target=work, args=(job, path, args, clock, cache, theirs), daemon=True)
        process.start()
        theirs.close()
        try:
            while ours.poll(max(0.0, deadline - time.monotonic())):
                if (cells := ours.recv()) is None:
                    return results
                results.append(cells)
            return [*results, {"Faults": [f"error: not done in {args.timeout} s"]}]
        except EOFError:
            return [*results, {"Faults": ["error: the process died"]}]
        finally:
            process.kill()
            process.join()


def main(arguments: list[str] | None = None) -> int:
    args = parse_arguments(arguments)
    paths = {path.relative_to(args.folder).as_posix(): path for path in find_models(args.folder)}
    loaded = {name: load(path, dict(args.set)) for name, path in paths.items() if re.search(args.match, name)}
    if not loaded:
        sys.exit(f"found no model to check under {args.folder}")
    rows: dict[str, Cells] = {name: {"Model": name, "Faults": []} | cells for name, (cells, _) in loaded.items()}
    jobs = [] if args.load_only else [(name, job) for name, (_, its_jobs) in loaded.items() for job in its_jobs]
    jobs.sort(key=lambda entry: -rows[entry[0]]["nv"] * rows[entry[0]]["Geoms"])  # The slowest start first.
    save(rows, args.save)
    clock = _SPAWN.Lock()
    with ThreadPoolExecutor(args.jobs) as pool:
        names = {pool.submit(work_apart, job, paths[name], args, clock): name for name, job in jobs}
        try:
            for done, future in enumerate(as_completed(names), 1):
                row = rows[names[future]]
                for cells in future.result():
                    row |= cells | {"Faults": row["Faults"] + cells.get("Faults", [])}
                save(rows, args.save)
                print(f"{done} of {len(jobs)} jobs: {row['Model']}", *row["Faults"], file=sys.stderr, flush=True)
        finally:
            pool.shutdown(cancel_futures=True)
    return print_table(list(rows.values()), args.load_only)


def save(rows: dict[str, Cells], path: Path | None) -> None:
    if path is not None:
        path.write_text(json.dumps({"version": 1, "models": list(rows.values())}, indent=1), encoding="utf-8")


def print_table(rows: list[Cells], load_only: bool) -> int:
    """Gives the exit status."""
    convex = CONVEX if any(CONVEX[0] in row for row in rows) else ()
    columns = (*LOADED, *(() if load_only else (*MEASURED, *convex)), "Result")
    print(f"| {' | '.join(columns)} |\n{'|---' * len(columns)}|")
    for row in rows:
        cells = row | {"Result": "; ".join(row["Faults"]) or ("loads" if load_only else "passes")}
        print("|", " | ".join(" ".join(str(cells.get(column, "")).split()) for column in columns), "|")
    good = sum(not row["Faults"] for row in rows)
    print(f"\n{good} of {len(rows)} models {'load' if load_only else 'pass'}.")
    return int(good < len(rows))


if __name__ == "__main__":
    sys.exit(main())
