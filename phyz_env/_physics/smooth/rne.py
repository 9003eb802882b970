"""Rigid inertias, and the forces that gravity and the motion itself call for."""

import numpy as np

from phyz_env._physics.smooth.kinematics import Kinematics
from phyz_env._physics.smooth.tree import WORLD, Skeleton
from phyz_env._physics.spatial import IDENTITY, Transform, cross, join, point_inertia, skew, symmetric
from phyz_env._trace.graph import Node, Vector
from phyz_env._trace.ops import maximum, vector, zeros

_UPPER = np.triu_indices(3)


def inertial_frame(skeleton: Skeleton, body: int) -> Transform:
    """A body's principal axes at its centre of mass, in its link."""
    return skeleton.attached(body, skeleton.model.body_ipos[body], skeleton.model.body_iquat[body])


def link_inertias(skeleton: Skeleton) -> list[Vector]:
    """Each link's 6x6 inertia about its own origin. Where the bodies vary, a world keeps these ready."""
    m = skeleton.model
    return list(map(unpacked_inertia, m.link_inertia)) if "link_inertia" in m.cells else summed_inertias(skeleton)


def packed_inertia(inertia: Vector) -> Vector:
    """The ten numbers of a rigid inertia: its rotational part, its first moment and its mass."""
    return join(inertia[_UPPER], inertia[[2, 0, 1, 3], [4, 5, 3, 3]])


def unpacked_inertia(numbers: Vector) -> Vector:
    inertia = zeros(6, 6)
    inertia[_UPPER], inertia[:3, 3:], inertia[3:, 3:] = numbers[:6], skew(numbers[6:9]), IDENTITY * numbers[9]
    return symmetric(inertia)


def summed_inertias(skeleton: Skeleton) -> list[Vector]:
    m = skeleton.model
    inertias = [zeros(6, 6) for _ in skeleton.links]
    for b, link in enumerate(skeleton.body_link):
        if link != WORLD:
            frame = inertial_frame(skeleton, b)
            inertias[link] += point_inertia(IDENTITY * m.body_mass[b], frame.position)
            inertias[link][:3, :3] += (frame.rotation * m.body_inertia[b]) @ frame.rotation.T
    return [_without_rounding(inertia) for inertia in inertias]


def central_inertias(skeleton: Skeleton) -> list[tuple[Vector, Vector]]:
    """Each link's centre of mass, and its 6x6 inertia about that."""
    m, found = skeleton.model, []
    for j in range(len(skeleton.links)):
        frames = {b: inertial_frame(skeleton, b) for b, link in enumerate(skeleton.body_link) if link == j}
        mass = maximum(sum((m.body_mass[b] for b in frames), 0.0), 1e-30)
        centre = sum((frame.position * (m.body_mass[b] / mass) for b, frame in frames.items()), zeros(3))
        inertia = zeros(6, 6)
        for b, frame in frames.items():
            inertia += point_inertia(IDENTITY * m.body_mass[b], frame.position - centre)
            inertia[:3, :3] += (frame.rotation * m.body_inertia[b]) @ frame.rotation.T
        inertia[:3, 3:] = inertia[3:, :3] = 0.0
        found.append((centre, inertia))
    return found


def _without_rounding(inertia: Vector) -> Vector:
    """Clears what the compiler's eigenvectors leave of a true zero, so that it folds."""
    if any(isinstance(x, Node) for x in inertia.flat):
        return inertia
    scale = abs(inertia.diagonal()) ** 0.5
    return vector(
        [0.0 if abs(x) < 1e-13 * scale[i] * scale[k] else x for k, x in enumerate(row)] for i, row in enumerate(inertia)
    )


def inertial_forces(kinematics: Kinematics, inertias: list[Vector], rates: Vector) -> list[Vector]:
    """The force on each link that holds all joint accelerations at zero, against gravity too."""
    return [inertial_force(x, *motion) for motion, x in zip(kinematics.unaccelerated(rates), inertias, strict=True)]


def inertial_force(inertia: Vector, spin: Vector, spin_rate: Vector, acceleration: Vector) -> Vector:
    """The inertia, the acceleration and the result are all about one point of the link."""
    momentum = inertia[:, :3] @ spin
    turning = join(cross(spin, momentum[:3]), cross(spin, momentum[3:]))
    return inertia @ join(spin_rate, acceleration) + turning
