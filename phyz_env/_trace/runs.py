"""Goes through a long vector with loops where it can. Each access to a buffer takes milliseconds to compile."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from typing import Any, TypeAlias

import numpy as np

from phyz_env._trace.graph import Node, Scalar, Vector, active_trace, current_block, pure
from phyz_env._trace.liveness import walk
from phyz_env._trace.ops import magnitude_bits, maximum, to_bits
from phyz_env._trace.variables import Place, Table, lookup, loop, spare_table

_Entry: TypeAlias = Callable[[Scalar], Scalar]

_SHORTEST_RUN = 72  # A loop waits for each load in turn, which a small model's step would feel.
_LONGEST_GATHERED = 1024  # A longer array would crowd the others out of private memory.


@dataclass(frozen=True)
class _Copy:
    """What the entries of a run have in common: each is loaded from `shift` further on, and goes through `casts`."""

    pattern: str
    kind: str
    shift: int
    casts: tuple[tuple[str, str], ...]

    def load(self, index: Scalar) -> Scalar:
        at = index + self.shift if self.shift >= 0 else index - abs(self.shift)  # Indices are unsigned.
        value = Place(self.pattern, self.kind).load(at)
        for op, kind in reversed(self.casts):
            value = pure(op, kind, value)
        return value


def store_all(place: Place, values: Iterable[Scalar], first: int = 0) -> None:
    """As a store of each value in turn, from index `first` on. Places of different patterns must not overlap."""
    for indices, run, entry in _runs(values, first, place.pattern):
        if entry:
            loop(indices[0], indices[-1] + 1, partial(_store_one, place, entry))
        else:
            for index, value in zip(indices, run, strict=True):
                place.store(value, index)


def store_gathered(place: Place, values: Iterable[Scalar]) -> None:
    """As `store_all` of their bits. A long stretch of computed values goes through a private array and a loop.

    That compiles sooner, and takes a little longer to run.
    """
    for is_computed, runs in groupby(_runs(values, 0, place.pattern), key=lambda run: run[2] is None):
        indices, stretch = zip(*(pair for some, run, _ in runs for pair in zip(some, run, strict=True)), strict=True)
        if is_computed and _SHORTEST_RUN <= len(stretch) <= _LONGEST_GATHERED:
            gathered = spare_table("gathered", len(stretch), 1, fold=False)
            for k, value in enumerate(stretch):
                gathered[k] = [value]
            loop(0, len(stretch), partial(_store_row, place, gathered, indices[0]))
        else:
            store_all(place, map(to_bits, stretch), indices[0])


def largest_bits(values: Iterable[Scalar]) -> Scalar:
    """As `magnitude_bits`."""
    largest, rest = np.uint32(0), list[Scalar]()
    for indices, run, entry in _runs((x for x in values if isinstance(x, Node)), 0, ""):
        if entry:
            (largest,) = loop(indices[0], indices[-1] + 1, partial(_keep_larger, entry), [largest])
        else:
            rest += run
    return maximum(largest, magnitude_bits(rest)) if isinstance(largest, Node) else magnitude_bits(rest)


def _runs(values: Iterable[Scalar], first: int, written: str) -> Iterator[tuple[Any, Any, _Entry | None]]:
    """The indices and the values of each run; and if a loop can serve, how that gets the value at an index."""
    for source, group in groupby(enumerate(values, first), key=lambda entry: _source(*entry)):
        indices, run = zip(*group, strict=True)
        entry: _Entry | None = None
        if len(run) >= _SHORTEST_RUN and active_trace():
            if source is None:
                entry = partial(lookup, run, first=indices[0])
            elif isinstance(source, _Copy) and source.pattern != written and _is_intact(source, run):
                entry = source.load
        yield indices, run, entry


def _steps(value: Node) -> Iterator[Node]:
    """A value, and whatever it is a bitcast of."""
    yield value
    if value.op.startswith("bitcast"):
        yield from _steps(value.args[0])


def _source(index: int, value: Scalar) -> Any:
    """None for a constant."""
    if not isinstance(value, Node):
        return None
    *casts, load = _steps(value)
    if load.op != "load" or load.detail.name or len(load.args) != 1 or isinstance(load.args[0], Node):
        return value
    return _Copy(load.detail.pattern, load.kind, int(load.args[0]) - index, tuple((x.op, x.kind) for x in casts))


def _is_intact(source: _Copy, run: tuple[Scalar, ...]) -> bool:
    """A loop loads the values again, so nothing may have been stored over them."""
    block, loads = current_block(), [list(_steps(value))[-1] for value in run]
    if any(load.block is not block for load in loads):
        return False
    since = min(load.id for load in loads)
    return not any(x.op == "store" and x.id > since and x.detail.pattern == source.pattern for x in walk(block))


def _store_one(place: Place, entry: _Entry, index: Scalar, _: Vector) -> None:
    place.store(entry(index), index)


def _store_row(place: Place, rows: Table, first: int, k: Scalar, _: Vector) -> None:
    place.store(to_bits(rows[k][0]), k + first)


def _keep_larger(entry: _Entry, index: Scalar, largest: Vector) -> list[Scalar]:
    return [maximum(largest[0], magnitude_bits([entry(index)]))]
