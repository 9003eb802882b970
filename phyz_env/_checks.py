"""The checks of arguments that every layer shares."""

import difflib
import math
import numbers
import operator
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

LARGEST = float(np.finfo(np.float32).max)


def as_float32(value: ArrayLike, name: str) -> NDArray[np.float32]:
    """A C-contiguous float32 array of real numbers. Values too large for float32 become infinite."""
    try:
        array = np.asarray(value)
    except ValueError:
        raise ValueError(f"{name} must be an array, but its rows differ in length") from None
    check_real(array, name)
    with np.errstate(over="ignore"):
        return np.asarray(array, np.float32, order="C")


def check_real(array: NDArray[Any], name: str) -> None:
    if array.dtype.kind not in "biuf":
        raise TypeError(f"{name} must hold real numbers, got {array.dtype}")


def whole_number(value: Any, name: str, least: int) -> int:
    if isinstance(value, bool) or not hasattr(value, "__index__") or np.ndim(value):
        raise TypeError(f"{name} must be an integer, got {value!r}")
    if value < least:
        raise ValueError(f"{name} must be at least {least}, got {value}")
    return operator.index(value)


def is_parameter(default: Any) -> bool:
    items = default if isinstance(default, tuple) and default else (default,)
    return all(isinstance(x, float) for x in items)


def suggestion(name: str, known: Iterable[str], what: str = "the choices") -> str:
    by_case = {option.lower(): option for option in known}
    nearest = difflib.get_close_matches(str(name).lower(), by_case, n=1)
    return f"; did you mean {by_case[nearest[0]]!r}?" if nearest else f"; {what} are {', '.join(by_case.values())}"


def checked_value(name: str, value: Any, default: Any) -> Any:
    """A keyword's value, in the form of its default."""
    if isinstance(default, bool):
        if not isinstance(value, numbers.Integral | np.bool_) or value not in (0, 1):
            raise TypeError(f"{name} must be True or False, got {value!r}")
        return bool(value)
    if isinstance(default, float):
        if not abs(number := _real(name, value)) <= LARGEST:
            raise ValueError(f"{name} must be finite as float32, got {value!r}")
        return number
    if is_parameter(default):
        if isinstance(value, str) or not np.iterable(value) or len(value := tuple(value)) != len(default):
            wanted = "a pair of" if len(default) == 2 else len(default)
            raise TypeError(f"{name} must be {wanted} numbers, got {value!r}")
        if any(map(math.isnan, reals := tuple(_real(name, x) for x in value))):
            raise ValueError(f"{name} must not hold NaN, got {value!r}")
        return reals
    return value


def _real(name: str, value: Any) -> float:
    if isinstance(value, np.ndarray) and value.shape == ():
        value = value.item()
    if not isinstance(value, numbers.Real):
        raise TypeError(f"{name} takes real numbers, got {value!r}")
    return float(value)
