"""What `mj_setConst` derives from the masses: how light each body, joint and tendon is at `qpos0`."""

import copy

import numpy as np

from phyz_env._physics.model import MUSCLE, Model
from phyz_env._physics.smooth.articulated import Articulated
from phyz_env._physics.smooth.coefficients import joint_armature
from phyz_env._physics.smooth.kinematics import Kinematics
from phyz_env._physics.smooth.rne import inertial_frame, packed_inertia, summed_inertias
from phyz_env._physics.smooth.tendons import tendon_paths
from phyz_env._physics.smooth.transmissions import transmission
from phyz_env._physics.smooth.tree import WORLD, Skeleton
from phyz_env._physics.spatial import IDENTITY, point_force, symmetric
from phyz_env._trace.graph import Vector
from phyz_env._trace.ops import dot, norm, vector, zeros

INERTIAL_FIELDS = ("body_mass", "body_inertia", "body_ipos", "dof_armature")
PLACING_FIELDS = ("body_pos", "body_quat", "geom_pos", "geom_size")
DERIVING_FIELDS = (*INERTIAL_FIELDS, *PLACING_FIELDS)  # those from which a world derives constants
CENTRE_FIELDS = ("body_mass", "body_ipos")  # those that move a centre of mass
_ONLY_SLIDES = 2  # of `body_simple`: MuJoCo takes such a body's mass for that of all its joints


def at_rest(m: Model) -> Kinematics:
    """The links at `qpos0`. This must run on numbers."""
    skeleton, mocap = Skeleton(m), m.body_mocapid >= 0
    skeleton.mocap_pos.set(m.body_pos[mocap].ravel())
    skeleton.mocap_quat.set(m.body_quat[mocap].ravel())
    return Kinematics(skeleton, zeros(m.nq), vector(m.qpos0))


def derived_constants(rest: Kinematics) -> dict[str, Vector]:
    skeleton, m = rest.skeleton, rest.skeleton.model
    if skeleton.shifted_links:
        rest = copy.copy(rest)
        rest.transforms = [
            skeleton.rest(j) if j in skeleton.shifted_links else x for j, x in enumerate(rest.transforms)
        ]
        vars(rest).pop("poses", None)
    inertias = summed_inertias(skeleton)
    tree = _Mobilities(rest, inertias, joint_armature(m), zeros(m.nv))
    of_links, of_dofs = tree.diagonals()

    of_bodies = zeros(m.nbody, 2)
    for b, link in enumerate(skeleton.body_link):
        pushes = [point_force(axis, inertial_frame(skeleton, b).position) for axis in IDENTITY]
        mobility = of_links[link]
        of_bodies[b] = sum(dot(push, mobility @ push) for push in pushes) / 3, mobility[:3, :3].trace() / 3
    for part in (np.array(link.dofs)[:, 0] for link in skeleton.links if len(link.dofs) > 1):
        for three in part.reshape(-1, 3):
            of_dofs[three] = sum(of_dofs[three]) / 3
    for b in np.flatnonzero(m.body_simple == _ONLY_SLIDES).tolist():
        of_bodies[b] = 1.0 / m.body_mass[b], 0.0
        of_dofs[m.dof_bodyid == b] = of_bodies[b, 0]

    subtree_masses = vector(m.body_mass)
    for b in reversed(range(1, m.nbody)):
        subtree_masses[m.body_parentid[b]] += subtree_masses[b]
    rows = [rest.to_links(path.row) for path in tendon_paths(rest)]

    def response(row: Vector) -> Vector:
        return tree.respond(list(zeros(len(inertias), 6)), row)[0]

    accelerations = vector(m.nominal.actuator_acc0)
    for k in np.flatnonzero(_scaled_muscles(m.nominal)).tolist():
        accelerations[k] = norm(response(rest.to_links(transmission(rest, k).row)))
    return {
        "link_inertia": vector(map(packed_inertia, inertias)),
        "body_subtreemass": subtree_masses,
        "body_invweight0": of_bodies,
        "dof_invweight0": of_dofs,
        "tendon_invweight0": vector(dot(row, response(row)) for row in rows),
        "actuator_acc0": accelerations,
    }


def _scaled_muscles(m: Model) -> Vector:
    """Those whose force follows from the inertia that they move."""
    gains = (m.actuator_gaintype == MUSCLE) & (m.actuator_gainprm[:, 2] < 0)
    return np.asarray(gains | ((m.actuator_biastype == MUSCLE) & (m.actuator_biasprm[:, 2] < 0)))


class _Mobilities(Articulated):
    def diagonals(self) -> tuple[dict[int, Vector], Vector]:
        """Each link's 6x6 acceleration under a unit force on it, and each joint's: one pass from the root."""
        kinematics = self._kinematics
        of_links, of_dofs = {WORLD: zeros(6, 6)}, zeros(kinematics.skeleton.model.nv)
        for j, (link, local) in enumerate(zip(kinematics.skeleton.links, kinematics.transforms, strict=True)):
            half = vector(map(local.motion_to_child, of_links[link.parent]))
            mobility = symmetric(vector(map(local.motion_to_child, half.T)))
            for dof, axis in link.dofs:
                carried = mobility @ self._gain[dof]
                of_dofs[dof] = self._mobility[dof] + dot(self._gain[dof], carried)
                row = mobility[axis] - carried
                row[axis] += of_dofs[dof] - carried[axis]
                mobility[axis] = mobility[:, axis] = row
            of_links[j] = mobility
        return of_links, of_dofs
