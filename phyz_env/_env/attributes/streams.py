"""Seeds the worlds' random streams, and converts them to and from numpy's generators."""

import secrets
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from phyz_env._env.buffers import WorldBuffers
from phyz_env._program.randomisation.draws import DRAW_STREAM
from phyz_env._program.seeding import Words, draw_stream, seeded_streams, set_stream, stream_of

_UNKNOWN_SEED = -1  # Gymnasium's mark for a generator that was assigned


class Streams:
    def __init__(self, buffers: WorldBuffers) -> None:
        self._buffers = buffers
        first = secrets.randbits(62)
        self.seeds: Sequence[int] = ()
        self.seed(range(first, first + buffers.count), None)

    def seed(self, seeds: range | list[int | None], mask: NDArray[np.bool_] | None) -> None:
        """Seeds the worlds that the mask chooses and that have a seed."""
        if mask is None and isinstance(seeds, range):
            self._start(seeded_streams(seeds))
            self.seeds = seeds
            return
        chosen = {k: seed for k, seed in enumerate(seeds) if seed is not None and (mask is None or mask[k])}
        self._start(seeded_streams(list(chosen.values())), list(chosen))
        self.seeds = [chosen.get(k, old) for k, old in enumerate(self.seeds)]

    def generators(self) -> tuple[np.random.Generator, ...]:
        """Copies of the streams: drawing from them does not advance the worlds'."""
        generators = tuple(np.random.Generator(np.random.PCG64(0)) for _ in range(self._buffers.count))
        for generator, words in zip(generators, self._buffers.read("stream"), strict=True):
            set_stream(generator, words)
        return generators

    def assign(self, generators: Sequence[np.random.Generator]) -> None:
        streams = np.array([stream_of(generator) for generator in generators])
        check_distinct(generators)
        self._start(streams)
        self.seeds = [_UNKNOWN_SEED] * len(generators)

    def _start(self, streams: Words, worlds: list[int] | None = None) -> None:
        """Also seeds the stream of `vary`'s draws."""
        for name, words in (("stream", streams), (DRAW_STREAM, draw_stream(streams))):
            if name in self._buffers.program.state:
                if worlds is not None:
                    words, chosen = self._buffers.read(name), words
                    words[worlds] = chosen
                self._buffers.write(name, words)


def check_distinct(generators: Sequence[np.random.Generator]) -> None:
    if len(set(map(id, generators))) < len(generators):
        raise ValueError("each world needs a generator of its own, or all would draw the same; try Generator.spawn")
