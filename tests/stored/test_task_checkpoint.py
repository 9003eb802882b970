"""checkpoint-1-task.npz is of release 0.3.0, which added the carries, replaced tables and persistent memory."""

from pathlib import Path

import numpy as np
import pytest

import phyz_env
from phyz_env.tasks import Task

PUSHES = np.float32([[1.0], [-0.3]])


class Slider(Task):
    id = "Slider-v0"
    xml_file = """<mujoco><worldbody>
        <body><joint name="rail" type="slide" axis="1 0 0"/><geom size=".1" mass="1"/></body>
    </worldbody><actuator><motor joint="rail"/></actuator></mujoco>"""
    max_episode_steps = 3
    tables = {"prizes": np.zeros(4)}  # noqa: RUF012
    persistent = {"level": ()}  # noqa: RUF012

    def reset(self, world):
        world.qvel[0] = 300.0
        world.persistent["level"] += 1

    def reward(self, world):
        return world.tables["prizes"][world.persistent["level"]]

    def observe(self, world):
        return world.qvel


def saved_env():
    """As it was when the file was written: each world is one step into its second episode."""
    envs = phyz_env.make_vec(Slider, 2)
    envs.reset(seed=0)
    envs.set_table("prizes", [0.0, 10.0, 20.0, 30.0])
    for _ in range(5):
        envs.step(PUSHES)
    return envs


@pytest.mark.filterwarnings("ignore:.*may round differently")
def test_it_goes_on_with_its_table_and_its_level():
    envs = phyz_env.make_vec(Slider, 2)
    envs.load_checkpoint(Path(__file__).with_name("checkpoint-1-task.npz"))
    assert envs._core.buffers.read("v_carry").all()
    steps = [envs.step(PUSHES) for _ in range(4)]
    assert [step[1].tolist() for step in steps] == [[20, 20], [20, 20], [0, 0], [30, 30]]
    np.testing.assert_allclose(steps[1][0], 300 + 3 * 0.002 * PUSHES, atol=2e-5, rtol=0)
