"""Times work beside its peers, and prints a line for each measurement."""

import importlib
import statistics
import time
from collections.abc import Callable, Iterable, Mapping
from functools import cache
from typing import Any

from phyz_env.compute import Device

from ..report import duration
from ..timing import Work, repeat_for, seconds_of

# A peer is given as a function that prepares its work, so that a missing library fails only that peer.
Peer = Callable[[], Work]

_RUNS = 20
_QUICK_RUNS = 3
_MAX_RUNS = 2000
_MAX_SECONDS = 1.0  # Work too slow for its runs to fit gets fewer, and a line that says so.
_MIN_SECONDS = 0.03  # Of warming up, and again of timing, so that clocks settle.


class Bench:
    """The measurements of one part. `quick` takes 3 runs of each in place of at least 20."""

    def __init__(self, device: Device, quick: bool) -> None:
        self.device = device
        self.quick = quick

    def time(self, work: Work) -> float:
        """The median seconds of warm calls of `work`, which must wait for what it starts."""
        runs, least = (_QUICK_RUNS, 0.0) if self.quick else (_RUNS, _MIN_SECONDS)
        work()
        if least:
            repeat_for(work, least)
        times: list[float] = []
        end = time.perf_counter() + least
        while len(times) < runs or (time.perf_counter() < end and len(times) < _MAX_RUNS):
            times.append(seconds_of(work))
            if _QUICK_RUNS <= len(times) < runs and sum(times) > _MAX_SECONDS:
                print(f"(below, {duration(statistics.median(times))} is a median of only {len(times)} runs)")
                break
        return statistics.median(times)

    def synchronised(self, work: Work) -> Work:
        """`work`, followed by a wait for the device."""

        def both() -> None:
            work()
            self.device.synchronize()

        return both

    def row(
        self,
        name: str,
        work: Work | float,
        peers: Mapping[str, Peer | float] | None = None,
        *,
        under: float | None = None,
        beats: Mapping[str, float] | None = None,
        rate: tuple[float, str] | None = None,
    ) -> float:
        """Times `work` and its peers, prints a line and gives our seconds. Numbers are times already taken.

        Args:
            under: A target for our seconds.
            beats: Targets for the ratio of a peer's time to ours, by the peer's name.
            rate: The amount that one call does and its unit, such as (2.1, "GB"), to print per second.
        """
        ours = work if isinstance(work, float) else self.time(work)
        cells = [f"{rate[0] / ours:,.4g} {rate[1]}/s"] if rate else []
        if under is not None:
            cells.append(f"[target < {duration(under)}: {_verdict(ours < under)}]")
        for label, peer in (peers or {}).items():
            try:
                theirs = peer if isinstance(peer, float) else self.time(peer())
            except Exception as error:
                cells.append(f"{label} n/a ({str(error).partition(chr(10))[0][:40] or type(error).__name__})")
                continue
            cell = f"{label} {duration(theirs)} {theirs / ours:.3g}x"
            if beats and label in beats:
                cell += f" [target {beats[label]:.2g}x: {_verdict(theirs / ours >= beats[label])}]"
            cells.append(cell)
        print(f"{name:<46}{duration(ours):>9}  {' | '.join(cells)}".rstrip(), flush=True)
        return ours

    def crossover(
        self, name: str, unit: str, sizes: Iterable[int], prepare: Callable[[int], tuple[Work, Work]]
    ) -> None:
        """Prints the first of the rising `sizes` at which we beat numpy. `prepare` gives ours and numpy's."""
        lost = None
        for size in sizes:
            ours, numpy = prepare(size)
            if self.time(ours) < self.time(numpy):
                verdict = f"we win from {size:,} {unit}" + (f", numpy at {lost:,}" if lost else "")
                break
            lost = size
        else:
            verdict = f"numpy wins at every size up to {lost:,} {unit}"
        print(f"{name:<46}{verdict}", flush=True)


@cache
def torch_on(where: str) -> Any:
    """The torch module, without gradients and with true float32 products. Raises if it cannot use `where`."""
    torch = importlib.import_module("torch")
    if where == "cuda" and not torch.cuda.is_available():
        raise RuntimeError("no CUDA")
    torch.set_grad_enabled(False)
    torch.set_float32_matmul_precision("highest")
    return torch


def torch_peers(work: Callable[..., object], *arrays: Any) -> dict[str, Peer]:
    """`work(torch, *tensors)` on the CPU and on CUDA, with the numpy `arrays` already there as tensors."""

    def prepare(where: str) -> Work:
        torch = torch_on(where)
        tensors = [torch.from_numpy(array).to(where) for array in arrays]
        if where == "cuda":
            return lambda: (work(torch, *tensors), torch.cuda.synchronize())
        return lambda: work(torch, *tensors)

    return {"torch CPU": lambda: prepare("cpu"), "torch CUDA": lambda: prepare("cuda")}


def _verdict(met: bool) -> str:
    return "met" if met else "MISSED"
