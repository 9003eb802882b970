"""Records what a task's method reads from the world and computes, so that two calls can be compared."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import numpy as np

_DIFFERS = (
    "it computes something else each time it is called, but the kernel holds one call for all worlds and steps; "
    "draw from world.random, take the time from world.time, and keep what changes in world.memory"
)

_active: ContextVar["Tape | None"] = ContextVar("tape", default=None)


class Tape:
    """With `earlier`, the first entry that differs from that tape's is an error, raised on the task's own line."""

    def __init__(self, earlier: "Tape | None" = None) -> None:
        self._entries: list[str] = []
        self._earlier = earlier

    @contextmanager
    def recording(self) -> Iterator[None]:
        token = _active.set(self)
        try:
            yield
        finally:
            _active.reset(token)
        if self._earlier is not None and self._entries != self._earlier._entries:
            raise ValueError(_DIFFERS)

    def add(self, entry: str) -> int:
        place = len(self._entries)
        self._entries.append(entry)
        if self._earlier is not None and self._earlier._entries[place : place + 1] != [entry]:
            raise ValueError(_DIFFERS)
        return place

    def digest(self) -> str:
        return hashlib.sha256("\n".join(self._entries).encode()).hexdigest()[:16]


def note(*facts: Any) -> int:
    """Adds an entry to the tape that is recording, and gives its place there."""
    tape = _active.get()
    return 0 if tape is None else tape.add(_text(facts))


def _text(fact: Any) -> str:
    if isinstance(fact, np.ndarray | np.generic):
        fact = fact.tolist()
    if isinstance(fact, list | tuple):
        return f"[{' '.join(map(_text, fact))}]"
    if isinstance(fact, str | int | float | slice | range | type | np.dtype):
        return repr(fact)
    return type(fact).__name__
