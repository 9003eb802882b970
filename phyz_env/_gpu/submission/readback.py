"""Downloads in flight, and the alarms that ride along with them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from wgpu.classes import GPUBuffer, GPUError

from phyz_env._gpu import errors
from phyz_env._gpu.pool import STAGING, Block
from phyz_env._gpu.queue import Move
from phyz_env._gpu.submission.stamps import Stamp, check_stamp

if TYPE_CHECKING:
    from phyz_env._gpu.device import Device
    from phyz_env._gpu.tensor import Tensor

_ALIGNMENT = 64


class Alarm(NamedTuple):
    """A few words in which kernels note faults, and what warns of those or raises."""

    words: Tensor
    tell: Callable[[NDArray[Any]], object]


class Readback:
    """A download in flight. `with readback as arrays` waits, and gives read-only views that end with the block.

    If the wait is interrupted, it can be entered again. The staging buffer returns to the pool only once it
    is unmapped, so no submit ever meets a mapped one. It holds the stamp, the alarms' words and the tensors.
    """

    def __init__(self, device: Device, tensors: Sequence[Tensor], alarms: Iterable[Alarm] = ()) -> None:
        self._block: Block | None = None
        self._device, self._count = device, len(tensors)
        self.spent = False
        self._ticket: Any = None
        self._stamp: int | None = None
        self._witness: Readback | None = None  # Takes the stamp and the alarms if the tensors leave no room.
        self._alarms = [alarm for alarm in alarms if not alarm.words._storage.ended]
        copied = [*tensors, *(alarm.words for alarm in self._alarms)]
        self._lay_out(copied, _ALIGNMENT)
        if self._size > device.limits["max-buffer-size"]:
            self._witness, self._alarms, copied = Readback(device, (), self._alarms), [], list(tensors)
            self._lay_out(copied, 0)
        self._pool = device.pool if any(tensor._nbytes for tensor in tensors) else device._stamp_pool
        self._block = block = self._pool._take(self._size, STAGING)
        self.steps: list[Move | Stamp] = [
            Move(tensor._storage.block.buffer, tensor._offset, block.buffer, start, (tensor._nbytes + 3) & ~3)
            for tensor, (_, _, start) in zip(copied, self._layout, strict=True)
            if tensor._nbytes
        ]
        self.steps += self._witness.steps if self._witness else [Stamp(block.buffer)]

    def start(self, stamps: Mapping[GPUBuffer, int]) -> None:
        """Asks for the mapping, once `steps` are submitted."""
        assert self._block is not None
        if self._witness:
            self._witness.start(stamps)
        self._stamp = stamps.get(self._block.buffer)
        self._ticket = self._device._queue.map(self._block.buffer, self._size)

    def __enter__(self) -> list[NDArray[Any]]:
        device = self._device
        device._check()
        if self.spent or self._block is None:
            raise errors.ReleasedError("a readback was used after its `with` block")
        if self._witness and not self._witness.spent:
            with self._witness:
                pass
        try:
            device._queue.wait(self._ticket)
            with device._lock:
                device._stamps.check_device()
                memory = device._queue.mapped(self._block.buffer, self._size)
            if self._stamp is not None:
                check_stamp(memory, self._stamp)
        except (errors.DeviceLostError, GPUError) as error:
            raise device._failed(error) from None
        arrays: list[NDArray[Any]] = [np.ndarray(shape, dtype, memory, start) for shape, dtype, start in self._layout]
        alarms, self._alarms = self._alarms, []  # A repeated wait does not tell them again.
        for alarm, words in zip(alarms, arrays[self._count :], strict=False):
            alarm.tell(words.copy())
        return arrays[: self._count]

    def __exit__(self, *exception: object) -> None:
        self.spent = True
        block = self._block
        if block is not None:
            with self._device._lock:
                try:
                    self._device._queue.unmap(block.buffer)
                except GPUError as error:
                    raise self._device._failed(error) from error
                self._block = None
                self._pool._give_back(block, True)

    def __del__(self) -> None:
        if (block := getattr(self, "_block", None)) is not None:  # A Ctrl-C may have cut `__init__` short.
            self._pool._give_back(block, False)

    def _lay_out(self, tensors: Sequence[Tensor], start: int) -> None:
        self._layout = []
        for tensor in tensors:
            self._layout.append((tensor._shape, tensor._dtype, start))
            start += -(-tensor._nbytes // _ALIGNMENT) * _ALIGNMENT
        self._size = start
