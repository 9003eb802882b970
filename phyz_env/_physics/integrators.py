"""MuJoCo's semi-implicit Euler, implicitfast and fourth-order Runge-Kutta."""

from typing import ClassVar, NamedTuple

import numpy as np

from phyz_env._physics.derivative import implicit_acceleration
from phyz_env._physics.model import BALL, FREE, IMPLICIT_FAST, Model, enabled
from phyz_env._physics.smooth.actuation import Actuation
from phyz_env._physics.smooth.articulated import Articulated
from phyz_env._physics.smooth.kinematics import Kinematics
from phyz_env._physics.smooth.passive import joint_damping
from phyz_env._physics.spatial import cross, quaternion_product, unit_quaternion
from phyz_env._trace.graph import Scalar, Vector
from phyz_env._trace.ops import maximum, same, sin_cos, sqrt, sum_of_squares, vector, where, zeros
from phyz_env._trace.variables import Variables, lookup


class Point(NamedTuple):
    q: Vector
    v: Vector
    act: Vector


class Evaluation(NamedTuple):
    """What the dynamics found at a point."""

    kinematics: Kinematics
    inertias: list[Vector]
    a: Vector
    actuation: Actuation | None  # None where the applied forces hold for a whole step

    def act_dot(self) -> Vector:
        return self.actuation.act_dot if self.actuation else zeros(self.kinematics.skeleton.model.na)

    def advanced(self, act: Vector, rates: Vector) -> Vector:
        return self.actuation.advanced(act, rates) if self.actuation else act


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
    """Joint damping is implicit. Under implicitfast, so are most other forces that depend on the velocity."""

    stages: ClassVar[int] = 1

    def __init__(self, m: Model) -> None:
        self._model = m

    def begin(self, start: Point) -> None:
        pass

    def advance(self, stage: Scalar, now: Point, found: Evaluation) -> Point:
        m, (kinematics, inertias, a, actuation) = self._model, found
        if m.integrator == IMPLICIT_FAST:
            a = implicit_acceleration(kinematics, inertias, now.v, a, actuation)
        elif enabled(m, "eulerdamp") and not all(same(x, 0.0) for x in joint_damping(m)):
            damping = joint_damping(m) * m.timestep
            tree = Articulated(kinematics, inertias, m.dof_armature + damping, kinematics.to_links(a * damping))
            a = a - kinematics.from_links(tree.rates)
        v = now.v + a * m.timestep
        return Point(displaced(m, now.q, v * m.timestep), v, found.advanced(now.act, found.act_dot()))


class RungeKutta:
    """The classic tableau. Rotations are summed in the tangent space at the step's start, as in Munthe-Kaas."""

    stages: ClassVar[int] = 4

    def __init__(self, m: Model) -> None:
        self._model = m
        self._start = Variables("start_q", m.nq), Variables("start_v", m.nv), Variables("start_act", m.na)
        self._sum, self._travel = Variables("weighted_rate", 2 * m.nv + m.na), Variables("travel", m.nv)

    def begin(self, start: Point) -> None:
        for variables, values in zip(self._start, start, strict=True):
            variables.set(values)
        self._sum.set(zeros(2 * len(start.v) + len(start.act)))
        self._travel.set(zeros(len(start.v)))

    def start(self) -> Point:
        return Point(*(variables.get() for variables in self._start))

    def advance(self, stage: Scalar, now: Point, found: Evaluation) -> Point:
        m, h, v = self._model, self._model.timestep, now.v
        rate, travel, total = vector([*v, *found.a, *found.act_dot()]), self._travel.get(), self._sum.get()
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
        return Point(q, v, where(stage < 3, act + activated, found.advanced(act, activated / h)))
