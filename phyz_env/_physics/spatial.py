"""Quaternions and six-dimensional algebra. A motion is (angular, linear), a force (torque, force)."""

from dataclasses import dataclass

import numpy as np

from phyz_env._trace.graph import Scalar, Vector
from phyz_env._trace.ops import dot, inverse_sqrt, sqrt, sum_of_squares, vector, where, zeros

IDENTITY = np.eye(3).astype(object)


def cross(a: Vector, b: Vector) -> Vector:
    return vector([a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]])


def skew(p: Vector) -> Vector:
    return vector([[0.0, -p[2], p[1]], [p[2], 0.0, -p[0]], [-p[1], p[0], 0.0]])


def join(*parts: Vector) -> Vector:
    return np.concatenate(parts, dtype=object)


def symmetric(matrix: Vector) -> Vector:
    """The upper triangle mirrored, so that a trace drops the work on the lower one."""
    return np.where(np.tri(len(matrix), k=-1, dtype=bool), matrix.T, matrix)


def quaternion_product(a: Vector, b: Vector) -> Vector:
    return vector([a[0] * b[0] - dot(a[1:], b[1:]), *(b[1:] * a[0] + a[1:] * b[0] + cross(a[1:], b[1:]))])


def unit_quaternion(q: Vector) -> Vector:
    """q normalised; a zero quaternion counts as no rotation, as in MuJoCo."""
    square = sum_of_squares(q)
    zero = square < 1e-30
    return vector([where(zero, 1.0, q[0]), *q[1:]]) * inverse_sqrt(where(zero, 1.0, square))


def conjugate(q: Vector) -> Vector:
    return vector([q[0], *-q[1:]])


def rotation_vector(q: Vector) -> Vector:
    """The axis of a unit quaternion times its angle, which is at most pi.

    WGSL promises little of its arctangent. So this halves the angle until a short series is exact.
    """
    scale, square = 1.0 / (1.0 + abs(q[0])), sum_of_squares(q[1:])  # scale * |q[1:]| = tan(angle / 4)
    for _ in range(2):
        scale = scale / (1.0 + sqrt(1.0 + square * scale * scale))
    series, square = 0.0, square * scale * scale
    for k in reversed(range(10)):
        series = 1.0 / (2 * k + 1) - series * square
    return q[1:] * (scale * series * where(q[0] < 0.0, -16.0, 16.0))


def rotation_of(q: Vector) -> Vector:
    """The matrix of a unit quaternion."""
    w, x, y, z = q
    X, Y, Z = x + x, y + y, z + z
    return vector(
        [
            [1.0 - y * Y - z * Z, x * Y - w * Z, x * Z + w * Y],
            [x * Y + w * Z, 1.0 - x * X - z * Z, y * Z - w * X],
            [x * Z - w * Y, y * Z + w * X, 1.0 - x * X - y * Y],
        ]
    )


def quaternion_of(R: Vector) -> Vector:
    """A unit quaternion of a rotation matrix, from the largest row of its outer product with itself."""
    trace, spin = R.trace(), vector([R[2, 1] - R[1, 2], R[0, 2] - R[2, 0], R[1, 0] - R[0, 1]])
    best, size = vector([1.0 + trace, *spin]), 1.0 + trace
    for k, row in enumerate(R + R.T + IDENTITY * (1.0 - trace)):
        larger = row[k] > size
        best, size = where(larger, vector([spin[k], *row]), best), where(larger, row[k], size)
    return best * inverse_sqrt(sum_of_squares(best))


def axis_rotation(axis: int, sine: Scalar, cosine: Scalar) -> Vector:
    """A turn about one coordinate axis."""
    i, j = (axis + 1) % 3, (axis + 2) % 3
    R = IDENTITY.copy()
    R[i, i], R[i, j], R[j, i], R[j, j] = cosine, -sine, sine, cosine
    return R


def _blocks(A: Vector, B: Vector, C: Vector) -> Vector:
    return join(np.hstack([symmetric(A), B]), np.hstack([B.T, symmetric(C)]))


def point_inertia(mass: Vector, position: Vector) -> Vector:
    """The 6x6 inertia of a point whose mass, a 3x3 matrix, may depend on the direction."""
    arm = skew(position)
    B = arm @ mass
    return _blocks(B @ arm.T, B, mass)


def point_motion(motion: Vector, position: Vector) -> Vector:
    return motion[3:] + cross(motion[:3], position)


def point_force(force: Vector, position: Vector) -> Vector:
    return join(cross(position, force), force)


@dataclass(frozen=True)
class Transform:
    """A child frame as seen from its parent."""

    rotation: Vector
    position: Vector

    @staticmethod
    def identity() -> "Transform":
        return Transform(IDENTITY, zeros(3))

    def __matmul__(self, child: "Transform") -> "Transform":
        return Transform(self.rotation @ child.rotation, self.point(child.position))

    def point(self, local: Vector) -> Vector:
        return self.position + self.rotation @ local

    def motion_to_child(self, motion: Vector) -> Vector:
        return join(motion[:3] @ self.rotation, point_motion(motion, self.position) @ self.rotation)

    def force_to_parent(self, force: Vector) -> Vector:
        linear = self.rotation @ force[3:]
        return join(self.rotation @ force[:3] + cross(self.position, linear), linear)

    def inertia_to_parent(self, inertia: Vector) -> Vector:
        R, arm = self.rotation, skew(self.position)
        A, B, C = (R @ block @ R.T for block in (inertia[:3, :3], inertia[:3, 3:], inertia[3:, 3:]))
        C = symmetric(C)
        shifted = B + arm @ C
        return _blocks(A + arm @ B.T + shifted @ arm.T, shifted, C)
