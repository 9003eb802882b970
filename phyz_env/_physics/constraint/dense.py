"""Constraints on several joints at once: equalities, and the limits and friction loss of tendons and ball joints."""

from abc import abstractmethod
from collections import defaultdict
from collections.abc import Callable

import numpy as np

from phyz_env._physics.constraint.cones import EQUAL, FRICTION, ONE_SIDED, Law
from phyz_env._physics.constraint.efc import Rows
from phyz_env._physics.constraint.equality import active_equalities, equality_rows, row_count
from phyz_env._physics.constraint.frictionloss import dof_impedance, frictionloss_dofs, set_friction
from phyz_env._physics.constraint.impedance import Impedance
from phyz_env._physics.constraint.limit import limit_depth, limit_sides
from phyz_env._physics.model import BALL, Model, enabled
from phyz_env._physics.smooth.kinematics import Kinematics
from phyz_env._physics.smooth.tendons import Coordinate, tendon_path
from phyz_env._physics.spatial import IDENTITY, rotation_vector, unit_quaternion
from phyz_env._trace.graph import Scalar, Vector
from phyz_env._trace.ops import dot, maximum, norm, same, vector, where, zeros


class DenseRows(Rows):
    """Each row has a Jacobian over all the joints, along the links' axes, whose zeros fold."""

    def __init__(self, name: str, length: int, law: Law, model: Model) -> None:
        super().__init__(name, length, law)
        self._model = model
        self._jacobians = [zeros(model.nv)] * length
        # By tendon, the rows that act along it, each with its force's share.
        self.tendon_shares: dict[int, dict[int, Scalar]] = defaultdict(dict)

    def acceleration(self, row: Scalar, rates: Vector) -> Vector:
        return vector([dot(rates, self._jacobians[row])])

    def joint_forces(self, force_of: Callable[[Scalar], Vector]) -> Vector:
        forces = (jacobian * force_of(row)[0] for row, jacobian in enumerate(self._jacobians))
        return sum(forces, zeros(self._model.nv))

    def prepare(self, kinematics: Kinematics, v: Vector) -> None:
        """A row that no joint can move is left out, as in MuJoCo. Its weight would swamp the others'."""
        self._fill(kinematics, v)
        for row, jacobian in enumerate(self._jacobians):
            if all(same(entry, 0.0) for entry in jacobian):
                self.D[row] = zeros(self.law.weight_count)

    @abstractmethod
    def _fill(self, kinematics: Kinematics, v: Vector) -> None: ...


class EqualityRows(DenseRows):
    def __init__(self, m: Model) -> None:
        counts = {k: row_count(m, k) for k in active_equalities(m)}
        ends = np.cumsum([0, *counts.values()]).tolist()
        self.ranges = {k: range(first, last) for k, first, last in zip(counts, ends, ends[1:], strict=False)}
        super().__init__("equality", ends[-1], EQUAL, m)

    def _fill(self, kinematics: Kinematics, v: Vector) -> None:
        m = self._model
        for k, rows in self.ranges.items():
            parts = equality_rows(kinematics, k, v)
            errors = vector(part.error.length for part in parts)
            distance = abs(errors[0]) if len(errors) == 1 else norm(errors)
            for row, part in zip(rows, parts, strict=True):
                impedance = Impedance.of(m, m.eq_solref[k], m.eq_solimp[k], part.inverse_mass)
                weight, target = impedance.row(-part.error.length, vector([part.error.rate(v)]), distance)
                self.D[row], self.aref[row] = [weight], target - part.drift
                self._jacobians[row] = kinematics.to_links(part.error.row)
                for tendon, share in part.tendon_shares:
                    self.tendon_shares[tendon][row] = share


class DenseLimitRows(DenseRows):
    def __init__(self, m: Model) -> None:
        on = enabled(m, "constraint", "limit")
        self._balls = np.flatnonzero((m.jnt_type == BALL) & (m.jnt_limited != 0) & on).tolist()
        limited = np.flatnonzero((m.tendon_limited != 0) & on).tolist()
        self._tendons = [(t, side) for t in limited for side in limit_sides(m.tendon_range[t], m.tendon_margin[t])]
        super().__init__("dense_limit", len(self._balls) + len(self._tendons), ONE_SIDED, m)

    def _fill(self, kinematics: Kinematics, v: Vector) -> None:
        m = self._model
        for row, j in enumerate(self._balls):
            turn = _turn(m, kinematics.q, j)
            depth = turn.length - max(m.jnt_range[j]) + m.jnt_margin[j]
            impedance = Impedance.of(m, m.jnt_solref[j], m.jnt_solimp[j], m.dof_invweight0[m.jnt_dofadr[j]])
            self._set(row, kinematics, impedance, depth, -turn.row, v)
        for row, (t, side) in enumerate(self._tendons, len(self._balls)):
            path = tendon_path(kinematics, t)
            inward, depth = limit_depth(path.length, m.tendon_range[t], m.tendon_margin[t], side)
            impedance = Impedance.of(m, m.tendon_solref_lim[t], m.tendon_solimp_lim[t], m.tendon_invweight0[t])
            self._set(row, kinematics, impedance, depth, path.row * inward, v)
            self.tendon_shares[t][row] = inward

    def _set(
        self, row: int, kinematics: Kinematics, impedance: Impedance, depth: Scalar, inwards: Vector, v: Vector
    ) -> None:
        """Away from its limit, a row is all zeros."""
        weight, target = impedance.row(maximum(depth, 0.0), vector([dot(v, inwards)]))
        present = depth > 0.0
        self.D[row], self.aref[row] = [where(present, weight, 0.0)], where(present, target, 0.0)
        self._jacobians[row] = kinematics.to_links(where(present, inwards, 0.0))


class DenseFrictionRows(DenseRows):
    def __init__(self, m: Model) -> None:
        self._dofs = frictionloss_dofs(m, scalar=False)
        self._tendons = np.flatnonzero((m.tendon_frictionloss > 0) & enabled(m, "constraint", "frictionloss")).tolist()
        super().__init__("dense_friction", len(self._dofs) + len(self._tendons), FRICTION, m)

    def _fill(self, kinematics: Kinematics, v: Vector) -> None:
        m = self._model
        sources = [(np.eye(m.nv)[k].astype(object), dof_impedance(m, k), m.dof_frictionloss[k]) for k in self._dofs]
        for t in self._tendons:
            impedance = Impedance.of(m, m.tendon_solref_fri[t], m.tendon_solimp_fri[t], m.tendon_invweight0[t])
            self.tendon_shares[t][len(sources)] = 1.0
            sources.append((tendon_path(kinematics, t).row, impedance, m.tendon_frictionloss[t]))
        for row, (jacobian, impedance, loss) in enumerate(sources):
            set_friction(self, row, impedance, loss, dot(v, jacobian))
            self._jacobians[row] = kinematics.to_links(jacobian)


def _turn(m: Model, q: Vector, joint: int) -> Coordinate:
    """The angle by which a ball joint is turned, the short way round."""
    at, dof = m.jnt_qposadr[joint], m.jnt_dofadr[joint]
    turn, row = rotation_vector(unit_quaternion(q[at : at + 4])), zeros(m.nv)
    angle = norm(turn)
    row[dof : dof + 3] = where(angle < 1e-15, IDENTITY[0], turn * (1.0 / maximum(angle, 1e-15)))
    return Coordinate(angle, row)
