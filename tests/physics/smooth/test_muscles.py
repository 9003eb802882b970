"""Tendons that wrap geoms, and muscles, against MuJoCo: in float64, and on the adapter with both engines."""

from collections import Counter

import mujoco
import numpy as np
import pytest
from physics.internals import FloatWorld, floats, tendons_at
from physics.parity import MODELS
from physics.smooth.test_smooth_dynamics import INTEGRATORS, assert_steps_as_mujoco, spec_of
from physics.test_varied_physics import Edited

from phyz_env import PhyzVectorEnv
from phyz_env.tasks import Task

MUSCLES = MODELS / "smooth" / "muscles.xml"
THROUGH_A_GEOM = 1e-6  # MuJoCo stops its search for the point of contact there.


def poses(m, count, rng):
    spread = np.where(m.jnt_type[m.dof_jntid] % 2, 1.5, 0.1)  # Balls and hinges turn far.
    for _ in range(count):
        q = m.qpos0.copy()
        mujoco.mj_integratePos(m, q, rng.normal(0, spread), 1.0)
        yield q.astype(np.float32).astype(float)


def test_lengths_and_moment_arms_on_and_off_every_geom():
    m, rng, touches = spec_of("muscles").compile(), np.random.default_rng(0), Counter()
    d = mujoco.MjData(m)
    for d.qpos in poses(m, 150, rng):
        d.qvel = rng.normal(size=m.nv)
        mujoco.mj_forward(m, d)
        lengths, rows = tendons_at(m, d.qpos)
        np.testing.assert_allclose(lengths, d.ten_length, 0, 1e-11)
        np.testing.assert_allclose(rows @ d.qvel, d.ten_velocity, 0, THROUGH_A_GEOM)
        for t, (at, count) in enumerate(zip(d.ten_wrapadr, d.ten_wrapnum, strict=True)):
            touches.update((t, geom) for geom in set(d.wrap_obj.flat[at : at + count]) if geom >= 0)
    assert len(touches) == (m.wrap_type > int(mujoco.mjtWrap.mjWRAP_SITE)).sum()
    assert all(5 <= count < 150 for count in touches.values()), touches


@pytest.mark.parametrize("shape", ["sphere", "cylinder"])
@pytest.mark.parametrize("side", ["", "0 1 0", "0 -1 0", "0 0 1", "-1 0.1 0", "0 0 0"])
@pytest.mark.parametrize("end", ["1 0 0", "1 0 0.5", "-2 0 0", "-1 0.5 0", "0.1 0 0"])
def test_sites_exactly_in_line(shape, side, end):
    if (side, end) in (("0 0 1", "1 0 0"), ("0 0 1", "1 0 0.5")):
        end = "1 0.1 0"  # Here the side site would be on the tendon's line, on neither side.
    m = mujoco.MjModel.from_xml_string(f"""
    <mujoco>
      <worldbody>
        <site name="start" pos="-1 0 0"/><site name="side" pos="{side or "0 0 0"}"/>
        <geom name="post" type="{shape}" size="0.3 1" contype="0"/>
        <body pos="{end}"><freejoint/><geom size="0.01" contype="0"/><site name="end"/></body>
      </worldbody>
      <tendon>
        <spatial><site site="start"/><geom geom="post" {'sidesite="side"' * bool(side)}/><site site="end"/></spatial>
      </tendon>
    </mujoco>""")
    d = mujoco.MjData(m)
    d.qvel[:3] = 1, 2, 3
    mujoco.mj_forward(m, d)
    lengths, rows = tendons_at(m, d.qpos)
    np.testing.assert_allclose([*lengths, *rows @ d.qvel], [*d.ten_length, *d.ten_velocity], 0, THROUGH_A_GEOM)


@pytest.mark.parametrize("integrator", INTEGRATORS)
def test_a_step_in_float64(integrator):
    assert_steps_as_mujoco(spec_of("muscles", integrator), 3 if integrator == "RK4" else 10, THROUGH_A_GEOM)


def test_a_wrapped_geom_feels_the_tendon():
    m, rng = spec_of("muscles").compile(), np.random.default_rng(0)
    for q in poses(m, 5, rng):
        d = mujoco.MjData(m)
        d.qpos, d.act = q, rng.random(m.na)
        ours = FloatWorld(m).step(d.qpos, d.qvel, d.ctrl, act=d.act)
        mujoco.mj_step(m, d)
        mujoco.mj_rnePostConstraint(m, d)
        np.testing.assert_allclose(floats(ours.cfrc_ext), d.cfrc_ext, 0, THROUGH_A_GEOM * abs(d.cfrc_ext).max())


def test_a_muscle_varies_in_force_and_follows_the_masses_by_its_scale():
    edited = Edited(MUSCLES.read_text(), ["body_mass", "actuator_gainprm"])
    assert np.argwhere(edited.ours.varies("actuator_gainprm")).tolist() == [
        *([k, 2] for k in (0, 2, 3, 4)),
        [6, 0],
        [7, 2],
    ]
    assert edited.error() < THROUGH_A_GEOM
    scaled = [1, 5]
    np.testing.assert_allclose(floats(edited.ours.actuator_acc0[scaled]), edited.theirs.actuator_acc0[scaled])
    assert (abs(edited.ours.nominal.actuator_acc0 / edited.theirs.actuator_acc0 - 1)[scaled] > 0.01).all()


class Pulling(Task):
    """Starts with its muscles tense, and shows their forces."""

    def reset(self, world):
        world.act[:] = 0.5

    def reward(self, world):
        return 0.0

    def observe(self, world):
        return np.concatenate([world.qpos, world.qvel, world.act, world.actuator_force, world.qfrc_actuator])


@pytest.mark.parametrize("layout", ["free", pytest.param("team", marks=pytest.mark.slow)])
def test_on_the_adapter(layout):
    m, rng, count = spec_of("muscles").compile(), np.random.default_rng(0), 300
    envs, d = PhyzVectorEnv(m, count, task=Pulling, frame_skip=3, layout=layout), mujoco.MjData(m)

    def seen():
        return [*d.qpos, *d.qvel, *d.act, *d.actuator_force, *d.qfrc_actuator]

    d.act = 0.5
    mujoco.mj_forward(m, d)
    np.testing.assert_allclose(envs.reset()[0], [seen()] * count, 1e-4, 1e-4)

    q, v = np.array(list(poses(m, count, rng))), rng.normal(size=(count, m.nv)).astype(np.float32)
    actions, theirs = rng.uniform(-0.2, 1.2, (count, m.nu)).astype(np.float32), []
    envs.world_state.upload(q=q, v=v)
    for state in zip(q, v, actions, strict=True):
        mujoco.mj_resetData(m, d)
        d.qpos, d.qvel, d.ctrl, d.act = *state, 0.5
        mujoco.mj_step(m, d, 3)
        theirs.append(seen())
    errors = abs(envs.step(actions)[0] - theirs) / (1 + np.abs(theirs))
    median, tail = np.percentile(errors[:, : m.nq + m.nv + m.na].max(axis=1), [50, 99])
    assert median <= 1e-5
    assert tail <= 1e-3
