"""The actuators' forces, as a gain times an input plus a bias, and their activations."""

import math
from functools import cached_property

import numpy as np

from phyz_env._physics.model import (
    AFFINE,
    BALL,
    EXACT_FILTER,
    FREE,
    INTEGRATOR,
    JOINT_TRANSMISSIONS,
    MUSCLE,
    MUSCLE_DYNAMICS,
    SITE_TRANSMISSION,
    TENDON_TRANSMISSION,
    Model,
    enabled,
)
from phyz_env._physics.smooth.kinematics import Kinematics
from phyz_env._physics.smooth.muscle import Muscle, activation_rate
from phyz_env._physics.smooth.passive import gravity_compensation
from phyz_env._physics.smooth.transmissions import constant_moment, transmission
from phyz_env._trace.graph import Scalar, Vector
from phyz_env._trace.ops import clip, dot, equal, nearest_integer, vector, where, zeros

_TINY = 1e-15
_ROUNDING = 2e-6  # Forces that were scaled to a tendon's limit add up to it only this nearly.


def only_motors(m: Model) -> bool:
    """Whether the actuators' forces follow from the controls alone, and so hold for a whole step."""
    if m.na or m.actuator_gaintype.any() or m.actuator_biastype.any() or m.jnt_actgravcomp.any():
        return False
    return all(constant_moment(m, k) is not None for k in range(m.nu))


def motor_forces(m: Model, ctrl: Vector) -> tuple[Vector, Vector]:
    """MuJoCo's actuator_force and qfrc_actuator, where `only_motors` holds."""
    if not _any_enabled(m):
        return zeros(m.nu), zeros(m.nv)
    forces = _with_force_limits(m, _controls(m, ctrl) * m.actuator_gainprm[:, 0])
    total = sum((constant_moment(m, k) * force for k, force in enumerate(forces)), zeros(m.nv))
    return forces, _with_joint_limits(m, total)


class Actuation:
    """The actuators in one state, under the names of `MjData`."""

    def __init__(self, kinematics: Kinematics, v: Vector, ctrl: Vector, act: Vector) -> None:
        m = self._model = kinematics.skeleton.model
        self._kinematics, self._ctrl, self._act = kinematics, _controls(m, ctrl), act
        self.transmissions = [transmission(kinematics, k) for k in range(m.nu)]
        self.actuator_length = vector(path.length for path in self.transmissions)
        self.actuator_velocity = vector(path.rate(v) for path in self.transmissions)

    @cached_property
    def act_dot(self) -> Vector:
        m, rates = self._model, zeros(self._model.na)
        for k in np.flatnonzero(m.actuator_dyntype).tolist():
            at, rate = m.actuator_actadr[k], self._ctrl[k]
            if m.actuator_dyntype[k] == MUSCLE_DYNAMICS:
                rate = activation_rate(m.actuator_dynprm[k], rate, self._act[at])
            elif m.actuator_dyntype[k] != INTEGRATOR:
                rate = (_nearest_turn(m, k, rate, self._act[at]) - self._act[at]) / _time_constant(m, k)
            rates[at] = rate
        return rates

    @cached_property
    def actuator_force(self) -> Vector:
        return _with_force_limits(self._model, self._wanted) if _any_enabled(self._model) else zeros(self._model.nu)

    @cached_property
    def qfrc_actuator(self) -> Vector:
        m = self._model
        if not enabled(m, "actuation"):
            return zeros(m.nv)
        total = sum(self.joint_shares(), zeros(m.nv))
        return _with_joint_limits(m, total + gravity_compensation(self._kinematics, by_actuators=True))

    def joint_shares(self) -> list[Vector]:
        """Each actuator's force at the joints."""
        return [path.row * force for path, force in zip(self.transmissions, self.actuator_force, strict=True)]

    def damping(self, k: int) -> Scalar:
        """How fast an actuator's force falls with its velocity: not at all while a limit holds it."""
        m, target = self._model, self._model.actuator_trnid[k, 0]
        if not enabled(m, "actuation") or _in_disabled_group(m, k):
            return 0.0
        limited = [(self.actuator_force[k], m.actuator_forcerange[k])] if m.actuator_forcelimited[k] else []
        if m.actuator_trntype[k] in JOINT_TRANSMISSIONS and _joint_is_limited(m, target):
            limited.append((self.qfrc_actuator[m.jnt_dofadr[target]], m.jnt_actfrcrange[target]))
        if m.actuator_trntype[k] == TENDON_TRANSMISSION and m.tendon_actfrclimited[target]:
            shares, (low, high) = self.actuator_force[_on_tendon(m, target)], m.tendon_actfrcrange[target].tolist()
            rounding = sum(abs(shares)) * _ROUNDING
            limited.append((sum(shares), (low + rounding, high - rounding)))
        damping = -(self._input(k) * self._gain(k)[1] + self._bias(k)[1])
        for force, (low, high) in limited:
            damping = where((force > low) & (force < high), damping, 0.0)
        return damping

    def act_change(self, rates: Vector) -> Vector:
        """What the activations change by in one time step, before their limits."""
        m, change = self._model, zeros(self._model.na)
        for k in self._with_dynamics():
            if not _in_disabled_group(m, k):
                change[m.actuator_actadr[k]] = rates[m.actuator_actadr[k]] * _effective_step(m, k)
        return change

    def in_range(self, act: Vector) -> Vector:
        m, act = self._model, act.copy()
        for k in self._with_dynamics():
            at = m.actuator_actadr[k]
            act[at] = _nearest_turn(m, k, _clipped_activation(m, k, act[at]), self.actuator_length[k])
        return act

    def _with_dynamics(self) -> list[int]:
        return np.flatnonzero(self._model.actuator_dyntype).tolist() if enabled(self._model, "actuation") else []

    @cached_property
    def _wanted(self) -> Vector:
        """The forces before any limit."""
        return vector(
            _nearest_turn(self._model, k, self._input(k), length) * self._gain(k)[0] + self._bias(k)[0]
            for k, length in enumerate(self.actuator_length)
        )

    def _gain(self, k: int) -> tuple[Scalar, Scalar]:
        """With its derivative by the velocity, as has `_bias`."""
        m, parameters = self._model, vector(self._model.actuator_gainprm[k])
        if m.actuator_gaintype[k] == MUSCLE:
            return Muscle(m, k, parameters, self.actuator_length[k]).gain(self.actuator_velocity[k])
        return self._affine(k, parameters) if m.actuator_gaintype[k] == AFFINE else (parameters[0], 0.0)

    def _bias(self, k: int) -> tuple[Scalar, Scalar]:
        m, parameters = self._model, vector(self._model.actuator_biasprm[k])
        if m.actuator_biastype[k] == MUSCLE:
            return Muscle(m, k, parameters, self.actuator_length[k]).bias(), 0.0
        return self._affine(k, parameters) if m.actuator_biastype[k] == AFFINE else (0.0, 0.0)

    def _affine(self, k: int, parameters: Vector) -> tuple[Scalar, Scalar]:
        return dot((1.0, self.actuator_length[k], self.actuator_velocity[k]), parameters[:3]), parameters[2]

    def _input(self, k: int) -> Scalar:
        m, at = self._model, self._model.actuator_actadr[k]
        if not m.actuator_dyntype[k]:
            return self._ctrl[k]
        if not m.actuator_actearly[k]:
            return self._act[at]
        return _clipped_activation(m, k, self._act[at] + self.act_dot[at] * _effective_step(m, k))


