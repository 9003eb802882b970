"""Spreads traced work over the lanes of a workgroup.

The work is first traced as a draft, element by element (a joint, say), with each element's own numbers in it. Elements
whose expressions have the same shape then share one WGSL function, and the numbers in which they differ go to a table.
So code that was written for one element at a time runs on all of them side by side, and does not grow with the model.
"""

import operator
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from phyz_env._trace.graph import F32, U32, Node, Scalar, Trace, Vector, current_block, pure
from phyz_env._trace.ops import vector
from phyz_env._trace.variables import Place, call, lookup, loop

_FOLDING: dict[str, Callable[..., Scalar]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "neg": operator.neg,
}


class Store(NamedTuple):
    """A call of the WGSL function `set_<array>(index, value)`."""

    array: str
    at: int
    value: Node


Element = list[Store]  # what one lane does. All its loads come before its stores.


class Total(NamedTuple):
    """A call of `set_<array>(index, start + sum(terms))`."""

    array: str
    at: int
    terms: list[Node]
    start: float = 0.0


def datum(value: Scalar) -> Scalar:
    """A number that a draft does not fold, so that a 0 or a 1 leaves its element's shape as it is."""
    return value if isinstance(value, Node) else Node("datum", F32, (float(value),), None, current_block())


def entry(array: str, kind: str, index: int) -> Node:
    """In a draft, what the WGSL function `<array>(index)` gives."""
    return pure(f"[{array}", kind, np.uint32(index))


class _Shape(NamedTuple):
    """Operations in order. An argument is the number of an earlier one, or the type of the element's next constant."""

    operations: tuple[tuple[str, str, tuple[int | str, ...]], ...]
    stores: tuple[tuple[str, int], ...]


class Passes:
    """Adds a WGSL function for each pass, which every lane calls. Passes must run in the order they were added in.

    Attributes:
        text: Those functions. They need the constant `LANES` and the variable `lane`.
    """

    def __init__(self, trace: Trace) -> None:
        self._trace, self.text = trace, ""
        self._kept: dict[Node, Scalar] = {}
        self._retired: set[str] = set()

    def add(self, name: str, elements: Iterable[Element]) -> None:
        groups: dict[_Shape, list[list[Any]]] = defaultdict(list)
        for element in self._without_races([element for element in elements if element]):
            shape, constants = self._shape_of(element)
            groups[shape].append(constants)
        self.text += f"\nfn {name}() {{\n"
        for number, (shape, members) in enumerate(groups.items()):
            self._spread(partial(_store, shape, members), f"{name}_{number}", len(members))
        self.text += "}\n"

    def add_totals(self, name: str, totals: list[Total]) -> None:
        """A pass in which a lane loops over the terms of a sum, so that sums of any length have one shape.

        They must all be for one array, and none may read another.
        """
        totals = sorted(totals, key=lambda total: -len(total.terms))  # Neighbours then take about as long.
        groups: dict[_Shape, list[tuple[int, list[Any]]]] = defaultdict(list)
        for k, total in enumerate(totals):
            for term in total.terms:
                shape, constants = self._shape_of([Store("", 0, self._kept.get(term, term))])
                groups[shape].append((k, constants))

        def add_up(k: Node) -> None:
            value = vector([lookup([float(total.start) for total in totals], k)])
            for shape, terms in groups.items():
                owners, members = zip(*terms, strict=True)
                starts = np.searchsorted(owners, range(len(totals) + 1)).astype(np.uint32)
                first, last = (_entry_of(tuple(bounds), k) for bounds in (starts[:-1], starts[1:]))
                value = loop(first, last, partial(_add_term, shape, members), value)
            at = _entry_of(tuple(np.uint32(total.at) for total in totals), k)
            call(f"set_{totals[0].array}", None, at, pure("Real", "Real", *value))

        self.text += f"\nfn {name}() {{\n"
        if totals:
            self._spread(add_up, f"{name}_0", len(totals))
        self.text += "}\n"

    def _spread(self, function: Callable[[Node], None], name: str, count: int) -> None:
        with self._trace.recording():
            self._trace.stage(function, name, k=U32)
        self.text += f"  for (var k = lane; k < {count}u; k += LANES) {{ {name}(k); }}\n"

    def keep(self, values: Iterable[Scalar], stored: Iterable[Scalar]) -> None:
        """Has later passes read `values` from where an earlier one stored them, and not work them out again."""
        for value, load in zip(values, stored, strict=True):
            if isinstance(value, Node) and value is not load:
                self._kept.setdefault(*((value.args[0], -load) if value.op == "neg" else (value, load)))

    def retire(self, array: str) -> None:
        """Says that an array is overwritten from here on, so that a later pass that reads it is caught."""
        self._retired.add(array)

    def _nodes(self, element: Element) -> Iterator[Node]:
        """Each after its arguments."""
        seen: set[Node] = set()
        pending = [(store.value, False) for store in reversed(element)]
        while pending:
            node, ready = pending.pop()
            if ready:
                yield node
            elif node not in seen:
                seen.add(node)
                pending.append((node, True))
                pending += [(x, False) for x in reversed(self._arguments(node)) if isinstance(x, Node)]

    def _arguments(self, node: Node) -> list[Scalar]:
        return [self._kept.get(x, x) if isinstance(x, Node) else x for x in node.args]

    def _without_races(self, elements: list[Element]) -> Iterable[Element]:
        """Joins an element that reads what another one stores with that one."""
        leaders = list(range(len(elements)))

        def leader(k: int) -> int:
            while leaders[k] != k:
                k = leaders[k]
            return k

        writers = {(f"[{store.array}", store.at): k for k, element in enumerate(elements) for store in element}
        for k, element in enumerate(elements):
            for node in self._nodes(element):
                if node.op.startswith("["):
                    assert node.op[1:] not in self._retired, f"{node.op[1:]} is read after it was overwritten"
                    leaders[leader(writers.get((node.op, int(node.args[0])), k))] = leader(k)
        joined: dict[int, Element] = defaultdict(list)
        for k, element in enumerate(elements):
            joined[leader(k)] += element
        return joined.values()

    def _shape_of(self, element: Element) -> tuple[_Shape, list[Any]]:
        numbers: dict[Node, int] = {}
        operations: list[tuple[str, str, tuple[int | str, ...]]] = []
        constants: list[Any] = []
        for node in self._nodes(element):
            arguments = self._arguments(node)
            constants += [x for x in arguments if not isinstance(x, Node)]
            references = tuple(numbers[x] if isinstance(x, Node) else _type_of(x) for x in arguments)
            numbers[node] = len(operations)
            operations.append((node.op, node.kind, references))
        stores = tuple((store.array, numbers[store.value]) for store in element)
        return _Shape(tuple(operations), stores), constants + [np.uint32(store.at) for store in element]


