"""The passive forces: springs, dampers, gravity compensation and the surrounding fluid; and `xfrc_applied`."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from phyz_env._physics.model import BALL, FREE, TENDON_TRANSMISSION, Model, enabled
from phyz_env._physics.smooth.coefficients import (
    joint_dampers,
    joint_springs,
    potential,
    secant,
    tangent,
    tendon_dampers,
    tendon_springs,
)
from phyz_env._physics.smooth.ellipsoid_fluid import Ellipsoid
from phyz_env._physics.smooth.kinematics import Kinematics
from phyz_env._physics.smooth.rne import inertial_frame
from phyz_env._physics.smooth.tendons import Coordinate, is_fixed, tendon_paths
from phyz_env._physics.smooth.tree import WORLD
from phyz_env._physics.spatial import (
    Transform,
    conjugate,
    join,
    point_force,
    quaternion_product,
    rotation_vector,
    unit_quaternion,
)
from phyz_env._trace.graph import Scalar, Vector
from phyz_env._trace.ops import clip, inverse_sqrt, maximum, norm, sqrt, vector, where, zeros


def _stretches(m: Model, q: Vector, joint: int) -> list[tuple[Vector, Scalar]]:
    """For each of a joint's springs: how far it is from rest, along the degrees of freedom, and the size of that."""
    kind, at = m.jnt_type[joint], m.jnt_qposadr[joint]
    end = at + {FREE: 3, BALL: 0}.get(kind, 1)
    straight = q[at:end] - m.qpos_spring[at:end]
    if kind not in (FREE, BALL):
        return [(straight, straight[0])]
    turn = quaternion_product(conjugate(m.qpos_spring[end : end + 4]), unit_quaternion(q[end : end + 4]))
    return [(x, norm(x)) for x in (straight, rotation_vector(turn))]


def _joint_spring(m: Model, q: Vector, joint: int, coefficients: Vector) -> Vector:
    """The force that holds a joint away from its spring's rest."""
    return join(*(x * secant(coefficients, size) for x, size in _stretches(m, q, joint)))


def joint_damping(m: Model, v: Vector) -> Vector:
    """How fast each dof's damper grows with its velocity."""
    return vector(map(tangent, joint_dampers(m), abs(v)))


class Tension(NamedTuple):
    force: Scalar
    damping: Scalar  # how fast that grows with the tendon's velocity


def tendon_tensions(m: Model, paths: list[Coordinate], v: Vector) -> list[Tension]:
    """Those of the tendons' springs and dampers."""
    tensions = []
    for t, (path, stiffness, damping) in enumerate(zip(paths, tendon_springs(m), tendon_dampers(m), strict=True)):
        low, high = m.tendon_lengthspring[t]
        stretch, rate = path.length - clip(path.length, low, high), path.rate(v)
        spring, damper = stretch * secant(stiffness, stretch), rate * secant(damping, abs(rate))
        share = 1.0
        if not is_fixed(m, t) and low == 0 < high:
            # A cable only pulls. Its damper levels off at the spring's force, or at twice that while it lengthens.
            spring = maximum(spring, 0.0)
            most = where(damper > 0.0, spring * 2.0, spring)
            share = most * inverse_sqrt(maximum(most * most + damper * damper, 1e-30))
        tensions.append(Tension(spring + damper * share, share * share * share * tangent(damping, abs(rate))))
    return tensions


def smooth_tensions(kinematics: Kinematics, v: Vector, actuator_force: Vector) -> list[Scalar]:
    """What each tendon's spring, damper and actuators pull with."""
    m = kinematics.skeleton.model
    tensions = [tension.force for tension in tendon_tensions(m, tendon_paths(kinematics), v)]
    for k in np.flatnonzero(m.actuator_trntype == TENDON_TRANSMISSION).tolist():
        tensions[m.actuator_trnid[k, 0]] -= actuator_force[k] * m.actuator_gear[k, 0]
    return tensions


def spring_damper_forces(kinematics: Kinematics, v: Vector) -> Vector:
    m = kinematics.skeleton.model
    total = -(v * vector(map(secant, joint_dampers(m), abs(v))))
    for j, (dof, coefficients) in enumerate(zip(m.jnt_dofadr, joint_springs(m), strict=True)):
        force = _joint_spring(m, kinematics.q, j, coefficients)
        total[dof : dof + len(force)] -= force
    return total - sum(tendon_shares(kinematics, v), zeros(m.nv))


def tendon_shares(kinematics: Kinematics, v: Vector) -> list[Vector]:
    """Each tendon's passive tension at the joints."""
    paths = tendon_paths(kinematics)
    tensions = tendon_tensions(kinematics.skeleton.model, paths, v)
    return [path.row * tension.force for path, tension in zip(paths, tensions, strict=True)]


def spring_energy(kinematics: Kinematics) -> Scalar:
    m, total = kinematics.skeleton.model, 0.0
    for j, coefficients in enumerate(joint_springs(m)):
        total += sum(potential(coefficients, size) for _, size in _stretches(m, kinematics.q, j))
    for path, rest, coefficients in zip(
        tendon_paths(kinematics), m.tendon_lengthspring, tendon_springs(m), strict=True
    ):
        total += potential(coefficients, path.length - clip(path.length, *rest))
    return total


def any_passive(m: Model) -> bool:
    """Switching off both springs and dampers switches off every passive force."""
    return enabled(m, "spring") or enabled(m, "damper")


