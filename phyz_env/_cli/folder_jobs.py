"""Measures one model for `verify FOLDER`, in a process of its own: its start, its speed and its errors."""

import argparse
import multiprocessing
import os
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from multiprocessing.connection import Connection
from multiprocessing.synchronize import Lock
from pathlib import Path
from typing import Any

import numpy as np

from phyz_env._env.arguments import checked_edits
from phyz_env._env.vector import PhyzVectorEnv, core_of
from phyz_env._load.load import resolve_model
from phyz_env._load.messages import mujoco_warnings
from phyz_env._verify import compare
from phyz_env._verify.convex import verify_convex
from phyz_env._verify.posed import searched_pairs
from phyz_env._verify.reference import BareReference
from phyz_env._verify.states import Sampler, draw_actions

MEASURED = ("Median", "99th percentile", "Worst row", "Cold start, s", "Physics steps/s")
CONVEX = ("Fed MuJoCo's contacts", "Depth, mm", "Normal", "ccd_tolerance moves MuJoCo by")  # all 99th percentiles

_TIMED_SECONDS = 1.0
_STEPS_PER_ACTION = 10
_CONVEX_SHARE = 4  # The tests of convex contacts use a quarter of the states.
_SHADER_CACHES = ("__GL_SHADER_DISK_CACHE_PATH", "MESA_SHADER_CACHE_DIR")  # of NVIDIA's driver and of Mesa
SPAWN = multiprocessing.get_context("spawn")

Cells = dict[str, Any]  # by column. "Faults" and "Unreached" are lists, and "Report" the text of verify.
Job = Callable[[Path, argparse.Namespace, Lock], Iterator[Cells]]


def jobs_for(m: Any) -> list[Job]:
    return [whole_steps, convex_parts] if searched_pairs(m) else [whole_steps]


def whole_steps(path: Path, args: argparse.Namespace, clock: Lock) -> Iterator[Cells]:
    """Measures the cold start, the speed and the errors, all with one compiled kernel."""
    keywords = dict(args.set)
    start = time.perf_counter()
    with closing(PhyzVectorEnv(path, args.num_envs, gpu=args.gpu, **keywords)) as envs:
        envs.reset(seed=args.seed)
        envs.step(np.zeros(envs.resident.actions.shape))
        yield {"Cold start, s": f"{time.perf_counter() - start:.1f}"}
        yield {"Physics steps/s": f"{speed(envs, args, clock):,.0f}"}
        keywords |= {"layout": envs.layout, "gpu": envs.gpu, "seed": args.seed}
        report = compare.verify(path, None, states=args.states, per_kind=per_kind(args.states), **keywords)
    yield {
        "Median": f"{report.rows[0].median:.1e}",
        "99th percentile": f"{report.rows[0].tail:.1e}",
        "Worst row": f"{np.max([row.tail for row in report.rows]):.1e}",
        CONVEX[3]: f"{report.unconverged.tail:.1e}" if report.unconverged else "",
        "Faults": faults(report.rows),
        "Unreached": report.unreached,
        "Report": f"{report.adapter}\n{report}",
    }


def speed(envs: PhyzVectorEnv, args: argparse.Namespace, clock: Lock) -> float:
    """Resident physics steps per second under random actions. Servos get targets about the home pose."""
    rng, joints = np.random.default_rng(args.seed), dict(args.set).get("actuation") == "joints"
    config = core_of(envs).config
    reference = BareReference(config.source, envs.frame_skip, config.edits, joint_actuation=joints)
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
    """Lets one process be timed at a time. The wait is bounded, since the lock's holder may have been killed."""
    held = clock.acquire(timeout=timeout / 4)
    try:
        yield
    finally:
        if held:
            clock.release()


def convex_parts(path: Path, args: argparse.Namespace, clock: Lock) -> Iterator[Cells]:
    states, edits = max(10, args.states // _CONVEX_SHARE), checked_edits(dict(args.set))
    rows = verify_convex(resolve_model(path, edits), edits, states, per_kind(states), seed=args.seed, gpu=args.gpu)
    yield {column: f"{row.tail:.1e}" for column, row in zip(CONVEX, rows, strict=False)} | {"Faults": faults(rows)}


def per_kind(states: int) -> int:
    return states * compare.STATES_PER_KIND // compare.STATES


def faults(rows: list[compare.Row]) -> list[str]:
    return [f"out of bounds: {row.name.strip()} ({row.median:.0e}, {row.tail:.0e})" for row in rows if not row.passed]


def _work(job: Job, path: Path, args: argparse.Namespace, clock: Lock, cache: str, pipe: Connection) -> None:
    os.environ.update(dict.fromkeys(_SHADER_CACHES, cache))
    try:
        for cells in job(path, args, clock):
            pipe.send(cells)
    except KeyboardInterrupt:
        return  # The parent reports it.
    except Exception as error:
        pipe.send({"Faults": [f"error: {type(error).__name__}: {error}"]})
    pipe.send(None)


def run_job(job: Job, path: Path, args: argparse.Namespace, clock: Lock) -> list[Cells]:
    """Runs a job in a new process with an empty shader cache, so that a crash or a hang ends only that job."""
    ours, theirs = SPAWN.Pipe(duplex=False)
    results: list[Cells] = []
    deadline = time.monotonic() + args.timeout
    with tempfile.TemporaryDirectory() as cache:
        process = SPAWN.Process(target=_work, args=(job, path, args, clock, cache, theirs), daemon=True)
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
