"""Fast copies into host memory.

A large new array costs more in page faults than in copying, and one core cannot fill the memory bus. So large
results reuse blocks whose pages are already in place, and several threads share the copy.
"""

import math
import os
import threading
import weakref
from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

_SMALL = 1 << 19
_BYTES_PER_THREAD = 3 << 19
_MAX_THREADS = 8
_MAX_IDLE_BLOCKS = 16
_MAX_IDLE_BYTES = 3 << 29


def size_class(nbytes: int) -> int:
    """Rounds a size up by at most an eighth, so that similar requests can share blocks."""
    step = max(256, 1 << max(0, nbytes.bit_length() - 4))
    return max(1, -(-nbytes // step)) * step


class _Host:
    """The idle blocks and the copying threads of one process."""

    def __init__(self) -> None:
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        self.threads = min(cores, _MAX_THREADS)
        self.workers = ThreadPoolExecutor(_MAX_THREADS - 1, "phyz-env-copy")
        self.idle: list[NDArray[np.uint8]] = []
        self._returned: deque[NDArray[np.uint8]] = deque()
        self._lock = threading.Lock()

    def take(self, capacity: int) -> NDArray[np.uint8]:
        with self._lock:
            self._shelve()
            for i in reversed(range(len(self.idle))):
                if self.idle[i].size == capacity:
                    return self.idle.pop(i)
        return np.empty(capacity, np.uint8)

    def give_back(self, block: NDArray[np.uint8]) -> None:
        self._returned.append(block)
        # The garbage collector may call this on a thread that holds the lock.
        if not self._lock.locked():
            with self._lock:
                self._shelve()

    def _shelve(self) -> None:
        while self._returned:
            self.idle.append(self._returned.popleft())
        while len(self.idle) > _MAX_IDLE_BLOCKS or sum(block.size for block in self.idle) > _MAX_IDLE_BYTES:
            del self.idle[0]


_host = _Host()


def _restart_after_fork() -> None:
    global _host
    _host = _Host()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_restart_after_fork)


def _give_back(block: NDArray[np.uint8]) -> None:
    _host.give_back(block)


def fresh_copy(source: NDArray[Any], dtype: DTypeLike | None = None) -> NDArray[Any]:
    """A writable, C-contiguous copy of `source`, converted to `dtype`, that no later call will touch."""
    dtype = source.dtype if dtype is None else np.dtype(dtype)
    if source.size * dtype.itemsize < _SMALL:
        return source.astype(dtype, order="C")
    result = fresh_array(source.shape, dtype)
    copy_into(result, source)
    return result


def fresh_array(shape: tuple[int, ...], dtype: np.dtype[Any]) -> NDArray[Any]:
    """As `np.empty`, but a large array reuses memory whose pages are already mapped."""
    size = math.prod(shape)
    if size * dtype.itemsize < _SMALL:
        return np.empty(shape, dtype)
    block = _host.take(size_class(size * dtype.itemsize))
    # Every view of the result keeps `root` alive: numpy follows bases only as far as they are arrays.
    root = np.frombuffer(block.data, dtype, size)
    weakref.finalize(root, _give_back, block).atexit = False
    return root.reshape(shape)


def copy_into(target: NDArray[Any], source: NDArray[Any]) -> None:
    """Copies between arrays of one shape, on several threads if they are large."""
    parts = min(_host.threads, target.nbytes // _BYTES_PER_THREAD)
    if parts > 1 and target.flags.c_contiguous and source.flags.c_contiguous:
        target, source = target.reshape(-1), source.reshape(-1)
    if parts < 2 or len(target) < parts:
        np.copyto(target, source, "unsafe")
        return
    cuts = [slice(len(target) * i // parts, len(target) * (i + 1) // parts) for i in range(parts)]
    jobs: list[Future[None]] = []
    try:
        for cut in cuts[1:]:
            try:
                jobs.append(_host.workers.submit(_copy_part, [target[cut], source[cut]]))
            except RuntimeError:  # No thread can start, as when the interpreter is exiting.
                np.copyto(target[cut], source[cut], "unsafe")
        np.copyto(target[cuts[0]], source[cuts[0]], "unsafe")
        for job in jobs:
            job.result()
    except BaseException:
        wait(jobs)  # The source may be mapped memory that the caller is about to give up.
        raise


def _copy_part(pair: list[NDArray[Any]]) -> None:
    """Empties `pair`, so that the worker holds no view of the block once the job is reported done."""
    source = pair.pop()
    np.copyto(pair.pop(), source, "unsafe")
