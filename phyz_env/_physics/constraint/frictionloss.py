"""Friction loss in joints of one degree of freedom, as constraint rows."""

from phyz_env._physics.constraint.cones import FRICTION
from phyz_env._physics.constraint.efc import FixedRows, Row, on_dof
from phyz_env._physics.constraint.impedance import Impedance
from phyz_env._physics.model import HINGE, SLIDE, Model, enabled
from phyz_env._physics.smooth.kinematics import Kinematics
from phyz_env._trace.graph import Scalar, Vector
from phyz_env._trace.ops import vector, zeros


def frictionloss_dofs(m: Model, *, scalar: bool) -> list[int]:
    """The degrees of freedom with friction loss: those of hinges and slides, or else the others."""
    dofs = range(m.nv if enabled(m, "constraint", "frictionloss") else 0)
    rubs = (m.nominal.dof_frictionloss > 0) | m.varies("dof_frictionloss")
    return [k for k in dofs if rubs[k] and (m.jnt_type[m.dof_jntid[k]] in (HINGE, SLIDE)) == scalar]


def dof_impedance(m: Model, dof: int) -> Impedance:
    return Impedance.of(m, m.dof_solref[dof], m.dof_solimp[dof], m.dof_invweight0[dof])


def friction_row(impedance: Impedance, loss: Scalar, rate: Scalar, jacobian: Vector) -> Row:
    weight, aref = impedance.row(0.0, vector([rate]))
    return Row([weight, loss / weight], aref[0], jacobian, impedance.mass)


class FrictionRows(FixedRows):
    """Like limits, these only add to their joints' inertias and forces. They run along the links' axes."""

    def __init__(self, m: Model) -> None:
        self.dofs = frictionloss_dofs(m, scalar=True)
        super().__init__("friction", len(self.dofs), FRICTION, m)

    def rows(self, kinematics: Kinematics, v: Vector) -> list[Row]:
        m, rates = self._model, kinematics.to_links(v)
        return [friction_row(dof_impedance(m, k), m.dof_frictionloss[k], rates[k], on_dof(m, k)) for k in self.dofs]

    def acceleration(self, row: Scalar, rates: Vector) -> Vector:
        return vector([rates[self.dofs[row]]])

    def newton_terms(self) -> tuple[Vector, Vector]:
        inertia, force = zeros(2, self._model.nv)
        for row, dof in enumerate(self.dofs):
            inertia[dof] = self.stiffness(row)[0, 0]
            force[dof] = inertia[dof] * self.aref[row][0] + self.rest_force(row)[0]
        return inertia, force

    def joint_forces(self) -> Vector:
        total = zeros(self._model.nv)
        total[self.dofs] = [self.force(row)[0] for row in range(len(self))]
        return total
