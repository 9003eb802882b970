"""Copies an env's state into a checkpoint, and restores it. Fields are stored by name, and not by position."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from phyz_env._env.checkpoint import match
from phyz_env._env.checkpoint.format import Checkpoint, stored_seeds
from phyz_env._env.core import Core, PendingStep
from phyz_env._gpu import runtime
from phyz_env._migrations import ADDED_FIELDS
from phyz_env._program.constants import INDEX
from phyz_env._program.randomisation.draws import RECOMPUTED
from phyz_env._program.task_stages import SUBSTEP
from phyz_env._tasks.base import task_name
from phyz_env._tasks.declarations import replacing_table
from phyz_env._tasks.errors import is_built_in
from phyz_env.compute._moments import START
from phyz_env.compute._rows import Part

_TRANSIENT = (
    "partial",
    "faults",
    "requested",
    SUBSTEP,
)  # They hold nothing between steps, and not every adapter has them.
_LAG = "field lag"  # Only a task that reads earlier poses has it, which an edit to the reward may change.
_TABLE = "table "  # begins the name, among the model's numbers, of a table that `set_table` has replaced
_FIELD, _RESULT, _EXACT, _NOISE = "field ", "field latest ", "exact ", "noise"
_LOW = "field low"
_FINAL_POSE = "field final "  # Only an env that observes frames keeps it.


def capture(core: Core, owners: Mapping[str, Any]) -> Checkpoint:
    """`owners` are the spaces and envs whose random generators are saved too."""
    header = {
        "num_envs": core.config.count,
        "keywords": core.saved_keywords,
        "task": task_name(core.config.task),
        "observe": core.buffers.program.observe_digest,
        "kernel": match.kernel_of(core.buffers),
        "seeds": stored_seeds(core.streams.seeds),
        "generators": generator_states(owners),
        "wrappers": [],
    }
    worlds = {name: _rows(part, part.tensor.numpy(), core.config.count) for name, part in _fields(core).items()}
    worlds |= {_EXACT + name: values for name, values in core.attributes.parameters.exact.items()}
    if core.collector is not None:
        worlds[_NOISE] = core.collector.noise()
    declared = core.buffers.program.task_tables
    tables = {_TABLE + name: x for name, x in core.buffers.tables.items() if not np.array_equal(x, declared[name])}
    return Checkpoint(header, match.model_numbers(core.config.model) | tables, worlds)


def restorer(core: Core, owners: Mapping[str, Any], checkpoint: Checkpoint) -> Callable[[], None]:
    """Checks all of the checkpoint, and gives the function that puts it in place."""
    count, fields, parameters = core.config.count, _fields(core), core.attributes.parameters
    match.check_keywords(checkpoint, checkpoint.header["keywords"], core.saved_keywords, "env")
    match.check_task(checkpoint, core.config.task)
    checkpoint.check_count(count)
    corrected = match.check_model(checkpoint, core.config.model)
    for name in checkpoint.worlds.keys() - fields.keys():
        if name.startswith(_FIELD) and not name.startswith((_RESULT, _FINAL_POSE, _LAG)):
            checkpoint.refuse(f"does not fit this env, which has no {name!r}")

    def saved(name: str, like: Any) -> NDArray[Any]:
        return checkpoint.array("worlds", name, like.shape, like.dtype)

    rows: dict[Part, NDArray[Any]] = {}
    for name, part in fields.items():
        zeros = np.broadcast_to(np.zeros((), part.tensor.dtype), (count, part.width))
        optional = name.startswith((_FINAL_POSE, _LAG, *ADDED_FIELDS)) or (
            name.startswith(_RESULT) and " info " in name
        )
        stale = name == _LOW and "jnt_limited" in corrected  # Only hinges without limits have low-order words.
        rows[part] = zeros if stale or (optional and name not in checkpoint.worlds) else saved(name, zeros)
    exact = {name: saved(_EXACT + name, values) for name, values in parameters.exact.items()}
    for name, values in exact.items():
        match.check_parameter(checkpoint, parameters.why_fixed(name, values))
    tables = _tables(checkpoint, core.buffers.program.task_tables)
    digest = core.buffers.program.observe_digest
    edited = checkpoint.header.get("observe", digest) != digest and not is_built_in(core.config.task)
    noise = checkpoint.array("worlds", _NOISE, (count, 3), np.uint32) if _NOISE in checkpoint.worlds else None
    seeds, restore_generators = checkpoint.seeds, generator_restorer(owners, checkpoint)
    core.varied_values.admit_stored({name.removeprefix(_FIELD): rows[part] for name, part in fields.items()})
    if corrected:
        match.warn_of_corrections(checkpoint, corrected)
    else:
        match.warn_of_other_bits(checkpoint, core.buffers)

    def restore() -> None:
        if noise is not None:
            core.rollout_collector()
        core.started, core.ended = False, None  # A restore that is cut short must not be stepped.
        core.moments.advance()
        for part, values in rows.items():
            whole = np.zeros(part.tensor.shape, part.tensor.dtype)
            _rows(part, whole, count)[:] = values
            part.tensor.write(whole)
        core.buffers.outdate_constants()
        for name, table in tables.items():
            core.stepper.set_table(name, table)
        runtime.submit(core.device, core.refresher.after_upload(None) if edited else core.refresher.after_restore())
        if noise is not None:
            core.rollout_collector().set_noise(noise)
        parameters.exact, core.streams.seeds = exact, seeds
        restore_generators()
        core.moments.go_to(START, rows[fields[_FIELD + "elapsed"]][:, 0] == 0)
        core.started = True

    return restore


def pickled(core: Core, checkpoint: Callable[[], Checkpoint]) -> dict[str, Any]:
    """The state for `__reduce__`. It is empty for a closed env, whose copy is therefore a new env."""
    if core.closed:
        return {}
    step = core.unfinished_step()
    pending = None if step is None else step.action_dtype.name
    return {"_saved": (checkpoint().to_bytes(), core.started, pending)}


def unpickle(core: Core, state: dict[str, Any], restore: Callable[[Checkpoint], Any]) -> None:
    """Restores the entry that `pickled` made, if there is one, and removes it from `state`."""
    if "_saved" not in state:
        return
    data, started, pending = state.pop("_saved")
    checkpoint, own_seeds = Checkpoint.from_bytes(data), core.streams.seeds
    restore(checkpoint)
    core.started = started
    if not started and isinstance(checkpoint.seeds, range):  # Copies of an env that nobody has seeded must differ.
        core.streams.seed(range(own_seeds[0], own_seeds[-1] + 1), None)
    if pending is not None:
        core.pending = PendingStep(core.stepper.latest(), np.dtype(pending))


def generator_states(owners: Mapping[str, Any]) -> dict[str, Any]:
    """The generator states of the spaces and envs that have created their `np_random`."""
    generators = {name: owner._np_random for name, owner in owners.items() if owner._np_random is not None}
    return {name: match.plain(generator.bit_generator.state) for name, generator in generators.items()}


def generator_restorer(owners: Mapping[str, Any], checkpoint: Checkpoint) -> Callable[[], None]:
    generators = {}
    for name, state in checkpoint.header["generators"].items():
        if name in owners:
            try:
                kinds = {kind.__name__: kind for kind in np.random.BitGenerator.__subclasses__()}
                generators[name] = np.random.Generator(kinds[state["bit_generator"]]())
                generators[name].bit_generator.state = state
            except (KeyError, OverflowError, TypeError, ValueError) as error:
                checkpoint.refuse(f"is not valid: the generator of {name} cannot be restored ({error!r})")

    def restore() -> None:
        for name, generator in generators.items():
            owners[name]._np_random = generator

    return restore


def action_spaces(envs: Any) -> dict[str, Any]:
    return {"action_space": envs.action_space, "single_action_space": envs.single_action_space}


def _tables(checkpoint: Checkpoint, declared: Mapping[str, NDArray[np.float32]]) -> dict[str, NDArray[np.float32]]:
    """The tables that the checkpoint's env had been given, and the declared ones in place of the others."""
    tables = dict(declared)
    for key in (key for key in checkpoint.model if key.startswith(_TABLE)):
        try:
            tables[key.removeprefix(_TABLE)] = replacing_table(
                declared, key.removeprefix(_TABLE), checkpoint.model[key]
            )
        except (TypeError, ValueError) as error:
            checkpoint.refuse(f"does not fit this env: {error}")
    return tables


def _fields(core: Core) -> dict[str, Part]:
    """The fields to save. Constants computed from varied values are left out, since their layout may change."""
    left_out = (*_TRANSIENT, *RECOMPUTED, INDEX)
    return {_FIELD + name: part for name, part in core.buffers.contents.parts.items() if name not in left_out}


def _rows(part: Part, whole: NDArray[Any], count: int) -> NDArray[Any]:
    """A view of a host copy of the part's tensor, with a row for each world."""
    return np.lib.stride_tricks.as_strided(whole, (count, part.width), [4 * stride for stride in part.strides])
