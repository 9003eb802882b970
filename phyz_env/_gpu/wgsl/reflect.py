"""Reads a kernel's bindings and workgroup size from its WGSL.

The source has already compiled, so this is a search for a few declarations and not a parser. That keeps it to
milliseconds on a generated source of a megabyte.
"""

import ast
import contextlib
import operator
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

_LINE_COMMENT = re.compile(r"//[^\n]*")
_COMMENT_MARK = re.compile(r"//[^\n]*|/\*")
_BLOCK_MARK = re.compile(r"/\*|\*/")
_VARIABLE = re.compile(r"\bvar\b\s*(?:<([^>]*)>)?\s*(\w+)\s*:(.*)", re.S)
_ATTRIBUTE = re.compile(r"@\s*(\w+)\s*")
_SHORTHAND = re.compile(r"(vec\d|mat\dx\d)([fhiu])")
_SUFFIXES = {"f": "f32", "h": "f16", "i": "i32", "u": "u32"}
_SCALAR_SIZES = {"f16": 2, "f32": 4, "i32": 4, "u32": 4, "f64": 8, "i64": 8, "u64": 8}
_LITERAL_SUFFIX = re.compile(r"\b(0[xX][0-9a-fA-F]+(?=[iu])|\d+(?=[iufh]))[iufh]\b")
_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: lambda a, b: int(a / b) if isinstance(a, int) and isinstance(b, int) else a / b,
    ast.Mod: operator.mod,
    ast.LShift: operator.lshift,
    ast.RShift: operator.rshift,
    ast.BitAnd: operator.and_,
    ast.BitOr: operator.or_,
    ast.BitXor: operator.xor,
    ast.USub: operator.neg,
    ast.Invert: operator.invert,
}
_FUNCTIONS: dict[str, Callable[..., Any]] = {"u32": int, "i32": int, "f32": float, "min": min, "max": max}


class ReflectionError(Exception):
    """The source is valid, but declares something that the runtime cannot bind or work out."""


@dataclass(frozen=True)
class Layout:
    """A type in memory. If it ends in an array of run-time length, `size` has room for one element."""

    size: int
    align: int
    scalars: frozenset[str]
    stride: int = 0  # Of the array that the type is, or ends in.
    start: int = 0  # Of that array.
    open_ended: bool = False


@dataclass(frozen=True)
class Binding:
    index: int
    name: str
    kind: Literal["read", "read_write", "uniform", "texture"]
    type: str
    layout: Layout


def strip_comments(source: str) -> str:
    if "/*" not in source:
        return _LINE_COMMENT.sub("", source)
    kept, position = [], 0
    while mark := _COMMENT_MARK.search(source, position):
        kept.append(source[position : mark.start()])
        position, depth = mark.end(), int(mark[0] == "/*")
        while depth and (inner := _BLOCK_MARK.search(source, position)):
            position, depth = inner.end(), depth + (1 if inner[0] == "/*" else -1)
    return " ".join([*kept, source[position:]])


