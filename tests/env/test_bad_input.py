"""Bad input gets an error that says what is wrong, and changes nothing."""

import numpy as np
import pytest
from env.lockstep import assert_same_bits, every_mode, random_actions, step_and_reset
from gymnasium import error

import phyz_env
from phyz_env.compute import default_device


def actions_with(value, dtype=np.float32):
    actions = np.zeros((3, 3), dtype)
    actions[2, 1] = value
    return actions


def reset_with(mask):
    return lambda envs: envs.reset(seed=99, options={"reset_mask": mask})


def generators(last):
    return [np.random.default_rng(0), np.random.default_rng(1), last]


BAD_ACTIONS = {
    "one world's": (np.zeros(3, np.float32), ValueError, r"shape \(3, 3\), got \(3,\)"),
    "too few worlds": (np.zeros((2, 3), np.float32), ValueError, r"shape \(3, 3\), got \(2, 3\)"),
    "an extra axis": (np.zeros((3, 3, 1)), ValueError, r"shape \(3, 3\), got \(3, 3, 1\)"),
    "ragged": ([[0, 0, 0], [0, 0], [0]], ValueError, "differ in length"),
    "None": (None, TypeError, "real numbers"),
    "text": (np.full((3, 3), "1"), TypeError, "real numbers"),
    "complex": (np.zeros((3, 3), complex), TypeError, "real numbers"),
    "NaN": (actions_with(np.nan), ValueError, "entry 1 of world 2 is nan"),
    "infinite": (actions_with(-np.inf).tolist(), ValueError, "entry 1 of world 2 is -inf"),
    "too large for float32": (actions_with(1e300, np.float64), ValueError, r"world 2 is 1e\+300"),
}

BAD_CALLS = {
    "a tensor": (lambda envs: envs.step(default_device().tensor(actions_with(0))), TypeError, "step_resident"),
    "negative seed": (lambda envs: envs.reset(seed=-1), ValueError, "seed must be at least 0"),
    "float seed": (lambda envs: envs.reset(seed=1.0), TypeError, "seed must be an integer"),
    "text seed": (lambda envs: envs.reset(seed="42"), TypeError, "seed must be an integer"),
    "set of seeds": (lambda envs: envs.reset(seed={1, 2, 3}), TypeError, "seed must be an integer"),
    "too few seeds": (lambda envs: envs.reset(seed=[1, 2]), ValueError, "each of the 3 worlds, got 2"),
    "one bad seed": (lambda envs: envs.reset(seed=[1, 2, -3]), ValueError, "at least 0, got -3"),
    "rows of seeds": (lambda envs: envs.reset(seed=np.ones((3, 2), int)), TypeError, "seed must be an integer"),
    "mask as options": (lambda envs: envs.reset(options=np.ones(3, bool)), TypeError, "options must be a dict"),
    "list mask": (reset_with([True, False, False]), TypeError, "numpy array, got list"),
    "int mask": (reset_with(np.array([0, 1, 2])), TypeError, "dtype bool"),
    "short mask": (reset_with(np.ones(2, bool)), ValueError, r"shape \(3,\)"),
    "empty mask": (reset_with(np.zeros(3, bool)), ValueError, "at least one world"),
    "get a typo": (lambda envs: envs.get_attr("ctrl_cost_weight"), AttributeError, "mean '_ctrl_cost_weight'"),
    "set a typo": (lambda envs: envs.set_attr("_ctrl_cost", 1.0), AttributeError, "mean '_ctrl_cost_weight'"),
    "set a fixed one": (lambda envs: envs.set_attr("frame_skip", 1), AttributeError, "frame_skip is fixed"),
    "too few values": (lambda envs: envs.set_attr("_healthy_reward", [5, 5]), ValueError, "3 worlds, got 2"),
    "one NaN value": (lambda envs: envs.set_attr("_healthy_reward", [5, 5, np.nan]), ValueError, "finite"),
    "short array": (lambda envs: envs.set_attr("_healthy_reward", np.ones(2)), ValueError, "3 worlds, got 2"),
    "negative count": (lambda envs: envs.set_attr("_elapsed_steps", [2, 2, -1]), ValueError, "at least 0"),
    "huge count": (lambda envs: envs.set_attr("_elapsed_steps", 2**32), ValueError, "at most"),
    "no generator": (lambda envs: envs.set_attr("np_random", generators(5)), TypeError, "PCG64, got int"),
    "shared generator": (lambda envs: envs.set_attr("np_random", np.random.default_rng(0)), ValueError, "its own"),
    "short state": (lambda envs: envs.call("set_state", np.zeros(6), np.zeros(5)), ValueError, "v must have shape"),
    "NaN state": (lambda envs: envs.call("set_state", np.zeros(6), np.full(6, np.nan)), ValueError, "finite"),
}


