"""The way of a tendon from one site to the next: straight, round a sphere or a cylinder, or through one.

A wrap is solved in the plane across the geom's axis, with x towards the first site. A sphere's axis is taken to be
normal to both sites. Along a cylinder's axis the tendon climbs evenly, as a helix does.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

from phyz_env._physics.spatial import IDENTITY, cross
from phyz_env._trace.graph import Scalar, Vector
from phyz_env._trace.ops import arctan2, dot, inverse_sqrt, maximum, norm, sqrt, sum_of_squares, vector, where

_SHORTEST = 1e-15  # A shorter span points along x, as in MuJoCo.
_TINY = 1e-30
_IN_LINE = 1e-6  # the sine below which two sites and a sphere's centre give no plane
_NEWTON_STEPS = 4  # They reach 2e-9 of the radius, for sites from 1.0001 to 100 radii away.


class Span(NamedTuple):
    """The directions are those at the first site and at the second."""

    length: Scalar
    leaving: Vector
    arriving: Vector
    turn: Scalar = 0.0  # the angle through which it bends
    first_share: Scalar = 1.0  # of the length, up to the middle of that bend


class _Plane(NamedTuple):
    """The first site is at (first, 0). `tangents` are the lengths from each site to where it touches the circle."""

    radius: Scalar
    first: Scalar
    second: Vector
    side: Vector
    tangents: Vector

    @property
    def is_hidden(self) -> Scalar:
        """Whether the circle hides one site from the other."""
        return self.first * self.second[0] < self.radius * self.radius - self.tangents[0] * self.tangents[1]


def straight(start: Vector, end: Vector) -> Span:
    length = norm(end - start)
    direction = where(length < _SHORTEST, IDENTITY[0], (end - start) * (1.0 / maximum(length, _SHORTEST)))
    return Span(length, direction, direction)


def angle_between(first: Vector, second: Vector) -> Scalar:
    """Of two unit vectors."""
    return 2.0 * arctan2(norm(first - second), norm(first + second))


def sphere_axis(start: Vector, end: Vector) -> Vector:
    """Where the sites are in line with the centre, any plane would do. This takes MuJoCo's."""
    normal, (x, y, z) = cross(start, end), abs(start)
    along_y, along_z = (y > x) & (y > z), (z > x) & (z > y)
    other = vector([where(along_y | along_z, 1.0, 0.0), where(along_y, 0.0, 1.0), where(along_z, 0.0, 1.0)])
    in_line = sum_of_squares(normal) < sum_of_squares(start) * sum_of_squares(end) * _IN_LINE**2
    return _unit(where(in_line, cross(start, other), normal))


def wrapped(start: Vector, end: Vector, side: Vector, axis: Vector, radius: Scalar, inside: Scalar) -> Span:
    """Points are measured from the geom's centre. A `side` of zero leaves the tendon the shorter way.

    With `inside`, the tendon must pass through the geom, as through a ring.
    """
    across = start - axis * dot(start, axis)
    x_axis = _unit(across)
    axes = vector([x_axis, cross(axis, x_axis)])
    first, second = dot(across, x_axis), axes @ end
    clearances = vector([first * first, sum_of_squares(second)]) - radius * radius
    plane = _Plane(radius, first, second, axes @ side, sqrt(maximum(clearances, _TINY)))
    touches, flat = _either(inside, lambda: _through(plane), lambda: _round(plane))

    climb = dot(end - start, axis)
    length = sqrt(maximum(flat.length * flat.length + climb * climb, _TINY))
    level, rise = flat.length / length, axis * (climb / length)
    leaving, arriving = (direction * level @ axes + rise for direction in (flat.leaving, flat.arriving))
    turn = where(inside, angle_between(leaving, arriving), flat.turn * level)
    span = Span(length, leaving, arriving, turn, flat.first_share)
    return _chosen(touches & (clearances[0] > 0.0) & (clearances[1] > 0.0), span, straight(start, end))


def _round(plane: _Plane) -> tuple[Scalar, Span]:
    """The tendon winds as the line from the first site through the side site to the second does."""
    r, first, (x, y), side, (near, far) = plane
    sided = side[1] * _cross(side, plane.second) > 0.0
    sense = where(where(sided, side[1], y) < 0.0, -1.0, 1.0)
    long_way = sense * y < 0.0
    leaving = vector([-near, sense * r]) * (1.0 / maximum(first, r))
    arriving = (vector([-y, x]) * (sense * r) + plane.second * far) * (1.0 / maximum(x * x + y * y, r * r))
    turn = arctan2(sense * _cross(leaving, arriving), dot(leaving, arriving))
    arc = where(long_way & (turn < 0.0), turn + math.tau, abs(turn))
    length = near + far + r * arc
    return long_way | plane.is_hidden, Span(length, leaving, arriving, arc, (near + 0.5 * r * arc) / length)


def _through(plane: _Plane) -> tuple[Scalar, Span]:
    """The tendon touches the circle where a mirror would show one site to the other."""
    r, start, end = plane.radius, vector([plane.first, 0.0]), plane.second
    normal = _unit(start * plane.tangents[1] + end * plane.tangents[0])
    for _ in range(_NEWTON_STEPS):
        (a, b), (s, t) = (dot(normal, x) for x in (start, end)), (_cross(normal, x) for x in (start, end))
        turn = (s * (b - r) + t * (a - r)) / maximum(a * (b - r) + b * (a - r) - 2.0 * s * t, _TINY)
        turn = where(abs(turn) < 1.0, turn, 0.0)  # It is larger only where the tendon does not touch.
        normal = _unit(normal + vector([-normal[1], normal[0]]) * turn)
    before, after = normal * r - start, end - normal * r
    leaving, arriving = _unit(before), _unit(after)
    near, far = dot(before, leaving), dot(after, arriving)
    span = Span(near + far, leaving, arriving, first_share=near / maximum(near + far, _TINY))
    return where(plane.is_hidden, 0.0, 1.0) > 0.0, span


def _either(
    condition: Scalar, if_true: Callable[[], tuple[Scalar, Span]], if_false: Callable[[], tuple[Scalar, Span]]
) -> tuple[Scalar, Span]:
    if isinstance(condition, bool):
        return if_true() if condition else if_false()
    (touches, span), (otherwise, other) = if_true(), if_false()
    return where(condition, touches, otherwise), _chosen(condition, span, other)


def _chosen(condition: Scalar, if_true: Span, if_false: Span) -> Span:
    return Span(*(where(condition, *both) for both in zip(if_true, if_false, strict=True)))


def _cross(a: Vector, b: Vector) -> Scalar:
    return a[0] * b[1] - a[1] * b[0]


def _unit(x: Vector) -> Vector:
    return x * inverse_sqrt(maximum(sum_of_squares(x), _TINY))
