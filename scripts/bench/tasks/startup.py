"""Measures the time to the first step in a new process, with the driver's shader cache empty and then filled."""

import tempfile
import time
from collections.abc import Iterator
from functools import partial

import numpy as np

from phyz_env.compute import default_device

from ..worker import result_with_caches
from ..workload import make


def measure(name: str) -> dict[str, float]:
    """Seconds to open the device, and from there to the first step's results."""
    result = {}
    with tempfile.TemporaryDirectory() as cache:
        for case in ("cold", "warm"):
            result["device"], result[case] = result_with_caches(partial(_first_step, name), cache)
    return result


def _first_step(name: str) -> Iterator[tuple[float, float]]:
    start = time.perf_counter()
    default_device()
    opened = time.perf_counter()
    envs = make(name, 4096)
    envs.reset(seed=0)
    envs.step(np.zeros(envs.resident.actions.shape, np.float32))
    yield opened - start, time.perf_counter() - opened
