"""A change to a keyword or to a world's attribute takes effect, or is refused."""

import copy
import dataclasses
import functools
import pickle
import threading
from typing import ClassVar

import numpy as np
import pytest
from gymnasium.spaces import Box
from numpy.testing import assert_array_equal

import phyz_env
from phyz_env.tasks import Task, TaskError


class Base(Task):
    id, xml_file = "Scaled-v0", "pendulum"
    memory: ClassVar = {"goal": 2}
    sigma: float = 1.0
    bonus: float = 0.0
    gain = 0.0

    def reward(self, world):
        return (self.gain() if callable(self.gain) else self.gain) + self.bonus

    def observe(self, world):
        return world.memory["goal"]


class FromSelf(Base):
    def __init__(self, **keywords):
        super().__init__(**keywords)
        self.gain, self.table = 1 / self.sigma, np.random.default_rng().random(3)


class FromArgument(Base):
    def __init__(self, sigma=1.0, lock=None):
        self.sigma, self.gain = sigma, lambda: 1 / sigma


class NotTaken(Base):
    def __init__(self):
        super().__init__(sigma=2.0)
        self.sigma = 8.0
        self.gain = 1 / self.sigma


class Primed(Base):
    def __init__(self):
        assert self.gain > 0

    @functools.cached_property
    def gain(self):
        return 1 / self.sigma


@dataclasses.dataclass
class Record(Base):
    sigma: float = 1.0

    def __post_init__(self):
        self.gain = 1 / self.sigma


def reward(envs):
    envs.reset()
    return envs.step(np.zeros(envs.action_space.shape))[1].tolist()


@pytest.mark.parametrize("cls", [FromArgument, NotTaken, Primed, Record])
def test_a_keyword_reaches_what_init_derives_and_set_attr_is_refused(cls):
    instance = cls(2.0) if cls in (FromArgument, Record) else cls()
    for given in (cls, instance, copy.deepcopy(instance)):
        envs = phyz_env.make_vec(given, 2, sigma=4.0)
        with pytest.raises(ValueError, match=r"computes its gain from sigma .* sigma=5\.0"):
            envs.set_attr("_sigma", [4.0, 5.0])
        envs.set_attr("_sigma", 4.0)
        envs.set_attr("_bonus", [0.0, 1.0])
        assert (reward(envs), envs.get_attr("_sigma")) == ([0.25, 1.25], (4, 4))
    assert instance.sigma != 4


def test_what_init_draws_at_random_is_not_taken_for_derived():
    envs = phyz_env.make_vec(FromSelf(sigma=2.0), bonus=1.0)
    envs.set_attr("_bonus", 2.0)
    assert reward(envs) == [2.5]


def test_an_attribute_that_was_changed_after_init_is_not_overwritten():
    task = Record()
    task.gain = 7.0
    assert reward(phyz_env.make_vec(task, bonus=1.0)) == [8]
    with pytest.raises(ValueError, match="has a gain of its own"):
        phyz_env.make_vec(task, sigma=4.0)


def test_a_parameter_that_shapes_the_action_space_cannot_be_set():
    class Bounded(Base):
        def action_space(self, model):
            return Box(-self.sigma, self.sigma, (model.nu,))

    with pytest.raises(ValueError, match="computes its action_space from sigma"):
        phyz_env.make_vec(Bounded).set_attr("_sigma", 2.0)


class Locked(Base):
    def __init__(self, lock):
        self.gain = 3.0


def test_a_pickle_has_the_instance_as_it_was_given_whatever_its_arguments():
    envs = phyz_env.make_vec(task := Locked(threading.Lock()))
    task.gain = 4.0
    assert reward(pickle.loads(pickle.dumps(envs))) == [3]


def test_changes_to_an_envs_attributes_that_would_be_lost_are_refused():
    env, envs = phyz_env.PhyzEnv(task=Base), phyz_env.make_vec(Base)
    env.reset()
    for array in (env.goal, envs.get_attr("goal")[0]):
        with pytest.raises(ValueError, match="read-only"):
            array[:] = 3.0
    with pytest.raises(AttributeError, match="set _bonus"):
        env.bonus = 1.0
    for name in ("goal", "_bonus", "bonus", "body_mass"):
        with pytest.raises(AttributeError, match=r"use set_attr\('_?(goal|bonus|body_mass)'"):
            setattr(envs, name, 1.0)
    env.goal, env._bonus, env.note = env.goal + 3, 2.0, "any other attribute"
    observation, earned, *_ = env.step([0.0])
    assert_array_equal([*observation, earned], [3, 3, 2])


def test_a_change_through_asarray_is_refused():
    class Aliased(Base):
        def reset(self, world):
            np.array(world.qpos)[0] = 2.0
            np.asarray(world.qpos)[0] = 1.0

    with pytest.raises(TaskError, match=r"(?s)read-only.*np\.asarray"):
        phyz_env.make_vec(Aliased)


@pytest.mark.filterwarnings("ignore:.*may round differently")
def test_a_checkpoint_fits_an_edited_task_but_no_other(tmp_path):
    saved, path = phyz_env.make_vec(Record, sigma=4.0), tmp_path / "run.npz"
    saved.reset()
    saved.set_attr("goal", np.array([1.0, 2.0]))
    saved.step(np.zeros((1, 1)))
    saved.save_checkpoint(path)
    with pytest.raises(ValueError, match=r"Scaled-v0 \(Record\), and this env has Scaled-v0\."):
        phyz_env.make_vec(Base).load_checkpoint(path)
    with pytest.raises(ValueError, match=r"does not fit this env: .* gain from sigma"):
        phyz_env.make_vec(Record).load_checkpoint(path)

    edited = phyz_env.make_vec(type("Record", (Base,), {"reward": lambda self, world: -self.sigma}))
    assert_array_equal(edited.load_checkpoint(path)[0], [[1, 2]])
    assert edited.step(np.zeros((1, 1)))[1] == -4
