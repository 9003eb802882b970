"""Commands: work that is checked once and can then be submitted any number of times.

A command keeps its tensors' storage from the garbage collector. Submitting it after one of them was released
raises ReleasedError.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from wgpu.classes import GPUTexture

from phyz_env._gpu.arrays import padded
from phyz_env._gpu.errors import DeviceMismatchError
from phyz_env._gpu.queue import BREAK, Move, Step, submissions

if TYPE_CHECKING:
    from phyz_env._gpu.device import Device
    from phyz_env._gpu.tensor import Storage, Tensor


class Command:
    """Steps for the queue, with what a submit must check and what it adds to receipts."""

    def __init__(
        self,
        device: Device,
        steps: Iterable[Step],
        reads: Iterable[Storage],
        writes: Iterable[Storage],
        stages: Iterable[str],
        on_device: int,
        dispatches: int = 0,
        textures: Iterable[GPUTexture] = (),
    ) -> None:
        self.device = device
        self.steps = tuple(steps)
        self.stages = tuple(stages)
        self.on_device = on_device
        self.dispatches = dispatches
        self.submits = len(submissions(self.steps))
        self.textures = tuple(textures)
        self.inputs = tuple(dict.fromkeys(reads))  # Read before any step has written them.
        self.writes = tuple(dict.fromkeys(writes))
        self.storages = tuple(dict.fromkeys(self.writes + self.inputs))
        self.sources = [storage.history for storage in self.storages[len(self.writes) :]]
        self.targets = [storage.history for storage in self.writes]


class Dispatch(Command):
    """A kernel with its bindings and its grid. `EntryPoint.bind` makes one."""


class Copy(Command):
    """Copies the bytes of one tensor to another of the same size, whatever their shapes and dtypes."""

    def __init__(self, source: Tensor, target: Tensor) -> None:
        device = target.device
        device._check_tensor(source, "source")
        device._check_tensor(target, "target")
        if source.nbytes != target.nbytes:
            raise ValueError(f"source must have the {target.nbytes} bytes of target, got {source.nbytes}")
        route = [source, target]
        if source._storage is target._storage:  # wgpu cannot copy within one buffer.
            route.insert(1, device._scratch(source.shape, source.dtype))
        steps = [move(a, b) for a, b in itertools.pairwise(route)] if source.nbytes else []
        writes = [tensor._storage for tensor in reversed(route[1:])]
        super().__init__(device, steps, [source._storage], writes, ["copy"] * bool(steps), source.nbytes)


class Clear(Command):
    """Fills a tensor with zeros."""

    def __init__(self, target: Tensor) -> None:
        target.device._check_tensor(target, "target")
        size = padded(target.nbytes)
        steps = [Move(None, 0, target._storage.block.buffer, target._offset, size)] if size else []
        super().__init__(target.device, steps, [], [target._storage], ["clear"] * len(steps), target.nbytes)


def move(source: Tensor, target: Tensor) -> Move:
    buffers = source._storage.block.buffer, target._storage.block.buffer
    return Move(buffers[0], source._offset, buffers[1], target._offset, padded(source.nbytes))


def join(device: Device, commands: Sequence[Command]) -> Command:
    """One command that runs `commands` in order. Joining ahead saves work on every later submit."""
    inputs: dict[Storage, None] = {}
    written: dict[Storage, None] = {}
    for command in dict.fromkeys(commands):
        check_device(device, command)
        for storage in command.inputs:
            if storage not in written:
                inputs[storage] = None
        written.update(dict.fromkeys(command.writes))
    return Command(
        device,
        [step for command in commands for step in command.steps],
        inputs,
        written,
        [stage for command in commands for stage in command.stages],
        sum(command.on_device for command in commands),
        sum(command.dispatches for command in commands),
        [texture for command in commands for texture in command.textures],
    )


def join_apart(device: Device, commands: Sequence[Command]) -> Command:
    """As `join`, but each command starts a submission of its own."""
    gap = Command(device, [BREAK], (), (), (), 0)
    return join(device, [each for command in commands for each in (gap, command)])


def check_device(device: Device, command: Command) -> None:
    if command.device is not device:
        raise DeviceMismatchError(f"a command of {command.device!r} was submitted to {device!r}")
