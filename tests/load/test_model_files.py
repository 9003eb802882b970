"""Finding and reading model files, as people save them."""

import mujoco
import numpy as np
import pytest
from physics.internals import kernel_source
from physics.parity import PER_KIND, assert_within_bounds

from phyz_env import PhyzVectorEnv
from phyz_env._assets import MODELS
from phyz_env._load.load import GYMNASIUM_MODELS, find_model, load_model, resolve_model
from phyz_env._verify.compare import verify

PENDULUM = (MODELS / "pendulum.xml").read_text()

URDF = """<?xml version="1.0"?>
<robot name="arm">
  <link name="base">
    <visual><geometry><mesh filename="package://arm/meshes/base.dae"/></geometry></visual>
  </link>
  <link name="upper">
    <inertial>
      <origin xyz="0 0 0.15" rpy="0 0.2 0"/>
      <mass value="1.5"/>
      <inertia ixx="0.012" ixy="0.001" ixz="0" iyy="0.012" iyz="0" izz="0.003"/>
    </inertial>
    <collision><geometry><cylinder radius="0.04" length="0.3"/></geometry></collision>
  </link>
  <link name="lower">
    <inertial>
      <origin xyz="0.1 0 0"/>
      <mass value="0.5"/>
      <inertia ixx="0.002" ixy="0" ixz="0" iyy="0.004" iyz="0" izz="0.004"/>
    </inertial>
  </link>
  <link name="tool"/>
  <joint name="shoulder" type="revolute">
    <parent link="base"/><child link="upper"/>
    <origin xyz="0 0 0.1" rpy="0.1 0 0"/>
    <axis xyz="0 1 0"/>
    <limit lower="-1.5" upper="1.5" effort="0.5" velocity="3"/>
    <dynamics damping="0.2"/>
  </joint>
  <joint name="elbow" type="continuous">
    <parent link="upper"/><child link="lower"/>
    <origin xyz="0 0 0.3"/>
    <axis xyz="0 0 1"/>
  </joint>
  <joint name="flange" type="fixed"><parent link="lower"/><child link="tool"/></joint>
</robot>
"""


