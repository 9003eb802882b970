"""Random sequences of steps, resets, masks and uploads, beside Gymnasium's `SyncVectorEnv`."""

import gymnasium
import numpy as np
import pytest
from env.lockstep import START_ERROR, assert_matches, every_mode
from gymnasium.vector import AutoresetMode
from hypothesis import given, settings
from hypothesis import strategies as st

import phyz_env

COUNT, LIMIT = 3, 4  # Short episodes keep the two simulators from drifting apart.

masks = st.none() | st.lists(st.booleans(), min_size=COUNT, max_size=COUNT).filter(any).map(np.array)
calls = st.tuples(st.sampled_from(["step"] * 5 + ["reset", "seed", "upload"]), masks, st.integers(0, 2**32))


def of_world(info, world):
    """The info that a vector env of only that world would give."""
    own = {}
    for key in (key for key in info if not key.startswith("_") and info["_" + key][world]):
        own[key] = of_world(info[key], world) if isinstance(info[key], dict) else info[key][world : world + 1]
        own["_" + key] = np.ones(1, bool)
    return own


class Twins:
    """`SyncVectorEnv` cannot step some of its worlds, so each world has one of its own."""

    def __init__(self, task, mode):
        self.mode = mode
        self.ours = phyz_env.make_vec(task, COUNT, autoreset_mode=mode, max_episode_steps=LIMIT, dtype=np.float64)
        keywords = {"vector_kwargs": {"autoreset_mode": mode}, "max_episode_steps": LIMIT}
        self.theirs = [gymnasium.make_vec(task, 1, "sync", **keywords) for _ in range(COUNT)]
        self.latest = np.zeros(self.ours.observation_space.shape)

    def seed(self, mask, number):
        self._reset(mask, number)

    def reset(self, mask, _):
        self._reset(mask, None)

    def step(self, mask, number):
        actions = np.random.default_rng(number).uniform(-1, 1, self.ours.action_space.shape).astype(np.float32)
        *arrays, info = self.ours.step(actions, mask=mask)
        for k, envs in self._chosen(mask):
            assert_matches((*(x[k : k + 1] for x in arrays), of_world(info, k)), envs.step(actions[k : k + 1]))
        if mask is not None:
            assert not any(x[~mask].any() for x in arrays[1:])
        self._check_others(mask, arrays[0], info)
        if self.mode == AutoresetMode.DISABLED and (ended := arrays[2] | arrays[3]).any():
            self._reset(ended, None)

    def upload(self, mask, number):
        rng, env = np.random.default_rng(number), self.theirs[0].envs[0].unwrapped
        states = []
        for _, envs in self._chosen(mask):
            q, v = (np.float32(x + rng.uniform(-0.15, 0.15, len(x))) for x in (env.init_qpos, env.init_qvel))
            envs.envs[0].unwrapped.set_state(q, v)
            states.append((q, v))
        self.ours.world_state.upload(*map(np.array, zip(*states, strict=True)), worlds=mask)
        observations = self.ours.resident.observations.numpy().astype(np.float64)
        for k, envs in self._chosen(mask):
            env = envs.envs[0].unwrapped
            env.data.cfrc_ext = 0  # `set_state` leaves those of the last step.
            assert_matches(observations[k : k + 1], env._get_obs()[None], 10 * START_ERROR)
        self._check_others(mask, observations, {})

    def _reset(self, mask, seed):
        observations, info = self.ours.reset(seed=seed, options=None if mask is None else {"reset_mask": mask})
        for k, envs in self._chosen(mask):
            expected = envs.reset(seed=None if seed is None else seed + k)
            assert_matches((observations[k : k + 1], of_world(info, k)), expected, 10 * START_ERROR)
        self._check_others(mask, observations, info)

    def _chosen(self, mask):
        return [(k, envs) for k, envs in enumerate(self.theirs) if mask is None or mask[k]]

    def _check_others(self, mask, observations, info):
        for k in [] if mask is None else np.flatnonzero(~mask):
            assert observations[k].tobytes() == self.latest[k].tobytes()
            assert of_world(info, k) == {}
        self.latest = observations


@every_mode
@pytest.mark.parametrize(
    "task",
    [pytest.param(task, marks=pytest.mark.xdist_group(task)) for task in ("Ant-v5", "Hopper-v5", "Reacher-v5")],
)
def test_any_sequence_of_calls_gives_gymnasiums_results(task, mode):
    twins = Twins(task, mode)

    @settings(max_examples=25, derandomize=True, database=None, deadline=None)
    @given(st.lists(calls, min_size=8, max_size=24))
    def run(sequence):
        twins.seed(None, 0)
        for name, mask, number in sequence:
            getattr(twins, name)(mask, number)

    run()
