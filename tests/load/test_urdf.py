"""URDFs as ROS packages hold them, and the base, ground and drives that can be added to a model."""

import struct

import mujoco
import numpy as np
import pytest
from load.urdfs import compiled, mesh, written

from phyz_env import PhyzVectorEnv
from phyz_env._verify.compare import verify

pytestmark = pytest.mark.filterwarnings("ignore:.*with water")  # Here the masses measure the shapes.

BALL = '<sphere radius="0.05"/>'
CORNERS = np.array([[0, 0, 0], [1, 0, 0], [0, 1, 0], [0, 0, 1]], float)
FACES = [[0, 2, 1], [0, 1, 3], [0, 3, 2], [1, 2, 3]]


def robot(first=BALL, second=BALL, extra=""):
    def link(name, shape):
        return f"""<link name="{name}">
          <visual><geometry><mesh filename="package://absent/{name}.dae"/></geometry></visual>
          <collision><origin xyz="0 0.02 -0.2"/><geometry>{shape}</geometry></collision>
        </link>"""

    return f"""<?xml version="1.0"?>
    <!-- Generated from <xacro:leg length="${{length}}"/> -->
    <robot name="leg" xmlns:xacro="http://www.ros.org/wiki/xacro">
      <mujoco><compiler discardvisual="false"/></mujoco>
      {link("base", first)} {link("thigh", second)} {link("shin", BALL)}
      <joint name="hip" type="revolute">
        <parent link="base"/><child link="thigh"/><origin xyz="0 0 -0.2"/><axis xyz="0 1 0"/>
        <limit lower="-1" upper="0.5" effort="3" velocity="9"/>
      </joint>
      <joint name="genou é" type="continuous">
        <parent link="thigh"/><child link="shin"/><origin xyz="0 0 -0.2"/><axis xyz="1 0 0"/>{extra}
      </joint>
      <gazebo reference="shin"/>
      <gazebo><plugin><mesh filename="$(find absent)/sensor.dae"/><log>${{HOME}}</log></plugin></gazebo>
    </robot>"""


def binary_stl(size):
    triangles = (struct.pack("<12fH", 0, 0, 0, *(CORNERS[face] * size).ravel(), 0) for face in FACES)
    return b"solid, as some exporters begin".ljust(80) + struct.pack("<I", 4) + b"".join(triangles)


def text_stl(size):
    loops = ("".join(f"vertex {x} {y} {z}\r\n" for x, y, z in CORNERS[face] * size) for face in FACES)
    return "solid\n" + "".join(f"facet normal 0 0 0\nouter loop\n{x}endloop\nendfacet\n" for x in loops) + "endsolid"


@pytest.mark.parametrize(
    ("reference", "place"),
    [
        ("package://leg/meshes/a.stl", "src/leg/meshes/a.stl"),
        ("package://sibling/a.stl", "src/sibling/a.stl"),
        ("package://renamed/meshes/a.stl", "src/leg/meshes/a.stl"),
        ("package://far/a.stl", "ros/far/a.stl"),
        ("package://far/a.stl", "install/share/far/a.stl"),
        ("package://flattened/meshes/a.stl", "src/leg/urdf/a.stl"),
        ("file://$(find leg)/meshes/a.stl", "src/leg/meshes/a.stl"),
        ("file://{root}/my%20parts/a.stl", "my parts/a.stl"),
        ("../pièces/A&amp;B.STL", "src/leg/pièces/A&B.STL"),
        ("..\\Meshes\\a.stl", "src/leg/meshes/A.STL"),
    ],
)
def test_collision_meshes_are_found(reference, place, tmp_path, monkeypatch):
    monkeypatch.setenv("ROS_PACKAGE_PATH", str(tmp_path / "ros"))
    monkeypatch.setenv("AMENT_PREFIX_PATH", str(tmp_path / "install"))
    monkeypatch.chdir(tmp_path)
    written(tmp_path / place, binary_stl(0.3))
    written(tmp_path / "src/leg/urdf/LEG.URDF", robot(second=mesh(reference.format(root=tmp_path))).encode("utf-16"))
    for ground in (False, True):
        assert compiled("src/leg/urdf/LEG.URDF", ground=ground).body("thigh").mass == pytest.approx(1000 * 0.3**3 / 6)


