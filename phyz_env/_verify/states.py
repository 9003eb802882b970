"""Draws states to compare in. Random actions miss the hard physics, so others are posed to reach it."""

from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import mujoco
import numpy as np
from numpy.typing import NDArray

from phyz_env._physics.model import FREE, HINGE
from phyz_env._physics.pairs import colliding_geoms
from phyz_env._verify.reference import Array, Reference

_EPISODE_STEPS = 150
_KEPT_SHARE = 0.3  # of an episode's states
_TRIES_PER_STATE = 20
_TRIES_FOR_THE_FIRST = 200
_POSING_ROUNDS = 25
_DEEPEST = 0.15  # overlap of a posed state, in radii of the thinner geom


class Case(NamedTuple):
    """A start, rounded to float32, and the kinds of constraint that push in it."""

    q: Array
    v: Array
    kinds: frozenset[str]


def draw_actions(space: Any, rng: np.random.Generator, *shape: int) -> NDArray[np.float32]:
    """Uniform within the space's bounds, or within 1 where it has none."""
    low, high = np.nan_to_num(space.low, neginf=-1.0), np.nan_to_num(space.high, posinf=1.0)
    return rng.uniform(low, high, (*shape, len(low))).astype(np.float32)


def _contact_kind(m: Any, geoms: Any) -> str:
    names = (mujoco.mjtGeom(kind).name.removeprefix("mjGEOM_").lower() for kind in m.geom_type[geoms])
    return "-".join(names) + " contact"


def _limit_kind(m: Any, joint: int) -> str:
    return "hinge limit" if m.jnt_type[joint] == HINGE else "slide limit"


