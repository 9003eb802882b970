"""A task that is written as other Python is means what that Python would."""

import functools
import logging
import pickle
import sys
from concurrent.futures import ThreadPoolExecutor
from typing import ClassVar

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import phyz_env
from phyz_env.tasks import Task

FILE = """\
from phyz_env.tasks import Task
class Edited(Task):
    def __init__(self): self.xml_file = "beside.xml"
    def reward(self, world): return {reward}
    def observe(self, world): return world.qpos
"""
MODEL = '<mujoco><worldbody><body><joint/><geom size="1"/></body></worldbody></mujoco>'


class Scales:
    @functools.cached_property
    def unit(self):
        return 1.0


class Terms(Task):
    xml_file = "pendulum"
    memory: ClassVar = {"timer": (), "goal": 2}
    weight: float = 1.0

    def __init__(self, **keywords):
        super().__init__(**keywords)
        self.terms = {"bound": self.bound, "closure": lambda world: 2 * self.weight}
        self.scales, self.log = Scales(), logging.getLogger("terms")

    def bound(self, world):
        self.log.debug("traced")
        return self.weight * self.scales.unit

    def control(self, world):
        return np.sqrt(world.action)

    def reward(self, world):
        return {name: term(world) for name, term in self.terms.items()}

    def update(self, world):
        world.memory["timer"][...] = 5
        goal = world.memory["goal"]
        world.memory["goal"] += 1
        goal[0] = 7

    def observe(self, world):
        return [world.memory["timer"], world.memory["goal"]]


def stepped(envs, action=0.0):
    envs.reset()
    return envs.step(np.broadcast_to(action, envs.action_space.shape))


@pytest.mark.parametrize("given", [Terms, Terms(weight=9.0)], ids=["class", "instance"])
def test_methods_and_closures_that_a_task_holds_see_each_worlds_parameters(given):
    envs = phyz_env.make_vec(given, 2, weight=3.0)
    envs.set_attr("_weight", 5.0, mask=np.array([False, True]))
    info = stepped(envs)[4]
    assert_array_equal([info["bound"], info["closure"]], [[3, 5], [6, 10]])
    assert given.weight == (1 if given is Terms else 9)


def test_a_closure_sees_an_inherited_or_reassigned_parameter_through_a_cached_property():
    class Cached(Terms):
        def __init__(self):
            super().__init__()
            self.terms = {"closure": lambda world: self.total}

        @functools.cached_property
        def total(self):
            return self.weight + self.bonus

    class Bonus(Cached):
        bonus: float = 0.0

    Bonus.bonus, task = 10.0, Bonus()
    for weight in (2.0, 3.0):
        envs = phyz_env.make_vec(task, 2, weight=weight)
        envs.set_attr("_bonus", 20.0, mask=np.array([False, True]))
        assert_array_equal(stepped(envs)[4]["closure"], [weight + 10, weight + 20])
    assert (vars(Bonus)["bonus"], "weight" in vars(Bonus), task.total) == (10, False, 11)


def test_threads_can_build_envs_from_one_task():
    def reward(weight):
        return stepped(phyz_env.make_vec(task, weight=weight))[1].item()

    task = Terms()
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(reward, [1.0, 2.0, 3.0, 4.0])) == [3, 6, 9, 12]


def test_changes_in_place_reach_the_memory():
    assert_array_equal(stepped(phyz_env.make_vec(Terms, 2))[0], [[5, 7, 1]] * 2)


def test_a_list_that_was_meant_for_all_worlds_says_what_to_pass():
    envs = phyz_env.make_vec(Terms, 3)
    with pytest.raises(ValueError, match=r"3 worlds, got 2.*np\.array"):
        envs.set_attr("goal", [1, 2])
    envs.set_attr("goal", np.array([1, 2]))
    assert_array_equal(envs.get_attr("goal"), [[1, 2]] * 3)


def test_a_control_that_is_nan_ends_its_world_as_diverged():
    assert_array_equal(stepped(phyz_env.make_vec(Terms, 2), [[1.0], [-1.0]])[4]["diverged"], [False, True])


def test_an_edited_file_takes_effect(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "beside.xml").write_text(MODEL)
    path = tmp_path / "edited_task.py"
    for reward in ("1", "2", "(", "1"):
        path.write_text(FILE.format(reward=reward))
        if reward == "(":
            with pytest.raises(SyntaxError):
                phyz_env.make_vec(f"{path}:Edited")
        else:
            envs = pickle.loads(pickle.dumps(phyz_env.make_vec(f"{path}:Edited")))
            assert stepped(envs)[1] == float(reward)
