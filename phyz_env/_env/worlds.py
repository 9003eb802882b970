"""The device side of an env: its kernel, its buffers, and the commands that step and reset it."""

import bisect
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode
from numpy.typing import DTypeLike, NDArray

from phyz_env._env import launch, watchdog
from phyz_env._env.download import Download
from phyz_env._gpu import runtime
from phyz_env._gpu.arrays import ShapeLike
from phyz_env._gpu.commands import Clear, Command, Copy, join, join_apart
from phyz_env._gpu.device import Device
from phyz_env._gpu.errors import OutOfMemoryError
from phyz_env._gpu.tensor import Tensor
from phyz_env._observations import Observations, entries, packed
from phyz_env._physics.model import Model
from phyz_env._program.buffers import WORLDS_PER_BLOCK
from phyz_env._program.program import FLAG_FIELDS, Options, Program, build_program
from phyz_env._program.randomisation.draws import STALE
from phyz_env._tasks import TASKS
from phyz_env._tasks.bare import Bare
from phyz_env._tasks.base import Task, switches
from phyz_env.compute._rows import Part
from phyz_env.compute._world_state import WorldState, check_fits

_STEP, _RESET_ALL, _STEP_REQUESTED, _RESET_REQUESTED = range(4)  # as in step.wgsl
_AUTORESET = {AutoresetMode.NEXT_STEP: 0, AutoresetMode.SAME_STEP: 1, AutoresetMode.DISABLED: 2}
_PATIENCE_SECONDS = 2.0
_KEPT_PROGRAMS = 32
_SPARE_BYTES = 1 << 15  # for the settings of dispatches

_Part = tuple[slice, Command, list[Tensor]]  # Some worlds, their work, and what is downloaded after it.

_programs: dict[Any, Program] = {}


