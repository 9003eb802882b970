"""Each tendon's length, and how it changes with the joints."""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from phyz_env._physics.model import JOINT_WRAP, PULLEY_WRAP, SITE_WRAP, SPHERE_WRAP, Model
from phyz_env._physics.smooth.kinematics import Kinematics
from phyz_env._physics.smooth.tree import Skeleton
from phyz_env._physics.smooth.wrap import Span, sphere_axis, straight, wrapped
from phyz_env._physics.spatial import Transform, point_force
from phyz_env._trace.graph import Scalar, Vector
from phyz_env._trace.ops import dot, norm, same, sum_of_squares, vector, where, zeros

_ON_AXIS = 1e-12


class Coordinate(NamedTuple):
    """A function of the positions, and its Jacobian over MuJoCo's degrees of freedom."""

    length: Scalar
    row: Vector

    def rate(self, v: Vector) -> Scalar:
        return dot(v, self.row)


class Anchor(NamedTuple):
    """A point of a body, in the frame of that body's link."""

    body: int
    link: int
    point: Vector


class Obstacle(NamedTuple):
    """A geom that a tendon wraps, in its link's frame. A sphere has an axis of zero."""

    centre: Anchor
    axis: Vector
    radius: float
    side: Anchor  # the centre, where there is no side site
    inside: bool | None  # whether the side site is in the geom; None if it can move in and out


class Segment(NamedTuple):
    """A part of a spatial tendon, from one site to the next."""

    start: Anchor
    end: Anchor
    obstacle: Obstacle | None
    divisor: float  # of the pulley before it
    sites: list[int]
    wrap: int  # that of its first site

    @property
    def anchors(self) -> tuple[Anchor, ...]:
        """A straight piece joins each to the next."""
        return (self.start, self.obstacle.centre, self.end) if self.obstacle else (self.start, self.end)

    @property
    def last_link(self) -> int:
        return max(anchor.link for anchor in self.anchors)


class Placement:
    """Gives points with the world's axes, measured from an origin near one link."""

    def __init__(self, kinematics: Kinematics, link: int) -> None:
        self._kinematics, self._tree = kinematics, kinematics.skeleton.tree_of(link)

    def pose(self, link: int) -> Transform:
        return self._kinematics.pose_in(link, self._tree)

    def constant(self, values: Scalar) -> Scalar:
        """A number of the model, or an array of them."""
        return values

    def point(self, anchor: Anchor) -> Vector:
        return self.pose(anchor.link).point(self.constant(anchor.point))

    def span(self, segment: Segment) -> tuple[Span, Vector, Vector]:
        """With the places of its two sites."""
        start, end = self.point(segment.start), self.point(segment.end)
        if segment.obstacle is None:
            return straight(start, end), start, end
        anchor, axis, radius, side_site, inside = segment.obstacle
        pose = self.pose(anchor.link)
        centre = pose.point(self.constant(anchor.point))
        if inside is None:
            side = self.point(side_site) - centre
        else:
            side = pose.rotation @ self.constant(side_site.point - anchor.point)
        ends, is_sphere = (start - centre, end - centre), self.constant(float(not axis.any())) > 0.5
        normal = zeros(3) if same(is_sphere, False) else sphere_axis(*ends)
        normal = where(is_sphere, normal, pose.rotation @ self.constant(axis))
        size = self.constant(radius)
        span = wrapped(*ends, side, normal, size, sum_of_squares(side) < size * size if inside is None else inside)
        return span, start, end


def is_fixed(m: Model, tendon: int) -> bool:
    return bool(m.wrap_type[m.tendon_adr[tendon]] == JOINT_WRAP)


def tendon_path(kinematics: Kinematics, tendon: int) -> Coordinate:
    """MuJoCo's `ten_length` and `ten_J`. The row holds the number 0 for each joint that cannot move the tendon."""
    skeleton, m = kinematics.skeleton, kinematics.skeleton.model
    if tendon in kinematics.found_tendons:
        return Coordinate(*kinematics.found_tendons[tendon])
    if is_fixed(m, tendon):
        return fixed_path(m, kinematics.q, tendon)
    length, row = 0.0, zeros(m.nv)
    for segment in segments(skeleton, tendon):
        span, pieces = pieces_of(kinematics, segment)
        length += span.length / segment.divisor
        for first, second, direction in pieces:
            row += along_line(kinematics, first, second, direction) / segment.divisor
    return Coordinate(length, row)


def tendon_paths(kinematics: Kinematics) -> list[Coordinate]:
    return [tendon_path(kinematics, tendon) for tendon in range(kinematics.skeleton.model.ntendon)]


