"""Steps the worlds that ran out of room for contacts again, in a team kernel that has far more of it."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache

import numpy as np

from phyz_env._env import sizing
from phyz_env._env.buffers import WorldBuffers
from phyz_env._env.config import EnvConfig
from phyz_env._env.dispatch import Dispatcher, compile_kernels
from phyz_env._env.engines import team_options
from phyz_env._env.results import Mask
from phyz_env._gpu import runtime
from phyz_env._gpu.commands import Command
from phyz_env._physics.precision import LeastFriction
from phyz_env._program.program import Options, Program

MOST_CONTACTS = 4096
_SCRATCH_BYTES = 64 << 20


class RoomyKernel:
    """Its memory serves a range of worlds at a time, and only the ranges in which some world waits are stepped."""

    def __init__(
        self,
        owned: runtime.Allocations,
        buffers: WorldBuffers,
        config: EnvConfig,
        least: LeastFriction,
        trace: Callable[[Options], Program],
    ) -> None:
        device = buffers.device
        program = trace(replace(team_options(config, device, least), least_room=MOST_CONTACTS))
        buffers.check_same_fields(program, "a world needs more room for contacts")
        dispatcher = Dispatcher(owned, program, compile_kernels(device, program), buffers, config, _SCRATCH_BYTES)
        self._ranges = sizing.ranges(range(config.count), min(dispatcher.worlds_per_dispatch, dispatcher.safe_worlds))
        self._step, self.write_table = cache(dispatcher.step_waiting), dispatcher.write_table

    def commands(self, waiting: Mask) -> list[Command]:
        return [self._step(self._ranges[k]) for k in np.unique(np.flatnonzero(waiting) // len(self._ranges[0]))]
