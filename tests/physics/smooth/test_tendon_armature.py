"""A tendon's armature against MuJoCo. Only the team engine has it."""

import mujoco
import numpy as np
import pytest
from physics.internals import forces_env
from physics.smooth.test_smooth_dynamics import spec_of

from phyz_env import PhyzVectorEnv
from phyz_env._verify.reference import converge


def assert_forces_match(m, q, v, ctrl, **keywords):
    """The state after two physics steps, and the observation of `forces_env`. Gives MuJoCo's worlds."""
    envs = forces_env(m, len(q), frame_skip=2, **keywords)
    envs.reset()
    envs.world_state.upload(q=q, v=v)
    forces = envs.step(ctrl)[0]
    converge(m)
    worlds = [mujoco.MjData(m) for _ in q]
    for d, *state in zip(worlds, q, v, ctrl, strict=True):
        d.qpos, d.qvel, d.ctrl = state
        mujoco.mj_step(m, d)
        mujoco.mj_forward(m, d)
        mujoco.mj_rnePostConstraint(m, d)  # After a step, this would take the armature's force from the new velocity.
        mujoco.mj_step(m, d)
    theirs = np.array([[*d.qpos, *d.qvel] for d in worlds])
    errors = (abs(np.hstack(envs.world_state.download()) - theirs) / (1 + abs(theirs))).max(axis=1)
    assert np.median(errors) <= 1e-5
    assert np.percentile(errors, 99) <= 1e-3
    theirs = np.array([[*d.qfrc_constraint, *d.cfrc_ext.flat] for d in worlds])
    assert np.percentile(abs(forces - theirs).max(axis=1) / (1 + abs(theirs).max(axis=1)), 99) <= 1e-3
    return worlds


@pytest.mark.slow
@pytest.mark.parametrize("integrator", ["Euler", "implicitfast"])
def test_motion_and_the_forces_on_the_bodies(integrator):
    m, rng, count = spec_of("winch", integrator).compile(), np.random.default_rng(0), 300
    q, v, ctrl = (rng.normal(0, *x) for x in ((0.3, (count, m.nq)), (3, (count, m.nv)), (1, (count, m.nu))))
    assert_forces_match(m, *(x.astype(np.float32) for x in (q + m.qpos0, v, ctrl)), layout="free")


def test_the_masses_cannot_vary_beside_it():
    with pytest.raises(ValueError, match=r"vary\['body_mass'\] cannot be used with a tendon's armature"):
        PhyzVectorEnv(spec_of("winch"), vary=["body_mass"])
