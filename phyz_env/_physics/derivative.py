"""Implicit damping: forces taken at the final velocity. Euler does that for joints, implicitfast for most forces.

With B the rate at which forces fall with the velocity, the acceleration is a - inverse(M + h B) h B a. The
articulated-body recursion solves that where B is diagonal. Any other tree has its matrix assembled, and eliminated from
the leaves. All of it is along the links' axes. The integrator `implicit` adds more to B, in team/implicit.wgsl.

Where h B is far larger than M, that difference cancels. A tree so heavily damped takes inverse(M + h B) M a instead.
"""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from phyz_env._physics.model import (
    AFFINE,
    CRANK_TRANSMISSION,
    EULER,
    FREE,
    IMPLICIT,
    IMPLICIT_FAST,
    JOINT_TRANSMISSIONS,
    SITE_TRANSMISSION,
    TENDON_TRANSMISSION,
    Model,
    enabled,
)
from phyz_env._physics.smooth.actuation import Actuation
from phyz_env._physics.smooth.articulated import Articulated
from phyz_env._physics.smooth.coefficients import joint_armature, joint_dampers
from phyz_env._physics.smooth.kinematics import Kinematics
from phyz_env._physics.smooth.passive import fluid_damping, joint_damping, tendon_tensions
from phyz_env._physics.smooth.tendons import joints_between, tendon_joints, tendon_paths
from phyz_env._physics.smooth.tree import WORLD, Skeleton
from phyz_env._physics.spatial import IDENTITY, cross, join, symmetric
from phyz_env._trace.graph import Scalar, Vector
from phyz_env._trace.ops import dot, nonzero, same, vector, zeros

_FREE_DOFS = np.ix_(*[[3, 4, 5, 0, 1, 2]] * 2)  # They begin with the linear components.
_HEAVY = 16.0  # h B, in units of the inertia that it acts on


def damped_acceleration(
    kinematics: Kinematics, inertias: list[Vector], v: Vector, a: Vector, actuation: Actuation | None
) -> Vector:
    """What the integrator takes in place of `a`, along MuJoCo's axes."""
    m = kinematics.skeleton.model
    if m.integrator == IMPLICIT_FAST or _has_uneven_dampers(m):
        return _implicit_acceleration(kinematics, inertias, v, a, actuation)
    if not nonzero(damping := _euler_damping(m, v)):
        return a
    heavy, force = heavily_damped(m), kinematics.to_links(a * damping)
    if heavy.any():
        force = np.where(heavy, _times_mass(kinematics, inertias, kinematics.to_links(a)), force)
    solved = kinematics.from_links(Articulated(kinematics, inertias, joint_armature(m) + damping, force).rates)
    return np.where(heavy, solved, a - solved)


def heavily_damped(m: Model) -> NDArray[np.bool_]:
    """For each dof, whether its tree is: by the joints' dampers at rest, and under implicitfast by their servos too."""
    m = m.nominal
    damping = _euler_damping(m, zeros(m.nv)).astype(float)
    if m.integrator == IMPLICIT_FAST:
        on_joints, by_joint = np.isin(m.actuator_trntype, JOINT_TRANSMISSIONS), np.zeros(m.njnt)
        gains = -m.actuator_biasprm[:, 2] * m.actuator_gear[:, 0] ** 2 * (m.actuator_biastype == AFFINE)
        np.add.at(by_joint, m.actuator_trnid[on_joints, 0], gains[on_joints])
        damping = (joint_damping(m, zeros(m.nv)).astype(float) + by_joint[m.dof_jntid]) * m.timestep
    trees = m.compiled.dof_treeid
    return np.isin(trees, trees[damping * m.dof_invweight0 > _HEAVY])


def damping_matrix(kinematics: Kinematics, inertias: list[Vector], v: Vector, actuation: Actuation | None) -> Vector:
    """h B. It is symmetric but for the lone bodies."""
    skeleton, m = kinematics.skeleton, kinematics.skeleton.model
    if m.integrator not in (IMPLICIT, IMPLICIT_FAST):
        return _on_joints(kinematics, _euler_damping(m, v))
    rates = kinematics.to_links(v)
    fluid, lone = fluid_damping(kinematics, kinematics.motions(rates)), lone_bodies(skeleton)
    B = _matrix_of(kinematics, list(map(_symmetric_part, fluid)))
    for root, dofs in lone.items():
        B[np.ix_(dofs, dofs)] = fluid[root][_FREE_DOFS]
    B += _on_joints(kinematics, joint_damping(m, v))
    for damping, row in _dampers(kinematics, v, actuation):
        dofs = nonzero(row := kinematics.to_links(row))
        B[np.ix_(dofs, dofs)] += symmetric(np.outer(row[dofs] * damping, row[dofs]))
    for root, dofs in _trees(skeleton).items():
        if root in lone:
            B[np.ix_(dofs, dofs[3:])] += _gyroscopic(inertias[root], rates[dofs[3:]])
        elif m.integrator == IMPLICIT_FAST:  # MuJoCo keeps only the diagonal for a body whose mass matrix is one.
            for dof in (dof for dof in dofs if m.dof_simplenum[dof]):
                B[dof, :dof] = B[:dof, dof] = 0.0
    return B * m.timestep


