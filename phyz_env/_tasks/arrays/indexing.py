"""Indices that differ from world to world. Such an index is rounded, counts from the end if negative, and clamps."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from phyz_env._trace.graph import U32, Node, Scalar, Vector, pure
from phyz_env._trace.ops import all_of, clip, equal, minimum, nearest_integer, where
from phyz_env._trace.variables import lookup


class Computed(NamedTuple):
    """A part of an index, whose numbers were computed from the world."""

    values: Vector


def axes_of(parts: Sequence[Any], ndim: int) -> list[int]:
    """The axis at which each part of an index begins."""
    widths = [_width(part) for part in parts]
    if sum(widths) > ndim:
        raise IndexError(f"too many indices for an array of {ndim} axes")
    widths = [ndim - sum(widths) if part is ... else width for part, width in zip(parts, widths, strict=True)]
    return [sum(widths[:k]) for k in range(len(parts))]


def _width(part: Any) -> int:
    if part is None or part is ...:
        return 0
    return np.ndim(part) if not isinstance(part, Computed) and np.asarray(part).dtype == bool else 1


def plain_position(index: Any, length: int) -> NDArray[np.intp]:
    whole = np.rint(np.nan_to_num(index))
    return np.asarray(np.clip(np.where(whole < 0, whole + length, whole), 0, length - 1), np.intp)


def position(index: Scalar, length: int) -> Scalar:
    if not length:
        raise IndexError("an empty axis cannot be indexed")
    if not isinstance(index, Node):
        return int(plain_position(index, length))
    whole = nearest_integer(index)
    inside = clip(where(whole < 0.0, whole + float(length), whole), 0.0, length - 1.0)
    return minimum(pure("u32", U32, inside), np.uint32(length - 1))  # What NaN converts to is undefined.


def coordinates(shape: tuple[int, ...], parts: Sequence[Any]) -> Vector:
    """For each element that the index picks, its coordinates along a last axis: ints, or traced u32."""
    sizes, fixed, computed = list(shape), list(parts), {}
    for k, (part, axis) in enumerate(zip(parts, axes_of(parts, len(shape)), strict=True)):
        if isinstance(part, Computed):
            computed[axis] = np.fromiter((position(x, shape[axis]) for x in part.values.flat), object)
            sizes[axis], fixed[k] = part.values.size, np.arange(part.values.size).reshape(part.values.shape)
    picked = np.stack([np.broadcast_to(x, sizes)[tuple(fixed)] for x in np.indices(sizes, sparse=True)], axis=-1)
    result = picked.astype(object)
    for axis, positions in computed.items():
        result[..., axis] = positions[picked[..., axis]]
    return result


def element(values: Any, at: Vector) -> Scalar:
    if not len(at):
        return values
    if isinstance(at[0], Node):
        return lookup([element(row, at[1:]) for row in values], at[0])
    return element(values[at[0]], at[1:])


def set_element(values: Vector, at: Vector, new: Scalar) -> None:
    moving = [k for k in at if isinstance(k, Node)]
    candidates = values[(*(slice(None) if isinstance(k, Node) else k for k in at), ...)]
    for place in np.ndindex(candidates.shape):
        chosen = all_of(equal(k, np.uint32(j)) for k, j in zip(moving, place, strict=True))
        candidates[place] = where(chosen, new, candidates[place])
