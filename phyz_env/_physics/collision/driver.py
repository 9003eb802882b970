"""The traced half of collision detection: places the shapes and rules out distant pairs for collide.wgsl."""

from functools import partial, reduce

import numpy as np

from phyz_env._physics.collision.bounds import (
    GROUNDS,
    bounds_of,
    core_sizes,
    ground_level,
    half_length,
    near_each_other,
    near_plane,
    rounding,
)
from phyz_env._physics.collision.broadphase import CANDIDATES, BroadPhase
from phyz_env._physics.collision.contact_index import ContactIndex, any_bit, bit_words
from phyz_env._physics.collision.narrowphase import NarrowPhases, add_shapes
from phyz_env._physics.collision.pairs import Contact, contact_pairs, key_bits
from phyz_env._physics.collision.room import possible_contacts, usual_room
from phyz_env._physics.model import ELLIPSOID, HFIELD, PLANE, SPHERE
from phyz_env._physics.smooth.kinematics import Kinematics
from phyz_env._physics.smooth.tree import Skeleton
from phyz_env._physics.spatial import join
from phyz_env._trace.graph import F32, U32, Scalar, Vector, current_block
from phyz_env._trace.ops import dot, vector, where, zeros
from phyz_env._trace.variables import Place, Table, lookup, variable, when

_UNROLLED_TESTS = 256  # More pairs than this go through broadphase.py, which keeps the kernel quick to compile.
_SHAPE_FIELDS = [f"{name}.{axis}" for name in ("centre", "axis", "side") for axis in "xyz"]