def skew_damping(kinematics: Kinematics, v: Vector) -> Vector:
    """What the symmetric h B lacks below its diagonal, and has too much of above. Only `implicit` keeps this."""
    skeleton = kinematics.skeleton
    matrix = zeros(skeleton.model.nv, skeleton.model.nv)
    for j, fluid in enumerate(fluid_damping(kinematics, kinematics.motions(kinematics.to_links(v)))):
        if any(not same(a, b) for a, b in zip(fluid.flat, fluid.T.flat, strict=True)):
            jacobian = vector(kinematics.to_links(kinematics.row(j, unit)) for unit in np.eye(6).astype(object))
            matrix += jacobian.T @ (fluid - fluid.T) @ jacobian
    return np.tril(matrix, -1) * (skeleton.model.timestep / 2)


def lone_bodies(skeleton: Skeleton) -> dict[int, list[int]]:
    """The dofs of each free link that carries no other. Under implicitfast, its gyroscopic force is implicit too."""
    implicit, links = skeleton.model.integrator == IMPLICIT_FAST, skeleton.links
    trees = _trees(skeleton).items()
    return {root: dofs for root, dofs in trees if implicit and links[root].type == FREE and len(dofs) == 6}


def lone_body_change(inertia: Vector, armature: Vector, damping: Vector, a: Vector) -> Vector:
    """What its block of h B takes from the acceleration of a lone body. `armature` is a block too."""
    return _solve_lone(inertia[_FREE_DOFS] + armature + damping, damping @ a)


def _times_mass(kinematics: Kinematics, inertias: list[Vector], a: Vector) -> Vector:
    motions = kinematics.motions(a)
    forces = (inertia @ motions[j] for j, inertia in enumerate(inertias))
    return kinematics.joint_forces(forces) + joint_armature(kinematics.skeleton.model) * a


def _symmetric_part(matrix: Vector) -> Vector:
    mean = np.frompyfunc(lambda a, b: a if same(a, b) else (a + b) * 0.5, 2, 1)
    return symmetric(mean(matrix, matrix.T))


def _has_uneven_dampers(m: Model) -> bool:
    """Whether a free joint's damping depends on its velocity, and so differs between the world's axes."""
    return bool(nonzero(joint_dampers(m)[m.jnt_dofadr[m.jnt_type == FREE], 1:].flat))


def _on_joints(kinematics: Kinematics, damping: Vector) -> Vector:
    """A diagonal along MuJoCo's axes, as a matrix along the links'."""
    m, matrix = kinematics.skeleton.model, np.diag(damping)
    for j in np.flatnonzero(m.jnt_type == FREE).tolist() if _has_uneven_dampers(m) else ():
        travel, R = slice(m.jnt_dofadr[j], m.jnt_dofadr[j] + 3), kinematics.transforms[j].rotation
        matrix[travel, travel] = symmetric((R.T * damping[travel]) @ R)
    return matrix


def _euler_damping(m: Model, v: Vector) -> Vector:
    implicit = m.integrator == EULER and enabled(m, "eulerdamp")
    return joint_damping(m, v) * m.timestep if implicit else zeros(m.nv)


def _implicit_acceleration(
    kinematics: Kinematics, inertias: list[Vector], v: Vector, a: Vector, actuation: Actuation | None
) -> Vector:
    skeleton, m = kinematics.skeleton, kinematics.skeleton.model
    a, B, lone = kinematics.to_links(a), damping_matrix(kinematics, inertias, v, actuation), lone_bodies(skeleton)
    heavy, armature = heavily_damped(m), joint_armature(m)
    force = np.where(heavy, _times_mass(kinematics, inertias, a), B @ a) if heavy.any() else B @ a
    solved = Articulated(kinematics, inertias, armature + B.diagonal(), force).rates
    trees = (dofs for root, dofs in _trees(skeleton).items() if root not in lone)
    if coupled := [dofs for dofs in trees if any(set(nonzero(B[i])) - {i} for i in dofs)]:
        matrix = _matrix_of(kinematics, inertias) + B
        matrix[np.diag_indices(m.nv)] += armature
        for dofs in coupled:
            solved[dofs] = _solve_tree(matrix[np.ix_(dofs, dofs)], force[dofs])
    damped = np.where(heavy, solved, a - solved)
    for root, dofs in lone.items():
        block = B[np.ix_(dofs, dofs)]
        damped[dofs] = a[dofs] - lone_body_change(inertias[root], np.diag(armature[dofs]), block, a[dofs])
    return kinematics.from_links(damped)


