"""Calls a task's methods, and checks what they declare and return."""

import math
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple, TypeVar

import numpy as np
from gymnasium.spaces import Box
from numpy.typing import NDArray

from phyz_env._physics.model import Model
from phyz_env._tasks.access import Access
from phyz_env._tasks.arrays.tape import Tape, note
from phyz_env._tasks.arrays.traced import numbers, read_only, scope, unwrap
from phyz_env._tasks.arrays.ufuncs import is_condition
from phyz_env._tasks.base import Task
from phyz_env._tasks.errors import check_names, is_built_in, leaving_globals_alone, located, overrides
from phyz_env._tasks.random import MOST_VALUES
from phyz_env._tasks.stand_in import TRACING, standing_in
from phyz_env._tasks.world import ReadOnlyModel, World
from phyz_env._trace.graph import Scalar, Vector, discarding
from phyz_env._trace.ops import zeros

T = TypeVar("T")
Named = dict[str, Vector]

_ENV_INFO = ("diverged", "contact_overflow", "final_obs", "final_info", "episode")


class Outcome(NamedTuple):
    reward: Scalar
    terminated: Scalar
    info: Named


class TaskMethods:
    """Traces a task's methods. The argument `parameters` has the traced values of a world's parameters."""

    def __init__(self, task: Task, model: Model, control_bounds: NDArray[np.float32]) -> None:
        check_names(task)
        self._task, self._control_bounds = task, control_bounds
        self._reported: set[str] = set()
        self.controls, self.updates = overrides(task, "control"), overrides(task, "update")
        self.memory = self._declared("memory", model, _memory_shapes)
        self.action_bounds = self._declared("action_space", model, self._action_bounds)
        self.keyframe = self._declared("keyframe", model, lambda x: x if x is None else model.index("keyframe", x))

    def reset(self, access: Access, parameters: Named) -> None:
        self._call("reset", access, parameters, _nothing)

    def control(self, access: Access, parameters: Named) -> Vector:
        return self._call("control", access, parameters, self._controls)

    def outcome(self, access: Access, parameters: Named) -> Outcome:
        reward, terms = self._call("reward", access, parameters, self._terms)
        terminated = self._call("terminated", access, parameters, _condition)
        return Outcome(reward, terminated, self._call("step_info", access, parameters, self._info) | terms)

    def update(self, access: Access, parameters: Named) -> None:
        self._call("update", access, parameters, _nothing)

    def observe(self, access: Access, parameters: Named) -> Named | Vector:
        return self._call("observe", access, parameters, self._observation)

    def info(self, access: Access, parameters: Named) -> Named:
        return self._call("info", access, parameters, self._info)

    def _call(self, name: str, access: Access, parameters: Named, checked: Callable[[Any], T]) -> T:
        """A user's method is called again, off the record, to find what would differ from step to step."""
        access.where, tape = name, Tape()
        spare, reported = access.spare(), set(self._reported)
        with TRACING:
            result = self._run(name, access, parameters, checked, tape, nullcontext())
            if not is_built_in(self._task) and overrides(self._task, name):
                self._reported = reported
                with discarding():
                    self._run(name, spare, parameters, checked, Tape(tape), leaving_globals_alone(self._task))
        return result

    def _run(
        self,
        name: str,
        access: Access,
        parameters: Named,
        checked: Callable[[Any], T],
        tape: Tape,
        watch: AbstractContextManager[None],
    ) -> T:
        with scope(), located(self._task, name), watch, tape.recording():
            traced = {key: read_only(values) for key, values in parameters.items()}
            with standing_in(self._task, traced) as task:
                return checked(getattr(task, name)(World(access)))

    def _declared(self, name: str, model: Model, checked: Callable[[Any], T]) -> T:
        with located(self._task, name):
            value = getattr(self._task, name)
            return checked(value(ReadOnlyModel(model.nominal.compiled)) if callable(value) else value)

    def _action_bounds(self, space: Any) -> NDArray[np.float32]:
        if space is None:
            return self._control_bounds
        if not isinstance(space, Box) or len(space.shape) != 1 or space.dtype.kind != "f":
            raise TypeError(f"action_space must be a Box of floats with one axis, got {space!r}")
        if not self.controls and space.shape != self._control_bounds.shape[1:]:
            count = self._control_bounds.shape[1]
            raise ValueError(f"the model has {count} controls, so {space.shape[0]} actions need a method control")
        return np.array([space.low, space.high], np.float32)

    def _controls(self, result: Any) -> Vector:
        ctrl, count = np.atleast_1d(numbers(_given(result, "the controls"))), self._control_bounds.shape[1]
        if ctrl.shape != (count,):
            raise ValueError(f"it must return the controls, of shape {(count,)}, but gave the shape {ctrl.shape}")
        return ctrl

    def _terms(self, result: Any) -> tuple[Scalar, Named]:
        given = _given(result, "a number or a dict of named terms")
        terms = _by_name(given, numbers) if isinstance(given, Mapping) else {"_the reward": numbers(given)}
        for name, term in terms.items():
            if term.size != 1:
                raise ValueError(f"{name.lstrip('_')!r} must be one number, but has the shape {term.shape}: use np.sum")
        reported = {name: term.reshape(()) for name, term in terms.items() if not name.startswith("_")}
        return sum((term.item() for term in terms.values()), 0.0), self._claimed(reported)

    def _info(self, result: Any) -> Named:
        if not isinstance(_given(result, "a dict"), Mapping):
            raise TypeError(f"it must return a dict, but gave {result!r}")
        return self._claimed(_by_name(result, numbers))

    def _claimed(self, info: Named) -> Named:
        for name, values in info.items():
            if name.startswith("_") or name in _ENV_INFO:
                raise ValueError(f"the info {name!r} is the env's own: choose another name, with no leading '_'")
            if name in self._reported:
                raise ValueError(f"the info has {name!r} twice; the reward's terms are in it too")
            _check_size(f"the info {name!r}", values.size)
        self._reported.update(info)
        return info

    def _observation(self, result: Any) -> Named | Vector:
        given = _given(result, "an array, a list of arrays, or a dict of those")
        if not isinstance(given, Mapping):
            return _flat(given)
        if not given:
            raise ValueError("it must not return an empty dict")
        return _by_name(given, _flat)


