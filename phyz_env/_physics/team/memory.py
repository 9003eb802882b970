"""The arrays that the lanes of a team share, and where each of them lives."""

from collections import Counter
from collections.abc import Iterable, Iterator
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
    """It is in workgroup memory if it is `near`, and otherwise in a buffer.

    An array with a `phase` is used in that part of an evaluation alone, and shares its place with other phases'.
    """

    name: str
    kind: str
    length: int
    phase: str
    near: bool = False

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
        array = self.arrays[name] = Array(name, kind, length, phase)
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

    def bring_near(self, names: Iterable[str], budget: int) -> None:
        """Moves each of these arrays to workgroup memory, unless all that is there would then take more bytes."""
        for array in (self.arrays[name] for name in names if not self.arrays[name].near):
            array.near = True
            array.near = self.near_bytes() <= budget

    def declarations(self, real: str) -> str:
        """The WGSL of the workgroup's memory, and of the functions that reach each array."""
        lines = []
        for kind, wgsl_type in ((QUADS, f"vec4<{real}>"), (WORDS, real)):
            (near, size), (far, stride) = self._lay_out(kind, True), self._lay_out(kind, False)
            lines.append(f"var<workgroup> near_{kind}: array<{wgsl_type}, {max(size, 1)}>;")
            for array, start in near.items():
                lines += _accessors(array, f"near_{kind}[{start}u + i]")
            for array, start in far.items():
                lines += _accessors(array, f"far_{kind}[slot * {stride}u + {start}u + i]")
        return "\n".join([*lines, ""])

    def _lay_out(self, kind: str, near: bool) -> tuple[dict[Array, int], int]:
        """Where each array starts, and where the last one ends."""
        starts, ends = {}, Counter[str]()
        for array in sorted(self.arrays.values(), key=lambda array: array.phase):
            if (array.kind, array.near) == (kind, near):
                starts[array] = max(ends[array.phase], ends[""])
                ends[array.phase] = starts[array] + array.length
        return starts, -(-max(ends.values(), default=0) // 8) * 8


def _accessors(array: Array, place: str) -> Iterator[str]:
    name, wgsl_type = array.name, _TYPES[array.kind]
    yield f"fn {name}(i: u32) -> {wgsl_type} {{ return {place}; }}"
    yield f"fn set_{name}(i: u32, x: {wgsl_type}) {{ {place} = x; }}"
    if name == "hessian":
        yield f"fn add_to_{name}(i: u32, k: u32, x: Real) {{ {place}[k] += x; }}"
