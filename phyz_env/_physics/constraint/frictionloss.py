"""Friction loss in joints of one degree of freedom, as constraint rows."""

from phyz_env._physics.constraint.cones import FRICTION
from phyz_env._physics.constraint.efc import Rows
from phyz_env._physics.constraint.impedance import Impedance
from phyz_env._physics.model import HINGE, SLIDE, Model, enabled
from phyz_env._physics.smooth.tree import Skeleton
from phyz_env._trace.graph import Scalar, Vector
from phyz_env._trace.ops import equal, vector, where, zeros


def frictionloss_dofs(m: Model, *, scalar: bool) -> list[int]:
    """The degrees of freedom with friction loss: those of hinges and slides, or else the others."""
    dofs = range(m.nv if enabled(m, "constraint", "frictionloss") else 0)
    rubs = (m.nominal.dof_frictionloss > 0) | m.varies("dof_frictionloss")
    return [k for k in dofs if rubs[k] and (m.jnt_type[m.dof_jntid[k]] in (HINGE, SLIDE)) == scalar]


def dof_impedance(m: Model, dof: int) -> Impedance:
    return Impedance.of(m, m.dof_solref[dof], m.dof_solimp[dof], m.dof_invweight0[dof])


def set_friction(rows: Rows, row: int, impedance: Impedance, loss: Scalar, rate: Scalar) -> None:
    """With no residual to go by, it guesses that the rate stays as it is."""
    weight, target = impedance.row(0.0, vector([rate]))
    rows.D[row], rows.aref[row] = [weight, loss / weight], target
    rows.jar[row] = where(equal(rows.jar[row][0], 0.0), -target, rows.jar[row])


class FrictionRows(Rows):
    """Like limits, these only add to their joints' inertias and forces. They run along the links' axes."""

    def __init__(self, skeleton: Skeleton) -> None:
        self._model = skeleton.model
        self._dofs = frictionloss_dofs(self._model, scalar=True)
        super().__init__("friction", len(self._dofs), FRICTION)

    def prepare(self, rates: Vector) -> None:
        for row, dof in enumerate(self._dofs):
            set_friction(self, row, dof_impedance(self._model, dof), self._model.dof_frictionloss[dof], rates[dof])

    def acceleration(self, row: Scalar, rates: Vector) -> Vector:
        return vector([rates[self._dofs[row]]])

    def newton_terms(self) -> tuple[Vector, Vector]:
        inertia, force = zeros(2, self._model.nv)
        for row, dof in enumerate(self._dofs):
            inertia[dof] = self.stiffness(row)[0, 0]
            force[dof] = inertia[dof] * self.aref[row][0] + self.rest_force(row)[0]
        return inertia, force

    def joint_forces(self) -> Vector:
        total = zeros(self._model.nv)
        total[self._dofs] = [self.force(row)[0] for row in range(len(self))]
        return total
