"""The world that a task's methods receive."""

from collections.abc import Iterator, Mapping
from typing import Any, cast

import numpy as np

from phyz_env._checks import suggestion
from phyz_env._physics.links import WholeGeoms
from phyz_env._physics.model import Model
from phyz_env._physics.smooth.tendons import is_fixed
from phyz_env._tasks.access import Access
from phyz_env._tasks.arrays.tape import note
from phyz_env._tasks.arrays.traced import USE_MEMORY, Traced, in_scope, read_only, unwrap
from phyz_env._tasks.elements import Actuator, Body, Geom, Joint, Link, Site, View
from phyz_env._tasks.random import Random
from phyz_env._trace.ops import zeros


class TaskMemory(Mapping[str, Any]):
    def __init__(self, access: Access, arrays: dict[str, Any]) -> None:
        self._access, self._arrays = access, arrays

    def __getitem__(self, name: str) -> Any:
        if name not in self._arrays:
            hint = suggestion(name, self._arrays) if self._arrays else ""
            raise KeyError(f"the task declares no memory {name!r}{hint or '; ' + USE_MEMORY}")
        note(name)
        return self._access.shown(self._arrays[name], "memory")

    def __setitem__(self, name: str, value: Any) -> None:
        """As in a dict, the old array is not modified. Assigning it back, as += does, keeps it in place."""
        values = zeros(*self[name].shape)
        self._access.check_writable("memory")
        Traced(values)[...] = value
        if unwrap(value).__array_interface__ != self._arrays[name].__array_interface__:
            self._arrays[name] = values

    def __iter__(self) -> Iterator[str]:
        return iter(self._arrays)

    def __len__(self) -> int:
        return len(self._arrays)

    def __setattr__(self, name: str, value: Any) -> None:
        if name not in ("_access", "_arrays"):
            raise AttributeError(f"write world.memory[{name!r}]")
        super().__setattr__(name, value)


# The parts of an `MjModel` through which a varied field can be read.
_PREFIXES = {"opt": "", "joint": "dof_", "jnt": "dof_"}
_PREFIXES |= {kind: f"{kind}_" for kind in ("body", "geom", "pair", "tendon", "actuator")}


class ReadOnlyModel:
    """An `MjModel`, or a part of one. A change to it would not reach the kernel, so it is refused."""

    _source: Any
    _varied: Model | None
    _prefix: str  # of the fields of an element, such as `model.body("torso")`

    def __init__(self, source: Any, varied: Model | None = None, prefix: str = "") -> None:
        vars(self).update(_source=source, _varied=varied, _prefix=prefix)

    def __getattr__(self, name: str) -> Any:
        value, m = getattr(self._source, name), self._varied
        if m is not None and self._prefix + name in m.cells and in_scope():
            own = getattr(m, self._prefix + name)
            if self._prefix:
                own = own[m.dof_jntid == self._source.id if self._prefix == "dof_" else [self._source.id]]
            note(self._prefix + name, self._source.id if self._prefix else None)
            return read_only(own.reshape(value.shape))
        if isinstance(value, np.ndarray):
            value = value.view()
            value.flags.writeable = False
        if isinstance(value, np.ndarray | int | float | str | bytes):
            return value
        return ReadOnlyModel(value, m, _PREFIXES[name]) if name in _PREFIXES else ReadOnlyModel(value)

    def __call__(self, *args: Any, **keywords: Any) -> Any:
        return ReadOnlyModel(self._source(*args, **keywords), self._varied, self._prefix)

    def __setattr__(self, name: str, value: Any) -> None:
        raise AttributeError(f"a task cannot change the model's {name}; the env's keyword vary can")


def _state(name: str) -> Any:
    return property(lambda world: world._access.get(name))


def _result(name: str) -> Any:
    return property(lambda world: read_only(getattr(world._access.results(name), name)))


class World(View):
    """One world, under the names of `MjData`. Its arrays are traced: they stand for the values in any world and step.

    As after `mj_step`, derived fields come from the last evaluation of the dynamics, one physics step earlier.

    Attributes:
        action: The step's action, which is 0 after a reset.
        dt: The seconds in one step.
        steps: How many steps the episode has finished.
    """

    qpos, qvel, act, ctrl = map(_state, ("qpos", "qvel", "act", "ctrl"))
    mocap_pos, mocap_quat, xfrc_applied = map(_state, ("mocap_pos", "mocap_quat", "xfrc_applied"))
    action, dt, steps = map(_state, ("action", "dt", "steps"))
    actuator_force, qfrc_actuator, qfrc_constraint = map(
        _result, ("actuator_force", "qfrc_actuator", "qfrc_constraint")
    )
    cinert, cvel, ten_length, ten_velocity = map(_result, ("cinert", "cvel", "ten_length", "ten_velocity"))

    @property
    def cfrc_ext(self) -> Any:
        m = self._access.model
        if len(m.eq_type) or not all(is_fixed(m, tendon) for tendon in range(m.ntendon)):
            self._access.solver_reads.add("cfrc_ext")  # Without contacts, these would still be the last episode's.
        return read_only(self._access.results("cfrc_ext").cfrc_ext)

    @property
    def time(self) -> Any:
        return self.steps * self.dt

    @property
    def model(self) -> Any:
        """The `MjModel`, read-only. The arrays that the env varies are traced, and all others are plain numbers."""
        m = self._access.model
        return ReadOnlyModel(m.compiled if len(m.names["geom"]) == m.ngeom else WholeGeoms(m.compiled), m)

    @property
    def memory(self) -> TaskMemory:
        if self._access.memory is None:
            raise AttributeError(f"memory is not known in {self._access.where}")
        return TaskMemory(self._access, self._access.memory)

    @property
    def random(self) -> Random:
        if self._access.random is None:
            raise AttributeError(f"{self._access.where} cannot draw; reset, control, update and observe can")
        return self._access.random

    @property
    def previous(self) -> "World":
        """The state and the poses from which the physics of this step started."""
        if self._access.previous is None:
            raise AttributeError(f"{self._access.where} has no previous world; {USE_MEMORY}")
        return World(self._access.previous, _name="previous")

    def body(self, name: int | str) -> Body:
        m = self._access.model
        if isinstance(name, str) and name in m.urdf_links and name not in m.names["body"]:
            return cast(Body, Link(self._access, name))  # It explains the attributes that it lacks.
        return Body(self._access, name)

    def geom(self, name: int | str) -> Geom:
        return Geom(self._access, name)

    def site(self, name: int | str) -> Site:
        return Site(self._access, name)

    def joint(self, name: int | str) -> Joint:
        return Joint(self._access, name)

    def actuator(self, name: int | str) -> Actuator:
        return Actuator(self._access, name)

    def sensor(self, name: int | str) -> Any:
        note(name)
        return read_only(self._access.results("a sensor").sensor(name))

    def __getattr__(self, name: str) -> Any:
        if name == "data":
            raise AttributeError("a world has no 'data', but holds its arrays itself, as in world.qpos")
        return super().__getattr__(name)

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "memory":
            raise AttributeError("set the entries of world.memory one by one")
        super().__setattr__(name, value)
