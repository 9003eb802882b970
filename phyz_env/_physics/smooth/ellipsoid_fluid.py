"""MuJoCo's ellipsoid fluid model: the added mass, lift and drag of one geom, in its own frame."""

import math

import numpy as np

from phyz_env._physics.model import CAPSULE, CYLINDER, SPHERE, Model
from phyz_env._physics.spatial import IDENTITY, cross, join, skew
from phyz_env._trace.graph import Scalar, Vector
from phyz_env._trace.ops import dot, maximum, norm, sqrt, sum_of_squares, vector

_TINY = 1e-30


class Ellipsoid:
    """A geom that moves through the fluid."""

    def __init__(self, m: Model, geom: int, motion: Vector) -> None:
        axes, density, viscosity = _semiaxes(m, geom), float(m.density), float(m.viscosity)
        _, blunt, slender, angular, kutta, magnus = (m.geom_fluid[geom, :6] * density).tolist()
        self._added_mass, self._added_inertia = vector(m.geom_fluid[geom, 6:12] * density).reshape(2, 3)
        _, middle, longest = np.sort(axes).tolist()
        others, diameter = np.array([np.roll(axes, 1), np.roll(axes, 2)]), float(2 * axes.mean())
        moments, largest = (8 / 15 * math.pi * x for x in (axes * others.max(axis=0) ** 4, middle * longest**4))
        self._turning_drag = vector(angular * moments + slender * (largest - moments))
        self._viscous = math.pi * viscosity * diameter**3, 3 * math.pi * viscosity * diameter
        self._magnus = magnus * 4 / 3 * math.pi * float(axes.prod())

        self._share = float(m.geom_fluid[geom, 0])  # MJCF can only make it 1.
        self._spin, self._velocity = motion[:3], motion[3:]
        self._speed = norm(self._velocity)
        self._heading = self._velocity * (1.0 / maximum(self._speed, _TINY))
        self._weights = vector((others.prod(axis=0) / longest**2) ** 2)
        self._normal = self._heading * self._weights  # of the section whose outline the flow sees
        self._along = maximum(dot(self._normal, self._heading), _TINY)
        self._square = maximum(sum_of_squares(self._normal), _TINY)
        area = math.pi * longest**2 * sqrt(self._square / self._along)  # of that outline
        self._drag_of_area = (blunt - slender) * area
        self._drag = self._drag_of_area + slender * math.pi * longest * middle
        self._lift = kutta * area * self._along / self._square
        self._lift_direction = self._heading * self._along - self._normal

    def resistance(self) -> Vector:
        """The opposite of the fluid's torque and force."""
        spin, velocity, speed = self._spin, self._velocity, self._speed
        momentum = velocity * self._added_mass
        torque = spin * (self._viscous[0] + self._turning_rate())
        torque += cross(velocity, momentum) + cross(spin, spin * self._added_inertia)
        force = velocity * (self._viscous[1] + self._drag * speed) + cross(spin, momentum - velocity * self._magnus)
        return join(torque, force - self._lift_direction * (self._lift * speed * speed)) * self._share

    def damping(self) -> Vector:
        """The derivative of the resistance by the motion, which is not symmetric. MuJoCo leaves its share out."""
        spin, velocity, heading, normal = self._spin, self._velocity, self._heading, self._normal
        momentum, rate = velocity * self._added_mass, self._turning_rate()
        gradient = spin * self._turning_drag * (1.0 / maximum(rate, _TINY)) * self._turning_drag
        by_spin = IDENTITY * (self._viscous[0] + rate) + np.outer(spin, gradient)
        by_spin += skew(spin) * self._added_inertia - skew(spin * self._added_inertia)

        widening = normal * self._weights / self._square - normal / self._along  # the gradient of log(area)
        drag = (IDENTITY + np.outer(heading, heading)) * self._drag + np.outer(heading, widening * self._drag_of_area)
        lift = np.diag(self._along - self._weights) + 2.0 * (np.outer(heading, normal) - np.outer(normal, heading))
        lift -= np.outer(self._lift_direction, heading + widening)
        by_velocity = IDENTITY * self._viscous[1] + (drag - lift * self._lift) * self._speed
        by_velocity += skew(spin) * (self._added_mass - self._magnus)
        return join(
            np.hstack([by_spin, skew(velocity) * self._added_mass - skew(momentum)]),
            np.hstack([skew(velocity * self._magnus - momentum), by_velocity]),
        )

    def _turning_rate(self) -> Scalar:
        """The quadratic drag's torque, divided by the spin. Its square could be too small for float32."""
        scale = max(abs(self._turning_drag)) or 1.0
        return norm(self._spin * (self._turning_drag / scale)) * scale


def _semiaxes(m: Model, geom: int) -> Vector:
    radius, half = m.geom_size[geom, :2]
    lengths = {SPHERE: radius, CAPSULE: half + radius, CYLINDER: half}
    kind = m.geom_type[geom]
    return np.array([radius, radius, lengths[kind]] if kind in lengths else m.geom_size[geom])
