"""The command `phyz-env`: its reports, its refusals and its exit statuses."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from children import child_environment

import phyz_env
from phyz_env._cli import main, rollout, verify
from phyz_env._verify import compare
from phyz_env.compute import default_device

TASK = "InvertedPendulum-v5"
SMALL = ("--num-envs", "5", "--steps", "40")
BALL = '<mujoco><option {}/><worldbody><body><freejoint/><geom size="1"/></body></worldbody></mujoco>'


@pytest.fixture
def command(capsys):
    def run(*arguments):
        status = main([str(argument) for argument in arguments])
        return status, *capsys.readouterr()

    return run


@pytest.fixture
def report(command):
    def run(*arguments):
        status, out, err = command("rollout", *arguments, "--json")
        assert status == 0, err
        return json.loads(out)

    return run


def start(*arguments, cwd, **streams):
    environment = child_environment()
    environment.pop("PYTHONWARNINGS", None)
    return subprocess.Popen([sys.executable, "-m", "phyz_env", *arguments], cwd=cwd, env=environment, **streams)


def test_list_agrees_with_gymnasium(command):
    status, out, _ = command("list")
    rows = {name: values for name, *values in map(str.split, filter(None, out.splitlines()))}
    tasks = [name for name in rows if name.endswith("-v5")]
    assert (status, len(tasks)) == (0, 11)
    for name in tasks:
        env = gymnasium.make(name)
        model = env.unwrapped.model
        expected = [model.nq, model.nv, *env.action_space.shape, env.unwrapped.dt, env.spec.max_episode_steps]
        assert list(map(float, rows[name])) == pytest.approx(expected)
    assert rows["pendulum"] == ["1", "1", "1", "0.01", "none"]
    assert {"arm", "cartpole", "double_pendulum", "quadruped"} < rows.keys()


def test_rollout_reports_on_stdout_and_shows_progress_on_stderr(command):
    status, out, err = command("rollout", TASK, *SMALL)
    assert status == 0
    assert [line.split()[0] for line in out.splitlines()] == ["adapter", "speed", "episodes", "returns", "lengths"]
    assert str(default_device().info) in out
    assert "5 worlds x 40 steps" in out
    assert "40/40" in err


def test_the_episodes_are_those_that_gymnasiums_wrapper_records(report):
    envs = phyz_env.make_vec(TASK, 5)
    actions = rollout._random_actions(envs, 4)
    recorder = gymnasium.wrappers.vector.RecordEpisodeStatistics(envs, buffer_length=1000)
    recorder.reset(seed=4)
    for _ in range(40):
        recorder.step(next(actions))
    got = report(TASK, *SMALL, "--seed", 4)
    assert got["episodes"] == len(recorder.return_queue) > 5
    for name, values in ("returns", recorder.return_queue), ("lengths", recorder.length_queue):
        assert got[name] == pytest.approx({key: getattr(np, key)(values) for key in ("mean", "std", "min", "max")})
    assert got["steps_per_second"] == pytest.approx(5 * 40 / got["seconds"])
    assert got["returns"] != report(TASK, *SMALL, "--seed", 5)["returns"]


@pytest.mark.parametrize(("mode", "each"), [("NextStep", 8), ("SameStep", 10), ("Disabled", 10)])
def test_episodes_are_counted_in_every_autoreset_mode(report, mode, each):
    got = report("pendulum", *SMALL, "--set", "max_episode_steps=4", "--set", f"autoreset_mode={mode}")
    assert (got["episodes"], got["lengths"]) == (5 * each, {"mean": 4, "std": 0, "min": 4, "max": 4})


def test_a_file_without_actuators_or_an_end(command, report, tmp_path):
    path = tmp_path / "ball.xml"
    path.write_text(BALL.format(""))
    got = report(path, *SMALL)
    assert (got["episodes"], got["returns"], got["lengths"]) == (0, None, None)
    assert command("rollout", path, *SMALL)[1].endswith("episodes  0 ended\n")


def test_diverged_episodes_are_reported(command, tmp_path):
    path = tmp_path / "ball.xml"
    path.write_text(BALL.format('gravity="0 0 1e20"'))
    assert "100 ended, 100 of them by diverging" in command("rollout", path, *SMALL)[1]


def test_the_number_of_worlds_suits_the_adapter(report):
    assert report(f"phyz/{TASK}", "--steps", 1)["num_envs"] == (256 if default_device().info.is_software else 4096)


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("3", 3),
        ("1e-3", 1e-3),
        ("False", False),
        ("none", None),
        ("up", "up"),
        ("(0.5, inf)", (0.5, np.inf)),
        ('{"a": [1, 2], "b": true}', {"a": [1, 2], "b": True}),
    ],
)
def test_keywords_reach_the_env_as_values(command, monkeypatch, text, value):
    def refuse(**keywords):
        raise ValueError(repr(keywords["anything"]))

    monkeypatch.setattr(rollout, "PhyzVectorEnv", refuse)
    assert command("rollout", TASK, "--set", f"anything={text}")[2].endswith(f"error: {value!r}\n")


def test_verify_passes_a_task_and_a_model(command):
    status, out, _ = command("verify", TASK, "pendulum", "--states", 40, "--set", "frame_skip=3")
    assert status == 0
    for target in (TASK, "pendulum"):
        assert f"{target} on {default_device().info}" in out
    assert out.endswith("Passed.\n")


def test_verify_fails_where_the_physics_differs(command, monkeypatch):
    step = phyz_env.PhyzVectorEnv.step

    def weakened(envs, actions):
        return step(envs, actions * (0.5 if envs.world_state.nq == 1 else 1))

    monkeypatch.setattr(phyz_env.PhyzVectorEnv, "step", weakened)
    status, out, _ = command("verify", "pendulum", TASK, "--states", 40)
    assert status == 1
    assert out.endswith("Out of bounds: pendulum\n")


def test_verify_names_missing_packages_only_for_a_task(command, monkeypatch):
    monkeypatch.setattr(verify, "find_spec", lambda name: None if name == "imageio" else name)
    status, _, err = command("verify", TASK)
    assert status == 2
    assert err.endswith("pip install imageio\n")
    assert command("verify", "pendulum", "--states", 10)[0] == 0


def test_verify_checks_every_target_before_the_first_runs(command, monkeypatch):
    monkeypatch.setattr(compare, "verify", lambda **_: pytest.fail("it ran"))
    assert command("verify", TASK, "nothing.xml")[0] == 2


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("", "required: command"),
        ("learn", "invalid choice"),
        ("rollout", "TASK_OR_FILE"),
        ("rollout Hoper-v5", "did you mean 'Hopper-v5'"),
        ("rollout phyz/Hopper-v4", "did you mean 'Hopper-v5'"),
        ("verify pendulm", "did you mean 'pendulum'"),
        ("rollout gone.xml", "no model file 'gone.xml'"),
        ("rollout .", "is a folder"),
        ("rollout broken.xml", "broken.xml"),
        ("verify broken.xml", "broken.xml"),
        ("rollout pendulum --steps 0", "at least 1, got '0'"),
        ("rollout pendulum --num-envs 1e3", "got '1e3'"),
        ("rollout pendulum --num-envs 99999999999", "worlds fit"),
        ("rollout pendulum --seed -1", "at least 0"),
        ("rollout pendulum --gpu abacus", "phyz-env doctor"),
        ("rollout pendulum --set frame_skip", "KEYWORD=VALUE"),
        ("rollout pendulum --set vary={a:1}", "the value of vary is not JSON"),
        ("rollout pendulum --set frame_skip=0", "frame_skip"),
        ("rollout pendulum --set num_envs=3", "cannot set num_envs"),
        ("rollout Hopper-v5 --set ctrl_cost_wieght=1", "'ctrl_cost_weight'"),
        ("verify pendulum --set autoreset_mode=SameStep", "cannot set autoreset_mode"),
    ],
)
def test_bad_input_gets_one_line_and_status_2(command, tmp_path, monkeypatch, line, message):
    default_device()  # Its warning is not part of the refusal.
    monkeypatch.chdir(tmp_path)
    Path("broken.xml").write_text("<mujoco><worldbody>")
    status, out, err = command(*line.split())
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert message in err
    assert os.listdir() == ["broken.xml"]


@pytest.mark.parametrize("subcommand", ["rollout", "list", "verify", "doctor"])
def test_help(command, subcommand):
    status, out, _ = command(subcommand, "--help")
    assert status == 0
    assert out.startswith(f"usage: phyz-env {subcommand}")


def test_a_closed_pipe_ends_it_quietly(tmp_path):
    reader, writer = os.pipe()
    os.close(reader)
    with start("list", cwd=tmp_path, stdout=writer, stderr=subprocess.PIPE) as process:
        os.close(writer)
        assert (process.communicate(timeout=300)[1], process.returncode) == (b"", 141)


def test_ctrl_c_ends_it_without_a_traceback(tmp_path):
    arguments = ("rollout", "pendulum", "--steps", str(10**9), "--num-envs", "8")
    # A shell starts its background jobs with SIGINT ignored, and children inherit that but not a handler.
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        process = start(*arguments, cwd=tmp_path, stdout=subprocess.PIPE, stderr=subprocess.PIPE, bufsize=0)
    finally:
        signal.signal(signal.SIGINT, inherited)
    with process:
        try:
            shown = b""
            while shown.count(b"step/s") < 2 and (more := process.stderr.read(4096)):
                shown += more
            process.send_signal(signal.SIGINT)
            out, err = process.communicate(timeout=300)
        finally:
            process.kill()
    assert (process.returncode, out) == (130, b"")
    assert err.endswith(b"phyz-env: interrupted\n")
    assert b"Traceback" not in shown + err
    assert shown.count(b"warning: phyz-env is running on the software") == default_device().info.is_software
