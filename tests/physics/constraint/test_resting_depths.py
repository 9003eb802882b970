"""A stiff contact rests within float32's rounding of a pose, and still begins to touch when MuJoCo's does."""

import mujoco
import numpy as np
import pytest
from physics.parity import assert_states_step_alike, visited_states

SCENE = """<mujoco><option impratio="10" integrator="{}"/>
  <default><geom friction="0.1" solimp="0.99 0.99 0.001"/></default>
  <asset><mesh name="wedge" vertex="-.1 -.07 0  .1 -.07 0  .1 .07 0  -.1 .07 0  0 -.03 .05  0 .03 .05"/></asset>
  <worldbody>{}</worldbody></mujoco>"""
PLANE = '<geom type="plane" size="0 0 1" pos="0 0 -.1" euler="1 2 0"/>'
TABLE = '<body mocap="true" pos=".1 0 -.2" euler="0 1 30"><geom type="box" size="2 2 .1"/></body>'
LOOSE = '<body pos="0 0 {}" euler="{}"><freejoint/><geom {}/></body>'
CAPSULE = LOOSE.format(0, "20 80 0", 'type="capsule" size=".05 .2"')
BOX = LOOSE.format(-0.04, "3 5 0", 'type="box" size=".1 .07 .03"')
ARM = """<body mocap="true" pos="0 .25 0"><body pos="0 0 -.01" euler="0 0 35">
  <joint type="slide" axis="0 .1 -1" ref=".3" range=".2 .31"/><joint axis="0 -1 .1" pos=".01 0 0" ref="200"/>
  <geom size=".03"/><body pos=".2 0 -.01" euler="0 20 0"><joint type="ball" pos="-.01 0 0" stiffness=".2"/>
    <geom type="capsule" fromto="0 -.1 -.02 .1 .1 0" size=".03"/></body></body></body>"""


def slow(name, *values):
    return pytest.param(*values, id=name, marks=pytest.mark.slow)


@pytest.mark.parametrize(
    ("bodies", "integrator"),
    [
        pytest.param(PLANE + ARM, "Euler", id="arm"),
        slow("capsule", PLANE + CAPSULE, "Euler"),
        slow("rk4", PLANE + CAPSULE, "RK4"),
        slow("box", PLANE + BOX, "Euler"),
        slow("mesh", PLANE + LOOSE.format(-0.08, "3 5 0", 'type="mesh" mesh="wedge"'), "Euler"),
        slow("cylinder", PLANE + LOOSE.format(0, "20 80 0", 'type="cylinder" size=".05 .2"'), "Euler"),
        slow("ellipsoid", PLANE + LOOSE.format(-0.04, "3 5 0", 'type="ellipsoid" size=".1 .07 .03"'), "Euler"),
        slow("capsule on box", TABLE + CAPSULE, "Euler"),
        slow("box on box", TABLE + BOX, "Euler"),
    ],
)
def test_bodies_that_slide_and_roll(bodies, integrator):
    m, rng = mujoco.MjModel.from_xml_string(SCENE.format(integrator, bodies)), np.random.default_rng(0)
    states = np.concatenate([visited_states(m, 60, 8, rng)[0][20:] for _ in range(15)])
    assert assert_states_step_alike(m, states, frame_skip=4) == "team"
