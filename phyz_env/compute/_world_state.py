"""The state of many worlds, which an environment steps in place."""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray

from phyz_env._checks import as_float32, whole_number
from phyz_env._gpu import runtime
from phyz_env._gpu.commands import Clear, Command, Copy
from phyz_env._gpu.device import Device, resolve_device
from phyz_env._gpu.errors import LimitError
from phyz_env._gpu.host import copy_into, fresh_copy
from phyz_env._gpu.tensor import Tensor, check_host_out
from phyz_env.compute._moments import START, Moment, Moments
from phyz_env.compute._rows import Part, copy_rows, fill_rows, world_indices

_FIELDS = ("q", "v", "ctrl", "qdd")

_Rows = NDArray[Any] | Tensor


class Snapshot:
    """A copy, on the device, of all that a `WorldState` holds. `WorldState.snapshot` makes one."""

    def __init__(self, num_worlds: int, parts: dict[str, Part], *, moment: Moment = START) -> None:
        self._num_worlds = num_worlds
        self._parts = parts
        self._moment = moment

    def release(self) -> None:
        """Frees the copy now, instead of when the last reference to it dies."""
        for part in self._parts.values():
            part.tensor.release()


class Follower(Protocol):
    """Gives the work that must follow a change, in the same submit."""

    def after_upload(self, indices: Tensor | None) -> list[Command]: ...

    def after_restore(self) -> list[Command]: ...


@dataclass
class Contents:
    """What a `WorldState` holds. An env adds its other fields, so that snapshots and uploads take them into account.

    Attributes:
        parts: The tensors that a snapshot copies, by name.
        cleared_by: The parts that an upload of each field sets to zero.
        restores: How many snapshots have been restored.
        moments: Where an env's worlds are in their runs.
        follower: A weak reference to what keeps an env's observations up to date.
        lock: Keeps uploads and restores apart from an env's calls on other threads.
    """

    parts: dict[str, Part]
    cleared_by: dict[str, list[Part]]
    restores: int = 0
    moments: Moments = field(default_factory=Moments)
    follower: Callable[[], Follower | None] = lambda: None
    lock: threading.RLock = field(default_factory=threading.RLock)


