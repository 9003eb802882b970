"""The pairs of geoms that can collide, with the contact parameters that MuJoCo mixes for each."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from phyz_env._physics.links import WORLD, Skeleton
from phyz_env._physics.narrow import narrow_phase
from phyz_env._physics.softness import Softness
from phyz_env._trace.graph import Scalar


@dataclass(frozen=True)
class Pair:
    geoms: tuple[int, int]
    links: tuple[int, int]
    tree: int  # positions are measured from this tree's origin
    narrow_phase: int
    most_contacts: int
    margin: Scalar
    friction: Scalar  # 0 for a frictionless pair
    softness: Softness

    @property
    def grounded(self) -> bool:
        return WORLD in self.links


def colliding_geoms(m: Any) -> NDArray[np.intp]:
    """The (n, 2) geoms that pass MuJoCo's filters, each pair in MuJoCo's order."""
    geoms = np.flatnonzero(m.geom_contype | m.geom_conaffinity)
    pairs = geoms[np.transpose(np.triu_indices(len(geoms), 1))]
    bodies = m.geom_bodyid[pairs].astype(np.int64)
    welds = m.body_weldid[bodies]
    parents = m.body_weldid[m.body_parentid[welds]]
    keep = (m.geom_contype[pairs] & m.geom_conaffinity[pairs[:, ::-1]]).any(axis=1)
    keep &= welds[:, 0] != welds[:, 1]
    keep &= ~(welds.all(axis=1) & (parents == welds[:, ::-1]).any(axis=1))
    keep &= ~np.isin((bodies << 16) + bodies[:, ::-1], m.exclude_signature).any(axis=1)
    pairs = pairs[keep]
    pairs = pairs[m.body_jntnum[m.body_weldid[m.geom_bodyid[pairs]]].any(axis=1)]  # One must be able to give way.
    swapped = m.geom_type[pairs[:, 0]] > m.geom_type[pairs[:, 1]]
    return np.where(swapped[:, None], pairs[:, ::-1], pairs)


def contact_pairs(skeleton: Skeleton) -> list[Pair]:
    """Pairs with the static world first, in the order of their moving link; then those of two moving links."""
    pairs = [_pair(skeleton, int(a), int(b)) for a, b in colliding_geoms(skeleton.model)]
    return sorted(pairs, key=lambda pair: max(pair.links) if pair.grounded else len(skeleton.links))


def _pair(skeleton: Skeleton, a: int, b: int) -> Pair:
    m = skeleton.model
    links = skeleton.body_link[m.geom_bodyid[a]], skeleton.body_link[m.geom_bodyid[b]]
    inverse_mass = m.body_invweight0[m.geom_bodyid[a], 0] + m.body_invweight0[m.geom_bodyid[b], 0]
    friction = 0.0
    if max(m.geom_condim[a], m.geom_condim[b]) > 1:
        friction = max(m.geom_friction[a, 0], m.geom_friction[b, 0])
        inverse_mass *= 2 * friction**2 * (1 + friction**2)
    solref, solimp = ((values[a] + values[b]) / 2 for values in (m.geom_solref, m.geom_solimp))
    return Pair(
        (a, b),
        links,
        skeleton.tree_of(max(links)),
        *narrow_phase(m, a, b),
        float(m.geom_margin[a] + m.geom_margin[b]),
        friction,
        Softness.of(solref, solimp, m.timestep, inverse_mass),
    )
