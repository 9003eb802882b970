"""Tiles frames into one picture."""

import math

import numpy as np
from numpy.typing import NDArray


def grid_shape(count: int) -> tuple[int, int]:
    """The rows and columns of a nearly square grid."""
    rows = math.isqrt(count)
    return rows, -(-count // rows)


def tiled(frames: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """Lays the frames out row by row. Unused cells are black."""
    count, height, width, channels = frames.shape
    rows, columns = grid_shape(count)
    padded = np.pad(frames, ((0, rows * columns - count), (0, 0), (0, 0), (0, 0)))
    return padded.reshape(rows, columns, height, width, channels).swapaxes(1, 2).reshape(rows * height, -1, channels)
