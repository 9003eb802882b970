"""A model of which each world holds some entries itself. The physics reads those as symbols, and folds the rest."""

import copy
from collections.abc import Callable, Iterator, Mapping
from contextvars import Context
from typing import Any

import numpy as np
from numpy.typing import NDArray

from phyz_env._physics.model import Model
from phyz_env._physics.set_const import DERIVING_FIELDS, INERTIAL_FIELDS, at_rest, derived_constants
from phyz_env._physics.smooth.tree import Skeleton
from phyz_env._physics.team.geom_quads import GEOM_SHIFTS, geom_quads, varied_geoms
from phyz_env._trace.graph import Node, Scalar, Trace, Vector, active_trace
from phyz_env._trace.ops import vector, where
from phyz_env._trace.variables import variable

DERIVED = "derived"


class VariedModel(Model):
    """Each entry in `masks`, and each constant that follows from one, has a cell, which `read` gives the value of.

    Cells are numbered from 0, in the order of `sizes`. `cells` has a field's numbers in its shape, -1 for a constant.
    """

    def __init__(
        self, nominal: Model, masks: Mapping[str, NDArray[np.bool_]], read: Callable[[Scalar], Scalar]
    ) -> None:
        fields = vars(self)
        fields.update(vars(nominal), _nominal=nominal, _constants={}, _latest={}, _overrides={}, cells={}, sizes={})
        if "body_ipos" in masks:  # MuJoCo refuses to move the centre of a body that it compiled as simple.
            moved = masks["body_ipos"].sum(axis=1) > 0
            fields["body_simple"] = np.where(moved, 0, nominal.body_simple)
            fields["dof_simplenum"] = np.where(moved[nominal.dof_bodyid], 0, nominal.dof_simplenum)
        for name, mask in masks.items():
            self._add(name, name, fields[name], mask)
        fields["_derivations"] = []
        if any(name in masks for name in DERIVING_FIELDS):
            self._add_derived(masks)
        fields["_read"] = read

    @property
    def nominal(self) -> Model:
        return self._nominal

    def __getattr__(self, name: str) -> Any:
        if name not in vars(self).get("cells", ()):
            return super().__getattr__(name)
        if name in self._overrides:
            return self._overrides[name].copy()
        trace = active_trace()
        block = trace.block if trace else None
        if block is None or self._latest.get(name, (None,))[0] is not block:
            values, cells = self._constants[name].copy(), self.cells[name]
            values[cells >= 0] = [self._read(cell) for cell in cells[cells >= 0].tolist()]
            values.flags.writeable = False
            self._latest[name] = block, values
        return self._latest[name][1]

    def override(self, fields: Mapping[str, Vector]) -> None:
        """Has the fields read as these arrays, whatever their cells hold, until the next call."""
        vars(self).update(_overrides=fields, _latest={})

    def reading(self, read: Callable[[Scalar], Scalar]) -> "VariedModel":
        """A copy for another kernel, which has its own way to the cells."""
        other = copy.copy(self)
        vars(other).update(_read=read, _latest={})
        return other

    def entries(self, name: str) -> tuple[NDArray[Any], NDArray[np.intp]]:
        """A field's constants and its cells."""
        if name in self.cells:
            return self._constants[name], self.cells[name]
        values = getattr(self, name)
        return values, np.full(values.shape, -1)

    def choose(self, constants: NDArray[Any], cells: NDArray[np.intp], pick: Callable[[list[Any]], Scalar]) -> Scalar:
        """One of many entries, where `pick` looks up a list of numbers at run time. It costs one load."""
        varied = cells >= 0
        if not varied.any():
            return pick(constants.tolist())
        value = self._read(pick(list(np.where(varied, cells, cells.max()).astype(np.uint32))))
        if varied.all():
            return value
        constant = pick(np.where(varied, constants[~varied][0], constants).tolist())
        return where(pick(varied.astype(float).tolist()) > 0.0, value, constant)

    def derive(self) -> Iterator[tuple[int, Scalar]]:
        """The cells of the derived constants, each with what it must hold."""
        for name, values in self._derived().items():
            cells = self.cells[name]
            yield from zip(cells[cells >= 0].tolist(), values[cells >= 0], strict=True)

    def _add(self, name: str, group: str, constants: NDArray[Any], mask: NDArray[np.bool_]) -> None:
        cells = self.cells[name] = np.full(mask.shape, -1)
        cells[mask] = sum(self.sizes.values()) + np.arange(mask.sum())
        self.sizes[group] = self.sizes.get(group, 0) + int(mask.sum())
        self._constants[name] = np.where(mask, 0.0, constants).astype(float).astype(object)
        vars(self).pop(name, None)

    def _derived(self) -> dict[str, Vector]:
        return {name: values for derivation in self._derivations for name, values in derivation().items()}

    def _add_derived(self, masks: Mapping[str, NDArray[np.bool_]]) -> None:
        """A trial trace shows which of the constants depend on a cell."""
        in_file = np.concatenate([getattr(self.nominal, name)[mask] for name, mask in masks.items()]).tolist()
        vars(self).update(_read=in_file.__getitem__)
        rest = Context().run(at_rest, self)
        moving = [body for body in rest.skeleton.shifted if self.body_weldid[body]]
        if moving or rest.skeleton.shifted_links or any(name in masks for name in INERTIAL_FIELDS):
            self._derivations.append(lambda: derived_constants(rest))
        if geoms := varied_geoms(rest.skeleton):
            unshifted = Skeleton(self.nominal)
            before = vector(geom_quads(unshifted, geom) for geom in geoms)
            self._derivations.append(
                lambda: {GEOM_SHIFTS: vector(geom_quads(rest.skeleton, k) for k in geoms) - before}
            )
        found: dict[str, Vector] = {}
        vars(self).update(_read=variable("trial", length=1).load)
        trial = Trace()
        with trial.recording():
            trial.stage(lambda: found.update(self._derived()))
        for name, values in found.items():
            mask = np.array([isinstance(x, Node) or name == GEOM_SHIFTS for x in values.flat], bool)
            self._add(name, DERIVED, values, mask.reshape(values.shape))
        vars(self).update(_latest={})
