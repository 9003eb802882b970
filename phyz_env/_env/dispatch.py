"""Binds a step's kernels to an env's buffers, and records their dispatches. No other Python knows their bindings."""

from collections.abc import Callable
from functools import cache, partial
from itertools import product
from typing import NamedTuple

import numpy as np
from gymnasium.vector import AutoresetMode
from numpy.typing import NDArray

from phyz_env._env import sizing
from phyz_env._env.buffers import WorldBuffers
from phyz_env._env.config import EnvConfig
from phyz_env._gpu import runtime
from phyz_env._gpu.commands import Command, join, join_apart
from phyz_env._gpu.device import Device
from phyz_env._gpu.kernel import EntryPoint
from phyz_env._gpu.tensor import Tensor
from phyz_env._program.constants import table_starts
from phyz_env._program.program import Program

# As in episode.wgsl.
_STEP, _RESET, _ONLY_REQUESTED, _ONLY_OBSERVE, _MAY_WAIT, _ONLY_WAITING = 0, 1, 2, 4, 8, 16
_AUTORESET = {AutoresetMode.NEXT_STEP: 0, AutoresetMode.SAME_STEP: 1, AutoresetMode.DISABLED: 2}
_STEP_KERNEL, _TEAM_KERNEL = range(2)


class _Part(NamedTuple):
    """What one dispatch does of a step. The fields are those of settings.wgsl."""

    substeps: int = 0
    resume: int = 0
    finish: bool = True
    phase: int = 0


def compile_kernels(device: Device, program: Program) -> list[EntryPoint]:
    """The step's kernel; or the task's and the team's."""
    sources = {"step": program.source} | ({"team": program.team.source} if program.team else {})
    return [runtime.kernel(device, source, label=label, trusted=True) for label, source in sources.items()]


