"""The errors of connect, weld, joint and tendon equalities, with their Jacobians."""

from typing import NamedTuple

import numpy as np

from phyz_env._physics.model import Model, enabled
from phyz_env._physics.smooth.frames import BODY, SITE, Object, Objects
from phyz_env._physics.smooth.kinematics import Kinematics
from phyz_env._physics.smooth.tendons import Coordinate, tendon_path
from phyz_env._physics.spatial import (
    IDENTITY,
    Transform,
    cross,
    join,
    point_force,
    quaternion_of,
    quaternion_product,
)
from phyz_env._trace.graph import Scalar, Vector
from phyz_env._trace.ops import vector, zeros

CONNECT, WELD, JOINT, TENDON = KINDS = range(4)


class EqualityRow(NamedTuple):
    error: Coordinate
    drift: Scalar  # the error's acceleration while no joint accelerates, where MuJoCo allows for it
    inverse_mass: Scalar
    tendon_shares: tuple[tuple[int, Scalar], ...] = ()


class Anchor(NamedTuple):
    body: int
    link: int
    frame: Transform  # in the link


def active_equalities(m: Model) -> list[int]:
    """Those that have rows."""
    return np.flatnonzero(((m.eq_active0 != 0) | m.switches_equalities) & enabled(m, "constraint", "equality")).tolist()


def row_count(m: Model, equality: int) -> int:
    return {CONNECT: 3, WELD: 6}.get(m.eq_type[equality], 1)


def _ends(objects: Objects, equality: int) -> list[Object]:
    """The two frames that a connect brings together, or that a weld also lines up."""
    m, data = objects.model, objects.model.eq_data[equality]
    ids = m.eq_obj1id[equality], m.eq_obj2id[equality]
    if m.eq_objtype[equality] == SITE:
        return [objects.find(SITE, site) for site in ids]
    first, second = (objects.find(BODY, body) for body in ids)
    if m.eq_type[equality] == CONNECT:
        return [first._replace(position=data[:3]), second._replace(position=data[3:6])]
    return [first._replace(position=data[3:6], quaternion=data[6:10]), second._replace(position=data[:3])]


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
        objects = Objects(kinematics, v)
        ends = _ends(objects, equality)
        self.anchors = [Anchor(end.body, skeleton.body_link[end.body], skeleton.attached(*end)) for end in ends]
        tree = skeleton.tree_of(max(anchor.link for anchor in self.anchors))
        self._poses = [objects.pose(end, tree) for end in ends]
        self._spins = [objects.velocity(end)[0] for end in ends]
        # Gravity is in both ends' accelerations, and leaves their difference.
        self._drifts = [join(*objects.acceleration(end, zeros(len(v)))) for end in ends]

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
        turn = quaternion_of(second.T @ first) * self._model.eq_data[self._equality, 10]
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
