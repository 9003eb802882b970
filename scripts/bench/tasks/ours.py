"""Measures phyz-env. Rates are env steps per second."""

import time
from typing import Any

import numpy as np

import phyz_env
from phyz_env.compute import default_device

from ..timing import BATCHES, seconds_per_step
from ..workload import make, random_actions, resident_rate

_GAIT_STEPS, _ROLLOUT_STEPS = 192, 16


def throughput(name: str, worlds: int) -> dict[str, Any]:
    device = default_device()
    before = device.memory.live
    envs = make(name, worlds)
    result: dict[str, Any] = {"layout": envs.layout, "bytes_per_world": (device.memory.live - before) / worlds}
    actions = random_actions(name, envs.single_action_space, worlds)
    envs.reset(seed=0)
    result["resident"] = resident_rate(envs, actions)
    result["step"] = worlds / seconds_per_step(lambda k: envs.step(actions[k]), warm_steps=4)
    result["phases"] = _phases(envs, actions)
    if worlds == 4096:
        result["sample"] = worlds / seconds_per_step(lambda _: envs.step(envs.action_space.sample()), warm_steps=4)
    envs.close()
    device.pool.clear()
    return result


def under_policy(name: str, worlds: int, policy: phyz_env.Policy) -> dict[str, float]:
    """Replays a running policy's actions from a snapshot, so that the time is the env's alone."""
    envs = phyz_env.make_vec(name, worlds, clip_actions=True)
    envs.reset(seed=0)
    for _ in range(_GAIT_STEPS // _ROLLOUT_STEPS):
        envs.rollout(policy, _ROLLOUT_STEPS)
    start = envs.world_state.snapshot()
    actions = np.concatenate([envs.rollout(policy, _ROLLOUT_STEPS).actions for _ in range(BATCHES // _ROLLOUT_STEPS)])
    result = {}
    with envs.gpu.arena():
        ways: dict[str, Any] = {
            "step": (envs.step, actions),
            "resident": (envs.step_resident, [envs.gpu.tensor(batch) for batch in actions]),
        }
        for way, (step, batches) in [*ways.items()] * 2:  # The first pass of each warms up.
            envs.world_state.restore(start)
            envs.gpu.synchronize()
            began = time.perf_counter()
            for batch in batches:
                step(batch)
            envs.gpu.synchronize()
            result[way] = BATCHES * worlds / (time.perf_counter() - began)
    envs.close()
    return result


def seconds_to_build(name: str, worlds: int) -> float:
    """The time to make and seed an env whose kernel is already compiled."""
    make(name, worlds).close()
    start = time.perf_counter()
    envs = make(name, worlds)
    envs.reset(seed=0)
    elapsed = time.perf_counter() - start
    envs.close()
    return elapsed


def _phases(envs: phyz_env.PhyzVectorEnv, actions: list[Any]) -> list[float]:
    """The median seconds to send a step, to wait for it and to read it, when none of them overlap."""
    times = []
    for batch in actions[:7]:
        marks = [time.perf_counter()]
        envs.step_async(batch)
        for finish in (envs.gpu.synchronize, envs.step_wait):
            marks.append(time.perf_counter())
            finish()
        times.append(np.diff([*marks, time.perf_counter()]))
    return [float(seconds) for seconds in np.median(times, axis=0)]
