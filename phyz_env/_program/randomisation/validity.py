"""Which values a world's varied fields may take, and whether a reset could draw any others."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from phyz_env._physics.model import FREE, Model
from phyz_env._physics.precision import FRICTION_FIELDS, LeastFriction
from phyz_env._program.randomisation.variation import OFFSET, SCALE, Draw, Variation, label
from phyz_env._program.suspects import Suspect
from phyz_env._trace.graph import Scalar, Vector
from phyz_env._trace.ops import all_of, to_bits

Numbers: TypeAlias = NDArray[np.float64]

LARGEST = 1e10
_LEAST_MASS = 1e-15  # and inertia: MuJoCo's own floor
_ROUNDING = 1e-6  # What a world holds is float32, and may be written back.
_LEAST_LENGTH = 1e-6  # of a size, and of the numbers of a solref
_SIGNED = ("ipos", "gainprm", "biasprm", "gravity", "qpos0", "gear", "forcerange", "_pos", "_quat", "_dir")  # endings
_SPARE = "spare inertia"  # by how much a body's two smaller moments exceed its largest
_FINITE = f"must be finite, and at most {LARGEST:g} in magnitude"


class Rule(NamedTuple):
    entry: int  # of a field, counted as if that were flat
    is_broken: Any
    text: str


def rules(m: Model, name: str, entries: Sequence[int], values: Any) -> Iterator[Rule]:
    """Those that bear on some entries of a field, if they are finite.

    `values` is the flat field. Each entry is a number, a symbol, or an array with a number for each world.
    """
    floor, width = _floor(m, name), getattr(m, name)[0].size
    for k in (k for k in entries if floor[k] > -np.inf):
        yield Rule(k, values[k] < float(floor[k]) * (1 - _ROUNDING), f"must be at least {floor[k]:g}")
    for first in sorted({k - k % width for k in entries}):
        row = list(values[first : first + width])
        for k in range(3) if name == "body_inertia" else ():
            broken = row[k] - row[k - 1] - row[k - 2] > _ROUNDING * row[k]
            yield Rule(first + k, broken, "must not exceed the sum of the body's other two moments")
        for k, sign in enumerate((-1.0, 1.0)) if name == "actuator_forcerange" else ():
            yield Rule(first + k, sign * row[k] < 0.0, "the range must include 0")
        if name.endswith(("_quat", "_dir")):
            yield Rule(first, all_of(abs(x) <= 0.0 for x in row), "its row must not be all 0")
    if name in ("dof_damping", "dof_armature"):  # The dynamics take these along the body's axes.
        for dof in m.jnt_dofadr[m.jnt_type == FREE].tolist():
            for k in (dof + 1, dof + 2) if {dof, dof + 1, dof + 2} & set(entries) else ():
                uneven = abs(values[k] - values[dof]) > 0.0
                yield Rule(k, uneven, "must be the same along a free joint's three translations")


def assigned_faults(m: Model, name: str, entries: Sequence[int], values: Vector) -> Iterator[tuple[Suspect, Scalar]]:
    """What could be wrong with the entries of a field that a task's `reset` assigns, and whether it is."""
    flat = values.ravel()
    finite = (Rule(k, to_bits(flat[k]) & np.uint32(0x7FFFFFFF) > to_bits(LARGEST), _FINITE) for k in entries)
    for rule in (*finite, *rules(m, name, entries, flat)):
        text = rule.text if rule.text.startswith(("the", "its")) else f"it {rule.text}"
        yield Suspect(f"the assigned {label(m, name, rule.entry)}", (), f"is not valid ({text})"), rule.is_broken


