"""The sizes of geoms, as collision detection uses them."""

from typing import Any, NamedTuple

from phyz_env._physics.collision.hfield import HeightField
from phyz_env._physics.model import BOX, CAPSULE, CYLINDER, ELLIPSOID, HFIELD, MESH, PLANE, SPHERE
from phyz_env._physics.spatial import cross
from phyz_env._trace.graph import Scalar, Vector
from phyz_env._trace.ops import dot, maximum, minimum, sqrt, sum_of_squares

ROUNDING_ERROR = 1e-5  # allowed for in every test that rules a pair out
GROUNDS = (PLANE, HFIELD)  # Whatever is above their `ground_level` is clear of them.
_COINCIDENT = 1e-3  # Contacts on a height field merge within this many bounding radii.


class Bounds(NamedTuple):
    """A box about a geom's centre, grown by a radius, that holds the geom."""

    x: Scalar
    y: Scalar
    z: Scalar
    radius: Scalar


def rounding(m: Any, geom: int) -> Scalar:
    """The radius of a sphere, a capsule or a cylinder."""
    return m.geom_size[geom].tolist()[0] if m.geom_type[geom] in (SPHERE, CAPSULE, CYLINDER) else 0.0


def core_size(m: Any, geom: int) -> tuple[Scalar, Scalar, Scalar]:
    """The size of a `Solid` in solid.wgsl."""
    x, y, z = m.geom_size[geom].tolist()
    nothing = 0.0, 0.0, 0.0
    sizes = {PLANE: nothing, SPHERE: nothing, CAPSULE: (0.0, 0.0, y), CYLINDER: (x, x, y), MESH: (1.0, 1.0, 1.0)}
    return sizes.get(m.geom_type[geom], (x, y, z))


def half_length(m: Any, geom: int) -> Scalar:
    """That of a `Shape` in narrow.wgsl."""
    return core_size(m, geom)[2] if m.geom_type[geom] < BOX else 0.0


def core_sizes(m: Any, a: int, b: int) -> list[tuple[Scalar, Scalar, Scalar]]:
    """Those of a pair. A height field has none, and gives instead the distance within which contacts merge."""
    if m.geom_type[a] == HFIELD:
        return [(_COINCIDENT * minimum(bounding_radius(m, a), bounding_radius(m, b)), 0.0, 0.0), core_size(m, b)]
    return [core_size(m, a), core_size(m, b)]


def bounding_radius(m: Any, geom: int) -> Scalar:
    x, y, z = m.geom_size[geom].tolist()
    radii = {SPHERE: x, CAPSULE: x + y, CYLINDER: sqrt(x * x + y * y), ELLIPSOID: maximum(x, maximum(y, z))}
    return radii.get(m.geom_type[geom], sqrt(x * x + y * y + z * z))


def ground_level(m: Any, geom: int) -> float:
    return HeightField(m, geom).top() if m.geom_type[geom] == HFIELD else 0.0


def bounds_of(m: Any, geom: int) -> Bounds:
    x, y, z = m.geom_size[geom].tolist() if m.geom_type[geom] == MESH else core_size(m, geom)
    if m.geom_type[geom] == CYLINDER:
        x = y = 0.0
    return Bounds(x, y, z, rounding(m, geom))


def _extent(shape: Vector, bounds: Bounds, direction: Vector) -> Scalar:
    """How far the box of a shape, which is its centre, z axis and x axis, reaches along a vector."""
    axis, side = shape[3:6], shape[6:9]
    along = abs(dot(direction, axis)) * bounds.z
    return along + abs(dot(direction, side)) * bounds.x + abs(dot(direction, cross(axis, side))) * bounds.y


def near_plane(plane: Vector, shape: Vector, bounds: Bounds, margin: Scalar) -> Scalar:
    normal = plane[3:6]
    return dot(shape[:3] - plane[:3], normal) - _extent(shape, bounds, normal) < bounds.radius + margin + ROUNDING_ERROR


def near_each_other(a: Vector, bounds_a: Bounds, b: Vector, bounds_b: Bounds, margin: Scalar) -> Scalar:
    """False if the line through both centres separates the two."""
    reach, offset = bounds_a.radius + bounds_b.radius + margin + ROUNDING_ERROR, b[:3] - a[:3]
    square = sum_of_squares(offset)
    lengths = _extent(a, bounds_a, offset) + _extent(b, bounds_b, offset)
    return square - lengths - sqrt(square) * reach <= 0.0
