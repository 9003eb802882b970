"""Which pairs of geoms a contact sensor looks at, and which therefore have their contacts within a gap listed."""

from collections.abc import Callable, Collection
from typing import Any

import mujoco
import numpy as np
from numpy.typing import NDArray

from phyz_env._physics.collision.mixing import adhesions, gaps
from phyz_env._physics.collision.narrowphase import CONVEX, NARROW_PHASES
from phyz_env._physics.model import BODY_TRANSMISSION
from phyz_env._physics.smooth.frames import BODY, GEOM, INERTIAL

Sign = Callable[[int, int], float]  # of a pair of geoms: 0 to leave it out, -1 to take it the other way round


def geoms_of(m: Any, kind: int, index: int) -> set[int]:
    """Those of a geom, a body or a subtree. Any other kind of object stands for all."""

    def matches(geom: int) -> bool:
        body = m.geom_bodyid[geom]
        while kind == BODY and body > index:
            body = m.body_parentid[body]
        return bool({GEOM: geom, INERTIAL: body, BODY: body}.get(kind, index) == index)

    return set(filter(matches, range(m.ngeom)))


def sign_between(first: Collection[int], second: Collection[int]) -> Sign:
    """The normal is to point from the first geoms to the second."""
    return lambda a, b: 1.0 if a in first and b in second else -1.0 if b in first and a in second else 0.0


def sensor_sign(m: Any, sensor: int) -> Sign:
    first = geoms_of(m, m.sensor_objtype[sensor], m.sensor_objid[sensor])
    return sign_between(first, geoms_of(m, m.sensor_reftype[sensor], m.sensor_refid[sensor]))


def listed_gaps(m: Any, pairs: NDArray[np.intp]) -> NDArray[np.float64]:
    """Each pair's gap if the contacts in it matter, and otherwise 0.

    They do if adhesion acts across it, or a contact sensor counts them. They also compete with those that push, where
    four are chosen from the corners of two faces.
    """
    widths, listed = gaps(m, pairs), adhesions(m, pairs) != 0
    if widths.any():
        phases = np.array([NARROW_PHASES[a, b] for a, b in m.geom_type[pairs]])
        listed |= (phases[:, 0] >= CONVEX) & (phases[:, 1] >= 4)
        listed |= np.isin(m.geom_bodyid[pairs], m.actuator_trnid[m.actuator_trntype == BODY_TRANSMISSION, 0]).any(
            axis=1
        )
        for sensor in np.flatnonzero(m.sensor_type == int(mujoco.mjtSensor.mjSENS_CONTACT)).tolist():
            listed |= np.array(list(map(sensor_sign(m, sensor), *pairs.T.tolist()))) != 0
    return np.where(listed, widths, 0.0)
