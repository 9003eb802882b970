"""Sizes a team for a model, and joins the shaders, the tables and the traced passes into its kernel."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from phyz_env._assets import shader
from phyz_env._physics.collision.narrowphase import CONVEX
from phyz_env._physics.collision.room import possible_contacts, resting_contacts
from phyz_env._physics.model import IMPLICIT, RK4, Model
from phyz_env._physics.smooth.passive import any_passive
from phyz_env._physics.team.adhesion import adhesion_tables
from phyz_env._physics.team.contacts import TeamContacts
from phyz_env._physics.team.engine import TeamEngine
from phyz_env._physics.team.memory import QUADS, WORDS, Memory
from phyz_env._physics.team.noslip import TeamNoslip
from phyz_env._physics.team.passes import TeamPasses
from phyz_env._physics.team.rows import record_laws
from phyz_env._physics.varied import VariedModel
from phyz_env._trace.graph import F32, U32, Node, Scalar, Trace, pure
from phyz_env._trace.lanes import Passes
from phyz_env._trace.variables import lookup
from phyz_env._trace.wgsl import literal, print_constants, print_trace

_SHADERS = ("team", "smooth", "tendons", "collide", "contact", "rows", "cholesky", "solver", "step")
_HFIELD_LANES = 16
_FULL_STEPS = 1, 3, 5  # with elliptic cones, with friction loss, and otherwise. The first two make full steps cycle.
_CONTACT_BYTES = 40 << 10  # A world has room for this much of contacts, or for more if its model is large.
_PARTING_BYTES = 10 << 10  # for the directions that last parted the convex pairs. More pairs than fit share places.
_OTHER_BYTES, _TILE_BYTES = 96, 12  # of workgroup memory: counters and flags, and what islands need

# Those that are used most come first, for the workgroup memory that there is.
_SOLVER_ARRAYS = ("search", "right_side", "diagonal", "mass_search", "partial_sum", "hessian")
_WALKED_ARRAYS = ("search", "right_side", "diagonal", "dof_axes", "link_parent")  # in their place, without the Hessian
_BUSY_ARRAYS = ("dof_axes", "qacc", "imbalance", "momenta", "link_parent", "rows")


@dataclass(frozen=True)
class TeamShape:
    """How a team works on one adapter.

    Attributes:
        wide: Whether the dynamics and the solver are in float64.
        near_bytes: The workgroup memory that a team may take. The rest of its arrays are in buffers.
        coherent: Whether a workgroup's barrier orders its use of buffers too, so that they need none of their own.
    """

    lanes: int
    wide: bool
    near_bytes: int
    coherent: bool


@dataclass(frozen=True)
class TeamKernel:
    shape: TeamShape
    source: str
    table: NDArray[np.uint32]
    max_contacts: int
    far_words: tuple[int, int]  # of 32 bits, that a world has in the buffers `far_quads` and `far_words`


def build_team_kernel(
    engine: TeamEngine, shape: TeamShape, max_contacts: int | None, least_room: int, constants: Mapping[str, int | bool]
) -> TeamKernel:
    """`constants` are the env's: the status bits, `SPLIT_STEP`, and the state's row `FIRST_VARIED`."""
    m, collision = _with_team_reads(engine.model), engine.collision
    real, epsilon = ("f64", 2.0**-52) if shape.wide else ("f32", 2.0**-23)
    memory, tiles = Memory(8 if shape.wide else 4), -(-m.nv // 4)
    has_islands = len(set(engine.topology.dof_root)) > 1
    _add_solver_arrays(memory, m.nv, tiles, shape.lanes)

    trace, draft, laws = Trace(), Trace(), Trace()
    passes, made = Passes(trace), list[TeamPasses]()
    with draft.recording():
        draft.stage(lambda: made.append(TeamPasses(engine, m, memory, passes, wide=shape.wide)))
    rows, contacts = made[0].rows, TeamContacts(m, collision.pairs, collision.signs, epsilon)
    affordable = _CONTACT_BYTES // (16 * contacts.quads)
    noslip = TeamNoslip(m, collision.pairs, rows, contacts, epsilon) if m.noslip_iterations > 0 else None
    tables = engine.topology.tables() | collision.tables() | rows.tables() | (noslip.tables() if noslip else {})
    capstans, exact = made[0].capstans, made[0].exact_poses
    tables |= made[0].tendon_inertia.tables() | capstans.tables() | (exact.tables() if exact else {})
    tables["fixed_first_tile"] = _first_tiles(engine.topology.dof_root, [*rows.sparse_dofs, *capstans.dofs], tiles)
    paths = engine.topology.paths() if m.integrator == IMPLICIT else []
    tables |= _add_implicit_arrays(memory, paths, len(engine.skeleton.links)) if paths else {}
    tables |= (adhesion := adhesion_tables(m, collision.pairs))
    with trace.recording():
        contacts.record_making(trace)
        for name, values in tables.items():
            trace.stage(partial(lookup, _listed(values)), name, i=U32)
    with laws.recording():
        record_laws(laws, epsilon)
        contacts.record_solving(laws)
        if noslip:
            noslip.record(laws)

    has_hfield = collision.narrow_phases.has_terrain
    candidates = max(1, min(len(collision.pairs), max(64, 4 * len(collision.geoms))))
    memory.add("spheres", QUADS, len(collision.geoms), "collision")
    memory.add("exchange", QUADS, 2 * shape.lanes * has_hfield, "collision")
    memory.add("candidates", WORDS, candidates, "collision")
    wanted = max(_usual_room(engine, affordable), least_room, max_contacts or 0)
    room = min(possible_contacts(collision.pairs), wanted)
    most = room if max_contacts is None else min(room, max_contacts)
    if noslip:
        noslip.add_arrays(memory, room)
    budget = shape.near_bytes - _OTHER_BYTES - _TILE_BYTES * tiles * has_islands
    hessian_fits = memory.arrays["hessian"].length * memory.entry_bytes(QUADS) <= budget
    memory.bring_near([*(_SOLVER_ARRAYS if hessian_fits else _WALKED_ARRAYS), *_BUSY_ARRAYS, *memory.arrays], budget)
    partings = min(len(collision.pairs), _PARTING_BYTES // memory.entry_bytes(QUADS))
    partings *= any(pair.narrow_phase == CONVEX for pair in collision.pairs)
    memory.add("partings", QUADS, partings)
    memory.add("contacts", QUADS, room * contacts.quads)

    sizes: dict[str, int | bool] = {
        "LANES": shape.lanes,
        "HFIELD_LANES": min(_HFIELD_LANES, shape.lanes) * has_hfield,
        "NV": m.nv,
        "LINKS": len(engine.skeleton.links),
        "TILES": tiles,
        "STAGES": 4 if m.integrator == RK4 else 1,
        "HAS_ISLANDS": has_islands,
        "HAS_DAMPING": made[0].has_damping,
        "HAS_HEAVY_DAMPING": made[0].has_heavy_damping,
        "HAS_ADHESION": contacts.adhere,
        "HAS_ATTRACTION": contacts.adhere and any_passive(m),
        "IS_IMPLICIT": bool(paths),
        "LONGEST_PATH": max(map(len, paths), default=0),
        "HAS_NOSLIP": bool(noslip),
        "HAS_ADDED_INERTIA": len(made[0].tendon_inertia) > 0,
        "HAS_TENDON_PIECES": made[0].tendons.has_pieces,
        "HAS_JOINT_SUMS": made[0].has_joint_sums,
        "FULL_STEPS": _FULL_STEPS[0 if contacts.are_curved else 1 if rows.are_curved or capstans.tendons else 2],
        "COHERENT": shape.coherent,
        "SOLVER_IS_NEAR": all(memory.arrays[name].near for name in _SOLVER_ARRAYS),
        "CANDIDATES": candidates,
        "PARTINGS": partings,
        "CONTACT_ROOM": room,
        "MAX_CONTACTS": most,
    }
    sizes |= {
        **constants,
        **engine.handover.constants(),
        **rows.constants,
        **capstans.constants,
        **collision.add_to(trace),
    }
    sizes |= (noslip.constants if noslip else {}) | (collision.add_low_parts(trace) if exact else {})
    names = [
        "env/settings",
        "env/numeric",
        "env/loop_guard",
        *collision.narrow_phases.shaders,
    ]
    features = {"hfield": has_hfield, "noslip": noslip, "capstan": capstans.tendons, "implicit": paths, "depth": exact}
    optional = (name if present else f"no_{name}" for name, present in features.items())
    names += [f"physics/team/{name}" for name in (*_SHADERS, *optional)]
    names += ["physics/team/adhesion"] * bool(adhesion) + ["physics/team/centred"] * bool(made[0].centred)
    reals = {"EPSILON": epsilon, "TIMESTEP": m.timestep}
    parts = [
        f"alias Real = {real};",
        print_constants(sizes) + "".join(f"const {name} = Real({literal(x, F32)});\n" for name, x in reals.items()),
        *map(shader, names),
        memory.declarations(real),
        print_trace(trace).text + passes.text,
        print_trace(laws, wide=shape.wide).text,
    ]
    quads, words = (memory.entries(kind, near=False) * memory.entry_bytes(kind) // 4 for kind in (QUADS, WORDS))
    table = np.array(trace.table + [0] * (4 - len(trace.table) % 4), np.uint32)
    return TeamKernel(shape, "\n".join(parts), table, most, (quads, words))


def _usual_room(engine: TeamEngine, affordable: int) -> int:
    resting = resting_contacts(engine.skeleton, engine.collision.pairs)
    return max(affordable, 8 * engine.model.nv, 4 * len(engine.collision.geoms), resting)


def _with_team_reads(m: Model) -> Model:
    def read(cell: Scalar) -> Scalar:
        return pure("varied", F32, cell if isinstance(cell, Node) else np.uint32(cell))

    return m.reading(read) if isinstance(m, VariedModel) else m


def _add_solver_arrays(memory: Memory, nv: int, tiles: int, lanes: int) -> None:
    memory.add("momenta", QUADS, 2 * nv)
    memory.add("hessian", QUADS, 4 * tiles + 2 * tiles * (tiles + 1), "newton")
    memory.add("diagonal", WORDS, 4 * tiles, "newton")
    memory.add("partial_sum", QUADS, lanes + lanes // 8, "linesearch")
    memory.add("mass_search", WORDS, nv, "linesearch")
    for name in ("qacc", "search", "right_side", "armature"):
        memory.add(name, WORDS, 4 * tiles)


def _add_implicit_arrays(memory: Memory, paths: list[list[int]], links: int) -> dict[str, NDArray[np.uint32]]:
    """Gives the tables that lay them out."""
    starts = np.cumsum([0, *map(len, paths)]).astype(np.uint32)
    memory.add("link_motions", QUADS, 2 * links)
    memory.add("lower", WORDS, int(starts[-1]))
    memory.add("upper", WORDS, int(starts[-1]))
    return {"path_start": starts, "path_dof": np.concatenate(paths).astype(np.uint32)}


def _first_tiles(dof_root: list[int], sparse_dofs: list[list[int]], tiles: int) -> NDArray[np.uint32]:
    """For each row of the Hessian's tiles, the first that can be nonzero without a contact between two trees."""
    first = np.arange(4 * tiles)
    first[: len(dof_root)] = dof_root
    for dofs in filter(None, sparse_dofs):
        first[dofs] = np.minimum(first[dofs], dofs[0])
    return (first.reshape(tiles, 4).min(axis=1) // 4).astype(np.uint32)


def _listed(values: Any) -> list[Any]:
    """An empty table still has an entry of its type, for code that never runs."""
    array = np.asarray(values)
    array = array if len(array) else np.zeros(1, array.dtype)
    return list(array) if array.dtype == np.uint32 else array.tolist()
