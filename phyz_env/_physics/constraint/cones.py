"""The laws that turn a row's residual, its acceleration less its target, into its force."""

from abc import ABC, abstractmethod

import numpy as np

from phyz_env._physics.spatial import join
from phyz_env._trace.graph import Scalar, Vector
from phyz_env._trace.ops import any_of, clip, dot, inverse_sqrt, maximum, sqrt, sum_of_squares, vector, where, zeros

_TINY = 1e-30
_FRICTION_SHARE = 0.02


class Law(ABC):
    """Near a residual r, the force at x is `rest_force(r) - stiffness(r) @ x`.

    The stiffness is `weights[0] * F.T @ F`, for a matrix F with `count` rows. Further weights are the law's own.
    """

    width: int  # of a residual
    count: int
    weight_count = 1
    curved = False  # Whether full Newton steps often cycle, as they do between sliding one way and the other.

    @abstractmethod
    def stiffness(self, weights: Vector, residual: Vector) -> Vector: ...

    @abstractmethod
    def factor(self, weights: Vector, residual: Vector, x: Vector) -> Vector:
        """F @ x."""

    @abstractmethod
    def spread(self, weights: Vector, residual: Vector, amounts: Vector) -> Vector:
        """F.T @ amounts, for amounts that `factor` could give."""

    @abstractmethod
    def switches(self, weights: Vector, old: Vector, new: Vector, slack: Scalar) -> Scalar:
        """Whether the linear model at `old` is wrong for `new`, by more than `slack` of residual."""

    def misses_friction(self, weights: Vector, old: Vector, new: Vector, slack: Scalar) -> Scalar:
        """Whether a contact pushes by more than `slack`, and that model is wrong by a fair share of its friction."""
        return np.False_

    def first_guess(self, target: Vector) -> Vector:
        """The residual to start a new row from: that of no acceleration."""
        return -target

    def rest_force(self, weights: Vector, residual: Vector) -> Vector:
        return zeros(self.width)

    def modelled_force(self, weights: Vector, residual: Vector, x: Vector) -> Vector:
        return self.rest_force(weights, residual) - self.stiffness(weights, residual) @ x

    def force(self, weights: Vector, residual: Vector) -> Vector:
        return self.modelled_force(weights, residual, residual)


class Pyramid(Law):
    """Pushes along each edge on which the residual is not positive, in proportion to it.

    With one axis, that is the only edge. The edges of torsion, and those of rolling, have a weight of their own,
    which is the first weight or 0.
    """

    def __init__(self, width: int) -> None:
        axes = np.eye(width).astype(object)
        sides = [(k, sign) for k in range(1, width) for sign in (1.0, -1.0)] or [(0, 0.0)]
        self._edges = vector(axes[0] + axes[k] * sign for k, sign in sides)
        self._groups = [(0, 0, 0, 1, 2, 2)[k] for k, _ in sides]
        self.width, self.count, self.weight_count = width, len(sides), self._groups[-1] + 1

    def stiffness(self, weights: Vector, residual: Vector) -> Vector:
        total = zeros(self.width, self.width)
        for edge, group in zip(self._edges, self._groups, strict=True):
            total = total + edge[:, None] * edge * where(edge @ residual <= 0.0, weights[group], 0.0)
        return total

    def factor(self, weights: Vector, residual: Vector, x: Vector) -> Vector:
        return vector(
            where((edge @ residual <= 0.0) & (group == 0 or weights[group] > 0.0), edge @ x, 0.0)
            for edge, group in zip(self._edges, self._groups, strict=True)
        )

    def spread(self, weights: Vector, residual: Vector, amounts: Vector) -> Vector:
        return amounts @ self._edges

    def switches(self, weights: Vector, old: Vector, new: Vector, slack: Scalar) -> Scalar:
        return any_of(where(edge @ old <= 0.0, edge @ new, -(edge @ new)) > slack for edge in self._edges)

    def friction_bounds(self, weights: Vector, residual: Vector, x: Vector) -> Vector:
        """For each frictional axis, what its two edges push with, in the linear model at `residual`."""
        pushes = self.factor(weights, residual, x) * -weights[0]
        return vector(maximum(pushes[::2] + pushes[1::2], 0.0))


