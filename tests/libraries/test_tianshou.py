"""Tianshou, with its own `DummyVectorEnv` over MuJoCo as the reference."""

import gymnasium
import numpy as np
import pytest
from env.lockstep import assert_matches
from libraries.recipes import COUNT, LIMIT, TASK, assert_final_observations, run, trained
from tianshou.algorithm.algorithm_base import Policy
from tianshou.data import Batch, Collector, VectorReplayBuffer
from tianshou.env import DummyVectorEnv

from phyz_env.adapters.tianshou import TianshouVectorEnv

pytestmark = pytest.mark.libraries


class Scripted(Policy):
    def __init__(self, envs):
        super().__init__(action_space=envs.action_space[0])
        self.rng = np.random.default_rng(0)

    def forward(self, batch, state=None):
        return Batch(act=self.rng.uniform(-1, 1, (len(batch.obs), *self.action_space.shape)).astype(np.float32))


def collected(envs, **amount):
    envs.seed(5)
    buffer = VectorReplayBuffer(100 * len(envs), len(envs))
    Collector(Scripted(envs), envs, buffer).collect(reset_before_collect=True, **amount)
    return buffer.sample(0)[0]


def test_the_recipe_trains_and_tests():
    result = trained(run, "Tianshou").result
    assert (result.train_step, result.test_episode) == (6144, 16)
    assert result.best_reward > 1


@pytest.mark.parametrize("random", [False, True])
def test_the_buffer_holds_a_time_limit_as_a_truncation_with_the_final_observation(random):
    batch = collected(TianshouVectorEnv(TASK, COUNT, max_episode_steps=LIMIT), n_episode=COUNT, random=random)
    assert batch.truncated.tolist() == [False, False, True] * COUNT
    assert not batch.terminated.any()
    assert_final_observations(batch.obs_next[batch.truncated], batch.obs[::LIMIT], batch.act.reshape(COUNT, LIMIT, 3))


@pytest.mark.parametrize("amount", [{"n_step": 140}, {"n_episode": 17}], ids=["steps", "episodes"])
def test_a_collection_is_that_of_dummy_vector_env(amount):
    task, keywords = "InvertedDoublePendulum-v5", {"max_episode_steps": 5}
    ours = collected(TianshouVectorEnv(task, 7, full_info=True, dtype=np.float64, **keywords), **amount)
    theirs = collected(DummyVectorEnv([lambda: gymnasium.make(task, **keywords)] * 7), **amount)
    for key in ("obs", "act", "obs_next", "rew", "terminated", "truncated"):
        assert_matches(ours[key], theirs[key], path=key)
    assert_matches(ours.info.distance_penalty, theirs.info.distance_penalty)
    assert ours.terminated.any()
    assert ours.truncated.any()