def assert_refused_without_effect(call, kind, message, mode="NextStep"):
    envs, twin = (phyz_env.make_vec("Hopper-v5", 3, autoreset_mode=mode, max_episode_steps=3) for _ in range(2))
    first, *later = random_actions(envs, 6)
    for each in (envs, twin):
        each.reset(seed=0)
        each.step(first)
    with pytest.raises(kind, match=message):
        call(envs)
    fields = ("q", "v", "ctrl", "qdd")
    assert_same_bits(envs.world_state.download(fields), twin.world_state.download(fields))
    assert envs.np_random_seed == twin.np_random_seed
    for action in later:
        assert_same_bits(step_and_reset(envs, action), step_and_reset(twin, action))


@pytest.mark.parametrize("method", ["step", "step_async"])
@pytest.mark.parametrize("case", BAD_ACTIONS)
def test_bad_actions(case, method):
    actions, kind, message = BAD_ACTIONS[case]
    assert_refused_without_effect(lambda envs: getattr(envs, method)(actions), kind, message)


@every_mode
def test_a_nan_action_in_every_mode(mode):
    assert_refused_without_effect(lambda envs: envs.step(actions_with(np.nan)), ValueError, "world 2", mode)


@pytest.mark.parametrize("case", BAD_CALLS)
def test_bad_calls(case):
    assert_refused_without_effect(*BAD_CALLS[case])


def test_nothing_steps_before_all_worlds_are_reset():
    envs = phyz_env.make_vec("Hopper-v5", 3)
    seeds = envs.np_random_seed
    for call in (
        reset_with(np.array([True, False, True])),
        lambda envs: envs.step(actions_with(0)),
        lambda envs: envs.step_async(actions_with(0)),
    ):
        with pytest.raises(error.ResetNeeded):
            call(envs)
    assert envs.np_random_seed == seeds
    assert_same_bits(reset_with(np.ones(3, bool))(envs), phyz_env.make_vec("Hopper-v5", 3).reset(seed=99))


@pytest.mark.parametrize(
    ("task", "kind", "message"),
    [
        ("Hoper-v5", ValueError, "did you mean 'Hopper-v5'"),
        ("Ant-v4", ValueError, "did you mean 'Ant-v5'"),
        ("halfcheetah", ValueError, "did you mean 'HalfCheetah-v5'"),
        ("LunarLander-v3", ValueError, "the choices are Ant-v5, HalfCheetah-v5"),
        ("pendulum", ValueError, r"PhyzVectorEnv\('pendulum'"),
        ("robot.xml", ValueError, r"PhyzVectorEnv\('robot.xml'"),
        (5, TypeError, "by its id"),
    ],
)
def test_an_unknown_task(task, kind, message):
    with pytest.raises(kind, match=message):
        phyz_env.make_vec(task)


