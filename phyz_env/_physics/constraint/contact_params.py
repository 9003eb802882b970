"""The friction and the mass of a contact, looked up by its pair, or by its geoms and bodies where those vary."""

from collections.abc import Callable
from functools import cache
from typing import Any, TypeAlias

import numpy as np

from phyz_env._physics.collision.mixing import FRICTION_AXES, explicit_numbers, mixed_friction, standing_for, surfaces
from phyz_env._physics.collision.pairs import Pair, cone_mu, contact_invweight, friction_scales
from phyz_env._physics.constraint.impedance import most_impedance, row_mass, standard_spring
from phyz_env._physics.model import Model
from phyz_env._physics.varied import VariedModel
from phyz_env._trace.graph import Scalar
from phyz_env._trace.ops import vector, where

Pick: TypeAlias = Callable[[Any], Scalar]  # gives the contact's entry of a list that has one for each pair


class ContactParams:
    """For pairs whose parameters are all constants."""

    def __init__(self, pairs: list[Pair]) -> None:
        self._pairs = pairs

    def scales(self, pick: Pick, count: int) -> list[Scalar]:
        """Of the first `count` frictional axes."""
        return list(map(cache(pick), list(zip(*(pair.scales for pair in self._pairs), strict=True))[:count]))

    def slope(self, pick: Pick) -> Scalar:
        return pick([pair.slope for pair in self._pairs])

    def spring(self, pick: Pick) -> list[Scalar]:
        """The stiffness and the damping."""
        return [pick([pair.impedance[k] for pair in self._pairs]) for k in range(2)]

    def mass(self, pick: Pick, shares: list[int]) -> Scalar:
        """The mass of the contact's impedance, divided by its pair's entry of `shares`."""
        return pick([pair.impedance.mass / share for pair, share in zip(self._pairs, shares, strict=True)])

    def invweight(self, pick: Pick) -> Scalar:
        """That of the two bodies together."""
        return pick([pair.invweight for pair in self._pairs])


class _VariedParams(ContactParams):
    def __init__(self, pairs: list[Pair], m: VariedModel) -> None:
        super().__init__(pairs)
        self._model, self._condims = m, [float(pair.condim) for pair in pairs]
        geoms = np.array([pair.geoms for pair in pairs])
        self._weights = [part[m.geom_bodyid[geoms], 0].T for part in m.entries("body_invweight0")]
        # By axis, side and pair. An explicit pair's own coefficient stands on both sides.
        rows = m.geom_index[standing_for(m, geoms)]
        self._frictions = [part[rows][..., FRICTION_AXES].T for part in m.entries("geom_friction")]
        explicit = explicit_numbers(m, geoms)
        for part, own in zip(self._frictions, m.entries("pair_friction"), strict=True):
            part[..., explicit >= 0] = own[explicit[explicit >= 0]].T[:, None]
        self._friction_varies = (self._frictions[1] >= 0).any()
        self._geoms, self._explicit = geoms, explicit >= 0

    def spring(self, pick: Pick) -> list[Scalar]:
        m, pick = self._model, _remembering(pick)
        if "geom_solref" not in m.cells:
            return super().spring(pick)
        # By column, side and pair.
        constants, cells = (part[standing_for(m, self._geoms)].T for part in m.entries("geom_solref"))
        solref = [
            sum(m.choose(*side, pick) for side in zip(*both, strict=True)) * 0.5
            for both in zip(constants, cells, strict=True)
        ]
        own = standard_spring(m, solref, pick(most_impedance(surfaces(m.nominal, self._geoms).solimp.T).tolist()))
        return list(where(pick((self._explicit * 1.0).tolist()) > 0.0, vector(super().spring(pick)), vector(own)))

    def scales(self, pick: Pick, count: int) -> list[Scalar]:
        if not (self._friction_varies and count):
            return super().scales(pick, count)
        pick = _remembering(pick)
        return friction_scales(self._model, pick(self._condims), [self._friction(pick, axis) for axis in range(count)])

    def slope(self, pick: Pick) -> Scalar:
        return (
            cone_mu(self._model, self._friction(_remembering(pick), 0))
            if self._friction_varies
            else super().slope(pick)
        )

    def mass(self, pick: Pick, shares: list[int]) -> Scalar:
        m, pick = self._model, _remembering(pick)
        inverse_mass = contact_invweight(m, pick(self._condims), self._friction(pick, 0), self.invweight(pick))
        return row_mass(inverse_mass) * pick([1.0 / share for share in shares])

    def invweight(self, pick: Pick) -> Scalar:
        return sum(self._model.choose(constants, cells, pick) for constants, cells in zip(*self._weights, strict=True))

    def _friction(self, pick: Pick, axis: int) -> Scalar:
        m, (constants, cells) = self._model, (part[axis] for part in self._frictions)
        if (cells < 0).all():
            return pick(mixed_friction(m, *constants).tolist())
        return mixed_friction(m, *(m.choose(*side, pick) for side in zip(constants, cells, strict=True)))


def _remembering(pick: Pick) -> Pick:
    """Equal lists share one stretch of the model's table. Whole numbers are not equal to floats here."""
    known = cache(lambda _, values: pick(values))
    return lambda values: known(isinstance(values[0], float), tuple(values))


def contact_params(m: Model, pairs: list[Pair]) -> ContactParams:
    varied = pairs and any(
        name in m.cells for name in ("geom_friction", "pair_friction", "body_invweight0", "geom_solref")
    )
    return _VariedParams(pairs, m) if varied and isinstance(m, VariedModel) else ContactParams(pairs)
