"""Measures the time to the first step in a new process, with the driver's shader cache empty and then filled."""

import multiprocessing
import os
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor

import numpy as np

from phyz_env.compute import default_device

from .load import make


def keep_shaders_in(folder: str) -> None:
    """Moves the caches of NVIDIA's driver and of Mesa, if no device is open yet."""
    os.environ["__GL_SHADER_DISK_CACHE_PATH"] = os.environ["MESA_SHADER_CACHE_DIR"] = folder


def measure(name: str) -> dict[str, float]:
    """Seconds to open the device, and from there to the first step's results."""
    result = {}
    with tempfile.TemporaryDirectory() as cache:
        for case in ("cold", "warm"):
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
                result["device"], result[case] = process.submit(_first_step, name, cache).result()
    return result


def _first_step(name: str, cache: str) -> tuple[float, float]:
    keep_shaders_in(cache)
    start = time.perf_counter()
    default_device()
    opened = time.perf_counter()
    envs = make(name, 4096)
    envs.reset(seed=0)
    envs.step(np.zeros(envs.resident.actions.shape, np.float32))
    return opened - start, time.perf_counter() - opened
