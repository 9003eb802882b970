"""The work that every simulator gets, and how it is timed."""

import time
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

import phyz_env
from phyz_env._load.load import find_model
from phyz_env._verify.reference import BareReference
from phyz_env._verify.states import Sampler

BATCHES = 64  # of random actions, drawn beforehand and used in turn
FILE_FRAME_SKIP = 4
_WARM_STEPS = 100  # Enough for the worlds to leave their starts, and for short episodes to fall out of phase.
_LEAST_SECONDS, _MOST_SECONDS = 0.25, 3.0


def is_task(name: str) -> bool:
    return name.endswith("-v5")


def make(name: str, worlds: int, **keywords: Any) -> phyz_env.PhyzVectorEnv:
    if is_task(name):
        return phyz_env.make_vec(name, worlds, **keywords)
    keyframe = 0 if _reference(name).model.nkey else None
    return phyz_env.PhyzVectorEnv(name, worlds, frame_skip=FILE_FRAME_SKIP, keyframe=keyframe, **keywords)


def random_actions(name: str, space: Any, worlds: int) -> list[NDArray[np.float32]]:
    """Uniform over the space. A file's position servos get targets about its home pose."""
    random = np.random.default_rng(0)
    if not is_task(name):
        space = Sampler(_reference(name), space, random).usual_actions
    low, high = np.nan_to_num(space.low, neginf=-1.0), np.nan_to_num(space.high, posinf=1.0)
    batches = [random.random((worlds, len(low)), np.float32) for _ in range(BATCHES)]
    for batch in batches:
        batch *= high - low
        batch += low
    return batches


@cache
def _reference(name: str) -> BareReference:
    return BareReference(find_model(name), FILE_FRAME_SKIP)


def seconds_per_step(
    step: Callable[[int], object], wait: Callable[[], object] = lambda: None, warm_steps: int = _WARM_STEPS
) -> float:
    """The mean time of `step(batch)` over every batch, or over as many as fit in a few seconds."""
    done = 0

    def run(steps: int, least: float) -> float:
        nonlocal done
        first, start, burst = done, time.perf_counter(), 1
        while True:
            for _ in range(burst):
                step(done % BATCHES)
                done += 1
            wait()
            elapsed, count = time.perf_counter() - start, done - first
            if elapsed >= _MOST_SECONDS or (count >= steps and elapsed >= least):
                return elapsed / count
            burst = min(count, BATCHES)

    run(warm_steps, 0.0)
    return run(BATCHES, _LEAST_SECONDS)


def visited_states(name: str, worlds: int) -> dict[str, Any]:
    """The states and actions of consecutive steps, resets included, for the peers that have no tasks."""
    envs = make(name, worlds)
    actions = random_actions(name, envs.single_action_space, worlds)
    envs.reset(seed=0)
    states = []
    for batch in actions * 2:
        states.append(np.hstack(envs.world_state.download()))
        envs.step(batch)
    path = envs.get_attr("fullpath")[0]
    envs.close()
    return {"path": path, "frame_skip": envs.frame_skip, "states": np.array(states[BATCHES:]), "actions": actions}
