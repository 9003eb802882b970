"""Builds an env's kernel and buffers, and submits its steps and resets."""

import bisect
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from phyz_env._env import sizing
from phyz_env._env.buffers import WorldBuffers
from phyz_env._env.config import EnvConfig
from phyz_env._env.dispatch import Dispatcher, compile_kernels
from phyz_env._env.engines import options_for
from phyz_env._env.results import Download, Mask
from phyz_env._env.roomy import MOST_CONTACTS, RoomyKernel
from phyz_env._gpu import runtime
from phyz_env._gpu.commands import Clear, Command, Copy, join
from phyz_env._gpu.device import Device
from phyz_env._gpu.errors import OutOfMemoryError
from phyz_env._gpu.kernel import EntryPoint
from phyz_env._gpu.tensor import Tensor
from phyz_env._load.unsupported import UnsupportedModelError
from phyz_env._observations import entries
from phyz_env._physics.precision import LeastFriction
from phyz_env._program.buffers import WORLDS_PER_BLOCK
from phyz_env._program.program import Options, Program, build_program
from phyz_env._tasks import TASKS
from phyz_env._tasks.bare import Bare
from phyz_env._tasks.base import switches
from phyz_env.compute._world_state import check_fits

_NOTICE_SECONDS = 2.0
_KEPT_PROGRAMS = 32
_SPARE_BYTES = 1 << 15  # for the settings of dispatches

_Part = tuple[slice, Command, list[Tensor]]  # Some worlds, their work, and what is downloaded after it.

_programs: dict[Any, Program] = {}


