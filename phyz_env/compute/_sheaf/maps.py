"""Checks the maps and offsets of a sheaf, and packs them as mapped.wgsl and graph.wgsl read them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from phyz_env.compute._sheaf.checks import Floats, Indices, first_not_finite, first_true, narrow, reals
from phyz_env.compute._sheaf.restriction import Kind, Restriction

# One invocation walks a whole column of a map, and must stay under old drivers' cap on loop passes.
MAX_ROWS = 4096

Maps = Restriction | Sequence[Restriction] | None


@dataclass(frozen=True)
class PackedMaps:
    rows: int  # Of the longest residual.
    words: NDArray[np.uint32] | None  # None if every map is the identity.
    per_edge: bool  # Whether `words` starts with a pair of places for each edge, or with one for all.
    shifts: Floats | None  # (E, rows), or (1, rows) for all edges.
    largest: float  # The largest coefficient, by magnitude.


class _Side:
    """The distinct maps at one end of the edges. `choice` has an element for each edge, or one for all."""

    def __init__(self, maps: Maps, side: str, num_edges: int, dim: int) -> None:
        name = f"{side}_maps"
        if maps is None or isinstance(maps, Restriction):
            self.distinct = [maps or Restriction.identity()]
            self.choice: Indices = np.zeros(1, np.int64)
            _check(self.distinct[0], f"the {side} map of every edge", dim)
        elif not isinstance(maps, Sequence):
            raise TypeError(f"{name} must be a Restriction or a list of them, got {type(maps).__name__}")
        elif len(maps) != num_edges:
            raise ValueError(f"{name} must have one map for each of the {num_edges} edges, got {len(maps)}")
        else:
            numbers: dict[Restriction, int] = {}
            for edge, rho in enumerate(maps):
                if not isinstance(rho, Restriction):
                    raise TypeError(f"{name}[{edge}] must be a Restriction, got {type(rho).__name__}")
                if rho not in numbers:
                    _check(rho, f"the {side} map of edge {edge}", dim)
                    numbers[rho] = len(numbers)
            self.distinct = list(numbers)
            self.choice = np.array([numbers[rho] for rho in maps], np.int64)
        self.lengths: Indices = np.array([_rows(rho, dim) for rho in self.distinct], np.int64)[self.choice]

    def biases(self, rows: int) -> NDArray[np.float64] | None:
        if all(rho._bias is None for rho in self.distinct):
            return None
        table = np.zeros((len(self.distinct), rows))
        for row, rho in zip(table, self.distinct, strict=True):
            if rho._bias is not None:
                row[: len(rho._bias)] = narrow(rho._bias)
        return table[self.choice]


def pack_maps(source_maps: Maps, target_maps: Maps, offsets: Any, num_edges: int, dim: int) -> PackedMaps:
    source = _Side(source_maps, "source", num_edges, dim)
    target = _Side(target_maps, "target", num_edges, dim)
    lengths, target_lengths = np.broadcast_arrays(source.lengths, target.lengths)
    if (place := first_true(lengths != target_lengths)) is not None:
        raise ValueError(
            f"the maps of edge {place[0]} must give vectors of one length, "
            f"got {lengths[place]} from the source map and {target_lengths[place]} from the target map"
        )
    rows = int(lengths.max()) if len(lengths) else dim
    table = None if offsets is None else _offsets(offsets, lengths, num_edges, rows)
    if not num_edges:
        return PackedMaps(rows, None, False, None, 1.0)

    signed = [(1.0, source.biases(rows)), (-1.0, target.biases(rows)), (-1.0, table)]
    parts = [sign * part.astype(np.float64) for sign, part in signed if part is not None]
    shifts = narrow(sum(parts[1:], parts[0])) if parts else None

    distinct = dict.fromkeys(source.distinct + target.distinct)
    if all(rho._kind == Kind.IDENTITY for rho in distinct):
        return PackedMaps(rows, None, False, shifts, 1.0)
    encoded = [_encode(rho, dim) for rho in distinct]
    starts = np.cumsum([2 * len(lengths), *map(len, encoded)])
    start_of = dict(zip(distinct, starts[:-1], strict=True))
    places = np.empty((len(lengths), 2), np.uint32)
    for i, side in enumerate((source, target)):
        places[:, i] = np.array([start_of[rho] for rho in side.distinct])[side.choice]
    largest = max(
        1.0 if rho._kind == Kind.IDENTITY else float(np.abs(narrow(rho._values)).max(initial=0)) for rho in distinct
    )
    return PackedMaps(rows, np.concatenate([places.ravel(), *encoded]), len(lengths) > 1, shifts, largest)


def _rows(rho: Restriction, dim: int) -> int:
    return dim if rho._rows is None else rho._rows


def _check(rho: Restriction, name: str, dim: int) -> None:
    rows = _rows(rho, dim)
    if rho._columns not in (None, dim):
        raise ValueError(f"{name} must take vectors of length {dim} (dim), but takes {rho._columns}")
    if rows > MAX_ROWS:
        raise ValueError(f"{name} must have at most {MAX_ROWS} rows, got {rows}")
    if rho._kind == Kind.SELECT:
        chosen = rho._places[1]
        if (place := first_true((chosen < 0) | (chosen >= dim))) is not None:
            raise IndexError(f"{name} must select from 0 to {dim - 1} (dim is {dim}), got {chosen[place]}")
    if (place := first_not_finite(rho._values)) is not None:
        raise ValueError(f"{name} must be finite as float32, got {rho._values[place]}")
    if rho._bias is not None:
        if len(rho._bias) != rows:
            raise ValueError(f"the bias of {name} must have the map's length {rows}, got {len(rho._bias)}")
        if (place := first_not_finite(rho._bias)) is not None:
            raise ValueError(f"the bias of {name} must be finite as float32, got {rho._bias[place]}")


def _offsets(offsets: Any, lengths: Indices, num_edges: int, rows: int) -> Floats:
    """A zero-padded table with a row for each edge, or one row for all."""
    table, given = _offset_table(offsets, num_edges, rows)
    lengths, given = np.broadcast_arrays(lengths, given)
    wrong = given != lengths
    if wrong.any() and table.shape == (num_edges, rows):  # An array may be padded as the residuals are.
        padding = np.arange(rows) >= lengths[:, None]
        wrong &= (given != rows) | (padding & (table != 0)).any(axis=1)
    if (place := first_true(wrong)) is not None:
        raise ValueError(
            f"the offset of edge {place[0]} must have the length {lengths[place]} of its maps, got {given[place]}"
        )
    if (place := first_not_finite(table)) is not None:
        raise ValueError(f"the offset of edge {place[0]} must be finite as float32, got {table[place]}")
    return narrow(table)


def _offset_table(offsets: Any, num_edges: int, rows: int) -> tuple[NDArray[Any], Indices]:
    """The offsets as rows, and the length of each as it was given."""
    if isinstance(offsets, list | tuple) and offsets and not np.isscalar(offsets[0]):
        vectors = [reals(vector, f"offsets[{edge}]") for edge, vector in enumerate(offsets)]
        for edge, vector in enumerate(vectors):
            if vector.ndim != 1:
                raise ValueError(f"offsets[{edge}] must be a vector, got shape {vector.shape}")
        given = np.array([len(vector) for vector in vectors])
        table = np.zeros((len(vectors), given.max()))
        for row, vector in zip(table, vectors, strict=True):
            row[: len(vector)] = vector
    else:
        table = reals(offsets, "offsets")
        if table.ndim == 1:
            if rows == 1 and len(table) != 1:
                table = table[:, None]
            elif len(table) or num_edges:
                return table[None], np.array([len(table)])
            else:
                table = np.zeros((0, rows))
        if table.ndim != 2:
            raise ValueError(f"offsets must have shape ({num_edges}, {rows}) or ({rows},), got {table.shape}")
        given = np.full(len(table), table.shape[1])
    if len(table) != num_edges:
        raise ValueError(f"offsets must have one vector for each of the {num_edges} edges, got {len(table)}")
    return table, given


def _encode(rho: Restriction, dim: int) -> NDArray[np.uint32]:
    rows = _rows(rho, dim)
    bits = narrow(rho._values.T).view(np.uint32).ravel()
    if not rho._places:
        return np.concatenate([np.array([rho._kind, rows], np.uint32), bits])
    row, column = (index.astype(np.int64) for index in rho._places)
    bounds, pairs = [], []
    start = 2 + (rows + 1) + (dim + 1)
    for line, other, count in ((row, column, rows), (column, row, dim)):
        order = np.lexsort((other, line))
        bounds.append(start + 2 * np.searchsorted(line[order], np.arange(count + 1)))
        pairs.append(np.stack([other[order], bits[order]], axis=1).ravel())
        start += 2 * len(bits)
    return np.concatenate([np.array([Kind.SPARSE, rows]), *bounds, *pairs]).astype(np.uint32)
