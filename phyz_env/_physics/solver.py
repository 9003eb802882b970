"""The stages of Newton's method on MuJoCo's constraint problem. dynamics.wgsl holds the loop around them.

A step solves exactly for the rows that push at the current residuals. If the same rows push afterwards, that is
the minimum.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from phyz_env._physics.articulated import Articulated
from phyz_env._physics.collision import Collision
from phyz_env._physics.contacts import ContactRows, LinkTables
from phyz_env._physics.coupling import Coupling
from phyz_env._physics.kinematics import Kinematics
from phyz_env._physics.limits import LimitRows
from phyz_env._physics.rows import Rows
from phyz_env._trace.graph import Scalar, Vector
from phyz_env._trace.memory import Variables, loop, when
from phyz_env._trace.ops import dot, vector, where

# A row whose residual is zero to within rounding would otherwise switch on and off for ever.
_SLACK = 4e-6
_BISECTIONS = 20


class Solver:
    def __init__(self, collision: Collision) -> None:
        skeleton = collision.skeleton
        self._tally = collision.tally
        self._link_count = len(skeleton.links)
        self.links = LinkTables(collision.pairs, collision.tally)
        self._limits = LimitRows(skeleton)
        self._ground = ContactRows(collision, self.links, grounded=True)
        self._coupled = ContactRows(collision, self.links, grounded=False)
        self._coupling = Coupling(self._coupled, self.links, self._link_count)
        self.contact_rows = [rows for rows in (self._ground, self._coupled) if rows]
        self._rows: list[Rows] = [self._limits, *self.contact_rows]
        self.rates = Variables("joint_acceleration", skeleton.model.nv)  # along the links' axes

    def prepare(self, kinematics: Kinematics, v: Vector) -> None:
        """Turns the limits, and the contacts that collide.wgsl found, into rows."""
        self.links.set_poses(kinematics.afresh())
        self.links.set_motions(kinematics.motions(kinematics.to_links(v)), self.links.slots)
        first, last = self._tally.coupled_range()
        if self._ground:
            self._ground.prepare(np.uint32(0), first)
        if self._coupled:
            self._coupled.prepare(first, last - first)
        self._limits.prepare(kinematics.q, v)

    def forget_contacts(self) -> None:
        for rows in self.contact_rows:
            rows.count.store(np.uint32(0))

    def newton_step(self, kinematics: Kinematics, inertias: list[Vector], armature: Vector, forces: Vector) -> None:
        def support(link: int, inertia: Vector, force: Vector) -> tuple[Vector, Vector]:
            if link not in self._tally.ground_links:
                return inertia, force
            return self._ground.stiffen(*self._tally.ground_range(link), inertia, force)

        limit_inertia, limit_force = self._limits.newton_terms()
        tree = Articulated(kinematics, inertias, armature + limit_inertia, forces + limit_force, support)
        self.links.set_motions(tree.motions, self.links.slots)

        def couple() -> Vector:
            rates = self._coupling.corrected(tree)
            self.links.set_motions(kinematics.motions(rates), self.links.slots)
            return rates

        self.rates.set(when(self._coupled.count.load() > 0, couple, tree.rates) if self._coupled else tree.rates)

    def rows_switch(self) -> Scalar:
        """Moves the residuals to the latest step, and tells whether that changes which rows push."""
        rates = self.rates.get()

        def update(rows: Rows, row: Scalar, switched: Vector) -> Vector:
            target = rows.target[row]
            old = rows.previous[row] = rows.residual[row]
            new = rows.residual[row] = rows.acceleration(row, rates) - target
            return vector([switched[0] | rows.law.switches(old, new, (sum(abs(target)) + 1.0) * _SLACK)])

        return self._over_rows(update, [np.False_])[0]

    def shorten_step(self, first: Scalar) -> None:
        """Takes the residuals back to the least cost along the latest step, which rules out cycles.

        Each step balances the inertial forces against its own linear model of the rows' forces. So the slope of
        the cost follows from the rows alone, once a `first` full step has recorded those forces.
        """

        def blend(rows: Rows, row: Scalar, share: Scalar) -> tuple[Vector, Vector, Vector]:
            old, new, old_force = rows.previous[row], rows.residual[row], where(first, 0.0, rows.modelled_force[row])
            new_force = -(rows.law.stiffness(rows.weight[row][0], old) @ new)
            return new - old, old + (new - old) * share, old_force * (1.0 - share) + new_force * share

        def slope(share: Scalar, rows: Rows, row: Scalar, total: Vector) -> Vector:
            change, residual, modelled = blend(rows, row, share)
            return vector([total[0] + dot(change, modelled - rows.law.force(rows.weight[row][0], residual))])

        def bisect(_: Scalar, bounds: Vector) -> list[Scalar]:
            middle = (bounds[0] + bounds[1]) * 0.5
            rising = self._over_rows(partial(slope, middle), [0.0])[0] > 0.0
            return [where(rising, bounds[0], middle), where(rising, middle, bounds[1])]

        share = loop(0, where(first, np.uint32(0), np.uint32(_BISECTIONS)), bisect, [0.0, 1.0])[1]

        def settle(rows: Rows, row: Scalar, values: Vector) -> Vector:
            _, rows.residual[row], rows.modelled_force[row] = blend(rows, row, share)
            return values

        self._over_rows(settle, [])

    def joint_forces(self, kinematics: Kinematics) -> Vector:
        """MuJoCo's qfrc_constraint."""
        total = self._limits.joint_forces()
        for rows in self.contact_rows:
            total = total + kinematics.joint_forces(rows.link_forces(rows.force, self._link_count))
        return kinematics.from_links(total)

    def _over_rows(self, body: Callable[[Rows, Scalar, Vector], Vector], initial: list[Scalar]) -> Vector:
        values = vector(initial)
        for rows in self._rows:
            values = rows.each(partial(body, rows), values)
        return values
