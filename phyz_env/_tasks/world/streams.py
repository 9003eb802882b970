"""Where a task's random numbers come from: the world's stream in the kernel, or a numpy generator."""

import itertools
from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Self

import numpy as np

from phyz_env._trace.graph import F32, Scalar, Vector
from phyz_env._trace.ops import vector, where
from phyz_env._trace.variables import call, loop, variable


class Stream(ABC):
    @abstractmethod
    def draw(self, kind: str, count: int) -> Vector:
        """`kind` is "uniform", "normal" or "exponential"."""

    @abstractmethod
    def below(self, bounds: Vector) -> Vector:
        """A whole number from 0 on for each bound."""

    def spare(self) -> Self:
        """One whose draws this one does not count."""
        return type(self)()


class TracedStream(Stream):
    """Calls the functions of random.wgsl. A world for which `skip` holds draws nothing."""

    def __init__(self, names: Iterator[int] | None = None, *, skip: Scalar = False) -> None:
        self._names, self._skip, self.is_used = names or itertools.count(1), skip, False

    def draw(self, kind: str, count: int) -> Vector:
        return self._filled(kind, count, None)

    def below(self, bounds: Vector) -> Vector:
        return self._filled("below", len(bounds), bounds)

    def _filled(self, kind: str, count: int, arguments: Vector | None) -> Vector:
        def fill(index: Scalar, _: Vector) -> None:
            drawn.store(call(f"random_{kind}", F32, *([] if arguments is None else [drawn.load(index)])), index)

        self.is_used = True
        drawn = variable(f"drawn{next(self._names)}", F32, count, cold=True)
        for k, argument in enumerate(() if arguments is None else arguments):
            drawn.store(argument, k)
        loop(0, where(self._skip, np.uint32(0), np.uint32(count)), fill)
        return vector(drawn.load(k) for k in range(count))


class NumpyStream(Stream):
    def __init__(self, generator: np.random.Generator) -> None:
        self._generator = generator

    def draw(self, kind: str, count: int) -> Vector:
        if kind == "exponential":
            return self._generator.standard_exponential(count, method="inv")
        return self._generator.random(count) if kind == "uniform" else self._generator.standard_normal(count)

    def below(self, bounds: Vector) -> Vector:
        words = self._generator.bit_generator.random_raw(len(bounds)).tolist()
        return np.array([word * max(round(n), 1) >> 64 for word, n in zip(words, bounds.tolist(), strict=True)], float)
