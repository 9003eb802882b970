"""Old lavapipe silently ends an invocation's loops after 65,535 passes, so there each substep is its own dispatch."""

import numpy as np
import pytest
from env.lockstep import assert_matches, every_mode, make_pair, random_actions, run_lockstep
from env.small_models import PLANE, mujoco_step, write_model

import phyz_env
from phyz_env import PhyzVectorEnv
from phyz_env.compute import GpuError, default_device

pytestmark = pytest.mark.loop_cap

RK4 = 'timestep="0.0005" integrator="RK4"'
FEET = "".join(f'<geom size="0.1" pos="{x} {y} 0"/>' for x in (-0.3, 0, 0.3) for y in (-0.3, 0, 0.3))
SLED = f'<body pos="0 0 0.1"><joint type="slide" axis="0 0 1"/>{FEET}</body>'
CLOCK = '<body pos="0 0 2"><joint axis="0 1 0"/><geom size="0.1" pos="0.5 0 0" contype="0" conaffinity="0"/></body>'


@pytest.fixture
def split_steps(monkeypatch):
    """Takes the workaround on any driver."""
    monkeypatch.setattr(default_device(), "_loop_cap", 65535)


@pytest.mark.parametrize("forced", [False, True])
def test_a_step_of_far_more_passes_than_the_cap(tmp_path, request, forced):
    if forced:
        request.getfixturevalue("split_steps")
    path = write_model(tmp_path, PLANE + SLED + CLOCK, options=RK4)
    envs = PhyzVectorEnv(path, 2, frame_skip=1000)
    start, _ = envs.reset()
    assert_matches(envs.step([[], []])[0], mujoco_step(path, start, [[], []], 1000), 1e-4)


@pytest.mark.filterwarnings("ignore:a world had more than max_contacts")
def test_a_single_substep_past_the_cap_is_an_error_and_never_a_wrong_result(tmp_path):
    """In each of four stages, over 1,000 surplus contacts each search a list of 40 for one that is shallower."""
    rod = '<geom type="capsule" size="0.1" fromto="-1 0 0 1 0 0"/>'
    pile = f'<body pos="0 0 0.099"><joint type="slide" axis="0 0 1"/>{rod * 24}</body>'
    envs = PhyzVectorEnv(write_model(tmp_path, PLANE * 24 + pile + CLOCK, options=RK4), max_contacts=40)
    envs.reset()
    if default_device()._loop_cap is None:
        clock = mujoco_step(write_model(tmp_path, CLOCK, options=RK4), np.zeros((1, 2), np.float32), [[]], 1)
        assert_matches(envs.step([[]])[0][:, 1::2], clock, 1e-6)
    else:
        with pytest.raises(GpuError, match="phyz-env doctor"):
            envs.step([[]])
        envs.reset()
        envs.step_resident()
        with pytest.raises(GpuError, match="phyz-env doctor"):
            envs.gpu.synchronize()
        envs.reset()


@pytest.mark.usefixtures("split_steps")
@every_mode
@pytest.mark.parametrize(
    ("task", "frame_skip"),
    [("Hopper-v5", 1), ("Hopper-v5", 2), ("Hopper-v5", 4), ("InvertedDoublePendulum-v5", 5), ("Reacher-v5", 2)],
)
def test_split_steps_in_lockstep(task, frame_skip, mode):
    ours, theirs = make_pair(task, 3, mode, max_episode_steps=5, frame_skip=frame_skip)
    actions = random_actions(ours, 16)
    assert_matches(ours.reset(seed=0), theirs.reset(seed=0))
    run_lockstep(ours, theirs, actions[:2])
    assert_matches(*(envs.reset(options={"reset_mask": np.array([False, True, False])}) for envs in (ours, theirs)))
    with default_device().track() as receipt:
        run_lockstep(ours, theirs, actions[2:3])
    assert receipt.dispatches == frame_skip
    run_lockstep(ours, theirs, actions[3:])


@pytest.mark.usefixtures("split_steps")
def test_an_overflow_in_an_early_substep_is_reported(tmp_path):
    envs = PhyzVectorEnv(write_model(tmp_path, PLANE + SLED), 2, frame_skip=20, max_contacts=2)
    envs.reset()
    envs.world_state.upload(q=[[-0.001], [1]], v=[5])  # The first world leaves the floor within one substep.
    with pytest.warns(RuntimeWarning, match="max_contacts"):
        assert envs.step([[], []])[4]["contact_overflow"].tolist() == [True, False]
    assert envs.step([[], []])[4] == {}


@pytest.mark.usefixtures("split_steps")
def test_divergence_in_split_steps():
    envs = phyz_env.make_vec("Hopper-v5", 2, autoreset_mode="SameStep")
    envs.reset(seed=0)
    envs.world_state.upload(v=np.full(6, 1e30), worlds=[1])
    observations, _, terminated, _, info = envs.step(np.zeros((2, 3)))
    assert np.isfinite(observations).all()
    assert terminated.tolist() == info["diverged"].tolist() == [False, True]
    assert not envs.step(np.zeros((2, 3)))[2].any()
