"""The stages of Newton's method on MuJoCo's constraint problem. forward.wgsl holds the loop around them.

A step solves exactly for a linear model of the rows' forces at the current residuals. If that model still holds
afterwards, as it does when the same edges push, that is the minimum.
"""

from functools import partial

import numpy as np

from phyz_env._physics.collision.driver import Collision
from phyz_env._physics.constraint.cg import Coupling
from phyz_env._physics.constraint.contact import ContactRows, LinkTables
from phyz_env._physics.constraint.dense import DenseFrictionRows, DenseLimitRows, DenseRows, EqualityRows, force_along
from phyz_env._physics.constraint.efc import Rows, over_rows
from phyz_env._physics.constraint.frictionloss import FrictionRows
from phyz_env._physics.constraint.limit import Limit, LimitRows, of_limit
from phyz_env._physics.constraint.linesearch import search_line
from phyz_env._physics.smooth.articulated import Articulated
from phyz_env._physics.smooth.kinematics import Kinematics
from phyz_env._trace.graph import U32, Scalar, Vector
from phyz_env._trace.ops import vector, where
from phyz_env._trace.variables import Variables, variable, when

# A row whose residual is zero to within rounding would otherwise switch on and off for ever.
_SLACK = 4e-6
# A stiff row turns even that much into a force that matters. So one more step is taken to reach this share of it.
_POLISH = 0.003
# All the friction of a cone can hide in the slack. While that is wrong, up to so many such steps are taken in a row.
_POLISH_STEPS = 8


class Solver:
    def __init__(self, collision: Collision) -> None:
        skeleton = collision.skeleton
        self._contact_index = collision.contact_index
        self._link_count = len(skeleton.links)
        self.links = LinkTables(collision.pairs, collision.contact_index)
        self._limits = LimitRows(skeleton.model)
        self._ground = ContactRows(collision, self.links, grounded=True)
        self._coupled = ContactRows(collision, self.links, grounded=False)
        self._friction = FrictionRows(skeleton.model)
        self._equalities = EqualityRows(skeleton.model)
        self._dense_limits = DenseLimitRows(skeleton.model)
        dense = (self._equalities, self._dense_limits, DenseFrictionRows(skeleton.model))
        self._dense: list[DenseRows] = [rows for rows in dense if rows]
        self._coupling = Coupling(self._coupled, self._dense, self.links, self._link_count)
        self.contacts = [rows for rows in (self._ground, self._coupled) if rows]
        self._rows: list[Rows] = [self._limits, self._friction, *self._dense, *self.contacts]
        # Full steps nearly always converge within a few, unless the law is curved. They can cycle.
        self.full_steps = 1 if any(rows and rows.law.curved for rows in self._rows) else 6
        self._polishing = variable("polishing", U32)
        self._qacc_link = Variables("joint_acceleration", skeleton.model.nv)  # along the links' axes

    def prepare(self, kinematics: Kinematics, v: Vector) -> None:
        """Turns the limits, and the contacts that collide.wgsl found, into rows."""
        self.links.set_poses(kinematics.afresh())
        self.links.set_motions(kinematics.motions(kinematics.to_links(v)), self.links.slots)
        first, last = self._contact_index.coupled_range()
        if self._ground:
            self._ground.prepare(np.uint32(0), first)
        if self._coupled:
            self._coupled.prepare(first, last - first)
        self._limits.prepare(kinematics, v)
        self._polishing.store(np.uint32(0))
        self._friction.prepare(kinematics, v)
        for rows in self._dense:
            rows.prepare(kinematics, v)

    def forget_contacts(self) -> None:
        for rows in self.contacts:
            rows.count.store(np.uint32(0))

    def newton_step(self, kinematics: Kinematics, inertias: list[Vector], armature: Vector, forces: Vector) -> None:
        def hessian(link: int, inertia: Vector, force: Vector) -> tuple[Vector, Vector]:
            if link not in self._contact_index.ground_links:
                return inertia, force
            return self._ground.stiffen(*self._contact_index.ground_range(link), inertia, force)

        for inertia, force in (self._limits.newton_terms(), self._friction.newton_terms()):
            armature, forces = armature + inertia, forces + force
        for rows in self._dense:
            forces = forces + rows.joint_forces(rows.rest_force)
        self._ground.sum_contact_hessians()
        tree = Articulated(kinematics, inertias, armature, forces, hessian)
        self.links.set_motions(tree.motions, self.links.slots)

        def couple() -> Vector:
            rates = self._coupling.corrected(tree)
            self.links.set_motions(kinematics.motions(rates), self.links.slots)
            return rates

        self._qacc_link.set(when(self._coupling.needed(), couple, tree.rates))

    def active_set_changed(self) -> Scalar:
        """Moves the residuals to the latest step, and tells whether another is needed."""
        rates = self._qacc_link.get()

        def update(rows: Rows, row: Scalar, switched: Vector) -> Vector:
            target = rows.aref[row]
            old = rows.previous_jar[row] = rows.jar[row]
            new = rows.jar[row] = rows.acceleration(row, rates) - target
            slack = (sum(abs(target)) + 1.0) * _SLACK
            wrong = partial(rows.law.switches, rows.D[row], old, new)
            rough = switched[1] | wrong(slack * _POLISH) if rows.stiff else switched[1]
            slipping = switched[2] | rows.law.misses_friction(rows.D[row], old, new, slack)
            return vector([switched[0] | wrong(slack), rough, slipping])

        wrong, rough, slipping = over_rows(self._rows, update, [np.False_] * 3)
        if not any(rows.stiff for rows in self._rows):
            return wrong
        polished = self._polishing.load()
        self._polishing.store(where(wrong, np.uint32(0), polished + np.uint32(1)))
        return wrong | (rough & (polished < where(slipping, np.uint32(_POLISH_STEPS), np.uint32(1))))

    def linesearch(self, first: Scalar) -> None:
        """Takes the residuals to the least cost along the latest step, which rules out cycles."""
        search_line(self._rows, first)

    def qacc_link(self) -> Vector:
        return self._qacc_link.get()

    def equality_forces(self, equality: int) -> list[Scalar]:
        return [self._equalities.force(row)[0] for row in self._equalities.ranges[equality]]

    def qfrc_constraint(self, kinematics: Kinematics) -> Vector:
        total = self._limits.joint_forces() + self._friction.joint_forces()
        for dense in self._dense:
            total = total + dense.joint_forces(dense.force)
        for rows in self.contacts:
            total = total + kinematics.joint_forces(rows.link_forces(rows.force, self._link_count))
        return kinematics.from_links(total)

    def capstan_tensions(self, tendon: int) -> list[Scalar]:
        return []  # A model with capstan friction takes the team engine.

    def limit_forces(self, limit: Limit) -> list[Scalar]:
        kinds = self._limits, self._dense_limits
        return [rows.force(k)[0] for rows in kinds for k in of_limit(limit, rows.owners, range(len(rows)))]

    def tendon_force(self, tendon: int) -> Scalar:
        return sum((force_along(tendon, rows.latest, rows.forces()) for rows in self._dense), 0.0)
