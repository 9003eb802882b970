"""All the actuators together: their controls, the limits on their forces, and what those come to at the joints."""

from functools import cached_property

import numpy as np

from phyz_env._physics.model import BALL, DC_MOTOR, FREE, JOINT_TRANSMISSIONS, PID, TENDON_TRANSMISSION, Model, enabled
from phyz_env._physics.smooth.drive import TINY, Drive
from phyz_env._physics.smooth.kinematics import Kinematics
from phyz_env._physics.smooth.passive import gravity_compensation
from phyz_env._physics.smooth.servos import DcMotor, Pid
from phyz_env._physics.smooth.transmissions import constant_moment, transmission
from phyz_env._trace.graph import Scalar, Vector
from phyz_env._trace.ops import clip, vector, where, zeros

_ROUNDING = 2e-6  # Forces that were scaled to a tendon's limit add up to it only this nearly.
_DRIVES: dict[int, type[Drive]] = {DC_MOTOR: DcMotor, PID: Pid}  # by the type of gain


def only_motors(m: Model) -> bool:
    """Whether the actuators' forces follow from the controls alone, and so hold for a whole step."""
    others = m.actuator_gaintype, m.actuator_biastype, m.actuator_delay, m.jnt_actgravcomp
    if m.na or any(map(np.any, others)):
        return False
    return all(constant_moment(m, k) is not None for k in range(m.nactuator))


def motor_forces(m: Model, ctrl: Vector) -> tuple[Vector, Vector]:
    """MuJoCo's actuator_force and qfrc_actuator, where `only_motors` holds."""
    if not _any_enabled(m):
        return zeros(m.nactuator), zeros(m.nv)
    forces = _with_force_limits(m, _controls(m, ctrl) * m.actuator_gainprm[:, 0])
    total = sum((constant_moment(m, k) * force for k, force in enumerate(forces)), zeros(m.nv))
    return forces, _with_joint_limits(m, total)


def bristle_count(m: Model) -> int:
    """The length of `Actuation.own_changes`."""
    return int(((m.actuator_gaintype == DC_MOTOR) & (m.actuator_dynprm[:, 5] > 0)).sum())


