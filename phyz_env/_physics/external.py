"""The forces besides contacts that MuJoCo counts as external to a body: of connects, welds and spatial tendons."""

from collections.abc import Iterator
from typing import NamedTuple

from phyz_env._physics.equalities import Joined
from phyz_env._physics.forces import tension_and_damping
from phyz_env._physics.kinematics import Kinematics
from phyz_env._physics.model import TENDON_TRANSMISSION
from phyz_env._physics.solver import Solver
from phyz_env._physics.tendons import is_fixed, tendon_ends, tendon_path
from phyz_env._trace.graph import Vector
from phyz_env._trace.ops import zeros


class Load(NamedTuple):
    """With the world's axes. The point is measured from the origin of the body's tree."""

    body: int
    point: Vector
    torque: Vector
    force: Vector


def external_loads(kinematics: Kinematics, solver: Solver, v: Vector, actuator_force: Vector) -> Iterator[Load]:
    skeleton, m, rows = kinematics.skeleton, kinematics.skeleton.model, solver.equalities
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
