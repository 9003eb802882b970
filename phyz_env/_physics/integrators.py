"""MuJoCo's semi-implicit Euler and fourth-order Runge-Kutta, with compensated sums.

A step's change can be smaller than the spacing of float32 at the value that it is added to. So what rounding takes from
each sum is kept as the carry, and added to the next step's change.
"""

from collections.abc import Callable
from typing import ClassVar, NamedTuple

import numpy as np

from phyz_env._physics.model import BALL, FREE, RK4, Model
from phyz_env._physics.smooth.actuation import Actuation, bristle_count
from phyz_env._physics.spatial import cross, quaternion_product, unit_quaternion
from phyz_env._trace.graph import Scalar, Vector
from phyz_env._trace.ops import maximum, opaque, sin_cos, sqrt, sum_of_squares, vector, where, zeros
from phyz_env._trace.variables import Variables, lookup

CARRIES = Q_CARRY, V_CARRY, ACT_CARRY = "q_carry", "v_carry", "act_carry"  # fields of the worlds' state

_NEARLY_UNIT = 1e-5  # Within this of unit length, a quaternion is normalised as part of its change.


class Point(NamedTuple):
    q: Vector
    v: Vector
    act: Vector


class Sum:
    """`start + change + carry`."""

    def __init__(self, start: Vector, change: Vector, carry: Vector) -> None:
        self._start, self._added = start, change + carry
        self.value = start + self._added

    def lost(self) -> Vector:
        """The next carry."""
        taken = (opaque(opaque(value) - start) for value, start in zip(self.value, self._start, strict=True))
        return self._added - vector(taken)


class Step(NamedTuple):
    after: Point
    sums: tuple[Sum, Sum, Sum]

    def carry(self) -> Point:
        """It counts only after an integrator's last stage."""
        return Point(*(each.lost() for each in self.sums))


def _displaced(m: Model, q: Vector, travel: Vector, carry: Vector) -> Sum:
    """q moved by a vector of nv, in which a free or ball joint turns by a rotation vector in its own frame."""
    start, change = q.copy(), zeros(m.nq)
    for kind, at, dof in zip(m.jnt_type, m.jnt_qposadr, m.jnt_dofadr, strict=True):
        width = {FREE: 3, BALL: 0}.get(kind, 1)
        change[at : at + width] = travel[dof : dof + width]
        if kind in (FREE, BALL):
            quaternion = slice(at + width, at + width + 4)
            start[quaternion], change[quaternion] = _turned(q[quaternion], travel[dof + width : dof + width + 3])
    return Sum(start, change, carry)


def _turned(q: Vector, turn: Vector) -> tuple[Vector, Vector]:
    """A quaternion near unit length, and the change that normalises and turns it."""
    excess = sum_of_squares(q) - 1.0
    near = abs(excess) < _NEARLY_UNIT
    start = vector(where(near, q, unit_quaternion(q)))
    angle = sqrt(maximum(sum_of_squares(turn), 1e-30))
    sine, cosine = sin_cos(angle * 0.25)
    scale = 1.0 + (shrink := where(near, excess * -0.5, 0.0))
    less_one = vector([shrink - 2.0 * scale * sine * sine, *(turn * (2.0 * scale * sine * cosine / angle))])
    return start, quaternion_product(start, less_one)


class Euler:
    """Semi-implicit: the new velocity moves the positions. With derivative.py, this is implicitfast too."""

    stages: ClassVar[int] = 1

    def __init__(self, m: Model) -> None:
        self._model = m

    def begin(self, start: Point) -> None:
        pass

    def advance(self, stage: Scalar, now: Point, carry: Point, a: Vector, actuation: Actuation | None) -> Step:
        """`actuation` is None where the actuators' forces hold for a whole step."""
        m = self._model
        v = Sum(now.v, a * m.timestep, carry.v)
        q = _displaced(m, now.q, v.value * m.timestep, carry.q)
        change = actuation.act_change(actuation.act_dot, actuation.own_changes()) if actuation else zeros(m.na)
        act = Sum(now.act, change, carry.act)
        return Step(Point(q.value, v.value, actuation.in_range(act.value) if actuation else act.value), (q, v, act))


class RungeKutta:
    """The classic tableau. Rotations are summed in the tangent space at the step's start, as in Munthe-Kaas."""

    stages: ClassVar[int] = 4

    def __init__(self, m: Model, variables: Callable[[str, int], Variables]) -> None:
        self._model = m
        self._start = variables("start_q", m.nq), variables("start_v", m.nv), variables("start_act", m.na)
        self._sum, self._travel = variables("weighted_rate", 2 * m.nv + m.na), variables("travel", m.nv)
        self._own_changes = variables("own_changes", bristle_count(m))

    def begin(self, start: Point) -> None:
        for variables, values in zip(self._start, start, strict=True):
            variables.set(values)
        self._sum.set(zeros(2 * len(start.v) + len(start.act)))
        self._travel.set(zeros(len(start.v)))

    def start(self) -> Point:
        return Point(*(variables.get() for variables in self._start))

    def advance(self, stage: Scalar, now: Point, carry: Point, a: Vector, actuation: Actuation | None) -> Step:
        m, h, start = self._model, self._model.timestep, self.start()
        act_dot = actuation.act_dot if actuation else zeros(m.na)
        rate, travel, total = vector([*now.v, *a, *act_dot]), self._travel.get(), self._sum.get()
        for dof in (*m.jnt_dofadr[m.jnt_type == FREE] + 3, *m.jnt_dofadr[m.jnt_type == BALL]):
            spin = slice(dof, dof + 3)
            twist = cross(travel[spin], now.v[spin])
            rate[spin] = now.v[spin] + twist / 2 + cross(travel[spin], twist) / 12
        self._sum.set(total + rate * lookup([h / 6, h / 3, h / 3, h / 6], stage))
        change = total * lookup([0.0, 0.0, 0.0, 1.0], stage) + rate * lookup([h / 2, h / 2, h, h / 6], stage)
        moved, quickened, activated = np.split(change, [m.nv, 2 * m.nv])
        self._travel.set(moved)
        q, v = _displaced(m, start.q, moved, carry.q), Sum(start.v, quickened, carry.v)
        if actuation:
            own = self._own_changes.get()
            self._own_changes.set(vector(where(stage < 1, actuation.own_changes(), own)))
            activated = where(stage < 3, activated, actuation.act_change(activated / h, own))
        act = Sum(start.act, activated, carry.act)
        in_range = where(stage < 3, act.value, actuation.in_range(act.value)) if actuation else act.value
        return Step(Point(q.value, v.value, in_range), (q, v, act))


def integrator_of(m: Model, variables: Callable[[str, int], Variables]) -> Euler | RungeKutta:
    """`variables` makes what an integrator keeps from one stage to the next."""
    return RungeKutta(m, variables) if m.integrator == RK4 else Euler(m)


class Carry:
    """A world's carry, as variables. The `wide` positions need none, since each is a sum of two floats already."""

    def __init__(self, m: Model, wide: list[int], variables: Callable[[str, int], Variables]) -> None:
        self._narrow, self._nq = np.setdiff1d(np.arange(m.nq), wide), m.nq
        self.parts = list(map(variables, CARRIES, (len(self._narrow), m.nv, m.na)))

    def get(self) -> Point:
        q = zeros(self._nq)
        q[self._narrow], v, act = (part.get() for part in self.parts)
        return Point(q, v, act)

    def set(self, carry: Point) -> None:
        for part, values in zip(self.parts, (carry.q[self._narrow], carry.v, carry.act), strict=True):
            part.set(values)
