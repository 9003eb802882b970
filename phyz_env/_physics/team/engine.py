"""The team engine as the task's kernel sees it: a world's vectors and its solution lie in its row of `scratch`."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np

from phyz_env._physics.collision.driver import Collision
from phyz_env._physics.collision.mixing import adhesions
from phyz_env._physics.collision.pairs import Contact, Pair, colliding_geoms, key_bits
from phyz_env._physics.constraint.capstan import frictional_tendons
from phyz_env._physics.constraint.limit import Limit, of_limit
from phyz_env._physics.data.data import Data, State
from phyz_env._physics.data.solution import Contacts
from phyz_env._physics.engine import Engine
from phyz_env._physics.model import BODY_TRANSMISSION, IMPLICIT, SITE_WRAP, Model
from phyz_env._physics.smooth.coefficients import tendon_armature
from phyz_env._physics.smooth.kinematics import Kinematics
from phyz_env._physics.team.collision import TeamCollision
from phyz_env._physics.team.handover import CONTACT_COUNTS, CONTACT_WORDS, Handover
from phyz_env._physics.team.tree import Topology
from phyz_env._trace.graph import U32, Scalar, Trace, Vector
from phyz_env._trace.liveness import live_nodes
from phyz_env._trace.ops import from_bits, to_bits, vector, where, zeros
from phyz_env._trace.runs import store_all
from phyz_env._trace.variables import Place, Variables, lookup, loop


def needs_team(m: Model) -> bool:
    """Whether the model has a feature that the thread engine lacks."""
    adheres = (m.geom_adhesion.any() or m.pair_adhesion.any()) and adhesions(m, colliding_geoms(m)).any()
    adheres = adheres or BODY_TRANSMISSION in m.actuator_trntype
    in_tendons = frictional_tendons(m) or np.any(tendon_armature(m))
    return bool(m.noslip_iterations > 0 or m.integrator == IMPLICIT or adheres or in_tendons)


def _words(start: str) -> Place:
    return Place(f"scratch[row_start + {start} + {{}}]", U32)


class _RowVariables(Variables):
    def __init__(self, start: str, indices: range) -> None:
        self._place, self._indices = _words(start), indices

    def __len__(self) -> int:
        return len(self._indices)

    def get(self) -> Vector:
        return vector(from_bits(self._place.load(k)) for k in self._indices)

    def set(self, values: Any) -> None:
        bits = [to_bits(value) for _, value in zip(self._indices, values, strict=True)]
        store_all(self._place, bits, self._indices.start)


class _StoredContacts:
    def __init__(self, pairs: list[Pair], snapshot: int) -> None:
        self.pairs, self._key_bits, self._snapshot = pairs, key_bits(pairs), snapshot
        self._place = _words(f"settings.contacts_at + {snapshot}u * MAX_CONTACTS * CONTACT_WORDS")
        self.are_read = False

    def forget(self) -> None:
        _words("0u").store(np.uint32(0), CONTACT_COUNTS + self._snapshot)

    def each(self, body: Callable[[Scalar, Vector], Any], initial: Any = ()) -> Vector:
        self.are_read = True
        return loop(0, _words("0u").load(CONTACT_COUNTS + self._snapshot), body, initial)

    def wrench(self, index: Scalar) -> tuple[Contact, Vector, Vector]:
        key, *rest = (self._place.load(index * CONTACT_WORDS + k) for k in range(CONTACT_WORDS))
        position, normal, tangent, torque, force = vector(map(from_bits, rest[1:])).reshape(5, 3)
        return Contact(key, from_bits(rest[0]), position, normal, tangent), torque, force

    def of_pair(self, contact: Contact, values: Any) -> Scalar:
        return lookup(values, contact.key >> self._key_bits)


class _StoredSolution:
    def __init__(self, handover: Handover, pairs: list[Pair], snapshot: int) -> None:
        self._handover, self._start = handover, f"ROW_SOLUTIONS + {snapshot}u * SOLUTION_WORDS"
        self.listed = _StoredContacts(pairs, snapshot)

    def __getitem__(self, name: str) -> Vector:
        return _RowVariables(self._start, self._handover.solution[name]).get()

    @property
    def contacts(self) -> Sequence[Contacts]:
        return [self.listed] if self.listed.pairs else []

    def qacc_link(self) -> Vector:
        return self["qacc"]

    def qfrc_constraint(self, kinematics: Kinematics) -> Vector:
        return kinematics.from_links(self["qfrc"])

    def equality_forces(self, equality: int) -> list[Scalar]:
        return list(self["equality_force"][self._handover.equality_rows[equality]])

    def capstan_tensions(self, tendon: int) -> list[Scalar]:
        return list(self["capstan_tension"][self._handover.stretches.get(str(tendon), [])])

    def tendon_force(self, tendon: int) -> Scalar:
        return self["tendon_force"][tendon]

    def limit_forces(self, limit: Limit) -> list[Scalar]:
        return of_limit(limit, self._handover.sensed_limits, self["limit_force"])


class TeamEngine(Engine):
    def __init__(self, model: Model, *, joint_actuation: bool = False) -> None:
        self.handover = Handover(model)
        super().__init__(model, joint_actuation=joint_actuation)
        self.topology = Topology(self.skeleton)
        self.collision = TeamCollision(self.skeleton, self.topology)
        pairs = self.collision.pairs
        self._solutions = [_StoredSolution(self.handover, pairs, k) for k in range(self.handover.solutions)]
        self.solution = self._solutions[0]
        # After a reset, the task's kernel works out the actuators' forces, unless they need contacts or much code.
        is_hard = BODY_TRANSMISSION in model.actuator_trntype or bool((model.wrap_type > SITE_WRAP).any())
        self._team_actuates = is_hard and not self.steady_forces
        self._probed: Collision | None = None
        self._forces_given: list[Scalar] = []

    def probed_collision(self) -> Collision:
        self._probed = self._probed or Collision(self.skeleton, None)
        return self._probed

    def record_probe(self, trace: Trace) -> Collision:
        """Traces the thread engine's stages that probe.wgsl calls."""
        collision = self.probed_collision()
        trace.private_words += collision.private_words
        trace.stage(lambda: None, "kinematics")
        trace.stage(lambda: collision.find_candidates(self.kinematics_now()), "find_candidates")
        trace.stage(collision.load_pair, pair=U32)
        return collision

    def actuates_after_reset(self, trace: Trace) -> bool:
        """Whether the team must evaluate a world that was reset, because the task in `trace` reads those forces."""
        return self._team_actuates and not live_nodes(trace).isdisjoint(self._forces_given)

    def data(self, base: Vector, just_reset: Scalar = False) -> Data:
        data = super().data(base, just_reset)
        self._forces_given += [*data.actuator_force, *data.qfrc_actuator]
        return data

    @property
    def contacts_are_read(self) -> bool:
        """By the task, once it has been traced. Only then does the team store them."""
        return any(solution.listed.are_read for solution in self._solutions)

    def variables(self, name: str, width: int, *, cold: bool = False) -> Variables:
        if cold:
            return _RowVariables("ROW_OTHERS", self.handover.others.add(name, width))
        return _RowVariables("ROW_INPUTS", self.handover.inputs.add(name, width))

    def _actuate(self, kinematics: Kinematics) -> None:
        if self._team_actuates:
            self._set_actuator_forces(zeros(len(self._actuator_force)), zeros(self.model.nv))
        else:
            super()._actuate(kinematics)

    def _forget_contacts(self) -> None:
        for solution in self._solutions:
            solution.listed.forget()

    def _sense_first_stage(self, data: Data, just_reset: Scalar) -> None:
        if len(self._solutions) == 1:
            return
        first = self._solutions[1]

        def sensed() -> State:
            stored = first["offset"], first["velocity"]
            return State(*(where(just_reset, *both) for both in zip(data.now, stored, strict=True)))

        earlier = Data(self.skeleton, self.base(), data.now, sensed, first["applied_force"], first)
        earlier.actuator_force, earlier.force_table = first["actuator_force"], "sensed_force"
        data.sensed, data.sensed_forces = sensed, cache(earlier.sensor)
