"""What one call of a task's method may read and change."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace
from typing import Any, Self

from phyz_env._physics.data.data import Data
from phyz_env._physics.model import Model
from phyz_env._tasks.arrays.traced import Traced
from phyz_env._tasks.random import Random, spare
from phyz_env._trace.graph import Vector

_KEEP_IT = "update can keep it in world.memory for the next step"
_WHERE_TO_CHANGE = {"qpos": "reset", "act": "reset", "ctrl": "reset, or by what control returns"}
_WHERE_TO_CHANGE |= {"qvel": "reset and control", "xfrc_applied": "control"}
_WHERE_TO_CHANGE |= dict.fromkeys(("mocap_pos", "mocap_quat", "memory"), "reset, control and update")


@dataclass
class Access:
    """`state` and `memory` hold the scalars, which the task changes in place."""

    where: str  # for messages
    model: Model
    data: Callable[[], Data]
    state: dict[str, Vector]
    memory: dict[str, Vector] | None = None
    writable: Collection[str] = ()
    stepped: bool = False  # whether `data` has more than poses
    random: Random | None = None
    previous: Self | None = None
    solver_reads: set[str] = field(default_factory=set)  # Fields read that need the solver, even after a reset.
    contacts: dict[Any, Vector] = field(default_factory=dict)  # Each sum over the contacts is a loop, so it is kept.

    def spare(self) -> Self:
        """A copy whose changes and draws do not reach this one."""
        state, memory = ({name: x.copy() for name, x in (some or {}).items()} for some in (self.state, self.memory))
        return replace(self, state=state, memory=memory, random=self.random and spare(self.random))

    def get(self, name: str) -> Any:
        if name not in self.state:
            raise AttributeError(f"{name} is not known in {self.where}")
        return self.shown(self.state[name], name)

    def shown(self, values: Vector, name: str) -> Traced:
        view = values.view()
        view.flags.writeable = name in self.writable
        return Traced(view)

    def check_writable(self, name: str) -> None:
        if name not in self.writable:
            hint = f"; change it in {_WHERE_TO_CHANGE[name]}" if name in _WHERE_TO_CHANGE else ""
            raise AttributeError(f"{name} cannot be changed in {self.where}{hint}")

    def poses(self, body: int) -> Data:
        if not self.stepped and self.model.body_mocapid[self.model.body_rootid[body]] >= 0:
            raise ValueError(f"the pose of what a mocap body carries is not known in {self.where}; use mocap_pos")
        return self.data()

    def results(self, what: str) -> Data:
        if not self.stepped:
            raise ValueError(f"{what} is not known in {self.where}, which has only the state and poses; {_KEEP_IT}")
        return self.data()
