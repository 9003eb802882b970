"""The tendons with capstan friction, for capstan.wgsl: their tables, and the stores that fill their bends."""

import copy
from collections.abc import Iterator
from typing import Any

import numpy as np

from phyz_env._physics.constraint.capstan import Bend, bends, frictional_tendons
from phyz_env._physics.smooth.kinematics import Kinematics
from phyz_env._physics.smooth.passive import smooth_tensions
from phyz_env._physics.smooth.tree import Skeleton
from phyz_env._physics.team.memory import QUADS, WORDS, Memory
from phyz_env._trace.graph import F32, Scalar, Vector, pure
from phyz_env._trace.lanes import Element, datum, entry
from phyz_env._trace.ops import exp, maximum, mean_decay, nonzero, where, zeros


class TeamCapstans:
    """Must be made while a draft is traced. Each tendon is padded with bends of no angle, up to the most that any has.

    Attributes:
        dofs: Those that each tendon couples.
    """

    def __init__(self, kinematics: Kinematics, plain: Skeleton, v: Vector, memory: Memory) -> None:
        m, kinematics = plain.model, copy.copy(kinematics)
        kinematics.skeleton = plain  # Few tendons have friction, and no two have one shape.
        self._kinematics, self._v, self.tendons = kinematics, v, frictional_tendons(m)
        self._bends = [bends(kinematics, tendon, v) for tendon in self.tendons]
        self._width = max(map(len, self._bends), default=1)
        self._slips = [[kinematics.to_links(bend.jacobian) for bend in each] for each in self._bends]
        self.dofs = [sorted({dof for row in rows for dof in nonzero(row)}) for rows in self._slips]
        self._starts = np.cumsum([0, *map(len, self.dofs)])
        self.constants = {"CAPSTANS": len(self.tendons), "BENDS": self._width}
        count = len(self.tendons) * self._width
        self._laws, self._states = (memory.add(name, QUADS, count) for name in ("bend_laws", "bend_states"))
        self._jacobians = memory.add("slips", WORDS, int(self._starts[-1]) * self._width)
        self._tensions = memory.add("mean_tensions", WORDS, len(self.tendons))
        memory.add("bend_stiffness", WORDS, count * self._width)

    def tables(self) -> dict[str, Any]:
        dofs = np.array([dof for each in self.dofs for dof in each], np.uint32)
        return {"capstan_start": self._starts.astype(np.uint32), "capstan_dof": dofs} if self.tendons else {}

    def store(self, actuator_force: Vector) -> Iterator[Element]:
        """Each bend starts with the linear model in which it holds."""
        tensions = smooth_tensions(self._kinematics, self._v, actuator_force) if self.tendons else []
        idle = Bend(0.0, 0.0, 1.0, 0.0, zeros(len(self._v)))
        for t, (tendon, own, slips) in enumerate(zip(self.tendons, self._bends, self._slips, strict=True)):
            tension = maximum(tensions[tendon], 0.0)
            element = [self._tensions.store(t, tension)]
            for b, bend in enumerate([*own, *[idle] * (self._width - len(own))]):
                exponent, row = where(tension > 0.0, bend.exponent, 0.0), slips[b] if b < len(own) else idle.jacobian
                law = [1.0 / bend.D, exponent * mean_decay(exponent), exp(-exponent), bend.later_weight]
                element += [self._laws.store(t * self._width + b, law)]
                element += [self._states.store(t * self._width + b, [-bend.aref, bend.aref, 0.0, 0.0])]
                places = enumerate(self.dofs[t], self._starts[t])
                element += [self._jacobians.store(k * self._width + b, datum(row[dof])) for k, dof in places]
            yield element

    def added_tensions(self) -> list[Scalar]:
        """What friction adds to the tension of each stretch of each tendon."""
        indices = (t * (self._width + 1) + g for t, own in enumerate(self._bends) for g in range(len(own) + 1))
        return [pure("f32", F32, entry("added_tension", "Real", k)) for k in indices]
