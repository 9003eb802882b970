"""The device, which owns the memory, the compiled kernels and the queue."""

from __future__ import annotations

import itertools
import math
import os
import threading
import time
import weakref
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike
from wgpu.classes import GPUAdapter, GPUDevice, GPUError

from phyz_env._assets import shader
from phyz_env._gpu import adapters, errors
from phyz_env._gpu.arena import Arena
from phyz_env._gpu.arrays import ShapeLike, as_array, as_byte_count, as_dtype, as_shape
from phyz_env._gpu.commands import Clear
from phyz_env._gpu.history import Ledger
from phyz_env._gpu.kernel import EntryPoint, Kernel
from phyz_env._gpu.pipelines import PipelineCache
from phyz_env._gpu.pool import TENSOR, Memory, Pool
from phyz_env._gpu.queue import Queue, disarm_finalizers
from phyz_env._gpu.receipt import Receipt
from phyz_env._gpu.submission.readback import Alarm
from phyz_env._gpu.submission.stamps import Stamps
from phyz_env._gpu.submission.submit import flush, submit, submit_read, upload
from phyz_env._gpu.tensor import Storage, Tensor

if TYPE_CHECKING:
    from phyz_env.compute._batch import Batch

_FEATURES = ("shader-f16", "shader-f64", "subgroup", "timestamp-query")
_MAX_POOLED = 2 << 30
_MAX_POOLED_SOFTWARE = 512 << 20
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
        self._stamps = Stamps(device, self._queue)
        self._stamp_pool = Pool(device, None, _MAX_POOLED)  # For waits without data, which no limit may refuse.
        self._alarms: dict[Alarm, None] = {}  # Those that the next wait reads.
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

    def tensor(self, array: ArrayLike | Tensor, dtype: DTypeLike | None = None) -> Tensor:
        """A new tensor with a copy of `array`. float64 becomes float32, int64 int32, and bool uint8."""
        if isinstance(array, Tensor):
            self._check_tensor(array, "array")
            if dtype is not None and as_dtype(dtype) != array.dtype:
                raise TypeError(f"dtype must be the Tensor's own, {array.dtype}, got {np.dtype(dtype)}")
            return array.copy()
        data = as_array(array, dtype)
        tensor = self.empty(data.shape, data.dtype)
        upload(self, tensor, data)
        return tensor

    def zeros(self, shape: ShapeLike, dtype: DTypeLike = "float32") -> Tensor:
        tensor = self.empty(shape, dtype)
        if tensor._storage.block.recycled:
            submit(self, (Clear(tensor),))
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
        return Kernel(self._compile(wgsl, entry, constants, label, trusted=False))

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
        finally:  # The usual path calls no function, so Ctrl-C cannot leave the receipt registered.
            now = scope.receipts
            scope.receipts = outside if now is inside else tuple(other for other in now if other is not receipt)

    def synchronize(self, timeout: float | None = None) -> None:
        """Waits for all writes and kernels so far, for at most `timeout` seconds."""
        if timeout is not None and not timeout >= 0:
            raise ValueError(f"timeout must be None or at least 0 seconds, got {timeout}")
        self._check()
        if timeout is not None:
            deadline = time.perf_counter() + timeout
            # A software driver's submit waits for the one before, so nothing is sent until the device is idle.
            for sends in (False, True) if self._held_bytes else (False,):
                try:
                    with self._lock:
                        self._check()
                        if sends:
                            flush(self)
                        ticket = self._queue.fence()
                    finished = self._queue.wait(ticket, max(0.0, deadline - time.perf_counter()))
                except (GPUError, errors.DeviceLostError) as error:
                    raise self._failed(error) from None
                if not finished:
                    raise errors.TimeoutError(f"{self!r} was still busy after {timeout} seconds")
        with submit_read(self, (), ()):  # Only a stamp shows that the work has run.
            pass

    def close(self) -> None:
        """Frees all of the device's tensors and kernels. A second call does nothing."""
        with self._lock:
            if not _forked:
                self._fault = errors.ReleasedError, f"{self!r} was used after its close"
                self.pool._close()
                self._stamp_pool._close()
                self._alarms.clear()
                self.pipelines.clear()

    def __deepcopy__(self, memo: dict[int, Any]) -> Device:
        """A device is shared, never copied. Gymnasium deep-copies an env's keywords."""
        return self

    def __repr__(self) -> str:
        return f"<Device {self._number}: {self.info}>"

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

    def _compile(
        self, wgsl: str, entry: str, constants: Mapping[str, float] | None, label: str | None, *, trusted: bool
    ) -> EntryPoint:
        self._check()
        label = entry if label is None else label
        try:
            return EntryPoint(self, self.pipelines._get(wgsl, entry, constants, label, trusted), label)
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

    def _failed(self, error: Exception) -> errors.GpuError:
        """The error to raise for a failed write, submit or wait. A loss or lack of memory marks the device unusable."""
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
            device._stamp_pool._abandon()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
