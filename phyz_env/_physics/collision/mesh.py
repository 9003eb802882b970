"""Lays out convex hulls in the model's table, for solid.wgsl.

A vertex is x, y, z, its numbers of faces and of neighbours, each face with the far end of one edge, and the neighbours.
Each neighbour is its x, y, z and its address, so that a climb waits for no second load.
A face is its normal, its number of corners, and the corners. Vertices and faces are named by their addresses.
A mesh begins with a grid of directions, which holds the farthest vertex in each.
"""

import itertools
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

_GRID = 13  # as in solid.wgsl
_MESH = 7  # MuJoCo's geom type

# In the order +x, -x, +y, -y, +z, -z. Bit k of a corner is set on the positive side of axis k.
_CUBE_FACES = [[5, 1, 3, 7], [0, 4, 6, 2], [6, 7, 3, 2], [0, 1, 5, 4], [4, 5, 7, 6], [1, 0, 2, 3]]
_PRISM_FACES = [[4, 5, 3], [0, 2, 1], [3, 0, 1, 4], [4, 1, 2, 5], [5, 2, 0, 3]]  # as prism.wgsl numbers them


class Hull(NamedTuple):
    points: NDArray[Any]
    neighbours: list[list[int]]
    adjoining: list[list[tuple[int, int]]]  # at each vertex, a face and the far end of an edge
    normals: NDArray[Any]
    faces: list[list[int]]


def hull_vertex_count(m: Any, mesh: int) -> int:
    return int(m.mesh_graph[m.mesh_graphadr[mesh]]) if m.mesh_graphadr[mesh] >= 0 else 0


def colliding_hulls(m: Any) -> dict[int, Hull]:
    """By their index, the hulls of an `MjModel`'s meshes that may collide."""
    may_collide = (m.geom_contype | m.geom_conaffinity) != 0
    may_collide[m.pair_geom1] = may_collide[m.pair_geom2] = True
    meshes = np.unique(m.geom_dataid[may_collide & (m.geom_type == _MESH)]).tolist()
    return {mesh: mesh_hull(m, mesh) for mesh in meshes if hull_vertex_count(m, mesh)}


def add_hull(table: list[int], hull: Hull) -> int:
    """Appends a hull, and gives its address."""
    start = len(table)
    directions = np.array(list(itertools.product(range(_GRID), repeat=3))) - _GRID // 2
    seeds = _farthest(hull.points, directions) if any(hull.neighbours) else []
    lengths = [5 + 2 * len(faces) + 4 * len(near) for faces, near in zip(hull.adjoining, hull.neighbours, strict=True)]
    lengths += [4 + len(corners) for corners in hull.faces]
    addresses = list(itertools.accumulate(lengths, initial=start + len(seeds)))
    vertex, face = addresses[: len(hull.points)], addresses[len(hull.points) :]

    table += [vertex[k] for k in seeds]
    points = float_words(hull.points)
    for point, adjoining, near in zip(points, hull.adjoining, hull.neighbours, strict=True):
        table += [*point, len(adjoining), len(near)]
        table += [address for k, end in adjoining for address in (face[k], vertex[end])]
        table += [word for k in near for word in (*points[k], vertex[k])]
    for normal, corners in zip(float_words(hull.normals), hull.faces, strict=True):
        table += [*normal, len(corners), *(vertex[k] for k in corners)]
    return start


def _farthest(points: NDArray[Any], directions: NDArray[Any]) -> list[int]:
    planes = directions.astype(points.dtype).reshape(_GRID, -1, 3)  # One at a time, for memory's sake.
    return [k for plane in planes for k in (plane @ points.T).argmax(axis=1).tolist()]


def float_words(values: Any) -> Any:
    return np.asarray(values, np.float32).view(np.uint32).tolist()


def _cube() -> Hull:
    sides = np.arange(8)[:, None] >> np.arange(3) & 1
    adjoining = [[(2 * axis + 1 - int(sides[k, axis]), k ^ 1 << axis) for axis in range(3)] for k in range(8)]
    return Hull(2.0 * sides - 1, [[]] * 8, adjoining, np.kron(np.eye(3), [[1], [-1]]), _CUBE_FACES)


def _prism() -> Hull:
    faces = _PRISM_FACES
    adjoining = [[(j, face[face.index(k) - 1]) for j, face in enumerate(faces) if k in face] for k in range(6)]
    # The walls have no normals here, since MuJoCo lays nothing flat on them.
    return Hull(np.outer(range(6), [1, 0, 0]), [[]] * 6, adjoining, np.outer([6, 7, 11, 11, 11], [1, 0, 0]), faces)


CUBE = _cube()  # from -1 to 1, for every box
PRISM = _prism()  # In place of each vector it has an index into `prism`, in prism.wgsl.


def mesh_hull(m: Any, mesh: int) -> Hull:
    count, graph = hull_vertex_count(m, mesh), m.mesh_graph[m.mesh_graphadr[mesh] + 2 :]
    ids, edges = graph[count : 2 * count], graph[2 * count :]
    neighbours = [[int(k) for k in itertools.takewhile(lambda k: k >= 0, edges[first:])] for first in graph[:count]]
    on_hull = {int(vertex): k for k, vertex in enumerate(ids)}
    polygons = m.mesh_polyadr[mesh] + np.arange(m.mesh_polynum[mesh])
    faces = [
        [on_hull[vertex] for vertex in m.mesh_polyvert[first : first + length].tolist()]
        for first, length in zip(m.mesh_polyvertadr[polygons], m.mesh_polyvertnum[polygons], strict=True)
    ]
    vertices = m.mesh_vertadr[mesh] + ids
    adjoining = [
        [
            (face, faces[face][faces[face].index(k) - 1] if k in faces[face] else k)  # itself, inside a face
            for face in m.mesh_polymap[first : first + length].tolist()
        ]
        for k, (first, length) in enumerate(zip(m.mesh_polymapadr[vertices], m.mesh_polymapnum[vertices], strict=True))
    ]
    return Hull(m.mesh_vert[vertices], neighbours, adjoining, m.mesh_polynormal[polygons], faces)
