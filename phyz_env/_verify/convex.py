"""Tests a model's convex contacts in two parts, which tell an error of the search from one of the dynamics."""

from typing import Any

import mujoco
import numpy as np
from gymnasium.spaces import Box

from phyz_env._gpu.device import Device, resolve_device
from phyz_env._load.edits import ModelEdits
from phyz_env._load.load import Source
from phyz_env._load.messages import mujoco_warnings
from phyz_env._physics.collision.mesh import colliding_hulls
from phyz_env._physics.collision.narrowphase import NarrowPhases
from phyz_env._physics.model import BODY_TRANSMISSION, IMPLICIT, IMPLICIT_FAST, TENDON_TRANSMISSION
from phyz_env._tasks.declarations import control_bounds
from phyz_env._verify.compare import MEDIAN_BOUND, TAIL_BOUND, Row, state_errors, step_reference
from phyz_env._verify.floats import FloatWorld
from phyz_env._verify.posed import DISTANCE, NORMAL, PosedPairs, counts, differences, pair_kernel, searched_pairs
from phyz_env._verify.reference import Array, BareReference
from phyz_env._verify.states import Case, Sampler, draw_actions

_FED_STATES = 200  # Floats are slow.
_LEAST_GAP = 5e-4  # Nearer than this, a vertex beside an edge gives a normal whose error grows as 1 / gap.
_TIE_TRIES, _TIE_SHIFT = 12, 1e-8  # The shift is about the rounding of a position in float32.


def verify_convex(
    source: Source, fittings: ModelEdits, states: int, per_kind: int, *, seed: int = 0, gpu: int | str | None = None
) -> list[Row]:
    """The errors of a physics step that is fed MuJoCo's contacts, and of each pair's depth, in mm, and normals.

    There are no rows if no state has a contact from the convex search.
    """
    reference, rng = BareReference(source, 1, fittings), np.random.default_rng(seed)
    m = reference.model
    sampler = Sampler(reference, Box(*control_bounds(m, joint_actuation=False)), rng)
    with mujoco_warnings():
        pairs, posed_in, touching = _touching(reference, sampler.draw(states, per_kind))
        if not touching:
            return []
        fed = [touching[k] for k in rng.permutation(len(touching))[:_FED_STATES]]
        fed_row = _fed_row(reference, fed, draw_actions(sampler.usual_actions, rng, 1, len(fed)))
        return [fed_row, *_pair_rows(reference, pairs, posed_in, resolve_device(gpu), rng)]


def _touching(reference: BareReference, cases: list[Case]) -> tuple[PosedPairs, list[Case], list[Case]]:
    """The searched pairs that touch in MuJoCo, the case of each, and the cases that have any."""
    m, d = reference.model, reference.data
    searched, pairs, posed_in, touching = searched_pairs(m), PosedPairs(m), [], []
    for case in cases:
        d.qpos = case.q
        mujoco.mj_kinematics(m, d)
        mujoco.mj_collision(m, d)
        found = searched & set(map(tuple, d.contact.geom[d.contact.dist < d.contact.includemargin].tolist()))
        pairs.record(d, sorted(found))
        posed_in += [case] * len(found)
        touching += [case] * bool(found)
    return pairs, posed_in, touching


def _fed_row(reference: BareReference, cases: list[Case], actions: Any) -> Row:
    """The floats run the thread engine, so both sides go without what only a team has."""
    m = reference.model
    m.opt.noslip_iterations = m.geom_adhesion = m.pair_adhesion = m.tendon_armature = m.wrap_capstan = 0
    m.actuator_armature[m.actuator_trntype == TENDON_TRANSMISSION] = 0
    m.actuator_gainprm[m.actuator_trntype == BODY_TRANSMISSION] = 0
    if m.opt.integrator == IMPLICIT:
        m.opt.integrator = IMPLICIT_FAST
    world, (theirs,) = FloatWorld(reference.model), step_reference(reference, cases, actions)
    q, v = [], []
    for case, action in zip(cases, actions[0].tolist(), strict=True):
        data = world.step(case.q, case.v, action, act=case.act)
        q.append(data.qpos)
        v.append(data.qvel)
    errors = state_errors({"q": np.array(q, float), "v": np.array(v, float)}, theirs)
    return Row.of("q and v, fed MuJoCo's contacts", errors, MEDIAN_BOUND)


def _pair_rows(
    reference: BareReference, pairs: PosedPairs, posed_in: list[Case], device: Device, rng: np.random.Generator
) -> list[Row]:
    """Where two ways out of an overlap tie, rounding decides MuJoCo's normal, so any that it might give is right."""
    m = reference.model
    types = {(a, b) for a, b in m.geom_type[np.array(pairs.geoms)].tolist()}
    ours = pairs.ours(device, pair_kernel(device, NarrowPhases(types, colliding_hulls(m))))
    depths, normals = _pair_errors(ours, pairs.theirs())
    for k in np.flatnonzero(normals > TAIL_BOUND).tolist():
        others = _shifted(reference, posed_in[k], pairs.geoms[k], rng)
        normals[k] = _pair_errors(ours[[k] * len(others)], others)[1].min(initial=normals[k])
    return [Row.of("depth of a pair, in mm", 1e3 * depths), Row.of("normal of a pair", normals)]


def _pair_errors(ours: Array, theirs: Array) -> tuple[Array, Array]:
    """Of the depth and of the normal."""
    worst = differences(ours, theirs)
    worst[counts(ours) != counts(theirs)] = 1.0
    normals = worst[:, NORMAL].max(axis=1) * np.minimum(abs(theirs[:, 0, DISTANCE]) / _LEAST_GAP, 1.0)
    return worst[:, DISTANCE], np.where(counts(theirs) > 0, normals, 1.0)


def _shifted(reference: BareReference, case: Case, pair: tuple[int, int], rng: np.random.Generator) -> Array:
    """MuJoCo's contacts of a pair, several times, with the second geom moved by a rounding error."""
    m, d, found = reference.model, reference.data, PosedPairs(reference.model)
    d.qpos = case.q
    for shift in rng.normal(0, _TIE_SHIFT, (_TIE_TRIES, 3)):
        mujoco.mj_kinematics(m, d)
        d.geom_xpos[pair[1]] += shift
        mujoco.mj_collision(m, d)
        found.record(d, [pair])
    return found.theirs()
