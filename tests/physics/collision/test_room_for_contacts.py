"""The default `max_contacts` holds what ordinary scenes have at rest."""

import mujoco
import numpy as np
import pytest

from phyz_env import PhyzVectorEnv
from phyz_env._physics.collision import driver
from phyz_env._physics.collision.driver import Collision
from phyz_env._physics.model import Model
from phyz_env._physics.smooth.tree import Skeleton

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


def test_a_world_that_outgrows_its_room_ends_and_says_why(monkeypatch):
    monkeypatch.setattr(driver, "usual_room", lambda *_: 3)
    text = '<geom type="plane" size="0 0 1"/><body pos="0 0 1"><freejoint/><geom type="box" size=".1 .2 .3"/></body>'
    envs = PhyzVectorEnv(f"<mujoco><worldbody>{text}</worldbody></mujoco>", 2, layout="free")
    envs.reset(seed=0)
    envs.world_state.upload(q=[0, 0, 0.299, 1, 0, 0, 0], worlds=[1])
    with pytest.warns(RuntimeWarning, match="max_contacts"):
        _, _, terminated, _, info = envs.step(np.zeros((2, 0)))
    assert terminated.tolist() == info["diverged"].tolist() == info["contact_overflow"].tolist() == [False, True]
