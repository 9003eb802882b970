"""Symbolic scalars, and the trace that records what is done with them."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Scalar: TypeAlias = Any  # a number or a Node
Vector: TypeAlias = NDArray[Any]  # scalars in any shape

F32, U32, BOOL = "f32", "u32", "bool"
NOTHING = "nothing"  # the kind of a call that gives no value

_active: ContextVar[Trace | None] = ContextVar("trace", default=None)


class Node:
    """One operation on earlier nodes and numbers. Arithmetic folds zeros, ones and signs."""

    __slots__ = ("args", "block", "detail", "id", "kind", "op")

    def __init__(self, op: str, kind: str, args: tuple[Scalar, ...], detail: Any, block: Scope) -> None:
        self.op, self.kind, self.args, self.detail, self.block = op, kind, args, detail, block
        block.trace.count += 1
        self.id = block.trace.count
        block.nodes.append(self)

    def __bool__(self) -> bool:
        raise TypeError("a traced value has no truth value: use where(condition, a, b), and & | ~ for logic")

    def __add__(self, other: Scalar) -> Scalar:
        return NotImplemented if isinstance(other, np.ndarray) else _add(self, other)

    def __sub__(self, other: Scalar) -> Scalar:
        return NotImplemented if isinstance(other, np.ndarray) else _subtract(self, other)

    def __rsub__(self, other: Scalar) -> Scalar:
        return _subtract(other, self)

    def __mul__(self, other: Scalar) -> Scalar:
        return NotImplemented if isinstance(other, np.ndarray) else _multiply(self, other)

    __radd__ = __add__
    __rmul__ = __mul__

    def __truediv__(self, other: Scalar) -> Scalar:
        return pure("/", F32, self, other) if isinstance(other, Node) else self * (1.0 / other)

    def __rtruediv__(self, other: Scalar) -> Scalar:
        return 0.0 if other == 0 else pure("/", F32, other, self)

    def __neg__(self) -> Scalar:
        return self.args[0] if self.op == "neg" else pure("neg", F32, self)

    def __abs__(self) -> Scalar:
        return pure("abs", F32, self.args[0] if self.op == "neg" else self)

    def __lt__(self, other: Scalar) -> Scalar:
        return pure("<", BOOL, self, other)

    def __le__(self, other: Scalar) -> Scalar:
        return pure("<=", BOOL, self, other)

    def __gt__(self, other: Scalar) -> Scalar:
        return pure("<", BOOL, other, self)

    def __ge__(self, other: Scalar) -> Scalar:
        return pure("<=", BOOL, other, self)

    def __and__(self, other: Scalar) -> Scalar:
        if isinstance(other, bool | np.bool_):
            return self if other else np.False_
        return pure("&", self.kind, self, other)

    def __or__(self, other: Scalar) -> Scalar:
        if isinstance(other, Node):
            return pure("|", self.kind, self, other)
        return self if not other else np.True_ if self.kind == BOOL else pure("|", U32, self, other)

    __rand__ = __and__
    __ror__ = __or__

    def __invert__(self) -> Scalar:
        return pure("!", BOOL, self)

    def __rshift__(self, other: Scalar) -> Scalar:
        return pure(">>", U32, self, other)


@dataclass(eq=False)
class Scope:
    """The body of a function or of a loop: nodes in the order they were made."""

    trace: Trace
    stage: Stage
    parent: Scope | None = None
    owner: Node | None = None  # the loop
    nodes: list[Node] = field(default_factory=list)
    interned: dict[tuple[Any, ...], Node] = field(default_factory=dict)


@dataclass(eq=False)
class Stage:
    """One WGSL function. A later stage may use its nodes, and then sees them as of its latest call."""

    name: str
    parameters: dict[str, str]
    body: Scope = field(init=False)
    result: Scalar = None


class Trace:
    """The stages of one kernel, and the constant words that they look up."""

    def __init__(self) -> None:
        self.stages: list[Stage] = []
        self.table: list[int] = []
        self.private_words = 0  # that the hand-written shaders declare
        self.count = 0
        self.block: Scope

    @contextmanager
    def recording(self) -> Iterator[None]:
        token = _active.set(self)
        try:
            yield
        finally:
            _active.reset(token)

    def stage(self, function: Callable[..., Scalar], name: str | None = None, /, **parameters: str) -> None:
        """Records a call of `function` as a WGSL function of its name, with parameters of the given kinds."""
        stage = Stage(name or function.__name__, parameters)
        self.block = stage.body = Scope(self, stage)
        self.stages.append(stage)
        stage.result = function(*(Node("name", kind, (), key, self.block) for key, kind in parameters.items()))


def active_trace() -> Trace | None:
    """The trace being recorded; None while the code runs on numbers."""
    return _active.get()


def current_block() -> Scope:
    trace = _active.get()
    if trace is None:
        raise RuntimeError("a traced value was used after its trace ended")
    return trace.block


@contextmanager
def discarding() -> Iterator[None]:
    """Leaves what is traced inside out of the kernel. None of its nodes may be used afterwards."""
    block = current_block()
    trace, count, words = block.trace, block.trace.count, len(block.trace.table)
    trace.block = Scope(trace, block.stage, block)
    try:
        yield
    finally:
        trace.block, trace.count = block, count
        del trace.table[words:]


def pure(op: str, kind: str, *args: Scalar) -> Node:
    """An operation without side effects, shared with an equal one that is still in scope."""
    block = current_block()
    key = (op, kind, *args)  # 1.0, 1 and True are equal as keys.
    scope: Scope | None = block
    while scope is not None:
        if (known := scope.interned.get(key)) is not None:
            return known
        scope = scope.parent
    node = block.interned[key] = Node(op, kind, args, None, block)
    return node


def anchored(base: Scalar, offset: Scalar) -> Scalar:
    """base + offset, where base may be huge: a difference of two such values cancels the bases first."""
    if isinstance(base, Node) and isinstance(offset, Node):
        return pure("anchored", F32, base, offset)
    return base + offset


def _unsigned(x: Scalar) -> tuple[Scalar, bool]:
    if isinstance(x, Node):
        return (x.args[0], True) if x.op == "neg" else (x, False)
    return abs(float(x)), bool(x < 0)


def _ordered(a: Scalar, b: Scalar) -> bool:
    return not isinstance(b, Node) or (isinstance(a, Node) and a.id <= b.id)


def _add(a: Node, b: Scalar) -> Scalar:
    if a.kind == U32:
        return pure("+", U32, a, b) if isinstance(b, Node) or b else a
    return _signed_sum(*_unsigned(a), *_unsigned(b))


def _subtract(a: Scalar, b: Scalar) -> Scalar:
    if isinstance(a, Node) and isinstance(b, Node) and a.op == b.op == "anchored":
        return (a.args[0] - b.args[0]) + (a.args[1] - b.args[1])
    if any(isinstance(x, Node) and x.kind == U32 for x in (a, b)):
        return pure("-", U32, a, b) if isinstance(b, Node) or b else a
    y, negative = _unsigned(b)
    return _signed_sum(*_unsigned(a), y, not negative)


def _signed_sum(x: Scalar, x_negative: bool, y: Scalar, y_negative: bool) -> Scalar:
    if not _ordered(x, y):
        x, x_negative, y, y_negative = y, y_negative, x, x_negative
    if not isinstance(y, Node) and y == 0:
        total = x
    elif x_negative == y_negative:
        total = pure("+", F32, x, y)
    else:
        total = 0.0 if x is y else pure("-", F32, x, y)
    return -total if x_negative else total


def _multiply(a: Node, b: Scalar) -> Scalar:
    if not isinstance(b, Node) and b in (0, 1):
        return a if b else 0.0
    if a.kind == U32:
        return pure("*", U32, a, b)
    (x, x_negative), (y, y_negative) = _unsigned(a), _unsigned(b)
    if not _ordered(x, y):
        x, y = y, x
    product = x if not isinstance(y, Node) and y == 1 else pure("*", F32, x, y)
    return -product if x_negative != y_negative else product
