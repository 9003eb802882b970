"""Rays and the ground's height, against `ReferenceEnv`."""

import numpy as np
import pytest
from tasks.agreement import ENGINES, TEAM_IF_SLOW, pair, play

import phyz_env
from phyz_env._env.single import single_config
from phyz_env._physics.collision import triangles
from phyz_env._program.program import build_program
from phyz_env.tasks import Task, TaskError, from_yaw_frame, tiled_terrain

SCENE = """<mujoco><worldbody>
  <geom type="plane" size="1 1 1" contype="2" conaffinity="0"/>
  <geom type="plane" size="0 0 1" pos="9 0 0" zaxis="-1 0 0" contype="2" conaffinity="0"/>
  <geom type="box" size="0.4 0.3 0.2" pos="1 0.5 0.3" euler="10 20 30" group="1" contype="2" conaffinity="0"/>
  <geom size="0.4" pos="-1 -0.5 0.3" rgba="0 0 0 0" contype="2" conaffinity="0"/>
  <geom size="0.4" pos="-1 0.8 0.6" contype="0" conaffinity="0"/>
  <body name="robot" pos="0 0 1.2"><joint type="slide" axis="1 0 0"/><joint axis="0 0 1"/>
    <geom size="0.1" contype="0" conaffinity="0"/>
    <body pos="0.3 0 -0.2"><geom size="0.15" group="2" contype="0" conaffinity="0"/></body></body>
</worldbody></mujoco>"""
TERRAIN = tiled_terrain(["rough", "stairs"], 2, tile_size=2.0, platform=0.4, roughness=0.3)
FAN = np.random.default_rng(0).normal([0, 0, -0.7], 1, (2, 6, 3))


class Scanner(Task):
    xml_file, max_episode_steps, frame_skip = TERRAIN.add_to(SCENE), 2, 5
    grid: np.ndarray = np.random.default_rng(1).uniform(-2.2, 2.2, (4, 6, 2))

    def reset(self, world):
        world.qpos, world.qvel = world.random.uniform(-1, 1, (2, 2))
        world.qvel[1] += world.terrain_height([world.qpos[0], 0.3])

    def reward(self, world):
        return world.previous.rays(world.previous.body("robot").xpos, [0.1, 0.2, -2], exclude="robot")

    def observe(self, world):
        robot = world.body("robot")
        eye = robot.xpos + np.array([0, 0, 0.15])
        return {
            "ground": world.terrain_height(robot.xpos[:2] + from_yaw_frame(robot.xquat, self.grid), default=-7),
            "all": world.rays(eye, FAN @ robot.xmat.T),
            "others": world.rays(eye, FAN @ robot.xmat.T, exclude=["robot"]),
            "grouped": world.rays(eye + FAN / 2, [0, 0, -1], groups=[1, 2]),
        }


@TEAM_IF_SLOW
def test_they_agree_with_the_reference(layout):
    seen = [step[0] for step in play(*pair(Scanner, 6, layout=layout), 3)]
    ground, every, others, grouped = (
        np.array([x[name] for x in seen]) for name in ("ground", "all", "others", "grouped")
    )
    assert (ground == -7).any()
    assert ground.max() > TERRAIN.heights.max() + 0.2  # the box, or the sphere that is transparent
    assert ((every < 0.5) & (every > 0) & (every != others)).any()
    assert not ((others > 0) & (others < 0.2)).any()
    assert 0 < (grouped > 0).mean() < 0.5


class Stacked(Task):
    """Its rays are traced before the contacts, and before the sensor."""

    xml_file = """<mujoco><asset><mesh name="block" builtin="supersphere" params="4 0.5 0.5" scale=".2 .15 .1"/></asset>
      <worldbody><geom name="low" type="mesh" mesh="block"/>
        <body pos="0 0 0.15"><freejoint/><geom name="top" type="box" size=".05 .06 .07"/></body></worldbody>
      <sensor><distance name="gap" geom1="low" geom2="top" cutoff="1"/></sensor></mujoco>"""

    def reset(self, world):
        world.qpos[3:] += world.random.uniform(-0.2, 0.2, 4)
        world.qvel[2] = -world.rays([0.1, 0.05, 1], [0, 0, -1])

    def reward(self, world):
        return 0.0

    def observe(self, world):
        return [world.qvel, 100 * world.sensor("gap")]


@pytest.mark.slow
@ENGINES
def test_hulls_work_beside_more_triangles_than_float32_counts(layout, monkeypatch):
    laid_out = triangles._laid_out
    monkeypatch.setattr(triangles, "_laid_out", lambda *args: np.pad(laid_out(*args), (0, 1 << 24)))
    results = play(*pair(Stacked, 16, layout=layout), 2)
    assert (results[0][0][:, -1] < 0).all()


def test_more_points_add_no_code_for_the_search():
    def searches(count):
        config = single_config(None, {"task": Scanner, "grid": np.linspace(0, 1, 2 * count).reshape(-1, 2)})
        return build_program(config.model, config.task, config.options).source.count("table_word(")

    assert searches(7) == searches(60)


@pytest.mark.parametrize(
    ("read", "message"),
    [
        (lambda world: world.rays([0, 0], [0, 0, 1]), r"origins must have 3 entries .* \(2,\)"),
        (lambda world: world.rays([0, 0, 0], [0, 0, 0]), "direction must not be 0"),
        (lambda world: world.rays([0, 0, 0], [0, 0, 1], exclude="robt"), "no body 'robt'"),
        (lambda world: world.rays([0, 0, 0], [0, 0, 1], groups=[6]), "from 0 to 5"),
        (lambda world: world.rays([0, 0, 0], [0, 0, 1], groups=[4]), "can meet no geom"),
        (lambda world: world.terrain_height([0, 0, 0]), "xy must have 2 entries"),
    ],
)
def test_bad_use_is_refused(read, message):
    with pytest.raises(TaskError, match=rf"test_rays.py:\d+: in Wrong.reset: .*{message}"):
        phyz_env.make_vec(type("Wrong", (Scanner,), {"reset": lambda self, world: read(world)}))
