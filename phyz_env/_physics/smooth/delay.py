"""Controls that reach their actuators late.

MuJoCo searches a ring of timed samples. Here a sample's age is its place in the history, since every physics step is
as long as the last. So a delayed control is a fixed mix of a few places.
"""

import math

import numpy as np

from phyz_env._physics.model import RK4, Model
from phyz_env._physics.spatial import join
from phyz_env._trace.graph import Scalar, Vector
from phyz_env._trace.ops import where

HISTORY = "ctrl_history"  # a field of the worlds' state

_HOLD, _LINEAR = 0, 1  # of `interp`. The third is cubic.
_WHOLE = 1e-9  # An age that is this near to a whole number of steps is one.


class Delays:
    """The history has a row for each past physics step, from the latest, and a column for each delayed control."""

    def __init__(self, m: Model) -> None:
        times = (0.0, 0.5, 1.0) if m.integrator == RK4 else (0.0,)  # of the evaluations within a step
        self._weights: dict[int, list[dict[int, float]]] = {}
        for k in np.flatnonzero(m.actuator_delay).tolist():
            age, (samples, interp) = m.actuator_delay[k] / m.timestep, m.actuator_history[k].tolist()
            for control in range(m.actuator_ctrladr[k], m.actuator_ctrladr[k] + m.actuator_ctrlnum[k]):
                self._weights[control] = [_weights(age - time, samples, interp) for time in times]
        depth = max((max(each) for weights in self._weights.values() for each in weights), default=0)
        self.size = depth * len(self._weights)

    def arrived(self, ctrl: Vector, history: Vector, stage: Scalar) -> Vector:
        """The controls as the actuators get them, in a stage of the integrator."""
        ctrl = ctrl.copy()
        for column, (control, weights) in enumerate(self._weights.items() if len(history) else ()):
            past = history[column :: len(self._weights)]
            first, *later = (sum((past[age - 1] * x for age, x in each.items()), 0.0) for each in weights)
            ctrl[control] = where(stage < 1, first, where(stage < 3, *later)) if later else first
        return ctrl

    def advanced(self, ctrl: Vector, history: Vector) -> Vector:
        """The history after a physics step."""
        return join(ctrl[list(self._weights)], history)[: len(history)]


def _weights(age: float, samples: int, interp: int) -> dict[int, float]:
    """The share of each sample, by its age in steps."""
    age = min(max(float(age), 1.0), samples)
    if abs(age - round(age)) < _WHOLE:
        return {round(age): 1.0}
    older = math.ceil(age)
    newer, t = older - 1, older - age
    if interp == _HOLD:
        return {older: 1.0}
    if interp == _LINEAR:
        return {older: 1.0 - t, newer: t}
    rise = t * t * (3.0 - 2.0 * t)  # Catmull-Rom, with no slope at the ends of the history
    weights = {older: 1.0 - rise, newer: rise}
    if older < samples:
        weights[older + 1] = -0.5 * t * (1.0 - t) ** 2
        weights[newer] -= weights[older + 1]
    if newer > 1:
        weights[newer - 1] = -0.5 * t * t * (1.0 - t)
        weights[older] -= weights[newer - 1]
    return weights
