"""The adhesion of geoms and pairs, against MuJoCo."""

import mujoco
import numpy as np
import pytest
from physics.constraint.test_constraint_kinds import compiled, text_of, visit
from physics.internals import forces_env

# The floor adds to every geom's but that of the higher priority. The bar and one pair attract across a gap.
STICKY = {
    'name="floor"': 'name="floor" adhesion="2"',
    'gap="0.01"': 'gap="0.02" adhesion="3"',
    'priority="1"': 'priority="1" adhesion="5"',
    'gap="0.002"': 'gap="0.01" adhesion="4"',
}


@pytest.mark.slow
@pytest.mark.parametrize(
    "option",
    [
        "",
        '<option cone="elliptic" noslip_iterations="2"/>',
        '<option><flag spring="disable" damper="disable"/></option>',
    ],
    ids=["pyramids", "cones and noslip", "no passive forces"],
)
def test_steps_and_forces(option):
    m = compiled(text_of("surfaces", STICKY | {"</mujoco>": f"{option}</mujoco>"}))
    starts, rates, forces, pulling, in_gap, force = [], [], [], 0, 0, np.zeros(6)
    for start, d in visit(m, 1000):
        mujoco.mj_rnePostConstraint(m, d)
        starts.append(start)
        rates.append(d.qvel.copy())
        forces.append(np.r_[d.qfrc_constraint, d.cfrc_ext.flat])
        for k, contact in enumerate(d.contact):
            mujoco.mj_contactForce(m, d, k, force)
            pulling += force[0] < 0 and contact.dist < contact.includemargin
            in_gap += force[0] < 0 and contact.dist > contact.includemargin
    assert pulling >= 5
    assert in_gap >= 100
    q, v, ctrl = map(np.float32, zip(*starts, strict=True))
    envs = forces_env(m, len(q))
    envs.reset()
    envs.world_state.upload(q=q, v=v)
    errors = abs(envs.step(ctrl)[0] - forces).max(axis=1) / (1 + np.abs(forces).max(axis=1))
    assert np.percentile(errors, 99) <= 1e-3
    errors = (abs(envs.world_state.download()[1] - rates) / (1 + np.abs(rates))).max(axis=1)
    assert np.median(errors) <= 1e-5
    assert np.percentile(errors, 99) <= 1e-3
