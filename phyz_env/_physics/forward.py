"""One model's state during a step, and the stages that forward.wgsl runs on it."""

import numpy as np

from phyz_env._physics.collision.driver import Collision
from phyz_env._physics.constraint.solver import Solver
from phyz_env._physics.data.cfrc import applied_forces
from phyz_env._physics.data.data import Data, State
from phyz_env._physics.integrators import Euler, Evaluation, Point, RungeKutta
from phyz_env._physics.model import RK4, Model
from phyz_env._physics.smooth.actuation import Actuation, motor_forces, only_motors
from phyz_env._physics.smooth.kinematics import Kinematics
from phyz_env._physics.smooth.passive import fluid_forces, gravity_compensation, spring_damper_forces
from phyz_env._physics.smooth.rne import inertial_forces, link_inertias
from phyz_env._physics.smooth.tree import Skeleton
from phyz_env._trace.graph import BOOL, U32, Scalar, Trace, Vector
from phyz_env._trace.ops import vector, where, zeros
from phyz_env._trace.variables import ColdVariables, Variables, when


class Dynamics:
    """Positions are `base + offset`. The base is fixed during a step, and zero but for the wide coordinates."""

    def __init__(self, model: Model, max_contacts: int | None = None, *, joint_actuation: bool = False) -> None:
        m = self.model = model
        self.skeleton = Skeleton(model)
        self.collision = Collision(self.skeleton, max_contacts)
        self.shaders = (
            "env/numeric",
            *self.collision.narrow_phases.shaders,
            "physics/collision/collide",
            "physics/forward",
        )
        self.solver = Solver(self.collision)
        self.integrator = RungeKutta(m) if m.integrator == RK4 else Euler(m)
        self._joint_actuation = joint_actuation
        self._steady_forces = joint_actuation or only_motors(m)
        self._base, self._applied = Variables("base", m.nq), Variables("applied_force", m.nv)
        self._offset, self._velocity = Variables("offset", m.nq), Variables("velocity", m.nv)
        self._latest = ColdVariables("latest", m.nq + 2 * m.nv)  # offset, velocity and acceleration, as evaluated
        self._ctrl, self._actuator_force = Variables("control", m.nu), Variables("actuator_force", m.nu)
        self._readings: dict[int, ColdVariables] = {}
        self._act = Variables("activation", m.na)
        extras = {"act": self._act, "mocap_pos": self.skeleton.mocap_pos, "mocap_quat": self.skeleton.mocap_quat}
        self.extra_state = {name: x for name, x in extras.items() if len(x)}  # What a world keeps besides q and v.

    def record(self, trace: Trace) -> dict[str, int | bool]:
        """Traces the stages, and gives the constants that the shaders need."""
        trace.private_words += self.collision.private_words
        trace.stage(self.kinematics)
        trace.stage(self.find_candidates)
        trace.stage(self.collision.load_pair, pair=U32)
        trace.stage(self.collision.contact_index.clear_contact_index)
        trace.stage(self.collision.contact_index.count_contact, pair=U32, times=U32)
        trace.stage(self.collision.put_contact, index=U32)
        trace.stage(self.collision.take_contact, index=U32)
        trace.stage(self.make_constraint)
        trace.stage(self.smooth_forces)
        trace.stage(self.newton_step)
        trace.stage(self.solver.active_set_changed)
        trace.stage(self.solver.linesearch, first=BOOL)
        trace.stage(self.begin_substep)
        trace.stage(self.integrate, stage=U32, last=BOOL)
        return self.collision.constants() | {"STAGES": self.integrator.stages, "FULL_STEPS": self.solver.full_steps}

    def start(self, base: Vector, offset: Vector, v: Vector, ctrl: Vector) -> None:
        self._base.set(base)
        if self._joint_actuation:
            self._applied.set(ctrl)
        elif self._steady_forces:
            self._set_actuator_forces(*motor_forces(self.model, ctrl))
        else:
            self._ctrl.set(ctrl)
        self._offset.set(offset)
        self._velocity.set(v)
        self.solver.forget_contacts()

    def initial_extra_state(self, keyframe: int | None) -> dict[str, Vector]:
        m, mocap = self.model, self.model.body_mocapid >= 0
        initial = {
            "act": np.zeros(m.na) if keyframe is None else m.key_act[keyframe],
            "mocap_pos": m.body_pos[mocap] if keyframe is None else m.key_mpos[keyframe].reshape(-1, 3),
            "mocap_quat": m.body_quat[mocap] if keyframe is None else m.key_mquat[keyframe].reshape(-1, 4),
        }
        return {name: values.astype(object) for name, values in initial.items()}

    def set_extra_state(self, state: dict[str, Vector]) -> None:
        """What it lacks becomes 0."""
        for name, variables in self.extra_state.items():
            variables.set(state.get(name, zeros(len(variables))).ravel())

    def apply_force_to(self, body: int) -> str:
        """Adds a body's `xfrc_applied` to the extra state, before the stages are traced, and gives its name there."""
        name = f"xfrc_applied_{body}"
        self.extra_state[name] = self.skeleton.xfrc_applied[body] = Variables(name, 6)
        return name

    def clear_lag(self) -> None:
        """Lets `data` describe a state that has not been stepped."""
        self._latest.set([*self._offset.get(), *self._velocity.get(), *zeros(self.model.nv)])
        self._actuate(Kinematics(self.skeleton, self.base(), self._offset.get()))

    def acceleration(self) -> Vector:
        return self._latest.get()[self.model.nq + self.model.nv :]

    def base(self) -> Vector:
        return self.skeleton.split(self._base.get())[0]

    def data(self, base: Vector, just_reset: Scalar = False) -> Data:
        now = State(self._offset.get(), self._velocity.get())
        lagging = State(*np.split(self._latest.get(), np.cumsum([self.model.nq, self.model.nv]))[:2])
        data = Data(self.skeleton, base, now, lambda: lagging, self._applied.get(), self.solver)
        data.act, data.actuator_force = self._act.get(), self._actuator_force.get()
        if isinstance(integrator := self.integrator, RungeKutta):  # Sensors see its first stage, all else its last.
            data.sensed = lambda: State(*(where(just_reset, *x) for x in zip(now, integrator.start()[:2], strict=True)))
            data.sensed_forces = self._reading
        return data

    def sense(self) -> None:
        """Keeps the sensors that `data` was asked for, as of RK4's first stage. So it is traced after the task."""
        now = State(self._offset.get(), self._velocity.get())
        data = Data(self.skeleton, self.base(), now, lambda: now, self._applied.get(), self.solver)
        data.actuator_force, data.force_table = self._actuator_force.get(), "sensed_force"
        for sensor, reading in self._readings.items():
            reading.set(data.sensor(sensor))

    def kinematics(self) -> None:
        self._kinematics = Kinematics(self.skeleton, self.base(), self._offset.get())

    def find_candidates(self) -> None:
        self.collision.find_candidates(self._kinematics)

    def make_constraint(self) -> None:
        self.solver.prepare(self._kinematics, self._velocity.get())

    def smooth_forces(self) -> None:
        kinematics, v = self._kinematics, self._velocity.get()
        rates = kinematics.to_links(v)
        inertial = inertial_forces(kinematics, link_inertias(self.skeleton), rates)
        fluid = fluid_forces(kinematics, kinematics.motions(rates))
        self._actuate(kinematics)
        at_joints = self._applied.get() + spring_damper_forces(kinematics, v)
        at_joints = at_joints + gravity_compensation(kinematics, by_actuators=False)
        on_links = (a + b - c for a, b, c in zip(fluid, applied_forces(kinematics), inertial, strict=True))
        self._forces = kinematics.to_links(at_joints) + kinematics.joint_forces(on_links)

    def newton_step(self) -> None:
        inertias, armature = link_inertias(self.skeleton), vector(self.model.dof_armature)
        self.solver.newton_step(self._kinematics, inertias, armature, self._forces)

    def begin_substep(self) -> None:
        self.integrator.begin(self._point())

    def integrate(self, stage: Scalar, last: Scalar = True) -> None:
        now, a = self._point(), self._kinematics.from_links(self.solver.qacc_link.get())
        when(last, lambda: self._latest.set([*now.q, *now.v, *a]))
        found = Evaluation(self._kinematics, link_inertias(self.skeleton), a, self._actuation(self._kinematics))
        after = self.integrator.advance(stage, now, found)
        self._offset.set(after.q)
        self._velocity.set(after.v)
        self._act.set(after.act)

    def _reading(self, sensor: int) -> Vector:
        if sensor not in self._readings:
            self._readings[sensor] = ColdVariables(f"sensor{sensor}", self.model.sensor_dim[sensor])
        return self._readings[sensor].get()

    def _point(self) -> Point:
        return Point(self._offset.get(), self._velocity.get(), self._act.get())

    def _actuation(self, kinematics: Kinematics) -> Actuation | None:
        if self._steady_forces:
            return None
        return Actuation(kinematics, self._velocity.get(), self._ctrl.get(), self._act.get())

    def _actuate(self, kinematics: Kinematics) -> None:
        if actuation := self._actuation(kinematics):
            self._set_actuator_forces(actuation.actuator_force, actuation.qfrc_actuator)

    def _set_actuator_forces(self, own: Vector, at_joints: Vector) -> None:
        self._actuator_force.set(own)
        self._applied.set(at_joints)
