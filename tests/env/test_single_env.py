"""One world as a `gymnasium.Env`."""

import copy
import pickle
import warnings

import gymnasium
import numpy as np
import pytest
from env.lockstep import START_ERROR, STEP_ERROR, assert_matches, every_mode, every_task, random_actions, run_lockstep
from gymnasium import error
from gymnasium.utils.env_checker import check_env

import phyz_env
from phyz_env.compute import default_device


def make_pair(task, **keywords):
    return gymnasium.make(f"phyz/{task}", dtype=np.float64, **keywords), gymnasium.make(task, **keywords)


def checker_warnings(env, **skipped):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        check_env(env, **skipped)
    return {str(warning.message) for warning in caught}


@every_task
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_checker_passes_with_no_warning_that_gymnasiums_env_does_not_get(task, dtype):
    env = gymnasium.make(f"phyz_env:phyz/{task}", dtype=dtype).unwrapped
    assert checker_warnings(env) <= checker_warnings(gymnasium.make(task).unwrapped, skip_render_check=True)


def test_results_are_gymnasiums_with_python_scalars():
    ours, theirs = make_pair("Hopper-v5", max_episode_steps=3)
    (observation, info), (expected, expected_info) = ours.reset(seed=4), theirs.reset(seed=4)
    assert observation == pytest.approx(expected, abs=START_ERROR)
    assert info == pytest.approx(expected_info, abs=START_ERROR)
    for step, action in enumerate(np.random.default_rng(0).uniform(-1, 1, (3, 3))):
        result, expected = ours.step(action), theirs.step(action)
        assert [type(part) for part in result] == [np.ndarray, float, bool, bool, dict]
        assert result[2:4] == (False, step == 2)
        for part, expected_part in zip(result, expected, strict=True):
            assert part == pytest.approx(expected_part, abs=STEP_ERROR)


def test_it_runs_on_past_the_end_of_an_episode():
    ours, theirs = (env.unwrapped for env in make_pair("InvertedPendulum-v5"))
    ours.reset(seed=0)
    theirs.reset(seed=0)
    flags = []
    for _ in range(8):
        result, expected = ours.step([2.0]), theirs.step([2.0])
        assert result[0] == pytest.approx(expected[0], abs=STEP_ERROR)
        flags.append(result[2])
    assert flags == [False] * 2 + [True] * 6


def test_the_time_limit_is_left_to_the_wrapper():
    env = gymnasium.make("phyz/Reacher-v5")
    for stepped, ends in ((env, [49, 50]), (env.unwrapped, [])):
        stepped.reset(seed=0)
        assert [k for k in range(51) if stepped.step([0.0, 0.0])[3]] == ends
    assert env.get_wrapper_attr("_max_episode_steps") == 50


@every_mode
def test_gymnasiums_sync_vector_env_can_hold_single_envs(mode):
    ours, theirs = (
        gymnasium.make_vec(task, 2, "sync", vector_kwargs={"autoreset_mode": mode}, max_episode_steps=3, **keywords)
        for task, keywords in (("phyz/Hopper-v5", {"dtype": np.float64}), ("Hopper-v5", {}))
    )
    assert_matches(ours.reset(seed=0), theirs.reset(seed=0))
    for envs in (ours, theirs):
        envs.set_attr("_ctrl_cost_weight", [0.5, 2.0])
    run_lockstep(ours, theirs, random_actions(ours, 8))


def test_np_random_is_the_stream_that_resets_draw_from():
    def history(env):
        starts, draws = [env.reset(seed=3)[0]], []
        for _ in range(3):
            draws.append(env.np_random.integers(1000))  # numpy keeps the other half of this 64-bit output.
            starts.append(env.reset()[0])
        env.np_random = np.random.default_rng(11)
        starts.append(env.reset()[0])
        return np.array(starts), [*draws, env.np_random.random(), env.np_random_seed]

    (starts, draws), (expected_starts, expected_draws) = map(history, make_pair("Reacher-v5"))
    assert_matches(starts, expected_starts, START_ERROR)
    assert draws == expected_draws


def test_state_and_attributes_have_gymnasiums_names():
    ours, theirs = (env.unwrapped for env in make_pair("Hopper-v5"))
    for env in (ours, theirs):
        env.reset(seed=0)
        env.set_state(env.init_qpos + 0.01, env.init_qvel + 0.5)
        env._ctrl_cost_weight = 3.0
    assert ours.state_vector() == pytest.approx(theirs.state_vector(), abs=START_ERROR)
    assert ours.step(np.ones(3))[1] == pytest.approx(theirs.step(np.ones(3))[1], abs=STEP_ERROR)
    assert (ours.dt, ours.frame_skip, ours._ctrl_cost_weight) == (theirs.dt, theirs.frame_skip, 3.0)
    assert not hasattr(ours, "data")
    with pytest.raises(AttributeError, match="frame_skip is fixed"):
        ours.frame_skip = 2


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda env: pickle.loads(pickle.dumps(env))])
def test_a_copy_is_a_new_env_with_the_same_keywords(duplicate):
    env = gymnasium.make("phyz/Hopper-v5", ctrl_cost_weight=2.0)
    twin = duplicate(env)
    start = env.reset(seed=0)[0]
    assert np.array_equal(twin.reset(seed=0)[0], start)
    assert twin.step(np.ones(3))[1] == env.step(np.ones(3))[1]
    assert twin.unwrapped._ctrl_cost_weight == 2.0
    assert twin.spec == env.spec


def test_a_device_as_a_keyword_leaves_the_spec_usable():
    env = gymnasium.make("phyz/Reacher-v5", gpu=default_device())
    assert gymnasium.make(env.spec).unwrapped.gpu is default_device()


def test_a_bare_model_passes_the_checker():
    env = phyz_env.PhyzEnv("pendulum", keyframe="upright")
    checker_warnings(env)
    assert env.reset()[0] == pytest.approx([np.pi, 0])


@pytest.mark.parametrize("keyword", ["num_envs", "autoreset_mode", "max_episode_steps"])
def test_keywords_of_the_vector_env_are_refused(keyword):
    with pytest.raises(TypeError, match=f"{keyword} is a keyword of PhyzVectorEnv"):
        phyz_env.PhyzEnv("pendulum", **{keyword: 1})


@pytest.mark.parametrize(
    ("action", "message"),
    [(0.0, r"shape \(2,\), got \(\)"), ([[0.0, 0.0]], r"shape \(2,\), got \(1, 2\)"), ([0.0, np.nan], "entry 1.* nan")],
)
def test_a_bad_action_changes_nothing(action, message):
    env = phyz_env.PhyzEnv(task="Reacher-v5")
    env.reset(seed=0)
    before = env.state_vector()
    with pytest.raises(ValueError, match=message):
        env.step(action)
    assert np.array_equal(env.state_vector(), before)


def test_calls_out_of_order():
    env = phyz_env.PhyzEnv(task="Reacher-v5")
    with pytest.raises(error.ResetNeeded):
        env.step([0.0, 0.0])
    env.reset()
    env.close()
    env.close()
    for call in (env.reset, env.state_vector, lambda: env.step([0.0, 0.0])):
        with pytest.raises(error.ClosedEnvironmentError):
            call()
    assert env.dt == 0.02
