"""The sensors that read the list of contacts: touch and contact."""

from collections.abc import Callable, Collection, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from phyz_env._physics.collision.pairs import key_bits, mujoco_ranks
from phyz_env._physics.collision.ray import MISSED
from phyz_env._physics.collision.selection import Sign, geoms_of, sensor_sign, sign_between
from phyz_env._physics.data.solution import Contacts
from phyz_env._physics.data.zones import inside_site, ray_meets_site
from phyz_env._physics.smooth.frames import INERTIAL, SITE, Objects
from phyz_env._physics.smooth.tree import WORLD
from phyz_env._physics.spatial import cross, join
from phyz_env._trace.graph import F32, Node, Scalar, Vector, pure
from phyz_env._trace.ops import dot, equal, maximum, norm, sum_of_squares, vector, where, zeros
from phyz_env._trace.variables import lookup

FIELDS = {"found": 1, "force": 3, "torque": 3, "dist": 1, "pos": 3, "normal": 3, "tangent": 3}  # with their widths
UNSORTED, NEAREST, STRONGEST, NET = range(4)  # the values of `reduce`


class Reading(NamedTuple):
    """A contact in the world's axes, turned so that the torque and force act on the side its normal points to."""

    chosen: Scalar
    place: Scalar  # rises along MuJoCo's list of contacts
    in_gap: Scalar
    distance: Scalar
    position: Vector
    normal: Vector
    tangent: Vector
    torque: Vector
    force: Vector


class ContactSensors:
    def __init__(self, objects: Objects, lists: Sequence[Contacts]) -> None:
        self._objects, self._model, self._lists = objects, objects.model, lists

    def touch(self, site: int) -> Vector:
        """The normal forces on a site's body, of contacts in the site or from which a ray out of the body meets it."""
        m, thing = self._model, self._objects.find(SITE, site)
        tree = self._objects.tree(thing)
        zone = self._objects.pose(thing, tree)

        def add(c: Reading, total: Vector) -> Vector:
            start, outwards = (c.position - zone.position) @ zone.rotation, c.normal @ zone.rotation
            meets = ray_meets_site(m, site, start, outwards, c.chosen)
            return total + where(meets, maximum(dot(c.force, c.normal), 0.0), 0.0)

        return self._fold(sign_between(geoms_of(m, INERTIAL, thing.body), range(m.ngeom)), tree, add, zeros(1))

    def contact(self, sensor: int) -> Vector:
        m = self._model
        wanted, reduction = m.sensor_intprm[sensor, :2].tolist()
        names = [name for k, name in enumerate(FIELDS) if wanted >> k & 1]
        slots = m.sensor_dim[sensor] // sum(FIELDS[name] for name in names)
        sign = sensor_sign(m, sensor)
        trees = (pair.tree for rows in self._lists for pair in rows.pairs if sign(*pair.geoms))
        tree = next(trees, WORLD)
        fold = partial(
            self._fold, sign, tree, site=m.sensor_objid[sensor] if m.sensor_objtype[sensor] == SITE else None
        )
        in_world = partial(self._objects.kinematics.in_world, tree)

        found = {"found": fold(lambda c, count: count + where(c.chosen, 1.0, 0.0), zeros(1))}
        if reduction == NET:
            entries = [_net(fold, in_world)]
        else:
            entries = [{}] * slots if names == ["found"] else _sorted(fold, in_world, reduction, slots)
        values = zeros(m.sensor_dim[sensor]).reshape(slots, -1)
        for k, entry in enumerate(entries):
            values[k] = where(found["found"][0] > float(k), join(*((entry | found)[name] for name in names)), 0.0)
        return values.ravel()

    def between(self, first: Collection[int], second: Collection[int]) -> Vector:
        """How many contacts two sets of geoms have outside their gap, and then the force on the second."""

        def add(c: Reading, total: Vector) -> Vector:
            return total + where(c.chosen, vector([where(c.in_gap, 0.0, 1.0), *c.force]), 0.0)

        return self._fold(sign_between(first, second), WORLD, add, zeros(4))

    def _fold(
        self,
        sign: Sign,
        tree: int,
        add: Callable[[Reading, Vector], Any],
        values: Vector,
        site: int | None = None,
        ordered: bool = False,
    ) -> Vector:
        """Runs `values = add(reading, values)` over the contacts, with positions measured from a tree's origin.

        Readings have their `place` only if they are to be `ordered`.
        """
        m, origins = self._model, self._objects.kinematics.origins
        zone = None if site is None else self._objects.pose(self._objects.find(SITE, site), tree)

        pairs = [pair for rows in self._lists for pair in rows.pairs]
        room = 1 << key_bits(pairs)  # for the contacts of one pair

        def visit(rows: Contacts, signs: list[float], row: Scalar, values: Vector) -> Any:
            contact, torque, force = rows.wrench(row)
            way = rows.of_pair(contact, signs)
            trees = sorted({pair.tree for pair, s in zip(rows.pairs, signs, strict=True) if s})
            which = rows.of_pair(
                contact, [np.uint32(trees.index(p.tree) if p.tree in trees else 0) for p in rows.pairs]
            )
            shifts = [zeros(3) if other == tree else origins[other] - origins[tree] for other in trees]
            position = contact.position + vector(lookup(column, which) for column in zip(*shifts, strict=True))
            chosen = ~equal(way, 0.0)
            if site is not None and zone is not None:
                chosen = inside_site(m, site, (position - zone.position) @ zone.rotation, chosen)
            distance = rows.of_pair(contact, [pair.margin for pair in rows.pairs]) - contact.depth
            turned = (x * way for x in (contact.normal, contact.tangent, torque, force))
            place = 0.0
            if ordered:
                ranks = dict(zip((pair.geoms for pair in pairs), mujoco_ranks(m, pairs).tolist(), strict=True))
                within = contact.key & (room - 1)
                place = rows.of_pair(contact, [float(ranks[pair.geoms] * room) for pair in rows.pairs])
                place += pure("f32", F32, within) if isinstance(within, Node) else within
            gaps = [pair.gap for pair in rows.pairs]
            in_gap = any(gaps) and contact.depth <= rows.of_pair(contact, gaps)
            return add(Reading(chosen, place, in_gap, distance, position, *turned), values)

        for rows in self._lists:
            signs = [sign(*pair.geoms) for pair in rows.pairs]
            if any(signs):
                values = rows.each(partial(visit, rows, signs), values)
        return values


