"""A model's sensors, with the values that `sensordata` has after `mj_step`."""

from collections.abc import Callable
from functools import partial, reduce
from typing import NamedTuple

import mujoco
import numpy as np

from phyz_env._physics.collision.ray import MISSED, SHAPES, geom_distance
from phyz_env._physics.data.contact_sensors import FIELDS, UNSORTED, ContactSensors
from phyz_env._physics.data.solution import Solution
from phyz_env._physics.data.zones import MOST_TRIANGLES, site_triangles
from phyz_env._physics.model import MESH, RK4, TENDON_TRANSMISSION, Model, enabled
from phyz_env._physics.smooth.actuation import only_motors
from phyz_env._physics.smooth.frames import BODY, GEOM, INERTIAL, SITE, Object, Objects
from phyz_env._physics.smooth.tendons import tendon_path
from phyz_env._physics.smooth.transmissions import transmission
from phyz_env._physics.spatial import conjugate, cross, join, quaternion_product, unit_quaternion
from phyz_env._trace.graph import Scalar, Vector
from phyz_env._trace.ops import clip, maximum, minimum, vector, where, zeros

_ANGULAR, _LINEAR = 0, 1
_OF_FORCES = ("accelerometer", "frameangacc", "framelinacc", "force", "torque", "touch", "contact")
_OF_ACTUATOR_FORCES = ("actuatorfrc", "jointactfrc", "tendonactfrc")
_FIRST_FIELD = 1  # a rangefinder's dist, and a contact sensor's found


class Forces(NamedTuple):
    qfrc_actuator: Vector
    actuator_force: Vector
    cfrc_ext: Callable[[], Vector]