class Module:
    """The declarations of a WGSL source, given the values of its `override` constants."""

    def __init__(self, source: str, constants: Mapping[str, float]) -> None:
        self._text = strip_comments(source)
        self._constants = constants

    @cached_property
    def enables_f16(self) -> bool:
        return any("f16" in match[1] for match in self._find(r"enable\s([\w\s,]*);"))

    @cached_property
    def entries(self) -> dict[str, str]:
        """The attributes of each compute entry point."""
        found = {}
        for mark in re.finditer(r"@\s*compute\b", self._text):
            function = re.compile(r"\bfn\s+(\w+)").search(self._text, mark.end())
            if function:
                found[function[1]] = self._text[self._start(mark.start()) : function.start()]
        return found

    @cached_property
    def overrides(self) -> dict[str, str]:
        """The key by which wgpu knows each `override`: its @id if it has one, or else its name."""
        keys = {}
        for match in self._find(r"override\s+(\w+)"):
            attributes, _ = _attributes(self._text[self._start(match.start()) : match.start()])
            keys[match[1]] = str(self._integer(attributes["id"])) if "id" in attributes else match[1]
        return keys

    def workgroup_size(self, entry: str) -> tuple[int, int, int]:
        attributes, _ = _attributes(self.entries[entry])
        x, y, z, *_ = (*map(self._integer, _split(attributes["workgroup_size"])), 1, 1)
        return x, y, z

    def workgroup_memory(self, entry: str) -> int:
        """The bytes of workgroup variables that `entry` uses, except any whose size cannot be worked out."""
        variables = list(self._find(r"var\s*<\s*workgroup\s*>\s*(\w+)\s*:([^;]*);"))
        used = self._names_used_by(entry) if variables else set()
        total = 0
        for variable in variables:
            if variable[1] in used:
                with contextlib.suppress(ReflectionError):
                    total += _round_up(self._layout(variable[2]).size, 16)
        return total

    def private_arrays(self) -> int:
        """The bytes of the module's private arrays."""
        return sum(self._layout(array[1]).size for array in self._find(r"var\s*<\s*private\s*>[^:]*:\s*(array[^;=]*)"))

    def bindings(self, entry: str) -> tuple[Binding, ...]:
        """Every declared binding in order. Of several with one index, the one that `entry` uses counts."""
        found: dict[int, Binding] = {}
        for mark in re.finditer(r"@\s*binding\b", self._text):
            statement = self._text[self._start(mark.start()) : self._text.index(";", mark.end())]
            binding = self._binding(statement)
            if binding.index not in found or binding.name in self._names_used_by(entry):
                found[binding.index] = binding
        return tuple(found[index] for index in sorted(found))

    def _binding(self, statement: str) -> Binding:
        attributes, rest = _attributes(statement)
        variable = _VARIABLE.search(rest)
        if variable is None:
            raise ReflectionError(f"cannot read the declaration `{statement.strip()}`")
        space, name, type_name = _split(variable[1] or ""), variable[2], variable[3].strip()
        if group := self._integer(attributes["group"]):
            raise ReflectionError(f"`{name}` must be in @group(0), got @group({group})")
        index = self._integer(attributes["binding"])
        if not space:
            texture = re.fullmatch(r"texture_2d(?:_array)?\s*<\s*([fiu]32)\s*>", type_name)
            if texture is None:
                raise ReflectionError(f"`{name}` must be a buffer or a texture_2d, got {type_name}")
            return Binding(index, name, "texture", type_name, Layout(0, 1, frozenset([texture[1]])))
        layout = self._layout(type_name)
        if space[0] == "uniform":
            return Binding(index, name, "uniform", type_name, layout)
        return Binding(index, name, "read_write" if "read_write" in space else "read", type_name, layout)

    def _layout(self, type_name: str) -> Layout:
        head, _, rest = type_name.strip().partition("<")
        head, parameters = head.strip(), _split(rest.rpartition(">")[0])
        if shorthand := _SHORTHAND.fullmatch(head):
            head, parameters = shorthand[1], [_SUFFIXES[shorthand[2]]]
        if head in _SCALAR_SIZES:
            return Layout(_SCALAR_SIZES[head], _SCALAR_SIZES[head], frozenset([head]))
        if not parameters:
            for alias in self._find(rf"alias\s+{head}\s*=([^;]*);"):
                return self._layout(alias[1])
            for struct in self._find(rf"struct\s+{head}\s*\{{([^}}]*)\}}"):
                return self._struct_layout(struct[1])
            raise ReflectionError(f"cannot work out the layout of {type_name}")
        inner = self._layout(parameters[0])
        if head == "atomic":
            return inner
        if head == "array":
            stride = _round_up(inner.size, inner.align)
            count = self._integer(parameters[1]) if len(parameters) > 1 else 1
            return Layout(count * stride, inner.align, inner.scalars, stride, 0, len(parameters) == 1)
        if not re.fullmatch(r"vec\d|mat\dx\d", head):
            raise ReflectionError(f"cannot work out the layout of {type_name}")
        rows = int(head[-1])
        align = inner.size * (2 if rows == 2 else 4)
        return Layout(rows * inner.size if head[0] == "v" else int(head[3]) * align, align, inner.scalars)

    def _struct_layout(self, body: str) -> Layout:
        start = end = 0
        align, scalars = 1, frozenset[str]()
        for member in _split(body):
            attributes, rest = _attributes(member)
            last = self._layout(rest.partition(":")[2])
            member_align = self._integer(attributes["align"]) if "align" in attributes else last.align
            start = _round_up(end, member_align)
            end = start + (self._integer(attributes["size"]) if "size" in attributes else last.size)
            align, scalars = max(align, member_align), scalars | last.scalars
        if last.open_ended:
            return Layout(_round_up(end, align), align, scalars, last.stride, start, True)
        return Layout(_round_up(end, align), align, scalars)

    def _integer(self, expression: str) -> int:
        return int(self._evaluate(expression))

    def _evaluate(self, expression: str) -> Any:
        try:
            text = _LITERAL_SUFFIX.sub(r"\1", " ".join(expression.split()).rstrip(","))
            return self._value(ast.parse(text, mode="eval").body)
        except (SyntaxError, KeyError, TypeError, ArithmeticError):
            raise ReflectionError(f"cannot work out the value of `{expression.strip()}`") from None

    def _value(self, node: ast.expr) -> Any:
        match node:
            case ast.Constant(value):
                return value
            case ast.BinOp(left, op, right):
                return _OPERATORS[type(op)](self._value(left), self._value(right))
            case ast.UnaryOp(op, operand):
                return _OPERATORS[type(op)](self._value(operand))
            case ast.Call(ast.Name(name), arguments):
                return _FUNCTIONS[name](*map(self._value, arguments))
            case ast.Name("true" | "false" as name):
                return name == "true"
            case ast.Name(name):
                for key in (name, self.overrides.get(name, name)):
                    if key in self._constants:
                        return self._constants[key]
                for keyword in ("const", "override"):
                    for match in self._find(rf"{keyword}\s+{name}\s*(?::[^=;]*)?=([^;]*);"):
                        if self._text.count("{", 0, match.start()) == self._text.count("}", 0, match.start()):
                            return self._evaluate(match[1])
        raise KeyError(node)

    def _names_used_by(self, entry: str) -> set[str]:
        parts = re.split(r"\bfn\s+(\w+)", self._text)
        bodies = {name: _braced(rest) for name, rest in zip(parts[1::2], parts[2::2], strict=True)}
        used, waiting = {entry}, [entry]
        while waiting:
            names = set(re.findall(r"(?<![.\w])\w+", bodies[waiting.pop()])) - used
            used |= names
            waiting += names & bodies.keys()
        return used

    def _find(self, pattern: str) -> Iterator[re.Match[str]]:
        """Matches that start a word. A leading \\b in the pattern would make the search far slower."""
        for match in re.finditer(pattern, self._text):
            before = self._text[match.start() - 1 : match.start()]
            if not (before.isalnum() or before == "_"):
                yield match

    def _start(self, position: int) -> int:
        """Where the declaration around `position` begins."""
        after = self._text.rfind(";", 0, position) + 1
        return max(after, self._text.rfind("}", after, position) + 1)


