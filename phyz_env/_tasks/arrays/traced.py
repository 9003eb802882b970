"""The arrays that a task computes with. They take numpy's operators and functions, and record them for the kernel."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import partial
from typing import Any, NoReturn, cast

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from phyz_env._tasks.arrays import counts, ufuncs
from phyz_env._tasks.arrays.indexing import Computed, coordinates, element, set_element
from phyz_env._tasks.arrays.plain import Plain, is_plain
from phyz_env._tasks.arrays.tape import note
from phyz_env._trace.graph import Node, Scalar, Vector

USE_MEMORY = "keep what must last in world.memory, declared as memory = {name: shape}"
STACK_FIRST = "make a list of traced values into an array with np.stack or np.hstack, not np.array"

MOST_VALUES = 16_384  # in a draw, an observation, or a world's memory: the kernel has a statement for each

FUNCTIONS: dict[Any, Callable[..., Any]] = {}  # The package's `__init__` fills it.


@dataclass(eq=False)
class _Scope:
    carried: Sequence[Vector]


_scopes: ContextVar[tuple[_Scope, ...]] = ContextVar("scopes", default=())


@contextmanager
def scope(carried: Sequence[Vector] = ()) -> Iterator[None]:
    """Limits the traced values made inside to this block, since the kernel may not have computed them elsewhere.

    Of the arrays from outside, it may change only those that its loop has `carried`.
    """
    token = _scopes.set((*_scopes.get(), _Scope(carried)))
    try:
        yield
    finally:
        _scopes.reset(token)


def in_scope() -> bool:
    return bool(_scopes.get())


def unwrap(value: Any) -> Vector:
    """The scalars of a traced array, a numpy array, a number, or nested lists of those."""
    if isinstance(value, Traced):
        value._use()
        return value._values
    if isinstance(value, np.ndarray) and value.dtype == object:
        value = value.tolist()
    if isinstance(value, list | tuple) and value:
        return uniform(np.stack([unwrap(item) for item in value]))
    note(constants := each(ufuncs.constant, np.asarray(value, object)))
    return constants


def numbers(value: Any) -> Vector:
    """As `unwrap`, with 0 and 1 for conditions. On numbers it gives a copy in float64."""
    if not is_plain():
        return each(ufuncs.as_number, unwrap(value))
    if (values := np.array(value)).dtype.kind not in "biuf":
        raise TypeError(f"expected numbers, got {value!r}")
    return values.astype(float)


def one_condition(value: Any, whose: str, *, strict: bool = False) -> Scalar:
    """Unless it is `strict`, a number counts as true if it is not 0."""
    values = np.asarray(value) if is_plain() else unwrap(value)
    if values.size != 1 or (strict and not ufuncs.is_condition(values.flat[0])):
        raise TypeError(f"{whose} must return one condition, such as x > 0 or np.any(x > 0), but gave {value!r}")
    return ufuncs.as_condition(values.flat[0])


def wrap(values: Vector) -> Any:
    """An array for the task that shares its scalars with `values`."""
    return values.view(Plain) if is_plain() else Traced(values)


def array(value: Any) -> Any:
    """Makes constants and lists into an array for the task, which traced values can index."""
    return value if isinstance(value, Traced | Plain) else wrap(numbers(value))


def read_only(values: Any) -> Any:
    copy = np.array(values, float) if is_plain() else each(_scalar, np.array(values, object))
    copy.flags.writeable = False
    return wrap(copy)


def is_constant(value: Any) -> bool:
    """Whether it is the same in all worlds and steps."""
    return all(map(is_constant, value)) if isinstance(value, list | tuple) else not isinstance(value, Traced | Plain)


def _scalar(x: Scalar) -> Scalar:
    return x if isinstance(x, Node) else ufuncs.constant(x)


def each(function: Callable[..., Scalar], *arrays: Vector) -> Vector:
    together = np.broadcast(*arrays)
    return np.fromiter((function(*each) for each in together), object, together.size).reshape(together.shape)


def uniform(values: Vector) -> Vector:
    """Converts conditions to numbers in an array that has both, as numpy does."""
    return each(ufuncs.as_number, values) if len(set(map(ufuncs.is_condition, values.flat))) > 1 else values


def _method(function: Any) -> Callable[..., Any]:
    return lambda self, *args, **keywords: function(self, *args, **keywords)


class Traced(NDArrayOperatorsMixin):
    """An array of float32 or of conditions, whose values are computed by the kernel."""

    __slots__ = ("_place", "_scope", "_values")

    def __init__(self, values: Any) -> None:
        self._values: Vector = values if isinstance(values, np.ndarray) else each(_scalar, np.array(values, object))
        self._begin()

    def _begin(self) -> None:
        if not in_scope():
            raise ValueError("a world can be used only inside the method that received it")
        self._scope, self._place = _scopes.get()[-1], note("array", self.shape)

    def _use(self) -> None:
        if self._scope not in _scopes.get():
            raise ValueError(f"this traced value comes from another call; {USE_MEMORY}")
        note("use", self._place)

    shape = property(lambda self: self._values.shape)
    ndim = property(lambda self: len(self.shape))
    size = property(lambda self: math.prod(self.shape))
    T = property(np.transpose)
    sum, mean, prod, min, max, any, all = map(_method, (np.sum, np.mean, np.prod, np.min, np.max, np.any, np.all))
    argmin, argmax, std, var = map(_method, (np.argmin, np.argmax, np.std, np.var))
    clip, dot, ravel, squeeze, copy = map(_method, (np.clip, np.dot, np.ravel, np.squeeze, np.copy))

    def reshape(self, *shape: Any) -> Traced:
        return Traced(unwrap(self).reshape(*shape))

    def flatten(self) -> Traced:
        return Traced(unwrap(self).flatten())

    def astype(self, dtype: Any) -> Traced:
        """An integer type rounds towards 0. The values stay floats."""
        if (kind := np.dtype(dtype).kind) not in "fbiu":
            raise TypeError(f"traced values are floats or bools, not {np.dtype(dtype)}")
        note("astype", kind)
        result: Any = Traced(each(ufuncs.as_condition if kind == "b" else ufuncs.as_number, unwrap(self)))
        return cast(Traced, np.where(result < 0, np.ceil(result), np.floor(result)) if kind in "iu" else result)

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
        if not self.ndim:
            raise TypeError("len() of a single traced value")
        return int(self.shape[0])

    def __iter__(self) -> Iterator[Traced]:
        return (self[k] for k in range(len(self)))

    def __getitem__(self, index: Any) -> Traced:
        values, parts = unwrap(self), index_parts(index)
        if not any(isinstance(part, Computed) for part in parts):
            return Traced(values[tuple(parts)])
        logical = values.size and ufuncs.is_condition(values.flat[0])
        picked, values = coordinates(self.shape, parts), each(ufuncs.as_number, values) if logical else values
        found: Vector = np.fromiter((element(values, at) for at in picked.reshape(-1, self.ndim)), object)
        found = (each(ufuncs.as_condition, found) if logical else found).reshape(picked.shape[:-1])
        found.flags.writeable = False  # A change to it would not reach this array, as that to a row of numpy's does.
        return Picked(found)

    def __setitem__(self, index: Any, value: Any) -> None:
        target, parts, innermost = unwrap(self), index_parts(index), _scopes.get()[-1]
        in_reach = self._scope is innermost or any(np.may_share_memory(target, x) for x in innermost.carried)
        if not (target.flags.writeable and in_reach):
            raise ValueError(
                "this array is read-only here; change a copy(), or write x = x + y for x += y and x[i, j] for x[i][j]"
                ". Only reset, control and update can change the world"
            )
        logical = target.size and ufuncs.is_condition(target.flat[0])
        values = each(ufuncs.as_condition if logical else ufuncs.as_number, unwrap(value))
        if any(isinstance(part, Computed) for part in parts):
            picked = coordinates(self.shape, parts)
            for at, new in zip(picked.reshape(-1, self.ndim), _fitted(values, picked.shape[:-1]).flat, strict=True):
                set_element(target, at, new)
        else:
            place = np.arange(target.size).reshape(target.shape)[tuple(parts)]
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

    __int__ = __float__

    def __index__(self) -> NoReturn:
        raise TypeError(
            "a traced value is not a Python number, so it can index only traced arrays: "
            "join a list with np.stack, and declare a numpy array in tables"
        )

    def __round__(self, digits: int = 0) -> Any:
        return np.round(self, digits)

    def __getattr__(self, name: str) -> Any:
        """numpy's functions look for methods of their own name on the items of an array of objects."""
        if name in ufuncs.NAMES:
            return partial(getattr(np, name), self)
        hint = "; world.sensor(name) is the array itself" * (name == "data")
        raise AttributeError(f"a traced array has no attribute {name!r}{hint}")

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, out: Any = None, **keywords: Any) -> Any:
        if method != "__call__" or keywords or ufunc.__name__ not in (*ufuncs.NAMES, "matmul"):
            _refuse(ufunc.__name__ + f".{method}" * (method != "__call__") + " with keywords" * bool(keywords))
        note(ufunc.__name__)
        if ufunc is np.matmul:
            result = Traced(np.matmul(*map(numbers, args)))
        else:
            result = Traced(each(partial(counts.apply, ufunc), *map(unwrap, args)))
        if out is None or (out[0] is args[0] and isinstance(out[0], Traced) and not out[0].ndim):
            return result  # As with numpy's scalars, += makes a new one.
        if not isinstance(out[0], Traced):
            raise TypeError("a numpy array cannot hold traced values: write x = x + y for x += y")
        out[0][...] = result
        return out[0]

    def __array_function__(self, function: Any, types: Any, args: Any, keywords: dict[str, Any]) -> Any:
        if function not in FUNCTIONS:
            _refuse(function.__name__)
        for name in keywords.keys() & {"out", "where", "initial"}:
            _refuse(f"{function.__name__} with {name}=")
        note(function.__name__, args, list(keywords.items()))
        dtype = keywords.pop("dtype", None)
        result = FUNCTIONS[function](*args, **keywords)
        return result if dtype is None else result.astype(dtype)


