"""Tensors, and the storage that a tensor shares with its reshapes and views."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray
from wgpu.classes import GPUBuffer

from phyz_env._gpu.arrays import ShapeLike, as_array, as_shape
from phyz_env._gpu.commands import Copy
from phyz_env._gpu.errors import NotExecutedError, ReleasedError
from phyz_env._gpu.history import History
from phyz_env._gpu.host import copy_into, fresh_copy
from phyz_env._gpu.pool import Block
from phyz_env._gpu.receipt import Receipt
from phyz_env._gpu.submission.submit import submit, submit_read, upload

if TYPE_CHECKING:
    from phyz_env._gpu.arena import Arena
    from phyz_env._gpu.device import Device


class Storage:
    """A tensor's block of the pool. It is given back on `release`, or when nothing refers to the storage."""

    __slots__ = ("arena", "awaits", "block", "device", "ended", "history", "nbytes", "pooled", "zeroed")

    def __init__(self, device: Device, block: Block, nbytes: int, pooled: bool) -> None:
        self.device = device
        self.block = block
        self.nbytes = nbytes
        self.pooled = pooled
        self.ended: str | None = None  # What released it, for error messages.
        self.awaits: str | None = None  # The recorded operation that has yet to fill it.
        self.arena: Arena | None = None
        self.history = History()
        self.zeroed = not pooled

    @property
    def blank(self) -> bool:
        """Whether it was never zeroed or written."""
        return not (self.zeroed or self.history.writes)

    def check(self, name: str, *, filled: bool = False) -> None:
        if self.ended is not None:
            raise ReleasedError(f"{name} was used after {self.ended}")
        if filled and self.awaits is not None:
            raise NotExecutedError(f"{name} is the result of {self.awaits} in a batch that has not been executed")

    def check_input(self, name: str) -> None:
        """As `check`, but allows earlier contents that a batch will overwrite, as when two batches feed each other."""
        self.check(name, filled=self.blank)

    def release(self, how: str) -> None:
        with self.device._lock:
            if self.ended is None:
                self.ended = how
                if self.arena is not None:
                    self.arena._disown(self)
                self.device.pool._give_back(self.block, self.pooled)

    def __del__(self) -> None:
        if getattr(self, "ended", "") is None:  # A Ctrl-C may have cut `__init__` short.
            self.device.pool._give_back(self.block, self.pooled)


class Tensor:
    """A C-contiguous array on a device. `Device.tensor`, `zeros` and `empty` make one.

    Writes, kernels and reads take effect in the order of the calls.
    """

    __slots__ = ("__weakref__", "_dtype", "_nbytes", "_offset", "_shape", "_storage")

    def __init__(self, storage: Storage, offset: int, shape: tuple[int, ...], dtype: np.dtype[Any]) -> None:
        self._storage = storage
        self._offset = offset
        self._shape = shape
        self._dtype = dtype
        self._nbytes: int = math.prod(shape) * dtype.itemsize

    @property
    def shape(self) -> tuple[int, ...]:
        return self._shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._dtype

    @property
    def nbytes(self) -> int:
        return self._nbytes

    @property
    def device(self) -> Device:
        return self._storage.device

    @property
    def buffer(self) -> GPUBuffer:
        """The wgpu buffer that holds the data, from `offset` on, for as long as the tensor lives.

        It stays the tensor's: if it is destroyed, wgpu aborts the process at the tensor's next use.
        """
        self._check()
        self._storage.block.exposed = True
        return self._storage.block.buffer

    @property
    def offset(self) -> int:
        """Where the data starts in `buffer`, in bytes."""
        return self._offset

    @property
    def receipt(self) -> Receipt:
        """The operations that made this tensor, each once, and its reads. A batch is one operation."""
        with self.device._lock:
            return self._storage.history.receipt()

    def numpy(self, out: NDArray[Any] | None = None) -> NDArray[Any]:
        """Waits for the data, and gives an independent copy of it, in `out` if there is one."""
        if out is not None:
            check_host_out(out, self._shape, self._dtype)
        with submit_read(self.device, (), (self,)) as (mapped,):
            if out is None:
                return fresh_copy(mapped)
            copy_into(out, mapped)
            return out

    def write(self, array: ArrayLike | Tensor) -> None:
        """Replaces the contents with an array or a tensor of the same shape."""
        if isinstance(array, Tensor):
            self.device._check_tensor(array, "array")
            self._check_shape(array._shape)
            if array._dtype != self._dtype:
                raise TypeError(f"array must be {self._dtype}, got {array._dtype}")
            submit(self.device, (Copy(array, self),))
            return
        if type(array) is not np.ndarray or array.dtype != self._dtype or not array.flags.c_contiguous:
            array = as_array(array, self._dtype)
        if array.shape != self._shape:
            self._check_shape(array.shape)
        upload(self._storage.device, self, array)

    def reshape(self, shape: ShapeLike) -> Tensor:
        """The same storage under another shape, in which one size may be -1."""
        self._check()
        sizes = as_shape(shape, minimum=-1)
        if sizes.count(-1) == 1 and (known := -math.prod(sizes)):
            sizes = tuple(math.prod(self._shape) // known if size == -1 else size for size in sizes)
        if -1 in sizes or math.prod(sizes) != math.prod(self._shape):
            raise ValueError(f"shape must hold the {math.prod(self._shape)} elements of {self._shape}, got {shape!r}")
        return Tensor(self._storage, self._offset, sizes, self._dtype)

    def copy(self) -> Tensor:
        """A copy, made on the device."""
        self._check(filled=True)
        result = self.device.empty(self._shape, self._dtype)
        submit(self.device, (Copy(self, result),))
        return result

    def release(self) -> None:
        """Gives up the storage now, for every tensor that shares it. A second call does nothing."""
        self._storage.release("its release")

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        raise TypeError("a Tensor is not downloaded implicitly: call its numpy()")

    def __repr__(self) -> str:
        state = "" if self._storage.ended is None else ", released"
        return f"Tensor(shape={self._shape}, dtype={self._dtype}, device={self.device.info.name!r}{state})"

    def _check(self, *, filled: bool = False) -> None:
        self.device._check()
        self._storage.check("the tensor", filled=filled)

    def _check_shape(self, shape: tuple[int, ...]) -> None:
        if shape != self._shape:
            raise ValueError(f"array must have shape {self._shape}, got {shape}")


def overlaps(a: Tensor, b: Tensor) -> bool:
    """Whether two tensors share any byte."""
    end = min(a._offset + a._nbytes, b._offset + b._nbytes)
    return a._storage is b._storage and max(a._offset, b._offset) < end


def check_host_out(out: object, shape: tuple[int, ...], dtype: np.dtype[Any]) -> None:
    """Checks that `out` is a numpy array that can take a result."""
    if not isinstance(out, np.ndarray):
        raise TypeError(f"out must be a numpy array, got {type(out).__name__}")
    if out.dtype != dtype:
        raise TypeError(f"out must be {dtype}, got {out.dtype}")
    if out.shape != shape:
        raise ValueError(f"out must have shape {shape}, got {out.shape}")
    if not out.flags.writeable:
        raise ValueError("out must be writable, got a read-only array")
