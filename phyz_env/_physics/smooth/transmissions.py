"""How each actuator's force reaches the joints: MuJoCo's `actuator_length` and `actuator_moment`."""

from phyz_env._physics.model import (
    BALL,
    BODY_TRANSMISSION,
    CRANK_TRANSMISSION,
    FREE,
    IN_PARENT_TRANSMISSION,
    JOINT_TRANSMISSIONS,
    SITE_TRANSMISSION,
    TENDON_TRANSMISSION,
    Model,
)
from phyz_env._physics.smooth.kinematics import Kinematics
from phyz_env._physics.smooth.tendons import Coordinate, fixed_path, is_fixed, tendon_path
from phyz_env._physics.smooth.tree import WORLD
from phyz_env._physics.spatial import (
    Transform,
    join,
    point_force,
    quaternion_of,
    rotation_of,
    rotation_vector,
    unit_quaternion,
)
from phyz_env._trace.graph import Vector
from phyz_env._trace.ops import dot, maximum, sqrt, vector, where, zeros


def constant_moment(m: Model, actuator: int) -> Vector | None:
    """The moment of an actuator on a hinge, a slide or a fixed tendon. Any other's depends on the pose."""
    kind, target, gear = m.actuator_trntype[actuator], m.actuator_trnid[actuator, 0], m.actuator_gear[actuator, 0]
    if kind == TENDON_TRANSMISSION:
        return fixed_path(m, zeros(m.nq), target).row * gear if is_fixed(m, target) else None
    if kind not in JOINT_TRANSMISSIONS or m.jnt_type[target] in (FREE, BALL):
        return None
    row = zeros(m.nv)
    row[m.jnt_dofadr[target]] = gear
    return row


def transmission(kinematics: Kinematics, actuator: int) -> Coordinate:
    m = kinematics.skeleton.model
    kind, (target, reference), gear = (x[actuator] for x in (m.actuator_trntype, m.actuator_trnid, m.actuator_gear))
    if kind == TENDON_TRANSMISSION:
        path = tendon_path(kinematics, target)
        return Coordinate(path.length * gear[0], path.row * gear[0])
    if kind == BODY_TRANSMISSION:
        return Coordinate(0.0, kinematics.found_moments.get(actuator, zeros(m.nv)))
    if kind == CRANK_TRANSMISSION:
        path = _slider_crank(kinematics, target, reference, float(m.actuator_cranklength[actuator]))
        return Coordinate(path.length * gear[0], path.row * gear[0])
    if kind != SITE_TRANSMISSION:
        return _on_joint(m, kinematics.q, target, gear, in_parent=kind == IN_PARENT_TRANSMISSION)
    if reference >= 0:
        return _between_sites(kinematics, target, reference, gear)
    link, frame = _site(kinematics, target)
    return Coordinate(0.0, kinematics.row(link, frame.force_to_parent(join(gear[3:], gear[:3]))))


def _on_joint(m: Model, q: Vector, joint: int, gear: Vector, *, in_parent: bool) -> Coordinate:
    kind, at, dof, row = m.jnt_type[joint], m.jnt_qposadr[joint], m.jnt_dofadr[joint], zeros(m.nv)
    if kind not in (FREE, BALL):
        row[dof] = gear[0]
        return Coordinate(q[at] * gear[0], row)
    linear = 3 if kind == FREE else 0
    turn, axis = unit_quaternion(q[at + linear : at + linear + 4]), gear[linear : linear + 3]
    row[dof : dof + linear + 3] = join(gear[:linear], axis @ rotation_of(turn) if in_parent else axis)
    return Coordinate(0.0 if kind == FREE else dot(rotation_vector(turn), axis), row)


def _site(kinematics: Kinematics, site: int) -> tuple[int, Transform]:
    """A site's link, and its frame in that."""
    skeleton, m = kinematics.skeleton, kinematics.skeleton.model
    body = m.site_bodyid[site]
    return skeleton.body_link[body], skeleton.attached(body, m.site_pos[site], m.site_quat[site])


def _slider_crank(kinematics: Kinematics, crank: int, slider: int, rod: float) -> Coordinate:
    """How far along the slider's z axis the rod ends. One that is too short to reach the axis ends abreast."""
    skeleton, ends = kinematics.skeleton, [_site(kinematics, crank), _site(kinematics, slider)]
    links = [link for link, _ in ends]
    pin, guide = (kinematics.pose_in(link, skeleton.tree_of(max(links))) @ frame for link, frame in ends)
    x, y, z = (pin.position - guide.position) @ guide.rotation
    square = rod * rod - x * x - y * y
    reach = sqrt(maximum(square, 1e-30))
    slope = where(square > 0.0, 1.0 / reach, 0.0)
    push = guide.rotation @ vector([x * slope, y * slope, 1.0])

    def row(link: int, point: Vector) -> Vector:
        force = point_force(push @ kinematics.poses[link].rotation, point)
        return kinematics.row(link, force, skeleton.common_ancestor(*links))

    return Coordinate(
        z - reach, row(links[0], ends[0][1].position) - row(links[1], ends[1][1].point(vector([x, y, z])))
    )


def _between_sites(kinematics: Kinematics, site: int, reference: int, gear: Vector) -> Coordinate:
    """The gear is along the reference's axes. Joints that carry both sites feel nothing."""
    skeleton, ends = kinematics.skeleton, [_site(kinematics, site), _site(kinematics, reference)]
    links = [link for link, _ in ends]
    tree = skeleton.tree_of(links[0] if links[1] == WORLD else links[1])
    pose, origin = (kinematics.pose_in(link, tree) @ frame for link, frame in ends)
    length = dot((pose.position - origin.position) @ origin.rotation, gear[:3])
    length += dot(rotation_vector(quaternion_of(origin.rotation.T @ pose.rotation)), gear[3:])

    def row(link: int, frame: Transform) -> Vector:
        turn = kinematics.poses[link].rotation.T @ origin.rotation
        force = point_force(turn @ gear[:3], frame.position) + join(turn @ gear[3:], zeros(3))
        return kinematics.row(link, force, skeleton.common_ancestor(*links))

    return Coordinate(length, row(*ends[0]) - row(*ends[1]))
