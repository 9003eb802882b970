"""What the rest of phyz_env may do with devices, tensors and kernels, beyond their public members.

Users hold those objects, so every member without an underscore is public for good. Other packages call these functions
instead, and only `_gpu` touches the members with one.
"""

import math
from collections.abc import Mapping

import numpy as np
from numpy.typing import DTypeLike, NDArray

from phyz_env._gpu.arrays import ShapeLike, as_dtype, as_shape
from phyz_env._gpu.device import Device
from phyz_env._gpu.kernel import EntryPoint, Kernel
from phyz_env._gpu.kernel import check_texture as check_texture
from phyz_env._gpu.pool import STAGING
from phyz_env._gpu.submission.readback import Alarm
from phyz_env._gpu.submission.submit import submit as submit
from phyz_env._gpu.submission.submit import submit_read as submit_read
from phyz_env._gpu.submission.submit import submit_reads as submit_reads
from phyz_env._gpu.submission.submit import upload as upload
from phyz_env._gpu.submission.submit import wake as wake
from phyz_env._gpu.tensor import Storage, Tensor
from phyz_env._gpu.tensor import overlaps as overlaps


def largest_binding(device: Device) -> int:
    """The most bytes that one storage binding can hold."""
    return min(device.limits["max-storage-buffer-binding-size"], device.limits["max-buffer-size"])


def has_watchdog(device: Device) -> bool:
    """Whether a long submission may get the GPU reset. No API says which GPUs drive a display."""
    return not device.info.is_software


def has_f64(device: Device) -> bool:
    return "shader-f64" in device._wgpu.features


def watchdog_haste(device: Device) -> int:
    """How many times shorter than usual a submission must be. Apple's watchdog allows far less than 2 s."""
    return 4 if device.info.backend == "Metal" else 1


def watch(alarm: Alarm) -> None:
    """Has the next wait on the device, whatever it is for, read the alarm's words and tell them."""
    device = alarm.words.device
    with device._lock:
        device._alarms[alarm] = None


def is_watched(alarm: Alarm) -> bool:
    return alarm in alarm.words.device._alarms


def loop_cap(device: Device) -> int | None:
    """The number of passes after which the driver silently ends an invocation's loops, or None if it never does."""
    return device._loop_cap


def is_usable(device: Device) -> bool:
    """False once the device is closed or lost, and in a forked child."""
    return device._fault is None


def check_usable(device: Device) -> None:
    device._check()


def check_tensor(device: Device, tensor: object, name: str) -> None:
    """Checks that the argument called `name` is a live tensor of the device."""
    device._check_tensor(tensor, name)


def check_live(tensor: Tensor, *, filled: bool = False) -> None:
    """Checks that the tensor is not released. With `filled`, it must not wait for a batch either."""
    tensor._check(filled=filled)


def check_room_to_download(device: Device, nbytes: int) -> None:
    """Raises OutOfMemoryError unless a staging buffer of this size can be allocated now."""
    device.pool._give_back(device.pool._take(nbytes, STAGING, pooled=False), False)


def kernel(
    device: Device,
    wgsl: str,
    entry: str = "main",
    *,
    constants: Mapping[str, float] | None = None,
    label: str | None = None,
    trusted: bool = False,
) -> EntryPoint:
    """As `Device.kernel`. A `trusted` source stays within bounds and ends its loops, so it gets no run-time checks."""
    return device._compile(wgsl, entry, constants, label, trusted=trusted)


def entry_point(kernel: Kernel) -> EntryPoint:
    return kernel._entry


def permanent(device: Device, shape: ShapeLike, dtype: DTypeLike = "float32") -> Tensor:
    """A zeroed tensor that belongs to no arena and never enters the pool."""
    return device._allocate(shape, dtype, None, pooled=False)


def scratch(device: Device, shape: ShapeLike, dtype: DTypeLike = "float32") -> Tensor:
    """A tensor with arbitrary contents that comes from the pool, but belongs to no arena."""
    return device._scratch(shape, dtype)


class Allocations:
    """Permanent tensors that are released together."""

    def __init__(self, device: Device) -> None:
        self.device = device
        self._tensors: list[Tensor] = []

    def zeros(self, shape: ShapeLike, dtype: DTypeLike = np.uint32) -> Tensor:
        self.adopt(tensor := permanent(self.device, shape, dtype))
        return tensor

    def upload(self, words: NDArray[np.uint32]) -> Tensor:
        tensor = self.zeros(words.shape)
        tensor.write(words)
        return tensor

    def adopt(self, *tensors: Tensor) -> None:
        self._tensors += tensors

    def release(self) -> None:
        while self._tensors:
            self._tensors.pop().release()


def storage(tensor: Tensor) -> Storage:
    return tensor._storage


def size(tensor: Tensor) -> int:
    """The number of elements."""
    return math.prod(tensor.shape)


def view(tensor: Tensor, offset_bytes: int, shape: ShapeLike, dtype: DTypeLike, *, alignment: int = 256) -> Tensor:
    """A window on a tensor. Writing to it also overwrites the rest of its last 32-bit word.

    A view that a kernel binds must start at a multiple of 256 bytes. One that is only copied needs an `alignment` of 4.
    """
    tensor._check()
    window = Tensor(tensor._storage, tensor.offset + offset_bytes, as_shape(shape), as_dtype(dtype))
    if offset_bytes < 0 or offset_bytes % alignment:
        raise ValueError(f"offset_bytes must be a multiple of {alignment} and not negative, got {offset_bytes}")
    if offset_bytes + window.nbytes > tensor.nbytes:
        raise ValueError(f"the view must end within {tensor.nbytes} bytes, got {offset_bytes + window.nbytes}")
    return window
