"""Traces a model and a task into WGSL: one kernel for the thread engine, or the task's and the team's."""

import dataclasses
import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from phyz_env._assets import shader
from phyz_env._observations import entries
from phyz_env._physics.collision.hull_addresses import hulls_out_of_reach, put_at_front
from phyz_env._physics.collision.mesh import Hull
from phyz_env._physics.collision.narrowphase import NarrowPhases
from phyz_env._physics.collision.probe import record_gaps
from phyz_env._physics.data.data import Data
from phyz_env._physics.data.distances import measured_in
from phyz_env._physics.forward import ThreadEngine
from phyz_env._physics.integrators import CARRIES
from phyz_env._physics.model import Model
from phyz_env._physics.smooth.delay import HISTORY
from phyz_env._physics.team.engine import TeamEngine
from phyz_env._physics.team.handover import CONTACT_WORDS
from phyz_env._physics.team.kernel import TeamKernel, TeamShape, build_team_kernel
from phyz_env._program import suspects
from phyz_env._program.buffers import (
    DIVERGED_STATE,
    STATE,
    Fields,
    Status,
    load,
    load_field,
    result,
    store,
    store_field,
)
from phyz_env._program.randomisation.draws import VARIED, Draws
from phyz_env._program.randomisation.variation import DRAWN_FIELDS, Variation
from phyz_env._program.seeding import ziggurat_table
from phyz_env._program.suspects import Suspect
from phyz_env._program.task_stages import SwitchesEqualities, TaskStages
from phyz_env._tasks.base import Task
from phyz_env._tasks.methods import Outcome
from phyz_env._tasks.world.access import Named
from phyz_env._trace.graph import BOOL, U32, Scalar, Trace, Vector
from phyz_env._trace.ops import (
    any_of,
    from_bits,
    maximum,
    opaque,
    to_bits,
    vector,
    where,
)
from phyz_env._trace.runs import largest_bits, store_all, store_gathered
from phyz_env._trace.variables import Place, loop, when
from phyz_env._trace.wgsl import print_constants, print_trace

FINAL = "final "  # begins the name of a same-step copy of a result
INFO = "info "  # begins that of an info entry, since a task may call one anything
FLAG_FIELDS = ("terminated", "truncated", "diverged", "contact_overflow")
ALARMS = "alarms"  # a row of the results that all worlds share, with the faults of all steps so far
_NEXT_REPEAT = "next_repeat"  # a field of the results: the one that a world takes next, and 0 between steps

# Dynamics of more operations than this outgrow a GPU's instruction cache, and fetching them sets the pace.
# A large workgroup that barriers keep together then shares the fetches.
_LOCKSTEP_OPERATIONS = 5000
_LOCKSTEP_WORKGROUP, _FREE_WORKGROUP = 256, 32


@dataclass(frozen=True, kw_only=True)
class Options:
    max_contacts: int | None = None
    least_room: int = 0  # for contacts
    joint_actuation: bool = False
    clip_actions: bool = False
    action_repeat: int = 1
    split_step: bool = False  # A step takes several dispatches, as the driver cuts long loops short or has a watchdog.
    lockstep: bool | None = False  # None leaves it to the size of the dynamics.
    team: TeamShape | None = None  # None selects the thread engine.
    variation: Variation = dataclasses.field(default_factory=Variation)
    final_poses: bool = False  # A same-step reset first keeps the pose that ended the episode, to be drawn.


@dataclass(frozen=True)
class Program:
    source: str
    table: NDArray[np.uint32]
    state: Fields
    results: Fields
    blocks: dict[str, int]  # of the observation
    observations: dict[str | None, str]  # each entry's field of the results; the key None stands for a plain Box
    reset_info: tuple[str, ...]  # reported by steps too
    step_info: tuple[str, ...]
    action_bounds: NDArray[np.float32]  # of shape (2, size)
    steps_draw: bool  # from the worlds' streams, as resets do
    max_contacts: int
    may_drop_contacts: bool  # Otherwise a world that has more diverges.
    layout: str
    scratch_words: int  # for each world of a dispatch
    team: TeamKernel | None  # With one, `source` is only the task's kernel.
    contacts_at: int  # in a world's scratch words, where the team stores its contacts; 0 if the task reads none
    reset_needs_forces: bool
    task_tables: Mapping[str, NDArray[np.float32]]  # They follow `table` in its buffer.
    reward_terms: tuple[str, ...]  # those that the info reports
    suspects: Sequence[Suspect]
    observe_digest: str  # of what the task's `observe` and `info` compute
    has_substep: bool
    settle_steps: int
    assigned_fields: frozenset[str]  # of the model, by the task's `reset`


