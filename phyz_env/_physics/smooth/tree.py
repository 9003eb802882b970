"""The model as a tree of links: one per joint, each carrying the bodies welded to it.

After those comes a link for each mocap body, with no degree of freedom.

The dynamics work in link frames. These sit at the joint, have a coordinate axis along it, and agree with
their parent's frame where they can, so that most of each transform is a constant 0 or 1.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from phyz_env._physics.model import BALL, FREE, HINGE, SLIDE, Model
from phyz_env._physics.spatial import IDENTITY, Transform, axis_rotation, cross, rotation_of, skew, unit_quaternion
from phyz_env._trace.graph import Node, Vector
from phyz_env._trace.ops import vector, zeros
from phyz_env._trace.variables import Variables

WORLD = -1  # the link of static bodies
MOCAP = -1  # the type of a mocap body's link
_ROUNDING = 1e-12


@dataclass(frozen=True)
class Link:
    """Link j belongs to joint j."""

    type: int
    parent: int
    tree: int  # the link at its root
    rest: Transform  # in the parent, or else in its mocap body, at qpos0 and as in the file
    q: int  # its first position coordinate
    dofs: tuple[tuple[int, int], ...]  # velocity coordinate, and the component of a motion that it drives
    sign: float  # -1 where the joint's axis opposes the frame's
    translates_tree: bool  # its travel moves the tree's origin
    mocap: int | None = None  # A mocap body never has a velocity, so a link on one is a root that it places.


def _snapped(values: Vector) -> Vector:
    if any(isinstance(x, Node) for x in values.flat):
        return values
    numbers = values.astype(float)
    nearest = np.round(numbers)
    return np.where(abs(numbers - nearest) < _ROUNDING, nearest + 0.0, numbers).astype(object)


def _relative(parent: Transform, child: Transform) -> Transform:
    return Transform(
        _snapped(parent.rotation.T @ child.rotation),
        _snapped((child.position - parent.position) @ parent.rotation),
    )


def _in_parent(m: Model, body: int) -> Transform:
    return Transform(rotation_of(unit_quaternion(vector(m.body_quat[body]))), vector(m.body_pos[body]))


def _aligned(rotation: Vector, axis: Vector) -> tuple[Vector, int, float]:
    """`rotation` turned the least that puts one of its axes along `axis`; that axis; its sign."""
    local = (axis @ rotation).astype(float)
    k = int(np.argmax(abs(local)))
    sign = float(np.sign(local[k]))
    K = skew(cross(IDENTITY[k], sign * local))
    return rotation @ (IDENTITY + K + K @ K / (1 + abs(local[k]))), k, sign


def _twisted(rotation: Vector, k: int, child_axis: Vector) -> Vector:
    """`rotation` turned about its axis k so that a perpendicular child joint lies on another axis."""
    local = (child_axis @ rotation).astype(float)
    if abs(local[k]) > _ROUNDING or abs(local).max() > 1 - _ROUNDING:
        return rotation
    return rotation @ axis_rotation(k, local[(k + 2) % 3], local[(k + 1) % 3])


class Skeleton:
    """A model's links, and where each body sits on them. It holds the mocap bodies' poses too."""

    def __init__(self, m: Model) -> None:
        self.model = m
        self.links: list[Link] = []
        self.body_link = [WORLD]
        self.mocap_pos, self.mocap_quat = Variables("mocap_pos", 3 * m.nmocap), Variables("mocap_quat", 4 * m.nmocap)
        self.xfrc_applied: dict[int, Variables] = {}  # of the bodies that a task pushes
        self.qfrc_applied: Variables | None = None  # if a task sets it
        self.idle: Variables | None = None  # 1 while the actuators are switched off, if they ever are
        self.eq_active = Variables("eq_active", 0)  # It has entries only if a task changes them.
        bodies = [Transform.identity()]
        joints: list[tuple[int, Transform]] = []  # the parent link, and the joint's body in the world at qpos0
        frames = {WORLD: Transform.identity()}
        for b in range(1, m.nbody):
            bodies.append(bodies[m.body_parentid[b]] @ _in_parent(m.nominal, b))
            link = self.body_link[m.body_parentid[b]]
            if m.body_mocapid[b] >= 0:
                link = m.njnt + int(m.body_mocapid[b])
                frames[link] = bodies[b]
            for _ in range(m.body_jntnum[b]):
                joints.append((link, bodies[b]))
                link = len(joints) - 1
            self.body_link.append(link)

        for j in range(m.njnt):
            self._add_link(j, joints, frames)
        self.links += [
            Link(MOCAP, WORLD, m.njnt + k, Transform.identity(), 0, (), 1.0, False, k) for k in range(m.nmocap)
        ]
        self._body_frame = [_relative(frames[link], bodies[b]) for b, link in enumerate(self.body_link)]
        self._first_links = {
            b: (j, _relative(bodies[b], frames[j])) for b, j in enumerate(m.body_jntadr.tolist()) if j >= 0
        }
        self.wide = self._wide_coordinates()
        self.shift_bodies(m.varies("body_pos").any(axis=1) | m.varies("body_quat").any(axis=1))

    def shift_bodies(self, varies: Any) -> None:
        """Marks what moves with the bodies whose pose in their parent differs between worlds.

        A body with joints keeps its place in its link, so it is its first link that shifts.
        """
        self.shifted: set[int] = set()  # the bodies whose place in their link varies
        self.shifted_links: dict[int, int] = {}  # each with its body
        for b in range(1, self.model.nbody):
            if varies[b] or self.model.body_parentid[b] in self.shifted:
                if b in self._first_links:
                    self.shifted_links[self._first_links[b][0]] = b
                else:
                    self.shifted.add(b)

    def rest(self, link: int) -> Transform:
        """A link's `rest` in the present world."""
        if link not in self.shifted_links:
            return self.links[link].rest
        body = self.shifted_links[link]
        return self._by_parent(body) @ self._first_links[body][1]

    def _add_link(self, j: int, joints: list[tuple[int, Transform]], frames: dict[int, Transform]) -> None:
        m = self.model
        parent, body = joints[j]
        kind, dof = int(m.jnt_type[j]), int(m.jnt_dofadr[j])
        dofs: tuple[tuple[int, int], ...]
        if kind == FREE:
            frames[j], sign = body, 1.0
            dofs = tuple((dof + k, (k + 3) % 6) for k in range(6))
        elif kind == BALL:
            frames[j], sign = Transform(body.rotation, body.point(m.jnt_pos[j])), 1.0
            dofs = tuple((dof + k, k) for k in range(3))
        else:
            rotation, k, sign = _aligned(frames[parent].rotation, body.rotation @ m.jnt_axis[j])
            if kind == HINGE and j + 1 < m.njnt and joints[j + 1][0] == j:
                rotation = _twisted(rotation, k, joints[j + 1][1].rotation @ m.jnt_axis[j + 1])
            frames[j] = Transform(rotation, body.point(m.jnt_pos[j] if kind == HINGE else zeros(3)))
            dofs = ((dof, k if kind == HINGE else k + 3),)
        rest, q = _relative(frames[parent], frames[j]), int(m.jnt_qposadr[j])
        if parent >= m.njnt:
            self.links.append(Link(kind, WORLD, j, rest, q, dofs, sign, False, parent - m.njnt))
            return
        above = None if parent == WORLD else self.links[parent]
        # A slide moves the tree's origin only if it carries the whole tree.
        only_child = sum(other == parent for other, _ in joints) == 1
        carries_bodies = parent in self.body_link
        upright = above is None or (above.translates_tree and above.type == SLIDE and only_child and not carries_bodies)
        tree = above.tree if above else j
        self.links.append(Link(kind, parent, tree, rest, q, dofs, sign, upright and kind in (FREE, SLIDE)))

    def applied_at_joints(self) -> Vector:
        return zeros(self.model.nv) if self.qfrc_applied is None else self.qfrc_applied.get()

    def unless_idle(self, forces: Vector) -> Vector:
        return forces if self.idle is None else forces * (1.0 - self.idle.get()[0])

    def tree_of(self, link: int) -> int:
        return WORLD if link == WORLD else self.links[link].tree

    def common_ancestor(self, first: int, second: int) -> int:
        """The last link that carries both, which may be one of them or the world."""
        while first != second:
            first, second = min(first, second), self.links[max(first, second)].parent
        return first

    def attached(self, body: int, position: Vector, quaternion: Vector | None = None) -> Transform:
        """A frame given in a body, as seen from that body's link."""
        local = Transform(IDENTITY if quaternion is None else rotation_of(quaternion), position)
        return _relative(Transform.identity(), self._frame_of(body) @ local)

    def _frame_of(self, body: int) -> Transform:
        return self._by_parent(body) if body in self.shifted else self._body_frame[body]

    def _by_parent(self, body: int) -> Transform:
        """A body at `qpos0`, in its parent's link."""
        return self._frame_of(self.model.body_parentid[body]) @ _in_parent(self.model, body)

    def _wide_coordinates(self) -> list[int]:
        """The positions that grow without bound: each tree's translation, and hinges without limits."""
        wide: list[int] = []
        for j, link in enumerate(self.links):
            if link.translates_tree or (link.type == HINGE and not self.model.jnt_limited[j]):
                wide += range(link.q, link.q + (3 if link.type == FREE else 1))
        return wide

    def split(self, q: Vector, low: Vector | float = 0.0) -> tuple[Vector, Vector]:
        """The base and offset of positions whose wide coordinates have the low-order words `low`."""
        base, offset = zeros(len(q)), q.copy()
        base[self.wide], offset[self.wide] = q[self.wide], low
        return base, offset
