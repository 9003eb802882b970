"""Leaves out the contacts of a robot with itself: all of them, or those that would jam a URDF."""

import itertools
from collections.abc import Iterable
from typing import Any

import mujoco
import numpy as np
from numpy.typing import NDArray

from phyz_env._physics.collision.pairs import colliding_geoms
from phyz_env._physics.model import enabled

_OVERLAP = 1e-6  # metres. Shapes that only touch, as the fingers of a closed gripper do, still collide.
_USUAL, _BASE, _CLEAR_OF_BASE = 1, 2, 4  # bits of contype and conaffinity


def separate_links(spec: Any, m: Any, robots: list[int], *, self_collision: bool) -> None:
    """For a URDF's spec, which compiles to `m`: parents and children, and the bodies that overlap at `qpos0`.

    `robots` has the number of each link's robot.
    """
    robot_of_link = dict(enumerate(robots, 1))
    robot = np.array([robot_of_link.get(link, np.nan) for link in m.geom_user[:, 0].tolist()])

    def within_robots(pairs: NDArray[Any]) -> NDArray[Any]:
        return np.asarray(pairs[robot[pairs[:, 0]] == robot[pairs[:, 1]]])

    pairs = within_robots(colliding_geoms(m))
    if self_collision:
        welds = m.body_weldid[m.geom_bodyid[pairs]]
        related = (m.body_weldid[m.body_parentid[welds]] == welds[:, ::-1]).any(axis=1) & enabled(m, "filterparent")
        d = mujoco.MjData(m)
        mujoco.mj_kinematics(m, d)
        mujoco.mj_collision(m, d)
        pairs = np.vstack([pairs[related], within_robots(d.contact.geom[d.contact.dist < -_OVERLAP])])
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