def _trees(skeleton: Skeleton) -> dict[int, list[int]]:
    trees = defaultdict(list)
    for link in skeleton.links:
        for dof, _ in link.dofs:
            trees[link.tree].append(dof)
    return trees


def _dampers(kinematics: Kinematics, v: Vector, actuation: Actuation | None) -> Iterator[tuple[Scalar, Vector]]:
    """The damping and the Jacobian of tendons and actuators. Those that span several branches stay explicit."""
    skeleton, m = kinematics.skeleton, kinematics.skeleton.model

    def on_one_branch(joints: set[int]) -> bool:
        return all(skeleton.common_ancestor(j, max(joints)) == j for j in joints)

    paths = tendon_paths(kinematics)
    for tendon, (path, tension) in enumerate(zip(paths, tendon_tensions(m, paths, v), strict=True)):
        if on_one_branch(tendon_joints(skeleton, tendon)):
            yield tension.damping, path.row
    if actuation is None:
        return
    for k, (kind, (target, reference)) in enumerate(zip(m.actuator_trntype, m.actuator_trnid, strict=True)):
        joints = tendon_joints(skeleton, target) if kind == TENDON_TRANSMISSION else set()
        if kind in (SITE_TRANSMISSION, CRANK_TRANSMISSION) and reference >= 0:
            links = (skeleton.body_link[m.site_bodyid[site]] for site in (target, reference))
            joints = {j for j, _ in joints_between(skeleton, *links)}
        if on_one_branch(joints):
            yield actuation.damping(k), actuation.transmissions[k].row


def _matrix_of(kinematics: Kinematics, inertias: list[Vector]) -> Vector:
    """The joint-space matrix of a symmetric 6x6 term on each link, by the composite-body recursion."""
    links, nv = kinematics.skeleton.links, kinematics.skeleton.model.nv
    matrix, composite = zeros(nv, nv), list(inertias)
    for j, link in reversed(list(enumerate(links))):
        if not nonzero(composite[j].ravel()):
            continue
        for dof, axis in link.dofs:
            force, above = composite[j][axis], j
            while above != WORLD:
                for other, component in links[above].dofs:
                    matrix[dof, other] = matrix[other, dof] = force[component]
                force, above = kinematics.transforms[above].force_to_parent(force), links[above].parent
        if link.parent != WORLD:
            composite[link.parent] = composite[link.parent] + kinematics.transforms[j].inertia_to_parent(composite[j])
    return matrix


def _gyroscopic(inertia: Vector, spin: Vector) -> Vector:
    """The derivative by its spin of the force and the torque that keep a lone body turning."""
    momentum = inertia[:, :3] @ spin
    columns = (
        join(*(cross(axis, momentum[part]) + cross(spin, inertia[part, k]) for part in (slice(3, 6), slice(3))))
        for k, axis in enumerate(IDENTITY)
    )
    return vector(columns).T


def _solve_tree(matrix: Vector, force: Vector) -> Vector:
    """Eliminates a symmetric matrix from its last row up, which fills in none of a tree's zeros."""
    A, x, factors = matrix.copy(), force.copy(), []
    for k in reversed(range(len(x))):
        above, mobility = nonzero(A[k, :k]), 1.0 / A[k, k]
        gain = A[k, above] * mobility
        A[np.ix_(above, above)] -= np.outer(gain, A[k, above])
        x[above] -= gain * x[k]
        x[k] *= mobility
        factors.append((k, above, gain))
    for k, above, gain in reversed(factors):
        x[k] -= dot(gain, x[above])
    return x


def _solve_lone(matrix: Vector, force: Vector) -> Vector:
    """Solves a free body's unsymmetric system by blocks, which need no pivots."""
    mobility = _inverse(matrix[:3, :3])
    gain, free = mobility @ matrix[:3, 3:], mobility @ force[:3]
    turn = _inverse(matrix[3:, 3:] - matrix[3:, :3] @ gain) @ (force[3:] - matrix[3:, :3] @ free)
    return join(free - gain @ turn, turn)


def _inverse(matrix: Vector) -> Vector:
    scale = 1.0 / matrix.trace()  # The determinant of a small body's inertia would underflow.
    x, y, z = matrix * scale
    return vector([cross(y, z), cross(z, x), cross(x, y)]).T * (scale / dot(x, cross(y, z)))
