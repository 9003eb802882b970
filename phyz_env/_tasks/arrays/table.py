"""A task's table, of which the kernel loads only the entries that it uses."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from phyz_env._tasks.arrays.indexing import Computed, coordinates, position
from phyz_env._tasks.arrays.traced import MOST_VALUES, Traced, index_parts
from phyz_env._trace.graph import F32, Node, Scalar, Vector, pure


class Table(Traced):
    """The values from word `start` of the task's tables on, in C order."""

    __slots__ = ("_shape", "_start")

    def __init__(self, start: Scalar, shape: tuple[int, ...]) -> None:
        self._start, self._shape = start, shape
        self._begin()

    shape = property(lambda self: self._shape)

    @property
    def _values(self) -> Vector:  # type: ignore[override]
        return self._loaded([...])

    def __getitem__(self, index: Any) -> Traced:
        self._use()
        parts = index_parts(index)
        rows = [x.values.item() if isinstance(x, Computed) and not x.values.ndim else x for x in parts]
        if len(rows) >= self.ndim or not all(isinstance(x, Node | int | float) for x in rows):
            return Traced(self._loaded(parts))
        shape = self.shape
        at = [range(n)[x] if isinstance(x, int) else position(x, n) for x, n in zip(rows, shape, strict=False)]
        return Table(self._word(at), shape[len(at) :])

    def __setitem__(self, index: Any, value: Any) -> None:
        raise ValueError("a table is read-only, since all worlds share it; the env's set_table replaces one")

    def _loaded(self, parts: list[Any]) -> Vector:
        if not self.ndim:
            picked = np.empty((*np.zeros(())[tuple(parts)].shape, 0))
        elif any(isinstance(x, Computed) for x in parts) or self._count(parts) <= MOST_VALUES:
            picked = coordinates(self.shape, parts)
        else:
            picked = np.broadcast_to(0, (self._count(parts), 0))
        if (count := math.prod(picked.shape[:-1])) > MOST_VALUES:
            raise ValueError(
                f"at most {MOST_VALUES} values of a table can be used at once, got {count}: index it first"
            )
        words = (self._word(at) for at in picked.reshape(count, self.ndim))
        loads = (pure("task_table", F32, x if isinstance(x, Node) else np.uint32(x)) for x in words)
        values = np.fromiter(loads, object, count).reshape(picked.shape[:-1])
        values.flags.writeable = False
        return values

    def _count(self, parts: list[Any]) -> int:
        return int(np.broadcast_to(False, self.shape)[tuple(parts)].size)

    def _word(self, at: Any) -> Scalar:
        steps = [k * math.prod(self.shape[axis + 1 :]) for axis, k in enumerate(at)]
        return sum(sorted([self._start, *steps], key=lambda x: not isinstance(x, Node)))
