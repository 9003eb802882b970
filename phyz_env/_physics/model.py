"""A compiled model, frozen: read-only arrays under MuJoCo's names."""

import copy
import hashlib
import pickle
from itertools import compress
from typing import Any

import mujoco
import numpy as np

from phyz_env._physics.collision.mesh import colliding_hulls
from phyz_env._physics.links import first_hulls, urdf_links
from phyz_env._text import decoded

FREE, BALL, SLIDE, HINGE = range(4)
PLANE, HFIELD, SPHERE, CAPSULE, ELLIPSOID, CYLINDER, BOX, MESH = range(8)
EULER, RK4, IMPLICIT, IMPLICIT_FAST = range(4)
JOINT_TRANSMISSIONS, IN_PARENT_TRANSMISSION, TENDON_TRANSMISSION, SITE_TRANSMISSION = (0, 1), 1, 3, 4
CRANK_TRANSMISSION, BODY_TRANSMISSION = 2, 5
ELLIPTIC = 1
AFFINE, MUSCLE, DC_MOTOR, PID = 1, 2, 3, 5  # types of gain and, but for the last, of bias
INTEGRATOR, FILTER, EXACT_FILTER, MUSCLE_DYNAMICS, DC_MOTOR_DYNAMICS, PID_DYNAMICS = range(1, 7)
JOINT_WRAP, PULLEY_WRAP, SITE_WRAP, SPHERE_WRAP, CYLINDER_WRAP, SPOOL_WRAP = range(1, 7)

_SIZES = ("nq", "nv", "nu", "nactuator", "na", "nmocap", "nbody", "njnt", "ngeom", "nsite", "ntendon", "nkey")
_OPTIONS = (
    "timestep gravity wind density viscosity integrator disableflags disableactuator cone impratio fricmix solmix "
    "noslip_iterations"
)
_ARRAYS = {
    "": "qpos0 qpos_spring exclude_signature",
    "body_": "parentid rootid weldid jntadr jntnum pos quat ipos iquat mass inertia invweight0 gravcomp mocapid simple",
    "jnt_": "type qposadr dofadr pos axis stiffness limited range margin solref solimp actfrclimited actfrcrange "
    "actgravcomp stiffnesspoly",
    "dof_": "bodyid jntid armature damping dampingpoly invweight0 simplenum frictionloss solref solimp",
    "geom_": "type bodyid dataid contype conaffinity condim pos quat size friction margin solref solimp priority "
    "fluid adhesion",
    "hfield_": "nrow ncol size adr data",
    "site_": "bodyid pos quat",
    "tendon_": "adr num stiffness damping lengthspring actfrclimited actfrcrange limited range margin "
    "frictionloss length0 invweight0 solref_lim solimp_lim solref_fri solimp_fri stiffnesspoly dampingpoly armature "
    "capnum tensionref",
    "wrap_": "type objid prm capstan",
    "actuator_": "trntype trnid gear gainprm ctrllimited ctrlrange forcelimited forcerange group "
    "gaintype biastype biasprm dyntype dynprm actadr actlimited actrange actearly lengthrange acc0 actnum "
    "ctrladr ctrlnum ctrlspec delay history damping dampingpoly armature cranklength",
    "key_": "qpos qvel act ctrl mpos mquat",
    "pair_": "geom1 geom2 dim friction margin solref solimp adhesion",
    "eq_": "type objtype obj1id obj2id active0 data solref solimp",
}
ARRAY_FIELDS = tuple(prefix + name for prefix, group in _ARRAYS.items() for name in group.split())
_NAMED = {"body": "nbody", "joint": "njnt", "geom": "ngeom", "site": "nsite", "pair": "npair", "tendon": "ntendon"}
_NAMED |= {"actuator": "nactuator", "sensor": "nsensor", "keyframe": "nkey", "camera": "ncam", "light": "nlight"}
_NAME_TABLES = {"joint": "jnt", "keyframe": "key", "camera": "cam", "equality": "eq"}
# Only sensors read these, so nothing in them is a reason to refuse a model.
_SENSED = (
    "sensor_type sensor_datatype sensor_objtype sensor_objid sensor_reftype sensor_refid sensor_intprm sensor_dim "
    "sensor_cutoff sensor_delay sensor_interval site_type site_size geom_matid geom_rgba mat_rgba geom_gap pair_gap "
    "geom_group"
)
SENSOR_FIELDS = tuple(_SENSED.split())
_DRAWN = ("cam_pos", "cam_quat", "light_pos", "light_dir")  # Only frames show these, but worlds may vary them.


