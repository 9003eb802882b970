"""Packs interleaved 8-bit images into normalised float32 planes."""

from __future__ import annotations

import math
import operator
import struct
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from wgpu.classes import GPUTexture

from phyz_env._assets import shader
from phyz_env._gpu import runtime
from phyz_env._gpu.commands import Dispatch
from phyz_env._gpu.device import Device, resolve_device
from phyz_env._gpu.errors import DeviceMismatchError, LimitError
from phyz_env._gpu.host import copy_into, fresh_copy
from phyz_env._gpu.tensor import Tensor, check_host_out
from phyz_env.compute._batch import Batch
from phyz_env.compute._operands import BINDING_LIMIT, check_out

_NAME = "pack_chw"
_FLOAT32 = np.dtype(np.float32)
_SMALLEST_NORMAL = float(np.finfo(np.float32).smallest_normal)
_ADDRESSABLE = 2**32 - 4  # The kernel numbers bytes in 32 bits.
_PACKING = struct.Struct("=12f3I4x")  # `Packing` in image.wgsl.

_Images = NDArray[Any] | Tensor | GPUTexture


class _Frames(NamedTuple):
    """The sizes of the input. `batched` says whether the result has an axis for `number`."""

    number: int
    height: int
    width: int
    stride: int
    batched: bool


def pack_chw(
    images: ArrayLike | Tensor | GPUTexture,
    *,
    scale: float = 1 / 255,
    mean: ArrayLike = 0.0,
    std: ArrayLike = 1.0,
    channels: int | None = None,
    out: NDArray[Any] | Tensor | None = None,
    device: Device | int | str | None = None,
    batch: Batch | None = None,
) -> Any:
    """Computes `out[n, c, y, x] = (images[n, y, x, c] * scale - mean[c]) / std[c]` in float32.

    Args:
        images: uint8 of shape (H, W), (H, W, C) or (N, H, W, C), with C from 1 to 4, or an `rgba8uint`
            texture. Three axes always mean one image, and a texture of several layers is a batch.
        mean: One value, or one for each output channel, in scaled units. So is `std`.
        channels: How many of the first channels to keep. By default, all.
        out: A float32 Tensor or numpy array to fill and return.
        device: By default, that of `batch`, `images` or `out`, or else the default device.
        batch: Records the operation there in place of running it.

    Returns:
        (C, H, W) or (N, C, H, W): a numpy array if `images` is one and there is no `batch`, or else a Tensor.
    """
    source = images if isinstance(images, Tensor | GPUTexture) else np.asarray(images)
    frames = _texture_frames(source) if isinstance(source, GPUTexture) else _array_frames(source)
    kept = _kept_channels(channels, frames.stride)
    coefficients = _coefficients(scale, mean, std, kept)
    shape = (frames.number,) * frames.batched + (kept, frames.height, frames.width)
    gpu = _device(device, batch, source, out)
    if isinstance(source, Tensor):
        runtime.check_tensor(gpu, source, "images")
        if batch is None:
            runtime.storage(source).check_input("images")
    elif isinstance(source, GPUTexture):
        runtime.check_texture(gpu, source, "images")
    if out is not None:
        _check_out(out, shape, gpu, recorded=batch is not None)
    _check_size(gpu, frames, kept)

    if batch is not None:
        planes = out if isinstance(out, Tensor) else gpu.empty(shape)
        batch._record([_bind(source, planes, frames, kept, coefficients)], [planes], _NAME)
        if out is None:
            batch._adopt(planes)
        return planes
    if isinstance(out, Tensor) or (out is None and not isinstance(source, np.ndarray)):
        planes = gpu.empty(shape) if out is None else out
        runtime.submit(gpu, [_bind(source, planes, frames, kept, coefficients)])
        return planes
    planes = runtime.scratch(gpu, shape)
    with runtime.submit_read(gpu, [_bind(source, planes, frames, kept, coefficients)], [planes]) as (mapped,):
        if out is None:
            return fresh_copy(mapped)
        copy_into(out, mapped)
        return out


def _bind(source: _Images, planes: Tensor, frames: _Frames, kept: int, coefficients: list[float]) -> Dispatch:
    """The dispatch that fills `planes`. Host images are uploaded now."""
    area = frames.height * frames.width
    pixels = frames.number * area
    if isinstance(source, GPUTexture):
        entry, invocations = "from_texture", pixels
    elif area % 4:
        entry, invocations = "from_pixels", pixels
    else:
        entry, invocations = "from_quads", pixels // 4
    kernel = runtime.kernel(
        planes.device, shader("compute/image"), entry, constants={"STRIDE": frames.stride, "KEPT": kept}, label=_NAME
    )
    packing = _PACKING.pack(*coefficients, pixels, area, frames.width)
    return kernel.bind(packing, source, planes, n=invocations, fold=True)


