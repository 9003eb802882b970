"""Calls a task's methods, and checks what they return."""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple, TypeVar

import numpy as np

from phyz_env._tasks.arrays.plain import is_plain
from phyz_env._tasks.arrays.tape import Tape
from phyz_env._tasks.arrays.traced import numbers, one_condition, read_only, scope
from phyz_env._tasks.base import Task
from phyz_env._tasks.declarations import by_name, check_size
from phyz_env._tasks.errors import checking_result, is_built_in, leaving_globals_alone, located, overrides
from phyz_env._tasks.stand_in import TRACING, standing_in
from phyz_env._tasks.world.access import Access, Named
from phyz_env._tasks.world.world import World
from phyz_env._trace.graph import Scalar, Vector, discarding

T = TypeVar("T")

WHOLE_REWARD = "_the reward"  # the one term of a reward that is not a dict

_ENV_INFO = ("diverged", "contact_overflow", "not_finite", "final_obs", "final_info", "episode")


class Outcome(NamedTuple):
    terms: dict[str, Scalar]  # of the reward, with those that are not reported
    reward: Scalar
    terminated: Scalar
    truncated: Scalar
    info: Named


class TaskMethods:
    """Serves one trace, or one step on numbers. `parameters` gives the values of a world's parameters."""

    def __init__(self, task: Task, control_count: int, parameters: Callable[[], Named]) -> None:
        self._task, self._control_count, self._parameters = task, control_count, parameters
        self._reported: set[str] = set()
        self._tapes: dict[str, Tape] = {}

    def digest(self, *names: str) -> str:
        """Changes with what these methods computed when they were traced."""
        return "".join(self._tapes[name].digest() for name in names)

    def reset(self, access: Access) -> None:
        self._call("reset", access, _nothing)
        with checking_result(self._task, "reset"):
            access.check_settled()
            if access.settle_steps and not self._task.actuated_at_reset:
                raise ValueError("world.settle needs actuated_at_reset")

    def control(self, access: Access) -> Vector:
        return self._call("control", access, self._controls)

    def substep(self, access: Access) -> Vector:
        return self._call("substep", access, self._controls)

    def outcome(self, access: Access) -> Outcome:
        terms, reported = self._call("reward", access, self._terms)
        terminated, truncated = (self._call(name, access, _condition) for name in ("terminated", "truncated"))
        info = self._call("step_info", access, self._info) | reported
        return Outcome(terms, sum(terms.values(), 0.0), terminated, truncated, info)

    def update(self, access: Access) -> None:
        self._call("update", access, _nothing)

    def observe(self, access: Access) -> Named | Vector:
        return self._call("observe", access, self._observation)

    def info(self, access: Access) -> Named:
        return self._call("info", access, self._info)

    def _call(self, name: str, access: Access, checked: Callable[[Any], T]) -> T:
        """A user's method is traced again, off the record, to find what would differ from step to step."""
        access.where = name
        if is_plain():  # The caller has made the task a stand-in.
            returned = getattr(self._task, name)(World(access))
            with checking_result(self._task, name):
                return checked(returned)
        tape, spare, reported = Tape(), access.spare(), set(self._reported)
        self._tapes[name] = tape
        with TRACING:
            result = self._trace(name, access, checked, tape, nullcontext())
            if not is_built_in(self._task) and overrides(self._task, name):
                self._reported = reported
                with discarding():
                    self._trace(name, spare, checked, Tape(tape), leaving_globals_alone(self._task))
        return result

    def _trace(
        self, name: str, access: Access, checked: Callable[[Any], T], tape: Tape, watch: AbstractContextManager[None]
    ) -> T:
        with scope(), located(self._task, name), watch, tape.recording():
            traced = {key: read_only(values) for key, values in self._parameters().items()}
            with standing_in(self._task, traced) as task:
                return checked(getattr(task, name)(World(access)))

    def _controls(self, result: Any) -> Vector:
        ctrl, count = np.atleast_1d(numbers(_given(result, "the controls"))), self._control_count
        if ctrl.shape != (count,):
            raise ValueError(f"it must return the controls, of shape {(count,)}, but gave the shape {ctrl.shape}")
        return ctrl

    def _terms(self, result: Any) -> tuple[dict[str, Scalar], Named]:
        given = _given(result, "a number or a dict of named terms")
        terms = by_name(given, numbers) if isinstance(given, Mapping) else {WHOLE_REWARD: numbers(given)}
        for name, term in terms.items():
            if term.size != 1:
                raise ValueError(f"{name.lstrip('_')!r} must be one number, but has the shape {term.shape}: use np.sum")
        reported = {name: term.reshape(()) for name, term in terms.items() if not name.startswith("_")}
        return {name: term.item() for name, term in terms.items()}, self._claimed(reported)

    def _info(self, result: Any) -> Named:
        if not isinstance(_given(result, "a dict"), Mapping):
            raise TypeError(f"it must return a dict, but gave {result!r}")
        return self._claimed(by_name(result, numbers))

    def _claimed(self, info: Named) -> Named:
        for name, values in info.items():
            if name.startswith("_") or name in _ENV_INFO:
                raise ValueError(f"the info {name!r} is the env's own: choose another name, with no leading '_'")
            if name in self._reported:
                raise ValueError(f"the info has {name!r} twice; the reward's terms are in it too")
            check_size(f"the info {name!r}", values.size)
        self._reported.update(info)
        return info

    def _observation(self, result: Any) -> Named | Vector:
        given = _given(result, "an array, a list of arrays, or a dict of those")
        if self._task.keep_shapes and not isinstance(given, Mapping):
            raise ValueError("keep_shapes needs a dict from observe")
        if not isinstance(given, Mapping):
            return _flat(given)
        if not given:
            raise ValueError("it must not return an empty dict")
        return by_name(given, _shaped if self._task.keep_shapes and not self._task.flat_observation else _flat)


def _given(result: Any, wanted: str) -> Any:
    if result is None:
        raise TypeError(f"it returned nothing, but must return {wanted}")
    return result


def _nothing(result: Any) -> None:
    if result is not None:
        raise TypeError("it must change the world in place and return nothing, as in world.qpos = values")


def _condition(result: Any) -> Scalar:
    return one_condition(_given(result, "a condition"), "it", strict=True)


def _flat(value: Any) -> Vector:
    parts = [numbers([]), *map(_flat, value)] if isinstance(value, list | tuple) else [numbers(value).ravel()]
    check_size("an observation", sum(map(len, parts)))
    return np.concatenate(parts)


def _shaped(value: Any) -> Vector:
    flat = _flat(value)
    return flat if isinstance(value, list | tuple) else flat.reshape(np.shape(value))
