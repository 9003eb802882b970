"""The attributes and methods of single worlds, for `call`, `get_attr` and `set_attr`."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from phyz_env._checks import suggestion, whole_number
from phyz_env._env.arguments import checked_mask
from phyz_env._env.attributes.extra_state import ExtraState
from phyz_env._env.attributes.parameters import Parameters
from phyz_env._env.attributes.streams import Streams
from phyz_env._env.attributes.varied_values import VariedValues
from phyz_env._env.buffers import WorldBuffers
from phyz_env._program.randomisation.variation import DYNAMICS_FIELDS, FIELDS
from phyz_env._tasks.base import Task, switches
from phyz_env._tasks.goals import goal_methods

_MOST_STEPS = 2**31 - 1


class Attributes:
    """Finds an attribute by its name. As in Gymnasium's envs, the task's keyword `x` is the attribute `_x`."""

    def __init__(
        self, buffers: WorldBuffers, streams: Streams, varied: VariedValues, task: Task, shared: dict[str, Any]
    ) -> None:
        self._buffers, self._streams, self.varied = buffers, streams, varied
        self.parameters = Parameters(buffers, task, varied.model)
        self._methods = goal_methods(task)
        self.extra = ExtraState(buffers)
        self._switches = {f"_{name}": value for name, value in switches(task).items()}
        self.shared = shared | self._switches
        self._settable = ["np_random", "_elapsed_steps", *(f"_{name}" for name in self.parameters.names())]
        self._settable += [*self.extra.shapes, *varied.shapes]
        for name in self.extra.kept:
            if self.names().count(name) > 1 or name in (
                *DYNAMICS_FIELDS,
                "act",
                "mocap_pos",
                "mocap_quat",
                "spec",
                "render",
            ):
                raise ValueError(f"the task's memory {name!r} has the name of an attribute of the env: rename it")

    def names(self) -> list[str]:
        return [*self.shared, *self._settable, "np_random_seed", "state_vector", "set_state", *self._methods]

    def call(self, name: str, args: Sequence[Any], kwargs: dict[str, Any]) -> tuple[Any, ...]:
        self._check_known(name)
        buffers = self._buffers
        if name == "set_state":
            return (self._set_state(*args, **kwargs),) * buffers.count  # type: ignore[func-returns-value]
        if name in self._methods:
            return self.parameters.call(name, args, kwargs)
        if name == "state_vector":
            return tuple(np.hstack(buffers.world_state.download(), dtype=np.float64))
        if name == "_elapsed_steps":
            return tuple(buffers.read("elapsed")[:, 0].tolist())
        if name == "np_random":
            return self._streams.generators()
        if name == "np_random_seed":
            return tuple(self._streams.seeds)
        if name in self.extra.shapes:
            return self.extra.get(name)
        if name in self.varied.shapes:
            return self.varied.get(name)
        return (self.shared[name],) * buffers.count if name in self.shared else self.parameters.get(name[1:])

    def set(self, name: str, values: Any, mask: NDArray[np.bool_] | None = None) -> None:
        self._check_known(name)
        if name not in self._settable:
            raise AttributeError(
                f"{name} is fixed once the env is built; these can be set: {', '.join(self._settable)}"
            )
        mask = checked_attribute_mask(name, mask, self._buffers.count)
        if name in self.varied.shapes:
            self.varied.set(name, values, mask)
            return
        axes = len(self.extra.shapes[name]) if name in self.extra.shapes else self.parameters.is_range(name[1:])
        values = spread(values, axes, self._buffers.count)
        if mask is not None:
            values = merged(values, self.call(name, (), {}), mask)
        if name == "np_random":
            self._streams.assign(values)
        elif name == "_elapsed_steps":
            self._set_elapsed_steps([whole_number(value, name, 0) for value in values])
        elif name in self.extra.shapes:
            self.extra.set(name, values, mask)
        else:
            self.parameters.set(name[1:], values)

    def check_not_meant(self, name: str, advice: str) -> None:
        """Refuses a plain attribute on an env under a name that stands for a value of the worlds."""
        meant = name if name in self.names() or name in FIELDS else f"_{name}"
        if meant in (*self._settable, *FIELDS, *self._switches):
            raise AttributeError(f"setting {name} on the env would not reach its worlds: {advice.format(meant)}")

    def _set_elapsed_steps(self, steps: list[int]) -> None:
        if max(steps) > _MOST_STEPS:
            raise ValueError(f"_elapsed_steps must be at most {_MOST_STEPS}, got {max(steps)}")
        self._buffers.write("elapsed", np.array(steps, np.uint32))

    def _set_state(self, qpos: Any, qvel: Any) -> None:
        self._buffers.world_state.upload(q=qpos, v=qvel)

    def _check_known(self, name: str) -> None:
        if name in FIELDS and name not in self.names():
            raise AttributeError(f"the worlds have no attribute {name!r}, unless the env is built with vary=[{name!r}]")
        if name not in self.names():
            raise AttributeError(f"the worlds have no attribute {name!r}{suggestion(name, self.names())}")


def checked_attribute_mask(name: str, mask: Any, count: int) -> NDArray[np.bool_] | None:
    if mask is not None and name == "np_random":
        raise ValueError("np_random takes no mask: to seed some worlds, give reset a list with None for the others")
    return None if mask is None else checked_mask(mask, count, "mask")


def spread(values: Any, axes: int, count: int) -> Sequence[Any]:
    """A value for each world. An array is a single value, as in Gymnasium, unless it has more than `axes` axes."""
    if isinstance(values, np.ndarray) and values.ndim > axes:
        values = values.tolist()
    if not isinstance(values, list | tuple):
        return [values] * count
    if len(values) != count:
        hint = "; to give all worlds the same array, pass an np.array" if axes else ""
        raise ValueError(f"values must have one entry for each of the {count} worlds, got {len(values)}{hint}")
    return values


def merged(new: Iterable[Any], old: Iterable[Any], mask: NDArray[np.bool_]) -> list[Any]:
    return [a if chosen else b for a, b, chosen in zip(new, old, mask, strict=True)]
