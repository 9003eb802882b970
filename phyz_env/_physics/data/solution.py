"""What a task can read of the constraint solver's result, whichever engine found it."""

from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any, Protocol, cast

from phyz_env._physics.collision.pairs import Contact, Pair
from phyz_env._physics.constraint.limit import Limit
from phyz_env._physics.smooth.kinematics import Kinematics
from phyz_env._trace.graph import Scalar, Vector


class Contacts(Protocol):
    """A list of the contacts of some pairs."""

    pairs: list[Pair]

    def each(self, body: Callable[[Scalar, Vector], Any], initial: Any = ()) -> Vector:
        """Runs `values = body(index, values)` over the contacts."""

    def wrench(self, index: Scalar, /) -> tuple[Contact, Vector, Vector]:
        """A contact, and the torque and the force on its second geom, in the world's axes."""

    def of_pair(self, contact: Contact, values: Any) -> Scalar:
        """The entry of `values`, which has one for each of `pairs`, that belongs to a contact."""


class Solution(Protocol):
    @property
    def contacts(self) -> Sequence[Contacts]: ...

    def qacc_link(self) -> Vector:
        """The joints' accelerations, along the links' axes."""

    def qfrc_constraint(self, kinematics: Kinematics) -> Vector: ...

    def equality_forces(self, equality: int) -> list[Scalar]:
        """The force of each row of an active equality."""

    def capstan_tensions(self, tendon: int) -> list[Scalar]:
        """What capstan friction adds to the tension of each stretch of a tendon. Without it, the list is empty."""

    def limit_forces(self, limit: Limit) -> list[Scalar]:
        """The force of each row of a limit that has a sensor of it."""

    def tendon_force(self, tendon: int) -> Scalar:
        """What a tendon's limits, friction loss and equalities push with."""


UNSOLVED = cast(Solution, SimpleNamespace(contacts=()))  # for a state of which only poses and velocities are read
