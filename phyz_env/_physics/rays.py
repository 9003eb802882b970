"""Rays and points against the primitive shapes, in a shape's own frame."""

from functools import reduce

from phyz_env._physics.model import BOX, CAPSULE, CYLINDER, ELLIPSOID, PLANE, SPHERE
from phyz_env._trace.graph import Scalar, Vector
from phyz_env._trace.ops import all_of, clip, dot, maximum, minimum, sqrt, sum_of_squares, vector, where

SHAPES = (PLANE, SPHERE, CAPSULE, ELLIPSOID, CYLINDER, BOX)
MISSED = 1e30  # as a distance

_PARALLEL = 1e-15

Span = tuple[Scalar, Scalar]  # the distances at which a line enters and leaves; for a miss, the first is the larger


def ray_distance(shape: int, size: Vector, start: Vector, direction: Vector) -> Scalar:
    """How far along a unit direction the surface is, from outside or inside."""
    if shape == PLANE:  # It has one face, and ends where it is drawn to.
        distance = start[2] / maximum(-direction[2], _PARALLEL)
        drawn = all_of(abs(start[k] + direction[k] * distance) <= size[k] for k in (0, 1) if size[k] > 0)
        return where((direction[2] < -_PARALLEL) & (distance >= 0.0) & drawn, distance, MISSED)
    enter, leave = _span(shape, size, start, direction)
    return where((enter <= leave) & (leave >= 0.0), where(enter >= 0.0, enter, leave), MISSED)


def contains(shape: int, size: Vector, point: Vector) -> Scalar:
    x, y, z = point
    if shape == BOX:
        return all_of(abs(point[k]) < size[k] for k in range(3))
    if shape == CYLINDER:
        return (abs(z) < size[1]) & (x * x + y * y < size[0] ** 2)
    if shape == CAPSULE:
        point = vector([x, y, z - clip(z, -size[1], size[1])])
    return sum_of_squares(point / (size if shape == ELLIPSOID else size[0])) < 1.0


def _span(shape: int, size: Vector, start: Vector, direction: Vector) -> Span:
    if shape == BOX:
        return reduce(_overlap, (_slab(start[k] / size[k], direction[k] / size[k]) for k in range(3)))
    if shape in (SPHERE, ELLIPSOID):
        radii = size if shape == ELLIPSOID else size[0]
        return _ball(start / radii, direction / radii)
    radius, half = size[:2]
    barrel = _overlap(_ball(start[:2] / radius, direction[:2] / radius), _slab(start[2] / half, direction[2] / half))
    if shape == CYLINDER:
        return barrel
    caps = (_ball((start - vector([0.0, 0.0, z])) / radius, direction / radius) for z in (-half, half))
    enters, leaves = zip(barrel, *caps, strict=True)
    return reduce(minimum, enters), reduce(maximum, leaves)


def _ball(start: Vector, direction: Vector) -> Span:
    """Within 1 of the origin. Working from the nearest point keeps float32 accurate far from a small shape."""
    square = maximum(sum_of_squares(direction), _PARALLEL)
    nearest = -dot(start, direction) / square
    room = 1.0 - sum_of_squares(start + direction * nearest)
    half = sqrt(maximum(room, 0.0) / square)
    return where(room < 0.0, MISSED, nearest - half), where(room < 0.0, -MISSED, nearest + half)


def _slab(start: Scalar, direction: Scalar) -> Span:
    """Between -1 and 1."""
    rate = 1.0 / where(abs(direction) < _PARALLEL, _PARALLEL, direction)
    return -start * rate - abs(rate), -start * rate + abs(rate)


def _overlap(a: Span, b: Span) -> Span:
    enter, leave = maximum(a[0], b[0]), minimum(a[1], b[1])
    return where(enter > leave, MISSED, enter), where(enter > leave, -MISSED, leave)
