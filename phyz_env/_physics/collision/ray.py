"""Rays and points against the primitive shapes, and rays against height fields, in a shape's own frame."""

from functools import reduce

from phyz_env._physics.collision.hfield import Terrain
from phyz_env._physics.model import BOX, CAPSULE, CYLINDER, ELLIPSOID, PLANE, SPHERE
from phyz_env._trace.graph import Scalar, Vector
from phyz_env._trace.ops import (
    all_of,
    clip,
    dot,
    maximum,
    minimum,
    nearest_integer,
    sqrt,
    sum_of_squares,
    vector,
    where,
)
from phyz_env._trace.variables import loop, when

MISSED = 1e30  # as a distance

_PARALLEL = 1e-15
_ABOVE_TERRAIN = 1e-3  # A ray starts its walk clear of the highest point, whatever the rounding.

Span = tuple[Scalar, Scalar]  # the distances at which a line enters and leaves; for a miss, the first is the larger


def hfield_distance(field: Terrain, start: Vector, direction: Vector) -> Scalar:
    """From inside, MuJoCo sees the base as a box of its own."""
    base = vector([*field.half_size, field.base / 2]), start + vector([0.0, 0.0, field.base / 2])
    return minimum(_terrain_distance(field, start, direction), ray_distance(BOX, *base, direction))


def ray_distance(shape: int, size: Vector, start: Vector, direction: Vector) -> Scalar:
    """How far along a unit direction the surface is, from outside or inside."""
    if shape == PLANE:  # It has one face, and ends where it is drawn to.
        distance = start[2] / maximum(-direction[2], _PARALLEL)
        drawn = all_of((size[k] <= 0.0) | (abs(start[k] + direction[k] * distance) <= size[k]) for k in (0, 1))
        return where((direction[2] < -_PARALLEL) & (distance >= 0.0) & drawn, distance, MISSED)
    enter, leave = _span(shape, size, start, direction)
    return where((enter <= leave) & (leave >= 0.0), where(enter >= 0.0, enter, leave), MISSED)


def _terrain_distance(field: Terrain, start: Vector, direction: Vector) -> Scalar:
    """Walks the cells under the ray, until that passes from one side of the surface to the other."""
    half_size, spacing, last = field.half_size, field.half_size * 2.0 / field.cells, field.cells - 1.0
    half_height = (field.top + field.base) / 2 + _ABOVE_TERRAIN
    centre = vector([0.0, 0.0, half_height - field.base])
    enter, leave = _span(BOX, vector([*half_size, half_height]), start - centre, direction)
    first, end = maximum(enter, 0.0), leave
    origin = (start[:2] + half_size) / spacing  # in cells
    rates = vector(where(abs(x) < _PARALLEL, _PARALLEL, x) for x in direction[:2] / spacing)
    signs = where(vector(x < 0.0 for x in rates), -1.0, 1.0)

    def cross_cell(_: Scalar, values: Vector) -> Vector:
        cell, near, before = values[:2], values[2], values[3]
        exits = (cell + 0.5 + 0.5 * signs - origin) / rates
        far = clip(minimum(*exits), near, end)
        low, right, left, high = (field.height(cell[0] + i, cell[1] + j) for j in (0.0, 1.0) for i in (0.0, 1.0))

        def clearance(distance: Scalar) -> Scalar:
            x, y = origin - cell + rates * distance
            ground = where(y < x, (right - low) * x + (high - right) * y, (left - low) * y + (high - left) * x) + low
            return start[2] + direction[2] * distance - ground

        skew, lean = origin - cell, rates[1] - rates[0]
        middle = clip((skew[0] - skew[1]) / where(abs(lean) < _PARALLEL, _PARALLEL, lean), near, far)
        gaps = where(before < MISSED, before, clearance(near)), clearance(middle), clearance(far)
        found = minimum(_crossing(near, middle, *gaps[:2]), _crossing(middle, far, *gaps[1:]))
        # From outside, it may come in under the surface. From inside, it may leave without meeting it.
        found = where((before >= MISSED) & (enter >= 0.0) & (gaps[0] < 0.0), near, found)
        along_x = exits[0] < exits[1]
        following = cell + vector([where(along_x, signs[0], 0.0), where(along_x, 0.0, signs[1])])
        inside = clip(following, 0.0, last)
        ended = (far >= end) | (sum_of_squares(following - inside) > 0.0)
        found = minimum(found, where(ended & (gaps[2] < 0.0), far, MISSED))
        return vector([*inside, where(ended, MISSED, far), gaps[2], found])

    def walk() -> Vector:
        cell = clip(nearest_integer(origin + rates * first - 0.5), 0.0, last)
        initial = [*cell, first, MISSED, MISSED]
        return loop(0, field.most_cells, cross_cell, initial, lambda x: (x[2] >= MISSED) | (x[4] < MISSED))[4:]

    return when(first <= end, walk, [MISSED])[0]


def _crossing(near: Scalar, far: Scalar, before: Scalar, after: Scalar) -> Scalar:
    """Where a linear function, given at both ends, changes its sign."""
    share = abs(before) / maximum(abs(before) + abs(after), _PARALLEL)
    return where((minimum(before, after) < 0.0) & (maximum(before, after) >= 0.0), near + (far - near) * share, MISSED)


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
