"""Runs an env beside Gymnasium's `SyncVectorEnv`, and compares everything that the two return."""

import gymnasium
import numpy as np
import pytest
from gymnasium.vector import AutoresetMode

import phyz_env

TASK_IDS = [
    "Ant-v5",
    "HalfCheetah-v5",
    "Hopper-v5",
    "Humanoid-v5",
    "HumanoidStandup-v5",
    "InvertedDoublePendulum-v5",
    "InvertedPendulum-v5",
    "Pusher-v5",
    "Reacher-v5",
    "Swimmer-v5",
    "Walker2d-v5",
]

STEP_ERROR = 1e-3  # relative to 1 + the largest magnitude in a world's entry
START_ERROR = 1e-6

every_task = pytest.mark.parametrize(
    "task", [pytest.param(task, marks=pytest.mark.xdist_group(task)) for task in TASK_IDS]
)
every_mode = pytest.mark.parametrize("mode", AutoresetMode, ids=lambda mode: mode.value)


def make_pair(task, count, mode=AutoresetMode.NEXT_STEP, layout="auto", **keywords):
    ours = phyz_env.make_vec(task, count, autoreset_mode=mode, dtype=np.float64, layout=layout, **keywords)
    theirs = gymnasium.make_vec(task, count, "sync", vector_kwargs={"autoreset_mode": mode}, **keywords)
    return ours, theirs


def random_actions(envs, steps, seed=0):
    """Actions a little past the bounds, so that clamping and the cost of the raw action both count."""
    shape, high = envs.action_space.shape, envs.single_action_space.high
    return (np.random.default_rng(seed).uniform(-1.2, 1.2, (steps, *shape)) * high).astype(np.float32)


def assert_matches(ours, theirs, error=STEP_ERROR, path="result"):
    """Equal keys, shapes, dtypes, flags and masks, and floats within `error`."""
    if isinstance(theirs, dict):
        assert ours.keys() == theirs.keys(), path
        for key in theirs:
            assert_matches(ours[key], theirs[key], error, f"{path}[{key!r}]")
    elif isinstance(theirs, tuple):
        for k, (a, b) in enumerate(zip(ours, theirs, strict=True)):
            assert_matches(a, b, error, f"{path}[{k}]")
    elif theirs is None:
        assert ours is None, path
    else:
        assert type(ours) is np.ndarray, path
        assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype), path
        if theirs.dtype == object:
            for k, (a, b) in enumerate(zip(ours, theirs, strict=True)):
                assert_matches(_as_batch(a), _as_batch(b), error, f"{path}[{k}]")
        elif theirs.dtype.kind != "f" or error == 0:
            assert ours.tobytes() == theirs.tobytes(), f"{path}: {ours} is not {theirs}"
        else:
            a, b = ours.reshape(len(ours), -1), theirs.reshape(len(ours), -1)
            worst = (np.abs(a - b) / (1 + np.abs(b).max(axis=1, keepdims=True))).max()
            assert worst <= error, f"{path} is off by {worst:.2g}"


def _as_batch(observation):
    if isinstance(observation, dict):
        return {key: entry[None] for key, entry in observation.items()}
    return None if observation is None else observation[None]


def assert_same_bits(ours, theirs):
    assert_matches(ours, theirs, error=0)


def leaves(result):
    """Every numeric array in a result."""
    if isinstance(result, dict):
        result = tuple(result.values())
    if isinstance(result, tuple) or (isinstance(result, np.ndarray) and result.dtype == object):
        return [leaf for part in result for leaf in leaves(part)]
    return [] if result is None else [result]


def step_and_reset(envs, actions):
    """A step, and with autoreset disabled the reset that it calls for. Gives a tuple of one or two results."""
    result = envs.step(actions)
    ended = result[2] | result[3]
    if envs.metadata["autoreset_mode"] == AutoresetMode.DISABLED and ended.any():
        return result, envs.reset(options={"reset_mask": ended})
    return (result,)


def run_lockstep(ours, theirs, actions):
    """Gives the reference's terminated and truncated flags, as (steps, worlds) arrays."""
    flags = []
    for k, action in enumerate(actions):
        expected = step_and_reset(theirs, action)
        assert_matches(step_and_reset(ours, action), expected, path=f"step {k}")
        flags.append(expected[0][2:4])
    return np.swapaxes(flags, 0, 1)
