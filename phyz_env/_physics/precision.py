"""How much precision a model's dynamics need: the stiffness of its constraints, and the condition of its inertia.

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
from phyz_env._trace.ops import zeros

LeastFriction: TypeAlias = Mapping[str, NDArray[np.float64]]  # By field, the least that any world has had or may draw.

FRICTION_FIELDS = ("geom_friction", "pair_friction")

_DEPTH = 1e-3  # A contact that is stiff only when it is deeper than this seldom gets there.


class Stiffness(NamedTuple):
    value: float
    in_pyramid: bool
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
    compiled, matrix = m.compiled, np.zeros((m.nv, m.nv))
    data = mujoco.MjData(compiled)
    for stage in (mujoco.mj_kinematics, mujoco.mj_comPos, mujoco.mj_tendon, mujoco.mj_makeM):
        stage(compiled, data)
    mujoco.mj_fullM(compiled, data, matrix)
    scale = np.sqrt(matrix.diagonal())
    return float(np.linalg.cond(matrix / scale / scale[:, None], 2))


def _of_impedance(m: Model, solimps: Any) -> NDArray[np.float64]:
    distinct, which = np.unique(solimps, axis=0, return_inverse=True)
    laws = [Impedance.of(m, np.ones(2), solimp, 1.0) for solimp in distinct]
    weights = [max(law.row(depth, zeros(1))[0] for depth in (0.0, _DEPTH)) for law in laws]
    return np.array(weights, float)[which.ravel()]


def _label(m: Model, geom: int) -> str:
    return f"geom {m.names['geom'][geom]!r}" if m.names["geom"][geom] else f"geom {geom}"