class Picked(Traced):
    """What a traced index picks. `x[i] += y` works, since Python assigns the new sum to `x[i]`."""

    __slots__ = ()

    def __iadd__(self, other: Any) -> Any:
        return self + other

    def __isub__(self, other: Any) -> Any:
        return self - other

    def __imul__(self, other: Any) -> Any:
        return self * other

    def __itruediv__(self, other: Any) -> Any:
        return self / other


def _refuse(name: str) -> NoReturn:
    known = sorted({*ufuncs.NAMES, *(function.__name__ for function in FUNCTIONS)})
    raise TypeError(f"np.{name} does not work on traced values; build it from these: {', '.join(known)}")


def index_parts(index: Any) -> list[Any]:
    """The parts of an index. Those that are traced, or are floats, become `Computed`."""
    note("index", index)
    parts = index if isinstance(index, tuple) else (index,)
    return [_computed(part) if _is_computed(part) else part for part in parts]


def _is_computed(part: Any) -> bool:
    if isinstance(part, slice) and not is_constant([part.start, part.stop, part.step]):
        raise TypeError("a slice cannot be traced, since its length must be fixed: write x[start + np.arange(n)]")
    if isinstance(part, list):
        return any(map(_is_computed, part))
    return isinstance(part, Traced | float) or (isinstance(part, np.ndarray) and part.dtype.kind in "fO")


def _computed(part: Any) -> Computed:
    if any(map(ufuncs.is_condition, (values := unwrap(part)).flat)):
        raise TypeError("a traced condition cannot be an index: choose with np.where(condition, a, b)")
    return Computed(values)


def _fitted(values: Vector, shape: tuple[int, ...]) -> Vector:
    try:
        return np.broadcast_to(values.reshape(()) if values.size == 1 else values, shape)
    except ValueError:
        raise ValueError(f"cannot put values of shape {values.shape} in a place of shape {shape}") from None
