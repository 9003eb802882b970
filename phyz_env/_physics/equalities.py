"""The errors of connect, weld, joint and tendon equalities, with their Jacobians."""

from typing import NamedTuple

import numpy as np

from phyz_env._physics.kinematics import Kinematics
from phyz_env._physics.links import WORLD, Skeleton
from phyz_env._physics.model import FREE, Model, enabled
from phyz_env._physics.spatial import IDENTITY, Frame, cross, join, point_force, point_motion, quaternion_product
from phyz_env._physics.tendons import Coordinate, tendon_path
from phyz_env._trace.graph import Scalar, Vector
from phyz_env._trace.ops import inverse_sqrt, sum_of_squares, vector, where, zeros

CONNECT, WELD, JOINT, TENDON = KINDS = range(4)
_SITE = 6  # among MuJoCo's types of object


class EqualityRow(NamedTuple):
    error: Coordinate
    drift: Scalar  # the error's acceleration while no joint accelerates, where MuJoCo allows for it
    inverse_mass: Scalar
    tendon_shares: tuple[tuple[int, Scalar], ...] = ()


class Anchor(NamedTuple):
    body: int
    link: int
    frame: Frame  # in the link


def active_equalities(m: Model) -> list[int]:
    active = np.flatnonzero((m.eq_active0 != 0) & enabled(m, "constraint", "equality")).tolist()
    return [equality for equality in active if _can_give_way(m, equality)]


def _can_give_way(m: Model, equality: int) -> bool:
    """MuJoCo drops a connect or a weld that has only static and mocap bodies at its ends."""
    if m.eq_type[equality] not in (CONNECT, WELD):
        return True
    ends = [m.eq_obj1id[equality], m.eq_obj2id[equality]]
    bodies = m.site_bodyid[ends] if m.eq_objtype[equality] == _SITE else ends
    return bool(m.body_jntnum[m.body_weldid[bodies]].any())


def row_count(m: Model, equality: int) -> int:
    return {CONNECT: 3, WELD: 6}.get(m.eq_type[equality], 1)


def _anchors(skeleton: Skeleton, equality: int) -> list[Anchor]:
    """The two frames that a connect brings together, or that a weld also lines up."""
    m, data = skeleton.model, skeleton.model.eq_data[equality]
    ends = [m.eq_obj1id[equality], m.eq_obj2id[equality]]
    if m.eq_objtype[equality] == _SITE:
        places = [(m.site_bodyid[site], m.site_pos[site], m.site_quat[site]) for site in ends]
    elif m.eq_type[equality] == CONNECT:
        places = [(ends[0], data[:3], None), (ends[1], data[3:6], None)]
    else:
        places = [(ends[0], data[3:6], data[6:10]), (ends[1], data[:3], None)]
    return [Anchor(place[0], skeleton.body_link[place[0]], skeleton.attached(*place)) for place in places]


def equality_rows(kinematics: Kinematics, equality: int, v: Vector) -> list[EqualityRow]:
    if kinematics.skeleton.model.eq_type[equality] in (JOINT, TENDON):
        return [_polynomial(kinematics, equality)]
    return Joined(kinematics, equality, v).rows()


def _polynomial(kinematics: Kinematics, equality: int) -> EqualityRow:
    m = kinematics.skeleton.model

    def travel(index: int) -> tuple[Coordinate, Scalar]:
        if index < 0:
            return Coordinate(0.0, zeros(m.nv)), 0.0
        if m.eq_type[equality] == TENDON:
            path = tendon_path(kinematics, index)
            return Coordinate(path.length - m.tendon_length0[index], path.row), m.tendon_invweight0[index]
        at, dof = m.jnt_qposadr[index], m.jnt_dofadr[index]
        return Coordinate(kinematics.q[at] - m.qpos0[at], np.eye(m.nv)[dof].astype(object)), m.dof_invweight0[dof]

    (first, lightness), (second, other_lightness) = travel(m.eq_obj1id[equality]), travel(m.eq_obj2id[equality])
    value, slope = 0.0, 0.0
    for coefficient in m.eq_data[equality, 4::-1].tolist():
        value, slope = value * second.length + coefficient, slope * second.length + value
    error = Coordinate(first.length - value, first.row - second.row * slope)
    shares = ((m.eq_obj1id[equality], 1.0), (m.eq_obj2id[equality], -slope)) if m.eq_type[equality] == TENDON else ()
    return EqualityRow(error, 0.0, lightness + other_lightness, shares)