class WorldState:
    """Positions `q`, velocities `v`, controls `ctrl` and accelerations `qdd`, as float32 rows for each world."""

    def __init__(
        self, num_worlds: int, nq: int, nv: int, nu: int | None = None, *, device: Device | None = None
    ) -> None:
        self.num_worlds = whole_number(num_worlds, "num_worlds", 1)
        self.nq, self.nv = whole_number(nq, "nq", 0), whole_number(nv, "nv", 0)
        self.nu = self.nv if nu is None else whole_number(nu, "nu", 0)
        self.device = resolve_device(device)
        widths = dict(zip(_FIELDS, (self.nq, self.nv, self.nu, self.nv), strict=True))
        check_fits(self.device, self.num_worlds, widths)
        self._parts = {
            name: Part.rows_of(runtime.permanent(self.device, (self.num_worlds, width)))
            for name, width in widths.items()
        }
        self._contents = Contents(self._parts, {})

    @property
    def q(self) -> Tensor:
        return self._parts["q"].tensor

    @property
    def v(self) -> Tensor:
        return self._parts["v"].tensor

    @property
    def ctrl(self) -> Tensor:
        return self._parts["ctrl"].tensor

    @property
    def qdd(self) -> Tensor:
        return self._parts["qdd"].tensor

    def upload(
        self,
        q: ArrayLike | Tensor | None = None,
        v: ArrayLike | Tensor | None = None,
        ctrl: ArrayLike | Tensor | None = None,
        *,
        worlds: ArrayLike | None = None,
    ) -> None:
        """Sets the given fields of `worlds`, an index array or a mask. A single row goes to all of them."""
        runtime.check_live(self.q)
        chosen = None if worlds is None else world_indices(worlds, self.num_worlds, unique=True)
        given = {"q": q, "v": v, "ctrl": ctrl}
        values = {name: self._checked(name, value, chosen) for name, value in given.items() if value is not None}
        for name, value in values.items():
            if isinstance(value, Tensor) and any(
                runtime.overlaps(value, self._parts[other].tensor) for other in values
            ):
                values[name] = copy = runtime.scratch(self.device, value.shape)  # It is about to be overwritten.
                copy.write(value)
        cleared = list(dict.fromkeys(part for name in values for part in self._contents.cleared_by.get(name, ())))
        if not values or (chosen is not None and not len(chosen)):
            return
        indices = None if chosen is None else self._on_device(chosen)
        with self._contents.lock:
            follower = self._contents.follower() if values.keys() - {"ctrl"} else None
            following = follower.after_upload(indices) if follower else []
            commands = (
                self._upload_all(values, cleared) if indices is None else self._upload_some(values, cleared, indices)
            )
            runtime.submit(self.device, commands + following)

    def download(
        self,
        fields: str | Sequence[str] = ("q", "v"),
        *,
        worlds: ArrayLike | None = None,
        out: Sequence[NDArray[np.float32]] | None = None,
    ) -> tuple[NDArray[np.float32], ...]:
        """One float32 array for each of `fields`, with the rows of `worlds` in their order."""
        names = (fields,) if isinstance(fields, str) else tuple(fields)
        for name in names:
            if name not in _FIELDS:
                raise ValueError(f"fields must be among {_FIELDS}, got {name!r}")
        parts = [self._parts[name] for name in names]
        chosen = None if worlds is None else world_indices(worlds, self.num_worlds, unique=False)
        if out is not None:
            if len(out) != len(names):
                raise ValueError(f"out must hold one array for each of {names}, got {len(out)}")
            for array, part in zip(out, parts, strict=True):
                check_host_out(
                    array, (self.num_worlds if chosen is None else len(chosen), part.width), part.tensor.dtype
                )
        commands: list[Command] = []
        if chosen is not None:
            indices, sources = self._on_device(chosen), parts
            parts = [Part.rows_of(runtime.scratch(self.device, (len(chosen), part.width))) for part in sources]
            commands = [
                copy_rows(a, b, indices, gather=True, scatter=False) for a, b in zip(sources, parts, strict=True)
            ]
        with runtime.submit_read(self.device, commands, [part.tensor for part in parts]) as arrays:
            if out is None:
                return tuple(fresh_copy(array) for array in arrays)
            for target, array in zip(out, arrays, strict=True):
                copy_into(target, array)
            return tuple(out)

    def snapshot(self) -> Snapshot:
        """An environment's snapshot also has its random streams, counters, pending resets and latest results."""
        runtime.check_live(self.q)
        parts = {
            name: part._replace(tensor=self.device.empty(part.tensor.shape, part.tensor.dtype))
            for name, part in self._parts.items()
        }
        runtime.submit(self.device, [Copy(self._parts[name].tensor, part.tensor) for name, part in parts.items()])
        return Snapshot(self.num_worlds, parts, moment=self._contents.moments.now)

    def restore(self, snapshot: Snapshot, worlds: ArrayLike | None = None) -> None:
        """Returns `worlds`, by default all, to where they were in the snapshot."""
        if not isinstance(snapshot, Snapshot):
            raise TypeError(f"snapshot must come from WorldState.snapshot, got {type(snapshot).__name__}")
        ours, theirs = (
            _dimensions(self.num_worlds, self._parts),
            _dimensions(snapshot._num_worlds, snapshot._parts),
        )
        if ours != theirs:
            raise ValueError(f"snapshot must have the dimensions {ours}, got {theirs}")
        runtime.check_tensor(self.device, snapshot._parts["q"].tensor, "snapshot")
        pairs = [(snapshot._parts[name], part) for name, part in self._parts.items()]
        commands: list[Command]
        if worlds is None:
            commands, mask = [Copy(source.tensor, target.tensor) for source, target in pairs], None
        else:
            indices = self._on_device(chosen := world_indices(worlds, self.num_worlds, unique=False))
            commands = [copy_rows(*pair, indices, gather=True, scatter=True) for pair in pairs]
            mask = np.isin(np.arange(self.num_worlds), chosen)
        with self._contents.lock:
            follower = self._contents.follower()
            runtime.submit(self.device, commands + (follower.after_restore() if follower else []))
            self._contents.moments.go_to(snapshot._moment, mask)
            self._contents.restores += 1

    def _upload_all(self, values: dict[str, _Rows], cleared: list[Part]) -> list[Command]:
        """Writes the fields that have all their rows, and gives the commands for the rest."""
        commands: list[Command] = [Clear(part.tensor) for part in cleared]
        for name, value in values.items():
            target = self._parts[name]
            if value.shape == target.tensor.shape:
                target.tensor.write(value)
            else:
                commands.append(fill_rows(self._source(value), target, self.num_worlds))
        return commands

    def _upload_some(self, values: dict[str, _Rows], cleared: list[Part], indices: Tensor) -> list[Command]:
        pairs = [(self._source(value), self._parts[name]) for name, value in values.items()]
        commands: list[Command] = []
        if cleared:
            zero = runtime.scratch(self.device, 1, np.uint32)
            commands.append(Clear(zero))
            pairs += [(Part(zero, 1, (0, 0)), part) for part in cleared]
        return commands + [copy_rows(*pair, indices, gather=False, scatter=True) for pair in pairs]

    def _source(self, rows: _Rows) -> Part:
        """The rows on the device. A single one repeats."""
        width = rows.shape[-1]
        return Part(self._on_device(rows), width, (width if rows.nbytes > 4 * width else 0, 1))

    def _on_device(self, value: _Rows) -> Tensor:
        if isinstance(value, Tensor):
            return value
        tensor = runtime.scratch(self.device, value.shape, value.dtype)
        tensor.write(value)
        return tensor

    def _checked(self, name: str, value: ArrayLike | Tensor, chosen: NDArray[np.uint32] | None) -> _Rows:
        count, width = self.num_worlds if chosen is None else len(chosen), self._parts[name].width
        if isinstance(value, Tensor):
            runtime.check_tensor(self.device, value, name)
            runtime.storage(value).check(name, filled=True)
            if value.dtype != np.float32:
                raise TypeError(f"{name} must be float32, got {value.dtype}")
        rows = value if isinstance(value, Tensor) else as_float32(value, name)
        if rows.shape not in ((count, width), (1, width), (width,)):
            raise ValueError(f"{name} must have shape {(count, width)} or {(width,)}, got {rows.shape}")
        if count and not isinstance(rows, Tensor) and not np.isfinite(rows).all():
            row, column = np.argwhere(~np.isfinite(np.atleast_2d(rows)))[0]
            world = row if chosen is None else chosen[row]
            raise ValueError(f"{name} must be finite as float32, but is not in world {world}, coordinate {column}")
        return rows


def contents_of(state: WorldState) -> Contents:
    return state._contents


def check_fits(device: Device, num_worlds: int, widths: dict[str, int], multiple: int = 1) -> None:
    """Checks that one binding can hold each field, for a count of worlds rounded up to a `multiple`."""
    limit = runtime.largest_binding(device)
    name = max(widths, key=widths.__getitem__)
    most = limit // (4 * max(widths[name], 1)) // multiple * multiple
    if num_worlds > most:
        raise LimitError(
            f"{name} for {num_worlds} worlds exceeds the {limit} bytes that {device.info.name} can bind: "
            f"at most {most} worlds fit"
        )


def _dimensions(num_worlds: int, parts: dict[str, Part]) -> dict[str, int]:
    return {"worlds": num_worlds} | {name: part.width for name, part in parts.items()}
