"""The PPO script learns and reports truly, and its policies transfer to MuJoCo."""

import itertools
import json
import sys
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

import phyz_env
from scripts import evaluate_policy, train_ppo

TASK = "InvertedPendulum-v5"
TINY = "--num-envs 8 --steps 8 --hidden 8 --eval-episodes 2 --eval-every 2"


@pytest.fixture
def command_line(monkeypatch, tmp_path):
    threads = torch.get_num_threads()
    yield lambda flags: monkeypatch.setattr(sys, "argv", ["train_ppo.py", TASK, "--out", str(tmp_path), *flags.split()])
    torch.set_num_threads(threads)
    torch.set_float32_matmul_precision("highest")


@pytest.fixture
def train(command_line, tmp_path):
    def run(flags):
        command_line(flags)
        train_ppo.main()
        return json.loads((tmp_path / f"{TASK}.json").read_text())

    return run


def test_it_solves_the_pendulum_and_the_policy_works_in_mujoco(train, tmp_path, monkeypatch, capsys):
    record = train("--updates 40 --seconds 3600")
    *before, last = record["curve"]
    assert last["return"] == record["best_return"] == 1000
    assert all(row["return"] < 1000 for row in before)
    assert record["seconds_to_target"] == last["seconds"]
    assert (tmp_path / f"{TASK}.png").read_bytes().startswith(b"\x89PNG")
    assert "The target 1000 was reached" in capsys.readouterr().out

    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")  # So that the script's own setting is undone.
    monkeypatch.setattr(sys, "argv", ["evaluate_policy.py", str(tmp_path / f"{TASK}.npz"), "--episodes", "4", "--json"])
    assert evaluate_policy.main() == 0
    report = json.loads(capsys.readouterr().out)
    assert report["ours"] == report["mujoco"] == {"mean": 1000, "standard_error": 0, "length": 1000}


def test_a_seed_repeats_a_run_and_a_missed_target_is_null(train):
    records = [train(f"{TINY} --updates 3 --seconds 3600 --seed {seed}") for seed in (1, 1, 2)]
    first, again, other = ([row | {"seconds": 0} for row in record["curve"]] for record in records)
    assert first == again != other
    assert [row["update"] for row in first] == [2, 3]
    assert records[0]["seconds_to_target"] is None


def test_it_saves_by_the_time_given_and_records_the_first_time_at_the_target(train, monkeypatch, tmp_path):
    clock = itertools.count()  # A second for each look.
    monkeypatch.setattr(train_ppo, "time", SimpleNamespace(monotonic=lambda: next(clock)))
    record = train(f"{TINY} --seconds 40 --target 1 --no-stop-at-target")
    assert 30 < record["curve"][-1]["seconds"] <= 40
    assert record["seconds_to_target"] == record["curve"][0]["seconds"] < 20
    policy, envs = phyz_env.Policy.load(tmp_path / f"{TASK}.npz"), phyz_env.make_vec(TASK, 2, clip_actions=True)
    assert train_ppo.evaluate(envs, policy, 1 << 31)["return"] == max(row["return"] for row in record["curve"])


@pytest.mark.parametrize("flags", ["--steps 0", "--gamma 1.5", "--lr nan", "--hidden 0", "--seed -1"])
def test_bad_flags(train, flags, capsys):
    with pytest.raises(SystemExit, match="2"):
        train(flags)
    assert flags.split()[0] in capsys.readouterr().err.splitlines()[-1]


def test_a_time_limit_bootstraps_from_the_final_observation_and_a_fall_does_not():
    values = torch.tensor([1.0, 2.0, 40.0, 800.0, 0.0])[:, None].expand(5, 3)  # 40 is of the final observation.
    terminated, ended = torch.zeros((2, 4, 3), dtype=bool)
    ended[1, 1:] = terminated[1, 2] = True
    ours = train_ppo.advantages(torch.ones(4, 3), values, terminated, ended, 0.5, 0.5)
    running = 19 + (361 - 799 / 4) / 4
    assert ours[:2].T.tolist() == [[1 + running / 4, running], [1 + 19 / 4, 19], [1 - 1 / 4, -1]]


def test_moments_are_those_of_all_batches():
    batches = np.random.default_rng(0).normal(size=(3, 4, 5, 2)) + np.arange(3)[:, None, None, None]
    moments = train_ppo.Moments((2,), "cpu")
    for batch in batches:
        moments.add(torch.from_numpy(batch))
    assert_allclose([moments.mean, moments.variance], [batches.mean((0, 1, 2)), batches.var((0, 1, 2))], rtol=1e-6)


def test_both_players_count_the_same_episodes():
    policy, seeds = phyz_env.Policy([np.zeros((1, 4))], [[0.0]], task=TASK), [3, 1, 4, 15]
    expected = np.array([evaluate_policy.play_mujoco(policy, seed) for seed in seeds])
    assert len(set(expected[:, 1])) > 1
    assert evaluate_policy.play_ours(policy, seeds).tolist() == expected.tolist()
    assert evaluate_policy.summary(np.array([[1, 5], [3, 7]])) == {"mean": 2, "standard_error": 1, "length": 6}


@pytest.mark.parametrize(
    ("mean", "error", "verdict"),
    [(-104.9, 0, "within 5%"), (-105.1, 0, "different"), (-109.9, 1, "within sampling error"), (-89.9, 1, "different")],
)
def test_verdicts(mean, error, verdict):
    ours, mujoco = {"mean": -100, "standard_error": 3 * error}, {"mean": mean, "standard_error": 4 * error}
    assert evaluate_policy.verdict(ours, mujoco) == verdict
