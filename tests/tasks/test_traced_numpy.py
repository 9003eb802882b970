"""What numpy computes on numbers, the kernel computes on traced values."""

import copy  # noqa: F401

import numpy as np
import pytest
from gymnasium.spaces import Box
from numpy.testing import assert_allclose

import phyz_env
from phyz_env.tasks import Task

MATRIX = np.arange(8.0).reshape(2, 4) - 3
SKEWED = np.array([[0, 9, 1], [0, 1, 9], [9, 1, 0.0]])  # It needs pivoting.

KEEP_NAN = [
    "y", "np.clip(y, -1, 1)", "np.minimum(y, 0)", "np.maximum(x, y)", "np.max(y)", "np.sign(y)", "np.tanh(y)",
    "np.arccos(y / 2)", "np.arctan2(1, y)",
]  # fmt: skip


def in_place(x):
    y, total = x.copy(), x[0]
    alias, kept = y, total
    y[1:3] *= 2
    y += 1
    y[[0, 3]] = x[1] > 0
    total += 5
    filled = np.zeros_like(x)
    filled[2] = x[0]
    return np.hstack([alias, total, kept, filled])


def scattered(x):
    y = x * MATRIX
    y[:, x.argmax()] = [7, 8]
    y[1, np.argsort(x, stable=True)[:2]] += x[:2]
    return y


EXPRESSIONS = [
    "np.exp(x)", "np.log(abs(x) + 0.1)", "np.log1p(x * x)", "np.sqrt(np.abs(x))", "np.square(x)", "np.tanh(x * 30)",
    "np.tanh(x / 9)", "np.sin(x)", "np.cos(x)", "np.tan(x / 3)", "np.arctan2(x, x[::-1])", "np.arctan2(0, x)",
    "np.arctan(x * 5)", "np.arcsin(x / 3)", "np.arccos(x / 3)", "np.hypot(x, 2)", "np.degrees(x)", "np.radians(x)",
    "x ** 2", "x ** 3", "x ** 0", "(abs(x) + 1) ** -2", "abs(x) ** 0.5", "abs(x) ** 1.7", "2 ** x",
    "(-2) ** np.floor(x)", "(x / 3) ** np.rint(abs(x[0]))", "abs(x) ** abs(x[0])", "(x / 3) ** 65", "x % 1", "x % -2",
    "x // 2", "7 % (np.floor(x) + 3.5)", "np.rint(x * 7) * 41 % 41", "np.rint(x * 7) * 250 // 250", "np.floor(x)",
    "np.ceil(x)", "np.round(x)", "round(x[0])", "np.sign(x)", "-x", "+x", "1 / (x + 4)", "x - x", "x == x[0]",
    "x != 0", "x == 1", "0 == x", "x <= 0", "x >= x[1]", "MATRIX[0] < x", "(x > 0) == (x[0] > 0)",
    "(x > 0) & (x < 2)", "(x > 0) | False", "(x > 0) ^ (x > 1)", "~(x > 0)", "np.logical_and(x, x > -1)",
    "np.logical_not(x)", "np.isfinite(x)", "(x > 0) * 2.5", "x * (x > 0)", "~((x > 0) * (x < 2))", "1 - (x > 0)",
    "(x > 0).astype(float)", "x.astype(bool)", "np.maximum(x > 1, x < 0)", "sum(x)", "sum(x > 0)", "np.sum(x > 0)",
    "sum([x[0] > 0, x[1] > 0])", "np.sum([x[0], x[1]])", "np.mean([x[0], 2])", "np.linalg.norm([x[0], x[1]])",
    "np.exp(np.array([x[0], x[1]]))", "np.array([x[0], 1.0]) * x[:2]", "np.r_[x, x[0], 1]",
    "np.sum(x * MATRIX, axis=1)", "(x * MATRIX).mean(0, keepdims=True)", "np.prod(x)", "x.max()",
    "np.min(x * MATRIX, -1)", "np.any(x > 2)", "(x > -2).all()", "np.sum(x[:0])", "np.cumsum(x > 0)",
    "np.linalg.norm(x)", "np.linalg.norm(x, 1)", "np.linalg.norm(x, np.inf)", "np.linalg.norm(x * MATRIX, axis=1)",
    "np.clip(x, -1, x[0])", "x.clip(max=1)", "np.clip(x, 0, None)", "np.clip(1, x, np.inf)", "np.minimum(x, 0)",
    "np.where(x > 0, x, -1)", "np.where(x, 1, x > -1)", "np.where(MATRIX > 0, x, 2)", "x @ x", "MATRIX @ x",
    "x @ MATRIX.T", "np.dot(x, x > 0)", "np.cross(x[:3], [1, 2, 3])", "np.cross(x[:3], x[1:])",
    "np.outer(x, x[:2]).T", "np.trace(x.reshape(2, 2))", "np.concatenate([x, [1, x[0]]])",
    "np.stack([x, -x], axis=1)", "np.hstack([x[0] > 0, x])", "np.append(x, 2)", "np.roll(x, 1)", "np.tile(x, 2)",
    "np.split(x, 2)[1]", "x[[2, 0]]", "x[MATRIX[0] < -1]", "x[:, None] * x", "np.ones_like(x) / 4", "in_place(x)",
    "np.concatenate([x > 0, x < 1], dtype=np.float32) + (x[0] > 0)", "copy.deepcopy(x)",
    "np.floor(np.rint(x * 7) * 41 / 41)", "np.ceil(np.rint(x * 7) * 61 / 61)", "np.rint(x * 7) * 47 / 47 % 1",
    "np.floor(np.rint(x * 7) * 41 / (np.sign(x + 9) * 41))", "np.mean(np.tile(x[0] > 0, 41)) == 1",
    "np.argmax(x)", "x.argmin()", "np.argmin(x * MATRIX, axis=1)", "np.argmax(x * MATRIX, 0, keepdims=True)",
    "np.argmax(x > 0)", "np.sort(x)", "np.sort(x * MATRIX, axis=0)",
    "np.argsort(np.hstack([x, x[:2]]), kind='stable')", "np.std(x)", "np.var(x * MATRIX, axis=1, ddof=1)",
    "np.interp(x, [-2, -1, 0, 1.5, 2], [3, 1, 4, 1, 5])", "np.interp(x[0], [-1, 0, 1, 2], x, left=7, right=8)",
    "np.searchsorted([-2, -1, 0, 0, 2], x)", "np.searchsorted(np.sort(x), 0, 'right')", "(x * 2).astype(int)",
    "np.einsum('ij,j->i', MATRIX, x)", "np.einsum('i,i', x, x)", "np.einsum('i,kj->jik', x, MATRIX)",
    "np.linalg.solve(SKEWED + np.outer(x, x)[:3, :3] / 9, x[1:])", "np.linalg.inv(SKEWED * (x[0] + 4))",
    "x[np.argmax(x)]", "x[np.argsort(x)]", "(x > 0)[np.argmin(abs(x))]", "np.take(x * MATRIX, x.argmax(), axis=1)",
    "(x * MATRIX)[(x[0] > 0) * 1, x.argmax() - 4]", "(x * MATRIX)[:, None, np.argsort(x, stable=True)[:2]]",
    "(x * MATRIX)[[1, 0], [x.argmin(), 2]]", "np.swapaxes(x * MATRIX, 0, 1)", "scattered(x)",
    *(f"np.isnan({text})".replace("y", "np.sqrt(x)") for text in KEEP_NAN),
]  # fmt: skip


