"""The numpy functions on traced arrays that reduce, reshape and multiply."""

import math
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from phyz_env._tasks.arrays import ufuncs
from phyz_env._tasks.arrays.traced import Traced, each, numbers, uniform, unwrap
from phyz_env._trace.graph import Scalar


def _reduction(ufunc: np.ufunc, start: Scalar = None) -> Callable[..., Any]:
    def over(a: Any, axis: Any = None, *, keepdims: bool = False) -> Traced:
        values = unwrap(a)
        axes = normalize_axis_tuple(range(values.ndim) if axis is None else axis, values.ndim)
        kept = [size for k, size in enumerate(values.shape) if k not in axes]
        rows = np.moveaxis(values, axes, range(-len(axes), 0)).reshape(math.prod(kept), -1)
        step, first = partial(ufuncs.apply, ufunc), () if start is None else (start,)
        totals = np.fromiter((reduce(step, row, *first) for row in rows), object).reshape(kept)
        return Traced(np.expand_dims(totals, axes) if keepdims else totals)

    return over


def _mean(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    total = np.sum(a, axis, keepdims=keepdims)
    return total / (a.size // total.size)


def _norm(x: Any, ord: Any = None, axis: int | None = None, keepdims: bool = False) -> Any:
    if ord is None:
        return np.sqrt(np.sum(np.square(x), axis, keepdims=keepdims))
    if ord not in (1, 2, math.inf) or not (isinstance(axis, int) or x.ndim == 1):
        raise ValueError("np.linalg.norm of traced values takes an ord of 1, 2 or inf, and only along one axis")
    if ord == 2:
        return _norm(x, None, axis, keepdims)
    return (np.sum if ord == 1 else np.max)(np.abs(x), axis, keepdims=keepdims)


def _clip(a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Any:
    for bound, limit in ((a_min, np.maximum), (min, np.maximum), (a_max, np.minimum), (max, np.minimum)):
        a = a if bound is None else limit(a, bound)
    return a


def _where(condition: Any, *choices: Any) -> Traced:
    if len(choices) != 2:
        raise TypeError("np.where of traced values takes a condition and two choices")
    return Traced(uniform(each(ufuncs.select, *map(unwrap, (condition, *choices)))))


def _filled(value: float) -> Callable[..., Traced]:
    return lambda a, shape=None: Traced(np.full(a.shape if shape is None else shape, value, object))


def _moved(function: Any, a: Any, *args: Any, **keywords: Any) -> Any:
    result = function(unwrap(a), *args, **keywords)
    return [Traced(part) for part in result] if isinstance(result, list) else Traced(result)


def _joined(function: Any, arrays: Any, axis: Any = ...) -> Traced:
    return Traced(uniform(function([unwrap(a) for a in arrays], *(() if axis is ... else (axis,)))))


def _algebra(function: Any, count: int, *args: Any, **keywords: Any) -> Traced:
    """For functions that only add and multiply their first arguments."""
    return Traced(function(*map(numbers, args[:count]), *args[count:], **keywords))


_MOVES = (np.reshape, np.ravel, np.transpose, np.squeeze, np.expand_dims, np.atleast_1d, np.broadcast_to, np.copy)
FUNCTIONS: dict[Any, Callable[..., Any]] = {
    **{
        f: partial(_moved, f)
        for f in (*_MOVES, np.roll, np.flip, np.tile, np.repeat, np.split, np.moveaxis, np.swapaxes)
    },
    **{f: partial(_joined, f) for f in (np.concatenate, np.stack, np.hstack, np.vstack, np.column_stack)},
    **{f: partial(_algebra, f, 2) for f in (np.dot, np.cross, np.outer)},
    **{f: partial(_algebra, f, 1) for f in (np.cumsum, np.trace)},
    **dict.fromkeys((np.min, np.amin), _reduction(np.minimum)),
    **dict.fromkeys((np.max, np.amax), _reduction(np.maximum)),
    np.sum: _reduction(np.add, 0.0),
    np.prod: _reduction(np.multiply, 1.0),
    np.any: _reduction(np.logical_or, np.False_),
    np.all: _reduction(np.logical_and, np.True_),
    np.mean: _mean,
    np.linalg.norm: _norm,
    np.clip: _clip,
    np.where: _where,
    np.round: lambda a, decimals=0: np.rint(a * 10.0**decimals) / 10.0**decimals,
    np.append: lambda a, values: Traced(uniform(np.append(unwrap(a), unwrap(values)))),
    np.zeros_like: _filled(0.0),
    np.ones_like: _filled(1.0),
    np.shape: lambda a: a.shape,
    np.ndim: lambda a: a.ndim,
    np.size: lambda a: a.size,
}