class Stepper:
    """Records each command once. `step`, `reset` and `latest` submit theirs and do not wait for the download.

    Attributes:
        step_command: A step of all worlds, for callers that submit it with other work.
        steps_per_submission: How many of those may share a submission.
        observe_all, observe_requested: Make the observations of the present state.
        following: What `follow_with` was given.
    """

    _dispatcher: Dispatcher
    _roomy: RoomyKernel | None

    def __init__(self, config: EnvConfig, device: Device) -> None:
        self.device, self._config, self._all = device, config, range(config.count)
        self._owned, self._of_dispatcher = runtime.Allocations(device), runtime.Allocations(device)
        self._of_roomy, self._roomy = runtime.Allocations(device), None
        self._least_friction = config.validity.least_friction
        self._options = options_for(config, device, self._least_friction)
        with _notice_if_slow(config.name, self.device):
            program = _program(config, self._options)
            if not program.team and sizing.needs_split_settling(device, config.model, program.settle_steps):
                self._config = config = replace(config, keywords=config.keywords | {"layout": "team"})
                self._options = options_for(config, device, self._least_friction)
                program = _program(config, self._options)
            self.program = program
            substeps = config.physics_steps + program.settle_steps
            self.steps_per_submission = sizing.steps_per_submission(device, config.model, substeps, config.count)
            sizes = {"the results": program.results.rows, "the state": max(program.state.rows, config.model.nq)}
            check_fits(device, config.count, sizes, WORLDS_PER_BLOCK)
            self._allocate_or_refuse(compile_kernels(device, program))
            self._observations = self.buffers.observations()
            small = range(program.results[next(iter(program.observations.values()))].row)
            finals = self.buffers.final_rows if config.same_step else range(0)
            self._other_results = [self.buffers.result_rows(rows) for rows in (small, finals)]
            self.follow_with(join(device, []))
            runtime.submit(device, [self._step_requested])  # Nothing is requested, but some drivers compile only now.
            device.synchronize()

    def step(self, actions: NDArray[np.float32], mask: Mask | None) -> Download:
        """Worlds outside `mask` keep their state, their actions and their results."""
        if mask is None:
            self.buffers.actions.write(actions)
            return self._submit(self._parts)
        self.buffers.world_state.upload(ctrl=actions[mask], worlds=mask)
        return self._submit_requested(self._step_requested, mask)

    def step_waiting(self, waiting: Mask) -> Download:
        """Finishes a step in which some worlds ran out of room for contacts. If no more is to be had, they diverge."""
        config = self._config
        try:
            if self._roomy is None:
                with _notice_if_slow(f"{config.name} with more room for contacts", self.device):
                    trace = partial(_program, config)
                    self._roomy = RoomyKernel(self._of_roomy, self.buffers, config, self._least_friction, trace)
            commands = self._roomy.commands(waiting)
        except (OutOfMemoryError, UnsupportedModelError):
            self._forget_roomy()
            commands = [self._step_waiting]
        for command in commands:
            runtime.submit(self.device, [command])
        return self._submit([self._part(self._all, self.following)])

    def step_resident(self, actions: Tensor) -> None:
        """A step with no upload and no download."""
        command = self.step_command if actions is self.buffers.actions else self._steps_from.get(actions)
        if command is None:
            command = join(self.device, [Copy(actions, self.buffers.actions), self.step_command])
            self._steps_from[actions] = command
        runtime.submit(self.device, [command])

    def reset(self, mask: Mask | None) -> Download:
        if mask is None:
            return self._submit([self._part(self._all, self._reset_all)])
        return self._submit_requested(self._reset_requested, mask)

    def latest(self) -> Download:
        """Downloads the results of the last step or reset again."""
        return self._submit([self._part(self._all, join(self.device, []))])

    def follow_with(self, command: Command) -> None:
        """Adds work, such as drawing frames, to the end of every later step and reset."""
        self.following = command
        self._record()

    def set_table(self, name: str, values: NDArray[np.float32]) -> None:
        self._dispatcher.write_table(name, values)
        if self._roomy:
            self._roomy.write_table(name, values)
        self.buffers.tables[name] = values

    def admit(self, friction: LeastFriction) -> None:
        """Changes to a more precise kernel if so low a friction needs one. The worlds stay as they are."""
        before, config = self._least_friction, self._config
        least = {name: np.minimum(values, friction.get(name, values)) for name, values in before.items()}
        if all(np.array_equal(least[name], before[name]) for name in least):
            return
        if (options := options_for(config, self.device, least)) != self._options:
            with _notice_if_slow(config.name, self.device):
                self._change_program(_program(config, options))
        self._least_friction, self._options = least, options
        self._forget_roomy()

    def grow_room(self) -> None:
        """Doubles the room for contacts, unless `max_contacts` has set it or no more is to be had."""
        config, room = self._config, min(2 * self.program.max_contacts, MOST_CONTACTS)
        if config.options.max_contacts is not None or room <= max(config.options.least_room, self.program.max_contacts):
            return
        options = replace(self._options, least_room=room)
        with suppress(OutOfMemoryError), _notice_if_slow(f"{config.name} with room for {room} contacts", self.device):
            self._change_program(_program(config, options))
            self._options = options
            runtime.submit(self.device, [Clear(self.buffers.alarms)])  # They told of the old room.
        self._config = replace(config, options=replace(config.options, least_room=room))

    def fit_to_watchdog(self) -> None:
        """Times the step of a large env, and splits it further if this GPU is slow. Call it before the first reset."""
        dispatcher, buffers, count = self._dispatcher, self.buffers, self._config.count
        if not dispatcher.separate_submits or dispatcher.worlds_per_dispatch <= dispatcher.safe_worlds:
            return
        most = min(dispatcher.worlds_per_dispatch, count)
        kept = runtime.permanent(self.device, buffers.state.shape, np.uint32)  # `_allocate` checked that this fits.
        runtime.submit(self.device, [Copy(buffers.state, kept)])
        size = sizing.measured_worlds(
            self._seconds_for, dispatcher.safe_worlds, most, runtime.watchdog_haste(self.device)
        )
        written = buffers.world_state.q, buffers.world_state.v, buffers.world_state.qdd, buffers.results
        runtime.submit(self.device, [Copy(kept, buffers.state), *map(Clear, written)])
        kept.release()
        if size < most:
            pieces = -(-count // size)
            dispatcher.worlds_per_dispatch = sizing.whole_groups(-(-count // pieces))
            self._record()

    def release(self) -> None:
        self._owned.release()
        self._of_dispatcher.release()
        self._forget_roomy()

    def _forget_roomy(self) -> None:
        self._roomy = None
        self._of_roomy.release()

    def _change_program(self, program: Program) -> None:
        self.buffers.check_same_fields(program, "the env needs another kernel")
        owned, old = runtime.Allocations(self.device), self._dispatcher
        try:
            dispatcher = Dispatcher(owned, program, compile_kernels(self.device, program), self.buffers, self._config)
        except BaseException:
            owned.release()
            raise
        if old.separate_submits:
            dispatcher.worlds_per_dispatch = min(dispatcher.worlds_per_dispatch, old.worlds_per_dispatch)
        self.device.synchronize()
        self._of_dispatcher.release()
        self._dispatcher, self._of_dispatcher = dispatcher, owned
        self.program = self.buffers.program = program
        self._record()

    def _record(self) -> None:
        def followed(command: Command) -> Command:
            return join(self.device, [command, self.following])

        dispatcher, count = self._dispatcher, self._config.count
        self._reset_all = followed(dispatcher.reset(self._all))
        self._reset_requested = followed(dispatcher.reset(self._all, requested=True))
        self.observe_all = dispatcher.observe(self._all)
        self.observe_requested = dispatcher.observe(self._all, requested=True)
        self.step_command = followed(dispatcher.step(self._all))
        self._step_requested: Command = followed(dispatcher.step(self._all, requested=True, may_wait=True))
        self._steps_from = WeakKeyDictionary[Tensor, Command]()  # Each copies that tensor's actions, and steps.
        self._step_waiting = dispatcher.step_waiting(self._all)
        size = count if self.following.steps else sizing.worlds_per_download(self.device, self.program, count)
        parts = sizing.ranges(self._all, size)
        self._parts = [self._part(some, followed(dispatcher.step(some, may_wait=True))) for some in parts]

    def _part(self, worlds: range, command: Command) -> _Part:
        count = self._config.count
        observations = [
            runtime.view(whole, whole.nbytes // count * worlds.start, (len(worlds), *whole.shape[1:]), np.float32)
            for whole in entries(self._observations).values()
        ]
        others = self._other_results if worlds.stop == count else []
        return slice(worlds.start, worlds.stop), command, [*observations, *others]

    def _submit(self, parts: list[_Part]) -> Download:
        readbacks = runtime.submit_reads(self.device, [((work,), read) for _, work, read in parts])
        return Download(self._observations, [(part[0], one) for part, one in zip(parts, readbacks, strict=True)])

    def _submit_requested(self, command: Command, mask: Mask) -> Download:
        self.buffers.write("requested", mask.astype(np.uint32))
        return self._submit([self._part(self._all, command)])

    def _seconds_for(self, count: int) -> float:
        worlds = self._all[: sizing.whole_groups(count)]
        reset, step = self._dispatcher.reset(worlds), self._dispatcher.longest_submission(worlds)
        runtime.submit(self.device, [reset])
        self.device.synchronize()
        start = time.perf_counter()
        runtime.submit(self.device, [step])
        self.device.synchronize()
        return time.perf_counter() - start

    def _allocate_or_refuse(self, kernels: list[EntryPoint]) -> None:
        """If memory is short, the error names the most worlds that fit."""

        def too_many(count: int) -> bool:
            self.release()
            try:
                self._allocate(kernels, count)
            except OutOfMemoryError:
                runtime.check_usable(self.device)
                return True
            return False

        if too_many(count := self._config.count):
            most = bisect.bisect_left(range(1, count), True, key=too_many)
            self.release()
            raise OutOfMemoryError(f"{self.device!r} lacks the memory for {count} worlds: at most {most} worlds fit")

    def _allocate(self, kernels: list[EntryPoint], count: int) -> None:
        """Also checks that there is room for a download, so that an env that was built can be stepped."""
        config, program = self._config, self.program
        self.buffers = buffers = WorldBuffers(self._owned, program, config.model, count)
        self._dispatcher = Dispatcher(self._of_dispatcher, program, kernels, buffers, config)
        rows = program.results.rows - (0 if config.same_step else len(buffers.final_rows))
        runtime.check_room_to_download(self.device, 4 * max(rows, program.state.rows) * buffers.stride + _SPARE_BYTES)


def _program(config: EnvConfig, options: Options) -> Program:
    """Built-in tasks are cached. A user's task may read a global that has changed, so it is traced for each env."""
    model, task = config.model, config.task
    if type(task) not in (Bare, *TASKS.values()):
        return build_program(model, task, options, config.task_dt)
    key = (model.digest, type(task), tuple(switches(task).items()), options)
    program = _programs.pop(key, None) or build_program(model, task, options)
    _programs[key] = program
    for old in list(_programs)[:-_KEPT_PROGRAMS]:
        _programs.pop(old, None)
    return program


@contextmanager
def _notice_if_slow(what: str, device: Device) -> Iterator[None]:
    message = f"phyz-env: compiling the kernel for {what}; "
    if device.info.backend == "D3D12":  # Its compiler FXC runs before the driver, and has no cache.
        message += "Direct3D 12 does so slowly and in every process, so use Vulkan if the GPU has a driver for it"
    else:
        message += "the driver keeps it for next time"
    timer = threading.Timer(_NOTICE_SECONDS, lambda: print(message, file=sys.stderr, flush=True))
    timer.start()
    try:
        yield
    finally:
        timer.cancel()
