"""What the team engine does in its own way or alone, all in one small model, since each kernel is slow to compile."""

import mujoco
import numpy as np
from physics.smooth.test_tendon_armature import assert_forces_match

# A muscle lifts a sticky foot over a post with capstan friction. A late motor turns a wheel by a belt with armature.
CRANE = """
<mujoco>
  <default><geom contype="0" conaffinity="0"/><joint damping="0.1"/></default>
  <worldbody>
    <geom type="plane" size="0 0 1" conaffinity="1" condim="1"/>
    <geom name="post" type="cylinder" size="0.1 0.1" pos="0.1 0 0.6" euler="90 0 0"/>
    <site name="over" pos="0.1 0 0.8"/>
    <body name="foot" pos="0 0.05 0.06">
      <joint name="lift" type="slide"/><geom size="0.05" contype="1" gap="0.03" condim="1"/><site name="foot"/>
      <body pos="0.3 0 0.2">
        <joint name="wheel" axis="0 -1 0"/><geom size="0.08"/><site name="rim" pos="0.1 0 0"/>
      </body>
    </body>
  </worldbody>
  <tendon>
    <spatial name="rope" stiffness="5" springlength="0 0.5">
      <site site="foot"/><geom geom="post" sidesite="over" capstan="0.2"/><site site="rim"/>
    </spatial>
    <fixed name="belt" armature="0.02"><joint joint="lift" coef="3"/><joint joint="wheel" coef="1"/></fixed>
  </tendon>
  <actuator>
    <muscle tendon="rope" lengthrange="0.9 1.4" force="50"/>
    <motor tendon="belt" delay="0.002" nsample="1"/>
    <adhesion body="foot" gain="20" ctrlrange="0 1"/>
  </actuator>
</mujoco>
"""


def test_a_wrapped_muscle_capstan_friction_armature_a_delay_and_adhesion():
    m, rng, count = mujoco.MjModel.from_xml_string(CRANE), np.random.default_rng(0), 300
    q, v = rng.normal(0, [0.02, 1], (count, 2)), rng.normal(size=(count, 2)) * 10 ** rng.uniform(-3, 0, (count, 1))
    worlds = assert_forces_match(m, q.astype(np.float32), v.astype(np.float32), rng.random((count, 3), np.float32))
    assert min(np.bincount([d.contact.exclude[0] if d.ncon else 2 for d in worlds])) >= 30