class _Physics(NamedTuple):
    """What an engine adds to a program."""

    layout: str
    shaders: tuple[str, ...]
    constants: Mapping[str, int | bool]
    text: str
    max_contacts: int
    scratch_words: int
    team: TeamKernel | None = None
    contacts_at: int = 0


def build_program(model: Model, task: Task, options: Options, dt: float = math.nan) -> Program:
    """With `dt`, the seconds in a step, a task's periodic functions of time stay exact in long episodes."""
    try:
        return _built(model, task, options, dt)
    except SwitchesEqualities:
        return _built(model.with_switches(), task, options, dt)


def _built(
    model: Model, task: Task, options: Options, dt: float, first_hulls: dict[int, Hull] | None = None
) -> Program:
    trace = Trace()
    trace.table += ziggurat_table().tolist()
    put_at_front(trace, first_hulls or {})
    shared: dict[str, int | bool] = {f"STATUS_{flag.name}": flag.value for flag in Status}
    shared["SPLIT_STEP"] = options.split_step
    with trace.recording():
        stages = _Stages(model, task, options, dt)
        trace.stage(stages.draws.vary_model, resetting=BOOL)
        trace.stage(stages.task.begin_step)
        trace.stage(stages.task.control_substep, index=U32)
        trace.stage(stages.task.end_substeps)
        trace.stage(stages.load_state)
        trace.stage(stages.task.reset_state)
        if stages.task.probes:
            record_gaps(trace, stages.engine.probed_collision().pairs)
        trace.stage(stages.hold_state, fresh=BOOL)
        trace.stage(stages.engine.clear_lag)
        if isinstance(engine := stages.engine, ThreadEngine):
            physics = _with_threads(trace, stages, engine, options)
        else:
            physics = _with_teams(trace, stages, engine, options, shared)
    if late := hulls_out_of_reach(trace):
        return _built(model, task, options, dt, late)

    constants = shared | {"RESET_NEEDS_FORCES": stages.needs_forces, "STEPS_DRAW": stages.task.steps_draw}
    constants |= {"HAS_SUBSTEP": stages.task.declared.substeps, "SETTLE_STEPS": stages.task.settle_steps}
    constants |= {"RESET_ASSIGNS": bool(stages.draws.assigned)}
    constants |= {"TASK_TABLES": len(trace.table), "SUSPECT_SHIFT": suspects.SHIFT}
    constants |= {f"STATE_{name.upper()}": stages.state[name].row for name in _Stages.COUNTERS}
    constants |= {f"RESULT_{name.upper()}": stages.results[name].row for name in ("status", *FLAG_FIELDS, ALARMS)}
    next_repeat = stages.results[_NEXT_REPEAT].row if options.action_repeat > 1 else 0
    constants |= {"ACTION_REPEAT": options.action_repeat, "RESULT_NEXT_REPEAT": next_repeat}
    shaders = (
        *(f"env/{name}" for name in ("settings", "numeric", "random", "loop_guard", "episode")),
        *physics.shaders,
        *(["env/probe"] if stages.task.probes else []),
    )
    return Program(
        "\n".join([print_constants({**constants, **physics.constants}), *map(shader, shaders), physics.text]),
        np.array(trace.table, np.uint32),
        stages.state,
        stages.results,
        stages.blocks,
        stages.observations,
        stages.reset_info,
        stages.step_info,
        stages.task.declared.action_bounds,
        stages.task.steps_draw,
        physics.max_contacts,
        options.max_contacts is not None,
        physics.layout,
        physics.scratch_words,
        physics.team,
        physics.contacts_at,
        stages.needs_forces,
        stages.task.declared.tables,
        stages.reward_terms,
        stages.suspects,
        stages.task.methods.digest("observe", "info"),
        stages.task.declared.substeps,
        stages.task.settle_steps,
        frozenset(stages.draws.assigned),
    )


