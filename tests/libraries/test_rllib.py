"""RLlib, which builds the env from its id."""

import numpy as np
import pytest
import ray
from libraries.recipes import COUNT, LIMIT, TASK, assert_final_observations, run, trained
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.env.single_agent_env_runner import SingleAgentEnvRunner

from phyz_env import PhyzVectorEnv

pytestmark = pytest.mark.libraries


@pytest.fixture(autouse=True)
def in_this_process(monkeypatch, tmp_path):
    """With no remote runners RLlib needs Ray only to hold a few objects, so no instance is started."""

    def refuse(*args, **keywords):
        pytest.fail("RLlib tried to start Ray")

    monkeypatch.setattr(ray, "put", lambda value: value)
    monkeypatch.setattr(ray, "get", lambda value: value)
    monkeypatch.setattr(ray, "init", refuse)
    monkeypatch.setattr(ray.util, "get_node_ip_address", lambda: "127.0.0.1")
    monkeypatch.setattr("ray.tune.trainable.trainable.DEFAULT_STORAGE_PATH", str(tmp_path))


def test_the_recipe_trains():
    recipe = trained(run, "RLlib")
    assert recipe.result["env_runners"]["num_env_steps_sampled_lifetime"] >= 3 * 1024
    assert recipe.result["env_runners"]["episode_return_mean"] > 1
    envs = recipe.algorithm.env_runner.env.unwrapped
    assert (type(envs), envs.num_envs, envs.spec.kwargs["ctrl_cost_weight"]) == (PhyzVectorEnv, 64, 0.002)


def test_episodes_end_in_a_truncation_with_the_final_observation():
    config = (
        PPOConfig()
        .environment(f"phyz_env:phyz/{TASK}", env_config={"max_episode_steps": LIMIT})
        .env_runners(num_envs_per_env_runner=COUNT, gym_env_vectorize_mode="vector_entry_point")
        .debugging(seed=0)
    )
    episodes = SingleAgentEnvRunner(config=config).sample(num_episodes=2 * COUNT)
    assert [(len(one), one.is_truncated, one.is_terminated) for one in episodes] == [(LIMIT, True, False)] * 2 * COUNT
    for some in (episodes[:COUNT], episodes[COUNT:]):
        observations = np.array([one.get_observations() for one in some])
        assert_final_observations(observations[:, -1], observations[:, 0], [one.get_actions() for one in some])
