"""The device: owns the memory, the compiled kernels and the queue, and guards every call to the driver.

wgpu aborts the process if it is handed a destroyed or mapped buffer, and hangs in a forked child. So each
write and submit checks the device and its tensors first, under the lock that `release` and `close` also take.
"""

from __future__ import annotations

import itertools
import math
import os
import threading
import time
import weakref
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import wgpu
from numpy.typing import ArrayLike, DTypeLike, NDArray
from wgpu.classes import GPUAdapter, GPUDevice, GPUError, GPUTexture

from phyz_env._assets import shader
from phyz_env._gpu import adapters, errors
from phyz_env._gpu.arena import Arena
from phyz_env._gpu.arrays import ShapeLike, as_array, as_byte_count, as_dtype, as_shape
from phyz_env._gpu.commands import Clear, Command, check_device, join
from phyz_env._gpu.history import Ledger
from phyz_env._gpu.kernel import Kernel
from phyz_env._gpu.pipelines import PipelineCache
from phyz_env._gpu.pool import TENSOR, Memory, Pool
from phyz_env._gpu.queue import BREAK, Queue, Step, device_of, disarm_finalizers
from phyz_env._gpu.readback import Readback
from phyz_env._gpu.receipt import DOWNLOAD, UPLOAD, Counts, Receipt
from phyz_env._gpu.tensor import Storage, Tensor

if TYPE_CHECKING:
    from phyz_env.compute._batch import Batch

_FEATURES = ("shader-f16", "subgroup", "timestamp-query")
_MAX_POOLED = 2 << 30
_MAX_POOLED_SOFTWARE = 512 << 20
# wgpu holds a copy of each write until the next submit.
_MAX_HELD_BYTES = 256 << 20
_WRITE_OVERHEAD = 64 << 10
_LOOP_PROBE = 70_000
_FORKED = (
    "the GPU cannot be used in a process forked after a device was opened: start workers with 'spawn', "
    "as in multiprocessing.get_context('spawn')"
)

_numbers = itertools.count()
_devices: weakref.WeakSet[Device] = weakref.WeakSet()
_shared: dict[GPUAdapter, Device] = {}
_shared_lock = threading.Lock()
_opened = False
_forked = False


class _Scope(threading.local):
    """The `with` blocks that a thread has open."""

    arena: Arena | None = None
    receipts: tuple[Receipt, ...] = ()


