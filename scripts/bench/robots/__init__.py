"""Times real robots, resident, beside MuJoCo Warp and MuJoCo, in physics steps per second.

Every simulator plays the same episode: 64 env steps of 4 physics steps, from the scene's first keyframe. Each scene
and simulator gets a process. The processes compile side by side, and take turns to be timed as they become ready.
"""

import argparse
import sys
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import closing
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import mujoco

from .. import report
from ..timing import CORES
from ..worker import Worker, WorkerError, caches_in
from . import scenes
from .large import LARGE
from .measure import Build, measure
from .simulators import MuJoCo, Phyz, Warp
from .tables import Run, Scene, is_ours, ratios, tables


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("scenes", nargs="*", metavar="SCENE", help=f"by default {', '.join(scenes.SCENES)}; also {', '.join(LARGE)}")
    add("--sizes", type=int, nargs="+", default=[1024, 4096, 32_768], help="numbers of worlds (default: %(default)s)")
    add("--simulators", nargs="+", choices=("phyz", "warp", "mujoco"), help="by default phyz, and warp if installed")
    add("--layouts", nargs="+", default=["auto"], help="values of the env's keyword `layout` (default: auto)")
    add("--out", type=Path, metavar="FILE", help="JSON, rewritten at each result")
    add("--jobs", type=int, default=CORES, help="processes side by side (default: one for each core)")
    add("--timeout", type=float, default=600, help="seconds to compile, and to time one size (default: %(default)s)")
    add("--cache", type=Path, metavar="FOLDER", help="keeps the compiled kernels there, so the starts are not cold")
    files = parser.add_mutually_exclusive_group()
    files.add_argument("--save-scenes", type=Path, metavar="FOLDER", help="only saves the scenes there as .mjb files")
    files.add_argument("--from-folder", type=Path, metavar="FOLDER", help="takes the scenes from its .mjb files")


def run(args: argparse.Namespace) -> int:
    """1 if phyz-env failed on a scene. A peer's failure is only reported."""
    args.sizes = sorted(set(args.sizes))
    if min(args.sizes[0], args.jobs, args.timeout) <= 0:
        sys.exit("--sizes, --jobs and --timeout must be positive")
    if args.save_scenes:
        print(*_scene_files(args, args.save_scenes).values(), sep="\n")
        return 0
    builds = _simulators(args)
    with tempfile.TemporaryDirectory() as folder:
        results = _measure_all(_scene_files(args, Path(folder)), builds, args)
    return int(any("error" in scene["runs"][label] for scene in results.values() for label in filter(is_ours, builds)))


def _scene_files(args: argparse.Namespace, folder: Path) -> dict[str, Path]:
    """The MJB file of each chosen scene. Unless they are saved already, they are written to `folder`."""
    saved = {path.stem: path for path in sorted(args.from_folder.glob("*.mjb"))} if args.from_folder else {}
    if args.from_folder and not saved:
        sys.exit(f"there is no .mjb file in {args.from_folder}")
    usual = list(saved or scenes.SCENES)
    known = [*usual, *LARGE]
    if unknown := [name for name in args.scenes if name not in known]:
        sys.exit(f"there is no scene {', '.join(unknown)}; the scenes are {', '.join(known)}")
    try:
        return {name: saved.get(name) or scenes.save(name, folder) for name in args.scenes or usual}
    except FileNotFoundError as error:
        sys.exit(str(error))


def _simulators(args: argparse.Namespace) -> dict[str, Build]:
    """By the label of their column."""
    has_warp = find_spec("mujoco_warp") is not None
    chosen = args.simulators or ["phyz", *["warp"] * has_warp]
    if "warp" in chosen and not has_warp:
        sys.exit("MuJoCo Warp is not installed: pip install mujoco-warp")
    ours: dict[str, Build] = {f"phyz {layout}": partial(Phyz, layout=layout) for layout in args.layouts}
    builds: dict[str, Build] = {**ours, "warp": Warp, "mujoco": MuJoCo}
    return {label: build for label, build in builds.items() if label.partition(" ")[0] in chosen}


def _measure_all(files: dict[str, Path], builds: dict[str, Build], args: argparse.Namespace) -> dict[str, Scene]:
    """Prints the tables at the end, also after Ctrl-C."""
    results: dict[str, Scene] = {}
    for name, path in files.items():
        runs: dict[str, Run] = {label: {"sizes": {}} for label in builds}
        results[name] = {"nv": mujoco.MjModel.from_binary_path(str(path)).nv, "runs": runs, "ratios": ratios(runs)}
    versions = report.versions("phyz-env", "mujoco", "mujoco-warp", "warp-lang")
    figures = {"versions": versions, "jobs": args.jobs, "empty_caches": args.cache is None, "scenes": results}
    clock = threading.Lock()
    with ThreadPoolExecutor(args.jobs) as pool:
        jobs = {
            pool.submit(_measure_one, build, path, args, clock): (name, label)
            for name, path in files.items()
            for label, build in builds.items()
        }
        try:
            for job in as_completed(jobs):
                name, label = jobs[job]
                results[name]["runs"][label] = found = job.result()
                results[name]["ratios"] = ratios(results[name]["runs"])
                report.save(args.out, figures)
                rates = [f"{report.millions(p['steps_per_second'])} M at {n:,}" for n, p in found["sizes"].items()]
                print(f"{name}, {label}:", ", ".join(rates), found.get("error", ""), file=sys.stderr, flush=True)
        finally:
            pool.shutdown(wait=False, cancel_futures=True)
            devices = {run["device"] for scene in results.values() for run in scene["runs"].values() if "device" in run}
            print(versions, *sorted(devices), "", tables(results, args.sizes), sep="\n", flush=True)
    return results


def _measure_one(build: Build, path: Path, args: argparse.Namespace, clock: threading.Lock) -> Run:
    """Compiles at once, and holds `clock` while it is timed."""
    found: Run = {"sizes": {}}
    if args.cache:
        args.cache.mkdir(parents=True, exist_ok=True)
    with (
        tempfile.TemporaryDirectory() as empty,
        closing(Worker(partial(measure, build, path, args.sizes), caches_in(args.cache or empty))) as worker,
    ):
        try:
            found |= worker.result(args.timeout)
            with clock, closing(worker):  # A process that timed out must end before the next is timed.
                found["sizes"].update(iter(partial(worker.resume, args.timeout), None))
                worker.wait(args.timeout if args.cache else 0)
        except WorkerError as error:
            found["error"] = str(error)
    return found
