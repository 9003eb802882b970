"""The broad phase of a model with many pairs: loops over the model's table, so that the code does not grow with them.

The geoms of one link share a bounding sphere. Only where two such spheres meet are their geoms' pairs tested.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from phyz_env._physics.collision.bounds import (
    GROUNDS,
    ROUNDING_ERROR,
    Bounds,
    bounds_of,
    ground_level,
    near_each_other,
    near_plane,
)
from phyz_env._physics.collision.pairs import Pair
from phyz_env._physics.smooth.kinematics import Kinematics
from phyz_env._physics.smooth.tree import WORLD, Skeleton
from phyz_env._physics.team.geom_quads import varied_geoms
from phyz_env._trace.graph import U32, Scalar, Vector
from phyz_env._trace.ops import dot, sum_of_squares, vector
from phyz_env._trace.variables import Place, Table, lookup, loop, when

CANDIDATES = Place("candidates[{}]", U32)  # one bit for each pair, in collide.wgsl
_EVERYWHERE = 1e15  # the radius about geoms whose sizes or places vary
_IDENTITY = np.array([1.0, 0.0, 0.0, 0.0])


class _Cluster(NamedTuple):
    """The geoms of a moving link, or one static geom, as measured from a tree."""

    link: int
    geom: int  # -1 for a moving link
    tree: int


def _index(values: Sequence[int], at: Scalar) -> Scalar:
    return lookup([np.uint32(x) for x in values], at)


class BroadPhase:
    """Reads the shapes from `table`, where `slots` says which row each geom has in each tree."""

    def __init__(self, skeleton: Skeleton, pairs: list[Pair], table: Table, slots: dict[tuple[int, int], int]) -> None:
        self._skeleton, self._pairs, self._table, self._slots = skeleton, pairs, table, slots
        m = skeleton.model
        self._bounds = {geom: bounds_of(m, geom) for geom, _ in slots}
        self._levels = {geom: ground_level(m, geom) for geom, _ in slots}
        self._members: dict[_Cluster, set[int]] = defaultdict(set)
        # The numbers of the pairs: by their two clusters, or by a plane's slot and the other's cluster.
        self._between: dict[tuple[_Cluster, _Cluster], list[int]] = defaultdict(list)
        self._on_planes: dict[tuple[int, _Cluster], list[int]] = defaultdict(list)
        for number, pair in enumerate(pairs):
            a, b = sorted(self._cluster(pair, side) for side in range(2))
            if m.geom_type[pair.geoms[0]] in GROUNDS:
                self._on_planes[slots[pair.geoms[0], pair.tree], self._cluster(pair, 1)].append(number)
            else:
                self._between[a, b].append(number)
        self._rows = {cluster: row for row, cluster in enumerate(self._members)}
        self._centres = Table("cluster", len(self._rows), 3)
        self._radii: dict[_Cluster, float] = {}

    def find_candidates(self, kinematics: Kinematics) -> None:
        for cluster, row in self._rows.items():
            centre, self._radii[cluster] = self._sphere(self._members[cluster])
            pose = kinematics.pose_in(cluster.link, cluster.tree)
            self._centres[row] = pose.position + pose.rotation @ vector(centre.tolist())
        loop(0, -(-len(self._pairs) // 32), lambda word, _: CANDIDATES.store(np.uint32(0), word))
        self._search(list(self._on_planes.values()), self._cluster_near_plane, self._near_plane)
        self._search(list(self._between.values()), self._clusters_near, self._near_each_other)

    def _cluster(self, pair: Pair, side: int) -> _Cluster:
        geom, link = pair.geoms[side], pair.links[side]
        cluster = _Cluster(link, geom if link == WORLD else -1, pair.tree)
        if self._skeleton.model.geom_type[geom] not in GROUNDS:
            self._members[cluster].add(geom)
        return cluster

    def _sphere(self, geoms: set[int]) -> tuple[Vector, float]:
        """The centre, in their link's frame, and the radius of a sphere about some geoms."""
        m = self._skeleton.model
        if not geoms.isdisjoint(varied_geoms(self._skeleton)):
            return np.zeros(3), _EVERYWHERE
        poses = [self._skeleton.attached(m.geom_bodyid[geom], m.geom_pos[geom], _IDENTITY) for geom in geoms]
        centres = np.array([pose.position for pose in poses], float)
        radii = np.array([[np.linalg.norm(self._bounds[geom][:3]) + self._bounds[geom].radius] for geom in geoms])
        centre = ((centres - radii).min(axis=0) + (centres + radii).max(axis=0)) / 2
        return centre, float((np.linalg.norm(centres - centre, axis=1, keepdims=True) + radii).max())

    def _search(
        self,
        groups: list[list[int]],
        group_test: Callable[[Scalar], Scalar],
        pair_test: Callable[[list[Pair], Scalar], Scalar],
    ) -> None:
        numbers = [number for group in groups for number in group]
        starts = list(accumulate(map(len, groups), initial=0))

        def mark(k: Scalar) -> None:
            word, bit = _index([n // 32 for n in numbers], k), _index([1 << n % 32 for n in numbers], k)
            CANDIDATES.store(CANDIDATES.load(word) | bit, word)

        def try_pair(k: Scalar, _: Vector) -> None:
            when(pair_test([self._pairs[n] for n in numbers], k), partial(mark, k))

        def try_group(k: Scalar, _: Vector) -> None:
            when(group_test(k), lambda: loop(_index(starts[:-1], k), _index(starts[1:], k), try_pair))

        if groups:
            loop(0, len(groups), try_group)

    def _clearance(self, pair: Pair) -> Scalar:
        """A height field counts as a plane through its highest point."""
        return pair.margin + self._levels[pair.geoms[0]]

    def _reach(self, numbers: list[int], *clusters: _Cluster) -> float:
        margin = max(self._clearance(self._pairs[n]) for n in numbers)
        return float(sum(self._radii[cluster] for cluster in clusters) + margin + ROUNDING_ERROR)

    def _cluster_near_plane(self, k: Scalar) -> Scalar:
        plane = self._table[_index([slot for slot, _ in self._on_planes], k)]
        centre = self._centres[_index([self._rows[cluster] for _, cluster in self._on_planes], k)]
        reach = lookup([self._reach(numbers, cluster) for (_, cluster), numbers in self._on_planes.items()], k)
        return dot(centre - plane[:3], plane[3:6]) < reach

    def _clusters_near(self, k: Scalar) -> Scalar:
        a, b = (self._centres[_index([self._rows[both[side]] for both in self._between], k)] for side in range(2))
        reach = lookup([self._reach(numbers, *both) for both, numbers in self._between.items()], k)
        return sum_of_squares(b - a) < reach * reach

    def _side(self, pairs: list[Pair], side: int, k: Scalar) -> tuple[Vector, Bounds]:
        shape = self._table[_index([self._slots[pair.geoms[side], pair.tree] for pair in pairs], k)]
        columns = zip(*(self._bounds[pair.geoms[side]] for pair in pairs), strict=True)
        return shape, Bounds(*(lookup(column, k) for column in columns))

    def _near_plane(self, pairs: list[Pair], k: Scalar) -> Scalar:
        margin = lookup([self._clearance(pair) for pair in pairs], k)
        return near_plane(self._side(pairs, 0, k)[0], *self._side(pairs, 1, k), margin)

    def _near_each_other(self, pairs: list[Pair], k: Scalar) -> Scalar:
        margin = lookup([pair.margin for pair in pairs], k)
        return near_each_other(*self._side(pairs, 0, k), *self._side(pairs, 1, k), margin)
