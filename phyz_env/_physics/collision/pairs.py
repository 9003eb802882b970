"""The pairs of geoms that can collide, with the contact parameters that MuJoCo mixes for each."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from phyz_env._physics.collision.leverage import rim_invweights
from phyz_env._physics.collision.mixing import Surfaces, adhesions, explicit_numbers, explicit_pairs, surfaces
from phyz_env._physics.collision.narrowphase import narrow_phase
from phyz_env._physics.collision.selection import listed_gaps
from phyz_env._physics.constraint.impedance import Impedance
from phyz_env._physics.model import ELLIPTIC, Model, enabled
from phyz_env._physics.smooth.tree import WORLD, Skeleton
from phyz_env._trace.graph import Scalar, Vector
from phyz_env._trace.ops import where


@dataclass(frozen=True)
class Pair:
    """With the file's friction and masses. Where those vary, contact_params.py gives a world's own."""

    geoms: tuple[int, int]
    links: tuple[int, int]
    tree: int  # positions are measured from this tree's origin
    narrow_phase: int
    most_contacts: int
    margin: Scalar  # within which contacts are listed
    gap: float  # the outer part of that margin, in which they do not push
    adhesion: float
    condim: int
    scales: tuple[Scalar, ...]  # of the five frictional axes; 0 for those beyond condim
    slope: Scalar  # of an elliptic cone
    impedance: Impedance
    stiffness: float  # the most that a row's weight can be, in units of the mass that it moves
    invweight: float  # of the two bodies together
    rim_invweight: float  # 0 unless its leverage is high

    @property
    def grounded(self) -> bool:
        return WORLD in self.links


class Contact(NamedTuple):
    """An entry of a list of contacts. Its position is measured from the origin of its pair's tree."""

    key: Scalar  # (pair << key_bits) + which of the pair's contacts
    depth: Scalar
    position: Vector
    normal: Vector
    tangent: Vector


def colliding_geoms(m: Any) -> NDArray[np.intp]:
    """The (n, 2) geoms that pass MuJoCo's filters or have a `<pair>`, each pair in MuJoCo's order."""
    if not enabled(m, "constraint", "contact"):
        return np.zeros((0, 2), np.intp)
    geoms = np.flatnonzero(m.geom_contype | m.geom_conaffinity)
    pairs = geoms[np.transpose(np.triu_indices(len(geoms), 1))]
    bodies = m.geom_bodyid[pairs].astype(np.int64)
    welds = m.body_weldid[bodies]
    parents = m.body_weldid[m.body_parentid[welds]]
    keep = (m.geom_contype[pairs] & m.geom_conaffinity[pairs[:, ::-1]]).any(axis=1)
    keep &= welds[:, 0] != welds[:, 1]
    if enabled(m, "filterparent"):
        keep &= ~(welds.all(axis=1) & (parents == welds[:, ::-1]).any(axis=1))
    keep &= ~np.isin((bodies << 16) + bodies[:, ::-1], m.exclude_signature).any(axis=1)
    explicit = explicit_pairs(m)
    explicit = explicit[np.not_equal(*m.body_weldid[m.geom_bodyid[explicit]].T)]
    keep &= ~np.isin(pairs @ [m.ngeom, 1], np.sort(explicit) @ [m.ngeom, 1])
    pairs = np.vstack([pairs[keep], explicit])
    pairs = pairs[m.body_jntnum[m.body_weldid[m.geom_bodyid[pairs]]].any(axis=1)]  # One must be able to give way.
    swapped = m.geom_type[pairs[:, 0]] > m.geom_type[pairs[:, 1]]
    return np.where(swapped[:, None], pairs[:, ::-1], pairs)


def mujoco_ranks(m: Model, pairs: list[Pair]) -> NDArray[np.intp]:
    """Where each pair comes in MuJoCo's list of contacts: by its bodies, with a `<pair>` first, then by its geoms."""
    geoms = np.array([pair.geoms for pair in pairs], np.intp).reshape(-1, 2)
    bodies, explicit = np.sort(m.geom_bodyid[geoms]), explicit_numbers(m, geoms)
    geoms = geoms if enabled(m, "midphase") else np.sort(geoms)
    return np.lexsort([*geoms.T[::-1], explicit, explicit < 0, *bodies.T[::-1]]).argsort()


def key_bits(pairs: list[Pair]) -> int:
    """How many bits of a contact's key say which of its pair's contacts it is."""
    return max([2, *((pair.most_contacts - 1).bit_length() for pair in pairs)])


def contact_pairs(skeleton: Skeleton) -> list[Pair]:
    """Pairs with the static world first, in the order of their moving link; then those of two moving links."""
    m = skeleton.model.nominal
    geoms = colliding_geoms(m)
    columns = listed_gaps(m, geoms), adhesions(m, geoms), rim_invweights(m, geoms), *surfaces(m, geoms)
    mixed = zip(geoms.tolist(), *columns, strict=True)
    pairs = [_pair(skeleton, a, b, gap, adhesion, rim, Surfaces(*rest)) for (a, b), gap, adhesion, rim, *rest in mixed]
    return sorted(pairs, key=lambda pair: max(pair.links) if pair.grounded else len(skeleton.links))


def _pair(skeleton: Skeleton, a: int, b: int, gap: float, adhesion: float, rim: float, surface: Surfaces) -> Pair:
    m = skeleton.model.nominal
    links = skeleton.body_link[m.geom_bodyid[a]], skeleton.body_link[m.geom_bodyid[b]]
    inverse_mass = m.body_invweight0[m.geom_bodyid[a], 0] + m.body_invweight0[m.geom_bodyid[b], 0]
    condim, friction = int(surface.condim), surface.friction.tolist()
    impedance = Impedance.of(m, surface.solref, surface.solimp, contact_invweight(m, condim, friction[0], inverse_mass))
    most = impedance.least + max(impedance.rise, 0.0)
    return Pair(
        (a, b),
        links,
        skeleton.tree_of(max(links)),
        *narrow_phase(m, a, b),
        float(surface.margin + gap),
        float(gap),
        float(adhesion),
        condim,
        tuple(friction_scales(m, condim, friction)),
        cone_mu(m, friction[0]),
        impedance,
        float(impedance.mass * inverse_mass * most / (1.0 - most)),
        float(inverse_mass),
        float(rim),
    )


def cone_mu(m: Model, sliding: Scalar) -> Scalar:
    return sliding / m.impratio**0.5


def friction_scales(m: Model, condim: Scalar, friction: list[Scalar]) -> list[Scalar]:
    unit = cone_mu(m, friction[0]) if m.cone == ELLIPTIC else 1.0
    return [where(condim > axis, coefficient / unit, 0.0) for axis, coefficient in enumerate(friction, 1)]


def contact_invweight(m: Model, condim: Scalar, sliding: Scalar, of_bodies: Scalar) -> Scalar:
    if m.cone == ELLIPTIC:
        return of_bodies
    slope = cone_mu(m, sliding)
    return where(condim > 1, of_bodies * (2 * slope * slope * (1 + sliding * sliding)), of_bodies)
