"""A tendon's armature: the inertia of a spool or a rotor that turns as the tendon's length changes."""

import numpy as np

from phyz_env._physics.smooth.coefficients import tendon_armature
from phyz_env._physics.smooth.frames import SITE, Objects
from phyz_env._physics.smooth.kinematics import Kinematics
from phyz_env._physics.smooth.tendons import Placement, is_fixed, segments, tendon_path
from phyz_env._trace.graph import Scalar, Vector
from phyz_env._trace.ops import dot, maximum, nonzero, sum_of_squares, zeros

_SHORTEST = 1e-15


def added_inertia(kinematics: Kinematics) -> Vector:
    """What the tendons add to the mass matrix, along the links' axes. As in MuJoCo, that couples no two branches."""
    skeleton, m = kinematics.skeleton, kinematics.skeleton.model
    matrix, armature = zeros(m.nv, m.nv), tendon_armature(m)
    for tendon in np.flatnonzero(armature).tolist():
        row = kinematics.to_links(tendon_path(kinematics, tendon).row)
        for i in (dofs := nonzero(row)):
            for j in dofs:
                if j <= i and skeleton.common_ancestor(*m.dof_jntid[[i, j]]) == m.dof_jntid[j]:
                    matrix[i, j] = matrix[j, i] = matrix[i, j] + row[i] * armature[tendon] * row[j]
    return matrix


def drift(objects: Objects, tendon: int) -> Scalar:
    """The acceleration of a tendon's length while no joint accelerates. The tendon must wrap no geom."""
    kinematics, m, total = objects.kinematics, objects.model, 0.0
    for segment in () if is_fixed(m, tendon) else segments(kinematics.skeleton, tendon):
        span = Placement(kinematics, segment.last_link).span(segment)[0]
        start, end = (objects.find(SITE, site) for site in segment.sites)
        velocity = objects.velocity(end)[1] - objects.velocity(start)[1]
        acceleration = objects.acceleration(end, zeros(m.nv))[1] - objects.acceleration(start, zeros(m.nv))[1]
        across = velocity - span.leaving * dot(velocity, span.leaving)
        swing = sum_of_squares(across) * span.length / maximum(span.length * span.length, _SHORTEST**2)
        total += (dot(acceleration, span.leaving) + swing) / segment.divisor
    return total
