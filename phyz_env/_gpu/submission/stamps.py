"""Proves that submitted work has run.

wgpu takes a Metal command buffer that the watchdog has killed for a finished one, and each compute pass is a command
buffer of its own. So the last dispatch of every pass adds 1 to a count on the GPU, and every download brings that count
along. It falls short of the host's for good once any pass was lost.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

from wgpu.classes import GPUBuffer, GPUDevice

from phyz_env._assets import shader
from phyz_env._gpu.errors import DeviceLostError
from phyz_env._gpu.pool import TENSOR
from phyz_env._gpu.queue import BREAK, Launch, Move, Queue, Step, submissions

STAMP_BYTES = 4


class Stamp(NamedTuple):
    """Ends a submission by copying the count to the start of a staging buffer."""

    target: GPUBuffer


class Stamps:
    """The caller holds the device's lock."""

    def __init__(self, device: GPUDevice, queue: Queue) -> None:
        self._device, self._queue = device, queue
        self._count = 0
        self._unsure: tuple[int, int] | None = None  # The queue's `submitted` before a submit, and the count after it.

    def submit(self, steps: Sequence[Step | Stamp]) -> dict[GPUBuffer, int]:
        """Gives the count that the target of each `Stamp` must receive."""
        if self._unsure and self._unsure[0] != self._queue.submitted:  # Ctrl-C came just after that submit.
            self._count = self._unsure[1]
        counter, tick = self._counter
        count, expected = self._count, {}
        stamped: list[Step] = []
        for run in submissions(steps):
            before, in_pass = count, False
            for step in (*run, BREAK):
                kind = type(step)
                # A submission of copies alone is counted too, so that no two stamps are equal.
                if kind is not Launch and (in_pass or (kind is not Move and count == before)):
                    stamped.append(tick)
                    count += 1
                in_pass = kind is Launch
                if type(step) is Stamp:
                    expected[step.target] = count % 2**32
                    stamped.append(Move(counter, 0, step.target, 0, STAMP_BYTES))
                else:
                    stamped.append(step)
        self._unsure = self._queue.submitted, count
        self._queue.submit(stamped[:-1])
        self._count, self._unsure = count, None
        return expected

    def check_device(self) -> None:
        """Raises wgpu's error if the device is lost. Reading a mapped buffer would then abort the process."""
        self._queue.write_nothing(self._counter[0])

    @cached_property
    def _counter(self) -> tuple[GPUBuffer, Launch]:
        device = self._device
        counter = device.create_buffer(size=STAMP_BYTES, usage=TENSOR)
        module = device.create_shader_module(label="stamp", code=shader("compute/stamp"))
        pipeline = device.create_compute_pipeline(layout="auto", compute={"module": module, "entry_point": "main"})
        entries = [{"binding": 0, "resource": {"buffer": counter}}]
        group = device.create_bind_group(layout=pipeline.get_bind_group_layout(0), entries=entries)
        return counter, Launch(pipeline, group, (1, 1, 1))


def check_stamp(memory: memoryview, expected: int) -> None:
    if int.from_bytes(memory[:STAMP_BYTES], "little") != expected:
        raise DeviceLostError(
            "the GPU dropped work that was submitted to it, as its watchdog does with a submission that runs too long"
        )
