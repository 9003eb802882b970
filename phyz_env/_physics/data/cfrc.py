"""The forces besides contacts that MuJoCo counts as external to a body: applied, of equalities and of tendons."""

from collections.abc import Iterator
from typing import NamedTuple

from phyz_env._physics.constraint.equality import Joined
from phyz_env._physics.constraint.solver import Solver
from phyz_env._physics.model import TENDON_TRANSMISSION
from phyz_env._physics.smooth.kinematics import Kinematics
from phyz_env._physics.smooth.passive import tension_and_damping
from phyz_env._physics.smooth.tendons import is_fixed, tendon_ends, tendon_path
from phyz_env._physics.smooth.tree import WORLD
from phyz_env._physics.spatial import join, point_force
from phyz_env._trace.graph import Vector
from phyz_env._trace.ops import vector, zeros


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


def external_loads(kinematics: Kinematics, solver: Solver, v: Vector, actuator_force: Vector) -> Iterator[Load]:
    skeleton, m, rows = kinematics.skeleton, kinematics.skeleton.model, solver.equalities
    yield from applied_loads(kinematics)
    for equality, span in rows.ranges.items():
        if len(span) > 1:
            joined = Joined(kinematics, equality, v)
            torque, force = joined.wrench([rows.force(row)[0] for row in span])
            for sign, (body, link, frame) in zip((1.0, -1.0), joined.anchors, strict=True):
                yield Load(body, kinematics.poses[link].point(frame.position), torque * sign, force * sign)

    for tendon in (t for t in range(m.ntendon) if not is_fixed(m, t)):
        driving = (m.actuator_trntype == TENDON_TRANSMISSION) & (m.actuator_trnid[:, 0] == tendon)
        push = solver.tendon_force(tendon) + sum(actuator_force[driving] * m.actuator_gear[driving, 0])
        push -= tension_and_damping(m, tendon, tendon_path(kinematics, tendon), v)[0]
        for site, outwards in tendon_ends(kinematics, tendon):
            body = m.site_bodyid[site]
            point = kinematics.poses[skeleton.body_link[body]].point(skeleton.attached(body, m.site_pos[site]).position)
            yield Load(body, point, zeros(3), outwards * push)
