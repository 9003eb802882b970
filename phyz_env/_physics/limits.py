"""Joint limits as constraint rows."""

from collections.abc import Callable
from typing import Any

from phyz_env._physics.links import Skeleton
from phyz_env._physics.model import FREE
from phyz_env._physics.rows import ONE_SIDED, Rows
from phyz_env._physics.softness import Softness
from phyz_env._trace.graph import Scalar, Vector
from phyz_env._trace.memory import Table
from phyz_env._trace.ops import maximum, vector, where, zeros

_NEARER = 0.0


class LimitRows(Rows):
    """One row per limited joint, for its nearer end; two where the margins of both ends overlap."""

    def __init__(self, skeleton: Skeleton) -> None:
        m = skeleton.model
        self._skeleton = skeleton
        self._rows = [
            (j, side)
            for j, (low, high) in enumerate(m.jnt_range)
            if m.jnt_limited[j] and m.jnt_type[j] != FREE
            for side in ((1.0, -1.0) if high - low < 2 * m.jnt_margin[j] else (_NEARER,))
        ]
        self._dofs = [int(m.jnt_dofadr[j]) for j, _ in self._rows]
        super().__init__("limit", len(self._rows), ONE_SIDED)
        self._direction = Table("limit_direction", len(self._rows), 1, fold=False)  # 0 away from the limit

    def __len__(self) -> int:
        return len(self._rows)

    def prepare(self, q: Vector, v: Vector) -> None:
        m = self._skeleton.model
        for row, (j, side) in enumerate(self._rows):
            link, dof, (low, high) = self._skeleton.links[j], self._dofs[row], m.jnt_range[j].tolist()
            lower = q[link.q] < (low + high) / 2 if side == _NEARER else side > 0
            inward = where(lower, 1.0, -1.0)
            depth = inward * (where(lower, low, high) - q[link.q]) + m.jnt_margin[j]
            softness = Softness.of(m.jnt_solref[j], m.jnt_solimp[j], m.timestep, m.dof_invweight0[dof])
            weight, target = softness.row(maximum(depth, 0.0), vector([inward * v[dof]]))
            present = depth > 0.0
            self.weight[row] = [where(present, weight, 0.0)]
            self.target[row] = where(present, target, 0.0)
            self._direction[row] = [where(present, inward * link.sign, 0.0)]

    def each(self, body: Callable[[Scalar, Vector], Any], initial: Any = ()) -> Vector:
        values = vector(initial)
        for row in range(len(self._rows)):
            result = body(row, values)
            values = values if result is None else vector(result)
        return values

    def acceleration(self, row: Scalar, rates: Vector) -> Vector:
        return vector(self._direction[row] * rates[self._dofs[row]])

    def newton_terms(self) -> tuple[Vector, Vector]:
        """What the pushing rows add to each joint's inertia and force."""
        inertia, force = zeros(2, self._skeleton.model.nv)
        for row, dof in enumerate(self._dofs):
            stiffness = self.stiffness(row)[0, 0]
            inertia[dof] += stiffness
            force[dof] += stiffness * (self.target[row][0] * self._direction[row][0])
        return inertia, force

    def joint_forces(self) -> Vector:
        total = zeros(self._skeleton.model.nv)
        for row, dof in enumerate(self._dofs):
            total[dof] += self.force(row)[0] * self._direction[row][0]
        return total
