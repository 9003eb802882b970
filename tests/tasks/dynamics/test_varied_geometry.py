"""Places, sizes, gears and looks that differ between worlds, and a `reset` that assigns them, against MuJoCo."""

import mujoco
import numpy as np
import pytest
from numpy.testing import assert_allclose
from render.sight import agreement, named_camera, ray_frames
from tasks.agreement import TEAM_IF_SLOW, assert_resumes, pair, play

import phyz_env
from phyz_env._physics.collision import driver
from phyz_env._verify.compare import MEDIAN_BOUND, Row
from phyz_env._verify.reference import converge
from phyz_env.tasks import Task, TaskError

SCENE = """<mujoco><option timestep="0.004"/><visual><headlight active="0"/></visual><worldbody>
  <light name="lamp" pos="0 -1 2" dir="0 0.4 -1"/><camera name="eye" pos="0 -1.5 0.6" xyaxes="1 0 0 0 0.3 1"/>
  <geom name="floor" type="plane" size="3 3 0.1"/>
  <body name="bump" pos="0.3 0 0.02"><geom name="bump" type="capsule" size="0.05 0.2" euler="90 0 0"/>
    <body name="flag" pos="0 0 0.4">
      <geom name="flag" type="box" size="0.1 0.02 0.05" contype="0" conaffinity="0"/></body>
  </body>
  <body name="cart" pos="0 0 0.08"><joint name="x" type="slide" axis="1 0 0"/>
    <joint name="z" type="slide" axis="0 0 1"/>
    <geom name="ball" size="0.08"/>
    <body name="arm"><joint name="hinge" axis="0 1 0" stiffness="2" damping="0.1"/>
      <geom name="rod" type="capsule" size="0.02 0.1" pos="0.2 0 0.02" euler="0 90 0"/>
      <site name="tip" pos="0.3 0 0" group="3"/>
      <body name="weight" pos="0.1 0 0.1"><geom size="0.04" contype="0" conaffinity="0"/></body></body></body>
</worldbody>
<actuator><motor joint="hinge" gear="2" forcerange="-0.5 0.7"/><position joint="x" kp="10"/></actuator></mujoco>"""
SHIFT, SCALE = {"offset": (-0.02, 0.02)}, {"scale": (0.7, 1.4)}
VARY = {
    **dict.fromkeys(("qpos0", "site_pos"), SHIFT),
    **dict.fromkeys(("jnt_stiffness", "actuator_gear", "actuator_forcerange", "geom_size"), SCALE),
    "geom_solref": SCALE | {"columns": [0, 1]},
    "geom_pos": SHIFT | {"names": ["ball", "rod", "flag"]},
    "body_pos": SHIFT | {"names": ["bump", "weight", "arm"]},
    "body_quat": {"names": ["bump", "arm"], "offset": (-0.1, 0.1)},
}


class Course(Task):
    xml_file, max_episode_steps, frame_skip = SCENE, 3, 4
    env_keywords = {"vary": VARY}  # noqa: RUF012

    def reset(self, world):
        def grow():
            world.model.geom("ball").size[0] += 0.007

        world.model.body("bump").pos[0] = world.random.uniform(0.2, 0.3)
        world.model.joint("hinge").stiffness *= 2
        world.model.joint("hinge").qpos0 += 0.05
        world.model.actuator_gear[0, 0] = 1 + world.body("flag").xpos[0]
        world.repeat(grow, until=lambda: world.geom("ball").touches(world.geom("floor")))
        world.ctrl = 0.6

    def reward(self, world):
        return 1.0 * world.geom("rod").touches(world.geom("bump"))

    def observe(self, world):
        flag, m = world.body("flag"), world.model
        seen = [world.rays(flag.xpos - [0, 1, 0], [0, 1, 0]), world.terrain_height([0.25, 0.1])]
        own = [m.geom_size, m.joint("hinge").qpos0, m.jnt_stiffness, world.qfrc_actuator, 10 * world.mass_matrix]
        return [
            world.qpos,
            world.qvel,
            world.site("tip").xpos,
            flag.xpos,
            flag.xquat,
            seen,
            own,
            world.site("tip").xquat,
        ]


@TEAM_IF_SLOW
def test_it_agrees_with_the_reference(layout, tmp_path):
    envs, references = pair(Course, 8, layout=layout)
    assert 0 < np.mean([step[1] for step in play(envs, references, 5)]) < 1
    assert_allclose(envs.get_attr("body_pos"), [env.model.body_pos for env in references.envs], atol=1e-6)
    assert_resumes(envs, phyz_env.make_vec(Course, 8, autoreset_mode="SameStep", layout=layout), tmp_path)


@pytest.mark.slow
def test_the_broad_phase_of_large_models_follows_varied_geoms(monkeypatch):
    monkeypatch.setattr(driver, "_UNROLLED_TESTS", 0)
    play(*pair(Course, 8, layout="free"), 5)


