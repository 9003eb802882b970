"""What the solver knows of a kind of constraint: its rows, under one law."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from phyz_env._physics.constraint.cones import FRICTION, Law
from phyz_env._physics.model import Model
from phyz_env._physics.smooth.kinematics import Kinematics
from phyz_env._trace.graph import Scalar, Vector
from phyz_env._trace.ops import equal, vector, where, zeros
from phyz_env._trace.variables import Table


class Row(NamedTuple):
    """A constraint on one number, in one state."""

    D: list[Scalar]  # the weights of its law
    aref: Scalar
    jacobian: Vector  # along the links' axes; its zeros fold
    mass: Scalar  # the inverse of its `invweight0`
    tendon_shares: tuple[tuple[int, Scalar], ...] = ()  # the tendons that it acts along, and its force's share on each
    depth: Scalar = 0.0  # of a limit, inside its margin


class Rows(ABC):
    """The thread engine's rows of one kind. `jar` is a row's residual: its acceleration less `aref`.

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


class FixedRows(Rows):
    """Rows that a model has in every state. Away from its limit, a limit's row is all zeros."""

    def __init__(self, name: str, length: int, law: Law, model: Model) -> None:
        super().__init__(name, length, law)
        self._model = model

    @abstractmethod
    def rows(self, kinematics: Kinematics, v: Vector) -> list[Row]:
        """Both engines take the rows from here."""

    def prepare(self, kinematics: Kinematics, v: Vector) -> list[Row]:
        rows = self.rows(kinematics, v)
        for k, row in enumerate(rows):
            self.D[k], self.aref[k] = row.D, [row.aref]
            if self.law is FRICTION:  # With no residual to go by, it guesses that the rate stays as it is.
                self.jar[k] = where(equal(self.jar[k][0], 0.0), vector([-row.aref]), self.jar[k])
        return rows


def on_dof(m: Model, dof: int, entry: Scalar = 1.0) -> Vector:
    """A Jacobian with one entry."""
    jacobian = zeros(m.nv)
    jacobian[dof] = entry
    return jacobian


def over_rows(kinds: list[Rows], body: Callable[[Rows, Scalar, Vector], Vector], initial: list[Scalar]) -> Vector:
    """Runs `values = body(rows, row, values)` over every row of every kind."""
    values = vector(initial)
    for rows in kinds:
        values = rows.each(partial(body, rows), values)
    return values
