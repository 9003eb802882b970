"""What one call of a task's method may read and change."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace
from enum import IntEnum
from typing import Any, Protocol, Self

from phyz_env._physics.model import Model
from phyz_env._tasks.arrays.traced import read_only, wrap
from phyz_env._tasks.world.readings import Readings
from phyz_env._tasks.world.streams import Stream
from phyz_env._trace.graph import Scalar, Vector
from phyz_env._trace.ops import same

Named = dict[str, Vector]

KEPT = ("memory", "persistent")  # the kinds of arrays that a task keeps for each world
HELD = {"mocap_pos": (-1, 3), "mocap_quat": (-1, 4), "eq_active": (-1,)}  # Only the task changes these.
MODEL = "model "  # In the state of `reset`, this begins the names of the varied fields.
IN_RESET = ("qpos", "qvel", "act", "ctrl", *HELD, *KEPT)
IN_SUBSTEP = ("xfrc_applied", "qfrc_applied", *KEPT)
IN_CONTROL = ("qvel", *HELD, *IN_SUBSTEP)
IN_UPDATE = (*HELD, *KEPT)

_WRITERS = {"reset": IN_RESET, "control": IN_CONTROL, "substep": IN_SUBSTEP, "update": IN_UPDATE}
_SETTLED = "the physics of world.settle runs after reset has returned, so it must be the last use of the state"


class Knows(IntEnum):
    """How much of the physics a method can read, besides the state."""

    POSES = 0
    VELOCITIES = 1
    FORCES = 2


class Constants(Protocol):
    """What a world has that no step changes."""

    def index(self) -> Scalar: ...

    def tables(self) -> Collection[str]: ...

    def table(self, name: str) -> Any: ...

    def model(self) -> Any:
        """The `MjModel`."""

    def varied(self, name: str) -> Vector | None:
        """A world's own values of a field of the model, or None if that does not vary."""


@dataclass
class Access:
    """`state` and `kept` hold the scalars, which the task changes in place."""

    where: str  # for messages
    model: Model
    constants: Constants
    readings: Callable[[Named], Readings]  # takes `state`, which a reset changes as it goes
    state: Named
    kept: dict[str, Named] | None = None
    writable: Collection[str] = ()
    knows: Knows = Knows.POSES
    stream: Stream | None = None
    previous: Self | None = None
    solver_reads: set[str] = field(default_factory=set)  # Fields read that need the solver, even after a reset.
    loops: int = 0  # that the method is inside of
    settle_steps: int = 0
    settled: Named | None = None  # the state when `settle` was called

    def spare(self) -> Self:
        """A copy whose changes and draws do not reach this one."""
        kept = self.kept and {kind: copied(arrays) for kind, arrays in self.kept.items()}
        return replace(self, state=copied(self.state), kept=kept, stream=self.stream and self.stream.spare())

    def get(self, name: str) -> Any:
        if name not in self.state:
            hint = "; with actuation='joints' those are the controls" * (
                name == "qfrc_applied" and "xfrc_applied" in self.state
            )
            raise AttributeError(f"{name} is not known in {self.where}{hint}")
        if self.settled and name in IN_RESET:
            raise ValueError(_SETTLED)
        return self.shown(self.state[name], name)

    def own_field(self, name: str) -> Any:
        """A varied field of the model, which `reset` may change. None for any other."""
        if MODEL + name in self.state:
            return wrap(self.state[MODEL + name].view())
        return None if (values := self.constants.varied(name)) is None else read_only(values)

    def shown(self, values: Vector, name: str) -> Any:
        view = values.view()
        view.flags.writeable = name in self.writable
        return wrap(view)

    def check_writable(self, name: str) -> None:
        if name not in self.writable:
            writers = " or ".join(method for method, names in _WRITERS.items() if name in names)
            hint = f"; change it in {writers}{', or by what control returns' * (name == 'ctrl')}" * bool(writers)
            raise AttributeError(f"{name} cannot be changed in {self.where}{hint}")

    def check_pose(self, body: int) -> None:
        if self.knows == Knows.POSES and self.model.body_mocapid[self.model.body_rootid[body]] >= 0:
            raise ValueError(f"the pose of what a mocap body carries is not known in {self.where}; use mocap_pos")

    def poses(self, body: int) -> Readings:
        self.check_pose(body)
        return self.read("a pose", Knows.POSES)

    def touching(self, what: str) -> Readings:
        """For which geoms touch. A reset finds that out with a collision pass of its own."""
        self.solver_reads.add("contacts")
        return self.read(what, Knows.POSES if self.where == "reset" else Knows.FORCES)

    def settle(self, steps: int) -> None:
        if self.where != "reset" or self.loops or self.settled:
            raise ValueError("world.settle works only in reset, once, and outside world.repeat and random.until")
        self.settle_steps, self.settled = steps, copied(self.state)

    def check_settled(self) -> None:
        """Finds a change after `settle` through an array that the method held from before."""
        for name, values in (self.settled or {}).items():
            if not all(map(same, values.flat, self.state[name].flat)):
                raise ValueError(_SETTLED)

    def read(self, what: str, needs: Knows) -> Readings:
        if self.settled:
            raise ValueError(_SETTLED)
        if self.knows < needs:
            has = "and poses" if self.knows == Knows.POSES else "with poses and velocities"
            raise ValueError(
                f"{what} is not known in {self.where}, which has only the state {has}; "
                "update can keep it in world.memory for the next step"
            )
        return self.readings(self.state)


def copied(arrays: Named) -> Named:
    return {name: values.copy() for name, values in arrays.items()}
