"""Fingerprints of the Python values that a task holds or names, to tell whether they have changed."""

import inspect
import pickle
import random
import sys
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property, partial
from pathlib import Path
from types import CodeType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np
from gymnasium.spaces import Space

LIBRARIES = {"phyz_env", "numpy", *sys.stdlib_module_names}

_LARGE, _SAMPLES = 1 << 16, 1 << 10  # A large table is known by the sum of its bits, and by some entries.
_GENERATORS = (np.random.Generator, np.random.RandomState, random.Random)
_PLAIN = (str, int, float, np.generic)


def own_state(task: object) -> dict[str, Any]:
    """A fingerprint of each attribute, which changes if the value is modified in place at any depth."""
    return {name: _contents(x, task) for name, x in inspect.getmembers_static(task) if not name.startswith("__")}


def outer_state(task: object) -> dict[str, Any]:
    """The same for the global generators, and for the globals and closures that the task's code names."""
    state: dict[str, Any] = {"np.random": pickle.dumps(np.random.get_state()), "random": random.getstate()}  # noqa: NPY002
    values, seen = [x for _, x in inspect.getmembers_static(task)], {id(task)}
    for value in values:
        if not isinstance(value, _PLAIN) and id(value) not in seen:
            seen.add(id(value))
            values += _parts(value) + _code_in(value)
            for name, named in _named_by(value, type(task).__module__):
                state[f"{name} in {value.__qualname__}"] = _contents(named, task, by_type=True)
                values.append(named)
    return state


def value_of(attribute: Any, task: object) -> list[Any]:
    """A fingerprint that is equal for equal values, also where they are closures or belong to different tasks."""
    values, seen, marks = [attribute], {id(task)}, list[Any]()
    for value in values:
        if isinstance(value, _PLAIN):
            marks.append(repr(value))
        elif id(value) not in seen:
            seen.add(id(value))
            values += (parts := _parts(value) + _bound_in(value))
            marks.append((type(value).__name__, len(parts) or _pickled(value)))
    return marks


def names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in filter(inspect.iscode, code.co_consts):
        yield from names_in(constant)


def _contents(attribute: Any, task: object, *, by_type: bool = False) -> list[Any]:
    """With `by_type`, an object that is replaced by a new one of its type and contents has not changed."""
    values, seen = [attribute], {id(task)}
    for value in values:
        if not isinstance(value, _PLAIN) and id(value) not in seen:
            seen.add(id(value))
            values += _parts(value)
    return [_mark(value) or (type(value) if by_type else id(value)) for value in values]


def _mark(value: Any) -> Any:
    if isinstance(value, np.ndarray) and value.size > _LARGE and value.dtype.kind in "fiu" and value.itemsize <= 8:
        return value.view(f"u{value.itemsize}").sum(), value.flat[:: value.size // _SAMPLES].tobytes()
    if isinstance(value, np.ndarray):
        return value.tobytes()
    if type(value) in _GENERATORS:
        return pickle.dumps(value)
    return (value,) if isinstance(value, _PLAIN) else None


def _pickled(value: Any) -> Any:
    with suppress(Exception):
        return value if isinstance(value, CodeType) else pickle.dumps(value)


def _parts(value: Any) -> list[Any]:
    """The values inside a container or a user's object. Libraries' objects are skipped, since many keep caches."""
    if isinstance(value, dict):
        return [*value, *value.values()]
    if isinstance(value, list | tuple | set | deque):
        return list(value)
    if isinstance(value, Space):
        return [x for name, x in vars(value).items() if name in ("_np_random", "spaces", "low", "high", "n")]
    if isinstance(value, SimpleNamespace) or _is_users(type(value).__module__):
        lazy = {name for name, x in inspect.getmembers_static(type(value)) if isinstance(x, cached_property)}
        return [x for name, x in getattr(value, "__dict__", {}).items() if name not in lazy and name[:2] != "__"]
    return []


def _bound_in(value: Any) -> list[Any]:
    """What a function was given when it was made."""
    if isinstance(value, FunctionType):
        return [value.__code__, value.__defaults__, value.__kwdefaults__, *(x for _, x in _cells(value))]
    if isinstance(value, MethodType):
        return [value.__func__, value.__self__]
    return [value.func, value.args, value.keywords] if isinstance(value, partial) else []


def _code_in(value: Any) -> list[Any]:
    """What may run when the value is used."""
    if isinstance(value, MethodType | partial):
        return _bound_in(value)
    if isinstance(value, property):
        return [value.fget]
    if isinstance(value, cached_property):
        return [value.func]
    if isinstance(value, staticmethod | classmethod):
        return [value.__func__]
    cls = value if isinstance(value, type) else type(value)
    return [x for _, x in inspect.getmembers_static(cls)] if _is_users(cls.__module__) else []


def _named_by(value: Any, home: str) -> Iterator[tuple[str, Any]]:
    """The closure and the globals of a user's function, and what it takes from the user's modules and classes."""
    if isinstance(value, FunctionType) and (value.__module__ == home or _is_users(value.__module__)):
        names = dict.fromkeys(names_in(value.__code__))
        for name, named in [*_cells(value), *((x, value.__globals__[x]) for x in names if x in value.__globals__)]:
            yield name, named
            if isinstance(named, ModuleType | type) and _is_users(vars(named).get("__module__", named.__name__)):
                yield from ((f"{name}.{x}", vars(named)[x]) for x in names if x in vars(named))


def _cells(function: FunctionType) -> Iterator[tuple[str, Any]]:
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # It is empty.
            yield name, cell.cell_contents


def _is_users(module: str | None) -> bool:
    if str(module).partition(".")[0] in LIBRARIES:
        return False
    folders = Path(getattr(sys.modules.get(str(module)), "__file__", None) or "").parts
    return "site-packages" not in folders and "dist-packages" not in folders
