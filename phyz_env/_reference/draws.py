"""The draws of the keyword `vary`, made in an `MjModel`."""

from typing import Any

import mujoco
import numpy as np

from phyz_env._physics.links import first_hulls
from phyz_env._physics.model import Model
from phyz_env._program.randomisation.variation import OFFSET, RANGE, SCALE, Variation
from phyz_env._program.seeding import draw_stream, set_stream, stream_of


class ModelDraws:
    def __init__(self, compiled: Any, nominal: Model, variation: Variation) -> None:
        self._compiled, self._nominal, self._draws = compiled, nominal, variation.draws
        self._generator = np.random.default_rng(0)
        if "body_ipos" in (masks := variation.masks(nominal)):  # MuJoCo takes these bodies' centres to be fixed.
            moved = masks["body_ipos"].sum(axis=1) > 0
            compiled.body_simple[moved] = compiled.body_sameframe[moved] = 0
            compiled.dof_simplenum[moved[compiled.dof_bodyid]] = 0

    def seed(self, tasks: np.random.Generator) -> None:
        set_stream(self._generator, draw_stream(stream_of(tasks)))

    def draw(self) -> None:
        targets = [target for draw in self._draws for target in draw.targets]
        fields = {name: self._read(name) for name in {target.field for target in targets}}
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
        for name, values in fields.items():
            self._field(name)[:] = values[self._nominal.geom_index] if name == "geom_friction" else values
        if fields:
            mujoco.mj_setConst(self._compiled, mujoco.MjData(self._compiled))

    def _field(self, name: str) -> Any:
        return getattr(self._compiled.opt if name == "gravity" else self._compiled, name)

    def _read(self, name: str) -> Any:
        return np.array(self._field(name)[first_hulls(self._compiled) if name == "geom_friction" else ...])
