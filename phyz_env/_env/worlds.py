"""The device side of an env: its kernel, its buffers, and the commands that step and reset it."""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode
from numpy.typing import DTypeLike, NDArray

from phyz_env._env.layout import WORLDS_PER_BLOCK
from phyz_env._env.program import (
    FINAL,
    FLAG_FIELDS,
    WORKGROUP_SIZE,
    Options,
    Program,
    action_bounds,
    build_program,
)
from phyz_env._gpu.commands import Command, join
from phyz_env._gpu.device import Device
from phyz_env._gpu.readback import Readback
from phyz_env._gpu.tensor import Tensor
from phyz_env._physics.model import Model
from phyz_env._tasks.base import Task
from phyz_env.compute._rows import Part
from phyz_env.compute._world_state import WorldState, check_fits

_STEP, _RESET_ALL, _RESET_REQUESTED = range(3)  # as in step.wgsl
_AUTORESET = {AutoresetMode.NEXT_STEP: 0, AutoresetMode.SAME_STEP: 1, AutoresetMode.DISABLED: 2}
_PATIENCE_SECONDS = 2.0
_KEPT_PROGRAMS = 32

# A GPU's lanes advance together and wait for the slowest world among them. So until there are this many
# workgroups, which fill a large GPU, the worlds are spread thinly.
_BUSY_WORKGROUPS = 512
_LEAST_LANES = 1

_programs: dict[Any, Program] = {}


def _program(model: Model, task: Task, options: Options) -> Program:
    key = (model.digest, type(task), tuple(task.switches().items()), options)
    program = _programs.pop(key, None) or build_program(model, task, options)
    _programs[key] = program
    for old in list(_programs)[:-_KEPT_PROGRAMS]:
        _programs.pop(old, None)
    return program


@contextmanager
def _sign_of_life(what: str) -> Iterator[None]:
    message = f"phyz-env: compiling the kernel for {what}; the driver keeps it for next time"
    timer = threading.Timer(_PATIENCE_SECONDS, lambda: print(message, file=sys.stderr, flush=True))
    timer.start()
    try:
        yield
    finally:
        timer.cancel()


def lanes_for(device: Device, count: int) -> int:
    if device.info.is_software:
        return WORKGROUP_SIZE
    return min(max(-(-count // _BUSY_WORKGROUPS), _LEAST_LANES), WORKGROUP_SIZE)


class Worlds:
    def __init__(
        self,
        device: Device,
        model: Model,
        task: Task,
        options: Options,
        *,
        label: str,
        count: int,
        frame_skip: int,
        autoreset: AutoresetMode,
        time_limit: int | None,
    ) -> None:
        self.device, self.count = device, count
        self.stride = -(-count // WORLDS_PER_BLOCK) * WORLDS_PER_BLOCK
        self._lanes = lanes_for(device, count)
        self._fixed_settings = (_AUTORESET[autoreset], min(time_limit or 0, 2**32 - 1))
        self._dt = model.timestep * frame_skip
        with _sign_of_life(label):
            self.program = program = _program(model, task, options)
            sizes = {"the results": program.results.rows, "the state": max(program.memory.rows, model.nq)}
            check_fits(device, count, sizes, WORLDS_PER_BLOCK)
            self._kernel = device._kernel(program.source, label="step", trusted=True)
            self._allocate(model, action_bounds(model, options.joint_actuation).shape[1])
            self._reset_all, self._reset_requested = (
                self._dispatch(_RESET_ALL),
                self._dispatch(_RESET_REQUESTED),
            )
            if options.capped:
                parts = {
                    (resume, finish): self._dispatch(_STEP, 1, resume=resume, finish=finish)
                    for resume in (False, True)
                    for finish in (False, True)
                }
                self.step = join(device, [parts[k > 0, k == frame_skip - 1] for k in range(frame_skip)])
            else:
                self.step = self._dispatch(_STEP, frame_skip)
            device._submit([self._reset_requested])  # Nothing is requested, but some drivers compile only now.
            device.synchronize()
        last = FLAG_FIELDS[0] if autoreset == AutoresetMode.SAME_STEP else None
        fields = program.results
        end = fields[last].row if last else min(f.row for name, f in fields.items() if name.startswith(FINAL))
        self._downloaded = [self._results._view(0, end * self.stride, np.uint32)]

    def reset(self, mask: NDArray[np.bool_] | None) -> Readback:
        if mask is not None:
            self.write("requested", mask.astype(np.uint32))
        return self.run(self._reset_all if mask is None else self._reset_requested)

    def run(self, *commands: Command) -> Readback:
        """Submits commands, and asks for the results that the host needs."""
        return self.device._submit_read(commands, self._downloaded)

    def result(self, name: str, dtype: DTypeLike = np.float32) -> Tensor:
        field = self.program.results[name]
        return self._results._view(4 * field.row * self.stride, (self.count, *field.shape), dtype)

    def read(self, name: str, dtype: DTypeLike = np.uint32) -> NDArray[Any]:
        """A field of the worlds' memory, with one row for each world."""
        return self._memory_rows(name, dtype).numpy()[:, : self.count].T

    def write(self, name: str, values: NDArray[Any]) -> None:
        tensor = self._memory_rows(name, values.dtype)
        rows = np.zeros(tensor.shape, values.dtype)
        rows[:, : self.count] = values.reshape(self.count, -1).T
        tensor.write(rows)

    def release(self) -> None:
        for tensor in self._owned:
            tensor.release()

    def _memory_rows(self, name: str, dtype: DTypeLike) -> Tensor:
        field = self.program.memory[name]
        return self._memory._view(4 * field.row * self.stride, (field.width, self.stride), dtype)

    def _allocate(self, model: Model, nu: int) -> None:
        device, program = self.device, self.program
        state = self.state = WorldState(self.count, model.nq, model.nv, nu, device=device)
        self._table = device._permanent(program.table.shape, np.uint32)
        self._table.write(program.table)
        self._memory = device._permanent((program.memory.rows, self.stride), np.uint32)
        self._results = device._permanent((program.results.rows, self.stride), np.uint32)
        self._owned = [state.q, state.v, state.ctrl, state.qdd, self._table, self._memory, self._results]

        memory = {
            name: Part(self._memory_rows(name, np.uint32), field.width, (1, self.stride))
            for name, field in program.memory.items()
        }
        state._parts |= memory
        for name, field in program.results.items():
            state._parts[f"latest {name}"] = Part(self.result(name, np.uint32), field.width, (field.width, 1))
        lag = [memory["lag"]] if "lag" in memory else []
        state._cleared_by = {"q": [memory["low"], *lag], "v": lag}

    def _dispatch(self, command: int, substeps: int = 0, *, resume: bool = False, finish: bool = True) -> Command:
        dt = int(np.float32(self._dt).view(np.uint32))
        words = [
            self.count,
            self.stride,
            self._lanes,
            command,
            *self._fixed_settings,
            substeps,
            dt,
            resume,
            finish,
            0,
        ]
        settings = self.device._permanent(len(words), np.uint32)
        settings.write(np.array(words, np.uint32))
        self._owned.append(settings)
        state = self.state
        buffers = (self._table, state.ctrl, state.q, state.v, state.qdd, self._memory, self._results)
        return self._kernel._bind(settings, *buffers, workgroups=-(-self.count // self._lanes), fold=True)
