"""What a contact's pair makes of it: its axes, its weights and its reference acceleration."""

from functools import partial
from itertools import islice
from typing import Any

import numpy as np

from phyz_env._physics.collision.leverage import FLOAT32_LEVERAGE, FLOAT64_LEVERAGE
from phyz_env._physics.collision.pairs import Contact, Pair, contact_invweight
from phyz_env._physics.constraint.cones import Cone, Pyramid
from phyz_env._physics.constraint.contact_params import contact_params
from phyz_env._physics.constraint.impedance import Impedance, row_mass
from phyz_env._physics.model import ELLIPTIC, Model
from phyz_env._physics.spatial import cross, join
from phyz_env._trace.graph import Scalar, Vector
from phyz_env._trace.ops import equal, minimum, vector, where, zeros
from phyz_env._trace.variables import lookup

_APART = -1e6  # As a reference acceleration, this keeps a contact from ever seeming to push.


class ContactLaw:
    """For some pairs, which are numbered from `first_pair` in the contacts' keys.

    A contact has as many axes as the largest condim: the normal, both tangents, and then the same three for turning.
    Each but the first is scaled by its friction.
    """

    def __init__(self, m: Model, pairs: list[Pair], key_bits: int, first_pair: int = 0, *, wide: bool = False) -> None:
        self.pairs, self._key_bits, self._first_pair = pairs, key_bits, first_pair
        width = max((pair.condim for pair in pairs), default=1)
        self.cone = Cone(width) if width > 1 and m.cone == ELLIPTIC else Pyramid(width)
        self._params = contact_params(m, pairs)
        self.adheres, self._has_gaps = any(pair.adhesion for pair in pairs), any(pair.gap for pair in pairs)
        leverage, is_levered = FLOAT64_LEVERAGE if wide else FLOAT32_LEVERAGE, any(pair.rim_invweight for pair in pairs)
        self._most_masses = [_most_mass(m, pair, leverage) for pair in pairs] if is_levered else []

    def of_pair(self, contact: Contact, values: Any) -> Scalar:
        """The entry of `values`, which has one for each of `pairs`, that belongs to a contact."""
        return lookup(values, contact.key >> self._key_bits, self._first_pair)

    def scales(self, contact: Contact) -> list[Scalar]:
        scales = self._params.scales(partial(self.of_pair, contact), self.cone.width - 1)
        return [where(self._pulls_across_gap(contact), 0.0, scale) for scale in scales]

    def adhesion(self, contact: Contact) -> Scalar:
        return self.of_pair(contact, [pair.adhesion for pair in self.pairs])

    def row(self, contact: Contact, velocity: Vector) -> tuple[list[Scalar], Vector]:
        """The weights and the reference acceleration. In a gap, a contact has no weight unless it adheres."""
        depth, adhesion = contact.depth - self._gap(contact), self.adhesion(contact)
        weight, aref = self._impedance(contact).row(depth, velocity, abs(depth) if self._has_gaps else None)
        weights = self._weights(contact, weight)
        if self.adheres:  # So that at the same depth, it pushes by as much more as the attraction takes away.
            aref[0] += adhesion / self.cone.stiffness(vector(weights), join(vector([-1.0]), zeros(len(aref) - 1)))[0, 0]
        idle = self._in_gap(contact) & equal(adhesion, 0.0)
        weights = [x if k and isinstance(self.cone, Cone) else where(idle, 0.0, x) for k, x in enumerate(weights)]
        return weights, vector(where(idle, join(vector([_APART]), zeros(len(aref) - 1)), aref))

    def _gap(self, contact: Contact) -> Scalar:
        return self.of_pair(contact, [pair.gap for pair in self.pairs])

    def _in_gap(self, contact: Contact) -> Scalar:
        return contact.depth <= self._gap(contact) if self._has_gaps else np.False_

    def _pulls_across_gap(self, contact: Contact) -> Scalar:
        """Such a contact has no friction."""
        return self._in_gap(contact) if self.adheres else np.False_

    def _impedance(self, contact: Contact) -> Impedance:
        """Without friction a pyramid's four sliding edges coincide, so they share the one row's weight."""
        pick, edges = partial(self.of_pair, contact), min(self.cone.count, 4) if isinstance(self.cone, Pyramid) else 1
        _, _, *arcs, _ = zip(*(pair.impedance for pair in self.pairs), strict=True)
        mass = self._params.mass(pick, [edges if pair.condim == 1 else 1 for pair in self.pairs])
        if self.adheres:
            mass = where(self._pulls_across_gap(contact), row_mass(self._params.invweight(pick)) / edges, mass)
        if self._most_masses:
            mass = minimum(mass, pick(self._most_masses))
        return Impedance._make([*self._params.spring(pick), *map(pick, arcs), mass])

    def _weights(self, contact: Contact, weight: Scalar) -> list[Scalar]:
        if isinstance(self.cone, Cone):
            return [weight, self._params.slope(partial(self.of_pair, contact))]
        shares = (self.of_pair(contact, [float(p.condim >= least) for p in self.pairs]) for least in (4, 6))
        turning = (where(self._pulls_across_gap(contact), 0.0, weight * share) for share in shares)
        return [weight, *islice(turning, self.cone.weight_count - 1)]


def _most_mass(m: Model, pair: Pair, leverage: float) -> float:
    sliding = pair.slope * m.impratio**0.5
    return float(row_mass(contact_invweight(m, pair.condim, sliding, pair.rim_invweight / leverage)))


def contact_axes(normal: Vector, tangent: Vector, scales: Any) -> Vector:
    axes = [normal]
    for k, scale in enumerate(scales):
        axis = (normal if k == 2 else tangent) * scale
        axes.append(cross(normal, axis) if k in (1, 4) else axis)
    return vector(axes)


def contact_wrench(amounts: Vector, axes: Vector) -> tuple[Vector, Vector]:
    """The torque and the force that these amounts along a contact's axes come to."""
    return zeros(3) + amounts[3:] @ axes[3:], amounts[:3] @ axes[:3]
