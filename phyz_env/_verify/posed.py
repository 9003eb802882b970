"""Runs the narrow phases for solids and height fields alone, on MuJoCo's poses, beside MuJoCo's own contacts."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from phyz_env._assets import shader
from phyz_env._gpu.device import Device
from phyz_env._gpu.errors import LOOPS_CUT, GpuError
from phyz_env._gpu.kernel import Kernel
from phyz_env._physics.collision.bounds import core_sizes, rounding
from phyz_env._physics.collision.hfield import HeightField
from phyz_env._physics.collision.mesh import CUBE, PRISM, add_hull, colliding_hulls
from phyz_env._physics.collision.mixing import surfaces
from phyz_env._physics.collision.narrowphase import CONVEX, NarrowPhases, narrow_phase
from phyz_env._physics.collision.pairs import colliding_geoms
from phyz_env._physics.model import HFIELD, MESH
from phyz_env._trace.wgsl import print_constants
from phyz_env._verify.reference import Array

POSITION, DISTANCE, NORMAL, USED = slice(0, 3), 3, slice(4, 7), 7  # the columns of a contact


def searched_pairs(m: Any) -> set[tuple[int, int]]:
    """The pairs of geoms that go through the convex search."""
    return {(a, b) for a, b in colliding_geoms(m).tolist() if narrow_phase(m, a, b)[0] >= CONVEX}


def pair_kernel(device: Device, phases: NarrowPhases) -> Kernel:
    shaders = map(shader, [*phases.shaders, "env/loop_guard", "physics/collision/posed_pairs"])
    return device.kernel("".join([print_constants(phases.constants), *shaders]))


class PosedPairs:
    """Pairs of an `MjModel`'s geoms, each as it was posed when recorded."""

    def __init__(self, m: Any) -> None:
        self._model = m
        self.geoms: list[tuple[int, int]] = []
        self._poses: list[Array] = []
        self._contacts: list[Array] = []

    def record(self, d: Any, pairs: Iterable[tuple[int, int]]) -> None:
        """`d` has been through `mj_collision`."""
        c = d.contact
        contacts = np.c_[c.pos, c.dist, c.frame[:, :3], np.ones(d.ncon)]
        poses = np.c_[d.geom_xpos, d.geom_xmat[:, [2, 5, 8, 0, 3, 6]]]
        for pair in pairs:
            self.geoms.append(pair)
            self._poses.append(poses[list(pair)])
            self._contacts.append(contacts[(c.geom == pair).all(axis=1) & (c.dist < c.includemargin)])

    def theirs(self) -> Array:
        """For each pair, a row for each contact, and then rows of zeros."""
        slots = self._slots()
        return np.array([np.pad(found, ((0, slots - len(found)), (0, 0))) for found in self._contacts])

    def ours(self, device: Device, kernel: Kernel) -> Array:
        """Laid out as `theirs`. As in a step, positions are measured from near the shapes, until the end."""
        table, count = [0], len(self.geoms)
        forms = self._forms(table)
        rows, poses = np.array([forms[pair] for pair in self.geoms]), np.array(self._poses)
        origins = poses[:, 1:, :3].copy()
        poses[..., :3] -= origins
        rows[:, :9], rows[:, 15:24] = poses.swapaxes(0, 1)
        out = device.zeros((count, self._slots(), USED + 1))
        kernel(device.tensor(np.array(table, np.uint32)), device.tensor(rows), out, n=count)
        contacts = out.numpy().astype(float)
        if (contacts[..., USED] < 0).any():
            raise GpuError(LOOPS_CUT)
        contacts[..., POSITION] += origins * contacts[..., USED, None]
        return contacts

    def _slots(self) -> int:
        return max(8, *(narrow_phase(self._model, *pair)[1] for pair in set(self.geoms)))

    def _forms(self, table: list[int]) -> dict[tuple[int, int], list[float]]:
        """Each pair's row for posed_pairs.wgsl, with zeros for its poses."""
        m, pairs, hulls = self._model, sorted(set(self.geoms)), colliding_hulls(self._model)

        def added(geom: int) -> int:
            if m.geom_type[geom] == HFIELD:
                return HeightField(m, geom).add_to(table, add_hull(table, PRISM))
            return add_hull(table, hulls[m.geom_dataid[geom]] if m.geom_type[geom] == MESH else CUBE)

        addresses = {geom: added(geom) for geom in np.unique(pairs).tolist()}
        rows = {}
        for pair, margin in zip(pairs, surfaces(m, np.array(pairs)).margin, strict=True):
            sides = zip(pair, core_sizes(m, *pair), strict=True)
            a, b = ([*[0.0] * 9, rounding(m, geom), *size, m.geom_type[geom], addresses[geom]] for geom, size in sides)
            rows[pair] = [*a, *b, narrow_phase(m, *pair)[0], margin]
        return rows


def counts(contacts: Array) -> Any:
    return contacts[..., USED].sum(axis=1).astype(int)


def differences(ours: Array, theirs: Array) -> Array:
    """For each pair, the largest difference in each column between a contact and the other list's nearest."""
    slots = max(1, counts(ours).max(), counts(theirs).max())
    difference = np.abs(ours[:, :slots, None] - theirs[:, None, :slots])
    cost = difference[..., POSITION].max(-1) + 1e-2 * difference[..., NORMAL].max(-1) + difference[..., USED]
    forward = np.take_along_axis(difference, cost.argmin(2)[:, :, None, None], 2)[:, :, 0]
    backward = np.take_along_axis(difference, cost.argmin(1)[:, None, :, None], 1)[:, 0]
    return np.asarray(np.maximum(forward, backward).max(1))