class Cone(Law):
    """An elliptic cone, whose axes are scaled so that it is round. The second weight is its slope.

    A contact sticks, with the whole stiffness; or separates, with none; or slides in the direction of its residual.
    """

    weight_count = 2
    curved = True

    def __init__(self, width: int) -> None:
        self.width = self.count = width

    def first_guess(self, target: Vector) -> Vector:
        """That it sticks. From a wrong direction of slip, Newton's method can take dozens of steps."""
        return join(vector([-1.0]), zeros(self.width - 1))

    def stiffness(self, weights: Vector, residual: Vector) -> Vector:
        first, direction, across, along = self._parts(weights[1], residual)
        total = np.outer(first * weights[0], first)
        total[1:, 1:] += np.diag([across * weights[0]] * len(direction))
        total[1:, 1:] -= np.outer(direction * (along * weights[0]), direction)
        return total

    def factor(self, weights: Vector, residual: Vector, x: Vector) -> Vector:
        first = self._parts(weights[1], residual)[0]
        return join(vector([dot(first, x)]), self._sideways(weights[1], residual, x[1:]))

    def spread(self, weights: Vector, residual: Vector, amounts: Vector) -> Vector:
        first = self._parts(weights[1], residual)[0]
        return first * amounts[0] + join(zeros(1), self._sideways(weights[1], residual, amounts[1:]))

    def modelled_force(self, weights: Vector, residual: Vector, x: Vector) -> Vector:
        return self.spread(weights, residual, self.factor(weights, residual, x)) * -weights[0]

    def force(self, weights: Vector, residual: Vector) -> Vector:
        slope, (slip, direction, sticks) = weights[1], self._slip(weights[1], residual)
        push = maximum(slope * slip - residual[0], 0.0) / (1.0 + slope * slope)
        return where(sticks, -residual, join(vector([push]), direction * (-slope * push))) * weights[0]

    def switches(self, weights: Vector, old: Vector, new: Vector, slack: Scalar) -> Scalar:
        _, errors = self._force_and_errors(weights[1], old, new)
        return any_of(abs(error) > slack for error in errors)

    def misses_friction(self, weights: Vector, old: Vector, new: Vector, slack: Scalar) -> Scalar:
        force, errors = self._force_and_errors(weights[1], old, new)
        allowed = force[0] * weights[1] * _FRICTION_SHARE
        return (force[0] > slack) & any_of(abs(error) > allowed for error in errors[1:])

    def friction_bounds(self, weights: Vector, residual: Vector, x: Vector) -> Vector:
        """One for all the frictional axes together, in the linear model at `residual`."""
        return vector(maximum(self.modelled_force(weights, residual, x)[:1] * weights[1], 0.0))

    def _force_and_errors(self, slope: Scalar, old: Vector, new: Vector) -> tuple[Vector, Vector]:
        """At a weight of 1: the force at `new`, and what the linear model at `old` lacks of it."""
        unit = vector([1.0, slope])
        force = self.force(unit, new)
        return force, force - self.modelled_force(unit, old, new)

    def _slip(self, slope: Scalar, residual: Vector) -> tuple[Scalar, Vector, Scalar]:
        """The size and the direction of the residual's frictional part, and whether the contact sticks."""
        square = sum_of_squares(residual[1:])
        inverse = inverse_sqrt(maximum(square, _TINY))
        slip = square * inverse
        return slip, residual[1:] * inverse, slope * residual[0] + slip <= 0.0

    def _parts(self, slope: Scalar, residual: Vector) -> tuple[Vector, Vector, Scalar, Scalar]:
        """F's first row; the direction of slip; the stiffness of the other axes; and what of it the slip lacks."""
        slip, direction, sticks = self._slip(slope, residual)
        overlap, scale = slope * slip - residual[0], inverse_sqrt(1.0 + slope * slope)
        sliding = where(overlap > 0.0, scale, 0.0)
        turning = clip(overlap * slope * (scale * scale) / maximum(slip, _TINY), 0.0, 1.0)
        first = join(vector([where(sticks, 1.0, sliding)]), direction * where(sticks, 0.0, -slope * sliding))
        return first, direction, where(sticks, 1.0, turning), where(sticks, 0.0, turning)

    def _sideways(self, slope: Scalar, residual: Vector, x: Vector) -> Vector:
        _, direction, across, along = self._parts(slope, residual)
        return (x - direction * where(along > 0.0, dot(direction, x), 0.0)) * sqrt(across)


class Equal(Law):
    """Pushes and pulls."""

    width = count = 1

    def stiffness(self, weights: Vector, residual: Vector) -> Vector:
        return weights.reshape(1, 1)

    def factor(self, weights: Vector, residual: Vector, x: Vector) -> Vector:
        return x

    def spread(self, weights: Vector, residual: Vector, amounts: Vector) -> Vector:
        return amounts

    def switches(self, weights: Vector, old: Vector, new: Vector, slack: Scalar) -> Scalar:
        return np.False_


class Friction(Law):
    """Pushes and pulls, until the residual reaches the second weight. Past that the force stays the same."""

    width = count = 1
    weight_count = 2
    curved = True

    def stiffness(self, weights: Vector, residual: Vector) -> Vector:
        return self.factor(weights, residual, weights[:1]).reshape(1, 1)

    def factor(self, weights: Vector, residual: Vector, x: Vector) -> Vector:
        return where(abs(residual[0]) < weights[1], x, 0.0)

    def spread(self, weights: Vector, residual: Vector, amounts: Vector) -> Vector:
        return amounts

    def rest_force(self, weights: Vector, residual: Vector) -> Vector:
        return where(abs(residual[0]) < weights[1], 0.0, self.force(weights, residual))

    def force(self, weights: Vector, residual: Vector) -> Vector:
        return clip(residual, -weights[1], weights[1]) * -weights[0]

    def switches(self, weights: Vector, old: Vector, new: Vector, slack: Scalar) -> Scalar:
        before, after = (clip(x[0], -weights[1], weights[1]) for x in (old, new))
        return abs(where(abs(old[0]) < weights[1], new[0], before) - after) > slack


ONE_SIDED, EQUAL, FRICTION = Pyramid(1), Equal(), Friction()
