"""Checks the keywords for rendering and for image observations."""

import os
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium import error

from phyz_env._checks import checked_value, suggestion, whole_number

RENDER_MODES = ("human", "rgb_array", "depth_array", "rgbd_tuple")
STATE = "state"
RENDERED_WORLDS = 16

_OBSERVABLE = (STATE, "rgb", "depth", "segmentation")
_LONGEST_SIDE = 8192


class IfPresent(tuple[str, ...]):
    """As `camera_name`, takes the first of these cameras that the model has, or else the free camera."""


@dataclass(frozen=True)
class RenderConfig:
    mode: str | None
    observe: str | tuple[str, ...]
    worlds: tuple[int, ...]  # that `render` draws
    width: int
    height: int
    camera_name: Any  # These three can be checked only against the model.
    camera_id: Any
    free_camera: Any
    shadows: bool
    antialias: bool

    @property
    def observed(self) -> tuple[str, ...]:
        """The kinds of frame in the observation."""
        names = (self.observe,) if isinstance(self.observe, str) else self.observe
        return tuple(name for name in names if name != STATE)


def checked_rendering(keywords: Mapping[str, Any], count: int) -> RenderConfig | None:
    """None if nothing is drawn. Gymnasium's keywords for the camera then have no effect, whatever they hold."""
    mode, observe = _checked_mode(keywords["render_mode"]), _checked_observe(keywords["observe"])
    worlds = _checked_worlds(keywords["render_worlds"], count)
    effects = [checked_value(name, keywords[name], False) for name in ("shadows", "antialias")]
    if mode is None and observe == STATE:
        return None
    width, height = (_checked_side(keywords[name], name, mode) for name in ("width", "height"))
    config = keywords["default_camera_config"]
    camera = keywords["camera_name"], keywords["camera_id"], {} if config is None else config
    return RenderConfig(mode, observe, worlds, width, height, *camera, *effects)


def check_same_mode(mode: Any, built: str | None) -> None:
    if mode != built:
        raise error.UnsupportedMode(f"render_mode is fixed once the env is built: make it with render_mode={mode!r}")


def render_modes() -> list[str]:
    return [mode for mode in RENDER_MODES if mode != "human" or has_display()]


def has_display() -> bool:
    if sys.platform in ("win32", "darwin"):
        return True
    wayland = os.environ.get("WAYLAND_DISPLAY")
    if wayland and os.path.exists(os.path.join(os.environ.get("XDG_RUNTIME_DIR", ""), wayland)):
        return True
    host, colon, number = os.environ.get("DISPLAY", "").rpartition(":")
    # Containers often inherit the variable without the server.
    return bool(colon) and (host not in ("", "unix") or os.path.exists(f"/tmp/.X11-unix/X{number.partition('.')[0]}"))


def _checked_mode(mode: Any) -> str | None:
    if mode is None:
        return None
    if isinstance(mode, str) and mode.endswith("_list") and mode.removesuffix("_list") in RENDER_MODES:
        raise ValueError(
            f"render_mode={mode!r} is a wrapper that gymnasium.make adds to a single env; "
            f"here use {mode.removesuffix('_list')!r}, and keep the frames that render() gives"
        )
    if not isinstance(mode, str) or mode not in RENDER_MODES:
        raise ValueError(f"there is no render_mode {mode!r}{suggestion(mode, render_modes())}")
    if mode not in render_modes():
        raise ValueError(
            "render_mode='human' needs a display, but neither DISPLAY nor WAYLAND_DISPLAY names one that is running; "
            "use 'rgb_array', or write a video with `phyz-env rollout TASK --video out.mp4`"
        )
    return mode


def _checked_observe(observe: Any) -> str | tuple[str, ...]:
    names = (observe,) if isinstance(observe, str) else observe
    if not isinstance(names, list | tuple) or not all(isinstance(name, str) for name in names):
        raise TypeError(
            f"observe must be one of {', '.join(map(repr, _OBSERVABLE))}, or a list of them; got {observe!r}"
        )
    for name in names:
        if name not in _OBSERVABLE:
            raise ValueError(f"observe cannot be {name!r}{suggestion(name, _OBSERVABLE)}")
    if isinstance(observe, str):
        return observe
    if len(set(names)) < len(names) or set(names) <= {STATE}:
        raise ValueError(f"a list for observe must name at least one kind of frame, and nothing twice; got {observe!r}")
    return tuple(names)


def _checked_worlds(worlds: Any, count: int) -> tuple[int, ...]:
    if worlds is None:
        return tuple(range(min(count, RENDERED_WORLDS)))
    if isinstance(worlds, str) or not np.iterable(worlds):
        raise TypeError(f"render_worlds must be a list of indices, such as [0] or range(4); got {worlds!r}")
    chosen: dict[int, None] = {}
    for world in worlds:
        if whole_number(world, "each of render_worlds", 0) >= count or world in chosen:
            raise ValueError(f"render_worlds must name each world at most once, from 0 to {count - 1}; got {world}")
        chosen[int(world)] = None
    if not chosen:
        raise ValueError("render_worlds must choose at least one world")
    return tuple(chosen)


def _checked_side(pixels: Any, name: str, mode: str | None) -> int:
    if pixels is None and mode == "human":  # Gymnasium then picks a size too.
        return 480
    if whole_number(pixels, name, 1) > _LONGEST_SIDE:
        raise ValueError(f"{name} must be at most {_LONGEST_SIDE}, got {pixels}")
    return int(pixels)
