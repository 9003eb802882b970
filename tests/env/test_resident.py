"""Resident stepping, `step_async` and an env's snapshots, against `step`."""

import numpy as np
import pytest
from gymnasium import error
from numpy.testing import assert_allclose, assert_array_equal

import phyz_env
from phyz_env.compute import (
    MLP,
    Device,
    DeviceMismatchError,
    NotExecutedError,
    ReleasedError,
    WorldState,
    default_device,
)

MODES = ["NextStep", "SameStep"]
HOPPER = pytest.param("Hopper-v5", marks=[pytest.mark.xdist_group("Hopper-v5"), pytest.mark.loop_cap])
ANT = pytest.param("Ant-v5", marks=pytest.mark.xdist_group("Ant-v5"))  # Its reward reads lagging positions.


def make(task="InvertedPendulum-v5", count=67, **keywords):
    envs = phyz_env.make_vec(task, count, **{"max_episode_steps": 6} | keywords)
    envs.reset(seed=3)
    return envs


def draw(envs, steps, seed=0):
    return np.random.default_rng(seed).standard_normal((steps, *envs.action_space.shape), np.float32)


def play(envs, actions):
    """The observations, rewards and flags of some steps, as one (steps, worlds, entries) array."""
    return np.array([np.column_stack(envs.step(batch)[:4]) for batch in actions])


def latest(envs):
    r = envs.resident
    return np.column_stack([tensor.numpy() for tensor in (r.observations, r.rewards, r.terminated, r.truncated)])


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("task", ["InvertedPendulum-v5", HOPPER])
def test_the_tensors_hold_what_step_returns(task, mode):
    envs, twin = (make(task, autoreset_mode=mode) for _ in range(2))
    assert_array_equal(envs.resident.observations.numpy(), twin.reset(seed=3)[0])
    episodes = 0
    for actions in draw(envs, 15):
        resident = envs.step_resident(envs.gpu.tensor(actions))
        *expected, info = twin.step(actions)
        assert resident is envs.resident
        assert_array_equal(latest(envs), np.column_stack(expected))
        ended = expected[2] | expected[3]
        episodes += ended.sum()
        names = {name for name in info if not name.startswith(("_", "final_"))}
        assert names <= resident.info.keys()
        for name, tensor in resident.info.items():
            assert_array_equal(tensor.numpy(), info.get(name, 0))
        if mode == "SameStep" and ended.any():
            assert_array_equal(resident.final_observations.numpy()[ended], np.stack(info["final_obs"][ended]))
    assert episodes >= 2 * envs.num_envs


def test_shapes_and_dtypes_whatever_the_envs_dtype():
    envs = make(dtype=np.float64)
    r = envs.resident
    assert r.actions is envs.world_state.ctrl
    floats = (r.actions, r.observations, r.final_observations, r.rewards)
    assert [(t.shape, t.dtype) for t in floats] == [(shape, np.float32) for shape in [(67, 1), (67, 4), (67, 4), (67,)]]
    for flags in (r.terminated, r.truncated, r.info["diverged"], r.info["contact_overflow"]):
        assert (flags.shape, flags.dtype) == ((67,), np.uint32)


def test_queued_steps_each_see_their_own_actions():
    envs, twin = make(), make()
    actions, tensor = draw(envs, 300), envs.gpu.empty((67, 1))
    for batch in actions:
        tensor.write(batch)
        envs.step_resident(tensor)
    assert_array_equal(latest(envs), play(twin, actions)[-1])


def test_a_policy_drives_the_worlds_without_a_transfer():
    envs, twin = make(), make()
    policy, resident = MLP([[[0.1, 3.0, 0.2, 0.5]]], [[0.3]]), envs.resident
    with envs.gpu.batch() as act:
        policy(resident.observations, out=resident.actions, batch=act)
        with envs.gpu.track() as receipt:
            for _ in range(20):
                act.execute()
                envs.step_resident()
    receipt.assert_resident()
    assert receipt.submits == 40
    for _ in range(20):
        twin.step(policy(twin.resident.observations.numpy()))
    assert_array_equal(latest(envs), latest(twin))


