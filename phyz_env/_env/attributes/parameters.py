"""A task's numeric keywords, of which every world holds its own values."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from phyz_env._checks import LARGEST, checked_value
from phyz_env._env.buffers import WorldBuffers
from phyz_env._program.task_stages import PARAMETER
from phyz_env._tasks.base import Task, parameters


def _stored(values: NDArray[np.float64]) -> NDArray[np.float32]:
    """A range's infinite end becomes the largest float32, since shaders may assume that all are finite."""
    return np.clip(values, -LARGEST, LARGEST).astype(np.float32)


class Parameters:
    def __init__(self, buffers: WorldBuffers, task: Task) -> None:
        self._buffers = buffers
        self._initial = parameters(task)
        self.exact: dict[str, NDArray[np.float64]] = {}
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
        self._write(name, np.array([checked_value(name, value, self._initial[name]) for value in values]))

    def _write(self, name: str, values: NDArray[np.float64]) -> None:
        self._buffers.write(PARAMETER + name, _stored(values))
        self.exact[name] = values
