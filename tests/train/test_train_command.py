"""`phyz-env train` learns, reports truly, and loses nothing when it is stopped."""

import json
import signal
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import phyz_env
from phyz_env._cli import main
from phyz_env._train import logs, ppo, run, session, trainer
from phyz_env._train.evaluation import evaluate
from phyz_env._train.saved import SavedRun
from phyz_env.tasks import Task
from scripts import evaluate_policy

TASK, OWN = "InvertedPendulum-v5", "train_own_task:Swing"
TINY = "--num-envs 8 --steps 8 --hidden 8 --eval-episodes 2 --eval-every 2 --seconds 3600"


class Swing(Task):
    xml_file = "pendulum"
    max_episode_steps = 5
    wage: float = 2.0
    limits: tuple[float, float] = (-1.0, 1.0)

    def reward(self, world):
        return {"wage": self.wage, "effort": -np.sum(world.action**2)}

    def observe(self, world):
        return {"actor": world.qpos, "critic": [world.qpos, world.qvel]}


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(sys.modules, "train_own_task", SimpleNamespace(Swing=Swing))
    monkeypatch.setattr(trainer, "plot", lambda record, path: None)


def train(flags, task=TASK, out="runs", status=0):
    assert main(["train", task, "--out", out, *flags.split()]) == status
    return json.loads(Path(out, f"{task.rpartition(':')[2]}.json").read_text())


def timeless(record):
    return [row | {"seconds": 0} for row in record["curve"]]


def scalars(folder):
    events = EventAccumulator(folder).Reload()
    return {tag: {event.step: event.value for event in events.Scalars(tag)} for tag in events.Tags()["scalars"]}


def during_update(monkeypatch, at, action):
    update = ppo.Learner.update

    def patched(self, batch, number):
        if at(number):
            action()
        update(self, batch, number)

    monkeypatch.setattr(ppo.Learner, "update", patched)


def test_it_solves_the_pendulum_and_the_policy_works_in_mujoco(monkeypatch, capsys):
    monkeypatch.setattr(trainer, "plot", logs.plot)
    record = train("--updates 40 --seconds 3600")
    *before, last = record["curve"]
    assert last["return"] == record["best_return"] == 1000
    assert all(row["return"] < 1000 for row in before)
    assert record["seconds_to_target"] == last["seconds"]
    assert Path(f"runs/{TASK}.png").read_bytes().startswith(b"\x89PNG")
    assert "The target 1000 was reached" in capsys.readouterr().out
    beside = ("import_torch", "start_cuda", "evaluate")
    assert 0 < sum(x for name, x in record["phases"].items() if name not in beside) <= record["seconds"]
    assert train("--resume") == record
    assert "--no-stop-at-target" in capsys.readouterr().out

    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")  # So that the script's own setting is undone.
    monkeypatch.setattr(sys, "argv", ["evaluate_policy.py", f"runs/{TASK}.npz", "--episodes", "4", "--json"])
    assert evaluate_policy.main() == 0
    report = json.loads(capsys.readouterr().out)
    assert report["ours"] == report["mujoco"] == {"mean": 1000, "standard_error": 0, "length": 1000}


def test_a_seed_repeats_a_run_and_a_missed_target_is_null():
    records = [train(f"{TINY} --updates 3 --seed {seed}") for seed in (1, 1, 2)]
    first, again, other = map(timeless, records)
    assert first == again != other
    assert [row["update"] for row in first] == [2, 3]
    assert records[0]["seconds_to_target"] is None


def test_it_saves_by_the_time_given_and_records_the_first_time_at_the_target(monkeypatch, capsys):
    updates = []  # Each takes a second.
    during_update(monkeypatch, bool, lambda: updates.append(1))
    for module in (run, session):
        monkeypatch.setattr(module, "time", SimpleNamespace(monotonic=lambda: len(updates)))
    record = train(f"{TINY} --seconds 20 --target 1 --no-stop-at-target")
    assert 10 < record["curve"][-1]["seconds"] <= 20
    assert record["seconds_to_target"] == record["curve"][0]["seconds"] <= 4
    policy, envs = phyz_env.Policy.load(f"runs/{TASK}.npz"), phyz_env.make_vec(TASK, 2, clip_actions=True)
    assert evaluate(envs, policy, 1 << 31)["return"] == max(row["return"] for row in record["curve"])

    assert train("--resume") == record
    assert "--seconds above 20" in capsys.readouterr().out
    updates += [1] * 1000  # The time between the two does not count.
    assert 20 < train("--resume --seconds 30")["seconds"] <= 30


@pytest.fixture
def in_the_foreground():
    """A shell starts a background job with Ctrl-C ignored."""
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, inherited)


@pytest.mark.usefixtures("in_the_foreground")
def test_ctrl_c_loses_nothing(monkeypatch, capsys):
    flags = f"{TINY} --updates 6 --max-pitch 0.1"
    whole = train(flags, out="whole")
    during_update(monkeypatch, lambda number: number == 3, lambda: signal.raise_signal(signal.SIGINT))
    stopped = train(flags, status=130)
    assert [row["update"] for row in stopped["curve"]] == [2, 3]
    assert "--resume" in capsys.readouterr().out
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler

    resumed = train("--resume")
    assert [row for row in timeless(resumed) if row["update"] != 3] == timeless(whole)
    assert resumed["best_return"] == max(row["return"] for row in resumed["curve"])
    ours, theirs = (SavedRun.read(Path(out, f"{TASK}.resume.npz")).learner for out in ("runs", "whole"))
    for name, array in theirs.items():
        assert_array_equal(ours[name], array, name)
    assert scalars(f"runs/{TASK}.logs")["train/kl"] == scalars(f"whole/{TASK}.logs")["train/kl"]


