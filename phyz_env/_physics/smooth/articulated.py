"""Solves with the mass matrix in linear time, by the articulated-body recursion.

Whatever stiffens one link against the world, or one joint, only adds to that link's or joint's inertia.
So the same recursion solves the Newton systems of ground contacts, limits and implicit damping.
"""

from collections.abc import Callable

import numpy as np

from phyz_env._physics.smooth.kinematics import Kinematics
from phyz_env._physics.smooth.tree import WORLD
from phyz_env._physics.spatial import symmetric
from phyz_env._trace.graph import Scalar, Vector
from phyz_env._trace.ops import dot, zeros

# Given a link, its inertia and the force on it, returns both with its contacts added.
ContactHessian = Callable[[int, Vector, Vector], tuple[Vector, Vector]]


class Articulated:
    """The factors of M + diag(joint_inertia) + supports, and its solution for one set of forces."""

    def __init__(
        self,
        kinematics: Kinematics,
        inertias: list[Vector],
        joint_inertia: Vector,
        joint_forces: Vector,
        hessian: ContactHessian | None = None,
    ) -> None:
        self._kinematics = kinematics
        links = kinematics.skeleton.links
        self._gain: dict[int, Vector] = {}  # how a joint gives way to the motion that reaches it
        self._mobility: dict[int, Scalar] = {}
        inertias, forces, free = list(inertias), [zeros(6) for _ in links], zeros(len(joint_forces))
        for j, link in reversed(list(enumerate(links))):
            inertia, force = hessian(j, inertias[j], forces[j]) if hessian else (inertias[j], forces[j])
            for dof, axis in reversed(link.dofs):
                column = inertia[axis]
                self._mobility[dof] = 1.0 / (column[axis] + joint_inertia[dof])
                gain = self._gain[dof] = column * self._mobility[dof]
                inertia = symmetric(inertia - np.outer(gain, column))
                inertia[axis] = inertia[:, axis] = gain * joint_inertia[dof]  # the same, without cancellation
                force, free[dof] = self._release(dof, axis, force, joint_forces[dof])
            if link.parent != WORLD:
                local = kinematics.transforms[j]
                inertias[link.parent] = symmetric(inertias[link.parent] + local.inertia_to_parent(inertia))
                forces[link.parent] = forces[link.parent] + local.force_to_parent(force)
        self.rates, self.motions = self._descend(free)

    def respond(self, link_forces: list[Vector], joint_forces: Vector) -> tuple[Vector, dict[int, Vector]]:
        """The joint and link accelerations that these forces alone would cause."""
        forces, free = list(link_forces), zeros(len(self._gain))
        for j, link in reversed(list(enumerate(self._kinematics.skeleton.links))):
            force = forces[j]
            for dof, axis in reversed(link.dofs):
                force, free[dof] = self._release(dof, axis, force, joint_forces[dof])
            if link.parent != WORLD:
                forces[link.parent] = forces[link.parent] + self._kinematics.transforms[j].force_to_parent(force)
        return self._descend(free)

    def _release(self, dof: int, axis: int, force: Vector, joint_force: Scalar) -> tuple[Vector, Scalar]:
        """The force that passes a joint, and the joint's acceleration if its parent stood still."""
        drive = force[axis] + joint_force
        return force - self._gain[dof] * drive, drive * self._mobility[dof]

    def _descend(self, free: Vector) -> tuple[Vector, dict[int, Vector]]:
        rates, motions = free.copy(), {WORLD: zeros(6)}
        for j, link in enumerate(self._kinematics.skeleton.links):
            motions[j] = self._kinematics.transforms[j].motion_to_child(motions[link.parent])
            for dof, axis in link.dofs:
                rates[dof] = free[dof] - dot(self._gain[dof], motions[j])
                motions[j][axis] += rates[dof]
        return rates, motions
