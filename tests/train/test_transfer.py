"""The script that plays a policy here and in MuJoCo."""

import numpy as np
import pytest

import phyz_env
from scripts import evaluate_policy

TASK = "InvertedPendulum-v5"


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
