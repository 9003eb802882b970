"""Registration, specs, spaces, attributes, dtypes, ownership of arrays, asynchronous steps and closing."""

import copy
import gc
import inspect
import pickle
import subprocess
import sys

import gymnasium
import numpy as np
import pytest
from env.lockstep import (
    TASK_IDS,
    assert_matches,
    assert_same_bits,
    every_mode,
    every_task,
    leaves,
    make_pair,
    random_actions,
    run_lockstep,
    step_and_reset,
)
from gymnasium import error
from gymnasium.envs.registration import EnvSpec
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

import phyz_env
from phyz_env._env.render_config import render_modes
from phyz_env._tasks import SUITE_TASKS
from phyz_env.compute import Device, default_device


def play(envs, steps=5):
    return envs.reset(seed=0), *(step_and_reset(envs, action) for action in random_actions(envs, steps))


def test_the_eleven_tasks_are_registered_with_gymnasiums_limits_and_thresholds():
    ours = {spec.id.removeprefix("phyz/"): spec for spec in gymnasium.registry.values() if spec.namespace == "phyz"}
    assert ours.pop("QuadrupedJoystick-v0").max_episode_steps == 1000
    assert {ours.pop(name).max_episode_steps for name in SUITE_TASKS} == {1000}
    assert sorted(ours) == TASK_IDS
    for task, spec in ours.items():
        theirs = gymnasium.spec(task)
        assert (spec.max_episode_steps, spec.reward_threshold) == (theirs.max_episode_steps, theirs.reward_threshold)


def test_an_id_with_the_modules_name_needs_no_import():
    code = "import gymnasium; print(gymnasium.make_vec('phyz_env:phyz/Reacher-v5', 2))"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert done.stdout == "PhyzVectorEnv(phyz/Reacher-v5, num_envs=2)\n"


SETTINGS = {"max_episode_steps": 2, "ctrl_cost_weight": 0.3}
SAME_STEP = {"autoreset_mode": "SameStep"}


@pytest.mark.parametrize(
    "make",
    [
        lambda: phyz_env.make_vec("phyz/Hopper-v5", num_envs=3, **SAME_STEP, **SETTINGS),
        lambda: phyz_env.make_vec("Hopper-v5", 3, "async", {"copy": False, **SAME_STEP}, **SETTINGS),
        lambda: phyz_env.make_vec("Hopper-v5", 3, disable_env_checker=True, **SAME_STEP, **SETTINGS),
        lambda: gymnasium.make_vec("phyz/Hopper-v5", 3, **SAME_STEP, **SETTINGS),
        lambda: phyz_env.PhyzVectorEnv(task="Hopper-v5", num_envs=3, **SAME_STEP, **SETTINGS),
    ],
    ids=["full id", "vector_kwargs", "disable_env_checker", "gymnasium", "class"],
)
def test_every_way_to_make_an_env_gives_the_same_one(make):
    envs = make()
    assert type(envs) is phyz_env.PhyzVectorEnv
    assert VectorEnv in type(envs).__bases__
    expected = phyz_env.make_vec("Hopper-v5", 3, autoreset_mode=AutoresetMode.SAME_STEP, **SETTINGS)
    assert_same_bits(play(envs), play(expected))


@pytest.mark.parametrize(
    "rebuild",
    [
        lambda envs: gymnasium.make_vec(envs.spec),
        lambda envs: gymnasium.make_vec(EnvSpec.from_json(envs.spec.to_json())),
        copy.deepcopy,
        lambda envs: pickle.loads(pickle.dumps(envs)),
    ],
    ids=["spec", "json", "deepcopy", "pickle"],
)
def test_an_env_can_be_built_again(rebuild):
    envs = phyz_env.make_vec("Hopper-v5", 3, dtype="float64", layout="lockstep", **SAME_STEP, **SETTINGS)
    expected = play(envs)
    twin = rebuild(envs)
    envs.close()
    assert (twin.spec, twin.layout) == (envs.spec, "lockstep")
    assert_same_bits(play(twin), expected)


def test_an_env_runs_on_the_device_that_it_is_given():
    device = Device()
    envs = phyz_env.make_vec("Reacher-v5", 2, gpu=device)
    assert envs.gpu is envs.world_state.device is gymnasium.make_vec(envs.spec).gpu is device
    assert_same_bits(play(envs), play(phyz_env.make_vec("Reacher-v5", 2)))
    device.close()
    envs.close()


