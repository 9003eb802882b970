"""The task's part in the stages of the kernel: what each of its methods sees, and where its changes go."""

import itertools
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from phyz_env._physics.data.data import Data, State
from phyz_env._physics.engine import Engine
from phyz_env._physics.integrators import V_CARRY
from phyz_env._physics.model import Model
from phyz_env._program.buffers import STATE, Fields, load, load_field, store, store_field
from phyz_env._tasks.access import Access
from phyz_env._tasks.arrays.counts import KnownPlace, step_count
from phyz_env._tasks.base import Task, parameters
from phyz_env._tasks.methods import Named, Outcome, TaskMethods
from phyz_env._tasks.random import Random, has_drawn
from phyz_env._trace.graph import Node, Scalar, Vector
from phyz_env._trace.ops import clip, equal, same, vector, where, zeros
from phyz_env._trace.variables import Place

PARAMETER, KEPT = "parameter ", "memory "  # begin the names of the task's own fields of the worlds' state
_MOCAP = {"mocap_pos": 3, "mocap_quat": 4}
_FIRST_CONTROLS = "first_controls"  # a field of the state, unless every reset leaves the same


class TaskReport(NamedTuple):
    observation: Named | Vector
    info: Named
    outcome: Outcome
    needs_forces: bool


def control_bounds(m: Model, joint_actuation: bool) -> NDArray[np.float32]:
    """Of shape (2, nu)."""
    unlimited = np.array([-np.inf, np.inf])
    if joint_actuation:
        return np.tile(unlimited, (m.nv, 1)).T.astype(np.float32)
    return np.where(m.actuator_ctrllimited[:, None], m.actuator_ctrlrange, unlimited).T.astype(np.float32)


