"""Prints a trace as WGSL: its private variables, then one function per stage."""

from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from phyz_env._trace.graph import BOOL, F32, NOTHING, U32, Node, Scalar, Scope, Stage, Trace
from phyz_env._trace.liveness import live_nodes, operands, walk
from phyz_env._trace.ops import kind_of
from phyz_env._trace.storage import Allocation

_INFIX = {op: op for op in ("+", "-", "*", "/", "<", "<=", "==", "&", "|", ">>")} | {"anchored": "+"}
_PREFIX = {"neg": "-", "!": "!"}
_LONGEST_INLINED = 70  # characters
_LARGEST, _SMALLEST = 3.4e38, 1.2e-38


class Printed(NamedTuple):
    text: str
    scratch_words: int  # for each invocation, at `scratch[in_scratch(word)]`
    operations: dict[str, int]  # in each stage


def literal(value: Scalar, kind: str, wide: bool = False) -> str:
    if kind == BOOL:
        return "true" if value else "false"
    if kind == U32:
        return f"{int(value)}u"
    number = 0.0 if abs(value) < _SMALLEST else min(max(float(value), -_LARGEST), _LARGEST)
    return f"{number!r}lf" if wide else f"{np.float32(number)!s}f"


def print_constants(constants: Mapping[str, int | bool]) -> str:
    return "".join(
        f"const {name} = {literal(value, BOOL if isinstance(value, bool) else U32)};\n"
        for name, value in constants.items()
    )


def print_trace(trace: Trace, *, wide: bool = False) -> Printed:
    """With `wide`, numbers are printed as float64."""
    return _Printer(trace, wide).printed()


