"""Chooses what the keyword `layout` comes to: the thread engine in one of its two forms, or a team of some shape."""

from dataclasses import replace

from phyz_env._env import sizing
from phyz_env._env.config import EnvConfig
from phyz_env._gpu import runtime
from phyz_env._gpu.device import Device
from phyz_env._physics.model import Model
from phyz_env._physics.team.kernel import TeamShape
from phyz_env._program.program import Options

LAYOUTS = ("auto", "free", "lockstep", "team")

_FEW_WORLDS = 6144  # Up to here, small workgroups are faster, since they occupy more of a large GPU's multiprocessors.
_BYTES_PER_LANE = 128


def options_for(config: EnvConfig, device: Device) -> Options:
    layout, model = config.keywords["layout"], config.model
    if layout not in LAYOUTS:
        raise ValueError(f"layout must be 'auto', 'free', 'lockstep' or 'team', got {layout!r}")
    options = replace(config.options, split_step=sizing.needs_split_kernel(device, model, config.frame_skip))
    if layout == "team" or (layout == "auto" and prefers_team(model, device, config.count)):
        return replace(options, team=team_shape(model, device))
    by_size = layout == "auto" and config.count > _FEW_WORLDS and not device.info.is_software
    return replace(options, lockstep=None if by_size else layout == "lockstep")


def prefers_team(model: Model, device: Device, count: int) -> bool:
    return False


def team_shape(model: Model, device: Device) -> TeamShape:
    if device.info.is_software:
        return TeamShape(16 if runtime.loop_cap(device) is None else 8, False, 0, False)
    lanes = 32 if model.nv <= 48 else 64 if model.nv <= 96 else 128
    return TeamShape(lanes, False, lanes * _BYTES_PER_LANE, True)