@every_task
def test_spaces_and_attributes_are_gymnasiums(task):
    ours, theirs = make_pair(task, 2)
    for name in ("action_space", "observation_space", "single_action_space", "single_observation_space"):
        assert getattr(ours, name) == getattr(theirs, name)
    assert ours.metadata == theirs.metadata | {"render_modes": render_modes()}

    reference = theirs.envs[0].unwrapped
    stored = [f"_{name}" for name in inspect.signature(type(reference)).parameters] + ["observation_structure"]
    names = ["dt", "frame_skip", "fullpath", "render_mode", "width", "init_qpos", "init_qvel", "_max_episode_steps"]
    for name in names + [name for name in stored if hasattr(reference, name)]:
        np.testing.assert_equal(ours.get_attr(name), theirs.get_attr(name), err_msg=name)


def test_a_batched_space_behaves_as_gymnasiums():
    envs = phyz_env.make_vec("InvertedPendulum-v5", 3)
    expected = batch_space(envs.single_action_space, 3)
    for space in (envs.action_space, pickle.loads(pickle.dumps(envs.action_space))):
        space.seed(1)
        expected.seed(1)
        assert_same_bits(space.sample(), expected.sample())
        assert repr(space) == repr(expected)
        assert np.full((3, 1), 3, np.float32) in space
        assert np.full((3, 1), 4, np.float32) not in space


def test_each_env_has_its_own_mode():
    made = {mode: phyz_env.make_vec("Reacher-v5", autoreset_mode=mode.value) for mode in AutoresetMode}
    for mode, envs in made.items():
        assert envs.autoreset_mode is envs.metadata["autoreset_mode"] is mode


@pytest.mark.parametrize("name", ["autoreset_mode", "dt", "frame_skip", "max_episode_steps"])
def test_settings_that_the_kernel_holds_cannot_be_assigned(name):
    envs = phyz_env.make_vec("Reacher-v5")
    with pytest.raises(AttributeError, match=name):
        setattr(envs, name, getattr(envs, name))


def test_camera_keywords_are_kept_but_nothing_renders_without_a_mode():
    envs = phyz_env.make_vec("Reacher-v5", 2, width=64, camera_name="track")
    assert (envs.get_attr("width"), envs.get_attr("camera_name")) == ((64, 64), ("track", "track"))
    for render in (envs.render, lambda: envs.call("render")):
        with pytest.raises(error.UnsupportedMode):
            render()


@every_mode
@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("_ctrl_cost_weight", [0.0, 0.5, 2]),
        ("_forward_reward_weight", -3.0),
        ("_reset_noise_scale", (0.0, 0.01, 0.02)),
        ("_healthy_z_range", [(0.7, np.inf), (1.3, 2.0), (-np.inf, 1.0)]),
        ("_healthy_angle_range", np.array([-0.02, 0.02])),
        ("_elapsed_steps", [0, 2, 9]),
    ],
)
def test_set_attr_takes_effect_in_each_world(name, values, mode):
    ours, theirs = make_pair("Hopper-v5", 3, mode, max_episode_steps=4)
    for envs in (ours, theirs):
        envs.reset(seed=0)
        envs.set_attr(name, values)
    np.testing.assert_equal(np.array(ours.get_attr(name)), np.array(theirs.get_attr(name)))
    run_lockstep(ours, theirs, random_actions(ours, 9))
    assert ours.get_attr("_elapsed_steps") == theirs.get_attr("_elapsed_steps")


def test_set_attr_spreads_an_array_that_has_an_axis_for_the_worlds():
    envs = phyz_env.make_vec("Hopper-v5", 2)
    for name, values, expected in (
        ("_healthy_reward", [0.1, 0.2], (0.1, 0.2)),
        ("_elapsed_steps", [3, 4], (3, 4)),
        ("_healthy_z_range", [0.1, 0.2], ((0.1, 0.2), (0.1, 0.2))),
        ("_healthy_z_range", [[0.1, 0.2], [0.3, 0.4]], ((0.1, 0.2), (0.3, 0.4))),
    ):
        envs.set_attr(name, np.array(values))
        assert envs.get_attr(name) == expected


def test_clip_actions_clips_before_the_cost_is_taken():
    ours = phyz_env.make_vec("Reacher-v5", 3, clip_actions=True, dtype=np.float64)
    theirs = gymnasium.wrappers.vector.ClipAction(gymnasium.make_vec("Reacher-v5", 3))
    assert_matches(ours.reset(seed=0), theirs.reset(seed=0))
    run_lockstep(ours, theirs, 3 * random_actions(ours, 3))


@every_mode
def test_float32_is_the_default_and_float64_holds_the_same_numbers(mode):
    narrow, wide = (
        phyz_env.make_vec("InvertedPendulum-v5", 3, autoreset_mode=mode, max_episode_steps=2, **keywords)
        for keywords in ({}, {"dtype": np.float64})
    )
    assert narrow.reset()[0] in narrow.observation_space
    assert narrow.single_observation_space.dtype == np.float32
    for a, b in zip(leaves(play(narrow)), leaves(play(wide)), strict=True):
        assert a.dtype == (bool if b.dtype == bool else np.float32)
        assert np.array_equal(a, b)


