"""Adhesion actuators against MuJoCo. Only the team engine has them."""

import mujoco
import numpy as np
import pytest
from physics.internals import sensors_env

from phyz_env import PhyzVectorEnv
from phyz_env._verify.reference import converge
from phyz_env.tasks import Task

# A sticky pad on an arm, a ball, and a sticky rod between the ball and the floor. All attract across a gap.
STICKY = """
<mujoco>
  <default><geom gap="0.02"/></default>
  <worldbody>
    <geom type="plane" size="0 0 1"/>
    <body pos="0.3 0 0.2">
      <joint name="lift" type="slide" actuatorfrcrange="-2 2"/><geom size="0.03"/>
      <body name="pad" pos="-0.1 0 0"><joint axis="0 -1 0"/><geom size="0.05" pos="-0.08 0 -0.03"/></body>
    </body>
    <body name="rod" pos="0 0 0.05"><freejoint/><geom type="capsule" size="0.04 0.15" euler="0 90 0"/></body>
    <body pos="0.02 0 0.15"><freejoint/><geom size="0.05"/></body>
  </worldbody>
  <actuator>
    <adhesion name="pad" body="pad" gain="10" ctrlrange="0 1"/>
    <general body="rod" gainprm="20" dyntype="filter" dynprm="0.01"/>
    <motor joint="lift"/>
  </actuator>
  <keyframe><key ctrl="0.5 0 0" act="0.7"/></keyframe>
</mujoco>
"""


class Sticking(Task):
    keyframe = 0

    def reward(self, world):
        return 0.0

    def observe(self, world):
        return np.concatenate([world.qpos, world.qvel, world.actuator_force, world.qfrc_actuator])


@pytest.mark.slow
def test_the_pull_is_shared_among_contacts_that_touch_and_that_are_in_the_gap():
    m, rng, count = mujoco.MjModel.from_xml_string(STICKY), np.random.default_rng(0), 400
    envs, d = PhyzVectorEnv(m, count, task=Sticking, frame_skip=2), mujoco.MjData(m)
    converge(m)

    def seen():
        return [*d.qpos, *d.qvel, *d.actuator_force, *d.qfrc_actuator]

    mujoco.mj_resetDataKeyframe(m, d, 0)
    mujoco.mj_forward(m, d)
    assert d.qfrc_actuator[:2].any()
    np.testing.assert_allclose(envs.reset()[0], [seen()] * count, 1e-5, 1e-5)

    q, v = (m.qpos0 + rng.normal(0, 0.015, (count, m.nq))).astype(np.float32), rng.normal(0, 0.3, (count, m.nv))
    v, actions, theirs, contacts = v.astype(np.float32), rng.random((count, m.nu), np.float32), [], []
    for state in zip(q, v, actions, strict=True):
        mujoco.mj_resetDataKeyframe(m, d, 0)
        d.qpos, d.qvel, d.ctrl = state
        mujoco.mj_step(m, d, 2)
        theirs.append(seen())
        contacts += d.contact.exclude.tolist()
    assert min(np.bincount(contacts)) > 200
    envs.world_state.upload(q=q, v=v)
    errors = (abs(envs.step(actions)[0] - theirs) / (1 + np.abs(theirs))).max(axis=1)
    assert np.median(errors) <= 1e-5
    assert np.percentile(errors, 99) <= 1e-3


def test_its_velocity_cannot_be_sensed():
    with pytest.raises(ValueError, match="the velocity of an adhesion actuator"):
        sensors_env(STICKY.replace("<keyframe>", '<sensor><actuatorvel actuator="pad"/></sensor><keyframe>'), 1)