@pytest.mark.parametrize(
    ("keywords", "kind", "message"),
    [
        ({"ctrl_cost_wieght": 1.0}, TypeError, "did you mean 'ctrl_cost_weight'"),
        ({"frameskip": 2}, TypeError, "did you mean 'frame_skip'"),
        ({"n_envs": 2}, TypeError, "did you mean 'num_envs'"),
        ({"keyframe": 0}, TypeError, "Hopper-v5 has no keyword 'keyframe'"),
        ({"task": "Reacher-v5"}, TypeError, "task"),
        ({"num_envs": 0}, ValueError, "num_envs must be at least 1"),
        ({"num_envs": 2.0}, TypeError, "num_envs must be an integer"),
        ({"num_envs": 10**10}, phyz_env.compute.LimitError, r"at most \d+ worlds fit"),
        ({"frame_skip": 0}, ValueError, "frame_skip must be at least 1"),
        ({"frame_skip": 1001}, ValueError, "frame_skip must be at most 1000"),
        ({"max_episode_steps": 0}, ValueError, "max_episode_steps must be at least 1"),
        ({"max_episode_steps": 1e3}, TypeError, "max_episode_steps must be an integer"),
        ({"max_contacts": 0}, ValueError, "max_contacts must be at least 1"),
        ({"autoreset_mode": "same_step"}, ValueError, "'NextStep', 'SameStep', 'Disabled'"),
        ({"dtype": np.float16}, ValueError, "dtype must be float32 or float64"),
        ({"dtype": "flaot32"}, ValueError, "dtype must be float32 or float64"),
        ({"dtype": None}, ValueError, "dtype must be float32 or float64"),
        ({"actuation": "torque"}, ValueError, "'actuators', 'joints', 'motors' or 'servos'"),
        ({"layout": "fast"}, ValueError, "'auto', 'free', 'lockstep' or 'team'"),
        ({"clip_actions": "no"}, TypeError, "clip_actions must be True or False"),
        ({"render_mode": "ansi"}, ValueError, "no render_mode"),
        ({"ctrl_cost_weight": "1"}, TypeError, "ctrl_cost_weight takes real numbers"),
        ({"ctrl_cost_weight": np.nan}, ValueError, "ctrl_cost_weight must be finite"),
        ({"healthy_z_range": 0.7}, TypeError, "healthy_z_range must be a pair"),
        ({"healthy_z_range": (np.nan, 1)}, ValueError, "healthy_z_range must not hold NaN"),
        ({"terminate_when_unhealthy": "False"}, TypeError, "must be True or False"),
        ({"vectorization_mode": "gpu"}, ValueError, "gpu"),
        ({"wrappers": [lambda env: env]}, TypeError, "gymnasium.wrappers.vector"),
        ({"xml_file": "pendulum"}, ValueError, "too few joints for Hopper-v5"),
    ],
    ids=lambda value: next(iter(value)) if isinstance(value, dict) else "",
)
def test_bad_keywords(keywords, kind, message):
    with pytest.raises(kind, match=message):
        phyz_env.make_vec("Hopper-v5", **keywords)


@pytest.mark.parametrize("task", ["InvertedDoublePendulum-v5", "InvertedPendulum-v5", "Pusher-v5", "Reacher-v5"])
def test_a_model_that_lacks_what_the_task_reads(task):
    with pytest.raises(ValueError, match=r"the model has (no|too few)"):
        phyz_env.make_vec(task, xml_file="pendulum")


@pytest.mark.parametrize(
    ("model", "keywords", "kind", "message"),
    [
        (None, {}, TypeError, "a model file, a task, or both"),
        (4096, {}, TypeError, "a path or a name, .* got int"),
        ("missing.xml", {}, FileNotFoundError, "no model file 'missing.xml'"),
        ("pendulun", {}, FileNotFoundError, "did you mean 'pendulum'"),
        ("Hopper-v5", {}, ValueError, r"make_vec\('Hopper-v5'"),
        (".", {}, IsADirectoryError, "is a folder"),
        ("pendulum", {"keyframe": "up"}, ValueError, "no keyframe 'up'; it has 1: 'upright'"),
        ("pendulum", {"keyframe": 1}, ValueError, "no keyframe 1"),
        ("pendulum", {"keyframe": False}, TypeError, "a name or an index"),
        ("pendulum", {"reset_noise_scale": 0.1}, TypeError, "without a task has no keyword"),
    ],
)
def test_bad_models(model, keywords, kind, message):
    with pytest.raises(kind, match=message):
        phyz_env.PhyzVectorEnv(model, **keywords)


@pytest.mark.parametrize("text", ["", "<mujoco><worldbody>", "<html/>", '<mujoco><option timestep="fast"/></mujoco>'])
def test_a_malformed_file_is_named_and_leaves_no_log_behind(text, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "robot.xml").write_text(text)
    with pytest.raises(ValueError, match=r"cannot compile robot\.xml: \w+"):
        phyz_env.PhyzVectorEnv("robot.xml")
    assert [path.name for path in tmp_path.iterdir()] == ["robot.xml"]
