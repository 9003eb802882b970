"""Where each link is and how it moves."""

import copy
from collections.abc import Iterable, Iterator
from functools import cached_property

from phyz_env._physics.model import BALL, FREE, HINGE
from phyz_env._physics.smooth.tree import MOCAP, WORLD, Link, Skeleton
from phyz_env._physics.spatial import IDENTITY, Transform, axis_rotation, cross, join, rotation_of, unit_quaternion
from phyz_env._trace.graph import Scalar, Vector, anchored
from phyz_env._trace.ops import opaque, sin_cos, vector, zeros


class Kinematics:
    """The links at positions `base + offset`, where base is zero but for the skeleton's wide coordinates.

    Poses have the world's axes but are measured from their own tree's origin, which takes up the base:
    float32 then resolves a robot as finely a kilometre from the world's origin as on it.
    """

    def __init__(self, skeleton: Skeleton, base: Vector, offset: Vector) -> None:
        self.skeleton = skeleton
        self._base, self._offset = base, offset
        self.q = vector(map(anchored, base, offset))
        self.transforms = [self._transform(*each) for each in enumerate(skeleton.links)]  # each link in its parent
        self.found_tendons: dict[int, tuple[Scalar, Vector]] = {}  # lengths and Jacobians that an engine has ready
        self.found_moments: dict[int, Vector] = {}  # of the adhesion actuators, from an engine that has the contacts

    def afresh(self) -> "Kinematics":
        """A copy that works out its poses again, which is cheaper for a GPU than keeping them all in memory."""
        other = copy.copy(self)
        vars(other).pop("poses", None)
        other.transforms = [
            Transform(opaque(local.rotation), local.position) if link.parent == WORLD else local
            for link, local in zip(self.skeleton.links, self.transforms, strict=True)
        ]
        return other

    def _transform(self, j: int, link: Link) -> Transform:
        if link.mocap is None:
            return self._across_joint(link, self.skeleton.rest(j))
        position = self.skeleton.mocap_pos.get().reshape(-1, 3)[link.mocap]
        turn = self.skeleton.mocap_quat.get().reshape(-1, 4)[link.mocap]
        placed = Transform(rotation_of(unit_quaternion(turn)), position)
        return placed if link.type == MOCAP else placed @ self._across_joint(link, self.skeleton.rest(j))

    def _across_joint(self, link: Link, rest: Transform) -> Transform:
        q = link.q
        if link.type == FREE:
            return Transform(rotation_of(unit_quaternion(self.q[q + 3 : q + 7])), self._offset[q : q + 3])
        if link.type == BALL:
            return Transform(rest.rotation @ rotation_of(unit_quaternion(self.q[q : q + 4])), rest.position)
        axis = link.dofs[0][1] % 3
        reference = self.skeleton.model.qpos0[q]
        if link.type == HINGE:
            sine, cosine = sin_cos(anchored(self._base[q], self._offset[q] - reference))
            return Transform(rest.rotation @ axis_rotation(axis, link.sign * sine, cosine), rest.position)
        direction = rest.rotation[:, axis] * link.sign
        if link.translates_tree:
            return Transform(rest.rotation, direction * self._offset[q])
        return Transform(rest.rotation, rest.position + direction * (self.q[q] - reference))

    @cached_property
    def poses(self) -> dict[int, Transform]:
        poses = {WORLD: Transform.identity()}
        for j, (link, local) in enumerate(zip(self.skeleton.links, self.transforms, strict=True)):
            if link.parent == WORLD and not link.translates_tree:
                poses[j] = Transform(local.rotation, zeros(3))
            else:
                poses[j] = poses[link.parent] @ local
        return poses

    @cached_property
    def origins(self) -> dict[int, Vector]:
        """Each tree's origin in the world. Only its first chain of slides moves it."""
        fixed, moving = {WORLD: zeros(3)}, {WORLD: zeros(3)}
        for j, link in enumerate(self.skeleton.links):
            if link.parent == WORLD:
                fixed[j] = zeros(3) if link.translates_tree else self.transforms[j].position
                moving[j] = self._base[link.q : link.q + 3] if link.type == FREE else zeros(3)
            if link.translates_tree and link.type != FREE:
                direction = self.poses[j].rotation[:, link.dofs[0][1] % 3] * link.sign
                start = self.poses[link.parent].rotation @ self.skeleton.rest(j).position
                fixed[link.tree] = fixed[link.tree] + start - direction * self.skeleton.model.qpos0[link.q]
                moving[link.tree] = moving[link.tree] + direction * self._base[link.q]
        return {tree: moving[tree] + fixed[tree] for tree in fixed}

    def pose_in(self, link: int, tree: int) -> Transform:
        """A link's pose, measured from the origin of any tree."""
        shift = self.origins[self.skeleton.tree_of(link)] - self.origins[tree]
        return Transform(IDENTITY, shift) @ self.poses[link]

    def in_world(self, tree: int, position: Vector) -> Vector:
        return vector(map(anchored, self.origins[tree], position))

    def to_links(self, values: Vector) -> Vector:
        """Velocities, accelerations or forces of the joints, from MuJoCo's axes to the links'."""
        result = values.copy()
        for link, local in zip(self.skeleton.links, self.transforms, strict=True):
            for i, _ in link.dofs[:1]:
                if link.type == FREE:
                    result[i : i + 3] = values[i : i + 3] @ local.rotation
                else:
                    result[i] = values[i] * link.sign
        return result

    def from_links(self, values: Vector) -> Vector:
        result = values.copy()
        for link, local in zip(self.skeleton.links, self.transforms, strict=True):
            for i, _ in link.dofs[:1]:
                if link.type == FREE:
                    result[i : i + 3] = local.rotation @ values[i : i + 3]
                else:
                    result[i] = values[i] * link.sign
        return result

    def motions(self, rates: Vector) -> dict[int, Vector]:
        """Each link's motion in its own frame, from joint rates along the links' axes."""
        motions = {WORLD: zeros(6)}
        for j, link in enumerate(self.skeleton.links):
            motions[j] = self.transforms[j].motion_to_child(motions[link.parent])
            for dof, axis in link.dofs:
                motions[j][axis] += rates[dof]
        return motions

    def unaccelerated(self, rates: Vector) -> Iterator[tuple[Vector, Vector, Vector]]:
        """Each link's spin, its rate of change, and its acceleration less gravity, while no joint accelerates.

        This is Newton-Euler with the plain acceleration of each link's origin, in which linear velocity does
        not appear, so nothing cancels at high speed.
        """
        skeleton = self.skeleton
        state = {WORLD: (zeros(3), zeros(3), vector(-skeleton.model.gravity))}
        for j, (link, local) in enumerate(zip(skeleton.links, self.transforms, strict=True)):
            spin, spin_rate, acceleration = state[link.parent]
            p, R = local.position, local.rotation
            acceleration = (acceleration + cross(spin_rate, p) + cross(spin, cross(spin, p))) @ R
            spin, spin_rate = spin @ R, spin_rate @ R
            own = zeros(6)
            for dof, axis in link.dofs:
                own[axis] = rates[dof]
            if link.type in (HINGE, BALL):
                spin_rate = spin_rate + cross(spin, own[:3])
            elif link.type != FREE:
                acceleration = acceleration + cross(spin, own[3:] * 2.0)
            spin = spin + own[:3]
            state[j] = spin, spin_rate, acceleration
            yield state[j]

    def joint_forces(self, forces: Iterable[Vector]) -> Vector:
        """The transpose of `motions`: what forces on the links amount to at the joints."""
        total = dict(enumerate(forces))
        result: list[Scalar] = [0.0] * self.skeleton.model.nv
        for j, link in reversed(list(enumerate(self.skeleton.links))):
            for dof, axis in link.dofs:
                result[dof] = total[j][axis]
            if link.parent != WORLD:
                total[link.parent] = total[link.parent] + self.transforms[j].force_to_parent(total[j])
        return vector(result)

    def row(self, link: int, force: Vector, ancestor: int = WORLD) -> Vector:
        """What a force in a link's frame amounts to at the joints below an ancestor, along MuJoCo's axes."""
        result = zeros(self.skeleton.model.nv)
        while link != ancestor:
            for dof, axis in self.skeleton.links[link].dofs:
                result[dof] = force[axis]
            force, link = self.transforms[link].force_to_parent(force), self.skeleton.links[link].parent
        return self.from_links(result)

    def world_motion(self, link: int, motion: Vector) -> Vector:
        """A link's motion turned to the world's axes, still about the link's origin."""
        rotation = self.poses[link].rotation
        return join(rotation @ motion[:3], rotation @ motion[3:])