def enabled(m: Any, *flags: str) -> bool:
    """Whether none of these `option` flags is disabled, in a `Model` or an `MjModel`."""
    bits = sum(int(getattr(mujoco.mjtDisableBit, f"mjDSBL_{flag.upper()}")) for flag in flags)
    return not getattr(m, "opt", m).disableflags & bits


def element_name(source: Any, kind: str, index: int) -> str:
    """MuJoCo keeps a name's bytes as the file has them, and its own accessors fail on any but UTF-8."""
    names, start = source.names, getattr(source, f"name_{_NAME_TABLES.get(kind, kind)}adr")[index]
    return decoded(names[start : names.index(0, start)])


def _frozen(value: Any) -> Any:
    if not isinstance(value, np.ndarray):
        return value
    frozen = value.copy()
    frozen.flags.writeable = False
    return frozen


class Model:
    """The fields of an `MjModel`, and of its `opt`, that the physics reads.

    A URDF's geom may be several hulls, each a geom of the `MjModel`: see links.py. `geom_index` has the index by which
    users know each. That index is the one in `names` and `geom_friction`, which users address.
    """

    switches_equalities = False

    def __init__(self, source: Any) -> None:
        fields = {name: _frozen(getattr(source, name)) for name in (*_SIZES, *ARRAY_FIELDS, *SENSOR_FIELDS, *_DRAWN)}
        fields |= {name: _frozen(getattr(source.opt, name)) for name in _OPTIONS.split()}
        if not enabled(source, "gravity"):
            fields["gravity"] = _frozen(np.zeros(3))
        fields["names"] = {
            kind: tuple(element_name(source, kind, k) for k in range(getattr(source, count)))
            for kind, count in _NAMED.items()
        }
        firsts = first_hulls(source)
        fields["names"]["geom"] = tuple(compress(fields["names"]["geom"], firsts))
        fields["geom_friction"] = _frozen(source.geom_friction[firsts])
        fields["geom_index"], fields["urdf_links"] = _frozen(np.cumsum(firsts) - 1), urdf_links(source)
        fields["magnetic"] = _frozen(source.opt.magnetic)
        fields["hulls"] = colliding_hulls(source)
        drawn = source.mesh_vert, source.mesh_face, source.site_dataid  # Sensors read these from `compiled`.
        fields["digest"] = hashlib.sha256(pickle.dumps((fields, drawn))).hexdigest()
        self.__dict__.update(fields, compiled=source, cells={})

    def with_switches(self) -> "Model":
        """A copy in which every equality has rows, so that each world can switch it on and off."""
        other = copy.copy(self)
        vars(other)["switches_equalities"] = True
        return other

    @property
    def nominal(self) -> "Model":
        """The model with the file's numbers throughout. It is another only where worlds hold their own: varied.py."""
        return self

    def varies(self, name: str) -> Any:
        """Which entries of a field each world holds itself."""
        return self.cells[name] >= 0 if name in self.cells else np.zeros(getattr(self, name).shape, bool)

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(f"Model has no field {name!r}")

    def __setattr__(self, name: str, value: Any) -> None:
        raise AttributeError("a Model is read-only")

    def index(self, kind: str, key: int | str) -> int:
        """The index of an element such as a body or a keyframe, given by name or index."""
        names: tuple[str, ...] = self.names[kind]
        if isinstance(key, str) and key and key in names:
            return names.index(key)
        if isinstance(key, int | np.integer) and 0 <= key < len(names):
            return int(key)
        if kind == "body" and isinstance(key, str) and key in self.urdf_links:
            body = names[self.urdf_links[key].body]
            raise ValueError(f"link {key!r} is on a fixed joint, so its mass is part of body {body!r}: name that here")
        if kind == "body":
            names += tuple(name for name in self.urdf_links if name not in names)
        known = ", ".join(repr(name) for name in names if name) or "none with a name"
        raise ValueError(f"the model has no {kind} {key!r}; it has {len(names)}: {known}")
