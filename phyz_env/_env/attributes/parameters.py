"""A task's numeric keywords, of which every world holds its own values."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from phyz_env._checks import LARGEST, checked_value
from phyz_env._env.buffers import WorldBuffers
from phyz_env._physics.model import Model
from phyz_env._program.task_stages import PARAMETER
from phyz_env._tasks.base import Task, parameters, task_id
from phyz_env._tasks.building import derived_from
from phyz_env._tasks.goals import call_with
from phyz_env._tasks.world.model_view import model_view


def _stored(values: NDArray[np.float64]) -> NDArray[np.float32]:
    """A range's infinite end becomes the largest float32, since shaders may assume that all are finite."""
    return np.clip(values, -LARGEST, LARGEST).astype(np.float32)


class Parameters:
    def __init__(self, buffers: WorldBuffers, task: Task, model: Model) -> None:
        self._buffers, self._task, self._model = buffers, task, model_view(model.compiled)
        self._initial = parameters(task)
        self.exact: dict[str, NDArray[np.float64]] = {}
        self._checked = {name: (np.array(x), np.array(x)) for name, x in self._initial.items()}
        for name, value in self._initial.items():
            self._write(name, np.broadcast_to(value, (buffers.count, *np.shape(value))))

    def names(self) -> list[str]:
        return list(self._initial)

    def is_range(self, name: str) -> bool:
        return isinstance(self._initial.get(name), tuple)

    def get(self, name: str) -> tuple[Any, ...]:
        """The float64 values that were set, or the float32 ones on the device where a restore has changed them."""
        exact = self.exact[name]
        stored = self._buffers.read(PARAMETER + name, np.float32).reshape(exact.shape)
        values = np.where(_stored(exact) == stored, exact, stored).tolist()
        return tuple(map(tuple, values) if exact.ndim > 1 else values)

    def set(self, name: str, values: Sequence[Any]) -> None:
        array = np.array([checked_value(name, value, self._initial[name]) for value in values])
        if reason := self.why_fixed(name, array):
            raise ValueError(reason)
        self._write(name, array)

    def call(self, name: str, args: Sequence[Any], keywords: dict[str, Any]) -> tuple[Any, ...]:
        """Each world's result of a method of the task. It is called once for each distinct set of parameters."""

        @cache
        def result(*values: Any) -> Any:
            return call_with(self._task, dict(zip(self._initial, values, strict=True)), name, args, keywords)

        columns = list(map(self.get, self._initial))
        return tuple(map(result, *columns)) if columns else (result(),) * self._buffers.count

    def why_fixed(self, name: str, values: NDArray[np.float64]) -> str:
        """Why the worlds cannot take these values, or "". Those between two that passed are not tried again."""
        low, high = self._checked[name]
        for k in dict.fromkeys([*np.ravel(values.argmin(axis=0)), *np.ravel(values.argmax(axis=0))]):
            if ((values[k] < low) | (values[k] > high)).any():
                value = tuple(values[k].tolist()) if self.is_range(name) else values[k].item()
                if derived := derived_from(self._task, name, value, self._model):
                    return (
                        f"{task_id(self._task)} computes its {derived} from {name} when it is built, so {name}={value} "
                        f"would not reach that. Compute it in a method or a property, or build an env with this {name}"
                    )
        self._checked[name] = np.minimum(low, values.min(axis=0)), np.maximum(high, values.max(axis=0))
        return ""

    def _write(self, name: str, values: NDArray[np.float64]) -> None:
        self._buffers.write(PARAMETER + name, _stored(values))
        self.exact[name] = values
