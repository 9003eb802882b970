"""Names a task's value that is not finite or not valid. Its number is in the upper bits of a world's status."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from phyz_env._tasks.methods import WHOLE_REWARD
from phyz_env._trace.graph import Scalar, Vector
from phyz_env._trace.ops import equal, magnitude_bits, to_bits, where
from phyz_env._trace.variables import loop

SHIFT = 8  # bits of the status below that number, which is 0 for none
LARGEST_OUTPUT = 3e38
ACTION, CONTROLS = "the action", "the control"


class Suspect(NamedTuple):
    name: str
    shape: tuple[int, ...]
    problem: str = "is not finite"


def term(name: str) -> str:
    return "the reward" if name == WHOLE_REWARD else f"the reward term {name!r}"


def observation(key: str | None) -> str:
    return "the observation" if key is None else f"the observation {key!r}"


def info(name: str) -> str:
    return f"the info {name!r}"


def entry(name: str, shape: tuple[int, ...], k: int) -> str:
    return f"{name} at {list(map(int, np.unravel_index(k, shape)))}" if shape else name


def named(suspects: Sequence[Suspect], number: int) -> Suspect:
    """The one entry that has this number."""
    for name, shape, problem in suspects:
        if number <= math.prod(shape):
            return Suspect(entry(name, shape, number - 1), (), problem)
        number -= math.prod(shape)
    raise ValueError("the status names no value")


class Search:
    """Traces the search for the first value that is not finite, and lists those that it looks at."""

    def __init__(self) -> None:
        self.suspects: list[Suspect] = []
        self.found: Scalar = np.uint32(0)

    def add(self, suspect: Suspect, read: Callable[[Scalar], Scalar], counts: Scalar = np.True_) -> None:
        """`read` gives an entry by its flat index. The suspect is passed over where `counts` does not hold."""
        look = partial(self._look, read, counts, self._list(suspect))
        if suspect.shape:
            self.found = loop(0, math.prod(suspect.shape), look, [self.found])[0]
        else:
            self.found = look(0, [self.found])[0]

    def add_fault(self, suspect: Suspect, holds: Scalar) -> None:
        self.found = where(holds & equal(self.found, np.uint32(0)), np.uint32(self._list(suspect)), self.found)

    def _list(self, suspect: Suspect) -> int:
        """Gives the number of its first entry."""
        first = 1 + sum(math.prod(earlier.shape) for earlier in self.suspects)
        self.suspects.append(suspect)
        return first

    @staticmethod
    def _look(
        read: Callable[[Scalar], Scalar], counts: Scalar, first: int, k: Scalar, found: Vector | list[Scalar]
    ) -> list[Scalar]:
        wrong = (magnitude_bits([read(k)]) > to_bits(LARGEST_OUTPUT)) & counts
        number = np.uint32(first) if isinstance(k, int) else k + first
        return [where(wrong & equal(found[0], np.uint32(0)), number, found[0])]
