"""The traced half of the team's kernel: what each joint, link, tendon and actuator works out by itself.

The formulas are the thread engine's. They are traced over `TeamKinematics` as a draft, which `Passes` spreads over the
lanes. Each method here gives the pass of the same name that team/step.wgsl calls, in the order that it calls them.
"""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from phyz_env._physics.derivative import damping_matrix, heavily_damped, lone_bodies, lone_body_change, skew_damping
from phyz_env._physics.integrators import CARRIES, Carry, Point, integrator_of
from phyz_env._physics.model import BODY_TRANSMISSION, IMPLICIT, IMPLICIT_FAST, TENDON_TRANSMISSION, Model
from phyz_env._physics.precision import ECCENTRIC, eccentricity
from phyz_env._physics.smooth.actuation import Actuation
from phyz_env._physics.smooth.coefficients import joint_armature
from phyz_env._physics.smooth.delay import HISTORY
from phyz_env._physics.smooth.passive import (
    applied_forces,
    fluid_damping,
    fluid_forces,
    gravcomp_forces,
    gravity_compensation,
    spring_damper_forces,
    tendon_shares,
    tendon_tensions,
)
from phyz_env._physics.smooth.rne import inertial_forces, link_inertias, packed_inertia, unpacked_inertia
from phyz_env._physics.smooth.tendons import tendon_paths
from phyz_env._physics.smooth.tree import Skeleton
from phyz_env._physics.team.adhesion import adhesion_moments
from phyz_env._physics.team.capstan import TeamCapstans
from phyz_env._physics.team.depth import ExactPoses
from phyz_env._physics.team.engine import TeamEngine
from phyz_env._physics.team.link_terms import CentredLinks, store_terms
from phyz_env._physics.team.memory import WORDS, Memory, SharedVariables, word_store
from phyz_env._physics.team.rows import TeamRows
from phyz_env._physics.team.tendons import TeamTendons, TendonInertia
from phyz_env._physics.team.tree import TeamKinematics, data_of
from phyz_env._trace.graph import U32, Node, Scalar, Vector, pure
from phyz_env._trace.lanes import Element, Passes, Total, datum
from phyz_env._trace.ops import nonzero, vector, where, zeros

_ROW_STRIDE = 256  # of the damping matrix, as in solver.wgsl
_FEW_TERMS = 3