def _given(result: Any, wanted: str) -> Any:
    if result is None:
        raise TypeError(f"it returned nothing, but must return {wanted}")
    return result


def _nothing(result: Any) -> None:
    if result is not None:
        raise TypeError("it must change the world in place and return nothing, as in world.qpos = values")


def _condition(result: Any) -> Scalar:
    values = unwrap(_given(result, "a condition"))
    if values.size != 1 or not is_condition(values.item()):
        raise TypeError(f"it must return one condition, such as x > 0 or np.any(x > 0), but gave {result!r}")
    return values.item()


def _flat(value: Any) -> Vector:
    parts = [zeros(0), *map(_flat, value)] if isinstance(value, list | tuple) else [numbers(value).ravel()]
    _check_size("an observation", sum(map(len, parts)))
    return np.concatenate(parts)


def _by_name(values: Mapping[Any, Any], convert: Callable[[Any], T]) -> dict[str, T]:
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


def _memory_shapes(declared: Any) -> dict[str, tuple[int, ...]]:
    if not isinstance(declared, Mapping | None):
        raise TypeError(f"memory must be a dict of shapes, such as {{'goal': 3, 'timer': ()}}, got {declared!r}")
    shapes = _by_name(declared or {}, _shape)
    _check_size("the memory", sum(map(math.prod, shapes.values())))
    return shapes


def _shape(size: Any) -> tuple[int, ...]:
    shape = size if isinstance(size, tuple) else (size,)
    if not all(isinstance(n, int | np.integer) and n > 0 for n in shape):
        raise TypeError(f"a shape must be a positive int, a tuple of them, or () for one number, got {size!r}")
    return tuple(map(int, shape))


def _check_size(what: str, size: int) -> None:
    if size > MOST_VALUES:
        raise ValueError(f"{what} can have at most {MOST_VALUES} values, but has {size}")