@pytest.mark.slow
def test_frames_show_each_worlds_own_scene():
    looks = {"geom_rgba": {"names": "flag", "range": (0, 1)}, "cam_pos": SHIFT, "cam_quat": SHIFT}
    vary = VARY | looks | {"light_pos": {"offset": (-0.5, 0.5)}, "light_dir": SHIFT}
    keywords = {"observe": ("rgb", "depth", "segmentation"), "camera_name": "eye", "width": 60, "height": 40}
    envs = phyz_env.make_vec(Course, 3, vary=vary, **keywords)
    frames = envs.reset(seed=0)[0]
    for k in range(3):
        (reference := phyz_env.ReferenceEnv(task=Course, vary=vary)).reset(seed=k)
        m = reference.model
        m.cam_quat /= np.linalg.norm(m.cam_quat)
        mujoco.mj_forward(m, reference.data)
        expected = ray_frames(m, reference.data, named_camera(m, "eye"), 60, 40)
        assert agreement(frames["depth"][k], frames["segmentation"][k], expected) > 0.995

    fixed = phyz_env.PhyzVectorEnv(m, **keywords)  # The last world's scene, with its numbers in the file.
    fixed.reset()
    fixed.world_state.upload(q=[reference.data.qpos])
    assert (abs(fixed.resident.observations["rgb"].numpy()[0].astype(int) - frames["rgb"][2]) <= 2).mean() > 0.995
    assert abs(frames["rgb"][2].astype(int) - frames["rgb"][0]).mean() > 2


LIMBS = """<mujoco><default><joint damping="0.05" range="-20 20"/><geom type="capsule" size="0.04"/></default>
<worldbody><geom type="plane" size="3 3 1"/>
  <body name="free" pos="0 1 0.05"><freejoint/><geom/>
    <body pos="0.2 0 0" euler="0 0 30"><geom/>
      <body pos="0.2 0 0"><joint axis="0 1 1" pos="0.02 0 0"/><joint axis="1 0 0"/><geom/>
        <body pos="0.2 0 0"><joint type="ball" range="0 20"/><geom/></body></body></body></body>
  <body pos="0 0 0.05"><joint type="slide" axis="1 0 0"/>
    <joint type="slide" axis="0 0 1" ref="0.1"/><geom/>
      <body pos="0.2 0 0"><joint type="slide" axis="1 1 0" frictionloss="0.3"/><geom/></body></body>
  <body mocap="true" pos="0 -1 0.05" euler="0 0 40"><body><joint axis="0 1 0"/><geom/></body></body>
</worldbody></mujoco>""".replace("<geom/>", '<geom fromto="0 0 0 0.2 0 0"/>')


@pytest.mark.slow
@pytest.mark.parametrize("layout", ["free", "team"])
def test_limbs_of_any_length_and_angle_move_as_in_mujoco(layout):
    vary = {"body_pos": SHIFT, "body_quat": {"offset": (-0.1, 0.1)}}
    envs, errors = phyz_env.PhyzVectorEnv(LIMBS, 100, vary=vary, layout=layout, frame_skip=5), []
    envs.reset(seed=0)
    for _ in range(20):
        before = envs.step(np.zeros((100, 0)))[0]
    after, reference = envs.step(np.zeros((100, 0)))[0], phyz_env.ReferenceEnv(LIMBS, vary=vary, frame_skip=5)
    converge(reference.model)
    for k, state in enumerate(before):
        reference.reset(seed=k)
        reference.set_state(*np.split(state, [reference.model.nq]))
        expected = reference.step([])[0]
        errors.append(np.max(abs(after[k] - expected) / (1 + abs(expected))))
    assert Row.of("q and v", np.array(errors), MEDIAN_BOUND).passed
    with pytest.raises(ValueError, match="body 'free' cannot vary: it has a free joint"):
        phyz_env.PhyzVectorEnv(LIMBS, vary={"body_pos": {"names": "free"}})


def test_set_attr_moves_a_geom_for_the_next_step():
    envs = phyz_env.PhyzVectorEnv(SCENE, 2, vary={"geom_size": {"names": "ball"}}, frame_skip=100)
    envs.reset()
    sizes = np.array(envs.get_attr("geom_size"))
    sizes[1, 3, 0] = 0.1
    envs.set_attr("geom_size", sizes)
    assert_allclose(envs.step(np.zeros((2, 2)))[0][:, 1], [0, 0.02], atol=2e-3)
    with pytest.raises(ValueError, match=r"geom_size\[0\] of geom 'ball' is 0 in world 0"):
        envs.set_attr("geom_size", np.where(sizes == 0.08, 0, sizes))
    assert_allclose(envs.get_attr("geom_size"), sizes, rtol=1e-6)


@pytest.mark.parametrize(
    ("vary", "message"),
    [
        ({"body_pos": {"names": 0}}, "cannot vary: it is the world"),
        ({"geom_size": {"names": "floor"}}, "it is a plane"),
        ({"geom_size": {"offset": (-0.03, 0)}}, "could take geom_size.* at least 1e-06"),
        ({"actuator_forcerange": {"names": 1}}, "no forcerange"),
        ({"actuator_forcerange": {"offset": (-0.6, 0)}}, "take 0 out of the range"),
        ({"geom_solref": {"names": "flag"}}, "collides with nothing"),
    ],
)
def test_what_cannot_vary_is_refused(vary, message):
    with pytest.raises(ValueError, match=message):
        phyz_env.PhyzVectorEnv(SCENE, vary=vary)


@pytest.mark.parametrize(
    ("method", "name", "message"),
    [
        ("reset", "geom_pos", r"changes geom_pos\[0\] of geom 'floor', which vary does not cover"),
        ("reset", "body_ipos", "read-only.* vary names"),
        ("update", "geom_size", "read-only"),
    ],
)
def test_only_reset_assigns_and_only_what_varies(method, name, message):
    def assign(self, world):
        getattr(world.model, name)[0, 0] = 1.0

    with pytest.raises(TaskError, match=message):
        phyz_env.make_vec(type("Wrong", (Course,), {method: assign}))
