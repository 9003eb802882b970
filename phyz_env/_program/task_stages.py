"""The task's part in the stages of the kernel: what each of its methods sees, and where its changes go."""

import itertools
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from phyz_env._physics.collision.probe import Touching, probe
from phyz_env._physics.data.data import Data, State
from phyz_env._physics.data.solution import UNSOLVED
from phyz_env._physics.engine import Engine
from phyz_env._physics.integrators import V_CARRY
from phyz_env._program.applied import AppliedForces
from phyz_env._program.buffers import STATE, Field, Fields, load, load_field, store, store_field
from phyz_env._program.constants import TracedConstants
from phyz_env._program.randomisation.draws import Draws
from phyz_env._tasks.arrays.counts import KnownPlace, step_count
from phyz_env._tasks.base import Task, parameters
from phyz_env._tasks.declarations import Declarations
from phyz_env._tasks.errors import checking_result
from phyz_env._tasks.methods import Outcome, TaskMethods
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
from phyz_env._tasks.world.readings import ProbedReadings, Readings, TracedReadings
from phyz_env._tasks.world.streams import TracedStream
from phyz_env._trace.graph import F32, Node, Scalar, Vector, current_block, pure
from phyz_env._trace.ops import clip, equal, magnitude_bits, same, to_bits, vector, where, zeros
from phyz_env._trace.variables import Place, loop, when

# These begin the names of the task's own fields of the worlds' state.
PARAMETER, MEMORY, PERSISTENT = "parameter ", "memory ", "persistent "
SUBSTEP = "substep"  # a field of the state: the copy of the memory and the controls that `substep` works on
_FIRST_CONTROLS = "first_controls"  # a field of the state, unless every reset leaves the same


class SwitchesEqualities(Exception):
    """The task changes `eq_active`, so it must be traced again with the model `with_switches`."""


class TaskReport(NamedTuple):
    observation: Named | Vector
    info: Named
    outcome: Outcome
    needs_forces: bool


