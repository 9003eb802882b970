"""The numbers of a geom as team/collide.wgsl reads them. A world holds its own for the geoms that vary."""

import numpy as np

from phyz_env._physics.collision.bounds import (
    GROUNDS,
    ROUNDING_ERROR,
    bounding_radius,
    bounds_of,
    core_size,
    ground_level,
    half_length,
    rounding,
)
from phyz_env._physics.model import ELLIPSOID, HFIELD, MESH, SPHERE
from phyz_env._physics.smooth.tree import Skeleton
from phyz_env._trace.graph import Vector
from phyz_env._trace.ops import vector

GEOM_SHIFTS = "geom_shifts"  # a derived field: by how much the quads of `varied_geoms` differ from the file's


def geom_quads(skeleton: Skeleton, geom: int) -> Vector:
    """Of shape (7, 4). The bounding sphere lacks the margin, and the places of whole numbers are 0."""
    m = skeleton.model
    kind, frame = m.geom_type[geom], skeleton.attached(m.geom_bodyid[geom], m.geom_pos[geom], m.geom_quat[geom])
    *size, grown_by = bounds_of(m, geom)
    centre, radius = np.zeros(3), ground_level(m, geom) if kind in GROUNDS else bounding_radius(m, geom)
    if kind == MESH:
        points = m.hulls[m.geom_dataid[geom]].points
        centre, size = (points.min(axis=0) + points.max(axis=0)) / 2, np.ptp(points, axis=0) / 2
        radius = np.linalg.norm(points - centre, axis=1).max()
    return vector(
        [
            [*frame.position, 0.0],
            [*frame.rotation[:, 2] * float(kind != SPHERE), rounding(m, geom)],
            [*frame.rotation[:, 0] * float(kind >= ELLIPSOID or kind == HFIELD), half_length(m, geom)],
            [*core_size(m, geom), 0.0],
            [*centre, 0.0],
            [*size, grown_by + ROUNDING_ERROR],
            [*frame.position + frame.rotation @ centre.astype(object), radius + ROUNDING_ERROR],
        ]
    )


def varied_geoms(skeleton: Skeleton) -> list[int]:
    """Those that can collide, and whose size or place in their link differs between worlds."""
    m = skeleton.model
    own = m.varies("geom_pos").any(axis=1) | m.varies("geom_size").any(axis=1)
    collides = (m.geom_contype | m.geom_conaffinity != 0) | np.isin(range(m.ngeom), [m.pair_geom1, m.pair_geom2])
    return np.flatnonzero((own | np.isin(m.geom_bodyid, list(skeleton.shifted))) & collides).tolist()
