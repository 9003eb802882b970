"""The thread engine, in which one invocation steps one world: the stages that forward.wgsl runs."""

import numpy as np

from phyz_env._physics.collision.driver import Collision
from phyz_env._physics.constraint.solver import Solver
from phyz_env._physics.data.data import Data, State
from phyz_env._physics.derivative import damped_acceleration
from phyz_env._physics.engine import Engine
from phyz_env._physics.integrators import Point, RungeKutta, integrator_of
from phyz_env._physics.model import Model
from phyz_env._physics.smooth.coefficients import joint_armature
from phyz_env._physics.smooth.passive import applied_forces, fluid_forces, gravity_compensation, spring_damper_forces
from phyz_env._physics.smooth.rne import inertial_forces, link_inertias
from phyz_env._trace.graph import BOOL, U32, Scalar, Trace, Vector
from phyz_env._trace.ops import vector, where
from phyz_env._trace.variables import Variables, variable, when


class ThreadEngine(Engine):
    shaders = ("physics/collision/candidates", "physics/collision/collide", "physics/forward")  # and the narrow phases

    def __init__(
        self, model: Model, max_contacts: int | None = None, *, least_room: int = 0, joint_actuation: bool = False
    ) -> None:
        super().__init__(model, joint_actuation=joint_actuation)
        self.collision = Collision(self.skeleton, max_contacts, least_room)
        self.solution = self.solver = Solver(self.collision)
        self.integrator = integrator_of(model, Variables)
        self._readings: dict[int, Variables] = {}
        self._stage = variable("rk_stage", U32)

    def start(self, base: Vector, offset: Vector, v: Vector, ctrl: Vector) -> None:
        super().start(base, offset, v, ctrl)
        self._stage.store(np.uint32(0))

    def variables(self, name: str, width: int, *, cold: bool = False) -> Variables:
        return Variables(name, width, cold=cold)

    def probed_collision(self) -> Collision:
        return self.collision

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

    def sense(self) -> None:
        """Keeps the sensors that `data` was asked for, as of RK4's first stage. So it is traced after the task."""
        now = State(self._offset.get(), self._velocity.get())
        data = Data(self.skeleton, self.base(), now, lambda: now, self._applied.get(), self.solver)
        data.actuator_force, data.force_table = self._actuator_force.get(), "sensed_force"
        for sensor, reading in self._readings.items():
            reading.set(data.sensor(sensor))

    def kinematics(self) -> None:
        self.placed = self.kinematics_now()

    def find_candidates(self) -> None:
        self.collision.find_candidates(self.placed)

    def make_constraint(self) -> None:
        self.solver.prepare(self.placed, self._velocity.get())

    def smooth_forces(self) -> None:
        kinematics, v = self.placed, self._velocity.get()
        rates = kinematics.to_links(v)
        inertial = inertial_forces(kinematics, link_inertias(self.skeleton), rates)
        fluid = fluid_forces(kinematics, kinematics.motions(rates))
        self._actuate(kinematics)
        at_joints = self._applied.get() + spring_damper_forces(kinematics, v) + self.skeleton.applied_at_joints()
        at_joints = at_joints + gravity_compensation(kinematics, by_actuators=False)
        on_links = (a + b - c for a, b, c in zip(fluid, applied_forces(kinematics), inertial, strict=True))
        self._forces = kinematics.to_links(at_joints) + kinematics.joint_forces(on_links)

    def newton_step(self) -> None:
        inertias, armature = link_inertias(self.skeleton), joint_armature(self.model)
        self.solver.newton_step(self.placed, inertias, armature, self._forces)

    def begin_substep(self) -> None:
        self.integrator.begin(self._point())

    def integrate(self, stage: Scalar, last: Scalar = True) -> None:
        now, a = self._point(), self.placed.from_links(self.solver.qacc_link())
        when(last, lambda: self._latest.set([*now.q, *now.v, *a]))
        actuation = self._actuation(self.placed)
        damped = damped_acceleration(self.placed, link_inertias(self.skeleton), now.v, a, actuation)
        step = self.integrator.advance(stage, now, self._carry.get(), damped, actuation)
        when(self.integrator.stages == 1 or stage >= 3, lambda: self._carry.set(step.carry()))
        self._offset.set(step.after.q)
        self._velocity.set(step.after.v)
        self._act.set(step.after.act)
        history = self._history.get()
        advanced = self.delays.advanced(self._ctrl.get(), history)
        self._history.set(vector(where(self.integrator.stages == 1 or stage >= 3, advanced, history)))
        self._stage.store(where(stage < 3, stage + 1, np.uint32(0)))

    def _reading(self, sensor: int) -> Vector:
        if sensor not in self._readings:
            self._readings[sensor] = Variables(f"sensor{sensor}", self.model.sensor_dim[sensor], cold=True)
        return self._readings[sensor].get()

    def _present_stage(self) -> Scalar:
        return self._stage.load()

    def _point(self) -> Point:
        return Point(self._offset.get(), self._velocity.get(), self._act.get())

    def _forget_contacts(self) -> None:
        self.solver.forget_contacts()

    def _sense_first_stage(self, data: Data, just_reset: Scalar) -> None:
        if isinstance(rk4 := self.integrator, RungeKutta):
            data.sensed = lambda: State(*(where(just_reset, *x) for x in zip(data.now, rk4.start()[:2], strict=True)))
            data.sensed_forces = self._reading
