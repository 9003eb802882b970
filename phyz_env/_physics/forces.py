"""Motors, fixed tendons, springs, dampers and the surrounding fluid."""

import math

from phyz_env._physics.kinematics import Kinematics
from phyz_env._physics.links import WORLD
from phyz_env._physics.model import BALL, FREE, TENDON_TRANSMISSION, Model
from phyz_env._physics.smooth import inertial_frame
from phyz_env._physics.spatial import conjugate, join, quaternion_product, rotation_vector, unit_quaternion
from phyz_env._physics.tendons import tendon_paths
from phyz_env._trace.graph import Scalar, Vector
from phyz_env._trace.ops import clip, maximum, sqrt, vector, zeros


def _tendon_joints(m: Model, tendon: int) -> list[tuple[int, Scalar]]:
    path = range(m.tendon_adr[tendon], m.tendon_adr[tendon] + m.tendon_num[tendon])
    return [(m.wrap_objid[k], m.wrap_prm[k]) for k in path]


def motor_forces(m: Model, ctrl: Vector) -> Vector:
    """MuJoCo's qfrc_actuator."""
    total = zeros(m.nv)
    for k, control in enumerate(ctrl):
        if m.actuator_ctrllimited[k]:
            control = clip(control, *m.actuator_ctrlrange[k])
        force = control * m.actuator_gainprm[k, 0]
        if m.actuator_forcelimited[k]:
            force = clip(force, *m.actuator_forcerange[k])
        target = m.actuator_trnid[k, 0]
        on_tendon = m.actuator_trntype[k] == TENDON_TRANSMISSION
        for joint, arm in _tendon_joints(m, target) if on_tendon else [(target, 1.0)]:
            total[m.jnt_dofadr[joint]] += force * (arm * m.actuator_gear[k, 0])
    for joint, dof in enumerate(m.jnt_dofadr):
        if m.jnt_actfrclimited[joint] and m.nu:
            total[dof] = clip(total[dof], *m.jnt_actfrcrange[joint])
    return total


def _joint_stretch(m: Model, q: Vector, joint: int) -> Vector:
    """How far a joint is from its spring's rest, along its degrees of freedom."""
    kind, at = m.jnt_type[joint], m.jnt_qposadr[joint]
    end = at + {FREE: 3, BALL: 0}.get(kind, 1)
    straight = q[at:end] - m.qpos_spring[at:end]
    if kind not in (FREE, BALL):
        return straight
    turn = quaternion_product(conjugate(m.qpos_spring[end : end + 4]), unit_quaternion(q[end : end + 4]))
    return join(straight, rotation_vector(turn))


def spring_damper_forces(kinematics: Kinematics, v: Vector) -> Vector:
    m = kinematics.skeleton.model
    total = -(v * m.dof_damping)
    for j, dof in enumerate(m.jnt_dofadr):
        stretch = _joint_stretch(m, kinematics.q, j)
        total[dof : dof + len(stretch)] -= stretch * m.jnt_stiffness[j]
    for t, path in enumerate(tendon_paths(kinematics)):
        stretch = path.length - clip(path.length, *m.tendon_lengthspring[t])
        total -= path.row * (stretch * m.tendon_stiffness[t] + path.rate(v) * m.tendon_damping[t])
    return total


def fluid_forces(kinematics: Kinematics, motions: dict[int, Vector]) -> list[Vector]:
    """The drag on each link, with every body taken as the box that has its inertia."""
    skeleton, m = kinematics.skeleton, kinematics.skeleton.model
    forces = [zeros(6) for _ in skeleton.links]
    if not (m.density > 0 or m.viscosity > 0):
        return forces
    for b, link in enumerate(skeleton.body_link):
        if link == WORLD or m.body_mass[b] < 1e-15:
            continue
        frame, inertia = inertial_frame(skeleton, b), m.body_inertia[b]
        wind = join(zeros(3), m.wind @ kinematics.poses[link].rotation)
        motion = frame.motion_to_child(motions[link] - wind)
        x = sqrt(maximum(sum(inertia) - 2 * inertia, 1e-15) * 6 / m.body_mass[b])
        y, z, diameter = x[[1, 2, 0]], x[[2, 0, 1]], sum(x) / 3
        viscous = vector([diameter**3] * 3 + [3 * diameter] * 3) * (math.pi * m.viscosity)
        quadratic = join(x * (y**4 + z**4) / 64, y * z / 2) * m.density
        forces[link] -= frame.force_to_parent(motion * (viscous + quadratic * abs(motion)))
    return forces
