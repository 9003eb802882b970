"""What the kernel gives a task that no step changes: the tables, the model and each world's index."""

import itertools
from collections.abc import Collection, Mapping
from typing import Any

from numpy.typing import NDArray

from phyz_env._physics.model import Model
from phyz_env._program.buffers import Fields, load_field
from phyz_env._tasks.arrays.table import Table
from phyz_env._trace.graph import Scalar, Vector

INDEX = "index"  # a field of the state, if the task reads it


def table_starts(tables: Mapping[str, NDArray[Any]]) -> dict[str, int]:
    """The tables follow each other, after the kernel's own constant words."""
    return dict(zip(tables, itertools.accumulate((x.size for x in tables.values()), initial=0), strict=False))


class TracedConstants:
    def __init__(self, model: Model, tables: Mapping[str, NDArray[Any]], fields: Fields) -> None:
        self._model, self._tables, self._fields = model, tables, fields

    def index(self) -> Scalar:
        return load_field(self._fields.get(INDEX) or self._fields.add(INDEX))[0]

    def tables(self) -> Collection[str]:
        return self._tables.keys()

    def table(self, name: str) -> Table:
        return Table(table_starts(self._tables)[name], self._tables[name].shape)

    def model(self) -> Any:
        return self._model.compiled

    def varied(self, name: str) -> Vector | None:
        return getattr(self._model, name) if name in self._model.cells else None