class TaskStages:
    """Adds its own to the state's `fields`. `dt` is NaN for a kernel that envs of any time step share."""

    def __init__(
        self, task: Task, engine: Engine, fields: Fields, dt: float, *, joints: bool, clip_actions: bool
    ) -> None:
        self._dt = KnownPlace("settings.dt", value=dt)
        self._engine, self._model, self._fields = engine, engine.model, fields
        self._joints, self._clip_actions = joints, clip_actions
        bounds = control_bounds(self._model, joints)
        self.methods, self._controls = TaskMethods(task, self._model, bounds), bounds.shape[1]
        self._parameter_names = list(given := parameters(task))
        for name, value in given.items():
            fields.add(PARAMETER + name, *np.shape(value))
        for name, shape in self.methods.memory.items():
            fields.add(KEPT + name, *shape)
        if self.methods.controls:
            fields.add("controls", self._controls)
        self._draws, self._step_randoms = itertools.count(1), list[Random]()

    @property
    def steps_draw(self) -> bool:
        """Whether more than `reset` takes from the world's stream."""
        return any(map(has_drawn, self._step_randoms))

    def action(self) -> Vector:
        return load("action", self.methods.action_bounds.shape[1])

    def controls(self) -> Vector:
        return load_field(self._fields["controls"]) if self.methods.controls else self._clipped_action()

    def stored_position(self) -> tuple[Vector, Vector]:
        return self._engine.skeleton.split(load("q", self._model.nq), load_field(self._fields["low"]))

    def begin_step(self) -> None:
        """Runs `control`, once for each step. It changes only the buffers, from which the physics then starts."""
        if not self.methods.controls:
            return
        access = self._before()
        state = access.state
        state |= {name: self._stored(name).reshape(-1, width) for name, width in _MOCAP.items()}
        state |= {
            "ctrl": self.controls(),
            "action": self._clipped_action(),
            "xfrc_applied": zeros(self._model.nbody, 6),
        }
        state |= self._clock(_elapsed())
        old = {name: values.copy() for name, values in state.items()}
        writable = ("qvel", "xfrc_applied", "memory", *_MOCAP)
        access = replace(access, memory=self._kept(), writable=writable, random=self._step_random())
        store_field(self._fields["controls"], self.methods.control(access, self._parameters()))
        self._keep(access)
        if not all(map(same, old["qvel"], state["qvel"])):
            store("v", state["qvel"])
            kept = where(vector(map(equal, old["qvel"], state["qvel"])), self._stored(V_CARRY), 0.0)
            store_field(self._fields[V_CARRY], kept)
        for name in _MOCAP:
            if not all(map(same, old[name].flat, state[name].flat)):
                store_field(self._fields[name], state[name].flat)
        for body, wrench in enumerate(state["xfrc_applied"]):
            if not all(same(x, 0.0) for x in wrench):
                store_field(self._fields.add(self._engine.apply_force_to(body), 6), wrench)

    def reset_state(self) -> None:
        m, engine, key = self._model, self._engine, self.methods.keyframe
        state = {"qpos": vector(m.qpos0), "qvel": zeros(m.nv), "ctrl": zeros(self._controls)}
        if key is not None:
            state |= {"qpos": vector(m.key_qpos[key]), "qvel": vector(m.key_qvel[key])}
            state |= {} if self._joints else {"ctrl": vector(m.key_ctrl[key])}
        state |= engine.initial_extra_state(key)
        writable = (*state, "memory")
        state |= self._clock(None) | {"action": zeros(self.methods.action_bounds.shape[1])}

        def posed() -> Data:
            now = State(state["qpos"].copy(), state["qvel"].copy())
            return Data(engine.skeleton, zeros(m.nq), now, lambda: now, zeros(m.nv))

        memory = {name: zeros(*shape) for name, shape in self.methods.memory.items()}
        access = Access("", m, posed, state, memory, writable, random=Random(self._draws, may_repeat=True))
        self.methods.reset(access, self._parameters())
        self._keep(access)
        base, offset = engine.skeleton.split(state["qpos"])
        engine.start(base, offset, state["qvel"], state["ctrl"])
        engine.set_extra_state(state)
        if self.methods.controls:
            store_field(self._fields["controls"], state["ctrl"])
        else:
            self._first_controls = state["ctrl"]
            if any(isinstance(x, Node) for x in state["ctrl"]):
                store_field(self._fields.add(_FIRST_CONTROLS, self._controls), state["ctrl"])

    def latest_controls(self, fresh: Scalar) -> Vector:
        """Those of the last step, or those that the reset left if the world is `fresh` from it."""
        if self.methods.controls:
            return self.controls()
        first = self._stored(_FIRST_CONTROLS) if _FIRST_CONTROLS in self._fields else self._first_controls
        return vector(where(fresh, first, self.controls()))

    def report(self, after: Data, base: Vector, resetting: Scalar, fresh: Scalar) -> TaskReport:
        """Runs the methods that follow the physics. A world that has not just stepped runs all, and keeps only some."""
        methods, values, extra = self.methods, self._parameters(), self._engine.extra_state
        state = {"qpos": after.qpos, "qvel": after.qvel, "act": after.act, "xfrc_applied": zeros(self._model.nbody, 6)}
        state |= {name: (extra[name].get() if name in extra else zeros(0)).reshape(-1, n) for name, n in _MOCAP.items()}
        for body, variables in self._engine.skeleton.xfrc_applied.items():
            state["xfrc_applied"][body] = variables.get()
        action = self._clipped_action()
        state |= {"action": action, "ctrl": self.controls() if methods.controls else action}
        state |= self._clock(finished := _elapsed() + 1)
        step = Access("", self._model, lambda: after, state, self._kept(), stepped=True, previous=self._before(base))
        judge: Callable[[], Outcome] = cache(lambda: methods.outcome(step, values))

        seen = replace(step, state=dict(state), previous=None, solver_reads=set())
        if methods.updates:
            judge()
            self._update(seen, step, values, resetting)
        seen.state |= {"action": where(fresh, 0.0, action), "ctrl": self.latest_controls(fresh)}
        seen.state |= self._clock(where(resetting, _elapsed(), finished))
        observation = methods.observe(replace(seen, random=self._step_random()), values)
        info = methods.info(seen, values)
        needs_forces = after.needs_forces or bool(seen.solver_reads)
        report = TaskReport(observation, info, judge(), needs_forces)
        for name in _MOCAP.keys() & extra.keys() if methods.updates else ():  # Only now, since poses are found lazily.
            extra[name].set(seen.state[name].ravel())
        return report

    def _update(self, seen: Access, step: Access, values: Named, resetting: Scalar) -> None:
        """Gives `seen` what `update` leaves, but for a world that was just reset."""
        state, memory = step.state | {name: step.state[name].copy() for name in _MOCAP}, self._kept()
        random = self._step_random(skip=resetting)
        access = replace(step, state=state, memory=memory, writable=("memory", *_MOCAP), random=random)
        self.methods.update(access, values)

        def chosen(old: Vector, new: Vector) -> Vector:
            return vector(where(resetting, old.ravel(), new.ravel())).reshape(old.shape)

        seen.state |= {name: chosen(step.state[name], state[name]) for name in _MOCAP}
        seen.memory = {name: chosen(old, memory[name]) for name, old in (step.memory or {}).items()}
        self._keep(seen)

    def _before(self, base: Vector | None = None) -> Access:
        """The world before the step, which the buffers still hold. Its lag is kept only if the task reads it."""
        m, (stored_base, offset) = self._model, self.stored_position()
        now = State(offset, load("v", m.nv))

        def lagging() -> State:
            lag = self._fields.get("lag") or self._fields.add("lag", m.nq)
            return State(now.offset + load_field(lag), now.velocity)

        data = Data(self._engine.skeleton, stored_base if base is None else base, now, lagging, zeros(m.nv))
        data.act = self._stored("act")
        state = {"qpos": data.qpos, "qvel": data.qvel.copy(), "act": data.act}
        return Access("world.previous", m, lambda: data, state)

    def _clipped_action(self) -> Vector:
        action = self.action()
        return vector(clip(action, *self.methods.action_bounds.astype(object))) if self._clip_actions else action

    def _stored(self, name: str) -> Vector:
        return load_field(self._fields[name]).reshape(self._fields[name].shape) if name in self._fields else zeros(0)

    def _parameters(self) -> Named:
        return {name: self._stored(PARAMETER + name) for name in self._parameter_names}

    def _kept(self) -> Named:
        return {name: self._stored(KEPT + name) for name in self.methods.memory}

    def _keep(self, access: Access) -> None:
        for name, values in (access.memory or {}).items():
            store_field(self._fields[KEPT + name], values.flat)

    def _step_random(self, skip: Scalar = False) -> Random:
        self._step_randoms.append(Random(self._draws, skip=skip))
        return self._step_randoms[-1]

    def _clock(self, elapsed: Node | None) -> Named:
        steps = 0.0 if elapsed is None else step_count(elapsed)
        return {"steps": np.array(steps, object), "dt": np.array(self._dt.load(), object)}


def _elapsed() -> Scalar:
    return Place("state[at(STATE_ELAPSED)]", STATE.kind).load()
