"""Checks the arguments of tensor operations, before anything is allocated."""

import math
import numbers
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from phyz_env._gpu import runtime
from phyz_env._gpu.arrays import as_array
from phyz_env._gpu.device import Device
from phyz_env._gpu.errors import check_limit
from phyz_env._gpu.tensor import Tensor

Data = ArrayLike | Tensor
Operand = NDArray[Any] | Tensor

BINDING_LIMIT = "max-storage-buffer-binding-size"


def as_operand(device: Device, data: Data, name: str) -> Operand:
    """`data` as a live float32 tensor of `device`, or as a contiguous float32 array."""
    if isinstance(data, Tensor):
        runtime.check_tensor(device, data, name)
    else:
        data = np.asarray(data)
        if data.dtype.kind == "f" and data.dtype.itemsize in (4, 8):
            data = as_array(data, name=name)
    if data.dtype != np.float32:
        raise TypeError(f"{name} must be float32, got {data.dtype}")
    return data


def as_constant(value: float, name: str) -> np.float32:
    if not isinstance(value, numbers.Real):
        raise TypeError(f"{name} must be a number, got {type(value).__name__}")
    size = abs(value.item() if isinstance(value, np.generic) else value)
    if not size < 2**128 - 2**103:  # From there on, a value rounds to infinity.
        raise ValueError(f"{name} must be finite as float32, got {value}")
    return np.float32(value)


def check_out(device: Device, out: Tensor, shape: tuple[int, ...], inputs: Mapping[str, Operand]) -> None:
    runtime.check_tensor(device, out, "out")
    if out.dtype != np.float32:
        raise TypeError(f"out must be float32, got {out.dtype}")
    if out.shape != shape:
        raise ValueError(f"out must have shape {shape}, got {out.shape}")
    for name, operand in inputs.items():
        if isinstance(operand, Tensor) and runtime.overlaps(out, operand):
            raise ValueError(f"out must not share memory with {name}")


def check_bindable(device: Device, shape: tuple[int, ...], name: str) -> None:
    check_limit(device.limits, BINDING_LIMIT, 4 * math.prod(shape), name)


def on_device(device: Device, operand: Operand, *, uniform: bool = False) -> Tensor:
    """The tensor itself, or an upload of the array that lasts for as long as a command refers to it."""
    if isinstance(operand, Tensor):
        return operand
    tensor = runtime.scratch(device, operand.shape)
    runtime.upload(device, tensor, operand, uniform=uniform)
    return tensor
