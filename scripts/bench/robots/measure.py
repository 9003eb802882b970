"""Measures one simulator on one scene. This runs in a worker."""

import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import mujoco
import numpy as np

from ..timing import seconds_of
from .episode import ENV_STEPS, FRAME_SKIP
from .simulators import Simulator

Build = Callable[[Any, int], Simulator]  # from an MjModel and the number of worlds

_REPLAYED_BELOW = 1.5  # Seconds. A faster episode serves as the warm-up, and the better of two more counts.
_LAST_ABOVE = 3.0  # Seconds. After a slower episode, the larger sizes are left out.


def measure(build: Build, path: Path, sizes: Sequence[int]) -> Iterator[Any]:
    """Yields the cold start once the kernels are compiled, and then each size with its figures."""
    warnings.simplefilter("ignore")
    model = mujoco.MjModel.from_binary_path(str(path))
    began = time.perf_counter()
    cold = {"device": _first_step(build, model, sizes[0]), "cold_start_s": time.perf_counter() - began}
    _first_step(build, model, sizes[-1])  # The largest size may need another kernel.
    yield cold
    for worlds in sizes:
        with closing(build(model, worlds)) as simulator:
            seconds = _play(simulator)
            mean_abs_qpos = float(np.nanmean(np.abs(simulator.qpos())))
            if seconds < _REPLAYED_BELOW:
                seconds = min(_play(simulator), _play(simulator))
        rate = worlds * ENV_STEPS * FRAME_SKIP / seconds
        yield worlds, {"steps_per_second": rate, "mean_abs_qpos": mean_abs_qpos, **simulator.details}
        del simulator
        if seconds > _LAST_ABOVE:
            return


def _first_step(build: Build, model: Any, worlds: int) -> str:
    """Gives the name of the device."""
    with closing(build(model, worlds)) as simulator:
        _play(simulator, 1)
        simulator.qpos()
    return simulator.device


def _play(simulator: Simulator, steps: int = ENV_STEPS) -> float:
    simulator.reset()
    return seconds_of(lambda: simulator.play(steps))
