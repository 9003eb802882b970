"""Each tendon's length, and how it changes with the joints."""

from collections.abc import Iterator
from typing import NamedTuple

from phyz_env._physics.model import JOINT_WRAP, PULLEY_WRAP, Model
from phyz_env._physics.smooth.kinematics import Kinematics
from phyz_env._physics.smooth.tree import Skeleton
from phyz_env._physics.spatial import point_force
from phyz_env._trace.graph import Scalar, Vector
from phyz_env._trace.ops import dot, maximum, norm, vector, where, zeros

_SHORTEST = 1e-15  # A shorter segment points along x, as in MuJoCo.


class Coordinate(NamedTuple):
    """A function of the positions, and its Jacobian over MuJoCo's degrees of freedom."""

    length: Scalar
    row: Vector

    def rate(self, v: Vector) -> Scalar:
        return dot(v, self.row)


def is_fixed(m: Model, tendon: int) -> bool:
    return bool(m.wrap_type[m.tendon_adr[tendon]] == JOINT_WRAP)


def tendon_path(kinematics: Kinematics, tendon: int) -> Coordinate:
    """MuJoCo's `ten_length` and `ten_J`. The row holds the number 0 for each joint that cannot move the tendon."""
    m = kinematics.skeleton.model
    if is_fixed(m, tendon):
        return fixed_path(m, kinematics.q, tendon)
    length, row = 0.0, zeros(m.nv)
    for first, second, divisor in _segments(m, tendon):
        segment = _straight(kinematics, first, second)
        length, row = length + segment.length / divisor, row + segment.row / divisor
    return Coordinate(length, row)


def tendon_paths(kinematics: Kinematics) -> list[Coordinate]:
    return [tendon_path(kinematics, tendon) for tendon in range(kinematics.skeleton.model.ntendon)]


def tendon_joints(skeleton: Skeleton, tendon: int) -> set[int]:
    """The joints for which MuJoCo stores entries of a tendon's row, zero or not."""
    m = skeleton.model
    if is_fixed(m, tendon):
        return {int(m.wrap_objid[k]) for k in _wraps(m, tendon)}
    return {j for first, second, _ in _segments(m, tendon) for j in joints_between(skeleton, first, second)}


def joints_between(skeleton: Skeleton, *sites: int) -> Iterator[int]:
    """Those that move one of two sites and not the other."""
    ends = [skeleton.body_link[skeleton.model.site_bodyid[site]] for site in sites]
    for link in ends:
        while link != skeleton.common_ancestor(*ends):
            if skeleton.links[link].dofs:
                yield link
            link = skeleton.links[link].parent


def tendon_ends(kinematics: Kinematics, tendon: int) -> Iterator[tuple[int, Vector]]:
    """Both sites of each part of a spatial tendon, with the force on each, in the world, of a unit push."""
    for first, second, divisor in _segments(kinematics.skeleton.model, tendon):
        direction = _span(kinematics, first, second)[1] / divisor
        yield from ((first, -direction), (second, direction))


def _wraps(m: Model, tendon: int) -> range:
    return range(m.tendon_adr[tendon], m.tendon_adr[tendon] + m.tendon_num[tendon])


def fixed_path(m: Model, q: Vector, tendon: int) -> Coordinate:
    length, row = 0.0, zeros(m.nv)
    for k in _wraps(m, tendon):
        joint = m.wrap_objid[k]
        length += q[m.jnt_qposadr[joint]] * m.wrap_prm[k]
        row[m.jnt_dofadr[joint]] += m.wrap_prm[k]
    return Coordinate(length, row)


def _segments(m: Model, tendon: int) -> Iterator[tuple[int, int, float]]:
    """The sites at the ends of each straight part, and the divisor of the pulley before it."""
    divisor = 1.0
    for k in _wraps(m, tendon)[:-1]:
        if m.wrap_type[k] == PULLEY_WRAP:
            divisor = float(m.wrap_prm[k])
        elif m.wrap_type[k + 1] != PULLEY_WRAP:
            yield m.wrap_objid[k], m.wrap_objid[k + 1], divisor


def _anchors(skeleton: Skeleton, sites: tuple[int, ...]) -> list[tuple[int, Vector]]:
    """Each site's link, and its place on that."""
    m = skeleton.model
    bodies = [m.site_bodyid[site] for site in sites]
    return [
        (skeleton.body_link[body], skeleton.attached(body, m.site_pos[site]).position)
        for body, site in zip(bodies, sites, strict=True)
    ]


def _span(kinematics: Kinematics, *sites: int) -> tuple[Scalar, Vector]:
    """The distance and the direction from one site to another."""
    anchors = _anchors(kinematics.skeleton, sites)
    tree = kinematics.skeleton.tree_of(max(link for link, _ in anchors))
    start, end = (kinematics.pose_in(link, tree).point(point) for link, point in anchors)
    length = norm(end - start)
    direction = (end - start) * (1.0 / maximum(length, _SHORTEST))
    return length, where(length < _SHORTEST, vector([1.0, 0.0, 0.0]), direction)


def _straight(kinematics: Kinematics, *sites: int) -> Coordinate:
    anchors, (length, direction) = _anchors(kinematics.skeleton, sites), _span(kinematics, *sites)
    shared = kinematics.skeleton.common_ancestor(*(link for link, _ in anchors))
    first, second = (
        kinematics.row(link, point_force(direction @ kinematics.poses[link].rotation, point), shared)
        for link, point in anchors
    )
    return Coordinate(length, second - first)
