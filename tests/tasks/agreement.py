"""Plays a task in a vector env and in `ReferenceEnv`, from the same seeds and with the same actions."""

from functools import partial

import numpy as np
import pytest
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from numpy.testing import assert_allclose

import phyz_env

ENGINES = pytest.mark.parametrize("layout", ["free", "team"])
TEAM_IF_SLOW = pytest.mark.parametrize("layout", ["free", pytest.param("team", marks=pytest.mark.slow)])


def assert_close(ours, expected, path=""):
    if isinstance(expected, dict):
        assert ours.keys() == expected.keys()
        for key in expected:
            assert_close(ours[key], expected[key], f"{path} {key}")
    elif isinstance(expected, tuple) or getattr(expected, "dtype", None) == np.dtype(object):
        for k, (one, other) in enumerate(zip(ours, expected, strict=True)):
            assert_close(one, other, f"{path} {k}")
    elif expected is None or isinstance(expected, str):
        assert ours == expected
    else:
        ours, expected = np.asarray(ours, float), np.asarray(expected, float)
        assert_allclose(ours, expected, rtol=1e-3, atol=1e-3, strict=True, err_msg=path)


def pair(task, count=4, mode="SameStep", **keywords):
    makers = [partial(phyz_env.ReferenceEnv, task=task, world_index=k, **keywords) for k in range(count)]
    references = SyncVectorEnv(makers, autoreset_mode=AutoresetMode(mode))
    envs = phyz_env.make_vec(task, count, autoreset_mode=mode, **keywords)
    assert envs.single_observation_space == references.single_observation_space
    assert envs.single_action_space == references.single_action_space
    return envs, references


def play(envs, references, steps, seed=0):
    """Gives the reference's results. Without a seed, both go on from where they are."""
    if seed is not None:
        assert_close(envs.reset(seed=seed), references.reset(seed=seed), "reset")
    results = []
    for step, action in enumerate(np.random.default_rng(1).uniform(-1, 1, (steps, *envs.action_space.shape))):
        results.append(references.step(action := action.astype(np.float32)))
        assert_close(envs.step(action), results[-1], f"step {step}")
    return results


def assert_resumes(envs, fresh, folder):
    """A checkpoint of `envs` goes on bit for bit in `fresh`."""
    envs.save_checkpoint(folder / "run.npz")
    fresh.load_checkpoint(folder / "run.npz")
    for action in np.random.default_rng(2).uniform(-1, 1, (8, *envs.action_space.shape)):
        np.testing.assert_equal(fresh.step(action)[:4], envs.step(action)[:4])
