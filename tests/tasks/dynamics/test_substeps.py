"""`substep`, the applied forces and `eq_active`, against `ReferenceEnv`."""

from typing import ClassVar

import numpy as np
import pytest
from gymnasium.spaces import Box
from numpy.testing import assert_allclose
from tasks.agreement import ENGINES, assert_resumes, pair, play

import phyz_env
from phyz_env._env import sizing
from phyz_env._physics.collision import driver
from phyz_env.tasks import Task, delayed, push

ARM = """<mujoco><option timestep="0.004" integrator="{}"/><default><geom contype="0" conaffinity="0"/></default>
<worldbody>
  <body name="upper"><joint name="a" axis="0 1 0"/><geom type="capsule" fromto="0 0 0 0.3 0 0" size="0.03"/>
    <body pos="0.3 0 0" euler="0 60 0"><joint name="b" axis="0 1 0"/>
      <geom type="capsule" fromto="0 0 0 0.3 0 0" size="0.03"/><site name="tip" pos="0.3 0 0"/></body></body>
  <body name="load" pos="1 0 0"><joint name="c" type="slide" axis="0 0 1"/><geom size="0.05"/></body>
</worldbody>
<equality><joint joint1="c" joint2="a" polycoef="0 0.2 0 0 0" active="false"/><joint joint1="b"/></equality>
<actuator><motor joint="a"/><general joint="b" dyntype="filter" dynprm="0.002"/></actuator></mujoco>"""


class Reach(Task):
    """Operational-space control of the tip, with commands that arrive two physics steps late."""

    xml_file, frame_skip, max_episode_steps = ARM.format("Euler"), 5, 4
    action_space = Box(-1, 1, (3,))
    memory: ClassVar = {"commands": (3, 2), "clock": ()}
    persistent: ClassVar = {"calls": ()}

    def reset(self, world):
        world.qvel = world.random.uniform(-0.5, 0.5, 3)
        world.eq_active[1] = world.index == 3

    def substep(self, world):
        world.memory["commands"] = push(world.memory["commands"], world.action[:2])
        world.memory["clock"] += world.time
        world.persistent["calls"] += 1
        tip = world.site("tip")
        wanted = 20 * (delayed(world.memory["commands"], 2) - tip.linvel[::2])
        world.qfrc_applied[:2] += world.qfrc_bias[:2]
        world.body("load").xfrc_applied[2] += 0.5 * world.substep
        return world.ctrl + world.mass_matrix[:2, :2] @ np.linalg.solve(tip.jacp[::2, :2], wanted)

    def reward(self, world):
        return world.ctrl[0]

    def update(self, world):
        world.eq_active[0] = world.action[2] > 0

    def observe(self, world):
        applied = [world.ctrl, world.qfrc_applied, world.xfrc_applied[3], world.eq_active]
        return [world.qpos, world.qvel, world.act, applied, *world.memory.values(), world.persistent["calls"]]


class Steered(Reach):
    xml_file = ARM.format("RK4")

    def control(self, world):
        world.qfrc_applied[1:] = 0.2 * world.action[2]
        world.body("upper").xfrc_applied[4] = world.action[1]
        world.eq_active[1] = world.steps == 2
        return 0.1 * world.ctrl[::-1]


@pytest.mark.loop_cap
@pytest.mark.parametrize(
    ("task", "layout", "mode"),
    [
        (Reach, "free", "SameStep"),
        (Reach, "team", "NextStep"),
        pytest.param(Steered, "lockstep", "NextStep", marks=pytest.mark.slow),
        pytest.param(Steered, "team", "SameStep", marks=pytest.mark.slow),
    ],
)
def test_it_agrees_with_the_reference(task, layout, mode, tmp_path):
    envs, references = pair(task, 4, mode, layout=layout)
    play(envs, references, 7)
    assert set(envs.get_attr("calls")) == {35 if mode == "SameStep" else 30}
    assert_resumes(envs, phyz_env.make_vec(task, 4, autoreset_mode=mode, layout=layout), tmp_path)


@pytest.mark.slow
@ENGINES
def test_a_step_that_is_split_among_dispatches_counts_its_substeps(layout, monkeypatch):
    monkeypatch.setattr(sizing, "substeps_per_dispatch", lambda *_: 2)
    play(*pair(Reach, layout=layout), 3)


def test_the_law_of_the_example_moves_the_tip_at_the_commanded_speed():
    env = phyz_env.ReferenceEnv(task=Reach, max_episode_steps=-1)
    env.reset(seed=0)
    for _ in range(15):
        before = env.data.site("tip").xpos.copy()
        env.step([-0.2, 0.1, -1])
    assert_allclose((env.data.site("tip").xpos - before)[::2] / env.dt, [-0.2, 0.1], atol=0.02)


class Lying(Task):
    xml_file = """<mujoco><worldbody><geom type="plane" size="1 1 1"/><body pos="0 0 0.049">
        <joint type="slide"/><geom type="capsule" size="0.05" fromto="-1 0 0 1 0 0"/></body></worldbody></mujoco>"""
    env_keywords: ClassVar = {"actuation": "joints", "frame_skip": 3}
    memory, tables = {"total": ()}, {"rate": 1.0}

    def substep(self, world):
        world.memory["total"] += world.tables["rate"]
        return world.ctrl + world.memory["total"]

    def reward(self, world):
        return world.ncon

    def observe(self, world):
        return [world.qvel, world.ctrl, world.memory["total"]]


@pytest.mark.slow
def test_a_world_that_is_stepped_again_with_more_room_runs_its_substeps_once(monkeypatch):
    monkeypatch.setattr(driver, "usual_room", lambda *_: 1)
    envs, references = pair(Lying, layout="free")
    assert (play(envs, references, 2)[-1][1] == 2).all()
    for env in (envs, *references.envs):
        env.set_table("rate", 5.0)
    play(envs, references, 2, seed=None)
