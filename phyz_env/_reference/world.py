"""One world in MuJoCo, and what each of a task's methods sees of it. task_stages.py does the same for the kernel."""

import copy
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, NamedTuple

import mujoco
import numpy as np

from phyz_env._env.config import EnvConfig
from phyz_env._physics.data.sensors import needs_solver
from phyz_env._reference.own_model import OwnModel
from phyz_env._reference.readings import MujocoReadings
from phyz_env._tasks.arrays.plain import on_numbers
from phyz_env._tasks.arrays.traced import read_only, wrap
from phyz_env._tasks.base import parameters
from phyz_env._tasks.declarations import Declarations, replacing_table
from phyz_env._tasks.methods import Outcome, TaskMethods
from phyz_env._tasks.stand_in import TRACING, standing_in
from phyz_env._tasks.world.access import (
    HELD,
    IN_CONTROL,
    IN_RESET,
    IN_SUBSTEP,
    IN_UPDATE,
    MODEL,
    Access,
    Knows,
    Named,
    copied,
)
from phyz_env._tasks.world.streams import NumpyStream
from phyz_env._trace.graph import Vector

_STATE = ("qpos", "qvel", "act", *HELD)
_NO_ACTUATION = int(mujoco.mjtDisableBit.mjDSBL_ACTUATION)


class Seen(NamedTuple):
    observation: Named | Vector
    info: Named


