"""Turns the engine's host arguments into checked numbers and arrays."""

import numbers
from typing import Any

import numpy as np
from numpy.typing import NDArray

from phyz_env._checks import check_real
from phyz_env._gpu.tensor import Tensor
from phyz_env.compute._operands import as_constant

Floats = NDArray[np.float32]
Indices = NDArray[np.int64]


def whole(value: Any, name: str, low: int, high: int | None = None) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise TypeError(f"{name} must be an integer, got {value!r}")
    number = int(value)
    if number < low or (high is not None and number > high):
        expected = f"at least {low}" if high is None else f"from {low} to {high}"
        raise ValueError(f"{name} must be {expected}, got {number}")
    return number


def finite(value: Any, name: str) -> float:
    """A parameter rounded to float32."""
    return float(as_constant(value, name)) + 0.0  # The kernels compare bits, so -0.0 must become 0.0.


def narrow(array: NDArray[Any]) -> Floats:
    """`array` as C-contiguous float32, in which what is too large becomes infinite."""
    with np.errstate(over="ignore"):
        return np.asarray(array, np.float32, order="C")


def on_host(data: Any, name: str) -> NDArray[Any]:
    if isinstance(data, Tensor):
        return data.numpy()
    try:
        return np.asarray(data)
    except ValueError:
        raise ValueError(f"{name} must be a rectangular array, got rows of different lengths") from None


def reals(data: Any, name: str) -> NDArray[Any]:
    array = on_host(data, name)
    check_real(array, name)
    return array


def integers(data: Any, name: str) -> NDArray[Any]:
    """An empty array may have any dtype, since numpy makes `[]` float64."""
    array = on_host(data, name)
    if not array.size:
        return np.zeros(array.shape, np.int64)
    if array.dtype.kind not in "iu":
        raise TypeError(f"{name} must hold integers, got {array.dtype}")
    return array


def first_true(mask: NDArray[np.bool_]) -> tuple[int, ...] | None:
    return tuple(map(int, np.unravel_index(mask.argmax(), mask.shape))) if mask.any() else None


def first_not_finite(array: NDArray[Any]) -> tuple[int, ...] | None:
    return first_true(~np.isfinite(narrow(array)))


def check_nodes(nodes: NDArray[Any], name: str, num_nodes: int) -> None:
    place = first_true((nodes < 0) | (nodes >= num_nodes))
    if place is not None:
        raise IndexError(
            f"{name}{list(place)} must be a node from 0 to {num_nodes - 1} (num_nodes is {num_nodes}), "
            f"got {nodes[place]}"
        )
