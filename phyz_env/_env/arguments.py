"""Checks the arguments of an env's constructor and methods, before they change anything."""

import operator
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np
from gymnasium import error
from gymnasium.vector import AutoresetMode
from numpy.typing import NDArray

from phyz_env._checks import as_float32, checked_value, whole_number
from phyz_env._gpu.tensor import Tensor
from phyz_env._load.edits import ModelEdits

MAX_ACTION_REPEAT = 100
MAX_FRAME_SKIP = 1000

# Gymnasium's keywords for rendering, with their defaults.
CAMERA_KEYWORDS: dict[str, Any] = {
    "default_camera_config": None,
    "width": 480,
    "height": 480,
    "camera_id": None,
    "camera_name": None,
    "max_geom": 1000,
    "visual_options": None,
}


def checked_autoreset(mode: Any) -> AutoresetMode:
    try:
        return AutoresetMode(mode)
    except ValueError:
        choices = ", ".join(repr(choice.value) for choice in AutoresetMode)
        raise ValueError(f"autoreset_mode must be an AutoresetMode or one of {choices}, got {mode!r}") from None


def checked_dtype(dtype: Any) -> np.dtype[Any]:
    with suppress(TypeError):
        if dtype is not None and np.dtype(dtype) in (np.float32, np.float64):
            return np.dtype(dtype)  # type: ignore[no-any-return]
    raise ValueError(f"dtype must be float32 or float64, got {dtype!r}")


def checked_edits(keywords: Mapping[str, Any]) -> ModelEdits:
    """The edits that an env's keywords make to its model."""
    actuation, gains = keywords.get("actuation", "actuators"), keywords.get("servo_gains")
    if actuation not in ("actuators", "joints", "motors", "servos"):
        raise ValueError(f"actuation must be 'actuators', 'joints', 'motors' or 'servos', got {actuation!r}")
    if (actuation == "servos") != (gains is not None):
        raise ValueError("actuation='servos' and servo_gains=(kp, kd) must be given together")
    stiffness, damping = ((), ()) if gains is None else _checked_gains(gains)
    return ModelEdits(
        checked_value("floating_base", keywords.get("floating_base", False), False),
        checked_value("ground", keywords.get("ground", False), False),
        actuation if actuation in ("motors", "servos") else None,
        stiffness,
        damping,
        checked_value("self_collision", keywords.get("self_collision", True), True),
    )


def _checked_gains(gains: Any) -> tuple[tuple[float, ...], tuple[float, ...]]:
    with suppress(TypeError, ValueError):
        kp, kd = (np.array(each, ndmin=1) for each in gains)
        if all(x.ndim == 1 and x.dtype.kind in "iuf" and ((x >= 0) & (x < np.inf)).all() for x in (kp, kd)):
            return tuple(map(float, kp)), tuple(map(float, kd))
    raise ValueError(f"servo_gains must be (kp, kd), each a number of at least 0 or a list of them, got {gains!r}")


def checked_count(count: Any, name: str, most: int) -> int:
    if whole_number(count, name, 1) > most:
        raise ValueError(f"{name} must be at most {most}, got {count}")
    return operator.index(count)


def checked_time_limit(steps: Any, default: int | None) -> int | None:
    """None takes the task's limit and -1 removes it, as in `gymnasium.make`."""
    if steps is None:
        return default
    return None if steps == -1 else whole_number(steps, "max_episode_steps", 1)


def checked_actions(actions: Any, shape: tuple[int, ...]) -> tuple[NDArray[np.float32], np.dtype[Any]]:
    """The actions as float32, and the dtype in which Gymnasium would compute their cost."""
    values = actions
    dtype: np.dtype[Any] = np.dtype(np.float32)
    if type(actions) is not np.ndarray or actions.dtype != dtype:
        if isinstance(actions, Tensor):
            raise TypeError("step takes actions from the host; give a Tensor to step_resident")
        values = as_float32(actions, "actions")
        if np.asarray(actions).dtype != dtype:
            dtype = np.dtype(np.float64)
    if values.shape != shape:
        raise ValueError(f"actions must have shape {shape}, got {values.shape}")
    if not np.isfinite(values).all():
        world, entry = np.argwhere(~np.isfinite(np.atleast_2d(values)))[0]
        value = np.atleast_2d(actions)[world, entry]
        raise ValueError(f"actions must be finite as float32, but entry {entry} of world {world} is {value}")
    return values, dtype


def checked_reset(
    seed: Any, options: Any, count: int, *, started: bool
) -> tuple[range | list[int | None] | None, NDArray[np.bool_] | None]:
    """Gives the checked seeds and the checked mask, each None if it was not given."""
    mask, seeds = _checked_reset_mask(options, count), _checked_seeds(seed, count)
    if not (started or mask is None or mask.all()):
        raise error.ResetNeeded("the first reset must cover all worlds")
    return seeds, mask


def check_none_ended(ended: NDArray[np.bool_], mask: NDArray[np.bool_] | None) -> None:
    """With autoreset disabled, a finished world must not step. Gymnasium also raises AssertionError for it."""
    if (refused := ended if mask is None else ended & mask).any():
        raise AssertionError(
            f"world {refused.argmax()} has finished and autoreset is disabled: call reset with options['reset_mask']"
        )


def _checked_seeds(seed: Any, count: int) -> range | list[int | None] | None:
    if seed is None:
        return None
    if isinstance(seed, np.ndarray):
        seed = seed.tolist()
    if not isinstance(seed, list | tuple | range):
        first = whole_number(seed, "seed", 0)
        return range(first, first + count)
    if len(seed) != count:
        raise ValueError(f"a list of seeds must have one for each of the {count} worlds, got {len(seed)}")
    return [None if one is None else whole_number(one, "a seed", 0) for one in seed]


def _checked_reset_mask(options: Any, count: int) -> NDArray[np.bool_] | None:
    if not isinstance(options, Mapping | None):
        raise TypeError(f"options must be a dict, got {type(options).__name__}")
    if options is None or "reset_mask" not in options:
        return None
    return checked_mask(options["reset_mask"], count, "options['reset_mask']")


def checked_mask(mask: Any, count: int, name: str) -> NDArray[np.bool_]:
    if not isinstance(mask, np.ndarray):
        raise TypeError(f"{name} must be a numpy array, got {type(mask).__name__}")
    if mask.shape != (count,):
        raise ValueError(f"{name} must have shape {(count,)}, got {mask.shape}")
    if mask.dtype != bool:
        raise TypeError(f"{name} must have dtype bool, got {mask.dtype}")
    if not mask.any():
        raise ValueError(f"{name} must choose at least one world")
    return mask
