"""Actuators and mocap bodies on the adapter, and their state through resets, attributes and snapshots."""

import mujoco
import numpy as np
import pytest
from physics.parity import MODELS

from phyz_env import PhyzVectorEnv
from phyz_env._verify.reference import converge
from phyz_env.compute import default_device

PADDLE, PUPPET = (MODELS / "smooth" / name for name in ("paddle.xml", "puppet.xml"))
EXTRA = ("act", "mocap_pos", "mocap_quat")
FRAME_SKIP = 3


def errors_of_two_steps(envs, path, rng):
    """Each world's error in q, v and act, from its present state, and MuJoCo's worlds."""
    m = mujoco.MjModel.from_xml_path(str(path))
    converge(m)
    worlds = [mujoco.MjData(m) for _ in range(envs.num_envs)]
    for d, *state in zip(worlds, *envs.world_state.download(), *map(envs.get_attr, EXTRA), strict=True):
        d.qpos, d.qvel, d.act, d.mocap_pos, d.mocap_quat = state
    for actions in rng.normal(size=(2, envs.num_envs, m.nu)).astype(np.float32):
        observations = envs.step(actions)[0]
        for d, d.ctrl in zip(worlds, actions, strict=True):
            mujoco.mj_step(m, d, FRAME_SKIP)
    theirs = np.array([[*d.qpos, *d.qvel, *d.act] for d in worlds])
    errors = abs(np.hstack([observations, envs.get_attr("act")]) - theirs) / (1 + abs(theirs))
    return errors.max(axis=1), worlds


def shake(envs, rng, scale):
    for name in EXTRA:
        values = np.array(envs.get_attr(name))
        envs.set_attr(name, values + rng.normal(0, scale, values.shape))


def assert_within_bounds(errors):
    assert np.median(errors) <= 1e-5
    assert np.percentile(errors, 99) <= 1e-3


@pytest.mark.slow
def test_every_smooth_feature_in_float32():
    envs, rng = PhyzVectorEnv(PUPPET, 200, frame_skip=FRAME_SKIP), np.random.default_rng(0)
    envs.reset()
    shake(envs, rng, 0.3)
    q, v = envs.world_state.download()
    envs.world_state.upload(q=q + rng.normal(0, 0.5, q.shape), v=rng.normal(0, 2, v.shape))
    assert_within_bounds(errors_of_two_steps(envs, PUPPET, rng)[0])


@pytest.mark.parametrize("split_steps", [False, True])
def test_a_mocap_body_pushes_from_where_each_world_has_it(split_steps, monkeypatch):
    if split_steps:
        monkeypatch.setattr(default_device(), "_loop_cap", 65535)
    envs, rng = PhyzVectorEnv(PADDLE, 300, frame_skip=FRAME_SKIP, keyframe="aside"), np.random.default_rng(0)
    envs.reset()
    shake(envs, rng, 0.005)
    errors, worlds = errors_of_two_steps(envs, PADDLE, rng)
    assert sum(d.ncon == 2 for d in worlds) >= 200
    assert_within_bounds(errors)


@pytest.fixture
def paddles():
    envs = PhyzVectorEnv(PADDLE, 2, keyframe="aside", max_episode_steps=2)
    envs.reset()
    return envs


def extra_state(envs):
    return np.hstack([np.reshape(envs.get_attr(name), (envs.num_envs, -1)) for name in EXTRA])


def test_resets_restore_the_keyframe(paddles):
    start = extra_state(paddles)
    np.testing.assert_allclose(start, [[0.5, 0.05, 0, 0.08, 1, 0, 0, 0.02]] * 2, 1e-3)
    paddles.set_attr("mocap_pos", np.array([[1.0, 2.0, 3.0]]))
    paddles.step([[1], [1]])
    paddles.reset(options={"reset_mask": np.array([True, False])})
    assert (extra_state(paddles) == start).all(axis=1).tolist() == [True, False]
    assert paddles.get_attr("mocap_pos")[1].tolist() == [[1, 2, 3]]
    for _ in range(2):
        paddles.step([[1], [1]])
    assert (extra_state(paddles) == start).all(axis=1).tolist() == [False, True]


def test_snapshots_hold_them(paddles):
    shake(paddles, np.random.default_rng(0), 0.1)
    before, snapshot = extra_state(paddles), paddles.world_state.snapshot()
    paddles.reset()
    paddles.world_state.restore(snapshot)
    np.testing.assert_array_equal(extra_state(paddles), before)


@pytest.mark.parametrize(
    ("values", "message"),
    [(np.zeros(3), r"shape \(1, 3\)"), ([[[0, 0, 0]], "up"], "must be numbers"), (np.full((1, 3), np.nan), "finite")],
)
def test_bad_poses_are_refused(paddles, values, message):
    with pytest.raises(ValueError, match=message):
        paddles.set_attr("mocap_pos", values)