def _any_enabled(m: Model) -> bool:
    return m.nu > 0 and enabled(m, "actuation")


def _in_disabled_group(m: Model, k: int) -> bool:
    group = int(m.actuator_group[k])
    return 0 <= group <= 30 and bool(m.disableactuator >> group & 1)


def _controls(m: Model, ctrl: Vector) -> Vector:
    limited = m.actuator_ctrllimited & enabled(m, "clampctrl")
    return vector(clip(x, *m.actuator_ctrlrange[k]) if limited[k] else x for k, x in enumerate(ctrl))


def _time_constant(m: Model, k: int) -> float:
    return max(float(m.actuator_dynprm[k, 0]), _TINY)


def _effective_step(m: Model, k: int) -> float:
    tau = _time_constant(m, k)
    return float(-tau * math.expm1(-m.timestep / tau) if m.actuator_dyntype[k] == EXACT_FILTER else m.timestep)


def _clipped_activation(m: Model, k: int, act: Scalar) -> Scalar:
    return clip(act, *m.actuator_actrange[k]) if m.actuator_actlimited[k] else act


def _nearest_turn(m: Model, k: int, setpoint: Scalar, present: Scalar) -> Scalar:
    """A servo on a rotation in space takes the short way round."""
    period = _period(m, k)
    if not period:
        return setpoint
    servo = equal(m.actuator_gainprm[k, 0], -m.actuator_biasprm[k, 1])
    return where(servo, setpoint - nearest_integer((setpoint - present) / period) * period, setpoint)


def _period(m: Model, k: int) -> float:
    """The length of a full turn, for what may be a servo on a ball joint or between two sites' orientations."""
    kind, (target, reference), gear = m.actuator_trntype[k], m.actuator_trnid[k], m.actuator_gear[k]
    if kind == SITE_TRANSMISSION and reference >= 0 and not gear[:3].any():
        axis = gear[3:]
    elif kind in JOINT_TRANSMISSIONS and m.jnt_type[target] == BALL:
        axis = gear[:3]
    else:
        return 0.0
    servo = not m.actuator_gaintype[k] and m.actuator_biastype[k] == AFFINE and m.actuator_dyntype[k] <= EXACT_FILTER
    return math.tau * math.hypot(*axis) if servo else 0.0


def _on_tendon(m: Model, tendon: int) -> list[int]:
    pulling = (m.actuator_trntype == TENDON_TRANSMISSION) & (m.actuator_trnid[:, 0] == tendon)
    return [k for k in range(m.nu) if pulling[k] and not _in_disabled_group(m, k)]


def _with_force_limits(m: Model, wanted: Vector) -> Vector:
    forces = wanted.copy()
    for tendon in np.flatnonzero(m.tendon_actfrclimited).tolist():
        pulling = _on_tendon(m, tendon)
        total = sum(forces[pulling], 0.0)
        slack = abs(total) < _TINY
        forces[pulling] *= where(slack, 1.0, clip(total, *m.tendon_actfrcrange[tendon]) / where(slack, 1.0, total))
    for k in range(m.nu):
        if _in_disabled_group(m, k):
            forces[k] = 0.0
        if m.actuator_forcelimited[k]:
            forces[k] = clip(forces[k], *m.actuator_forcerange[k])
    return forces


def _joint_is_limited(m: Model, joint: int) -> bool:
    return bool(m.jnt_actfrclimited[joint]) and m.jnt_type[joint] not in (FREE, BALL)


def _with_joint_limits(m: Model, total: Vector) -> Vector:
    total = total.copy()
    for joint, dof in enumerate(m.jnt_dofadr):
        if _joint_is_limited(m, joint):
            total[dof] = clip(total[dof], *m.jnt_actfrcrange[joint])
    return total
