"""Scenes at the limit of 256 degrees of freedom, which show how the cost grows with a model's size."""

from collections.abc import Callable
from functools import partial
from typing import Any

import mujoco


def _floor() -> Any:
    spec = mujoco.MjSpec()
    spec.worldbody.add_geom(type=mujoco.mjtGeom.mjGEOM_PLANE, size=[0, 0, 1])
    return spec


def boxes(count: int, *, layer: int, spacing: float) -> Any:
    """Free boxes in two rows, `layer` of them on each level."""
    spec = _floor()
    for k in range(count):
        level, place = divmod(k, layer)
        position = [place // 2 * spacing, place % 2 * spacing, 0.05 + 0.1 * level]
        body = spec.worldbody.add_body(pos=position, euler=[0, 0, 9 * level])
        body.add_freejoint()
        body.add_geom(type=mujoco.mjtGeom.mjGEOM_BOX, size=[0.1, 0.08, 0.05])
    return spec


def chain(hinges: int) -> Any:
    """Capsules that hang from one end, and fall on the floor."""
    spec = _floor()
    body = spec.worldbody.add_body(pos=[0, 0, 0.1])
    for k in range(hinges):
        body = body.add_body(pos=[0.1, 0, 0])
        body.add_joint(axis=[0, k % 2, 1 - k % 2], damping=0.05, armature=0.01)
        body.add_geom(type=mujoco.mjtGeom.mjGEOM_CAPSULE, size=[0.02, 0, 0], fromto=[0, 0, 0, 0.1, 0, 0])
    return spec


LARGE: dict[str, Callable[[], Any]] = {
    "boxes_4": partial(boxes, 4, layer=4, spacing=0.5),
    "boxes_40": partial(boxes, 40, layer=40, spacing=0.5),
    "pile_40": partial(boxes, 40, layer=4, spacing=0.26),
    "chain_256": partial(chain, 256),
}
