"""Each benchmark runs at a small size, and the robot benchmark gives every simulator the same episode."""

import json
import os
import subprocess
import sys
import time
from contextlib import closing
from functools import partial

import mujoco
import numpy as np
import pytest
from children import child_environment

from phyz_env._assets import MODELS
from scripts.bench import robots
from scripts.bench.command import main
from scripts.bench.robots import episode
from scripts.bench.worker import Worker, WorkerError

SERVO_AND_MOTOR = """
<mujoco>
  <worldbody>
    <body><joint name="a" axis="0 1 0" damping="1"/><geom size=".1" pos=".2 0 0"/></body>
    <body pos="0 1 0"><joint name="b" axis="0 1 0" damping="1"/><geom size=".1" pos=".2 0 0"/></body>
  </worldbody>
  <actuator><position joint="a" kp="20" ctrlrange="-1 1"/><motor joint="b" ctrlrange="-1 3"/></actuator>
  <keyframe><key qpos=".5 -.4" ctrl=".8 0"/></keyframe>
</mujoco>
"""


def test_the_episode_has_servo_targets_about_the_keyframe_and_motors_over_their_range():
    actions = episode.actions(mujoco.MjModel.from_xml_string(SERVO_AND_MOTOR), 100)
    assert actions.shape == (64, 100, 2)
    np.testing.assert_allclose([actions.min((0, 1)), actions.max((0, 1))], [[0.5, -1], [1, 3]], atol=0.01)


def test_robots_are_timed_beside_a_peer_and_a_failure_spares_the_rest(tmp_path, capsys):
    mujoco.mj_saveModel(mujoco.MjModel.from_xml_string(SERVO_AND_MOTOR), str(tmp_path / "pair.mjb"))
    options = "--sizes 8 4 --simulators phyz mujoco --layouts free diagonal --jobs 2"
    assert main(["robots", "--from-folder", str(tmp_path), "--out", str(tmp_path / "out.json"), *options.split()]) == 1
    out, scene = capsys.readouterr().out, json.loads((tmp_path / "out.json").read_text())["scenes"]["pair"]
    assert "pair, phyz diagonal: ValueError: layout must be" in out
    assert "| Scene | nv | phyz free | phyz diagonal | mujoco | phyz free to mujoco | phyz diagonal to mujoco |" in out
    assert scene["runs"]["phyz free"]["cold_start_s"] > 0
    for worlds in ("4", "8"):
        ours, peer = (scene["runs"][label]["sizes"][worlds] for label in ("phyz free", "mujoco"))
        assert ours["mean_abs_qpos"] == pytest.approx(peer["mean_abs_qpos"], abs=1e-4)
        ratio = scene["ratios"]["phyz free to mujoco"][worlds]
        assert ratio == ours["steps_per_second"] / peer["steps_per_second"]
        assert f"{ratio:.3g}" in out


def test_scenes_are_saved_as_binary_models(tmp_path):
    assert main(["robots", "two_robots", "humanoid_euler", "--save-scenes", str(tmp_path)]) == 0
    models = {path.name: mujoco.MjModel.from_binary_path(str(path)) for path in tmp_path.iterdir()}
    assert {name: model.nv for name, model in models.items()} == {"two_robots.mjb": 64, "humanoid_euler.mjb": 23}
    assert models["humanoid_euler.mjb"].opt.integrator == mujoco.mjtIntegrator.mjINT_EULER


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("go2", "there is no scene go2; the scenes are ant, "),
        ("--from-folder nowhere", "there is no .mjb file in nowhere"),
        ("ant --sizes 0", "must be positive"),
        ("absent", "no_such_package is not installed"),
    ],
)
def test_the_robot_benchmark_refuses(line, message, monkeypatch):
    monkeypatch.setitem(robots.scenes.SCENES, "absent", ("no_such_package", "scene.xml"))
    with pytest.raises(SystemExit, match=message):
        main(["robots", *line.split()])


def test_a_cold_start_includes_importing_the_simulator():
    code = "import sys, scripts.bench.robots.measure; assert not {'phyz_env', 'warp'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], env=child_environment(), check=True)


@pytest.mark.parametrize(
    ("work", "timeout", "message"),
    [(partial(os._exit, 1), None, "the process died"), (partial(time.sleep, 60), 0.1, "no result in 0.1 s")],
)
def test_a_worker_that_dies_or_hangs_is_reported(work, timeout, message):
    with closing(Worker(work, {})) as worker, pytest.raises(WorkerError, match=message):
        worker.result(timeout)


def test_tasks(tmp_path, capsys):
    assert main(["tasks", "InvertedPendulum-v5", "--sizes", "256", "--skip", "mjx", "--out", str(tmp_path)]) == 0
    out = capsys.readouterr().out
    assert all(f"| {row} |" in out for row in ("`step` to `mujoco.rollout`", "`SyncVectorEnv`", "the same, warm"))
    assert {path.name for path in tmp_path.iterdir()} == {"bench.json", "throughput.png"}


def test_vary(capsys):
    assert main(["vary", "InvertedPendulum-v5", "--worlds", "64"]) == 0
    assert "of the plain model's" in capsys.readouterr().out


@pytest.mark.slow
def test_suite(tmp_path):
    assert main(["suite", "cartpole-swingup-v0", "--worlds", "64", "--save", str(tmp_path / "figures.json")]) == 0
    figures = json.loads((tmp_path / "figures.json").read_text())["cartpole-swingup-v0"]
    assert min(figures["step"], figures["dm_control"]) > 100


@pytest.mark.slow
def test_features(tmp_path, capsys):
    ball = '<geom type="plane" size="1 1 1"/><body pos="0 0 1"><freejoint/><geom size="0.1"/></body>'
    model = mujoco.MjModel.from_xml_string(f"<mujoco><worldbody>{ball}</worldbody><keyframe><key/></keyframe></mujoco>")
    mujoco.mj_saveModel(model, str(tmp_path / "ball.mjb"))
    assert main(["features", "--model", str(tmp_path / "ball.mjb"), "--worlds", "8"]) == 0
    assert capsys.readouterr().out.count("% |") == 5


def test_render(capsys):
    options = "--num-envs 2 --size 8 --camera free --seconds 0"
    assert main(["render", str(MODELS / "pendulum.xml"), *options.split()]) == 0
    assert "| rgb, shadows |" in capsys.readouterr().out


@pytest.mark.xdist_group("Ant-v5")
@pytest.mark.slow
def test_compute(capsys):
    assert main(["compute", "world_state", "rollout", "--quick"]) == 0
    out = capsys.readouterr().out
    assert "two read_buffer n/a" not in out
    assert "Best before the download" in out
