"""Casts rays at a world's geoms, as `mj_ray` does. Both are looped over, so their numbers do not lengthen the code."""

from collections.abc import Collection, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from phyz_env._physics.collision.hfield import HeightField, terrain_among
from phyz_env._physics.collision.ray import MISSED, hfield_distance, ray_distance
from phyz_env._physics.collision.triangles import MOST_TRIANGLES, Meshes
from phyz_env._physics.model import HFIELD, MESH, Model
from phyz_env._physics.smooth.frames import Objects
from phyz_env._physics.spatial import Transform, join
from phyz_env._trace.graph import Node, Scalar, Vector
from phyz_env._trace.ops import equal, minimum, vector, where
from phyz_env._trace.variables import lookup, loop, spare_table, when

NO_BODY = -1.0

_LAST_GROUP = 5  # MuJoCo counts any higher group as this one.


def visible_geoms(m: Model, *, groups: Collection[int] | None = None, left_out: Collection[int] = ()) -> list[int]:
    """Those that are not transparent, whether or not they collide. `left_out` are bodies."""
    alpha = np.where(m.geom_matid < 0, m.geom_rgba[:, 3], np.append(m.mat_rgba[:, 3], 0)[m.geom_matid])
    in_groups = groups is None or np.isin(m.geom_group.clip(0, _LAST_GROUP), list(groups))
    return np.flatnonzero((alpha != 0) & in_groups & ~np.isin(m.geom_bodyid, list(left_out))).tolist()


def ray_obstacle(m: Model, geoms: Sequence[int]) -> str | None:
    """Why rays cannot be cast at these geoms."""
    types, meshes = m.geom_type[list(geoms)], m.geom_dataid[list(geoms)]
    if (types > MESH).any():
        return "rays cannot see SDFs"
    if (count := m.compiled.mesh_facenum[np.unique(meshes[types == MESH])].sum()) > MOST_TRIANGLES:
        return f"the meshes in sight have {count} triangles, over the limit of {MOST_TRIANGLES}"
    return None


class _Batch(NamedTuple):
    """The geoms of one shape."""

    shape: int
    geoms: list[int]
    bodies: list[float]
    slots: list[np.uint32]  # of their links
    frames: Vector  # in those links


class RayScene:
    """Some geoms, where `objects` has them. Rays have the world's axes, and start from the origin of `tree`."""

    def __init__(self, objects: Objects, geoms: Sequence[int], tree: int) -> None:
        m = self._model = objects.model
        if obstacle := ray_obstacle(m, geoms):
            raise ValueError(obstacle)
        skeleton, self._meshes = objects.kinematics.skeleton, Meshes(m.compiled)
        links = sorted({skeleton.body_link[body] for body in m.geom_bodyid[list(geoms)]})
        self._poses = spare_table("ray_links", len(links), 12)
        for slot, link in enumerate(links):
            self._poses[slot] = _packed(objects.kinematics.pose_in(link, tree))
        self._batches = []
        for shape in np.unique(m.geom_type[list(geoms)]).tolist():
            alike = [geom for geom in geoms if m.geom_type[geom] == shape]
            bodies = m.geom_bodyid[alike]
            slots = [np.uint32(links.index(skeleton.body_link[body])) for body in bodies]
            frames = map(_packed, map(skeleton.attached, bodies, m.geom_pos[alike], m.geom_quat[alike]))
            self._batches.append(_Batch(shape, alike, bodies.astype(float).tolist(), slots, vector(frames)))

    def distance(self, start: Vector, direction: Vector, skipped: Scalar = NO_BODY) -> Scalar:
        """To the first surface along a unit direction, or -1. `skipped` is a body, as a float, that the ray ignores.

        Each call adds the loops over the geoms to the kernel, so cast many rays from within one `loop`.
        """
        nearest = MISSED
        for batch in self._batches:
            visit = partial(self._try_geom, batch, start, direction, skipped)
            nearest = loop(0, len(batch.geoms), visit, [nearest])[0]
        return where(nearest < MISSED, nearest, -1.0)

    def distances(self, starts: Vector, directions: Vector, skipped: Sequence[Scalar] | None = None) -> Vector:
        """Of several rays, in one loop."""
        count = len(starts)
        rays, found = spare_table("rays", count, 7), spare_table("ray_distances", count, 1)
        for k, body in enumerate([NO_BODY] * count if skipped is None else skipped):
            rays[k] = [*starts[k], *directions[k], body]

        def cast(k: Scalar, _: Vector) -> None:
            ray = rays[k]
            found[k] = [self.distance(ray[:3], ray[3:6], ray[6])]

        loop(0, count, cast)
        return vector(found[k][0] for k in range(count))

    def _try_geom(
        self, batch: _Batch, start: Vector, direction: Vector, skipped: Scalar, k: Scalar, nearest: Vector
    ) -> Vector:
        def meet() -> list[Scalar]:
            point, heading = start, direction
            for pose in (self._poses[lookup(batch.slots, k)], _row(batch.frames, k)):
                point, heading = (x @ pose[3:].reshape(3, 3) for x in (point - pose[:3], heading))
            return [minimum(nearest[0], self._in_own_frame(batch, k, point, heading, nearest[0]))]

        may_skip = isinstance(skipped, Node) or skipped in batch.bodies
        return when(~equal(lookup(batch.bodies, k), skipped) if may_skip else True, meet, nearest)

    def _in_own_frame(self, batch: _Batch, k: Scalar, start: Vector, direction: Vector, limit: Scalar) -> Scalar:
        m = self._model
        if batch.shape == HFIELD:
            return hfield_distance(terrain_among([HeightField(m, geom) for geom in batch.geoms], k), start, direction)
        if batch.shape == MESH:
            root = lookup([self._meshes.root(int(mesh)) for mesh in m.geom_dataid[batch.geoms]], k)
            return self._meshes.distance(root, start, direction, limit)
        return ray_distance(batch.shape, _row(m.geom_size[batch.geoms], k), start, direction)


def _packed(pose: Transform) -> Vector:
    return join(pose.position, pose.rotation.ravel())


def _row(rows: Vector, k: Scalar) -> Vector:
    return vector(lookup(column, k) for column in rows.T.tolist())
