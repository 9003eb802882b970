"""What a task can read of a world, under the names of MuJoCo's `MjData`. Each field is computed on first use."""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from phyz_env._physics.data.cfrc import cfrc_ext
from phyz_env._physics.data.sensors import Forces, Sensors
from phyz_env._physics.data.solution import Solution
from phyz_env._physics.smooth.coefficients import joint_armature, tendon_armature
from phyz_env._physics.smooth.frames import Objects
from phyz_env._physics.smooth.kinematics import Kinematics
from phyz_env._physics.smooth.rne import inertial_forces, link_inertias
from phyz_env._physics.smooth.tendon_inertia import added_inertia, drift
from phyz_env._physics.smooth.tendons import tendon_paths
from phyz_env._physics.smooth.tree import Skeleton
from phyz_env._physics.spatial import join, point_motion, symmetric
from phyz_env._trace.graph import Vector, anchored
from phyz_env._trace.ops import vector, zeros


class State(NamedTuple):
    offset: Vector
    velocity: Vector


class Data:
    """As after `mj_step`, all but `qpos` and `qvel` lag: they are those of the last dynamics evaluation."""

    act: Vector  # which does not lag either
    actuator_force: Vector
    sensed: Callable[[], State] | None = None  # the state that sensors see, where that is not the lagging one
    sensed_forces: Callable[[int], Vector] | None = None  # the sensors of forces, where those of that state are gone
    force_table = "body_force"  # Each Data of one trace that reads `cfrc_ext` needs a name of its own.

    def __init__(
        self,
        skeleton: Skeleton,
        base: Vector,
        now: State,
        lagging: Callable[[], State],
        qfrc_actuator: Vector,
        solution: Solution | None = None,
    ) -> None:
        self.model = skeleton.model
        self.now = now
        self.qpos = vector(map(anchored, base, now.offset))
        self.qvel = now.velocity
        self.qfrc_actuator = qfrc_actuator
        self._skeleton, self._base, self._get_lagging, self._solution = skeleton, base, lagging, solution

    @cached_property
    def lagging(self) -> State:
        return self._get_lagging()

    def xpos(self, body: int | str) -> Vector:
        return self.objects.point(self.model.index("body", body), zeros(3))

    def subtree_com(self, body: int | str) -> Vector:
        return self.objects.subtree_com(self.model.index("body", body))

    def sensor(self, sensor: int | str) -> Vector:
        return self._sensors.read(self.model.index("sensor", sensor))

    @property
    def needs_forces(self) -> bool:
        """Whether what has been read so far needs the solver to run after a reset too."""
        return "qfrc_constraint" in vars(self) or ("_sensors" in vars(self) and self._sensors.needs_forces)

    @cached_property
    def objects(self) -> Objects:
        return Objects(self._kinematics, self.lagging.velocity)

    @cached_property
    def ten_length(self) -> Vector:
        return vector(path.length for path in tendon_paths(self._kinematics))

    @cached_property
    def ten_velocity(self) -> Vector:
        return vector(path.rate(self.lagging.velocity) for path in tendon_paths(self._kinematics))

    @cached_property
    def cinert(self) -> Vector:
        m, rows = self.model, [zeros(10)]
        for b in range(1, m.nbody):
            tree = self.objects.tree_under(m.body_rootid[b])
            frame = self.objects.inertial_pose(b, tree)
            arm = frame.position - self.objects.centre(m.body_rootid[b], tree)
            moment = arm * m.body_mass[b]
            inertia = (frame.rotation * m.body_inertia[b]) @ frame.rotation.T - np.outer(moment, arm)
            diagonal = inertia.diagonal() + moment @ arm
            rows.append(join(diagonal, inertia[[0, 0, 1], [1, 2, 2]], moment, vector([m.body_mass[b]])))
        return vector(rows)

    @cached_property
    def cvel(self) -> Vector:
        kinematics, rows = self._kinematics, []
        motions = kinematics.motions(kinematics.to_links(self.lagging.velocity))
        for link, root in zip(self._skeleton.body_link, self.model.body_rootid, strict=True):
            motion = kinematics.world_motion(link, motions[link])
            arm = self.objects.centre(root, self._skeleton.tree_of(link)) - kinematics.poses[link].position
            rows.append(join(motion[:3], point_motion(motion, arm)))
        return vector(rows)

    @cached_property
    def qacc(self) -> Vector:
        return self._kinematics.from_links(self.solution().qacc_link())

    @cached_property
    def qfrc_bias(self) -> Vector:
        kinematics = self._kinematics
        forces = inertial_forces(kinematics, link_inertias(self._skeleton), kinematics.to_links(self.lagging.velocity))
        bias, armature = kinematics.from_links(kinematics.joint_forces(forces)), tendon_armature(self.model)
        for tendon in np.flatnonzero(armature).tolist():
            bias = bias + tendon_paths(kinematics)[tendon].row * (armature[tendon] * drift(self.objects, tendon))
        return bias

    @cached_property
    def mass_matrix(self) -> Vector:
        """Each column is the momentum that a unit velocity of one joint gives."""
        kinematics, inertias, columns = self._kinematics, link_inertias(self._skeleton), []
        of_tendons = added_inertia(kinematics)
        for unit in np.eye(self.model.nv).astype(object):
            motions = kinematics.motions(rates := kinematics.to_links(unit))
            momenta = (inertia @ motions[link] for link, inertia in enumerate(inertias))
            column = kinematics.joint_forces(momenta) + of_tendons @ rates
            columns.append(kinematics.from_links(column) + unit * joint_armature(self.model))
        return symmetric(vector(columns).T)

    @cached_property
    def qfrc_constraint(self) -> Vector:
        return self.solution().qfrc_constraint(self._kinematics)

    @cached_property
    def cfrc_ext(self) -> Vector:
        """Each body's contact torque and force, about the centre of mass of its root's subtree."""
        return cfrc_ext(self.objects, self.solution(), self.actuator_force, self.force_table)

    @cached_property
    def _sensors(self) -> Sensors:
        if self._solution is None:
            raise ValueError("sensors are not kept from one step to the next")
        seen = self
        if self.sensed is not None:
            seen = Data(self._skeleton, self._base, self.now, self.sensed, self.qfrc_actuator, self._solution)
            seen.actuator_force = self.actuator_force
        forces = Forces(self.qfrc_actuator, self.actuator_force, lambda: seen.cfrc_ext)
        return Sensors(seen.objects, self._solution, forces, self.sensed_forces)

    def solution(self) -> Solution:
        if self._solution is None:
            raise ValueError("constraint forces are not kept from one step to the next")
        return self._solution

    @cached_property
    def _kinematics(self) -> Kinematics:
        return Kinematics(self._skeleton, self._base, self.lagging.offset)
