"""The toolbox on numbers against MuJoCo and SciPy, and traced against `ReferenceEnv`."""

from typing import ClassVar

import mujoco
import numpy as np
import pytest
from gymnasium.spaces import Box
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.transform import Rotation
from tasks.agreement import pair, play

from phyz_env import tasks

A, B = (Rotation.from_quat(np.random.default_rng(seed).normal(size=(20, 4))) for seed in (0, 1))
VECTORS = np.random.default_rng(2).normal(size=(20, 3))
SIGMOIDS = {
    "gaussian": 0.1**0.25,
    "long_tail": 1 / 3.25,
    "reciprocal": 1 / 5.5,
    "hyperbolic": 1 / np.cosh(np.arccosh(10) / 2),
    "tanh_squared": 1 - np.tanh(np.arctanh(0.9**0.5) / 2) ** 2,
    "cosine": (1 + np.cos(np.arccos(-0.8) / 2)) / 2,
    "linear": 0.55,
    "quadratic": 0.775,
}  # at half the margin


def quat(rotation):
    return rotation.as_quat(scalar_first=True)


def test_quaternions():
    a, b, angles = quat(A), quat(B), A.as_euler("xyz")
    assert_allclose(tasks.quat_mul(a, b), quat(A * B))
    assert_allclose(tasks.quat_rotate(tasks.quat_inv(a), VECTORS), A.inv().apply(VECTORS))
    assert_allclose(tasks.quat_to_mat(a), A.as_matrix())
    assert_allclose(tasks.quat_from_rotvec(VECTORS), quat(Rotation.from_rotvec(VECTORS)))
    assert_allclose(tasks.quat_error(a, b), (A * B.inv()).as_rotvec())
    assert_allclose(tasks.quat_to_mat(tasks.quat_from_euler(*angles.T)), A.as_matrix())
    assert_array_equal(tasks.quat_to_rotvec(tasks.quat_from_rotvec([0, 0, 0])), 0)


def test_yaw_frames():
    yaw = A.as_euler("xyz")[:, 2]
    heading = Rotation.from_rotvec(yaw[:, None] * [0, 0, 1])
    assert_allclose(tasks.yaw_of(quat(A)), yaw)
    assert_allclose(tasks.wrap_angle(yaw + 2 * np.pi * np.arange(-10, 10)), yaw)
    assert_allclose(tasks.to_yaw_frame(quat(A), VECTORS), heading.inv().apply(VECTORS))
    assert_allclose(tasks.from_yaw_frame(quat(A)[0], VECTORS[:, :2]), heading[0].apply(VECTORS)[:, :2])


@pytest.mark.parametrize("sigmoid", SIGMOIDS)
def test_tolerance(sigmoid):
    values = tasks.tolerance([-1, 0, 1, 1.5, 3, 4, 900], (1, 2), 2, sigmoid)
    assert_allclose(values, [0.1, SIGMOIDS[sigmoid], 1, 1, SIGMOIDS[sigmoid], 0.1, 0], atol=3e-4)
    assert_array_equal(tasks.tolerance([0.9, 1, 9], (1, np.inf), sigmoid=sigmoid), [0, 1, 1])


def test_histories():
    history = np.zeros((3, 2))
    for k in range(1, 5):
        history = tasks.push(history, [k, -k])
    assert_array_equal(history[:, 0], [4, 3, 2])
    assert_allclose([tasks.delayed(history, lag)[1] for lag in (-1, 0, 1.25, 7)], [-4, -4, -2.75, -2])


class Tools(tasks.Task):
    xml_file, action_space = "pendulum", Box(-1, 1, (6,))
    memory: ClassVar = {"actions": (3, 6)}
    margin: float = 0.5

    def control(self, world):
        world.memory["actions"] = tasks.push(world.memory["actions"], world.action)
        return tasks.delayed(world.memory["actions"], 0.6 * world.index)[0]

    def reward(self, world):
        return {x: tasks.tolerance(world.action[0], (0, 0.2), self.margin, x) for x in SIGMOIDS}

    def observe(self, world):
        a, b = tasks.quat_from_rotvec(2 * world.action[:3]), tasks.quat_from_euler(*world.action[3:])
        turned = tasks.to_yaw_frame(a, VECTORS[:2]), tasks.from_yaw_frame(b, [world.qpos[0], 1.0])
        return [tasks.quat_error(a, b), tasks.quat_to_mat(a), turned, tasks.wrap_angle(9 * world.action), world.ctrl]


def test_traced_it_agrees_with_the_reference():
    play(*pair(Tools), 6)


def test_a_border_is_flat_ground_around_the_same_tiles():
    plain, wide = (tasks.tiled_terrain(["stairs"], 2, tile_size=4, border=border) for border in (0, 1.5))
    assert_allclose(wide.heights, np.pad(plain.heights, 15))
    assert_allclose(wide.size, (11, 7))
    assert_allclose(wide.origins, plain.origins)


def test_a_terrain_has_its_heights_and_origins_in_mujoco():
    kinds = [
        "slope",
        "stairs_up",
        "rough",
        lambda x, y, difficulty, rng: difficulty * np.maximum(2 - np.hypot(x, y), 0),
    ]
    terrain = tasks.tiled_terrain(kinds, 3, tile_size=4, platform=1, slope=0.4, step_height=0.2, step_width=0.5)
    assert_allclose(terrain.origins[:, :, 2], np.outer([0, 0.5, 1], [0.6, -0.6, 0, 2]), atol=1e-9)
    assert_allclose(terrain.origins[2, 0, :2], [4, -6])
    assert 0.09 < np.ptp(terrain.heights[81:120, 80:]) <= 0.1
    for source, name in (("quadruped", "floor"), ("<mujoco/>", "terrain")):
        model = terrain.add_to(source).compile()
        mujoco.mj_kinematics(model, data := mujoco.MjData(model))
        for point in [*terrain.origins.reshape(-1, 3), [5, -6, 0.4], [4, -0.75, -0.2]]:
            start = np.add(point, [1e-4, 2e-4, 1])
            distance = mujoco.mj_rayHfield(model, data, model.geom(name).id, start, np.array([0, 0, -1.0]))
            assert distance == pytest.approx(1, abs=1e-3)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: tasks.tiled_terrain(["stair"]), "did you mean 'stairs'"),
        (lambda: tasks.tiled_terrain(resolution=0), "resolution must be positive"),
        (lambda: tasks.tiled_terrain(resolution=1e-4), "raise resolution"),
        (lambda: tasks.tiled_terrain([lambda *_: 0.0]), "heights of a tile"),
        (lambda: tasks.tolerance(0, sigmoid="gauss"), "did you mean 'gaussian'"),
        (lambda: tasks.tolerance(0, (1, 0)), "ordered bounds"),
        (lambda: tasks.tolerance(0, value_at_margin=0), "between 0 and 1"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises(ValueError, match=message):
        call()
