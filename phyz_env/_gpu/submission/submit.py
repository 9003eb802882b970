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
from phyz_env._gpu.errors import ReleasedError
from phyz_env._gpu.queue import BREAK, Step
from phyz_env._gpu.receipt import DOWNLOAD, UPLOAD, Counts
from phyz_env._gpu.submission.readback import Readback
from phyz_env._gpu.submission.stamps import Stamp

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
        steps: list[Step | Stamp] = []
        ready, readbacks = [], []
        for number, (commands, tensors) in enumerate(parts, 1):
            ready.append(command := _ready_to_read(device, commands, tensors))
            readbacks.append(readback := Readback(device, tensors, device._alarms if number == len(parts) else ()))
            steps += (*command.steps, *readback.steps, BREAK)
        _send(device, steps[:-1], readbacks)
        device._alarms.clear()
        for command, (_, tensors) in zip(ready, parts, strict=True):
            _record(device, command, bool(command.steps) or any(tensor._nbytes for tensor in tensors))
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


def _send(device: Device, steps: Sequence[Step | Stamp], readbacks: Sequence[Readback]) -> None:
    if steps:
        try:
            stamps = device._stamps.submit(steps)
            for readback in readbacks:
                readback.start(stamps)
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


def wake(device: Device) -> None:
    """Sends a token piece of work, so that a GPU that was running CUDA starts to switch back."""
    with device._lock:
        if not device._fault:
            try:
                flush(device)
            except GPUError as error:
                raise device._failed(error) from error


def flush(device: Device) -> None:
    """Sends the writes that wgpu is holding."""
    device._stamps.submit(())
    device._held_bytes = 0
