"""rsl-rl's PPO and SAC."""

import numpy as np
import pytest
import torch
from libraries.recipes import COUNT, DEVICE, LIMIT, TASK, assert_final_observations, run, trained
from rsl_rl.runners import OffPolicyRunner, OnPolicyRunner
from tasks.test_results import Shaped

import phyz_env
from phyz_env.adapters.rsl_rl import RslRlVecEnv

pytestmark = pytest.mark.libraries


def test_the_recipe_trains_with_staggered_episodes():
    recipe = trained(run, "rsl-rl", ("seed=0", "seed=0, terminate_when_unhealthy=False"))
    assert recipe.runner.current_learning_iteration == 3
    assert len(set(recipe.envs.env.get_attr("_elapsed_steps"))) > 32


def test_sac_stores_a_time_limit_as_no_termination_with_the_final_observation():
    envs = RslRlVecEnv(TASK, COUNT, device=DEVICE, seed=0, final_obs=True, max_episode_steps=LIMIT)
    sizes = {"batch_size": 8, "num_updates": 2, "num_warmup_transitions": 4, "replay_buffer_capacity": 400}
    config = {
        "num_steps_per_env": LIMIT,
        "save_interval": 50,
        "obs_groups": {"actor": ["policy"], "critic": ["policy"]},
        "algorithm": {"class_name": "SAC", **sizes},
        "actor": {"class_name": "MLPModel", "distribution_cfg": {"class_name": "SquashedGaussianDistribution"}},
        "critic": {"class_name": "QMLPModel"},
    }
    runner = OffPolicyRunner(envs, config, device=DEVICE)
    trained(runner.learn, 3)
    buffer = runner.alg.storage
    assert buffer.dones[:LIMIT].T.tolist() == [[False, False, True]] * COUNT
    assert not buffer.terminated[:LIMIT].any()
    finals, starts = buffer.next_observations["policy"][LIMIT - 1], buffer.observations["policy"][0]
    assert_final_observations(finals, starts, buffer.actions[:LIMIT].transpose(0, 1))


def test_a_time_out_is_a_truncation_that_is_no_termination():
    task, keywords = "InvertedDoublePendulum-v5", {"max_episode_steps": 5, "dtype": np.float64}
    envs = RslRlVecEnv(task, 7, device=DEVICE, seed=1, **keywords)
    plain = phyz_env.make_vec(task, 7, autoreset_mode="SameStep", **keywords)
    results, expected, both = [[envs.get_observations()["policy"]]], [[plain.reset(seed=1)[0]]], 0
    for action in np.random.default_rng(0).uniform(-1, 1, (30, 7, 1)).astype(np.float32):
        with torch.inference_mode():
            observations, rewards, dones, extras = envs.step(torch.tensor(action, device=DEVICE))
        assert observations is envs.get_observations()
        assert observations["policy"].dtype == rewards.dtype == torch.float32
        results.append([observations["policy"], rewards, dones, extras["time_outs"]])
        *arrays, terminated, truncated, _ = plain.step(action)
        expected.append([*arrays, terminated | truncated, truncated & ~terminated])
        both += (terminated & truncated).sum()
    np.testing.assert_equal([[tensor.cpu().numpy() for tensor in step] for step in results], expected)
    assert both


def test_episode_lengths_are_the_worlds_own_counters():
    envs = RslRlVecEnv(TASK, 3, device=DEVICE)
    assert (envs.num_actions, envs.max_episode_length) == (3, 1000)
    envs.episode_length_buf = torch.tensor([5, 999, 998], device=DEVICE)
    assert envs.step(torch.zeros(3, 3, device=DEVICE))[3]["time_outs"].tolist() == [False, True, False]
    assert envs.episode_length_buf.tolist() == [6, 0, 999]
    held = envs.episode_length_buf
    held[0] = 999
    with torch.inference_mode():
        assert envs.step(torch.zeros(3, 3, device=DEVICE))[3]["time_outs"].tolist() == [True, False, True]
    envs.episode_length_buf += 2
    assert held.tolist() == list(envs.env.get_attr("_elapsed_steps")) == [2, 3, 2]


def test_the_log_has_each_terms_sum_over_the_episodes_that_end():
    envs = RslRlVecEnv(Shaped, 3, device=DEVICE, seed=0)
    envs.episode_length_buf = torch.tensor([0, 1, 0])
    logs = [envs.step(torch.zeros(3, 1, device=DEVICE))[3].get("log") for _ in range(5)]
    assert [log and log["Episode_Reward/steps"].tolist() for log in logs] == [None, [5], [6, 6], None, [6]]
    assert list(logs[1]) == ["Episode_Reward/angle", "Episode_Reward/steps"]


def test_it_trains_with_random_network_distillation(tmp_path):
    network = {"class_name": "MLPModel", "hidden_dims": [8]}
    rnd = {"weight": 0.5, "num_outputs": 2, "predictor_hidden_dims": [8], "target_hidden_dims": [8]}
    config = {
        "num_steps_per_env": 8,
        "save_interval": 50,
        "obs_groups": {group: ["joined"] for group in ("actor", "critic", "rnd_state")},
        "algorithm": {"class_name": "PPO", "rnd_cfg": rnd},
        "actor": network | {"distribution_cfg": {"class_name": "GaussianDistribution"}},
        "critic": network,
    }
    envs = RslRlVecEnv(Shaped, 8, device=DEVICE, frame_skip=4)
    runner = OnPolicyRunner(envs, config, log_dir=str(tmp_path), device=DEVICE)
    runner.learn(1)
    assert runner.alg.rnd.weight == pytest.approx(0.5 * envs.env.dt)
