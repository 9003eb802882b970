"""Delays, geared damping and armature, `pid` and `dcmotor`: against MuJoCo, and as part of a world's state."""

import pickle

import mujoco
import numpy as np
import pytest
from physics.internals import FloatWorld, floats
from physics.smooth.test_smooth_dynamics import INTEGRATORS, assert_steps_as_mujoco, spec_of
from physics.test_varied_physics import Edited

from phyz_env import PhyzVectorEnv
from phyz_env.compute import default_device
from phyz_env.tasks import Task

CART = """
<mujoco>
  <option timestep="0.01" gravity="0 0 0"/>
  <worldbody><body><joint name="rail" type="slide"/><geom size="0.1" mass="1"/></body></worldbody>
  <actuator><motor joint="rail" {}/></actuator>
</mujoco>
"""
LATE_CART = CART.format('delay="0.03" nsample="3"')


@pytest.mark.parametrize("integrator", INTEGRATORS)
def test_a_step_from_any_activations(integrator):
    assert_steps_as_mujoco(spec_of("servos", integrator), 6 if integrator == "RK4" else 25)


@pytest.mark.parametrize("integrator", INTEGRATORS[:2])
@pytest.mark.parametrize("change", ["damper", "actuation", "clampctrl", "group", "actearly"])
def test_switches(integrator, change):
    spec = spec_of("servos", integrator)
    if change == "group":
        spec.option.disableactuator = 1
    elif change == "actearly":
        for actuator in spec.actuators:
            actuator.actearly = True
    else:
        spec.option.disableflags = int(getattr(mujoco.mjtDisableBit, f"mjDSBL_{change.upper()}"))
    assert_steps_as_mujoco(spec, 4)


def assert_runs_as_mujoco(m, steps):
    d, world, rng = mujoco.MjData(m), FloatWorld(m), np.random.default_rng(0)
    for d.ctrl in rng.normal(size=(steps, m.nu)):
        ours = world.step(d.qpos, d.qvel, d.ctrl)
        mujoco.mj_step(m, d)
        for name in ("actuator_force", "act", "qvel"):
            np.testing.assert_allclose(floats(getattr(ours, name)), getattr(d, name), 1e-9, 1e-9, err_msg=name)


@pytest.mark.parametrize("integrator", INTEGRATORS)
def test_the_first_steps_of_an_episode(integrator):
    assert_runs_as_mujoco(spec_of("servos", integrator).compile(), 8)


@pytest.mark.parametrize("integrator", ["Euler", "RK4"])
@pytest.mark.parametrize("interp", ["zoh", "linear", "cubic"])
@pytest.mark.parametrize("delay", [0.003, 0.013, 0.02, 0.027, 0.035, 0.04, 0.1])
def test_each_delay_within_and_beyond_the_samples(integrator, interp, delay):
    m = mujoco.MjModel.from_xml_string(CART.format(f'delay="{delay}" nsample="4" interp="{interp}" ctrlrange="-1 1"'))
    m.opt.integrator = getattr(mujoco.mjtIntegrator, f"mjINT_{integrator.upper()}")
    assert_runs_as_mujoco(m, 10)


def test_the_gains_of_a_pid_and_the_armature_vary():
    edited = Edited(spec_of("servos").to_xml(), ["actuator_kp", "actuator_kd", "dof_armature", "dof_damping"])
    assert edited.ours.varies("actuator_biasprm")[5, 1:3].all()
    assert not edited.ours.varies("actuator_gainprm")[5].any()
    assert edited.error(10) < 1e-9
    np.testing.assert_allclose(floats(edited.ours.dof_invweight0), edited.theirs.dof_invweight0)


class Driven(Task):
    def reward(self, world):
        return 0.0

    def observe(self, world):
        inputs = [world.actuator(name).ctrl for name in ("loop", "passive", "brushed")]
        return np.concatenate([world.qpos, world.qvel, world.act, world.actuator_force, *inputs])


@pytest.mark.parametrize(
    ("layout", "integrator"), [("free", "implicitfast"), pytest.param("team", "RK4", marks=pytest.mark.slow)]
)
def test_on_the_adapter(layout, integrator):
    m, rng, count = spec_of("servos", integrator).compile(), np.random.default_rng(0), 200
    envs = PhyzVectorEnv(m, count, task=Driven, frame_skip=2, layout=layout)
    envs.reset()
    v = rng.normal(0, 2, (count, m.nv)).astype(np.float32)
    envs.world_state.upload(v=v)
    worlds = [mujoco.MjData(m) for _ in v]
    for d, velocity in zip(worlds, v, strict=True):
        d.qvel = velocity
    for actions in rng.normal(size=(4, count, m.nu)).astype(np.float32):
        ours = envs.step(actions)[0]
        for d, d.ctrl in zip(worlds, actions, strict=True):
            mujoco.mj_step(m, d, 2)
    theirs = np.array([[*d.qpos, *d.qvel, *d.act, *d.actuator_force, *d.ctrl[[5, 6, 7, 11]]] for d in worlds])
    median, tail = np.percentile((abs(ours - theirs) / (1 + abs(theirs))).max(axis=1), [50, 99])
    assert median <= 1e-5
    assert tail <= 1e-3


def speeds(envs, *pushes):
    return np.array([envs.step(np.full((envs.num_envs, 1), push))[0][:, 1] * 100 for push in pushes]).T.round(4)


@pytest.fixture
def carts():
    """Two carts that have pushes of 1 and 2 on the way."""
    envs = PhyzVectorEnv(LATE_CART, 2, max_episode_steps=6)
    envs.reset()
    assert not speeds(envs, 1, 2).any()
    return envs


def test_a_reset_drops_the_controls_on_their_way(carts):
    carts.reset(options={"reset_mask": np.array([True, False])})
    assert speeds(carts, 0, 0, 0, 4).tolist() == [[0, 0, 0, 0], [0, 1, 3, 3]]
    assert speeds(carts, 0, 0, 0)[1].tolist() == [0, 0, 0]  # An autoreset has dropped the last push.


def test_set_state_leaves_the_history_and_set_attr_changes_it(carts):
    assert np.array(carts.get_attr("ctrl_history")).tolist() == [[2, 1, 0]] * 2
    carts.call("set_state", [0.0], [0.0])
    carts.set_attr("ctrl_history", [carts.get_attr("ctrl_history")[0], [0, 0, 5]])
    assert speeds(carts, 0, 0, 0).tolist() == [[0, 1, 3], [5, 5, 5]]


def test_snapshots_checkpoints_and_pickles_hold_the_history(carts, tmp_path):
    snapshot, copy = carts.world_state.snapshot(), pickle.loads(pickle.dumps(carts))
    carts.save_checkpoint(tmp_path / "carts.npz")
    carts.reset()
    carts.world_state.restore(snapshot)
    loaded = PhyzVectorEnv(LATE_CART, 2, max_episode_steps=6)
    loaded.load_checkpoint(tmp_path / "carts.npz")
    for envs in (carts, copy, loaded):
        assert speeds(envs, 0, 0, 0).tolist() == [[0, 1, 3]] * 2


@pytest.mark.parametrize("layout", ["free", "team"])
def test_the_history_lasts_from_one_dispatch_of_a_step_to_the_next(layout, monkeypatch):
    monkeypatch.setattr(default_device(), "_loop_cap", 65535)
    envs = PhyzVectorEnv(LATE_CART, 1, frame_skip=5, layout=layout)
    envs.reset()
    assert speeds(envs, 1, 0).tolist() == [[2, 5]]
