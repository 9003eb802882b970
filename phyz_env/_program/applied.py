"""The forces that a task applies. A world holds only those that the task ever sets."""

from collections.abc import Callable

from phyz_env._physics.engine import Engine
from phyz_env._program.buffers import Fields, load_field, store_field
from phyz_env._tasks.world.access import Named
from phyz_env._trace.graph import Vector
from phyz_env._trace.ops import same, zeros


class AppliedForces:
    """Each method gives or takes `xfrc_applied` and `qfrc_applied`. With `joints`, the latter are the controls."""

    def __init__(self, engine: Engine, fields: Fields, *, joints: bool) -> None:
        self._engine, self._fields, self._joints = engine, fields, joints
        self._of_control: set[str] = set()

    def from_control(self) -> Named:
        """What `control` has left, which is 0 until it has been traced."""
        return self._filled(lambda name: load_field(self._fields[name]) if name in self._of_control else None)

    def present(self) -> Named:
        held = self._engine.extra_state
        return self._filled(lambda name: held[name].get() if name in held else None)

    def store(self, state: Named) -> None:
        """Keeps those of `control`, for the whole step."""
        for name, values in self._used(state).items():
            self._of_control.add(name)
            store_field(self._fields[name], values)

    def apply(self, state: Named) -> None:
        """Sets those of one physics step."""
        for name, values in self._used(state).items():
            self._engine.extra_state[name].set(values)

    def _used(self, state: Named) -> Named:
        parts = _parts(state)
        for name, values in parts.items():
            if name not in self._fields and not all(same(x, 0.0) for x in values):
                self._engine.add_applied_force(name)
                self._fields.add(name, len(values))
        return {name: values for name, values in parts.items() if name in self._fields}

    def _filled(self, read: Callable[[str], Vector | None]) -> Named:
        m = self._engine.model
        state = {"xfrc_applied": zeros(m.nbody, 6)} | ({} if self._joints else {"qfrc_applied": zeros(m.nv)})
        for name, part in _parts(state).items():
            if (values := read(name)) is not None:
                part[:] = values
        return state


def _parts(state: Named) -> Named:
    """Views of the forces, under their names in the engine's extra state."""
    parts = {f"xfrc_applied_{body}": wrench for body, wrench in enumerate(state["xfrc_applied"])}
    return parts | {name: state[name] for name in state.keys() & {"qfrc_applied"}}
