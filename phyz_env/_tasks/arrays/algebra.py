"""The numpy functions on traced arrays that search, sort and solve. Each is straight-line code with selects."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from phyz_env._tasks.arrays.plain import take
from phyz_env._tasks.arrays.traced import Traced, array, numbers
from phyz_env._trace.graph import Scalar, Vector
from phyz_env._trace.ops import equal, vector, where


def arg_best(better: np.ufunc) -> Callable[..., Any]:
    def first_best(a: Any, axis: int | None = None, *, keepdims: bool = False) -> Any:
        rows = a.ravel() if axis is None else np.moveaxis(a, axis, 0)
        best, index = rows[0], np.zeros_like(rows[0])
        for k in range(1, len(rows)):
            wins = better(rows[k], best)
            best, index = np.where(wins, rows[k], best), np.where(wins, k, index)
        return np.expand_dims(index, tuple(range(a.ndim)) if axis is None else axis) if keepdims else index

    return first_best


def sorting(part: int) -> Callable[..., Any]:
    """Gives `np.sort` for 0 and `np.argsort` for 1. Both are stable."""

    def along(a: Any, axis: int | None = -1, kind: Any = None, *, stable: Any = None) -> Traced:
        values, axis = (numbers(a).ravel(), 0) if axis is None else (numbers(a), axis)
        return Traced(np.apply_along_axis(lambda row: _sorted(row, stable=bool(part))[:, part], axis, values))

    return along


def _sorted(row: Vector, *, stable: bool) -> Vector:
    pairs = [vector([x, float(k)]) for k, x in enumerate(row)]
    for i, j in _merge_exchanges(len(row)):
        a, b = pairs[i], pairs[j]
        swaps: Scalar = b[0] < a[0]
        if stable:
            swaps = swaps | (equal(a[0], b[0]) & (b[1] < a[1]))
        pairs[i], pairs[j] = where(swaps, b, a), where(swaps, a, b)
    return vector(pairs).reshape(-1, 2)


def _merge_exchanges(count: int) -> Iterator[tuple[int, int]]:
    """The comparisons of Batcher's odd-even merge sort, which merges runs of 1, 2, 4 and so on."""
    for level in range((count - 1).bit_length()):
        run = 1 << level
        for gap in (run >> k for k in range(level + 1)):
            for i in range(gap % run, count - gap):
                if (i - gap % run) // gap % 2 == 0 and i // (2 * run) == (i + gap) // (2 * run):
                    yield i, i + gap


def searchsorted(a: Any, v: Any, side: str = "left") -> Any:
    """A binary search, so that a long table takes few loads."""
    a, v = array(a), array(v)
    count = np.zeros_like(v)
    for step in (1 << k for k in reversed(range(len(a).bit_length()))):
        entry = a[count + (step - 1)]
        count = count + step * ((entry < v if side == "left" else entry <= v) & (count + step <= len(a)))
    return count


def interp(x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None) -> Any:
    x, xp, fp = array(x), array(xp), array(fp)
    if xp.ndim != 1 or xp.shape != fp.shape:
        raise ValueError(f"np.interp needs xp and fp of one axis and one length, got {xp.shape} and {fp.shape}")
    after = searchsorted(xp, x, "right")
    before = np.maximum(after - 1, 0)
    width = xp[after] - xp[before]
    result = fp[before] + (fp[after] - fp[before]) * ((x - xp[before]) / np.where(width > 0, width, 1))
    result = result if left is None else np.where(x < xp[0], left, result)
    return result if right is None else np.where(x > xp[-1], right, result)


def variance(a: Any, axis: Any = None, *, ddof: int = 0, keepdims: bool = False) -> Any:
    total = np.sum(np.square(a - np.mean(a, axis, keepdims=True)), axis, keepdims=keepdims)
    return total / (a.size // total.size - ddof)


def einsum(subscripts: Any, *operands: Any, optimize: Any = False) -> Traced:
    if not isinstance(subscripts, str):
        raise TypeError("np.einsum of traced values takes its subscripts as a string")
    return Traced(np.einsum(subscripts, *map(numbers, operands)))


def solve(a: Any, b: Any) -> Traced:
    """Gaussian elimination with partial pivoting. A singular matrix gives values that are not finite."""
    a, b = numbers(a), numbers(b)
    if a.ndim != 2 or a.shape != (len(a), len(a)) or b.ndim not in (1, 2) or len(b) != len(a):
        raise ValueError(f"np.linalg.solve takes a square matrix and as many rows, got {a.shape} and {b.shape}")
    rows, n = np.column_stack([a, b]), len(a)
    for k in range(n):
        for i in range(k + 1, n):
            swaps = abs(rows[i, k]) > abs(rows[k, k])
            rows[k, k:], rows[i, k:] = where(swaps, rows[i, k:], rows[k, k:]), where(swaps, rows[k, k:], rows[i, k:])
        rows[k, k + 1 :] *= 1.0 / rows[k, k]
        rows[k + 1 :, k + 1 :] -= np.outer(rows[k + 1 :, k], rows[k, k + 1 :])
    for k in reversed(range(n)):
        rows[:k, n:] -= np.outer(rows[:k, k], rows[k, n:])
    return Traced(rows[:, n:].reshape(b.shape))


FUNCTIONS: dict[Any, Callable[..., Any]] = {
    np.argmin: arg_best(np.less),
    np.argmax: arg_best(np.greater),
    np.sort: sorting(0),
    np.argsort: sorting(1),
    np.searchsorted: searchsorted,
    np.take: take,
    np.interp: interp,
    np.var: variance,
    np.std: lambda *args, **keywords: np.sqrt(variance(*args, **keywords)),
    np.einsum: einsum,
    np.linalg.solve: solve,
    np.linalg.inv: lambda a: solve(a, np.eye(len(a))),
}
