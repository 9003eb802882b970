"""Sorts every field of `MjModel` and `MjOption`: it is simulated, has no effect on the motion, or is refused.

A field that is in none of these lists comes from a later MuJoCo. It is refused unless it has its default.
"""

from collections.abc import Iterator
from typing import Any

import mujoco
import numpy as np

from phyz_env._physics.model import ARRAY_FIELDS, SENSOR_FIELDS


def _named(groups: dict[str, str]) -> frozenset[str]:
    return frozenset(prefix + name for prefix, names in groups.items() for name in names.split())


SIMULATED = frozenset((*ARRAY_FIELDS, *SENSOR_FIELDS)) | _named(
    {
        "opt.": "timestep impratio gravity wind magnetic density viscosity integrator cone disableflags enableflags "
        "disableactuator fricmix solmix noslip_iterations",
        "mesh_": "vert face pos quat",
        "site_": "dataid",
    }
)

# unsupported.py refuses each of these unless it has its default.
REFUSED = _named(
    {
        "jnt_": "springyield",
        "geom_": "surfacevel",
        "pair_": "solreffriction",
        "tendon_": "springyield",
    }
)

# MuJoCo's compiler works these out from the fields above.
DERIVED = _named(
    {
        "": "mapM2M mapM2D mapD2M",
        "flg_": "gravcomp surfacevel adhesion",
        "body_": "dofnum dofadr treeid geomnum geomadr sameframe subtreemass margin contype conaffinity bvhadr bvhnum",
        "bvh_": "depth child nodeid aabb",
        "jnt_": "bodyid",
        "dof_": "parentid treeid Madr M0 length",
        "tree_": "bodyadr bodynum dofadr dofnum",
        "geom_": "sameframe aabb rbound",
        "site_": "sameframe",
        "mesh_": "vertadr vertnum faceadr facenum bvhadr bvhnum graphadr graph hullvertadr extrema hullblk "
        "hulledge_vert hulledge_id polynum polyadr polynormal polyvertadr polyvertnum polyvert polymapadr polymapnum "
        "polymap",
        "pair_": "signature",
        "tendon_": "type treenum treeid",
        "ten_J_": "rownnz rowadr colind",
        "actuator_": "outadr outnum length0",
        "sensor_": "needstage adr historyadr",
        "B_": "rownnz rowadr colind",
        "M_": "rownnz rowadr colind",
        "D_": "rownnz rowadr diag colind",
    }
)

# These act only through a feature that is refused, such as sleep, overridden contacts, SDFs or plugins.
DORMANT = _named(
    {
        "": "plugin efmC_perm cap_tendonid key_plastic tree_sleep_policy",
        "opt.": "sleep_tolerance o_margin o_solref o_solimp o_friction sdf_initpoints sdf_iterations",
        "body_": "plugin",
        "jnt_": "actuatorid plasticadr",
        "geom_": "plugin",
        "mesh_": "octadr octnum",
        "tendon_": "capadr slipadr actuatorid plasticadr",
        "actuator_": "historyadr plugin",
        "sensor_": "plugin",
    }
)

# These tune a search that is run to convergence here, or serve drawing, names or the user's own data.
NO_EFFECT = _named(
    {
        "": "vis stat names names_map paths signature key_time hfield_pathadr",
        "opt.": "solver jacobian iterations ls_iterations ccd_iterations tolerance ls_tolerance ccd_tolerance "
        "noslip_tolerance",
        "body_": "user",
        "jnt_": "group user",
        "geom_": "castshadow user",
        "site_": "matid group user rgba",
        "mesh_": "normaladr normalnum texcoordadr texcoordnum normal texcoord facenormal facetexcoord scale pathadr",
        "tendon_": "matid group width user rgba",
        "actuator_": "user",
        "sensor_": "noise history user",
    }
)

# The prefixes of whole kinds of elements that are refused, and of those that move nothing.
REFUSED_KINDS = ("flex", "plugin_", "oct_")
NO_EFFECT_KINDS = ("cam_", "light_", "skin_", "tex_", "mat_", "numeric_", "text_", "tuple_", "name_")

_KNOWN = SIMULATED | REFUSED | DERIVED | DORMANT | NO_EFFECT

# Two unlike elements of each kind that is simulated, with no optional attribute.
_PLAIN_MODEL = """
<mujoco>
  <asset>
    <mesh name="a" vertex="0 0 0  1 0 0  0 1 0  0 0 1"/><mesh name="b" vertex="0 0 0  3 0 0  0 2 0  0 0 1  1 1 1"/>
    <hfield name="a" nrow="2" ncol="2" size="1 1 1 1"/><hfield name="b" nrow="3" ncol="4" size="2 2 2 2"/>
  </asset>
  <worldbody>
    <geom name="a" type="hfield" hfield="a"/><site name="a"/>
    <body name="a" pos="0 0 1">
      <joint name="a"/><geom name="b" type="mesh" mesh="a"/>
      <body name="b" pos="1 0 0"><joint name="b" type="slide"/><geom name="c" size="1"/><site name="b"/></body>
    </body>
    <body name="c"><freejoint/><geom type="mesh" mesh="b"/><site type="mesh" mesh="b"/></body>
  </worldbody>
  <contact>
    <pair geom1="a" geom2="b"/><pair geom1="b" geom2="c"/><exclude body1="a" body2="c"/><exclude body1="b" body2="c"/>
  </contact>
  <equality><joint joint1="a" joint2="b"/><weld body1="c"/></equality>
  <tendon>
    <fixed name="a"><joint joint="a" coef="1"/></fixed><spatial><site site="a"/><site site="b"/></spatial>
  </tendon>
  <actuator><motor joint="b"/><general tendon="a" dyntype="filter"/></actuator>
  <sensor><jointpos joint="a"/><accelerometer site="b"/></sensor>
  <keyframe><key/><key/></keyframe>
</mujoco>
"""


def field_names(m: Any) -> list[str]:
    """The fields of an `MjModel` and, after "opt.", of its options. Sizes are left out, as they only count rows."""

    def public(owner: Any) -> list[str]:
        return [name for name, x in vars(type(owner)).items() if isinstance(x, property) and name[0] != "_"]

    own = [name for name in public(m) if name != "opt" and not (name[0] == "n" and type(getattr(m, name)) is int)]
    return own + [f"opt.{name}" for name in public(m.opt)]


def field_value(m: Any, name: str) -> Any:
    return getattr(m.opt if name.startswith("opt.") else m, name.removeprefix("opt."))


def unknown_fields(m: Any) -> list[str]:
    return [
        name for name in field_names(m) if name not in _KNOWN and not name.startswith(REFUSED_KINDS + NO_EFFECT_KINDS)
    ]


def unknown_fields_in_use(m: Any) -> Iterator[str]:
    """The unknown fields that differ from their defaults, which a plain model shows.

    A field that differs between the elements of the plain model has no default, so the compiler derives it.
    """
    if not (names := unknown_fields(m)):
        return
    plain = mujoco.MjModel.from_xml_string(_PLAIN_MODEL)
    for name in names:
        values, usual = (np.atleast_1d(field_value(model, name)) for model in (m, plain))
        if name.startswith("opt."):
            values, usual = values[None], usual[None]
        if not values.size or values.dtype.kind not in "biuf" or (usual != usual[:1]).any():
            continue
        if not usual.size or values.shape[1:] != usual.shape[1:] or (values != usual[0]).any():
            yield name
