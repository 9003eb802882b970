"""Finds the contacts that MuJoCo makes almost rigid, because it takes their softness from the wrong point.

A contact is soft in proportion to how easily its bodies' centres of mass give way. A centre that lies on its joint's
axis, as a rotor's does, hardly gives way at all, while the rim of its geom does. The ratio is the contact's leverage.
"""

from itertools import product
from typing import Any

import mujoco
import numpy as np
from numpy.typing import NDArray

from phyz_env._physics.model import BALL, HINGE, Model

# The most leverage that a solver keeps. Beyond that a contact is softened, which changes its force by the inverse.
FLOAT32_LEVERAGE, FLOAT64_LEVERAGE = 1e4, 1e7

_HIGH_LEVERAGE = 1e3
_CORNERS = np.array(list(product((-1, 1), repeat=3)))
_POSES = 128
_NEAR = 0.05  # of the smaller geom's radius


def rim_invweights(m: Model, pairs: NDArray[np.intp]) -> NDArray[np.float64]:
    """How easily each pair's geoms give way at their rims, if its leverage is high, and otherwise 0."""
    model, bodies = m.compiled, m.geom_bodyid
    sliding, turning = model.body_invweight0[bodies].T
    arms = np.linalg.norm(model.geom_pos - model.body_ipos[bodies], axis=1) + model.geom_rbound
    least = _HIGH_LEVERAGE * sliding[pairs].sum(axis=1)
    likely = (3 * turning * arms**2)[pairs].sum(axis=1) > least  # A slender body's estimate is far too high.
    at_rim = np.zeros(model.ngeom)
    if likely.any():
        data = mujoco.MjData(model)
        for stage in (mujoco.mj_kinematics, mujoco.mj_comPos, mujoco.mj_tendon, mujoco.mj_makeM, mujoco.mj_factorM):
            stage(model, data)
        for geom in np.unique(pairs[likely]):
            at_rim[geom] = _at_rim(model, data, geom) if turning[geom] else 0.0
    total = at_rim[pairs].sum(axis=1)
    return np.where(likely & (total > least), total, 0.0)


def has_levered_contacts(m: Model, pairs: NDArray[np.intp]) -> bool:
    """Whether a pair of high leverage can touch. Many cannot, such as the first link of an arm and the floor."""
    model, levered = m.compiled, pairs[rim_invweights(m, pairs) > 0]
    if not len(levered):
        return False
    if any(_travels(model, body) for body in np.unique(model.geom_bodyid[levered])):
        return True
    data, rng = mujoco.MjData(model), np.random.default_rng(0)
    hinges, balls = model.jnt_type == HINGE, model.jnt_qposadr[model.jnt_type == BALL, None] + np.arange(4)
    low, high = np.where(model.jnt_limited[hinges, None], model.jnt_range[hinges], [-np.pi, np.pi]).T
    radii = np.where(model.geom_rbound > 0, model.geom_rbound, np.inf)[levered].min(axis=1)
    reaches = _NEAR * radii + model.geom_margin[levered].sum(axis=1) + model.pair_margin.max(initial=0)
    for _ in range(_POSES):
        mujoco.mj_kinematics(model, data)
        for pair, reach in zip(levered.tolist(), reaches, strict=True):
            if mujoco.mj_geomDistance(model, data, *pair, reach, None) < reach:
                return True
        data.qpos[model.jnt_qposadr[hinges]], data.qpos[balls] = rng.uniform(low, high), rng.normal(size=balls.shape)
    return False


def _at_rim(model: Any, data: Any, geom: int) -> float:
    """The most of what `body_invweight0` is for the centre of mass, among the corners of a geom's bounding box."""
    centre, size = model.geom_aabb[geom].reshape(2, 3)
    corners = data.geom_xpos[geom] + (centre + _CORNERS * size) @ data.geom_xmat[geom].reshape(3, 3).T
    jacobian, moved, most = np.zeros((3, model.nv)), np.zeros((3, model.nv)), 0.0
    for corner in corners:
        mujoco.mj_jac(model, data, jacobian, None, corner, model.geom_bodyid[geom])
        mujoco.mj_solveM(model, data, moved, jacobian)
        most = max(most, float((jacobian * moved).sum()) / 3)
    return most


def _travels(model: Any, body: int) -> bool:
    """Whether it is carried by a mocap body, or by a joint that does more than turn."""
    if body == 0:
        return False
    kinds = model.jnt_type[model.jnt_bodyid == body]
    moves = model.body_mocapid[body] >= 0 or not np.isin(kinds, (HINGE, BALL)).all()
    return moves or _travels(model, model.body_parentid[body])