def gravcomp_forces(kinematics: Kinematics) -> list[Vector]:
    """The force on each link that makes up for gravity."""
    skeleton, m = kinematics.skeleton, kinematics.skeleton.model
    forces = [zeros(6) for _ in skeleton.links]
    for b, link in enumerate(skeleton.body_link if _has_gravcomp(m) else ()):
        if link != WORLD:
            lift = vector(m.gravity) @ kinematics.poses[link].rotation * -(m.body_mass[b] * m.body_gravcomp[b])
            forces[link] += point_force(lift, inertial_frame(skeleton, b).position)
    return forces


def gravity_compensation(kinematics: Kinematics, *, by_actuators: bool) -> Vector:
    """MuJoCo's qfrc_gravcomp, at the joints that count it as actuator force or at the others."""
    m = kinematics.skeleton.model
    chosen = m.jnt_actgravcomp[m.dof_jntid] == by_actuators
    if not (_has_gravcomp(m) and chosen.any()):
        return zeros(m.nv)
    return np.where(chosen, kinematics.from_links(kinematics.joint_forces(gravcomp_forces(kinematics))), 0.0)


def _has_gravcomp(m: Model) -> bool:
    return (m.body_gravcomp > 0).any() and any_passive(m)  # MuJoCo ignores negative values by themselves.


class _Box:
    """A body, taken as the box that has its inertia. The fluid resists its motion along each axis by itself."""

    def __init__(self, m: Model, body: int, motion: Vector) -> None:
        inertia, mass = m.body_inertia[body], m.body_mass[body]
        x = sqrt(maximum(sum(inertia) - 2 * inertia, 1e-15) * where(mass < 1e-15, 0.0, 6 / maximum(mass, 1e-15)))
        y, z, diameter = x[[1, 2, 0]], x[[2, 0, 1]], sum(x) / 3
        self._viscous = vector([diameter * diameter * diameter] * 3 + [3 * diameter] * 3) * (math.pi * m.viscosity)
        self._quadratic = join(x * (y * y * y * y + z * z * z * z) / 64, y * z / 2) * m.density * abs(motion)
        self._motion = motion

    def resistance(self) -> Vector:
        return vector(self._motion * (self._viscous + self._quadratic))

    def damping(self) -> Vector:
        return np.diag(self._viscous + self._quadratic * 2.0)


def _drags(kinematics: Kinematics, motions: dict[int, Vector]) -> Iterator[tuple[int, Transform, _Box | Ellipsoid]]:
    """Each shape that the fluid sees, with its link and its frame in that."""
    skeleton, m = kinematics.skeleton, kinematics.skeleton.model
    if not ((m.density > 0 or m.viscosity > 0) and any_passive(m)):
        return
    for b, link in enumerate(skeleton.body_link):
        if link == WORLD or (m.nominal.body_mass[b] < 1e-15 and not m.varies("body_mass")[b]):
            continue
        motion = motions[link] - join(zeros(3), m.wind @ kinematics.poses[link].rotation)
        geoms = np.flatnonzero((m.geom_bodyid == b) & (m.geom_fluid[:, 0] > 0)).tolist()
        for geom in geoms:
            frame = skeleton.attached(b, m.geom_pos[geom], m.geom_quat[geom])
            yield link, frame, Ellipsoid(m, geom, frame.motion_to_child(motion))
        if not geoms:
            frame = inertial_frame(skeleton, b)
            yield link, frame, _Box(m, b, frame.motion_to_child(motion))


def fluid_forces(kinematics: Kinematics, motions: dict[int, Vector]) -> list[Vector]:
    """The fluid's force on each link."""
    forces = [zeros(6) for _ in kinematics.skeleton.links]
    for link, frame, shape in _drags(kinematics, motions):
        forces[link] -= frame.force_to_parent(shape.resistance())
    return forces


def fluid_damping(kinematics: Kinematics, motions: dict[int, Vector]) -> list[Vector]:
    """How fast each link's drag grows with its motion, as a 6x6 matrix. Only an ellipsoid's is not symmetric."""
    damping = [zeros(6, 6) for _ in kinematics.skeleton.links]
    for link, frame, shape in _drags(kinematics, motions):
        if isinstance(shape, _Box):
            damping[link] += frame.inertia_to_parent(shape.damping())
        else:
            half = vector(map(frame.force_to_parent, shape.damping().T))
            damping[link] += vector(map(frame.force_to_parent, half.T))
    return damping


class Load(NamedTuple):
    """With the world's axes. The point is measured from the origin of the body's tree."""

    body: int
    point: Vector
    torque: Vector
    force: Vector


def applied_loads(kinematics: Kinematics) -> Iterator[Load]:
    skeleton = kinematics.skeleton
    for body, variables in skeleton.xfrc_applied.items():
        centre, wrench = skeleton.attached(body, vector(skeleton.model.body_ipos[body])).position, variables.get()
        yield Load(body, kinematics.poses[skeleton.body_link[body]].point(centre), wrench[3:], wrench[:3])


def applied_forces(kinematics: Kinematics) -> list[Vector]:
    """What `xfrc_applied` comes to on each link, in the link's frame."""
    forces = [zeros(6) for _ in kinematics.skeleton.links]
    for body, point, torque, force in applied_loads(kinematics):
        if (link := kinematics.skeleton.body_link[body]) != WORLD:
            pose = kinematics.poses[link]
            arm = (point - pose.position) @ pose.rotation
            forces[link] += point_force(force @ pose.rotation, arm) + join(torque @ pose.rotation, zeros(3))
    return forces
