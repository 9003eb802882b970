"""The named fields of an env's two tables, and traced access to them. A row has one 32-bit word for each world."""

import math
from collections.abc import Iterable
from enum import IntFlag
from typing import NamedTuple

from phyz_env._trace.graph import U32, Scalar, Vector
from phyz_env._trace.ops import from_bits, to_bits, vector
from phyz_env._trace.runs import store_all
from phyz_env._trace.variables import Place

WORLDS_PER_BLOCK = 64  # Rows are padded to this, so that each starts where a binding may.
DIVERGED_STATE = 1e10  # MuJoCo's own bound on positions, velocities and accelerations


class Status(IntFlag):
    TERMINATED = 1
    TRUNCATED = 2
    RESET = 4
    DIVERGED = 8
    CONTACT_OVERFLOW = 16
    LOOPS_CUT = 32


class Field(NamedTuple):
    row: int
    shape: tuple[int, ...]  # of one world's entry

    @property
    def width(self) -> int:
        return math.prod(self.shape)


class Fields(dict[str, Field]):
    """Fields in the order of their rows.

    In `state`, which holds all of a world's state beyond q and v, word k of a field is in the field's row k.
    In `results`, a field's rows together are one C-contiguous array, with the worlds along its first axis.
    """

    @property
    def rows(self) -> int:
        return sum(field.width for field in self.values())

    def add(self, name: str, *shape: int) -> Field:
        field = self[name] = Field(self.rows, shape)
        return field


STATE = Place("state[at({})]", U32)


def load(buffer: str, width: int) -> Vector:
    return vector(Place(f"{buffer}[world * {width}u + {{}}]").load(k) for k in range(width))


def store(buffer: str, values: Vector) -> None:
    store_all(Place(f"{buffer}[world * {len(values)}u + {{}}]"), values)


def load_field(field: Field) -> Vector:
    return vector(from_bits(STATE.load(field.row + k)) for k in range(field.width))


def store_field(field: Field, values: Iterable[Scalar]) -> None:
    store_all(STATE, map(to_bits, values), field.row)


def result(field: Field) -> Place:
    return Place(f"results[within({field.row}u, {field.width}u, {{}})]", U32)
