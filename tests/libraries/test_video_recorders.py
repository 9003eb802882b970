"""Gymnasium's and Stable-Baselines3's recorders, which need MoviePy, and SB3's policies on frames."""

from pathlib import Path

import gymnasium
import imageio.v2 as imageio
import numpy as np
import pytest
from stable_baselines3 import PPO
from stable_baselines3.common.torch_layers import NatureCNN
from stable_baselines3.common.vec_env import VecMonitor, VecVideoRecorder

import phyz_env
from phyz_env.adapters.sb3 import SB3VecEnv

pytestmark = pytest.mark.libraries

TASK = "InvertedPendulum-v5"
VIEW = {"render_mode": "rgb_array", "width": 48, "height": 32}


def assert_recorded(shape):
    (path,) = Path("videos").glob("*.mp4")
    with imageio.get_reader(path) as reader:
        frames = np.array(list(reader.iter_data()), int)
        assert reader.get_meta_data()["fps"] == 25
    assert frames.shape[1:] == (*shape, 3)
    # Every world's cart has moved. The pole falls in the third step, whose frame may show the next episode's start.
    change = abs(frames[2] - frames[0]).reshape(shape[0] // VIEW["height"], VIEW["height"], -1, VIEW["width"], 3)
    assert change.max(axis=(1, 3, 4)).min() > 40


def test_record_video_on_a_single_env():
    with gymnasium.wrappers.RecordVideo(gymnasium.make(f"phyz/{TASK}", **VIEW), "videos") as env:
        env.reset(seed=0)
        for _ in range(4):
            env.step(np.float32([3]))
    assert_recorded((32, 48))


@pytest.mark.parametrize(("count", "first_only", "shape"), [(4, False, (64, 96)), (4096, True, (32, 48))])
def test_record_video_on_a_vector_env(count, first_only, shape):
    envs = gymnasium.wrappers.vector.RecordVideo(
        phyz_env.make_vec(TASK, count, **VIEW), "videos", record_first_only=first_only, episode_trigger=lambda k: k == 0
    )
    envs.reset(seed=0)
    for _ in range(4):
        envs.step(np.full((count, 1), 3.0))
    envs.close()
    assert_recorded(shape)


def test_sb3s_recorder_tiles_the_rendered_worlds():
    envs = VecVideoRecorder(VecMonitor(SB3VecEnv(TASK, 4096, **VIEW)), "videos", lambda step: step == 0, video_length=4)
    envs.seed(0)
    envs.reset()
    for _ in range(5):
        envs.step(np.full((4096, 1), 3.0))
    envs.close()
    assert_recorded((4 * 32, 4 * 48))


@pytest.mark.parametrize(("policy", "observe"), [("CnnPolicy", "rgb"), ("MultiInputPolicy", ["rgb", "state"])])
def test_sb3_trains_a_cnn_on_frames(policy, observe):
    envs = SB3VecEnv(TASK, 4, observe=observe, width=40, height=36, max_episode_steps=3)
    model = PPO(policy, envs, n_steps=8, batch_size=32, n_epochs=1, seed=0)
    first = next(module for module in model.policy.modules() if isinstance(module, NatureCNN)).cnn[0].weight
    before = first.detach().clone()
    model.learn(32)
    assert first.isfinite().all()
    assert (first != before).any()