class TeamPasses:
    """Must be made while a draft is traced.

    Attributes:
        has_damping: Whether the integrator needs a solve of its own.
        has_joint_sums: Whether `sum_at_joints` does anything.
        exact_poses: Only a `wide` team with contacts has them.
    """

    def __init__(self, engine: TeamEngine, m: Model, memory: Memory, passes: Passes, *, wide: bool) -> None:
        self._model, self._memory, self._passes, self._handover = m, memory, passes, engine.handover
        inputs = memory.add("inputs", WORDS, engine.handover.inputs.words)
        self._inputs = {name: SharedVariables(inputs, indices) for name, indices in engine.handover.inputs.items()}
        skeleton = Skeleton(m)
        skeleton.mocap_pos, skeleton.mocap_quat = self._inputs["mocap_pos"], self._inputs["mocap_quat"]
        skeleton.eq_active, skeleton.qfrc_applied = self._inputs["eq_active"], self._inputs.get("qfrc_applied")
        skeleton.idle = self._inputs.get("idle")
        skeleton.xfrc_applied = {body: self._inputs[f"xfrc_applied_{body}"] for body in engine.skeleton.xfrc_applied}
        self._now = now = Point(*(self._inputs[name].get() for name in ("offset", "velocity", "activation")))
        base = skeleton.split(self._inputs["base"].get())[0]
        self._kinematics = kinematics = TeamKinematics(skeleton, engine.topology, memory, base, now.q)
        self.tendons = TeamTendons(kinematics, skeleton, memory)
        self.tendon_inertia = TendonInertia(kinematics, now.v, memory)
        adhesion = adhesion_moments(kinematics, engine.collision.pairs, memory)
        self._rates = kinematics.to_links(now.v)
        self._inertias = [unpacked_inertia(data_of(packed_inertia(x))) for x in link_inertias(skeleton)]
        is_eccentric = wide and eccentricity(m.nominal).in_world > ECCENTRIC
        self.centred = CentredLinks(kinematics, skeleton) if is_eccentric else None
        self.exact_poses = ExactPoses(skeleton, base, memory) if wide and engine.collision.pairs else None
        self._carry = Carry(m, skeleton.wide, lambda name, _: self._inputs[name])
        self._delays, self._stage = engine.delays, pure("present_stage", U32)
        controls = self._delays.arrived(self._inputs["control"].get(), self._inputs[HISTORY].get(), self._stage)
        self._actuation = None if engine.steady_forces else Actuation(kinematics, now.v, controls, now.act)
        self._qacc, self._search = (memory.arrays[name].take(range(m.nv)) for name in ("qacc", "search"))
        self._damping = damping_matrix(kinematics, self._inertias, now.v, self._actuation)
        self._lone = lone_bodies(skeleton)
        self._damped = [i for i in range(m.nv) if nonzero(self._damping[i])]
        self._damped = sorted(set(self._damped).difference(*self._lone.values()))
        self.has_damping = bool(self._damped) or m.integrator == IMPLICIT
        self.has_heavy_damping = self.has_damping and bool(heavily_damped(m).any())
        self.rows = TeamRows(kinematics, now.v, memory)
        self.capstans = TeamCapstans(kinematics, skeleton, now.v, memory)
        self._kept = memory.add("kept", WORDS, 0)
        self._keeping: list[tuple[Iterable[Scalar], Iterable[Scalar]]] = []
        self._stage_variables: list[SharedVariables] = []
        self._integrator = integrator_of(m, self._variables)

        passes.add("begin_substep", self._begin_substep())
        passes.add("begin_world", self._begin_world())
        passes.add("transform_joints", kinematics.store_transforms())
        self._add("find_rates", self._find_rates())
        passes.add("find_tendon_pieces", self.tendons.store_pieces())
        passes.add_totals("find_tendon_moments", self.tendons.entries)
        passes.add_totals("find_tendon_lengths", self.tendons.lengths)
        self._add_totals("find_tendon_velocities", self._velocity_terms())
        passes.add("find_adhesion_moments", adhesion)
        self._add("actuate_and_constrain", self._actuate_and_constrain())
        self.has_joint_sums = self._add_totals("sum_at_joints", self._joint_terms())
        self._add("find_forces", self._find_forces())
        passes.retire("link_terms")
        for method in (self._add_damping, self._report_solution, self._report_latest, self._integrate):
            self._add(method.__name__, method())

    def _add(self, name: str, elements: Iterable[Element]) -> None:
        self._passes.add(name.lstrip("_"), elements)
        while self._keeping:
            self._passes.keep(*self._keeping.pop())

    def _add_totals(self, name: str, sums: list[Vector]) -> bool:
        """Later passes read each sum of terms from memory. Gives whether there were any."""
        terms: dict[Scalar, list[Scalar]] = {sum(each, 0.0): list(each[nonzero(each)]) for each in sums}
        terms = {total: each for total, each in terms.items() if isinstance(total, Node)}
        indices = self._reserve(list(terms))
        totals = [
            Total(self._kept.name, k, list(map(datum, each))) for k, each in zip(indices, terms.values(), strict=True)
        ]
        self._passes.add_totals(name, totals)
        self._passes.keep(*self._keeping.pop())
        return bool(totals)

    def _variables(self, name: str, width: int) -> SharedVariables:
        self._stage_variables.append(self._memory.variables(name, width))
        return self._stage_variables[-1]

    def _keep(self, values: Iterable[Scalar]) -> Element:
        """Stores values that later passes would otherwise work out again."""
        nodes = list(dict.fromkeys(x for x in values if isinstance(x, Node)))
        return list(map(self._kept.store, self._reserve(nodes), nodes))

    def _reserve(self, nodes: list[Node]) -> range:
        indices = range(self._kept.length, self._kept.length + len(nodes))
        self._kept.length = indices.stop
        self._keeping.append((nodes, self._kept.take(indices)))
        return indices

    def _keep_in(self, variables: SharedVariables, values: Vector) -> Element:
        variables.set(values)
        self._keeping.append((values, variables.get()))
        return variables.stores

    def _by_joint(self, *stores: Element) -> Iterator[Element]:
        """From lists that have one store for each dof, or none."""
        for link in self._kinematics.skeleton.links:
            yield [each[dof] for each in stores if each for dof, _ in link.dofs]

    def _begin_substep(self) -> Iterator[Element]:
        self._integrator.begin(self._now)
        for variables in self._stage_variables:
            yield from ([store] for store in variables.stores)
            variables.stores = []

    def _begin_world(self) -> Iterator[Element]:
        armature, given = self._memory.arrays["armature"], joint_armature(self._model)
        yield from ([armature.store(i, given[i] if i < len(given) else 1.0)] for i in range(armature.length))
        yield from self._kinematics.store_origins()
        if self.exact_poses:
            yield from self.exact_poses.store_mocaps()
            yield from self.exact_poses.store_joints(self._now.q, self._carry.get().q)

    def _find_rates(self) -> Iterator[Element]:
        """They are the search direction too, from which the contacts take their velocities."""
        search = list(map(self._memory.arrays["search"].store, range(self._model.nv), self._rates))
        return self._by_joint(self._keep_in(self._memory.variables("rates", self._model.nv), self._rates), search)

    def _velocity_terms(self) -> list[Vector]:
        """Of the spatial tendons whose velocity something reads, and of the actuators on them."""
        m, found, v = self._model, self._kinematics.found_tendons, self._now.v
        paths = tendon_paths(self._kinematics)
        tensions = tendon_tensions(m, paths, v)
        rows = [paths[t].row for t in found if nonzero(tensions[t])]
        for k, path in enumerate(self._actuation.transmissions if self._actuation else ()):
            if m.actuator_trntype[k] == TENDON_TRANSMISSION and m.actuator_trnid[k, 0] in found:
                rows.append(path.row)
        return [v * row for row in rows]

    def _joint_terms(self) -> list[Vector]:
        """The forces of many tendons or actuators on one joint. A few are cheaper to add where they are needed."""
        kinds = tendon_shares(self._kinematics, self._now.v), self._actuation.joint_shares() if self._actuation else []
        sums = [list(vector(shares).T) for shares in kinds if shares]
        return [x for each in sums if max(len(nonzero(terms)) for terms in each) > _FEW_TERMS for x in each]

    def _actuate_and_constrain(self) -> Iterator[Element]:
        kinematics, m = self._kinematics, self._model
        if actuation := self._actuation:
            forces = self._keep_in(self._inputs["actuator_force"], actuation.actuator_force)
            for k, (force, transmission) in enumerate(zip(forces, actuation.transmissions, strict=True)):
                is_ready = m.actuator_trntype[k] in (TENDON_TRANSMISSION, BODY_TRANSMISSION)
                yield [force, *self._keep(() if is_ready else transmission.row)]
        yield from map(self._keep, tendon_tensions(m, tendon_paths(kinematics), self._now.v))
        if self._model.integrator in (IMPLICIT, IMPLICIT_FAST):
            yield from (self._keep(x.flat) for x in fluid_damping(kinematics, kinematics.motions(self._rates)))
        yield from (self._keep([tension]) for tension in self.tendon_inertia.tensions)
        yield from self.tendon_inertia.store()
        yield from self.capstans.store(actuation.actuator_force if actuation else self._inputs["actuator_force"].get())
        yield from self.rows.store()

    def _find_forces(self) -> Iterator[Element]:
        """Each link's inertia and bias force in the world's axes, and the opposite of each joint's own force."""
        kinematics = self._kinematics
        needed = inertial_forces(kinematics, self._inertias, self._rates)
        kinds = fluid_forces(kinematics, kinematics.motions(self._rates)), applied_forces(kinematics)
        given = (sum(forces, zeros(6)) for forces in zip(*kinds, gravcomp_forces(kinematics), strict=True))
        if self.centred:
            yield from self.centred.store_terms(self._rates, given)
        else:
            for j, (inertia, bias, force) in enumerate(zip(self._inertias, needed, given, strict=True)):
                yield store_terms(kinematics, j, inertia, bias - force)

        applied = self._actuation.qfrc_actuator if self._actuation else self._inputs["applied_force"].get()
        passive = spring_damper_forces(kinematics, self._now.v) - gravity_compensation(kinematics, by_actuators=True)
        passive = passive + kinematics.skeleton.applied_at_joints()
        imbalance = self._memory.variables("imbalance", self._model.nv)
        imbalance.set(-kinematics.to_links(applied + passive - self.tendon_inertia.bias))
        kept = self._keep_in(self._inputs["applied_force"], applied) if self._actuation else []
        yield from self._by_joint(kept, imbalance.stores)

    def _add_damping(self) -> Iterator[Element]:
        for i in self._damped:
            row, columns = self._damping[i], nonzero(self._damping[i])
            entries = [word_store("damping", _ROW_STRIDE * i + j, row[j]) for j in columns if j <= i]
            right = [] if self.has_heavy_damping else [word_store("right_side", i, row[columns] @ self._qacc[columns])]
            yield [*right, *entries]
        if self._model.integrator == IMPLICIT:
            for i, row in enumerate(skew_damping(self._kinematics, self._now.v)):
                yield [word_store("skew", _ROW_STRIDE * i + j, row[j]) for j in nonzero(row)]

    def _report_solution(self) -> Iterator[Element]:
        fields = self._handover.solution
        values: dict[str, Any] = {name: self._inputs[name].get() for name in fields if name in self._inputs}
        values |= {
            "qacc": self._qacc,
            "equality_force": self.rows.forces()[: len(fields["equality_force"])],
            "capstan_tension": self.capstans.added_tensions(),
            "limit_force": self.rows.limit_forces(self._handover.sensed_limits),
            "tendon_force": [self.rows.tendon_force(tendon) for tendon in range(self._model.ntendon)],
        }
        for name, entries in values.items():
            yield from ([word_store("solution", k, x)] for k, x in zip(fields[name], entries, strict=True))

    def _report_latest(self) -> Iterator[Element]:
        latest = [*self._now.q, *self._now.v, *self._kinematics.from_links(self._qacc)]
        stores = [word_store("latest", k, x) for k, x in enumerate(latest)]
        yield from ([store] for store in stores[: -self._model.nv])
        yield from self._by_joint(stores[-self._model.nv :])

    def _integrate(self) -> Iterator[Element]:
        """Stores that depend on each other, such as a joint's position and velocity, fall to one lane."""
        a = self._qacc - self._search if self.has_damping else self._qacc.copy()
        if self.has_heavy_damping:
            a = self._search.copy()
        for root, dofs in self._lone.items():
            block, own = np.ix_(dofs, dofs), data_of(joint_armature(self._model)[dofs])
            armature, damping = np.diag(own) + self.tendon_inertia.matrix[block], self._damping[block]
            a[dofs] = self._qacc[dofs] - lone_body_change(self._inertias[root], armature, damping, self._qacc[dofs])
        stage, carry = self._stage, self._carry
        step = self._integrator.advance(stage, self._now, carry.get(), self._kinematics.from_links(a), self._actuation)
        is_last = self._integrator.stages == 1 or stage >= 3
        lost = step.carry()
        carry.set(Point(*(where(is_last, *both) for both in zip(lost, carry.get(), strict=True))))
        history = self._inputs[HISTORY].get()
        advanced = self._delays.advanced(self._inputs["control"].get(), history)
        self._inputs[HISTORY].set(where(is_last, advanced, history))
        changed = [self._inputs[name] for name in ("offset", "velocity", "activation", *CARRIES, HISTORY)]
        for variables, values in zip(changed[:3], step.after, strict=True):
            variables.set(values)
        yield from ([store] for variables in (*changed, *self._stage_variables) for store in variables.stores)
        if self.exact_poses:
            yield from self.exact_poses.store_joints(step.after.q, lost.q)
