"""Mends the inertias that MuJoCo would refuse, once the links that are fixed together have been added up."""

from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

import mujoco
import numpy as np
from numpy.typing import NDArray

_NOTHING = 1e-14  # MuJoCo takes a smaller mass or moment for none.
_ROUNDING = 1e-9
_ADDED_MASS = 1e-5  # of the robot's, for a moving link that has none
_ALL_ADDED_MASS = 5e-4
# The least moments of a mended link. A joint's inertia is a difference of those that it carries, so float32 needs the
# first. The second keeps a link at the end of a chain from being flung away by any force.
_OF_CARRIED, _OF_ROBOT = 1e-4, 1e-5
_POINT_RADIUS = 0.01  # metres of gyration


class Mass(NamedTuple):
    mass: float
    centre: NDArray[np.float64]
    inertia: NDArray[np.float64]  # about the centre

    def about(self, point: Any) -> NDArray[np.float64]:
        arm = self.centre - point
        return np.asarray(self.inertia + self.mass * (arm @ arm * np.eye(3) - np.outer(arm, arm)))


def mend_inertias(spec: Any, links: Collection[str], *, free_root: bool) -> list[str]:
    """Edits the bodies that are named in `links`, and says what it changed. Sound links stay as they are."""
    roots = [body for body in spec.worldbody.bodies if body.name in links]
    robot = _sum([mass for root in roots for _, mass in _masses(root, links)])
    heads = [body for body in spec.bodies if body.name in links and (body.joints or body in roots)]
    added = robot.mass * min(_ADDED_MASS, _ALL_ADDED_MASS / max(len(heads), 1))
    changes: dict[str, list[str]] = {}
    for head in heads:
        members = list(_masses(head, links, fixed_only=True))
        merged = _sum([mass for _, mass in members])
        moments, axes = np.linalg.eigh(merged.inertia)
        moving = bool(head.joints) or free_root
        massless = moving and max(merged.mass, spec.compiler.boundmass) < _NOTHING
        pointlike = moving and max(moments[0], spec.compiler.boundinertia) < _NOTHING
        impossible = [body.name for body, mass in members if _is_impossible(mass.inertia, spec.compiler)]
        if not (massless or pointlike or impossible):
            continue
        mass, mended = added if massless else merged.mass, _possible(moments)
        if moving and (massless or moments[0] < _NOTHING):
            carried = _sum([mass for _, mass in _masses(head, links)]).about(0.0)
            floors = _OF_CARRIED * np.trace(carried) / 2, _OF_ROBOT * np.trace(robot.inertia) / 2 * massless
            mended = np.maximum(mended, max(*floors, mass * _POINT_RADIUS**2))
        for body, _ in members:
            _assign(body, 0.0, np.zeros(3), np.zeros(3), np.eye(3))
        _assign(head, mass, merged.centre, mended, axes)
        if massless:
            changes.setdefault(f"gave {added:.2g} kg and a small inertia to the massless", []).append(head.name)
        elif not np.allclose(mended, moments, rtol=0, atol=1e3 * _ROUNDING * abs(moments).max()):
            changes.setdefault("raised the impossible or zero inertia of", []).append(head.name)
        elif len(members) > 1:
            changes.setdefault("merged with the links fixed to it the impossible inertia of", []).extend(impossible)
    return [f"{change} {', '.join(map(repr, names))}" for change, names in changes.items()]


def _masses(body: Any, links: Collection[str], *, fixed_only: bool = False) -> Iterator[tuple[Any, Mass]]:
    """A body and the links below it, each with its mass in that body's frame."""
    if not 0 <= body.mass < np.inf or not np.isfinite([*body.fullinertia[1:], *body.inertia]).all():
        raise ValueError(f"link {body.name!r} needs a finite mass of at least 0, and a finite inertia")
    tensor = np.diag(body.inertia)
    if not np.isnan(body.fullinertia[0]):
        tensor = body.fullinertia[[[0, 3, 4], [3, 1, 5], [4, 5, 2]]]
    axes = _rotation(body.iquat)
    yield body, Mass(body.mass, np.nan_to_num(body.ipos), axes @ tensor @ axes.T)
    for child in body.bodies:
        if child.name in links and not (fixed_only and child.joints):
            turn = _rotation(child.quat)
            for below, (mass, centre, inertia) in _masses(child, links, fixed_only=fixed_only):
                yield below, Mass(mass, child.pos + turn @ centre, turn @ inertia @ turn.T)


def _sum(parts: list[Mass]) -> Mass:
    """As in MuJoCo, the inertia of a part without mass does not count."""
    if not (massive := [part for part in parts if part.mass >= _NOTHING]):
        return Mass(0.0, np.zeros(3), np.zeros((3, 3)))
    total = sum(part.mass for part in massive)
    centre = np.sum([part.mass * part.centre for part in massive], axis=0) / total
    return Mass(total, centre, np.sum([part.about(centre) for part in massive], axis=0))


def _is_impossible(inertia: NDArray[np.float64], compiler: Any) -> bool:
    """Whether MuJoCo refuses it, or might after rounding. It takes all zeros, for a link that does not move."""
    a, b, c = np.linalg.eigvalsh(inertia)
    unbalanced = a + b < c * (1 + _ROUNDING) and not compiler.balanceinertia
    return bool(inertia.any() and (a < 2 * _NOTHING + _ROUNDING * c or unbalanced))


def _possible(moments: NDArray[np.float64]) -> NDArray[np.float64]:
    """Each principal moment is the sum of the mass's spread along the other two axes, and no spread is negative."""
    spreads = np.maximum(moments.sum() / 2 - moments, 10 * _ROUNDING * abs(moments).max())
    return np.asarray(spreads.sum() - spreads)


def _assign(body: Any, mass: float, centre: Any, moments: Any, axes: Any) -> None:
    body.explicitinertial, body.mass, body.ipos, body.inertia = True, mass, centre, moments
    body.fullinertia[0] = np.nan
    mujoco.mju_mat2Quat(body.iquat, (axes * np.linalg.det(axes)).ravel())


def _rotation(quaternion: Any) -> NDArray[np.float64]:
    matrix = np.zeros(9)
    mujoco.mju_quat2Mat(matrix, quaternion / np.linalg.norm(quaternion))
    return matrix.reshape(3, 3)
