"""Contacts and loops in `reset`, and `settle`, against `ReferenceEnv`."""

from typing import ClassVar

import numpy as np
import pytest
from tasks.agreement import TEAM_IF_SLOW, assert_resumes, pair, play

import phyz_env
from phyz_env._env import sizing
from phyz_env.tasks import Task, TaskError

SCENE = """<mujoco><option timestep="0.004"/><worldbody>
  <geom name="floor" type="plane" size="3 3 0.1"/>
  <body name="post" mocap="true"><geom name="post" type="capsule" size="0.2 1"/></body>
  <body name="rod"><joint type="slide" axis="1 0 0"/><joint type="slide" axis="0 0 1"/>
    <joint name="tilt" axis="0 1 0" damping="1"/><geom type="capsule" size="0.05" fromto="-0.2 0 0 0.2 0 0"/></body>
</worldbody><actuator><motor joint="tilt"/></actuator></mujoco>"""


class Placed(Task):
    xml_file, max_episode_steps = SCENE, 2
    memory: ClassVar = {"lifts": (), "first": 2}

    def reset(self, world):
        qpos, rod = world.qpos, world.body("rod")
        world.mocap_pos[0, 0] = world.random.uniform(-0.2, 0.2)
        world.memory["first"] = [world.ncon, rod.touches(world.geom("post"))]

        def is_clear(pose):
            qpos[::2] = pose
            return ~rod.touches(world.body("post"))

        def lift():
            world.qpos[1] += 0.013
            world.memory["lifts"] += 1

        world.random.until(lambda: world.random.uniform(-0.6, 0.6, 2), is_clear, 2)
        world.repeat(lift, until=lambda: world.ncon == 0, most=10)

    def reward(self, world):
        return world.ncon

    def observe(self, world):
        return [world.qpos, world.qvel, world.body("rod").xpos, *world.memory.values()]


@pytest.mark.loop_cap
@pytest.mark.parametrize("layout", ["free", *(pytest.param(x, marks=pytest.mark.slow) for x in ("lockstep", "team"))])
def test_a_reset_can_look_for_a_pose_without_contacts(layout):
    envs, references = pair(Placed, 12, layout=layout)
    play(envs, references, 5)
    lifts = np.array(references.get_attr("lifts"))
    assert 4 <= lifts.min() < lifts.max() == 10
    for env in references.envs:
        for _ in range(5):
            env.reset()
            assert env.data.ncon == 0 or env.lifts == 10


class Settled(Task):
    xml_file, max_episode_steps, frame_skip = SCENE, 3, 2

    def reset(self, world):
        world.qpos = [1.0, world.random.uniform(0.08, 0.1), world.random.uniform(-0.1, 0.1)]
        world.ctrl = 0.5
        world.settle(100)

    def reward(self, world):
        return 0.0

    def terminated(self, world):
        return world.index == 1

    def observe(self, world):
        rod = world.body("rod")
        return [world.qpos, world.qvel, rod.xpos, 0.01 * rod.contact_force(), world.ctrl, world.time]


@pytest.mark.loop_cap
@TEAM_IF_SLOW
@pytest.mark.parametrize("mode", ["NextStep", "SameStep"])
def test_a_start_comes_to_rest(mode, layout, tmp_path):
    envs, references = pair(Settled, 4, mode, layout=layout)
    play(envs, references, 5)
    assert_resumes(envs, phyz_env.make_vec(Settled, 4, autoreset_mode=mode, layout=layout), tmp_path)
    start = envs.reset()[0]
    assert abs(start[:, 1:6] - [0.05, 0, 0, 0, 0]).max() < 0.01
    envs.world_state.upload(q=[1, 1, 0])
    assert (envs.resident.observations.numpy()[:, 1] == 1).all()  # To observe a world does not settle it.


@pytest.mark.slow
def test_settling_that_is_too_long_for_one_dispatch_takes_the_team_engine(monkeypatch):
    monkeypatch.setattr(sizing, "substeps_per_dispatch", lambda device, model, steps: min(steps, 30))
    envs, references = pair(Settled)
    assert envs.layout == "team"
    play(envs, references, 4)


def held_array(world):
    qpos = world.qpos
    world.settle(5)
    qpos[0] = 1


@pytest.mark.parametrize(
    ("reset", "message"),
    [
        (lambda world: (world.settle(5), world.qpos), "last use of the state"),
        (lambda world: (world.settle(5), world.ncon), "last use of the state"),
        (held_array, "last use of the state"),
        (lambda world: world.repeat(lambda: world.settle(5), lambda: True), "outside world.repeat"),
        (lambda world: world.settle(0.5), "steps must be an integer"),
        (lambda world: world.body("rod").contact_force(), "force is not known in reset"),
        (lambda world: world.repeat(lambda: None, lambda: world.qpos > 0), "one condition"),
    ],
)
def test_bad_use_is_refused(reset, message):
    with pytest.raises(TaskError, match=rf"test_resets_with_physics.py:\d+: in Wrong.reset: .*{message}"):
        phyz_env.make_vec(type("Wrong", (Settled,), {"reset": lambda self, world: reset(world)}))


class Idle(Task):
    xml_file = """<mujoco><worldbody><body><joint name="hinge" axis="0 1 0"/><geom size="0.1" pos="0.2 0 0"/>
        <site name="tip" pos="0.2 0 0"/></body></worldbody><sensor><accelerometer name="shake" site="tip"/></sensor>
        <actuator><general joint="hinge" dyntype="filter" dynprm="0.1" biastype="affine" biasprm="1 0 0"/></actuator>
        </mujoco>"""
    max_episode_steps, actuated_at_reset = 2, False

    def reset(self, world):
        world.act = world.random.uniform(2, 3)

    def reward(self, world):
        return 0.0

    def observe(self, world):
        return [world.actuator_force, world.qfrc_actuator, world.sensor("shake"), world.act]


@TEAM_IF_SLOW
def test_a_first_observation_can_have_the_forces_without_actuators(layout):
    envs, references = pair(Idle, layout=layout)
    stepped, restarted = (result[0] for result in play(envs, references, 2))
    assert (stepped[:, :2] > 3).all()
    assert not restarted[:, :2].any()
    assert (restarted[:, -1] > 2).all()
    envs.set_attr("act", [[5.0]] * 4)
    np.testing.assert_allclose(envs.resident.observations.numpy()[:, :-1], restarted[:, :-1], atol=1e-4)
