"""Chooses what the keyword `layout` comes to: the thread engine in one of its two forms, or a team of some shape.

Precision decides first, and speed after it. docs/performance.md has the measurements that the rules are fitted to.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from phyz_env._env import sizing
from phyz_env._env.config import EnvConfig
from phyz_env._gpu import runtime
from phyz_env._gpu.device import Device
from phyz_env._load.unsupported import UnsupportedModelError
from phyz_env._physics.collision.leverage import has_levered_contacts
from phyz_env._physics.collision.narrowphase import NARROW_PHASES, PLANE_SOLID, TERRAIN
from phyz_env._physics.collision.pairs import colliding_geoms
from phyz_env._physics.model import ELLIPTIC, SITE_WRAP, Model
from phyz_env._physics.precision import (
    ECCENTRIC,
    Eccentricity,
    LeastFriction,
    Stiffness,
    eccentricity,
    inertia_condition,
    stiffest_rows,
)
from phyz_env._physics.team.engine import needs_team
from phyz_env._physics.team.kernel import TeamShape
from phyz_env._program.program import Options

LAYOUTS = ("auto", "free", "lockstep", "team")

# The most stiffness and the worst condition that each solver takes. precision.py defines both.
_THREAD_PYRAMID, _THREAD_STIFFNESS, _TEAM_STIFFNESS, _WIDE_STIFFNESS = 500.0, 2500.0, 1e4, 1e13
_TEAM_CONDITION = 1500.0
_CONDITION_DOFS = 24  # In a larger tree, the rounding of more terms adds up, and the condition counts in proportion.
# Up to these, float32 stays within the bound for the 99th percentile, on an adapter that has nothing better.
_FLOAT32_STIFFNESS, _FLOAT32_CONDITION, _FLOAT32_ECCENTRICITY = 1e5, 2e4, 600.0

_FEW_WORLDS = 6144  # Up to here, small workgroups are faster, since they occupy more of a large GPU's multiprocessors.
_TEAM_WORLDS, _TEAM_WORLDS_IF_HARD = 2048, 8192  # Above these, a thread for each world fills such a GPU.
_NEAR_BYTES, _FENCED_NEAR_BYTES = 128, 256  # of workgroup memory for each lane


class _Work(NamedTuple):
    """What makes a model's step long for one thread."""

    dofs: int
    pairs: int
    solid_pairs: int  # of two moving geoms, whose contacts take a search
    contacts_between_trees: int  # the most that there can be
    wraps: int  # of tendons round geoms
    is_hard: bool  # It has over 24 dofs, solid pairs, friction loss, elliptic cones or a height field.

    @classmethod
    def of(cls, m: Model) -> "_Work":
        pairs = colliding_geoms(m)
        phases, most = np.reshape([NARROW_PHASES[a, b] for a, b in m.geom_type[pairs]], (-1, 2)).T
        bodies = m.geom_bodyid[pairs]
        moving = m.body_weldid[bodies].all(axis=1)
        apart = moving & np.not_equal(*m.compiled.body_treeid[bodies].T)
        solid_pairs, wraps = int((moving & (phases >= PLANE_SOLID)).sum()), int((m.wrap_type > SITE_WRAP).sum())
        is_hard = solid_pairs or m.dof_frictionloss.any() or (m.cone == ELLIPTIC and len(pairs)) or TERRAIN in phases
        return cls(m.nv, len(pairs), solid_pairs, int(most[apart].sum()), wraps, bool(is_hard or m.nv > 24))

    @property
    def is_small(self) -> bool:
        return self.dofs <= 16 and self.pairs <= 64

    @property
    def is_large(self) -> bool:
        return self.dofs > 48 or self.solid_pairs > 128 or self.contacts_between_trees > 256 or self.wraps > 16


class _Demands(NamedTuple):
    rows: list[Stiffness]
    is_levered: bool
    eccentric: Eccentricity

    @classmethod
    def of(cls, m: Model, least: LeastFriction) -> "_Demands":
        return cls(stiffest_rows(m, least), has_levered_contacts(m, colliding_geoms(m)), eccentricity(m))


