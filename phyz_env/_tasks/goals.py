"""The methods of a goal task that hindsight replay calls on the host, with batches of numpy arrays."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from phyz_env._tasks.base import Task
from phyz_env._tasks.stand_in import TRACING, standing_in

GOAL_METHODS = ("compute_reward", "compute_terminated", "compute_truncated")


def goal_methods(task: Task) -> list[str]:
    return [name for name in GOAL_METHODS if callable(getattr(task, name, None))]


def call_with(
    task: Task, parameters: Mapping[str, Any], name: str, args: Sequence[Any], keywords: Mapping[str, Any]
) -> Any:
    """Calls a method with one world's parameters, as arrays, which is how the traced methods see them."""
    with TRACING, standing_in(task, {key: np.array(x)[()] for key, x in parameters.items()}) as stand_in:
        return getattr(stand_in, name)(*args, **keywords)
