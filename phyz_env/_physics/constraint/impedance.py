"""MuJoCo's soft constraints: the spring that a row follows, and how firmly."""

from typing import Any, NamedTuple

from phyz_env._physics.model import Model, enabled
from phyz_env._trace.graph import Scalar, Vector
from phyz_env._trace.ops import clip, maximum, minimum, power, same, where

_IMPEDANCE_RANGE = (1e-4, 0.9999)
_TINY = 1e-15


def row_mass(inverse_mass: Scalar) -> Scalar:
    return 1.0 / maximum(inverse_mass, _TINY)


def most_impedance(solimp: Vector) -> Scalar:
    return clip(solimp[1], *_IMPEDANCE_RANGE)


def standard_spring(m: Model, solref: Any, most: Scalar) -> tuple[Scalar, Scalar]:
    """The stiffness and the damping of a `solref` that is a time constant and a damping ratio."""
    time_constant = maximum(solref[0], 2 * m.timestep * enabled(m, "refsafe"))
    period = most * time_constant * solref[1]
    return 1.0 / (period * period), 2.0 / (most * time_constant)


class Impedance(NamedTuple):
    """What `solref` and `solimp` come to. Impedance rises from `least` by `rise`, in two arcs joined at `middle`."""

    stiffness: Scalar
    damping: Scalar
    least: Scalar
    rise: Scalar
    inverse_width: Scalar
    middle: Scalar
    power: Scalar
    lower_scale: Scalar
    upper_scale: Scalar
    mass: Scalar  # the inverse of the row's `invweight0`

    @staticmethod
    def of(m: Model, solref: Vector, solimp: Vector, inverse_mass: Scalar) -> "Impedance":
        least, most, middle = (clip(solimp[k], *_IMPEDANCE_RANGE) for k in (0, 1, 3))
        width, exponent = solimp[2], maximum(solimp[4], 1.0)
        if solref[0] > 0:
            stiffness, damping = standard_spring(m, solref, most)
        else:
            stiffness, damping = -solref[0] / (most * most), -solref[1] / most
        return Impedance(
            stiffness=stiffness,
            damping=damping,
            least=where(width > _TINY, least, (least + most) / 2),
            rise=where(width > _TINY, most - least, 0.0),
            inverse_width=1.0 / maximum(width, _TINY),
            middle=middle,
            power=exponent,
            lower_scale=power(middle, 1.0 - exponent),
            upper_scale=power(1.0 - middle, 1.0 - exponent),
            mass=row_mass(inverse_mass),
        )

    def row(self, depth: Scalar, velocity: Vector, distance: Scalar = None) -> tuple[Scalar, Vector]:
        """The weight and the reference acceleration of a row that is `depth` inside its margin.

        The impedance follows the depth too, or else the `distance` of the whole constraint from being met.
        """
        x = minimum((depth if distance is None else distance) * self.inverse_width, 1.0)
        lower = x <= self.middle
        arc = self._raised(where(lower, x, 1.0 - x))
        impedance = self.least + self.rise * where(lower, arc * self.lower_scale, 1.0 - arc * self.upper_scale)
        target = velocity * -self.damping
        target[0] += impedance * (depth * self.stiffness)
        return impedance * self.mass / (1.0 - impedance), target

    def _raised(self, x: Scalar) -> Scalar:
        return x * x if same(self.power, 2.0) else power(maximum(x, 1e-30), self.power)
