"""The observations of worlds that were changed between steps."""

import copy

import gymnasium
import mujoco
import numpy as np
import pytest
from env.lockstep import assert_same_bits, random_actions
from numpy.testing import assert_allclose, assert_array_equal
from tasks.juggler import Juggler, MuJoCoJuggler

import phyz_env
from phyz_env.tasks import Task

CHOSEN, OTHERS = [2, 0], [1, 3]
LAYOUTS = ["free", "team"]


def started(task, steps=2, **keywords):
    envs = phyz_env.make_vec(task, 4, **keywords)
    envs.reset(seed=0)
    actions = 0.3 * random_actions(envs, steps)
    for batch in actions:
        envs.step(batch)
    return envs, actions


def everything(envs):
    return {name: part.tensor.numpy() for name, part in envs._core.buffers.contents.parts.items()}


def changed(before, after):
    return {name for name in before if before[name].tobytes() != after[name].tobytes()} - {"requested"}


@pytest.mark.parametrize(
    ("task", "layout"),
    [
        ("Reacher-v5", "auto"),
        ("InvertedDoublePendulum-v5", "free"),  # It observes a constraint's force.
        ("InvertedDoublePendulum-v5", "lockstep"),
        pytest.param("InvertedDoublePendulum-v5", "team", marks=pytest.mark.slow),
        pytest.param("Humanoid-v5", "team", marks=pytest.mark.slow),  # It observes the actuators' forces.
    ],
)
def test_an_upload_is_observed_as_after_gymnasiums_set_state(task, layout):
    envs, actions = started(task, layout=layout)
    oracle, before = gymnasium.make(task).unwrapped, everything(envs)
    old = envs.resident.observations.numpy()
    rng = np.random.default_rng(0)
    q, v = oracle.init_qpos + rng.uniform(-0.1, 0.1, (2, oracle.model.nq)), rng.uniform(-1, 1, (2, oracle.model.nv))
    q[:, 0] = 1.01  # past the cart's limit
    envs.world_state.upload(q=q, v=v, worlds=CHOSEN)

    new = envs.resident.observations.numpy()
    for world, qpos, qvel in zip(CHOSEN, q, v, strict=True):
        oracle.reset(seed=0)
        oracle.data.ctrl = actions[-1, world]
        oracle.set_state(qpos, qvel)
        assert_allclose(new[world], oracle._get_obs(), rtol=1e-4, atol=1e-4)
    assert_array_equal(new[OTHERS], old[OTHERS])
    results = {name for name in changed(before, everything(envs)) if name.startswith("latest")}
    assert results - {f"latest info {name}" for name in oracle.reset()[1]} == {"latest observation"}


def test_rollouts_checkpoints_and_masked_steps_start_from_the_state_that_was_set(tmp_path):
    envs, actions = started("InvertedPendulum-v5")
    envs.call("set_state", [0.5, 0.125], [0.0, 0.25])
    expected = np.tile([0.5, 0.125, 0.0, 0.25], (4, 1))
    envs.save_checkpoint(tmp_path / "run.npz")
    assert_array_equal(started("InvertedPendulum-v5")[0].load_checkpoint(tmp_path / "run.npz")[0], expected)
    assert_array_equal(copy.deepcopy(envs).step(actions[0], mask=np.arange(4) == 0)[0][1:], expected[1:])
    batch = envs.rollout(phyz_env.Policy([[[1.0, 0.0, 0.0, 0.0]]], [[0.0]]), 2)
    assert_array_equal(batch.observations[0], expected)
    assert_array_equal(batch.actions[0], expected[:, :1])


@pytest.mark.parametrize("layout", LAYOUTS)
def test_an_upload_keeps_the_memory_the_action_the_clock_and_the_stream(layout):
    envs, actions = started(Juggler, layout=layout)
    oracle = MuJoCoJuggler()
    oracle.reset(seed=0)
    for batch in actions:
        oracle.step(batch[0])
    oracle.d.qpos[0], oracle.d.qvel[0] = 1.0, -2.0
    mujoco.mj_forward(oracle.m, oracle.d)
    expected, before = oracle.observe(actions[-1, 0]), everything(envs)
    envs.world_state.upload(q=oracle.d.qpos, v=oracle.d.qvel, worlds=[0])

    seen = {key: tensor.numpy()[0] for key, tensor in envs.resident.observations.items()}
    assert_allclose(seen["critic"], expected["critic"], rtol=1e-4, atol=1e-4)
    assert_allclose(seen["actor"][8:], expected["actor"][8:], atol=1e-5)
    assert 0.01 < abs(seen["actor"][:8] - oracle.d.qpos).max() < 0.5  # the noise
    uploaded = {"q", "v", "low", "lag", "q_carry", "v_carry"}
    assert changed(before, everything(envs)) - uploaded == {"latest observation actor", "latest observation critic"}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_set_attr_renews_the_entries_that_depend_on_it_and_no_others(layout):
    envs, _ = started(Juggler, layout=layout)
    before, expected = everything(envs), {key: x.numpy() for key, x in envs.resident.observations.items()}
    envs.set_attr("_weight", 5.0)
    assert changed(before, everything(envs)) == {"parameter weight"}

    mask = np.isin(np.arange(4), CHOSEN)
    envs.set_attr("command", np.array([7.0, 8.0]), mask=mask)
    envs.set_attr("mocap_pos", np.array([[1.0, 2.0, 3.0]]))
    envs.set_attr("_elapsed_steps", 4)
    expected["actor"][mask, -2:], expected["critic"][:, -6:] = [7, 8], [1, 2, 3, 1, 2, 3]
    assert_same_bits({key: x.numpy() for key, x in envs.resident.observations.items()}, expected)
    assert_allclose(envs.resident.info["time"].numpy(), 4 * envs.dt, rtol=1e-6)

    before = everything(envs)
    with pytest.raises(ValueError, match="finite"):
        envs.set_attr("command", np.array([np.nan, 0.0]))
    assert not changed(before, everything(envs))


class Primed(Task):
    xml_file = "pendulum"

    def reset(self, world):
        world.ctrl[:] = world.random.uniform(0.5, 1.0)

    def reward(self, world):
        return 0.0

    def observe(self, world):
        return [world.qpos, world.ctrl, world.action]


def test_a_world_that_has_not_stepped_keeps_what_its_reset_drew():
    envs, _ = started(Primed, vary={"body_mass": {"scale": (0.5, 2.0)}}, max_episode_steps=2, autoreset_mode="SameStep")
    before, masses = envs.resident.observations.numpy(), envs.get_attr("body_mass")
    assert (before[:, 1] >= 0.5).all()
    envs.world_state.upload(q=[1.0])
    assert_array_equal(envs.resident.observations.numpy(), np.column_stack([np.ones(4), before[:, 1:]]))
    assert_array_equal(envs.get_attr("body_mass"), masses)


def test_a_state_that_is_not_finite_is_observed_as_zeros_and_diverges_in_the_next_step():
    envs, actions = started("InvertedPendulum-v5")
    envs.world_state.upload(v=envs.gpu.tensor([np.nan, 1.0]), worlds=[1])
    assert envs.resident.observations.numpy().any(axis=1).tolist() == [True, False, True, True]
    assert envs.step(actions[0])[4]["diverged"].tolist() == [False, True, False, False]
