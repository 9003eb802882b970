"""Counts the contacts by link, in a few packed words: a GPU indexes small arrays slowly."""

from collections.abc import Iterable, Sequence
from functools import reduce

import numpy as np

from phyz_env._physics.collision.pairs import Pair
from phyz_env._physics.smooth.tree import WORLD
from phyz_env._trace.graph import U32, Scalar
from phyz_env._trace.ops import equal
from phyz_env._trace.variables import lookup, variable

_NONE = np.uint32(0)


def bit_words(bits: Iterable[int], count: int) -> list[np.uint32]:
    """`count` words, in which the given bits are set."""
    number = sum(1 << bit for bit in bits)
    return [np.uint32(number >> 32 * k & 0xFFFFFFFF) for k in range(count)]


def any_bit(words: Sequence[Scalar], masks: Sequence[np.uint32]) -> Scalar:
    shared = (word & mask for word, mask in zip(words, masks, strict=True) if mask)
    return ~equal(reduce(lambda a, b: a | b, shared), _NONE)


class ContactIndex:
    """The list of contacts has one group for each link that can touch the static world, then one of all others."""

    def __init__(self, pairs: list[Pair], capacity: int) -> None:
        self._pairs = pairs
        self.ground_links = sorted({max(pair.links) for pair in pairs if pair.grounded})
        self._links = sorted({link for pair in pairs for link in pair.links} - {WORLD})
        self._bits = next(bits for bits in (8, 16, 32) if capacity < 1 << bits)  # of the end of one group
        self._groups = len(self.ground_links) + 1
        self._ends = [variable(f"group_ends_{k}", U32) for k in range(-(-self._groups * self._bits // 32))]
        self._touched = [variable(f"touched_links_{k}", U32) for k in range(-(-len(self._links) // 32))]

    def clear_contact_index(self) -> None:
        for word in (*self._ends, *self._touched):
            word.store(_NONE)

    def count_contact(self, pair: Scalar, times: Scalar = 1) -> None:
        """Adds a contact, or with `times` at -1 takes one away."""
        if not self._pairs:
            return
        links, groups = self.ground_links, range(self._groups)
        group = lookup([np.uint32(links.index(max(p.links)) if p.grounded else len(links)) for p in self._pairs], pair)
        raised = [bit_words((later * self._bits for later in groups[first:]), len(self._ends)) for first in groups]
        for word, column in zip(self._ends, zip(*raised, strict=True), strict=True):
            word.store(word.load() + times * lookup(column, group))
        masks = [self._mask(link for link in p.links if link != WORLD) for p in self._pairs]
        for word, column in zip(self._touched, zip(*masks, strict=True), strict=True):
            word.store(word.load() | lookup(column, pair))

    def touches(self, link: int) -> Scalar:
        return any_bit([word.load() for word in self._touched], self._mask([link]))

    def ground_range(self, link: int) -> tuple[Scalar, Scalar]:
        group = self.ground_links.index(link)
        return self._end(group - 1), self._end(group)

    def coupled_range(self) -> tuple[Scalar, Scalar]:
        return self._end(self._groups - 2), self._end(self._groups - 1)

    def _end(self, group: int) -> Scalar:
        if group < 0:
            return _NONE
        word, shift = divmod(group * self._bits, 32)
        return (self._ends[word].load() >> shift) & ((1 << self._bits) - 1)

    def _mask(self, links: Iterable[int]) -> list[np.uint32]:
        return bit_words(map(self._links.index, links), len(self._touched))
