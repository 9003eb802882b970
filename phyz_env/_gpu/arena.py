"""Arenas, which release the tensors made inside a `with` block when it ends."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from phyz_env._gpu.arrays import as_byte_count
from phyz_env._gpu.errors import OutOfMemoryError

if TYPE_CHECKING:
    from phyz_env._gpu.device import Device
    from phyz_env._gpu.tensor import Storage, Tensor


class Arena:
    """Owns the tensors that its thread makes while it is the innermost arena. `Device.arena` makes one.

    Its limit covers the bytes of those tensors and of the ones in arenas nested inside it.
    """

    def __init__(self, device: Device, limit: int | None) -> None:
        self._device = device
        self._limit = as_byte_count(limit, "limit")
        self._owned: dict[Storage, None] = {}
        self._used = 0
        self._parent: Arena | None = None
        self._open = False

    def __enter__(self) -> Arena:
        self._device._check()
        if self._open:
            raise ValueError("this arena is already open: call Device.arena() again to nest another")
        scope = self._device._scope
        self._parent, scope.arena, self._open = scope.arena, self, True
        return self

    def __exit__(self, *exception: object) -> None:
        self._device._scope.arena, self._open = self._parent, False
        for storage in reversed(list(self._owned)):
            storage.release("the exit of its arena")

    def keep(self, tensor: Tensor) -> Tensor:
        """Hands a tensor to the scope around this arena, unless it already outlives it, and returns it."""
        self._device._check_tensor(tensor, "tensor")
        with self._device._lock:
            storage = tensor._storage
            if storage.arena is not None and self in storage.arena._outwards():
                storage.arena._disown(storage)
                if self._parent is not None:
                    self._parent._own(storage)
        return tensor

    def _outwards(self) -> Iterator[Arena]:
        arena: Arena | None = self
        while arena is not None:
            yield arena
            arena = arena._parent

    def _check_room(self, nbytes: int) -> None:
        for arena in self._outwards():
            if arena._limit is not None and arena._used + nbytes > arena._limit:
                raise OutOfMemoryError(
                    f"arena limit reached: {nbytes} bytes requested, {arena._used} in use, {arena._limit} allowed"
                )

    def _own(self, storage: Storage) -> None:
        storage.arena = self
        self._owned[storage] = None
        for arena in self._outwards():
            arena._used += storage.nbytes

    def _disown(self, storage: Storage) -> None:
        storage.arena = None
        del self._owned[storage]
        for arena in self._outwards():
            arena._used -= storage.nbytes
