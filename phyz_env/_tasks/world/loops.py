"""The loops of a task's `reset`. What a pass changes of the world holds in the next, as in Python."""

from collections.abc import Callable
from typing import Any

import numpy as np

from phyz_env._tasks.arrays.plain import is_plain
from phyz_env._tasks.arrays.traced import numbers, one_condition, scope, wrap
from phyz_env._tasks.world.access import MODEL, Access
from phyz_env._trace.graph import Scalar, Vector
from phyz_env._trace.ops import vector, zeros
from phyz_env._trace.variables import loop

MOST_PASSES = 200


def repeat(
    access: Access, name: str, body: Callable[[], Any], accept: Callable[[Any], Any], size: int, most: int
) -> Any:
    """Runs `values = body()` until `accept(values)` holds, at least once and at most `most` times."""
    if access.where != "reset":
        raise ValueError(f"{name} works only in reset")

    def one_pass() -> tuple[Vector, Scalar]:
        access.loops += 1
        values = numbers(body()).reshape(size)
        done = one_condition(accept(wrap(values.copy())), f"the test of {name}")
        access.loops -= 1
        return values, done

    if not is_plain():
        return wrap(_traced(access, one_pass, size, most))
    for _ in range(most):
        values, done = one_pass()
        if done:
            break
    return wrap(values.copy())


def _traced(access: Access, one_pass: Callable[[], tuple[Vector, Scalar]], size: int, most: int) -> Vector:
    places = [(access.state, name) for name in access.state if name in access.writable or name.startswith(MODEL)]
    places += [(arrays, name) for arrays in (access.kept or {}).values() for name in arrays]
    originals = [holder[name] for holder, name in places]
    ends, stops = np.cumsum([size, *(x.size for x in originals)])[:-1], []

    def flat(values: Vector) -> Vector:
        return np.concatenate([values, *(holder[name].ravel() for holder, name in places)])

    def fill(carried: Vector) -> None:
        for (holder, name), values in zip(places, np.split(carried, ends)[1:], strict=True):
            holder[name][...] = values.reshape(holder[name].shape)

    def again(_: Scalar, carried: Vector) -> Vector:
        fill(carried)
        with scope(originals):
            values, done = one_pass()
        stops.append(done)
        return flat(values)

    initial = flat(zeros(size))
    final = loop(0, most, again, initial, lambda _: stops[0])
    for original, values in zip(originals, np.split(initial, ends)[1:], strict=True):
        original[...] = values.reshape(original.shape)  # The loop may have put another array in its place.
    fill(final)
    return vector(final[:size])
