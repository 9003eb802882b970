"""`rollout` against `step`, a float64 policy and scipy's normal distribution."""

import itertools

import numpy as np
import pytest
import torch
from gymnasium import error
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import phyz_env
from phyz_env.compute import MLP, Device, DeviceMismatchError, LimitError, ReleasedError, default_device

MODES = ["NextStep", "SameStep"]
ARRAYS = ("observations", "actions", "log_probs", "rewards", "terminated", "truncated", "ignored")


def make(count=67, task="InvertedPendulum-v5", **keywords):
    """Under the policies here, some of these worlds fall and some run out of time."""
    envs = phyz_env.make_vec(task, count, **{"max_episode_steps": 6} | keywords)
    envs.reset(seed=3)
    return envs


def parameters(*sizes, seed=0):
    rng = np.random.default_rng(seed)
    weights = [rng.standard_normal((m, n), np.float32) / n for n, m in itertools.pairwise(sizes)]
    return weights, [rng.standard_normal(size, np.float32) / 8 for size in sizes[1:]]


def policy_for(envs):
    sizes = envs.single_observation_space.shape[0], 16, envs.single_action_space.shape[0]
    return MLP(*parameters(*sizes), device=envs.gpu)


def forward(policy, x):
    x = x.astype(np.float64)
    for i, (weight, bias) in enumerate(zip(policy.weights, policy.biases, strict=True)):
        x = (np.tanh(x) if i else x) @ weight.numpy().T + bias.numpy()
    return x


def assert_replays(result, envs):
    """Steps `envs` with the rollout's actions, and expects the rollout's bits."""
    same_step = envs.autoreset_mode.value == "SameStep"
    observations, ended, finals = envs.resident.observations.numpy(), np.zeros(envs.num_envs, bool), []
    for t, actions in enumerate(result.actions):
        assert_array_equal(result.observations[t], observations)
        assert_array_equal(result.ignored[t], ended & (not same_step))
        observations, rewards, terminated, truncated, info = envs.step(actions)
        for got, expected in zip(
            (result.rewards, result.terminated, result.truncated), (rewards, terminated, truncated), strict=True
        ):
            assert_array_equal(got[t], expected, strict=True)
        for flag in ("diverged", "contact_overflow"):
            assert_array_equal(getattr(result, flag)[t], info.get(flag, False))
        ended = terminated | truncated
        finals += [(info["final_obs"] if same_step else observations)[world] for world in np.flatnonzero(ended)]
    assert_array_equal(result.last_observations, observations, strict=True)
    assert_array_equal(result.final_observations, np.reshape(finals, (-1, observations.shape[1])))
    assert result.observations.dtype == result.final_observations.dtype == observations.dtype


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(("count", "dtype"), [(3, np.float64), (67, np.float32)])
def test_replaying_the_actions_through_step(mode, count, dtype):
    envs, twin = (make(count, autoreset_mode=mode, dtype=dtype) for _ in range(2))
    result = envs.rollout(policy_for(envs), 41, action_std=1.0, seed=0)
    assert result.terminated.any()
    assert result.truncated.any()
    assert_replays(result, twin)
    for ours, theirs in zip(envs.step(result.actions[0])[:4], twin.step(result.actions[0])[:4], strict=True):
        assert_array_equal(ours, theirs)


@pytest.mark.loop_cap
@pytest.mark.xdist_group("Hopper-v5")
@pytest.mark.parametrize("mode", MODES)
def test_replaying_a_task_with_contacts(mode):
    envs, twin = (make(9, "Hopper-v5", autoreset_mode=mode, max_episode_steps=25) for _ in range(2))
    result = envs.rollout(policy_for(envs), 60, action_std=[0.5, 1.0, 2.0], seed=0)
    assert abs(result.actions).max() > 1  # They are recorded as sampled, beyond the action space.
    assert_replays(result, twin)


