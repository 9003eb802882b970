"""Refuses, by name, every feature of a compiled model that would change its motion and is not simulated."""

from collections.abc import Iterator
from typing import Any

import mujoco
import numpy as np

from phyz_env._load.fields import unknown_fields_in_use
from phyz_env._physics.collision.hfield import WIDEST_PATCH, HeightField
from phyz_env._physics.collision.mesh import hull_vertex_count
from phyz_env._physics.collision.mixing import FRICTION_RULES, surfaces
from phyz_env._physics.collision.narrowphase import NARROW_PHASES
from phyz_env._physics.collision.pairs import colliding_geoms
from phyz_env._physics.collision.selection import listed_gaps
from phyz_env._physics.constraint import equality
from phyz_env._physics.model import (
    AFFINE,
    ARRAY_FIELDS,
    BODY_TRANSMISSION,
    DC_MOTOR,
    DC_MOTOR_DYNAMICS,
    EULER,
    HFIELD,
    IMPLICIT,
    IMPLICIT_FAST,
    MESH,
    MUSCLE,
    MUSCLE_DYNAMICS,
    PID,
    PID_DYNAMICS,
    RK4,
    SITE_WRAP,
    SPOOL_WRAP,
    element_name,
)

MAX_DOFS = 256
MAX_PAIRS = 65_536
MAX_GEOMS = 1024
MAX_DELAY = 256
MAX_HULL_VERTICES, MAX_VERTICES_OF_ALL_HULLS = 20_000, 200_000
MAX_HEIGHTS = 2**23  # With the hulls, they leave every address in the table exact in float32.

_NAMES_SHOWN = 4
# Flags that change only how MuJoCo finds the same motion, or what it reports.
_HARMLESS_FLAGS = "warmstart sensor midphase autoreset island energy fwdinv invdiscrete nativeccd"
_CONSTRAINT_FLAGS = "constraint equality frictionloss limit contact filterparent refsafe"
_SMOOTH_FLAGS = "spring damper gravity clampctrl actuation eulerdamp"

# Fields that must be zero, by the kind of element that has them.
_MUST_BE_ZERO = {"joint": {"jnt_springyield": "springyield"}, "tendon": {"tendon_springyield": "springyield"}}
_COLLIDING_MUST_BE_ZERO = {"geom_surfacevel": "surfacevel"}

# A feature, the kind of element that has it, and which elements do.
Finding = tuple[str, str, Any]


class UnsupportedModelError(ValueError):
    """The model has features that phyz-env does not simulate. The message lists them all."""


def check_supported(m: Any, source: str) -> None:
    lines = [*_settings(m), *_numbers(m)]
    lines += [f"{name}, a field that is new in MuJoCo {mujoco.__version__}" for name in unknown_fields_in_use(m)]
    for feature, kind, chosen in (
        *_elements(m),
        *_actuators(m),
        *_constraints(m),
        *_contacts(m),
        *_shapes(m),
        *_terrain(m),
    ):
        names = [_name(m, kind, int(k)) for k in np.flatnonzero(chosen)]
        if names:
            more = f" and {len(names) - _NAMES_SHOWN} more" if len(names) > _NAMES_SHOWN else ""
            lines.append(f"{feature}: {kind} {', '.join(names[:_NAMES_SHOWN])}{more}")
    if lines:
        raise UnsupportedModelError("\n  - ".join([f"{source} uses what phyz-env does not simulate:", *lines]))


def _name(m: Any, kind: str, index: int) -> str:
    name = element_name(m, kind, index)
    return repr(name) if name else f"#{index}"


def _label(enum: Any, value: int) -> str:
    return str(enum(int(value)).name.split("_", 1)[1].lower())


def _nonzero(values: Any) -> Any:
    return np.any(values != 0, axis=tuple(range(1, values.ndim)))


def _marked(count: int, indices: Any) -> Any:
    return np.isin(np.arange(count), indices)


def _settings(m: Any) -> Iterator[str]:
    option = m.opt
    if not 0 < m.nv <= MAX_DOFS:
        yield f"{m.nv} degrees of freedom: a model needs 1 to {MAX_DOFS}"
    if not 0 < option.timestep < np.inf:
        yield f"timestep {option.timestep}: it must be positive"
    if option.integrator not in (EULER, RK4, IMPLICIT, IMPLICIT_FAST):
        yield f"the integrator {_label(mujoco.mjtIntegrator, option.integrator)}: use implicitfast or another"
    for name, choices in (("cone", 2), ("fricmix", len(FRICTION_RULES)), ("solmix", 2)):
        if getattr(option, name) not in range(choices):
            yield f"option {name}"
    if not 0 < option.impratio < np.inf:
        yield f"impratio {option.impratio}: it must be positive"
    for name in ("density", "viscosity"):
        if getattr(option, name) < 0:
            yield f"negative option {name}"
    for enum, flags, state in (
        (mujoco.mjtDisableBit, option.disableflags, "disable"),
        (mujoco.mjtEnableBit, option.enableflags, "enable"),
    ):
        for name in (_label(enum, 1 << k) for k in range(31) if flags >> k & 1):
            if name not in f"{_HARMLESS_FLAGS} {_SMOOTH_FLAGS} {_CONSTRAINT_FLAGS}".split():
                yield f'flag {name}="{state}"'
    for count, feature in ((m.nflex, "flex"), (m.nplugin, "plugins")):
        if count:
            yield feature


