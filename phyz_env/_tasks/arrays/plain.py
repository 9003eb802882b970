"""The arrays of `ReferenceEnv`: numpy's own, with the few rules in which traced arrays differ from them."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import numpy as np

from phyz_env._tasks.arrays.indexing import axes_of, plain_position

_plain = ContextVar("plain", default=False)


@contextmanager
def on_numbers() -> Iterator[None]:
    """A task's methods get `Plain` arrays inside this block."""
    token = _plain.set(True)
    try:
        yield
    finally:
        _plain.reset(token)


def is_plain() -> bool:
    return _plain.get()


class Plain(np.ndarray[Any, Any]):
    """All that is computed from one is one too, so that it can be indexed as a traced array can."""

    def __getitem__(self, index: Any) -> Any:
        return _wrapped(np.asarray(self)[self._index(index)])

    def __setitem__(self, index: Any, value: Any) -> None:
        value = np.asarray(value)
        np.asarray(self)[self._index(index)] = value.reshape(()) if value.size == 1 else value

    def __iter__(self) -> Iterator[Any]:
        return (self[k] for k in range(len(self)))

    def __repr__(self) -> str:
        return repr(np.asarray(self)) if self.ndim else repr(self.item())

    def __str__(self) -> str:
        return str(np.asarray(self))

    def __round__(self, digits: int = 0) -> Any:
        return np.round(self, digits)

    def argmin(self, *args: Any, **keywords: Any) -> Any:
        return np.argmin(self, *args, **keywords)

    def argmax(self, *args: Any, **keywords: Any) -> Any:
        return np.argmax(self, *args, **keywords)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **keywords: Any) -> Any:
        out = keywords.get("out", (None,))[0]
        if out is args[0] and not out.ndim:  # As with numpy's scalars, += makes a new one.
            del keywords["out"]
        inputs = _bare(args)
        if ufunc in (np.arcsin, np.arccos):
            inputs = [np.clip(inputs[0], -1, 1)]
        result = getattr(ufunc, method)(*inputs, **_bare(keywords))
        return out if "out" in keywords else _wrapped(result)

    def __array_function__(self, function: Any, types: Any, args: Any, keywords: Any) -> Any:
        if function is np.take:
            return take(*args, **keywords)
        if function is np.argsort:
            args, keywords = args[:2], keywords | {"kind": "stable", "stable": None}
        return _wrapped(function(*_bare(args), **_bare(keywords)))

    def _index(self, index: Any) -> Any:
        parts = index if isinstance(index, tuple) else (index,)
        if not any(map(_is_computed, parts)):
            return index
        return tuple(
            plain_position(np.asarray(part), self.shape[axis]) if _is_computed(part) else part
            for part, axis in zip(parts, axes_of(parts, self.ndim), strict=True)
        )


def take(a: Any, indices: Any, axis: int | None = None) -> Any:
    return a.ravel()[indices] if axis is None else a[(slice(None),) * (axis % a.ndim) + (indices,)]


def _is_computed(part: Any) -> bool:
    if isinstance(part, list):
        return any(map(_is_computed, part))
    kind = part.dtype.kind if isinstance(part, np.ndarray) else ""
    return isinstance(part, float) or kind == "f" or (isinstance(part, Plain) and kind != "b")


def _bare(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _bare(x) for name, x in value.items()}
    if type(value) in (list, tuple):
        return type(value)(map(_bare, value))
    return np.asarray(value) if isinstance(value, Plain) else value


def _wrapped(value: Any) -> Any:
    if type(value) in (list, tuple):
        return type(value)(map(_wrapped, value))
    return np.asarray(value).view(Plain) if isinstance(value, np.ndarray | np.generic) else value
