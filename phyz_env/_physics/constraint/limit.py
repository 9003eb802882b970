"""The limits of hinges and slides, as constraint rows."""

from phyz_env._physics.constraint.cones import ONE_SIDED
from phyz_env._physics.constraint.efc import Rows
from phyz_env._physics.constraint.impedance import Impedance
from phyz_env._physics.model import HINGE, SLIDE, enabled
from phyz_env._physics.smooth.tree import Skeleton
from phyz_env._trace.graph import Scalar, Vector
from phyz_env._trace.ops import maximum, vector, where, zeros
from phyz_env._trace.variables import Table

_NEARER = 0.0


def limit_sides(bounds: Vector, margin: float) -> tuple[float, ...]:
    """A range has one row, for its nearer end; or two, where the margins of both ends overlap."""
    return (1.0, -1.0) if bounds[1] - bounds[0] < 2 * margin else (_NEARER,)


def limit_depth(x: Scalar, bounds: Vector, margin: float, side: float) -> tuple[Scalar, Scalar]:
    """The sign of the way into the range, and how far x is inside the margin of that side's end."""
    low, high = bounds.tolist()
    lower = x < (low + high) / 2 if side == _NEARER else side > 0
    inward = where(lower, 1.0, -1.0)
    return inward, inward * (where(lower, low, high) - x) + margin


class LimitRows(Rows):
    def __init__(self, skeleton: Skeleton) -> None:
        m = skeleton.model
        self._skeleton = skeleton
        self._rows = [
            (j, side)
            for j in range(m.njnt)
            if m.jnt_limited[j] and m.jnt_type[j] in (HINGE, SLIDE) and enabled(m, "constraint", "limit")
            for side in limit_sides(m.jnt_range[j], m.jnt_margin[j])
        ]
        self._dofs = [int(m.jnt_dofadr[j]) for j, _ in self._rows]
        super().__init__("limit", len(self._rows), ONE_SIDED)
        self._direction = Table("limit_direction", len(self._rows), 1, fold=False)  # 0 away from the limit

    def prepare(self, q: Vector, v: Vector) -> None:
        m = self._skeleton.model
        for row, (j, side) in enumerate(self._rows):
            link, dof = self._skeleton.links[j], self._dofs[row]
            inward, depth = limit_depth(q[link.q], m.jnt_range[j], m.jnt_margin[j], side)
            impedance = Impedance.of(m, m.jnt_solref[j], m.jnt_solimp[j], m.dof_invweight0[dof])
            weight, target = impedance.row(maximum(depth, 0.0), vector([inward * v[dof]]))
            present = depth > 0.0
            self.D[row] = [where(present, weight, 0.0)]
            self.aref[row] = where(present, target, 0.0)
            self._direction[row] = [where(present, inward * link.sign, 0.0)]

    def acceleration(self, row: Scalar, rates: Vector) -> Vector:
        return vector(self._direction[row] * rates[self._dofs[row]])

    def newton_terms(self) -> tuple[Vector, Vector]:
        """What the pushing rows add to each joint's inertia and force."""
        inertia, force = zeros(2, self._skeleton.model.nv)
        for row, dof in enumerate(self._dofs):
            stiffness = self.stiffness(row)[0, 0]
            inertia[dof] += stiffness
            force[dof] += stiffness * (self.aref[row][0] * self._direction[row][0])
        return inertia, force

    def joint_forces(self) -> Vector:
        total = zeros(self._skeleton.model.nv)
        for row, dof in enumerate(self._dofs):
            total[dof] += self.force(row)[0] * self._direction[row][0]
        return total
