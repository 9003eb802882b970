"""Keeps arithmetic on the step count exact past 2^24, where float32 no longer holds every whole number.

A value that is linear in the count remembers the integer that it came from, as its node's `detail`. A function that
repeats, such as a remainder or a sine, then takes the whole periods out of that integer before anything is rounded.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from phyz_env._tasks.arrays import ufuncs
from phyz_env._trace.graph import F32, U32, Node, Scalar, current_block, pure
from phyz_env._trace.ops import equal, where
from phyz_env._trace.variables import Place

_LARGE, _WORD = 2**23, 2**32
_LARGEST_DENOMINATOR = 2**16  # of a fraction that is recognised in a float
_COMPARISONS = (np.less, np.less_equal, np.greater, np.greater_equal, np.equal, np.not_equal)


@dataclass(eq=False)
class KnownPlace(Place):
    """A place whose float64 value is known while tracing, though the kernel does not depend on it."""

    value: float = math.nan


class _Line(NamedTuple):
    """A value that is `integer * slope + intercept`."""

    integer: Node  # a u32
    slope: float
    intercept: float  # NaN if it is traced
    at: Callable[[Scalar], Scalar]  # repeats the task's arithmetic with a float in the integer's place


def step_count(integer: Node) -> Scalar:
    return _noted(_float(integer), _Line(integer, 1.0, 0.0, lambda count: count))


def apply(ufunc: np.ufunc, *args: Scalar) -> Scalar:
    """As `ufuncs.apply`."""
    exact = None
    if any(map(_line_of, args)):
        numbers = [ufuncs.as_number(x) for x in args]
        if line := _linear(ufunc, *numbers):
            return _noted(_near_zero(line) if _crosses_late(line) else ufuncs.apply(ufunc, *args), line)
        if ufunc in _COMPARISONS and (line := _linear(np.subtract, *numbers)) and _crosses_late(line):
            exact = ufuncs.apply(ufunc, _near_zero(line), 0.0)
        elif ufunc in _PERIODIC and (line := _line_of(args[0])):
            exact = _PERIODIC[ufunc](line, *numbers[1:])
    return ufuncs.apply(ufunc, *args) if exact is None else exact


def _float(integer: Node) -> Node:
    return pure("f32", F32, integer)


def _noted(value: Scalar, line: _Line) -> Scalar:
    if isinstance(value, Node) and value.detail is None and value.block is current_block() and line.slope:
        value.detail = line
    return value


def _line_of(x: Scalar) -> _Line | None:
    return x.detail if isinstance(x, Node) and isinstance(x.detail, _Line) else None


def _known(x: Scalar) -> float:
    """NaN for a value that differs between worlds or steps."""
    if isinstance(x, Node):
        return x.detail.value if isinstance(x.detail, KnownPlace) else math.nan
    return float(x)


def _linear(ufunc: Any, *args: Scalar) -> _Line | None:
    """The result of an operation on a line, if that is a line too."""
    found = [_line_of(x) for x in args]
    integer = next(filter(None, found)).integer
    lines = [line if line and line.integer is integer else None for line in found]
    slopes = [line.slope if line else 0.0 for line in lines]
    intercepts = [line.intercept if line else _known(x) for line, x in zip(lines, args, strict=True)]
    if ufunc is np.multiply or (ufunc is np.divide and not lines[1]):
        slopes = [line.slope if line else x for line, x in zip(lines, intercepts, strict=True)]
        if all(lines):
            return None
    elif ufunc not in (np.add, np.subtract, np.negative):
        return None
    with np.errstate(all="ignore"):
        slope, intercept = float(ufunc(*slopes)), float(ufunc(*intercepts))

    def at(count: Scalar) -> Scalar:
        return ufuncs.apply(ufunc, *(line.at(count) if line else x for line, x in zip(lines, args, strict=True)))

    finite = math.isfinite(slope) and not math.isinf(intercept)
    return _Line(integer, slope, intercept, at) if slope and finite else None


def _crosses_late(line: _Line) -> bool:
    return _LARGE <= -line.intercept / line.slope < _WORD - 1


def _near_zero(line: _Line) -> Scalar:
    """The value of a line that crosses zero late, with the steps from there counted in integers."""
    zero = round(-line.intercept / line.slope)
    after, before = (_float(pure("-", U32, *pair)) for pair in ((line.integer, zero), (zero, line.integer)))
    return where(line.integer < zero, -before, after) * line.slope + (line.intercept + zero * line.slope)


def _fraction(top: float, bottom: float) -> Fraction | None:
    if not (bottom and math.isfinite(bottom)):
        return None
    if top.is_integer() and bottom.is_integer() and abs(bottom) < _WORD:
        return Fraction(int(top), int(bottom))
    ratio = Fraction(top / bottom).limit_denominator(_LARGEST_DENOMINATOR)
    return ratio if math.isclose(ratio, top / bottom, rel_tol=1e-14) else None


def _cancels(line: _Line) -> Scalar:
    """Whether the value is the time since a kept one. Both times are rounded alike, which keeps an exact 0 exact."""
    if line.slope.is_integer() or not math.isnan(line.intercept):
        return np.False_
    return abs(line.at(_float(line.integer))) < abs(line.at(0.0))


def _split(line: _Line, period: Scalar) -> tuple[Node, float, float, Scalar] | None:
    """Gives cycles, each, more and rest, where the value is `(cycles * each + more) * period + rest`."""
    if ratio := _fraction(line.slope, _known(period)):
        length, each = np.uint32(ratio.denominator), float(ratio.numerator)
    elif isinstance(period, Node) and line.slope.is_integer():
        whole = equal(period, ufuncs.apply(np.floor, period)) & (period >= 1.0) & (period < _WORD / 2)
        length, each = where(whole, pure("u32", U32, period), np.uint32(_WORD - 1)), line.slope
    else:
        return None
    cycles = where(_cancels(line), np.uint32(0), pure("/", U32, line.integer, length))
    left = _float(line.integer - cycles * length)
    if ratio and abs(line.intercept / line.slope) >= _LARGE:
        more, rest = divmod(line.intercept, _known(period))
        return cycles, each, more, left * line.slope + rest
    return cycles, each, 0.0, line.at(left)


def _within(line: _Line, period: float) -> Scalar:
    """The value less whole periods, by fixed-point arithmetic whose overflow drops them."""
    ratio = line.slope / period
    high, low = divmod(abs(ratio) % 1 * _WORD, 1)
    turns = _float(pure("*", U32, line.integer, int(high))) + _float(line.integer) * low
    start = line.at(0.0) if math.isnan(line.intercept) else math.fmod(line.intercept, period)
    reduced = turns * (math.copysign(1.0, ratio) * period / _WORD) + start
    return where(_cancels(line), line.at(_float(line.integer)), reduced)


def _remainder(line: _Line, period: Scalar) -> Scalar | None:
    if parts := _split(line, period):
        return ufuncs.apply(np.remainder, parts[-1], period)
    if 0 < abs(known := _known(period)) < math.inf:
        return ufuncs.apply(np.remainder, _within(line, known), period)
    return None


def _rounded(line: _Line, period: Scalar, rounding: Callable[[Scalar], Scalar], rise: float) -> Scalar | None:
    """`rounding` of the value, where a period more adds `rise` to the result."""
    if not (parts := _split(line, period)):
        return None
    cycles, each, more, rest = parts
    start = rounding(rest) + more * rise
    result = _Line(cycles, each * rise, math.nan, lambda count: count * (each * rise) + start)
    return _noted(result.at(_float(cycles)), result)


def _rounding(ufunc: np.ufunc, period: float) -> Callable[[_Line], Scalar | None]:
    return lambda line: _rounded(line, period, lambda rest: ufuncs.apply(ufunc, rest), period)


def _wave(ufunc: np.ufunc) -> Callable[[_Line], Scalar]:
    return lambda line: ufuncs.apply(ufunc, _within(line, math.tau))


_PERIODIC: dict[np.ufunc, Callable[..., Scalar | None]] = {
    np.remainder: _remainder,
    np.floor_divide: lambda line, y: _rounded(line, y, lambda rest: ufuncs.apply(np.floor_divide, rest, y), 1.0),
    np.floor: _rounding(np.floor, 1.0),
    np.ceil: _rounding(np.ceil, 1.0),
    np.rint: _rounding(np.rint, 2.0),  # Ties go to the even number.
    **{wave: _wave(wave) for wave in (np.sin, np.cos, np.tan)},
}
