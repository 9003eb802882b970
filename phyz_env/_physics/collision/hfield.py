"""Height fields: their sizes, and their layout in the model's table, for hfield.wgsl and for rays."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from phyz_env._physics.collision.hull_addresses import PRISM_KEY, hull_address
from phyz_env._physics.collision.mesh import PRISM, float_words
from phyz_env._trace.graph import U32, Scalar, Trace, Vector, active_trace, pure
from phyz_env._trace.ops import from_bits, vector
from phyz_env._trace.variables import lookup

WIDEST_PATCH = 256  # cells along one side of what a geom covers
_HEADER_WORDS = 6

_addresses: WeakKeyDictionary[Trace, dict[int, int]] = WeakKeyDictionary()


class HeightField:
    """That of a geom, in a `Model` or an `MjModel`. Its pairs of numbers are along x and along y."""

    def __init__(self, m: Any, geom: int) -> None:
        self._index = k = int(m.geom_dataid[geom])
        self.cells = np.array([m.hfield_ncol[k], m.hfield_nrow[k]]) - 1
        self.half_size: NDArray[Any] = m.hfield_size[k, :2]
        self.spacing = 2 * self.half_size / self.cells
        self._scale, self.base = m.hfield_size[k, 2:].tolist()
        self._data = m.hfield_data[m.hfield_adr[k] :][: (self.cells + 1).prod()]

    def top(self) -> float:
        return float(self._data.max()) * float(self._scale)

    def cells_under(self, radius: float) -> int:
        """The most cells in a row or a column that a ball can cover."""
        return int(np.minimum(np.ceil(2 * radius / self.spacing) + 1, self.cells).max())

    def add_to(self, table: list[int], hull: int) -> int:
        """Appends a header and then the heights, row by row, and gives the header's address. `hull` is the prism's."""
        start = len(table)
        table += [*float_words([*self.spacing, self.base]), *self.cells.tolist(), hull]
        table += float_words(self._data.astype(float) * self._scale)
        return start

    def address(self, trace: Trace) -> int:
        """Contacts and rays share one copy. The prism precedes all heights, so its addresses are exact in float32."""
        known = _addresses.setdefault(trace, {})
        if not known:
            known[PRISM_KEY] = hull_address(trace, PRISM_KEY, PRISM)
        if self._index not in known:
            known[self._index] = self.add_to(trace.table, known[PRISM_KEY])
        return known[self._index]

    def sample(self, index: int) -> float:
        return float(self._data[index]) * float(self._scale)


class Terrain(NamedTuple):
    """A height field that is chosen at run time."""

    half_size: Vector
    cells: Vector
    top: Scalar
    base: Scalar
    height: Callable[[Scalar, Scalar], Scalar]  # at a sample, whose column and row are whole floats
    most_cells: int  # that a line can cross, on any of the fields


def terrain_among(fields: Sequence[HeightField], k: Scalar) -> Terrain:
    columns = np.array([[*field.half_size, *field.cells, field.top(), field.base] for field in fields]).T.tolist()
    half_size, cells, (top, base) = vector(lookup(column, k) for column in columns).reshape(3, 2)
    if trace := active_trace():
        first = lookup([np.uint32(field.address(trace) + _HEADER_WORDS) for field in fields], k)
        last = lookup([np.uint32((field.cells + 1).prod() - 1) for field in fields], k)

    def height(column: Scalar, row: Scalar) -> Scalar:
        at = row * (cells[0] + 1.0) + column
        if trace is None:
            return fields[k].sample(int(at))
        return from_bits(pure("table_word", U32, pure("min", U32, pure("u32", U32, at), last) + first))

    return Terrain(half_size, cells, top, base, height, max(int(field.cells.sum()) for field in fields))