class Device:
    """A GPU, with its memory and compiled kernels. Any thread may use it.

    Args:
        adapter: An index into `list_adapters()`, or part of an adapter's name. By default, the variable
            PHYZ_GPU decides, or else the best adapter is taken.
        power: "high-performance" prefers a discrete GPU, and "low-power" an integrated one.
        memory_limit: The most bytes that the device's buffers may hold together.
    """

    def __init__(
        self,
        adapter: int | str | None = None,
        *,
        power: str = "high-performance",
        memory_limit: int | None = None,
    ) -> None:
        memory_limit = as_byte_count(memory_limit, "memory_limit")
        _check_process()
        chosen = adapters.choose(adapter, power)
        features: list[Any] = [name for name in _FEATURES if name in chosen.features]
        try:
            device = chosen.request_device_sync(required_features=features, required_limits=chosen.limits)
        except (RuntimeError, GPUError) as error:
            raise errors.GpuError(f"could not open {adapters.describe(chosen)}: {error}") from error
        self._open(device, memory_limit)
        adapters.warn_if_software(self.info)

    @classmethod
    def from_wgpu(cls, wgpu_device: GPUDevice) -> Device:
        """Runs on an existing wgpu device, with its limits and features. `close` leaves it open."""
        if not isinstance(wgpu_device, GPUDevice):
            raise TypeError(f"wgpu_device must be a wgpu.GPUDevice, got {type(wgpu_device).__name__}")
        _check_process()
        device = cls.__new__(cls)
        device._open(wgpu_device, None)
        return device

    def _open(self, device: GPUDevice, memory_limit: int | None) -> None:
        global _opened
        _opened = True
        self.info = adapters.describe(device.adapter)
        self.limits: dict[str, int] = dict(device.limits)
        self.has_f16: bool = "shader-f16" in device.features
        self._wgpu = device
        self._lock = threading.RLock()
        self._queue = Queue(device, self.info.is_software, self._lock)
        self.pool = Pool(device, memory_limit, _MAX_POOLED_SOFTWARE if self.info.is_software else _MAX_POOLED)
        self.pipelines = PipelineCache(device, self._queue, self.info)
        self._number = next(_numbers)
        self._scope = _Scope()
        self._ledger = Ledger()
        self._held_bytes = 0
        self._fault: tuple[type[errors.GpuError], str] | None = None  # Why the device cannot be used.
        _devices.add(self)

    @property
    def memory(self) -> Memory:
        """The live, pooled and peak bytes of the device's buffers."""
        return self.pool._memory()

    @property
    def _largest_binding(self) -> int:
        """In bytes."""
        return min(self.limits["max-storage-buffer-binding-size"], self.limits["max-buffer-size"])

    def tensor(self, array: ArrayLike | Tensor, dtype: DTypeLike | None = None) -> Tensor:
        """A new tensor with a copy of `array`. float64 becomes float32, int64 int32, and bool uint8."""
        if isinstance(array, Tensor):
            self._check_tensor(array, "array")
            if dtype is not None and as_dtype(dtype) != array.dtype:
                raise TypeError(f"dtype must be the Tensor's own, {array.dtype}, got {np.dtype(dtype)}")
            return array.copy()
        data = as_array(array, dtype)
        tensor = self.empty(data.shape, data.dtype)
        self._upload(tensor, data)
        return tensor

    def zeros(self, shape: ShapeLike, dtype: DTypeLike = "float32") -> Tensor:
        tensor = self.empty(shape, dtype)
        if tensor._storage.block.recycled:
            self._submit((Clear(tensor),))
        tensor._storage.zeroed = True
        return tensor

    def empty(self, shape: ShapeLike, dtype: DTypeLike = "float32") -> Tensor:
        """A new tensor with arbitrary contents."""
        return self._allocate(shape, dtype, self._scope.arena, pooled=True)

    def arena(self, limit: int | None = None) -> Arena:
        """A `with` block that releases the tensors made inside it, of which it allows `limit` bytes."""
        return Arena(self, limit)

    def kernel(
        self,
        wgsl: str,
        entry: str = "main",
        *,
        constants: Mapping[str, float] | None = None,
        label: str | None = None,
    ) -> Kernel:
        """Compiles an entry point, or finds it in the cache.

        `constants` sets the source's `override` values. `label` names the kernel in errors and receipts.
        """
        return self._kernel(wgsl, entry, constants=constants, label=label)

    def batch(self) -> Batch:
        """An empty batch, which records tensor operations and runs them in one submit."""
        from phyz_env.compute._batch import Batch

        return Batch(self)

    @contextmanager
    def track(self) -> Iterator[Receipt]:
        """A `with` block that gives a receipt for all that this thread does on the device inside it."""
        receipt, scope = Receipt(), self._scope
        outside = scope.receipts
        scope.receipts = inside = (*outside, receipt)
        try:
            yield receipt
        finally:  # The usual way out makes no call, so no interrupt can leave the receipt to grow for good.
            now = scope.receipts
            scope.receipts = outside if now is inside else tuple(other for other in now if other is not receipt)

    def synchronize(self, timeout: float | None = None) -> None:
        """Waits for all writes and kernels so far, for at most `timeout` seconds."""
        if timeout is not None and not timeout >= 0:
            raise ValueError(f"timeout must be None or at least 0 seconds, got {timeout}")
        self._check()
        deadline = time.perf_counter() + (math.inf if timeout is None else timeout)
        # A software driver's submit waits for the one before, so a timed wait sends held writes afterwards.
        for flush in (False, True) if timeout is not None and self._held_bytes else (True,):
            try:
                with self._lock:
                    self._check()
                    if flush and self._held_bytes:
                        self._flush()
                    ticket = self._queue.fence()
                left = None if deadline == math.inf else max(0.0, deadline - time.perf_counter())
                finished = self._queue.wait(ticket, left)
            except (GPUError, errors.DeviceLostError) as error:
                raise self._failed(error) from None
            if not finished:
                raise errors.TimeoutError(f"{self!r} was still busy after {timeout} seconds")

    def close(self) -> None:
        """Frees all of the device's tensors and kernels. A second call does nothing."""
        with self._lock:
            if not _forked:
                self._fault = errors.ReleasedError, f"{self!r} was used after its close"
                self.pool._close()
                self.pipelines.clear()

    def __deepcopy__(self, memo: dict[int, Any]) -> Device:
        """A device is shared, never copied. Gymnasium deep-copies an env's keywords."""
        return self

    def __repr__(self) -> str:
        return f"<Device {self._number}: {self.info}>"

    def _permanent(self, shape: ShapeLike, dtype: DTypeLike = "float32") -> Tensor:
        """A zeroed tensor that belongs to no arena and never enters the pool."""
        return self._allocate(shape, dtype, None, pooled=False)

    def _scratch(self, shape: ShapeLike, dtype: DTypeLike = "float32") -> Tensor:
        """A tensor with arbitrary contents that comes from the pool, but belongs to no arena."""
        return self._allocate(shape, dtype, None, pooled=True)

    def _allocate(self, shape: ShapeLike, dtype: DTypeLike, arena: Arena | None, *, pooled: bool) -> Tensor:
        sizes, stored = as_shape(shape), as_dtype(dtype)
        nbytes = math.prod(sizes) * stored.itemsize
        with self._lock:
            self._check()
            if arena is not None:
                arena._check_room(nbytes)
            storage = Storage(self, self.pool._take(nbytes, TENSOR, pooled=pooled), nbytes, pooled)
            if arena is not None:
                arena._own(storage)
        return Tensor(storage, 0, sizes, stored)

    def _kernel(
        self,
        wgsl: str,
        entry: str = "main",
        *,
        constants: Mapping[str, float] | None = None,
        label: str | None = None,
        trusted: bool = False,
    ) -> Kernel:
        """As `kernel`. A `trusted` source stays within bounds and ends its loops, so it may go unchecked."""
        self._check()
        label = entry if label is None else label
        try:
            return Kernel(self, self.pipelines._get(wgsl, entry, constants, label, trusted), label)
        except errors.DeviceLostError as error:  # This is also how wgpu reports a driver that gave up compiling.
            reason = f"the driver failed on kernel {label!r}, which may need more private memory than it allows"
            raise self._failed(errors.DeviceLostError(f"{reason}: {error}")) from None

    @cached_property
    def _loop_cap(self) -> int | None:
        """The loop passes after which the driver silently ends an invocation's loops, if it does."""
        if not self.info.is_software:
            return None
        scope = self._scope
        receipts, scope.receipts = scope.receipts, ()
        try:
            probe = np.array([_LOOP_PROBE, 0, 1], np.uint32)
            self.kernel(shader("compute/loop_cap"), label="loop_cap")(probe, n=1)
        finally:
            scope.receipts = receipts
        return int(probe[1]) if probe[1] < _LOOP_PROBE else None

    def _upload(self, tensor: Tensor, array: NDArray[Any], *, uniform: bool = False) -> None:
        """Writes a contiguous array that has the tensor's size in bytes."""
        storage, nbytes = tensor._storage, tensor._nbytes
        with self._lock:
            if self._fault or storage.ended:
                tensor._check()
            storage.awaits = None
            if not nbytes:
                return
            buffer, tail = storage.block.buffer, nbytes % 4
            try:
                if self._held_bytes > _MAX_HELD_BYTES:
                    self._flush()
                if tail:
                    data, word = array.reshape(-1).view(np.uint8), np.zeros(4, np.uint8)
                    array, word[:tail] = data[:-tail], data[-tail:]
                    self._queue.write(buffer, tensor._offset + nbytes - tail, word)
                if nbytes > tail:
                    self._queue.write(buffer, tensor._offset, array)
            except GPUError as error:
                raise self._failed(error) from error
            self._held_bytes += nbytes + _WRITE_OVERHEAD
            counts = (0, 0, 0, nbytes, 0, 0) if uniform else (nbytes, 0, 0, 0, 0, 0)
            stages = () if uniform else (UPLOAD,)
            self._ledger.record((), (storage.history,), counts, stages)
            for receipt in self._scope.receipts:
                receipt._add(counts, stages)

    def _submit(self, commands: Sequence[Command]) -> None:
        """Runs commands in one submit, but for their breaks, and does not wait. Consecutive dispatches share a pass."""
        with self._lock:
            command = self._ready(commands)
            self._send(command.steps, ())
            self._record(command, bool(command.steps))

    def _submit_read(self, commands: Sequence[Command], tensors: Sequence[Tensor]) -> Readback:
        """As `_submit`, and then copies `tensors` to the host in the same submit."""
        return self._submit_reads([(commands, tensors)])[0]

    def _submit_reads(self, parts: Sequence[tuple[Sequence[Command], Sequence[Tensor]]]) -> list[Readback]:
        """As `_submit_read` for each part in turn. After an error or an interrupt, all were submitted or none."""
        with self._lock:
            steps: list[Step] = []
            ready, readbacks = [], []
            for commands, tensors in parts:
                ready.append(command := self._ready_to_read(commands, tensors))
                readbacks.append(readback := Readback(self, tensors))
                steps += (*command.steps, *readback.moves, BREAK)
            self._send(steps[:-1], readbacks)
            for command, readback, (_, tensors) in zip(ready, readbacks, parts, strict=True):
                self._record(command, bool(command.steps or readback.moves))
                self._record_reads(command, tensors)
        return readbacks

    def _ready(self, commands: Sequence[Command]) -> Command:
        """`commands` as one, after checking that it is safe to submit."""
        if self._fault:
            self._check()
        command = commands[0] if len(commands) == 1 else join(self, commands)
        if command.device is not self:
            check_device(self, command)
        for storage in command.storages:
            if storage.ended or (storage.awaits and storage in command.inputs):
                storage.check_input("a tensor of this operation")
        for texture in command.textures:
            try:
                texture.create_view()  # Nothing else tells whether it was destroyed.
            except GPUError:
                raise errors.ReleasedError("a texture of this operation was used after it was destroyed") from None
        return command

    def _ready_to_read(self, commands: Sequence[Command], tensors: Sequence[Tensor]) -> Command:
        for tensor in tensors:
            if self._fault or tensor._storage.device is not self or tensor._storage.ended:
                self._check_tensor(tensor, "the tensor")
        command = self._ready(commands)
        for tensor in tensors:
            if tensor._storage.awaits and tensor._storage not in command.writes:
                tensor._check(filled=True)
        return command

    def _send(self, steps: Sequence[Step], readbacks: Sequence[Readback]) -> None:
        if steps:
            try:
                self._queue.submit(steps)
                for readback in readbacks:
                    readback.start()
            except GPUError as error:
                raise self._failed(error) from error
            self._held_bytes = 0

    def _record(self, command: Command, sent: bool) -> None:
        if sent:
            counts: Counts = (0, 0, command.on_device, 0, command.submits, command.dispatches)
            if command.steps and command.targets:
                self._ledger.record(command.sources, command.targets, counts, command.stages)
            for receipt in self._scope.receipts:
                receipt._add(counts, command.stages)
        for storage in command.writes:
            storage.awaits = None

    def _record_reads(self, command: Command, tensors: Sequence[Tensor]) -> None:
        for tensor in tensors:
            if tensor._nbytes:
                history, nbytes = tensor._storage.history, tensor._nbytes
                submits = int(not (command.steps and history in command.targets))
                history.add_read((0, nbytes, 0, 0, submits, 0), (DOWNLOAD,))
                for receipt in self._scope.receipts:
                    receipt._add((0, nbytes, 0, 0, 0, 0), (DOWNLOAD,))

    def _flush(self) -> None:
        self._queue.submit(())
        self._held_bytes = 0

    def _check(self) -> None:
        if self._fault:
            raise self._fault[0](self._fault[1])

    def _check_tensor(self, tensor: object, name: str) -> None:
        """Checks that the argument called `name` is a live tensor of this device."""
        self._check()
        if not isinstance(tensor, Tensor):
            raise TypeError(f"{name} must be a Tensor, got {type(tensor).__name__}")
        if tensor.device is not self:
            raise errors.DeviceMismatchError(f"{name} must be on {self!r}, but is on {tensor.device!r}")
        tensor._storage.check(name)

    def _check_texture(self, texture: GPUTexture, name: str) -> None:
        if device_of(texture) is not self._wgpu:
            raise errors.DeviceMismatchError(f"{name} must be on {self!r}, but is on another wgpu device")
        if not texture.usage & wgpu.TextureUsage.TEXTURE_BINDING:
            raise ValueError(f"{name} must have the usage TEXTURE_BINDING, got usage {texture.usage}")

    def _failed(self, error: Exception) -> errors.GpuError:
        """The error to raise for a failed write, submit or wait. Some leave the device unusable."""
        fault = error if isinstance(error, errors.GpuError) else errors.translate(error)
        if not self._fault and isinstance(fault, errors.DeviceLostError | errors.OutOfMemoryError):
            self._fault = errors.DeviceLostError, f"{self!r} is lost: {fault}"
        return fault


def default_device() -> Device:
    """The shared device of the adapter that PHYZ_GPU names, or else of the best one."""
    return resolve_device(None)


def resolve_device(gpu: int | str | Device | None) -> Device:
    """`gpu` itself if it is a Device, or else the device that the process shares for that adapter."""
    if isinstance(gpu, Device):
        gpu._check()
        return gpu
    _check_process()
    adapter = adapters.choose(gpu)
    with _shared_lock:
        device = _shared.get(adapter)
        if device is None or device._fault:
            device = _shared[adapter] = Device(gpu)
        return device


def _check_process() -> None:
    if _forked:
        raise errors.GpuError(_FORKED)


def _after_fork() -> None:
    global _forked
    if _opened:
        _forked = True
        disarm_finalizers()
        for device in _devices:
            device._fault = errors.GpuError, _FORKED
            device._lock = threading.RLock()  # Its holder may be a thread that the child does not have.
            device.pool._abandon()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