def _net(fold: Callable[..., Vector], in_world: Callable[[Vector], Vector]) -> dict[str, Vector]:
    """The total, about the mean of the positions weighted by the forces."""

    def add(c: Reading, total: Vector) -> Vector:
        weight = norm(c.force)
        terms = join(vector([weight]), c.position * weight, c.force, c.torque + cross(c.position, c.force))
        return total + where(c.chosen, terms, 0.0)

    weight, moment, force, torque = np.split(fold(add, zeros(10)), [1, 4, 7])
    centre, axes = moment / maximum(weight[0], 1e-15), np.eye(3).astype(object)
    fixed = {"dist": zeros(1), "normal": axes[0], "tangent": axes[1]}
    position = where(weight[0] > 0.0, in_world(centre), 0.0)
    return fixed | {"pos": position, "force": force, "torque": torque - cross(centre, force)}


def _sorted(
    fold: Callable[..., Vector], in_world: Callable[[Vector], Vector], reduction: int, slots: int
) -> list[dict[str, Vector]]:
    """The first few contacts in order, by insertion. Forces are in each contact's own frame."""
    names = list(FIELDS)[1:]
    ends = np.cumsum([1, *(FIELDS[name] for name in names)])

    def insert(c: Reading, kept: Vector) -> Vector:
        axes = vector([c.normal, c.tangent, cross(c.normal, c.tangent)])
        strength = sum_of_squares(c.force)  # Those without force follow in MuJoCo's order.
        weakness = where(strength > 0.0, -strength, c.place)
        rank = where(c.chosen, {UNSORTED: c.place, NEAREST: c.distance, STRONGEST: weakness}[reduction], MISSED)
        held = join(vector([rank]), axes @ c.force, axes @ c.torque, vector([c.distance]), c.position, *axes[:2])
        rows = []
        for row in kept.reshape(slots, -1):
            before = rank < row[0]
            rows.append(where(before, held, row))
            held = where(before, row, held)
        return join(*rows)

    kept = fold(insert, np.tile(join(vector([MISSED]), zeros(ends[-1] - 1)), slots), ordered=reduction != NEAREST)
    entries = (dict(zip(names, np.split(row, ends[:-1])[1:], strict=True)) for row in kept.reshape(slots, -1))
    return [entry | {"pos": in_world(entry["pos"])} for entry in entries]
