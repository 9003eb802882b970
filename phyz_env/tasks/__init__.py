"""Your own tasks, in plain Python. `phyz_env.tasks.joystick` is a whole example."""

from phyz_env import _exports
from phyz_env._tasks.base import Task
from phyz_env._tasks.errors import TaskError
from phyz_env._tasks.world import World

__all__ = ["Task", "TaskError", "World"]

_exports.export(__name__, __all__)
