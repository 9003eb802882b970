"""Where bodies, geoms, sites and subtrees are, and how they move."""

from functools import cached_property
from typing import NamedTuple

from phyz_env._physics.model import BALL, FREE, HINGE
from phyz_env._physics.smooth.kinematics import Kinematics
from phyz_env._physics.smooth.rne import inertial_frame
from phyz_env._physics.smooth.tree import WORLD
from phyz_env._physics.spatial import Transform, cross, point_motion, quaternion_product, unit_quaternion
from phyz_env._trace.graph import Vector
from phyz_env._trace.ops import maximum, same, sin_cos, vector, where, zeros

INERTIAL, BODY, GEOM, SITE = 1, 2, 5, 6  # MuJoCo's object types body, xbody, geom and site


class Object(NamedTuple):
    """A frame that is fixed in a body."""

    body: int
    position: Vector
    quaternion: Vector


class Objects:
    """Velocities and accelerations have the world's axes."""

    def __init__(self, kinematics: Kinematics, v: Vector) -> None:
        self.kinematics, self._skeleton, self.model = kinematics, kinematics.skeleton, kinematics.skeleton.model
        self.v, self._rates = v, kinematics.to_links(v)
        self._centres: dict[tuple[int, int], Vector] = {}

    def find(self, kind: int, index: int) -> Object:
        m = self.model
        if kind == BODY:
            return Object(index, zeros(3), vector([1.0, 0.0, 0.0, 0.0]))
        if kind == INERTIAL:
            return Object(index, vector(m.body_ipos[index]), vector(m.body_iquat[index]))
        if kind == GEOM:
            return Object(m.geom_bodyid[index], vector(m.geom_pos[index]), vector(m.geom_quat[index]))
        return Object(m.site_bodyid[index], vector(m.site_pos[index]), vector(m.site_quat[index]))

    def tree(self, thing: Object) -> int:
        return self._skeleton.tree_of(self._link(thing))

    def pose(self, thing: Object, tree: int) -> Transform:
        """Measured from a tree's origin."""
        link, attached = self._link(thing), self._skeleton.attached(*thing)
        own = tree == self.tree(thing)
        return (self.kinematics.poses[link] if own else self.kinematics.pose_in(link, tree)) @ attached

    def rotation(self, thing: Object) -> Vector:
        return self.pose(thing, self.tree(thing)).rotation

    def quaternion(self, thing: Object) -> Vector:
        """Built up joint by joint, because a rotation matrix would lose MuJoCo's sign."""
        m, q, body, turn = self.model, self.kinematics.q, thing.body, thing.quaternion
        while body:
            for joint in reversed(range(m.body_jntadr[body], m.body_jntadr[body] + m.body_jntnum[body])):
                kind, at = m.jnt_type[joint], m.jnt_qposadr[joint]
                if kind == FREE:
                    return quaternion_product(unit_quaternion(q[at + 3 : at + 7]), turn)
                if kind == BALL:
                    turn = quaternion_product(unit_quaternion(q[at : at + 4]), turn)
                elif kind == HINGE:
                    sine, cosine = sin_cos((q[at] - m.qpos0[at]) * 0.5)
                    turn = quaternion_product(vector([cosine, *(vector(m.jnt_axis[joint]) * sine)]), turn)
            rest = unit_quaternion(vector(m.body_quat[body]))
            if m.body_mocapid[body] >= 0:
                rest = unit_quaternion(self._skeleton.mocap_quat.get().reshape(-1, 4)[m.body_mocapid[body]])
            body, turn = m.body_parentid[body], quaternion_product(rest, turn)
        return turn

    def velocity(self, thing: Object) -> tuple[Vector, Vector]:
        """Angular and linear."""
        link = self._link(thing)
        motion, rotation = self._motions[link], self.kinematics.poses[link].rotation
        return rotation @ motion[:3], rotation @ point_motion(motion, self._skeleton.attached(*thing).position)

    def acceleration(self, thing: Object, joint_rates: Vector) -> tuple[Vector, Vector]:
        """Angular, and linear less gravity, given the joints' accelerations along the links' axes."""
        link, arm = self._link(thing), self._skeleton.attached(*thing).position
        spin, angular, linear = self._unaccelerated[link]
        driven, rotation = self.kinematics.motions(joint_rates)[link], self.kinematics.poses[link].rotation
        angular = angular + driven[:3]
        linear = linear + driven[3:] + cross(angular, arm) + cross(spin, cross(spin, arm))
        return rotation @ angular, rotation @ linear

    def point(self, body: int, local: Vector) -> Vector:
        link = self._skeleton.body_link[body]
        position = self.kinematics.poses[link].point(self._skeleton.attached(body, local).position)
        return self.kinematics.in_world(self._skeleton.tree_of(link), position)

    def subtree(self, root: int) -> list[int]:
        bodies = [root]
        for b in range(root + 1, self.model.nbody):
            if self.model.body_parentid[b] in bodies:
                bodies.append(b)
        return bodies

    def tree_under(self, root: int) -> int:
        links = (self._skeleton.body_link[b] for b in self.subtree(root))
        return self._skeleton.tree_of(next((link for link in links if link != WORLD), WORLD))

    def inertial_pose(self, body: int, tree: int) -> Transform:
        return self.kinematics.pose_in(self._skeleton.body_link[body], tree) @ inertial_frame(self._skeleton, body)

    def centre(self, root: int, tree: int) -> Vector:
        """A subtree's centre of mass, measured from a tree's origin."""
        if (root, tree) not in self._centres:
            bodies, mass = self.subtree(root), self.model.body_mass
            total = sum(mass[b] for b in bodies)
            shares = {b: where(total > 1e-15, mass[b] / maximum(total, 1e-15), float(b == root)) for b in bodies}
            points = (self.inertial_pose(b, tree).position * x for b, x in shares.items() if not same(x, 0.0))
            self._centres[root, tree] = sum(points, zeros(3))
        return self._centres[root, tree]

    def subtree_com(self, root: int) -> Vector:
        tree = self.tree_under(root)
        return self.kinematics.in_world(tree, self.centre(root, tree))

    def _link(self, thing: Object) -> int:
        return self._skeleton.body_link[thing.body]

    @cached_property
    def _motions(self) -> dict[int, Vector]:
        return self.kinematics.motions(self._rates)

    @cached_property
    def _unaccelerated(self) -> dict[int, tuple[Vector, Vector, Vector]]:
        links = dict(enumerate(self.kinematics.unaccelerated(self._rates)))
        return links | {WORLD: (zeros(3), zeros(3), vector(-self.model.gravity))}
