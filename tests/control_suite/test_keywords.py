"""The Control Suite's ids, keywords and frames, and its tasks in the commands."""

import json
import pickle
import subprocess
import sys

import gymnasium
import mujoco
import numpy as np
import pytest
from children import child_environment
from control_suite.original import Original
from render.sight import named_camera, ray_frames

import phyz_env
from phyz_env._cli import main
from phyz_env.tasks.control_suite import _base

CARTPOLE, REACHER = "dm_control/cartpole-swingup-v0", "dm_control/reacher-hard-v0"


def test_flat_observations_and_repeated_actions_make_dm_controls_episode():
    env = gymnasium.make("phyz/cartpole-swingup-v0", flat_observation=True, action_repeat=8)
    original, truncated, steps = Original("cartpole-swingup-v0"), False, 0
    env.reset(seed=0)
    while not truncated:
        original.observe(dict(zip(("qpos", "qvel"), np.split(env.unwrapped.state_vector(), 2), strict=True)))
        action, steps = original.actions(1)[0], steps + 1
        observation, reward, _, truncated, _ = env.step(action)
        expected = [original.env.step(action) for _ in range(8)]
        np.testing.assert_allclose(observation, np.hstack(list(expected[-1].observation.values())), atol=1e-3)
        assert reward == pytest.approx(sum(step.reward for step in expected), abs=1e-4)
        assert truncated == expected[-1].last()
    assert steps == 125


def test_vary_leaves_the_task_its_target():
    env = phyz_env.ReferenceEnv(task=REACHER, vary={"body_mass": {"scale": (0.5, 2)}})
    draws = [(env.reset(seed=k), env.model.geom("target").pos[0], env.model.body_mass[1])[1:] for k in range(2)]
    assert np.not_equal(*draws).all()


def test_frames_are_from_the_suites_camera_and_show_each_worlds_target():
    envs = phyz_env.make_vec(REACHER, 3, observe=["segmentation", "state"], width=84, height=84)
    observations, original = envs.reset(seed=0)[0], Original("reacher-hard-v0")
    for frame, qpos, places in zip(
        observations["segmentation"], observations["position"], envs.get_attr("geom_pos"), strict=True
    ):
        original.observe({"qpos": qpos, "geom_pos": places})
        expected = ray_frames(original.model, original.data, named_camera(original.model, 0), 84, 84)[1]
        assert np.mean(frame == expected) > 0.99
        target = mujoco.mj_name2id(original.model, mujoco.mjtObj.mjOBJ_GEOM, "target")
        assert np.sum((frame == target) & (expected == target)) > 5


def test_an_env_is_pickled_without_its_model():
    envs = phyz_env.make_vec(REACHER, 4)
    envs.reset(seed=0)
    assert len(pickle.dumps(envs)) < 200_000
    copy, actions = pickle.loads(pickle.dumps(envs)), envs.action_space.sample()
    np.testing.assert_equal(copy.step(actions)[:4], envs.step(actions)[:4])
    assert json.loads(envs.spec.to_json())["id"] == "phyz/reacher-hard-v0"


def test_train_and_rollout_take_shimmys_id(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    short = ["--set", "max_episode_steps=20", "--num-envs", "8"]
    assert main(["train", CARTPOLE, *short, "--updates", "1", "--eval-episodes", "8"]) == 0
    capsys.readouterr()
    assert (
        main(["rollout", CARTPOLE, *short, "--policy", "runs/cartpole-swingup-v0.npz", "--steps", "20", "--json"]) == 0
    )
    assert 0 < json.loads(capsys.readouterr().out)["returns"]["mean"] < 20


def test_without_dm_control_the_error_names_the_extra(monkeypatch):
    monkeypatch.setattr(_base, "find_spec", lambda _: None)
    with pytest.raises(ImportError, match=r"cartpole-swingup-v0 .* its extra \[dm-control\]"):
        phyz_env.make_vec(CARTPOLE)


def test_an_unknown_task_suggests_the_nearest():
    with pytest.raises(ValueError, match="walker-walk-v0"):
        phyz_env.make_vec("dm_control/walker-wlak-v0")


def test_dm_control_is_not_imported_and_nothing_is_warned_of():
    program = (
        "import sys, phyz_env; phyz_env.ReferenceEnv(task='cheetah-run-v0'); assert 'dm_control' not in sys.modules"
    )
    done = subprocess.run([sys.executable, "-c", program], env=child_environment(), capture_output=True, timeout=300)
    assert (done.returncode, done.stderr) == (0, b"")
