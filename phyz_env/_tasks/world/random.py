"""A task's draws from the world's stream."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from phyz_env._checks import suggestion
from phyz_env._tasks.arrays.tape import note
from phyz_env._tasks.arrays.traced import MOST_VALUES, array, is_constant, numbers, wrap
from phyz_env._tasks.world.access import Access
from phyz_env._tasks.world.loops import MOST_PASSES, repeat

_MOST_INTEGERS = 2**24  # float32 holds all whole numbers up to here.
_OTHER_NAMES = {"randint": "integers", "rand": "random", "randn": "standard_normal"}

Size = int | tuple[int, ...] | None


class Random:
    """Takes the arguments of a `numpy.random.Generator`. Its uniform and normal draws give the same values too."""

    def __init__(self, access: Access) -> None:
        if access.stream is None:
            raise AttributeError(f"{access.where} cannot draw; reset, control, update and observe can")
        self._access, self._stream = access, access.stream

    def random(self, size: Size = None) -> Any:
        return self._draw("uniform", size)

    def uniform(self, low: Any = 0.0, high: Any = 1.0, size: Size = None) -> Any:
        low, high = array(low), array(high)
        return self._draw("uniform", size, low, high) * (high - low) + low

    def standard_normal(self, size: Size = None) -> Any:
        return self._draw("normal", size)

    def normal(self, loc: Any = 0.0, scale: Any = 1.0, size: Size = None) -> Any:
        return self._draw("normal", size, loc, scale) * scale + loc

    def exponential(self, scale: Any = 1.0, size: Size = None) -> Any:
        return self._draw("exponential", size, scale) * scale

    def integers(self, low: Any, high: Any = None, size: Size = None, *, endpoint: bool = False) -> Any:
        """Whole numbers, as floats. Where traced bounds leave no number between them, it gives `low`."""
        low, high = (0, low) if high is None else (low, high)
        if is_constant(low) and is_constant(high):
            counts = np.subtract(high, low) + endpoint
            if np.any(np.mod(low, 1) + np.mod(high, 1)) or not np.all((counts >= 1) & (counts <= _MOST_INTEGERS)):
                raise ValueError(f"integers takes whole bounds with 1 to 2**24 numbers between, got {low} and {high}")
        shape = _shape(size, low, high)
        note("integers")
        bounds = np.broadcast_to(numbers(array(high) - low + endpoint), shape)
        return wrap(self._stream.below(bounds.ravel()).reshape(shape)) + low

    def choice(self, a: Any, size: Size = None, *, p: Any = None) -> Any:
        """Rows of `a` with replacement, or whole numbers below an int `a`. The weights `p` need not sum to 1."""
        rows = None if isinstance(a, int | np.integer) else array(a)
        if rows is not None and not rows.ndim:
            raise TypeError("choice takes an int or an array; integers takes a traced bound")
        count = a if rows is None else len(rows)
        if p is None:
            index = self.integers(count, size=size)
        else:
            if array(p).shape != (count,) or (is_constant(p) and (np.min(p) < 0 or not np.sum(p))):
                raise ValueError(f"p must be {count} weights, none negative and not all 0, got {p!r}")
            ends = np.cumsum(array(p))
            index = np.sum(ends[:-1] <= (self.random(size) * ends[-1])[..., None], axis=-1)
        return index if rows is None else rows[index]

    def until(self, draw: Callable[[], Any], accept: Callable[[Any], Any], size: int) -> Any:
        """Repeats `draw()`, which gives `size` values, until `accept(values)` holds, or 200 times."""
        return repeat(self._access, "random.until", draw, accept, size, MOST_PASSES)

    def __getattr__(self, name: str) -> Any:
        known = [name for name in vars(Random) if not name.startswith("_")]
        raise AttributeError(f"world.random has no {name!r}{suggestion(_OTHER_NAMES.get(name, name), known)}")

    def _draw(self, kind: str, size: Size, *arguments: Any) -> Any:
        shape = _shape(size, *arguments)
        note(kind)
        return wrap(self._stream.draw(kind, math.prod(shape)).reshape(shape))


def _shape(size: Size, *arguments: Any) -> tuple[int, ...]:
    shapes = [numbers(argument).shape for argument in arguments]
    shape = np.broadcast_shapes(*shapes, () if size is None else size)
    if size is not None and shape != np.broadcast_shapes(size):
        raise ValueError(f"size {size} does not fit arguments of the shapes {shapes}")
    if (count := math.prod(shape)) > MOST_VALUES:
        raise ValueError(f"a draw can have at most {MOST_VALUES} values, got {count}")
    return shape
