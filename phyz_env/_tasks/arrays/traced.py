"""The arrays that a task computes with. They take numpy's operators and functions, and record them for the kernel."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial, reduce
from typing import Any, NoReturn

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple
from numpy.lib.mixins import NDArrayOperatorsMixin

from phyz_env._tasks.arrays import counts, ufuncs
from phyz_env._tasks.arrays.tape import note
from phyz_env._trace.graph import Node, Scalar, Vector

USE_MEMORY = "keep what must last in world.memory, declared as memory = {name: shape}"
STACK_FIRST = "make a list of traced values into an array with np.stack or np.hstack, not np.array"

_scopes: ContextVar[tuple[object, ...]] = ContextVar("scopes", default=())


@contextmanager
def scope() -> Iterator[None]:
    """Limits the traced values made inside to this block, since the kernel may not have computed them elsewhere."""
    token = _scopes.set((*_scopes.get(), object()))
    try:
        yield
    finally:
        _scopes.reset(token)


def in_scope() -> bool:
    return bool(_scopes.get())


def unwrap(value: Any) -> Vector:
    """The scalars of a traced array, a numpy array, a number, or nested lists of those."""
    if isinstance(value, Traced):
        if value._scope not in _scopes.get():
            raise ValueError(f"this traced value comes from another call; {USE_MEMORY}")
        note("use", value._place)
        return value._values
    if isinstance(value, np.ndarray) and value.dtype == object:
        value = value.tolist()
    if isinstance(value, list | tuple) and value:
        return _uniform(np.stack([unwrap(item) for item in value]))
    note(constants := _map(ufuncs.constant, np.asarray(value, object)))
    return constants


def numbers(value: Any) -> Vector:
    """As `unwrap`, with 0 and 1 for conditions."""
    return _map(ufuncs.as_number, unwrap(value))


def read_only(values: Any) -> Any:
    array = _map(_scalar, np.array(values, object))
    array.flags.writeable = False
    return Traced(array)


def _scalar(x: Scalar) -> Scalar:
    return x if isinstance(x, Node) else ufuncs.constant(x)


def _map(function: Callable[..., Scalar], *arrays: Vector) -> Vector:
    together = np.broadcast(*arrays)
    return np.fromiter((function(*each) for each in together), object, together.size).reshape(together.shape)


def _uniform(values: Vector) -> Vector:
    """Converts conditions to numbers in an array that has both, as numpy does."""
    return _map(ufuncs.as_number, values) if len(set(map(ufuncs.is_condition, values.flat))) > 1 else values


def _method(function: Any) -> Callable[..., Any]:
    return lambda self, *args, **keywords: function(self, *args, **keywords)


class Traced(NDArrayOperatorsMixin):
    """An array of float32 or of conditions, whose values are computed by the kernel."""

    __slots__ = ("_place", "_scope", "_values")

    def __init__(self, values: Any) -> None:
        if not in_scope():
            raise ValueError("a world can be used only inside the method that received it")
        self._values: Vector = values if isinstance(values, np.ndarray) else _map(_scalar, np.array(values, object))
        self._scope, self._place = _scopes.get()[-1], note("array", self._values.shape)

    shape = property(lambda self: self._values.shape)
    ndim = property(lambda self: self._values.ndim)
    size = property(lambda self: self._values.size)
    T = property(np.transpose)
    sum, mean, prod, min, max, any, all = map(_method, (np.sum, np.mean, np.prod, np.min, np.max, np.any, np.all))
    clip, dot, ravel, squeeze, copy = map(_method, (np.clip, np.dot, np.ravel, np.squeeze, np.copy))

    def reshape(self, *shape: Any) -> Traced:
        return Traced(unwrap(self).reshape(*shape))

    def flatten(self) -> Traced:
        return Traced(unwrap(self).flatten())

    def astype(self, dtype: Any) -> Traced:
        if np.dtype(dtype).kind not in "fb":
            raise TypeError(f"traced values are floats or bools, not {np.dtype(dtype)}; np.floor gives whole numbers")
        note("astype", np.dtype(dtype).kind)
        return Traced(_map(ufuncs.as_number if np.dtype(dtype).kind == "f" else ufuncs.as_condition, unwrap(self)))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        """An array of objects. That of `np.asarray` is read-only, since a change to it would not reach this one."""
        if dtype is not None and np.dtype(dtype) != object:
            float(self)
        items = np.fromiter(map(Traced, unwrap(self).flat), object, self.size).reshape(self.shape)
        items.flags.writeable = bool(copy)
        return items

    def __copy__(self) -> Any:
        return self.copy()

    def __deepcopy__(self, memo: Any) -> Any:
        return self.copy()

    def __repr__(self) -> str:
        return f"<traced array of shape {self.shape}>"

    def __len__(self) -> int:
        return len(self._values)

    def __iter__(self) -> Iterator[Traced]:
        return (self[k] for k in range(len(self)))

    def __getitem__(self, index: Any) -> Traced:
        return Traced(unwrap(self)[_fixed(index)])

    def __setitem__(self, index: Any, value: Any) -> None:
        target = unwrap(self)
        if not target.flags.writeable or self._scope is not _scopes.get()[-1]:
            raise ValueError(
                "this array is read-only here; change a copy(), or write x = x + y for x += y. "
                "Only reset, control and update can change the world"
            )
        logical = target.size and ufuncs.is_condition(target.flat[0])
        values = _map(ufuncs.as_condition if logical else ufuncs.as_number, unwrap(value))
        place = np.arange(target.size).reshape(target.shape)[_fixed(index)]
        target.flat[np.ravel(place)] = _fitted(values, np.shape(place)).ravel()

    def __bool__(self) -> NoReturn:
        raise TypeError(
            "a traced value differs from world to world, so Python cannot branch on it: use np.where(condition, a, b) "
            f"for if, & | ~ for and, or, not, np.minimum and np.maximum for min and max, and {STACK_FIRST}"
        )

    def __float__(self) -> NoReturn:
        raise TypeError(
            "a traced value is not a Python number: use numpy's functions, such as np.sin for math.sin, "
            "and np.stack or np.hstack to put traced values in an array"
        )

    __int__ = __index__ = __float__

    def __round__(self, digits: int = 0) -> Any:
        return np.round(self, digits)

    def __getattr__(self, name: str) -> Any:
        """numpy's functions look for methods of their own name on the items of an array of objects."""
        if name in ufuncs.NAMES:
            return partial(getattr(np, name), self)
        raise AttributeError(f"a traced array has no attribute {name!r}")

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, out: Any = None, **keywords: Any) -> Any:
        if method != "__call__" or keywords or ufunc.__name__ not in (*ufuncs.NAMES, "matmul"):
            _refuse(ufunc.__name__ + f".{method}" * (method != "__call__") + " with keywords" * bool(keywords))
        note(ufunc.__name__)
        if ufunc is np.matmul:
            result = Traced(np.matmul(*map(numbers, args)))
        else:
            result = Traced(_map(partial(counts.apply, ufunc), *map(unwrap, args)))
        if out is None or (out[0] is args[0] and isinstance(out[0], Traced) and not out[0].ndim):
            return result  # As with numpy's scalars, += makes a new one.
        if not isinstance(out[0], Traced):
            raise TypeError("a numpy array cannot hold traced values: write x = x + y for x += y")
        out[0][...] = result
        return out[0]

    def __array_function__(self, function: Any, types: Any, args: Any, keywords: dict[str, Any]) -> Any:
        if function not in _FUNCTIONS:
            _refuse(function.__name__)
        for name in keywords.keys() & {"out", "where", "initial"}:
            _refuse(f"{function.__name__} with {name}=")
        note(function.__name__, args, list(keywords.items()))
        dtype = keywords.pop("dtype", None)
        result = _FUNCTIONS[function](*args, **keywords)
        return result if dtype is None else result.astype(dtype)


