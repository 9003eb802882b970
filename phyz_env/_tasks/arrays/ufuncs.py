"""numpy's elementwise functions on single traced values. A value is a float or a condition, traced or constant."""

import math
import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from phyz_env._trace import ops
from phyz_env._trace.graph import BOOL, F32, Node, Scalar, pure
from phyz_env._trace.ops import equal, maximum, minimum, sqrt, where

_TINY = 1e-30
_LONGEST_PRODUCT = 64


def is_condition(x: Scalar) -> bool:
    return x.kind == BOOL if isinstance(x, Node) else isinstance(x, np.bool_)


def as_number(x: Scalar) -> Scalar:
    return where(x, 1.0, 0.0) if is_condition(x) else x


def as_condition(x: Scalar) -> Scalar:
    return x if is_condition(x) else ~equal(x, 0.0)


def constant(x: Any) -> Scalar:
    if isinstance(x, bool | np.bool_):
        return np.bool_(x)
    if not isinstance(x, int | float | np.integer | np.floating):
        raise TypeError(f"expected numbers, got {x!r}")
    if math.isnan(x):
        raise ValueError("a constant is NaN")
    return float(x)


def select(condition: Scalar, a: Scalar, b: Scalar) -> Scalar:
    return where(as_condition(condition), *((a, b) if is_condition(a) and is_condition(b) else map(as_number, (a, b))))


def apply(ufunc: np.ufunc, *args: Scalar) -> Scalar:
    name = ufunc.__name__
    if name in _BITWISE and not all(map(is_condition, args)):
        raise TypeError("& | ^ ~ take conditions, not numbers: write (x > 0) & (y < 1), with the parentheses")
    if name in _ON_TWO_CONDITIONS and all(map(is_condition, args)):
        name = _ON_TWO_CONDITIONS[name]
    if name == "add" and all(map(is_condition, args)):
        raise TypeError("the sum of two conditions is ambiguous: use a | b for either, or sum([a, b]) to count them")
    logic = _LOGIC.get(_BITWISE.get(name, name))
    args = tuple(map(as_condition if logic else as_number, args))
    if not any(isinstance(x, Node) for x in args):
        with np.errstate(all="ignore"):
            return constant(getattr(np, name)(*args))
    result = (logic or _ARITHMETIC[name])(*args)
    return where(_any_nan(*args), sum(args), result) if name in _LOSE_NAN else result


def _any_nan(*values: Scalar) -> Scalar:
    return ops.magnitude_bits(values) > ops.to_bits(math.inf)


def _builtin(name: str, x: Scalar) -> Scalar:
    return pure(name, F32, x) if isinstance(x, Node) else float(getattr(np, name)(x))


_exp, _log, _floor = (partial(_builtin, name) for name in ("exp", "log", "floor"))


def _sign(x: Scalar) -> Scalar:
    return where(x > 0.0, 1.0, where(x < 0.0, -1.0, 0.0))


def _exact_if_whole(quotient: Scalar, x: Scalar, y: Scalar) -> Scalar:
    """Corrects a whole quotient. A GPU multiplies by the reciprocal, which leaves 41 / 41 just below 1."""
    whole = ops.nearest_integer(quotient)
    return where(equal(whole * y, x), whole, quotient)


def _divide(x: Scalar, y: Scalar) -> Scalar:
    counts = not isinstance(y, Node) and y.is_integer() and abs(math.frexp(y)[0]) != 0.5
    return _exact_if_whole(x / y, x, y) if counts else x / y


def _round_down(x: Scalar) -> Scalar:
    return _floor(_exact_if_whole(x, *x.args) if x.op == "/" else x)


def _round_up(x: Scalar) -> Scalar:
    return -_floor(-(_exact_if_whole(x, *x.args) if x.op == "/" else x))


