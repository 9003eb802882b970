"""The contact parameters of a pair of geoms: those of its `<pair>`, or else what MuJoCo mixes from the two geoms'."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

# By the option `fricmix`: the larger, the geometric mean, the smaller.
FRICTION_RULES: tuple[Callable[[NDArray[Any]], NDArray[Any]], ...] = (
    lambda both: both.max(axis=1),
    lambda both: np.sqrt(np.maximum(both.prod(axis=1), 0.0)),
    lambda both: both.min(axis=1),
)
_LEAST_FRICTION = 1e-5  # MuJoCo raises any coefficient to this.


class Surfaces(NamedTuple):
    """Each field has an entry for each pair."""

    condim: NDArray[Any]
    friction: NDArray[Any]  # along both tangents, about the normal, and about both tangents
    margin: NDArray[Any]
    solref: NDArray[Any]
    solimp: NDArray[Any]


def explicit_pairs(m: Any) -> NDArray[np.intp]:
    return np.column_stack([m.pair_geom1, m.pair_geom2]).astype(np.intp)


def surfaces(m: Any, pairs: NDArray[np.intp]) -> Surfaces:
    priority, option = m.geom_priority[pairs], getattr(m, "opt", m)
    # A geom of higher priority stands for both, and every rule gives back two equal values unchanged.
    sources = np.where(priority >= priority[:, ::-1], pairs, pairs[:, ::-1])
    friction, solrefs, solimps = m.geom_friction[sources], m.geom_solref[sources], m.geom_solimp[sources]
    result = Surfaces(
        m.geom_condim[sources].max(axis=1),
        FRICTION_RULES[option.fricmix % len(FRICTION_RULES)](friction)[:, [0, 0, 1, 2, 2]],
        m.geom_margin[pairs].sum(axis=1),
        np.where((solrefs[..., :1] <= 0).any(axis=1), solrefs.min(axis=1), solrefs.mean(axis=1)),
        solimps.mean(axis=1),
    )
    explicit = {frozenset(geoms): k for k, geoms in enumerate(explicit_pairs(m).tolist())}
    for at, geoms in enumerate(pairs.tolist() if explicit else ()):
        if (k := explicit.get(frozenset(geoms))) is not None:
            own = (m.pair_dim, m.pair_friction, m.pair_margin, m.pair_solref, m.pair_solimp)
            for field, values in zip(result, own, strict=True):
                field[at] = values[k]
    return result._replace(friction=np.maximum(result.friction, _LEAST_FRICTION))