class MujocoWorld:
    """
    Attributes:
        kept: The arrays of the memory and of the persistent memory.
        steps: How many the episode has finished.
    """

    def __init__(self, config: EnvConfig, index: int) -> None:
        self._config, self._index, self._joints = config, index, config.options.joint_actuation
        self.declared = declared = Declarations(config.task, config.model, self._joints)
        self.compiled = copy.copy(config.model.compiled)
        if self._joints:
            self.compiled.opt.disableflags |= _NO_ACTUATION
        self.own = OwnModel(self.compiled, config.model, config.options.variation)
        self.data = mujoco.MjData(self.compiled)
        self.kept = {kind: self.zeros(kind) for kind in declared.kept}
        self._tables, self.steps = {name: _widened(table) for name, table in declared.tables.items()}, 0
        self._action = np.zeros(declared.action_bounds.shape[1])
        self._solves_at_reset = self._settles = False

    def index(self) -> float:
        return float(self._index)

    def tables(self) -> Collection[str]:
        return self._tables.keys()

    def table(self, name: str) -> Any:
        return wrap(self._tables[name])

    def set_table(self, name: str, values: Any) -> None:
        self._tables[name] = _widened(replacing_table(self._tables, name, values))

    def model(self) -> Any:
        return self.compiled

    def varied(self, name: str) -> Vector | None:
        return self.own.read(name) if name in self.own.masks else None

    def zeros(self, kind: str) -> Named:
        return {name: np.zeros(shape) for name, shape in self.declared.kept[kind].items()}

    @property
    def ctrl(self) -> Any:
        return self.data.qfrc_applied if self._joints else self.data.ctrl

    def reset(self, generator: np.random.Generator) -> Seen:
        key, stream = self.declared.keyframe, NumpyStream(generator)
        mujoco.mj_resetDataKeyframe(self.compiled, self.data, -1 if key is None else key)
        self.kept["memory"], self.steps, self._action = self.zeros("memory"), 0, np.zeros_like(self._action)
        with self._methods() as methods:
            access = self._access(self.data, writable=IN_RESET, stream=stream)
            access.state |= {MODEL + name: self.own.read(name) for name in self.own.masks}
            methods.reset(access := replace(access, readings=self._posed, knows=Knows.VELOCITIES))
            self._assign(access.state)
            self._write(access)
            if access.settle_steps:
                mujoco.mj_step(self.compiled, self.data, access.settle_steps)
            self._settles = access.settle_steps > 0
            flags = self.compiled.opt.disableflags
            self.compiled.opt.disableflags |= 0 if self._config.task.actuated_at_reset else _NO_ACTUATION
            self.forward()
            self.compiled.opt.disableflags = flags
            return self._observe(methods, stream, self.data, just_reset=True)

    def forward(self) -> None:
        mujoco.mj_forward(self.compiled, self.data)
        if self._solves_at_reset or self._settles:  # Otherwise `cfrc_ext` is 0 after a reset, as in Gymnasium.
            mujoco.mj_rnePostConstraint(self.compiled, self.data)

    def step(self, action: Vector, generator: np.random.Generator) -> tuple[Outcome, Seen]:
        m, d, stream = self.compiled, self.data, NumpyStream(generator)
        self._action = np.clip(action, *self.declared.action_bounds) if self._config.options.clip_actions else action
        d.xfrc_applied[:], d.qfrc_applied[:] = 0, self.ctrl if self._joints else 0
        with self._methods() as methods:
            start = self._refreshed(copy.copy(d))
            knows = Knows.VELOCITIES if self._config.task.refresh else Knows.POSES
            access = self._access(start, writable=IN_CONTROL, knows=knows, stream=stream)
            controls = (
                methods.control(access) if self.declared.has_control else self.declared.default_controls(self._action)
            )
            self._write(access)
            self.ctrl[:] = controls
            state = {name: np.array(getattr(d, name)) for name in ("qpos", "qvel", "act")}
            previous = Access("world.previous", self._config.model, self, access.readings, state)

            if self.declared.substeps:
                self._substeps(methods)
            else:
                mujoco.mj_step(m, d, self._config.frame_skip)
            mujoco.mj_rnePostConstraint(m, d)
            self.steps, now = self.steps + 1, self._refreshed(d)
            access = self._access(now, knows=Knows.FORCES, previous=previous)
            outcome = methods.outcome(access)
            methods.update(access := replace(access, writable=IN_UPDATE, stream=stream))
            self._write(access)
            return outcome, self._observe(methods, stream, now)

    def _substeps(self, methods: TaskMethods) -> None:
        state = self._access(self.data).state
        given = {name: state[name] for name in state.keys() & {"ctrl", *IN_SUBSTEP}}
        for k in range(self._config.frame_skip):
            mujoco.mj_step1(self.compiled, self.data)
            access = self._access(self.data, writable=IN_SUBSTEP, knows=Knows.VELOCITIES)
            access.state |= copied(given) | {"substep": np.array(float(k))}
            self.ctrl[:] = controls = methods.substep(access)
            self._write(access)
            if not np.isfinite(controls).all():
                return
            mujoco.mj_step(self.compiled, self.data)

    def _observe(self, methods: TaskMethods, stream: NumpyStream, now: Any, *, just_reset: bool = False) -> Seen:
        access = self._access(now, knows=Knows.FORCES)
        seen = Seen(methods.observe(replace(access, stream=stream)), methods.info(access))
        readings: Any = access.readings(access.state)
        if just_reset:
            self._solves_at_reset = bool(access.solver_reads) or any(
                needs_solver(self._config.model, sensor) for sensor in readings.sensors_read
            )
        return seen

    @contextmanager
    def _methods(self) -> Iterator[TaskMethods]:
        task = self._config.task
        with on_numbers(), TRACING:
            values = {name: read_only(value) for name, value in parameters(task).items()}
            with standing_in(task, values) as stand_in:
                yield TaskMethods(stand_in, self.declared.control_count, dict)

    def _access(self, poses: Any, **rights: Any) -> Access:
        forces = ("xfrc_applied",) if self._joints else ("xfrc_applied", "qfrc_applied")
        state = {name: np.array(getattr(self.data, name), float) for name in (*_STATE, *forces)}
        state |= {"ctrl": self.ctrl.copy(), "action": self._action}
        state |= {"steps": np.array(float(self.steps)), "dt": np.array(self._config.task_dt)}
        readings = MujocoReadings(self.compiled, poses, self.data, joint_actuation=self._joints)
        kept = {kind: copied(arrays) for kind, arrays in self.kept.items()}
        return Access("", self._config.model, self, lambda _: readings, state, kept, **rights)

    def _write(self, access: Access) -> None:
        for name in access.state.keys() & set(access.writable):
            values = access.state[name]
            (self.ctrl if name == "ctrl" else getattr(self.data, name))[:] = (
                values != 0 if name == "eq_active" else values
            )
        assert access.kept
        old, new = self.kept["persistent"], access.kept["persistent"]
        finite = {name: np.where(np.isfinite(values), values, old[name]) for name, values in new.items()}
        self.kept = {"memory": access.kept["memory"], "persistent": finite}

    def _assign(self, state: Named) -> None:
        self.own.write({name: state[MODEL + name] for name in self.own.masks})

    def _posed(self, state: Named) -> MujocoReadings:
        self._assign(state)
        data = mujoco.MjData(self.compiled)
        for name in _STATE:
            getattr(data, name)[:] = state[name]
        mujoco.mj_step1(self.compiled, data)
        return MujocoReadings(self.compiled, data)

    def _refreshed(self, data: Any) -> Any:
        if self._config.task.refresh:
            mujoco.mj_step1(self.compiled, data := copy.copy(data))
        return data


def _widened(table: Vector) -> Vector:
    values = table.astype(float)
    values.flags.writeable = False
    return values