def test_the_ways_to_step_can_be_mixed():
    envs, twin = make(), make()
    actions = draw(envs, 4)
    expected = play(twin, actions[[0, 0, 1, 2, 3]])
    envs.step(actions[0])
    envs.step_resident()  # The actions stay.
    envs.world_state.upload(ctrl=actions[1])
    envs.step_resident(envs.resident.actions)
    envs.step_resident(envs.gpu.tensor(actions[2].ravel()).reshape((67, 1)))
    envs.step_async(actions[3])
    actions[3] = 0
    assert_array_equal(np.column_stack(envs.step_wait()[:4]), expected[-1])


@pytest.mark.parametrize("value", [np.nan, np.inf])
@pytest.mark.parametrize("clip_actions", [False, True])
def test_an_action_that_is_not_finite_ends_only_its_world(value, clip_actions):
    envs, twin = (make(count=3, clip_actions=clip_actions) for _ in range(2))
    (actions,) = draw(envs, 1) / 10
    expected = play(twin, [actions])[0]
    actions[1] = value
    resident = envs.step_resident(envs.gpu.tensor(actions))
    assert resident.info["diverged"].numpy().tolist() == resident.terminated.numpy().tolist() == [0, 1, 0]
    assert np.isfinite(latest(envs)).all()
    assert_array_equal(latest(envs)[[0, 2]], expected[[0, 2]])
    envs.step(np.zeros((3, 1)))
    assert np.isfinite(envs.world_state.download()).all()


def test_without_autoreset_finished_worlds_run_on_until_step_objects():
    envs = make(count=2, autoreset_mode="Disabled", max_episode_steps=2)
    endless = make(count=2, max_episode_steps=-1)
    for each in (envs, endless):
        each.step(np.zeros((2, 1)))
        for _ in range(3):
            each.step_resident()
    assert_array_equal(envs.resident.observations.numpy(), endless.resident.observations.numpy())
    assert envs.resident.truncated.numpy().all()
    with pytest.raises(AssertionError, match="world 0 has finished"):
        envs.step(np.zeros((2, 1)))


def test_refused_actions_change_nothing():
    envs, twin = make(count=2), make(count=2)
    dev, released = envs.gpu, envs.gpu.zeros((2, 1))
    released.release()
    for actions, kind, message in [
        (np.ones((2, 1), np.float32), TypeError, "actions must be a Tensor, got ndarray"),
        (dev.tensor([[1], [1]]), TypeError, "float32, got int32"),
        (dev.tensor([1.0, 1.0]), ValueError, r"\(2, 1\), got \(2,\)"),
        (Device.from_wgpu(dev._wgpu).zeros((2, 1)), DeviceMismatchError, "actions"),
        (released, ReleasedError, "actions"),
        (dev.batch().relu(np.ones((2, 1))), NotExecutedError, "relu"),
    ]:
        with pytest.raises(kind, match=message):
            envs.step_resident(actions)
    with pytest.raises(TypeError, match="step_resident"):
        envs.step(dev.zeros((2, 1)))
    for each in (envs, twin):
        each.step_resident()
    assert_array_equal(latest(envs), latest(twin))


def test_calls_out_of_order():
    envs = phyz_env.make_vec("InvertedPendulum-v5", 2)
    with pytest.raises(error.ResetNeeded, match="step_resident"):
        envs.step_resident()
    envs.reset(seed=0)
    envs.step_async(np.zeros((2, 1)))
    with pytest.raises(error.AlreadyPendingCallError, match="step_resident"):
        envs.step_resident()
    envs.close()
    with pytest.raises(error.ClosedEnvironmentError, match="step_resident"):
        envs.step_resident()
    for call in (envs.resident.observations.numpy, envs.world_state.download, envs.world_state.snapshot):
        with pytest.raises(ReleasedError):
            call()


def test_an_envs_tensors_outlive_an_arena():
    with default_device().arena():
        envs = make()
        envs.step_resident(envs.gpu.zeros((67, 1)))
    envs.step_resident()
    assert_array_equal(latest(envs), play(make(), np.zeros((2, 67, 1)))[-1])


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("task", ["InvertedPendulum-v5", HOPPER, ANT])
@pytest.mark.parametrize("before", [4, 6])  # After 6 steps, resets are pending.
def test_a_snapshot_repeats_steps_time_limits_and_resets(task, mode, before):
    envs = make(task, 5, autoreset_mode=mode)
    actions = draw(envs, 16)
    play(envs, draw(envs, before, seed=1))
    then, snapshot = latest(envs), envs.world_state.snapshot()
    first = play(envs, actions)
    envs.reset(seed=99)
    envs.world_state.restore(snapshot)
    assert_array_equal(latest(envs), then)
    assert_array_equal(play(envs, actions), first)


