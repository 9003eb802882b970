"""Which operations made each tensor, in memory that does not grow with the length of a run.

A history is a vector clock. Operations lie on chains, each a descendant of the one before, and a mark holds a
chain's running totals at some point. A history keeps the latest mark that it descends from on each chain, so
an ancestor reached along two paths counts once. One upload or one submit is one operation.
"""

import itertools
import weakref
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import cast

from phyz_env._gpu.receipt import Counts, Receipt

_KEPT_STAGES = 256
_MIN_CHAINS = 48
_NOTHING: Counts = (0, 0, 0, 0, 0, 0)

_Entry = tuple[int, tuple[str, ...]]  # An operation's time and stage names.
_Mark = tuple[int, Counts, list[_Entry]]  # A time, the totals until then, and a log that may go further.

_clock = itertools.count(1)


class History:
    """The ancestry of one tensor's storage. Its reads are kept apart, since no other tensor inherits them."""

    __slots__ = ("__weakref__", "chain", "marks", "max_chains", "reads", "writes")

    def __init__(self) -> None:
        self.chain = next(_clock)
        self.marks: dict[int, _Mark] = {}
        self.max_chains = _MIN_CHAINS
        self.reads: _Mark | None = None
        self.writes = 0

    def add_read(self, counts: Counts, stages: tuple[str, ...]) -> None:
        self.reads = _extend(self.reads, counts, stages)

    def receipt(self) -> Receipt:
        marks = [*self.marks.values(), *([self.reads] if self.reads else [])]
        entries = sorted(entry for time, _, log in marks for entry in log if entry[0] <= time)
        stages = [name for _, names in entries[-_KEPT_STAGES:] for name in names]
        return Receipt(*_total(mark[1] for mark in marks), stages[-_KEPT_STAGES:])


class Ledger:
    """The histories of one device. The caller holds the device's lock."""

    def __init__(self) -> None:
        self._histories: weakref.WeakSet[History] = weakref.WeakSet()

    def record(
        self, sources: Sequence[History], targets: Sequence[History], counts: Counts, stages: tuple[str, ...]
    ) -> None:
        """Adds an operation that read `sources` and changed `targets`."""
        first = targets[0]
        marks = first.marks
        for other in (*sources, *targets[1:]):
            for chain, mark in other.marks.items():
                held = marks.get(chain)
                if held is None or held[0] < mark[0]:
                    marks[chain] = mark
        if not first.writes:
            # In a run of x = f(x), each new tensor carries on the chain of the last.
            for other in sources:
                if other.writes == 1 and other.chain in other.marks:
                    first.chain, other.chain = other.chain, first.chain
                    break
        marks[first.chain] = _extend(marks.get(first.chain), counts, stages)
        for target in targets:
            if not target.writes:
                self._histories.add(target)
            target.writes += 1
            if target is not first:
                target.marks = marks.copy()
        if len(marks) > first.max_chains:
            self._compact(set(marks))
            for target in targets:
                target.max_chains = max(_MIN_CHAINS, 2 * len(marks))

    def _compact(self, chains: set[int]) -> None:
        """Replaces `chains` by one mark for each set of histories that share a stretch of them."""
        holders: dict[int, list[tuple[_Mark, History]]] = defaultdict(list)
        for history in list(self._histories):
            for chain in chains.intersection(history.marks):
                holders[chain].append((history.marks.pop(chain), history))

        stretches: dict[frozenset[History], list[tuple[Counts, list[_Entry]]]] = defaultdict(list)
        for held in holders.values():
            held.sort(key=lambda pair: pair[0][0])
            start, before = 0, _NOTHING
            for i, ((time, totals, log), _) in enumerate(held):
                if time > start:
                    counts = cast(Counts, tuple(a - b for a, b in zip(totals, before, strict=True)))
                    entries = [entry for entry in log if start < entry[0] <= time]
                    stretches[frozenset(history for _, history in held[i:])].append((counts, entries))
                    start, before = time, totals

        for histories, parts in stretches.items():
            log = sorted(entry for _, entries in parts for entry in entries)[-_KEPT_STAGES:]
            time = next(_clock)
            merged = (time, _total(counts for counts, _ in parts), log)
            for history in histories:
                history.marks[time] = merged


def _total(counts: Iterable[Counts]) -> Counts:
    return cast(Counts, tuple(map(sum, zip(_NOTHING, *counts, strict=True))))


def _extend(mark: _Mark | None, counts: Counts, stages: tuple[str, ...]) -> _Mark:
    time = next(_clock)
    entry = (time, stages[-_KEPT_STAGES:])
    if mark is None:
        return time, counts, [entry]
    _, (a, b, c, d, e, f), log = mark
    if len(log) >= 2 * _KEPT_STAGES:
        log = log[-_KEPT_STAGES:]  # A new list, because earlier marks still read the old one.
    log.append(entry)
    return (
        time,
        (a + counts[0], b + counts[1], c + counts[2], d + counts[3], e + counts[4], f + counts[5]),
        log,
    )