def test_meshes_of_one_name_stay_apart_and_may_be_text(tmp_path):
    written(tmp_path / "left/foot.stl", binary_stl(0.3))
    written(tmp_path / "right/foot.stl", text_stl(0.6))
    m = compiled(written(tmp_path / "leg.urdf", robot(mesh("left/foot.stl"), mesh("right/foot.stl"))), floating_base=1)
    np.testing.assert_allclose(m.body_mass[1:3], [4.5, 36], rtol=1e-6)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_an_obj_with_a_byte_order_mark_keeps_its_first_vertex(encoding, tmp_path):
    lines = [f"v {x} {y} {z}" for x, y, z in CORNERS * 0.3] + [f"f {a + 1} {b + 1} {c + 1}" for a, b, c in FACES]
    written(tmp_path / "foot.obj", "\r\n".join(lines).encode(encoding))
    m = compiled(written(tmp_path / "leg.urdf", robot(second=mesh("foot.obj"))))
    assert m.body("thigh").mass == pytest.approx(4.5)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (robot(mesh("package://leg/b.stl")), r"'package://leg/b\.stl' was not found.*ROS_PACKAGE_PATH"),
        (robot(mesh("a.dae")), r"a\.dae (cannot be read|has no triangles)"),
        (robot(mesh("a.step")), r"a\.step must be converted to STL, OBJ, DAE, PLY or glTF"),
        (robot('<sphere radius="${r}"/>'), r"xacro leg\.urdf -o robot\.urdf"),
        (robot("<xacro:foot/>"), r"xacro leg\.urdf -o robot\.urdf"),
        (robot(second="<cone/>"), "line 10"),
    ],
    ids=["missing", "collada", "step", "expression", "macro", "line"],
)
def test_what_cannot_be_read_says_what_to_do(text, message, tmp_path):
    for name in ("a.dae", "a.step"):
        written(tmp_path / name, "<COLLADA/>")
    with pytest.raises(ValueError, match=message):
        compiled(written(tmp_path / "leg.urdf", text))


def test_a_floating_base_starts_just_above_the_ground():
    m = compiled(robot(), floating_base=True, ground=True)
    np.testing.assert_allclose(m.qpos0, [0, 0, 0.651, 1, 0, 0, 0, 0, 0], atol=1e-12)
    assert compiled(robot(), floating_base=True).qpos0[2] == 0
    assert compiled(robot(), ground=True).nv == 2


def test_fittings_keep_keyframes_ignore_defaults_and_leave_the_callers_spec_alone():
    spec = mujoco.MjSpec.from_string("""
    <mujoco>
      <default><geom contype="2" conaffinity="0" size="0.1"/><position kp="5" gear="9" forcerange="0 1"/></default>
      <worldbody>
        <body pos="1 2 0"><geom/><body><joint type="slide" axis="0 0 1"/><geom/></body></body>
      </worldbody>
      <keyframe><key qpos="-0.5" qvel="2"/></keyframe>
    </mujoco>""")
    m = compiled(spec, floating_base=True, ground=True, actuation="motors")
    np.testing.assert_allclose(m.key_qpos, [[1, 2, 0.601, 1, 0, 0, 0, -0.5]])
    np.testing.assert_allclose(m.key_qvel, [[0, 0, 0, 0, 0, 0, 2]])
    d = mujoco.MjData(m)
    d.ctrl, d.qpos[2], d.qpos[7] = -3.0, 0.05, 0.01
    mujoco.mj_forward(m, d)
    assert (d.qfrc_actuator[6], d.ncon) == (-3.0, 2)
    assert spec.compile().nv == 1


@pytest.mark.parametrize(
    ("keywords", "ranges", "forces"),
    [
        ({"actuation": "motors"}, [[-3, 3], [0, 0]], [3, 7]),
        ({"actuation": "servos", "servo_gains": ([20, 4], 0.5)}, [[-1, 0.5], [0, 0]], [3, 4 * 6.9 - 0.5 * 2]),
    ],
)
def test_drives_keep_to_the_effort_and_the_range(keywords, ranges, forces):
    m = compiled(robot(), **keywords)
    d = mujoco.MjData(m)
    d.qpos, d.qvel, d.ctrl = 0.1, 2.0, 7.0
    mujoco.mj_forward(m, d)
    np.testing.assert_allclose(m.actuator_ctrlrange, ranges)
    np.testing.assert_allclose(d.qfrc_actuator, forces)


def test_a_mimic_joint_gets_no_drive():
    m = compiled(robot(extra='<mimic joint="hip"/>'), actuation="motors")
    assert [m.actuator(k).name for k in range(m.nu)] == ["hip"]


@pytest.mark.parametrize(
    ("model", "keywords", "message"),
    [
        (robot(), {"actuation": "servos"}, "must be given together"),
        (robot(), {"servo_gains": (1, 1)}, "must be given together"),
        (robot(), {"actuation": "servos", "servo_gains": 20}, r"must be \(kp, kd\)"),
        (robot(), {"actuation": "servos", "servo_gains": (20, -1)}, r"must be \(kp, kd\)"),
        (robot(), {"actuation": "servos", "servo_gains": ([1, 2, 3], 1)}, r"each of \['hip', 'genou é'\]"),
        ("pendulum", {"actuation": "motors"}, "has its own"),
        ("pendulum", {"floating_base": True}, "'pole' has a joint to the world"),
        (compiled("pendulum"), {"ground": True}, "the MjModel is already compiled"),
    ],
    ids=range(8),
)
def test_fittings_that_do_not_fit(model, keywords, message):
    with pytest.raises(ValueError, match=message):
        PhyzVectorEnv(model, **keywords)


def test_a_fitted_urdf_moves_as_in_mujoco():
    fittings = {"floating_base": True, "ground": True, "actuation": "servos", "servo_gains": (20, 0.5)}
    report = verify(robot(), None, states=300, per_kind=0, frame_skip=4, **fittings)
    assert report.kinds["plane-sphere contact"] > 20
    assert report.passed, report
