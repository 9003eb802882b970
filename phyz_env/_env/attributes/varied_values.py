"""The worlds' varied fields, and the bounds of their draws, as attributes."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from phyz_env._env.buffers import WorldBuffers
from phyz_env._physics.precision import FRICTION_FIELDS, LeastFriction
from phyz_env._physics.set_const import DERIVING_FIELDS
from phyz_env._program.randomisation.draws import DRAW_BOUNDS, VARIED
from phyz_env._program.randomisation.validity import Numbers, Validity


class VariedValues:
    """A field has its whole shape in `MjModel`. Bounds are (low, high), or a row of them for each of several draws.

    `admit` hears of a friction before any world has it, since a low one needs a more precise kernel.
    """

    def __init__(self, buffers: WorldBuffers, validity: Validity, admit: Callable[[LeastFriction], None]) -> None:
        m, variation = validity.model, validity.variation
        self._buffers, self.model, self._validity, self._admit = buffers, m, validity, admit
        self._masks = variation.masks(m)
        self._first_bounds = np.array([draw.bounds for draw in variation.draws])
        self._draws: dict[str, list[int]] = {}
        for k, draw in enumerate(variation.draws):
            self._draws.setdefault(draw.attribute, []).append(k)
        self.shapes = {name: mask.shape for name, mask in self._masks.items()}
        self.shapes |= {name: (len(draws), 2) if draws[1:] else (2,) for name, draws in self._draws.items()}
        for name, mask in self._masks.items():
            self._write(name, np.tile(getattr(m, name)[mask], (buffers.count, 1)))
        if self._draws:
            buffers.write(DRAW_BOUNDS, np.tile(self._first_bounds.astype(np.float32), (buffers.count, 1, 1)))

    def get(self, name: str) -> tuple[Numbers, ...]:
        if name in self._draws:
            values = self._bounds()[:, self._draws[name]].reshape(-1, *self.shapes[name])
        else:
            values = np.repeat(getattr(self.model, name)[None], self._buffers.count, axis=0)
            values[:, self._masks[name]] = self._read(name)
        values.flags.writeable = False  # Changing a copy in place would go unnoticed.
        return tuple(values)

    def set(self, name: str, given: Any, mask: NDArray[np.bool_] | None) -> None:
        worlds = np.arange(self._buffers.count) if mask is None else np.flatnonzero(mask)
        values = one_for_each(name, given, self.shapes[name], self._buffers.count)[worlds]
        if name in self._draws:
            bounds = self._bounds()
            bounds[worlds[:, None], self._draws[name]] = values.reshape(len(worlds), -1, 2)
            self._admit(self._validity.check_bounds(bounds))
            self._buffers.write(DRAW_BOUNDS, bounds.astype(np.float32))
            return
        self._validity.check_values(name, values, worlds)
        if name in FRICTION_FIELDS:
            self._admit({name: values.min(axis=0, initial=np.inf)})
        cells = values[:, self._masks[name]]
        if mask is not None:
            cells, chosen = self._read(name), cells
            cells[worlds] = chosen
        self._write(name, cells)

    def admit_stored(self, fields: Mapping[str, NDArray[np.uint32]]) -> None:
        """Prepares for the worlds of a checkpoint, from its fields of the state."""
        least = dict(self._validity.least_friction)
        if least and self._draws:
            stored = fields[DRAW_BOUNDS].view(np.float32).reshape(self._buffers.count, -1, 2)
            least = dict(self._validity.check_bounds(_exact(stored, self._first_bounds)))
        for name, values in least.items():
            mask, least[name] = self._masks[name], values.copy()
            least[name][mask] = np.minimum(values[mask], fields[VARIED + name].view(np.float32).min(axis=0))
        self._admit(least)

    def _bounds(self) -> Numbers:
        return _exact(
            self._buffers.read(DRAW_BOUNDS, np.float32).reshape(self._buffers.count, -1, 2), self._first_bounds
        )

    def _read(self, name: str) -> Numbers:
        return _exact(self._buffers.read(VARIED + name, np.float32), getattr(self.model, name)[self._masks[name]])

    def _write(self, name: str, cells: Numbers) -> None:
        self._buffers.write(VARIED + name, cells.astype(np.float32))
        if name in DERIVING_FIELDS:
            self._buffers.outdate_constants()


def one_for_each(name: str, given: Any, shape: tuple[int, ...], count: int) -> Numbers:
    """Broadcasts one value for all worlds, or checks one for each, to the shape (count, *shape)."""
    wanted = f"{name} must be numbers of shape {shape} or {(count, *shape)}"
    try:
        values = np.asarray(given)
    except ValueError:
        raise ValueError(f"{wanted}, but its rows differ in length") from None
    if values.dtype.kind not in "iuf":
        raise TypeError(f"{wanted}, got {values.dtype}")
    if values.shape not in (shape, (count, *shape)):
        raise ValueError(f"{wanted}, got shape {values.shape}")
    return np.broadcast_to(values.astype(np.float64, copy=False), (count, *shape))


def _exact(stored: NDArray[np.float32], original: Numbers) -> Numbers:
    """Replaces each value that has not changed by its float64 original."""
    return np.where(stored == original.astype(np.float32), original, stored)