def _program(model: Model, task: Task, options: Options) -> Program:
    """A user's task may read anything that has changed since, so it is traced anew. Kernels are cached by text."""
    if type(task) not in (Bare, *TASKS.values()):
        return build_program(model, task, options)
    key = (model.digest, type(task), tuple(switches(task).items()), options)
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
        self.device, self._same_step = device, autoreset == AutoresetMode.SAME_STEP
        self._fixed_settings = (_AUTORESET[autoreset], min(time_limit or 0, 2**32 - 1))
        self._dt, self._frame_skip = model.timestep * frame_skip, frame_skip
        self._substeps = watchdog.substeps_per_dispatch(device, model, frame_skip)
        self._safe_count = launch.whole_groups(watchdog.safe_worlds(model, self._substeps))
        self._apart = runtime.has_watchdog(device) and (count > self._safe_count or self._substeps < frame_skip)
        with _sign_of_life(label):
            self.program = program = _program(model, task, options)
            sizes = {"the results": program.results.rows, "the state": max(program.state.rows, model.nq)}
            check_fits(device, count, sizes, WORLDS_PER_BLOCK)
            self._kernel = runtime.kernel(device, program.source, label="step", trusted=True)
            seen = [program.results[name] for name in program.observations.values()]
            self.final_rows = range(seen[-1].row + seen[-1].width, program.results[FLAG_FIELDS[0]].row)
            self._owned: list[Tensor] = []
            self._per_dispatch = 0
            self._allocate_or_refuse(model, program.action_bounds.shape[1], count)
            self._table.write(program.table)
            finals = self.final_rows if self._same_step else range(0)
            self._others = [self._result_rows(range(seen[0].row)), self._result_rows(finals)]
            self._observations = self.observations()
            self._following = join(device, [])
            self._plan()
            runtime.submit(device, [self._reset_requested])  # Nothing is requested, but some drivers compile only now.
            device.synchronize()

    def reset(self, mask: NDArray[np.bool_] | None) -> Download:
        if mask is not None:
            self.write("requested", mask.astype(np.uint32))
        return self._run([self._part(range(self.count), self._reset_all if mask is None else self._reset_requested)])

    def run_step(self, mask: NDArray[np.bool_] | None = None) -> Download:
        """Submits a step, and asks for the results that the host needs. Worlds outside `mask` keep their old ones."""
        if mask is None:
            return self._run(self._parts)
        self.write("requested", mask.astype(np.uint32))
        return self._run([self._part(range(self.count), self._step_requested)])

    def latest(self) -> Download:
        """The results of the last step or reset, once more."""
        return self._run([self._part(range(self.count), self._following)])

    def follow_with(self, command: Command) -> None:
        """Adds work to every step and reset from now on."""
        self._following = command
        self._plan()

    def pace(self) -> None:
        """Times the steps of a large env, and splits them if this GPU needs it. Call it before the first reset."""
        if not self._apart or self._per_dispatch <= self._safe_count:
            return
        device, most = self.device, self._per_dispatch

        def seconds_for(count: int) -> float:
            worlds = range(min(launch.whole_groups(count), self.count))
            reset, step = self._dispatches(worlds, _RESET_ALL), self._dispatches(worlds, _STEP, self._substeps)
            runtime.submit(device, [reset])
            device.synchronize()
            start = time.perf_counter()
            runtime.submit(device, [step])
            device.synchronize()
            return time.perf_counter() - start

        kept = runtime.permanent(device, self._memory.shape, np.uint32)  # This fits where the first download will.
        runtime.submit(device, [Copy(self._memory, kept)])
        size = watchdog.measured_worlds(seconds_for, self._safe_count, min(most, self.count))
        written = self.state.q, self.state.v, self.state.qdd, self._results
        runtime.submit(device, [Copy(kept, self._memory), *map(Clear, written)])
        kept.release()
        if size < min(most, self.count):
            pieces = -(-self.count // size)
            self._per_dispatch = launch.whole_groups(-(-self.count // pieces))
            self._plan()

    def result(self, name: str, dtype: DTypeLike = np.float32) -> Tensor:
        field = self.program.results[name]
        return runtime.view(self._results, 4 * field.row * self.stride, (self.count, *field.shape), dtype)

    def observations(self, prefix: str = "") -> Observations:
        """A tensor, or a dict of them. With the prefix FINAL, those of the episodes that just ended."""
        return packed((key, self.result(prefix + name)) for key, name in self.program.observations.items())

    def read(self, name: str, dtype: DTypeLike = np.uint32) -> NDArray[Any]:
        """A field of the worlds' memory, with one row for each world."""
        return self._memory_rows(name, dtype).numpy()[:, : self.count].T

    def write(self, name: str, values: NDArray[Any]) -> None:
        tensor = self._memory_rows(name, values.dtype)
        rows = np.zeros(tensor.shape, values.dtype)
        rows[:, : self.count] = values.reshape(self.count, -1).T
        tensor.write(rows)

    def outdate_constants(self) -> None:
        """Has every world work out again what follows from its varied values, before it next uses them."""
        if STALE in self.program.state:
            self.write(STALE, np.ones(self.count, np.uint32))

    def release(self) -> None:
        for tensor in self._owned:
            tensor.release()

    def _run(self, parts: list[_Part]) -> Download:
        readbacks = runtime.submit_reads(self.device, [((work,), read) for _, work, read in parts])
        return Download(self._observations, [(part[0], one) for part, one in zip(parts, readbacks, strict=True)])

    def _part(self, worlds: range, command: Command) -> _Part:
        observations = [
            runtime.view(whole, whole.nbytes // self.count * worlds.start, (len(worlds), *whole.shape[1:]), np.float32)
            for whole in entries(self._observations).values()
        ]
        others = self._others if worlds.stop == self.count else []
        return slice(worlds.start, worlds.stop), command, [*observations, *others]

    def _result_rows(self, rows: range) -> Tensor:
        return runtime.view(self._results, 4 * rows.start * self.stride, len(rows) * self.stride, np.float32)

    def _memory_rows(self, name: str, dtype: DTypeLike) -> Tensor:
        field = self.program.state[name]
        return runtime.view(self._memory, 4 * field.row * self.stride, (field.width, self.stride), dtype)

    def _plan(self) -> None:
        everyone = range(self.count)
        commands = [self._dispatches(everyone, command) for command in (_RESET_ALL, _RESET_REQUESTED)]
        commands += [self._step(everyone, command) for command in (_STEP, _STEP_REQUESTED)]
        self._reset_all, self._reset_requested, self.step, self._step_requested = (
            join(self.device, [command, self._following]) for command in commands
        )
        size = (
            self.count if self._following.steps else launch.worlds_per_download(self.device, self.program, self.count)
        )
        parts = launch.ranges(everyone, size)
        self._parts = [self._part(worlds, self._step(worlds) if parts[1:] else self.step) for worlds in parts]

    def _allocate_or_refuse(self, model: Model, nu: int, count: int) -> None:
        def fails(count: int) -> bool:
            try:
                self._allocate(model, nu, count)
                self._try_room_to_work()
            except OutOfMemoryError:
                runtime.check_usable(self.device)
                return True
            return False

        def too_many(count: int) -> bool:
            self.release()
            return fails(count)

        if fails(count):
            most = bisect.bisect_left(range(1, count), True, key=too_many)
            self.release()
            raise OutOfMemoryError(f"{self.device!r} lacks the memory for {count} worlds: at most {most} worlds fit")

    def _try_room_to_work(self) -> None:
        """So that an env which was built can also be stepped."""
        rows = self.program.results.rows - (0 if self._same_step else len(self.final_rows))
        nbytes = 4 * max(rows, self.program.state.rows) * self.stride + _SPARE_BYTES
        runtime.check_room_to_download(self.device, nbytes)

    def _permanent(self, shape: ShapeLike) -> Tensor:
        self._owned.append(tensor := runtime.permanent(self.device, shape, np.uint32))
        return tensor

    def _allocate(self, model: Model, nu: int, count: int) -> None:
        device, program = self.device, self.program
        self.count, self.stride = count, -(-count // WORLDS_PER_BLOCK) * WORLDS_PER_BLOCK
        state = self.state = WorldState(self.count, model.nq, model.nv, nu, device=device)
        self._owned = [state.ctrl, state.q, state.v, state.qdd]
        self._table = self._permanent(program.table.shape)
        self._memory = self._permanent((program.state.rows, self.stride))
        self._results = self._permanent((program.results.rows, self.stride))
        self._per_dispatch = launch.worlds_per_dispatch(device, program, self.count)
        self._scratch = self._permanent(max(1, program.scratch_words * self._per_dispatch))
        self._buffers = self._table, state.ctrl, state.q, state.v, state.qdd, self._memory, self._results, self._scratch

        memory = {
            name: Part(self._memory_rows(name, np.uint32), field.width, (1, self.stride))
            for name, field in program.state.items()
        }
        state._parts |= memory
        for name, field in program.results.items():
            state._parts[f"latest {name}"] = Part(self.result(name, np.uint32), field.width, (field.width, 1))
        lag = [memory["lag"]] if "lag" in memory else []
        state._cleared_by = {"q": [memory["low"], *lag], "v": lag}

    def _step(self, worlds: range, command: int = _STEP) -> Command:
        runs = launch.ranges(range(self._frame_skip), self._substeps)
        kinds = [(len(run), run.start > 0, run.stop == self._frame_skip) for run in runs]
        commands = {kind: self._dispatches(worlds, command, *kind) for kind in set(kinds)}
        return join(self.device, [commands[kind] for kind in kinds])

    def _dispatches(
        self, worlds: range, command: int, substeps: int = 0, resume: bool = False, finish: bool = True
    ) -> Command:
        dt = int(np.float32(self._dt).view(np.uint32))
        dispatches = []
        for some in launch.ranges(worlds, self._per_dispatch):
            words = [some.start, len(some), self.stride, command, *self._fixed_settings]
            words += [substeps, dt, resume, finish, 0]
            settings = self._permanent(len(words))
            settings.write(np.array(words, np.uint32))
            dispatches.append(self._kernel.bind(settings, *self._buffers, n=len(some), fold=True))
        return (join_apart if self._apart else join)(self.device, dispatches)
