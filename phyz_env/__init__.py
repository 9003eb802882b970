"""Gymnasium's MuJoCo tasks as one vector env that steps thousands of worlds on any GPU."""

from phyz_env import _exports, _migrations
from phyz_env._env.policy import Policy
from phyz_env._env.registry import make_vec, register_tasks
from phyz_env._env.results import Resident
from phyz_env._env.rollout import Rollout
from phyz_env._env.single import PhyzEnv
from phyz_env._env.vector import PhyzVectorEnv
from phyz_env._load.load import read_urdf
from phyz_env._load.unsupported import UnsupportedModelError
from phyz_env._reference.env import ReferenceEnv

__all__ = [
    "PhyzEnv",
    "PhyzVectorEnv",
    "Policy",
    "ReferenceEnv",
    "Resident",
    "Rollout",
    "UnsupportedModelError",
    "make_vec",
    "read_urdf",
]

_exports.export(__name__, __all__)
_migrations.register_moved_modules()
register_tasks()
del register_tasks
