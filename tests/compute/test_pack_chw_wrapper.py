"""`PackCHW` in lockstep with Gymnasium's own vector env, whose sub-environments normalise in numpy."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict
from gymnasium.vector import AutoresetMode, SyncVectorEnv, VectorWrapper
from gymnasium.wrappers import TransformObservation

from phyz_env.compute import Device, PackCHW, Tensor, default_device

WORLDS = 4
ACTIONS = np.zeros(WORLDS, int)


class Noise(gym.Env):
    """Random frames, in episodes of a given length that end by termination if it is odd."""

    action_space = gym.spaces.Discrete(2)

    def __init__(self, space, length):
        self.observation_space, self.length = space, length

    def frame(self):
        return self.np_random.integers(0, 256, self.observation_space.shape, np.uint8)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.age = 0
        return self.frame(), {"age": 0}

    def step(self, action):
        self.age += 1
        over, odd = self.age == self.length, self.length % 2 == 1
        return self.frame(), float(self.age), over and odd, over and not odd, {"age": self.age}


def screen(*shape):
    return Box(0, 255, shape, np.uint8)


def vector(space, mode=AutoresetMode.SAME_STEP, wrap=lambda env: env):
    makers = [lambda length=length: wrap(Noise(space, length)) for length in (2, 2, 3, 5)]
    return SyncVectorEnv(makers, autoreset_mode=mode)


def assert_close(ours, theirs):
    assert ours.dtype == np.float32
    assert ours.shape == theirs.shape
    np.testing.assert_allclose(ours, theirs, rtol=0, atol=1e-6)


@pytest.mark.parametrize("mode", AutoresetMode)
@pytest.mark.parametrize(("shape", "kept"), [((5, 7, 3), 3), ((4, 6, 4), 3), ((5, 3), 1)], ids=str)
def test_lockstep(mode, shape, kept):
    mean, std = np.array([0.2, 0.5, 0.7])[:kept], np.array([1.5, -2, 3])[:kept]

    def normalise(frame):
        return ((np.atleast_3d(frame)[..., :kept] / 255 - mean) / std).transpose(2, 0, 1)

    wide = Box(-9, 9, (kept, *shape[:2]), np.float64)
    oracle = vector(screen(*shape), mode, lambda env: TransformObservation(env, normalise, wide))
    env = PackCHW(vector(screen(*shape), mode), mean=mean, std=std, channels=kept)
    assert env.metadata["autoreset_mode"] == mode
    assert_close(env.reset(seed=3)[0], oracle.reset(seed=3)[0])
    finals = 0
    for _ in range(7):
        (obs, *rest, info), (expected, *their_rest, their_info) = env.step(ACTIONS), oracle.step(ACTIONS)
        assert_close(obs, expected)
        assert obs in env.observation_space
        np.testing.assert_equal(rest, their_rest)
        for ours, theirs in zip(info.pop("final_obs", []), their_info.pop("final_obs", []), strict=True):
            if theirs is None:
                assert ours is None
            else:
                assert_close(ours, theirs)
                assert ours in env.single_observation_space
                finals += 1
        np.testing.assert_equal(info, their_info)
        ended = rest[1] | rest[2]
        if mode == AutoresetMode.DISABLED and ended.any():
            assert_close(*(each.reset(options={"reset_mask": ended})[0] for each in (env, oracle)))
    assert finals == (9 if mode == AutoresetMode.SAME_STEP else 0)


def test_the_bounds_follow_the_wrapped_ones_and_swap_under_a_negative_std():
    low = np.broadcast_to(np.uint8([0, 10]), (3, 5, 2))
    env = PackCHW(vector(Box(low, low + 100, dtype=np.uint8)), scale=1, mean=10, std=[2, -4])
    ones = np.ones((2, 3, 5), np.float32)
    expected = Box(ones * np.float32([[[-5]], [[-25]]]), ones * np.float32([[[45]], [[0]]]))
    assert env.single_observation_space == expected
    assert env.observation_space == gym.vector.utils.batch_space(expected, WORLDS)
    assert env.env.single_observation_space.dtype == np.uint8


def test_black_and_white_lie_exactly_on_the_bounds(monkeypatch):
    env = PackCHW(vector(screen(4, 4, 3)), mean=[0.485, 0.456, 0.406], std=[0.229, 0.224, 0.225])
    for level, bound in ((0, env.observation_space.low), (255, env.observation_space.high)):
        monkeypatch.setattr(Noise, "frame", lambda self, level=level: np.full((4, 4, 3), level, np.uint8))
        np.testing.assert_array_equal(env.reset()[0], bound)


class Replay(VectorWrapper):
    """Gives the same frames and the same info dictionary at every step."""

    def __init__(self, frames, final):
        super().__init__(vector(screen(*frames.shape[1:])))
        self.frames, self.info = frames, {"final_obs": final}

    def step(self, actions):
        return self.frames, None, None, None, self.info


FRAMES = np.arange(WORLDS * 6, dtype=np.uint8).reshape(WORLDS, 2, 3)


@pytest.mark.parametrize("ended", [[], [2]])
def test_the_wrapped_info_is_left_alone(ended):
    final = np.full(WORLDS, None)
    for world in ended:
        final[world] = FRAMES[world]
    inner = Replay(FRAMES, final)
    packed = PackCHW(inner).step(ACTIONS)[4]["final_obs"]
    assert [world for world in range(WORLDS) if packed[world] is not None] == ended
    assert packed is not final
    assert inner.info["final_obs"] is final
    assert all(final[world].dtype == np.uint8 for world in ended)


def test_final_obs_with_a_frame_for_every_world():
    info = PackCHW(Replay(FRAMES, FRAMES[::-1]), scale=1).step(ACTIONS)[4]
    assert_close(info["final_obs"], FRAMES[::-1, None])


def test_tensors_stay_on_the_environments_gpu():
    device = Device()
    inner = Replay(device.tensor(FRAMES), device.tensor(FRAMES + 1))
    inner.unwrapped.gpu = device
    env = PackCHW(inner, scale=1)
    with device.track() as receipt:
        obs, *_, info = env.step(ACTIONS)
    receipt.assert_resident()
    assert isinstance(obs, Tensor)
    assert_close(obs.numpy(), FRAMES[:, None])
    assert_close(info["final_obs"].numpy(), FRAMES[:, None] + 1)

    inner.frames, inner.info = FRAMES, {}
    with default_device().track() as receipt:
        PackCHW(inner, device=default_device()).step(ACTIONS)
    assert "pack_chw" in receipt.stages
    device.close()


def test_parameters_are_copied():
    mean = [0.0]
    env = PackCHW(Replay(FRAMES, FRAMES), scale=1, mean=mean)
    mean[0] = 9.0
    assert_close(env.step(ACTIONS)[0], FRAMES[:, None])


@pytest.mark.parametrize(
    ("space", "options", "error", "message"),
    [
        (Box(0, 1, (4, 4, 3)), {}, TypeError, "Box of uint8, got .*float32"),
        (Dict(pixels=screen(4, 4, 3)), {}, TypeError, "Box of uint8, got Dict"),
        (screen(128), {}, ValueError, r"got \(128,\)"),
        (screen(2, 8, 8, 3), {}, ValueError, r"got \(2, 8, 8, 3\)"),
        (screen(3, 8, 8), {}, ValueError, "channel-first"),
        (screen(8, 8, 3), {"std": 0}, ValueError, "std"),
        (screen(8, 8), {"channels": 3}, ValueError, "channels"),
    ],
)
def test_mistakes_are_refused_at_construction(space, options, error, message):
    inner = vector(space)
    with pytest.raises(error, match=message):
        PackCHW(inner, **options)
