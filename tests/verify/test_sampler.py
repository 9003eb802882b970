"""The states and controls that `verify` draws."""

import numpy as np
import pytest
from gymnasium.spaces import Box

from phyz_env._load.load import resolve_model
from phyz_env._verify.compare import verify
from phyz_env._verify.reference import BareReference
from phyz_env._verify.states import Sampler

MODEL = """
<mujoco>
  <compiler angle="radian"/>
  <default><joint damping="0.1"/></default>
  <worldbody>
    <geom type="plane" size="0 0 1"/>
    <body pos="0 0 0.5">
      <joint name="lift" axis="0 1 0" range="-2 2" frictionloss="0.1"/>
      <geom type="box" size="0.2 0.02 0.03" pos="0.4 0 0"/>
    </body>
    <body pos="0 1 2"><joint name="follower"/><geom size="0.1"/></body>
    <body pos="0 2 2"><joint name="spool"/><geom size="0.1"/></body>
    <body pos="0 3 2"><joint type="ball" range="0 0.7"/><geom size="0.1"/></body>
  </worldbody>
  <tendon><fixed range="-3 3"><joint joint="spool" coef="0.5"/></fixed></tendon>
  <equality><joint joint1="follower" joint2="lift"/></equality>
  <actuator><position joint="lift" kp="50" ctrlrange="-2 2"/><motor joint="spool" gear="0.01"/></actuator>
  <keyframe><key/><key name="home" qpos="-1.7 -1.7 0 1 0 0 0"/></keyframe>
</mujoco>
"""


@pytest.fixture
def sampler():
    return Sampler(BareReference(resolve_model(MODEL), 1), Box(-2, 2, (2,)), np.random.default_rng(0))


def test_servo_targets_lie_about_the_home_keyframe(sampler):
    np.testing.assert_allclose([sampler.usual_actions.low, sampler.usual_actions.high], [[-2, -2], [-1.1, 2]], 1e-6)


def test_each_kind_is_posed_with_the_equalities_holding(sampler):
    posed = sampler.draw(20, 25)[20:]
    for kind in ("ball limit", "tendon limit", "hinge limit", "plane-box contact"):
        assert sum(kind in case.kinds for case in posed) >= 5, kind
    assert {kind for case in posed for kind in case.kinds} <= set(sampler.kinds)
    assert max(abs(case.q[0] - case.q[1]) for case in posed) < 3e-3


def test_a_model_that_tangles_gets_its_states_with_little_untangling():
    """A snake of 60 hinges, whose head is its only box. Random poses alone take 600,000 overlaps."""
    bead = '<body pos="0.04 0 0"><joint axis="0 {} {}" range="-90 90" armature="1e-3"/><geom size="0.015"/>'
    bead += '<geom size="0.002" pos="0 0.02 0"/><geom size="0.002" pos="0 -0.02 0"/>'
    beads = "".join(bead.format(k % 2, 1 - k % 2) for k in range(60)) + "</body>" * 60
    snake = f'<body pos="0 0 0.02"><freejoint/><geom type="box" size="0.01 0.01 0.01"/>{beads}</body>'
    model = f'<mujoco><worldbody><geom type="plane" size="0 0 1"/>{snake}</worldbody></mujoco>'
    sampler = Sampler(BareReference(resolve_model(model), 1), Box(-1, 1, (0,)), np.random.default_rng(0))
    cases = sampler.draw(20, 40)
    for kind in ("sphere-box contact", "sphere-sphere contact", "plane-box contact"):
        assert len({case.q.tobytes() for case in cases if kind in case.kinds}) >= 40, kind
    assert sampler._settler.overlaps < 200_000


def test_activations_are_part_of_the_state():
    model = """
    <mujoco>
      <worldbody><body><joint name="hinge"/><geom size="0.1"/></body></worldbody>
      <actuator><general joint="hinge" dyntype="filter" dynprm="0.02"/></actuator>
      <keyframe><key act="0.5"/></keyframe>
    </mujoco>"""
    cases = Sampler(BareReference(resolve_model(model), 1), Box(-1, 1, (1,)), np.random.default_rng(0)).draw(50, 0)
    assert np.std([case.act for case in cases]) > 0.05
    assert verify(model, None, states=50, keyframe=0).passed


@pytest.mark.parametrize("gravity", [0, -9.81])
def test_no_state_is_at_rest_exactly_on_the_floor(gravity):
    model = f"""
    <mujoco>
      <option gravity="0 0 {gravity}"/>
      <worldbody><geom type="plane" size="0 0 1"/><body pos="0 0 1"><freejoint/><geom size="1"/></body></worldbody>
    </mujoco>"""
    cases = Sampler(BareReference(resolve_model(model), 1), Box(-1, 1, (0,)), np.random.default_rng(0)).draw(500, 0)
    assert all(case.v.any() for case in cases)
