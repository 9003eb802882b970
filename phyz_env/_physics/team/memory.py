"""The arrays that the lanes of a team share, and where each of them lives."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from phyz_env._trace.graph import F32, Node, Scalar, Vector, pure
from phyz_env._trace.lanes import Store, entry
from phyz_env._trace.ops import vector
from phyz_env._trace.variables import Variables

QUADS, WORDS = "quads", "words"  # An entry is four reals, or one.
_REALS = {QUADS: 4, WORDS: 1}
_TYPES = {QUADS: "Quad", WORDS: "Real"}


@dataclass(eq=False)
class Array:
    """Its first `near` entries are in workgroup memory, and the rest in a buffer.

    An array with a `phase` is used in that part of an evaluation alone, and shares its place with other phases'.
    """

    name: str
    kind: str
    length: int
    near: int
    phase: str = ""

    def __getitem__(self, index: int) -> Any:
        """In a draft: a float32, or a vector of four."""
        loaded = entry(self.name, _TYPES[self.kind], index)
        if self.kind == WORDS:
            return pure("f32", F32, loaded)
        return vector(pure(f".{axis}", F32, pure("vec4f", "vec4f", loaded)) for axis in "xyzw")

    def take(self, indices: Iterable[int]) -> Vector:
        return vector(map(self.__getitem__, indices))

    def store(self, index: int, value: Any) -> Store:
        if self.kind == WORDS:
            return word_store(self.name, index, value)
        return Store(self.name, index, pure("Quad", "Quad", pure("vec4f", "vec4f", *_floats(value))))


def word_store(array: str, index: int, value: Scalar) -> Store:
    return Store(array, index, pure("Real", "Real", *_floats([value])))


def _floats(values: Iterable[Scalar]) -> list[Scalar]:
    return [x if isinstance(x, Node) else float(x) for x in values]


class SharedVariables(Variables):
    """Some words of an array. `set` only adds to `stores`, for a pass to carry out."""

    def __init__(self, array: Array, indices: range) -> None:
        self._array, self._indices = array, indices
        self.stores: list[Store] = []

    def __len__(self) -> int:
        return len(self._indices)

    def get(self) -> Vector:
        return self._array.take(self._indices)

    def set(self, values: Any) -> None:
        self.stores = [self._array.store(k, x) for k, x in zip(self._indices, values, strict=True)]


class Memory:
    def __init__(self, real_bytes: int) -> None:
        self._real_bytes = real_bytes
        self.arrays: dict[str, Array] = {}

    def add(self, name: str, kind: str, length: int, phase: str = "") -> Array:
        array = self.arrays[name] = Array(name, kind, length, length, phase)
        return array

    def variables(self, name: str, width: int) -> SharedVariables:
        return SharedVariables(self.add(name, WORDS, width), range(width))

    def entry_bytes(self, kind: str) -> int:
        return _REALS[kind] * self._real_bytes

    def near_bytes(self) -> int:
        return sum(self.entries(kind, near=True) * self.entry_bytes(kind) for kind in _REALS)

    def entries(self, kind: str, *, near: bool) -> int:
        """How many a world has in workgroup memory, or else in the buffer."""
        return self._lay_out(kind, near)[1]

    def move_far(self, budget: int, staying: Array) -> None:
        """Moves the largest arrays to the buffers, until the rest take no more than `budget` bytes."""
        movable = (array for array in self.arrays.values() if array is not staying)
        for array in sorted(movable, key=lambda array: -array.near * _REALS[array.kind]):
            if self.near_bytes() > budget:
                array.near = 0

    def declarations(self, real: str) -> str:
        """The WGSL of the workgroup's memory, and of the functions that reach each array."""
        lines = []
        for kind, wgsl_type in ((QUADS, f"vec4<{real}>"), (WORDS, real)):
            (near, size), (far, stride) = self._lay_out(kind, True), self._lay_out(kind, False)
            lines.append(f"var<workgroup> near_{kind}: array<{wgsl_type}, {max(size, 1)}>;")
            for array in near:
                here = f"near_{kind}[{near[array]}u + i]"
                there = f"far_{kind}[slot * {stride}u + {far[array]}u + (i - {array.near}u)]"
                lines += _accessors(array, here, there)
        return "\n".join([*lines, ""])

    def _lay_out(self, kind: str, near: bool) -> tuple[dict[Array, int], int]:
        """Where each array starts, and where the last one ends."""
        starts, ends = {}, Counter[str]()
        for array in sorted(self.arrays.values(), key=lambda array: array.phase):
            if array.kind == kind:
                starts[array] = max(ends[array.phase], ends[""])
                ends[array.phase] = starts[array] + (array.near if near else array.length - array.near)
        return starts, max(ends.values(), default=0)


def _accessors(array: Array, near: str, far: str) -> list[str]:
    def body(statement: str) -> str:
        if 0 < array.near < array.length:
            return f"if i < {array.near}u {{ {statement.format(near)} }} else {{ {statement.format(far)} }}"
        return statement.format(near if array.near == array.length else far)

    name, wgsl_type = array.name, _TYPES[array.kind]
    functions = {f"{name}(i: u32) -> {wgsl_type}": "return {};", f"set_{name}(i: u32, x: {wgsl_type})": "{} = x;"}
    if name == "hessian":
        functions[f"add_to_{name}(i: u32, k: u32, x: Real)"] = "{}[k] += x;"
    return [f"fn {signature} {{ {body(statement)} }}" for signature, statement in functions.items()]