def _round_up(value: int, step: int) -> int:
    return -(-value // step) * step


def _closing(text: str, start: int, pair: str) -> int:
    depth = 0
    for mark in re.compile(f"[{re.escape(pair)}]").finditer(text, start):
        depth += 1 if mark[0] == pair[0] else -1
        if not depth:
            return mark.start()
    return len(text)


def _braced(text: str) -> str:
    start = text.index("{")
    return text[start : _closing(text, start, "{}")]


def _attributes(text: str) -> tuple[dict[str, str], str]:
    """The arguments of each attribute in `text`, and what follows the last of them."""
    found, position = {}, 0
    while attribute := _ATTRIBUTE.search(text, position):
        position = attribute.end()
        if text.startswith("(", position):
            end = _closing(text, position, "()")
            found[attribute[1]], position = text[position + 1 : end], end + 1
    return found, text[position:]


def _split(text: str) -> list[str]:
    """Splits at the commas that are outside parentheses and template lists."""
    parts, start, parentheses, templates = [], 0, 0, 0
    for mark in re.finditer(r"<<|[(),<>]", text):
        parentheses += (mark[0] == "(") - (mark[0] == ")")
        if not parentheses:
            templates = max(0, templates + (mark[0] == "<") - (mark[0] == ">"))
            if mark[0] == "," and not templates:
                parts.append(text[start : mark.start()])
                start = mark.end()
    return [part.strip() for part in [*parts, text[start:]] if part.strip()]
