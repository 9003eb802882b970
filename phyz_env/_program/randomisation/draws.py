"""The stage of the kernel that draws a world's varied values at a reset, and keeps what derives from them current."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from phyz_env._physics.model import Model
from phyz_env._physics.set_const import DERIVING_FIELDS
from phyz_env._physics.varied import DERIVED, VariedModel
from phyz_env._program.buffers import STATE, Fields
from phyz_env._program.randomisation.validity import assigned_faults
from phyz_env._program.randomisation.variation import OFFSET, RANGE, SCALE, Draw, Target, Variation, label
from phyz_env._program.suspects import Suspect
from phyz_env._trace.graph import F32, U32, Node, Scalar, Vector
from phyz_env._trace.ops import clip, from_bits, power, same, to_bits, where
from phyz_env._trace.variables import Place, call, lookup, loop, steady, when

VARIED = "varied "  # begins the name of a field of the state that holds cells of the model
DRAW_STREAM, DRAW_BOUNDS, STALE = "draw stream", "draw bounds", "stale constants"
RECOMPUTED = (VARIED + DERIVED, STALE)

_STREAM = [Place(f"stream_{part}.{word}", U32) for part in ("state", "increment") for word in "xyzw"]


class Draws:
    """Adds its own to the state's `fields`. `model` is the one that the physics and the task must read."""

    def __init__(self, nominal: Model, variation: Variation, fields: Fields) -> None:
        self._draws, self._fields, self.first_row = variation.draws, fields, fields.rows
        self.model, self._names = nominal, [name for name, _ in variation.entries]
        self._stored: set[int] = set()  # the cells that `assign` has stored to
        self.assigned: dict[str, list[int]] = {}  # by field, the entries that the task's `reset` changes
        if variation.entries:
            self.model = self._varied = VariedModel(nominal, variation.masks(nominal), self._read)
            for name, size in self._varied.sizes.items():
                fields.add(VARIED + name, size)
            if self._varied.sizes.get(DERIVED):
                fields.add(STALE)
        if self._draws:
            fields.add(DRAW_STREAM, len(_STREAM))
            fields.add(DRAW_BOUNDS, len(self._draws), 2)

    def vary_model(self, resetting: Scalar) -> None:
        if self._draws:
            when(resetting, self._draw_all)
        if STALE in self._fields:
            when(STATE.load(self._fields[STALE].row) > 0, self._derive)

    def begin_assigning(self) -> dict[str, Vector]:
        """The varied fields, for `reset` to change in place."""
        fields = {name: self._load(name) for name in self._names}
        self._given = {name: values.copy() for name, values in fields.items()}
        return fields

    def show(self, fields: dict[str, Vector]) -> None:
        """Has the model read as these fields, and with none as its cells again."""
        if self._names:
            self._varied.override(fields)

    def assign(self, fields: dict[str, Vector]) -> None:
        """Stores the entries that have changed, now or at an earlier call."""
        for name, values in fields.items():
            for entry, (old, new) in enumerate(zip(self._given[name].flat, values.flat, strict=True)):
                cell = int(self._varied.cells[name].flat[entry])
                if cell >= 0 and (cell in self._stored or not same(old, new)):
                    self._stored.add(cell)
                    STATE.store(to_bits(new), self.first_row + cell)

    def end_assigning(self, fields: dict[str, Vector]) -> None:
        for name, values in fields.items():
            for entry, (old, new) in enumerate(zip(self._given[name].flat, values.flat, strict=True)):
                if not same(old, new):
                    if self._varied.cells[name].flat[entry] < 0:
                        raise ValueError(
                            f"it changes {label(self.model.nominal, name, entry)}, which vary does not cover"
                        )
                    self.assigned.setdefault(name, []).append(entry)
        self.assign(fields)
        if STALE in self._fields and not self.assigned.keys().isdisjoint(DERIVING_FIELDS):
            STATE.store(1, self._fields[STALE].row)

    def faults(self) -> Iterator[tuple[Suspect, Scalar]]:
        """What could be wrong with the values that `reset` assigns, and whether it is in this world."""
        for name, entries in self.assigned.items():
            yield from assigned_faults(self.model.nominal, name, entries, self._load(name))

    def _load(self, name: str) -> Vector:
        constants, cells = self._varied.entries(name)
        values = constants.copy()
        values[cells >= 0] = [from_bits(STATE.load(self.first_row + k)) for k in cells[cells >= 0].tolist()]
        return values

    def _read(self, cell: Scalar) -> Scalar:
        if isinstance(cell, Node):
            return from_bits(STATE.load(cell + self.first_row))
        return steady(f"bitcast<f32>(state[at({int(cell) + self.first_row}u)])")

    def _derive(self) -> None:
        for cell, value in self._varied.derive():
            STATE.store(to_bits(value), self.first_row + cell)
        STATE.store(0, self._fields[STALE].row)

    def _draw_all(self) -> None:
        """The task's stream is set aside meanwhile."""
        first, tasks = self._fields[DRAW_STREAM].row, [place.load() for place in _STREAM]
        for k, place in enumerate(_STREAM):
            place.store(STATE.load(first + k))
        self._restore_nominal()
        for k, draw in enumerate(self._draws):
            low, high = (from_bits(STATE.load(self._fields[DRAW_BOUNDS].row + 2 * k + end)) for end in range(2))
            loop(0, len(draw.targets), partial(self._change, draw, low, high), [0.0, 1.0])
        for k, (place, word) in enumerate(zip(_STREAM, tasks, strict=True)):
            STATE.store(place.load(), first + k)
            place.store(word)
        if STALE in self._fields and any(t.field in DERIVING_FIELDS for draw in self._draws for t in draw.targets):
            STATE.store(1, self._fields[STALE].row)

    def _restore_nominal(self) -> None:
        targets = {self._row(target): target for draw in self._draws for target in draw.targets}
        words = [to_bits(getattr(self.model.nominal, name).flat[entry]) for name, entry, *_ in targets.values()]
        loop(0, len(words), lambda k, _: STATE.store(lookup(words, k), lookup(list(targets), k)))

    def _change(self, draw: Draw, low: Scalar, high: Scalar, k: Scalar, carried: Vector) -> list[Scalar]:
        """Changes target k. It carries on its group's random number, and the factor by which it grew."""

        def sample() -> list[Scalar]:
            share = call("random_uniform", F32)
            return [clip(low * power(high / low, share) if draw.log else low + (high - low) * share, low, high)]

        targets = draw.targets
        opens_group = lookup([float(at == 0) for group in draw.groups for at in range(len(group))], k) > 0.0
        number = when(opens_group, sample, carried[:1])[0]
        row = lookup([self._row(target) for target in targets], k)
        old, signed = from_bits(STATE.load(row)), number * lookup([target.sign for target in targets], k)
        new = {SCALE: old * number, OFFSET: old + signed, RANGE: signed}[draw.operation]
        follows = lookup([float(target.follows) for target in targets], k) > 0.0
        STATE.store(to_bits(where(follows, old * carried[1], new)), row)
        return [number, where(follows, carried[1], new / old)]

    def _row(self, target: Target) -> np.uint32:
        return np.uint32(self.first_row + self._varied.cells[target.field].flat[target.entry])
