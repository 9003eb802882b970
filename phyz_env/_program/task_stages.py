"""The task's part in the stages of the kernel: what each of its methods sees, and where its changes go."""

import itertools
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np

from phyz_env._physics.data.data import Data, State
from phyz_env._physics.data.solution import UNSOLVED
from phyz_env._physics.engine import Engine
from phyz_env._physics.integrators import V_CARRY
from phyz_env._program.buffers import STATE, Fields, load, load_field, store, store_field
from phyz_env._program.constants import TracedConstants
from phyz_env._tasks.arrays.counts import KnownPlace, step_count
from phyz_env._tasks.base import Task, parameters
from phyz_env._tasks.declarations import Declarations
from phyz_env._tasks.methods import Outcome, TaskMethods
from phyz_env._tasks.world.access import IN_CONTROL, IN_RESET, IN_UPDATE, MOCAP, Access, Knows, Named
from phyz_env._tasks.world.readings import Readings, TracedReadings
from phyz_env._tasks.world.streams import TracedStream
from phyz_env._trace.graph import Node, Scalar, Vector
from phyz_env._trace.ops import clip, equal, magnitude_bits, same, to_bits, vector, where, zeros
from phyz_env._trace.variables import Place

# These begin the names of the task's own fields of the worlds' state.
PARAMETER, MEMORY, PERSISTENT = "parameter ", "memory ", "persistent "
_FIRST_CONTROLS = "first_controls"  # a field of the state, unless every reset leaves the same


class TaskReport(NamedTuple):
    observation: Named | Vector
    info: Named
    outcome: Outcome
    needs_forces: bool


