"""Sensors against `sensordata` after `mj_step`."""

import itertools

import mujoco
import numpy as np
import pytest
from physics.internals import FloatWorld, floats, kernel_source, sensors_env
from physics.parity import sample

from phyz_env._load.load import load_model, resolve_model

ROBOT = """
<mujoco>
  <option {option}/>
  <worldbody>
    <geom name="floor" type="plane" size="1.5 0 1"/>
    <site name="mast" pos="0.2 0 1" euler="170 10 0"/>
    <site name="patch" type="box" size="0.3 0.2 0.1" euler="0 0 20"/>
    <body name="marker" mocap="true" pos="0 1 1" euler="10 20 30"><site name="flag" pos="0.1 0 0"/></body>
    <body name="trunk" pos="0 0 0.25" euler="5 10 0">
      <freejoint/>
      <geom name="trunk" type="capsule" size="0.08 0.15" euler="0 80 0" pos="0.02 0 0" condim="{condim}"/>
      <site name="imu" pos="0.05 0.02 0.03" euler="160 20 30" type="capsule" size="0.1 0.1"/>
      <body name="thigh" pos="0.25 0 0" euler="0 20 10">
        <joint name="hip" axis="0.1 -1 0" pos="0 0 0.02" ref="10" damping="0.1"/>
        <joint name="stretch" type="slide" axis="0 0.2 1" stiffness="300" damping="1"/>
        <geom name="thigh" size="0.05" pos="0 0 -0.05"/>
        <site name="cuff" euler="30 0 0" pos="0 0.01 0" type="cylinder" size="0.05 0.08"/>
        <body name="foot" pos="0 0.05 -0.15" euler="10 0 0">
          <joint name="ankle" type="ball" pos="0 0 0.03" damping="0.01" stiffness="0.1 0.2 0.3" armature="0.001"/>
          <geom name="foot" size="0.04" pos="0.02 0 0"/>
          <site name="sole" type="ellipsoid" size="0.05 0.04 0.03" pos="0.02 0 -0.02"/>
          <body name="toe" pos="0.08 0 0"><geom size="0.03"/><site name="nail" size="0.03" pos="0 0 -0.01"/></body>
        </body>
      </body>
    </body>
    <body name="ball" pos="0 0.05 0.5"><freejoint/><geom name="ball" size="0.1" margin="0.005" gap="0.2"/></body>
    <body name="shelf" pos="0 -2 1"><geom size="0.1" contype="0" conaffinity="0"/><site name="shelf"/></body>
  </worldbody>
  <tendon>
    <spatial name="cord" stiffness="20 5 30" springlength="0.2 0.25"><site site="imu"/><site site="sole"/></spatial>
  </tendon>
  <actuator>
    <position name="servo" joint="hip" kp="5" gear="2" armature="0.002"/>
    <motor name="winch" tendon="cord" gear="3"/>
  </actuator>
  <sensor>{sensors}</sensor>
</mujoco>
"""
OBJECTS = [("site", "sole"), ("body", "thigh"), ("xbody", "toe"), ("geom", "trunk"), ("site", "flag"), ("site", "mast")]
REFERENCES = ["", 'reftype="site" refname="imu"', 'reftype="body" refname="ball"']
ALL_DATA = 'data="found force torque dist pos normal tangent"'


def frames(kinds, references):
    choices = itertools.product(kinds.split(), OBJECTS, references)
    return [f'<frame{kind} objtype="{of}" objname="{name}" {other}/>' for kind, (of, name), other in choices]


def each(kinds, attribute, names):
    return [f'<{kind} {attribute}="{name}"/>' for kind in kinds.split() for name in names.split()]


OF_MOTION = [
    *frames("pos quat xaxis yaxis zaxis linvel angvel", REFERENCES),
    *each("jointpos jointvel", "joint", "hip stretch"),
    *each("ballquat ballangvel", "joint", "ankle"),
    *each("tendonpos tendonvel", "tendon", "cord"),
    *each("actuatorpos actuatorvel", "actuator", "servo winch"),
    *each("subtreecom subtreelinvel subtreeangmom", "body", "world trunk foot"),
    *each("gyro velocimeter magnetometer rangefinder", "site", "imu sole mast"),
    "<e_potential/>",
    "<e_kinetic/>",
    '<gyro site="sole" cutoff="0.5"/>',
    '<rangefinder site="imu" cutoff="0.1"/>',
    '<framezaxis objtype="site" objname="imu" reftype="site" refname="flag"/>',
]
OF_FORCES = [
    *frames("linacc angacc", [""]),
    *each("accelerometer force torque", "site", "imu cuff sole nail shelf flag"),
    *each("touch", "site", "imu cuff sole nail patch"),
    *each("actuatorfrc", "actuator", "servo winch"),
    *each("jointactuatorfrc", "joint", "hip stretch"),
    '<tendonactuatorfrc tendon="cord"/>',
    '<touch site="imu" cutoff="20"/>',
    '<contact num="3"/>',
    f'<contact num="4" {ALL_DATA}/>',
    f'<contact geom1="ball" {ALL_DATA}/>',
    '<contact geom1="ball" geom2="floor"/>',
    f'<contact subtree1="trunk" body2="world" num="3" reduce="mindist" {ALL_DATA}/>',
    f'<contact body2="ball" num="2" reduce="mindist" {ALL_DATA}/>',
    f'<contact subtree1="thigh" reduce="netforce" {ALL_DATA}/>',
    f'<contact site="patch" reduce="netforce" {ALL_DATA}/>',
    '<contact body1="trunk" num="2" reduce="maxforce" data="force torque"/>',
]


