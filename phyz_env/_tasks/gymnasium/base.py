"""What Gymnasium's tasks share."""

from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np

from phyz_env._tasks.arrays.plain import is_plain
from phyz_env._tasks.arrays.traced import Traced, unwrap
from phyz_env._tasks.base import ACTION_DTYPE, Task
from phyz_env._tasks.world.world import World
from phyz_env._trace.ops import clip

Range = tuple[float, float]
Named = dict[str, Any]


class GymnasiumTask(Task):
    """The attributes that it adds only describe Gymnasium's env. None of them reaches the kernel."""

    flat_observation = True
    reward_threshold: ClassVar[float | None] = None
    info_dtypes: ClassVar[Mapping[str, str]] = {"reward_ctrl": ACTION_DTYPE}  # where not float64

    def observation_structure(self, nq: int, sizes: dict[str, int]) -> dict[str, int]:
        return sizes


def free_camera(**config: Any) -> dict[str, Any]:
    """The `env_keywords` for Gymnasium's default view, without the `trackbodyid` that a free camera does not read."""
    return {"default_camera_config": config}


def info_dtypes(task: Task) -> Mapping[str, str]:
    return task.info_dtypes if isinstance(task, GymnasiumTask) else {}


def observation_structure(task: Task, nq: int, sizes: dict[str, int]) -> dict[str, int]:
    return task.observation_structure(nq, dict(sizes)) if isinstance(task, GymnasiumTask) else dict(sizes)


def add_noise(world: World, scale: float, *, normal_velocity: bool) -> None:
    world.qpos += world.random.uniform(-scale, scale, world.model.nq)
    if normal_velocity:
        world.qvel = world.random.standard_normal(world.model.nv) * scale
    else:
        world.qvel = world.random.uniform(-scale, scale, world.model.nv)


def clipped(values: Any, low: Any, high: Any) -> Any:
    """`np.clip` without its NaN tests. The kernel already checks the physics' values for NaN."""
    return np.clip(values, low, high) if is_plain() else Traced(clip(unwrap(values), unwrap(low), unwrap(high)))


def cost(values: Any, weight: float) -> Any:
    return -(np.sum(np.square(values)) * weight)


def inside(x: Any, bounds: Range) -> Any:
    return (x > bounds[0]) & (x < bounds[1])
