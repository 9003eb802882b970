"""Ant under a policy: `rollout` beside the loops that a user would write in its place."""

import itertools
import time
from contextlib import closing
from typing import Any

import numpy as np

import phyz_env
from phyz_env import PhyzVectorEnv
from phyz_env._env.vector import core_of
from phyz_env.compute import MLP, Device

from ..timing import Work
from .rows import Bench, torch_on
from .tensors import random

_SIZES = (105, 256, 256, 8)
_ACTION_STD = 0.5
_TARGET = 10e6  # env steps per second, at the best N
_SETTLING_STEPS = 64  # Ants start in the air, where a step is cheap.
_WARMING_SECONDS = 0.5  # A GPU's clock drops while a kernel compiles.


def run(device: Device, quick: bool) -> None:
    bench = Bench(device, quick)
    weights = [random(m, n) / np.float32(n**0.5) for n, m in itertools.pairwise(_SIZES)]
    policy = MLP(weights, [np.zeros(len(weight)) for weight in weights], device=device)
    if quick:
        shapes = [(64, 4)]
    elif device.info.is_software:
        shapes = [(256, 16), (1024, 8)]
    else:
        shapes = [(1024, 32), (4096, 32), (16_384, 16), (65_536, 8), (262_144, 4)]
    print(f"Ant-v5 with an MLP of {'-'.join(map(str, _SIZES))} and Gaussian noise, as steps x worlds.")
    best = 0.0
    for count, steps in shapes:
        with closing(phyz_env.make_vec("Ant-v5", count, gpu=device)) as envs:
            best = max(best, _measure(bench, envs, policy, steps))
    verdict = "met" if best >= _TARGET else "MISSED"
    print(f"Best before the download: {best / 1e6:.3g} M steps/s [target {_TARGET / 1e6:.0f} M: {verdict}]")


def _measure(bench: Bench, envs: PhyzVectorEnv, policy: MLP, steps: int) -> float:
    """Prints the rows for one env, and gives the env steps per second before the download."""
    total = steps * envs.num_envs
    rate = (total / 1e6, "M steps")
    envs.reset(seed=0)
    envs.rollout(policy, steps, action_std=_ACTION_STD, seed=0).receipt.assert_resident()
    collector = core_of(envs).collector
    assert collector is not None
    queued = bench.synchronised(collector.run)
    settled, warm = 0, time.perf_counter() + _WARMING_SECONDS
    while not bench.quick and (settled < _SETTLING_STEPS or time.perf_counter() < warm):
        queued()
        settled += steps

    seconds = bench.row(f"{steps} x {envs.num_envs:,}, before the download", queued, rate=rate)
    if envs.num_envs <= 65_536:
        bench.row(
            "  with the download",
            lambda: envs.rollout(policy, steps, action_std=_ACTION_STD),
            {"step and torch CUDA": lambda: _torch_loop(envs, policy, steps)},
            rate=rate,
        )
    with bench.device.batch() as batch:
        for _ in range(steps):
            policy(envs.resident.observations, batch=batch)
        bench.row("  the MLP's share", lambda: batch.execute(wait=True), rate=rate)
    return total / seconds


def _torch_loop(envs: PhyzVectorEnv, policy: MLP, steps: int) -> Work:
    """The same policy in torch, around `step`. It stores nothing, which flatters it."""
    torch = torch_on("cuda")
    layers = [
        (torch.from_numpy(weight.numpy()).cuda(), torch.zeros(weight.shape[0], device="cuda"))
        for weight in policy.weights
    ]
    observations = envs.resident.observations.numpy()

    def work() -> None:
        nonlocal observations
        for _ in range(steps):
            x: Any = torch.from_numpy(observations).cuda()
            for i, layer in enumerate(layers):
                x = torch.nn.functional.linear(x.tanh() if i else x, *layer)
            observations = envs.step((x + _ACTION_STD * torch.randn_like(x)).cpu().numpy())[0]

    return work
