"""The constraints on one number each, for rows.wgsl: their tables, the stores that fill them, and their laws."""

from collections.abc import Collection, Iterator
from functools import partial
from typing import Any

import numpy as np

from phyz_env._physics.constraint.cones import EQUAL, FRICTION, ONE_SIDED, Law
from phyz_env._physics.constraint.dense import DenseFrictionRows, DenseLimitRows, EqualityRows, force_along
from phyz_env._physics.constraint.efc import Row
from phyz_env._physics.constraint.frictionloss import FrictionRows
from phyz_env._physics.constraint.limit import Limit, LimitRows
from phyz_env._physics.smooth.kinematics import Kinematics
from phyz_env._physics.spatial import symmetric
from phyz_env._physics.team.memory import QUADS, WORDS, Memory
from phyz_env._trace.graph import F32, Node, Scalar, Trace, Vector, pure
from phyz_env._trace.lanes import Element, datum, entry
from phyz_env._trace.ops import equal, maximum, nonzero, vector, where

# A row is settled once its force is this near to right, as a share of the force that would give it its `aref`.
_TOLERANCE = 2e-5
_LEAST_STIFFNESS = 5.0  # that of MuJoCo's default contact
_ROUNDINGS = 4.0  # that a residual may be off by


def slack_of(aref: Vector, stiffness: Scalar) -> Scalar:
    """The error allowed in a residual. `stiffness` is the row's weight, in units of the mass that it moves."""
    return (sum(abs(aref)) + 1.0) * _TOLERANCE / maximum(stiffness, _LEAST_STIFFNESS)


def switches(law: Law, weights: Vector, at: Vector, jar: Vector, slack: Scalar, epsilon: float) -> Scalar:
    """Whether the linear model that was taken `at` one residual is wrong for another."""
    return law.switches(weights, at, jar, slack + sum(abs(jar)) * (_ROUNDINGS * epsilon))


def linear_model(law: Law, weights: Vector, at: Vector, jar: Vector) -> tuple[Vector, Vector]:
    """The force that it gives for a residual, and its stiffness."""
    stiffness = symmetric(law.stiffness(weights, at))
    return law.force(weights, at) - stiffness @ (jar - at), stiffness


