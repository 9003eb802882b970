"""Draws states to compare in. Random actions miss the hard physics, so others are posed to reach it."""

from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import mujoco
import numpy as np
from gymnasium.spaces import Box
from numpy.typing import NDArray

from phyz_env._env.policy import Policy
from phyz_env._physics.collision.pairs import colliding_geoms
from phyz_env._physics.model import AFFINE, BALL, DC_MOTOR, FREE, HINGE, INTEGRATOR, PID, SLIDE
from phyz_env._verify.reference import Array, BareReference, Reference
from phyz_env._verify.settling import ROUNDS, Settler

_EPISODE_STEPS = 150
_KEPT_SHARE = 0.3  # of an episode's states
_GAIT_STEPS = 400
_GAIT_NOISE = 0.1  # times a random action
_TRIES_PER_STATE = 20
_TRIES_PER_SUCCESS = 200  # A kind that is rarer is given up.
_SPEED_DOUBLINGS = 2
_SHAKE = 0.2  # radians
_NUDGE = 0.05  # radians
# Scrambled, a model of more degrees of freedom is a tangle, which is slow to undo and mostly stays one.
_MANY_DOFS = 48
_OVERLAPS_PER_STATE = 250  # Once such a model has undone these for a kind, its other states come from nudges.
_SERVO_REACH = 0.15  # from the home target, as a share of the range
_SERVO_EPISODE = 3.0  # seconds
_LIMIT_KINDS = {HINGE: "hinge limit", SLIDE: "slide limit", BALL: "ball limit"}
_TENDON_LIMIT = "tendon limit"


class Case(NamedTuple):
    """A start, rounded to float32, and the kinds of constraint that push in it."""

    q: Array
    v: Array
    kinds: frozenset[str]
    act: Array


def draw_actions(space: Any, rng: np.random.Generator, *shape: int) -> NDArray[np.float32]:
    """Uniform within the space's bounds, or within 1 where it has none."""
    low, high = np.nan_to_num(space.low, neginf=-1.0), np.nan_to_num(space.high, posinf=1.0)
    return rng.uniform(low, high, (*shape, len(low))).astype(np.float32)


def _contact_kind(m: Any, geoms: Any) -> str:
    names = (mujoco.mjtGeom(kind).name.removeprefix("mjGEOM_").lower() for kind in m.geom_type[geoms])
    return "-".join(names) + " contact"


def _servos(m: Any) -> NDArray[np.bool_]:
    """The actuators whose first control is a target position."""
    affine = (m.actuator_gaintype <= AFFINE) & (m.actuator_biastype == AFFINE) & (m.actuator_dyntype != INTEGRATOR)
    return np.asarray(_with_setpoint(m) | (affine & (m.actuator_biasprm[:, 1] < 0) & (m.actuator_gainprm[:, 0] != 0)))


def _with_setpoint(m: Any) -> NDArray[np.bool_]:
    takes_position = m.actuator_ctrlspec & int(mujoco.mjtCtrlInput.mjINPUT_POS) > 0
    return np.asarray(np.isin(m.actuator_gaintype, (DC_MOTOR, PID)) & takes_position)


def _about_home(m: Any, space: Any) -> Any:
    """`space` with each servo's targets near the home keyframe, or else the first, or else `qpos0`."""
    d, servos = mujoco.MjData(m), _servos(m)
    mujoco.mj_resetDataKeyframe(m, d, max(mujoco.mj_name2id(m, mujoco.mjtObj.mjOBJ_KEY, "home"), 0))
    mujoco.mj_fwdPosition(m, d)
    home, affine = d.actuator_length.copy(), servos & ~_with_setpoint(m)
    bias, low, high = m.actuator_biasprm[affine], space.low.copy(), space.high.copy()
    home[affine] = -(bias[:, 0] + bias[:, 1] * home[affine]) / m.actuator_gainprm[affine, 0]
    home, targets = home[servos], m.actuator_ctrladr[servos]
    reach = _SERVO_REACH * np.nan_to_num(high - low, posinf=np.pi)[targets]
    low[targets], high[targets] = np.clip([home - reach, home + reach], low[targets], high[targets])
    return Box(low, high)


