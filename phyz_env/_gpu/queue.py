"""Sends work to the driver. Every use of wgpu's private API is in this file, and is why wgpu's version is pinned.

It calls wgpu-native through cffi, reuses one callback and polls on the waiting thread. That takes far less of the
host's time than wgpu's public API does.
"""

import itertools
import threading
import time
from collections import deque
from collections.abc import Sequence
from contextlib import AbstractContextManager
from functools import cache, partial
from types import TracebackType
from typing import Any, NamedTuple

from numpy.typing import NDArray
from wgpu.classes import (
    GPUAdapter,
    GPUBindGroup,
    GPUBuffer,
    GPUComputePipeline,
    GPUDevice,
    GPUError,
    GPUObjectBase,
    GPUShaderModule,
    GPUTexture,
)

from phyz_env._gpu.errors import DeviceLostError

_SUCCESS = 1
_MAP_READ = 1
_NO_CHECKS = 0
_SPIN_SECONDS = 0.05
_NAP_SECONDS = 0.0005


class Launch(NamedTuple):
    """Runs a pipeline over `grid`, or over the three counts at a place in a buffer."""

    pipeline: GPUComputePipeline
    bind_group: GPUBindGroup
    grid: tuple[int, int, int]
    indirect: tuple[GPUBuffer, int] | None = None


class Move(NamedTuple):
    """Copies bytes between two buffers, or writes zeros if there is no source."""

    source: GPUBuffer | None
    source_offset: int
    target: GPUBuffer
    target_offset: int
    size: int


class Break(NamedTuple):
    """Ends a submission. A GPU's watchdog times each one by itself."""


Step = Launch | Move | Break
BREAK = Break()


def submissions(steps: Sequence[Any]) -> list[Sequence[Any]]:
    """The runs of steps between the breaks."""
    if BREAK not in steps:
        return [steps]
    return [list(run) for is_break, run in itertools.groupby(steps, lambda step: step is BREAK) if not is_break]


def device_of(texture: GPUTexture) -> GPUDevice:
    """The device that made a texture."""
    device: GPUDevice = texture._device
    return device


def disarm_finalizers() -> None:
    """Keeps wgpu's objects from calling the driver when they die, which hangs in a forked child."""
    for cls in (GPUObjectBase, GPUAdapter):
        setattr(cls, "__del__", lambda self: None)  # noqa: B010


class _Ticket:
    """A request that the driver answers through the callback."""

    __slots__ = ("done", "failure")

    def __init__(self) -> None:
        self.done = False
        self.failure: str | None = None


class _Library:
    """wgpu-native, and the callbacks that all devices share."""

    def __init__(self) -> None:
        from wgpu.backends.wgpu_native import _api, _ffi, _helpers

        self.api: Any = _api
        self.ffi: Any = _ffi.ffi
        self.lib: Any = _ffi.lib
        self.error_types: Any = _helpers.ERROR_TYPES
        self.on_map = self._callback("WGPUMapAsyncStatus")
        self.on_done = self._callback("WGPUQueueWorkDoneStatus")
        self.interrupts: dict[int, BaseException] = {}  # By thread.
        self._tickets: dict[int, _Ticket] = {}
        self._numbers = itertools.count(1)

    def issue(self, callback_info: Any) -> _Ticket:
        """A new ticket, whose number goes into `callback_info` for the callback to find it by."""
        number = next(self._numbers)
        ticket = self._tickets[number] = _Ticket()
        callback_info.userdata1 = self.ffi.cast("void *", number)
        return ticket

    def _callback(self, status_type: str) -> Any:
        signature = f"void({status_type}, WGPUStringView, void *, void *)"
        return self.ffi.callback(signature, self._answer, onerror=self._answer_again)

    def _answer(self, status: int, message: Any, userdata: Any, _unused: Any) -> None:
        number = int(self.ffi.cast("uintptr_t", userdata))
        ticket = self._tickets.get(number)
        if ticket is not None:
            if status != _SUCCESS:
                ticket.failure = f"{self.api.from_c_string_view(message)} (status {status})"
            ticket.done = True
            del self._tickets[number]

    def _answer_again(self, _kind: Any, error: BaseException, traceback: TracebackType | None) -> None:
        """Ctrl-C during a call to the driver surfaces in the callback, where cffi would drop it."""
        self.interrupts[threading.get_ident()] = error
        if traceback is not None:
            arguments = traceback.tb_frame.f_locals
            self._answer(arguments["status"], arguments["message"], arguments["userdata"], None)


