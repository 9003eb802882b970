"""The buffers of a device: allocation, reuse and the count of bytes."""

import itertools
import sys
import threading
from collections import deque
from dataclasses import dataclass

import wgpu
from wgpu.classes import GPUBuffer, GPUDevice, GPUError

from phyz_env._gpu.errors import GpuError, OutOfMemoryError, check_limit, is_out_of_memory, translate
from phyz_env._gpu.host import size_class

_Usage = wgpu.BufferUsage
TENSOR: int = _Usage.STORAGE | _Usage.UNIFORM | _Usage.INDIRECT | _Usage.COPY_SRC | _Usage.COPY_DST
STAGING: int = _Usage.MAP_READ | _Usage.COPY_DST

_MAX_PER_LIST = 32
_serials = itertools.count()


@dataclass(frozen=True)
class PoolStats:
    """The pool's hits and misses so far, and the idle buffers and bytes that it now holds."""

    hits: int
    misses: int
    buffers: int
    bytes: int


@dataclass(frozen=True)
class Memory:
    """Bytes of device memory in use, waiting in the pool, and the most that both together have been."""

    live: int
    pooled: int
    peak: int


class Block:
    """One wgpu buffer."""

    __slots__ = ("buffer", "capacity", "exposed", "recycled", "serial", "usage")

    def __init__(self, buffer: GPUBuffer, capacity: int, usage: int) -> None:
        self.buffer = buffer
        self.capacity = capacity
        self.usage = usage
        self.serial = next(_serials)
        self.recycled = False
        self.exposed = False

    def free(self) -> None:
        # Submitting a destroyed buffer aborts the process, so one that a user has seen is left to wgpu.
        if not self.exposed:
            self.buffer.destroy()


class Pool:
    """Free lists of buffers, keyed by size and usage."""

    def __init__(self, device: GPUDevice, memory_limit: int | None, max_pooled: int) -> None:
        self._device = device
        self._memory_limit = memory_limit
        self._max_pooled = max_pooled
        self._lock = threading.Lock()
        self._lists: dict[tuple[int, int], list[Block]] = {}
        self._idle: dict[Block, None] = {}  # Oldest first.
        self._lent: set[Block] = set()
        self._returned: deque[tuple[Block, bool]] = deque()
        self._hits = self._misses = self._live = self._pooled = self._peak = 0
        self._changing = False
        self._closed = False
        self._abandoned = False
        self._exiting = sys.is_finalizing  # Kept here, since module globals may be gone during shutdown.

    def stats(self) -> PoolStats:
        with self._lock:
            self._shelve()
            return PoolStats(self._hits, self._misses, len(self._idle), self._pooled)

    def clear(self) -> None:
        """Frees the buffers that nothing uses."""
        if not self._abandoned:
            with self._lock:
                self._shelve(keep=0)

    def _memory(self) -> Memory:
        with self._lock:
            self._shelve()
            return Memory(self._live, self._pooled, self._peak)

    def _take(self, nbytes: int, usage: int, *, pooled: bool = True) -> Block:
        """A block of at least `nbytes`. Unless it is `recycled`, it holds zeros."""
        capacity = size_class(nbytes)
        with self._lock:
            self._begin_change()
            if self._returned:
                self._shelve_returned()
            waiting = self._lists.get((capacity, usage)) if pooled else None
            if waiting:
                block = waiting.pop()
                del self._idle[block]
                self._pooled -= capacity
                self._hits += 1
            else:
                block = self._create(nbytes, usage, pooled)
                self._misses += pooled
            self._lent.add(block)
            self._live += block.capacity
            self._peak = max(self._peak, self._live + self._pooled)
            self._changing = False
            return block

    def _give_back(self, block: Block, reusable: bool) -> None:
        if self._abandoned or self._exiting():
            return
        self._returned.append((block, reusable))
        # The garbage collector may call this on a thread that holds the lock.
        if not self._lock.locked():
            with self._lock:
                self._shelve()

    def _close(self) -> None:
        """Frees everything but staging buffers in use, which another thread may be reading."""
        with self._lock:
            self._closed = True
            self._returned.extend([(block, False) for block in self._lent if block.usage != STAGING])
            self._shelve(keep=0)

    def _abandon(self) -> None:
        """Stops all calls to the driver, which would hang in a forked child."""
        self._abandoned = True
        self._lock = threading.Lock()
        self._returned.clear()

    def _create(self, nbytes: int, usage: int, rounded: bool) -> Block:
        limits, allowed = self._device.limits, self._memory_limit
        exact = max(4, nbytes + -nbytes % 4)
        check_limit(limits, "max-buffer-size", exact, "a buffer")
        capacity = size_class(nbytes) if rounded else max(256, exact)
        if capacity > limits["max-buffer-size"] or (allowed is not None and self._live + capacity > allowed):
            capacity = exact
        if allowed is not None:
            self._trim(max(0, allowed - self._live - capacity))
            if self._live + capacity > allowed:
                raise OutOfMemoryError(
                    f"memory_limit reached: {nbytes} bytes requested, {self._live} in use, {allowed} allowed"
                )
        while True:
            try:
                return Block(self._device.create_buffer(size=capacity, usage=usage), capacity, usage)
            except GPUError as error:
                raise_as: GpuError = translate(error)
                if is_out_of_memory(error):
                    if self._idle:
                        self._trim(0)
                        continue
                    raise_as = OutOfMemoryError(
                        f"the driver is out of memory: {nbytes} bytes requested, {self._live} in use, "
                        "and it allowed no more"
                    )
                raise raise_as from error

    def _begin_change(self) -> None:
        """Marks the start of a change. If Ctrl-C interrupted the last one, it first rebuilds the lists and totals."""
        if self._changing:
            self._lists = {}
            for block in self._idle:
                self._lists.setdefault((block.capacity, block.usage), []).append(block)
            self._live, self._pooled = (sum(block.capacity for block in some) for some in (self._lent, self._idle))
        self._changing = True

    def _shelve(self, keep: int | None = None) -> None:
        """Moves returned blocks to the free lists, and leaves at most `keep` bytes pooled."""
        self._begin_change()
        self._shelve_returned()
        if keep is not None:
            self._trim(keep)
        self._changing = False

    def _shelve_returned(self) -> None:
        while self._returned:
            block, reusable = self._returned.popleft()
            if block not in self._lent:
                continue
            self._lent.remove(block)
            self._live -= block.capacity
            if reusable and not self._closed and block.capacity <= self._max_pooled:
                waiting = self._lists.setdefault((block.capacity, block.usage), [])
                if len(waiting) < _MAX_PER_LIST:
                    block.recycled = True
                    self._idle[block] = None
                    self._pooled += block.capacity
                    waiting.append(block)
                    continue
            block.free()
        if self._pooled > self._max_pooled:
            self._trim(self._max_pooled)

    def _trim(self, nbytes: int) -> None:
        """Frees the longest-waiting buffers until at most `nbytes` are pooled."""
        while self._idle and self._pooled > nbytes:
            block = next(iter(self._idle))
            self._lists[block.capacity, block.usage].remove(block)
            del self._idle[block]
            self._pooled -= block.capacity
            block.free()
