"""The formats of a URDF's meshes, and an OBJ whose objects are the hulls of one geom."""

import mujoco
import numpy as np
import pytest
import trimesh
from load.urdfs import collision, compiled, inertial, joint, link, mesh, urdf, written
from numpy.testing import assert_allclose

import phyz_env
from phyz_env._load.urdf import meshes
from phyz_env.tasks import Task

LOOKING = {"lookat": [0.0, 0.0, 0.5], "distance": 2.0, "azimuth": 90.0, "elevation": 0.0}

# In centimetres, with a node that moves it.
DAE = """<?xml version="1.0"?>
<COLLADA xmlns="http://www.collada.org/2005/11/COLLADASchema" version="1.4.1">
  <asset><unit name="centimeter" meter="0.01"/><up_axis>Y_UP</up_axis></asset>
  <library_geometries><geometry id="g"><mesh>
    <source id="p"><float_array id="a" count="12">0 0 0 10 0 0 0 20 0 0 0 30</float_array>
      <technique_common><accessor source="#a" count="4" stride="3">
        <param name="X" type="float"/><param name="Y" type="float"/><param name="Z" type="float"/>
      </accessor></technique_common></source>
    <vertices id="v"><input semantic="POSITION" source="#p"/></vertices>
    <triangles count="4"><input semantic="VERTEX" source="#v" offset="0"/><p>0 2 1 0 1 3 0 3 2 1 2 3</p></triangles>
  </mesh></geometry></library_geometries>
  <library_visual_scenes><visual_scene id="s">
    <node id="n"><translate>100 0 0</translate><instance_geometry url="#g"/></node>
  </visual_scene></library_visual_scenes>
  <scene><instance_visual_scene url="#s"/></scene>
</COLLADA>"""


def box(centre, size=0.2):
    return trimesh.creation.box([size] * 3).apply_translation(centre)


def obj(*solids, keyword="o"):
    lines, count = [], 1
    for solid in solids:
        lines += [f"{keyword} part{count}", *("v {} {} {}".format(*x) for x in solid.vertices)]
        lines += ["f {} {} {}".format(*face) for face in solid.faces + count]
        count += len(solid.vertices)
    return "\n".join(lines)


def holder(folder, *parts):
    slide = joint("base", "holder", "prismatic", "0 0 0.5", axis="0 0 1")
    return written(folder / "robot.urdf", urdf(link("base"), link("holder", inertial(), *parts), slide))


def bounds(m):
    """Of each mesh geom, in its link's frame."""
    d = mujoco.MjData(m)
    mujoco.mj_kinematics(m, d)
    for k, number in enumerate(m.geom_dataid):
        points = m.mesh_vert[m.mesh_vertadr[number] :][: m.mesh_vertnum[number]]
        points = points @ d.geom_xmat[k].reshape(3, 3).T + d.geom_xpos[k] - d.xpos[1]
        yield [points.min(axis=0), points.max(axis=0)]


@pytest.mark.parametrize("suffix", ["ply", "glb", "gltf", "dae"])
def test_a_mesh_collides_and_shows_as_its_stl_does(suffix, tmp_path):
    solid, frames = box([0.3, 0, 0.1]), []
    for name in ("a.stl", f"a.{suffix}"):
        solid.export(tmp_path / name)
        assert_allclose([*bounds(compiled(holder(tmp_path, collision(mesh(name)))))], [solid.bounds], atol=1e-6)
        path = holder(tmp_path, collision(mesh(name)).replace("collision", "visual"))
        envs = phyz_env.PhyzVectorEnv(path, observe="depth", default_camera_config=LOOKING, width=16, height=16)
        frames.append(envs.reset()[0])
    assert np.ptp(frames[0]) > 1
    assert_allclose(*frames, atol=1e-4)


def test_a_dae_has_its_units_and_nodes_and_is_not_turned(tmp_path):
    written(tmp_path / "leg" / "a.DAE", DAE)
    m = compiled(holder(tmp_path, collision('<mesh filename="package:///leg/a.DAE" scale="2 2 2"/>')))
    assert_allclose([*bounds(m)], [[[2, 0, 0], [2.2, 0.4, 0.6]]], atol=1e-6)


def test_a_missing_library_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr(meshes, "find_spec", lambda name: None)
    written(tmp_path / "a.dae", DAE)
    with pytest.raises(ValueError, match="needs the `meshes` extra"):
        compiled(holder(tmp_path, collision(mesh("a.dae"))))


