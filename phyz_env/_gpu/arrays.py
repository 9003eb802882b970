"""Checks shapes and dtypes, and turns host data into the arrays that a tensor can hold."""

import operator
from collections.abc import Iterable
from typing import Any, SupportsIndex

import numpy as np
from numpy.typing import DTypeLike, NDArray

ShapeLike = SupportsIndex | Iterable[SupportsIndex]

DTYPES = tuple(np.dtype(name) for name in ("float32", "float16", "int32", "uint32", "uint8"))
_NARROWED = {np.dtype(wide): np.dtype(narrow) for wide, narrow in (("f8", "f4"), ("i8", "i4"), ("?", "u1"))}


def as_shape(shape: Any, name: str = "shape", *, minimum: int = 0) -> tuple[int, ...]:
    try:
        sizes = tuple(map(operator.index, shape)) if np.iterable(shape) else (operator.index(shape),)
    except TypeError:
        raise TypeError(f"{name} must be an integer or a sequence of integers, got {shape!r}") from None
    if sizes and min(sizes) < minimum:
        raise ValueError(f"{name} must not be negative, got {shape!r}")
    return sizes


def as_dtype(dtype: DTypeLike, name: str = "dtype") -> np.dtype[Any]:
    """The dtype that stores `dtype`: itself, or float32, int32 and uint8 for float64, int64 and bool."""
    given = np.dtype(dtype)
    native = given if given.isnative else given.newbyteorder("=")
    stored = _NARROWED.get(native, native)
    if stored not in DTYPES:
        raise TypeError(f"{name} must be one of {', '.join(map(str, DTYPES))}, got {given}")
    return stored


def as_array(data: Any, dtype: DTypeLike | None = None, name: str = "array") -> NDArray[Any]:
    """`data` as a C-contiguous array of a tensor dtype, copied only if it is not one already."""
    array = np.asarray(data)
    target = as_dtype(array.dtype, f"the dtype of {name}") if dtype is None else as_dtype(dtype)
    if array.dtype == target:
        return np.asarray(array, order="C")
    if array.dtype.kind not in ("biuf" if target.kind == "f" else "biu"):
        raise TypeError(f"{name} must convert to {target}, got {array.dtype}")
    if target.kind != "f" and array.size:
        bounds = np.iinfo(target)
        for value in (int(array.min()), int(array.max())):
            if not bounds.min <= value <= bounds.max:
                raise ValueError(f"{name} must fit {target} ({bounds.min} to {bounds.max}), got {value}")
    with np.errstate(over="ignore"):
        return array.astype(target, order="C")


def as_byte_count(value: int | None, name: str) -> int | None:
    if value is None:
        return None
    if isinstance(value, bool) or not hasattr(value, "__index__"):
        raise TypeError(f"{name} must be a whole number of bytes or None, got {value!r}")
    if value < 0:
        raise ValueError(f"{name} must not be negative, got {value}")
    return operator.index(value)


def padded(nbytes: int) -> int:
    """A size rounded up to the four bytes in which a device moves data."""
    return (nbytes + 3) & ~3
