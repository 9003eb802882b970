"""Worlds that diverge, and worlds with more contacts than fit."""

import warnings

import numpy as np
import pytest
from env.lockstep import assert_matches, assert_same_bits, every_mode, leaves, random_actions, step_and_reset
from env.small_models import PLANE, mujoco_step, write_model
from gymnasium.vector import AutoresetMode

import phyz_env
from phyz_env import PhyzVectorEnv
from phyz_env._env import stepper
from phyz_env._physics.collision import driver

ONLY_WORLD_1 = [False, True, False]


def huge_velocity(envs, actions):
    envs.world_state.upload(v=np.full(envs.world_state.nv, 1e12), worlds=[1])


def overflowing_velocity(envs, actions):
    envs.world_state.upload(v=np.full(envs.world_state.nv, 3e38), worlds=[1])


def huge_position(envs, actions):
    envs.world_state.upload(q=np.full(envs.world_state.nq, 1e20), worlds=[1])


def overflowing_cost(envs, actions):
    actions[1] = 1e30


@every_mode
@pytest.mark.parametrize("upset", [huge_velocity, overflowing_velocity, huge_position, overflowing_cost])
@pytest.mark.parametrize("task", ["Hopper-v5", pytest.param("Ant-v5", marks=pytest.mark.xdist_group("Ant-v5"))])
def test_a_world_that_diverges_ends_alone_and_starts_afresh(task, upset, mode):
    envs, calm = (phyz_env.make_vec(task, 3, autoreset_mode=mode) for _ in range(2))
    first, second, *later = random_actions(envs, 5)
    for each in (envs, calm):
        each.reset(seed=0)
        each.step(first)
    expected = calm.step(second)
    upset(envs, second)
    result = observations, rewards, terminated, truncated, info = envs.step(second)

    names = [each.pop("not_finite", [None] * 3)[1] for each in (info, info.get("final_info", {}))]
    assert names[0] == ("the reward term 'reward_ctrl'" if upset is overflowing_cost else None)
    assert all(np.isfinite(array).all() for array in leaves(result))
    assert terminated.tolist() == info["diverged"].tolist() == info["_diverged"].tolist() == ONLY_WORLD_1
    assert not truncated.any()
    assert rewards[1] == 0
    if mode == AutoresetMode.SAME_STEP:
        assert info["final_info"]["diverged"].tolist() == ONLY_WORLD_1
        assert not info["final_obs"][1].any()
    else:
        assert not observations[1].any()
    for array, calm_array in zip(result[:2], expected[:2], strict=True):
        assert_same_bits(array[::2], calm_array[::2])

    if mode == AutoresetMode.NEXT_STEP:
        calm.step(first)
        observations = envs.step(first)[0]
    elif mode == AutoresetMode.DISABLED:
        observations = envs.reset(options={"reset_mask": terminated})[0]
    assert_same_bits(observations, calm.reset(options={"reset_mask": terminated})[0])
    for actions in later:
        assert_same_bits(step_and_reset(envs, actions), step_and_reset(calm, actions))


def test_an_unstable_model_diverges_with_no_task_to_end_it(tmp_path):
    spring = '<body><joint type="slide" stiffness="1e7"/><geom size="0.05"/></body>'
    envs = PhyzVectorEnv(write_model(tmp_path, spring), 2, frame_skip=2)
    envs.reset()
    results = [envs.step([[], []]) for _ in range(20)]
    assert all(np.isfinite(array).all() for array in leaves(tuple(results)))
    assert sum(result[2].all() for result in results) >= 2
    assert all(result[2].all() == ("diverged" in result[4]) for result in results)


def test_the_single_env_reports_divergence_until_it_is_reset():
    env = phyz_env.PhyzEnv(task="Hopper-v5")
    start = env.reset(seed=0)[0]
    env.set_state(env.init_qpos, np.full(6, 1e20))
    for _ in range(2):
        observation, reward, terminated, _, info = env.step(np.zeros(3))
        assert (observation.any(), reward, terminated, info["diverged"]) == (False, 0, True, True)
    assert_same_bits(env.reset(seed=0)[0], start)
    assert "diverged" not in env.step(np.zeros(3))[4]


FEET = [(0.2, 0.2, 0.01), (0.2, -0.2, 0.03), (-0.2, 0.2, 0.02), (-0.2, -0.2, 0.04)]  # x, y, depth


def stool(folder, touching=range(4)):
    """At height 0, its four feet are sunk into the floor to different depths."""
    feet = "".join(
        f'<geom size="0.1" pos="{x} {y} {0.1 - depth}" contype="{int(k in touching)}" conaffinity="0"/>'
        for k, (x, y, depth) in enumerate(FEET)
    )
    return write_model(folder, f'{PLANE}<body pos="0 0 1"><freejoint/>{feet}</body>')


