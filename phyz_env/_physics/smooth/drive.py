"""One actuator in one state: its force as a gain times an input plus a bias, and how its activation changes."""

import math
from functools import cached_property
from typing import NamedTuple

from phyz_env._physics.model import (
    AFFINE,
    BALL,
    EXACT_FILTER,
    INTEGRATOR,
    JOINT_TRANSMISSIONS,
    MUSCLE,
    MUSCLE_DYNAMICS,
    SITE_TRANSMISSION,
    Model,
)
from phyz_env._physics.smooth.muscle import Muscle, activation_rate
from phyz_env._trace.graph import Scalar, Vector
from phyz_env._trace.ops import clip, dot, equal, nearest_integer, vector, where

TINY = 1e-15


class Response(NamedTuple):
    """A value, and its derivative by the actuator's velocity."""

    value: Scalar = 0.0
    slope: Scalar = 0.0


class Drive:
    """MuJoCo's `general` actuator. `inputs` and `act` are its own parts of `ctrl` and `act`."""

    def __init__(self, m: Model, k: int, inputs: Vector, act: Vector, length: Scalar, velocity: Scalar) -> None:
        self._model, self._index, self._inputs, self._act = m, k, inputs, act
        self._length, self._velocity = length, velocity
        self._gainprm, self._biasprm = vector(m.actuator_gainprm[k]), vector(m.actuator_biasprm[k])
        self._dynprm: list[float] = m.actuator_dynprm[k].tolist()

    @cached_property
    def act_dot(self) -> Vector:
        kind = self._model.actuator_dyntype[self._index]
        if kind in (0, INTEGRATOR):
            return self._inputs[: len(self._act)]
        (control,), (act,) = self._inputs, self._act
        if kind == MUSCLE_DYNAMICS:
            return vector([activation_rate(self._dynprm, control, act)])
        return vector([(self._nearest_turn(control, act) - act) / max(self._dynprm[0], TINY)])

    def force(self) -> Response:
        """Before any limit."""
        given, gain, bias = self._last_act() if len(self._act) else self._inputs[0], self._gain(), self._bias()
        return Response(
            self._nearest_turn(given, self._length) * gain.value + bias.value, given * gain.slope + bias.slope
        )

    def mechanical_force(self) -> Response:
        """What is added after the limits of the actuator and of its tendon."""
        return Response()

    def act_change(self, rates: Vector) -> Vector:
        """Over one time step at these rates, before any limit."""
        m = self._model
        exact = m.actuator_dyntype[self._index] == EXACT_FILTER
        return rates * (decay_time(m.timestep, self._dynprm[0]) if exact else float(m.timestep))

    def own_changes(self) -> dict[int, Scalar]:
        """Of the activations that follow the state at the start of a time step, whatever the integrator."""
        return {}

    def in_range(self, act: Vector) -> Vector:
        return vector(self._nearest_turn(x, self._length) for x in self._clipped(act))

    def _last_act(self) -> Scalar:
        if not self._model.actuator_actearly[self._index]:
            return self._act[-1]
        return self._clipped(self._act + self.act_change(self.act_dot))[-1]

    def _clipped(self, act: Vector) -> Vector:
        m, k = self._model, self._index
        return vector(clip(act, *m.actuator_actrange[k])) if m.actuator_actlimited[k] else act

    def _gain(self) -> Response:
        m, k = self._model, self._index
        if m.actuator_gaintype[k] == MUSCLE:
            return Response(*Muscle(m, k, self._gainprm, self._length).gain(self._velocity))
        return self._affine(self._gainprm) if m.actuator_gaintype[k] == AFFINE else Response(self._gainprm[0])

    def _bias(self) -> Response:
        m, k = self._model, self._index
        if m.actuator_biastype[k] == MUSCLE:
            return Response(Muscle(m, k, self._biasprm, self._length).bias())
        return self._affine(self._biasprm) if m.actuator_biastype[k] == AFFINE else Response()

    def _affine(self, parameters: Vector) -> Response:
        return Response(dot((1.0, self._length, self._velocity), parameters[:3]), parameters[2])

    def _nearest_turn(self, setpoint: Scalar, present: Scalar) -> Scalar:
        """A servo on a rotation in space takes the short way round."""
        if not (period := self._period()):
            return setpoint
        return where(self._is_servo(), setpoint - nearest_integer((setpoint - present) / period) * period, setpoint)

    def _is_servo(self) -> Scalar:
        m, k = self._model, self._index
        if m.actuator_gaintype[k] or m.actuator_biastype[k] != AFFINE or m.actuator_dyntype[k] > EXACT_FILTER:
            return False
        return equal(self._gainprm[0], -self._biasprm[1])

    def _period(self) -> float:
        """The length of a full turn, on a ball joint or between two sites' orientations."""
        m, k = self._model, self._index
        kind, (target, reference), gear = m.actuator_trntype[k], m.actuator_trnid[k], m.actuator_gear[k]
        if kind == SITE_TRANSMISSION and reference >= 0 and not gear[:3].any():
            return math.tau * math.hypot(*gear[3:])
        return math.tau * math.hypot(*gear[:3]) if kind in JOINT_TRANSMISSIONS and m.jnt_type[target] == BALL else 0.0


def decay_time(step: float, time_constant: float) -> float:
    """For how long its first rate would have to last, to move a first-order lag as far as a step does."""
    time_constant = max(time_constant, TINY)
    return -time_constant * math.expm1(-step / time_constant)
