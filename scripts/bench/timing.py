"""The timing loops that the benchmarks share."""

import os
import time
from collections.abc import Callable

Work = Callable[[], object]

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
BATCHES = 64  # of random actions, drawn beforehand and used in turn
_WARM_STEPS = 100  # Enough for the worlds to leave their starts, and for short episodes to fall out of phase.
_LEAST_SECONDS, _MOST_SECONDS = 0.25, 3.0


def seconds_of(work: Work) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def repeat_for(work: Work, seconds: float) -> float:
    """Calls `work` at least once and until the time is up. Gives the calls per second."""
    calls, start = 0, time.perf_counter()
    while not calls or time.perf_counter() - start < seconds:
        work()
        calls += 1
    return calls / (time.perf_counter() - start)


def calls_per_second(work: Work, seconds: float) -> float:
    """Warms up for `seconds`, and then times for as long again."""
    repeat_for(work, seconds)
    return repeat_for(work, seconds)


def seconds_per_step(step: Callable[[int], object], wait: Work = lambda: None, warm_steps: int = _WARM_STEPS) -> float:
    """The mean time of `step(batch)` over every batch, or over as many as fit in a few seconds."""
    done = 0

    def run(steps: int, least: float) -> float:
        nonlocal done
        first, start, burst = done, time.perf_counter(), 1
        while True:
            for _ in range(burst):
                step(done % BATCHES)
                done += 1
            wait()
            elapsed, count = time.perf_counter() - start, done - first
            if elapsed >= _MOST_SECONDS or (count >= steps and elapsed >= least):
                return elapsed / count
            burst = min(count, BATCHES)

    run(warm_steps, 0.0)
    return run(BATCHES, _LEAST_SECONDS)