def _numbers(m: Any) -> Iterator[str]:
    """MuJoCo compiles NaN and infinity, but only a range of controls or forces means anything with the latter."""
    fields = {name: getattr(m, name) for name in ARRAY_FIELDS}
    fields |= {f"option {name}": getattr(m.opt, name) for name in ("gravity", "wind", "density", "viscosity")}
    for name, values in fields.items():
        if np.isnan(values).any():
            yield f"NaN in {name}"
        elif np.isinf(values).any() and not name.endswith(("ctrlrange", "forcerange", "actfrcrange", "actrange")):
            yield f"infinity in {name}"


def _elements(m: Any) -> Iterator[Finding]:
    for kind, fields in _MUST_BE_ZERO.items():
        for field, feature in fields.items():
            yield feature, kind, _nonzero(getattr(m, field))
    yield "negative damping", "joint", _marked(m.njnt, m.dof_jntid[_negative(m.dof_damping, m.dof_dampingpoly)])
    yield "negative damping", "actuator", _negative(m.actuator_damping, m.actuator_dampingpoly)
    yield "negative armature", "joint", _marked(m.njnt, m.dof_jntid[m.dof_armature < 0])
    yield "negative armature", "actuator", m.actuator_armature < 0
    yield "negative armature", "tendon", m.tendon_armature < 0
    wrap_tendon = np.repeat(np.arange(m.ntendon), m.tendon_num)
    geoms = m.wrap_type > SITE_WRAP
    yield "spools (turns)", "tendon", _marked(m.ntendon, wrap_tendon[m.wrap_type >= SPOOL_WRAP])
    yield "wrapping chains (geoms in a row)", "tendon", _marked(m.ntendon, wrap_tendon[1:][geoms[1:] & geoms[:-1]])


def _negative(linear: Any, higher: Any) -> Any:
    return (linear < 0) | (higher < 0).any(axis=1)


def _actuators(m: Any) -> Iterator[Finding]:
    known = np.ones(m.nactuator, bool)
    for field, enum, supported, feature in (
        ("trntype", mujoco.mjtTrn, range(BODY_TRANSMISSION + 1), "transmissions"),
        ("dyntype", mujoco.mjtDyn, range(PID_DYNAMICS + 1), "dynamics (dyntype)"),
        ("gaintype", mujoco.mjtGain, (*range(DC_MOTOR + 1), PID), "gain (gaintype)"),
        ("biastype", mujoco.mjtBias, range(DC_MOTOR + 1), "bias (biastype)"),
    ):
        kinds = getattr(m, f"actuator_{field}")
        for kind in sorted(set(kinds) - set(supported)):
            known &= kinds != kind
            yield f"{_label(enum, kind)} {feature}", "actuator", kinds == kind
    dynamics, gain, bias = m.actuator_dyntype, m.actuator_gaintype, m.actuator_biastype
    general = (dynamics <= MUSCLE_DYNAMICS) & (gain <= MUSCLE) & (bias <= MUSCLE)
    motor = (dynamics == DC_MOTOR_DYNAMICS) & (gain == DC_MOTOR) & (bias == DC_MOTOR)
    pid = np.isin(dynamics, (0, PID_DYNAMICS)) & (gain == PID) & (bias == AFFINE)
    yield "a mix of dcmotor or pid with other types", "actuator", known & ~(general | motor | pid)
    adheres = m.actuator_trntype == BODY_TRANSMISSION
    yield "a body transmission with a bias, or a gain that is not fixed", "actuator", adheres & (gain + bias > 0)
    pid_states = np.sum([m.actuator_gainprm[:, 0] > 0, m.actuator_dynprm[:, 1] > 0], axis=0)
    yield "actdim", "actuator", (general | pid) & (m.actuator_actnum != (dynamics != 0) * np.where(pid, pid_states, 1))
    yield "a control that is not one number (input)", "actuator", general & (m.actuator_ctrlnum != 1)
    yield "negative delay", "actuator", m.actuator_delay < 0
    steps = np.minimum(m.actuator_history[:, 0] * m.opt.timestep, m.actuator_delay)
    yield f"a delay of over {MAX_DELAY} time steps", "actuator", steps > max(MAX_DELAY * m.opt.timestep, 0) * (1 + 1e-9)


