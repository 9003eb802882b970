"""What noslip.wgsl needs of a model: its arrays, the order of its sweeps, and what a lane does with one contact."""

from typing import Any

import numpy as np

from phyz_env._physics.collision.pairs import Pair, mujoco_ranks
from phyz_env._physics.constraint.cones import Cone
from phyz_env._physics.constraint.noslip import within_cone, within_pyramid
from phyz_env._physics.model import Model
from phyz_env._physics.spatial import symmetric
from phyz_env._physics.team.contacts import TeamContacts, along, spatial
from phyz_env._physics.team.memory import QUADS, WORDS, Memory
from phyz_env._physics.team.rows import TeamRows, linear_model
from phyz_env._trace.graph import U32, Node, Scalar, Trace, Vector
from phyz_env._trace.ops import any_of, equal, vector, where

_LEAST_FORCE = 1e-15


class TeamNoslip:
    """Gives each contact more fields, along its frictional axes.

    - `grip`: its friction, and then the bounds on that.
    - `mobility`: a column for each axis.
    """

    def __init__(self, m: Model, pairs: list[Pair], rows: TeamRows, contacts: TeamContacts, epsilon: float) -> None:
        self._model, self._pairs, self._rows, self._contacts, self._epsilon = m, pairs, rows, contacts, epsilon
        self._count = count = contacts.cone.width - 1
        self.constants = {"NOSLIP_SWEEPS": m.noslip_iterations, "RUBBING_ROWS": len(rows.rubbing), "SLIP_AXES": count}
        self._is_round = isinstance(contacts.cone, Cone)
        contacts.add_field("grip", count + (1 if self._is_round else count))
        contacts.add_field("mobility", count, times=count)

    def add_arrays(self, memory: Memory, room: int) -> None:
        """`room` is for contacts."""
        m = self._model
        memory.add("inverse_mass", QUADS, m.nv * (int(m.compiled.tree_dofnum.max() + 6) // 4), "newton")
        memory.add("force_change", QUADS, 2)
        memory.bring_near(["force_change"], memory.near_bytes() + 8 * memory.entry_bytes(QUADS))
        memory.add("sweep_places", WORDS, room)
        memory.add("gripping", WORDS, room)

    def tables(self) -> dict[str, Any]:
        tables = {"pair_rank": mujoco_ranks(self._model, self._pairs), "rubbing_slot": self._rows.rubbing}
        return {name: np.array(values, np.uint32) for name, values in tables.items()}

    def record(self, trace: Trace) -> None:
        """In the solver's precision."""
        trace.stage(self._begin, "slip_begin", c=U32)
        trace.stage(self._axis, "slip_axis", c=U32, k=U32)
        trace.stage(self._keep_mobility, "slip_keep_mobility", c=U32, k=U32, angular="Vec", linear="Vec")
        trace.stage(self._sweep, "slip_sweep", c=U32, angular="Vec", linear="Vec")

    def _begin(self, c: Node) -> Scalar:
        """Whether the contact can have friction."""
        contacts = self._contacts
        if not self._count:
            return np.False_
        weights, at, jar = contacts.fixed(c).weights, contacts.load(c, "model")[:-1], contacts.load(c, "jar")
        bounds = contacts.cone.friction_bounds(weights, at, jar)
        contacts.store(c, "grip", [*linear_model(contacts.cone, weights, at, jar)[0][1:], *bounds])
        return (contacts.fixed(c).scales[0] > 0.0) & any_of(bound > _LEAST_FORCE for bound in bounds)

    def _axis(self, c: Node, k: Node) -> Scalar:
        """A unit of friction."""
        return spatial(self._wrench(c, vector(where(equal(k, np.uint32(j)), 1.0, 0.0) for j in range(self._count))))

    def _keep_mobility(self, c: Node, k: Node, angular: Node, linear: Node) -> None:
        self._contacts.store(c, "mobility", self._slip(c, angular, linear), which=k)

    def _sweep(self, c: Node, angular: Node, linear: Node) -> Scalar:
        """Gives the change of the force on the later link."""
        contacts, fixed = self._contacts, self._contacts.fixed(c)
        if not self._count:
            return spatial(vector([0.0] * 3))
        force, bounds = np.split(contacts.load(c, "grip"), [self._count])
        mobility = symmetric(vector(contacts.load(c, "mobility", k) for k in range(self._count)))
        residual = contacts.load(c, "jar")[1:] + self._slip(c, angular, linear)
        if self._is_round:
            after = within_cone(mobility, residual, force, bounds[0], fixed.scales, fixed.weights[1], self._epsilon)
        else:
            after = within_pyramid(mobility, residual, force, bounds)
        change = self._wrench(c, after - force)
        contacts.store(c, "grip", [*after, *bounds])
        contacts.store(c, "force", contacts.load(c, "force") + change)
        return spatial(change)

    def _slip(self, c: Node, angular: Node, linear: Node) -> Vector:
        fixed = self._contacts.fixed(c)
        return vector(along(fixed.axes, angular, linear)[1:] * fixed.sign)

    def _wrench(self, c: Node, friction: Vector) -> Vector:
        fixed = self._contacts.fixed(c)
        return vector(vector([0.0, *friction * fixed.sign]) @ self._contacts.jacobian(fixed.axes))
