"""Where the bodies, geoms and sites that sensors name are, and how they move."""

from functools import cached_property
from typing import NamedTuple

from phyz_env._physics.model import BALL, FREE, HINGE
from phyz_env._physics.smooth.kinematics import Kinematics
from phyz_env._physics.smooth.rne import unaccelerated_links
from phyz_env._physics.smooth.tree import WORLD
from phyz_env._physics.spatial import Transform, cross, point_motion, quaternion_product, unit_quaternion
from phyz_env._trace.graph import Vector
from phyz_env._trace.ops import sin_cos, vector, zeros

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
        self._rates = kinematics.to_links(v)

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
            rest = vector(m.body_quat[body])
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

    def _link(self, thing: Object) -> int:
        return self._skeleton.body_link[thing.body]

    @cached_property
    def _motions(self) -> dict[int, Vector]:
        return self.kinematics.motions(self._rates)

    @cached_property
    def _unaccelerated(self) -> dict[int, tuple[Vector, Vector, Vector]]:
        links = dict(enumerate(unaccelerated_links(self.kinematics, self._rates)))
        return links | {WORLD: (zeros(3), zeros(3), vector(-self.model.gravity))}