class Validity:
    """Building one checks the bounds that the worlds start with. `least_friction` is what those allow."""

    def __init__(self, m: Model, variation: Variation) -> None:
        self.model, self.variation, self._draws, self._masks = m, variation, variation.draws, variation.masks(m)
        self._floors = {name: _floor(m, name) for name in self._masks}
        self._check_effect()
        self.least_friction = self.check_bounds(np.reshape([draw.bounds for draw in self._draws], (1, -1, 2)))

    def check_values(self, name: str, values: Numbers, worlds: NDArray[np.intp]) -> None:
        """`values` has the whole field for each of `worlds`."""
        m, rows = self.model, values.reshape(len(values), -1)
        nominal = getattr(m, name).ravel()

        def refuse(wrong: Any, rule: str) -> None:
            for row, entry in np.argwhere(wrong)[:1]:
                found = f"is {rows[row, entry]:g} in world {worlds[row]}"
                raise ValueError(f"{label(m, name, entry)} {found}, but {rule.format(nominal[entry])}")

        refuse(~(abs(rows) <= LARGEST), _FINITE)
        varied = self._masks[name].ravel()
        refuse(~varied & ~np.isclose(rows, nominal, _ROUNDING, 0), "vary does not cover it, so it must stay {0:g}")
        for rule in rules(m, name, np.flatnonzero(varied).tolist(), rows.T):
            for row in np.flatnonzero(rule.is_broken)[:1]:
                found = f"is {rows[row, rule.entry]:g} in world {worlds[row]}"
                raise ValueError(f"{label(m, name, rule.entry)} {found}, but {rule.text}")

    def check_bounds(self, bounds: Numbers) -> LeastFriction:
        """`bounds` has (low, high) for each world and draw. Every entry's extremes are followed through the draws."""
        for draw, (low, high) in zip(self._draws, bounds.transpose(1, 2, 0), strict=True):
            wrong = ~((low <= high) & (low >= -LARGEST) & (high <= LARGEST)) | (draw.log & (low < 1 / LARGEST))
            for k in np.flatnonzero(wrong)[:1]:
                rule = f"{'0 < ' * draw.log}low <= high, within {LARGEST:g}"
                raise ValueError(f"{draw.attribute} must have {rule}; got ({low[k]:g}, {high[k]:g})")
        distinct = np.unique(bounds, axis=0)
        spans: dict[tuple[str, int], Numbers] = {}
        for draw, span in zip(self._draws, distinct.transpose(1, 2, 0), strict=True):
            self._follow(draw, span, spans)
        least = {name: getattr(self.model, name).copy() for name in FRICTION_FIELDS if name in self._masks}
        for (name, entry), (low, _) in spans.items():
            if name in least:
                least[name].flat[entry] = min(low.min(), self._nominal(name, entry))
        return least

    def _check_effect(self) -> None:
        moved: set[tuple[str, int]] = set()
        for draw in self._draws:
            keys = {target[:2] for target in draw.targets}
            if draw.operation == SCALE and not keys & moved and not any(self._nominal(*key) for key in keys):
                raise ValueError(f"a scale would have no effect on {draw.key}, which is 0: give a range or an offset")
            moved |= keys

    def _follow(self, draw: Draw, span: Numbers, spans: dict[tuple[str, int], Numbers]) -> None:
        def change(name: str, entry: int, operation: str, by: Numbers) -> tuple[Numbers, Numbers]:
            old = spans.get((name, entry), np.full_like(span, self._nominal(name, entry)))
            new = _product(old, by) if operation == SCALE else old + by if operation == OFFSET else by
            spans[name, entry] = new
            return old, new

        def refuse(wrong: Any, outcome: str) -> None:
            for low, high in span.T[wrong][:1]:
                raise ValueError(f"{draw.attribute} ({low:g}, {high:g}) could {outcome}")

        leader: Sequence[Numbers] = ()
        for name, entry, sign, follows in draw.targets:
            operation, by = draw.operation, span if sign > 0 or draw.operation == SCALE else -span[::-1]
            if follows:
                operation, by = SCALE, _product(leader[1], 1 / leader[0][::-1])
            _, (low, high) = both = change(name, entry, operation, by)
            leader = leader if follows else both
            what, floor = label(self.model, name, entry), self._floors[name][entry]
            refuse(low < floor * (1 - _ROUNDING), f"take {what} to {low.min():g}, but it must be at least {floor:g}")
            refuse(np.maximum(-low, high) > LARGEST, f"take {what} beyond {LARGEST:g}")
            if draw.key in ("actuator_kp", "actuator_kd"):
                refuse((low if sign > 0 else -high) < 0, f"make the gain negative, in {what}")
            if draw.key == "actuator_forcerange":
                refuse((low if sign > 0 else -high) < 0, f"take 0 out of the range, in {what}")
            if name == "body_inertia" and entry % 3 == 2:  # Each operation changes this as it does a moment.
                spare = change(_SPARE, entry // 3, operation, by)[1][0]
                refuse(spare < -_ROUNDING * high, f"break the triangle inequality, in {what}")

    def _nominal(self, name: str, entry: int) -> float:
        if name == _SPARE:
            moments = self.model.body_inertia[entry]
            return max(float(moments.sum() - 2 * moments.max()), 0.0)
        return float(getattr(self.model, name).flat[entry])


def _floor(m: Model, name: str) -> Numbers:
    floor = np.full(getattr(m, name).shape, -np.inf if name.endswith(_SIGNED) else 0.0)
    if name in ("body_mass", "body_inertia"):
        floor[getattr(m, name) > 0] = _LEAST_MASS
    if name in ("geom_size", "geom_solref"):
        floor[getattr(m, name) > 0] = _LEAST_LENGTH
    return floor.ravel()


def _product(a: Numbers, b: Numbers) -> Numbers:
    """Of two intervals, each with its two ends along the first axis."""
    corners = (a[:, None] * b).reshape(4, -1)
    return np.array([corners.min(axis=0), corners.max(axis=0)])
