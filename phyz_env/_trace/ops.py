"""Functions that take numbers and traced values alike. The elementwise ones take arrays too."""

import math
from collections.abc import Callable, Iterable
from functools import reduce, wraps
from typing import Any

import numpy as np

from phyz_env._trace.graph import BOOL, F32, U32, Node, Scalar, Vector, pure


def vector(items: Iterable[Any]) -> Vector:
    """An array of scalars, or of rows of them."""
    return np.array(list(items), dtype=object)


def zeros(*shape: int) -> Vector:
    return np.full(shape, 0.0, dtype=object)


def kind_of(*values: Scalar) -> str:
    """The WGSL type that the values share. Among numbers, only numpy's uint32 is unsigned."""
    for x in values:
        if isinstance(x, Node):
            return x.kind
    return BOOL if isinstance(values[0], bool | np.bool_) else U32 if isinstance(values[0], np.uint32) else F32


def _traced(*values: Scalar) -> bool:
    return any(isinstance(x, Node) for x in values)


def _elementwise(function: Callable[..., Scalar]) -> Callable[..., Any]:
    @wraps(function)
    def apply(*args: Any) -> Any:
        if any(isinstance(x, np.ndarray) for x in args):
            return np.frompyfunc(function, len(args), 1)(*args)
        return function(*args)

    return apply


def _builtin(name: str, on_numbers: Callable[..., Scalar]) -> Callable[..., Any]:
    return _elementwise(lambda *args: pure(name, kind_of(*args), *args) if _traced(*args) else on_numbers(*args))


minimum = _builtin("min", min)
maximum = _builtin("max", max)
sqrt = _builtin("sqrt", math.sqrt)
inverse_sqrt = _builtin("inverseSqrt", lambda x: 1 / math.sqrt(x))
nearest_integer = _builtin("round", lambda x: float(round(x)))
exp = _builtin("exp", math.exp)
power = _builtin("pow", math.pow)


@_elementwise
def where(condition: Scalar, if_true: Scalar, if_false: Scalar) -> Scalar:
    if not isinstance(condition, Node):
        return if_true if condition else if_false
    if same(if_true, if_false):
        return if_true
    return pure("select", kind_of(if_true, if_false), if_false, if_true, condition)


def same(a: Scalar, b: Scalar) -> bool:
    """Whether two scalars are known, while tracing, to be equal."""
    return a is b if _traced(a, b) else bool(a == b)


def nonzero(values: Iterable[Scalar]) -> list[int]:
    """The indices of the values that are not known, while tracing, to be 0."""
    return [k for k, x in enumerate(values) if not same(x, 0.0)]


def equal(a: Scalar, b: Scalar) -> Scalar:
    return pure("==", BOOL, a, b) if _traced(a, b) else np.bool_(a == b)


def clip(x: Any, low: Scalar, high: Scalar) -> Any:
    return minimum(maximum(x, low), high)


def all_of(conditions: Iterable[Scalar]) -> Scalar:
    return reduce(lambda a, b: a & b, conditions, np.True_)


def any_of(conditions: Iterable[Scalar]) -> Scalar:
    return reduce(lambda a, b: a | b, conditions, np.False_)


def dot(a: Iterable[Scalar], b: Iterable[Scalar]) -> Scalar:
    return sum((x * y for x, y in zip(a, b, strict=True)), 0.0)


def sum_of_squares(x: Vector) -> Scalar:
    return dot(x.ravel(), x.ravel())


def norm(x: Vector) -> Scalar:
    return sqrt(sum_of_squares(x))


def magnitude_bits(values: Iterable[Scalar]) -> Scalar:
    """The bits of the largest magnitude. NaN sorts above infinity, whatever a compiler assumes of floats."""
    bits = (to_bits(x) & 0x7FFFFFFF for x in values if isinstance(x, Node))
    return reduce(maximum, bits, np.uint32(0))


def sin_cos(angle: Scalar) -> tuple[Scalar, Scalar]:
    """Sine and cosine by shaders/env/numeric.wgsl, since WGSL promises little of its own."""
    if not isinstance(angle, Node):
        return math.sin(angle), math.cos(angle)
    both = pure("sin_cos_wound", "vec2f", *angle.args) if angle.op == "anchored" else pure("sin_cos", "vec2f", angle)
    return pure(".x", F32, both), pure(".y", F32, both)


sin = _elementwise(lambda angle: sin_cos(angle)[0])
cos = _elementwise(lambda angle: sin_cos(angle)[1])


def mean_decay(x: Scalar) -> Scalar:
    """(1 - exp(-x)) / x, for x of 0 or more. Near 0 that would cancel, so it takes a series."""
    small, large, series = minimum(x, 0.1), maximum(x, 0.1), 1.0
    for k in range(8, 1, -1):
        series = 1.0 - series * small / k
    return where(x < 0.1, series, (1.0 - exp(-large)) / large)


def arctan2(y: Scalar, x: Scalar) -> Scalar:
    """WGSL's `atan2` has loose error bounds. This halves an angle of at most 45 degrees, and uses a short series."""
    if not _traced(y, x):
        return math.atan2(y, x)
    slope = minimum(abs(x), abs(y)) / maximum(maximum(abs(x), abs(y)), 1e-30)
    half, series = slope / (1.0 + sqrt(1.0 + slope * slope)), 0.0
    for k in reversed(range(9)):
        series = 2.0 / (2 * k + 1) - series * (half * half)
    angle = where(abs(y) > abs(x), math.pi / 2 - series * half, series * half)
    return where(x < 0.0, math.pi - angle, angle) * where(y < 0.0, -1.0, 1.0)


def to_bits(x: Scalar) -> Scalar:
    return pure("bitcast<u32>", U32, x) if isinstance(x, Node) else np.float32(x).view(np.uint32)


def from_bits(word: Scalar) -> Scalar:
    return pure("bitcast<f32>", F32, word) if isinstance(word, Node) else float(np.uint32(word).view(np.float32))


@_elementwise
def opaque(x: Scalar) -> Scalar:
    """x, hidden from a compiler that would otherwise simplify a rounding error away, or reuse an earlier result."""
    return pure("opaque", F32, x) if isinstance(x, Node) else x
