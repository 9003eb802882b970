"""Capstan friction: where a tendon bends, the tensions on the two sides may differ by a factor of exp(mu * angle).

The bends cut a tendon into stretches, each with one tension. The tendon's own force is a weighted mean of those. Each
bend is a row, whose force is the tension after it less the tension before. team/capstan.wgsl finds these forces.
"""

from typing import NamedTuple

import numpy as np

from phyz_env._physics.constraint.impedance import Impedance
from phyz_env._physics.model import Model, enabled
from phyz_env._physics.smooth.kinematics import Kinematics
from phyz_env._physics.smooth.tendons import along_line, pieces_of, segments
from phyz_env._physics.smooth.wrap import Span, angle_between
from phyz_env._trace.graph import Scalar, Vector
from phyz_env._trace.ops import dot, maximum, minimum, vector, where, zeros

_MEAN, _LAST = 0, 2  # of `tensionref`
_LARGEST_EXPONENT = 36.0  # as in MuJoCo
_SHORTEST = 1e-15


class Bend(NamedTuple):
    exponent: Scalar  # mu * angle
    later_weight: Scalar  # of the stretches after it, in the mean
    D: Scalar
    aref: Scalar
    jacobian: Vector  # of the tendon's slip over it, along MuJoCo's axes


def frictional_wraps(m: Model, tendon: int) -> list[int]:
    """The sites and geoms of a tendon that are bends, as indices of `wrap_capstan`."""
    inner = range(m.tendon_adr[tendon] + 1, m.tendon_adr[tendon] + m.tendon_num[tendon] - 1)
    count = m.tendon_capnum[tendon] * enabled(m, "constraint", "frictionloss")
    return [k for k in inner if m.wrap_capstan[k] > 0][:count]


def frictional_tendons(m: Model) -> list[int]:
    return [tendon for tendon in np.flatnonzero(m.tendon_capnum).tolist() if frictional_wraps(m, tendon)]


def bends(kinematics: Kinematics, tendon: int, v: Vector) -> list[Bend]:
    m = kinematics.skeleton.model
    wraps = frictional_wraps(m, tendon)
    lengths, rows, angles = zeros(len(wraps) + 1), zeros(len(wraps) + 1, m.nv), {}
    before: Span | None = None
    for segment in segments(kinematics.skeleton, tendon):
        span, pieces = pieces_of(kinematics, segment)
        if before:
            has_both = minimum(before.length, span.length) >= _SHORTEST
            angles[segment.wrap] = where(has_both, angle_between(before.arriving, span.leaving), 0.0)
        angles[segment.wrap + 1], before = span.turn, span
        shares = (span.first_share, 1.0 - span.first_share) if segment.obstacle else (1.0,)
        for k, (share, piece) in enumerate(zip(shares, pieces, strict=True), segment.wrap):
            lengths[stretch_after(wraps, k)] += span.length * share
            rows[stretch_after(wraps, k)] += along_line(kinematics, *piece)

    found, total = [], maximum(sum(lengths), _SHORTEST)
    for b, k in enumerate(wraps, 1):
        kind = m.tendon_tensionref[tendon]
        later = sum(lengths[b:]) / total if kind == _MEAN else float(kind == _LAST)
        slip = rows[:b].sum(axis=0) * later - rows[b:].sum(axis=0) * (1.0 - later)
        friction = m.tendon_solref_fri[tendon], m.tendon_solimp_fri[tendon]
        D, aref = Impedance.of(m, *friction, dot(slip * slip, m.dof_invweight0)).row(0.0, vector([dot(slip, v)]))
        found.append(Bend(minimum(angles[k] * float(m.wrap_capstan[k]), _LARGEST_EXPONENT), later, D, aref[0], slip))
    return found


def stretch_after(wraps: list[int], wrap: int) -> int:
    """Which stretch the straight piece after a site or a geom is in, given the tendon's bends."""
    return sum(k <= wrap for k in wraps)
