"""Moves a pose, by least squares, until two geoms overlap a little, no others much, and equalities hold."""

from typing import Any

import mujoco
import numpy as np
from numpy.typing import NDArray

from phyz_env._physics.model import CAPSULE, CYLINDER, HFIELD, HINGE, PLANE, SLIDE, SPHERE
from phyz_env._verify.reference import Array

ROUNDS = 25
_DEEPEST = 0.15  # overlap of a posed state, in radii of the thinner geom
_FARTHEST = 100.0  # that two geoms can be brought together from
_LOOSEST = 2e-3  # error of an equality in a posed state

Wishes = tuple[Array, Array]  # how some distances change with the joints, a row for each, and by how much they should


def _radii(m: Any) -> Array:
    """Half of each geom's least width. The ground has none."""
    is_round = np.isin(m.geom_type, (SPHERE, CAPSULE, CYLINDER))
    is_ground = np.isin(m.geom_type, (PLANE, HFIELD))
    return np.where(is_ground, np.inf, np.where(is_round, m.geom_size[:, 0], m.geom_size.min(axis=1)))


class Settler:
    def __init__(self, m: Any, d: Any, rng: np.random.Generator) -> None:
        self._model, self._data, self._rng = m, d, rng
        self._deepest = _DEEPEST * _radii(m)
        self._limited = np.flatnonzero(np.isin(m.jnt_type, (HINGE, SLIDE)) & (m.jnt_limited != 0))
        self._moves = np.zeros((m.nbody, m.nv))  # 1 where the degree of freedom moves the body
        for body in range(1, m.nbody):
            self._moves[body] = self._moves[m.body_parentid[body]] + (m.dof_bodyid == body)
        self.overlaps = 0  # too deep, summed over all rounds so far

    def settle(self, q: Array, geoms: NDArray[np.intp] | None = None, held: int | None = None) -> bool:
        """Changes q, except at the joint `held`, and tells whether it got there."""
        m, limited = self._model, self._limited[self._limited != held]
        share = self._rng.uniform(0.1, 0.6)
        # Exactly on a limit, rounding would decide whether it pushes.
        low, high = m.jnt_range[limited].T + self._rng.uniform(-0.01, 0.01, (2, len(limited)))
        for _ in range(ROUNDS):
            q[m.jnt_qposadr[limited]] = np.clip(q[m.jnt_qposadr[limited]], low, high)
            c = self.contacts(q)
            deepest = self._deepest[c.geom].min(axis=1)
            deep = c.dist < -deepest
            self.overlaps += int(deep.sum())
            pairs, points, normals = c.geom[deep], c.pos[deep], c.frame[deep, :3]
            gaps = (-c.dist - share * deepest)[deep]
            if geoms is not None:
                distance, ends = self._nearest_points(geoms)
                if distance >= _FARTHEST:
                    return False
                if distance > 0:
                    pairs, points = np.vstack([pairs, geoms]), np.vstack([points, ends[0]])
                    normals = np.vstack([normals, (ends[1] - ends[0]) / distance])
                    gaps = np.append(gaps, -distance - share * self._deepest[geoms].min())
            wishes = (self._slopes(pairs, points, normals), gaps), self._equality_wishes()
            rows, gaps = map(np.concatenate, zip(*wishes, strict=True))
            if not len(gaps):
                return True
            if held is not None:
                rows[:, m.dof_jntid == held] = 0.0
            travel = rows.T @ np.linalg.solve(rows @ rows.T + 1e-4 * np.eye(len(rows)), gaps)
            mujoco.mj_integratePos(m, q, travel, 0.5 / max(abs(travel).max(), 0.5))
        return False

    def contacts(self, q: Array) -> Any:
        self._data.qpos = q
        for stage in (mujoco.mj_kinematics, mujoco.mj_comPos, mujoco.mj_collision):
            stage(self._model, self._data)
        return self._data.contact

    def _nearest_points(self, geoms: NDArray[np.intp]) -> tuple[float, Array]:
        """MuJoCo searches every cell of a height field within reach, so there the reach grows by steps."""
        ends, on_terrain = np.zeros((2, 3)), self._model.geom_type[geoms[0]] == HFIELD
        for reach in _FARTHEST * 2.0 ** np.arange(-10 if on_terrain else 0, 1):
            if (distance := mujoco.mj_geomDistance(self._model, self._data, *geoms, reach, ends.ravel())) < reach:
                break
        return distance, ends

    def _equality_wishes(self) -> Wishes:
        m, d = self._model, self._data
        if m.neq:
            mujoco.mj_fwdPosition(m, d)
        count = d.ne if m.neq and (abs(d.efc_pos[: d.ne]) > _LOOSEST).any() else 0
        rows = np.zeros((count, m.nv))
        for row, unit in zip(rows, np.eye(count, d.nefc), strict=True):
            mujoco.mj_mulJacTVec(m, d, row, unit)
        return rows, -d.efc_pos[:count]

    def _slopes(self, pairs: Any, points: Array, normals: Array) -> Array:
        """For each pair of geoms, how the distance along its normal changes with the joints."""
        m, d = self._model, self._data
        turning, bodies = d.cdof[:, :3], m.geom_bodyid[pairs]
        at_origin = d.cdof[:, 3:] - _cross(turning, d.subtree_com[m.body_rootid[m.dof_bodyid]])
        slopes = normals @ at_origin.T + _cross(points, normals) @ turning.T
        return np.asarray(slopes * (self._moves[bodies[:, 1]] - self._moves[bodies[:, 0]]))


def _cross(a: Array, b: Array) -> Array:
    """As `np.cross`, which takes longer than all the rest of a small model's round."""
    return a[:, [1, 2, 0]] * b[:, [2, 0, 1]] - a[:, [2, 0, 1]] * b[:, [1, 2, 0]]