def _with_threads(trace: Trace, stages: "_Stages", engine: ThreadEngine, options: Options) -> _Physics:
    first = len(trace.stages)
    constants = engine.record(trace)
    names = [stage.name for stage in trace.stages[first:]]
    trace.stage(stages.store_partial)
    stages.record_report(trace)
    trace.stage(engine.sense)
    phases = _narrow_phases(trace, engine.model, engine.collision.narrow_phases.types)
    printed = print_trace(trace)
    large = sum(printed.operations[name] for name in names) > _LOCKSTEP_OPERATIONS
    lockstep = large if options.lockstep is None else options.lockstep
    lockstep &= not stages.task.settle_steps  # The other worlds would take those steps too.
    constants |= phases.constants | {
        "WORKGROUP_SIZE": _LOCKSTEP_WORKGROUP if lockstep else _FREE_WORKGROUP,
        "LOCKSTEP": lockstep,
        "SCRATCH_WORDS": printed.scratch_words,
    }
    layout = "lockstep" if lockstep else "free"
    shaders = (*phases.shaders, *engine.shaders, f"env/layout_{layout}", "env/thread_step")
    return _Physics(layout, shaders, constants, printed.text, engine.collision.capacity, printed.scratch_words)


def _with_teams(
    trace: Trace, stages: "_Stages", engine: TeamEngine, options: Options, shared: dict[str, int | bool]
) -> _Physics:
    assert options.team
    stages.record_report(trace)
    stages.needs_forces |= engine.actuates_after_reset(trace)
    probed = engine.record_probe(trace) if stages.task.probes else None
    colliding = probed.narrow_phases.types if probed else ()
    phases = _narrow_phases(trace, engine.model, colliding) if probed or measured_in(trace).phases else None
    printed, handover = print_trace(trace), engine.handover
    team = build_team_kernel(
        engine,
        options.team,
        options.max_contacts,
        options.least_room,
        shared | {"FIRST_VARIED": stages.draws.first_row},
    )
    constants = handover.constants() | {"ROW_WORDS": handover.words, "MAX_CONTACTS": team.max_contacts}
    constants = (probed.constants() if probed else {}) | (phases.constants if phases else {}) | constants
    shaders = (
        *(phases.shaders if phases else ()),
        *(["physics/collision/candidates"] if probed else ()),
        "env/team_step",
    )
    words = handover.words + printed.scratch_words
    contacts = engine.contacts_are_read * handover.solutions * team.max_contacts * CONTACT_WORDS
    sizes = team.max_contacts, words + contacts
    return _Physics("team", shaders, constants, printed.text, *sizes, team, words if contacts else 0)


def _narrow_phases(trace: Trace, model: Model, colliding: Collection[tuple[int, int]]) -> NarrowPhases:
    """Those of some colliding types of geom and of the distances that the task reads. Reserves their private words."""
    measured = measured_in(trace)
    phases = NarrowPhases(colliding, model.hulls | measured.hulls, measured.phases)
    trace.private_words += phases.private_words
    return phases


