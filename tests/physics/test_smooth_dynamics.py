"""Joints, tendons, actuators and integrators in float64, against MuJoCo, on models without constraints."""

import mujoco
import numpy as np
import pytest
from physics.internals import FloatWorld, floats
from physics.parity import MODELS

from phyz_env._physics.support import check_supported

INTEGRATORS = ("Euler", "RK4")


def puppet(integrator="Euler"):
    spec = mujoco.MjSpec.from_file(str(MODELS / "smooth" / "puppet.xml"))
    spec.option.integrator = getattr(mujoco.mjtIntegrator, f"mjINT_{integrator.upper()}")
    return spec


def assert_steps_as_mujoco(spec, count=4):
    m, rng = spec.compile(), np.random.default_rng(0)
    check_supported(m, "the model")
    for _ in range(count):
        d = mujoco.MjData(m)
        mujoco.mj_integratePos(m, d.qpos, rng.normal(0, 1.5, m.nv), 1.0)
        d.qvel, d.ctrl = rng.normal(0, 3, m.nv), rng.normal(0, 1, m.nu)
        ours = FloatWorld(m).step(d.qpos, d.qvel, d.ctrl)
        mujoco.mj_step(m, d)
        for name in ("ten_length", "ten_velocity", "qfrc_actuator", "qvel", "qpos"):
            np.testing.assert_allclose(floats(getattr(ours, name)), getattr(d, name), 1e-9, 1e-9, err_msg=name)


@pytest.mark.parametrize("integrator", INTEGRATORS)
def test_ball_joints_springs_and_spatial_tendons(integrator):
    assert_steps_as_mujoco(puppet(integrator))
