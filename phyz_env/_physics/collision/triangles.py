"""Rays against a mesh's own triangles, through MuJoCo's tree of boxes, which is laid out in the model's table.

A node begins with the address of the node that follows its subtree, and that of its first child. 0 stands for none.
An inner node goes on with the centre and the half sizes of its box, and a leaf with the addresses of three vertices.
"""

from collections.abc import Callable
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from phyz_env._physics.collision.ray import MISSED
from phyz_env._physics.spatial import cross
from phyz_env._trace.graph import U32, Scalar, Trace, Vector, active_trace, pure
from phyz_env._trace.ops import all_of, dot, equal, from_bits, maximum, minimum, vector, where
from phyz_env._trace.variables import loop, when

MOST_TRIANGLES = 2_000_000  # of all meshes. Each takes 58 bytes of the table.

_BOX_WORDS, _LEAF_WORDS = 8, 5
_PADDING = 1e-5  # of a mesh's size, around each box
_OVERLAP = 1e-5  # of a triangle's size, so that no ray slips between two
_TINY = 1e-30
_NONE = np.uint32(0)

_roots: WeakKeyDictionary[Trace, dict[int, np.uint32]] = WeakKeyDictionary()


def successors(children: NDArray[Any]) -> NDArray[np.intp]:
    """For each node of a binary tree, the next one after its subtree, or -1. A leaf's children are -1."""
    following, inner = np.full(len(children), -1), children[:, 0] >= 0
    parents = np.flatnonzero(inner[:1])
    while len(parents):
        first, second = children[parents].T
        following[first], following[second] = second, following[parents]
        below = children[parents].ravel()
        parents = below[inner[below]]
    return following


class Meshes:
    """The meshes of an `MjModel`. A kernel's table gets each of them once, when its root is first asked for."""

    def __init__(self, m: Any) -> None:
        self._model, self._trace = m, active_trace() or Trace()

    def root(self, mesh: int) -> np.uint32:
        known, table = _roots.setdefault(self._trace, {}), self._trace.table
        if mesh not in known:
            table += [0] * (not table)
            known[mesh] = np.uint32(len(table))
            table += _laid_out(self._model, mesh, len(table)).tolist()
        return known[mesh]

    def distance(self, root: Scalar, start: Vector, direction: Vector, limit: Scalar) -> Scalar:
        """How far along a unit direction the first triangle is, from either side; or the limit, if that is nearer."""
        word = partial(pure, "table_word", U32) if active_trace() else lambda k: np.uint32(self._trace.table[k])
        rates = vector(1.0 / where(abs(x) < 1e-15, 1e-15, x) for x in direction)
        frame = _frame_along(direction)

        def visit(_: Scalar, values: Vector) -> list[Scalar]:
            node, nearest = values
            following, child = word(node), word(node + 1)

            def enter_box() -> list[Scalar]:
                middles, reaches = (_vector_at(word, node + 2) - start) * rates, _vector_at(word, node + 5) * abs(rates)
                enters, leaves = middles - reaches, middles + reaches
                enter, leave = maximum(maximum(*enters[:2]), enters[2]), minimum(minimum(*leaves[:2]), leaves[2])
                return [where(maximum(enter, 0.0) <= minimum(leave, nearest), child, following)]

            def meet_triangle() -> list[Scalar]:
                corners = (frame @ (_vector_at(word, word(node + k)) - start) for k in (2, 3, 4))
                return [minimum(nearest, _height_of_triangle(*corners))]

            is_leaf = equal(child, _NONE)
            return [*when(~is_leaf, enter_box, [following]), *when(is_leaf, meet_triangle, [nearest])]

        most = int(self._model.mesh_bvhnum.max())
        return loop(0, most, visit, [root, limit], lambda values: equal(values[0], _NONE))[1]


def _vector_at(word: Callable[[Scalar], Scalar], address: Scalar) -> Vector:
    return vector(from_bits(word(address + k)) for k in range(3))


def _frame_along(direction: Vector) -> Vector:
    """Three orthonormal rows, of which this is the last. The formula is that of Duff and others, 2017."""
    x, y, z = direction
    sign = where(z < 0.0, -1.0, 1.0)
    scale = -1.0 / (sign + z)
    side = vector([1.0 + sign * x * x * scale, sign * x * y * scale, -sign * x])
    return vector([side, cross(direction, side), direction])


def _height_of_triangle(a: Vector, b: Vector, c: Vector) -> Scalar:
    """Where it crosses the positive z axis."""
    areas = vector(p[0] * q[1] - p[1] * q[0] for p, q in ((b, c), (c, a), (a, b)))
    total = sum(areas)
    shares = areas * (1.0 / where(abs(total) > _TINY, total, 1.0))
    height = dot(shares, (a[2], b[2], c[2]))
    return where((abs(total) > _TINY) & all_of(x >= -_OVERLAP for x in shares) & (height >= 0.0), height, MISSED)


def _laid_out(m: Any, mesh: int, start: int) -> NDArray[np.uint32]:
    """The nodes, and then the vertices."""
    nodes = slice(m.mesh_bvhadr[mesh], m.mesh_bvhadr[mesh] + m.mesh_bvhnum[mesh])
    faces, children, boxes = m.bvh_nodeid[nodes], m.bvh_child[nodes], m.bvh_aabb[nodes].astype(np.float32)
    leaf, vertices = faces >= 0, m.mesh_vert[m.mesh_vertadr[mesh] :][: m.mesh_vertnum[mesh]]
    sizes = np.where(leaf, _LEAF_WORDS, _BOX_WORDS)
    addresses = np.append(start + np.cumsum(sizes) - sizes, 0)
    boxes[:, 3:] += _PADDING * boxes[0, 3:].max()
    rows = np.column_stack([addresses[successors(children)], addresses[children[:, 0]], boxes.view(np.uint32)])
    rows[leaf, 2:_LEAF_WORDS] = start + sizes.sum() + 3 * m.mesh_face[m.mesh_faceadr[mesh] + faces[leaf]]
    return np.append(rows[np.arange(_BOX_WORDS) < sizes[:, None]], vertices.view(np.uint32)).astype(np.uint32)
