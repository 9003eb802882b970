"""The actuators with several inputs and activations: MuJoCo's `pid` and `dcmotor`."""

from functools import cached_property
from typing import Any

from phyz_env._physics.smooth.drive import TINY, Drive, Response, decay_time
from phyz_env._trace.graph import Scalar, Vector
from phyz_env._trace.ops import clip, exp, maximum, mean_decay, minimum, sin, vector, where

_INPUTS = ("pos", "vel", "ff", "voltage")  # in the order of `ctrl`, and of the bits of `ctrlspec`


class _Servo(Drive):
    """`states` names the activations that it has, in their order."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._states: dict[str, Scalar] = {}
        self._rates: dict[str, Scalar] = {}
        bits = int(self._model.actuator_ctrlspec[self._index])
        self._given = dict(zip((name for k, name in enumerate(_INPUTS) if bits >> k & 1), self._inputs, strict=True))

    @cached_property
    def act_dot(self) -> Vector:
        return vector(self._rates.get(name, 0.0) for name in self._states)

    def _name_states(self, **parameters: float) -> None:
        """It has each state whose parameter is positive."""
        self._states = dict(zip((name for name, x in parameters.items() if x > 0), self._act, strict=True))

    def _input(self, name: str) -> Scalar:
        return self._given.get(name, 0.0)

    def _control(self, slew: float, most_integral: float) -> None:
        """Limits how fast the first input moves, and integrates its error."""
        if not self._given:
            return
        first, step = next(iter(self._given)), float(self._model.timestep)
        if "slew" in self._states:
            previous = self._states["slew"]
            change = clip(self._nearest_turn(self._given[first], previous) - previous, -slew * step, slew * step)
            self._given[first], self._rates["slew"] = previous + change, change / step
        if "integral" in self._states:
            error, integral = (
                self._nearest_turn(self._given[first], self._length) - self._length,
                self._states["integral"],
            )
            if most_integral > 0:
                error = where(integral >= most_integral, minimum(error, 0.0), error)
                error = where(integral <= -most_integral, maximum(error, 0.0), error)
            self._rates["integral"] = error


class Pid(_Servo):
    """Its gains kp and kv are those of its affine bias."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        most_integral, slew = self._dynprm[:2]
        if len(self._act):
            self._name_states(slew=slew, integral=self._gainprm[0])
            self._control(slew, most_integral)

    def force(self) -> Response:
        offset, by_length, by_velocity = self._biasprm[:3]
        error = self._nearest_turn(self._input("pos"), self._length) - self._length
        force = offset - by_length * error - by_velocity * (self._input("vel") - self._velocity) + self._input("ff")
        return Response(
            force + self._gainprm[0] * self._last_act() if "integral" in self._states else force, by_velocity
        )

    def in_range(self, act: Vector) -> Vector:
        return self._clipped(act)

    def _is_servo(self) -> Scalar:
        return True


class DcMotor(_Servo):
    """A controller sets the voltage on a winding, which may lag and heat. The rotor may cog and have LuGre friction."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        lag, self._most_rate, insulation, capacity, ambient, stiffness, _, slew, most_integral = self._dynprm[:9]
        resistance, self._constant, by_temperature, reference, _, ki = self._gainprm[:6]
        self._name_states(slew=slew, integral=ki, temperature=insulation, bristle=stiffness, current=lag)
        self._control(slew, most_integral)
        states, rates = self._states, self._rates
        if "temperature" in states:  # above the ambient one
            resistance = resistance * (1.0 + by_temperature * (states["temperature"] + (ambient - reference)))
        conductance = 1.0 / maximum(resistance, TINY)
        self._steady_current = Response(*(x * conductance for x in self._winding_voltage()))
        current = states.get("current", self._steady_current.value)
        if "temperature" in states:
            rates["temperature"] = (resistance * current * current - states["temperature"] / insulation) / capacity
        if "bristle" in states:
            rates["bristle"] = self._velocity - self._bristle_decay * states["bristle"]
        if "current" in states:
            rate = (self._steady_current.value - current) / lag
            rates["current"] = clip(rate, -self._most_rate, self._most_rate) if self._most_rate > 0 else rate

    def force(self) -> Response:
        if "current" not in self._states:
            return Response(*(x * self._constant for x in self._steady_current))
        slope = 0.0
        if self._model.actuator_actearly[self._index]:
            lag = self._dynprm[0]
            slope = self._steady_current.slope * (decay_time(self._model.timestep, lag) / lag)
            slope = where(abs(self._rates["current"]) < self._most_rate, slope, 0.0) if self._most_rate > 0 else slope
        return Response(self._last_act() * self._constant, slope * self._constant)

    def mechanical_force(self) -> Response:
        """MuJoCo's derivative leaves out how the bristles' decay changes with the velocity."""
        (amplitude, poles, phase), (stiffness, damping) = self._biasprm[:3], self._dynprm[5:7]
        force = amplitude * sin(poles * self._length + phase)
        if "bristle" in self._states:
            force -= stiffness * self._states["bristle"] + damping * self._rates["bristle"]
        return Response(force, -max(damping, 0.0))

    def act_change(self, rates: Vector) -> Vector:
        step = float(self._model.timestep)
        return rates * vector(decay_time(step, self._dynprm[0]) if name == "current" else step for name in self._states)

    def own_changes(self) -> dict[int, Scalar]:
        if "bristle" not in self._states:
            return {}
        step = float(self._model.timestep)
        change = self._rates["bristle"] * mean_decay(self._bristle_decay * step) * step
        return {list(self._states).index("bristle"): change}

    def in_range(self, act: Vector) -> Vector:
        most = self._dynprm[8]
        states = zip(self._states, act, strict=True)
        return vector(clip(x, -most, most) if name == "integral" and most > 0 else x for name, x in states)

    def _clipped(self, act: Vector) -> Vector:
        return act

    def _winding_voltage(self) -> Response:
        """What the back-EMF leaves. A controller makes up for that, as far as its largest voltage allows."""
        (resistance, constant, _, _, kp, ki, kd, most), velocity = self._gainprm[:8], self._velocity
        back = constant * velocity
        if not self._given.keys() - {"voltage"}:
            return Response(self._input("voltage") - back, -constant)
        torque = kp * (self._input("pos") - self._length) + kd * (self._input("vel") - velocity) + self._input("ff")
        voltage = (torque + ki * self._states.get("integral", 0.0)) * (resistance / constant)
        slope = -kd * resistance / constant
        if most > 0:
            slope = where(abs(voltage + back) < most, slope, -constant)
            voltage = clip(voltage, -most - back, most - back)
        return Response(voltage + self._input("voltage"), slope)

    @cached_property
    def _bristle_decay(self) -> Scalar:
        """Sliding relaxes the bristles until their force is on the Stribeck curve."""
        coulomb, static, stribeck = self._biasprm[3:6]
        ratio = minimum(abs(self._velocity) / max(stribeck, TINY), 30.0)
        friction = coulomb + (static - coulomb) * exp(-(ratio * ratio))
        return abs(self._velocity) * self._dynprm[5] / maximum(friction, TINY)