def test_objects_are_hulls_of_their_own_and_groups_are_not(tmp_path):
    solids, path = (box([-0.4, 0, 0]), box([0.4, 0, 0])), holder(tmp_path, collision(mesh("a.obj")))
    for line_end in ("\n", "\r\n", "\r"):
        written(tmp_path / "a.obj", obj(*solids).replace("\n", line_end))
        assert_allclose([*bounds(compiled(path))], [solid.bounds for solid in solids], atol=1e-6)
    written(tmp_path / "a.obj", obj(*solids, keyword="g"))
    assert_allclose([*bounds(compiled(path))], [[[-0.5, -0.1, -0.1], [0.5, 0.1, 0.1]]], atol=1e-6)


CUBE = box([0, 0, 0])
STL = CUBE.export(file_type="stl")
SHEET = trimesh.Trimesh([[-0.1, -0.1, 0], [0.1, -0.1, 0], [0, 0.1, 0]], [[0, 1, 2]])
REFUSED_BY_MUJOCO = {
    "padded.stl": (STL + b"\0\0", CUBE),
    "large.stl": (STL[:80] + (12 * 17_000).to_bytes(4, "little") + STL[84:] * 17_000, CUBE),
    "flat.stl": (SHEET.export(file_type="stl"), SHEET),
    "flat.obj": (obj(SHEET), SHEET),
}


@pytest.mark.parametrize("name", REFUSED_BY_MUJOCO)
def test_meshes_that_mujoco_refuses(name, tmp_path):
    data, shape = REFUSED_BY_MUJOCO[name]
    written(tmp_path / name, data)
    assert_allclose([*bounds(compiled(holder(tmp_path, collision(mesh(name)))))], [shape.bounds], atol=3e-5)


@pytest.mark.parametrize(
    ("name", "data", "message"),
    [
        ("a.stl", STL[:-20], "cut short"),
        ("a.stl", "version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        ("a.obj", "", "no vertices"),
        ("a.gltf", '{"asset": {},}', "line 1 column"),
    ],
    ids=["short", "pointer", "empty", "json"],
)
def test_a_damaged_mesh_is_named(name, data, message, tmp_path):
    written(tmp_path / name, data)
    with pytest.raises(ValueError, match=f"{name} .*{message}"):
        compiled(holder(tmp_path, collision(mesh(name))))


class Sliding(Task):
    def reset(self, world):
        world.qpos[2], world.qvel[0] = 0.099, 1.0

    def reward(self, world):
        return 0.0

    def observe(self, world):
        assert world.model.ngeom == len(world.model.geom_size) == 3
        return {
            "force": world.geom(1).contact_force(world.geom(0)),
            "ball": world.geom(2).xpos,
            "friction": world.model.geom_friction[:, 0],
        }


def test_the_hulls_share_one_index_and_one_friction(tmp_path):
    written(tmp_path / "a.obj", obj(box([-0.4, 0, 0]), box([0.4, 0, 0])))
    path = written(
        tmp_path / "r.urdf", urdf(link("sled", inertial(), collision(mesh("a.obj")), collision(xyz="0 0 0.4")))
    )
    edits, vary = {"floating_base": True, "ground": True}, {"geom_friction": {"scale": (0.2, 0.8)}}
    camera = {"observe": ["segmentation", "state"], "default_camera_config": LOOKING, "width": 24, "height": 24}
    envs = phyz_env.make_vec(Sliding, 2, xml_file=path, frame_skip=1, vary=vary, **edits, **camera)
    envs.reset(seed=0)
    seen, frictions = envs.step(np.zeros((2, 0)))[0], np.array(envs.get_attr("geom_friction"))
    assert frictions.shape == (2, 3, 3)
    assert (frictions[..., 0] < 0.81).all()
    assert_allclose(seen["friction"], frictions[..., 0])
    assert np.unique(seen["segmentation"]).tolist() == [-1, 0, 1, 2]
    for world, friction in enumerate(frictions):
        m = compiled(path, **edits)
        m.geom_friction = friction[[0, 1, 1, 2]]
        d = mujoco.MjData(m)
        d.qpos[2], d.qvel[0] = 0.099, 1.0
        mujoco.mj_step(m, d)
        assert set(d.contact.geom2) == {1, 2}
        assert_allclose(seen["force"][world], d.qfrc_constraint[:3], rtol=1e-3, atol=1e-3)
        assert_allclose(seen["ball"][world], d.geom_xpos[3], atol=3e-3)