class Collision:
    """A model's pairs, and the contacts of the latest evaluation."""

    def __init__(self, skeleton: Skeleton, max_contacts: int | None, least_room: int = 0) -> None:
        self.skeleton = skeleton
        self.pairs = pairs = contact_pairs(skeleton)
        self.key_bits = key_bits(pairs)
        self._possible, self._may_drop = possible_contacts(pairs), max_contacts is not None
        wanted = max(usual_room(skeleton, pairs), least_room) if max_contacts is None else max_contacts
        self.capacity = min(self._possible, wanted)
        self.contact_index = ContactIndex(pairs, self.capacity)
        self.fields = {
            name: variable("contact_" + name.replace(".", "_"), U32 if name == "key" else F32, self.capacity)
            for name in ("key", "depth", *(f"{name}.{axis}" for name in Contact._fields[2:] for axis in "xyz"))
        }
        self._sides = [[(pair.geoms[side], pair.tree) for pair in pairs] for side in range(2)]
        self._unrolled = len(pairs) <= _UNROLLED_TESTS
        tabled = dict.fromkeys(key for side in self._sides if len(set(side)) > 1 or not self._unrolled for key in side)
        self._slots = {shape: slot for slot, shape in enumerate(tabled)}
        self._table = Table("shape", len(tabled), len(_SHAPE_FIELDS))
        self._shapes: dict[tuple[int, int], Vector] = {}
        self._geoms = sorted({geom for pair in pairs for geom in pair.geoms})
        types = skeleton.model.geom_type.tolist()
        self.narrow_phases = NarrowPhases(
            {(types[a], types[b]) for a, b in (p.geoms for p in pairs)}, skeleton.model.hulls
        )
        self._words = max(1, -(-len(pairs) // 32))
        self.private_words = 0 if self._unrolled else self._words

    def constants(self) -> dict[str, int | bool]:
        return {
            "CANDIDATE_WORDS": self._words,
            "MAX_CONTACTS": max(1, self.capacity),
            "KEY_BITS": self.key_bits,
            "HAS_PAIRS": bool(self.pairs),
            "CAN_OVERFLOW": self.capacity < self._possible,
            "MAY_DROP_CONTACTS": self._may_drop,
        }

    def contact(self, index: Scalar) -> Contact:
        key, depth, *rest = (place.load(index) for place in self.fields.values())
        return Contact(key, depth, *vector(rest).reshape(3, 3))

    def put_contact(self, index: Scalar) -> None:
        for name, place in self.fields.items():
            place.store(Place(f"held.{name}", place.kind).load(), index)

    def take_contact(self, index: Scalar) -> None:
        if self.capacity < self._possible:
            for name, place in self.fields.items():
                Place(f"held.{name}", place.kind).store(place.load(index))

    def find_candidates(self, kinematics: Kinematics) -> None:
        self._shapes = {key: self._shape(kinematics, *key) for key in sorted({*self._sides[0], *self._sides[1]})}
        if not self._unrolled:
            for key, slot in self._slots.items():
                self._table[slot] = self._shapes[key]
            BroadPhase(self.skeleton, self.pairs, self._table, self._slots).find_candidates(kinematics)
            return
        bits = [where(self._may_touch(k), np.uint32(1 << k % 32), np.uint32(0)) for k in range(len(self.pairs))]
        words = [reduce(lambda a, b: a | b, bits[first : first + 32]) for first in range(0, len(bits), 32)]
        for k, word in enumerate(words):
            CANDIDATES.store(word, k)
        for key, slot in self._slots.items():
            users = [k for k, shapes in enumerate(zip(*self._sides, strict=True)) if key in shapes]
            needed = any_bit(words, bit_words(users, len(words)))
            when(needed, partial(self._table.__setitem__, slot, self._shapes[key]))

    def load_pair(self, pair: Scalar) -> None:
        if not self.pairs:
            return
        for name, side in zip("ab", self._sides, strict=True):
            if len(set(side)) == 1:
                shape = self._shapes[side[0]]
            else:
                shape = self._table[lookup([np.uint32(self._slots[key]) for key in side], pair)]
            sizes = [lookup(column, pair) for column in zip(*(self._size(geom) for geom, _ in side), strict=True)]
            for field, value in zip([*_SHAPE_FIELDS, "radius", "half_length"], [*shape, *sizes], strict=True):
                Place(f"current.{name}.{field}").store(value)
        Place("current.margin").store(lookup([p.margin for p in self.pairs], pair))
        Place("current.narrow_phase", U32).store(lookup([np.uint32(p.narrow_phase) for p in self.pairs], pair))
        if self.narrow_phases.has_solids:
            self._load_forms(pair)

    def _load_forms(self, pair: Scalar) -> None:
        m = self.skeleton.model
        addresses = add_shapes(current_block().trace, m, self._geoms)
        both_sizes = zip(*(core_sizes(m, *p.geoms) for p in self.pairs), strict=True)
        for name, side, sizes in zip("ab", self._sides, both_sizes, strict=True):
            geoms = [geom for geom, _ in side]
            for axis, column in zip("xyz", zip(*sizes, strict=True), strict=True):
                Place(f"form_{name}.size.{axis}").store(lookup(column, pair))
            hulls = [np.uint32(addresses[geom]) for geom in geoms]
            Place(f"form_{name}.hull", U32).store(lookup(hulls, pair))
            Place(f"form_{name}.kind", U32).store(lookup([np.uint32(m.geom_type[geom]) for geom in geoms], pair))

    def _size(self, geom: int) -> tuple[Scalar, Scalar]:
        m = self.skeleton.model
        return rounding(m, geom), half_length(m, geom)

    def _shape(self, kinematics: Kinematics, geom: int, tree: int) -> Vector:
        m = self.skeleton.model
        body, kind = m.geom_bodyid[geom], m.geom_type[geom]
        local = self.skeleton.attached(body, m.geom_pos[geom], m.geom_quat[geom])
        frame = kinematics.pose_in(self.skeleton.body_link[body], tree) @ local
        centre, axis = frame.position, zeros(3) if kind == SPHERE else frame.rotation[:, 2]
        if kind == PLANE:  # Its nearest point, since its own centre may be kilometres away.
            centre = axis * dot(axis, centre)
        return join(centre, axis, frame.rotation[:, 0] if kind >= ELLIPSOID or kind == HFIELD else zeros(3))

    def _may_touch(self, index: int) -> Scalar:
        m, pair = self.skeleton.model, self.pairs[index]
        a, b = (self._shapes[geom, pair.tree] for geom in pair.geoms)
        bounds_a, bounds_b = (bounds_of(m, geom) for geom in pair.geoms)
        if m.geom_type[pair.geoms[0]] in GROUNDS:
            return near_plane(a, b, bounds_b, pair.margin + ground_level(m, pair.geoms[0]))
        return near_each_other(a, bounds_a, b, bounds_b, pair.margin)
