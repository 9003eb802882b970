"""Constraints on several joints at once: equalities, and the limits and friction loss of tendons and ball joints."""

from abc import abstractmethod
from collections.abc import Callable, Iterator

import numpy as np

from phyz_env._physics.constraint.cones import EQUAL, FRICTION, ONE_SIDED
from phyz_env._physics.constraint.efc import FixedRows, Row, on_dof
from phyz_env._physics.constraint.equality import active_equalities, equality_rows, row_count
from phyz_env._physics.constraint.frictionloss import dof_impedance, friction_row, frictionloss_dofs
from phyz_env._physics.constraint.impedance import Impedance
from phyz_env._physics.constraint.limit import Limit, limit_depth, limit_row, limit_sides
from phyz_env._physics.model import BALL, Model, enabled
from phyz_env._physics.smooth.kinematics import Kinematics
from phyz_env._physics.smooth.tendons import Coordinate, tendon_path
from phyz_env._physics.spatial import IDENTITY, rotation_vector, unit_quaternion
from phyz_env._trace.graph import Scalar, Vector
from phyz_env._trace.ops import dot, maximum, nonzero, norm, vector, where, zeros


class DenseRows(FixedRows):
    """Each row has a Jacobian over all the joints."""

    latest: list[Row]

    def rows(self, kinematics: Kinematics, v: Vector) -> list[Row]:
        """A row that no joint can move is left out, as in MuJoCo. Its weight would swamp the others'."""
        return [
            row._replace(jacobian=kinematics.to_links(row.jacobian))
            if nonzero(row.jacobian)
            else row._replace(D=[0.0] * self.law.weight_count)
            for row in self._along_mujocos_axes(kinematics, v)
        ]

    def prepare(self, kinematics: Kinematics, v: Vector) -> list[Row]:
        self.latest = super().prepare(kinematics, v)
        return self.latest

    def acceleration(self, row: Scalar, rates: Vector) -> Vector:
        return vector([dot(rates, self.latest[row].jacobian)])

    def forces(self) -> list[Scalar]:
        return [self.force(k)[0] for k in range(len(self))]

    def joint_forces(self, force_of: Callable[[Scalar], Vector]) -> Vector:
        return sum((row.jacobian * force_of(k)[0] for k, row in enumerate(self.latest)), zeros(self._model.nv))

    @abstractmethod
    def _along_mujocos_axes(self, kinematics: Kinematics, v: Vector) -> Iterator[Row]: ...


def force_along(tendon: int, rows: list[Row], forces: list[Scalar]) -> Scalar:
    """What the rows' forces push a tendon with."""
    shares = (
        force * share for row, force in zip(rows, forces, strict=True) for t, share in row.tendon_shares if t == tendon
    )
    return sum(shares, 0.0)


class EqualityRows(DenseRows):
    def __init__(self, m: Model) -> None:
        counts = {k: row_count(m, k) for k in active_equalities(m)}
        ends = np.cumsum([0, *counts.values()]).tolist()
        self.ranges = {k: range(first, last) for k, first, last in zip(counts, ends, ends[1:], strict=False)}
        super().__init__("equality", ends[-1], EQUAL, m)

    def _along_mujocos_axes(self, kinematics: Kinematics, v: Vector) -> Iterator[Row]:
        m, switches = self._model, kinematics.skeleton.eq_active.get()
        for k in self.ranges:
            parts = equality_rows(kinematics, k, v)
            errors = vector(part.error.length for part in parts)
            distance = abs(errors[0]) if len(errors) == 1 else norm(errors)
            for part in parts:
                impedance = Impedance.of(m, m.eq_solref[k], m.eq_solimp[k], part.inverse_mass)
                weight, target = impedance.row(-part.error.length, vector([part.error.rate(v)]), distance)
                weight = where(abs(switches[k]) > 0.0, weight, 0.0) if len(switches) else weight
                yield Row([weight], target[0] - part.drift, part.error.row, impedance.mass, part.tendon_shares)


class DenseLimitRows(DenseRows):
    def __init__(self, m: Model) -> None:
        on = enabled(m, "constraint", "limit")
        self._balls = np.flatnonzero((m.jnt_type == BALL) & (m.jnt_limited != 0) & on).tolist()
        limited = np.flatnonzero((m.tendon_limited != 0) & on).tolist()
        self._tendons = [(t, side) for t in limited for side in limit_sides(m.tendon_range[t], m.tendon_margin[t])]
        self.owners: list[Limit] = [*(("joint", j) for j in self._balls), *(("tendon", t) for t, _ in self._tendons)]
        super().__init__("dense_limit", len(self.owners), ONE_SIDED, m)

    def _along_mujocos_axes(self, kinematics: Kinematics, v: Vector) -> Iterator[Row]:
        m = self._model
        for j in self._balls:
            turn = _turn(m, kinematics.q, j)
            depth = turn.length - max(m.jnt_range[j]) + m.jnt_margin[j]
            impedance = Impedance.of(m, m.jnt_solref[j], m.jnt_solimp[j], m.dof_invweight0[m.jnt_dofadr[j]])
            yield limit_row(impedance, depth, dot(v, -turn.row), -turn.row)
        for t, side in self._tendons:
            path = tendon_path(kinematics, t)
            inward, depth = limit_depth(path.length, m.tendon_range[t], m.tendon_margin[t], side)
            impedance = Impedance.of(m, m.tendon_solref_lim[t], m.tendon_solimp_lim[t], m.tendon_invweight0[t])
            row = limit_row(impedance, depth, dot(v, path.row * inward), path.row * inward)
            yield row._replace(tendon_shares=((t, inward),))


class DenseFrictionRows(DenseRows):
    def __init__(self, m: Model) -> None:
        self.dofs = frictionloss_dofs(m, scalar=False)
        self._tendons = np.flatnonzero((m.tendon_frictionloss > 0) & enabled(m, "constraint", "frictionloss")).tolist()
        super().__init__("dense_friction", len(self.dofs) + len(self._tendons), FRICTION, m)

    def _along_mujocos_axes(self, kinematics: Kinematics, v: Vector) -> Iterator[Row]:
        m = self._model
        for k in self.dofs:
            yield friction_row(dof_impedance(m, k), m.dof_frictionloss[k], v[k], on_dof(m, k))
        for t in self._tendons:
            impedance = Impedance.of(m, m.tendon_solref_fri[t], m.tendon_solimp_fri[t], m.tendon_invweight0[t])
            path = tendon_path(kinematics, t)
            row = friction_row(impedance, m.tendon_frictionloss[t], path.rate(v), path.row)
            yield row._replace(tendon_shares=((t, 1.0),))


def _turn(m: Model, q: Vector, joint: int) -> Coordinate:
    """The angle by which a ball joint is turned, the short way round."""
    at, dof = m.jnt_qposadr[joint], m.jnt_dofadr[joint]
    turn, row = rotation_vector(unit_quaternion(q[at : at + 4])), zeros(m.nv)
    angle = norm(turn)
    row[dof : dof + 3] = where(angle < 1e-15, IDENTITY[0], turn * (1.0 / maximum(angle, 1e-15)))
    return Coordinate(angle, row)
