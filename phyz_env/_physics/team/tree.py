"""The tree as a team sees it: tables of links and dofs for smooth.wgsl, and kinematics that read what that found."""

import copy
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from phyz_env._physics.model import SLIDE
from phyz_env._physics.smooth.kinematics import Kinematics
from phyz_env._physics.smooth.tree import WORLD, Skeleton
from phyz_env._physics.spatial import Transform, join
from phyz_env._physics.team.memory import QUADS, WORDS, Memory
from phyz_env._trace.graph import Vector
from phyz_env._trace.lanes import Element, datum
from phyz_env._trace.ops import dot, nonzero, vector, zeros


def data_of(values: Vector) -> Vector:
    return np.frompyfunc(datum, 1, 1)(values)


class Topology:
    """Dofs form a tree as links do, in which a subtree is a range of indices. -1 stands for the static world."""

    def __init__(self, skeleton: Skeleton) -> None:
        links = self._links = skeleton.links
        self.last_dof = {WORLD: -1} | {j: link.dofs[-1][0] if link.dofs else -1 for j, link in enumerate(links)}
        self.trees = {WORLD: 0} | {root: k for k, root in enumerate(dict.fromkeys(x.tree for x in links), 1)}
        self.dof_link = [j for j, link in enumerate(links) for _ in link.dofs]
        self.dof_root = [links[links[j].tree].dofs[0][0] for j in self.dof_link]
        self._parents = [i - 1 if k else self.last_dof[x.parent] for x in links for k, (i, _) in enumerate(x.dofs)]

    def paths(self) -> list[list[int]]:
        """For each dof, those from its root down to it."""
        paths: list[list[int]] = []
        for i, parent in enumerate(self._parents):
            paths.append([*(paths[parent] if parent >= 0 else ()), i])
        return paths

    def tables(self) -> dict[str, Any]:
        links, last_link = self._links, list(range(len(self._links)))
        for j, link in reversed(list(enumerate(links))):
            if link.parent != WORLD:
                last_link[link.parent] = max(last_link[link.parent], last_link[j])
        whole = {
            "link_first_dof": np.cumsum([0, *(len(link.dofs) for link in links)]),
            "dof_link": self.dof_link,
            "dof_last_link": [last_link[j] for j in self.dof_link],
            "dof_end": [self.last_dof[last_link[j]] + 1 for j in self.dof_link],
            "dof_component": [component for link in links for _, component in link.dofs],
            "dof_root": self.dof_root,
            "link_tree": [0, *(self.trees[link.tree] for link in links)],  # from the world on
            "dof_tree": [self.trees[links[j].tree] for j in self.dof_link],
        }
        signed = {"parent_link": [link.parent for link in links], "dof_parent": self._parents}
        return {name: np.array(x, np.uint32) for name, x in whole.items()} | {
            name: np.array(x, float) for name, x in signed.items()
        }


class _UnfoldedSkeleton(Skeleton):
    """A copy whose frames do not fold, so that the links' expressions have one shape."""

    def __init__(self, plain: Skeleton) -> None:
        vars(self).update(vars(plain))
        self.links = [replace(x, rest=_unfolded(plain.rest(j)), sign=datum(x.sign)) for j, x in enumerate(plain.links)]
        self.shifted_links = {}
        self._attached: dict[tuple[Any, ...], Transform] = {}

    def attached(self, body: int, position: Vector, quaternion: Vector | None = None) -> Transform:
        key = (body, *position, *(() if quaternion is None else quaternion))
        if key not in self._attached:
            self._attached[key] = _unfolded(super().attached(body, position, quaternion))
        return self._attached[key]


def _unfolded(frame: Transform) -> Transform:
    return Transform(data_of(frame.rotation), data_of(frame.position))


class TeamKinematics(Kinematics):
    """Takes from the team's memory whatever `Kinematics` would find by a pass over the tree."""

    def __init__(self, skeleton: Skeleton, topology: Topology, memory: Memory, base: Vector, offset: Vector) -> None:
        super().__init__(_UnfoldedSkeleton(skeleton), base, offset)
        count, nv = len(skeleton.links), skeleton.model.nv
        self._plain, self._trees = Kinematics(skeleton, base, offset), topology.trees
        self._origins = memory.add("origins", QUADS, len(topology.trees))
        self._local_poses = memory.add("local_poses", QUADS, 3 * count, "poses")
        self._axes = memory.add("dof_axes", QUADS, 2 * nv)
        self.link_terms = memory.add("link_terms", QUADS, 4 * count, "forces")
        poses = memory.add("poses", QUADS, 3 * (count + 1))
        memory.add("link_origin", QUADS, count + 1)
        memory.add("link_parent", WORDS, count)
        memory.add("joint_motion", QUADS, 2 * count, "forces")

        self.origins = {tree: self._origins[k][:3] if k else zeros(3) for tree, k in self._trees.items()}
        self.poses = {WORLD: Transform.identity()}
        self._in_parent = copy.copy(self.transforms)
        for j, link in enumerate(skeleton.links):
            columns = poses.take(range(3 * j + 3, 3 * j + 6))
            self.poses[j] = Transform(columns[:, :3].T, columns[:, 3])
            if link.parent == WORLD:
                self.transforms[j] = Transform(self.poses[j].rotation, self.transforms[j].position)

    def store_origins(self, trees: Iterable[int] | None = None) -> Iterator[Element]:
        for tree in self._trees if trees is None else trees:
            yield [self._origins.store(self._trees[tree], [*data_of(self._plain.origins[tree]), 0.0])]

    def store_transforms(self) -> Iterator[Element]:
        """Each starts with the column along its joint, so that joints along x, y and z have one shape."""
        for j, (link, local) in enumerate(zip(self.skeleton.links, self._in_parent, strict=True)):
            position = zeros(3) if link.parent == WORLD and not link.translates_tree else local.position
            first = link.dofs[0][1] if len(link.dofs) == 1 else 0
            columns = [(first + k) % 3 for k in range(3)]
            yield [self._local_poses.store(3 * j + k, [*local.rotation[:, k], data_of(position)[k]]) for k in columns]
            if link.type == SLIDE and link.mocap is not None:  # Only such a tree's origin moves within an env step.
                yield from self.store_origins([j])

    def motions(self, rates: Vector) -> dict[int, Vector]:
        """Here and in `unaccelerated`, rates that are not 0 must be the velocity."""
        if not nonzero(rates):
            return {link: zeros(6) for link in self.poses}
        return {WORLD: zeros(6)} | {j: join(self._term(j, 0), self._term(j, 1)) for j in range(len(self.transforms))}

    def unaccelerated(self, rates: Vector) -> Iterator[tuple[Vector, Vector, Vector]]:
        gravity = vector(self.skeleton.model.gravity)
        for j in range(len(self.transforms)):
            yield self._term(j, 0), self._term(j, 2), self._term(j, 3, gravity)

    def row(self, link: int, force: Vector, ancestor: int = WORLD) -> Vector:
        nv, force = self.skeleton.model.nv, self.poses[link].force_to_parent(force)
        result = zeros(nv)
        while link != ancestor:
            for dof, _ in self.skeleton.links[link].dofs:
                result[dof] = dot(force, join(self._axes[dof][:3], self._axes[nv + dof][:3]))
            link = self.skeleton.links[link].parent
        return self.from_links(result)

    def _term(self, link: int, k: int, less: Vector | float = 0.0) -> Vector:
        """One of the vectors that `move_links` leaves, in the link's frame."""
        return (self.link_terms[k * len(self.transforms) + link][:3] - less) @ self.poses[link].rotation
