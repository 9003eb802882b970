"""Each link's inertia and bias force in the world's axes, as `sum_subtrees` of smooth.wgsl reads them."""

from collections.abc import Iterable, Iterator

import numpy as np

from phyz_env._physics.smooth.rne import central_inertias, inertial_force, packed_inertia, unpacked_inertia
from phyz_env._physics.smooth.tree import Skeleton
from phyz_env._physics.spatial import cross, join
from phyz_env._physics.team.tree import TeamKinematics, data_of
from phyz_env._trace.graph import Scalar, Vector, pure
from phyz_env._trace.lanes import Element, Store


def store_terms(kinematics: TeamKinematics, link: int, inertia: Vector, bias: Vector) -> Element:
    quads = _quads(kinematics.poses[link].rotation, inertia, packed_inertia(inertia)[6:9], bias)
    return [kinematics.link_terms.store(k * len(kinematics.transforms) + link, quad) for k, quad in enumerate(quads)]


class CentredLinks:
    """Works about each centre of mass, from which centred.wgsl moves the terms to the link's origin in float64."""

    def __init__(self, kinematics: TeamKinematics, skeleton: Skeleton) -> None:
        self._kinematics, found = kinematics, central_inertias(skeleton)
        self._centres = [data_of(centre) for centre, _ in found]
        self._inertias = [unpacked_inertia(data_of(packed_inertia(inertia))) for _, inertia in found]

    def store_terms(self, rates: Vector, applied: Iterable[Vector]) -> Iterator[Element]:
        """`applied` has the force on each link, about its origin."""
        kinematics = self._kinematics
        links = zip(self._centres, self._inertias, kinematics.unaccelerated(rates), applied, strict=True)
        for j, (centre, inertia, (spin, spin_rate, at_origin), force) in enumerate(links):
            acceleration = at_origin + cross(spin_rate, centre) + cross(spin, cross(spin, centre))
            bias = inertial_force(inertia, spin, spin_rate, acceleration)
            bias = bias - join(force[:3] - cross(centre, force[3:]), force[3:])
            quads = _quads(kinematics.poses[j].rotation, inertia, centre, bias)
            columns = (kinematics.link_terms.store(0, quad).value for quad in quads)
            yield [Store("centred_terms", j, pure("mat4x4<Real>", "mat4x4<Real>", *columns))]


def _quads(R: Vector, inertia: Vector, offset: Vector, bias: Vector) -> list[list[Scalar]]:
    turned, (torque, force) = R @ inertia[:3, :3] @ R.T, bias.reshape(2, 3) @ R.T
    parts = turned.diagonal(), turned[np.triu_indices(3, 1)], R @ offset, torque
    return [[*part, last] for part, last in zip(parts, [inertia[3, 3], *force], strict=True)]