@pytest.mark.parametrize("mode", MODES)
def test_episodes_that_end_on_the_last_step(mode):
    envs, twin = (make(5, autoreset_mode=mode, max_episode_steps=2) for _ in range(2))
    result = envs.rollout(policy_for(envs), 2)
    assert result.truncated[-1].all()
    assert_replays(result, twin)
    assert envs.rollout(policy_for(envs), 1).ignored.tolist() == [[mode == "NextStep"] * 5]


@pytest.mark.parametrize("mode", MODES)
def test_short_rollouts_join_into_a_long_one(mode):
    envs, twin = (make(autoreset_mode=mode) for _ in range(2))
    policy = policy_for(envs)
    whole = twin.rollout(policy, 17, action_std=1.0, seed=5)
    parts = [
        envs.rollout(policy, n, action_std=1.0, seed=seed) for n, seed in [(6, 5), (6, None), (0, None), (5, None)]
    ]
    for name in (*ARRAYS, "final_observations"):
        assert_array_equal(np.concatenate([getattr(part, name) for part in parts]), getattr(whole, name), strict=True)
    assert_array_equal(parts[2].last_observations, whole.observations[12])
    assert parts[2].receipt.submits == 0


@pytest.mark.parametrize("clip", [None, np.inf, 0.75])
@pytest.mark.parametrize("per_entry", [False, True])
def test_the_policy_sees_normalised_observations(clip, per_entry):
    envs = make()
    policy = policy_for(envs)
    mean, std = (np.array([0.1, -0.2, 0.3, 0.0]), np.array([0.5, 0.1, 2.0, 3.0])) if per_entry else (0.25, 0.2)
    result = envs.rollout(policy, 9, observation_mean=mean, observation_std=std, observation_clip=clip)
    inputs = (result.observations - mean) / std
    assert abs(inputs).max() > 1
    expected = forward(policy, np.clip(inputs, -(clip or np.inf), clip))
    assert_allclose(result.actions, expected, rtol=1e-4, atol=1e-5)
    assert not result.log_probs.any()


def test_the_noise_is_independent_and_normal_and_has_these_log_probs():
    envs, std = make(1024, "Reacher-v5"), np.array([0.1, 2.0])
    policy = policy_for(envs)
    result = envs.rollout(policy, 50, action_std=std, seed=0)
    mean = forward(policy, result.observations)
    assert_allclose(result.log_probs, stats.norm.logpdf(result.actions, mean, std).sum(-1), rtol=1e-4, atol=1e-4)
    z = (result.actions - mean) / std
    assert stats.kstest(z.ravel(), "norm").pvalue > 1e-3
    assert stats.binomtest(int((abs(z) > 3).sum()), z.size, 2 * stats.norm.sf(3)).pvalue > 1e-3
    for a, b in [(z[1:], z[:-1]), (z[:, 1:], z[:, :-1]), (z[..., 0], z[..., 1])]:
        for power in (1, 2):
            assert abs(np.corrcoef(a.ravel() ** power, b.ravel() ** power)[0, 1]) < 4 / a.size**0.5


def test_a_seed_fixes_each_worlds_noise_whatever_their_number():
    def actions(count, seed):
        envs = make(count)
        return envs.rollout(policy_for(envs), 8, action_std=1.0, seed=seed).actions

    assert_array_equal(actions(1, 7), actions(67, 7)[:, :1])
    for first, second in [(7, 8), (7, 7 + 2**64), (None, None)]:
        assert (actions(2, first) != actions(2, second)).all()


def test_a_snapshot_and_a_seed_repeat_a_rollout():
    envs = make()
    policy, snapshot = policy_for(envs), envs.world_state.snapshot()
    first = envs.rollout(policy, 15, action_std=1.0, seed=1)
    envs.world_state.restore(snapshot)
    second = envs.rollout(policy, 15, action_std=1.0, seed=1)
    for name in ARRAYS:
        assert_array_equal(getattr(first, name), getattr(second, name))


