"""Functions of the step count are right where float32 cannot hold that count."""

import math
from fractions import Fraction
from types import SimpleNamespace
from typing import ClassVar

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import phyz_env
from phyz_env.tasks import Task

STARTS = [start + k for start in (0, 2**24 - 20, 20_000_000 - 20, 2**31 - 100) for k in range(90)]
EXACT = [
    "n % 50", "n % -7", "n % 2.5", "(n + 3) % 50", "(5 - 3 * n) % 7", "-n % 9", "(n + n) % 5", "(n + shift) % 50",
    "n % period", "(n + shift) % period", "n // period % 3", "n // 1000", "n // 50 % 4", "n // 3 // 5 % 2",
    "np.floor((n + 1) / 41) % 2", "np.floor((n + shift) / 41) % 2", "np.ceil(n / 61) % 3", "np.rint(n / 2) % 4",
    "(n - 20_000_001) % 50", "(n + 2**30 + 1) % 50", "np.clip(n - 20_000_001, -99, 99)", "n == 20_000_001",
    "n > 2**24", "2**31 - 41 <= n", "n < 30",
]  # fmt: skip
CLOSE = [
    "n / 50 % 1", "n * 0.1 % (2 * np.pi)", "np.sin(2 * np.pi * n / 50)", "np.cos(shift - 0.1 * n)", "np.sin(3 * t)",
    "np.sin(2 * np.pi * 1.5 * n * dt)", "np.minimum(n, 99) % half",
]  # fmt: skip


class Clock(Task):
    xml_file, frame_skip, max_episode_steps = "pendulum", 2, None
    memory: ClassVar = {"before": (), "since": ()}
    period: float = 13.0
    shift: float = 7.0
    half: float = 2.5

    def control(self, world):
        world.memory["before"] = world.steps % 50
        return 0.0

    def reward(self, world):
        return world.steps % 50

    def step_info(self, world):
        return values(self, world) | {"phase": world.time % 0.8, "beat": world.time // 0.1 % 2}

    def update(self, world):
        world.memory["since"] = world.time

    def observe(self, world):
        return [world.steps % 50, world.memory["before"], np.floor(world.time - world.memory["since"])]


def values(task, world):
    names = {"np": np, "n": world.steps, "t": world.time, "dt": world.dt}
    names |= {"period": task.period, "shift": task.shift, "half": task.half}
    return {text: eval(text, names) for text in EXACT + CLOSE}


@pytest.mark.parametrize("layout", ["free", "team"])
def test_phases_and_comparisons(layout):
    envs = phyz_env.make_vec(Clock, len(STARTS), layout=layout)
    assert not envs.reset()[0].any()
    envs.set_attr("_elapsed_steps", STARTS)
    observations, rewards, *_, info = envs.step(np.zeros((len(STARTS), 1)))
    n = np.array(STARTS) + 1
    assert_array_equal([rewards, *observations.T], [n % 50, n % 50, (n - 1) % 50, 0 * n])
    expected = values(Clock(), SimpleNamespace(steps=n, time=n * 0.02, dt=0.02))
    for text in EXACT:
        assert_array_equal(info[text], expected[text], text)
    for text in CLOSE:
        assert_allclose(info[text], expected[text], atol=1e-5, rtol=0, err_msg=text)
    times = [Fraction(2, 100) * k for k in n.tolist()]
    assert_allclose(info["phase"], [float(t % Fraction(8, 10)) for t in times], atol=1e-6)
    assert_array_equal(info["beat"], [math.floor(t * 10) % 2 for t in times])