def _mixed_form(solref: Any) -> Any:
    """MuJoCo warns of these at every step, and takes the default instead."""
    return (solref[:, 0] > 0) != (solref[:, 1] > 0)


def _constraints(m: Any) -> Iterator[Finding]:
    for kind in set(m.eq_type.tolist()) - set(equality.KINDS):
        yield f"{_label(mujoco.mjtEq, kind)} equalities", "equality", m.eq_type == kind
    yield "solreffriction", "pair", _nonzero(m.pair_solreffriction)
    yield "negative gap", "pair", m.pair_gap < 0
    yield "negative frictionloss", "joint", _marked(m.njnt, m.dof_jntid[m.dof_frictionloss < 0])
    yield "negative frictionloss", "tendon", m.tendon_frictionloss < 0
    rubbing = m.dof_jntid[(m.dof_frictionloss > 0) & _mixed_form(m.dof_solref)]
    limits, tendon_limits = (m.jnt_limited != 0), (m.tendon_limited != 0)
    for kind, chosen in (
        ("joint", (limits & _mixed_form(m.jnt_solref)) | _marked(m.njnt, rubbing)),
        ("tendon", tendon_limits & _mixed_form(m.tendon_solref_lim)),
        ("tendon", ((m.tendon_frictionloss > 0) | (m.tendon_capnum > 0)) & _mixed_form(m.tendon_solref_fri)),
        ("equality", _mixed_form(m.eq_solref)),
    ):
        yield "a solref with one positive number", kind, chosen


def _contacts(m: Any) -> Iterator[Finding]:
    pairs = colliding_geoms(m)
    colliding = _marked(m.ngeom, pairs)
    if len(pairs) > MAX_PAIRS:
        yield (
            f"{len(pairs)} pairs of geoms that can collide, over the limit of {MAX_PAIRS}",
            "geom",
            colliding,
        )
    for field, feature in _COLLIDING_MUST_BE_ZERO.items():
        yield feature, "geom", colliding & _nonzero(getattr(m, field))
    yield "negative gap", "geom", colliding & (m.geom_gap < 0)

    surface = surfaces(m, pairs)
    yield "a solref with one positive number", "geom", _marked(m.ngeom, pairs[_mixed_form(surface.solref)])

    types = m.geom_type[pairs]
    for first, second in np.unique(types, axis=0):
        if (first, second) not in NARROW_PHASES:
            shapes = f"{_label(mujoco.mjtGeom, first)}-{_label(mujoco.mjtGeom, second)}"
            chosen = pairs[(types == (first, second)).all(axis=1), 1]
            yield f"{shapes} contacts", "geom", _marked(m.ngeom, chosen)


def _shapes(m: Any) -> Iterator[Finding]:
    colliding = _marked(m.ngeom, colliding_geoms(m))
    if colliding.sum() > MAX_GEOMS:
        yield f"{colliding.sum()} geoms that can collide, over the limit of {MAX_GEOMS}", "geom", colliding
    used = _marked(m.nmesh, m.geom_dataid[colliding & (m.geom_type == MESH)])
    vertices = used * np.array([hull_vertex_count(m, mesh) for mesh in range(m.nmesh)], int)
    remedy = "(maxhullvert lowers the number)"
    yield "colliding meshes without a convex hull", "mesh", used & (vertices == 0)
    yield f"hulls of over {MAX_HULL_VERTICES} vertices {remedy}", "mesh", vertices > MAX_HULL_VERTICES
    if vertices.sum() > MAX_VERTICES_OF_ALL_HULLS:
        yield f"hulls of over {MAX_VERTICES_OF_ALL_HULLS} vertices in all {remedy}", "mesh", used


def _terrain(m: Any) -> Iterator[Finding]:
    if m.nhfielddata > MAX_HEIGHTS:
        yield f"height fields of over {MAX_HEIGHTS} samples in all", "hfield", np.ones(m.nhfield, bool)
    pairs = colliding_geoms(m)
    fields, geoms = pairs[m.geom_type[pairs[:, 0]] == HFIELD].T
    reaches = m.geom_rbound[geoms] + surfaces(m, np.c_[fields, geoms]).margin + listed_gaps(m, np.c_[fields, geoms])
    wide = [
        HeightField(m, field).cells_under(reach) > WIDEST_PATCH for field, reach in zip(fields, reaches, strict=True)
    ]
    yield f"geoms over {WIDEST_PATCH} cells of a height field across", "geom", _marked(m.ngeom, geoms[wide])
