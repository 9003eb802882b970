"""Times `step` on the Control Suite, beside one process of dm_control on each core.

Both take random actions from a reset on, and give observations and rewards in numpy. dm_control's processes do not
wait for each other, and send nothing to a parent.
"""

import argparse
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing
from functools import partial
from itertools import cycle
from pathlib import Path
from typing import Any

import numpy as np

import phyz_env
from phyz_env._tasks import SUITE_TASKS
from phyz_env.compute import default_device

from . import report, workload
from .timing import BATCHES, CORES, calls_per_second
from .worker import Worker

_EPISODE = 1000  # steps
_PEER_SECONDS, _MOST_SECONDS = 0.5, 4.0
_ONE_OF_EACH_MODEL = list({name.split("-")[0] + "15" * ("15" in name): name for name in SUITE_TASKS}.values())


def _peer(names: list[str]) -> Iterator[float | None]:
    """Loads each task, and then waits, so that all processes are timed together."""
    from dm_control import suite

    for name in names:
        env = suite.load(*name.split("-")[:2])
        bounds = env.action_spec()
        actions = cycle(np.random.default_rng().uniform(bounds.minimum, bounds.maximum, (BATCHES, *bounds.shape)))
        env.reset()
        yield None
        yield calls_per_second(partial(lambda env, actions: env.step(next(actions)), env, actions), _PEER_SECONDS)


def _peers_rates(names: list[str]) -> Iterator[float]:
    with ExitStack() as stack:
        environment = {"MUJOCO_GL": "disable", "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
        workers = [stack.enter_context(closing(Worker(partial(_peer, names), environment))) for _ in range(CORES)]
        for _ in names:
            for worker in workers:
                worker.result()
            for worker in workers:
                worker.go_on()
            yield sum(worker.result() for worker in workers)
            for worker in workers:
                worker.go_on()


def _episode_rate(envs: phyz_env.PhyzVectorEnv, actions: list[Any]) -> float:
    """Over a whole episode with its reset, or as much of it as fits in a few seconds."""
    began, steps = time.perf_counter(), 0
    envs.reset()
    while steps < _EPISODE and time.perf_counter() - began < _MOST_SECONDS:
        envs.step(actions[steps % BATCHES])
        steps += 1
    return steps * envs.num_envs / (time.perf_counter() - began)


def _ours(name: str, worlds: int) -> Iterator[dict[str, Any] | None]:
    """Compiles the task, and then waits for its turn. The resident steps come first, and raise the GPU's clock."""
    with closing(phyz_env.make_vec(name, worlds)) as envs:
        envs.reset(seed=0)
        actions = [envs.action_space.sample() for _ in range(BATCHES)]
        yield None
        resident = workload.resident_rate(envs, actions)
        yield {"layout": envs.layout, "step": _episode_rate(envs, actions), "resident": resident}


def _our_figures(names: list[str], worlds: int) -> Iterator[dict[str, Any]]:
    """As many tasks as there are cores compile side by side, and are timed one by one."""
    for first in range(0, len(names), CORES):
        with ExitStack() as stack:
            works = (partial(_ours, name, worlds) for name in names[first : first + CORES])
            workers = [stack.enter_context(closing(Worker(work, {}))) for work in works]
            for worker in workers:
                worker.result()
            workload.warm_clock("InvertedPendulum-v5")
            for worker in workers:
                yield worker.resume()


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("tasks", nargs="*", default=_ONE_OF_EACH_MODEL, help="such as walker-walk-v0")
    parser.add_argument("--worlds", type=int, default=4096)
    parser.add_argument("--save", type=Path, metavar="FILE", help="JSON")


def run(args: argparse.Namespace) -> int:
    print(report.machine(default_device().info), report.versions("dm-control", "mujoco"), sep="; ", flush=True)
    peers = dict(zip(args.tasks, _peers_rates(args.tasks), strict=True))
    print(report.table(["Task", "Layout", "Resident, millions", "`step`", "dm_control", "Ratio"]))
    figures = {}
    for (name, peer), ours in zip(peers.items(), _our_figures(list(peers), args.worlds), strict=True):
        figures[name], resident, rate = ours | {"dm_control": peer}, ours["resident"], ours["step"]
        cells = ours["layout"], *map(report.millions, (resident, rate, peer))
        print(report.row([name, *cells, f"{rate / peer:.3g}"]), flush=True)
        report.save(args.save, figures)
    return 0
