"""Corrects a Newton step for the contacts between two moving links, which do not fit the tree's recursion.

With A the mobility of the pushing edges under the factored tree and W their weights, their forces f solve
(inverse(W) + A) f = -residual. Conjugate gradients, preconditioned by W, do that. Each round costs one pass over
the tree; they need about as many rounds as there are pushing edges.

The vectors have an entry for each edge, and not for each of a contact's three axes. Along the axes a sliding
contact's stiffness is singular, and rounding can make a squared norm negative.
"""

import numpy as np

from phyz_env._physics.articulated import Articulated
from phyz_env._physics.contacts import ContactRows, LinkTables
from phyz_env._physics.spatial import join
from phyz_env._trace.graph import Scalar, Vector
from phyz_env._trace.memory import Table, loop
from phyz_env._trace.ops import maximum, where, zeros

_TOLERANCE = 1e-11  # on a squared norm, relative to its start
_MAX_ROUNDS = 500
_TINY = 1e-30


class Coupling:
    def __init__(self, rows: ContactRows, links: LinkTables, link_count: int) -> None:
        self._rows, self._links, self._link_count = rows, links, link_count
        self._error, self._direction, self._response = (
            Table(f"coupling_{name}", len(rows), rows.law.count, fold=False)
            for name in ("error", "direction", "response")
        )

    def corrected(self, tree: Articulated) -> Vector:
        """The joint accelerations with the rows' forces. The link table must hold `tree.motions`, and loses them."""
        rows = self._rows

        def start(row: Scalar, total: Vector) -> Vector:
            error = self._error[row] = self._along_edges(row, rows.target[row] - rows.relative_motion(row))
            self._direction[row] = zeros(rows.law.count)
            return total + rows.weight[row] * (error @ error)

        (initial,) = rows.each(start, [0.0])
        rounds = where(initial > _TINY, np.uint32(_MAX_ROUNDS), np.uint32(0))
        result = loop(
            0,
            rounds,
            lambda _, values: self._round(tree, values[0], values[1], values[2:]),
            [initial, 0.0, *tree.rates],
            until=lambda values: values[0] <= initial * _TOLERANCE,
        )
        return result[2:]

    def _round(self, tree: Articulated, size: Scalar, momentum: Scalar, rates: Vector) -> Vector:
        rows = self._rows

        def push(row: Scalar) -> Vector:
            direction = self._direction[row] = self._error[row] + self._direction[row] * momentum
            return rows.law.from_edges(direction) * rows.weight[row]

        change, motions = tree.respond(rows.link_forces(push, self._link_count))
        self._links.set_motions(motions, rows.link_keys)

        def measure(row: Scalar, total: Vector) -> Vector:
            direction = self._direction[row]
            response = self._response[row] = direction + self._along_edges(row, rows.relative_motion(row))
            return total + rows.weight[row] * (direction @ response)

        step = size / maximum(rows.each(measure, [0.0])[0], size)  # Only rounding could make it longer than 1.

        def advance(row: Scalar, total: Vector) -> Vector:
            error = self._error[row] = self._error[row] - self._response[row] * step
            return total + rows.weight[row] * (error @ error)

        (left,) = rows.each(advance, [0.0])
        return join(np.array([left, left / size], object), rates + change * step)

    def _along_edges(self, row: Scalar, x: Vector) -> Vector:
        return self._rows.law.along_pushing_edges(self._rows.residual[row], x)
