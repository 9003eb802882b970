"""A `reset` that assigns a value which `set_attr` would refuse."""

from typing import ClassVar

import numpy as np
import pytest
from tasks.agreement import TEAM_IF_SLOW, assert_close, pair

from phyz_env.tasks import Task

SCENE = """<mujoco><worldbody>
  <geom type="plane" size="0 0 1"/>
  <body name="flag" pos="1 0 1"><geom size="0.1" contype="0" conaffinity="0"/></body>
  <body name="ball" pos="0 0 0.099"><joint name="lift" type="slide"/><geom name="ball" size="0.1"/></body>
</worldbody><actuator><motor name="motor" joint="lift" forcerange="-1 1"/></actuator></mujoco>"""
FAULTS = {
    "body_mass of body 'ball'": "it must be at least 1e-15",
    "geom_size[0] of geom 'ball'": "it must be at least 1e-06",
    "body_inertia[2] of body 'ball'": "it must not exceed the sum of the body's other two moments",
    "actuator_forcerange[0] of actuator 'motor'": "the range must include 0",
    "body_quat[0] of body 'flag'": "its row must not be all 0",
    "dof_damping of joint 'lift'": "it must be finite, and at most 1e+10 in magnitude",
}
NAMES = [None, *(f"the assigned {what}" for what in FAULTS)]


class Careless(Task):
    """World k has the fault k in its first episode. It never observes what it assigns."""

    xml_file = SCENE
    persistent: ClassVar = {"episodes": ()}
    assigns: ClassVar = dict.fromkeys(("body_mass", "body_inertia", "geom_size"), "ball") | {
        "actuator_forcerange": None,
        "body_quat": "flag",
        "dof_damping": None,
    }

    def reset(self, world):
        m, fault = world.model, world.index * (world.persistent["episodes"] == 0)
        world.persistent["episodes"] += 1
        m.body("ball").mass = -1.0  # Only the last value counts.
        world.qvel = world.body("ball").xpos[2]
        m.body("ball").mass = np.where(fault == 1, -2.0, 2.0)
        m.geom("ball").size[0] = np.where(fault == 2, 0.0, 0.1)
        m.body("ball").inertia = [1.0, 1.0, np.where(fault == 3, 2.5, 2.0)]
        m.actuator_forcerange[0, 0] = np.where(fault == 4, 0.5, 0.0)
        m.body("flag").quat[0] = np.where(fault == 5, 0.0, 0.5)
        m.dof_damping[0] = np.where(fault == 6, np.inf, 0.0)

    def reward(self, world):
        return 1.0

    def observe(self, world):
        return [world.qpos, world.qvel]


@TEAM_IF_SLOW
@pytest.mark.parametrize("mode", ["NextStep", "SameStep"])
def test_the_world_diverges_with_the_value_named_and_then_recovers(layout, mode):
    (envs, references), actions = pair(Careless, 7, mode, layout=layout), np.ones((7, 1))
    with pytest.warns(RuntimeWarning) as caught:  # noqa: PT031
        results = [(envs.reset(seed=0), references.reset(seed=0))]
        results += [(envs.step(actions), references.step(actions)) for _ in range(3)]
    for ours, theirs in results:
        assert_close(ours[:-1], theirs[:-1])
        assert_close(*(info.get("final_info", info) for info in (ours[-1], theirs[-1])))
    (observations, info), first, _, last = (ours for ours, _ in results)
    ended = first[4].get("final_info", first[4])
    assert info["not_finite"].tolist() == ended["not_finite"].tolist() == NAMES
    assert (
        (~observations.any(axis=1)).tolist() == first[2].tolist() == ended["diverged"].tolist() == [False] + [True] * 6
    )
    assert (last[1].tolist(), last[4]) == ([1.0] * 7, {})
    messages = [str(warning.message).partition(". ")[0] for warning in caught]
    for k, (what, rule) in enumerate(FAULTS.items(), 1):
        assert messages.count(f"the assigned {what} is not valid ({rule}) in world {k}") == 1
        assert f"the assigned {what} is not valid ({rule})" in messages