class Sensors:
    """Each reader takes a sensor's index. `objects` are as at the start of the latest physics step.

    `kept` gives the sensors of forces, where `solution` and `forces` are those of a later state.
    """

    def __init__(
        self, objects: Objects, solution: Solution, forces: Forces, kept: Callable[[int], Vector] | None
    ) -> None:
        m = self._model = objects.model
        self._objects, self._solution, self._forces, self._kept = objects, solution, forces, kept
        self.needs_forces = False  # whether any sensor that was read needs the solver to have run
        contacts, kinematics, v = ContactSensors(objects, solution.contacts), objects.kinematics, objects.v

        def of_target(read: Callable[[int], Vector]) -> Callable[[int], Vector]:
            return lambda k: read(int(m.sensor_objid[k]))

        by_target: dict[str, Callable[[int], Vector]] = {
            "jointpos": lambda j: kinematics.q[[m.jnt_qposadr[j]]],
            "jointvel": lambda j: v[[m.jnt_dofadr[j]]],
            "jointactfrc": lambda j: forces.qfrc_actuator[[m.jnt_dofadr[j]]],
            "ballquat": lambda j: unit_quaternion(kinematics.q[m.jnt_qposadr[j] :][:4]),
            "ballangvel": lambda j: v[m.jnt_dofadr[j] :][:3],
            "tendonpos": lambda t: vector([tendon_path(kinematics, t).length]),
            "tendonvel": lambda t: vector([tendon_path(kinematics, t).rate(v)]),
            "tendonactfrc": self._tendon_force,
            "actuatorpos": lambda a: vector([transmission(kinematics, a).length]),
            "actuatorvel": lambda a: vector([transmission(kinematics, a).rate(v)]),
            "actuatorfrc": lambda a: forces.actuator_force[[a]],
            "subtreecom": objects.subtree_com,
            "subtreelinvel": self._subtree_velocity,
            "subtreeangmom": self._subtree_momentum,
            "force": partial(self._load, _LINEAR),
            "torque": partial(self._load, _ANGULAR),
            "rangefinder": self._range,
            "touch": contacts.touch,
        }
        self._readers: dict[str, Callable[[int], Vector]] = {
            **{name: of_target(read) for name, read in by_target.items()},
            "framepos": self._position,
            "framequat": self._quaternion,
            **{f"frame{letter}axis": partial(self._axis, k) for k, letter in enumerate("xyz")},
            "frameangvel": partial(self._velocity, _ANGULAR),
            "framelinvel": partial(self._velocity, _LINEAR),
            "frameangacc": partial(self._acceleration, _ANGULAR),
            "framelinacc": partial(self._acceleration, _LINEAR),
            "gyro": lambda k: self._in_own_frame(k, self._velocity(_ANGULAR, k)),
            "velocimeter": lambda k: self._in_own_frame(k, self._velocity(_LINEAR, k)),
            "accelerometer": lambda k: self._in_own_frame(k, self._acceleration(_LINEAR, k)),
            "magnetometer": lambda k: self._in_own_frame(k, vector(m.magnetic)),
            "contact": contacts.contact,
        }

    def read(self, k: int) -> Vector:
        m = self._model
        kind = _kind(m, k)
        obstacle = _obstacle(m, k, kind) if kind in self._readers else f"{kind} sensors are not simulated"
        if obstacle:
            raise ValueError(f"sensor {m.names['sensor'][k] or k!r} cannot be read: {obstacle}")
        if needs_solver(m, k):
            self.needs_forces = True
            if self._kept:
                return self._kept(k)
        values, cutoff = self._readers[kind](k), float(m.sensor_cutoff[k])
        if cutoff <= 0 or kind == "contact":
            return values
        if m.sensor_datatype[k] == mujoco.mjtDataType.mjDATATYPE_POSITIVE:
            return minimum(values, cutoff)
        return clip(values, -cutoff, cutoff) if m.sensor_datatype[k] == mujoco.mjtDataType.mjDATATYPE_REAL else values

    def _target(self, k: int) -> Object:
        return self._objects.find(self._model.sensor_objtype[k], self._model.sensor_objid[k])

    def _reference(self, k: int) -> Object:
        m = self._model
        return self._objects.find(*((BODY, 0) if m.sensor_refid[k] < 0 else (m.sensor_reftype[k], m.sensor_refid[k])))

    def _in_own_frame(self, k: int, values: Vector) -> Vector:
        return values @ self._objects.rotation(self._target(k))

    def _separation(self, k: int) -> Vector:
        objects, target = self._objects, self._target(k)
        tree = objects.tree(target)
        return objects.pose(target, tree).position - objects.pose(self._reference(k), tree).position

    def _position(self, k: int) -> Vector:
        if self._model.sensor_refid[k] < 0:
            return self._objects.point(*self._target(k)[:2])
        return self._separation(k) @ self._objects.rotation(self._reference(k))

    def _quaternion(self, k: int) -> Vector:
        target, reference = map(self._objects.quaternion, (self._target(k), self._reference(k)))
        return quaternion_product(conjugate(reference), target)

    def _axis(self, axis: int, k: int) -> Vector:
        return self._objects.rotation(self._target(k))[:, axis] @ self._objects.rotation(self._reference(k))

    def _velocity(self, part: int, k: int) -> Vector:
        own, carried = map(self._objects.velocity, (self._target(k), self._reference(k)))
        relative = own[part] - carried[part]
        if part == _LINEAR:
            relative = relative - cross(carried[_ANGULAR], self._separation(k))
        return relative @ self._objects.rotation(self._reference(k))

    def _acceleration(self, part: int, k: int) -> Vector:
        return self._objects.acceleration(self._target(k), self._solution.qacc_link())[part]

    def _tendon_force(self, tendon: int) -> Vector:
        m = self._model
        pulling = (m.actuator_trntype == TENDON_TRANSMISSION) & (m.actuator_trnid[:, 0] == tendon)
        return vector([sum(self._forces.actuator_force[pulling], 0.0)])

    def _masses(self, root: int) -> list[tuple[Scalar, Object]]:
        bodies = self._objects.subtree(root)
        return [(self._model.body_mass[b], self._objects.find(INERTIAL, b)) for b in bodies]

    def _inertia_times(self, centre: Object, spin: Vector) -> Vector:
        rotation = self._objects.rotation(centre)
        return rotation @ (spin @ rotation * self._model.body_inertia[centre.body])

    def _subtree_velocity(self, root: int) -> Vector:
        masses = self._masses(root)
        momentum = sum((self._objects.velocity(centre)[_LINEAR] * mass for mass, centre in masses), zeros(3))
        return momentum / maximum(sum(mass for mass, _ in masses), 1e-15)

    def _subtree_momentum(self, root: int) -> Vector:
        tree, drift, total = self._objects.tree_under(root), self._subtree_velocity(root), zeros(3)
        for mass, centre in self._masses(root):
            spin, velocity = self._objects.velocity(centre)
            arm = self._objects.pose(centre, tree).position - self._objects.centre(root, tree)
            total = total + self._inertia_times(centre, spin) + cross(arm, (velocity - drift) * mass)
        return total

    def _load(self, part: int, site: int) -> Vector:
        """What a site's body gets from its parent: all that its subtree's motion needs, less the outside forces."""
        objects, thing = self._objects, self._objects.find(SITE, site)
        tree, total = objects.tree(thing), zeros(6)
        pose = objects.pose(thing, tree)
        outside_arm = self._objects.centre(self._model.body_rootid[thing.body], tree) - pose.position
        for mass, centre in self._masses(thing.body):
            spin, outside = objects.velocity(centre)[_ANGULAR], self._forces.cfrc_ext()[centre.body]
            angular, linear = objects.acceleration(centre, self._solution.qacc_link())
            torque = self._inertia_times(centre, angular) + cross(spin, self._inertia_times(centre, spin))
            torque = torque + cross(objects.pose(centre, tree).position - pose.position, linear * mass)
            total = total + join(torque - cross(outside_arm, outside[3:]), linear * mass) - outside
        return total.reshape(2, 3)[part] @ pose.rotation

    def _range(self, site: int) -> Vector:
        m, objects, thing = self._model, self._objects, self._objects.find(SITE, site)
        eye, distances = objects.pose(thing, objects.tree(thing)), []
        for geom in _seen_from(m, site):
            pose = objects.pose(objects.find(GEOM, geom), objects.tree(thing))
            ray = (x @ pose.rotation for x in (eye.position - pose.position, eye.rotation[:, 2]))
            distances.append(geom_distance(m, geom, *ray))
        nearest = reduce(minimum, distances, MISSED)
        return vector([where(nearest < MISSED, nearest, -1.0)])


