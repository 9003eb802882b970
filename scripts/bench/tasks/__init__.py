"""Times Gymnasium's tasks beside SyncVectorEnv, mujoco.rollout, and EnvPool and MJX where they are installed."""

import argparse
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import phyz_env
from phyz_env.compute import default_device

from .. import report, workload
from ..timing import CORES
from . import mjx, ours, peers, startup, tables

TASKS = [f"{name}-v5" for name in ("HalfCheetah", "Hopper", "Walker2d", "Ant", "Humanoid", "HumanoidStandup")]
PARTS = ("mjx", "peers", "policy", "startup")
GPU_SIZES = (1, 256, 4096, 16_384, 65_536, 262_144, 1_048_576)
SOFTWARE_SIZES = (1, 256, 4096)
SLOWEST_STEP = 0.025  # Seconds. Past this the GPU has long been full, so larger sizes are left out.


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "tasks", nargs="*", default=TASKS, help=f"ids, or model files, with frame_skip={workload.FILE_FRAME_SKIP}"
    )
    parser.add_argument("--sizes", type=int, nargs="+", help="numbers of worlds")
    parser.add_argument("--skip", nargs="+", choices=PARTS, default=[], help="parts to leave out")
    parser.add_argument("--out", type=Path, help="a folder for bench.json and throughput.png")


def sweep(name: str, sizes: list[int] | None, task: tables.Task) -> None:
    workload.warm_clock(name)
    task["ours"] = {}
    for worlds in sizes or (SOFTWARE_SIZES if default_device().info.is_software else GPU_SIZES):
        point = task["ours"][str(worlds)] = ours.throughput(name, worlds)
        print(f"{name}, N={worlds:,}: {point['step']:,.0f} steps/s, resident {point['resident']:,.0f}", flush=True)
        if not sizes and worlds >= 4096 and worlds / point["step"] > SLOWEST_STEP:
            break


def compare(name: str, visited: dict[str, Any], task: tables.Task) -> None:
    task["rollout"] = peers.mujoco_rollout(visited)
    if workload.is_task(name):
        task["sync"] = {str(n): peers.sync_vector_env(name, n) for n in (1, 8)}
        if find_spec("envpool"):
            task["envpool"] = {str(n): peers.envpool(name, n) for n in (32 * CORES, 128 * CORES)}


def extras(name: str, skip: list[str], task: tables.Task) -> None:
    if "startup" not in skip:
        if "65536" in task["ours"]:
            task["build"] = ours.seconds_to_build(name, 65_536)
        task["startup"] = startup.measure(name)
    if "policy" not in skip and (policy := built_in_policy(name)):
        sizes = (4096,) if default_device().info.is_software else (4096, 32_768)
        task["policy"] = {str(n): ours.under_policy(name, n, policy) for n in sizes}


def built_in_policy(name: str) -> phyz_env.Policy | None:
    try:
        return phyz_env.Policy.load(name) if workload.is_task(name) else None
    except FileNotFoundError:
        return None


def run(args: argparse.Namespace) -> int:
    info = default_device().info
    machine = report.machine(info)
    print(machine, flush=True)
    tasks: dict[str, tables.Task] = {name: {} for name in args.tasks}
    alone = {"mjx", "peers"} <= set(args.skip)
    visited = {} if alone else {name: workload.visited_states(name, 64 * CORES) for name in tasks}
    try:
        if "mjx" not in args.skip and not info.is_software and find_spec("jax") and find_spec("mujoco.mjx"):
            for name, result in mjx.measure(visited, 65_536).items():
                tasks[name]["mjx"] = result
        for name, task in tasks.items():
            sweep(name, args.sizes, task)
            if "peers" not in args.skip:
                compare(name, visited[name], task)
        for name, task in tasks.items():
            extras(name, args.skip, task)
    finally:  # Ctrl-C keeps what was measured.
        report.save(args.out and args.out / "bench.json", {"machine": machine, "tasks": tasks})
        print(f"\n{tables.tables(tasks)}")
    if args.out:
        tables.plot(tasks, machine, args.out / "throughput.png")
    return 0
