"""How much precision a model's dynamics need: the stiffness of its constraints, and the shape of its inertia.

Stiffness is a row's weight, in units of the mass that the row moves. MuJoCo's default contact has 5. A solver's error
in a force is the rounding of an acceleration times this number.
"""

from collections.abc import Mapping
from types import SimpleNamespace
from typing import Any, NamedTuple, TypeAlias

import mujoco
import numpy as np
from numpy.typing import NDArray

from phyz_env._physics.collision.mixing import surfaces
from phyz_env._physics.collision.pairs import colliding_geoms
from phyz_env._physics.constraint.impedance import Impedance
from phyz_env._physics.model import ELLIPTIC, Model, enabled
from phyz_env._physics.smooth.tree import Skeleton
from phyz_env._trace.ops import zeros

LeastFriction: TypeAlias = Mapping[str, NDArray[np.float64]]  # By field, the least that any world has had or may draw.

FRICTION_FIELDS = ("geom_friction", "pair_friction")

ECCENTRIC = 50.0  # Above this `Eccentricity`, the inertia about a joint must be float64.

_DEPTH = 1e-3  # A contact that is stiff only when it is deeper than this seldom gets there.


class Stiffness(NamedTuple):
    value: float
    in_pyramid: bool
    where: str


class Eccentricity(NamedTuple):
    """A link's mass times its squared distance from the joint, over the inertia that resists the link's turning.

    A solver finds the second as a difference of terms as large as the first. A pendulum on a hinge has under 1, and a
    free capsule of 0.4 m whose frame is 3 m away has 3,000.
    """

    in_link: float  # along the link's axes, as the thread engine works, where a rod along one of them loses nothing
    in_world: float  # along any axes, as the team engine works
    where: str


def stiffest_rows(m: Model, least: LeastFriction) -> list[Stiffness]:
    """The stiffest friction pyramid, other contact and equality."""
    pairs = colliding_geoms(m)
    surface = surfaces(SimpleNamespace(**vars(m) | dict(least)), pairs)
    rubs, sliding = surface.condim > 1, surface.friction[:, 0]
    values = _of_impedance(m, surface.solimp)
    pyramids = rubs & (m.cone != ELLIPTIC)
    values[rubs] *= max(m.impratio, 1.0) if m.cone == ELLIPTIC else m.impratio
    values[pyramids] /= (2 * sliding**2 * (1 + sliding**2))[pyramids]
    found = []
    for chosen in (np.flatnonzero(pyramids), np.flatnonzero(~pyramids)):
        if len(chosen):
            k = chosen[values[chosen].argmax()]
            geoms = " and ".join(_label(m, geom) for geom in m.geom_index[pairs[k]])
            found.append(
                Stiffness(values[k], bool(pyramids[k]), f"the contact of {geoms}, with friction {sliding[k]:g}")
            )
    if len(m.eq_type) and enabled(m, "constraint", "equality"):
        values = _of_impedance(m, m.eq_solimp)
        found.append(Stiffness(values.max(), False, f"equality {values.argmax()}"))
    return found


def inertia_condition(m: Model) -> float:
    """The condition number of the mass matrix at `qpos0`, once its diagonal is scaled to ones."""
    matrix = np.zeros((m.nv, m.nv))
    mujoco.mj_fullM(m.compiled, _at_rest(m), matrix)
    scale = np.sqrt(matrix.diagonal())
    return float(np.linalg.cond(matrix / scale / scale[:, None], 2))


def eccentricity(m: Model) -> Eccentricity:
    """That of the worst link, at `qpos0`. `in_link` is left at 0 where it cannot be over `ECCENTRIC`."""
    compiled, data = m.compiled, _at_rest(m)
    bodies = np.flatnonzero(compiled.body_jntnum[compiled.body_weldid])
    jointed = compiled.body_weldid[bodies]
    arms = data.xipos[bodies] - data.xanchor[compiled.body_jntadr[jointed] + compiled.body_jntnum[jointed] - 1]
    moments = compiled.body_mass[bodies] * (arms**2).sum(axis=1)
    turned = np.bincount(jointed, moments * compiled.body_invweight0[bodies, 1], compiled.nbody)
    unturned = np.zeros(compiled.nbody)
    if 1.5 * turned.max() > ECCENTRIC:  # The other measure is never more than that.
        mujoco.mj_factorM(compiled, data)
        skeleton, jacobian, moved = Skeleton(m.nominal), np.zeros((3, m.nv)), np.zeros((3, m.nv))
        for body, link, arm in zip(bodies.tolist(), jointed, arms, strict=True):
            axes = skeleton.attached(body, zeros(3)).rotation.astype(float) @ data.xmat[body].reshape(3, 3).T
            mujoco.mj_jacBody(compiled, data, None, jacobian, body)
            mujoco.mj_solveM(compiled, data, moved, jacobian)
            mobilities = (axes @ jacobian @ moved.T @ axes.T).diagonal()
            unturned[link] += compiled.body_mass[body] * (arm @ arm - (axes @ arm) ** 2) @ mobilities / 2
    worst, most = int(unturned.argmax()), float(unturned.max())
    return Eccentricity(most, max(float(turned.max()), most), f"body {m.names['body'][worst] or worst!r}")


def _at_rest(m: Model) -> Any:
    data = mujoco.MjData(m.compiled)
    for stage in (mujoco.mj_kinematics, mujoco.mj_comPos, mujoco.mj_tendon, mujoco.mj_makeM):
        stage(m.compiled, data)
    return data


def _of_impedance(m: Model, solimps: Any) -> NDArray[np.float64]:
    distinct, which = np.unique(solimps, axis=0, return_inverse=True)
    laws = [Impedance.of(m, np.ones(2), solimp, 1.0) for solimp in distinct]
    weights = [max(law.row(depth, zeros(1))[0] for depth in (0.0, _DEPTH)) for law in laws]
    return np.array(weights, float)[which.ravel()]


def _label(m: Model, geom: int) -> str:
    return f"geom {m.names['geom'][geom]!r}" if m.names["geom"][geom] else f"geom {geom}"
