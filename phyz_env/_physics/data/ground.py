"""The height of the static ground under some points, in one loop."""

from functools import reduce

import numpy as np

from phyz_env._physics.collision.bounds import bounding_radius
from phyz_env._physics.collision.hfield import HeightField, terrain_among
from phyz_env._physics.collision.ray import MISSED
from phyz_env._physics.data.rays import RayScene
from phyz_env._physics.model import HFIELD, PLANE, Model
from phyz_env._physics.smooth.frames import GEOM, Objects
from phyz_env._physics.smooth.tree import WORLD
from phyz_env._physics.spatial import Transform
from phyz_env._trace.graph import F32, Node, Scalar, Vector, pure
from phyz_env._trace.ops import all_of, clip, dot, maximum, same, vector, where
from phyz_env._trace.variables import loop, spare_table

LEAST_RISE = 1e-3  # of a plane's normal. A steeper one is a wall.


def ground_geoms(m: Model) -> list[int]:
    """Those that never move and can collide."""
    static = (m.body_weldid == 0) & (m.body_mocapid[m.body_rootid] < 0)
    collides = (m.geom_contype | m.geom_conaffinity != 0) | np.isin(range(m.ngeom), [m.pair_geom1, m.pair_geom2])
    return np.flatnonzero(static[m.geom_bodyid] & collides).tolist()


def ground_heights(objects: Objects, points: Vector) -> Vector:
    """The highest surface at each (x, y), or -MISSED. Planes have no end. Other shapes take a ray from above."""
    m = objects.model
    poses = {geom: objects.pose(objects.find(GEOM, geom), WORLD) for geom in ground_geoms(m)}
    planes = [pose for geom, pose in poses.items() if m.geom_type[geom] == PLANE]
    fields = [geom for geom, pose in poses.items() if m.geom_type[geom] == HFIELD and same(pose.rotation[2, 2], 1.0)]
    others = [geom for geom in poses if m.geom_type[geom] != PLANE and geom not in fields]
    scene = RayScene(objects, others, WORLD) if others else None
    tops = (
        poses[geom].position[2] + maximum(bounding_radius(m, geom), m.compiled.geom_rbound[geom]) for geom in others
    )
    above = reduce(maximum, tops, 0.0) + 1.0
    given, found = (
        spare_table("ground_points", len(points), 2),
        spare_table("ground_heights", len(points), 1, fold=False),
    )
    for k, point in enumerate(points):
        given[k] = point

    def measure(k: Scalar, _: Vector) -> None:
        point = given[k]
        heights = [_on_plane(pose, point) for pose in planes]
        heights += [_on_field(HeightField(m, geom), poses[geom], point) for geom in fields]
        if scene:
            distance = scene.distance(vector([*point, above]), vector([0.0, 0.0, -1.0]))
            heights.append(where(distance < 0.0, -MISSED, above - distance))
        found[k] = [reduce(maximum, heights, -MISSED)]

    loop(0, len(points), measure)
    return vector(found[k][0] for k in range(len(points)))


def _on_plane(pose: Transform, point: Vector) -> Scalar:
    normal = pose.rotation[:, 2]
    height = pose.position[2] - dot(normal[:2], point - pose.position[:2]) / maximum(normal[2], LEAST_RISE)
    return where(normal[2] > LEAST_RISE, height, -MISSED)


def _on_field(field: HeightField, pose: Transform, point: Vector) -> Scalar:
    """Each cell is two triangles, which meet along its rising diagonal."""
    terrain, local = terrain_among([field], 0), (point - pose.position[:2]) @ pose.rotation[:2, :2]
    place = (local + terrain.half_size) * (terrain.cells / (2.0 * terrain.half_size))
    cell = clip(vector(_floor(x) for x in place), 0.0, terrain.cells - 1.0)
    x, y = place - cell
    low, high = terrain.height(*cell), terrain.height(*cell + 1.0)
    corner = terrain.height(cell[0] + where(y < x, 1.0, 0.0), cell[1] + where(y < x, 0.0, 1.0))
    height = low + (corner - low) * maximum(x, y) + (high - corner) * where(y < x, y, x)
    return where(all_of(abs(local[k]) <= terrain.half_size[k] for k in range(2)), pose.position[2] + height, -MISSED)


def _floor(x: Scalar) -> Scalar:
    return pure("floor", F32, x) if isinstance(x, Node) else float(np.floor(x))
