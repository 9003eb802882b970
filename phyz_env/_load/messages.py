"""Catches MuJoCo's warnings."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import mujoco

_handler_lock = threading.RLock()


@contextmanager
def mujoco_warnings() -> Iterator[list[str]]:
    """Collects what MuJoCo would otherwise print, and write to a log file in the current folder.

    Threads take turns, since a process has one handler. The lock also prevents a deadlock when two threads set the
    first handler: one runs Python in the initialiser of a C++ static, and the other waits for it with the GIL held.
    """
    messages: list[str] = []
    with _handler_lock:
        handler = mujoco.get_mju_user_warning()
        try:
            mujoco.set_mju_user_warning(messages.append)
            yield messages
        finally:
            mujoco.set_mju_user_warning(handler)


def _after_fork() -> None:
    global _handler_lock
    _handler_lock = threading.RLock()  # Its holder may be a thread that the child does not have.


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
