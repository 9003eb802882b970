"""What a contact's pair makes of it: its axes, its weights and its reference acceleration."""

from functools import partial
from typing import Any

from phyz_env._physics.collision.pairs import Contact, Pair
from phyz_env._physics.constraint.cones import Cone, Pyramid
from phyz_env._physics.constraint.contact_params import contact_params
from phyz_env._physics.constraint.impedance import Impedance
from phyz_env._physics.model import ELLIPTIC, Model
from phyz_env._physics.spatial import cross
from phyz_env._trace.graph import Scalar, Vector
from phyz_env._trace.ops import vector, zeros
from phyz_env._trace.variables import lookup


class ContactLaw:
    """For some pairs, which are numbered from `first_pair` in the contacts' keys.

    A contact has as many axes as the largest condim: the normal, both tangents, and then the same three for turning.
    Each but the first is scaled by its friction.
    """

    def __init__(self, m: Model, pairs: list[Pair], key_bits: int, first_pair: int = 0) -> None:
        self.pairs, self._key_bits, self._first_pair = pairs, key_bits, first_pair
        width = max((pair.condim for pair in pairs), default=1)
        self.cone = Cone(width) if width > 1 and m.cone == ELLIPTIC else Pyramid(width)
        self._params = contact_params(m, pairs)

    def of_pair(self, contact: Contact, values: Any) -> Scalar:
        """The entry of `values`, which has one for each of `pairs`, that belongs to a contact."""
        return lookup(values, contact.key >> self._key_bits, self._first_pair)

    def scales(self, contact: Contact) -> list[Scalar]:
        return self._params.scales(partial(self.of_pair, contact), self.cone.width - 1)

    def impedance(self, contact: Contact) -> Impedance:
        """Without friction a pyramid's four sliding edges coincide, so they share the one row's weight."""
        pick, edges = partial(self.of_pair, contact), min(self.cone.count, 4) if isinstance(self.cone, Pyramid) else 1
        *spring, _ = zip(*(pair.impedance for pair in self.pairs), strict=True)
        shares = [edges if pair.condim == 1 else 1 for pair in self.pairs]
        return Impedance._make([*map(pick, spring), self._params.mass(pick, shares)])

    def weights(self, contact: Contact, weight: Scalar) -> list[Scalar]:
        if isinstance(self.cone, Cone):
            return [weight, self._params.slope(partial(self.of_pair, contact))]
        condims = (1, 4, 6)[: self.cone.weight_count]
        return [weight * self.of_pair(contact, [float(p.condim >= least) for p in self.pairs]) for least in condims]


def contact_axes(normal: Vector, tangent: Vector, scales: Any) -> Vector:
    axes = [normal]
    for k, scale in enumerate(scales):
        axis = (normal if k == 2 else tangent) * scale
        axes.append(cross(normal, axis) if k in (1, 4) else axis)
    return vector(axes)


def contact_wrench(amounts: Vector, axes: Vector) -> tuple[Vector, Vector]:
    """The torque and the force that these amounts along a contact's axes come to."""
    return zeros(3) + amounts[3:] @ axes[3:], amounts[:3] @ axes[:3]
