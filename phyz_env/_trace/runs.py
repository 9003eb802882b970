"""Stores a long vector with loops where it can. A driver takes milliseconds to compile each access to a buffer."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from typing import Any

from phyz_env._trace.graph import Node, Scalar, Vector, active_trace, current_block, pure
from phyz_env._trace.liveness import walk
from phyz_env._trace.variables import Place, loop

_SHORTEST_RUN = 96  # A loop waits for each load in turn, which a small model's step would feel.


@dataclass(frozen=True)
class _Copy:
    """What the entries of a run have in common: each is loaded from `shift` further on, and goes through `casts`."""

    pattern: str
    kind: str
    shift: int
    casts: tuple[tuple[str, str], ...]


def store_all(place: Place, values: Iterable[Scalar], first: int = 0) -> None:
    """As a store of each value in turn, from index `first` on. Places of different patterns must not overlap."""
    for source, group in groupby(enumerate(values, first), key=lambda entry: _source(*entry)):
        indices, run = zip(*group, strict=True)
        if len(run) >= _SHORTEST_RUN and active_trace() and _can_loop(place, source, run):
            loop(indices[0], indices[-1] + 1, partial(_store_one, place, source))
        else:
            for index, value in zip(indices, run, strict=True):
                place.store(value, index)


def _steps(value: Node) -> Iterator[Node]:
    """A value, and whatever it is a bitcast of."""
    yield value
    if value.op.startswith("bitcast"):
        yield from _steps(value.args[0])


def _source(index: int, value: Scalar) -> Any:
    if not isinstance(value, Node):
        return value
    *casts, load = _steps(value)
    if load.op != "load" or load.detail.name or len(load.args) != 1 or isinstance(load.args[0], Node):
        return value
    return _Copy(load.detail.pattern, load.kind, int(load.args[0]) - index, tuple((x.op, x.kind) for x in casts))


def _can_loop(place: Place, source: Any, run: tuple[Scalar, ...]) -> bool:
    """A copy loads its values again, so nothing may have been stored over them."""
    if not isinstance(source, _Copy):
        return True
    block, loads = current_block(), [list(_steps(value))[-1] for value in run]
    if source.pattern == place.pattern or any(load.block is not block for load in loads):
        return False
    since = min(load.id for load in loads)
    return not any(x.op == "store" and x.id > since and x.detail.pattern == source.pattern for x in walk(block))


def _store_one(place: Place, source: Any, index: Scalar, _: Vector) -> None:
    value = source
    if isinstance(source, _Copy):
        at = index + source.shift if source.shift >= 0 else index - abs(source.shift)  # Indices are unsigned.
        value = Place(source.pattern, source.kind).load(at)
        for op, kind in reversed(source.casts):
            value = pure(op, kind, value)
    place.store(value, index)