class _Printer:
    def __init__(self, trace: Trace, wide: bool) -> None:
        self._trace, self._wide = trace, wide
        self._live = live_nodes(trace)
        self._storage = Allocation(self._live, trace.private_words)
        self._uses: Counter[Node] = Counter()
        self._named: set[Node] = set()  # read from another block, so never inlined
        self._shared: set[Node] = set()  # read by another stage, so kept in a private variable
        self._names: dict[Node, str] = {}
        self._inlined: dict[Node, str] = {}  # written out at their only use
        self._declarations: dict[str, None] = {}
        self._lines: list[str] = []
        self._count = 0
        self._begin_stretch("")
        for stage in trace.stages:
            self._note_use(stage.result, stage.body)
            for node in walk(stage.body):
                if node in self._live:
                    for operand, block in operands(node):
                        self._note_use(operand, block)

    def _note_use(self, value: Scalar, block: Scope) -> None:
        if isinstance(value, Node):
            self._uses[value] += 1
            if value.block is not block:
                self._named.add(value)
            if value.block.stage is not block.stage:
                self._shared.add(value)

    def printed(self) -> Printed:
        for stage in self._trace.stages:
            self._function(stage)
        return Printed(
            "\n".join([*self._storage.declarations, *self._declarations, *self._lines, ""]),
            self._storage.scratch_words,
            Counter(node.block.stage.name for node in self._live if node.op != "neg"),
        )

    def _function(self, stage: Stage) -> None:
        self._count = 0
        parameters = ", ".join(f"{name}: {kind}" for name, kind in stage.parameters.items())
        returns = "" if stage.result is None else f" -> {kind_of(stage.result)}"
        self._lines += ["", f"fn {stage.name}({parameters}){returns} {{"]
        self._block(stage.body, "  ")
        if returns:
            self._lines.append(f"  return {self._bare(stage.result, kind_of(stage.result))};")
        self._lines.append("}")

    def _block(self, block: Scope, indent: str) -> None:
        self._begin_stretch(indent)
        for node in block.nodes:
            if node not in self._live or node.op in ("index", "carried", "steady"):
                continue
            if node.op == "loop":
                self._loop(node, indent)
                self._begin_stretch(indent)
            elif node.op == "store":
                value = self._bare(node.args[0], node.kind)
                if node.detail in self._storage.in_scratch:
                    value = f"bitcast<u32>({value})"
                self._lines.append(f"{indent}{self._location(node, node.args[1:])} = {value};")
            elif node.kind == NOTHING:
                self._lines.append(f"{indent}{self._expression(node)};")
            else:
                self._value(node, self._expression(node), indent)

    def _begin_stretch(self, indent: str) -> None:
        self._indent = indent
        self._loaded: dict[str, str] = {}  # the names of the steady values, until the next branch or loop

    def _value(self, node: Node, text: str, indent: str) -> None:
        movable = node.op not in ("load", "call") and node not in self._named
        if node in self._shared:
            name = self._names[node] = self._fresh(node.block.stage.name + "_")
            self._declarations[f"var<private> {name}: {node.kind};"] = None
            self._lines.append(f"{indent}{name} = {text};")
        elif node.op in ("name", "result"):
            self._names[node] = text
        elif movable and (self._uses[node] == 1 or node.op == "neg") and len(text) <= _LONGEST_INLINED:
            self._inlined[node] = text
        else:
            self._bind(node, text, indent)

    def _bind(self, node: Node, text: str, indent: str) -> None:
        name = self._names[node] = self._fresh("t")
        self._lines.append(f"{indent}let {name} = {text};")

    def _loop(self, node: Node, indent: str) -> None:
        parts, inner = node.detail, indent + "  "
        carried = [x for x in parts.carried if x in self._live]
        variables = [self._fresh("s") for _ in carried]
        for name, x in zip(variables, carried, strict=True):
            self._lines.append(f"{indent}var {name} = {self._bare(parts.initial[x.detail], x.kind)};")
        if len(node.args) == 1:
            self._lines.append(f"{indent}if {self._bare(node.args[0], BOOL)} {{")
        else:
            index = self._names[parts.index] = self._fresh("i")
            first, last = (self._operand(bound, U32) for bound in node.args)
            self._lines.append(f"{indent}for (var {index} = {first}; {index} < {last}; {index}++) {{")
            for name, x in zip(variables, carried, strict=True):
                self._bind(x, name, inner)
        self._block(parts.body, inner)
        for name, x in zip(variables, carried, strict=True):
            self._lines.append(f"{inner}{name} = {self._bare(parts.updated[x.detail], x.kind)};")
        if parts.stop is not None:
            self._lines.append(f"{inner}if ({self._bare(parts.stop, BOOL)}) {{ break; }}")
        self._lines.append(f"{indent}}}")
        self._names.update(zip(carried, variables, strict=True))

    def _expression(self, node: Node) -> str:
        op, args = node.op, node.args
        if op in _INFIX:
            kind = kind_of(*args)
            left = self._operand(args[0], kind)
            if op in "+-" and args[0] in self._inlined and args[0].op in "+-*":
                left = left[1:-1]
            return f"{left} {_INFIX[op]} {self._operand(args[1], kind)}"
        if op in _PREFIX:
            return _PREFIX[op] + self._operand(args[0], node.kind)
        if op == "load":
            location = self._location(node, args)
            return f"bitcast<{node.kind}>({location})" if node.detail in self._storage.in_scratch else location
        if op == "name":
            return str(node.detail)
        if op == "result":
            return self._names[node.detail]
        if op.startswith("."):
            return self._operand(args[0], F32) + op
        return f"{node.detail if op == 'call' else op}({', '.join(self._bare(x, node.kind) for x in args)})"

    def _location(self, node: Node, index: tuple[Scalar, ...]) -> str:
        pattern: str = self._storage.patterns.get(node.detail, node.detail.pattern)
        return pattern.format(*(self._bare(x, U32) for x in index))

    def _bare(self, value: Scalar, kind: str) -> str:
        if not isinstance(value, Node):
            return literal(value, U32 if isinstance(value, np.uint32) else kind, self._wide)
        if value.op == "steady":
            if value.detail not in self._loaded:
                self._bind(value, value.detail, self._indent)
                self._loaded[value.detail] = self._names[value]
            return self._loaded[value.detail]
        return self._inlined.get(value) or self._names[value]

    def _operand(self, value: Scalar, kind: str) -> str:
        text = self._bare(value, kind)
        compound = value in self._inlined and (value.op in _INFIX or value.op in _PREFIX)
        return f"({text})" if compound else text

    def _fresh(self, prefix: str) -> str:
        self._count += 1
        return f"{prefix}{self._count}"
