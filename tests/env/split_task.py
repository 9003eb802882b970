"""A task whose Dict observation, joined, is the observation of InvertedPendulum."""

import numpy as np

import phyz_env
from phyz_env._tasks.gymnasium.pendulums import InvertedPendulum


class Split(InvertedPendulum):
    flat_observation = False

    def observe(self, world):
        return {"pose": [world.qpos, world.qvel[0]], "fall": world.qvel[1:]}


def both(count=5, **keywords):
    keywords = {"max_episode_steps": 4} | keywords
    return tuple(phyz_env.PhyzVectorEnv(None, count, task=task, **keywords) for task in (Split, InvertedPendulum.id))


def joined(entries):
    assert list(entries.keys()) == ["pose", "fall"]
    return np.concatenate([entries["pose"], entries["fall"]], axis=-1)