def _refuse(name: str) -> NoReturn:
    known = sorted({*ufuncs.NAMES, *(function.__name__ for function in _FUNCTIONS)})
    raise TypeError(f"np.{name} does not work on traced values; build it from these: {', '.join(known)}")


def _fixed(index: Any) -> Any:
    for part in index if isinstance(index, tuple) else (index,):
        inner = part if isinstance(part, list) else [part]
        if any(isinstance(x, Traced) for x in inner):
            raise TypeError("an index cannot be traced: choose with np.where(condition, a, b)")
    note("index", index)
    return index


def _fitted(values: Vector, shape: tuple[int, ...]) -> Vector:
    try:
        return np.broadcast_to(values.reshape(()) if values.size == 1 else values, shape)
    except ValueError:
        raise ValueError(f"cannot put values of shape {values.shape} in a place of shape {shape}") from None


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
    return Traced(_uniform(_map(ufuncs.select, *map(unwrap, (condition, *choices)))))


def _filled(value: float) -> Callable[..., Traced]:
    return lambda a, shape=None: Traced(np.full(a.shape if shape is None else shape, value, object))


def _moved(function: Any, a: Any, *args: Any, **keywords: Any) -> Any:
    result = function(unwrap(a), *args, **keywords)
    return [Traced(part) for part in result] if isinstance(result, list) else Traced(result)


def _joined(function: Any, arrays: Any, axis: Any = ...) -> Traced:
    return Traced(_uniform(function([unwrap(a) for a in arrays], *(() if axis is ... else (axis,)))))


def _algebra(function: Any, count: int, *args: Any, **keywords: Any) -> Traced:
    """For functions that only add and multiply their first arguments."""
    return Traced(function(*map(numbers, args[:count]), *args[count:], **keywords))


_MOVES = (np.reshape, np.ravel, np.transpose, np.squeeze, np.expand_dims, np.atleast_1d, np.broadcast_to, np.copy)
_FUNCTIONS: dict[Any, Callable[..., Any]] = {
    **{f: partial(_moved, f) for f in (*_MOVES, np.roll, np.flip, np.tile, np.repeat, np.split)},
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
    np.append: lambda a, values: Traced(_uniform(np.append(unwrap(a), unwrap(values)))),
    np.zeros_like: _filled(0.0),
    np.ones_like: _filled(1.0),
    np.shape: lambda a: a.shape,
    np.ndim: lambda a: a.ndim,
    np.size: lambda a: a.size,
}
