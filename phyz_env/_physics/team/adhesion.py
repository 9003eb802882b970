"""Adhesion actuators in a team. Their moments follow from the contacts, in adhesion.wgsl."""

from typing import Any

import numpy as np

from phyz_env._physics.collision.pairs import Pair
from phyz_env._physics.model import BODY_TRANSMISSION, Model
from phyz_env._physics.smooth.kinematics import Kinematics
from phyz_env._physics.smooth.tendons import joints_between
from phyz_env._physics.team.memory import WORDS, Memory
from phyz_env._physics.team.tendons import INDEX_STRIDE
from phyz_env._trace.lanes import Element, entry
from phyz_env._trace.ops import zeros


def adhesion_moments(kinematics: Kinematics, pairs: list[Pair], memory: Memory) -> list[Element]:
    """In a draft, gives `kinematics` the moments in the team's memory, and returns the stores that put them there.

    Each has an entry for the dofs that can part one of its body's pairs.
    """
    skeleton, m, stores = kinematics.skeleton, kinematics.skeleton.model, []
    moments = memory.add("adhesion_moments", WORDS, 0)
    for k in np.flatnonzero(m.actuator_trntype == BODY_TRANSMISSION).tolist():
        body, row = int(m.actuator_trnid[k, 0]), zeros(m.nv)
        ends = {pair.links for pair in pairs if body in m.geom_bodyid[[*pair.geoms]]}
        joints = {j for links in ends for j, _ in joints_between(skeleton, *links)}
        for dof in sorted(dof for j in joints for dof, _ in skeleton.links[j].dofs):
            row[dof] = moments[moments.length]
            stores.append([moments.store(moments.length, entry("adhesion_moment", "Real", body * INDEX_STRIDE + dof))])
            moments.length += 1
        kinematics.found_moments[k] = kinematics.from_links(row)
    return stores


def adhesion_tables(m: Model, pairs: list[Pair]) -> dict[str, Any]:
    """There are none for a model without such actuators."""
    if BODY_TRANSMISSION not in m.actuator_trntype:
        return {}
    bodies = m.geom_bodyid[np.array([pair.geoms for pair in pairs], int).reshape(-1, 2)].astype(np.uint32)
    return {"pair_first_body": bodies[:, 0], "pair_second_body": bodies[:, 1]}