class Joined:
    """A connect or a weld. Vectors have the world's axes, and errors are the first anchor's less the second's."""

    def __init__(self, kinematics: Kinematics, equality: int, v: Vector) -> None:
        skeleton = kinematics.skeleton
        self._kinematics, self._model, self._equality = kinematics, skeleton.model, equality
        self.anchors = _anchors(skeleton, equality)
        tree = skeleton.tree_of(max(anchor.link for anchor in self.anchors))
        self._poses = [kinematics.pose_in(anchor.link, tree) @ anchor.frame for anchor in self.anchors]
        rates = kinematics.to_links(v)
        motions = kinematics.motions(rates)
        self._spins, self._drifts = [], []
        for _, link, frame in self.anchors:
            motion, drift = motions[link], _drift(kinematics, motions, rates, link)
            linear = point_motion(drift, frame.position) + cross(motion[:3], point_motion(motion, frame.position))
            self._spins.append(kinematics.poses[link].rotation @ motion[:3])
            self._drifts.append(kinematics.world_motion(link, join(drift[:3], linear)))

    def rows(self) -> list[EqualityRow]:
        lightness = self._model.body_invweight0[[anchor.body for anchor in self.anchors]].sum(axis=0)
        errors, drifts = self._poses[0].position - self._poses[1].position, self._drifts[0][3:] - self._drifts[1][3:]
        rows = [
            EqualityRow(Coordinate(errors[k], self._row(zeros(3), IDENTITY[k])), drifts[k], lightness[0])
            for k in range(3)
        ]
        return rows + (self._turning_rows(lightness[1]) if self._model.eq_type[self._equality] == WELD else [])

    def wrench(self, amounts: list[Scalar]) -> tuple[Vector, Vector]:
        """The torque and the force on the first anchor, from the rows' forces."""
        return vector(amounts[3:]) @ self._turn()[1] if amounts[3:] else zeros(3), vector(amounts[:3])

    def _turn(self) -> tuple[Vector, Vector]:
        """The scaled turn from the second frame to the first, and how the spin between them changes its vector part."""
        first, second = (pose.rotation for pose in self._poses)
        turn = _quaternion_of(second.T @ first) * self._model.eq_data[self._equality, 10]
        return turn, vector(_rate(axis, turn)[1:] for axis in second).T

    def _turning_rows(self, lightness: Scalar) -> list[EqualityRow]:
        (turn, torques), second = self._turn(), self._poses[1].rotation
        slip = (self._spins[0] - self._spins[1]) @ second
        slip_rate = (self._drifts[0][:3] - self._drifts[1][:3]) @ second - cross(self._spins[1] @ second, slip)
        drifts = _rate(slip_rate, turn) + _rate(slip, _rate(slip, turn))
        return [
            EqualityRow(Coordinate(turn[k + 1], self._row(torques[k], zeros(3))), drifts[k + 1], lightness)
            for k in range(3)
        ]

    def _row(self, torque: Vector, force: Vector) -> Vector:
        rows = []
        for _, link, frame in self.anchors:
            rotation = self._kinematics.poses[link].rotation
            wrench = point_force(force @ rotation, frame.position) + join(torque @ rotation, zeros(3))
            rows.append(self._kinematics.row(link, wrench))
        return rows[0] - rows[1]


def _rate(spin: Vector, quaternion: Vector) -> Vector:
    return quaternion_product(join(zeros(1), spin * 0.5), quaternion)


def _drift(kinematics: Kinematics, motions: dict[int, Vector], rates: Vector, index: int) -> Vector:
    """How a link's motion changes while no joint accelerates."""
    if index == WORLD:
        return zeros(6)
    link, motion, own = kinematics.skeleton.links[index], motions[index], zeros(6)
    if link.type == FREE:
        return join(zeros(3), cross(motion[3:], motion[:3]))
    for dof, axis in link.dofs:
        own[axis] = rates[dof]
    carried = kinematics.transforms[index].motion_to_child(_drift(kinematics, motions, rates, link.parent))
    return carried + join(cross(motion[:3], own[:3]), cross(motion[:3], own[3:]) + cross(motion[3:], own[:3]))


def _quaternion_of(rotation: Vector) -> Vector:
    """Up to its sign. Each row of this matrix is a multiple of it, and the one with the largest diagonal is taken."""
    (xx, xy, xz), (yx, yy, yz), (zx, zy, zz) = rotation
    products = vector(
        [
            [1.0 + xx + yy + zz, zy - yz, xz - zx, yx - xy],
            [zy - yz, 1.0 + xx - yy - zz, xy + yx, xz + zx],
            [xz - zx, xy + yx, 1.0 - xx + yy - zz, yz + zy],
            [yx - xy, xz + zx, yz + zy, 1.0 - xx - yy + zz],
        ]
    )
    best, size = products[0], products[0, 0]
    for k in range(1, 4):
        larger = products[k, k] > size
        best, size = where(larger, products[k], best), where(larger, products[k, k], size)
    return best * inverse_sqrt(sum_of_squares(best))
