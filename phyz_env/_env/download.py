"""The results of a step or a reset, on their way to the host."""

from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray

from phyz_env._gpu.host import copy_into
from phyz_env._gpu.submit import Readback
from phyz_env._observations import Observations, each, entries

Allocator = Callable[[tuple[int, ...], np.dtype[Any]], NDArray[Any]]


class Download:
    """Observations arrive in parts, so that the host copies one while the GPU steps the next.

    Each part holds the observations of a range of worlds. The last also holds every world's other results.
    """

    def __init__(self, tensors: Observations, parts: list[tuple[slice, Readback]]) -> None:
        self._tensors = tensors
        self._parts = deque(parts)
        self._observations: Observations = None

    @property
    def spent(self) -> bool:
        """False until the results were read, and so after a wait that was interrupted."""
        return self._parts[0][1].spent

    @contextmanager
    def opened(self, dtype: np.dtype[Any], allocate: Allocator) -> Iterator[tuple[Any, ...]]:
        """Gives the caller's own observations, and mapped views of the small fields and of the final ones."""
        if self._observations is None:
            self._observations = each(lambda tensor: allocate(tensor.shape, dtype), self._tensors)
        targets = entries(self._observations).values()
        while True:
            worlds, readback = self._parts[0]
            with readback as arrays:
                for target, source in zip(targets, arrays, strict=False):
                    copy_into(target[worlds], source)
                if others := arrays[len(targets) :]:
                    yield self._observations, others[0], others[1]
                    return
            self._parts.popleft()
