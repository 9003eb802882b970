"""The stiffness, damping and armature of joints and tendons, with what their actuators add through the gears.

A spring's or a damper's coefficients are a row: those of x, of x squared and of x cubed.
"""

from typing import Any

import numpy as np

from phyz_env._physics.model import JOINT_TRANSMISSIONS, TENDON_TRANSMISSION, Model, enabled
from phyz_env._trace.graph import Scalar, Vector
from phyz_env._trace.ops import vector, zeros


def joint_armature(m: Model) -> Vector:
    """For each dof."""
    return vector(m.dof_armature) + _geared(m, m.actuator_armature, JOINT_TRANSMISSIONS, m.njnt)[m.dof_jntid]


def tendon_armature(m: Model) -> Vector:
    return vector(m.tendon_armature) + _geared(m, m.actuator_armature, [TENDON_TRANSMISSION], m.ntendon)


def joint_dampers(m: Model) -> Vector:
    """For each dof."""
    added = _geared(m, _rows(m.actuator_damping, m.actuator_dampingpoly), JOINT_TRANSMISSIONS, m.njnt)[m.dof_jntid]
    return _switched(m, "damper", _rows(m.dof_damping, m.dof_dampingpoly) + added)


def tendon_dampers(m: Model) -> Vector:
    added = _geared(m, _rows(m.actuator_damping, m.actuator_dampingpoly), [TENDON_TRANSMISSION], m.ntendon)
    return _switched(m, "damper", _rows(m.tendon_damping, m.tendon_dampingpoly) + added)


def joint_springs(m: Model) -> Vector:
    return _switched(m, "spring", _rows(m.jnt_stiffness, m.jnt_stiffnesspoly))


def tendon_springs(m: Model) -> Vector:
    return _switched(m, "spring", _rows(m.tendon_stiffness, m.tendon_stiffnesspoly))


def secant(coefficients: Vector, x: Scalar) -> Scalar:
    """The force divided by x."""
    return coefficients[0] + x * (coefficients[1] + x * coefficients[2])


def tangent(coefficients: Vector, x: Scalar) -> Scalar:
    """The force's derivative by x."""
    return coefficients[0] + x * (2.0 * coefficients[1] + x * (3.0 * coefficients[2]))


def potential(coefficients: Vector, x: Scalar) -> Scalar:
    """The force's integral from 0 to x."""
    return x * x * (coefficients[0] / 2 + x * (coefficients[1] / 3 + x * (coefficients[2] / 4)))


def _rows(linear: Any, higher: Any) -> Vector:
    return np.column_stack([linear, higher]).astype(object)


def _switched(m: Model, flag: str, rows: Vector) -> Vector:
    return rows if enabled(m, flag) else zeros(*rows.shape)


def _geared(m: Model, values: Vector, kinds: Any, count: int) -> Vector:
    """The sum for each target of some kinds of transmission."""
    total, chosen = np.zeros((count, *values.shape[1:])), np.isin(m.actuator_trntype, kinds)
    np.add.at(
        total, m.actuator_trnid[chosen, 0], (values.T.astype(float) * m.nominal.actuator_gear[:, 0] ** 2).T[chosen]
    )
    return total
