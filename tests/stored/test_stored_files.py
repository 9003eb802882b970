"""Files as earlier versions wrote them. Users have such files, so these must stay as they are, and must always open.

The pickle, the first policy and the statistics are from release 0.1.0.
"""

import json
import pickle
import shutil
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from env.lockstep import assert_matches, assert_same_bits
from numpy.testing import assert_allclose

import phyz_env
from phyz_env._cli import main
from phyz_env.wrappers import NormalizeObservation, NormalizeReward, RecordEpisodeStatistics

HERE = Path(__file__).parent
ACTIONS = np.float32([[0.5, -0.25, 1], [-1, 0.75, 0]])
MEAN, VAR = [0.03619407, -0.07402844, 0.56241087, -1.30765668], [0.00203379, 0.01128387, 0.2564684, 1.31235494]

pytestmark = pytest.mark.filterwarnings("ignore:.*may round differently")


def pendulums():
    return phyz_env.make_vec("InvertedPendulum-v5", 3, reset_noise_scale=0.05, autoreset_mode="SameStep")


def hoppers():
    return phyz_env.make_vec("Hopper-v5", 2, max_episode_steps=5, dtype=np.float64)


def up_to_the_checkpoint(envs):
    """checkpoint-1.npz was saved after this, through `wrapped`. World 1 is due for a reset."""
    envs.reset(seed=11)
    envs.unwrapped.set_attr("_elapsed_steps", [0, 2])
    return [envs.step(ACTIONS) for _ in range(3)][-1]


def wrapped(envs):
    return NormalizeReward(NormalizeObservation(RecordEpisodeStatistics(envs)))


def test_a_checkpoint_goes_on_as_gymnasium_does():
    ours, theirs = hoppers(), gymnasium.make_vec("Hopper-v5", 2, "sync", max_episode_steps=5)
    assert_matches(ours.load_checkpoint(HERE / "checkpoint-1.npz")[0], up_to_the_checkpoint(theirs)[0], 1e-4)
    assert (ours.get_attr("_elapsed_steps"), ours.np_random_seed) == ((3, 5), (11, 12))
    for _ in range(8):
        assert_matches(ours.step(ACTIONS), theirs.step(ACTIONS))


def test_a_checkpoint_holds_its_wrappers():
    ours, live = wrapped(hoppers()), wrapped(hoppers())
    assert_matches(ours.load_checkpoint(HERE / "checkpoint-1.npz")[0], up_to_the_checkpoint(live)[0])
    assert (list(ours.env.env.length_queue), round(ours.env.obs_rms.count)) == ([3], 8)
    for _ in range(3):
        assert_matches(ours.step(ACTIONS)[:4], live.step(ACTIONS)[:4])


def test_a_policy():
    policy = phyz_env.Policy.load(HERE / "policy-1.npz")
    assert (policy.task, policy.sizes, policy.activation) == ("Mine-v0", (1, 2, 1), "relu")
    assert policy([[3], [-1], [99], [-99]]).tolist() == [[1.5], [2.5], [3.5], [6.0]]


def test_a_policy_that_reads_an_entry_of_a_dict():
    policy = phyz_env.Policy.load(HERE / "policy-2.npz")
    assert policy.observation_key == "actor"
    assert policy({"actor": [3, 1], "critic": [9]}).tolist() == [5.5]


def test_a_policy_with_its_joints_and_control_period():
    policy = phyz_env.Policy.load(HERE / "policy-with-joints.npz")
    assert (policy.dt, policy.joints, policy.driven_joints) == (0.02, ("hip", "knee"), ("knee",))
    assert policy([3, 1]).tolist() == [5.5]


def test_a_run_resumes(tmp_path):
    """It solved the pendulum, in 16 updates. One more leaves its policy as good, which that of a new run is not."""
    shutil.copy(HERE / "run-1.npz", tmp_path / "InvertedPendulum-v5.resume.npz")
    flags = "--resume --no-stop-at-target --updates 17 --lr 1e-9"
    assert main(["train", "InvertedPendulum-v5", "--out", str(tmp_path), *flags.split()]) == 0
    record = json.loads((tmp_path / "InvertedPendulum-v5.json").read_text())
    assert (record["settings"]["hidden"], record["settings"]["set"]) == ([4], {"reset_noise_scale": 0.02})
    assert [(row["update"], row["return"]) for row in record["curve"][2:]] == [(12, 1000), (17, 1000)]


def test_statistics():
    envs = NormalizeReward(NormalizeObservation(pendulums()))
    envs.load(HERE / "reward-statistics-1.npz")
    envs.env.load(HERE / "observation-statistics-1.npz")
    assert vars(envs.return_rms) == pytest.approx({"mean": 2.2401512, "var": 1.0737674, "count": 15.0001})
    assert_allclose([envs.env.obs_rms.mean, envs.env.obs_rms.var], [MEAN, VAR], atol=1e-8)


def test_pickled_envs_are_new_ones_with_the_same_keywords():
    envs = pickle.loads((HERE / "envs-0.1.0.pickle").read_bytes())
    start = pendulums().reset(seed=0)[0]
    assert (envs["vector"].spec.id, envs["vector"].autoreset_mode.value) == ("phyz/InvertedPendulum-v5", "SameStep")
    assert_same_bits(envs["vector"].reset(seed=0)[0], start)
    assert_same_bits(envs["single"].reset(seed=0)[0], start[0])

    stack = envs["wrapped"]
    stack.env.env.update_running_mean = False
    assert_allclose(stack.reset(seed=0)[0], (start - MEAN) / np.sqrt(VAR), rtol=1e-4)
    assert_allclose(stack.step(np.zeros((3, 1)))[1], stack.env.return_rms.var**-0.5, rtol=1e-6)
