"""The limits of hinges and slides, as constraint rows."""

from collections.abc import Iterable
from typing import Any

from phyz_env._physics.constraint.cones import ONE_SIDED
from phyz_env._physics.constraint.efc import FixedRows, Row, on_dof
from phyz_env._physics.constraint.impedance import Impedance
from phyz_env._physics.model import HINGE, SLIDE, Model, enabled
from phyz_env._physics.smooth.kinematics import Kinematics
from phyz_env._trace.graph import Scalar, Vector
from phyz_env._trace.ops import maximum, vector, where, zeros
from phyz_env._trace.variables import Table

Limit = tuple[str, int]  # "joint" or "tendon", and its index

_NEARER = 0.0


def of_limit(limit: Limit, owners: Iterable[Limit], values: Iterable[Any]) -> list[Any]:
    """Of some rows' values, those of one limit."""
    return [value for owner, value in zip(owners, values, strict=True) if owner == limit]


def limit_sides(bounds: Vector, margin: float) -> tuple[float, ...]:
    """A range has one row, for its nearer end; or two, where the margins of both ends overlap."""
    return (1.0, -1.0) if bounds[1] - bounds[0] < 2 * margin else (_NEARER,)


def limit_depth(x: Scalar, bounds: Vector, margin: float, side: float) -> tuple[Scalar, Scalar]:
    """The sign of the way into the range, and how far x is inside the margin of that side's end."""
    low, high = bounds.tolist()
    lower = x < (low + high) / 2 if side == _NEARER else side > 0
    inward = where(lower, 1.0, -1.0)
    return inward, inward * (where(lower, low, high) - x) + margin


def limit_row(impedance: Impedance, depth: Scalar, rate: Scalar, inwards: Vector) -> Row:
    """`rate` and the Jacobian `inwards` lead into the range."""
    weight, aref = impedance.row(maximum(depth, 0.0), vector([rate]))
    weight, aref = where(depth > 0.0, vector([weight, aref[0]]), 0.0)
    return Row([weight], aref, where(depth > 0.0, inwards, 0.0), impedance.mass, depth=depth)


class LimitRows(FixedRows):
    def __init__(self, m: Model) -> None:
        self._sides = [
            (j, side)
            for j in range(m.njnt)
            if m.jnt_limited[j] and m.jnt_type[j] in (HINGE, SLIDE) and enabled(m, "constraint", "limit")
            for side in limit_sides(m.jnt_range[j], m.jnt_margin[j])
        ]
        self.dofs = [int(m.jnt_dofadr[j]) for j, _ in self._sides]
        self.owners: list[Limit] = [("joint", j) for j, _ in self._sides]
        super().__init__("limit", len(self._sides), ONE_SIDED, m)
        self._direction = Table("limit_direction", len(self._sides), 1, fold=False)  # 0 away from the limit

    def rows(self, kinematics: Kinematics, v: Vector) -> list[Row]:
        m, rows = self._model, []
        for (j, side), dof in zip(self._sides, self.dofs, strict=True):
            link = kinematics.skeleton.links[j]
            inward, depth = limit_depth(kinematics.q[link.q], m.jnt_range[j], m.jnt_margin[j], side)
            impedance = Impedance.of(m, m.jnt_solref[j], m.jnt_solimp[j], m.dof_invweight0[dof])
            rows.append(limit_row(impedance, depth, inward * v[dof], on_dof(m, dof, inward * link.sign)))
        return rows

    def prepare(self, kinematics: Kinematics, v: Vector) -> list[Row]:
        rows = super().prepare(kinematics, v)
        for k, (row, dof) in enumerate(zip(rows, self.dofs, strict=True)):
            self._direction[k] = [row.jacobian[dof]]
        return rows

    def acceleration(self, row: Scalar, rates: Vector) -> Vector:
        return vector(self._direction[row] * rates[self.dofs[row]])

    def newton_terms(self) -> tuple[Vector, Vector]:
        """What the pushing rows add to each joint's inertia and force."""
        inertia, force = zeros(2, self._model.nv)
        for row, dof in enumerate(self.dofs):
            stiffness = self.stiffness(row)[0, 0]
            inertia[dof] += stiffness
            force[dof] += stiffness * (self.aref[row][0] * self._direction[row][0])
        return inertia, force

    def joint_forces(self) -> Vector:
        total = zeros(self._model.nv)
        for row, dof in enumerate(self.dofs):
            total[dof] += self.force(row)[0] * self._direction[row][0]
        return total