class TaskStages:
    """Adds its own to the state's `fields`. `dt` is NaN for a kernel that envs of any time step share."""

    def __init__(
        self, task: Task, engine: Engine, fields: Fields, dt: float, *, joints: bool, clip_actions: bool
    ) -> None:
        self._dt = KnownPlace("settings.dt", value=dt)
        self._engine, self._model, self._fields = engine, engine.model, fields
        self._joints, self._clip_actions, self._refresh = joints, clip_actions, task.refresh
        self.declared = declared = Declarations(task, self._model, joints)
        self._controls = declared.control_count
        self.methods = TaskMethods(task, self._controls, self._parameters)
        self._constants = TracedConstants(self._model, declared.tables, fields)
        self._parameter_names = list(given := parameters(task))
        for name, value in given.items():
            fields.add(PARAMETER + name, *np.shape(value))
        for kind, shapes in declared.kept.items():
            for name, shape in shapes.items():
                fields.add(f"{kind} {name}", *shape)
        if declared.controls:
            fields.add("controls", self._controls)
        self._draws, self._step_streams = itertools.count(1), list[TracedStream]()

    @property
    def steps_draw(self) -> bool:
        """Whether more than `reset` takes from the world's stream."""
        return any(stream.is_used for stream in self._step_streams)

    def action(self) -> Vector:
        return load("action", self.declared.action_bounds.shape[1])

    def controls(self) -> Vector:
        return load_field(self._fields["controls"]) if self.declared.controls else self._clipped_action()

    def stored_position(self) -> tuple[Vector, Vector]:
        return self._engine.skeleton.split(load("q", self._model.nq), load_field(self._fields["low"]))

    def begin_step(self) -> None:
        """Runs `control`, once for each step. It changes only the buffers, from which the physics then starts."""
        if not self.declared.controls:
            return
        access = self._before()
        state = access.state
        state |= {name: self._stored(name).reshape(-1, width) for name, width in MOCAP.items()}
        state |= {
            "ctrl": self.controls(),
            "action": self._clipped_action(),
            "xfrc_applied": zeros(self._model.nbody, 6),
        }
        state |= self._clock(_elapsed())
        old = {name: values.copy() for name, values in state.items()}
        access = replace(access, kept=self._kept(), writable=IN_CONTROL, stream=self._step_stream())
        if self._refresh:
            self._place_mocap(state)
            access.knows = Knows.VELOCITIES
        store_field(self._fields["controls"], self.methods.control(access))
        self._keep(access)
        if not all(map(same, old["qvel"], state["qvel"])):
            store("v", state["qvel"])
            kept = where(vector(map(equal, old["qvel"], state["qvel"])), self._stored(V_CARRY), 0.0)
            store_field(self._fields[V_CARRY], kept)
        for name in MOCAP:
            if not all(map(same, old[name].flat, state[name].flat)):
                store_field(self._fields[name], state[name].flat)
        for body, wrench in enumerate(state["xfrc_applied"]):
            if not all(same(x, 0.0) for x in wrench):
                store_field(self._fields.add(self._engine.apply_force_to(body), 6), wrench)

    def reset_state(self) -> None:
        m, engine, key = self._model, self._engine, self.declared.keyframe
        state = {"qpos": vector(m.qpos0), "qvel": zeros(m.nv), "ctrl": zeros(self._controls)}
        if key is not None:
            state |= {"qpos": vector(m.key_qpos[key]), "qvel": vector(m.key_qvel[key])}
            state |= {} if self._joints else {"ctrl": vector(m.key_ctrl[key])}
        state |= engine.initial_extra_state(key)
        state |= self._clock(None) | {"action": zeros(self.declared.action_bounds.shape[1])}

        kept = self._kept() | {"memory": {name: zeros(*shape) for name, shape in self.declared.kept["memory"].items()}}
        rights = IN_RESET, Knows.VELOCITIES, TracedStream(self._draws)
        self.methods.reset(access := Access("", m, self._constants, self._posed, state, kept, *rights))
        self._keep(access)
        base, offset = engine.skeleton.split(state["qpos"])
        engine.start(base, offset, state["qvel"], state["ctrl"])
        engine.set_extra_state(state)
        if self.declared.controls:
            store_field(self._fields["controls"], state["ctrl"])
        else:
            self._first_controls = state["ctrl"]
            if any(isinstance(x, Node) for x in state["ctrl"]):
                store_field(self._fields.add(_FIRST_CONTROLS, self._controls), state["ctrl"])

    def latest_controls(self, fresh: Scalar) -> Vector:
        """Those of the last step, or those that the reset left if the world is `fresh` from it."""
        if self.declared.controls:
            return self.controls()
        first = self._stored(_FIRST_CONTROLS) if _FIRST_CONTROLS in self._fields else self._first_controls
        return vector(where(fresh, first, self.controls()))

    def report(self, after: Data, base: Vector, resetting: Scalar, fresh: Scalar) -> TaskReport:
        """Runs the methods that follow the physics. A world that has not just stepped runs all, and keeps only some."""
        methods, extra = self.methods, self._engine.extra_state
        state = {"qpos": after.qpos, "qvel": after.qvel, "act": after.act, "xfrc_applied": zeros(self._model.nbody, 6)}
        state |= {name: (extra[name].get() if name in extra else zeros(0)).reshape(-1, n) for name, n in MOCAP.items()}
        for body, variables in self._engine.skeleton.xfrc_applied.items():
            state["xfrc_applied"][body] = variables.get()
        action = self._clipped_action()
        state |= {"action": action, "ctrl": self.controls() if self.declared.controls else action}
        state |= self._clock(finished := _elapsed() + 1)
        readings = TracedReadings(self._data(base, after.now) if self._refresh else after, after)
        step = Access("", self._model, self._constants, lambda _: readings, state, self._kept(), knows=Knows.FORCES)
        step.previous = self._before(base)
        judge: Callable[[], Outcome] = cache(lambda: methods.outcome(step))

        seen = replace(step, state=dict(state), previous=None, solver_reads=set())
        if self.declared.updates:
            judge()
            self._update(seen, step, resetting)
        seen.state |= {"action": where(fresh, 0.0, action), "ctrl": self.latest_controls(fresh)}
        seen.state |= self._clock(where(resetting, _elapsed(), finished))
        observation = methods.observe(replace(seen, stream=self._step_stream()))
        info = methods.info(seen)
        needs_forces = after.needs_forces or bool(seen.solver_reads)
        report = TaskReport(observation, info, judge(), needs_forces)
        for name in (
            MOCAP.keys() & extra.keys() if self.declared.updates else ()
        ):  # Only now, since poses are found lazily.
            extra[name].set(seen.state[name].ravel())
        return report

    def _update(self, seen: Access, step: Access, resetting: Scalar) -> None:
        """Gives `seen` what `update` leaves, but for a world that was just reset."""
        state, kept = step.state | {name: step.state[name].copy() for name in MOCAP}, self._kept()
        stream = self._step_stream(skip=resetting)
        self.methods.update(replace(step, state=state, kept=kept, writable=IN_UPDATE, stream=stream))

        def chosen(old: Vector, new: Vector) -> Vector:
            return vector(where(resetting, old.ravel(), new.ravel())).reshape(old.shape)

        seen.state |= {name: chosen(step.state[name], state[name]) for name in MOCAP}
        seen.kept = {
            kind: {name: chosen(old, kept[kind][name]) for name, old in arrays.items()}
            for kind, arrays in (step.kept or {}).items()
        }
        self._keep(seen)

    def _before(self, base: Vector | None = None) -> Access:
        """The world before the step, which the buffers still hold. Its lag is kept only if the task reads it."""
        m, (stored_base, offset) = self._model, self.stored_position()
        now = State(offset, load("v", m.nv))

        def lagging() -> State:
            lag = self._fields.get("lag") or self._fields.add("lag", m.nq)
            return State(now.offset + load_field(lag), now.velocity)

        data = self._data(stored_base if base is None else base, now, None if self._refresh else lagging)
        readings, state = (
            TracedReadings(data),
            {"qpos": data.qpos, "qvel": data.qvel.copy(), "act": self._stored("act")},
        )
        return Access("world.previous", m, self._constants, lambda _: readings, state)

    def _posed(self, state: Named) -> Readings:
        self._place_mocap(state)
        return TracedReadings(self._data(zeros(self._model.nq), State(state["qpos"].copy(), state["qvel"].copy())))

    def _place_mocap(self, state: Named) -> None:
        self._engine.skeleton.mocap_pos.set(state["mocap_pos"].ravel())
        self._engine.skeleton.mocap_quat.set(state["mocap_quat"].ravel())

    def _data(self, base: Vector, now: State, lagging: Callable[[], State] | None = None) -> Data:
        """One that has poses and velocities, but no forces."""
        data = Data(self._engine.skeleton, base, now, lagging or (lambda: now), zeros(self._model.nv), UNSOLVED)
        data.actuator_force = zeros(self._model.nactuator)
        return data

    def _clipped_action(self) -> Vector:
        action = self.action()
        return vector(clip(action, *self.declared.action_bounds.astype(object))) if self._clip_actions else action

    def _stored(self, name: str) -> Vector:
        return load_field(self._fields[name]).reshape(self._fields[name].shape) if name in self._fields else zeros(0)

    def _parameters(self) -> Named:
        return {name: self._stored(PARAMETER + name) for name in self._parameter_names}

    def _kept(self) -> dict[str, Named]:
        return {kind: {x: self._stored(f"{kind} {x}") for x in names} for kind, names in self.declared.kept.items()}

    def _keep(self, access: Access) -> None:
        """No reset would clear a NaN from the persistent memory, so an entry keeps its value in place of one."""
        assert access.kept
        for name, values in access.kept["memory"].items():
            store_field(self._fields[MEMORY + name], values.flat)
        for name, values in access.kept["persistent"].items():
            finite = vector(magnitude_bits([x]) < to_bits(np.inf) for x in values.flat)
            field = self._fields[PERSISTENT + name]
            store_field(field, where(finite, values.ravel(), load_field(field)))

    def _step_stream(self, skip: Scalar = False) -> TracedStream:
        self._step_streams.append(TracedStream(self._draws, skip=skip))
        return self._step_streams[-1]

    def _clock(self, elapsed: Node | None) -> Named:
        steps = 0.0 if elapsed is None else step_count(elapsed)
        return {"steps": np.array(steps, object), "dt": np.array(self._dt.load(), object)}


def _elapsed() -> Scalar:
    return Place("state[at(STATE_ELAPSED)]", STATE.kind).load()
