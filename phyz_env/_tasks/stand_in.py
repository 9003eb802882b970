"""Shows a task's methods the traced parameters of a world, in place of the task's own numbers.

A method runs on a copy of the task that holds the traced values: the stand-in. Closures and bound methods that the task
stores still refer to the instance that made them. So while the method runs, a descriptor on each keyword sends their
reads to the stand-in.
"""

import copy
import inspect
import threading
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import cached_property
from typing import Any

from phyz_env._tasks.base import LINEAGE, Task, keyword_defaults

TRACING = threading.RLock()  # Held while a method is traced, since the descriptors are on a class that threads share.


class _Keyword:
    """On the tracing thread, reads a keyword of the stand-in for every task of its lineage. Others see no change."""

    def __init__(self, name: str, default: Any, stand_in: Task) -> None:
        self._name, self._default, self._stand_in, self._thread = name, default, stand_in, threading.get_ident()

    def __get__(self, task: Task | None, owner: type) -> Any:
        if task is not None:
            if threading.get_ident() == self._thread and _related(task, self._stand_in):
                task = self._stand_in
            if self._name in vars(task):
                return vars(task)[self._name]
        return self._default.__get__(task, owner) if hasattr(type(self._default), "__get__") else self._default

    def __set__(self, task: Task, value: Any) -> None:
        vars(task)[self._name] = value


@contextmanager
def standing_in(task: Task, values: Mapping[str, Any]) -> Iterator[Task]:
    """Gives a copy of the task with other values of its keywords. The caller holds `TRACING`."""
    cls, stand_in = type(task), copy.copy(task)
    vars(stand_in).update(values)
    # A cached property may be computed from traced values, which must not stay on the original.
    cached = [name for name, x in inspect.getmembers_static(cls) if isinstance(x, cached_property)]
    with ExitStack() as undo:
        for name in {*keyword_defaults(cls), *cached}:
            default = inspect.getattr_static(cls, name)
            if isinstance(default, property):
                continue
            if name in vars(cls):
                undo.callback(setattr, cls, name, default)
            else:
                undo.callback(delattr, cls, name)
            setattr(cls, name, _Keyword(name, default, stand_in))
        yield stand_in


def _related(a: Task, b: Task) -> bool:
    return LINEAGE in vars(a) and vars(a)[LINEAGE] == vars(b).get(LINEAGE)
