"""Frames where a world looks other than its simulated model says: a URDF's visual shapes, and varied masses."""

import pickle

import mujoco
import numpy as np
import pytest
from render.sight import agreement, named_camera, posed, ray_frames

import phyz_env

SIZE = {"width": 24, "height": 18}
LOOKING = {"lookat": [0.0, 0.0, 0.0], "distance": 2.0, "azimuth": 90.0, "elevation": 0.0}
SHEET = "v -.2 0 -.2\nv .2 0 -.2\nv .2 0 .2\nv -.2 0 .2\nf 1 2 3\nf 1 3 4\n"
BALL = '<collision><geometry><sphere radius="0.12"/></geometry></collision>'
BOX = '<visual><geometry><box size="0.4 0.1 0.4"/></geometry></visual>'

ROBOT = f"""<robot name="r">SETTINGS
  <material name="red"><color rgba="1 0 0 1"/></material>
  <link name="base">
    <visual><geometry><mesh filename="package://r/sheet.obj"/></geometry><material name="red"/></visual>{BALL}
  </link>
  <link name="arm">{BOX}<visual><geometry><mesh filename="arm.dae"/></geometry></visual>{BALL}</link>
  <link name="hand">{BOX}{BALL}</link>
  <link name="badge">{BOX}</link>
  <joint name="a" type="continuous"><parent link="base"/><child link="arm"/><origin xyz="0.6 0 0"/></joint>
  <joint name="b" type="fixed"><parent link="arm"/><child link="hand"/><origin xyz="0 0 0.5"/></joint>
  <joint name="c" type="fixed"><parent link="base"/><child link="badge"/><origin xyz="-0.6 0 0"/></joint>
</robot>"""

# What the robot must look like. The geoms are in the order of the ids that they must have.
LOOKS = """<mujoco><worldbody>
  <geom type="box" size="0.2 1e-5 0.2"/> <geom size="0.12" pos="0.6 0 0"/>
  <geom type="box" size="0.2 0.05 0.2" pos="0.6 0 0.5"/> <geom type="box" size="0.2 0.05 0.2" pos="-0.6 0 0"/>
</worldbody></mujoco>"""

DUMBBELL = """<mujoco><option gravity="0 0 0"/><worldbody>
  <geom type="plane" size="3 3 1" pos="0 0 -1" euler="20 10 0" contype="0" conaffinity="0"/>
  <body name="bar">
    <joint axis="0 0 1"/> <geom size="0.2" pos="-0.6 0 0"/> <camera name="above" mode="trackcom" pos="0 0 3"/>
    <body pos="0.6 0 0"><geom size="0.2"/></body>
  </body>
</worldbody></mujoco>"""


def free_camera(**fields):
    camera = mujoco.MjvCamera()
    for name, value in fields.items():
        setattr(camera, name, value)
    return camera


@pytest.mark.parametrize(
    ("settings", "as_text"),
    [("", False), ("<mujoco/>", True), ('<mujoco><compiler discardvisual="true"></compiler></mujoco>', False)],
)
@pytest.mark.filterwarnings("ignore:.*with water")
def test_a_urdf_shows_the_visual_shapes_that_can_be_read(settings, as_text, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "sheet.obj").write_text(SHEET)
    (tmp_path / "r.urdf").write_text(text := ROBOT.replace("SETTINGS", settings))
    keywords = {"observe": ["rgb", "depth", "segmentation"], "default_camera_config": LOOKING, **SIZE}
    with pytest.warns(UserWarning, match=r"collision shapes of arm, not the visual ones.*arm\.dae"):
        envs = pickle.loads(pickle.dumps(phyz_env.PhyzVectorEnv(text if as_text else "r.urdf", **keywords)))
    seen, _ = envs.reset()
    looks = mujoco.MjModel.from_xml_string(LOOKS)
    expected = ray_frames(looks, posed(looks, []), free_camera(**LOOKING), *SIZE.values())
    assert seen in envs.observation_space
    assert np.unique(expected[1]).tolist() == [-1, 0, 1, 2, 3]
    assert (seen["segmentation"][0] == expected[1]).all()
    assert abs(seen["depth"][0] - expected[0])[expected[1] >= 0].max() < 1e-3
    red, green, _ = seen["rgb"][seen["segmentation"] == 0].mean(axis=0)
    assert red > 2 * green
    assert envs._core.buffers.program.source == phyz_env.PhyzVectorEnv("r.urdf")._core.buffers.program.source


@pytest.mark.parametrize("own_camera", [True, False])
def test_a_tracking_camera_follows_the_masses_of_its_world_and_episode(own_camera):
    tracking = {"type": 1, "trackbodyid": 1, "distance": 3.0, "azimuth": 90.0, "elevation": -60.0}
    envs = phyz_env.PhyzVectorEnv(
        DUMBBELL,
        2,
        vary={"body_mass": {"scale": (0.1, 5.0)}, "body_ipos": {"offset": (-0.2, 0.2)}},
        observe=["depth", "segmentation", "state"],
        autoreset_mode="SameStep",
        max_episode_steps=2,
        **SIZE,
        **{"camera_name": "above"} if own_camera else {"default_camera_config": tracking},
    )
    envs.reset(seed=0)
    envs.world_state.upload(q=[2.0])
    masses, centres = envs.get_attr("body_mass"), envs.get_attr("body_ipos")
    first, finals = envs.step(np.zeros((2, 0)))[0], envs.step(np.zeros((2, 0)))[4]["final_obs"]
    for world in range(2):
        m = mujoco.MjModel.from_xml_string(DUMBBELL)
        m.body_mass, m.body_ipos, m.body_sameframe, m.body_simple = masses[world], centres[world], 0, 0
        mujoco.mj_setConst(m, mujoco.MjData(m))
        camera = named_camera(m, "above") if own_camera else free_camera(**tracking)
        expected = ray_frames(m, posed(m, [2.0]), camera, *SIZE.values())
        assert agreement(first["depth"][world], first["segmentation"][world], expected) > 0.99
        assert agreement(finals[world]["depth"], finals[world]["segmentation"], expected) > 0.99
