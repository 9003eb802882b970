"""Finds which geoms touch in a pose that a task's `reset` tries, with probe.wgsl. It needs no solver."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from phyz_env._physics.collision.contact_index import any_bit, bit_words
from phyz_env._physics.collision.pairs import Pair
from phyz_env._trace.graph import F32, U32, Scalar, Trace, pure
from phyz_env._trace.variables import Place, call, lookup


class Touching(NamedTuple):
    pairs: list[Pair]
    words: list[Scalar]  # with a bit for each pair
    ncon: Scalar

    def between(self, first: Collection[int], second: Collection[int]) -> Scalar:
        geoms = (pair.geoms for pair in self.pairs)
        chosen = [k for k, (a, b) in enumerate(geoms) if (a in first and b in second) or (b in first and a in second)]
        return any_bit(self.words, bit_words(chosen, len(self.words))) if chosen else np.False_


def record_gaps(trace: Trace, pairs: list[Pair]) -> None:
    """A contact within its pair's gap does not count."""
    trace.stage(lambda pair: lookup([each.gap for each in pairs], pair), "pair_gap", pair=U32)


def probe(pairs: list[Pair]) -> Touching:
    """At the engine's present positions."""
    if not pairs:
        return Touching(pairs, [], 0.0)
    count = pure("f32", F32, call("probe_contacts", U32))
    return Touching(pairs, [Place("touching[{}]", U32).load(k) for k in range(-(-len(pairs) // 32))], count)
