"""The envs and the random actions that the benchmarks share."""

from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

import phyz_env
from phyz_env._load.load import find_model
from phyz_env._verify.reference import BareReference
from phyz_env._verify.states import Sampler

from .timing import BATCHES, repeat_for, seconds_per_step

FILE_FRAME_SKIP = 4
_CLOCK_SECONDS = 1.0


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


def warm_clock(name: str) -> None:
    """Loads the GPU for a second, since it raises its clock only under load."""
    envs = make(name, 4096)
    envs.reset(seed=0)

    def step() -> None:
        envs.step_resident()
        envs.gpu.synchronize()

    repeat_for(step, _CLOCK_SECONDS)
    envs.close()


def resident_rate(envs: phyz_env.PhyzVectorEnv, actions: list[NDArray[np.float32]]) -> float:
    """Env steps per second, with the batches of actions already on the device."""
    with envs.gpu.arena():
        tensors = [envs.gpu.tensor(batch) for batch in actions]
        return envs.num_envs / seconds_per_step(lambda k: envs.step_resident(tensors[k]), envs.gpu.synchronize)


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
