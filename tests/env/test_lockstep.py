"""Autoreset modes, time limits, partial resets and infos, in lockstep with `SyncVectorEnv`."""

import numpy as np
import pytest
from env.lockstep import (
    START_ERROR,
    assert_matches,
    every_mode,
    every_task,
    make_pair,
    random_actions,
    run_lockstep,
)
from gymnasium.vector import AutoresetMode


def reset_both(ours, theirs, mask=None, seed=None):
    def options():  # SyncVectorEnv takes the key out of the dict.
        return None if mask is None else {"reset_mask": np.array(mask, bool)}

    expected = theirs.reset(seed=seed, options=options())
    result = ours.reset(seed=seed, options=options())
    assert_matches(result, expected)
    return result


@every_task
@every_mode
def test_short_episodes_of_every_task(task, mode):
    ours, theirs = make_pair(task, 3, mode, max_episode_steps=2)
    actions = random_actions(ours, 7)
    reset_both(ours, theirs, seed=3)
    run_lockstep(ours, theirs, actions[:1])
    reset_both(ours, theirs, [0, 1, 0])  # From here on, the worlds end at different steps.
    _, truncated = run_lockstep(ours, theirs, actions[1:])
    assert truncated.sum(axis=0).min() >= 2
    assert not truncated.all(axis=1).any()


@every_mode
@pytest.mark.parametrize(("task", "limit"), [("InvertedPendulum-v5", 5), ("InvertedDoublePendulum-v5", 5)])
def test_terminations_mixed_with_time_limits(task, limit, mode):
    ours, theirs = make_pair(task, 7, mode, max_episode_steps=limit)
    reset_both(ours, theirs, seed=0)
    terminated, truncated = run_lockstep(ours, theirs, random_actions(ours, 60))
    assert (terminated & truncated).any()
    assert (terminated & ~truncated).any()
    assert (~terminated & truncated).any()


@every_mode
def test_episodes_of_one_step(mode):
    ours, theirs = make_pair("Hopper-v5", 2, mode, max_episode_steps=1)
    reset_both(ours, theirs, seed=1)
    _, truncated = run_lockstep(ours, theirs, random_actions(ours, 6))
    assert truncated.sum() == (6 if mode == AutoresetMode.NEXT_STEP else 12)


@pytest.mark.parametrize(("limit", "ends"), [(None, [49]), (60, [59]), (-1, [])])
def test_the_time_limit_is_the_tasks_unless_given(limit, ends):
    ours, theirs = make_pair("Reacher-v5", 2, max_episode_steps=limit)
    reset_both(ours, theirs, seed=2)
    _, truncated = run_lockstep(ours, theirs, 0.02 * random_actions(ours, 70))
    assert np.flatnonzero(truncated[:, 0]).tolist() == ends


@every_mode
@pytest.mark.parametrize("seed", [None, 40, [7, None, 9, None]])
def test_a_partial_reset_leaves_the_other_worlds_alone(mode, seed):
    ours, theirs = make_pair("Hopper-v5", 4, mode, max_episode_steps=4)
    actions = random_actions(ours, 12)
    reset_both(ours, theirs, seed=0)
    run_lockstep(ours, theirs, actions[:2])
    reset_both(ours, theirs, [1, 1, 0, 0], seed)
    assert ours.np_random_seed == theirs.np_random_seed
    run_lockstep(ours, theirs, actions[2:])


@pytest.mark.parametrize("mask", [None, [1, 0, 1]])
def test_a_reset_cancels_a_pending_autoreset(mask):
    ours, theirs = make_pair("Hopper-v5", 3, max_episode_steps=2)
    actions = random_actions(ours, 6)
    reset_both(ours, theirs, seed=0)
    _, truncated = run_lockstep(ours, theirs, actions[:2])
    assert truncated[-1].all()
    reset_both(ours, theirs, mask)
    run_lockstep(ours, theirs, actions[2:])


def test_with_autoreset_disabled_a_finished_world_stops_the_env_until_it_is_reset():
    ours, theirs = make_pair("Hopper-v5", 3, AutoresetMode.DISABLED, max_episode_steps=2)
    actions = random_actions(ours, 5)
    reset_both(ours, theirs, seed=0)
    for action in actions[:2]:
        assert_matches(ours.step(action), theirs.step(action))
    for mask, waiting in (([1, 0, 0], 1), ([0, 1, 0], 2)):
        reset_both(ours, theirs, mask)
        with pytest.raises(AssertionError, match=f"world {waiting} has finished.*reset_mask"):
            ours.step(actions[2])
    reset_both(ours, theirs, [0, 0, 1])
    run_lockstep(ours, theirs, actions[2:])


def test_with_autoreset_disabled_a_restore_brings_back_whether_a_world_had_finished():
    ours, _ = make_pair("Hopper-v5", 2, AutoresetMode.DISABLED, max_episode_steps=1)
    action = random_actions(ours, 1)[0]
    ours.reset(seed=0)
    running = ours.world_state.snapshot()
    first = ours.step(action)
    finished = ours.world_state.snapshot()
    ours.world_state.restore(running)
    assert_matches(ours.step(action), first, error=0)
    ours.reset()
    ours.world_state.restore(finished)
    with pytest.raises(AssertionError, match="world 0 has finished"):
        ours.step(action)


def test_reset_leaves_the_callers_options_as_they_were():
    ours, _ = make_pair("Hopper-v5", 2)
    ours.reset(seed=0)
    options = {"reset_mask": np.array([True, False])}
    _, info = ours.reset(options=options)
    info["_x_position"][:] = False
    assert options["reset_mask"].tolist() == [True, False]


@pytest.mark.parametrize(
    "convert",
    [
        pytest.param(lambda action: action.astype(np.float64), id="float64"),
        pytest.param(lambda action: np.rint(action).astype(np.int64), id="int64"),
        pytest.param(np.asfortranarray, id="column-major"),
        pytest.param(lambda action: np.broadcast_to(action[0], action.shape), id="broadcast"),
        pytest.param(lambda action: action.tolist(), id="lists"),
        pytest.param(list, id="list of rows"),
    ],
)
def test_other_forms_of_actions(convert):
    ours, theirs = make_pair("Hopper-v5", 3, AutoresetMode.SAME_STEP, max_episode_steps=2)
    reset_both(ours, theirs, seed=0)
    run_lockstep(ours, theirs, [convert(action) for action in random_actions(ours, 3)])


@every_task
def test_set_state_in_all_worlds(task):
    ours, theirs = make_pair(task, 2)
    actions = random_actions(ours, 3)
    reset_both(ours, theirs, seed=5)
    start = np.split(theirs.call("state_vector")[1], [ours.world_state.nq])
    run_lockstep(ours, theirs, actions[:1])
    assert ours.call("set_state", *start) == theirs.call("set_state", *start)
    assert_matches(np.array(ours.call("state_vector")), np.array(theirs.call("state_vector")), START_ERROR)
    run_lockstep(ours, theirs, actions[1:])
