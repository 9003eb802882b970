"""Quaternions in MuJoCo's order (w, x, y, z), and yaw frames. Arrays may have more axes in front."""

from typing import Any

import numpy as np

from phyz_env.tasks._arrays import as_array

_TINY = 1e-12


def quat_mul(a: Any, b: Any) -> Any:
    """The rotation `b` and then `a`."""
    a, b = as_array(a), as_array(b)
    w = a[..., :1] * b[..., :1] - np.sum(a[..., 1:] * b[..., 1:], axis=-1, keepdims=True)
    axis = a[..., :1] * b[..., 1:] + b[..., :1] * a[..., 1:] + np.cross(a[..., 1:], b[..., 1:])
    return np.concatenate([w, axis], axis=-1)


def quat_inv(quat: Any) -> Any:
    """The opposite of a unit quaternion's rotation."""
    return as_array(quat) * np.array([1.0, -1.0, -1.0, -1.0])


def quat_rotate(quat: Any, vector: Any) -> Any:
    quat, vector = as_array(quat), as_array(vector)
    twice = 2 * np.cross(quat[..., 1:], vector)
    return vector + quat[..., :1] * twice + np.cross(quat[..., 1:], twice)


def quat_to_mat(quat: Any) -> Any:
    return np.swapaxes(quat_rotate(as_array(quat)[..., None, :], np.eye(3)), -1, -2)


def quat_from_rotvec(rotvec: Any) -> Any:
    """The rotation about a vector, by its length in radians."""
    rotvec = as_array(rotvec)
    angle = np.maximum(np.linalg.norm(rotvec, axis=-1, keepdims=True), _TINY)
    return np.concatenate([np.cos(angle / 2), rotvec * (np.sin(angle / 2) / angle)], axis=-1)


def quat_to_rotvec(quat: Any) -> Any:
    """The inverse of `quat_from_rotvec`, with an angle of at most pi."""
    quat = as_array(quat)
    sine = np.maximum(np.linalg.norm(quat[..., 1:], axis=-1, keepdims=True), _TINY)
    return quat[..., 1:] * (np.where(quat[..., :1] < 0, -2, 2) * np.arctan2(sine, np.abs(quat[..., :1])) / sine)


def quat_error(target: Any, quat: Any) -> Any:
    """The rotation vector, in the world's axes, that turns `quat` into `target`. Its norm is the angle between them."""
    return quat_to_rotvec(quat_mul(target, quat_inv(quat)))


def quat_from_euler(roll: Any, pitch: Any, yaw: Any) -> Any:
    """Rotations about the world's x, y and z axes, in that order."""
    x, y, z = (
        quat_from_rotvec(as_array(a)[..., None] * axis) for a, axis in zip((roll, pitch, yaw), np.eye(3), strict=True)
    )
    return quat_mul(z, quat_mul(y, x))


def yaw_of(quat: Any) -> Any:
    """The heading of a frame's x axis, from -pi to pi."""
    forwards = quat_rotate(quat, np.array([1.0, 0.0, 0.0]))
    return np.arctan2(forwards[..., 1], forwards[..., 0])


def from_yaw_frame(quat: Any, vector: Any) -> Any:
    """Turns a vector (x, y) or (x, y, z) into the world's axes, from upright axes that have the heading of `quat`."""
    return _turned(yaw_of(quat), as_array(vector))


def to_yaw_frame(quat: Any, vector: Any) -> Any:
    """The inverse of `from_yaw_frame`."""
    return _turned(-yaw_of(quat), as_array(vector))


def wrap_angle(angle: Any) -> Any:
    """The same angle, from -pi to pi."""
    return (as_array(angle) + np.pi) % (2 * np.pi) - np.pi


def _turned(angle: Any, vector: Any) -> Any:
    sine, cosine, x, y = np.sin(angle), np.cos(angle), vector[..., 0], vector[..., 1]
    x, y = cosine * x - sine * y, sine * x + cosine * y
    return np.stack([x, y, *(vector[..., k] + np.zeros_like(x) for k in range(2, vector.shape[-1]))], axis=-1)
