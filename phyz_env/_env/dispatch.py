"""Binds the step kernel to an env's buffers, and records its dispatches. No other Python knows its bindings."""

import numpy as np
from gymnasium.vector import AutoresetMode

from phyz_env._env import sizing
from phyz_env._env.buffers import WorldBuffers
from phyz_env._env.config import EnvConfig
from phyz_env._gpu import runtime
from phyz_env._gpu.commands import Command, join, join_apart
from phyz_env._gpu.kernel import EntryPoint

# As in step.wgsl.
_STEP, _RESET, _ONLY_REQUESTED = 0, 1, 2
_AUTORESET = {AutoresetMode.NEXT_STEP: 0, AutoresetMode.SAME_STEP: 1, AutoresetMode.DISABLED: 2}


class Dispatcher:
    """Records commands for a range of worlds. With `requested`, they skip the worlds whose field of that name is 0.

    Attributes:
        worlds_per_dispatch: It may be lowered, for the commands that are recorded afterwards.
        safe_worlds: How many worlds can share a submission on any GPU without alarming its watchdog.
        separate_submits: Whether each dispatch is submitted by itself, for the watchdog's sake.
    """

    def __init__(
        self, owned: runtime.Allocations, kernel: EntryPoint, buffers: WorldBuffers, config: EnvConfig
    ) -> None:
        device, program, shared = buffers.device, buffers.program, buffers.world_state
        self._owned, self._kernel, self._config, self._stride = owned, kernel, config, buffers.stride
        self._substeps = sizing.substeps_per_dispatch(device, config.model, config.frame_skip)
        self.worlds_per_dispatch = sizing.worlds_per_dispatch(device, program, buffers.count)
        self.safe_worlds = sizing.whole_groups(sizing.safe_worlds(config.model, self._substeps))
        long = buffers.count > self.safe_worlds or self._substeps < config.frame_skip
        self.separate_submits = long and runtime.has_watchdog(device)
        table = owned.upload(program.table)
        self._scratch = owned.zeros(max(1, program.scratch_words * self.worlds_per_dispatch))
        self._bindings = table, buffers.actions, shared.q, shared.v, shared.qdd, buffers.state, buffers.results

    def reset(self, worlds: range, *, requested: bool = False) -> Command:
        return self._dispatches(worlds, _RESET | _ONLY_REQUESTED * requested)

    def step(self, worlds: range, *, requested: bool = False) -> Command:
        """One env step. Its substeps are split among several dispatches if one would run for too long."""
        total, command = self._config.frame_skip, _STEP | _ONLY_REQUESTED * requested
        runs = [(len(run), run.start > 0, run.stop == total) for run in sizing.ranges(range(total), self._substeps)]
        recorded = {run: self._dispatches(worlds, command, *run) for run in set(runs)}
        return join(self._kernel.device, [recorded[run] for run in runs])

    def longest_submission(self, worlds: range) -> Command:
        """As much work as one submission of a step holds, for timing."""
        return self._dispatches(worlds, _STEP, self._substeps)

    def _dispatches(
        self, worlds: range, command: int, substeps: int = 0, resume: bool = False, finish: bool = True
    ) -> Command:
        config, dispatches = self._config, []
        episodes = _AUTORESET[config.autoreset], min(config.time_limit or 0, 2**32 - 1)
        dt = np.float32(config.dt).view(np.uint32)
        for some in sizing.ranges(worlds, self.worlds_per_dispatch):
            words = [some.start, len(some), self._stride, command, *episodes, substeps, dt, resume, finish, 0]
            settings = self._owned.upload(np.array(words, np.uint32))  # The struct `Settings`.
            dispatches.append(self._kernel.bind(settings, *self._bindings, self._scratch, n=len(some), fold=True))
        return (join_apart if self.separate_submits else join)(self._kernel.device, dispatches)
