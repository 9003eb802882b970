"""Finds the least cost along a Newton step, as a share of that step.

Each step balances the inertial forces against its own linear model of the rows' forces. So the slope of the cost
follows from the rows alone, once a first full step has recorded those forces.
"""

from functools import partial

import numpy as np

from phyz_env._physics.constraint.cones import Cone
from phyz_env._physics.constraint.efc import Rows, over_rows
from phyz_env._trace.graph import Scalar, Vector
from phyz_env._trace.ops import dot, maximum, sum_of_squares, vector, where
from phyz_env._trace.variables import loop

_MAX_TRIALS = 20
_TOLERANCE = 0.01  # on the slope, relative to its start. The solver's own test of convergence does not depend on it.
_LONGEST_ON_CONES = 4.0  # A sliding contact's model is too stiff across its slip, so steps fall short.
_TINY = 1e-30


def search_line(kinds: list[Rows], first: Scalar) -> None:
    """Moves the residuals, and the forces that they are modelled to have. A `first` step stays whole."""
    start, rise, held = over_rows(kinds, partial(_add_ends, first), [0.0] * 3)
    descent = held - start
    longest = _LONGEST_ON_CONES if any(rows and isinstance(rows.law, Cone) for rows in kinds) else 1.0

    def try_share(_: Scalar, values: Vector) -> list[Scalar]:
        """Newton's method on the slope, which halves the bracket instead of leaving it."""
        share, low, high = values[:3]
        pushed, curvature = over_rows(kinds, partial(_add_trial, share), [0.0, 0.0])
        slope = start + rise * share - pushed
        done = (abs(slope) <= descent * _TOLERANCE) | ((slope < 0.0) & (share >= longest))
        low, high = where(slope > 0.0, low, share), where(slope > 0.0, share, high)
        guess = share - slope / maximum(maximum(rise, 0.0) + curvature, _TINY)
        guess = where((low < guess) & (guess < high), guess, (low + high) * 0.5)
        return [where(done, share, guess), low, high, done]

    trials = where(first | (descent <= 0.0), np.uint32(0), np.uint32(_MAX_TRIALS))
    share = loop(0, trials, try_share, [1.0, 0.0, longest, np.False_], until=lambda values: values[3])[0]
    over_rows(kinds, partial(_settle, first, share), [])


def _ends(first: Scalar, rows: Rows, row: Scalar) -> tuple[Vector, Vector, Vector, Vector]:
    """A row's residual before and after the step, and the forces that balanced the inertial ones there."""
    old, new = rows.previous_jar[row], rows.jar[row]
    return old, new, where(first, 0.0, rows.modelled_force[row]), rows.law.modelled_force(rows.D[row], old, new)


def _add_ends(first: Scalar, rows: Rows, row: Scalar, totals: Vector) -> Vector:
    """Along the step: the inertial force at its start, what that rises by, and the row's true force at its start."""
    old, new, old_force, new_force = _ends(first, rows, row)
    forces = (old_force, new_force - old_force, rows.law.force(rows.D[row], old))
    return totals + vector(dot(new - old, force) for force in forces)


def _add_trial(share: Scalar, rows: Rows, row: Scalar, totals: Vector) -> Vector:
    """Along the step: the row's force and its stiffness."""
    weights, old = rows.D[row], rows.previous_jar[row]
    change = rows.jar[row] - old
    residual = old + change * share
    stiffness = weights[0] * sum_of_squares(rows.law.factor(weights, residual, change))
    return totals + vector([dot(change, rows.law.force(weights, residual)), stiffness])


def _settle(first: Scalar, share: Scalar, rows: Rows, row: Scalar, values: Vector) -> Vector:
    old, new, old_force, new_force = _ends(first, rows, row)
    rows.jar[row] = old + (new - old) * share
    rows.modelled_force[row] = old_force * (1.0 - share) + new_force * share
    return values
