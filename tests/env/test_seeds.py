"""A seed gives Gymnasium's start states, and the same bits whatever else runs beside it."""

import subprocess
import sys

import numpy as np
import pytest
from env.lockstep import (
    START_ERROR,
    assert_matches,
    assert_same_bits,
    every_mode,
    every_task,
    make_pair,
    random_actions,
    step_and_reset,
)
from gymnasium.vector import AutoresetMode

import phyz_env


def assert_same_starts(ours, theirs):
    assert_matches(np.array(ours.call("state_vector")), np.array(theirs.call("state_vector")), START_ERROR)
    assert [rng.bit_generator.state for rng in ours.np_random] == [rng.bit_generator.state for rng in theirs.np_random]


@every_task
@pytest.mark.parametrize("seed", [12, [5, 0, 2**70, 5]], ids=["int", "list"])
def test_start_states_over_several_episodes(task, seed):
    ours, theirs = make_pair(task, 4, AutoresetMode.SAME_STEP, max_episode_steps=1)
    for episode, action in enumerate(random_actions(ours, 4)):
        for envs in (ours, theirs):
            envs.reset(seed=None if episode else seed)
        assert_same_starts(ours, theirs)
        for envs in (ours, theirs):
            envs.step(action)
        assert_same_starts(ours, theirs)
    assert ours.np_random_seed == theirs.np_random_seed


@pytest.mark.parametrize(
    ("seed", "plain"),
    [
        (2**64 - 2, 2**64 - 2),
        (np.int64(4), 4),
        (np.array([3, 1, 4]), [3, 1, 4]),
        ((3, 1, 4), [3, 1, 4]),
        (range(10, 40, 10), [10, 20, 30]),
        ([None, 8, None], [None, 8, None]),
        ([None] * 3, None),
    ],
    ids=str,
)
def test_other_forms_of_seeds(seed, plain):
    ours, theirs = make_pair("Reacher-v5", 3)
    for envs, second in ((ours, seed), (theirs, plain)):
        envs.reset(seed=100)
        envs.reset(seed=second)
    assert_same_starts(ours, theirs)
    assert ours.np_random_seed == theirs.np_random_seed
    assert {type(seed) for seed in ours.np_random_seed} == {int}


def test_unseeded_envs_differ_and_can_be_repeated_from_the_seeds_that_they_report():
    first, second = (phyz_env.make_vec("Reacher-v5", 3) for _ in range(2))
    starts = first.reset()[0]
    assert len(np.unique(np.vstack([starts, second.reset()[0]]), axis=0)) == 6
    assert_same_bits(second.reset(seed=first.np_random_seed)[0], starts)


def test_assigned_generators_drive_the_worlds():
    ours, theirs = make_pair("Reacher-v5", 3)
    ours.np_random = [np.random.default_rng([k, 1]) for k in range(3)]
    theirs.set_attr("np_random", [np.random.default_rng([k, 1]) for k in range(3)])
    ours.reset()
    theirs.reset()
    assert_same_starts(ours, theirs)
    assert ours.np_random_seed == theirs.np_random_seed == (-1, -1, -1)


def trajectory(task, mode, count, world, *, others_seed):
    """All that one world returns from its fixed seed and actions, among others that do something else."""
    envs = phyz_env.make_vec(task, count, autoreset_mode=mode, max_episode_steps=14)
    rng = np.random.default_rng(others_seed)
    seeds = rng.integers(1000, 2**60, count)
    seeds[world] = 7
    rows = [envs.reset(seed=seeds)[0][world]]
    own_actions = np.random.default_rng(7).uniform(-1, 1, (32, *envs.single_action_space.shape))
    for actions, own in zip(random_actions(envs, 32, others_seed), own_actions, strict=True):
        actions[rng.random(count) < 0.02] = 1e30  # These worlds diverge.
        actions[world] = own
        *arrays, info = step_and_reset(envs, actions)[0]
        rows += [array[world] for array in arrays]
        rows.append(info["reward_ctrl"][world] if "reward_ctrl" in info else np.float32(0))
        if "final_obs" in info and info["_final_obs"][world]:
            rows.append(info["final_obs"][world])
        others = rng.random(count) < 0.1
        others[world] = False
        if others.any():
            envs.reset(options={"reset_mask": others})
    return np.hstack(rows)


@pytest.mark.parametrize(
    ("task", "mode"),
    [
        *(("Hopper-v5", mode) for mode in AutoresetMode),
        pytest.param("Ant-v5", AutoresetMode.SAME_STEP, marks=pytest.mark.xdist_group("Ant-v5")),
    ],
)
def test_a_world_has_the_same_bits_whatever_the_number_of_worlds_and_whatever_they_do(task, mode):
    alone = trajectory(task, mode, 1, 0, others_seed=0)
    for count, world in ((65, 0), (65, 64), (4097, 4096)):
        assert_same_bits(trajectory(task, mode, count, world, others_seed=count + world), alone)


@every_task
@every_mode
def test_a_seeded_reset_forgets_all_that_came_before(task, mode):
    envs = phyz_env.make_vec(task, 2, autoreset_mode=mode, max_episode_steps=20)
    actions = random_actions(envs, 25)
    first, second = ((envs.reset(seed=1), *(step_and_reset(envs, action) for action in actions)) for _ in range(2))
    assert_same_bits(second, first)


RUN = """
import hashlib, phyz_env
envs = phyz_env.make_vec("Hopper-v5", 65)
envs.action_space.seed(0)
digest = hashlib.sha256(envs.reset(seed=0)[0].tobytes())
for _ in range(50):
    digest.update(b"".join(array.tobytes() for array in envs.step(envs.action_space.sample())[:4]))
print(digest.hexdigest())
"""


def test_another_process_gets_the_same_bits(capsys):
    exec(RUN, {})
    other = subprocess.run([sys.executable, "-c", RUN], capture_output=True, text=True, check=True)
    assert other.stdout == capsys.readouterr().out
