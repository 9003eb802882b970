"""The integrator `implicit` against MuJoCo, at speeds that set it far apart from `implicitfast`."""

import copy

import mujoco
import numpy as np
import pytest
from physics.parity import MODELS, PER_KIND, assert_states_step_alike, assert_within_bounds

from phyz_env._verify.compare import verify

# Every kind of joint, at a root and below one; a body with a diagonal mass matrix; dampers that couple dofs; and lift.
WHIRLING = """
<mujoco>
  <option integrator="implicit" timestep="0.01"><flag contact="disable"/></option>
  <default><geom type="box" size="0.1 0.05 0.02" pos="0.1 0.02 0.03" euler="10 20 30"/></default>
  <worldbody>
    <site name="post" pos="0 0 1"/>
    <body>
      <freejoint/><geom/>
      <body pos="0.2 0 0">
        <joint name="ball" type="ball" pos="0 0.02 0" damping="0.01"/><geom/>
        <body pos="0.2 0.1 0">
          <joint name="slide" type="slide" axis="1 -1 0"/><joint name="hinge" axis="0 -1 1" armature="0.001"/><geom/>
        </body>
      </body>
      <body pos="-0.2 0 0"><joint name="tail"/><geom/></body>
    </body>
    <body pos="1 0 0"><freejoint/><geom pos="0 0 0" euler="0 0 0"/><site name="hook" pos="0.1 0 0"/></body>
    <body pos="2 0 0">
      <joint type="slide" axis="1 0 0"/><joint axis="0 1 0"/><geom/>
      <body pos="0.2 0 0"><joint type="ball"/><geom fluidshape="ellipsoid"/></body>
    </body>
  </worldbody>
  <tendon>
    <fixed damping="0.2"><joint joint="slide" coef="3"/><joint joint="hinge" coef="-0.5"/></fixed>
    <fixed damping="0.02"><joint joint="tail" coef="1"/><joint joint="hinge" coef="1"/></fixed>
    <spatial damping="3"><site site="post"/><site site="hook"/></spatial>
  </tendon>
  <actuator><velocity joint="tail" kv="0.5"/></actuator>
</mujoco>
"""


@pytest.mark.slow
@pytest.mark.parametrize("fluid", [False, True])
def test_bodies_that_whirl(fluid):
    m, rng = mujoco.MjModel.from_xml_string(WHIRLING), np.random.default_rng(0)
    m.opt.density, m.opt.viscosity = 30 * fluid, 0.1 * fluid
    q, v = np.tile(m.qpos0, (300, 1)), rng.normal(size=(300, m.nv)) * rng.uniform(0, 15, (300, 1))
    for row in q:
        mujoco.mj_integratePos(m, row, rng.normal(size=m.nv), 0.5)
    fast = copy.copy(m)
    fast.opt.integrator = mujoco.mjtIntegrator.mjINT_IMPLICITFAST
    ends = []
    for model in (m, fast):
        d = mujoco.MjData(model)
        d.qpos, d.qvel = q[0], v[0]
        mujoco.mj_step(model, d)
        ends.append(d.qvel.copy())
    assert abs(ends[0] - ends[1]).max() > 0.01
    assert assert_states_step_alike(m, np.float32(np.c_[q, v])) == "team"


@pytest.mark.slow
@pytest.mark.parametrize(("name", "sweeps"), [("constraints/surfaces", 2), ("smooth/puppet", 0)])
def test_with_constraints_and_actuators(name, sweeps):
    m = mujoco.MjModel.from_xml_path(str(MODELS / f"{name}.xml"))
    m.opt.integrator, m.opt.noslip_iterations = mujoco.mjtIntegrator.mjINT_IMPLICIT, sweeps
    report = verify(m, None, states=300, per_kind=PER_KIND)
    assert_within_bounds(report, {kind for kind, count in report.kinds.items() if count})
