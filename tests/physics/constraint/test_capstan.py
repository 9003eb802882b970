"""Capstan friction against MuJoCo. Only the team engine has it."""

import mujoco
import numpy as np
import pytest
from physics.parity import MODELS, sample
from physics.smooth.test_tendon_armature import assert_forces_match

from phyz_env import PhyzVectorEnv

# Two weights on a rope that goes over a post by half a turn.
WEIGHTS = """
<mujoco>
  <default><geom contype="0" conaffinity="0"/><joint type="slide"/></default>
  <worldbody>
    <geom name="post" type="cylinder" size="0.1 0.1" pos="0 0 1" euler="90 0 0"/><site name="over" pos="0 0 1.2"/>
    <body pos="-0.1 0 0"><joint/><geom size="0.02" mass="{}"/><site name="heavy"/></body>
    <body pos="0.1 0 0"><joint/><geom size="0.02" mass="1"/><site name="light"/></body>
  </worldbody>
  <tendon>
    <spatial stiffness="2000" damping="40" springlength="0 2.31">
      <site site="heavy"/><geom geom="post" sidesite="over" capstan="0.35"/><site site="light"/>
    </spatial>
  </tendon>
</mujoco>
"""


@pytest.mark.slow
@pytest.mark.parametrize(("integrator", "friction"), [("Euler", 1), ("implicitfast", 0.1), ("Euler", 3)])
def test_bends_that_hold_and_that_slip_either_way(integrator, friction):
    m = mujoco.MjModel.from_xml_path(str(MODELS / "constraints" / "capstans.xml"))
    m.opt.integrator = getattr(mujoco.mjtIntegrator, f"mjINT_{integrator.upper()}")
    m.wrap_capstan *= friction
    rng, count = np.random.default_rng(0), 400
    q, ctrl = m.qpos0 + rng.normal(0, 0.2, (count, m.nq)), rng.normal(0.5, 1, (count, m.nu))
    v = rng.normal(size=(count, m.nv)) * 10 ** rng.uniform(-3, 0.5, (count, 1))
    worlds = assert_forces_match(m, *(x.astype(np.float32) for x in (q, v, ctrl)))
    assert sum(abs(d.qfrc_constraint).max() > 0.1 for d in worlds) == count


def test_verify_does_not_take_a_bend_for_a_contact():
    _, cases, _ = sample(MODELS / "constraints" / "capstans.xml", 5, 0)
    assert [case.kinds for case in cases] == [frozenset()] * 5


@pytest.mark.slow
def test_eight_bends_the_most_that_mujoco_takes():
    beads = (
        f'<body pos="{k / 5} 0 {k % 2 / 4}"><joint type="slide" axis="1 {k} 4"/><geom size=".05" contype="0"/>'
        f'<site name="{k}"/></body>'
        for k in range(10)
    )
    sites = (f'<site site="{k}" capstan="{0.3 * (0 < k < 9)}"/>' for k in range(10))
    tendon = f'<tendon><spatial stiffness="10" springlength="0 1">{"".join(sites)}</spatial></tendon>'
    m = mujoco.MjModel.from_xml_string(f"<mujoco><worldbody>{''.join(beads)}</worldbody>{tendon}</mujoco>")
    rng, count = np.random.default_rng(0), 200
    q, v = rng.normal(0, 0.1, (count, 10)), rng.normal(size=(count, 10)) * 10 ** rng.uniform(-3, 0, (count, 1))
    assert_forces_match(m, q.astype(np.float32), v.astype(np.float32), np.zeros((count, 0)))


@pytest.mark.slow
@pytest.mark.parametrize(("mass", "holds"), [(2.5, True), (4.0, False)])
def test_a_post_holds_up_to_three_times_the_counterweight(mass, holds):
    m = mujoco.MjModel.from_xml_string(WEIGHTS.format(mass))
    envs, d = PhyzVectorEnv(m, 1, frame_skip=250), mujoco.MjData(m)
    envs.reset()
    ours = envs.step(np.zeros(envs.action_space.shape))[0][0]
    mujoco.mj_step(m, d, 250)
    np.testing.assert_allclose(ours, [*d.qpos, *d.qvel], 0, 1e-4)
    assert (abs(ours[2:]).max() < 0.1) == holds
