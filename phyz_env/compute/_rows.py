"""Copies the rows of chosen worlds between tensors on the device."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from phyz_env._assets import shader
from phyz_env._gpu import runtime
from phyz_env._gpu.commands import Command
from phyz_env._gpu.tensor import Tensor


class Part(NamedTuple):
    """`width` 32-bit words for each world. Word k of world i is word `i * strides[0] + k * strides[1]`.

    The tensor holds nothing else but padding, so it may be copied or cleared as a whole.
    """

    tensor: Tensor
    width: int
    strides: tuple[int, int]

    @staticmethod
    def rows_of(tensor: Tensor) -> "Part":
        return Part(tensor, tensor.shape[1], (tensor.shape[1], 1))


def copy_rows(source: Part, target: Part, indices: Tensor, *, gather: bool, scatter: bool) -> Command:
    """Copies one row for each of `indices`, which choose the source's rows, the target's, or both."""
    return _copy(source, target, indices, indices.shape[0], gather, scatter)


def fill_rows(row: Part, target: Part, count: int) -> Command:
    """Copies one row, whose first stride is 0, to each of the target's `count` rows."""
    return _copy(row, target, _words(row), count, False, False)  # The indices are bound, but never read.


def _copy(source: Part, target: Part, indices: Tensor, count: int, gather: bool, scatter: bool) -> Command:
    plan = np.array([count, target.width, *source.strides, *target.strides, gather, scatter], np.uint32)
    kernel = runtime.kernel(indices.device, shader("compute/copy_rows"), label="copy_rows")
    return kernel.bind(plan, indices, _words(source), _words(target), n=count * target.width, fold=True)


def _words(part: Part) -> Tensor:
    return runtime.view(part.tensor, 0, part.tensor.nbytes // 4, np.uint32)


def world_indices(worlds: Any, count: int, *, unique: bool) -> NDArray[np.uint32]:
    """An index array or a boolean mask, as checked indices."""
    if isinstance(worlds, Tensor):
        raise TypeError("worlds must be indices or a mask on the host, where they are checked; got a Tensor")
    chosen = np.asarray(worlds)
    if chosen.dtype == bool:
        if chosen.shape != (count,):
            raise ValueError(f"a mask in worlds must have shape {(count,)}, got {chosen.shape}")
        return np.flatnonzero(chosen).astype(np.uint32)
    if chosen.size and chosen.dtype.kind not in "iu":
        raise TypeError(f"worlds must hold integers or booleans, got {chosen.dtype}")
    if chosen.ndim != 1:
        raise ValueError(f"worlds must have one axis, got shape {chosen.shape}")
    outside = chosen[(chosen < 0) | (chosen >= count)]
    if outside.size:
        raise IndexError(f"worlds holds the index {outside[0]}, which is outside the {count} worlds")
    indices = chosen.astype(np.uint32)
    if unique and indices.size and (repeats := np.bincount(indices)).max() > 1:
        raise ValueError(f"worlds holds the index {repeats.argmax()} more than once")
    return indices
