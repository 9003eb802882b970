"""A wrapper that adds up episodes gives the right sums or raises, whatever is done to the env inside."""

import copy

import gymnasium
import numpy as np
import pytest
from gymnasium.error import ResetNeeded
from numpy.testing import assert_array_equal

import phyz_env
from phyz_env.wrappers import NormalizeReward, RecordEpisodeStatistics

TASK, LIMIT = "InvertedPendulum-v5", 4
STILL, FIRST, SECOND = np.zeros((2, 1), np.float32), np.array([True, False]), np.array([False, True])

UNSEEN = {
    "step": lambda envs, _: envs.step(STILL),
    "masked step": lambda envs, _: envs.step(STILL, mask=SECOND),
    "resident": lambda envs, _: envs.step_resident(),
    "async": lambda envs, _: (envs.step_async(STILL), envs.step_wait()),
    "whole episode": lambda envs, _: envs.rollout(phyz_env.Policy([[[0, 0, 0, 0]]], [[0]]), LIMIT + 1),
    "restore": lambda envs, earlier: envs.world_state.restore(earlier, [1]),
}


def make(mode="NextStep"):
    return phyz_env.make_vec(TASK, 2, max_episode_steps=LIMIT, autoreset_mode=mode)


def started(wrapper=RecordEpisodeStatistics, mode="NextStep"):
    wrapped = wrapper(make(mode))
    wrapped.reset(seed=0)
    wrapped.step(STILL)
    return wrapped


def episodes(wrapped, steps):
    """Each reported episode's step, world, return and length."""
    infos = [wrapped.step(STILL)[4] for _ in range(steps)]
    return [
        (step, world, info["episode"]["r"][world], info["episode"]["l"][world])
        for step, info in enumerate(infos, 1)
        for world in np.flatnonzero(info.get("_episode", ()))
    ]


@pytest.mark.parametrize("wrapper", [RecordEpisodeStatistics, NormalizeReward])
@pytest.mark.parametrize("name", UNSEEN)
def test_a_step_raises_until_the_worlds_that_moved_are_reset(name, wrapper):
    wrapped = started(wrapper)
    earlier = wrapped.env.world_state.snapshot()
    wrapped.step(STILL)
    UNSEEN[name](wrapped.env, earlier)
    wrapped.reset(options={"reset_mask": FIRST})
    before = wrapped.env.get_attr("_elapsed_steps")
    with pytest.raises(ResetNeeded, match=f"{wrapper.__name__} has missed .* world 1.*reset through the wrappers"):
        wrapped.step(STILL)
    assert wrapped.env.get_attr("_elapsed_steps") == before
    wrapped.reset(options={"reset_mask": SECOND})
    assert [wrapped.step(STILL)[3].all() for _ in range(LIMIT)] == [False, False, False, True]


def test_a_checkpoint_that_only_the_env_inside_loaded_is_noticed(tmp_path):
    wrapped = started()
    wrapped.save_checkpoint(tmp_path / "run.npz")
    wrapped.step(STILL)
    wrapped.env.load_checkpoint(tmp_path / "run.npz")
    with pytest.raises(ResetNeeded, match="has missed"):
        wrapped.step(STILL)
    wrapped.load_checkpoint(tmp_path / "run.npz")
    assert episodes(wrapped, 3) == [(3, 0, LIMIT, LIMIT), (3, 1, LIMIT, LIMIT)]


def test_plans_that_are_undone_and_resets_of_the_env_inside_are_followed():
    wrapped = started()
    snapshot = wrapped.env.world_state.snapshot()
    wrapped.env.step_resident()
    wrapped.env.world_state.restore(snapshot)
    wrapped.env.reset(options={"reset_mask": SECOND})
    assert episodes(wrapped, 4) == [(3, 0, LIMIT, LIMIT), (4, 1, LIMIT, LIMIT)]


@pytest.mark.parametrize(("mode", "last"), [("NextStep", 7), ("SameStep", 6)])
def test_an_episode_that_was_seen_in_part_is_not_reported(mode, last, tmp_path):
    wrapped, resumed = started(mode=mode), RecordEpisodeStatistics(make(mode))
    wrapped.env.step_resident()
    wrapped.save_checkpoint(tmp_path / "run.npz")
    resumed.load_checkpoint(tmp_path / "run.npz")
    for other in (copy.deepcopy(resumed), resumed, copy.deepcopy(wrapped), RecordEpisodeStatistics(wrapped.env)):
        assert episodes(other, 7) == [(last, 0, LIMIT, LIMIT), (last, 1, LIMIT, LIMIT)]


def test_a_copy_does_not_take_a_later_step_for_the_reset_that_it_missed():
    wrapped = started()
    episodes(wrapped, LIMIT - 1)
    wrapped.env.step_resident()
    assert episodes(copy.deepcopy(wrapped), 9) == [(9, 0, LIMIT, LIMIT), (9, 1, LIMIT, LIMIT)]


@pytest.mark.parametrize("mode", ["NextStep", "SameStep"])
def test_the_running_sums_are_gymnasiums(mode):
    if mode == "SameStep":
        pytest.importorskip("gymnasium", "1.4.0", reason="older wrappers lose a step in this mode")
    keywords = {"max_episode_steps": LIMIT, "vector_kwargs": {"autoreset_mode": mode}}
    theirs = gymnasium.wrappers.vector.RecordEpisodeStatistics(gymnasium.make_vec(TASK, 2, "sync", **keywords))
    ours = RecordEpisodeStatistics(make(mode))
    ours.reset(seed=0), theirs.reset(seed=0)
    for _ in range(12):
        for envs in (ours, theirs):
            envs.step(np.float32([[0], [3]]))
        assert_array_equal(ours.episode_returns, theirs.episode_returns)
        assert_array_equal(ours.episode_lengths, theirs.episode_lengths)
