"""What both engines keep of a world during a step, and how a task reads it afterwards."""

from abc import ABC, abstractmethod

import numpy as np

from phyz_env._physics.collision.driver import Collision
from phyz_env._physics.data.data import Data, State
from phyz_env._physics.data.solution import Solution
from phyz_env._physics.integrators import CARRIES, Carry
from phyz_env._physics.model import Model
from phyz_env._physics.smooth.actuation import Actuation, motor_forces, only_motors
from phyz_env._physics.smooth.delay import HISTORY, Delays
from phyz_env._physics.smooth.kinematics import Kinematics
from phyz_env._physics.smooth.tree import Skeleton
from phyz_env._trace.graph import Scalar, Vector
from phyz_env._trace.ops import zeros
from phyz_env._trace.variables import Variables


class Engine(ABC):
    """Positions are `base + offset`. The base is fixed during a step, and zero but for the wide coordinates."""

    solution: Solution

    def __init__(self, model: Model, *, joint_actuation: bool) -> None:
        m = self.model = model
        skeleton = self.skeleton = Skeleton(model)
        self._joint_actuation = joint_actuation
        self.steady_forces = joint_actuation or only_motors(m)  # The actuators' forces hold for a whole step.
        self._base, self._applied = self.variables("base", m.nq), self.variables("applied_force", m.nv)
        self._offset, self._velocity = self.variables("offset", m.nq), self.variables("velocity", m.nv)
        self._ctrl = self.variables("control", m.nu)
        self._actuator_force = self.variables("actuator_force", m.nactuator)
        self._act = self.variables("activation", m.na)
        self.delays = Delays(m)
        self._history = self.variables(HISTORY, 0 if joint_actuation else self.delays.size)
        skeleton.mocap_pos = self.variables("mocap_pos", 3 * m.nmocap)
        skeleton.mocap_quat = self.variables("mocap_quat", 4 * m.nmocap)
        # The offset, the velocity and the acceleration of the latest evaluation.
        self._latest = self.variables("latest", m.nq + 2 * m.nv, cold=True)
        self._carry = Carry(m, skeleton.wide, self.variables)
        extras = {"act": self._act, "mocap_pos": skeleton.mocap_pos, "mocap_quat": skeleton.mocap_quat}
        skeleton.eq_active = extras["eq_active"] = self.variables("eq_active", len(m.eq_type) * m.switches_equalities)
        extras |= dict(zip(CARRIES, self._carry.parts, strict=True)) | {HISTORY: self._history}
        self.extra_state = {name: x for name, x in extras.items() if len(x)}  # What a world keeps besides q and v.

    @abstractmethod
    def variables(self, name: str, width: int, *, cold: bool = False) -> Variables:
        """A vector that lasts from before the physics until after it. A `cold` one is seldom used."""

    @abstractmethod
    def probed_collision(self) -> Collision:
        """The collision detection that a single invocation can run, for probe.py."""

    @abstractmethod
    def _forget_contacts(self) -> None: ...

    @abstractmethod
    def _sense_first_stage(self, data: Data, just_reset: Scalar) -> None:
        """Under RK4, has the sensors of `data` see the first stage, while all else sees the last."""

    def start(self, base: Vector, offset: Vector, v: Vector, ctrl: Vector) -> None:
        self.place(base, offset)
        self.set_controls(ctrl)
        self._velocity.set(v)
        self._forget_contacts()

    def place(self, base: Vector, offset: Vector) -> None:
        self._base.set(base)
        self._offset.set(offset)

    def set_controls(self, ctrl: Vector) -> None:
        if self._joint_actuation:
            self._applied.set(ctrl)
        elif self.steady_forces:
            self._set_actuator_forces(*map(self.skeleton.unless_idle, motor_forces(self.model, ctrl)))
        else:
            self._ctrl.set(ctrl)

    def now(self) -> State:
        return State(self._offset.get(), self._velocity.get())

    def kinematics_now(self) -> Kinematics:
        return Kinematics(self.skeleton, self.base(), self._offset.get())

    def initial_extra_state(self, keyframe: int | None) -> dict[str, Vector]:
        m, mocap = self.model, self.model.body_mocapid >= 0
        initial = {
            "act": np.zeros(m.na) if keyframe is None else m.key_act[keyframe],
            "mocap_pos": m.body_pos[mocap] if keyframe is None else m.key_mpos[keyframe].reshape(-1, 3),
            "mocap_quat": m.body_quat[mocap] if keyframe is None else m.key_mquat[keyframe].reshape(-1, 4),
            "eq_active": m.eq_active0.astype(float),
        }
        return {name: values.astype(object) for name, values in initial.items()}

    def set_extra_state(self, state: dict[str, Vector]) -> None:
        """What it lacks becomes 0."""
        for name, variables in self.extra_state.items():
            variables.set(state.get(name, zeros(len(variables))).ravel())

    def add_applied_force(self, name: str) -> None:
        """Adds "qfrc_applied" or "xfrc_applied_BODY" to the extra state, before the physics is traced."""
        at_joints = name == "qfrc_applied"
        variables = self.extra_state[name] = self.variables(name, self.model.nv if at_joints else 6)
        if at_joints:
            self.skeleton.qfrc_applied = variables
        else:
            self.skeleton.xfrc_applied[int(name.rpartition("_")[2])] = variables

    def add_idle_switch(self) -> None:
        """Lets `set_idle` switch the actuators off. Call it before the physics is traced."""
        self.skeleton.idle = self.variables("idle", 1)

    def set_idle(self, idle: Scalar) -> None:
        """1 or 0. Call it before `start`."""
        if self.skeleton.idle is not None:
            self.skeleton.idle.set([idle])

    def clear_lag(self) -> None:
        """Lets `data` describe a state that has not been stepped."""
        self._latest.set([*self._offset.get(), *self._velocity.get(), *zeros(self.model.nv)])
        self._actuate(self.kinematics_now())

    def acceleration(self) -> Vector:
        return self._latest.get()[self.model.nq + self.model.nv :]

    def base(self) -> Vector:
        return self.skeleton.split(self._base.get())[0]

    def data(self, base: Vector, just_reset: Scalar = False) -> Data:
        now = self.now()
        lagging = State(*np.split(self._latest.get(), np.cumsum([self.model.nq, self.model.nv]))[:2])
        data = Data(self.skeleton, base, now, lambda: lagging, self._applied.get(), self.solution)
        data.act, data.actuator_force = self._act.get(), self._actuator_force.get()
        self._sense_first_stage(data, just_reset)
        return data

    def _actuation(self, kinematics: Kinematics) -> Actuation | None:
        if self.steady_forces:
            return None
        ctrl = self.delays.arrived(self._ctrl.get(), self._history.get(), self._present_stage())
        return Actuation(kinematics, self._velocity.get(), ctrl, self._act.get())

    def _present_stage(self) -> Scalar:
        """Of the integrator."""
        return 0

    def _actuate(self, kinematics: Kinematics) -> None:
        if actuation := self._actuation(kinematics):
            self._set_actuator_forces(actuation.actuator_force, actuation.qfrc_actuator)

    def _set_actuator_forces(self, own: Vector, at_joints: Vector) -> None:
        self._actuator_force.set(own)
        self._applied.set(at_joints)
