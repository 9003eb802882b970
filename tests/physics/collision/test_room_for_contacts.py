"""The default room holds the contacts of ordinary scenes, and a world that needs more is stepped again."""

import warnings

import mujoco
import numpy as np
import pytest
from env.lockstep import assert_matches

from phyz_env import PhyzVectorEnv, Policy
from phyz_env._env import roomy, stepper
from phyz_env._env.vector import core_of
from phyz_env._gpu.errors import OutOfMemoryError
from phyz_env._physics.collision import driver
from phyz_env._physics.collision.driver import Collision
from phyz_env._physics.model import Model
from phyz_env._physics.smooth.tree import Skeleton
from phyz_env._physics.team import kernel
from phyz_env.tasks import Task

PADS = '<replicate count="5" offset="0.02 0 0"><geom type="box" size="0.009 0.009 0.01" {}/></replicate>'
SCENES = {
    "a closed gripper": f'<body pos="0 0 1"><joint type="slide"/>{PADS.format("")}</body>'
    f'<body pos="0.01 0 1.019"><joint type="slide"/>{PADS.format("euler=" + repr("0 0 20"))}</body>',
    "a rack": '<body pos="0 0 0.019"><freejoint/><replicate count="12" offset="0.1 0 0">'
    '<geom type="box" size="0.02 0.02 0.02"/></replicate></body>',
    "cans on a floor": '<replicate count="12" offset="0.2 0 0">'
    '<body pos="0 0 0.049"><freejoint/><geom type="cylinder" size="0.03 0.05"/></body></replicate>',
}


@pytest.mark.parametrize("name", SCENES)
def test_the_default_has_room(name):
    floor = '<geom type="plane" size="0 0 1"/>'
    m = mujoco.MjModel.from_xml_string(f"<mujoco><worldbody>{floor}{SCENES[name]}</worldbody></mujoco>")
    d = mujoco.MjData(m)
    mujoco.mj_forward(m, d)
    assert max(32, 2 * m.ngeom) < d.ncon <= Collision(Skeleton(Model(m)), None).capacity


class Pushed(Task):
    """Its `control` changes the state, the memory and the random stream, which a second try must not repeat."""

    xml_file = (
        '<mujoco><worldbody><geom type="plane" size="0 0 1"/>'
        '<body name="box" pos="0 0 1"><freejoint/><geom type="box" size=".1 .2 .3"/></body></worldbody></mujoco>'
    )
    frame_skip = 2
    memory = {"pushes": ()}  # noqa: RUF012

    def control(self, world):
        world.qvel[0] += world.random.uniform(0.1, 0.2)
        world.memory["pushes"] += 1
        return world.action

    def observe(self, world):
        return np.concatenate([world.qpos, world.qvel])

    def reward(self, world):
        return world.memory["pushes"] + 100 * world.body("box").touches()


def pushed(**keywords):
    """The box of world 1 has four contacts, and that of world 3 two."""
    envs = PhyzVectorEnv(num_envs=4, task=Pushed, autoreset_mode="SameStep", max_episode_steps=2, **keywords)
    envs.reset(seed=0)
    envs.world_state.upload(q=[[0, 0, 0.299, 1, 0, 0, 0], [0, 0, 0.31, 0.99875, 0.05, 0, 0]], worlds=[1, 3])
    return envs


@pytest.mark.loop_cap
@pytest.mark.filterwarnings("error:a world")
@pytest.mark.parametrize("layout", ["free", "team"])
def test_a_world_that_outgrows_its_room_is_stepped_again_with_more(monkeypatch, layout):
    enough = pushed(layout="team")
    monkeypatch.setattr(driver, "usual_room", lambda *_: 3)
    monkeypatch.setattr(kernel, "_usual_room", lambda *_: 3)
    monkeypatch.setattr(roomy, "_SCRATCH_BYTES", 1)  # One world at a time.
    cramped = pushed(layout=layout)
    assert core_of(cramped).buffers.program.max_contacts == 3
    for step in range(3):
        ours, expected = (envs.step(np.zeros((4, 0))) for envs in (cramped, enough))
        assert_matches(ours, expected, 1e-5)
        assert ours[1].tolist() == [[1, 101, 1, 101], [2, 102, 2, 102], [1, 1, 1, 1]][step]


@pytest.mark.slow
@pytest.mark.filterwarnings("error:a world")
@pytest.mark.parametrize("layout", ["free", "team"])
def test_a_world_may_outgrow_its_room_in_any_repeat_of_an_action(monkeypatch, layout):
    def dropped(layout):
        envs = PhyzVectorEnv(num_envs=40, task=Pushed, action_repeat=4, layout=layout)
        envs.reset(seed=0)
        envs.world_state.upload(q=[[0, 0, z, 1, 0, 0, 0] for z in np.linspace(0.2995, 0.304, 40)])
        return envs

    enough = dropped("team")
    monkeypatch.setattr(driver, "usual_room", lambda *_: 3)
    monkeypatch.setattr(kernel, "_usual_room", lambda *_: 3)
    cramped, touches = dropped(layout), set()
    for _ in range(3):
        ours, expected = (envs.step(np.zeros((40, 0))) for envs in (cramped, enough))
        assert_matches(ours, expected, 1e-4)
        touches |= set(ours[1] // 100)
    assert touches == {0, 1, 2, 3, 4}


@pytest.mark.parametrize("layout", ["free", pytest.param("team", marks=pytest.mark.slow)])
@pytest.mark.parametrize("resident", [True, False])
def test_the_room_grows_once_a_wait_has_shown_that_it_ran_out(monkeypatch, layout, resident):
    def overflows():
        envs.world_state.upload(q=[[0, 0, 0.299, 1, 0, 0, 0]], v=np.zeros((1, 6)), worlds=[1])
        if not resident:
            return envs.rollout(Policy([np.zeros((6, 13))], [np.zeros(6)]), 1).diverged[0].tolist()
        envs.step_resident()
        return (envs.resident.info["diverged"].numpy() != 0).tolist()

    monkeypatch.setattr(driver, "usual_room", lambda *_: 1)
    monkeypatch.setattr(kernel, "_usual_room", lambda *_: 1)
    monkeypatch.setattr(stepper, "_programs", {})
    envs = PhyzVectorEnv(Pushed.xml_file, 2, layout=layout, actuation="joints", autoreset_mode="SameStep")
    envs.reset(seed=0)
    for room in (1, 2):
        with pytest.warns(RuntimeWarning, match=f"max_contacts above {room}"):
            assert overflows() == [False, True]
    with warnings.catch_warnings(action="error"):
        assert overflows() == overflows() == [False, False]
    assert (core_of(envs).buffers.program.max_contacts, envs.layout) == (4, layout)


def test_without_memory_for_more_it_ends_and_says_why(monkeypatch):
    def refuse(*_):
        raise OutOfMemoryError("no room")

    monkeypatch.setattr(driver, "usual_room", lambda *_: 3)
    monkeypatch.setattr(roomy, "Dispatcher", refuse)
    with pytest.warns(RuntimeWarning, match="max_contacts above 3"):
        _, _, terminated, _, info = pushed(layout="free").step(np.zeros((4, 0)))
    for flags in (terminated, info["diverged"], info["contact_overflow"]):
        assert flags.tolist() == [False, True, False, False]
