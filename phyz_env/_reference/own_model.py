"""The fields that the keyword `vary` names, drawn and assigned in an `MjModel`."""

from collections.abc import Mapping
from typing import Any

import mujoco
import numpy as np

from phyz_env._physics.collision.bounds import bounding_radius
from phyz_env._physics.links import first_hulls
from phyz_env._physics.model import Model
from phyz_env._physics.set_const import PLACING_FIELDS
from phyz_env._program.randomisation.validity import assigned_faults
from phyz_env._program.randomisation.variation import OFFSET, RANGE, SCALE, Variation, label
from phyz_env._program.seeding import draw_stream, set_stream, stream_of
from phyz_env._program.suspects import Suspect


class OwnModel:
    """A field with a value that is not valid is kept from MuJoCo, which might raise an error or never return."""

    def __init__(self, compiled: Any, nominal: Model, variation: Variation) -> None:
        self._compiled, self._nominal, self._draws = compiled, nominal, variation.draws
        self._generator, self.masks = np.random.default_rng(0), variation.masks(nominal)
        self._withheld: dict[str, tuple[Any, Suspect]] = {}  # by field: its values, and what is wrong with them
        self._given_quats = compiled.body_quat.copy()
        # MuJoCo's compiler took these shortcuts for the file's own places.
        if "body_ipos" in self.masks:
            moved = self.masks["body_ipos"].sum(axis=1) > 0
            compiled.body_simple[moved] = compiled.body_sameframe[moved] = 0
            compiled.dof_simplenum[moved[compiled.dof_bodyid]] = 0
        if self.masks.keys() & {"body_ipos", "site_pos", *PLACING_FIELDS}:
            compiled.geom_sameframe[:] = compiled.site_sameframe[:] = 0
            compiled.opt.disableflags |= int(mujoco.mjtDisableBit.mjDSBL_MIDPHASE)

    def seed(self, tasks: np.random.Generator) -> None:
        set_stream(self._generator, draw_stream(stream_of(tasks)))

    def draw(self) -> None:
        targets = [target for draw in self._draws for target in draw.targets]
        fields = {name: self.read(name) for name in {target.field for target in targets}}
        for name, entry, *_ in targets:
            fields[name].flat[entry] = getattr(self._nominal, name).flat[entry]
        for draw in self._draws:
            low, high = draw.bounds
            for group in draw.groups:
                share, growth = self._generator.random(), 1.0
                number = low * (high / low) ** share if draw.log else low + (high - low) * share
                for name, entry, sign, follows in group:
                    old = fields[name].flat[entry]
                    new = {SCALE: old * number, OFFSET: old + sign * number, RANGE: sign * number}[draw.operation]
                    fields[name].flat[entry] = old * growth if follows else new
                    growth = new / old if old and not follows else growth
        self.write(fields)

    def write(self, fields: Mapping[str, Any]) -> None:
        m, changed = self._compiled, [name for name in fields if not np.array_equal(fields[name], self.read(name))]
        for name in changed:
            values = fields[name]
            for entry in np.flatnonzero((values != self.read(name)) & ~self.masks[name])[:1].tolist():
                raise ValueError(f"reset changes {label(self._nominal, name, entry)}, which vary does not cover")
            entries = np.flatnonzero((values != getattr(self._nominal, name)) & self.masks[name]).tolist()
            with np.errstate(all="ignore"):
                faults = [fault for fault, holds in assigned_faults(self._nominal, name, entries, values) if holds]
            if faults:
                self._withheld[name] = values.copy(), faults[0]
                continue
            self._withheld.pop(name, None)
            self._field(name)[:] = values[self._nominal.geom_index] if name == "geom_friction" else values
        if "body_quat" in changed and "body_quat" not in self._withheld:
            # MuJoCo would turn a body's joints by the quaternion before it normalises that.
            self._given_quats = m.body_quat.copy()
            m.body_quat[:] = _units(m.body_quat)
        for geom in np.flatnonzero(self.masks["geom_size"].any(axis=1)).tolist() if "geom_size" in changed else ():
            m.geom_rbound[geom] = m.geom_aabb[geom, 3:] = bounding_radius(m, geom)
        if changed:
            mujoco.mj_setConst(m, mujoco.MjData(m))

    def fault(self) -> Suspect | None:
        return next((self._withheld[name][1] for name in self.masks if name in self._withheld), None)

    def _field(self, name: str) -> Any:
        return getattr(self._compiled.opt if name == "gravity" else self._compiled, name)

    def read(self, name: str) -> Any:
        if name in self._withheld:
            return self._withheld[name][0].copy()
        if name == "body_quat" and np.array_equal(_units(self._given_quats), self._compiled.body_quat):
            return self._given_quats.copy()
        return np.array(self._field(name)[first_hulls(self._compiled) if name == "geom_friction" else ...])


def _units(quaternions: Any) -> Any:
    units = quaternions.copy()
    for quaternion in units:
        mujoco.mju_normalize4(quaternion)
    return units
