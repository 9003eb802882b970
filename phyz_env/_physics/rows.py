"""What the solver knows of a kind of constraint: its rows, and the law that turns a residual into a force."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

from phyz_env._trace.graph import Scalar, Vector
from phyz_env._trace.memory import Table
from phyz_env._trace.ops import any_of, vector, where, zeros


class Edges:
    """A law that pushes along each edge on which the residual is not positive, in proportion to it."""

    def __init__(self, edges: list[list[float]]) -> None:
        self._edges = vector(edges)
        self.count, self.width = self._edges.shape

    def stiffness(self, weight: Scalar, residual: Vector) -> Vector:
        """The matrix that takes residuals near this one to the negated force."""
        total = zeros(self.width, self.width)
        for edge in self._edges:
            total = total + edge[:, None] * edge * where(edge @ residual <= 0.0, weight, 0.0)
        return total

    def along_pushing_edges(self, residual: Vector, x: Vector) -> Vector:
        """x along each edge that pushes at this residual, and 0 along the others."""
        return vector(where(edge @ residual <= 0.0, edge @ x, 0.0) for edge in self._edges)

    def from_edges(self, amounts: Vector) -> Vector:
        return amounts @ self._edges

    def force(self, weight: Scalar, residual: Vector) -> Vector:
        return -(self.stiffness(weight, residual) @ residual)

    def switches(self, old: Vector, new: Vector, slack: Scalar) -> Scalar:
        """Whether the stiffness at `old` is wrong for `new`, by more than `slack` of residual."""
        return any_of(where(edge @ old <= 0.0, edge @ new, -(edge @ new)) > slack for edge in self._edges)


ONE_SIDED = Edges([[1.0]])
PYRAMID = Edges([[1.0, 1.0, 0.0], [1.0, -1.0, 0.0], [1.0, 0.0, 1.0], [1.0, 0.0, -1.0]])


class Rows(ABC):
    """Constraints under one law. A residual is a row's acceleration less its target.

    Residuals outlast an evaluation, as the next one's guess at which rows push.
    """

    def __init__(self, name: str, length: int, law: Edges) -> None:
        self.law = law
        self.weight = Table(f"{name}_weight", length, 1, fold=False)
        self.target, self.residual, self.previous = (
            Table(f"{name}_{field}", length, law.width, fold=False) for field in ("target", "residual", "previous")
        )
        self.modelled_force = Table(f"{name}_modelled_force", length, law.width, fold=False, cold=True)

    @abstractmethod
    def each(self, body: Callable[[Scalar, Vector], Any], initial: Any = ()) -> Vector:
        """Runs `values = body(row, values)` over the rows."""

    @abstractmethod
    def acceleration(self, row: Scalar, rates: Vector) -> Vector:
        """The row's acceleration under the latest Newton step, whose joint accelerations are `rates`."""

    def stiffness(self, row: Scalar) -> Vector:
        return self.law.stiffness(self.weight[row][0], self.residual[row])

    def force(self, row: Scalar) -> Vector:
        return self.law.force(self.weight[row][0], self.residual[row])