class Calculator(Task):
    xml_file = "pendulum"
    action_space = Box(-3, 3, (4,))
    texts: tuple[str, ...] = tuple(EXPRESSIONS)

    def control(self, world):
        return 0.0

    def reward(self, world):
        return 0.0

    def step_info(self, world):
        return {text: eval(text, globals() | {"x": world.action}) for text in self.texts}

    def observe(self, world):
        return world.qpos


@pytest.fixture(scope="module")
def results():
    rng = np.random.default_rng(0)
    inputs = np.concatenate([rng.uniform(-3, 3, (100, 4)), rng.integers(-3, 4, (100, 4))]).astype(np.float32)
    info = {}
    for first in range(0, len(EXPRESSIONS), 30):  # Several short kernels compile faster than a long one.
        envs = phyz_env.make_vec(Calculator, len(inputs), texts=EXPRESSIONS[first : first + 30])
        envs.reset()
        info |= envs.step(inputs)[4]
    return inputs.astype(float), info


@pytest.mark.parametrize("text", EXPRESSIONS)
def test_an_expression(text, results):
    inputs, info = results
    with np.errstate(invalid="ignore"):
        expected = np.array([eval(text, globals() | {"x": x}) for x in inputs], np.float32)
    assert_allclose(info[text], expected, rtol=2e-5, atol=5e-6, strict=True)


def test_the_references_arrays_compute_the_same(results):
    inputs, info = results
    reference = phyz_env.ReferenceEnv(task=Calculator)
    reference.reset()
    for k in (0, 1, 100, 101):
        with np.errstate(invalid="ignore"):
            for text, values in reference.step(inputs[k])[4].items():
                assert_allclose(info[text][k], values, rtol=2e-5, atol=5e-6, strict=True, err_msg=text)