def tendon_joints(skeleton: Skeleton, tendon: int) -> set[int]:
    """The joints for which MuJoCo stores entries of a tendon's row, zero or not."""
    m = skeleton.model
    if is_fixed(m, tendon):
        return {int(m.wrap_objid[k]) for k in _wraps(m, tendon)}

    def link(k: int) -> int:
        return skeleton.body_link[(m.site_bodyid if m.wrap_type[k] == SITE_WRAP else m.geom_bodyid)[m.wrap_objid[k]]]

    pieces = (list(ends) for ends in pairwise(_wraps(m, tendon)) if PULLEY_WRAP not in m.wrap_type[list(ends)])
    return {j for ends in pieces for j, _ in joints_between(skeleton, *map(link, ends))}


def joints_between(skeleton: Skeleton, *links: int) -> Iterator[tuple[int, float]]:
    """Those that move one of two links and not the other, with -1 for the first link and 1 for the second."""
    shared = skeleton.common_ancestor(*links)
    for link, sign in zip(links, (-1.0, 1.0), strict=True):
        while link != shared:
            if skeleton.links[link].dofs:
                yield link, sign
            link = skeleton.links[link].parent


def fixed_path(m: Model, q: Vector, tendon: int) -> Coordinate:
    length, row = 0.0, zeros(m.nv)
    for k in _wraps(m, tendon):
        joint = m.wrap_objid[k]
        length += q[m.jnt_qposadr[joint]] * m.wrap_prm[k]
        row[m.jnt_dofadr[joint]] += m.wrap_prm[k]
    return Coordinate(length, row)


def segments(skeleton: Skeleton, tendon: int) -> Iterator[Segment]:
    m, divisor = skeleton.model, 1.0
    for k in _wraps(m, tendon)[:-1]:
        if m.wrap_type[k] == PULLEY_WRAP:
            divisor = float(m.wrap_prm[k])
        elif m.wrap_type[k] == SITE_WRAP and m.wrap_type[k + 1] != PULLEY_WRAP:
            obstacle = None if m.wrap_type[k + 1] == SITE_WRAP else _obstacle(skeleton, k + 1)
            sites = m.wrap_objid[[k, k + 2 if obstacle else k + 1]].tolist()
            start, end = (_site_anchor(skeleton, site) for site in sites)
            yield Segment(start, end, obstacle, divisor, sites, k)


def _site_anchor(skeleton: Skeleton, site: int) -> Anchor:
    body = skeleton.model.site_bodyid[site]
    return Anchor(body, skeleton.body_link[body], skeleton.attached(body, skeleton.model.site_pos[site]).position)


def pieces_of(kinematics: Kinematics, segment: Segment) -> tuple[Span, list[tuple[Anchor, Anchor, Vector]]]:
    """A segment's span, and the ends and the direction of each straight piece."""
    placement = Placement(kinematics, segment.last_link)
    span, *sites = placement.span(segment)
    if segment.obstacle is None:
        return span, [(segment.start, segment.end, span.leaving)]
    centre = segment.obstacle.centre
    pose = placement.pose(centre.link)
    # A force may slide along its line, so the geom can take each piece's at that piece's site.
    first, second = (centre._replace(point=(site - pose.position) @ pose.rotation) for site in sites)
    return span, [(segment.start, first, span.leaving), (second, segment.end, span.arriving)]


def along_line(kinematics: Kinematics, first: Anchor, second: Anchor, direction: Vector) -> Vector:
    """The Jacobian of the distance between two points, given the direction from the first to the second."""
    shared = kinematics.skeleton.common_ancestor(first.link, second.link)
    behind, ahead = (
        kinematics.row(link, point_force(direction @ kinematics.poses[link].rotation, point), shared)
        for _, link, point in (first, second)
    )
    return ahead - behind


def _wraps(m: Model, tendon: int) -> range:
    return range(m.tendon_adr[tendon], m.tendon_adr[tendon] + m.tendon_num[tendon])


def _obstacle(skeleton: Skeleton, wrap: int) -> Obstacle:
    m = skeleton.model
    geom, site = m.wrap_objid[wrap], round(m.wrap_prm[wrap])
    body, radius = m.geom_bodyid[geom], float(m.geom_size[geom, 0])
    frame = skeleton.attached(body, m.geom_pos[geom], m.geom_quat[geom])
    centre = Anchor(body, skeleton.body_link[body], frame.position)
    axis = zeros(3) if m.wrap_type[wrap] == SPHERE_WRAP else frame.rotation[:, 2]
    if site < 0:
        return Obstacle(centre, axis, radius, centre, False)
    side = _site_anchor(skeleton, site)
    if side.link != centre.link:
        return Obstacle(centre, axis, radius, side, None)
    offset = side.point - centre.point
    if norm(offset - axis * dot(offset, axis)) < _ON_AXIS:  # MuJoCo then takes the side of the geom's x axis.
        side = side._replace(point=frame.point(vector([radius, 0.0, 0.0])))
    return Obstacle(centre, axis, radius, side, bool(norm(offset) < radius))
