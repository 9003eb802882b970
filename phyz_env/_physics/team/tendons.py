"""Spatial tendons in a team. A lane takes a segment, then an entry of a Jacobian, and then a tendon's length."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np

from phyz_env._physics.model import FREE
from phyz_env._physics.smooth.coefficients import tendon_armature
from phyz_env._physics.smooth.frames import Objects
from phyz_env._physics.smooth.kinematics import Kinematics
from phyz_env._physics.smooth.tendon_inertia import added_inertia, drift
from phyz_env._physics.smooth.tendons import Placement, Segment, is_fixed, joints_between, segments, tendon_path
from phyz_env._physics.smooth.tree import Skeleton
from phyz_env._physics.spatial import Transform, cross
from phyz_env._physics.team.memory import QUADS, WORDS, Memory
from phyz_env._physics.team.tree import data_of
from phyz_env._trace.graph import F32, Node, Scalar, Vector, current_block, pure
from phyz_env._trace.lanes import Element, Total, datum, entry
from phyz_env._trace.ops import nonzero, norm, vector, zeros

INDEX_STRIDE = 1 << 12  # Two indices share a word, as in tendons.wgsl.


class _TeamPlacement(Placement):
    """Measures from a link's origin. No load is shared, so a segment's shape does not depend on its links."""

    def __init__(self, link: int) -> None:
        self._link = link

    def pose(self, link: int) -> Transform:
        columns = vector(_own_load("poses", 3 * link + 3 + k) for k in range(3))
        return Transform(columns.T, _own_load("link_offset", (link + 1) * INDEX_STRIDE + self._link + 1))

    def constant(self, values: Scalar) -> Scalar:
        return data_of(values)


def _own_load(array: str, index: int) -> Vector:
    loaded = pure("vec4f", "vec4f", Node(f"[{array}", "Quad", (np.uint32(index),), None, current_block()))
    return vector(pure(f".{axis}", F32, loaded) for axis in "xyz")


class TeamTendons:
    """Must be made while a draft is traced. It gives `kinematics` tendons that are read from the team's memory.

    Attributes:
        entries: The Jacobians' entries, which need the pieces.
        lengths: The tendons' lengths, which need the pieces too.
    """

    def __init__(self, kinematics: Kinematics, plain: Skeleton, memory: Memory) -> None:
        m = plain.model
        self._kinematics, self._plain = kinematics, plain
        self._segments: list[tuple[Segment, int]] = []  # each with its first piece
        self._pieces = memory.add("tendon_pieces", QUADS, 0)
        self._values = memory.add("tendon_values", WORDS, 0)
        self.entries: list[Total] = []
        self.lengths: list[Total] = []
        spatial = [t for t in range(m.ntendon) if not is_fixed(m, t)]
        kinematics.found_tendons = {tendon: self._add_tendon(tendon) for tendon in spatial}
        self.has_pieces = bool(self._segments)
        memory.add("link_shifts", QUADS, (len(plain.links) + 1) * self.has_pieces)

    def store_pieces(self) -> Iterator[Element]:
        """Each is a line, as a direction and its moment about a link's origin, with that link and the length."""
        for segment, piece in self._segments:
            span, *sites = _TeamPlacement(segment.last_link).span(segment)
            quads: list[Any] = []
            for site, direction in list(zip(sites, (span.leaving, span.arriving), strict=True))[
                : len(segment.anchors) - 1
            ]:
                quads += [[*direction, span.length], [*cross(site, direction), datum(segment.last_link + 1)]]
            yield [self._pieces.store(k, quad) for k, quad in enumerate(quads, 2 * piece)]

    def _add_tendon(self, tendon: int) -> tuple[Scalar, Vector]:
        links, rigid, lengths = self._plain.links, 0.0, []
        terms: dict[int, list[Scalar]] = defaultdict(list)
        for segment in segments(self._plain, tendon):
            if not segment.obstacle and segment.start.link == segment.end.link:
                rigid += norm(segment.end.point - segment.start.point) / segment.divisor
                continue
            first = self._pieces.length // 2
            self._segments.append((segment, first))
            self._pieces.length += 2 * (len(segment.anchors) - 1)
            lengths.append(self._pieces[2 * first][3] * datum(1.0 / segment.divisor))
            for piece, (start, end) in enumerate(pairwise(segment.anchors), first):
                for j, sign in joints_between(self._plain, start.link, end.link):
                    for dof, _ in links[j].dofs:
                        leverage = pure("f32", F32, entry("leverage", "Real", piece * INDEX_STRIDE + dof))
                        terms[dof].append(leverage * datum(sign * links[j].sign / segment.divisor))

        row = zeros(self._plain.model.nv)
        for dof in sorted(terms):
            row[dof] = self._total(self.entries, terms[dof])
        for link, local in zip(links, self._kinematics.transforms, strict=True):
            if link.type == FREE:  # MuJoCo measures its travel along the world's axes.
                travel = slice(link.dofs[0][0], link.dofs[3][0])
                row[travel] = local.rotation @ row[travel]
        return self._total(self.lengths, lengths, rigid) if lengths else rigid, row

    def _total(self, totals: list[Total], terms: list[Scalar], start: float = 0.0) -> Scalar:
        totals.append(Total(self._values.name, self._values.length, terms, start))
        self._values.length += 1
        return self._values[totals[-1].at]


class TendonInertia:
    """The entries that tendons' armature adds to the mass matrix, by rows, for tendons.wgsl. Made in a draft too."""

    def __init__(self, kinematics: Kinematics, v: Vector, memory: Memory) -> None:
        m = kinematics.skeleton.model
        self.matrix, armature = added_inertia(kinematics), tendon_armature(m)
        self._places = [(i, j) for i, row in enumerate(self.matrix) for j in nonzero(row)]
        self._entries = memory.add("added_inertia", WORDS, len(self._places))
        tendons, objects = np.flatnonzero(armature).tolist(), Objects(kinematics, v)
        self.tensions = [drift(objects, t) * armature[t] for t in tendons]  # while no joint accelerates
        rows = (tendon_path(kinematics, t).row for t in tendons)
        self.bias = sum((row * tension for row, tension in zip(rows, self.tensions, strict=True)), zeros(m.nv))

    def __len__(self) -> int:
        return len(self._places)

    def store(self) -> Iterator[Element]:
        return ([self._entries.store(k, datum(self.matrix[place]))] for k, place in enumerate(self._places))

    def tables(self) -> dict[str, Any]:
        rows, columns = np.array(self._places, np.uint32).reshape(-1, 2).T
        starts = np.searchsorted(rows, range(len(self.matrix) + 1)).astype(np.uint32)
        return {"added_inertia_start": starts, "added_inertia_dof": columns}
