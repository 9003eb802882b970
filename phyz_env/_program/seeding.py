"""Host side of the worlds' random streams, which shaders/env/random.wgsl draws from.

A stream is eight uint32 words: numpy's 128-bit PCG64 state, then its increment, each with the least
significant word first. Inside this module a batch of wide integers is an array with one row per word.
"""

import math
import operator
from collections.abc import Sequence
from functools import cache

import numpy as np
from numpy.typing import ArrayLike, NDArray

Words = NDArray[np.uint32]

_WORD = 0xFFFFFFFF
_POOL_WORDS = 4
_MULTIPLIER = 0x2360ED051FC65DA44385DF649FCCF645
_LAYERS = 256
_TAIL_START = 3.6541528853610088


@cache
def ziggurat_table() -> Words:
    """Three words for each of the 256 layers of numpy's ziggurat, as a flat read-only array.

    They are the share of the layer's width that lies wholly under the density, in units of 2^-32; the
    width, as float32 bits; and the layer's height over the height of its floor, as float32 bits. Layer 0
    is the base, widened to hold the tail's area; layer 1 is the top and layer 255 rests on the base.
    """
    floor = math.exp(-0.5 * _TAIL_START**2)
    area = _TAIL_START * floor + math.sqrt(math.pi / 2) * math.erfc(_TAIL_START / math.sqrt(2))
    width, inner, height = np.zeros((3, _LAYERS))
    width[0], inner[0] = area / floor, _TAIL_START
    edge = _TAIL_START
    for layer in range(_LAYERS - 1, 0, -1):
        width[layer], height[layer] = edge, area / edge / floor
        floor += area / edge
        edge = math.sqrt(-2 * math.log(floor)) if layer > 1 else 0.0
        inner[layer] = edge

    columns = (
        np.rint(inner / width * 2.0**32).astype(np.uint32),
        width.astype(np.float32).view(np.uint32),
        height.astype(np.float32).view(np.uint32),
    )
    table = np.stack(columns, axis=1).ravel()
    table.flags.writeable = False
    return table


def seeded_streams(seeds: Sequence[int]) -> Words:
    """The (N, 8) streams of `Generator(PCG64(SeedSequence(seed)))`, for non-negative seeds of any size."""
    if len(seeds) == 0:
        return np.zeros((0, 8), np.uint32)
    pool = _entropy_pool(_seed_words(seeds))
    scramble = _Scrambler(0x8B51F9DD, 0x58F38DED)
    drawn = [scramble(pool[i % _POOL_WORDS]) for i in range(8)]

    # numpy pairs these into 64-bit halves and takes the first half of each number as the high one.
    start = drawn[2:4] + drawn[0:2]
    sequence = drawn[6:8] + drawn[4:6]
    increment = _multiply_add(sequence, 2, [np.ones_like(pool[0])])
    state = _multiply_add(_multiply_add(start, 1, increment), _MULTIPLIER, increment)
    return np.stack(state + increment, axis=1)


def stream_of(generator: np.random.Generator) -> Words:
    """The eight words of the stream that `generator` is about to draw from."""
    numbers = _pcg64(generator).state["state"]
    both = numbers["state"] | numbers["inc"] << 128
    return np.frombuffer(both.to_bytes(32, "little"), "<u4").astype(np.uint32)


def draw_stream(streams: Words) -> Words:
    """The stream of `vary`'s draws. It has the increment of the task's, and starts at an unrelated state."""
    return streams[..., [3, 2, 1, 0, 4, 5, 6, 7]]


def set_stream(generator: np.random.Generator, words: ArrayLike) -> None:
    """Make `generator` continue from the eight `words`. A half-used 64-bit output stays, as float draws leave it."""
    bit_generator = _pcg64(generator)
    stream = np.asarray(words, "<u4")
    if stream.shape != (8,):
        raise ValueError(f"words must have shape (8,), got {stream.shape}")
    increment, state = divmod(int.from_bytes(stream.tobytes(), "little"), 1 << 128)
    bit_generator.state = {**bit_generator.state, "state": {"state": state, "inc": increment}}


def _pcg64(generator: np.random.Generator) -> np.random.PCG64:
    source = getattr(generator, "bit_generator", generator)
    if not (isinstance(generator, np.random.Generator) and isinstance(source, np.random.PCG64)):
        raise TypeError(f"a world's random stream needs a Generator over PCG64, got {type(source).__name__}")
    return source


def _seed_words(seeds: Sequence[int]) -> Words:
    """The seeds as rows of words, padded with zeros to the longest seed and at least to the pool's size."""
    if isinstance(seeds, range):
        extremes = [seeds[0], seeds[-1]]
    else:
        extremes = seeds = [operator.index(seed) for seed in seeds]
    if min(extremes) < 0:
        raise ValueError(f"seeds must not be negative, got {min(extremes)}")
    count = max(_POOL_WORDS, -(-max(extremes).bit_length() // 32))

    if isinstance(seeds, range) and abs(seeds.step) * len(seeds) < 1 << 62:
        words = np.empty((count, len(seeds)), np.uint32)
        carry = np.arange(len(seeds), dtype=np.int64) * seeds.step
        for row in range(count):
            carry += seeds.start >> 32 * row & _WORD
            words[row] = carry & _WORD
            carry >>= 32
        return words
    packed = b"".join([seed.to_bytes(4 * count, "little") for seed in seeds])
    return np.frombuffer(packed, "<u4").reshape(-1, count).T.astype(np.uint32, order="C")


class _Scrambler:
    """SeedSequence's hash of one word, whose key changes with every use."""

    def __init__(self, key: int, key_factor: int) -> None:
        self._key = key
        self._key_factor = key_factor

    def __call__(self, word: Words) -> Words:
        hashed = word ^ np.uint32(self._key)
        self._key = self._key * self._key_factor & _WORD
        hashed *= np.uint32(self._key)
        hashed ^= hashed >> 16
        return hashed


def _blend(kept: Words, added: Words) -> Words:
    blended = kept * np.uint32(0xCA01F9DD)
    blended -= added * np.uint32(0x4973F715)
    blended ^= blended >> 16
    return blended


def _entropy_pool(words: Words) -> list[Words]:
    """`SeedSequence(seed).pool` for every seed."""
    scramble = _Scrambler(0x43B0D7E5, 0x931E8875)
    pool = [scramble(word) for word in words[:_POOL_WORDS]]
    for source in range(_POOL_WORDS):
        for target in range(_POOL_WORDS):
            if target != source:
                pool[target] = _blend(pool[target], scramble(pool[source]))
    for row in range(_POOL_WORDS, len(words)):
        # Past the pool's size, padding must not count as part of a shorter seed.
        present = words[row:].any(axis=0)
        pool = [np.where(present, _blend(word, scramble(words[row])), word) for word in pool]
    return pool


def _multiply_add(number: list[Words], factor: int, addend: list[Words]) -> list[Words]:
    """number * factor + addend, modulo 2^128."""
    total = addend + [np.zeros_like(number[0])] * (4 - len(addend))
    for shift in range(-(-factor.bit_length() // 32)):
        digit = np.uint64(factor >> 32 * shift & _WORD)
        carry = np.zeros(len(number[0]), np.uint64)
        for row in range(shift, 4):
            carry += number[row - shift] * digit
            carry += total[row]
            total[row] = carry.astype(np.uint32)
            carry >>= np.uint64(32)
    return total
