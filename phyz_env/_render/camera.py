"""Chooses a camera by Gymnasium's rules, and describes how cameras and lights are mounted."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import mujoco
import numpy as np
from numpy.typing import NDArray

from phyz_env._checks import checked_value, suggestion
from phyz_env._physics.model import element_name
from phyz_env._physics.spatial import rotation_of

FIXED, TRACK, TRACK_CENTRE, TARGET, TARGET_CENTRE = range(5)  # MuJoCo's modes of cameras and lights

_FREE_TYPE, _TRACKING_TYPE, _FIXED_TYPE = range(3)
_PERSPECTIVE, _ORTHOGRAPHIC = range(2)
_FREE_ID = -1
_NUMBERS, _INDICES = ("azimuth", "elevation", "distance"), ("type", "trackbodyid", "fixedcamid", "orthographic")


class Mount(NamedTuple):
    """How a camera or a light moves. The position and the axes are in the body's frame, or the world's if it tracks."""

    mode: int
    body: int
    target: int
    position: NDArray[Any]
    axes: NDArray[Any]  # as columns; the view direction is -z
    free: bool = False  # The free camera's position does not depend on the masses.
    source: tuple[str, int] = ("", -1)  # "cam" or "light" and its index, if it is one of the model's


@dataclass(frozen=True)
class Camera:
    mount: Mount
    width: int
    height: int
    window: tuple[float, float, float, float]  # left, right, bottom and top, at a depth of 1 in perspective
    perspective: bool
    near: float
    far: float

    def buffer_depth(self, metres: NDArray[np.float32]) -> NDArray[np.float32]:
        """Converts depth to the values of OpenGL's depth buffer: 0 at the near plane and 1 at the far one."""
        near, far, depth = self.near, float(np.float32(self.far)), metres.astype(np.float64).clip(self.near)
        share = (depth - near) / (far - near)
        return np.asarray(share * far / depth if self.perspective else share, np.float32)


def choose_camera(m: Any, width: int, height: int, name: Any, index: Any, config: Any) -> Camera:
    """The model's camera of that name or index, or else the free camera, as `config` sets it."""
    if name is not None and index is not None:
        raise ValueError("camera_id and camera_name cannot both be given")
    free = _free_settings(m, config)
    chosen = _camera_index(m, name, index)
    if chosen == _FREE_ID and free["type"] == _FIXED_TYPE and index is None:
        chosen = _camera_index(m, None, free["fixedcamid"])
    if chosen == _FREE_ID:
        mount, perspective = _free_mount(m, free), not free["orthographic"]
        top = math.tan(math.radians(m.vis.global_.fovy) / 2) * (1 if perspective else free["distance"])
    else:
        _check_lens(m, chosen)
        mount, perspective = _camera_mount(m, chosen), m.cam_projection[chosen] == _PERSPECTIVE
        top = math.tan(math.radians(m.cam_fovy[chosen]) / 2) if perspective else m.cam_fovy[chosen] / 2
    window = (-top * width / height, top * width / height, -top, top)
    if chosen != _FREE_ID and perspective and m.cam_sensorsize[chosen, 1]:
        focal, principal = m.cam_intrinsic[chosen].reshape(2, 2)
        (right, top), (x, y) = m.cam_sensorsize[chosen] / 2 / focal, principal / focal
        window = (x - right, x + right, -y - top, -y + top)
    near, far = (share * m.stat.extent for share in (m.vis.map.znear, m.vis.map.zfar))
    return Camera(mount, width, height, window, bool(perspective), near, far)


def light_mount(m: Any, k: int) -> Mount:
    mode = m.light_mode[k]
    position = {TRACK: m.light_pos0, TRACK_CENTRE: m.light_poscom0}.get(mode, m.light_pos)[k]
    direction = (m.light_dir0 if mode in (TRACK, TRACK_CENTRE) else m.light_dir)[k]
    axes = np.outer(-direction / np.linalg.norm(direction), [0, 0, 1])
    return Mount(mode, m.light_bodyid[k], m.light_targetbodyid[k], position, axes, source=("light", int(k)))


def camera_names(m: Any) -> list[str]:
    return [element_name(m, "camera", k) for k in range(m.ncam)]


