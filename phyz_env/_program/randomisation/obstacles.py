"""Why an element's geometry, gear or looks cannot differ between worlds."""

import numpy as np

from phyz_env._physics.collision.mixing import SERIES
from phyz_env._physics.collision.pairs import colliding_geoms
from phyz_env._physics.constraint.equality import CONNECT, WELD
from phyz_env._physics.model import (
    BOX,
    CRANK_TRANSMISSION,
    FREE,
    HINGE,
    JOINT_WRAP,
    MUSCLE,
    SITE_TRANSMISSION,
    SITE_WRAP,
    SLIDE,
    SPHERE,
    Model,
)
from phyz_env._physics.smooth.frames import SITE
from phyz_env._physics.smooth.transmissions import constant_moment

_TRACKING, _TARGETING = (1, 2), (3, 4)  # modes of cameras and lights
_MECHANISM = "a tendon, an equality or an actuator depends on its place"


def obstacle_to(m: Model, key: str, k: int) -> str | None:
    if key == "qpos0" and m.jnt_type[k] not in (HINGE, SLIDE):
        return "it is no hinge or slide; reset can set its qpos"
    if key == "qpos0" and k in m.wrap_objid[m.wrap_type == JOINT_WRAP]:
        return "a tendon's length depends on it"
    if key == "site_pos" and k in _working_sites(m):
        return _MECHANISM
    if key in ("body_pos", "body_quat"):
        return _of_body(m, k)
    if key in ("geom_pos", "geom_size", "geom_solref", "geom_rgba"):
        return _of_geom(m, key, k)
    if key in ("actuator_gear", "actuator_forcerange"):
        return _of_actuator(m, key, k)
    if key.startswith(("cam_", "light_")):
        mode = getattr(m.compiled, f"{key.partition('_')[0]}_mode")[k]
        if mode in _TRACKING or (mode in _TARGETING and not key.endswith("_pos")):
            return "its mode sets that"
    return None


def _of_body(m: Model, body: int) -> str | None:
    below = [body]
    for b in range(body + 1, m.nbody):
        below += [b] * (m.body_parentid[b] in below)
    if body == 0 or m.body_mocapid[body] >= 0:
        return "it is the world" if body == 0 else "it is a mocap body, whose pose reset can set"
    if FREE in m.jnt_type[m.compiled.jnt_bodyid == body]:
        return "it has a free joint, whose qpos reset can set"
    joined = np.isin(m.eq_type, (CONNECT, WELD)) & (m.eq_objtype != SITE)
    used = [
        *m.site_bodyid[_working_sites(m)],
        *m.geom_bodyid[_wrapped_geoms(m)],
        *m.eq_obj1id[joined],
        *m.eq_obj2id[joined],
    ]
    return _MECHANISM if np.isin(below, used).any() else None


def _of_geom(m: Model, key: str, geom: int) -> str | None:
    if len(m.names["geom"]) != m.ngeom:
        return "a collision element of the URDF has several hulls"
    if key == "geom_rgba":
        return "frames show a URDF's visual elements" if m.urdf_links else None
    if key == "geom_solref":
        if geom not in (pairs := colliding_geoms(m)):
            return "it collides with nothing"
        if m.solmix == SERIES or (m.geom_solref[pairs] <= 0).any():
            return "the model mixes solref in series, or gives a geom's as negative numbers"
        return None
    if key == "geom_size" and not SPHERE <= m.geom_type[geom] <= BOX:
        return "it is a plane, a height field or a mesh"
    if key == "geom_size" and m.geom_fluid[geom, 0] > 0:
        return "its fluid forces depend on it"
    return _MECHANISM if geom in _wrapped_geoms(m) else None


def _of_actuator(m: Model, key: str, k: int) -> str | None:
    if key == "actuator_forcerange":
        low, high = m.actuator_forcerange[k]
        return None if m.actuator_forcelimited[k] and low <= 0 <= high else "it has no forcerange that includes 0"
    if constant_moment(m, k) is None:
        return "it acts on no hinge, slide or fixed tendon"
    geared = m.actuator_armature[k] or m.actuator_damping[k] or m.actuator_dampingpoly[k].any()
    return "its armature, damping or muscle depends on it" if geared or m.actuator_gaintype[k] == MUSCLE else None


def _working_sites(m: Model) -> list[int]:
    joined, driven = m.eq_objtype == SITE, np.isin(m.actuator_trntype, (SITE_TRANSMISSION, CRANK_TRANSMISSION))
    sites = [
        *m.wrap_objid[m.wrap_type == SITE_WRAP],
        *m.wrap_prm[m.wrap_type > SITE_WRAP],
        *m.actuator_trnid[driven].flat,
    ]
    return [int(site) for site in (*sites, *m.eq_obj1id[joined], *m.eq_obj2id[joined]) if site >= 0]


def _wrapped_geoms(m: Model) -> list[int]:
    return list(m.wrap_objid[m.wrap_type > SITE_WRAP])
