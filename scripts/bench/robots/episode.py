"""The episode that every simulator plays: its start, its length and its actions."""

from typing import Any

import mujoco
import numpy as np
from numpy.typing import NDArray

ENV_STEPS, FRAME_SKIP = 64, 4
_SERVO_REACH = 0.15  # of a servo's range, to each side of the keyframe's target
_PROBED_WORLDS = 16


def start(model: Any) -> Any:
    """An `MjData` at the first keyframe, if there is one."""
    data = mujoco.MjData(model)
    if model.nkey:
        mujoco.mj_resetDataKeyframe(model, data, 0)
    mujoco.mj_forward(model, data)
    return data


def actions(model: Any, worlds: int) -> NDArray[np.float32]:
    """(ENV_STEPS, worlds, nu) uniform controls: about the keyframe's for a servo, and over its range for a motor."""
    low, high = model.actuator_ctrlrange.T
    is_servo = model.actuator_biastype != mujoco.mjtBias.mjBIAS_NONE.value
    centre = np.where(is_servo, start(model).ctrl, (low + high) / 2)
    reach = np.where(is_servo, _SERVO_REACH, 0.5) * (high - low)
    draws = np.random.default_rng(0).uniform(-1, 1, (ENV_STEPS, worlds, model.nu))
    controls: NDArray[np.float32] = np.clip(centre + reach * draws, low, high).astype(np.float32)
    return controls


def largest_counts(model: Any) -> tuple[int, int]:
    """The most contacts and the most constraint rows that MuJoCo has after any env step of a few episodes."""
    counts = []
    for controls in actions(model, _PROBED_WORLDS).swapaxes(0, 1):
        data = start(model)
        for control in controls:
            data.ctrl = control
            mujoco.mj_step(model, data, FRAME_SKIP)
            counts.append((data.ncon, data.nefc))
    contacts, rows = np.max(counts, axis=0)
    return int(contacts), int(rows)
