"""MuJoCo's semi-implicit Euler and fourth-order Runge-Kutta."""

from collections.abc import Callable
from typing import ClassVar, NamedTuple

import numpy as np

from phyz_env._physics.model import BALL, FREE, RK4, Model
from phyz_env._physics.smooth.actuation import Actuation
from phyz_env._physics.spatial import cross, quaternion_product, unit_quaternion
from phyz_env._trace.graph import Scalar, Vector
from phyz_env._trace.ops import maximum, sin_cos, sqrt, sum_of_squares, vector, where, zeros
from phyz_env._trace.variables import Variables, lookup


class Point(NamedTuple):
    q: Vector
    v: Vector
    act: Vector


def displaced(m: Model, q: Vector, travel: Vector) -> Vector:
    """q moved by a vector of nv, in which a free or ball joint turns by a rotation vector in its own frame."""
    result = q.copy()
    for kind, at, dof in zip(m.jnt_type, m.jnt_qposadr, m.jnt_dofadr, strict=True):
        width = {FREE: 3, BALL: 0}.get(kind, 1)
        result[at : at + width] = q[at : at + width] + travel[dof : dof + width]
        if kind in (FREE, BALL):
            turn, quaternion = travel[dof + width : dof + width + 3], slice(at + width, at + width + 4)
            angle = sqrt(maximum(sum_of_squares(turn), 1e-30))
            sine, cosine = sin_cos(angle * 0.5)
            rotation = vector([cosine, *(turn * (sine / angle))])
            result[quaternion] = quaternion_product(unit_quaternion(q[quaternion]), rotation)
    return result


class Euler:
    """Semi-implicit: the new velocity moves the positions. With derivative.py, this is implicitfast too."""

    stages: ClassVar[int] = 1

    def __init__(self, m: Model) -> None:
        self._model = m

    def begin(self, start: Point) -> None:
        pass

    def advance(self, stage: Scalar, now: Point, a: Vector, actuation: Actuation | None) -> Point:
        """`actuation` is None where the actuators' forces hold for a whole step."""
        m = self._model
        v = now.v + a * m.timestep
        act = actuation.advanced(now.act, actuation.act_dot) if actuation else now.act
        return Point(displaced(m, now.q, v * m.timestep), v, act)


class RungeKutta:
    """The classic tableau. Rotations are summed in the tangent space at the step's start, as in Munthe-Kaas."""

    stages: ClassVar[int] = 4

    def __init__(self, m: Model, variables: Callable[[str, int], Variables]) -> None:
        self._model = m
        self._start = variables("start_q", m.nq), variables("start_v", m.nv), variables("start_act", m.na)
        self._sum, self._travel = variables("weighted_rate", 2 * m.nv + m.na), variables("travel", m.nv)

    def begin(self, start: Point) -> None:
        for variables, values in zip(self._start, start, strict=True):
            variables.set(values)
        self._sum.set(zeros(2 * len(start.v) + len(start.act)))
        self._travel.set(zeros(len(start.v)))

    def start(self) -> Point:
        return Point(*(variables.get() for variables in self._start))

    def advance(self, stage: Scalar, now: Point, a: Vector, actuation: Actuation | None) -> Point:
        m, h, v = self._model, self._model.timestep, now.v
        act_dot = actuation.act_dot if actuation else zeros(m.na)
        rate, travel, total = vector([*v, *a, *act_dot]), self._travel.get(), self._sum.get()
        for dof in (*m.jnt_dofadr[m.jnt_type == FREE] + 3, *m.jnt_dofadr[m.jnt_type == BALL]):
            spin = slice(dof, dof + 3)
            twist = cross(travel[spin], v[spin])
            rate[spin] = v[spin] + twist / 2 + cross(travel[spin], twist) / 12
        self._sum.set(total + rate * lookup([h / 6, h / 3, h / 3, h / 6], stage))
        change = total * lookup([0.0, 0.0, 0.0, 1.0], stage) + rate * lookup([h / 2, h / 2, h, h / 6], stage)
        moved, quickened, activated = np.split(change, [m.nv, 2 * m.nv])
        self._travel.set(moved)
        q = displaced(m, self._start[0].get(), moved)
        v, act = self._start[1].get() + quickened, self._start[2].get()
        last = actuation.advanced(act, activated / h) if actuation else act
        return Point(q, v, where(stage < 3, act + activated, last))


def integrator_of(m: Model, variables: Callable[[str, int], Variables]) -> Euler | RungeKutta:
    """`variables` makes what an integrator keeps from one stage to the next."""
    return RungeKutta(m, variables) if m.integrator == RK4 else Euler(m)