def options_for(config: EnvConfig, device: Device, least: LeastFriction) -> Options:
    layout, model = config.keywords["layout"], config.model
    if layout not in LAYOUTS:
        raise ValueError(f"layout must be 'auto', 'free', 'lockstep' or 'team', got {layout!r}")
    demands = _Demands.of(model, least)
    too_stiff = any(row.value > (_THREAD_PYRAMID if row.in_pyramid else _THREAD_STIFFNESS) for row in demands.rows)
    if (
        too_stiff
        or demands.is_levered
        or demands.eccentric.in_link > (ECCENTRIC if runtime.has_f64(device) else _FLOAT32_ECCENTRICITY)
        or needs_team(model)
        or layout == "team"
        or (layout == "auto" and prefers_team(model, device, config.count))
    ):
        return _team_options(config, device, demands)
    by_size = layout == "auto" and config.count > _FEW_WORLDS and not device.info.is_software
    return replace(_shared_options(config, device), lockstep=None if by_size else layout == "lockstep")


def team_options(config: EnvConfig, device: Device, least: LeastFriction) -> Options:
    """Whatever `layout` says."""
    return _team_options(config, device, _Demands.of(config.model, least))


def _team_options(config: EnvConfig, device: Device, demands: _Demands) -> Options:
    """Refuses a model that needs more precision than the adapter has."""
    model, rows, eccentric = config.model, demands.rows, demands.eccentric
    condition, has_f64 = inertia_condition(model), runtime.has_f64(device)
    lacking = "" if has_f64 else f" on {device.info}, which has no float64"
    for row in rows:
        if row.value > (most := _WIDE_STIFFNESS if has_f64 else _FLOAT32_STIFFNESS):
            raise UnsupportedModelError(
                f"{row.where} has a stiffness of {row.value:.2g}, and the most is {most:g}{lacking}. Lower solimp or "
                f"impratio{', raise the friction, or use condim 1 or elliptic cones' * row.in_pyramid}"
            )
    if not has_f64 and eccentric.in_link > _FLOAT32_ECCENTRICITY:
        raise UnsupportedModelError(
            f"the mass of {eccentric.where} lies far from its joint, with an eccentricity of {eccentric.in_link:.2g}, "
            f"and the most is {_FLOAT32_ECCENTRICITY:g}{lacking}. Move the body's frame to its mass, as "
            '<freejoint align="true"/> does, or give the joint some armature'
        )
    if not has_f64 and condition > _FLOAT32_CONDITION:
        raise UnsupportedModelError(
            f"the mass matrix has a condition number of {condition:.2g}, and the team engine's most is "
            f"{_FLOAT32_CONDITION:g}{lacking}. Give the joints some armature"
        )
    too_stiff = any(row.value > _TEAM_STIFFNESS for row in rows) or demands.is_levered
    condition *= max(1.0, int(model.compiled.tree_dofnum.max()) / _CONDITION_DOFS)
    wide = has_f64 and (condition > _TEAM_CONDITION or too_stiff or eccentric.in_world > ECCENTRIC)
    return replace(_shared_options(config, device), team=team_shape(model, device, wide))


def _shared_options(config: EnvConfig, device: Device) -> Options:
    return replace(config.options, split_step=sizing.needs_split_kernel(device, config.model, config.frame_skip))


def prefers_team(model: Model, device: Device, count: int) -> bool:
    work = _Work.of(model)
    if work.is_large or work.is_small:
        return work.is_large
    if device.info.is_software:  # Threads are faster there, but their kernel would take minutes to compile.
        wanted = work.is_hard
    else:
        wanted = count <= (_TEAM_WORLDS_IF_HARD if work.is_hard else _TEAM_WORLDS)
    # The thread engine never forms the mass matrix, so its condition costs that engine no precision.
    return wanted and (runtime.has_f64(device) or inertia_condition(model) <= _TEAM_CONDITION)


def team_shape(model: Model, device: Device, wide: bool) -> TeamShape:
    if device.info.is_software:
        return TeamShape(16 if runtime.loop_cap(device) is None else 8, wide, 0, False)
    lanes = 32 if model.nv <= 48 else 64 if model.nv <= 96 else 128
    # NVIDIA's workgroup barrier also orders a workgroup's use of buffers. WGSL does not promise that of any other.
    coherent = "nvidia" in f"{device.info.vendor} {device.info.name}".lower()
    wanted = lanes * (_NEAR_BYTES if coherent else _FENCED_NEAR_BYTES)
    return TeamShape(lanes, wide, min(wanted, device.limits["max-compute-workgroup-storage-size"]), coherent)
