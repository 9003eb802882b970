"""A value that Python would give anew at each call is refused, since the kernel would hold its first one."""

import functools
import itertools
import random
import threading
import time

import numpy as np
import pytest
from gymnasium.spaces import Dict, Discrete
from numpy.testing import assert_allclose

import phyz_env
from phyz_env.tasks import Task, TaskError

RNG, COIN, LEVELS, TICKS, CACHE = np.random.default_rng(0), Discrete(2), {"calls": 0}, itertools.count(), {}
calls = 0


class Tally:
    count = 0


class Base(Task):
    xml_file = "pendulum"
    goals, grid = Dict(side=Discrete(2)), np.zeros(100_000)

    def reward(self, world):
        return 0.0

    def observe(self, world):
        return world.qpos


def level_up():
    LEVELS["calls"] += 1
    return LEVELS["calls"] > 10**9


def count_call():
    global calls
    calls += 1
    return 0


def count_on_a_class():
    Tally.count += 1
    return 0


def turn():
    return next(TICKS) % 2


def starting_at(value):
    class Drawn(Base):
        def reset(self, world):
            world.qpos += value(self, world)

    return Drawn


DIFFERENT = {
    "new generator": lambda _, world: np.random.default_rng().uniform(),
    "system": lambda _, world: random.SystemRandom().random(),
    "clock": lambda _, world: time.perf_counter(),
    "bound of a draw": lambda _, world: world.random.uniform(0, np.random.default_rng().uniform()),
    "in until": lambda _, world: world.random.until(lambda: np.random.default_rng().random(), lambda x: x[0] > 0, 1),
    "index": lambda _, world: world.body("pole").xpos[turn()],
    "element": lambda _, world: world.body(turn()).xpos[0],
    "field": lambda _, world: getattr(world, ("qpos", "qvel")[turn()]),
    "operand": lambda _, world: (world.qpos, world.qvel)[turn()],
    "function": lambda _, world: (np.sin, np.cos)[turn()](world.qpos),
    "argument": lambda _, world: np.roll(world.body("pole").xpos, turn())[0],
    "distribution": lambda _, world: (world.random.random, world.random.standard_normal)[turn()](),
}
# Each gives the same number twice, as a coin toss may.
CHANGING = {
    "np.random": lambda _, world: np.random.uniform() < 2,  # noqa: NPY002
    "random": lambda _, world: random.random() < 2,
    "RNG": lambda _, world: RNG.uniform() < 2,
    "COIN": lambda _, world: COIN.sample() < 2,
    "self.goals": lambda self, world: self.goals.sample()["side"] < 2,
    "self.grid": lambda self, world: self.grid.__setitem__(1, self.grid[1] + 1) or 0,
    "LEVELS": lambda _, world: level_up(),
    "calls": lambda _, world: count_call(),
    "Tally.count": lambda _, world: count_on_a_class(),
}


@pytest.mark.parametrize("name", DIFFERENT)
def test_a_method_that_differs_from_call_to_call_is_refused(name):
    with pytest.raises(TaskError, match=r"test_frozen_values.py:\d+: in Drawn.reset: it computes .* world.random"):
        phyz_env.make_vec(starting_at(DIFFERENT[name]))


@pytest.mark.parametrize("name", CHANGING)
def test_a_method_that_changes_something_outside_the_world_is_refused(name):
    with pytest.raises(TaskError, match=f"in Drawn.reset: it changes {name}.* world.random"):
        phyz_env.make_vec(starting_at(CHANGING[name]))


def test_constants_and_caches_pass_while_another_thread_draws():
    @functools.cache
    def table():
        return RNG.uniform()

    def constant(_, world):
        time.sleep(0.01)
        return np.random.default_rng(3).uniform() + CACHE.setdefault("offset", 0.25) + table()

    def draw():
        while not done.wait(0.001):
            random.random()

    done, thread = threading.Event(), threading.Thread(target=draw)
    thread.start()
    try:
        envs = phyz_env.make_vec(starting_at(constant))
    finally:
        done.set()
        thread.join()
    assert_allclose(envs.reset()[0], [[constant(None, None)]], rtol=1e-6)
