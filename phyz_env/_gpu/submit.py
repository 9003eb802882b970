"""Uploads, submits and downloads.

wgpu aborts the process if it is handed a destroyed or mapped buffer, and hangs in a forked child. So each
write and submit checks the device and its tensors first, under the lock that `release` and `close` also take.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray
from wgpu.classes import GPUError

from phyz_env._gpu.commands import Command, check_device, join
from phyz_env._gpu.errors import DeviceLostError, ReleasedError
from phyz_env._gpu.pool import STAGING, Block
from phyz_env._gpu.queue import BREAK, Move, Step
from phyz_env._gpu.receipt import DOWNLOAD, UPLOAD, Counts

if TYPE_CHECKING:
    from phyz_env._gpu.device import Device
    from phyz_env._gpu.tensor import Tensor

# wgpu holds a copy of each write until the next submit.
_MAX_HELD_BYTES = 256 << 20
_WRITE_OVERHEAD = 64 << 10


def upload(device: Device, tensor: Tensor, array: NDArray[Any], *, uniform: bool = False) -> None:
    """Writes a contiguous array that has the tensor's size in bytes."""
    storage, nbytes = tensor._storage, tensor._nbytes
    with device._lock:
        if device._fault or storage.ended:
            tensor._check()
        storage.awaits = None
        if not nbytes:
            return
        buffer, tail = storage.block.buffer, nbytes % 4
        try:
            if device._held_bytes > _MAX_HELD_BYTES:
                flush(device)
            if tail:
                data, word = array.reshape(-1).view(np.uint8), np.zeros(4, np.uint8)
                array, word[:tail] = data[:-tail], data[-tail:]
                device._queue.write(buffer, tensor._offset + nbytes - tail, word)
            if nbytes > tail:
                device._queue.write(buffer, tensor._offset, array)
        except GPUError as error:
            raise device._failed(error) from error
        device._held_bytes += nbytes + _WRITE_OVERHEAD
        counts = (0, 0, 0, nbytes, 0, 0) if uniform else (nbytes, 0, 0, 0, 0, 0)
        stages = () if uniform else (UPLOAD,)
        device._ledger.record((), (storage.history,), counts, stages)
        for receipt in device._scope.receipts:
            receipt._add(counts, stages)


def submit(device: Device, commands: Sequence[Command]) -> None:
    """Queues commands and does not wait. They share one submit unless they hold a `Break`."""
    with device._lock:
        command = _ready(device, commands)
        _send(device, command.steps, ())
        _record(device, command, bool(command.steps))


def submit_read(device: Device, commands: Sequence[Command], tensors: Sequence[Tensor]) -> Readback:
    """As `submit`, and then copies `tensors` to the host in the same submit."""
    return submit_reads(device, [(commands, tensors)])[0]


def submit_reads(device: Device, parts: Sequence[tuple[Sequence[Command], Sequence[Tensor]]]) -> list[Readback]:
    """As `submit_read` for each part in turn. After an error or an interrupt, all were submitted or none."""
    with device._lock:
        steps: list[Step] = []
        ready, readbacks = [], []
        for commands, tensors in parts:
            ready.append(command := _ready_to_read(device, commands, tensors))
            readbacks.append(readback := Readback(device, tensors))
            steps += (*command.steps, *readback.moves, BREAK)
        _send(device, steps[:-1], readbacks)
        for command, readback, (_, tensors) in zip(ready, readbacks, parts, strict=True):
            _record(device, command, bool(command.steps or readback.moves))
            _record_reads(device, command, tensors)
    return readbacks


def _ready(device: Device, commands: Sequence[Command]) -> Command:
    """`commands` as one, after checking that it is safe to submit."""
    if device._fault:
        device._check()
    command = commands[0] if len(commands) == 1 else join(device, commands)
    if command.device is not device:
        check_device(device, command)
    for storage in command.storages:
        if storage.ended or (storage.awaits and storage in command.inputs):
            storage.check_input("a tensor of this operation")
    for texture in command.textures:
        try:
            texture.create_view()  # Nothing else tells whether it was destroyed.
        except GPUError:
            raise ReleasedError("a texture of this operation was used after it was destroyed") from None
    return command


