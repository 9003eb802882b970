"""A task's rays, and the heights of the ground."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from phyz_env._physics.collision.ray import MISSED
from phyz_env._physics.data.rays import visible_geoms
from phyz_env._tasks.arrays.tape import note
from phyz_env._tasks.arrays.traced import MOST_VALUES, array, is_constant, numbers, read_only
from phyz_env._tasks.world.access import Access, Knows

_GROUPS = range(6)


def rays(access: Access, origins: Any, directions: Any, exclude: Any, groups: Iterable[int] | None) -> Any:
    m = access.model.nominal
    if is_constant(directions) and not np.all(np.any(directions, axis=-1)):
        raise ValueError("a ray's direction must not be 0")
    origins, directions = _points(origins, 3, "origins"), _points(directions, 3, "directions")
    starts, units = np.broadcast_arrays(
        numbers(origins), numbers(directions / np.linalg.norm(directions, axis=-1, keepdims=True))
    )
    _check_count(starts.size // 3)
    groups = None if groups is None else list(groups) if np.iterable(groups) else [groups]
    if groups is not None and not all(isinstance(x, int | np.integer) and x in _GROUPS for x in groups):
        raise ValueError(f"groups must be whole numbers from 0 to 5, got {groups!r}")
    left_out = {m.index("body", key) for key in ([exclude] if isinstance(exclude, str | int) else exclude)}
    for body in range(1, m.nbody):
        left_out |= {body} if m.body_parentid[body] in left_out else set()
    if not (geoms := visible_geoms(m, groups=groups, left_out=left_out)):
        raise ValueError("these rays can meet no geom: all are transparent, excluded or in other groups")
    note(geoms)
    for body in set(m.geom_bodyid[geoms].tolist()):
        access.check_pose(body)
    distances = access.read("a ray", Knows.POSES).rays(geoms, starts.reshape(-1, 3), units.reshape(-1, 3))
    return read_only(distances.reshape(starts.shape[:-1]))


def terrain_height(access: Access, xy: Any, default: Any) -> Any:
    points = numbers(_points(xy, 2, "xy"))
    _check_count(points.size // 2)
    heights = read_only(access.read("the ground", Knows.POSES).ground_heights(points.reshape(-1, 2)))
    return np.where(heights > -MISSED / 2, heights, default).reshape(points.shape[:-1])


def _points(values: Any, width: int, name: str) -> Any:
    if (points := array(values)).shape[-1:] != (width,):
        raise ValueError(f"{name} must have {width} entries along its last axis, but has the shape {points.shape}")
    return points


def _check_count(count: int) -> None:
    if not 0 < count <= MOST_VALUES:
        raise ValueError(f"a call takes 1 to {MOST_VALUES} rays or points, got {count}")
