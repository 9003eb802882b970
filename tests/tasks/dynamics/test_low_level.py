"""The quantities for model-based control, and `refresh`, against `ReferenceEnv`."""

from typing import ClassVar

import mujoco
import numpy as np
import pytest
from numpy.testing import assert_allclose
from tasks.agreement import pair, play

import phyz_env
from phyz_env.tasks import Task

WEIGHTS = np.random.default_rng(0).uniform(1, 3, 11)


class Arm(Task):
    xml_file, frame_skip, max_episode_steps = "arm.xml", 4, 5
    memory: ClassVar = {"seen": 6}

    def reset(self, world):
        world.qvel = world.random.uniform(-2, 2, 11)
        world.qpos[:2] = world.random.uniform(-0.2, 0.2, 2)
        world.mocap_pos[0, 1] = world.site("tip").linvel[2]
        world.memory["seen"] = np.hstack([world.sensor("spin"), world.site("goal").xpos])

    def control(self, world):
        return world.action + 0.1 * world.site("tip").jacp[2, :2]

    def reward(self, world):
        return {"rise": world.site("tip").xpos[2] - world.previous.site("tip").xpos[2]}

    def observe(self, world):
        tip, ball = world.site("tip"), world.body("ball")
        matrices = world.mass_matrix, tip.jacp, tip.jacr, ball.jacp, ball.jacr
        return {
            "poses": [tip.xpos, tip.linvel, world.sensor("place"), world.sensor("spin"), world.memory["seen"]],
            "dynamics": [matrix @ WEIGHTS for matrix in matrices] + [world.qfrc_bias],
            "forces": [0.01 * world.qacc, 0.01 * world.sensor("shake"), 0.01 * ball.contact_force(), ball.touches()],
        }


class Refreshed(Arm):
    refresh = True

    def control(self, world):
        return world.action + 0.1 * (world.qfrc_bias[:2] + world.site("goal").xpos[1] - world.site("tip").linvel[0])


@pytest.mark.parametrize(
    ("task", "layout"),
    [
        pytest.param(Arm, "free", marks=pytest.mark.slow),
        (Refreshed, "free"),
        pytest.param(Refreshed, "team", marks=pytest.mark.slow),
    ],
)
def test_it_agrees_with_the_reference(task, layout):
    play(*pair(task, layout=layout), 7)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*armature on a tendon")
def test_the_mass_matrix_and_the_bias_have_a_tendons_armature():
    class Winch(Task):
        xml_file = "../../physics/models/smooth/winch.xml"

        def reset(self, world):
            world.qvel = world.random.uniform(-3, 3, world.model.nv)

        def reward(self, world):
            return 0.0

        def observe(self, world):
            return [10 * world.mass_matrix, 10 * world.qfrc_bias]

    play(*pair(Winch), 2)


@pytest.mark.parametrize("task", [Arm, Refreshed])
def test_only_refreshed_poses_are_those_of_the_present_state(task):
    env = phyz_env.ReferenceEnv(task=task)
    env.reset(seed=0)
    observation, data = env.step([1.0, 1.0])[0], mujoco.MjData(env.model)
    assert_allclose(observation["forces"][11:14], 0.01 * env.data.sensor("shake").data, rtol=1e-6)
    data.qpos, data.qvel = env.data.qpos, env.data.qvel
    mujoco.mj_forward(env.model, data)
    present = np.r_[data.sensor("place").data, data.sensor("spin").data]
    assert np.allclose(observation["poses"][6:12], present, atol=1e-5) == task.refresh