_library = cache(_Library)


class Queue:
    """The calls that reach the driver. They raise wgpu's errors, and leave all checks to the caller.

    `wait` takes the device's lock for each poll, and the other calls need it held. Without it, wgpu can deadlock
    between a poll on one thread and a submit or a destroyed buffer on another.
    """

    def __init__(self, device: GPUDevice, is_software: bool, lock: AbstractContextManager[Any]) -> None:
        self._device, self._lock = device, lock
        self._library = library = _library()
        self._ffi, self._lib, self._errors = library.ffi, library.lib, library.api.error_handler
        self._checked = library.api.libf
        self._raw_device, self._raw_queue = device._internal, device.queue._internal
        # Spinning answers soonest and lets other threads submit, but takes a core from a software adapter.
        self._blocks = is_software
        self._submit_one = partial(self._lib.wgpuQueueSubmit, self._raw_queue, 1)
        self._numbers, self._latest = itertools.count(1), deque([(None, 0)], maxlen=1)
        mode = self._lib.WGPUCallbackMode_AllowProcessEvents
        self._map_info = self._ffi.new("WGPUBufferMapCallbackInfo *", {"mode": mode, "callback": library.on_map})
        self._done_info = self._ffi.new("WGPUQueueWorkDoneCallbackInfo *", {"mode": mode, "callback": library.on_done})

    @property
    def submitted(self) -> int:
        """How many submissions have reached the driver. It is exact after an interrupt too."""
        return self._latest[0][1]

    def compile(self, source: str, label: str, trusted: bool) -> GPUShaderModule:
        """A `trusted` source is compiled without bounds checks."""
        if not trusted:
            return self._device.create_shader_module(label=label, code=source)
        api = self._library.api
        wgsl = api.new_struct_p("WGPUShaderSourceWGSL *", code=api.to_c_string_view(source))
        wgsl.chain.sType = self._lib.WGPUSType_ShaderSourceWGSL
        descriptor = api.new_struct_p(
            "WGPUShaderModuleDescriptor *",
            nextInChain=self._ffi.cast("WGPUChainedStruct *", wgsl),
            label=api.to_c_string_view(label),
        )
        raw = self._checked.wgpuDeviceCreateShaderModuleTrusted(self._raw_device, descriptor, _NO_CHECKS)
        module: GPUShaderModule = api.GPUShaderModule(label, raw, self._device)
        return module

    def write(self, buffer: GPUBuffer, offset: int, data: NDArray[Any]) -> None:
        """Queues a contiguous array whose size is a multiple of four bytes, ahead of the next submit."""
        self._checked.wgpuQueueWriteBuffer(
            self._raw_queue, buffer._internal, offset, self._ffi.from_buffer(data), data.nbytes
        )

    def write_nothing(self, buffer: GPUBuffer) -> None:
        """The cheapest call that raises if the device is lost."""
        self._checked.wgpuQueueWriteBuffer(self._raw_queue, buffer._internal, 0, b"", 0)

    def submit(self, steps: Sequence[Step]) -> None:
        """Submits all of the steps or none, whenever an interrupt comes."""
        lib, null = self._lib, self._ffi.NULL
        encoders, buffers = [], []
        try:
            self._errors.capture("encode")
            try:
                for run in submissions(steps):
                    encoders.append(encoder := lib.wgpuDeviceCreateCommandEncoder(self._raw_device, null))
                    self._encode(encoder, run)
                    buffers.append([lib.wgpuCommandEncoderFinish(encoder, null)])
            finally:
                fault = self._errors.release("encode")
            if fault:  # Submitting invalid commands would abort the process.
                raise self._library.error_types.get(fault[0], GPUError)(fault[1])
            # This loop is in C, where Python handles no signal.
            self._latest.extend(zip(map(self._submit_one, buffers), self._numbers, strict=False))
        finally:
            for (commands,) in buffers:
                lib.wgpuCommandBufferRelease(commands)
            for encoder in encoders:
                lib.wgpuCommandEncoderRelease(encoder)
        if self._library.interrupts:
            self._raise_interrupt()

    def _encode(self, encoder: Any, steps: Sequence[Any]) -> None:
        lib, null = self._lib, self._ffi.NULL
        compute = None
        for step in steps:
            if type(step) is Launch:
                pipeline, bind_group, grid, indirect = step
                if compute is None:
                    compute = lib.wgpuCommandEncoderBeginComputePass(encoder, null)
                lib.wgpuComputePassEncoderSetPipeline(compute, pipeline._internal)
                lib.wgpuComputePassEncoderSetBindGroup(compute, 0, bind_group._internal, 0, null)
                if indirect is None:
                    lib.wgpuComputePassEncoderDispatchWorkgroups(compute, *grid)
                else:
                    buffer, offset = indirect
                    lib.wgpuComputePassEncoderDispatchWorkgroupsIndirect(compute, buffer._internal, offset)
                continue
            if compute is not None:
                lib.wgpuComputePassEncoderEnd(compute)
                lib.wgpuComputePassEncoderRelease(compute)
                compute = None
            source, source_offset, target, target_offset, size = step
            if source is None:
                lib.wgpuCommandEncoderClearBuffer(encoder, target._internal, target_offset, size)
            else:
                lib.wgpuCommandEncoderCopyBufferToBuffer(
                    encoder, source._internal, source_offset, target._internal, target_offset, size
                )
        if compute is not None:
            lib.wgpuComputePassEncoderEnd(compute)
            lib.wgpuComputePassEncoderRelease(compute)

    def map(self, buffer: GPUBuffer, size: int) -> _Ticket:
        """Starts mapping a staging buffer, and gives a ticket to wait for."""
        ticket = self._library.issue(self._map_info)
        self._checked.wgpuBufferMapAsync(buffer._internal, _MAP_READ, 0, size, self._map_info[0])
        return ticket

    def fence(self) -> _Ticket:
        """A ticket for the end of all work submitted so far."""
        ticket = self._library.issue(self._done_info)
        self._checked.wgpuQueueOnSubmittedWorkDone(self._raw_queue, self._done_info[0])
        return ticket

    def wait(self, ticket: _Ticket, timeout: float | None = None) -> bool:
        """Whether the request finished in time. A wait that was interrupted can be repeated."""
        poll, device, null = self._lib.wgpuDevicePoll, self._raw_device, self._ffi.NULL
        block = self._blocks and timeout is None
        start = time.perf_counter()
        while not ticket.done:
            with self._lock:
                poll(device, block and not ticket.done, null)
            if self._library.interrupts:
                self._raise_interrupt()
            if ticket.done:
                break
            elapsed = time.perf_counter() - start
            if timeout is not None and elapsed >= timeout:
                return False
            if self._blocks or elapsed > _SPIN_SECONDS:
                time.sleep(_NAP_SECONDS)
        if ticket.failure is not None:
            raise DeviceLostError(f"the device did not finish its work: {ticket.failure}")
        return True

    def mapped(self, buffer: GPUBuffer, size: int) -> memoryview:
        """The memory of a mapped buffer, read-only."""
        pointer = self._lib.wgpuBufferGetConstMappedRange(buffer._internal, 0, size)
        return memoryview(self._ffi.buffer(self._ffi.cast("char *", pointer), size)).toreadonly()

    def unmap(self, buffer: GPUBuffer) -> None:
        self._checked.wgpuBufferUnmap(buffer._internal)

    def _raise_interrupt(self) -> None:
        interrupt = self._library.interrupts.pop(threading.get_ident(), None)
        if interrupt is not None:
            raise interrupt