def _remainder(x: Scalar, y: Scalar) -> Scalar:
    """A GPU's quotient may be a few bits off, which the last steps undo, so that whole numbers come out exactly."""
    rest = x - y * _floor(x / y)
    rest = where(rest * _sign(y) < 0.0, rest + y, rest)
    return where(abs(rest) >= abs(y), rest - y, rest)


def _power(x: Scalar, y: Scalar) -> Scalar:
    """WGSL's `pow` is undefined for a base that is not positive."""
    if not isinstance(y, Node) and y.is_integer() and abs(y) <= _LONGEST_PRODUCT:
        product = math.prod([x] * int(abs(y)), start=1.0)
        return product if y >= 0 else 1.0 / product
    if ops.same(y, 0.5):
        return sqrt(x)
    whole = equal(y, _floor(y))
    size = ops.power(where(whole, abs(x), x), y)
    signed = where(whole & (x < 0.0) & (y * 0.5 > _floor(y * 0.5)), -size, size)
    return where(equal(x, 0.0) & (y >= 0.0), where(y > 0.0, 0.0, 1.0), signed)


def _other_side(x: Scalar) -> Scalar:
    return sqrt(maximum((1.0 - x) * (1.0 + x), 0.0))


_BITWISE = {"bitwise_and": "logical_and", "bitwise_or": "logical_or", "bitwise_xor": "logical_xor"}
_BITWISE["invert"] = "logical_not"
_ON_TWO_CONDITIONS = {"multiply": "logical_and", "minimum": "logical_and", "maximum": "logical_or"}
# These use comparisons, so they could turn a NaN into a finite number that differs between GPUs.
_LOSE_NAN = ("minimum", "maximum", "sign", "tanh", "arctan2", "arctan", "arcsin", "arccos")

_LOGIC: dict[str, Callable[..., Scalar]] = {
    "logical_and": operator.and_,
    "logical_or": operator.or_,
    "logical_xor": lambda a, b: (a | b) & ~(a & b),
    "logical_not": operator.invert,
}
_ARITHMETIC: dict[str, Callable[..., Scalar]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": _divide,
    "negative": operator.neg,
    "positive": lambda x: x,
    "conjugate": lambda x: x,
    "absolute": abs,
    "fabs": abs,
    "sign": _sign,
    "square": lambda x: x * x,
    "reciprocal": lambda x: 1.0 / x,
    "sqrt": sqrt,
    "hypot": lambda x, y: sqrt(x * x + y * y),
    "power": _power,
    "remainder": _remainder,
    "floor_divide": lambda x, y: ops.nearest_integer((x - _remainder(x, y)) / y),
    "floor": _round_down,
    "ceil": _round_up,
    "rint": ops.nearest_integer,
    "minimum": minimum,
    "maximum": maximum,
    "exp": _exp,
    "log": _log,
    "log1p": lambda x: _log(1.0 + x),
    "tanh": lambda x: 1.0 - 2.0 / (_exp(ops.clip(x, -15.0, 15.0) * 2.0) + 1.0),
    "sin": ops.sin,
    "cos": ops.cos,
    "tan": lambda x: ops.sin(x) / ops.cos(x),
    "arctan2": ops.arctan2,
    "arctan": lambda x: ops.arctan2(x, 1.0),
    "arcsin": lambda x: ops.arctan2(x, _other_side(x)),
    "arccos": lambda x: ops.arctan2(_other_side(x), x),
    **dict.fromkeys(("deg2rad", "radians"), lambda x: x * (math.pi / 180)),
    **dict.fromkeys(("rad2deg", "degrees"), lambda x: x * (180 / math.pi)),
    "less": operator.lt,
    "less_equal": operator.le,
    "greater": operator.gt,
    "greater_equal": operator.ge,
    "equal": equal,
    "not_equal": lambda x, y: ~equal(x, y),
    "isnan": _any_nan,
    "isfinite": lambda x: ops.magnitude_bits([x]) < ops.to_bits(math.inf),
}
NAMES = (*_ARITHMETIC, *_LOGIC, *_BITWISE)
