"""What traced code can read and write, and its one kind of loop. Outside a trace these hold numbers."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from phyz_env._trace.graph import F32, NOTHING, U32, Node, Scalar, Scope, Vector, active_trace, current_block, pure
from phyz_env._trace.ops import from_bits, kind_of, same, vector, where

_LONGEST_SELECT_CHAIN = 4
_LONGEST_COLD_TABLE = 64


@dataclass(eq=False)
class Place:
    """A WGSL location, with `{}` for each index.

    A place with a `name` belongs to the trace, and vanishes with its stores if nothing reads it.
    Any other is declared in shaders/, and every store to it is kept.
    An array of the trace's own has a `length`. It may live in the scratch buffer, so it starts with any contents.
    A `cold` one is seldom used. It stays in memory, and takes no registers from a busy loop.
    """

    pattern: str
    kind: str = F32
    name: str = ""
    length: int = 0
    cold: bool = False
    numbers: dict[tuple[int, ...], Scalar] = field(default_factory=dict)

    def load(self, *index: Scalar) -> Scalar:
        if active_trace() is None:
            return self.numbers.get(index, 0.0 if self.kind == F32 else 0)
        return Node("load", self.kind, index, self, current_block())

    def store(self, value: Scalar, *index: Scalar) -> None:
        if active_trace() is None:
            self.numbers[index] = value
        else:
            Node("store", self.kind, (value, *index), self, current_block())


def steady(expression: str) -> Node:
    """A float in a buffer that does not change while it is in use.

    It is loaded at its first use between one branch or loop and the next, so no register holds it across them.
    """
    return Node("steady", F32, (), expression, current_block())


def variable(name: str, kind: str = F32, length: int | None = None, *, cold: bool = False) -> Place:
    """A private scalar of the trace's own, or an array of them."""
    return Place(name, kind, name) if length is None else Place(name + "[{}]", kind, name, max(length, 1), cold)


class Variables:
    """A vector that stages change in place. A `cold` one is seldom written or read."""

    def __init__(self, name: str, width: int, *, cold: bool = False) -> None:
        array = variable(name, F32, width, cold=True)
        self._entries: list[tuple[Place, tuple[int, ...]]]
        self._entries = [(array, (k,)) if cold else (variable(f"{name}_{k}"), ()) for k in range(width)]

    def __len__(self) -> int:
        return len(self._entries)

    def get(self) -> Vector:
        return vector(place.load(*index) for place, index in self._entries)

    def set(self, values: Any) -> None:
        for (place, index), value in zip(self._entries, values, strict=True):
            place.store(value, *index)


class Table:
    """Rows of equal width, indexed at run time.

    With `fold`, a column into which only one constant is ever written reads as that constant, which
    carries a model's zeros through memory. Each kind of write must then be traced before the first read.
    """

    def __init__(self, name: str, length: int, width: int, *, fold: bool = True, cold: bool = False) -> None:
        self._columns = [variable(f"{name}_{k}", F32, length, cold=cold) for k in range(width)]
        self._fold = fold and active_trace() is not None
        self._constants: list[Scalar] | None = None
        self._read = False

    def __setitem__(self, index: Scalar, row: Any) -> None:
        for column, value in zip(self._columns, row, strict=True):
            column.store(value, index)
        if self._fold:
            known = row if self._constants is None else self._constants
            constants = [
                x if x is not None and not isinstance(x, Node) and same(x, y) else None
                for x, y in zip(known, row, strict=True)
            ]
            if self._read and constants != self._constants:
                raise RuntimeError(f"{self._columns[0].pattern} was read as a constant, then changed")
            self._constants = constants

    def __getitem__(self, index: Scalar) -> Vector:
        self._read = True
        constants = self._constants or [None] * len(self._columns)
        return vector(
            column.load(index) if x is None else x for column, x in zip(self._columns, constants, strict=True)
        )


def spare_table(name: str, length: int, width: int, *, fold: bool = True) -> Table:
    """A seldom used table that no other has the name of, for code that may be traced more than once.

    A long one stays in memory by itself, and its entries compile faster if their indices are not hidden.
    """
    trace = active_trace()
    if trace is not None:
        trace.count += 1
    return Table(f"{name}{trace.count if trace else 0}", length, width, fold=fold, cold=length <= _LONGEST_COLD_TABLE)


def lookup(values: Sequence[Scalar], index: Scalar, first: int = 0) -> Scalar:
    """values[index - first]: a constant, a few selects, or a load from the model's table."""
    trace = active_trace()
    if trace is None or not isinstance(index, Node):
        return values[int(index) - first]
    starts = [k for k in range(1, len(values)) if not same(values[k], values[k - 1])]
    if len(starts) <= _LONGEST_SELECT_CHAIN or any(isinstance(x, Node) for x in values):
        result = values[0]
        for k in starts:
            result = where(index < first + k, result, values[k])
        return result
    kind = kind_of(values[0])
    trace.table += [0] * (first - len(trace.table))  # keeps the offset below unsigned
    word = pure("table_word", U32, index + (len(trace.table) - first))
    trace.table += np.array(values, np.uint32 if kind == U32 else np.float32).view(np.uint32).tolist()
    return word if kind == U32 else from_bits(word)


def call(function: str, kind: str | None, *args: Scalar) -> Node:
    """Calls a function in shaders/ that has a side effect, so it is neither shared nor dropped."""
    return Node("call", kind or NOTHING, args, function, current_block())


@dataclass(eq=False)
class Loop:
    """The parts of a "loop" node. Its own arguments are its two bounds, or the condition of its only pass."""

    body: Scope
    index: Node
    initial: list[Scalar]
    carried: list[Node]
    updated: list[Scalar] = field(default_factory=list)
    stop: Scalar = None


def loop(
    first: Scalar,
    last: Scalar,
    body: Callable[[Scalar, Vector], Any],
    initial: Any = (),
    until: Callable[[Vector], Scalar] | None = None,
) -> Vector:
    """Runs `values = body(index, values)` for first <= index < last, or until `until(values)` holds."""
    return _repeat((first, last), body, initial, until)


def when(condition: Scalar, body: Callable[[], Any], otherwise: Any = ()) -> Vector:
    """`body()` where the condition holds. Unlike `where`, it skips the work elsewhere."""
    if isinstance(condition, Node):
        return _repeat((condition,), lambda _index, _values: body(), otherwise, None)
    result = body() if condition else None
    return vector(otherwise if result is None else result)


def _repeat(
    bounds: tuple[Scalar, ...],
    body: Callable[[Scalar, Vector], Any],
    initial: Any,
    until: Callable[[Vector], Scalar] | None,
) -> Vector:
    def advance(index: Scalar, values: Vector) -> Vector:
        result = body(index, values)
        return values if result is None else vector(result)

    trace = active_trace()
    if trace is None:
        values = vector(initial)
        for index in range(*map(int, bounds)):
            values = advance(index, values)
            if until and until(values):
                break
        return values

    outer = trace.block
    node = Node("loop", U32, bounds, None, outer)
    inner = trace.block = Scope(trace, outer.stage, outer, node)
    carried = [Node("carried", kind_of(x), (), k, inner) for k, x in enumerate(initial)]
    parts = node.detail = Loop(inner, Node("index", U32, (), None, inner), list(initial), carried)
    updated = advance(parts.index, vector(carried))
    parts.updated, parts.stop = list(updated), until(updated) if until else None
    trace.block = outer
    return vector(
        start if end is value else Node("result", value.kind, (), value, outer)
        for start, value, end in zip(parts.initial, carried, updated, strict=True)
    )
