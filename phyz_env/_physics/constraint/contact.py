"""Contacts as constraint rows, each kept in the frames of the links that it joins."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np

from phyz_env._physics.collision.contact_index import ContactIndex
from phyz_env._physics.collision.driver import Collision
from phyz_env._physics.collision.pairs import Contact, Pair
from phyz_env._physics.constraint.cones import Cone
from phyz_env._physics.constraint.contact_law import ContactLaw, contact_axes, contact_wrench
from phyz_env._physics.constraint.efc import Rows
from phyz_env._physics.smooth.kinematics import Kinematics
from phyz_env._physics.smooth.tree import WORLD
from phyz_env._physics.spatial import join, point_force, point_inertia, point_motion, symmetric
from phyz_env._trace.graph import U32, Scalar, Vector
from phyz_env._trace.ops import equal, vector, where, zeros
from phyz_env._trace.variables import Table, loop, variable, when

_STIFF = 200.0  # MuJoCo's default contact has a stiffness of 5, or of 19 without friction.


class LinkTables:
    """What a contact looks up about a link: one slot for each link and each tree that measures its position.

    A store costs a GPU far more than arithmetic does, so only the links that have a contact are written.
    """

    def __init__(self, pairs: list[Pair], contact_index: ContactIndex) -> None:
        self._touches = contact_index.touches
        keys = sorted({(link, pair.tree) for pair in pairs for link in pair.links if link != WORLD})
        self.slots = {key: slot for slot, key in enumerate(keys)}
        self.pose = Table("link_pose", len(keys), 12)
        self.motion = Table("link_motion", len(keys), 6)  # velocities, then each Newton step's accelerations
        self.force = Table("link_force", len(keys), 6, fold=False)

    def set_poses(self, kinematics: Kinematics) -> None:
        for (link, tree), slot in self.slots.items():
            pose = kinematics.pose_in(link, tree)
            self._set(self.pose, link, slot, join(pose.rotation.ravel(), pose.position))

    def set_motions(self, motions: dict[int, Vector], keys: Iterable[tuple[int, int]]) -> None:
        for link, tree in keys:
            self._set(self.motion, link, self.slots[link, tree], motions[link])

    def clear_forces(self, keys: Iterable[tuple[int, int]]) -> None:
        for link, tree in keys:
            self._set(self.force, link, self.slots[link, tree], zeros(6))

    def force_on(self, link: int, tree: int) -> Vector:
        return when(self._touches(link), lambda: self.force[self.slots[link, tree]], zeros(6))

    def _set(self, table: Table, link: int, slot: int, row: Vector) -> None:
        when(self._touches(link), partial(table.__setitem__, slot, row))


class ContactRows(Rows):
    """The contacts with the static world, or else those between two moving links."""

    def __init__(self, collision: Collision, links: LinkTables, *, grounded: bool) -> None:
        self.pairs = pairs = [pair for pair in collision.pairs if pair.grounded == grounded]
        name = "ground" if grounded else "coupled"
        length = min(collision.capacity, sum(pair.most_contacts for pair in pairs))
        first_pair = 0 if grounded else len(collision.pairs) - len(pairs)
        self._contact_law = ContactLaw(collision.skeleton.model, pairs, collision.key_bits, first_pair)
        super().__init__(name, length, self._contact_law.cone)
        width, elliptic = self.law.width, isinstance(self.law, Cone)
        self.stiff = elliptic or any(pair.stiffness > _STIFF for pair in pairs)
        self.count = variable(f"{name}_count", U32)
        self._first_contact = variable(f"{name}_first_contact", U32)
        self._collision, self._links = collision, links
        self._key = variable(f"{name}_key", U32, length)
        # For each moving side, which of its pair's two geoms that is.
        self._sides = [[int(p.links[0] == WORLD) for p in pairs]] if grounded else [[k] * len(pairs) for k in (0, 1)]
        self._slot = [variable(f"{name}_slot{k}", U32, length) for k in range(len(self._sides))]
        self._frame = [Table(f"{name}_frame{k}", length, 3 + 3 * self.law.width) for k in range(len(self._sides))]
        self._hessians = Table("hessian", length, 42, fold=False) if length and (elliptic or width > 3) else None
        self.link_keys = sorted({(link, pair.tree) for pair in pairs for link in pair.links if link != WORLD})

    def prepare(self, first_contact: Scalar, count: Scalar) -> None:
        self._first_contact.store(first_contact)
        earlier_count = self.count.load()
        self.count.store(count)
        self.each(partial(self._prepare_row, earlier_count))

    def each(self, body: Callable[[Scalar, Vector], Any], initial: Any = ()) -> Vector:
        return loop(0, self.count.load(), body, initial)

    def contact(self, row: Scalar) -> tuple[Contact, Vector]:
        """The row's contact, and its axes in the world."""
        contact = self._collision.contact(self._first_contact.load() + row)
        return contact, contact_axes(contact.normal, contact.tangent, self._contact_law.scales(contact))

    def wrench(self, row: Scalar) -> tuple[Contact, Vector, Vector]:
        """The row's contact, and the torque and the force on its second geom, in the world."""
        contact, axes = self.contact(row)
        return contact, *contact_wrench(self.force(row), axes)

    def of_pair(self, contact: Contact, values: Any) -> Scalar:
        return self._contact_law.of_pair(contact, values)

    def acceleration(self, row: Scalar, rates: Vector) -> Vector:
        return self.relative_motion(row)

    def relative_motion(self, row: Scalar) -> Vector:
        """The motions in the link table, along the row's axes."""
        total = zeros(self.law.width)
        for slot, frame in zip(self._slot, self._frame, strict=True):
            position, axes = _unpacked(frame[row])
            total = total + _along(axes, self._links.motion[slot.load(row)], position)
        return total

    def link_forces(self, force_of: Callable[[Scalar], Vector], link_count: int) -> list[Vector]:
        """What a force along each row's axes comes to on every link."""
        table = self._links.force

        def add(row: Scalar, _: Vector) -> None:
            force = force_of(row)
            for slot, frame in zip(self._slot, self._frame, strict=True):
                index, (position, axes) = slot.load(row), _unpacked(frame[row])
                table[index] = table[index] + _link_force(force, axes, position)

        self._links.clear_forces(self.link_keys)
        self.each(add)
        forces = [zeros(6) for _ in range(link_count)]
        for link, tree in self.link_keys:
            forces[link] = forces[link] + self._links.force_on(link, tree)
        return forces

    def stiffen(self, first: Scalar, last: Scalar, inertia: Vector, force: Vector) -> tuple[Vector, Vector]:
        """Adds a range of ground rows, all on one link, to that link's Newton system."""
        total = join(inertia.ravel(), force)
        if self._hessians is None:
            total = loop(first, last, self._add_hessian, total)
        else:
            total = when(first < last, partial(lambda table, old: old + table[last - 1], self._hessians, total), total)
        return symmetric(total[:36].reshape(6, 6)), total[36:]

    def sum_contact_hessians(self) -> None:
        """Where a row's terms take much code, one loop sums them for all links, into the last row of each."""

        def add(table: Table, row: Scalar, values: Vector) -> Vector:
            slot = self._slot[0].load(row)
            total = table[row] = self._add_hessian(row, where(equal(slot, values[0]), values[1:], 0.0))
            return join(vector([slot]), total)

        if self._hessians is not None:
            self.each(partial(add, self._hessians), [np.uint32(0), *zeros(42)])

    def _add_hessian(self, row: Scalar, total: Vector) -> Vector:
        position, axes = _unpacked(self._frame[0][row])
        if self.law.width > 3:
            jacobian = vector(_link_force(unit, axes, position) for unit in np.eye(len(axes)).astype(object))
            pushed = jacobian.T @ self.stiffness(row)
            return total + join(symmetric(pushed @ jacobian).ravel(), pushed @ self.aref[row])
        pushed = axes.T @ self.stiffness(row)
        added = point_inertia(symmetric(pushed @ axes), position)
        return total + join(added.ravel(), point_force(pushed @ self.aref[row], position))

    def _prepare_row(self, earlier_count: Scalar, row: Scalar, _: Vector) -> None:
        contact, world_axes = self.contact(row)
        velocity = zeros(self.law.width)
        for geoms, slots, frames in zip(self._sides, self._slot, self._frame, strict=True):
            keys = [(pair.links[k], pair.tree) for pair, k in zip(self.pairs, geoms, strict=True)]
            slot = self.of_pair(contact, [np.uint32(self._links.slots[key]) for key in keys])
            pose = self._links.pose[slot]
            rotation = pose[:9].reshape(3, 3)
            position = (contact.position - pose[9:]) @ rotation
            axes = world_axes @ rotation * self.of_pair(contact, [2.0 * k - 1.0 for k in geoms])
            velocity = velocity + _along(axes, self._links.motion[slot], position)
            slots.store(slot, row)
            frames[row] = join(position, axes.ravel())
        weights, target = self._contact_law.row(contact, velocity)
        self.D[row], self.aref[row] = weights, target
        known = (row < earlier_count) & equal(self._key.load(row), contact.key)
        self.jar[row] = where(known, self.jar[row], self.law.first_guess(target))
        self._key.store(contact.key, row)


def _along(axes: Vector, motion: Vector, position: Vector) -> Vector:
    return join(axes[:3] @ point_motion(motion, position), axes[3:] @ motion[:3])


def _link_force(amounts: Vector, axes: Vector, position: Vector) -> Vector:
    torque, force = contact_wrench(amounts, axes)
    return point_force(force, position) + join(torque, zeros(3))


def _unpacked(frame: Vector) -> tuple[Vector, Vector]:
    return frame[:3], frame[3:].reshape(-1, 3)