@pytest.mark.parametrize("mode", MODES)
def test_nothing_crosses_the_bus_until_the_one_download(mode):
    envs, outer = make(autoreset_mode=mode), []
    policy = policy_for(envs)
    for steps in (10, 20):
        envs.rollout(policy, steps)
        with envs.gpu.track() as receipt:
            result = envs.rollout(policy, steps, action_std=1.0)
        result.receipt.assert_resident()
        assert result.receipt.uniforms == 0
        assert result.receipt.stages.count("sample") == steps
        assert receipt.submits == result.receipt.submits + 1
        outer.append(receipt)
    assert outer[0].uploaded == outer[1].uploaded < 100


def test_new_weights_need_no_compile_and_no_memory():
    envs = make()
    torch.manual_seed(0)
    old, new = (torch.nn.Sequential(torch.nn.Linear(4, 8), torch.nn.ReLU(), torch.nn.Linear(8, 1)) for _ in range(2))
    policy = MLP.from_state_dict(old.state_dict(), "relu")
    results = [envs.rollout(policy, 5)]
    before = envs.gpu.pipelines.stats().misses, envs.gpu.pool.stats().misses
    policy.load_state_dict(new.state_dict())
    results.append(envs.rollout(policy, 5))
    assert (envs.gpu.pipelines.stats().misses, envs.gpu.pool.stats().misses) == before
    for net, result in zip((old, new), results, strict=True):
        expected = net.double()(torch.from_numpy(result.observations).double()).detach().numpy()
        assert_allclose(result.actions, expected, rtol=1e-4, atol=1e-5)


def test_policies_may_take_turns_and_results_are_the_callers():
    envs = make()
    policies = [policy_for(envs), MLP(*parameters(4, 1, seed=1))] * 2
    with envs.gpu.arena():
        results = [envs.rollout(policies[0], 3, action_std=1.0)]
    results += [envs.rollout(policy, 3) for policy in policies]
    envs.close()
    for policy, result in zip(policies, results[1:], strict=True):
        assert_allclose(result.actions, forward(policy, result.observations), rtol=1e-4, atol=1e-5)
        assert all(getattr(result, name).flags.writeable for name in ARRAYS)


@pytest.mark.parametrize("mode", MODES)
def test_a_diverged_world_is_marked_and_starts_again(mode):
    envs, twin = (make(3, autoreset_mode=mode) for _ in range(2))
    for each in (envs, twin):
        each.world_state.upload(v=[1e30, 1e30], worlds=[1])
    result = envs.rollout(policy_for(envs), 4)
    assert np.argwhere(result.diverged).tolist() == [[0, 1]]
    assert result.terminated[0, 1]
    assert all(np.isfinite(getattr(result, name)).all() for name in (*ARRAYS, "final_observations"))
    assert_replays(result, twin)


def test_a_model_without_actuators_that_overflows_its_contacts(tmp_path):
    path = tmp_path / "log.xml"
    path.write_text(
        '<mujoco><worldbody><geom type="plane" size="1 1 1"/><body pos="0 0 0.09"><joint type="slide"/>'
        '<geom type="capsule" size="0.1" fromto="-1 0 0 1 0 0"/></body></worldbody></mujoco>'
    )
    envs = phyz_env.PhyzVectorEnv(path, 2, max_contacts=1)
    envs.reset(seed=0)
    with pytest.warns(RuntimeWarning, match="max_contacts"):
        result = envs.rollout(policy_for(envs), 3, action_std=1.0)
    assert result.actions.shape == (3, 2, 0)
    assert result.contact_overflow.all()
    assert not result.log_probs.any()


