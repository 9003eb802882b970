"""Draws states to compare in. Random actions miss the hard physics, so others are posed to reach it."""

from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import mujoco
import numpy as np
from numpy.typing import NDArray

from phyz_env._env.policy import Policy
from phyz_env._physics.model import FREE, HINGE, PLANE
from phyz_env._physics.pairs import colliding_geoms
from phyz_env._verify.reference import Array, Reference

_EPISODE_STEPS = 150
_KEPT_SHARE = 0.3  # of an episode's states
_GAIT_STEPS = 400
_GAIT_NOISE = 0.1  # times a random action
_TRIES_PER_STATE = 20
_TRIES_FOR_THE_FIRST = 200
_POSING_ROUNDS = 25
_SPEED_DOUBLINGS = 2
_SHAKE = 0.2  # radians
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
        self._deepest = np.where(m.geom_type == PLANE, np.inf, _DEEPEST * m.geom_size[:, 0])
        self._posers: dict[str, list[Callable[[Array, Array], bool]]] = {}  # They change q and v, or fail.
        for geoms in colliding_geoms(m):
            self._posers.setdefault(_contact_kind(m, geoms), []).append(partial(self._touching, geoms))
        for joint in np.flatnonzero(m.jnt_limited & (m.jnt_type != FREE)).tolist():
            self._posers.setdefault(_limit_kind(m, joint), []).append(partial(self._at_limit, joint))
        self.kinds = sorted(self._posers)

    def draw(self, count: int, per_kind: int) -> list[Case]:
        """`count` states from episodes, then posed ones until each kind within reach has `per_kind`."""
        played = list(self._played(count))
        cases, found = list(played), Counter(kind for case in played for kind in case.kinds)
        for kind in self._posers:
            posed = self._posed(kind, played, _TRIES_PER_STATE * per_kind)
            while found[kind] < per_kind and (case := next(posed, None)):
                cases.append(case)
                found.update(case.kinds)
        return cases

    def gait(self, policy: Policy, count: int) -> list[Case]:
        """States from a trained policy's episodes, at speeds that random actions never reach."""
        reference = self._reference
        states: list[tuple[Array, Array]] = []
        while len(states) < count:
            reference.reset(int(self._rng.integers(2**31)))
            action = np.zeros(policy.sizes[-1], np.float32)
            for noise in draw_actions(self._action_space, self._rng, _GAIT_STEPS):
                observation, _, terminated, _ = reference.step(action + _GAIT_NOISE * noise)
                if self._rng.random() < _KEPT_SHARE:
                    states.append((self._data.qpos.copy(), self._data.qvel.copy()))
                if terminated:
                    break
                action = policy(observation)
        return [self._case(q, v) for q, v in states[:count]]

    def _posed(self, kind: str, played: list[Case], tries: int) -> Iterator[Case]:
        """Many pairs of geoms can never meet, so each is tried as often as it has succeeded so far."""
        posers, rng = self._posers[kind], self._rng
        attempts, successes = np.zeros((2, len(posers)))
        latest: dict[int, Array] = {}
        for attempt in range(tries):
            if attempt == _TRIES_FOR_THE_FIRST and not latest:
                return
            odds = (successes + 1) / (attempts + 1) ** np.where(successes, 1, 3)
            k = int(rng.choice(len(posers), p=odds / odds.sum()))
            start = played[rng.integers(len(played))]
            near = k in latest and rng.random() > successes[k] / attempts[k] / 2
            q, v = self._shaken(latest[k]) if near else self._scrambled(start.q), start.v * rng.random()
            attempts[k] += 1
            if posers[k](q, v) and kind in (case := self._case(q, v)).kinds:
                successes[k] += 1
                latest[k] = q
                yield case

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

    def _scrambled(self, q: Array) -> Array:
        """q with some of the limited hinges anywhere in their ranges, and some free bodies turned any way up."""
        m, q = self._model, q.copy()
        chosen = (m.jnt_type == HINGE) & (m.jnt_limited != 0) & (self._rng.random(m.njnt) < self._rng.random())
        q[m.jnt_qposadr[chosen]] = self._rng.uniform(*m.jnt_range[chosen].T)
        for at in m.jnt_qposadr[(m.jnt_type == FREE) & (self._rng.random(m.njnt) < 0.5)]:
            turn = self._rng.normal(size=4)
            q[at + 3 : at + 7] = turn / np.linalg.norm(turn)
        return q

    def _shaken(self, q: Array) -> Array:
        """q with every hinge and free rotation a little different."""
        m, q = self._model, q.copy()
        kinds, place = m.jnt_type[m.dof_jntid], np.arange(m.nv) - m.jnt_dofadr[m.dof_jntid]
        mujoco.mj_integratePos(m, q, self._rng.normal(0, _SHAKE, m.nv) * ((kinds == HINGE) | (place >= 3)), 1.0)
        return q

    def _at_limit(self, joint: int, q: Array, v: Array) -> bool:
        """Puts a joint just past one end and moves it outwards, fast enough that a spring alone will not stop it."""
        m, side = self._model, self._rng.choice([-1, 1])
        low, high = m.jnt_range[joint]
        outwards = side * min(high - low, np.pi)
        q[m.jnt_qposadr[joint]] = (high if side > 0 else low) + outwards * self._rng.uniform(0, 0.01)
        v[m.jnt_dofadr[joint]] = outwards * self._rng.uniform(0, 3)
        if not self._settle(q, None, joint):
            return False
        for _ in range(_SPEED_DOUBLINGS):
            if _limit_kind(m, joint) in self._case(q, v).kinds:
                break
            v[m.jnt_dofadr[joint]] *= 2
        return True

    def _touching(self, geoms: NDArray[np.intp], q: Array, v: Array) -> bool:
        return self._settle(q, geoms, None)

    def _settle(self, q: Array, geoms: NDArray[np.intp] | None, held: int | None) -> bool:
        """Moves q, by least squares, until `geoms` overlap a little and no others overlap much."""
        m, d = self._model, self._data
        limited = [j for j in self._scalar_joints if m.jnt_limited[j] and j != held]
        share = self._rng.uniform(0.1, 0.6)
        # Exactly on a limit, rounding would decide whether it pushes.
        low, high = m.jnt_range[limited].T + self._rng.uniform(-0.01, 0.01, (2, len(limited)))
        for _ in range(_POSING_ROUNDS):
            q[m.jnt_qposadr[limited]] = np.clip(q[m.jnt_qposadr[limited]], low, high)
            d.qpos = q
            for stage in (mujoco.mj_kinematics, mujoco.mj_comPos, mujoco.mj_collision):
                stage(m, d)
            c = d.contact
            deepest = self._deepest[c.geom].min(axis=1)
            wishes = [
                self._wish(c.geom[k], c.pos[[k, k]], c.frame[k, :3], -c.dist[k] - share * deepest[k])
                for k in np.flatnonzero(c.dist < -deepest)
            ]
            if geoms is not None:
                ends = np.zeros((2, 3))
                distance = mujoco.mj_geomDistance(m, d, *geoms, 100.0, ends.ravel())
                if distance > 0:
                    normal = (ends[1] - ends[0]) / distance
                    wishes.append(self._wish(geoms, ends, normal, -distance - share * self._deepest[geoms].min()))
            if not wishes:
                return True
            rows, gaps = (np.array(column) for column in zip(*wishes, strict=True))
            if held is not None:
                rows[:, m.jnt_dofadr[held]] = 0.0
            travel = rows.T @ np.linalg.solve(rows @ rows.T + 1e-4 * np.eye(len(rows)), gaps)
            mujoco.mj_integratePos(m, q, travel, 0.5 / max(abs(travel).max(), 0.5))
        return False

    def _wish(self, geoms: Any, points: Array, normal: Array, gap: float) -> tuple[Array, float]:
        """How the distance between two geoms changes with the joints, and by how much it should."""
        m, jacobians = self._model, np.zeros((2, 3, self._model.nv))
        for jacobian, geom, point in zip(jacobians, geoms, points, strict=True):
            mujoco.mj_jac(m, self._data, jacobian, None, point, m.geom_bodyid[geom])
        return normal @ (jacobians[1] - jacobians[0]), gap
