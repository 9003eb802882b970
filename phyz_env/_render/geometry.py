"""Lays out meshes and height fields as shapes.wgsl reads them: in entries of four words."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from phyz_env._physics.collision.triangles import successors

_LEAF = 1 << 31
_PADDING = 1e-5  # of a mesh's size, around each box
_SMOOTH = 0.8  # MuJoCo shades a corner flat if the cosine between its normal and the face's is less.


class Geometry:
    """Each mesh and height field is stored once, when first asked for. No node has the address 0."""

    def __init__(self, m: Any) -> None:
        self._m = m
        self._parts = [np.zeros((1, 4), np.uint32)]
        self._size = 1
        self._addresses: dict[tuple[Any, ...], int] = {}

    def table(self) -> NDArray[np.uint32]:
        return np.concatenate(self._parts)

    def height_field(self, k: int) -> int:
        """Stores the numbers of columns and rows and the depth of the base, and then each cell's four heights."""
        m, key = self._m, ("field", k)
        if key not in self._addresses:
            rows, columns = m.hfield_nrow[k], m.hfield_ncol[k]
            heights = m.hfield_data[m.hfield_adr[k] :][: rows * columns].reshape(rows, columns) * m.hfield_size[k, 2]
            if min(rows, columns) < 2:
                heights = np.pad(heights, ((0, int(rows < 2)), (0, int(columns < 2))), "edge")
            cells = np.stack([heights[:-1, :-1], heights[:-1, 1:], heights[1:, :-1], heights[1:, 1:]], axis=-1)
            head = np.array([[cells.shape[1], cells.shape[0], _bits(m.hfield_size[k, 3:])[0], 0]], np.uint32)
            self._addresses[key] = self._size
            self._append(np.concatenate([head, _bits(cells).reshape(-1, 4)]))
        return self._addresses[key]

    def mesh(self, k: int, *, textured: bool) -> int:
        """The root of MuJoCo's tree of boxes over its triangles.

        A box is its low corner with the node that follows it, and its high corner with its first child. A triangle is
        a corner with the node that follows it, two edges, the packed normals, and u and v if it is `textured`.
        """
        m, key = self._m, ("mesh", k, textured)
        if key in self._addresses:
            return self._addresses[key]
        nodes = slice(m.mesh_bvhadr[k], m.mesh_bvhadr[k] + m.mesh_bvhnum[k])
        faces, children, boxes = m.bvh_nodeid[nodes], m.bvh_child[nodes], m.bvh_aabb[nodes]
        if not len(faces):
            return 0
        leaf = faces >= 0
        triangles = _triangles(m, k, textured)[faces[leaf]]
        sizes = np.where(leaf, triangles.shape[1], 2)
        starts = np.cumsum(sizes) - sizes
        addresses = starts + self._size + leaf * _LEAF

        entries = np.zeros((sizes.sum(), 4), np.uint32)
        entries[starts[leaf, None] + np.arange(triangles.shape[1])] = triangles
        centre, half = boxes[~leaf, :3], boxes[~leaf, 3:] + _PADDING * boxes[0, 3:].max()
        entries[starts[~leaf], :3], entries[starts[~leaf] + 1, :3] = _bits(centre - half), _bits(centre + half)
        entries[starts[~leaf] + 1, 3] = addresses[children[~leaf, 0]]
        entries[starts, 3] = np.append(addresses, 0)[successors(children)]
        self._append(entries)
        self._addresses[key] = int(addresses[0])
        return self._addresses[key]

    def _append(self, entries: NDArray[np.uint32]) -> None:
        self._parts.append(entries)
        self._size += len(entries)


def texture_density(m: Any, k: int) -> float:
    """How far a mesh's texture coordinates move in a metre, on average."""
    corners, places = _corners(m, k), _coordinates(m, k)
    a, b = places[:, 1] - places[:, 0], places[:, 2] - places[:, 0]
    area = np.linalg.norm(np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0]), axis=1).sum()
    return float(np.sqrt(abs(a[:, 0] * b[:, 1] - a[:, 1] * b[:, 0]).sum() / max(area, 1e-30)))


def _bits(values: NDArray[Any]) -> NDArray[np.uint32]:
    return values.astype(np.float32).view(np.uint32)


def _faces(m: Any, k: int) -> slice:
    return slice(m.mesh_faceadr[k], m.mesh_faceadr[k] + m.mesh_facenum[k])


def _corners(m: Any, k: int) -> Any:
    return m.mesh_vert[m.mesh_vertadr[k] + m.mesh_face[_faces(m, k)]]


def _coordinates(m: Any, k: int) -> Any:
    return m.mesh_texcoord[m.mesh_texcoordadr[k] + m.mesh_facetexcoord[_faces(m, k)]]


def _triangles(m: Any, k: int, textured: bool) -> NDArray[np.uint32]:
    corners = _corners(m, k)
    corners[:, 1:] -= corners[:, :1]
    flat = np.cross(corners[:, 1], corners[:, 2])[:, None].astype(np.float64)
    flat /= np.linalg.norm(flat, axis=-1, keepdims=True).clip(1e-30)
    normals = m.mesh_normal[m.mesh_normaladr[k] + m.mesh_facenormal[_faces(m, k)]]
    packed = np.zeros((len(corners), 3, 4), np.int8)
    packed[..., :3] = np.round(127 * np.where((normals * flat).sum(-1, keepdims=True) < _SMOOTH, flat, normals))

    entries = np.zeros((len(corners), 6 if textured else 4, 4), np.uint32)
    entries[:, :3, :3], entries[:, 3, :3] = _bits(corners), packed.view(np.uint32)[..., 0]
    if textured:
        entries[:, 4:, :3] = _bits(_coordinates(m, k)).transpose(0, 2, 1)
    return entries
