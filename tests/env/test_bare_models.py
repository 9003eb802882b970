"""A model without a task, against MuJoCo."""

import numpy as np
import pytest
from env.lockstep import assert_matches, assert_same_bits, every_mode, step_and_reset
from env.small_models import PLANE, mujoco_step, write_model
from gymnasium.spaces import Box

from phyz_env import PhyzVectorEnv

CART = """
<body><joint name="slide" type="slide" axis="1 0 0" ref="0.25"/><geom size="0.1" contype="0" conaffinity="0"/>
  <body><joint name="hinge" axis="0 1 0"/><geom pos="0.3 0 0" size="0.05" contype="0" conaffinity="0"/></body>
</body>
"""
MOTORS = '<actuator><motor joint="slide" gear="20" ctrlrange="-1 2"/><motor joint="hinge"/></actuator>'
KEYS = '<keyframe><key qpos="1 2"/><key name="moving" qpos="-1 0.5" qvel="3 -4"/></keyframe>'
BALL = '<body pos="0 0 0.11"><freejoint/><geom size="0.1"/></body>'


@pytest.fixture
def cart(tmp_path):
    return write_model(tmp_path, CART, MOTORS + KEYS)


def assert_steps_as_mujoco(envs, path, field):
    observations, info = envs.reset()
    assert info == {}
    for actions in np.random.default_rng(0).uniform(-3, 3, (12, *envs.action_space.shape)):
        expected = mujoco_step(path, observations, actions, envs.frame_skip, field)
        observations, rewards, terminated, truncated, info = envs.step(actions)
        assert_matches(observations, expected, 1e-5)
        assert_same_bits(observations, np.hstack(envs.world_state.download()))
        assert (rewards.tolist(), terminated.any(), truncated.any(), info) == ([0] * envs.num_envs, False, False, {})


@pytest.mark.parametrize("clip_actions", [False, True])
def test_actions_are_the_controls(cart, clip_actions):
    envs = PhyzVectorEnv(cart, 3, frame_skip=4, clip_actions=clip_actions)
    assert envs.single_action_space == Box(np.float32([-1, -np.inf]), np.float32([2, np.inf]))
    assert envs.single_observation_space == Box(-np.inf, np.inf, (4,), np.float32)
    assert envs.dt == 0.008
    assert_steps_as_mujoco(envs, cart, "ctrl")


@pytest.mark.parametrize(("world", "rest", "nv"), [(CART, MOTORS, 2), (PLANE + BALL, "", 6)], ids=["cart", "ball"])
def test_joint_actuation_applies_generalised_forces(tmp_path, world, rest, nv):
    path = write_model(tmp_path, world, rest)
    envs = PhyzVectorEnv(path, 3, frame_skip=5, actuation="joints")
    assert envs.single_action_space == Box(-np.inf, np.inf, (nv,), np.float32)
    assert_steps_as_mujoco(envs, path, "qfrc_applied")


def test_a_model_without_actuators_takes_empty_actions(tmp_path):
    path = write_model(tmp_path, PLANE + BALL)
    envs = PhyzVectorEnv(path, 2, frame_skip=5)
    assert_steps_as_mujoco(envs, path, "ctrl")
    assert envs.action_space.shape == (2, 0)
    for actions in (envs.action_space.sample(), [[], []]):
        assert envs.step(actions)[0].shape == (2, 13)


def test_a_model_in_which_nothing_can_move_is_refused(tmp_path):
    with pytest.raises(ValueError, match="0 degrees of freedom"):
        PhyzVectorEnv(write_model(tmp_path, PLANE))


@every_mode
@pytest.mark.parametrize(
    ("keyframe", "start"), [(None, [0.25, 0, 0, 0]), (0, [1, 2, 0, 0]), ("moving", [-1, 0.5, 3, -4])]
)
def test_every_episode_starts_from_the_keyframe(cart, keyframe, start, mode):
    envs = PhyzVectorEnv(cart, 2, keyframe=keyframe, autoreset_mode=mode, max_episode_steps=2)
    seen = [envs.reset(seed=1)[0], *(step_and_reset(envs, np.ones((2, 2)))[-1][0] for _ in range(6))]
    starts = [k for k, observations in enumerate(seen) if (observations == start).all()]
    assert starts == ([0, 3, 6] if mode.value == "NextStep" else [0, 2, 4, 6])


def test_the_defaults_are_one_world_one_substep_and_no_time_limit(cart):
    envs = PhyzVectorEnv(str(cart))
    assert (envs.num_envs, envs.frame_skip, envs.max_episode_steps, envs.spec) == (1, 1, None, None)
    envs.reset()
    envs.set_attr("_elapsed_steps", 10**9)
    assert not envs.step([[0, 0]])[3].any()


def test_a_built_in_model_is_found_by_name():
    assert PhyzVectorEnv("pendulum", keyframe="upright").reset()[0] == pytest.approx(np.array([[np.pi, 0]]))


def test_a_changed_file_is_read_again(tmp_path):
    speeds = []
    for gravity in (-1, -2):
        envs = PhyzVectorEnv(write_model(tmp_path, BALL, options=f'timestep="0.5" gravity="0 0 {gravity}"'))
        envs.reset()
        speeds.append(envs.step([[]])[0][0, 9])
    assert speeds == pytest.approx([-0.5, -1])
