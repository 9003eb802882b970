"""Times phyz-env beside SyncVectorEnv, mujoco.rollout, and EnvPool and MJX where they are installed."""

import argparse
import json
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from env_bench import load, mjx, ours, peers, report, startup

import phyz_env
from phyz_env.compute import default_device

TASKS = [f"{name}-v5" for name in ("HalfCheetah", "Hopper", "Walker2d", "Ant", "Humanoid", "HumanoidStandup")]
PARTS = ("mjx", "peers", "policy", "startup")
GPU_SIZES = (1, 256, 4096, 16_384, 65_536, 262_144, 1_048_576)
SOFTWARE_SIZES = (1, 256, 4096)
SLOWEST_STEP = 0.025  # Seconds. Past this the GPU has long been full, so larger sizes are left out.


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "tasks", nargs="*", default=TASKS, help=f"ids, or files to step {load.FILE_FRAME_SKIP} at a time"
    )
    parser.add_argument("--sizes", type=int, nargs="+", help="numbers of worlds")
    parser.add_argument("--skip", nargs="+", choices=PARTS, default=[], help="parts to leave out")
    parser.add_argument("--out", type=Path, help="a folder for bench.json and throughput.png")
    return parser.parse_args()


def sweep(name: str, sizes: list[int] | None, task: report.Task) -> None:
    ours.warm_clock(name)
    task["ours"] = {}
    for worlds in sizes or (SOFTWARE_SIZES if default_device().info.is_software else GPU_SIZES):
        point = task["ours"][str(worlds)] = ours.throughput(name, worlds)
        print(f"{name}, N={worlds:,}: {point['step']:,.0f} steps/s, resident {point['resident']:,.0f}", flush=True)
        if not sizes and worlds >= 4096 and worlds / point["step"] > SLOWEST_STEP:
            break


def compare(name: str, visited: dict[str, Any], task: report.Task) -> None:
    task["rollout"] = peers.mujoco_rollout(visited)
    if load.is_task(name):
        task["sync"] = {str(n): peers.sync_vector_env(name, n) for n in (1, 8)}
        if find_spec("envpool"):
            task["envpool"] = {str(n): peers.envpool(name, n) for n in (32 * peers.CORES, 128 * peers.CORES)}


def extras(name: str, skip: list[str], task: report.Task) -> None:
    if "startup" not in skip:
        if "65536" in task["ours"]:
            task["build"] = ours.seconds_to_build(name, 65_536)
        task["startup"] = startup.measure(name)
    if "policy" not in skip and (policy := built_in_policy(name)):
        sizes = (4096,) if default_device().info.is_software else (4096, 32_768)
        task["policy"] = {str(n): ours.under_policy(name, n, policy) for n in sizes}


def built_in_policy(name: str) -> phyz_env.Policy | None:
    try:
        return phyz_env.Policy.load(name) if load.is_task(name) else None
    except FileNotFoundError:
        return None


def main() -> None:
    args, info = parse_arguments(), default_device().info
    machine = f"{info}, {info.driver}, {peers.CORES} CPU cores"
    print(machine, flush=True)
    tasks: dict[str, report.Task] = {name: {} for name in args.tasks}
    alone = {"mjx", "peers"} <= set(args.skip)
    visited = {} if alone else {name: load.visited_states(name, 64 * peers.CORES) for name in tasks}
    if args.out:
        args.out.mkdir(parents=True, exist_ok=True)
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
        if args.out:
            (args.out / "bench.json").write_text(json.dumps({"machine": machine, "tasks": tasks}, indent=1))
        print(report.tables(tasks))
    if args.out:
        report.plot(tasks, machine, args.out / "throughput.png")


if __name__ == "__main__":
    main()
