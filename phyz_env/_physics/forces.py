"""Motors, fixed tendons, springs, dampers and the surrounding fluid."""

import math

from phyz_env._physics.kinematics import Kinematics
from phyz_env._physics.links import WORLD
from phyz_env._physics.model import FREE, TENDON_TRANSMISSION, Model
from phyz_env._physics.smooth import inertial_frame
from phyz_env._physics.spatial import join
from phyz_env._trace.graph import Scalar, Vector
from phyz_env._trace.ops import clip, maximum, sqrt, vector, zeros


def _tendon_joints(m: Model, tendon: int) -> list[tuple[int, Scalar]]:
    path = range(m.tendon_adr[tendon], m.tendon_adr[tendon] + m.tendon_num[tendon])
    return [(m.wrap_objid[k], m.wrap_prm[k]) for k in path]


def _tendon_sums(m: Model, values: Vector, address: Vector) -> Vector:
    return vector(sum((values[address[j]] * k for j, k in _tendon_joints(m, t)), 0.0) for t in range(m.ntendon))


def tendon_lengths(m: Model, q: Vector) -> Vector:
    return _tendon_sums(m, q, m.jnt_qposadr)


def tendon_velocities(m: Model, v: Vector) -> Vector:
    return _tendon_sums(m, v, m.jnt_dofadr)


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


def spring_damper_forces(m: Model, q: Vector, v: Vector) -> Vector:
    total = -(v * m.dof_damping)
    for j in range(m.njnt):
        if m.jnt_type[j] != FREE:
            address = m.jnt_qposadr[j]
            total[m.jnt_dofadr[j]] -= (q[address] - m.qpos_spring[address]) * m.jnt_stiffness[j]
    for t, (length, rate) in enumerate(zip(tendon_lengths(m, q), tendon_velocities(m, v), strict=True)):
        stretch = length - clip(length, *m.tendon_lengthspring[t])
        tension = stretch * m.tendon_stiffness[t] + rate * m.tendon_damping[t]
        for joint, arm in _tendon_joints(m, t):
            total[m.jnt_dofadr[joint]] -= tension * arm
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
