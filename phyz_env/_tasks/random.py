"""A task's draws from the world's stream."""

import itertools
import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from phyz_env._tasks.arrays.tape import note
from phyz_env._tasks.arrays.traced import Traced, numbers, scope, unwrap
from phyz_env._tasks.arrays.ufuncs import as_condition
from phyz_env._trace.graph import F32, Scalar, Vector
from phyz_env._trace.ops import vector, where
from phyz_env._trace.variables import call, loop, variable

MOST_VALUES = 16_384  # in a draw, an observation, or a world's memory: the kernel has a statement for each
_MOST_REJECTIONS = 200

Size = int | tuple[int, ...] | None


class Random:
    """Gives the same values as a `numpy.random.Generator`, and advances the stream by as much."""

    def __init__(self, names: Iterator[int] | None = None, *, skip: Scalar = False, may_repeat: bool = False) -> None:
        self._names, self._skip, self._may_repeat = names or itertools.count(1), skip, may_repeat
        self._used = False

    def random(self, size: Size = None) -> Any:
        return self._draw("random_uniform", size)

    def uniform(self, low: Any = 0.0, high: Any = 1.0, size: Size = None) -> Any:
        low, high = Traced(numbers(low)), Traced(numbers(high))
        return self._draw("random_uniform", size, low, high) * (high - low) + low

    def standard_normal(self, size: Size = None) -> Any:
        return self._draw("random_normal", size)

    def normal(self, loc: Any = 0.0, scale: Any = 1.0, size: Size = None) -> Any:
        return self._draw("random_normal", size, loc, scale) * scale + loc

    def until(self, draw: Callable[[], Any], accept: Callable[[Any], Any], size: int) -> Any:
        """Repeats `draw()`, which gives `size` values, until `accept(values)` holds, or 200 times."""
        if not self._may_repeat:
            raise ValueError("random.until works only in reset")

        def again(_index: Scalar, _values: Vector) -> Vector:
            with scope():
                return numbers(draw()).reshape(size)

        def accepted(values: Vector) -> Scalar:
            with scope():
                return as_condition(unwrap(accept(Traced(values))).item())

        return Traced(loop(0, _MOST_REJECTIONS, again, [0.0] * size, accepted))

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(
            f"world.random has no {name}, but random, uniform, normal, standard_normal and until; "
            "np.floor(world.random.uniform(0, n)) draws a whole number"
        )

    def _draw(self, function: str, size: Size, *arguments: Any) -> Any:
        shapes = [unwrap(argument).shape for argument in arguments]
        shape = np.broadcast_shapes(*shapes, () if size is None else size)
        if size is not None and shape != np.broadcast_shapes(size):
            raise ValueError(f"size {size} does not fit arguments of the shapes {shapes}")
        if (count := math.prod(shape)) > MOST_VALUES:
            raise ValueError(f"a draw can have at most {MOST_VALUES} values, got {count}")
        self._used = True
        note(function)
        drawn = variable(f"drawn{next(self._names)}", F32, count, cold=True)
        last = where(self._skip, np.uint32(0), np.uint32(count))
        loop(0, last, lambda index, _: drawn.store(call(function, F32), index))
        return Traced(vector(drawn.load(k) for k in range(count)).reshape(shape))


def spare(random: Random) -> Random:
    """One with the same rights, whose draws the original does not count."""
    return Random(may_repeat=random._may_repeat)


def has_drawn(random: Random) -> bool:
    return random._used