@pytest.mark.parametrize("task", ["InvertedPendulum-v5", ANT])
def test_restoring_some_worlds_leaves_the_others_running(task):
    envs, twin = make(task), make(task)
    actions, chosen = draw(envs, 12), np.arange(67) % 3 == 0
    for each in (envs, twin):
        play(each, actions[:2])
    snapshot = envs.world_state.snapshot()
    first = play(envs, actions)
    play(twin, actions)
    envs.world_state.restore(snapshot, chosen)
    assert_array_equal(play(envs, actions), np.where(chosen[:, None], first, play(twin, actions)))


def test_a_restore_brings_back_whether_a_world_has_finished():
    envs, actions = make(count=2, autoreset_mode="Disabled", max_episode_steps=1), np.zeros((1, 2, 1))
    running = envs.world_state.snapshot()
    first = play(envs, actions)
    finished = envs.world_state.snapshot()
    envs.world_state.restore(running)
    assert_array_equal(play(envs, actions), first)
    envs.reset()
    envs.world_state.restore(finished, [1])
    with pytest.raises(AssertionError, match="world 1 has finished"):
        play(envs, actions)


def test_a_snapshot_moves_between_envs_of_one_task_only():
    envs, twin = make(), make()
    play(envs, draw(envs, 3))
    twin.world_state.restore(envs.world_state.snapshot())
    assert_array_equal(play(twin, draw(envs, 9)), play(envs, draw(envs, 9)))
    with pytest.raises(ValueError, match="dimensions"):
        envs.world_state.restore(WorldState(67, 2, 2, 1).snapshot())


@pytest.mark.parametrize("task", [HOPPER, ANT])
@pytest.mark.parametrize("worlds", [None, [3, 1]])
@pytest.mark.parametrize("resident", [False, True])
def test_an_upload_leaves_no_trace_of_the_earlier_motion(task, worlds, resident):
    keywords = {"max_episode_steps": -1, "terminate_when_unhealthy": False}
    envs, fresh, untouched = (make(task, 5, **keywords) for _ in range(3))
    actions, rows = draw(envs, 5), slice(None) if worlds is None else worlds
    for each in (envs, untouched):
        each.world_state.upload(q=each.world_state.download()[0] + 1000 * np.eye(1, each.world_state.nq))
        play(each, actions)
    q, v = fresh.world_state.download(worlds=worlds)
    fresh.world_state.upload(q, v, worlds=worlds)
    envs.world_state.upload(*(map(envs.gpu.tensor, (q, v)) if resident else (q, v)), worlds=worlds)
    expected = play(untouched, actions[:2])
    expected[:, rows] = play(fresh, actions[:2])[:, rows]
    assert_array_equal(play(envs, actions[:2]), expected)
    assert_array_equal(*(each.world_state.download(worlds=worlds)[0] for each in (envs, fresh)))


def test_an_upload_of_tensors_is_resident():
    envs = make()
    q, v = envs.world_state.q.copy(), envs.gpu.zeros(2)
    with envs.gpu.track() as receipt:
        envs.world_state.upload(q, v)
    receipt.assert_resident()


def test_qdd_is_the_acceleration(tmp_path):
    path = tmp_path / "lift.xml"
    path.write_text(
        '<mujoco><worldbody><body><joint name="up" type="slide"/><geom size="1" mass="2"/></body></worldbody>'
        '<actuator><motor joint="up"/></actuator></mujoco>'
    )
    envs = phyz_env.PhyzVectorEnv(path, 2)
    envs.reset(seed=0)
    envs.step([[0.0], [30.0]])
    ctrl, qdd = envs.world_state.download(("ctrl", "qdd"))
    assert ctrl.tolist() == [[0], [30]]
    assert_allclose(qdd, [[-9.81], [15 - 9.81]], rtol=1e-6)


def test_a_tensor_of_actions_is_read_anew_in_each_step_and_is_not_kept():
    envs = phyz_env.make_vec("InvertedPendulum-v5", 2)
    envs.reset(seed=0)
    before, actions = envs.gpu.memory.live, envs.gpu.zeros((2, 1))
    for value in (1.0, -2.0):
        actions.write(np.full((2, 1), value, np.float32))
        envs.step_resident(actions)
        assert envs.resident.actions.numpy().tolist() == [[value]] * 2
    del actions
    assert envs.gpu.memory.live == before
