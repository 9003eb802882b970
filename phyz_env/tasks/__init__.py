"""Your own tasks, in plain Python. The modules `velocity`, `rough`, `tracking` and `lift` are whole examples."""

from phyz_env import _exports
from phyz_env._tasks.base import Task
from phyz_env._tasks.errors import TaskError
from phyz_env._tasks.world.world import World
from phyz_env.tasks._arrays import delayed, push, tolerance
from phyz_env.tasks._rotations import (
    from_yaw_frame,
    quat_error,
    quat_from_euler,
    quat_from_rotvec,
    quat_inv,
    quat_mul,
    quat_rotate,
    quat_to_mat,
    quat_to_rotvec,
    to_yaw_frame,
    wrap_angle,
    yaw_of,
)
from phyz_env.tasks._terrain import Terrain, tiled_terrain

__all__ = [
    "Task",
    "TaskError",
    "Terrain",
    "World",
    "delayed",
    "from_yaw_frame",
    "push",
    "quat_error",
    "quat_from_euler",
    "quat_from_rotvec",
    "quat_inv",
    "quat_mul",
    "quat_rotate",
    "quat_to_mat",
    "quat_to_rotvec",
    "tiled_terrain",
    "to_yaw_frame",
    "tolerance",
    "wrap_angle",
    "yaw_of",
]

_exports.export(__name__, __all__)
