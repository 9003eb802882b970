"""The links' poses and the geoms' sizes as sums of two floats, from which team/depth.wgsl measures contacts."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from phyz_env._physics.model import BALL, FREE, HINGE
from phyz_env._physics.smooth.tree import MOCAP, Skeleton
from phyz_env._physics.spatial import Transform, join
from phyz_env._physics.team.memory import QUADS, Memory
from phyz_env._physics.team.tree import data_of
from phyz_env._trace.graph import Node, Vector, pure
from phyz_env._trace.lanes import Element, Store
from phyz_env._trace.ops import vector, zeros


def low_parts(values: Vector) -> Vector:
    """What float32 loses of each constant. A value that varies is a float32 already."""
    return np.frompyfunc(lambda x: 0.0 if isinstance(x, Node) else x - float(np.float32(x)), 1, 1)(values)


class ExactPoses:
    """Each link in its parent, or else in the mocap body that carries it."""

    def __init__(self, skeleton: Skeleton, base: Vector, memory: Memory) -> None:
        self._skeleton, self._base = skeleton, base
        memory.add("exact_poses", QUADS, 3 * (2 * len(skeleton.links) + 1))

    def tables(self) -> dict[str, Any]:
        first = self._skeleton.model.njnt
        above = [x.parent if x.mocap is None or x.type == MOCAP else first + x.mocap for x in self._skeleton.links]
        return {"carrying_link": np.array(above, float)}

    def store_mocaps(self) -> Iterator[Element]:
        skeleton = self._skeleton
        poses = zip(skeleton.mocap_pos.get().reshape(-1, 3), skeleton.mocap_quat.get().reshape(-1, 4), strict=True)
        for j, (position, turn) in enumerate(poses, skeleton.model.njnt):
            yield [Store("exact_pose", j, _moved(Transform.identity(), join(position, turn), zeros(7)))]

    def store_joints(self, offset: Vector, carry: Vector) -> Iterator[Element]:
        """At the positions `base + offset + carry`."""
        skeleton, wide = self._skeleton, self._skeleton.wide
        high, low = offset.copy(), carry.copy()
        high[wide], low[wide] = self._base[wide], offset[wide]
        for j, link in enumerate(skeleton.links[: skeleton.model.njnt]):
            q = link.q
            if link.type == FREE:
                pose = _moved(Transform.identity(), high[q : q + 7], low[q : q + 7])
            elif link.type == BALL:
                pose = _moved(skeleton.rest(j), join(zeros(3), high[q : q + 4]), join(zeros(3), low[q : q + 4]))
            else:
                axis, start = np.eye(3)[link.dofs[0][1] % 3] * link.sign, vector([skeleton.model.qpos0[q]])
                joint = _sum(join(high[[q]], start), join(low[[q]], low_parts(start)))
                pose = pure(
                    "hinged" if link.type == HINGE else "slid", "Pose", _pose(skeleton.rest(j)), _vec4(axis), joint
                )
            yield [Store("exact_pose", j, pose)]


def _moved(rest: Transform, high: Vector, low: Vector) -> Node:
    """By a position and then a quaternion."""
    turn = [4, 5, 6, 3]
    return pure("moved", "Pose", _pose(rest), _sum(high[turn], low[turn]), _sum(high[:3], low[:3]))


def _pose(frame: Transform) -> Node:
    columns = np.column_stack([frame.rotation.T, frame.position])
    return pure("pose_from", "Pose", *map(_sum, columns, low_parts(columns)))


def _sum(high: Vector, low: Vector) -> Node:
    return pure("exact_sum", "Quad", _vec4(high), _vec4(low))


def _vec4(values: Any) -> Node:
    return pure("vec4f", "vec4f", *data_of(join(vector(values), zeros(4))[:4]))