class Dispatcher:
    """Records commands for a range of worlds. With `requested`, they skip the worlds whose field of that name is 0.

    Attributes:
        worlds_per_dispatch: It may be lowered, for the commands that are recorded afterwards.
        safe_worlds: How many worlds can share a submission on any GPU without alarming its watchdog.
        separate_submits: Whether each dispatch is submitted by itself, for the watchdog's sake.
    """

    def __init__(
        self,
        owned: runtime.Allocations,
        program: Program,
        kernels: list[EntryPoint],
        buffers: WorldBuffers,
        config: EnvConfig,
        scratch_bytes: int | None = None,
    ) -> None:
        device, shared = buffers.device, buffers.world_state
        self._owned, self._kernels, self._config, self._stride = owned, kernels, config, buffers.stride
        self._device, self._program = device, program
        self._substeps = sizing.substeps_per_dispatch(device, config.model, config.frame_skip)
        settle = range(program.settle_steps)
        self._settling = sizing.ranges(settle, sizing.substeps_per_dispatch(device, config.model, len(settle) or 1))
        longest = max([self._substeps, *map(len, self._settling)])
        self.worlds_per_dispatch = sizing.worlds_per_dispatch(device, program, buffers.count, scratch_bytes)
        self.safe_worlds = sizing.whole_groups(sizing.safe_worlds(device, config.model, longest))
        repeats, whole = config.options.action_repeat, config.physics_steps
        long = buffers.count * repeats > self.safe_worlds or len(self._settling) > 1
        long |= sizing.substeps_per_dispatch(device, config.model, whole) < whole
        self.separate_submits = long and runtime.has_watchdog(device)
        words = [program.table, *(table.ravel().view(np.uint32) for table in buffers.tables.values())]
        table = self._table = owned.upload(np.concatenate(words))
        scratch = owned.zeros(max(1, program.scratch_words * self.worlds_per_dispatch))
        self._bindings: list[tuple[Tensor, ...]] = [
            (table, buffers.actions, shared.q, shared.v, shared.qdd, buffers.state, buffers.results, scratch)
        ]
        if team := program.team:
            table = owned.upload(team.table)
            dtype = np.uint32 if team.shape.wide else np.float32  # Tensors hold float64 as raw words.
            far = (owned.zeros(max(8, words * self.worlds_per_dispatch), dtype) for words in team.far_words)
            self._bindings.append((table, table, buffers.state, scratch, *far))

    def write_table(self, name: str, values: NDArray[np.float32]) -> None:
        start = len(self._program.table) + table_starts(self._program.task_tables)[name]
        runtime.view(self._table, 4 * start, values.shape, np.float32, alignment=4).write(values)

    def reset(self, worlds: range, *, requested: bool = False) -> Command:
        return self._record(worlds, _RESET | _ONLY_REQUESTED * requested, 0)

    def observe(self, worlds: range, *, requested: bool = False) -> Command:
        """Makes the observations of the present state, and changes nothing else."""
        return self._record(worlds, _RESET | _ONLY_OBSERVE | _ONLY_REQUESTED * requested, 0)

    def step(self, worlds: range, *, requested: bool = False, may_wait: bool = False) -> Command:
        """One env step. Its substeps are split among several dispatches if one would run for too long.

        A world that runs out of room for contacts diverges, unless it `may_wait` for `step_waiting`.
        """
        command = _STEP | _ONLY_REQUESTED * requested | _MAY_WAIT * may_wait
        return self._record(worlds, command, self._config.frame_skip, self._config.options.action_repeat)

    def step_waiting(self, worlds: range) -> Command:
        return self._record(worlds, _STEP | _ONLY_WAITING, self._config.frame_skip, self._config.options.action_repeat)

    def longest_submission(self, worlds: range) -> Command:
        """As much work as one submission of a step holds, for timing."""
        if self._settling and len(self._settling[0]) > self._substeps:
            return self.reset(worlds)
        return self._record(worlds, _STEP, self._substeps)

    def _record(self, worlds: range, command: int, substeps: int, repeats: int = 1) -> Command:
        """The scratch buffers serve one range of worlds at a time, so each range takes its whole step in turn."""
        runs = sizing.ranges(range(substeps), self._substeps) or [range(0)]
        parts = [_Part(len(run), run.start, run.stop == substeps) for run in runs]
        commands = []
        for some, repeat in product(sizing.ranges(worlds, self.worlds_per_dispatch), range(repeats)):
            dispatch = cache(partial(self._dispatch, some, command, repeat))
            if self._program.team:
                commands += self._with_teams(dispatch, parts, command)
            else:
                commands += [dispatch(_STEP_KERNEL, part) for part in parts]
        return (join_apart if self.separate_submits else join)(self._device, commands)

    def _with_teams(self, dispatch: Callable[[int, _Part], Command], parts: list[_Part], command: int) -> list[Command]:
        """The task's kernel goes before and after the team's. A same-step reset takes another round."""

        def stepped(part: _Part) -> Command:
            if not self._program.has_substep:
                return dispatch(_TEAM_KERNEL, part)
            commands = []
            for k in range(part.resume, part.resume + part.substeps):
                commands += [dispatch(_STEP_KERNEL, _Part(resume=k))] if k else []
                commands.append(dispatch(_TEAM_KERNEL, _Part(1, k, k + 1 == self._config.frame_skip)))
            return join(self._device, commands)

        runs = [] if command & _ONLY_OBSERVE else self._settling
        settling = [dispatch(_TEAM_KERNEL, _Part(len(run), phase=1)) for run in runs]
        forces = [*settling, dispatch(_TEAM_KERNEL, _Part())] if self._program.reset_needs_forces else []
        if command & _RESET:
            rounds = [forces]
        else:
            first = settling if self._config.autoreset == AutoresetMode.NEXT_STEP else []
            rounds = [[*first, *map(stepped, parts)], *([forces] if self._config.same_step else [])]
        groups = [[dispatch(_STEP_KERNEL, _Part())]]
        for phase, physics in enumerate(rounds, 1):
            groups[-1] += physics[:1]
            groups += [[command] for command in physics[1:]]
            groups[-1].append(dispatch(_STEP_KERNEL, _Part(phase=phase)))
        return [join(self._device, group) for group in groups]

    def _dispatch(self, worlds: range, command: int, repeat: int, kernel: int, part: _Part) -> Command:
        config, program = self._config, self._program
        words = [worlds.start, len(worlds), self._stride, command]  # The struct `Settings`.
        words += [_AUTORESET[config.autoreset], min(config.time_limit or 0, 2**32 - 1)]
        words += [part.substeps, int(np.float32(config.task_dt).view(np.uint32)), part.resume, part.finish, 0]
        words += [repeat, part.phase, program.scratch_words, program.contacts_at]
        settings = self._owned.upload(np.array(words, np.uint32))
        bind = partial(self._kernels[kernel].bind, settings, *self._bindings[kernel], fold=True)
        return bind(workgroups=len(worlds)) if kernel == _TEAM_KERNEL else bind(n=len(worlds))
