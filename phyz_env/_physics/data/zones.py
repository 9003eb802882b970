"""The volume of a site, for the sensors that choose contacts by it. Points and rays are in the site's own frame."""

from collections.abc import Callable
from typing import Any

import numpy as np

from phyz_env._physics.collision.ray import MISSED, contains, ray_distance
from phyz_env._physics.model import MESH, Model
from phyz_env._physics.spatial import cross, rotation_of
from phyz_env._trace.graph import Scalar, Vector
from phyz_env._trace.ops import all_of, dot, vector, where
from phyz_env._trace.variables import lookup, loop, when

MOST_TRIANGLES = 10_000  # Each contact is tested against all of them.


def site_triangles(m: Model, site: int) -> Any:
    """The corners of a mesh site's faces, of shape (faces, 3, 3)."""
    source = m.nominal.compiled
    mesh = source.site_dataid[site]
    faces = source.mesh_face[source.mesh_faceadr[mesh] :][: source.mesh_facenum[mesh]]
    return _vertices(source, mesh)[faces]


def ray_meets_site(m: Model, site: int, start: Vector, direction: Vector, wanted: Scalar) -> Scalar:
    """Whether `wanted` holds and the ray meets the site. As in MuJoCo, it may pass through a hole in a mesh."""
    if m.site_type[site] != MESH:
        return wanted & (ray_distance(m.site_type[site], vector(m.site_size[site]), start, direction) < MISSED)

    def pierces(row: Vector) -> Scalar:
        a, b, c = row.reshape(3, 3) - start
        turns = [dot(cross(*edge), direction) for edge in ((a, b), (b, c), (c, a))]
        volume, total = dot(cross(a, b), c), sum(turns)
        from_inside = all_of(x >= 0.0 for x in (*turns, volume)) & (total > 0.0)
        return from_inside | (all_of(x <= 0.0 for x in (*turns, volume)) & (total < 0.0))

    return _count(site_triangles(m, site).reshape(-1, 9), pierces, wanted) > 0.0


def inside_site(m: Model, site: int, point: Vector, wanted: Scalar) -> Scalar:
    """Whether `wanted` holds and the point is in the site. As in MuJoCo, a mesh counts as its convex hull."""
    if m.site_type[site] != MESH:
        return wanted & contains(m.site_type[site], vector(m.site_size[site]), point)
    source = m.nominal.compiled
    mesh = source.site_dataid[site]
    faces = source.mesh_polyadr[mesh] + np.arange(source.mesh_polynum[mesh])
    normals = source.mesh_polynormal[faces] @ _rotation(source, mesh).T
    corners = _vertices(source, mesh)[source.mesh_polyvert[source.mesh_polyvertadr[faces]]]
    planes = np.c_[normals, (normals * corners).sum(axis=1)]
    return wanted & (_count(planes, lambda plane: dot(plane[:3], point) > plane[3], wanted) < 1.0)


def _vertices(source: Any, mesh: int) -> Any:
    """MuJoCo stores a mesh in its principal axes. A geom's frame follows those, but a site's does not."""
    stored = source.mesh_vert[source.mesh_vertadr[mesh] :][: source.mesh_vertnum[mesh]]
    return stored @ _rotation(source, mesh).T + source.mesh_pos[mesh]


def _rotation(source: Any, mesh: int) -> Any:
    return rotation_of(vector(source.mesh_quat[mesh])).astype(float)


def _count(rows: Any, holds: Callable[[Vector], Scalar], wanted: Scalar) -> Scalar:
    """How many rows of a table meet a condition. It is 0, at no cost, unless `wanted` holds."""
    columns = rows.T.tolist()

    def add(index: Scalar, count: Vector) -> Vector:
        return count + where(holds(vector(lookup(column, index) for column in columns)), 1.0, 0.0)

    return when(wanted, lambda: loop(0, len(rows), add, [0.0]), [0.0])[0]
