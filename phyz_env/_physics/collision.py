"""The traced half of collision detection: places the shapes and rules out distant pairs for collide.wgsl."""

from functools import partial, reduce
from typing import NamedTuple

import numpy as np

from phyz_env._physics.kinematics import Kinematics
from phyz_env._physics.links import Skeleton
from phyz_env._physics.model import CYLINDER, PLANE, SPHERE
from phyz_env._physics.narrow import CAPSULE_CYLINDER, PLANE_CYLINDER
from phyz_env._physics.pairs import contact_pairs
from phyz_env._physics.spatial import join
from phyz_env._physics.tally import Tally, any_bit, bit_words
from phyz_env._trace.graph import F32, U32, Scalar, Vector
from phyz_env._trace.memory import Place, Table, lookup, variable, when
from phyz_env._trace.ops import dot, sqrt, sum_of_squares, vector, where, zeros

_UNROLLED_TESTS = 256  # Later pairs always go to the narrow phase, which keeps the kernel quick to compile.
_ROUNDING = 1e-5
_LEAST_DEFAULT_CAPACITY = 32
_SHAPE_FIELDS = [f"{name}.{axis}" for name in ("centre", "axis", "side") for axis in "xyz"]


class Contact(NamedTuple):
    """An entry of the list that collide.wgsl fills."""

    key: Scalar  # (pair << key_bits) + which of the pair's contacts
    depth: Scalar
    position: Vector
    normal: Vector
    tangent: Vector


class Collision:
    """A model's pairs, and the contacts of the latest evaluation."""

    def __init__(self, skeleton: Skeleton, max_contacts: int | None) -> None:
        self.skeleton = skeleton
        self.pairs = pairs = contact_pairs(skeleton)
        self.key_bits = max([2, *((pair.most_contacts - 1).bit_length() for pair in pairs)])
        self._possible = sum(pair.most_contacts for pair in pairs)
        default = max(_LEAST_DEFAULT_CAPACITY, 2 * len({geom for pair in pairs for geom in pair.geoms}))
        self.capacity = min(self._possible, default if max_contacts is None else max_contacts)
        self.tally = Tally(pairs, self.capacity)
        self.fields = {
            name: variable("contact_" + name.replace(".", "_"), U32 if name == "key" else F32, self.capacity)
            for name in ("key", "depth", *(f"{name}.{axis}" for name in Contact._fields[2:] for axis in "xyz"))
        }
        self._sides = [[(pair.geoms[side], pair.tree) for pair in pairs] for side in range(2)]
        tabled = dict.fromkeys(shape for side in self._sides if len(set(side)) > 1 for shape in side)
        self._slots = {shape: slot for slot, shape in enumerate(tabled)}
        self._table = Table("shape", len(tabled), len(_SHAPE_FIELDS))
        self._shapes: dict[tuple[int, int], Vector] = {}

    def constants(self) -> dict[str, int | bool]:
        return {
            "CANDIDATE_WORDS": max(1, -(-len(self.pairs) // 32)),
            "MAX_CONTACTS": max(1, self.capacity),
            "KEY_BITS": self.key_bits,
            "HAS_PAIRS": bool(self.pairs),
            "HAS_CYLINDERS": any(p.narrow_phase in (PLANE_CYLINDER, CAPSULE_CYLINDER) for p in self.pairs),
            "CAN_OVERFLOW": self.capacity < self._possible,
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
        bits = [
            where(k >= _UNROLLED_TESTS or self._may_touch(k), np.uint32(1 << k % 32), np.uint32(0))
            for k in range(len(self.pairs))
        ]
        words = [reduce(lambda a, b: a | b, bits[first : first + 32]) for first in range(0, len(bits), 32)]
        for k, word in enumerate(words):
            Place("candidates[{}]", U32).store(word, k)
        for key, slot in self._slots.items():
            users = [k for k, shapes in enumerate(zip(*self._sides, strict=True)) if key in shapes]
            needed = users[-1] >= _UNROLLED_TESTS or any_bit(words, bit_words(users, len(words)))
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

    def _size(self, geom: int) -> tuple[Scalar, Scalar]:
        m = self.skeleton.model
        radius, half_length = m.geom_size[geom, :2].tolist()
        return {PLANE: (0.0, 0.0), SPHERE: (radius, 0.0)}.get(m.geom_type[geom], (radius, half_length))

    def _shape(self, kinematics: Kinematics, geom: int, tree: int) -> Vector:
        m = self.skeleton.model
        body, kind = m.geom_bodyid[geom], m.geom_type[geom]
        local = self.skeleton.attached(body, m.geom_pos[geom], m.geom_quat[geom])
        frame = kinematics.pose_in(self.skeleton.body_link[body], tree) @ local
        centre, axis = frame.position, zeros(3) if kind == SPHERE else frame.rotation[:, 2]
        if kind == PLANE:  # Its nearest point, since its own centre may be kilometres away.
            centre = axis * dot(axis, centre)
        return join(centre, axis, frame.rotation[:, 0] if kind == CYLINDER else zeros(3))

    def _may_touch(self, index: int) -> Scalar:
        """False if the plane's normal, or else the line through both centres, separates the two."""
        pair = self.pairs[index]
        a, b = (self._shapes[geom, pair.tree] for geom in pair.geoms)
        (radius_a, length_a), (radius_b, length_b) = (self._size(geom) for geom in pair.geoms)
        reach, offset = radius_a + radius_b + pair.margin + _ROUNDING, b[:3] - a[:3]
        if self.skeleton.model.geom_type[pair.geoms[0]] == PLANE:
            return dot(offset, a[3:6]) - abs(dot(a[3:6], b[3:6])) * length_b < reach
        square = sum_of_squares(offset)
        lengths = abs(dot(offset, a[3:6])) * length_a + abs(dot(offset, b[3:6])) * length_b
        return square - lengths - sqrt(square) * reach <= 0.0
