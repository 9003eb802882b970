"""The libraries that take the vector env as it is: skrl, TorchRL, and scripts in CleanRL's pattern."""

import numpy as np
import pytest
import torch
from libraries.recipes import COUNT, LIMIT, TASK, assert_final_observations, run, trained
from numpy.testing import assert_allclose
from torchrl.envs import GymWrapper

import phyz_env
from phyz_env.wrappers import NormalizeReward
from scripts.bench import adapters as adapter_bench
from scripts.bench.command import main as bench

pytestmark = pytest.mark.libraries

SHORT_EPISODES = '"Hopper-v5", 64', f'"{TASK}", {COUNT}, max_episode_steps={LIMIT}'
NO_EXIT_HOOK = '"headless": True', '"headless": True, "close_environment_at_exit": False'  # It logs to a closed stream.


def test_the_skrl_recipe_trains():
    assert trained(run, "skrl", NO_EXIT_HOOK).memory.get_tensor_by_name("terminated").any()


def test_skrl_bootstraps_from_the_final_observation():
    recipe = run("skrl", SHORT_EPISODES, NO_EXIT_HOOK, ('"timesteps": 64', f'"timesteps": {LIMIT + 1}'))
    names = ("observations", "actions", "rewards", "terminated", "truncated")
    observations, actions, rewards, terminated, truncated = map(recipe.memory.get_tensor_by_name, names)
    assert truncated[: LIMIT + 1, :, 0].T.tolist() == [[False, False, True, False]] * COUNT
    assert not terminated[: LIMIT + 1].any()
    assert_final_observations(observations[LIMIT], observations[0], actions[:LIMIT].transpose(0, 1))

    plain = phyz_env.make_vec(TASK, COUNT)
    plain.reset(seed=recipe.envs.np_random_seed)
    earned = [plain.step(action)[1] for action in actions[:LIMIT].cpu().numpy()][-1]
    values = recipe.models["value"].act({"observations": observations[LIMIT]}, role="value")[0].detach()
    assert_allclose(rewards[LIMIT - 1, :, 0].cpu() - 0.99 * values[:, 0].cpu(), earned, atol=1e-5)


def test_the_torchrl_recipe_trains():
    batch = trained(run, "TorchRL").batch
    assert batch.shape == (64, 32)
    assert batch["next", "terminated"].any()


@pytest.mark.parametrize("wrapped", [False, True])
@pytest.mark.parametrize("mode", ["Disabled", "SameStep"])
def test_torchrl_gets_a_time_limit_as_a_truncation_with_the_final_observation(mode, wrapped):
    inner = phyz_env.make_vec(TASK, COUNT, autoreset_mode=mode, max_episode_steps=LIMIT)
    envs = GymWrapper(NormalizeReward(inner) if wrapped else inner)
    envs.set_seed(0)
    torch.manual_seed(0)
    batch = envs.rollout(2 * LIMIT, break_when_any_done=False)
    assert batch["next", "truncated"][..., 0].tolist() == [[False, False, True] * 2] * COUNT
    assert not batch["next", "terminated"].any()
    for episode in (batch[:, :LIMIT], batch[:, LIMIT:]):
        assert_final_observations(
            episode["next", "observation"][:, -1], episode["observation"][:, 0], episode["action"]
        )


def policy_gradient(envs):
    """Calls the env and reads its infos as CleanRL's PPO does. Gives the logged returns and lengths."""
    torch.manual_seed(0)
    actor = torch.nn.Linear(*envs.single_observation_space.shape, *envs.single_action_space.shape)
    optimizer, logged = torch.optim.Adam(actor.parameters()), []
    observations = torch.Tensor(envs.reset(seed=0)[0])
    for _ in range(3):
        steps = []
        for _ in range(16):
            actions = torch.distributions.Normal(actor(observations), 1).sample()
            following, rewards, terminations, truncations, infos = envs.step(actions.cpu().numpy())
            steps.append((observations, actions, torch.tensor(rewards), torch.Tensor(terminations | truncations)))
            observations = torch.Tensor(following)
            if "final_info" in infos:
                episode, ended = infos["final_info"]["episode"], infos["final_info"]["_episode"]
                logged += zip(episode["r"][ended], episode["l"][ended], strict=True)
        seen, taken, returns, dones = map(torch.stack, zip(*steps, strict=True))
        for step in reversed(range(15)):
            returns[step] += 0.99 * (1 - dones[step]) * returns[step + 1]
        log_probs = torch.distributions.Normal(actor(seen), 1).log_prob(taken).sum(-1)
        optimizer.zero_grad()
        (-(returns - returns.mean()) * log_probs).mean().backward()
        optimizer.step()
    return np.array(logged)


def test_the_cleanrl_recipe_trains_and_logs_the_tasks_own_returns():
    returns, lengths = trained(policy_gradient, run("CleanRL").envs).T
    assert len(returns) > 32
    assert 0.3 < returns.sum() / lengths.sum() < 1.5  # A hopper earns about 1 a step for staying up.


def test_cleanrl_gets_a_time_limit_as_a_truncation_with_the_normalised_final_observation():
    envs = run("CleanRL", SHORT_EPISODES).envs

    def raw(observations):
        return np.stack(observations) * np.sqrt(envs.env.obs_rms.var + 1e-8) + envs.env.obs_rms.mean

    starts = raw(envs.reset(seed=0)[0])
    actions = np.random.default_rng(0).uniform(-1, 1, (LIMIT, COUNT, 3))
    _, _, terminated, truncated, infos = [envs.step(action) for action in actions][-1]
    assert truncated.all()
    assert not terminated.any()
    assert_final_observations(raw(infos["final_obs"]), starts, actions.swapaxes(0, 1))


def test_the_benchmark_measures_every_case(capsys):
    bench(["adapters", TASK, "--num-envs", "8", "--seconds", "0"])
    out = capsys.readouterr().out
    assert all(f"| {case.name} | {case.mode} |" in out for case in adapter_bench.CASES)