class Actuation:
    """The actuators in one state, under the names of `MjData`. `ctrl` has the controls after their delays."""

    def __init__(self, kinematics: Kinematics, v: Vector, ctrl: Vector, act: Vector) -> None:
        m = self._model = kinematics.skeleton.model
        self._kinematics, ctrl = kinematics, _controls(m, ctrl)
        self.transmissions = [transmission(kinematics, k) for k in range(m.nactuator)]
        self._slots = [slice(at, at + count) for at, count in zip(m.actuator_actadr, m.actuator_actnum, strict=True)]
        self._drives = []
        for k, path in enumerate(self.transmissions):
            inputs, kind = (
                ctrl[m.actuator_ctrladr[k] :][: m.actuator_ctrlnum[k]],
                _DRIVES.get(m.actuator_gaintype[k], Drive),
            )
            self._drives.append(kind(m, k, inputs, act[self._slots[k]], path.length, path.rate(v)))

    @cached_property
    def act_dot(self) -> Vector:
        return vector(rate for drive in self._drives for rate in drive.act_dot)

    @cached_property
    def actuator_force(self) -> Vector:
        m = self._model
        if not _any_enabled(m):
            return zeros(m.nactuator)
        added = (0.0 if _in_disabled_group(m, k) else x.mechanical_force().value for k, x in enumerate(self._drives))
        return self._kinematics.skeleton.unless_idle(self._limited + vector(added))

    @cached_property
    def qfrc_actuator(self) -> Vector:
        m = self._model
        if not enabled(m, "actuation"):
            return zeros(m.nv)
        total = sum(self.joint_shares(), zeros(m.nv))
        total = _with_joint_limits(m, total + gravity_compensation(self._kinematics, by_actuators=True))
        return self._kinematics.skeleton.unless_idle(total)

    def joint_shares(self) -> list[Vector]:
        """Each actuator's force at the joints."""
        return [path.row * force for path, force in zip(self.transmissions, self.actuator_force, strict=True)]

    def damping(self, k: int) -> Scalar:
        """How fast an actuator's force falls with its velocity: not at all while a limit holds it."""
        m, target, drive = self._model, self._model.actuator_trnid[k, 0], self._drives[k]
        if not enabled(m, "actuation") or _in_disabled_group(m, k):
            return 0.0
        damping = -drive.force().slope
        if m.actuator_forcelimited[k]:
            damping = _within(self._limited[k], m.actuator_forcerange[k], damping)
        if m.actuator_trntype[k] == TENDON_TRANSMISSION and m.tendon_actfrclimited[target]:
            shares, (low, high) = self._limited[_on_tendon(m, target)], m.tendon_actfrcrange[target].tolist()
            rounding = sum(abs(shares)) * _ROUNDING
            damping = _within(sum(shares), vector([low + rounding, high - rounding]), damping)
        damping = damping - drive.mechanical_force().slope
        if m.actuator_trntype[k] in JOINT_TRANSMISSIONS and _joint_is_limited(m, target):
            damping = _within(self.qfrc_actuator[m.jnt_dofadr[target]], m.jnt_actfrcrange[target], damping)
        return damping

    def act_change(self, rates: Vector, own: Vector) -> Vector:
        """What the activations change by in one time step, before their limits. `own` has `own_changes`."""
        change, given = zeros(self._model.na), iter(own)
        for k, drive, slots in self._with_dynamics():
            if not _in_disabled_group(self._model, k):
                change[slots] = drive.act_change(rates[slots])
            for offset in drive.own_changes():
                change[slots.start + offset] = next(given)
        return change

    def own_changes(self) -> Vector:
        """Of the activations that follow the state at the start of a time step, whatever the integrator."""
        return vector(x for drive in self._drives for x in drive.own_changes().values())

    def in_range(self, act: Vector) -> Vector:
        act = act.copy()
        for _, drive, slots in self._with_dynamics():
            act[slots] = drive.in_range(act[slots])
        return act

    def _with_dynamics(self) -> list[tuple[int, Drive, slice]]:
        stateful = np.flatnonzero(self._model.actuator_actnum).tolist() if enabled(self._model, "actuation") else []
        return [(k, self._drives[k], self._slots[k]) for k in stateful]

    @cached_property
    def _limited(self) -> Vector:
        return _with_force_limits(self._model, vector(drive.force().value for drive in self._drives))


def _within(force: Scalar, limits: Vector, damping: Scalar) -> Scalar:
    return where((force > limits[0]) & (force < limits[1]), damping, 0.0)


def _any_enabled(m: Model) -> bool:
    return m.nactuator > 0 and enabled(m, "actuation")


def _in_disabled_group(m: Model, k: int) -> bool:
    group = int(m.actuator_group[k])
    return 0 <= group <= 30 and bool(m.disableactuator >> group & 1)


def _controls(m: Model, ctrl: Vector) -> Vector:
    limited = m.actuator_ctrllimited & enabled(m, "clampctrl")
    return vector(clip(x, *m.actuator_ctrlrange[k]) if limited[k] else x for k, x in enumerate(ctrl))


def _on_tendon(m: Model, tendon: int) -> list[int]:
    pulling = (m.actuator_trntype == TENDON_TRANSMISSION) & (m.actuator_trnid[:, 0] == tendon)
    return [k for k in range(m.nactuator) if pulling[k] and not _in_disabled_group(m, k)]


def _with_force_limits(m: Model, wanted: Vector) -> Vector:
    forces = wanted.copy()
    for tendon in np.flatnonzero(m.tendon_actfrclimited).tolist():
        pulling = _on_tendon(m, tendon)
        total = sum(forces[pulling], 0.0)
        slack = abs(total) < TINY
        forces[pulling] *= where(slack, 1.0, clip(total, *m.tendon_actfrcrange[tendon]) / where(slack, 1.0, total))
    for k in range(m.nactuator):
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
