"""Times what a height scan, rays and a large table add to a task's start and to its step.

Each case starts in a process of its own, one after the other. With the team engine the physics is compiled apart from
the task, so each case's cache holds the physics and nothing else.
"""

import argparse
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

import mujoco
import numpy as np

import phyz_env
from phyz_env.compute import default_device
from phyz_env.tasks import Task, World, from_yaw_frame

from . import report, workload
from .robots import episode, scenes
from .worker import result_with_caches

_GRID = np.stack(np.meshgrid(np.linspace(-0.8, 0.8, 17), np.linspace(-0.5, 0.5, 11)), axis=-1).reshape(-1, 2)
_COLUMNS = 40


class Plain(Task):
    keyframe, frame_skip, max_episode_steps = 0, episode.FRAME_SKIP, episode.ENV_STEPS

    def reward(self, world: World) -> Any:
        return world.qvel[0]

    def observe(self, world: World) -> Any:
        return [world.qpos, world.qvel, self.more(world)]

    def more(self, world: World) -> Any:
        return []


class Other(Plain):
    """It compiles the physics, and its own kernel is that of no case."""

    def more(self, world: World) -> Any:
        return world.time


class Heights(Plain):
    def more(self, world: World) -> Any:
        return world.terrain_height(world.qpos[:2] + from_yaw_frame(world.qpos[3:7], _GRID))


class Rays(Plain):
    def more(self, world: World) -> Any:
        origins = world.qpos[:3] + from_yaw_frame(world.qpos[3:7], np.pad(_GRID, [(0, 0), (0, 1)]))
        return world.rays(origins, [0, 0, -1], exclude=int(world.model.jnt_bodyid[0]))


class Table(Plain):
    def __init__(self, rows: int) -> None:
        self.tables = {"clip": np.random.default_rng(0).random((rows, _COLUMNS))}

    def more(self, world: World) -> Any:
        return world.tables["clip"][world.steps + world.index]


_CASES: dict[str, Callable[[], Task]] = {
    "Neither": Plain,
    "`terrain_height` at 17 x 11 points": Heights,
    "17 x 11 `rays`": Rays,
    f"A table of 10 x {_COLUMNS}": partial(Table, 10),
    f"A table of 50,000 x {_COLUMNS}": partial(Table, 50_000),
}


def _measure(make: Callable[[], Task], path: Path, worlds: int) -> Iterator[tuple[float, float]]:
    """The seconds to the first step, and in one resident step."""
    model = mujoco.MjModel.from_binary_path(str(path))
    actions = list(episode.actions(model, worlds))
    default_device()
    began = time.perf_counter()
    with closing(phyz_env.make_vec(make(), worlds, xml_file=model)) as envs:
        envs.reset(seed=0)
        envs.step(actions[0])
        yield time.perf_counter() - began, worlds / workload.resident_rate(envs, actions)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--model", type=Path, help="an .mjb with a free base and a keyframe (default: g1_rough)")
    parser.add_argument("--worlds", type=int, default=4096)


def run(args: argparse.Namespace) -> int:
    print(report.machine(default_device().info), report.table(["Case", "Start", "Added", "Step", "Added"]), sep="\n")
    with tempfile.TemporaryDirectory() as folder:
        path, plain = args.model or scenes.save("g1_rough", Path(folder)), None
        (physics := Path(folder, "physics")).mkdir()
        result_with_caches(partial(_measure, Other, path, args.worlds), physics)
        for k, (case, make) in enumerate(_CASES.items()):
            cache = shutil.copytree(physics, Path(folder, str(k)))
            start, step = result_with_caches(partial(_measure, make, path, args.worlds), cache)
            plain = plain or (start, step)
            cells = f"{start:.1f} s", f"{start - plain[0]:+.1f} s", report.duration(step), f"{step / plain[1] - 1:+.0%}"
            print(report.row([case, *cells]), flush=True)
    return 0