def robot(sensors, option="", condim=3):
    return resolve_model(ROBOT.format(sensors="".join(sensors), option=option, condim=condim))


@pytest.mark.parametrize(
    ("sensors", "option", "condim", "played"),
    [
        (OF_MOTION + OF_FORCES, "", 3, 8),
        (OF_FORCES, 'integrator="implicitfast" cone="elliptic"', 6, 8),
        (OF_MOTION, 'integrator="RK4"', 1, 3),
    ],
    ids=["Euler", "implicitfast", "RK4"],
)
def test_formulas(sensors, option, condim, played):
    reference, cases, controls = sample(robot(sensors, option, condim), played, played)
    m, d = reference.model, reference.data
    m.opt.tolerance = 0  # A force sensor on a free body reads just what the solver leaves over.
    world, seen = FloatWorld(m), np.zeros(m.nsensor, bool)
    for case, ctrl in zip(cases, controls[0].astype(float), strict=True):
        reference.set_state(case.q, case.v)
        reference.step(ctrl)
        data = world.step(case.q, case.v, ctrl)
        for k, text in enumerate(sensors):
            theirs = d.sensor(k).data
            tolerance = 1e-6 * (1 + abs(theirs).max())
            np.testing.assert_allclose(floats(data.sensor(k)), theirs, 0, tolerance, err_msg=text)
            seen[k] |= theirs.any()
    silent = [text for text, any_value in zip(sensors, seen, strict=True) if not any_value]
    assert not [text for text in silent if "touch" in text or "contact" in text]


def test_a_rangefinder_against_each_shape_from_outside_and_inside():
    sizes = {
        "sphere": "0.5",
        "capsule": "0.3 0.4",
        "ellipsoid": "0.3 0.5 0.7",
        "cylinder": "0.5 0.3",
        "box": ".3 .4 .5",
    }
    rng = np.random.default_rng(0)
    for shape, size in (sizes | {"plane": "0.6 0.9 1"}).items():
        m = mujoco.MjModel.from_xml_string(f"""
        <mujoco>
          <default><geom contype="0" conaffinity="0"/></default>
          <asset><material name="glass" rgba="1 1 1 0"/></asset>
          <worldbody>
            <geom type="{shape}" size="{size}"/><geom size="3" rgba="1 1 1 0"/><geom size="4" material="glass"/>
            <body><freejoint/><geom size="0.1"/><site name="eye"/></body>
          </worldbody>
          <sensor><rangefinder site="eye"/></sensor>
        </mujoco>""")
        d, world, hits = mujoco.MjData(m), FloatWorld(m), 0
        for k in range(40):
            turn = rng.normal(size=4) if k % 4 else [0, 1, 0, 0]  # along an axis, too
            d.qpos = q = np.r_[rng.uniform(-0.6, 0.6, 3), turn / np.linalg.norm(turn)]
            mujoco.mj_forward(m, d)
            assert world.step(q, np.zeros(6), []).sensor(0)[0] == pytest.approx(d.sensordata[0], abs=1e-9), shape
            hits += d.sensordata[0] >= 0
        assert 4 < hits < 36, shape


SMALL = """
<mujoco>
  <option integrator="{integrator}"/>
  <worldbody>
    <geom type="plane" size="0 0 1"/>
    <camera name="camera"/>
    <body name="rod" pos="0 0 0.09">
      <joint type="slide" axis="0 0 1"/><joint name="pitch" axis="0 1 0"/>
      <geom type="capsule" size="0.1 0.2" euler="0 89 0"/>
      <site name="tip" pos="0.2 0 0" size="0.15" euler="170 0 0"/>
    </body>
    {world}
  </worldbody>
  <actuator><motor joint="pitch" gear="30"/></actuator>
  <sensor>{sensors}</sensor>
  {rest}
</mujoco>
"""


def small(sensors, integrator="Euler", world="", rest=""):
    return resolve_model(SMALL.format(sensors="".join(sensors), integrator=integrator, world=world, rest=rest))