class Sampler:
    def __init__(self, reference: Reference, action_space: Any, rng: np.random.Generator) -> None:
        self._reference, self._action_space, self._rng = reference, action_space, rng
        m = self._model = reference.model
        self._data = reference.data
        self._scalar_joints = np.flatnonzero(m.jnt_type != FREE)
        self._posers: dict[str, list[Callable[[Case], Array | None]]] = {}
        for geoms in colliding_geoms(m):
            self._posers.setdefault(_contact_kind(m, geoms), []).append(partial(self._touching, geoms))
        for joint in np.flatnonzero(m.jnt_limited & (m.jnt_type != FREE)).tolist():
            self._posers.setdefault(_limit_kind(m, joint), []).append(partial(self._at_limit, joint))
        self.kinds = sorted(self._posers)

    def draw(self, count: int, per_kind: int) -> list[Case]:
        """`count` states from episodes, then posed ones until each kind within reach has `per_kind`."""
        played = list(self._played(count))
        cases, found = list(played), Counter(kind for case in played for kind in case.kinds)
        for kind, posers in self._posers.items():
            for tries in range(_TRIES_PER_STATE * per_kind):
                if found[kind] >= per_kind or (tries == _TRIES_FOR_THE_FIRST and not found[kind]):
                    break
                start = played[self._rng.integers(len(played))]
                q = posers[self._rng.integers(len(posers))](start)
                if q is not None and kind in (case := self._case(q, start.v * self._rng.random())).kinds:
                    cases.append(case)
                    found.update(case.kinds)
        return cases

    def _played(self, count: int) -> Iterator[Case]:
        """Every other episode goes on past its end, where the model falls over."""
        reference, episode = self._reference, 0
        states: list[tuple[Array, Array]] = []
        while len(states) < count:
            reference.reset(int(self._rng.integers(2**31)))
            episode += 1
            for action in draw_actions(self._action_space, self._rng, _EPISODE_STEPS):
                if self._rng.random() < _KEPT_SHARE:
                    states.append((self._data.qpos.copy(), self._data.qvel.copy()))
                if reference.step(action)[2] and episode % 2:
                    break
        return (self._case(q, v) for q, v in states[:count])

    def _case(self, q: Array, v: Array) -> Case:
        m, d = self._model, self._data
        q, v = (x.astype(np.float32).astype(np.float64) for x in (q, v))
        self._reference.set_state(q, v)
        pushing = d.efc_force > 0
        limit = d.efc_type == mujoco.mjtConstraint.mjCNSTR_LIMIT_JOINT
        kinds = {_limit_kind(m, joint) for joint in d.efc_id[pushing & limit]}
        kinds |= {_contact_kind(m, d.contact.geom[k]) for k in set(d.efc_id[pushing & ~limit])}
        return Case(q, v, frozenset(kinds))

    def _at_limit(self, joint: int, start: Case) -> Array | None:
        m, q = self._model, start.q.copy()
        low, high = m.jnt_range[joint]
        past = self._rng.uniform(0, 0.01) * (high - low)
        q[m.jnt_qposadr[joint]] = self._rng.choice([low - past, high + past])
        return self._settled(q, None, joint)

    def _touching(self, geoms: NDArray[np.intp], start: Case) -> Array | None:
        m, q = self._model, start.q.copy()
        for joint in self._scalar_joints[self._rng.random(len(self._scalar_joints)) < 0.5]:
            if m.jnt_limited[joint] and m.jnt_type[joint] == HINGE:
                q[m.jnt_qposadr[joint]] = self._rng.uniform(*m.jnt_range[joint])
        return self._settled(q, geoms, None)

    def _settled(self, q: Array, geoms: NDArray[np.intp] | None, held: int | None) -> Array | None:
        """Moves q, by least squares, until `geoms` overlap a little and no others overlap much."""
        m, d = self._model, self._data
        limited = [j for j in self._scalar_joints if m.jnt_limited[j] and j != held]
        share = self._rng.uniform(0.1, 0.6)
        # Exactly on a limit, rounding would decide whether it pushes.
        low, high = m.jnt_range[limited].T + self._rng.uniform(-0.01, 0.01, (2, len(limited)))
        for _ in range(_POSING_ROUNDS):
            d.qpos = q
            mujoco.mj_fwdPosition(m, d)
            wishes = [
                self._wish(c.geom, c.pos, c.frame[:3], -c.dist - share * self._deepest(c.geom))
                for c in d.contact
                if c.dist < -self._deepest(c.geom)
            ]
            if geoms is not None:
                ends = np.zeros((2, 3))
                distance = mujoco.mj_geomDistance(m, d, *geoms, 100.0, ends.ravel())
                if distance > 0:
                    normal = (ends[1] - ends[0]) / distance
                    wishes.append(self._wish(geoms, ends, normal, -distance - share * self._deepest(geoms)))
            if not wishes:
                return q
            rows, gaps = (np.array(column) for column in zip(*wishes, strict=True))
            if held is not None:
                rows[:, m.jnt_dofadr[held]] = 0.0
            travel = rows.T @ np.linalg.solve(rows @ rows.T + 1e-4 * np.eye(len(rows)), gaps)
            mujoco.mj_integratePos(m, q, travel, 0.5 / max(abs(travel).max(), 0.5))
            q[m.jnt_qposadr[limited]] = np.clip(q[m.jnt_qposadr[limited]], low, high)
        return None

    def _deepest(self, geoms: Any) -> float:
        radii = self._model.geom_size[geoms, 0][self._model.geom_type[geoms] != mujoco.mjtGeom.mjGEOM_PLANE]
        return float(_DEEPEST * radii.min())

    def _wish(self, geoms: Any, points: Array, normal: Array, gap: float) -> tuple[Array, float]:
        """How the distance between two geoms changes with the joints, and by how much it should."""
        m, jacobians = self._model, np.zeros((2, 3, self._model.nv))
        for jacobian, geom, point in zip(jacobians, geoms, np.broadcast_to(points, (2, 3)), strict=True):
            mujoco.mj_jac(m, self._data, jacobian, None, point, m.geom_bodyid[geom])
        return normal @ (jacobians[1] - jacobians[0]), gap