def written(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def test_models_are_found_by_path_by_name_and_among_gymnasiums(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    own = written(tmp_path / "ant.xml", PENDULUM)
    assert find_model("pendulum") == find_model("pendulum.xml") == MODELS / "pendulum.xml"
    assert find_model("hopper.xml") == GYMNASIUM_MODELS / "hopper.xml"
    assert find_model("ant.xml", gymnasium_first=True) == GYMNASIUM_MODELS / "ant.xml"
    assert find_model("ant.xml").resolve() == own
    for name in ("./ant.xml", "~/ant.xml", own, str(own)):
        assert find_model(name, gymnasium_first=True).resolve() == own


@pytest.mark.parametrize(
    ("name", "error", "message"),
    [
        ("pendulun", FileNotFoundError, "did you mean 'pendulum'"),
        ("robots/mine.xml", FileNotFoundError, "no model file 'robots/mine.xml'"),
        (str(MODELS), IsADirectoryError, "is a folder"),
        (PENDULUM[:700], ValueError, "the XML string.*XML parse error"),
        (3, TypeError, "a path or a name"),
    ],
    ids=["typo", "missing", "folder", "text", "number"],
)
def test_what_is_not_a_file(name, error, message):
    with pytest.raises(error, match=message):
        PhyzVectorEnv(name)


MALFORMED = {
    "empty file": "",
    "XML parse error": PENDULUM[:700],
    "Unrecognized XML model type": "<html/>",
    "bad format in attribute 'damping'": PENDULUM.replace("0.05", "0,05"),
    "unrecognized attribute: 'dampening'": PENDULUM.replace("damping", "dampening"),
    "parts.xml": '<mujoco><include file="parts.xml"/></mujoco>',
    "base.stl": URDF.replace("visual", "collision").replace(".dae", ".stl"),
    "XML_ERROR_PARSING": PENDULUM.encode("utf-16")[:-1],
}


@pytest.mark.parametrize("cause", MALFORMED)
def test_a_malformed_file_is_named_with_the_cause_and_leaves_no_log(cause, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    path = written(tmp_path / "robot.xml", MALFORMED[cause])
    with pytest.raises(ValueError, match=rf"robot\.xml.*{cause}"):
        PhyzVectorEnv(path)
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32", "latin-1"])
@pytest.mark.parametrize("name", ["robot.xml", "ROBOT.XML", "mes modèles/模型.mjcf"])
def test_encodings_line_ends_and_file_names(name, encoding, tmp_path):
    text = PENDULUM.replace('"pole"', '"pôle"')
    saved = written(tmp_path / name, text.replace("\n", "\r\n").encode(encoding))
    model, plain = load_model(saved), load_model(written(tmp_path / "plain.xml", text))
    assert model.index("body", "pôle") == 1
    fields = vars(plain).keys() - {"digest", "compiled"}
    assert all(np.array_equal(getattr(model, field), getattr(plain, field)) for field in fields)


def test_names_that_mujoco_read_as_latin_1_are_decoded(tmp_path):
    path = written(tmp_path / "robot.xml", PENDULUM.replace('"hinge"', '"gond é"').encode("latin-1"))
    assert load_model(resolve_model(mujoco.MjModel.from_xml_path(str(path)))).names["joint"] == ("gond é",)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_includes_are_found_beside_the_file(encoding, tmp_path, monkeypatch):
    written(tmp_path / "robot" / "parts" / "pole.xml", PENDULUM.encode(encoding))
    for name, included in (("scene.xml", "parts\\all.xml"), ("parts/all.xml", "pole.xml")):
        written(tmp_path / "robot" / name, f'<mujoco><include file="{included}"/></mujoco>'.encode(encoding))
    monkeypatch.chdir(tmp_path)
    assert load_model(find_model("robot/scene.xml")).nu == 1


def with_feet(folder, encodings):
    """The file of a model with a tetrahedron for each OBJ. The first has sides of 0.3, and the second of 0.6."""
    parts = []
    for k, (name, encoding) in enumerate(encodings.items(), 1):
        obj = "v 0 0 0|v S 0 0|v 0 S 0|v 0 0 S|f 1 3 2|f 1 2 4|f 1 4 3|f 2 3 4".replace("S", str(0.3 * k))
        written(folder / "meshes" / name, obj.replace("|", "\r\n").encode(encoding))
        body = f'<body><freejoint/><geom type="mesh" mesh="{k}"/></body>'
        parts.append(f'<asset><mesh name="{k}" file="{name}"/></asset><worldbody>{body}</worldbody>')
    written(folder / "feet.xml", f"<mujoco>{''.join(parts)}</mujoco>")
    return written(folder / "robot.xml", '<mujoco><compiler meshdir="meshes"/><include file="feet.xml"/></mujoco>')


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_an_obj_keeps_its_first_vertex(encoding, tmp_path):
    model = load_model(with_feet(tmp_path, {"left/foot.obj": encoding, "right/toe.obj": "utf-8"}))
    np.testing.assert_allclose(model.body_mass[1:], [4.5, 36], rtol=1e-6)


def test_an_obj_never_stands_in_for_another_of_its_name(tmp_path):
    model = load_model(with_feet(tmp_path, {"left/foot.obj": "utf-8", "right/foot.obj": "utf-8"}))
    np.testing.assert_allclose(model.body_mass[1:], [4.5, 36], rtol=1e-6)
    with pytest.raises(ValueError, match=r"left.foot\.obj as UTF-8 without a byte-order mark"):
        load_model(with_feet(tmp_path, {"left/foot.obj": "utf-8-sig", "right/foot.obj": "utf-8"}))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "latin-1"])
def test_objs_that_mujoco_reads_rightly_may_share_a_name(encoding, tmp_path):
    path = with_feet(tmp_path, {"left/foot.obj": "utf-8", "right/foot.obj": "utf-8"})
    for obj in tmp_path.rglob("*.obj"):
        written(obj, f"# côté\n{obj.read_text()}".encode(encoding))
    np.testing.assert_allclose(load_model(path).body_mass[1:], [4.5, 36], rtol=1e-6)


def test_a_urdf_with_effort_limits_and_visual_meshes_moves_as_in_mujoco(tmp_path):
    path = written(tmp_path / "arm.urdf", URDF)
    assert_within_bounds(verify(str(path), None, states=300, per_kind=PER_KIND, actuation="joints"), {"hinge limit"})


def test_an_edited_file_is_read_again(tmp_path):
    speeds = []
    for gear in (2, 4):
        envs = PhyzVectorEnv(written(tmp_path / "robot.xml", PENDULUM.replace('gear="2"', f'gear="{gear}"')))
        envs.reset()
        speeds.append(envs.step([[1.0]])[0][0, 1])
        envs.close()
    assert speeds[1] == pytest.approx(2 * speeds[0], rel=1e-4)


def test_names_never_reach_the_kernel(tmp_path):
    renamed = PENDULUM
    for name in ("pendulum", "pole", "hinge", "bob", "torque", "upright"):
        renamed = renamed.replace(f'"{name}"', f'"{name} {{0}} */ fn é&#10;// %s"')
    models = (load_model(written(tmp_path / "robot.xml", text)) for text in (PENDULUM, renamed))
    plain, odd = (kernel_source(model, keyframe=model.names["keyframe"][0]) for model in models)
    assert odd == plain


def test_a_model_is_read_only():
    model = load_model(MODELS / "pendulum.xml")
    with pytest.raises(ValueError, match="read-only"):
        model.body_mass[1] = 2.0
    with pytest.raises(AttributeError, match="read-only"):
        model.timestep = 1.0