@pytest.mark.parametrize("integrator", ["Euler", "RK4"])
def test_in_the_kernel_after_steps_and_after_a_reset(integrator):
    sensors = [*each("gyro rangefinder", "site", "tip"), '<framequat objtype="site" objname="tip"/>']
    sensors += each("accelerometer touch torque", "site", "tip")
    sensors += [f'<contact body1="rod" reduce="{how}" {ALL_DATA}/>' for how in ("netforce", "mindist")]
    model = small(sensors, integrator)
    reference, cases, controls = sample(model, 200, 0, frame_skip=3)
    m, d = reference.model, reference.data
    expected = []
    for case, ctrl in zip(cases, controls[0], strict=True):
        reference.set_state(case.q, case.v)
        reference.step(ctrl)
        expected.append(d.sensordata.copy())
    reference.set_state(m.qpos0, np.zeros(m.nv))

    envs = sensors_env(model, len(cases), frame_skip=3, max_episode_steps=1, autoreset_mode="SameStep")
    first = envs.reset()[0]
    envs.world_state.upload(q=[case.q for case in cases], v=[case.v for case in cases])
    again, *_, info = envs.step(controls[0])
    envs.close()
    for ours, theirs in ((np.stack(info["final_obs"]), expected), ([*first, *again], [d.sensordata])):
        for text, a, b in zip(
            sensors, *(np.hsplit(np.array(x), m.sensor_adr[1:]) for x in (ours, theirs)), strict=True
        ):
            assert np.percentile(abs(a - b).max(axis=1) / (1 + abs(b).max(axis=1)), 99) <= 1e-3, text


def test_kinetic_energy_counts_a_tendons_armature():
    cord = '<tendon><fixed armature="3"><joint joint="pitch" coef="2"/></fixed></tendon>'
    m = small(["<e_kinetic/>"], rest=cord).compiled
    d = mujoco.MjData(m)
    d.qvel = [1, 2]
    mujoco.mj_forward(m, d)
    assert FloatWorld(m).step([0, 0], [1.0, 2.0], [0]).sensor(0)[0] == pytest.approx(d.sensordata[0])


def ring(resolution):
    mesh = f'<mesh name="ring" builtin="supertorus" params="{resolution} 0.4 1 1" scale=".2 .2 .2" refpos=".2 .1 0"/>'
    return {"world": '<site name="ring" type="mesh" mesh="ring" euler="10 5 0"/>', "rest": f"<asset>{mesh}</asset>"}


@pytest.mark.parametrize("layout", ["free", "team"])
def test_a_site_that_is_a_mesh_with_a_hole(layout):
    parts = ring(8)
    xml = f"""<mujoco>{parts["rest"]}<worldbody><geom type="plane" size="0 0 1"/>{parts["world"]}
      <body><joint type="slide" axis="1 0 0"/><joint type="slide" axis="0 1 0"/><joint type="slide"/>
        <geom size="0.05" pos="0 0 0.045"/></body></worldbody>
      <sensor><touch site="ring"/><contact site="ring"/></sensor></mujoco>"""
    m = mujoco.MjModel.from_xml_string(xml)
    d, expected = mujoco.MjData(m), []
    q = np.random.default_rng(0).uniform(-0.3, 0.3, (200, 3)) * [1, 1, 0]
    for row in q:
        d.qpos = row
        mujoco.mj_forward(m, d)
        expected.append(d.sensordata.copy())
    assert {(False, False), (False, True), (True, True)} <= {tuple(row > 0) for row in expected}
    envs = sensors_env(xml, len(q), layout=layout)
    envs.reset()
    envs.world_state.upload(q=q)
    np.testing.assert_allclose(envs.step(np.zeros((len(q), 0)))[0], expected, rtol=1e-4)


@pytest.mark.parametrize(
    ("sensor", "parts", "cause"),
    [
        ("clock", {}, "clock sensors are not simulated"),
        ('gyro site="tip" delay="0.01" nsample="3"', {}, "delay"),
        ('gyro site="tip"', {"rest": '<option><flag sensor="disable"/></option>'}, 'sensor="disable"'),
        ('framepos objtype="camera" objname="camera"', {}, "cameras"),
        ('force site="post"', {"world": '<site name="post"/>'}, "world body"),
        ('rangefinder site="tip" data="dist normal"', {}, 'data="dist"'),
        ('distance body1="rod" site2="ring"', ring(8), "only for a geom"),
        ('contact data="dist linvel" reduce="mindist"', {}, "data must be among"),
        ('touch site="ring"', ring(80), "over 10000 triangles"),
    ],
    ids=range(9),
)
def test_an_unsupported_sensor_is_an_error_only_when_read(sensor, parts, cause):
    model = small([f'<{sensor} name="probe"/>'], **parts)
    assert kernel_source(load_model(model)) == kernel_source(load_model(small([], **parts)))
    with pytest.raises(ValueError, match=f"sensor 'probe' cannot be read: .*{cause}"):
        sensors_env(model, 1)


def test_a_wrong_name_lists_the_sensors():
    data = FloatWorld(small(['<gyro name="spin" site="tip"/>']).compiled).step([0, 0], [0, 2.0], [0])
    assert np.linalg.norm(floats(data.sensor("spin"))) == pytest.approx(2)
    with pytest.raises(ValueError, match="no sensor 'gyro'; it has 1: 'spin'"):
        data.sensor("gyro")