@pytest.mark.parametrize(
    ("arguments", "kind", "message"),
    [
        ({"steps": -1}, ValueError, "steps .* got -1"),
        ({"steps": 2.0}, TypeError, "steps .* got 2.0"),
        ({"steps": 10**18}, LimitError, r"at most \d+ fit"),
        ({"policy": np.tanh}, TypeError, "MLP, got ufunc"),
        ({"action_std": 0.0}, ValueError, "action_std must be positive"),
        ({"action_std": np.nan}, ValueError, "action_std .* nan"),
        ({"action_std": [1.0, 1.0]}, ValueError, r"action_std .* got shape \(2,\)"),
        ({"action_std": "wide"}, TypeError, "action_std must hold real numbers"),
        ({"observation_mean": [0, 0, 1e39, 0]}, ValueError, "observation_mean .* entry 2 is inf"),
        ({"observation_mean": np.zeros((4, 1))}, ValueError, r"observation_mean .* got shape \(4, 1\)"),
        ({"observation_std": [1, -1, 1, 1]}, ValueError, "observation_std .* entry 1 is -1"),
        ({"observation_std": 1e-42}, ValueError, "observation_std must be positive"),
        ({"observation_clip": 0}, ValueError, "observation_clip .* got 0"),
        ({"observation_clip": np.nan}, ValueError, "observation_clip .* got nan"),
        ({"observation_clip": np.ones(4)}, ValueError, "observation_clip must be one"),
        ({"seed": -1}, ValueError, "seed .* got -1"),
    ],
)
def test_a_refused_call_changes_neither_the_worlds_nor_the_noise(arguments, kind, message):
    envs, twin = make(2), make(2)
    policy = policy_for(envs)
    for each in (envs, twin):
        each.rollout(policy, 2, action_std=1.0, seed=0)
    with pytest.raises(kind, match=message):
        envs.rollout(**{"policy": policy, "steps": 2, "seed": 9} | arguments)
    assert_array_equal(*(each.rollout(policy, 2, action_std=1.0).actions for each in (envs, twin)))


def test_refused_policies_and_tensors():
    envs = make(2)
    for sizes in [(5, 1), (4, 2)]:
        with pytest.raises(ValueError, match=rf"4 observations to 1 actions.*\({sizes[0]}, {sizes[1]}\)"):
            envs.rollout(MLP(*parameters(*sizes)), 1)
    with pytest.raises(DeviceMismatchError, match="policy"):
        envs.rollout(MLP(*parameters(4, 1), device=Device.from_wgpu(default_device()._wgpu)), 1)
    policy = policy_for(envs)
    with pytest.raises(TypeError, match=r"action_std .* Tensor"):
        envs.rollout(policy, 1, action_std=envs.gpu.tensor([1.0]))
    envs.rollout(policy, 1)
    policy.weights[1].release()
    with pytest.raises(ReleasedError, match=r"weights\[1\]"):
        envs.rollout(policy, 1)


def test_the_longest_rollout_that_is_said_to_fit_does():
    device = Device.from_wgpu(default_device()._wgpu)
    envs = make(gpu=device)
    policy = policy_for(envs)
    device.limits["max-buffer-size"] = 1 << 16
    with pytest.raises(LimitError, match="max-buffer-size") as refusal:
        envs.rollout(policy, 1000)
    most = int(str(refusal.value).split()[-2])
    with device.track() as receipt:
        envs.rollout(policy, most)
    assert 1 << 15 < receipt.downloaded <= 1 << 16


def test_closing_frees_the_records():
    device = Device.from_wgpu(default_device()._wgpu)
    policy = MLP(*parameters(4, 16, 1), device=device)
    before = device.memory.live
    envs = make(gpu=device)
    envs.rollout(policy, 5)
    envs.close()
    assert device.memory.live == before


def test_calls_out_of_order():
    envs = phyz_env.make_vec("InvertedPendulum-v5", 2)
    policy = policy_for(envs)
    with pytest.raises(error.ResetNeeded, match="rollout"):
        envs.rollout(policy, 1)
    envs.reset(seed=0)
    envs.step_async(np.zeros((2, 1)))
    with pytest.raises(error.AlreadyPendingCallError, match="rollout"):
        envs.rollout(policy, 1)
    envs.close()
    with pytest.raises(error.ClosedEnvironmentError, match="rollout"):
        envs.rollout(policy, 1)
    with pytest.raises(ValueError, match="autoreset_mode"):
        make(autoreset_mode="Disabled").rollout(policy, 1)