class TeamRows:
    """Must be made while a draft is traced.

    Attributes:
        rubbing: The slots of friction loss, in MuJoCo's order.
    """

    def __init__(self, kinematics: Kinematics, v: Vector, memory: Memory) -> None:
        m = kinematics.skeleton.model
        limits, friction = LimitRows(m), FrictionRows(m)
        self._nv, self._limits, second_limits = m.nv, dict[int, Row](), []
        for dof, row in zip(limits.dofs, joint_limits := limits.rows(kinematics, v), strict=True):
            if self._limits.setdefault(dof, row) is not row:
                second_limits.append(row)
        self._frictions = dict(zip(friction.dofs, friction.rows(kinematics, v), strict=True))
        equalities, dense_limits, dense_friction = (
            kind(m).rows(kinematics, v) for kind in (EqualityRows, DenseLimitRows, DenseFrictionRows)
        )
        self._sparse = [*equalities, *second_limits, *dense_limits, *dense_friction]
        self._owned = list(
            zip([*limits.owners, *DenseLimitRows(m).owners], [*joint_limits, *dense_limits], strict=True)
        )
        self.sparse_dofs = [nonzero(row.jacobian) for row in self._sparse]
        self._starts = np.cumsum([0, *map(len, self.sparse_dofs)])
        self.are_curved = bool(self._frictions or dense_friction)
        self.constants = {
            "HAS_LIMITS": bool(self._limits),
            "HAS_FRICTION": bool(self._frictions),
            "SPARSE_ROWS": len(self._sparse),
            "EQUALITY_ROWS": len(equalities),
            "FRICTION_ROWS": len(dense_friction),
        }
        self._first_friction = m.nv * bool(self._limits)
        self._first_sparse = self._first_friction + m.nv * bool(self._frictions)
        self._slots = memory.add("rows", QUADS, self._first_sparse + len(self._sparse))
        dense_slots, dense_dofs = (
            range(self._slots.length - len(dense_friction), self._slots.length),
            DenseFrictionRows(m).dofs,
        )
        by_dof = {dof: self._first_friction + dof for dof in friction.dofs} | dict(
            zip(dense_dofs, dense_slots, strict=False)
        )
        self.rubbing = [*map(by_dof.__getitem__, sorted(by_dof)), *dense_slots[len(dense_dofs) :]]
        self._slacks = memory.add("slacks", WORDS, self._slots.length)
        self._jacobians = memory.add("jacobians", WORDS, int(self._starts[-1]))
        memory.add("row_changes", WORDS, len(self._sparse))

    def tables(self) -> dict[str, Any]:
        dofs = np.array([dof for row in self.sparse_dofs for dof in row], np.uint32)
        by_dof, rows = dofs.argsort(kind="stable"), np.repeat(range(len(self._sparse)), np.diff(self._starts))
        tables = {
            "row_start": self._starts,
            "entry_dof": dofs,
            "column_start": np.searchsorted(dofs[by_dof], range(self._nv + 1)),
            "column_entry": by_dof,
            "column_row": rows[by_dof],
        }
        return {name: np.array(values, np.uint32) for name, values in tables.items()}

    def store(self) -> Iterator[Element]:
        """Each row as it is while no joint accelerates."""
        for dof, row in self._limits.items():
            yield self._store(dof, row, row.jacobian[dof])
        for dof, row in self._frictions.items():
            yield self._store(self._first_friction + dof, row, row.D[1])
        for r, (row, dofs) in enumerate(zip(self._sparse, self.sparse_dofs, strict=True)):
            entries = [self._jacobians.store(k, datum(row.jacobian[i])) for k, i in enumerate(dofs, self._starts[r])]
            yield [*self._store(self._first_sparse + r, row, row.D[-1]), *entries]

    def _store(self, slot: int, row: Row, third: Scalar) -> Element:
        """The linear model stays where it was. Without one, a limit is taken to push, and a rate to stay as it is."""
        at = self._slots[slot][3]
        if len(row.D) > 1:
            at = where(equal(at, 0.0), -row.aref, at)
        slack = slack_of(vector([row.aref]), row.D[0] / row.mass)
        return [self._slots.store(slot, [row.D[0], -row.aref, third, at]), self._slacks.store(slot, slack)]

    def forces(self) -> list[Scalar]:
        """Of the sparse rows, which start with the equalities'."""
        return [pure("f32", F32, entry("sparse_force", "Real", r)) for r in range(len(self._sparse))]

    def limit_forces(self, limits: Collection[Limit]) -> list[Scalar]:
        """Of the rows of these limits."""
        slots = {id(row): slot for slot, row in (*self._limits.items(), *enumerate(self._sparse, self._first_sparse))}
        chosen = (slots[id(row)] for limit, row in self._owned if limit in limits)
        return [pure("f32", F32, entry("limit_force", "Real", slot)) for slot in chosen]

    def tendon_force(self, tendon: int) -> Scalar:
        return force_along(tendon, self._sparse, self.forces())


def record_laws(trace: Trace, epsilon: float) -> None:
    def response(law: Law, D: Node, bound: Node, at: Node, jar: Node) -> Scalar:
        force, stiffness = linear_model(law, vector([D, bound][: law.weight_count]), vector([at]), vector([jar]))
        return pure("Response", "Response", force[0], stiffness[0, 0])

    def leaves_model(law: Law, D: Node, bound: Node, at: Node, jar: Node, slack: Node) -> Scalar:
        return switches(law, vector([D, bound][: law.weight_count]), vector([at]), vector([jar]), slack, epsilon)

    reals = dict.fromkeys(("D", "bound", "at", "jar"), "Real")
    for name, law in (("equality", EQUAL), ("limit", ONE_SIDED), ("friction", FRICTION)):
        trace.stage(partial(response, law), f"{name}_response", **reals)
        if law is not EQUAL:
            trace.stage(partial(leaves_model, law), f"{name}_switches", **reals, slack="Real")