class Sampler:
    def __init__(self, reference: Reference, action_space: Any, rng: np.random.Generator) -> None:
        self._reference, self._action_space, self._rng = reference, action_space, rng
        m = self._model = reference.model
        self._has_servos = not reference.joint_actuation and bool(_servos(m).any())
        self.usual_actions = _about_home(m, action_space) if self._has_servos else action_space
        self._data = reference.data
        self._settler = Settler(m, reference.data, rng)
        self._posers: dict[str, list[Callable[[Array, Array], bool]]] = {}  # They change q and v, or fail.
        for geoms in colliding_geoms(m):
            self._posers.setdefault(_contact_kind(m, geoms), []).append(partial(self._touching, geoms))
        for joint in np.flatnonzero(m.jnt_limited & (m.jnt_type != FREE)).tolist():
            poser = self._at_ball_limit if m.jnt_type[joint] == BALL else self._at_limit
            self._posers.setdefault(_LIMIT_KINDS[m.jnt_type[joint]], []).append(partial(poser, joint))
        for tendon in np.flatnonzero(m.tendon_limited).tolist():
            self._posers.setdefault(_TENDON_LIMIT, []).append(partial(self._at_tendon_limit, tendon))
        self.kinds = sorted(self._posers)

    def draw(self, count: int, per_kind: int) -> list[Case]:
        """`count` states from episodes, then posed ones until each kind within reach has `per_kind`."""
        played = list(self._played(count))
        cases, found = list(played), Counter(kind for case in played for kind in case.kinds)
        tangled: list[str] = []

        def fill(kind: str, posed: Iterator[Case]) -> None:
            while found[kind] < per_kind and (case := next(posed, None)):
                cases.append(case)
                found.update(case.kinds)

        for kind in self._posers:
            fill(kind, self._posed(kind, played, per_kind, tangled))
        for kind in tangled:
            fill(kind, self._nudged(kind, [case for case in cases if kind in case.kinds], played, per_kind))
        return cases

    def gait(self, policy: Policy, count: int) -> list[Case]:
        """States from a trained policy's episodes, at speeds that random actions never reach."""
        reference = self._reference
        states: list[tuple[Array, Array, Array]] = []
        while len(states) < count:
            reference.reset(int(self._rng.integers(2**31)))
            action = np.zeros(policy.sizes[-1], np.float32)
            for noise in draw_actions(self._action_space, self._rng, _GAIT_STEPS):
                observation, _, terminated, _ = reference.step(action + _GAIT_NOISE * noise)
                if self._rng.random() < _KEPT_SHARE:
                    states.append((self._data.qpos.copy(), self._data.qvel.copy(), self._data.act.copy()))
                if terminated:
                    break
                action = policy(observation)
        return [self._case(*state) for state in states[:count]]

    def _posed(self, kind: str, played: list[Case], wanted: int, tangled: list[str]) -> Iterator[Case]:
        """Many pairs of geoms can never meet, so each is tried as often as it has succeeded so far.

        If it gives up because the poses are tangles, it adds the kind to `tangled`.
        """
        posers, rng = self._posers[kind], self._rng
        attempts, successes = np.zeros((2, len(posers)))
        latest: dict[int, Array] = {}
        most = self._settler.overlaps + _OVERLAPS_PER_STATE * wanted if self._model.nv > _MANY_DOFS else np.inf
        for attempt in range(_TRIES_PER_STATE * wanted):
            if self._settler.overlaps > most:
                tangled.append(kind)
                return
            if attempt == _TRIES_PER_SUCCESS * (successes.sum() + 1):
                return
            odds = (successes + 1) / (attempts + 1) ** np.where(successes, 1, 3)
            k = int(rng.choice(len(posers), p=odds / odds.sum()))
            start = played[rng.integers(len(played))]
            near = k in latest and rng.random() > successes[k] / attempts[k] / 2
            q, v = self._shaken(latest[k], _SHAKE) if near else self._scrambled(start.q), start.v * rng.random()
            attempts[k] += 1
            if posers[k](q, v) and kind in (case := self._case(q, v, start.act)).kinds:
                successes[k] += 1
                latest[k] = q
                yield case

    def _nudged(self, kind: str, found: list[Case], played: list[Case], wanted: int) -> Iterator[Case]:
        """Walks on from each of the states `found` in turn, by small steps, and with other states' velocities."""
        rng, poses = self._rng, [case.q for case in found]
        for attempt in range(_TRIES_PER_STATE * wanted if poses else 0):
            k, other = attempt % len(poses), played[rng.integers(len(played))]
            touching = [
                pair
                for pair in self._settler.contacts(poses[k]).geom.copy()
                if _contact_kind(self._model, pair) == kind
            ]
            posers = [partial(self._touching, pair) for pair in touching] or self._posers[kind]
            q, v = self._shaken(poses[k], _NUDGE), other.v * rng.random()
            if posers[rng.integers(len(posers))](q, v) and kind in (case := self._case(q, v, other.act)).kinds:
                poses[k] = q
                yield case

    def _played(self, count: int) -> Iterator[Case]:
        """Every other episode goes on past its end, where the model falls over."""
        reference, episode = self._reference, 0
        states: list[tuple[Array, Array, Array]] = []
        while len(states) < count:
            reference.reset(int(self._rng.integers(2**31)))
            episode += 1
            actions = self._episode_actions(episode)
            if isinstance(reference, BareReference):
                self._leave_start(actions[-1])
            for action in actions:
                if self._rng.random() < _KEPT_SHARE * (_EPISODE_STEPS / len(actions)):
                    states.append((self._data.qpos.copy(), self._data.qvel.copy(), self._data.act.copy()))
                if reference.step(action)[2] and episode % 2:
                    break
        return (self._case(*state) for state in states[:count])

    def _leave_start(self, action: NDArray[np.float32]) -> None:
        """A model without a task always starts alike, often exactly on the floor, and may never move by itself."""
        self._reference.step(action)
        if not self._data.qvel.any():
            self._data.qvel = self._rng.normal(size=self._model.nv)

    def _episode_actions(self, episode: int) -> NDArray[np.float32]:
        """Servo targets that changed at every step would average out, so they are held, and mostly near home."""
        if not self._has_servos:
            return draw_actions(self._action_space, self._rng, _EPISODE_STEPS)
        targets = draw_actions(
            self.usual_actions if episode % 3 else self._action_space, self._rng, _EPISODE_STEPS // 10
        )
        return targets.repeat(max(10, round(_SERVO_EPISODE / self._reference.dt / len(targets))), axis=0)

    def _case(self, q: Array, v: Array, act: Array | None = None) -> Case:
        m, d = self._model, self._data
        q, v, act = (x.astype(np.float32).astype(np.float64) for x in (q, v, np.zeros(m.na) if act is None else act))
        self._reference.set_state(q, v, act)
        types, ids, row = d.efc_type[d.efc_force > 0], d.efc_id[d.efc_force > 0], mujoco.mjtConstraint
        kinds = {_LIMIT_KINDS[m.jnt_type[joint]] for joint in ids[types == row.mjCNSTR_LIMIT_JOINT]}
        kinds |= {_TENDON_LIMIT for _ in ids[types == row.mjCNSTR_LIMIT_TENDON]}
        contacts = (types >= int(row.mjCNSTR_CONTACT_FRICTIONLESS)) & (types <= int(row.mjCNSTR_CONTACT_ELLIPTIC))
        kinds |= {_contact_kind(m, d.contact.geom[k]) for k in set(ids[contacts])}
        return Case(q, v, frozenset(kinds), act)

    def _scrambled(self, q: Array) -> Array:
        """q with some of the limited hinges anywhere in their ranges, and some free bodies and balls turned."""
        m, q = self._model, q.copy()
        chosen = (m.jnt_type == HINGE) & (m.jnt_limited != 0) & (self._rng.random(m.njnt) < self._rng.random())
        q[m.jnt_qposadr[chosen]] = self._rng.uniform(*m.jnt_range[chosen].T)
        for at in m.jnt_qposadr[(m.jnt_type == FREE) & (self._rng.random(m.njnt) < 0.5)]:
            turn = self._rng.normal(size=4)
            q[at + 3 : at + 7] = turn / np.linalg.norm(turn)
        for joint in np.flatnonzero(m.jnt_type == BALL).tolist():
            if self._rng.random() < 0.5:
                self._turn_ball(
                    joint, q, self._rng.uniform(0, m.jnt_range[joint, 1] if m.jnt_limited[joint] else np.pi)
                )
        return q

    def _turn_ball(self, joint: int, q: Array, angle: float) -> Array:
        """Turns a ball joint about a random axis, and gives that."""
        axis, at = self._rng.normal(size=3), self._model.jnt_qposadr[joint]
        axis /= np.linalg.norm(axis)
        q[at : at + 4] = np.cos(angle / 2), *(axis * np.sin(angle / 2))
        return axis

    def _shaken(self, q: Array, angle: float) -> Array:
        """q with every rotation a little different."""
        m, q = self._model, q.copy()
        kinds, place = m.jnt_type[m.dof_jntid], np.arange(m.nv) - m.jnt_dofadr[m.dof_jntid]
        mujoco.mj_integratePos(
            m, q, self._rng.normal(0, angle, m.nv) * (np.isin(kinds, (HINGE, BALL)) | (place >= 3)), 1.0
        )
        return q

    def _at_limit(self, joint: int, q: Array, v: Array) -> bool:
        """Puts a joint just past one end and moves it outwards, fast enough that a spring alone will not stop it."""
        m, side = self._model, self._rng.choice([-1, 1])
        low, high = m.jnt_range[joint]
        outwards = side * min(high - low, np.pi)
        q[m.jnt_qposadr[joint]] = (high if side > 0 else low) + outwards * self._rng.uniform(0, 0.01)
        v[m.jnt_dofadr[joint]] = outwards * self._rng.uniform(0, 3)
        if not self._settler.settle(q, held=joint):
            return False
        for _ in range(_SPEED_DOUBLINGS):
            if _LIMIT_KINDS[m.jnt_type[joint]] in self._case(q, v).kinds:
                break
            v[m.jnt_dofadr[joint]] *= 2
        return True

    def _at_ball_limit(self, joint: int, q: Array, v: Array) -> bool:
        end, dof = self._model.jnt_range[joint, 1], self._model.jnt_dofadr[joint]
        v[dof : dof + 3] += self._turn_ball(joint, q, end * self._rng.uniform(1, 1.01)) * end * self._rng.uniform(0, 6)
        return self._settler.settle(q, held=joint)

    def _at_tendon_limit(self, tendon: int, q: Array, v: Array) -> bool:
        """Takes a tendon just past one end by Newton's method, with its slope found by differences."""
        m, d, side = self._model, self._data, self._rng.choice([-1, 1])
        low, high = m.tendon_range[tendon]
        past = side * (high - low) * self._rng.uniform(0.002, 0.01)
        goal = (high if side > 0 else low) + past

        def length(travel: Array) -> float:
            d.qpos = q
            mujoco.mj_integratePos(m, d.qpos, travel, 1.0)
            for stage in (mujoco.mj_kinematics, mujoco.mj_comPos, mujoco.mj_tendon):
                stage(m, d)
            return float(d.ten_length[tendon])

        for _ in range(ROUNDS):
            now = length(np.zeros(m.nv))
            slope = np.array([length(nudge) - now for nudge in 1e-6 * np.eye(m.nv)]) / 1e-6
            along = slope / (slope @ slope + 1e-8)
            if abs(goal - now) < abs(past) / 2:
                v += along * (side * (high - low) * self._rng.uniform(0, 3) - slope @ v)
                return self._settler.settle(q)
            travel = along * (goal - now)
            mujoco.mj_integratePos(m, q, travel, 0.5 / max(abs(travel).max(), 0.5))
        return False

    def _touching(self, geoms: NDArray[np.intp], q: Array, v: Array) -> bool:
        return self._settler.settle(q, geoms)