def needs_solver(m: Model, sensor: int) -> bool:
    """Whether a sensor needs a whole evaluation of the dynamics. Under RK4, those of forces are kept from the first."""
    kind = _kind(m, sensor)
    return kind in _OF_FORCES or (kind in _OF_ACTUATOR_FORCES and m.integrator == RK4 and not only_motors(m))


def _kind(m: Model, sensor: int) -> str:
    return str(mujoco.mjtSensor(m.sensor_type[sensor]).name.removeprefix("mjSENS_").lower())


def _seen_from(m: Model, site: int) -> list[int]:
    """The geoms that are not transparent, whether or not they collide, on every body but the site's."""
    alpha = np.where(m.geom_matid < 0, m.geom_rgba[:, 3], np.append(m.mat_rgba[:, 3], 0)[m.geom_matid])
    return np.flatnonzero((alpha != 0) & (m.geom_bodyid != m.site_bodyid[site])).tolist()


def _obstacle(m: Model, k: int, kind: str) -> str | None:
    target, (fields, reduction) = m.sensor_objid[k], m.sensor_intprm[k, :2]
    if not enabled(m, "sensor"):
        return 'the model has the flag sensor="disable"'
    if m.sensor_delay[k] or m.sensor_interval[k, 0]:
        return "a sensor's delay and interval are not simulated"
    if int(mujoco.mjtObj.mjOBJ_CAMERA) in (m.sensor_objtype[k], m.sensor_reftype[k]):
        return "cameras are not simulated"
    if kind in ("force", "torque") and not m.site_bodyid[target]:
        return "its site is on the world body"
    if kind == "rangefinder" and fields != _FIRST_FIELD:
        return 'a rangefinder must have data="dist"'
    if kind == "rangefinder" and not np.isin(m.geom_type[_seen_from(m, target)], SHAPES).all():
        return "a rangefinder cannot see meshes"
    on_mesh = kind in ("touch", "contact") and m.sensor_objtype[k] == SITE and m.site_type[target] == MESH
    if on_mesh and len(site_triangles(m, target)) > MOST_TRIANGLES:
        return f"the mesh of its site has over {MOST_TRIANGLES} triangles"
    if kind == "contact" and fields >> len(FIELDS):
        return f"a contact sensor's data must be among {', '.join(FIELDS)}"
    if kind == "contact" and reduction == UNSORTED and fields != _FIRST_FIELD:
        return 'contacts are not in the order that MuJoCo finds them, so it needs a reduce other than "none"'
    if kind == "contact" and (m.geom_gap.any() or m.pair_gap.any()):
        return "contacts within a gap are not listed"
    return None
