"""The contact parameters of a pair of geoms: those of its `<pair>`, or else what MuJoCo mixes from the two geoms'."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from phyz_env._trace.ops import maximum, minimum, sqrt

# By the option `fricmix`: the larger, the geometric mean, the smaller.
FRICTION_RULES: tuple[Callable[[Any, Any], Any], ...] = (maximum, lambda a, b: sqrt(maximum(a * b, 0.0)), minimum)
GEOMETRIC_MEAN = 1
FRICTION_AXES = [0, 0, 1, 2, 2]  # which of a geom's three coefficients each of a pair's five is
SERIES = 1  # of the option `solmix`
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


def explicit_numbers(m: Any, pairs: NDArray[np.intp]) -> NDArray[np.intp]:
    """Which `<pair>` each pair of geoms is, or -1."""
    explicit = {frozenset(geoms): k for k, geoms in enumerate(explicit_pairs(m).tolist())}
    return np.array([explicit.get(frozenset(geoms), -1) for geoms in pairs.tolist()], np.intp)


def standing_for(m: Any, pairs: NDArray[np.intp]) -> NDArray[np.intp]:
    """A geom of higher priority stands for both, and every rule gives back two equal values unchanged."""
    priority = m.geom_priority[pairs]
    return np.where(priority >= priority[:, ::-1], pairs, pairs[:, ::-1])


def friction_rows(m: Any, geoms: NDArray[np.intp]) -> NDArray[np.intp]:
    """In a `Model`, the hulls of one geom share their row of `geom_friction`."""
    return m.geom_index[geoms] if hasattr(m, "geom_index") else geoms


def mixed_friction(m: Any, first: Any, second: Any) -> Any:
    rule = FRICTION_RULES[getattr(m, "opt", m).fricmix % len(FRICTION_RULES)]
    return maximum(rule(first, second), _LEAST_FRICTION)


def surfaces(m: Any, pairs: NDArray[np.intp]) -> Surfaces:
    sources, option = standing_for(m, pairs), getattr(m, "opt", m)
    friction = m.geom_friction[friction_rows(m, sources)]
    solrefs, solimps = m.geom_solref[sources], m.geom_solimp[sources]
    result = Surfaces(
        m.geom_condim[sources].max(axis=1),
        mixed_friction(m, friction[:, 0], friction[:, 1]).astype(float)[:, FRICTION_AXES],
        m.geom_margin[pairs].sum(axis=1),
        *(_in_series if option.solmix == SERIES else _averaged)(solrefs, solimps),
    )
    explicit, own = (
        explicit_numbers(m, pairs),
        (m.pair_dim, m.pair_friction, m.pair_margin, m.pair_solref, m.pair_solimp),
    )
    for field, values in zip(result, own, strict=True):
        field[explicit >= 0] = values[explicit[explicit >= 0]]
    return result._replace(friction=np.maximum(result.friction, _LEAST_FRICTION))


def gaps(m: Any, pairs: NDArray[np.intp]) -> NDArray[np.float64]:
    return _unless_explicit(m, pairs, m.pair_gap, m.geom_gap[pairs].sum(axis=1))


def adhesions(m: Any, pairs: NDArray[np.intp]) -> NDArray[np.float64]:
    """The two geoms' add up, unless one has the higher priority."""
    priority = m.geom_priority[pairs]
    added = (m.geom_adhesion[pairs] * (priority >= priority[:, ::-1])).sum(axis=1)
    return _unless_explicit(m, pairs, m.pair_adhesion, added)


def _unless_explicit(m: Any, pairs: NDArray[np.intp], own: NDArray[Any], mixed: NDArray[Any]) -> NDArray[np.float64]:
    explicit = explicit_numbers(m, pairs)
    return np.where(explicit >= 0, np.append(own, 0.0)[explicit], mixed)


def _averaged(solrefs: NDArray[Any], solimps: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    direct = (solrefs[..., :1] <= 0).any(axis=1)
    return np.where(direct, solrefs.min(axis=1), solrefs.mean(axis=1)), solimps.mean(axis=1)


def _in_series(solrefs: NDArray[Any], solimps: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    """Compliances add, and each surface damps by its share of them."""
    averaged, solimp = _averaged(solrefs, solimps)
    solimp[:, :2] = _harmonic_mean(solimps[..., :2])
    first, second = np.moveaxis(solrefs, 2, 0)
    standard = first > 0
    with np.errstate(all="ignore"):  # Whatever divides by zero is replaced below.
        compliances = np.where(standard, (first * second) ** 2, -1 / first)
        ratios = np.where(standard, second, -second * np.sqrt(compliances) / 2)
        compliance, ratio = compliances.mean(axis=1), (compliances * ratios).sum(axis=1) / compliances.sum(axis=1)
        period = np.sqrt(compliance)
        solref = np.where(standard.all(axis=1), [period / ratio, ratio], [-1 / compliance, -2 * ratio / period]).T
    dampers = first == 0
    damping = np.where(dampers.all(axis=1), _harmonic_mean(-second), (-second * dampers).sum(axis=1))
    solref = np.where(dampers.any(axis=1, keepdims=True), np.outer(damping, [0, -1]), solref)
    return np.where((standard == (second > 0)).all(axis=1, keepdims=True), solref, averaged), solimp


def _harmonic_mean(both: NDArray[Any]) -> NDArray[Any]:
    """Zero unless both are positive."""
    positive = np.maximum(both, 0.0)
    return np.asarray(2 * positive.prod(axis=1) / np.maximum(positive.sum(axis=1), np.finfo(float).tiny))