@every_mode
@pytest.mark.parametrize("count", [3, 13000])  # Large arrays come from a pool.
def test_results_are_the_callers_to_keep_and_to_change(mode, count):
    def make():
        return phyz_env.make_vec("Reacher-v5", count, autoreset_mode=mode, max_episode_steps=2)

    envs, kept = make(), []
    for action in (None, *random_actions(envs, 4)):
        result = envs.reset(seed=0) if action is None else step_and_reset(envs, action)
        arrays = leaves(result)
        kept.append(([array[...] for array in arrays], [array.copy() for array in arrays]))
    del result, arrays  # Only views remain.
    envs.close()
    gc.collect()
    other = make()
    other.reset(seed=count)
    other.step(random_actions(other, 1)[0])

    other.reset(seed=0)
    for action, (_, copies) in zip(random_actions(other, 4), kept[1:], strict=True):
        for array, expected in zip(leaves(step_and_reset(other, action)), copies, strict=True):
            assert array.tobytes() == expected.tobytes()
            array[...] = ~array if array.dtype == bool else np.nan  # This must reach no other array, nor the env.
    for views, copies in kept:
        assert all(view.tobytes() == expected.tobytes() for view, expected in zip(views, copies, strict=True))


def test_step_leaves_the_callers_actions_alone():
    envs = phyz_env.make_vec("Reacher-v5", 2, clip_actions=True)
    envs.reset(seed=0)
    actions = np.full((2, 2), 5, np.float32)
    envs.step(actions)
    assert (actions == 5).all()


@every_mode
def test_step_async_and_step_wait_are_a_step(mode):
    envs, plain = (phyz_env.make_vec("Hopper-v5", 3, autoreset_mode=mode, max_episode_steps=2) for _ in range(2))
    assert_same_bits(envs.reset(seed=0), plain.reset(seed=0))
    for action in random_actions(envs, 5):
        buffer = action.copy()
        assert envs.step_async(buffer) is None
        buffer[:] = np.nan
        expected, *reset = step_and_reset(plain, action)  # Another env may use the device meanwhile.
        assert_same_bits(envs.step_wait(), expected)
        if reset:
            assert_same_bits(envs.reset(), reset[0])


def test_a_step_in_flight_admits_only_step_wait():
    envs, plain = (phyz_env.make_vec("Reacher-v5", 2) for _ in range(2))
    action = random_actions(envs, 1)[0]
    assert_same_bits(envs.reset(seed=0), plain.reset(seed=0))
    envs.step_async(action)
    for call in (
        envs.reset,
        lambda: envs.step(action),
        lambda: envs.step_async(action),
        lambda: envs.call("state_vector"),
        lambda: envs.set_attr("_reward_dist_weight", 2.0),
    ):
        with pytest.raises(error.AlreadyPendingCallError, match="between step_async and step_wait"):
            call()
    assert_same_bits(envs.step_wait(), plain.step(action))
    with pytest.raises(error.NoAsyncCallError):
        envs.step_wait()
    assert_same_bits(envs.step(action), plain.step(action))


@pytest.mark.parametrize("in_flight", [False, True])
def test_after_close_every_call_is_refused_and_other_envs_go_on(in_flight):
    envs, other = (phyz_env.make_vec("Reacher-v5", 2) for _ in range(2))
    expected = play(envs)
    action = random_actions(envs, 1)[0]
    if in_flight:
        envs.step_async(action)
    envs.close()
    envs.close()
    assert envs.closed
    for call in (
        envs.reset,
        envs.step_wait,
        lambda: envs.step(action),
        lambda: envs.step_async(action),
        lambda: envs.call("state_vector"),
        lambda: envs.set_attr("_reward_dist_weight", 2.0),
    ):
        with pytest.raises(error.ClosedEnvironmentError, match="after close"):
            call()
    assert_same_bits(play(other), expected)


@pytest.mark.parametrize("closing", [True, False], ids=["closed", "dropped"])
def test_an_env_gives_its_memory_back(closing):
    def live_bytes():
        gc.collect()
        return default_device().memory.live

    play(phyz_env.make_vec("Reacher-v5", 1000))
    before = live_bytes()
    envs = phyz_env.make_vec("Reacher-v5", 1000)
    play(envs)
    assert live_bytes() > before
    if closing:
        envs.close()
    else:
        del envs
    assert live_bytes() == before
