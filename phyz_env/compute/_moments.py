"""Tells, without asking the device, whether a world has moved since it was last looked at."""

import itertools
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

Moment: TypeAlias = int | NDArray[np.int64]  # one for all worlds, or one for each; never changed in place

START = 0  # the moment of a world that has taken no step since its reset

_unused = itertools.count(START + 1)


class Moments:
    """Each step gives its worlds a number that no other step of any env has. `worlds` is a mask, or None for all."""

    def __init__(self) -> None:
        self.now: Moment = START

    def advance(self, worlds: NDArray[np.bool_] | None = None) -> None:
        self.go_to(next(_unused), worlds)

    def go_to(self, moment: Moment, worlds: NDArray[np.bool_] | None = None) -> None:
        self.now = moment if worlds is None else np.where(worlds, moment, self.now)
