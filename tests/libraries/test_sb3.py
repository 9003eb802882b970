"""Stable-Baselines3, with its own `DummyVecEnv` over MuJoCo as the reference."""

import gymnasium
import numpy as np
import pytest
import torch
from env.lockstep import assert_matches
from libraries.recipes import COUNT, LIMIT, TASK, assert_final_observations, run, trained
from numpy.testing import assert_allclose, assert_array_equal
from stable_baselines3 import PPO, SAC
from stable_baselines3.common.vec_env import DummyVecEnv

import phyz_env
from phyz_env.adapters.sb3 import SB3VecEnv
from phyz_env.wrappers import RecordEpisodeStatistics

pytestmark = pytest.mark.libraries


def test_the_recipe_trains_monitors_and_evaluates():
    recipe = trained(run, "Stable-Baselines3")
    assert recipe.model.num_timesteps == 8192
    assert np.mean([episode["r"] for episode in recipe.model.ep_info_buffer]) > 1
    assert recipe.evaluation.best_mean_reward > 1


def test_sac_stores_a_time_limit_as_a_timeout_with_the_final_observation():
    model = SAC("MlpPolicy", SB3VecEnv(TASK, COUNT, max_episode_steps=LIMIT), buffer_size=99, learning_starts=4, seed=0)
    buffer = trained(model.learn, COUNT * 2 * LIMIT).replay_buffer
    assert_array_equal(buffer.timeouts[:LIMIT].T, [[0, 0, 1]] * COUNT)
    actions = buffer.actions[:LIMIT].swapaxes(0, 1)
    assert_final_observations(buffer.next_observations[LIMIT - 1], buffer.observations[0], actions)


def test_ppo_bootstraps_from_the_final_observation():
    model = PPO("MlpPolicy", SB3VecEnv(TASK, COUNT, max_episode_steps=LIMIT), n_steps=LIMIT, batch_size=12, seed=0)
    valued, predict = [], model.policy.predict_values
    model.policy.predict_values = lambda observations: valued.append(observations) or predict(observations)
    buffer = model.learn(COUNT * LIMIT).rollout_buffer  # Training has flattened it, world by world.
    actions = buffer.actions.reshape(COUNT, LIMIT, 3).clip(-1, 1)
    assert_final_observations(torch.cat(valued[:COUNT]), buffer.observations[::LIMIT], actions)


@pytest.mark.parametrize("full_info", [False, True])
def test_in_lockstep_with_dummy_vec_env(full_info):
    task, keywords = "InvertedDoublePendulum-v5", {"max_episode_steps": 5}
    ours = SB3VecEnv(task, 7, full_info=full_info, dtype=np.float64, **keywords)
    theirs = DummyVecEnv([lambda: gymnasium.make(task, **keywords)] * 7)
    assert (ours.observation_space, ours.action_space) == (theirs.observation_space, theirs.action_space)
    assert ours.seed(3) == theirs.seed(3)
    for _ in range(2):  # A seed is used once.
        assert_matches(ours.reset(), theirs.reset())
    ends = set()
    for action in np.random.default_rng(0).uniform(-1, 1, (30, 7, 1)).astype(np.float32):
        (*arrays, infos), (*expected, expected_infos) = ours.step(action), theirs.step(action)
        assert_matches(tuple(arrays), tuple(expected))
        assert len({id(info) for info in infos}) == 7
        for done, info, reference in zip(arrays[2], infos, expected_infos, strict=True):
            assert info.keys() == (reference.keys() if done or full_info else set())
            for key in info:
                assert_matches(np.array([info[key]], float), np.array([reference[key]], float))
            ends |= {info["TimeLimit.truncated"]} if done else set()
    assert ends == {True, False}


def test_reset_infos_follow_autoresets_with_full_info():
    envs = SB3VecEnv(TASK, 2, full_info=True, max_episode_steps=1, exclude_current_positions_from_observation=False)
    for call in (envs.reset, lambda: envs.step(np.ones((2, 3)))[0]):
        positions = call()[:, 0]
        assert_allclose([info["x_position"] for info in envs.reset_infos], positions, rtol=1e-6)


def test_a_wrapped_env():
    inner = phyz_env.make_vec(TASK, 2, autoreset_mode="SameStep", max_episode_steps=1)
    envs = SB3VecEnv(RecordEpisodeStatistics(inner))
    envs.reset()
    _, rewards, _, infos = envs.step(np.ones((2, 3)))
    assert [info["episode"]["r"] for info in infos] == rewards.tolist()
    envs.close()
    assert inner.closed


def test_attributes_and_methods_of_chosen_worlds():
    envs = SB3VecEnv(TASK, 3)
    observations = envs.reset()
    envs.set_attr("_healthy_z_range", (0.5, 2.0))
    envs.set_attr("_healthy_z_range", (1.0, 3.0), indices=[0, -1])
    assert envs.get_attr("_healthy_z_range") == [(1.0, 3.0), (0.5, 2.0), (1.0, 3.0)]
    assert envs.get_attr("_healthy_z_range", 1) == [(0.5, 2.0)]
    assert not envs.has_attr("model")
    assert envs.env_is_wrapped(gymnasium.Wrapper, range(2)) == [False, False]
    assert_array_equal(envs.env_method("state_vector", indices=2)[0][1:], observations[2])
    with pytest.raises(ValueError, match="some worlds only"):
        envs.env_method("set_state", np.zeros(6), np.zeros(6), indices=0)
    envs.env_method("set_state", np.ones(6), qvel=np.ones(6))
    assert_array_equal(envs.env_method("state_vector"), np.ones((3, 12)))
    envs.set_options({"noise": 0})
    with pytest.raises(ValueError, match="no reset options"):
        envs.reset()


def test_hindsight_replay_relabels_with_the_tasks_compute_reward():
    out_of_reach = ("uniform(-1, 1)", "uniform(3, 4)")  # So only hindsight gives a success.
    model = run("Hindsight replay", out_of_reach, ("Goal, 16", "Goal, 16, radius=0.02")).model
    batch = model.replay_buffer.sample(200)
    far = (batch.next_observations["achieved_goal"] - batch.observations["desired_goal"]).abs() > 0.02
    assert batch.rewards.tolist() == (-1.0 * far).tolist()
    assert 0.1 < far.float().mean() < 0.99
