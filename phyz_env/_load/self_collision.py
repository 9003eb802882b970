"""Leaves out the contacts of a robot with itself: all of them, or those that would jam a URDF."""

import itertools
from collections.abc import Iterable
from typing import Any

import mujoco
import numpy as np

from phyz_env._physics.collision.pairs import colliding_geoms
from phyz_env._physics.model import enabled

_OVERLAP = 1e-6  # metres. Shapes that only touch, as the fingers of a closed gripper do, still collide.
_USUAL, _BASE, _CLEAR_OF_BASE = 1, 2, 4  # bits of contype and conaffinity


def separate_links(spec: Any, m: Any, *, self_collision: bool) -> None:
    """For a URDF's spec, which compiles to `m`: parents and children, and the bodies that overlap at `qpos0`."""
    of_robot = m.geom_user[:, 0] > 0
    pairs = colliding_geoms(m)
    pairs = pairs[of_robot[pairs].all(axis=1)]
    if self_collision:
        welds = m.body_weldid[m.geom_bodyid[pairs]]
        related = (m.body_weldid[m.body_parentid[welds]] == welds[:, ::-1]).any(axis=1) & enabled(m, "filterparent")
        d = mujoco.MjData(m)
        mujoco.mj_kinematics(m, d)
        mujoco.mj_collision(m, d)
        overlapping = d.contact.geom[(d.contact.dist < -_OVERLAP) & of_robot[d.contact.geom].all(axis=1)]
        pairs = np.vstack([pairs[related], overlapping])
    bodies = np.unique(np.sort(m.geom_bodyid[pairs]), axis=0)
    _exclude(spec, ((m.body(a).name, m.body(b).name) for a, b in bodies.tolist() if a))

    # A fixed base is part of the world body. Excluding that would also let a link through the ground.
    if clear := [b for a, b in bodies.tolist() if not a]:
        body_of_link = dict(zip(m.geom_user[:, 0].tolist(), m.geom_bodyid.tolist(), strict=True))
        for geom in spec.geoms:
            if geom.contype == geom.conaffinity == _USUAL and len(geom.userdata) and geom.userdata[0]:
                if (body := body_of_link[geom.userdata[0]]) == 0:
                    geom.contype = _BASE
                elif body in clear:
                    geom.contype = _CLEAR_OF_BASE
                    geom.conaffinity = _USUAL | _CLEAR_OF_BASE


def separate_trees(spec: Any) -> None:
    """For any other spec: every two bodies under one child of the world, even if a `<pair>` names their geoms."""
    for k, body in enumerate(spec.bodies):
        body.name = body.name or f"body #{k}"
    for root in spec.worldbody.bodies:
        bodies = [body for body in (root, *root.find_all("body")) if body.geoms]
        _exclude(spec, itertools.combinations([body.name for body in bodies], 2))
        geoms = {geom.name for body in bodies for geom in body.geoms}
        for pair in spec.pairs:
            if {pair.geomname1, pair.geomname2} <= geoms:
                spec.delete(pair)


def _exclude(spec: Any, pairs: Iterable[tuple[str, str]]) -> None:
    known = {frozenset((exclude.bodyname1, exclude.bodyname2)) for exclude in spec.excludes}
    for first, second in pairs:
        if frozenset((first, second)) not in known:
            spec.add_exclude(bodyname1=first, bodyname2=second)