class TaskStages:
    """Adds its own to the state's `fields`. `dt` is NaN for a kernel that envs of any time step share."""

    def __init__(
        self, task: Task, engine: Engine, draws: Draws, fields: Fields, dt: float, *, joints: bool, clip_actions: bool
    ) -> None:
        self._dt = KnownPlace("settings.dt", value=dt)
        self._task, self._varied = task, draws
        self._engine, self._model, self._fields = engine, engine.model, fields
        self._joints, self._clip_actions, self._refresh = joints, clip_actions, task.refresh
        self.declared = declared = Declarations(task, self._model, joints)
        self._controls = declared.control_count
        self.methods = TaskMethods(task, self._controls, self._parameters)
        self._constants = TracedConstants(self._model, declared.tables, fields)
        self._parameter_names = list(given := parameters(task))
        for name, value in given.items():
            fields.add(PARAMETER + name, *np.shape(value))
        first_kept = fields.rows
        for kind, shapes in declared.kept.items():
            for name, shape in shapes.items():
                fields.add(f"{kind} {name}", *shape)
        if declared.controls:
            fields.add("controls", self._controls)
        self._changed_rows = range(first_kept, fields.rows)  # by `substep`
        if declared.substeps:
            fields.add(SUBSTEP, len(self._changed_rows))
        self._forces = AppliedForces(engine, fields, joints=joints)
        if not task.actuated_at_reset:
            engine.add_idle_switch()
        self.settle_steps = 0
        self._probed: tuple[Any, Touching] | None = None
        self._draws, self._step_streams = itertools.count(1), list[TracedStream]()

    @property
    def steps_draw(self) -> bool:
        """Whether more than `reset` takes from the world's stream."""
        return any(stream.is_used for stream in self._step_streams)

    @property
    def probes(self) -> bool:
        """Whether `reset` asks for contacts, and the model can have any."""
        return self._probed is not None and bool(self._probed[1].pairs)

    def action(self) -> Vector:
        return load("action", self.declared.action_bounds.shape[1])

    def controls(self) -> Vector:
        return load_field(self._fields["controls"]) if self.declared.controls else self._clipped_action()

    def stored_position(self) -> tuple[Vector, Vector]:
        return self._engine.skeleton.split(load("q", self._model.nq), load_field(self._fields["low"]))

    def begin_step(self) -> None:
        """Runs `control`, once for each step. It changes only the buffers, from which the physics then starts."""
        if not self.declared.has_control:
            if self.declared.controls:
                store_field(self._fields["controls"], self.declared.default_controls(self._clipped_action()))
            return
        access = self._before()
        state = access.state
        state |= self._held(self._stored) | self._forces.from_control()
        state |= {"ctrl": self.controls(), "action": self._clipped_action()}
        state |= self._clock(_elapsed())
        old = copied(state)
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
        for name in self._changed(old, state):
            store_field(self._fields[name], state[name].flat)
        self._forces.store(state)

    def control_substep(self, index: Scalar) -> None:
        """Runs `substep`. It works on a copy of the memory, so that a world can be stepped again from its start."""
        if not self.declared.substeps:
            return
        engine, controls = self._engine, self._fields["controls"]
        shift = self._fields[SUBSTEP].row - self._changed_rows.start
        when(equal(index, np.uint32(0)), lambda: _copy_rows(self._changed_rows, 0, shift))
        data = self._data(engine.base(), engine.now())
        state = {"qpos": data.qpos, "qvel": data.qvel, "act": self._present("act")} | self._held(self._present)
        state |= {"ctrl": self.controls(), "action": self._clipped_action()} | self._forces.from_control()
        state |= self._clock(_elapsed()) | {"substep": np.array(pure("f32", F32, index), object)}
        readings, rights = TracedReadings(data), (IN_SUBSTEP, Knows.VELOCITIES)
        access = Access("", self._model, self._constants, lambda _: readings, state, self._kept(shift), *rights)
        ctrl = self.methods.substep(access)
        self._keep(access, shift)
        self._forces.apply(state)
        engine.set_controls(ctrl)
        latest = load_field(field := Field(controls.row + shift, controls.shape))
        store_field(field, where(_is_finite(latest), ctrl, latest))  # One that is not finite stays, to be reported.

    def end_substeps(self) -> None:
        if self.declared.substeps:
            _copy_rows(self._changed_rows, self._fields[SUBSTEP].row - self._changed_rows.start, 0)

    def reset_state(self) -> None:
        m, engine, key = self._model, self._engine, self.declared.keyframe
        own = self._varied.begin_assigning()
        state = {"qpos": vector(own.get("qpos0", m.nominal.qpos0)), "qvel": zeros(m.nv), "ctrl": zeros(self._controls)}
        if key is not None:
            state |= {"qpos": vector(m.key_qpos[key]), "qvel": vector(m.key_qvel[key])}
            state |= {} if self._joints else {"ctrl": vector(m.key_ctrl[key])}
        state |= engine.initial_extra_state(key)
        state |= self._clock(None) | {"action": zeros(self.declared.action_bounds.shape[1])}

        kept = self._kept() | {"memory": {name: zeros(*shape) for name, shape in self.declared.kept["memory"].items()}}
        rights = IN_RESET, Knows.VELOCITIES, TracedStream(self._draws)
        state |= {MODEL + name: values for name, values in own.items()}
        old = copied(state)
        self.methods.reset(access := Access("", m, self._constants, self._posed, state, kept, *rights))
        self._changed(old, state)
        with checking_result(self._task, "reset"):
            self._varied.end_assigning(_model_fields(state))
        self._varied.show(_model_fields(state))
        self._keep(access)
        self.settle_steps = access.settle_steps
        base, offset = engine.skeleton.split(state["qpos"])
        engine.set_idle(1.0)
        engine.start(base, offset, state["qvel"], state["ctrl"])
        engine.set_extra_state(state)
        self._varied.show({})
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
        methods = self.methods
        state = {"qpos": after.qpos, "qvel": after.qvel, "act": after.act}
        state |= self._held(self._present) | self._forces.present()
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
        needs_forces = after.needs_forces or bool(seen.solver_reads) or self.settle_steps > 0
        report = TaskReport(observation, info, judge(), needs_forces)
        for name in self._changed(step.state, seen.state):  # Only now, since poses are found lazily.
            self._engine.extra_state[name].set(seen.state[name].ravel())
        return report

    def _update(self, seen: Access, step: Access, resetting: Scalar) -> None:
        """Gives `seen` what `update` leaves, but for a world that was just reset."""
        state, kept = step.state | {name: step.state[name].copy() for name in HELD}, self._kept()
        stream = self._step_stream(skip=resetting)
        self.methods.update(replace(step, state=state, kept=kept, writable=IN_UPDATE, stream=stream))

        def chosen(old: Vector, new: Vector) -> Vector:
            return vector(where(resetting, old.ravel(), new.ravel())).reshape(old.shape)

        seen.state |= {name: chosen(step.state[name], state[name]) for name in HELD}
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
        self._varied.show(_model_fields(state))
        data = self._data(zeros(self._model.nq), State(state["qpos"].copy(), state["qvel"].copy()))
        return ProbedReadings(data, lambda: self._touching(state))

    def _touching(self, state: Named) -> Touching:
        """Each collision pass lengthens the kernel, so the latest serves until the pose changes."""
        names = ["qpos", "mocap_pos", "mocap_quat", *(name for name in state if name.startswith(MODEL))]
        pose = current_block(), *(x for name in names for x in state[name].flat)
        if self._probed is None or self._probed[0] != pose:
            self._varied.assign(_model_fields(state))
            self._engine.place(*self._engine.skeleton.split(state["qpos"]))
            self._probed = pose, probe(self._engine.probed_collision().pairs)
        return self._probed[1]

    def _held(self, read: Callable[[str], Vector]) -> Named:
        held = {name: read(name).reshape(shape) for name, shape in HELD.items()}
        return held if self._model.switches_equalities else held | {"eq_active": vector(self._model.eq_active0 * 1.0)}

    def _changed(self, old: Named, new: Named) -> list[str]:
        """Which of the mocap poses and `eq_active` a method has changed."""
        names = [name for name in HELD if not all(map(same, old[name].flat, new[name].flat))]
        if "eq_active" in names and not self._model.switches_equalities:
            raise SwitchesEqualities
        return names

    def _present(self, name: str) -> Vector:
        return self._engine.extra_state[name].get() if name in self._engine.extra_state else zeros(0)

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

    def _kept_field(self, kind: str, name: str, shift: int) -> Field:
        row, shape = self._fields[f"{kind} {name}"]
        return Field(row + shift, shape)

    def _kept(self, shift: int = 0) -> dict[str, Named]:
        """With `shift`, from the rows that lie so much further on."""
        return {
            kind: {x: load_field(self._kept_field(kind, x, shift)).reshape(shape) for x, shape in shapes.items()}
            for kind, shapes in self.declared.kept.items()
        }

    def _keep(self, access: Access, shift: int = 0) -> None:
        """No reset would clear a NaN from the persistent memory, so an entry keeps its value in place of one."""
        for kind, arrays in (access.kept or {}).items():
            for name, values in arrays.items():
                field, new = self._kept_field(kind, name, shift), values.ravel()
                store_field(field, where(_is_finite(new), new, load_field(field)) if kind == "persistent" else new)

    def _step_stream(self, skip: Scalar = False) -> TracedStream:
        self._step_streams.append(TracedStream(self._draws, skip=skip))
        return self._step_streams[-1]

    def _clock(self, elapsed: Node | None) -> Named:
        steps = 0.0 if elapsed is None else step_count(elapsed)
        return {"steps": np.array(steps, object), "dt": np.array(self._dt.load(), object)}


def _model_fields(state: Named) -> Named:
    return {name.removeprefix(MODEL): values for name, values in state.items() if name.startswith(MODEL)}


def _is_finite(values: Vector) -> Vector:
    return vector(magnitude_bits([x]) < to_bits(np.inf) for x in values)


def _copy_rows(rows: range, source: int, target: int) -> None:
    """`source` and `target` are shifts of the rows."""
    loop(rows.start, rows.stop, lambda row, _: STATE.store(STATE.load(row + source), row + target))


def _elapsed() -> Scalar:
    return Place("state[at(STATE_ELAPSED)]", STATE.kind).load()
