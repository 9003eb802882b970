"""Dict observations hold what the same task gives as a Box, wherever observations go."""

from dataclasses import replace

import numpy as np
import pytest
from env.split_task import Split, both, joined
from gymnasium.utils.env_checker import check_env
from gymnasium.vector.utils import batch_space
from numpy.testing import assert_allclose, assert_array_equal

import phyz_env
from phyz_env._env import sizing
from phyz_env._observations import each
from phyz_env.compute import MLP
from phyz_env.wrappers import NormalizeObservation, ToTorch

ACTIONS = np.random.default_rng(0).uniform(-3, 3, (9, 5, 1)).astype(np.float32)
MASKS = np.arange(45).reshape(9, 5) % 3 > 0


def assert_same_steps(split, flat, masks, **tolerance):
    assert_allclose(joined(split.reset(seed=0)[0]), flat.reset(seed=0)[0], **tolerance)
    finals = 0
    for action, mask in zip(ACTIONS, masks, strict=True):
        (ours, *rest, info), (expected, *others, expected_info) = (x.step(action, mask=mask) for x in (split, flat))
        assert ours in split.observation_space
        assert_allclose(joined(ours), expected, strict=True, **tolerance)
        np.testing.assert_equal(rest, others)
        assert info.keys() == expected_info.keys()
        for world in np.flatnonzero(info.get("_final_obs", [])):
            assert_allclose(joined(info["final_obs"][world]), expected_info["final_obs"][world], **tolerance)
            finals += 1
    return finals


@pytest.mark.parametrize("masks", [[None] * 9, MASKS])
@pytest.mark.parametrize(("mode", "dtype"), [("NextStep", np.float32), ("SameStep", np.float64)])
def test_steps(mode, dtype, masks):
    split, flat = both(autoreset_mode=mode, dtype=dtype)
    assert split.observation_space == batch_space(split.single_observation_space, 5)
    assert bool(assert_same_steps(split, flat, masks, rtol=0)) == (mode == "SameStep")
    assert_array_equal(
        joined(each(lambda x: x.numpy(), split.resident.observations)), flat.resident.observations.numpy()
    )


def test_a_download_in_parts(monkeypatch):
    monkeypatch.setattr(sizing, "worlds_per_download", lambda *_: 256)
    split, flat = both(600)
    split.reset(seed=0), flat.reset(seed=0)
    assert_array_equal(joined(split.step(np.ones((600, 1)))[0]), flat.step(np.ones((600, 1)))[0])


@pytest.mark.filterwarnings("ignore:.*WARN")
def test_the_single_env_passes_gymnasiums_check():
    check_env(phyz_env.PhyzEnv(task=Split), skip_render_check=True)


@pytest.mark.parametrize("mode", ["NextStep", "SameStep"])
def test_a_rollout_acts_on_one_entry_and_records_all(mode, tmp_path):
    split, flat = both(autoreset_mode=mode)
    phyz_env.Policy([[[0.5, 2.0, 0.25]]], [[0.1]], observation_key="pose").save(tmp_path / "policy.npz")
    policy = phyz_env.Policy.load(tmp_path / "policy.npz")
    first, _ = split.reset(seed=0)
    flat.reset(seed=0)
    ours, expected = split.rollout(policy, 9), flat.rollout(phyz_env.Policy([[[0.5, 2.0, 0.25, 0.0]]], [[0.1]]), 9)
    for name in ("observations", "final_observations", "last_observations"):
        assert_allclose(joined(getattr(ours, name)), getattr(expected, name), atol=1e-6, strict=True)
    assert_allclose(ours.actions[0], policy(first), atol=1e-6)
    fall = split.rollout(MLP([np.ones((1, 1))], [np.zeros(1)], device=split.gpu), 2, observation_key="fall")
    assert_array_equal(fall.actions, fall.observations["fall"])

    with pytest.raises(ValueError, match="observation_key must be one of 'pose', 'fall', got None"):
        split.rollout(replace(policy, observation_key=None), 2)
    with pytest.raises(ValueError, match="reads the observation 'pose', not 'fall'"):
        split.rollout(policy, 2, observation_key="fall")
    with pytest.raises(ValueError, match="not a dict"):
        flat.rollout(policy, 2)


def test_each_entry_is_normalised_by_itself(tmp_path):
    split, flat = map(NormalizeObservation, both(autoreset_mode="SameStep"))
    assert assert_same_steps(split, flat, MASKS, atol=1e-5)
    split.save(tmp_path / "statistics.npz")
    other = NormalizeObservation(split.env)
    other.load(tmp_path / "statistics.npz")
    assert_allclose(joined(each(lambda one: one.var, other.obs_rms)), flat.obs_rms.var, rtol=1e-5)
    with pytest.raises(ValueError, match="no numbers named 'mean'"):
        flat.load(tmp_path / "statistics.npz")


def test_entries_become_tensors():
    split, flat = map(ToTorch, both(autoreset_mode="SameStep", max_episode_steps=1))
    assert_array_equal(joined(split.reset(seed=0)[0]), flat.reset(seed=0)[0])
    (ours, *_, info), (expected, *_, expected_info) = split.step(ACTIONS[0]), flat.step(ACTIONS[0])
    assert type(ours["pose"]) is type(info["final_obs"]["fall"]) is type(expected)
    assert_array_equal(joined(ours), expected)
    assert_array_equal(joined(info["final_obs"]), expected_info["final_obs"])