def _ready_to_read(device: Device, commands: Sequence[Command], tensors: Sequence[Tensor]) -> Command:
    for tensor in tensors:
        if device._fault or tensor._storage.device is not device or tensor._storage.ended:
            device._check_tensor(tensor, "the tensor")
    command = _ready(device, commands)
    for tensor in tensors:
        if tensor._storage.awaits and tensor._storage not in command.writes:
            tensor._check(filled=True)
    return command


def _send(device: Device, steps: Sequence[Step], readbacks: Sequence[Readback]) -> None:
    if steps:
        try:
            device._queue.submit(steps)
            for readback in readbacks:
                readback.start()
        except GPUError as error:
            raise device._failed(error) from error
        device._held_bytes = 0


def _record(device: Device, command: Command, sent: bool) -> None:
    if sent:
        counts: Counts = (0, 0, command.on_device, 0, command.submits, command.dispatches)
        if command.steps and command.targets:
            device._ledger.record(command.sources, command.targets, counts, command.stages)
        for receipt in device._scope.receipts:
            receipt._add(counts, command.stages)
    for storage in command.writes:
        storage.awaits = None


def _record_reads(device: Device, command: Command, tensors: Sequence[Tensor]) -> None:
    for tensor in tensors:
        if tensor._nbytes:
            history, nbytes = tensor._storage.history, tensor._nbytes
            submits = int(not (command.steps and history in command.targets))
            history.add_read((0, nbytes, 0, 0, submits, 0), (DOWNLOAD,))
            for receipt in device._scope.receipts:
                receipt._add((0, nbytes, 0, 0, 0, 0), (DOWNLOAD,))


def flush(device: Device) -> None:
    """Sends the writes that wgpu is holding."""
    device._queue.submit(())
    device._held_bytes = 0


class Readback:
    """A download in flight. `with readback as arrays` waits, and gives read-only views that end with the block.

    If the wait is interrupted, it can be entered again. The staging buffer returns to the pool only once it
    is unmapped, so no submit ever meets a mapped one.
    """

    __slots__ = ("_block", "_device", "_layout", "_size", "_ticket", "moves", "spent")

    def __init__(self, device: Device, tensors: Sequence[Tensor]) -> None:
        self._block: Block | None = None
        self._device = device
        self.spent = False
        self._ticket: Any = None
        self._layout = []
        size = 0
        for tensor in tensors:
            self._layout.append((tensor._shape, tensor._dtype, size))
            size += (tensor._nbytes + 63) & ~63
        self._size = size
        self.moves: list[Move] = []
        if size:
            self._block = block = device.pool._take(size, STAGING)
            for tensor, (_, _, start) in zip(tensors, self._layout, strict=True):
                if tensor._nbytes:
                    source = tensor._storage.block.buffer
                    self.moves.append(Move(source, tensor._offset, block.buffer, start, (tensor._nbytes + 3) & ~3))

    def start(self) -> None:
        """Asks for the mapping, once `moves` are submitted."""
        if self._block is not None:
            self._ticket = self._device._queue.map(self._block.buffer, self._size)

    def __enter__(self) -> list[NDArray[Any]]:
        device = self._device
        device._check()
        if self.spent:
            raise ReleasedError("a readback was used after its `with` block")
        memory: Any = b""
        if self._block is not None:
            try:
                device._queue.wait(self._ticket)
            except DeviceLostError as error:
                raise device._failed(error) from None
            with device._lock:
                memory = device._queue.mapped(self._block.buffer, self._size)
        return [np.ndarray(shape, dtype, memory, start) for shape, dtype, start in self._layout]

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
                self._device.pool._give_back(block, True)

    def __del__(self) -> None:
        if (block := getattr(self, "_block", None)) is not None:  # A Ctrl-C may have cut `__init__` short.
            self._device.pool._give_back(block, False)
