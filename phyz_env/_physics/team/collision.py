"""The geoms and the pairs of a model, as tables for team/collide.wgsl."""

from dataclasses import replace
from typing import Any

import numpy as np

from phyz_env._physics.collision.bounds import (
    GROUNDS,
    core_sizes,
)
from phyz_env._physics.collision.mesh import float_words
from phyz_env._physics.collision.narrowphase import CONVEX, TERRAIN, NarrowPhases, add_shapes
from phyz_env._physics.collision.pairs import Pair, contact_pairs, key_bits
from phyz_env._physics.smooth.tree import Skeleton
from phyz_env._physics.team.depth import low_parts
from phyz_env._physics.team.geom_quads import GEOM_SHIFTS, geom_quads, varied_geoms
from phyz_env._physics.team.tree import Topology
from phyz_env._trace.graph import Trace

_ON_GROUND = 1 << 24


class TeamCollision:
    """A pair's later link is the one with the higher last dof, and its positions are measured in that link's tree.

    Attributes:
        pairs: Those with the static world first, then in the order of the later link and of the earlier.
        signs: For each pair, 1 if its second geom is on the later link, and otherwise -1.
    """

    def __init__(self, skeleton: Skeleton, topology: Topology) -> None:
        self._skeleton, self._topology, self._model = skeleton, topology, skeleton.model.nominal
        self._in_file = Skeleton(self._model) if skeleton.model.cells else skeleton
        self._varied = varied_geoms(skeleton)
        pairs = sorted(contact_pairs(skeleton), key=lambda pair: (self._dofs(pair)[0] >= 0, *self._dofs(pair)[::-1]))
        late = [max(pair.links, key=topology.last_dof.__getitem__) for pair in pairs]
        self.pairs = [replace(pair, tree=skeleton.tree_of(link)) for pair, link in zip(pairs, late, strict=True)]
        self.signs = [1.0 if pair.links[1] == link else -1.0 for pair, link in zip(pairs, late, strict=True)]
        self.geoms = sorted({geom for pair in pairs for geom in pair.geoms})
        self._types = types = self._model.geom_type.tolist()
        self.narrow_phases = NarrowPhases(
            {(types[a], types[b]) for a, b in (p.geoms for p in pairs)}, self._model.hulls
        )

    def add_to(self, trace: Trace) -> dict[str, int | bool]:
        """Appends the geoms and the pairs to the trace's table, and gives the constants that the shaders need."""
        slots, margins = {geom: k for k, geom in enumerate(self.geoms)}, dict.fromkeys(self.geoms, 0.0)
        for pair in self.pairs:
            margins[pair.geoms[1]] = max(margins[pair.geoms[1]], pair.margin)
        addresses = add_shapes(trace, self._model, self.geoms)
        trace.table += [0] * (-len(trace.table) % 4)
        starts = {"GEOM_TABLE": len(trace.table) // 4}
        for geom in self.geoms:
            trace.table += self._geom_words(geom, addresses[geom], margins[geom])
        starts["PAIR_TABLE"] = len(trace.table)
        for pair in self.pairs:
            a, b = pair.geoms
            on_ground = _ON_GROUND * (self._types[a] in GROUNDS)
            trace.table.append(slots[a] | slots[b] << 10 | pair.narrow_phase << 20 | on_ground)
        return (
            self.narrow_phases.constants
            | starts
            | {"GEOMS": len(self.geoms), "PAIRS": len(self.pairs), "KEY_BITS": key_bits(self.pairs)}
            | {"HAS_VARIED_GEOMS": bool(self._varied)}
            | {"CONVEX_PHASE": CONVEX, "HFIELD_PHASE": TERRAIN}
            | {"HAS_MOVING_PAIRS": any(self._dofs(pair)[0] >= 0 for pair in self.pairs)}
        )

    def add_low_parts(self, trace: Trace) -> dict[str, int]:
        """Appends what float32 loses of the first four quads of each geom, and gives the constant that says where."""
        trace.table += [0] * (-len(trace.table) % 4)
        start = len(trace.table) // 4
        for geom in self.geoms:
            for quad in float_words(low_parts(geom_quads(self._in_file, geom)[:4]).astype(float)):
                trace.table += quad
        return {"LOW_GEOM_TABLE": start}

    def tables(self) -> dict[str, Any]:
        m, topology, pairs = self._model, self._topology, self.pairs
        early, late = np.array(list(map(self._dofs, pairs)), int).reshape(-1, 2).T
        shared = {links: self._skeleton.common_ancestor(*links) for links in {pair.links for pair in pairs}}
        shifts = dict(zip(self._varied, self._skeleton.model.cells.get(GEOM_SHIFTS, ()), strict=True))
        return {
            "geom_shift": np.array([shifts[geom][0, 0] if geom in shifts else 0 for geom in self.geoms], np.uint32),
            "pair_late_dof": late.astype(np.uint32),
            "pair_early_dof": early.astype(float),
            "pair_shared_dof": [float(topology.last_dof[shared[pair.links]]) for pair in pairs],
            "pair_tree": np.array([topology.trees[pair.tree] for pair in pairs], np.uint32),
            "pair_margin": [pair.margin for pair in pairs],
            "pair_nearness": [core_sizes(m, *p.geoms)[0][0] if p.narrow_phase == TERRAIN else 0.0 for p in pairs],
        }

    def _dofs(self, pair: Pair) -> list[int]:
        """The last dofs of its earlier and its later link."""
        return sorted(self._topology.last_dof[link] for link in pair.links)

    def _geom_words(self, geom: int, address: int, margin: float) -> list[int]:
        m, kind = self._model, self._types[geom]
        link = self._skeleton.body_link[m.geom_bodyid[geom]]
        quads = geom_quads(self._in_file, geom).astype(float)
        quads[-1, -1] += margin
        words = float_words(quads)
        words[0][3] = link + 1 | self._topology.trees[self._skeleton.tree_of(link)] << 16
        words[3][3], words[4][3] = address, kind
        return [word for quad in words for word in quad]
