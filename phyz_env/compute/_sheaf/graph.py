"""A sheaf's graph on the device, and the tree that reduces over each node's edges."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from phyz_env._gpu import runtime
from phyz_env._gpu.device import Device
from phyz_env._gpu.tensor import Tensor
from phyz_env.compute._sheaf.checks import Floats, Indices
from phyz_env.compute._sheaf.maps import MAX_ROWS, PackedMaps
from phyz_env.compute._sheaf.plan import Library, Plan, Recipe, check_index, check_size

_MAX_SEGMENT = 64
# A term of the gradient walks a column of a map. Segments are cut so that their columns together are no
# longer than this, which fits both ends of an edge and both kinds of matrix under old drivers' loop cap.
_MAX_SEGMENT_ROWS = 3 * MAX_ROWS


class Fold(NamedTuple):
    """How reduce_nodes combines: a WGSL file, the type of a value, and the words in one."""

    file: str
    value: str
    words: int = 1


SUM = Fold("folds/sum", "f32")


class Graph:
    """Everything that the kernels know about a sheaf, uploaded once."""

    def __init__(
        self, device: Device, num_nodes: int, dim: int, edges: NDArray[Any], weights: Floats, maps: PackedMaps
    ) -> None:
        check_size(device, num_nodes * dim, "the vectors of one world")
        check_size(device, edges.size, "edges")
        check_index(len(edges), "the edges", 2**30)
        for name, table in (("the maps", maps.words), ("the offsets and biases", maps.shifts)):
            check_size(device, 0 if table is None else table.size, name)
        self.device = device
        self.library = Library(device)
        self.num_nodes, self.dim, self.num_edges, self.rows = num_nodes, dim, len(edges), maps.rows
        self.is_mapped = maps.words is not None
        self.is_trivial = not (self.num_edges and self.rows)  # There are no residuals.
        self.lanes = 4 if dim % 4 == 0 and not self.is_mapped else 1  # Floats in the kernels' Vector.
        self.magnitude = float(weights.max(initial=0)) * maps.largest**2  # Of the Laplacian's largest product.

        self.files = ("graph", "mapped" if self.is_mapped else "identity")
        self.vector = "vec4f" if self.lanes == 4 else "f32"
        self.declarations = f"alias Vector = {self.vector}; const PACKED = {str(self.lanes == 4).lower()};"
        self._map_stride = 2 * maps.per_edge
        self._has_shifts = maps.shifts is not None
        self._shift_stride = self.rows // self.lanes if maps.shifts is not None and len(maps.shifts) > 1 else 0

        incidence, degrees = _incidence(edges, num_nodes)
        longest = min(_MAX_SEGMENT, _MAX_SEGMENT_ROWS // max(1, self.rows)) if self.is_mapped else _MAX_SEGMENT
        self.incidence = self._upload(incidence)
        self._levels = [self._upload(bounds) for bounds in _segment_bounds(degrees, longest)]
        self.ends = self._upload(edges.astype(np.uint32, order="C"))
        shifts = runtime.permanent(device, 4) if maps.shifts is None else self._upload(maps.shifts)
        self._tables = [self.ends, self._upload(weights), shifts]
        if maps.words is not None:
            self._tables.append(self._upload(maps.words))

    def bindings(self, vectors: Tensor, *, affine: bool = True, scale: float = 1.0) -> tuple[Tensor, ...]:
        """The bindings of `files`."""
        sizes = self.num_nodes, self.num_edges, self.dim // self.lanes, self.rows // self.lanes
        strides = self._map_stride, self._shift_stride
        header = self.library.uniform("7If", *sizes, *strides, int(affine and self._has_shifts), scale)
        return header, vectors, *self._tables

    def reduce_nodes(
        self,
        plan: Plan,
        fold: Fold,
        terms: Recipe,
        bindings: Sequence[Tensor],
        out: Tensor,
        columns: int = 1,
    ) -> None:
        """Fills `out`, which has `columns` values for each node of each world, from the nodes' edges."""
        worlds = runtime.size(out) // (self.num_nodes * columns * fold.words)
        items = runtime.size(self.incidence)
        for bounds in self._levels:
            segments = runtime.size(bounds) - 1
            values = worlds * segments * columns
            results = out if bounds is self._levels[-1] else plan.scratch((values, fold.words))
            files = ("reduce_nodes", fold.file, *terms.files)
            recipe = Recipe(terms.label, files, f"{terms.declarations}alias Value = {fold.value};")
            level = plan.uniform("3I", items, segments, columns)
            plan.launch(recipe, (level, results, bounds, *bindings), values)
            terms, bindings, items = Recipe("reduce", ("terms/node_partials",)), (results,), segments

    def _upload(self, array: NDArray[Any]) -> Tensor:
        tensor = runtime.permanent(self.device, array.shape, array.dtype)
        runtime.upload(self.device, tensor, array)
        return tensor


def _incidence(edges: NDArray[Any], num_nodes: int) -> tuple[NDArray[np.uint32], Indices]:
    """The entries of common.wgsl, by node and then by edge, and each node's count. A self-loop has one."""
    source, target = edges.astype(np.uint64).T
    loop = source == target
    numbers = np.arange(len(edges), dtype=np.uint64) << 2
    keys = np.concatenate([source << 32 | numbers | 1, (target << 32 | numbers | 2)[~loop]])
    keys[np.flatnonzero(loop)] |= 2
    keys.sort()
    return keys.astype(np.uint32), np.bincount((keys >> 32).astype(np.int64), minlength=num_nodes)


def _segment_bounds(counts: Indices, longest: int) -> Iterator[NDArray[np.uint32]]:
    """For each level of the tree, where its segments start and the last one ends. A node has at least one."""
    while True:
        starts = np.concatenate([[0], np.cumsum(counts)])
        if counts.max() <= longest:
            yield starts.astype(np.uint32)
            return
        counts = np.maximum(1, -(-counts // longest))
        first = np.cumsum(counts) - counts
        bounds = np.repeat(starts[:-1] - first * longest, counts) + np.arange(counts.sum()) * longest
        yield np.append(bounds, starts[-1]).astype(np.uint32)
