"""The errors of the device runtime. Bad arguments raise ValueError, TypeError or IndexError instead."""

import builtins

from wgpu.classes import GPUOutOfMemoryError

LOOPS_CUT = (
    "the driver cut the solver's loops short, as lavapipe before Mesa 25 does, so this step is wrong; "
    "`phyz-env doctor --install` installs a current one"
)


class GpuError(RuntimeError):
    """The base of every device fault."""


class NoAdapterError(GpuError):
    """There is no adapter, or none matches the request."""


class ShaderError(GpuError):
    """The WGSL does not compile, or lacks the entry point."""


class FeatureError(GpuError):
    """A kernel needs a feature that the adapter does not have."""


class LimitError(GpuError):
    """A buffer, a binding, a workgroup or a grid is larger than the device allows."""


class OutOfMemoryError(GpuError):
    """The driver, the device's `memory_limit` or an arena's `limit` refused an allocation."""


class DeviceMismatchError(GpuError):
    """A tensor was given to a device that does not hold it."""


class ReleasedError(GpuError):
    """A tensor, a batch or a device was used after it was released or closed."""


class DeviceLostError(GpuError):
    """The driver gave up the device, or could not map a buffer."""


class TimeoutError(GpuError, builtins.TimeoutError):
    """A wait expired. The work goes on, and the device stays usable."""


class ResidencyError(GpuError):
    """Data crossed the bus where a receipt was asked to prove that none did."""


class NotExecutedError(GpuError):
    """The result of a recorded operation was used before its batch ran."""


def check_limit(limits: dict[str, int], name: str, requested: int, what: str) -> None:
    """Raises LimitError if `what` needs more than the device's limit called `name`."""
    if requested > limits[name]:
        raise LimitError(f"{what} exceeds {name}: requested {requested}, allowed {limits[name]}")


def is_out_of_memory(error: Exception) -> bool:
    text = str(error).lower()
    return isinstance(error, GPUOutOfMemoryError) or "not enough memory" in text or "out of memory" in text


def translate(error: Exception) -> GpuError:
    """The runtime's error for one of wgpu's."""
    if is_out_of_memory(error):
        return OutOfMemoryError(f"the driver is out of memory: {error}")
    if "device is lost" in str(error).lower():
        return DeviceLostError(f"the device is lost: {error}")
    return GpuError(str(error))