class _Stages:
    """Moves a world between the buffers, the dynamics and the task."""

    COUNTERS = ("stream", "elapsed", "ended", "requested", "faults")

    def __init__(self, model: Model, task: Task, options: Options, dt: float) -> None:
        self.state, self.results = Fields(), Fields()
        for name in self.COUNTERS:
            self.state.add(name, 8 if name == "stream" else 1)
        self.draws = Draws(model, options.variation, self.state)
        self._model, self._task, self._options = self.draws.model, task, options
        joints, clip_actions = options.joint_actuation, options.clip_actions
        self.engine = (
            TeamEngine(self._model, joint_actuation=joints)
            if options.team
            else ThreadEngine(self._model, options.max_contacts, least_room=options.least_room, joint_actuation=joints)
        )
        self.state.add("low", len(self.engine.skeleton.wide))
        for name, variables in self.engine.extra_state.items():
            self.state.add(name, len(variables))
        self.task = TaskStages(task, self.engine, self.draws, self.state, dt, joints=joints, clip_actions=clip_actions)
        self._resumes = options.split_step and not options.team  # A team resumes from its row of the scratch buffer.
        if options.split_step:  # With either engine, so that an env can change from one to the other.
            self.state.add("partial", model.nq + model.nv + model.na)

    def record_report(self, trace: Trace) -> None:
        trace.stage(self.report, resetting=BOOL, first_round=BOOL, advances=BOOL, fresh=BOOL)
        trace.stage(self.clear_report)
        trace.stage(self.keep_final_report)

    def load_state(self) -> None:
        m, extra_state = self._model, self.engine.extra_state
        base, offset = self.task.stored_position()
        v, extra = load("v", m.nv), {name: load_field(self.state[name]) for name in extra_state}
        if self._resumes:
            resume, whole = Place("settings.resume", U32).load() > 0, [*offset, *v, *extra.get("act", ())]
            resumed = where(resume, load_field(self.state["partial"]), vector(whole))
            offset, v, extra["act"] = np.split(resumed, [m.nq, m.nq + m.nv])
        self.engine.set_idle(0.0)
        self.engine.start(base, offset, v, self.task.controls())
        self.engine.set_extra_state(extra)

    def hold_state(self, fresh: Scalar) -> None:
        """Takes the place of `reset_state` for a world that is only observed."""
        engine = self.engine
        engine.set_idle(where(fresh, 1.0, 0.0))
        engine.start(*self.task.stored_position(), load("v", self._model.nv), self.task.latest_controls(fresh))
        engine.set_extra_state({name: load_field(self.state[name]) for name in engine.extra_state})

    def store_partial(self) -> None:
        """The buffers keep the state from before the step, for the task to read."""
        if self._resumes:
            data = self.engine.data(self.engine.base())
            store_field(self.state["partial"], [*data.now.offset, *data.now.velocity, *data.act])
            for name in filter(self.state.__contains__, (*CARRIES, HISTORY)):
                store_field(self.state[name], self.engine.extra_state[name].get())

    def report(self, resetting: Scalar, first_round: Scalar, advances: Scalar, fresh: Scalar) -> Scalar:
        """Stores the state and the results, and gives the status of a step.

        Unless the world `advances`, only the observation and a reset's info are stored. A `fresh` world has taken no
        step since its reset.
        """
        base = self.engine.base()
        after = self.engine.data(base, resetting)
        observation, described, outcome, self.needs_forces = self.task.report(after, base, resetting, fresh)
        self.blocks = {name: block.size for name, block in entries(observation).items() if name is not None}
        if self._task.flat_observation and isinstance(observation, dict):
            observation = np.concatenate(list(observation.values()))
        self.reset_info, self.step_info = tuple(described), tuple(outcome.info)
        self.reward_terms = tuple(name for name in outcome.terms if name in outcome.info)

        self.results.add("status")
        reward = result(self.results.add("reward"))
        kept = where(first_round & advances, 0.0, from_bits(reward.load(0)))
        earned = where(resetting, kept, self._over_repeats("reward", outcome.reward))
        reward.store(to_bits(earned), 0)
        outputs: Named = described | {name: where(resetting, 0.0, x) for name, x in outcome.info.items()}
        outputs = {INFO + name: values for name, values in outputs.items()}
        seen = entries(observation)
        self.observations = {key: "observation" if key is None else f"observation {key}" for key in seen}
        outputs |= {self.observations[key]: values for key, values in seen.items()}
        self._lay_out(outputs)
        for name in (INFO + term for term in self.reward_terms):
            outputs[name] = where(resetting, 0.0, self._over_repeats(name, outcome.terms[name.removeprefix(INFO)]))
        largest_output = maximum(self._store_outputs(outputs, advances), largest_bits([earned]))
        inputs = [*self.task.action(), *(self.task.controls() if self.task.declared.controls else ())]
        largest_output = maximum(largest_output, where(resetting, np.uint32(0), largest_bits(inputs)))
        blown = self._store_state(base, after, advances) > to_bits(DIVERGED_STATE)
        flags = (outcome.terminated, Status.TERMINATED), (outcome.truncated, Status.TRUNCATED)
        terminated, truncated = (where(holds, np.uint32(flag), np.uint32(0)) for holds, flag in flags)

        def diverged() -> list[Scalar]:
            return [
                self._suspect(outcome, resetting, blown) * 2**suspects.SHIFT + (Status.TERMINATED | Status.DIVERGED)
            ]

        unsound = blown | (largest_output > to_bits(suspects.LARGEST_OUTPUT))
        return when(unsound | any_of(holds for _, holds in self.draws.faults()), diverged, [terminated | truncated])[0]

    def _suspect(self, outcome: Outcome, resetting: Scalar, blown: Scalar) -> Scalar:
        """The number of the first value that is not finite. Once the state has blown up, no result is to blame."""
        search, stepped, actions = suspects.Search(), ~resetting, self.task.declared.action_bounds.shape[1]
        for fault in self.draws.faults():
            search.add_fault(*fault)
        search.add(Suspect(suspects.ACTION, (actions,)), Place(f"action[world * {actions}u + {{}}]").load, stepped)
        if controls := self.state.get("controls"):
            search.add(
                Suspect(suspects.CONTROLS, controls.shape), lambda k: from_bits(STATE.load(k + controls.row)), stepped
            )
        for name, term in outcome.terms.items():
            search.add(Suspect(suspects.term(name), ()), partial(lambda x, _: x, term), stepped & ~blown)
        fields = {suspects.observation(key): self.results[name] for key, name in self.observations.items()}
        fields |= {suspects.info(name): self.results[INFO + name] for name in (*self.reset_info, *self.step_info)}
        for name, field in fields.items():
            read = partial(lambda place, k: from_bits(place.load(k)), result(field))
            search.add(Suspect(name, field.shape), read, resetting | ~blown)
        self.suspects = search.suspects
        return search.found

    def clear_report(self) -> None:
        for name in ("reward", *self._reported):
            field = self.results[name]
            loop(0, field.width, partial(lambda place, k, _: place.store(0, k), result(field)))

    def keep_final_report(self) -> None:
        def copy(source: Place, target: Place, k: Scalar, _: Vector) -> None:
            target.store(source.load(k), k)

        for name in self._reported:
            field = self.results[name]
            loop(0, field.width, partial(copy, result(field), result(self.results[FINAL + name])))
        if self._options.final_poses:
            names = (
                "low",
                "mocap_pos",
                "mocap_quat",
                *(VARIED + name for name in DRAWN_FIELDS),
            )
            pose = {name: load_field(self.state[name]) for name in names if name in self.state}
            for name, values in (pose | {"q": load("q", self._model.nq)}).items():
                store_field(self.state.add(FINAL + name, len(values)), values)

    def _over_repeats(self, name: str, value: Scalar) -> Scalar:
        """Adds what the earlier repeats of this step have left in a field of the results."""
        if self._options.action_repeat == 1:
            return value
        earlier = from_bits(result(self.results[name]).load(0))
        return value + where(Place("settings.repeat", U32).load() > 0, earlier, 0.0)

    def _lay_out(self, outputs: Named) -> None:
        self._reported = tuple(outputs)
        for prefix in ("", FINAL):
            for name, values in outputs.items():
                self.results.add(prefix + name, *np.shape(values))
        for name in (*FLAG_FIELDS, ALARMS, *[_NEXT_REPEAT] * (self._options.action_repeat > 1)):
            self.results.add(name)

    def _store_outputs(self, outputs: Named, advances: Scalar) -> Scalar:
        """Fills the results. Gives the bits of their largest magnitude."""
        of_steps = [INFO + name for name in self.step_info]

        def store_some(names: Iterable[str]) -> None:
            for name in names:
                place, values = result(self.results[name]), np.ravel(outputs[name])
                if self._options.team:  # Beside a team's step, the loop takes little time.
                    store_gathered(place, values)
                else:
                    store_all(place, map(to_bits, values))

        when(advances, lambda: store_some(of_steps))
        store_some(name for name in outputs if name not in of_steps)
        return largest_bits(x for values in outputs.values() for x in np.ravel(values))

    def _store_state(self, base: Vector, data: Data, advances: Scalar) -> Scalar:
        """Gives the bits of the state's largest magnitude."""
        q, offset, low = data.qpos.copy(), data.now.offset, []
        for k in self.engine.skeleton.wide:  # Knuth's two-sum: what rounding takes from base + offset.
            q[k] = opaque(q[k])
            taken = opaque(q[k] - base[k])
            low.append(opaque(base[k] - opaque(q[k] - taken)) + opaque(offset[k] - taken))
        engine = self.engine
        lag = {"lag": data.lagging.offset - offset} if "lag" in self.state else {}

        def store_state() -> None:
            """It reads the engine's vectors within the branch, so that long ones are copied by loops."""
            for buffer, values in (("q", q), ("v", engine.data(base).qvel), ("qdd", engine.acceleration())):
                store(buffer, values)
            extra = {name: variables.get() for name, variables in engine.extra_state.items()}
            for name, values in (extra | lag | {"low": vector(low)}).items():
                store_field(self.state[name], values)

        when(advances, store_state)
        extras = (x for variables in engine.extra_state.values() for x in variables.get())
        return largest_bits([*q, *data.qvel, *engine.acceleration(), *extras])
