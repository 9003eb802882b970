"""What a task can read of a world, under the names of MuJoCo's `MjData`. Each field is computed on first use."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from phyz_env._physics.constraint.contact import ContactRows
from phyz_env._physics.constraint.solver import Solver
from phyz_env._physics.data.cfrc import external_loads
from phyz_env._physics.data.sensors import Sensors
from phyz_env._physics.smooth.frames import Objects
from phyz_env._physics.smooth.kinematics import Kinematics
from phyz_env._physics.smooth.rne import inertial_frame
from phyz_env._physics.smooth.tendons import tendon_paths
from phyz_env._physics.smooth.tree import WORLD, Skeleton
from phyz_env._physics.spatial import Transform, join, point_force, point_motion
from phyz_env._trace.graph import Scalar, Vector, anchored
from phyz_env._trace.ops import maximum, same, vector, where, zeros
from phyz_env._trace.variables import Table, lookup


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
        solver: Solver | None = None,
    ) -> None:
        self.model = skeleton.model
        self.now = now
        self.qpos = vector(map(anchored, base, now.offset))
        self.qvel = now.velocity
        self.qfrc_actuator = qfrc_actuator
        self._skeleton, self._base, self._get_lagging, self._solver = skeleton, base, lagging, solver

    @cached_property
    def lagging(self) -> State:
        return self._get_lagging()

    def xpos(self, body: int | str) -> Vector:
        return self._point(self.model.index("body", body), zeros(3))

    def subtree_com(self, body: int | str) -> Vector:
        index = self.model.index("body", body)
        tree = self._tree_under(index)
        return self._kinematics.in_world(tree, self._centre(index, tree))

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
            tree = self._tree_under(m.body_rootid[b])
            frame = self._inertial_pose(b, tree)
            arm = frame.position - self._centre(m.body_rootid[b], tree)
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
            arm = self._centre(root, self._skeleton.tree_of(link)) - kinematics.poses[link].position
            rows.append(join(motion[:3], point_motion(motion, arm)))
        return vector(rows)

    @cached_property
    def qfrc_constraint(self) -> Vector:
        return self._constraints().joint_forces(self._kinematics)

    @cached_property
    def cfrc_ext(self) -> Vector:
        """Each body's contact torque and force, about the centre of mass of its root's subtree."""
        m, contact_rows = self.model, self._constraints().contact_rows
        table = Table(self.force_table, m.nbody, 6, fold=False)

        def add(rows: ContactRows, row: Scalar, _: Vector) -> None:
            contact, torque, force = rows.wrench(row)
            for side, sign in enumerate((-1.0, 1.0)):
                bodies = [m.geom_bodyid[pair.geoms[side]] for pair in rows.pairs]
                if any(bodies):
                    keys = [(m.body_rootid[b], pair.tree) for b, pair in zip(bodies, rows.pairs, strict=True)]
                    known = sorted({key for key in keys if key[0]})
                    which = rows.of_pair(contact, [np.uint32(known.index(key) if key[0] else 0) for key in keys])
                    centre = vector(lookup([centres[key][k] for key in known], which) for k in range(3))
                    body = rows.of_pair(contact, [np.uint32(b) for b in bodies])
                    wrench = point_force(force * sign, contact.position - centre) + join(torque * sign, zeros(3))
                    table[body] = table[body] + wrench

        pairs = [pair for rows in contact_rows for pair in rows.pairs]
        touched = sorted({m.geom_bodyid[geom] for pair in pairs for geom in pair.geoms})
        keys = sorted({(m.body_rootid[m.geom_bodyid[geom]], pair.tree) for pair in pairs for geom in pair.geoms})
        centres = {key: self._centre(*key) for key in keys if key[0]}
        for b in touched:
            table[b] = zeros(6)
        for rows in contact_rows:
            rows.each(partial(add, rows))
        total = vector(table[b] if b and b in touched else zeros(6) for b in range(m.nbody))
        loads = external_loads(self._kinematics, self._constraints(), self.lagging.velocity, self.actuator_force)
        for body, point, torque, force in (load for load in loads if load.body):
            centre = self._centre(m.body_rootid[body], self._skeleton.tree_of(self._skeleton.body_link[body]))
            total[body] += point_force(force, point - centre) + join(torque, zeros(3))
        return total

    @cached_property
    def _sensors(self) -> Sensors:
        if self._solver is None:
            raise ValueError("sensors are not kept from one step to the next")
        if self.sensed is None:
            return Sensors(self, self._solver)
        earlier = Data(self._skeleton, self._base, self.now, self.sensed, self.qfrc_actuator, self._solver)
        earlier.actuator_force, earlier.sensed_forces = self.actuator_force, self.sensed_forces
        return Sensors(earlier, self._solver)

    def _constraints(self) -> Solver:
        if self._solver is None:
            raise ValueError("constraint forces are not kept from one step to the next")
        return self._solver

    @cached_property
    def _kinematics(self) -> Kinematics:
        return Kinematics(self._skeleton, self._base, self.lagging.offset)

    def _point(self, body: int, local: Vector) -> Vector:
        link = self._skeleton.body_link[body]
        position = self._kinematics.poses[link].point(self._skeleton.attached(body, local).position)
        return self._kinematics.in_world(self._skeleton.tree_of(link), position)

    def _subtree(self, root: int) -> list[int]:
        bodies = [root]
        for b in range(root + 1, self.model.nbody):
            if self.model.body_parentid[b] in bodies:
                bodies.append(b)
        return bodies

    def _tree_under(self, root: int) -> int:
        links = (self._skeleton.body_link[b] for b in self._subtree(root))
        return self._skeleton.tree_of(next((link for link in links if link != WORLD), WORLD))

    def _inertial_pose(self, body: int, tree: int) -> Transform:
        return self._kinematics.pose_in(self._skeleton.body_link[body], tree) @ inertial_frame(self._skeleton, body)

    @cached_property
    def _centres(self) -> dict[tuple[int, int], Vector]:
        return {}

    def _centre(self, root: int, tree: int) -> Vector:
        """A subtree's centre of mass, measured from a tree's origin."""
        if (root, tree) not in self._centres:
            bodies, mass = self._subtree(root), self.model.body_mass
            total = sum(mass[b] for b in bodies)
            shares = {b: where(total > 1e-15, mass[b] / maximum(total, 1e-15), float(b == root)) for b in bodies}
            points = (self._inertial_pose(b, tree).position * x for b, x in shares.items() if not same(x, 0.0))
            self._centres[root, tree] = sum(points, zeros(3))
        return self._centres[root, tree]