def _camera_index(m: Any, name: Any, index: Any) -> int:
    names = camera_names(m)
    if name is not None:
        if not isinstance(name, str):
            raise TypeError(f"camera_name must be a string, got {name!r}")
        if not name or name not in names:
            hint = suggestion(name, filter(None, names)) if any(names) else "; it has no camera with a name"
            raise ValueError(f"the model has no camera {name!r}{hint}")
        return names.index(name)
    if index is not None and not _FREE_ID <= _integer("camera_id", index) < m.ncam:
        raise ValueError(f"the model has no camera {index}: it has {m.ncam}, and -1 is the free camera")
    return _FREE_ID if index is None else int(index)


def _integer(name: str, value: Any) -> int:
    if not hasattr(value, "__index__") or np.ndim(value):
        raise TypeError(f"{name} must be an integer, got {value!r}")
    return int(value)


def _check_lens(m: Any, k: int) -> None:
    if m.cam_projection[k] not in (_PERSPECTIVE, _ORTHOGRAPHIC) or m.cam_distortion[k].any():
        raise ValueError(
            f"camera {element_name(m, 'camera', k) or k!r} has lens distortion or a wide-angle projection; "
            "only plain perspective and orthographic cameras are drawn"
        )


def _camera_mount(m: Any, k: int) -> Mount:
    mode = m.cam_mode[k]
    position = {TRACK: m.cam_pos0, TRACK_CENTRE: m.cam_poscom0}.get(mode, m.cam_pos)[k]
    axes = m.cam_mat0[k].reshape(3, 3) if mode in (TRACK, TRACK_CENTRE) else rotation_of(m.cam_quat[k])
    return Mount(mode, m.cam_bodyid[k], m.cam_targetbodyid[k], position, axes, source=("cam", k))


def _free_settings(m: Any, config: Any) -> dict[str, Any]:
    """The fields of an `MjvCamera`."""
    if not isinstance(config, Mapping):
        raise TypeError(f"default_camera_config must be a dict, got {type(config).__name__}")
    settings = {"azimuth": 90.0, "elevation": -45.0, "distance": m.stat.extent, "lookat": None}
    settings |= {"type": _FREE_TYPE, "trackbodyid": -1, "fixedcamid": _FREE_ID, "orthographic": 0}
    for key, value in config.items():
        label = f"default_camera_config[{key!r}]"
        if key in _NUMBERS:
            settings[key] = checked_value(label, value, 0.0)
        elif key in _INDICES:
            settings[key] = _integer(label, value)
        elif key != "lookat":
            raise ValueError(
                f"default_camera_config has no key {key!r}{suggestion(key, [*_NUMBERS, *_INDICES, 'lookat'])}"
            )
        elif np.shape(value) != (3,):
            raise ValueError(f"{label} must be three numbers, got {value!r}")
        else:
            settings[key] = np.array([checked_value(label, x, 0.0) for x in value])
    if settings["type"] not in (_FREE_TYPE, _TRACKING_TYPE, _FIXED_TYPE):
        raise ValueError(
            f"default_camera_config['type'] must be 0, 1 or 2 (free, tracking, fixed), got {settings['type']}"
        )
    if settings["distance"] < 0 or (settings["orthographic"] and not settings["distance"]):
        raise ValueError(f"default_camera_config['distance'] must be positive, got {settings['distance']}")
    return settings


def _free_mount(m: Any, free: dict[str, Any]) -> Mount:
    azimuth, elevation = np.radians([free["azimuth"], free["elevation"]])
    right = np.array([np.sin(azimuth), -np.cos(azimuth), 0])
    back = -np.array([np.cos(elevation) * np.cos(azimuth), np.cos(elevation) * np.sin(azimuth), np.sin(elevation)])
    axes, offset = np.column_stack([right, np.cross(back, right), back]), back * free["distance"]
    if free["type"] != _TRACKING_TYPE:
        return Mount(FIXED, 0, -1, offset + (_middle(m) if free["lookat"] is None else free["lookat"]), axes)
    if not 0 <= free["trackbodyid"] < m.nbody:
        raise ValueError(f"a tracking camera needs a trackbodyid from 0 to {m.nbody - 1}, got {free['trackbodyid']}")
    return Mount(TRACK_CENTRE, free["trackbodyid"], -1, offset, axes, free=True)


def _middle(m: Any) -> NDArray[Any]:
    """The median of the geoms' positions at `qpos0`."""
    data = mujoco.MjData(m)
    mujoco.mj_kinematics(m, data)
    return np.median(data.geom_xpos, axis=0) if m.ngeom else np.zeros(3)
