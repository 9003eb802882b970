"""The buffers that hold the worlds' actions, state and results, and access to their fields by name."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from phyz_env._gpu import runtime
from phyz_env._gpu.tensor import Tensor
from phyz_env._observations import Observations, packed
from phyz_env._physics.integrators import Q_CARRY, V_CARRY
from phyz_env._physics.model import Model
from phyz_env._program.buffers import WORLDS_PER_BLOCK, Status
from phyz_env._program.constants import INDEX
from phyz_env._program.program import ALARMS, FLAG_FIELDS, Program
from phyz_env._program.randomisation.draws import STALE
from phyz_env.compute._rows import Part
from phyz_env.compute._world_state import WorldState, contents_of


class WorldBuffers:
    """The buffers that the step's kernel binds for `count` worlds. The program says which fields the two tables have.

    Attributes:
        actions: What the next step applies. Users know it as `resident.actions` and as `world_state.ctrl`.
        world_state: Holds q, v and qdd. Its snapshots include `state` and `results`.
        state: The table of all other state, such as counters, random streams and the task's memory.
        results: The table of what the last step or reset gave.
        tables: The present values of the task's tables.
        stride: The words in a row of either table.
        final_rows: The rows of `results` in which a same-step reset keeps the results of the episode that ended.
        alarms: The faults that any step has had, as words of status.
    """

    def __init__(self, owned: runtime.Allocations, program: Program, model: Model, count: int) -> None:
        self.device, self.program, self.count = owned.device, program, count
        self.stride = -(-count // WORLDS_PER_BLOCK) * WORLDS_PER_BLOCK
        self.world_state = shared = WorldState(
            count, model.nq, model.nv, program.action_bounds.shape[1], device=self.device
        )
        self.actions = shared.ctrl
        owned.adopt(self.actions, shared.q, shared.v, shared.qdd)
        self.state = owned.zeros((program.state.rows, self.stride))
        self.results = owned.zeros((program.results.rows, self.stride))
        last = program.results[list(program.observations.values())[-1]]
        self.final_rows = range(last.row + last.width, program.results[FLAG_FIELDS[0]].row)
        combinations = 2 * max(Status) // Status.DIVERGED
        self.alarms = runtime.view(self.results, 4 * program.results[ALARMS].row * self.stride, combinations, np.uint32)
        self.contents = contents_of(shared)
        self._include_in_snapshots()
        self.tables = dict(program.task_tables)
        self.number_worlds(0)

    def number_worlds(self, first: int) -> None:
        """Sets the index of the first world, for an env that is a part of a larger one."""
        self.first_world = first
        if INDEX in self.program.state:
            self.write(INDEX, np.arange(first, first + self.count, dtype=np.float32))

    def result(self, name: str, dtype: DTypeLike = np.float32) -> Tensor:
        field = self.program.results[name]
        return runtime.view(self.results, 4 * field.row * self.stride, (self.count, *field.shape), dtype)

    def result_rows(self, rows: range, dtype: DTypeLike = np.float32) -> Tensor:
        return runtime.view(self.results, 4 * rows.start * self.stride, len(rows) * self.stride, dtype)

    def observations(self, prefix: str = "") -> Observations:
        """A tensor, or a dict of them. With the prefix FINAL, those of the episodes that just ended."""
        return packed((key, self.result(prefix + name)) for key, name in self.program.observations.items())

    def read(self, name: str, dtype: DTypeLike = np.uint32) -> NDArray[Any]:
        """Downloads a field of `state`, with one row for each world."""
        return self._state_rows(name, dtype).numpy()[:, : self.count].T

    def write(self, name: str, values: NDArray[Any]) -> None:
        """Uploads a field of `state`, from one row for each world."""
        tensor = self._state_rows(name, values.dtype)
        rows = np.zeros(tensor.shape, values.dtype)
        rows[:, : self.count] = values.reshape(self.count, -1).T
        tensor.write(rows)

    def check_same_fields(self, program: Program, need: str) -> None:
        """Raises unless a program that was traced later can use these buffers. `need` says why it was traced."""
        if (program.state, program.results) != (self.program.state, self.program.results):
            raise RuntimeError(f"{need}, but the task has changed since the env was made")

    def outdate_constants(self) -> None:
        """Makes each world recompute the constants that depend on its varied values, as `mj_setConst` does."""
        if STALE in self.program.state:
            self.write(STALE, np.ones(self.count, np.uint32))

    def _state_rows(self, name: str, dtype: DTypeLike) -> Tensor:
        field = self.program.state[name]
        return runtime.view(self.state, 4 * field.row * self.stride, (field.width, self.stride), dtype)

    def _include_in_snapshots(self) -> None:
        parts = self.contents.parts
        for name, field in self.program.state.items():
            parts[name] = Part(self._state_rows(name, np.uint32), field.width, (1, self.stride))
        for name, field in self.program.results.items():
            if name != ALARMS:
                parts[f"latest {name}"] = Part(self.result(name, np.uint32), field.width, (field.width, 1))
        for uploaded, names in {"q": ("low", Q_CARRY, "lag"), "v": (V_CARRY, "lag")}.items():
            self.contents.cleared_by[uploaded] = [parts[name] for name in names if name in parts]
