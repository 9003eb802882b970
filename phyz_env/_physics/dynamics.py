"""One model's state during a step, and the stages that dynamics.wgsl runs on it."""

import numpy as np

from phyz_env._physics.articulated import Articulated
from phyz_env._physics.collision import Collision
from phyz_env._physics.data import Data, State
from phyz_env._physics.forces import fluid_forces, motor_forces, spring_damper_forces
from phyz_env._physics.integrators import Euler, RungeKutta
from phyz_env._physics.kinematics import Kinematics
from phyz_env._physics.links import Skeleton
from phyz_env._physics.model import RK4, Model
from phyz_env._physics.smooth import inertial_forces, link_inertias
from phyz_env._physics.solver import Solver
from phyz_env._trace.graph import BOOL, U32, Scalar, Trace, Vector
from phyz_env._trace.memory import ColdVariables, Variables, when
from phyz_env._trace.ops import vector, zeros

SHADERS = ("env/numeric", "physics/narrow", "physics/cylinder", "physics/collide", "physics/dynamics")


class Dynamics:
    """Positions are `base + offset`. The base is fixed during a step, and zero but for the wide coordinates."""

    def __init__(self, model: Model, max_contacts: int | None = None, *, joint_actuation: bool = False) -> None:
        m = self.model = model
        self.skeleton = Skeleton(model)
        self.wide = self.skeleton.wide_coordinates()
        self.collision = Collision(self.skeleton, max_contacts)
        self.solver = Solver(self.collision)
        self.integrator = RungeKutta(m) if m.integrator == RK4 else Euler(m)
        self._joint_actuation = joint_actuation
        self._inertias = link_inertias(self.skeleton)
        self._armature = vector(m.dof_armature)
        self._base, self._applied = Variables("base", m.nq), Variables("applied_force", m.nv)
        self._offset, self._velocity = Variables("offset", m.nq), Variables("velocity", m.nv)
        self._latest = ColdVariables("latest", m.nq + 2 * m.nv)  # offset, velocity and acceleration, as evaluated

    def record(self, trace: Trace) -> dict[str, int | bool]:
        """Traces the stages, and gives the constants that the shaders need."""
        trace.stage(self.place_links)
        trace.stage(self.find_candidates)
        trace.stage(self.collision.load_pair, pair=U32)
        trace.stage(self.collision.tally.clear_tally)
        trace.stage(self.collision.tally.count_contact, pair=U32, times=U32)
        trace.stage(self.collision.put_contact, index=U32)
        trace.stage(self.collision.take_contact, index=U32)
        trace.stage(self.prepare_rows)
        trace.stage(self.smooth_forces)
        trace.stage(self.newton_step)
        trace.stage(self.solver.rows_switch)
        trace.stage(self.solver.shorten_step, first=BOOL)
        trace.stage(self.begin_substep)
        trace.stage(self.integrate, stage=U32, last=BOOL)
        return self.collision.constants() | {"STAGES": self.integrator.stages}

    def start(self, base: Vector, offset: Vector, v: Vector, ctrl: Vector) -> None:
        self._base.set(base)
        self._applied.set(ctrl if self._joint_actuation else motor_forces(self.model, ctrl))
        self._offset.set(offset)
        self._velocity.set(v)
        self.solver.forget_contacts()

    def clear_lag(self) -> None:
        """Lets `data` describe a state that has not been stepped."""
        self._latest.set([*self._offset.get(), *self._velocity.get(), *zeros(self.model.nv)])

    def acceleration(self) -> Vector:
        return self._latest.get()[self.model.nq + self.model.nv :]

    def split(self, q: Vector, low: Vector) -> tuple[Vector, Vector]:
        """The base and offset of positions whose wide coordinates have the low-order words `low`."""
        base, offset = zeros(len(q)), q.copy()
        base[self.wide], offset[self.wide] = q[self.wide], low
        return base, offset

    def base(self) -> Vector:
        return self.split(self._base.get(), zeros(len(self.wide)))[0]

    def data(self, base: Vector) -> Data:
        now = State(self._offset.get(), self._velocity.get())
        lagging = State(*np.split(self._latest.get(), np.cumsum([self.model.nq, self.model.nv]))[:2])
        return Data(self.skeleton, base, now, lambda: lagging, self._applied.get(), self.solver)

    def place_links(self) -> None:
        self._kinematics = Kinematics(self.skeleton, self.base(), self._offset.get())

    def find_candidates(self) -> None:
        self.collision.find_candidates(self._kinematics)

    def prepare_rows(self) -> None:
        self.solver.prepare(self._kinematics, self._velocity.get())

    def smooth_forces(self) -> None:
        kinematics, v = self._kinematics, self._velocity.get()
        rates = kinematics.to_links(v)
        inertial = inertial_forces(kinematics, self._inertias, rates)
        fluid = fluid_forces(kinematics, kinematics.motions(rates))
        at_joints = self._applied.get() + spring_damper_forces(kinematics, v)
        on_links = (drag - needed for drag, needed in zip(fluid, inertial, strict=True))
        self._forces = kinematics.to_links(at_joints) + kinematics.joint_forces(on_links)

    def newton_step(self) -> None:
        self.solver.newton_step(self._kinematics, self._inertias, self._armature, self._forces)

    def begin_substep(self) -> None:
        self.integrator.begin(self._offset.get(), self._velocity.get())

    def integrate(self, stage: Scalar, last: Scalar = True) -> None:
        kinematics = self._kinematics

        def solve(extra: Vector, force: Vector) -> Vector:
            tree = Articulated(kinematics, self._inertias, self._armature + extra, kinematics.to_links(force))
            return kinematics.from_links(tree.rates)

        offset, v, a = self._offset.get(), self._velocity.get(), kinematics.from_links(self.solver.rates.get())
        when(last, lambda: self._latest.set([*offset, *v, *a]))
        offset, v = self.integrator.advance(stage, offset, v, a, solve)
        self._offset.set(offset)
        self._velocity.set(v)
