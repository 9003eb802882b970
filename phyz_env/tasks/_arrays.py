"""Reward shaping, and buffers of past values. These work on traced values and on numbers alike."""

from typing import Any

import numpy as np

from phyz_env._checks import suggestion
from phyz_env._tasks.arrays.traced import array, is_constant

# Each falls from 1 at x = 0 to `value` at x = 1.
_SIGMOIDS: dict[str, Any] = {
    "gaussian": lambda x, value: np.exp(np.log(value) * x**2),
    "long_tail": lambda x, value: 1 / (1 + (1 / value - 1) * x**2),
    "reciprocal": lambda x, value: 1 / (1 + (1 / value - 1) * x),
    "hyperbolic": lambda x, value: _sech(x * _inverse_sech(value)),
    "tanh_squared": lambda x, value: _sech(x * _inverse_sech(np.sqrt(value))) ** 2,
    "cosine": lambda x, value: (1 + np.cos(np.minimum(x * np.arccos(2 * value - 1), np.pi))) / 2,
    "linear": lambda x, value: np.maximum(1 - (1 - value) * x, 0),
    "quadratic": lambda x, value: np.maximum(1 - (1 - value) * x**2, 0),
}
_REACH_ZERO = ("cosine", "linear", "quadratic")


def as_array(value: Any) -> Any:
    return np.asarray(value, float) if is_constant(value) else array(value)


def tolerance(
    x: Any, bounds: Any = (0.0, 0.0), margin: Any = 0.0, sigmoid: str = "gaussian", value_at_margin: Any = 0.1
) -> Any:
    """1 in `bounds`, and `value_at_margin` at `margin` outside them, as in dm_control. With no margin, 1 or 0."""
    if sigmoid not in _SIGMOIDS:
        raise ValueError(f"there is no sigmoid {sigmoid!r}{suggestion(sigmoid, _SIGMOIDS)}")
    if is_constant(value_at_margin) and not (
        0 < value_at_margin < 1 or (value_at_margin == 0 and sigmoid in _REACH_ZERO)
    ):
        raise ValueError(f"value_at_margin must lie between 0 and 1, got {value_at_margin}")
    (low, high), x = bounds, as_array(x)
    if (is_constant(margin) and np.any(np.less(margin, 0))) or (is_constant(bounds) and np.any(np.greater(low, high))):
        raise ValueError(f"tolerance needs ordered bounds and a margin of at least 0, got {bounds} and {margin}")
    outside = np.maximum(np.maximum(low - x, x - high), 0)
    soft = _SIGMOIDS[sigmoid](outside / np.where(margin > 0, margin, 1), value_at_margin)
    return np.where(outside <= 0, 1.0, soft * (margin > 0))


def push(history: Any, value: Any) -> Any:
    """The history with `value` as its row 0, and without its last row. Row k is then the value of k pushes ago."""
    history = as_array(history)
    return np.concatenate([(as_array(value) + np.zeros(history.shape[1:]))[None], history[:-1]])


def delayed(history: Any, lag: Any) -> Any:
    """The value of `lag` pushes ago. A fraction interpolates, and the lag is clipped to the rows that there are."""
    history = as_array(history)
    lag = np.clip(as_array(lag), 0, len(history) - 1)
    weights = np.maximum(1 - np.abs(lag - np.arange(len(history))), 0)
    return np.sum(weights.reshape(-1, *[1] * (history.ndim - 1)) * history, axis=0)


def _sech(x: Any) -> Any:
    return 2 * np.exp(-x) / (1 + np.exp(-2 * x))


def _inverse_sech(value: Any) -> Any:
    return np.log((1 + np.sqrt(1 - value**2)) / value)