def sink(envs, heights):
    q = np.zeros((3, 7), np.float32)
    q[:, 2], q[:, 3] = heights, 1
    envs.world_state.upload(q=q, v=np.zeros(6))
    return np.hstack(envs.world_state.download())


@every_mode
def test_past_max_contacts_the_deepest_stay_and_the_world_is_marked(tmp_path, mode):
    envs = PhyzVectorEnv(stool(tmp_path), 3, max_contacts=2, autoreset_mode=mode)
    envs.reset()
    before = sink(envs, [1, 0, 0.025])  # 0, 4 and 2 contacts
    with pytest.warns(RuntimeWarning, match="max_contacts=2") as caught:
        observations, _, terminated, _, info = envs.step(np.zeros((3, 0)))
    assert len(caught) == 1
    assert caught[0].filename == __file__
    assert info["contact_overflow"].tolist() == info["_contact_overflow"].tolist() == ONLY_WORLD_1
    assert not terminated.any()
    assert_matches(observations, mujoco_step(stool(tmp_path, [1, 3]), before, np.zeros((3, 0)), 1), 1e-5)

    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert envs.step(np.zeros((3, 0)))[4]["contact_overflow"].tolist() == ONLY_WORLD_1
        sink(envs, 1)
        assert envs.step(np.zeros((3, 0)))[4] == {}


WAITS = {
    "a result": lambda envs: envs.resident.rewards.numpy(),
    "another tensor": lambda envs: envs.gpu.zeros(1).numpy(),
    "the state": lambda envs: envs.world_state.download(),
    "synchronize": lambda envs: envs.gpu.synchronize(),
    "step": lambda envs: envs.step(np.zeros((3, 0))),
    "close": lambda envs: envs.close(),
}


@pytest.mark.parametrize("wait", WAITS)
@pytest.mark.parametrize(
    ("max_contacts", "message"), [(2, "max_contacts=2 .* deepest"), (None, "ended as diverged; .* above 2")]
)
def test_the_next_wait_tells_of_an_overflow_in_any_resident_step(tmp_path, monkeypatch, max_contacts, message, wait):
    monkeypatch.setattr(driver, "usual_room", lambda *_: 2)
    monkeypatch.setattr(stepper, "_programs", {})
    envs = PhyzVectorEnv(stool(tmp_path), 3, max_contacts=max_contacts, layout="free")
    envs.reset()
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        envs.step_resident()
        sink(envs, [1, 0, 1])
        with envs.gpu.track() as receipt:
            envs.step_resident()
        receipt.assert_resident()
        envs.world_state.upload(q=[0, 0, 1, 1, 0, 0, 0])
        envs.step_resident()  # It overwrites the flags.
    with pytest.warns(RuntimeWarning, match=message) as caught:
        WAITS[wait](envs)
    assert len(caught) == 1
    assert wait == "close" or caught[0].filename == __file__  # Gymnasium's `close` calls ours.


def test_a_rollout_tells_of_a_world_that_ran_out_of_room(tmp_path, monkeypatch):
    monkeypatch.setattr(driver, "usual_room", lambda *_: 2)
    monkeypatch.setattr(stepper, "_programs", {})
    envs = PhyzVectorEnv(stool(tmp_path), 3, actuation="joints", layout="free")
    envs.reset()
    sink(envs, [1, 0, 1])
    with pytest.warns(RuntimeWarning, match="ran out of room for contacts and ended as diverged"):
        batch = envs.rollout(phyz_env.Policy([np.zeros((6, 13))], [np.zeros(6)]), 3)
    for flags in (batch.terminated, batch.diverged, batch.contact_overflow):
        assert np.argwhere(flags).tolist() == [[0, 1]]


@pytest.mark.filterwarnings("ignore:a world had more than max_contacts")
def test_an_overflow_in_an_episodes_last_step_is_in_the_final_info(tmp_path):
    envs = PhyzVectorEnv(stool(tmp_path), 3, max_contacts=2, autoreset_mode="SameStep", max_episode_steps=1)
    envs.reset()
    sink(envs, [1, 0, 1])
    assert envs.step(np.zeros((3, 0)))[4]["final_info"]["contact_overflow"].tolist() == ONLY_WORLD_1


def test_by_default_all_the_contacts_fit(tmp_path):
    envs = PhyzVectorEnv(path := stool(tmp_path), 3)
    envs.reset()
    before = sink(envs, [1, 0, 0.025])
    observations, *_, info = envs.step(np.zeros((3, 0)))
    assert info == {}
    assert_matches(observations, mujoco_step(path, before, np.zeros((3, 0)), 1), 1e-5)
