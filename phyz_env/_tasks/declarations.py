"""Checks what a task declares besides its methods."""

import math
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import numpy as np
from gymnasium.spaces import Box
from numpy.typing import NDArray

from phyz_env._checks import as_float32
from phyz_env._physics.model import Model
from phyz_env._tasks.arrays.tape import note
from phyz_env._tasks.arrays.traced import MOST_VALUES
from phyz_env._tasks.base import Task
from phyz_env._tasks.errors import check_names, located, overrides
from phyz_env._tasks.world.access import KEPT
from phyz_env._tasks.world.model_view import model_view

T = TypeVar("T")

_LONGEST_AXIS = 2**24  # An index is a float32.


def control_bounds(m: Model, joint_actuation: bool) -> NDArray[np.float32]:
    """Of shape (2, nu)."""
    unlimited = np.array([-np.inf, np.inf])
    if joint_actuation:
        return np.tile(unlimited, (m.nv, 1)).T.astype(np.float32)
    return np.where(m.actuator_ctrllimited[:, None], m.actuator_ctrlrange, unlimited).T.astype(np.float32)


class Declarations:
    """
    Attributes:
        kept: The shapes of the memory, and of the persistent memory.
        controls: Whether the task computes the controls, which otherwise are the action.
    """

    def __init__(self, task: Task, model: Model, joint_actuation: bool) -> None:
        check_names(task)
        self._task, self._model = task, model
        self._control_bounds = control_bounds(model, joint_actuation)
        self.control_count: int = self._control_bounds.shape[1]
        self.has_control, self.substeps, self.updates = (overrides(task, x) for x in ("control", "substep", "update"))
        self.controls = self.has_control or self.substeps
        self.kept: dict[str, dict[str, tuple[int, ...]]] = {}
        for kind in KEPT:
            self.kept[kind] = self._declared(kind, self._shapes)
        self.tables = self._declared("tables", _tables)
        self.action_bounds = self._declared("action_space", self._action_bounds)
        self.keyframe = self._declared("keyframe", lambda x: x if x is None else model.index("keyframe", x))

    def default_controls(self, action: NDArray[Any]) -> NDArray[Any]:
        """Those of a task without `control`. They are 0 if only its `substep` can tell what the action means."""
        return action if len(action) == self.control_count else np.full(self.control_count, 0.0, action.dtype)

    def _declared(self, name: str, checked: Callable[[Any], T]) -> T:
        with located(self._task, name):
            value = getattr(self._task, name)
            return checked(value(model_view(self._model.compiled)) if callable(value) else value)

    def _shapes(self, declared: Any) -> dict[str, tuple[int, ...]]:
        if not isinstance(declared, Mapping | None):
            raise TypeError(f"memory must be a dict of shapes, such as {{'goal': 3, 'timer': ()}}, got {declared!r}")
        shapes = by_name(declared or {}, _shape)
        check_size("the memory", sum(map(math.prod, shapes.values())))
        for name in shapes.keys() & self.kept.get("memory", {}).keys():
            raise ValueError(f"{name!r} is in both memory and persistent: rename one")
        return shapes

    def _action_bounds(self, space: Any) -> NDArray[np.float32]:
        if space is None:
            return self._control_bounds
        if not isinstance(space, Box) or len(space.shape) != 1 or space.dtype.kind != "f":
            raise TypeError(f"action_space must be a Box of floats with one axis, got {space!r}")
        if not self.controls and space.shape != (count := self.control_count,):
            raise ValueError(f"the model has {count} controls, so {space.shape[0]} actions need a method control")
        return np.array([space.low, space.high], np.float32)


def by_name(values: Mapping[Any, Any], convert: Callable[[Any], T]) -> dict[str, T]:
    result = {}
    for name, value in values.items():
        if not isinstance(name, str) or not name:
            raise TypeError(f"names must be strings that are not empty, got {name!r}")
        note(name)
        try:
            result[name] = convert(value)
        except (TypeError, ValueError) as error:
            raise ValueError(f"{name!r}: {error}") from None
    return result


def check_size(what: str, size: int) -> None:
    if size > MOST_VALUES:
        raise ValueError(f"{what} can have at most {MOST_VALUES} values, but has {size}")


def replacing_table(tables: Mapping[str, NDArray[Any]], name: str, values: Any) -> NDArray[np.float32]:
    """The checked values of `set_table`."""
    if name not in tables:
        raise ValueError(f"the task has no table {name!r}; it has {', '.join(map(repr, tables)) or 'none'}")
    if (table := _tables({name: values})[name]).shape != tables[name].shape:
        raise ValueError(
            f"the table {name!r} must keep its shape {tables[name].shape}, got {table.shape}. "
            "Declare the most rows that it will have, and keep the number in use in a parameter"
        )
    return table


def _tables(declared: Any) -> dict[str, NDArray[np.float32]]:
    if not isinstance(declared, Mapping | None):
        raise TypeError(f"tables must be a dict of arrays, got {type(declared).__name__}")
    return by_name(declared or {}, _table)


def _table(values: Any) -> NDArray[np.float32]:
    table = as_float32(values, "a table").copy()
    if not table.size or max(table.shape, default=0) > _LONGEST_AXIS:
        raise ValueError(f"each axis of a table must have 1 to 2**24 entries, got the shape {table.shape}")
    if not (finite := np.isfinite(table)).all():
        raise ValueError(f"a table must be finite as float32, but the entry {np.argwhere(~finite)[0].tolist()} is not")
    table.flags.writeable = False
    return table


def _shape(size: Any) -> tuple[int, ...]:
    shape = size if isinstance(size, tuple) else (size,)
    if not all(isinstance(n, int | np.integer) and n > 0 for n in shape):
        raise TypeError(f"a shape must be a positive int, a tuple of them, or () for one number, got {size!r}")
    return tuple(map(int, shape))
