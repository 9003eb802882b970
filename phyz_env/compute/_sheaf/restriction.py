"""Restriction maps, as the user describes them."""

from __future__ import annotations

from dataclasses import dataclass
from enum import IntEnum
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from phyz_env._gpu.tensor import Tensor
from phyz_env.compute._sheaf.checks import integers, reals


class Kind(IntEnum):
    """The numbers are those of mapped.wgsl, which takes a selection as a sparse matrix."""

    IDENTITY = 0
    DIAGONAL = 1
    DENSE = 2
    SPARSE = 3
    SELECT = 4


@dataclass(frozen=True, eq=False, repr=False)
class Restriction:
    """An affine map `A x + bias` from a node's vector to an edge's. Make one with a class method.

    It keeps a copy of its data. The `Sheaf` that uses it checks sizes and values, and names the edge.
    """

    _kind: Kind
    _bias: NDArray[Any] | None
    _values: NDArray[Any]
    _rows: int | None = None  # None where the sheaf's dim decides.
    _columns: int | None = None
    _places: tuple[NDArray[Any], ...] = ()  # The row and the column of each value, if it is not implied.

    @classmethod
    def identity(cls, bias: ArrayLike | Tensor | None = None) -> Restriction:
        """`x + bias`."""
        return cls(Kind.IDENTITY, _bias(bias), np.empty(0))

    @classmethod
    def diagonal(cls, d: ArrayLike | Tensor, bias: ArrayLike | Tensor | None = None) -> Restriction:
        """`d * x + bias`."""
        values = _copy(reals(d, "d"), "d", 1)
        return cls(Kind.DIAGONAL, _bias(bias), values, len(values), len(values))

    @classmethod
    def select(cls, indices: ArrayLike | Tensor, bias: ArrayLike | Tensor | None = None) -> Restriction:
        """`x[indices] + bias`. Indices may repeat, and may not be negative."""
        chosen = _copy(integers(indices, "indices"), "indices", 1)
        rows = len(chosen)
        return cls(Kind.SELECT, _bias(bias), np.ones(rows), rows, None, (np.arange(rows), chosen))

    @classmethod
    def dense(cls, A: ArrayLike | Tensor, bias: ArrayLike | Tensor | None = None) -> Restriction:
        """`A @ x + bias` for an array of shape (m, D)."""
        values = _copy(reals(A, "A"), "A", 2)
        return cls(Kind.DENSE, _bias(bias), values, values.shape[0], values.shape[1])

    @classmethod
    def sparse(cls, scipy_matrix: Any, bias: ArrayLike | Tensor | None = None) -> Restriction:
        """`A @ x + bias` for a scipy.sparse matrix or array of shape (m, D), in any format."""
        if not hasattr(scipy_matrix, "tocoo"):
            raise TypeError(f"scipy_matrix must be a scipy.sparse matrix, got {type(scipy_matrix).__name__}")
        if len(scipy_matrix.shape) != 2:
            raise ValueError(f"scipy_matrix must have 2 axes, got shape {scipy_matrix.shape}")
        matrix = scipy_matrix.tocoo(copy=True)
        matrix.sum_duplicates()
        rows, columns = map(int, matrix.shape)
        values = reals(matrix.data, "scipy_matrix")
        return cls(Kind.SPARSE, _bias(bias), values, rows, columns, (matrix.row, matrix.col))

    def __repr__(self) -> str:
        rows = "" if self._rows is None else f", {self._rows} rows"
        return f"<Restriction: {self._kind.name.lower()}{rows}{'' if self._bias is None else ', with bias'}>"


def _bias(bias: ArrayLike | Tensor | None) -> NDArray[Any] | None:
    return None if bias is None else _copy(reals(bias, "bias"), "bias", 1)


def _copy(array: NDArray[Any], name: str, axes: int) -> NDArray[Any]:
    if array.ndim != axes:
        raise ValueError(f"{name} must have {axes} {'axis' if axes == 1 else 'axes'}, got shape {array.shape}")
    return array.copy()
