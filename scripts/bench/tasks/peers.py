"""Measures the peers that run on the CPU. Rates are env steps per second."""

from typing import Any

import gymnasium
import mujoco
import numpy as np
from mujoco import rollout

from ..timing import CORES, seconds_per_step
from ..workload import random_actions


def sync_vector_env(name: str, worlds: int) -> float:
    envs = gymnasium.make_vec(name, worlds, vectorization_mode="sync")
    return _loop(name, envs, envs.single_action_space, worlds)


def envpool(name: str, worlds: int) -> float:
    import envpool

    envs = envpool.make_gymnasium(name, num_envs=worlds, num_threads=CORES)
    return _loop(name, envs, envs.action_space, worlds)


def mujoco_rollout(visited: dict[str, Any]) -> float:
    """Physics alone on every core, with no observations, rewards or resets."""
    model, skip = mujoco.MjModel.from_xml_path(visited["path"]), visited["frame_skip"]
    worlds = visited["states"].shape[1]
    starts = np.pad(visited["states"].astype(float), ((0, 0), (0, 0), (1, 0)))  # A state begins with its time.
    controls = [np.repeat(batch[:, None].astype(float), skip, axis=1) for batch in visited["actions"]]
    data, ends = [mujoco.MjData(model) for _ in range(CORES)], np.empty((worlds, skip, starts.shape[2]))
    with rollout.Rollout(nthread=CORES) as pool:

        def step(k: int) -> None:
            pool.rollout([model] * worlds, data, starts[k], controls[k], nstep=skip, state=ends, skip_checks=True)

        return float(worlds / seconds_per_step(step, warm_steps=2))


def _loop(name: str, envs: Any, space: Any, worlds: int) -> float:
    actions = random_actions(name, space, worlds)
    envs.reset()
    rate = worlds / seconds_per_step(lambda k: envs.step(actions[k]))
    envs.close()
    return rate