def _array_frames(images: NDArray[Any] | Tensor) -> _Frames:
    if images.dtype != np.uint8:
        raise TypeError(f"images must be uint8, got {images.dtype}")
    shape = images.shape
    sizes = (*shape, 1) if len(shape) == 2 else shape
    if len(sizes) not in (3, 4) or not 1 <= sizes[-1] <= 4:
        hints = []
        if len(shape) in (3, 4) and shape[-1] > 4:
            if 1 <= shape[-3] <= 4:
                hints.append(" It looks channel-first: move the channel axis to the end.")
            if len(shape) == 3:
                hints.append(" A batch of grey images needs the shape (N, H, W, 1).")
        raise ValueError(
            f"images must have shape (H, W), (H, W, C) or (N, H, W, C) with C from 1 to 4, got {shape}."
            + "".join(hints)
        )
    number, height, width, stride = (1, *sizes)[-4:]
    if not height or not width:
        raise ValueError(f"images must have a height and a width of at least 1, got shape {shape}")
    return _Frames(number, height, width, stride, batched=len(sizes) == 4)


def _texture_frames(texture: GPUTexture) -> _Frames:
    if texture.format != "rgba8uint":
        raise TypeError(f"images must be a texture of format rgba8uint, got {texture.format}")
    if texture.dimension != "2d" or texture.sample_count != 1:
        raise ValueError(
            f"images must be a 2d texture with a sample count of 1, got {texture.dimension} and {texture.sample_count}"
        )
    width, height, layers = texture.size
    return _Frames(layers, height, width, 4, batched=layers > 1)


def _kept_channels(channels: int | None, stride: int) -> int:
    if channels is None:
        return stride
    if isinstance(channels, bool) or not hasattr(channels, "__index__"):
        raise TypeError(f"channels must be an integer or None, got {channels!r}")
    if not 1 <= channels <= stride:
        raise ValueError(f"channels must be from 1 to the {stride} of images, got {channels}")
    return operator.index(channels)


def _coefficients(scale: float, mean: ArrayLike, std: ArrayLike, kept: int) -> list[float]:
    """The kernel's gains, shifts and factors, four of each."""
    if np.ndim(scale):
        raise ValueError(f"scale must be one number, got shape {np.shape(scale)}")
    scales = _by_channel(scale, "scale", kept)
    means = _by_channel(mean, "mean", kept)
    stds = _by_channel(std, "std", kept, divisor=True)
    coefficients = [0.0] * 12
    for channel in range(kept):
        # A large std divides first and a small one last, so that no coefficient overflows.
        early = max(1.0, abs(stds[channel]))
        coefficients[channel::4] = scales[channel] / early, means[channel] / early, early / stds[channel]
    return coefficients


def _by_channel(value: ArrayLike, name: str, kept: int, *, divisor: bool = False) -> list[float]:
    """A parameter's value for each output channel, rounded to float32."""
    given = np.asarray(value)
    if given.dtype.kind not in "iuf":
        raise TypeError(f"{name} must be real, got {value!r}")
    if given.shape not in ((), (kept,)):
        got = given.size if given.ndim == 1 else f"shape {given.shape}"
        raise ValueError(f"{name} must be a scalar or {kept} values, one for each output channel, got {got}")
    with np.errstate(over="ignore", under="ignore"):
        rounded: list[float] = given.astype(np.float32).reshape(-1).tolist()
    for channel, number in enumerate(rounded):
        if not math.isfinite(number) or (divisor and abs(number) < _SMALLEST_NORMAL):
            wanted = "finite and neither zero nor subnormal" if divisor else "finite"
            place = f" in channel {channel}" if given.ndim else ""
            raise ValueError(f"{name} must be {wanted} as float32, got {given.flat[channel]}{place}")
    return rounded if given.ndim else rounded * kept


def _device(device: Device | int | str | None, batch: Batch | None, *data: object) -> Device:
    if batch is not None:
        if not isinstance(batch, Batch):
            raise TypeError(f"batch must come from Device.batch, got {type(batch).__name__}")
        batch._check()
        if device is not None and (named := resolve_device(device)) is not batch.device:
            raise DeviceMismatchError(f"batch must be on {named!r}, but is on {batch.device!r}")
        return batch.device
    if device is None:
        device = next((tensor.device for tensor in data if isinstance(tensor, Tensor)), None)
    return resolve_device(device)


def _check_out(out: object, shape: tuple[int, ...], device: Device, *, recorded: bool) -> None:
    if isinstance(out, Tensor):
        check_out(device, out, shape, {})
    elif isinstance(out, np.ndarray) and not recorded:
        check_host_out(out, shape, _FLOAT32)
    else:
        wanted = "a Tensor in a batch" if recorded else "a Tensor or a numpy array"
        raise TypeError(f"out must be {wanted}, got {type(out).__name__}")


def _check_size(device: Device, frames: _Frames, kept: int) -> None:
    """Checks only the result against the device's limits, since the input is never larger."""
    name = min(BINDING_LIMIT, "max-buffer-size", key=device.limits.__getitem__)
    allowed = min(device.limits[name], _ADDRESSABLE)
    each = kept * frames.height * frames.width * _FLOAT32.itemsize
    if frames.number * each > allowed:
        raise LimitError(
            f"the result of {_NAME} exceeds {name}: requested {frames.number * each} bytes, "
            f"allowed {allowed}; the largest N that fits is {allowed // each}"
        )
