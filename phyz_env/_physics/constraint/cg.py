"""Corrects a Newton step for the rows that do not fit the tree's recursion: dense ones, and body-body contacts.

Their stiffness is F.T W F, with F from their laws and W diagonal. With A the mobility along F under the factored
tree, their forces f solve (inverse(W) + A) f = -F residual. Conjugate gradients, preconditioned by W, do that. Each
round costs one pass over the tree; they need about as many rounds as there are pushing edges.

The vectors have an entry for each row of F, and not for each of a contact's axes. Along the axes a sliding
contact's stiffness is singular, and rounding can make a squared norm negative.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from phyz_env._physics.constraint.contact import ContactRows, LinkTables
from phyz_env._physics.constraint.dense import DenseRows
from phyz_env._physics.constraint.efc import Rows
from phyz_env._physics.smooth.articulated import Articulated
from phyz_env._physics.spatial import join
from phyz_env._trace.graph import Scalar, Vector
from phyz_env._trace.ops import any_of, maximum, vector, where, zeros
from phyz_env._trace.variables import Table, loop

# On the error's squared norm under W, which bounds that of the accelerations under the mass matrix. It is relative to
# the work that the forces have done, and not to the first error, since that grows with the stiffness.
_TOLERANCE = 1e-11
_MAX_ROUNDS = 500
_TINY = 1e-30


class _Vectors:
    """The part of the iteration that belongs to one kind of rows."""

    def __init__(self, rows: Rows) -> None:
        self.rows = rows
        self._error, self._direction, self._response = (
            Table(f"{rows.name}_{name}", len(rows), rows.law.count, fold=False)
            for name in ("error", "direction", "response")
        )

    def start(self, row: Scalar, rates: Vector) -> Scalar:
        error = self._error[row] = self._factored(row, self.rows.aref[row] - self.rows.acceleration(row, rates))
        self._direction[row] = zeros(self.rows.law.count)
        return self._product(row, error, error)

    def push(self, momentum: Scalar, row: Scalar) -> Vector:
        rows = self.rows
        direction = self._direction[row] = self._error[row] + self._direction[row] * momentum
        weights = rows.D[row]
        return rows.law.spread(weights, rows.jar[row], direction) * weights[0]

    def measure(self, row: Scalar, change: Vector) -> Scalar:
        direction = self._direction[row]
        response = self._response[row] = direction + self._factored(row, self.rows.acceleration(row, change))
        return self._product(row, direction, response)

    def advance(self, row: Scalar, step: Scalar) -> Scalar:
        error = self._error[row] = self._error[row] - self._response[row] * step
        return self._product(row, error, error)

    def _factored(self, row: Scalar, x: Vector) -> Vector:
        return self.rows.law.factor(self.rows.D[row], self.rows.jar[row], x)

    def _product(self, row: Scalar, a: Vector, b: Vector) -> Scalar:
        return self.rows.D[row][0] * (a @ b)


class Coupling:
    def __init__(self, contacts: ContactRows, dense: list[DenseRows], links: LinkTables, link_count: int) -> None:
        self._contacts, self._dense, self._links, self._link_count = contacts, dense, links, link_count
        self._vectors = {rows: _Vectors(rows) for rows in (*dense, contacts) if rows}

    def needed(self) -> Scalar:
        stiff = any_of(rows.stiffness(row)[0, 0] > 0.0 for rows in self._dense for row in range(len(rows)))
        return stiff | (self._contacts.count.load() > 0) if self._contacts else stiff

    def corrected(self, tree: Articulated) -> Vector:
        """The joint accelerations with the rows' forces. The link table must hold `tree.motions`, and loses them."""
        initial = self._sum(_Vectors.start, tree.rates)
        rounds = where(initial > _TINY, np.uint32(_MAX_ROUNDS), np.uint32(0))
        result = loop(
            0,
            rounds,
            lambda _, values: self._round(tree, values[0], values[1], values[2], values[3:]),
            [initial, 0.0, 0.0, *tree.rates],
            until=lambda values: values[0] <= values[2] * _TOLERANCE,
        )
        return result[3:]

    def _round(self, tree: Articulated, size: Scalar, momentum: Scalar, work: Scalar, rates: Vector) -> Vector:
        contacts, pushes = self._contacts, {rows: partial(part.push, momentum) for rows, part in self._vectors.items()}
        on_links = contacts.link_forces(pushes[contacts], self._link_count) if contacts else zeros(self._link_count, 6)
        at_joints = sum((rows.joint_forces(pushes[rows]) for rows in self._dense), zeros(len(rates)))
        change, motions = tree.respond(list(on_links), at_joints)
        self._links.set_motions(motions, contacts.link_keys)
        step = size / maximum(self._sum(_Vectors.measure, change), size)  # Only rounding could make it longer than 1.
        left = self._sum(_Vectors.advance, step)
        return join(np.array([left, left / size, work + size * step], object), rates + change * step)

    def _sum(self, term: Callable[[_Vectors, Scalar, Scalar], Scalar], argument: Scalar) -> Scalar:
        def add(part: _Vectors, row: Scalar, total: Vector) -> Vector:
            return vector([total[0] + term(part, row, argument)])

        total = zeros(1)
        for part in self._vectors.values():
            total = part.rows.each(partial(add, part), total)
        return total[0]