@pytest.mark.usefixtures("in_the_foreground")
def test_a_second_ctrl_c_stops_at_once_and_the_run_resumes_from_its_last_save(monkeypatch):
    with monkeypatch.context() as patch:
        during_update(patch, lambda number: number == 5, lambda: [signal.raise_signal(signal.SIGINT) for _ in "12"])
        assert train(f"{TINY} --updates 6", status=130)["update"] <= 4
    assert timeless(train("--resume"))[-1] == timeless(train(f"{TINY} --updates 6", out="whole"))[-1]


def test_keywords_reach_both_envs_and_each_term_is_logged():
    record = train(f"{TINY} --updates 2 --set wage=3 --set limits=0,inf", OWN)
    assert record["settings"]["set"] == {"wage": 3, "limits": [0, None]}
    assert record["best_return"] == pytest.approx(15, abs=0.1)
    assert phyz_env.Policy.load("runs/Swing.npz").observation_key == "actor"

    record = train("--resume --updates 4 --set wage=1", OWN)
    assert record["best_return"] == pytest.approx(5, abs=0.1)  # The old policy is scored anew.
    logged = scalars("runs/Swing.logs")
    assert logged["reward/wage"] == {128: 3, 192: 3, 256: 1, 320: 1}
    for step, reward in logged["train/reward"].items():
        assert reward == pytest.approx(logged["reward/wage"][step] + logged["reward/effort"][step], abs=1e-5)
    assert logged["evaluation/return"] == pytest.approx({row["steps"]: row["return"] for row in record["curve"]})


@pytest.mark.parametrize(
    ("line", "message"),
    [
        *((f"{TASK} {flag}", flag.split()[0]) for flag in ("--steps 0", "--gamma 1.5", "--lr nan", "--hidden 0")),
        (f"{TASK} --seed -1", "--seed"),
        (f"{TASK} --target nan", "--target"),
        ("Ant-v4", "Ant-v5"),
        ("pendulum", "is a model"),
        (f"{TASK} --set autoreset_mode=SameStep", "cannot set autoreset_mode"),
        (f"{TASK} --set reset_noise=1", "reset_noise_scale"),
        (f"{TASK} --resume", "no run to resume"),
        (f"{OWN} {TINY} --actor-key policy", "among ['actor', 'critic']"),
        (f"{OWN} {TINY} --max-pitch 1", "has only one"),
        (f"{TASK} {TINY} --lr 1e30", "no longer finite"),
    ],
)
def test_bad_input_is_refused_in_one_line(line, message, capsys):
    assert main(["train", *line.split()]) == 2
    assert message in capsys.readouterr().err.splitlines()[-1]


def test_a_run_that_does_not_fit_is_refused_and_left_as_it_is(capsys):
    train(f"{TINY} --updates 1")
    path = Path(f"runs/{TASK}.resume.npz")
    data, arrays = path.read_bytes(), dict(np.load(path))

    def refusal(flags=""):
        before = path.read_bytes()
        train(f"--resume --updates 2 {flags}", status=2)
        assert path.read_bytes() == before
        return capsys.readouterr().err.splitlines()[-1]

    assert "--num-envs from 8 to 9" in refusal("--num-envs 9")
    assert "frame_skip" in refusal("--set frame_skip=1")
    for changes, message in (
        ({"phyz_env_run": 2}, "upgrade phyz-env"),
        ({"header": np.frombuffer(b"[]", np.uint8)}, "header cannot be read"),
        ({"learner/actor weights": np.zeros(3, np.float32)}, "'actor weights' must have shape"),
        ({"env/header": np.zeros(3, np.uint8)}, f"{path} is damaged"),
    ):
        np.savez(path, **arrays | changes)
        assert message in refusal()
    path.write_bytes(data[:-100])
    assert "truncated" in refusal()


def test_torch_loads_late_and_draws_nothing_that_tracing_watches():
    """A task is traced meanwhile, and one under which a global generator moves is refused."""
    program = """
import sys
from phyz_env._cli import main
from phyz_env._tasks.contents import outer_state
from phyz_env._train.run import _load_torch
assert not {"torch", "onnx", "matplotlib"} & set(sys.modules)
before = outer_state(None)
_load_torch()
assert outer_state(None) == before and "torch._dynamo" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", program], check=True, cwd=Path(phyz_env.__file__).parents[1])


def test_a_task_brings_its_own_defaults(monkeypatch, capsys):
    monkeypatch.setattr(Swing, "train_settings", {"gamma": 0.5, "epochs": 2, "lr": 1})
    settings = train(f"{TINY} --updates 1 --lr 0.01", OWN)["settings"]
    assert (settings["gamma"], settings["epochs"], settings["lr"]) == (0.5, 2, 0.01)
    wrong = {"gama": "did you mean 'gamma'", "gamma": "must be in (0, 1]", "steps": "integer", "hidden": "integer"}
    for name, message in wrong.items():
        monkeypatch.setattr(Swing, "train_settings", {name: 1.5})
        assert main(["train", OWN]) != 0
        assert message in capsys.readouterr().err
