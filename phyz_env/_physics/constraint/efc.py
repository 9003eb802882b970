"""What the solver knows of a kind of constraint: its rows, under one law."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial
from typing import Any

from phyz_env._physics.constraint.cones import Law
from phyz_env._trace.graph import Scalar, Vector
from phyz_env._trace.ops import vector
from phyz_env._trace.variables import Table


class Rows(ABC):
    """A residual is a row's acceleration less its target.

    Residuals outlast an evaluation, as the next one's guess at which rows push.
    """

    stiff = False  # Whether a residual near the size of rounding can still make a force that matters.

    def __init__(self, name: str, length: int, law: Law) -> None:
        self.name, self.length, self.law = name, length, law
        self.D = Table(f"{name}_weight", length, law.weight_count, fold=False)
        self.aref, self.jar, self.previous_jar = (
            Table(f"{name}_{field}", length, law.width, fold=False) for field in ("target", "residual", "previous")
        )
        self.modelled_force = Table(f"{name}_modelled_force", length, law.width, fold=False, cold=True)

    def __len__(self) -> int:
        return self.length

    def each(self, body: Callable[[Scalar, Vector], Any], initial: Any = ()) -> Vector:
        """Runs `values = body(row, values)` over the rows. Unless they come and go, that is written out for each."""
        values = vector(initial)
        for row in range(self.length):
            result = body(row, values)
            values = values if result is None else vector(result)
        return values

    @abstractmethod
    def acceleration(self, row: Scalar, rates: Vector) -> Vector:
        """The row's acceleration under the latest Newton step, whose joint accelerations are `rates`."""

    def stiffness(self, row: Scalar) -> Vector:
        return self.law.stiffness(self.D[row], self.jar[row])

    def rest_force(self, row: Scalar) -> Vector:
        return self.law.rest_force(self.D[row], self.jar[row])

    def force(self, row: Scalar) -> Vector:
        return self.law.force(self.D[row], self.jar[row])


def over_rows(kinds: list[Rows], body: Callable[[Rows, Scalar, Vector], Vector], initial: list[Scalar]) -> Vector:
    """Runs `values = body(rows, row, values)` over every row of every kind."""
    values = vector(initial)
    for rows in kinds:
        values = rows.each(partial(body, rows), values)
    return values
