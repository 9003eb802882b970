"""One step of MuJoCo's NoSlip: the friction that stops a contact from slipping, while its normal force stays as it is.

Everything is along the contact's frictional axes. `mobility` gives the change of their residual for a unit of force.
"""

import math

import numpy as np

from phyz_env._physics.spatial import join
from phyz_env._trace.graph import Scalar, Vector
from phyz_env._trace.ops import any_of, clip, dot, maximum, sqrt, sum_of_squares, vector, where, zeros
from phyz_env._trace.variables import loop

_TINY = 1e-30
_IMMOVABLE = 1e-12  # An axis with this share of its contact's mobility has only the rounding of its direction.
_SINGULAR = 1e-10  # MuJoCo's least mobility, and its least determinant or pivot
_ROUNDINGS = 100.0  # that a pivot may be off by
_MOST_STEPS, _NEARLY_ONE = 20, 1.0 + 1e-6


def within_pyramid(mobility: Vector, residual: Vector, force: Vector, bounds: Vector) -> Vector:
    """Takes the axes one after another."""
    after, least = force.copy(), mobility.trace() * _IMMOVABLE
    for k, bound in enumerate(bounds):
        left = residual[k] + dot(mobility[k, :k], (after - force)[:k])
        wanted = force[k] - left / maximum(mobility[k, k], _TINY)
        after[k] = where(mobility[k, k] > least, clip(wanted, -bound, bound), 0.0)
    return after


def within_cone(
    mobility: Vector, residual: Vector, force: Vector, radius: Scalar, scales: Vector, slope: Scalar, epsilon: float
) -> Vector:
    """Takes the axes together, by Newton's method on the multiplier that keeps the force within the radius.

    Where the mobility is singular, MuJoCo drops the friction if that lowers the cost, and otherwise leaves it.
    """
    count, unit, matrix = len(force), slope * slope, mobility.copy()
    for k, scale in enumerate(scales):  # An axis beyond the contact's condim stands apart from the others.
        matrix[k, k] = where(scale > 0.0, maximum(matrix[k, k], scale * scale * _SINGULAR), 1.0 / unit)

    def improve(_: Scalar, values: Vector) -> Vector:
        multiplier = values[0]
        factors = _factor(matrix + np.eye(count) * multiplier)
        trial = force - _solve(*factors, residual + force * multiplier)
        square = sum_of_squares(trial)
        excess = sqrt(square) / radius
        step = (excess - 1.0) * square / maximum(dot(trial, _solve(*factors, trial)), _TINY)
        return join(vector([multiplier + step, excess]), trial / maximum(excess, 1.0))

    after = loop(0, _MOST_STEPS, improve, zeros(2 + count), lambda values: values[1] <= _NEARLY_ONE)[2:]
    pivots = _factor(matrix)[1]
    singular = math.prod(pivots * unit) < _SINGULAR
    if count > 3:
        singular = (singular & (scales[3] <= 0.0)) | any_of(pivot * unit < _SINGULAR for pivot in pivots)
    singular = singular | any_of(pivots[k] < matrix[k, k] * (_ROUNDINGS * epsilon) for k in range(1, count))
    dropping_costs = dot(force, matrix @ force * 0.5 - residual) > _SINGULAR
    return vector(where(singular, where(dropping_costs, force, 0.0), after))


def _factor(matrix: Vector) -> tuple[Vector, Vector]:
    """L and D of L D L.T."""
    lower, pivots = zeros(*matrix.shape), zeros(len(matrix))
    for k in range(len(matrix)):
        column = matrix[k:, k] - vector(dot(row[:k], lower[k, :k] * pivots[:k]) for row in lower[k:])
        pivots[k] = maximum(column[0], _TINY)
        lower[k + 1 :, k] = column[1:] * (1.0 / pivots[k])
    return lower, pivots


def _solve(lower: Vector, pivots: Vector, right: Vector) -> Vector:
    x = right.copy()
    for k in range(len(x)):
        x[k] -= dot(lower[k, :k], x[:k])
    for k in reversed(range(len(x))):
        x[k] = x[k] * (1.0 / pivots[k]) - dot(lower[k + 1 :, k], x[k + 1 :])
    return x
