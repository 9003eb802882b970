"""Joints, tendons, actuators and integrators in float64, against MuJoCo."""

import mujoco
import numpy as np
import pytest
from physics.internals import FloatWorld, floats
from physics.parity import MODELS

from phyz_env._load.unsupported import check_supported
from phyz_env._verify.reference import converge

INTEGRATORS = ("Euler", "implicitfast", "RK4")


def puppet(integrator="Euler"):
    return spec_of("puppet", integrator)


def spec_of(name, integrator="Euler"):
    spec = mujoco.MjSpec.from_file(str(MODELS / "smooth" / f"{name}.xml"))
    spec.option.integrator = getattr(mujoco.mjtIntegrator, f"mjINT_{integrator.upper()}")
    return spec


def assert_steps_as_mujoco(spec, count=4, tolerance=1e-9):
    m, rng = spec.compile(), np.random.default_rng(0)
    converge(m)
    check_supported(m, "the model")
    for _ in range(count):
        d = mujoco.MjData(m)
        mujoco.mj_integratePos(m, d.qpos, rng.normal(0, 1.5, m.nv), 1.0)
        d.qvel, d.ctrl, d.act = rng.normal(0, 3, m.nv), rng.normal(0, 1, m.nu), rng.normal(0, 1, m.na)
        d.mocap_pos += rng.normal(0, 0.3, (m.nmocap, 3))
        d.mocap_quat += rng.normal(0, 0.3, (m.nmocap, 4))
        ours = FloatWorld(m).step(d.qpos, d.qvel, d.ctrl, act=d.act, mocap_pos=d.mocap_pos, mocap_quat=d.mocap_quat)
        mujoco.mj_step(m, d)
        for name in ("ten_length", "ten_velocity", "actuator_force", "qfrc_actuator", "act", "qvel", "qpos"):
            np.testing.assert_allclose(
                floats(getattr(ours, name)), getattr(d, name), tolerance, tolerance, err_msg=name
            )
        np.testing.assert_allclose(floats([ours.xpos(b) for b in range(m.nbody)]), d.xpos, 1e-9, 1e-9)


@pytest.mark.parametrize("integrator", INTEGRATORS)
def test_ball_joints_tendons_and_actuators(integrator):
    assert_steps_as_mujoco(puppet(integrator), 4 if integrator == "RK4" else 12)


@pytest.mark.parametrize("integrator", INTEGRATORS[:2])
@pytest.mark.parametrize(
    "flags", ["spring", "damper", "spring damper", "gravity", "clampctrl", "actuation", "eulerdamp"]
)
def test_flags(integrator, flags):
    spec = puppet(integrator)
    spec.option.disableflags = sum(int(getattr(mujoco.mjtDisableBit, f"mjDSBL_{x}")) for x in flags.upper().split())
    assert_steps_as_mujoco(spec, 2)


@pytest.mark.parametrize("integrator", INTEGRATORS)
def test_disabled_actuator_groups(integrator):
    spec = puppet(integrator)
    spec.option.disableactuator = 0b110
    assert_steps_as_mujoco(spec, 2)


@pytest.mark.parametrize("integrator", INTEGRATORS)
def test_polynomial_springs_and_dampers_and_slider_cranks(integrator):
    assert_steps_as_mujoco(spec_of("linkage", integrator), 3 if integrator == "RK4" else 10)


@pytest.mark.parametrize("integrator", INTEGRATORS)
@pytest.mark.parametrize("zero", ["", "density", "viscosity"])
def test_the_ellipsoid_fluid_model(integrator, zero):
    spec = spec_of("fins", integrator)
    if zero:
        setattr(spec.option, zero, 0.0)
    spec.geoms[0].fluid_ellipsoid = 0.6
    assert_steps_as_mujoco(spec, 2)


def test_ellipsoids_at_rest_in_still_water():
    m = spec_of("fins", "implicitfast").compile()
    m.opt.wind, d = 0, mujoco.MjData(m)
    ours = FloatWorld(m).step(d.qpos, d.qvel, d.ctrl)
    mujoco.mj_step(m, d)
    np.testing.assert_allclose(floats(ours.qvel), d.qvel, 0, 1e-12)


def test_a_weld_drags_a_body_after_a_mocap_body():
    spec = puppet("implicitfast")
    spec.add_equality(type=mujoco.mjtEq.mjEQ_WELD, objtype=mujoco.mjtObj.mjOBJ_SITE, name1="hook", name2="nose")
    assert_steps_as_mujoco(spec, 2)


def test_gravity_compensation_by_actuators_needs_none():
    spec = puppet()
    for element in (*spec.keys, *spec.actuators):
        spec.delete(element)
    assert_steps_as_mujoco(spec, 2)
