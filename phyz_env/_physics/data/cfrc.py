"""MuJoCo's `cfrc_ext`: the forces on each body from contacts, `xfrc_applied`, equalities and tendons."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from phyz_env._physics.constraint.capstan import frictional_wraps, stretch_after
from phyz_env._physics.constraint.equality import Joined, active_equalities, row_count
from phyz_env._physics.data.solution import Contacts, Solution
from phyz_env._physics.smooth.coefficients import tendon_armature
from phyz_env._physics.smooth.frames import Objects
from phyz_env._physics.smooth.passive import Load, applied_loads, smooth_tensions
from phyz_env._physics.smooth.tendon_inertia import drift
from phyz_env._physics.smooth.tendons import is_fixed, pieces_of, segments, tendon_path
from phyz_env._physics.spatial import join, point_force
from phyz_env._trace.graph import Scalar, Vector
from phyz_env._trace.ops import vector, zeros
from phyz_env._trace.variables import Table, lookup


def cfrc_ext(objects: Objects, solution: Solution, actuator_force: Vector, table_name: str) -> Vector:
    """Each body's torque and force, about the centre of mass of its root's subtree."""
    m, skeleton = objects.model, objects.kinematics.skeleton
    total = _of_contacts(objects, solution.contacts, Table(table_name, m.nbody, 6, fold=False))
    for body, point, torque, force in _other_loads(objects, solution, actuator_force):
        if body:
            centre = objects.centre(m.body_rootid[body], skeleton.tree_of(skeleton.body_link[body]))
            total[body] += point_force(force, point - centre) + join(torque, zeros(3))
    return total


def _of_contacts(objects: Objects, lists: Sequence[Contacts], table: Table) -> Vector:
    m = objects.model

    def add(rows: Contacts, row: Scalar, _: Vector) -> None:
        contact, torque, force = rows.wrench(row)
        for side, sign in enumerate((-1.0, 1.0)):
            bodies = [m.geom_bodyid[pair.geoms[side]] for pair in rows.pairs]
            if any(bodies):
                keys = [(m.body_rootid[b], pair.tree) for b, pair in zip(bodies, rows.pairs, strict=True)]
                known = sorted({key for key in keys if key[0]})
                which = rows.of_pair(contact, [np.uint32(known.index(key) if key[0] else 0) for key in keys])
                centre = vector(lookup([centres[key][k] for key in known], which) for k in range(3))
                body = rows.of_pair(contact, [np.uint32(b) for b in bodies])
                wrench = point_force(force * sign, contact.position - centre) + join(torque * sign, zeros(3))
                table[body] = table[body] + wrench

    pairs = [pair for rows in lists for pair in rows.pairs]
    touched = sorted({m.geom_bodyid[geom] for pair in pairs for geom in pair.geoms})
    keys = sorted({(m.body_rootid[m.geom_bodyid[geom]], pair.tree) for pair in pairs for geom in pair.geoms})
    centres = {key: objects.centre(*key) for key in keys if key[0]}
    for b in touched:
        table[b] = zeros(6)
    for rows in lists:
        rows.each(partial(add, rows))
    return vector(table[b] if b and b in touched else zeros(6) for b in range(m.nbody))


def _other_loads(objects: Objects, solution: Solution, actuator_force: Vector) -> Iterator[Load]:
    kinematics, m, v = objects.kinematics, objects.model, objects.v
    yield from applied_loads(kinematics)
    for equality in active_equalities(m):
        if row_count(m, equality) > 1:
            joined = Joined(kinematics, equality, v)
            torque, force = joined.wrench(solution.equality_forces(equality))
            for sign, (body, link, frame) in zip((1.0, -1.0), joined.anchors, strict=True):
                yield Load(body, kinematics.poses[link].point(frame.position), torque * sign, force * sign)

    tensions, armature = smooth_tensions(kinematics, v, actuator_force), tendon_armature(m)
    for tendon in (t for t in range(m.ntendon) if not is_fixed(m, t)):
        tension, bends = tensions[tendon] - solution.tendon_force(tendon), frictional_wraps(m, tendon)
        if armature[tendon]:
            driven = tendon_path(kinematics, tendon).rate(kinematics.from_links(solution.qacc_link()))
            tension += (driven + drift(objects, tendon)) * armature[tendon]
        stretches = [tension + added for added in solution.capstan_tensions(tendon) or [0.0]]
        for segment in segments(kinematics.skeleton, tendon):
            for wrap, (first, second, direction) in enumerate(pieces_of(kinematics, segment)[1], segment.wrap):
                pull = direction * (stretches[stretch_after(bends, wrap)] / segment.divisor)
                for (body, link, point), force in ((first, pull), (second, -pull)):
                    yield Load(body, kinematics.poses[link].point(point), zeros(3), force)