def _type_of(constant: Any) -> str:
    return U32 if isinstance(constant, np.uint32) else F32


def _store(shape: _Shape, members: Sequence[list[Any]], k: Node) -> None:
    values, indices = _replay(shape, members, k)
    for array, number in shape.stores:
        call(f"set_{array}", None, next(indices), values[number])


def _add_term(shape: _Shape, members: Sequence[list[Any]], k: Node, total: Vector) -> Vector:
    return vector([total[0] + _replay(shape, members, k)[0][-1]])


def _replay(shape: _Shape, members: Sequence[list[Any]], k: Node) -> tuple[list[Scalar], Iterator[Scalar]]:
    """Member k's value of each operation, and the indices that it stores at."""
    known: dict[tuple[Any, ...], Scalar] = {}

    def constant(column: tuple[Any, ...]) -> Scalar:
        key = (_type_of(column[0]), *column)
        if key not in known:
            known[key] = _entry_of(column, k)
        return known[key]

    constants = map(constant, zip(*members, strict=True))
    values: list[Scalar] = []
    for op, kind, references in shape.operations:
        arguments = [values[x] if isinstance(x, int) else next(constants) for x in references]
        if op == "datum":
            values.append(arguments[0])
        elif op.startswith("["):
            values.append(Place(f"{op[1:]}({{}})", kind).load(*arguments))
        elif op in _FOLDING and kind == F32:
            values.append(_FOLDING[op](*arguments))
        else:
            values.append(pure(op, kind, *arguments))
    return values, constants


def _entry_of(column: tuple[Any, ...], k: Node) -> Scalar:
    """Indices that rise evenly need no table."""
    steps = set(np.diff(np.array(column, float)).tolist())
    if _type_of(column[0]) == U32 and len(steps) == 1 and min(steps) > 0:
        return k * np.uint32(min(steps)) + column[0]
    return lookup(column, k)
