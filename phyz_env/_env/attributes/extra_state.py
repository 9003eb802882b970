"""The activations, delayed controls and mocap poses of the worlds, and the task's memory."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from phyz_env._env.buffers import WorldBuffers
from phyz_env._physics.integrators import ACT_CARRY
from phyz_env._physics.smooth.delay import HISTORY
from phyz_env._program.buffers import DIVERGED_STATE
from phyz_env._program.task_stages import MEMORY, PERSISTENT

_ENTRY_SHAPES = {"act": (-1,), HISTORY: (-1,), "mocap_pos": (-1, 3), "mocap_quat": (-1, 4), "eq_active": (-1,)}


class ExtraState:
    def __init__(self, buffers: WorldBuffers) -> None:
        self._buffers, fields = buffers, buffers.program.state
        self.shapes = {
            name: np.empty(fields[name].width).reshape(shape).shape
            for name, shape in _ENTRY_SHAPES.items()
            if name in fields
        }
        self.kept = {name.partition(" ")[2]: name for name in fields if name.startswith((MEMORY, PERSISTENT))}
        self.shapes |= {name: fields[field].shape for name, field in self.kept.items()}

    def get(self, name: str) -> tuple[NDArray[np.float64], ...]:
        stored = self._buffers.read(self.kept.get(name, name), np.float32)
        values = stored.astype(np.float64).reshape(-1, *self.shapes[name])
        values.flags.writeable = False  # Changing a copy in place would go unnoticed.
        return tuple(values)

    def clear_persistent(self, seeds: Sequence[int | None], mask: NDArray[np.bool_] | None) -> None:
        """In the worlds that a reset seeds."""
        for field in (field for field in self.kept.values() if field.startswith(PERSISTENT)):
            seeded = np.array([seed is not None for seed in seeds]) & (True if mask is None else mask)
            self._buffers.write(field, self._buffers.read(field) * ~seeded[:, None])

    def set(self, name: str, values: Sequence[Any], mask: NDArray[np.bool_] | None) -> None:
        """`values` has every world's. Those outside `mask` are what the worlds hold already."""
        wanted = f"each world's {name} must be numbers of shape {self.shapes[name]}"
        try:
            array = np.array(values, np.float64)
        except (TypeError, ValueError) as error:
            raise ValueError(f"{wanted}: {error}") from None
        if array.shape[1:] != self.shapes[name]:
            raise ValueError(f"{wanted}, got shape {array.shape[1:]}")
        if not (abs(array) <= DIVERGED_STATE).all():
            raise ValueError(f"{name} must be finite, and at most {DIVERGED_STATE:g} in magnitude")
        self._buffers.write(self.kept.get(name, name), array.astype(np.float32))
        if name == "act":
            others = np.zeros(len(array), bool) if mask is None else ~mask
            self._buffers.write(ACT_CARRY, self._buffers.read(ACT_CARRY) * others[:, None])
