"""MuJoCo's semi-implicit Euler and fourth-order Runge-Kutta."""

from collections.abc import Callable
from typing import ClassVar

from phyz_env._physics.model import BALL, FREE, Model
from phyz_env._physics.spatial import cross, quaternion_product, unit_quaternion
from phyz_env._trace.graph import Scalar, Vector
from phyz_env._trace.memory import Variables, lookup
from phyz_env._trace.ops import maximum, sin_cos, sqrt, sum_of_squares, vector, zeros

# Solves (M + diag(extra)) x = force, given extra and force.
MassSolve = Callable[[Vector, Vector], Vector]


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
    """Joint damping is implicit."""

    stages: ClassVar[int] = 1

    def __init__(self, m: Model) -> None:
        self._model = m

    def begin(self, q: Vector, v: Vector) -> None:
        pass

    def advance(self, stage: Scalar, q: Vector, v: Vector, a: Vector, solve: MassSolve) -> tuple[Vector, Vector]:
        m = self._model
        if m.dof_damping.any():
            damping = vector(m.dof_damping * m.timestep)
            a = a - solve(damping, a * damping)
        v = v + a * m.timestep
        return displaced(m, q, v * m.timestep), v


class RungeKutta:
    """The classic tableau. Rotations are summed in the tangent space at the step's start, as in Munthe-Kaas."""

    stages: ClassVar[int] = 4

    def __init__(self, m: Model) -> None:
        self._model = m
        self._start_q, self._start_v = Variables("start_q", m.nq), Variables("start_v", m.nv)
        self._sum, self._travel = Variables("weighted_rate", 2 * m.nv), Variables("travel", m.nv)

    def begin(self, q: Vector, v: Vector) -> None:
        self._start_q.set(q)
        self._start_v.set(v)
        self._sum.set(zeros(2 * len(v)))
        self._travel.set(zeros(len(v)))

    def advance(self, stage: Scalar, q: Vector, v: Vector, a: Vector, solve: MassSolve) -> tuple[Vector, Vector]:
        m, h = self._model, self._model.timestep
        rate, travel, total = vector([*v, *a]), self._travel.get(), self._sum.get()
        for dof in (*m.jnt_dofadr[m.jnt_type == FREE] + 3, *m.jnt_dofadr[m.jnt_type == BALL]):
            spin = slice(dof, dof + 3)
            twist = cross(travel[spin], v[spin])
            rate[spin] = v[spin] + twist / 2 + cross(travel[spin], twist) / 12
        self._sum.set(total + rate * lookup([h / 6, h / 3, h / 3, h / 6], stage))
        change = total * lookup([0.0, 0.0, 0.0, 1.0], stage) + rate * lookup([h / 2, h / 2, h, h / 6], stage)
        self._travel.set(change[: m.nv])
        return displaced(m, self._start_q.get(), change[: m.nv]), self._start_v.get() + change[m.nv :]
