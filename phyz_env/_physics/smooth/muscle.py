"""MuJoCo's muscle: a force that depends on its length and its velocity, and an activation that lags the control."""

from phyz_env._physics.model import Model
from phyz_env._trace.graph import Scalar, Vector
from phyz_env._trace.ops import clip, maximum, minimum, vector, where

_TINY = 1e-15


class Muscle:
    """The curves of one row of `gainprm` or `biasprm`, at a length. Forces are negative, since a muscle pulls."""

    def __init__(self, m: Model, actuator: int, parameters: Vector, length: Scalar) -> None:
        low, high, force, scale, self._lmin, self._lmax, vmax, self._fpmax, self._fvmax = vector(parameters[:9])
        shortest, longest = m.actuator_lengthrange[actuator].tolist()
        optimum = (longest - shortest) / maximum(high - low, _TINY)
        self._length = low + (length - shortest) / maximum(optimum, _TINY)
        self._per_velocity = 1.0 / maximum(optimum * vmax, _TINY)
        self._peak = where(force < 0.0, scale / maximum(m.actuator_acc0[actuator], _TINY), force)

    def gain(self, velocity: Scalar) -> tuple[Scalar, Scalar]:
        """The force at full activation, and its derivative by the velocity."""
        speed, excess = velocity * self._per_velocity, self._fvmax - 1.0
        shortening, left = maximum(speed + 1.0, 0.0), maximum(excess - speed, 0.0)
        share = left / maximum(excess, _TINY)
        curve = where(speed <= 0.0, shortening * shortening, self._fvmax - left * share)
        slope = where(speed <= 0.0, shortening, share) * (2.0 * self._per_velocity)
        static = self._by_length() * -self._peak
        return static * curve, static * slope

    def bias(self) -> Scalar:
        """The passive force: a parabola from the optimum length, and then its tangent."""
        stretch = maximum(self._length - 1.0, 0.0)
        reach = 0.5 * (self._lmax - 1.0)
        x = stretch / maximum(reach, _TINY)
        beyond = 0.5 + (stretch - reach) / maximum(reach, _TINY) if reach < _TINY else x - 0.5
        return where(stretch <= maximum(reach, 0.0), 0.5 * x * x, beyond) * -(self._peak * self._fpmax)

    def _by_length(self) -> Scalar:
        """A bump of four parabolas, which is 1 at the optimum length."""
        offset = self._length - 1.0
        below, above = (2.0 / maximum(width, _TINY) for width in (1.0 - self._lmin, self._lmax - 1.0))
        x = minimum(where(offset <= 0.0, offset * -below, offset * above), 2.0)
        bump = where(x < 1.0, 1.0 - 0.5 * x * x, 0.5 * (2.0 - x) * (2.0 - x))
        if self._lmin < 1.0 < self._lmax:
            return bump
        return where((self._length < self._lmin) | (self._length > self._lmax), 0.0, bump)


def activation_rate(parameters: list[float], control: Scalar, act: Scalar) -> Scalar:
    """A muscle that is more active is slower to tense and quicker to relax."""
    rising, falling, width = parameters[:3]
    excess, slowness = clip(control, 0.0, 1.0) - act, 0.5 + 1.5 * clip(act, 0.0, 1.0)
    rising, falling = slowness * rising, falling / slowness
    if width < _TINY:
        return excess / maximum(where(excess > 0.0, rising, falling), _TINY)
    x = clip(excess / width + 0.5, 0.0, 1.0)
    return excess / maximum(falling + (rising - falling) * (x * x * x * (10.0 + x * (6.0 * x - 15.0))), _TINY)
