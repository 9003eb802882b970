"""A model's sensors, with the values that `sensordata` has after `mj_step`."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import NamedTuple

import mujoco
import numpy as np

from phyz_env._physics.constraint.dense import DenseLimitRows
from phyz_env._physics.constraint.efc import Row
from phyz_env._physics.constraint.limit import Limit, LimitRows, of_limit
from phyz_env._physics.data.contact_sensors import FIELDS, ContactSensors
from phyz_env._physics.data.distances import Distances, distance_obstacle
from phyz_env._physics.data.energy import kinetic_energy, potential_energy
from phyz_env._physics.data.rays import RayScene, ray_obstacle, visible_geoms
from phyz_env._physics.data.solution import Solution
from phyz_env._physics.data.zones import MOST_TRIANGLES, site_triangles
from phyz_env._physics.model import BODY_TRANSMISSION, MESH, RK4, TENDON_TRANSMISSION, Model, enabled
from phyz_env._physics.smooth.actuation import only_motors
from phyz_env._physics.smooth.frames import BODY, INERTIAL, SITE, Object, Objects
from phyz_env._physics.smooth.tendons import tendon_path
from phyz_env._physics.smooth.transmissions import transmission
from phyz_env._physics.spatial import conjugate, cross, join, quaternion_product, unit_quaternion
from phyz_env._trace.graph import Scalar, Vector
from phyz_env._trace.ops import clip, dot, maximum, minimum, vector, where, zeros

_ANGULAR, _LINEAR = 0, 1
_OF_FORCES = (
    "accelerometer",
    "frameangacc",
    "framelinacc",
    "force",
    "torque",
    "touch",
    "contact",
    "jointlimitfrc",
    "tendonlimitfrc",
)
_OF_DISTANCE = ("geomdist", "geomnormal", "geomfromto")
_OF_ACTUATOR_FORCES = ("actuatorfrc", "jointactfrc", "tendonactfrc")
_FIRST_FIELD = 1  # a rangefinder's dist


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
        self._ranges: dict[int, Scalar] = {}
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
            **{
                f"{kind}limit{reading}": partial(self._limit, kind, reading)
                for kind in ("joint", "tendon")
                for reading in ("pos", "vel", "frc")
            },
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
            "rangefinder": self._range,
            "geomdist": lambda k: self._distances.distance(k),
            "geomnormal": lambda k: self._distances.normal(k),
            "geomfromto": lambda k: self._distances.fromto(k),
            "e_potential": lambda _: vector([potential_energy(objects)]),
            "e_kinetic": lambda _: vector([kinetic_energy(objects)]),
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
        if cutoff <= 0 or kind in ("contact", "geomfromto"):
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

    def _range(self, k: int) -> Vector:
        """The rangefinders on one tree are cast together."""
        m, objects = self._model, self._objects
        if k not in self._ranges:
            tree = objects.tree(self._target(k))
            alike = np.flatnonzero(m.sensor_type == m.sensor_type[k]).tolist()
            eyes = {j: self._target(j) for j in alike if not _obstacle(m, j, "rangefinder")}
            eyes = {j: eye for j, eye in eyes.items() if objects.tree(eye) == tree}
            poses, bodies = [objects.pose(eye, tree) for eye in eyes.values()], [eye.body for eye in eyes.values()]
            scene = RayScene(objects, visible_geoms(m, left_out=bodies if len(set(bodies)) == 1 else ()), tree)
            rays = vector(pose.position for pose in poses), vector(pose.rotation[:, 2] for pose in poses)
            self._ranges.update(zip(eyes, scene.distances(*rays, list(map(float, bodies))), strict=True))
        return vector([self._ranges[k]])

    def _limit(self, kind: str, reading: str, index: int) -> Vector:
        """That of the first row which is within its margin."""
        rows, rates = of_limit((kind, index), *self._limit_rows), self._objects.kinematics.to_links(self._objects.v)
        if reading == "frc":
            values = self._solution.limit_forces((kind, index))
        else:
            values = [-row.depth if reading == "pos" else dot(row.jacobian, rates) for row in rows]
        first: Scalar = 0.0
        for row, value in reversed(list(zip(rows, values, strict=True))):
            first = where(row.D[0] > 0.0, value, first)
        return vector([first])

    @cached_property
    def _limit_rows(self) -> tuple[list[Limit], list[Row]]:
        kinds = LimitRows(self._model), DenseLimitRows(self._model)
        rows = [row for kind in kinds for row in kind.rows(self._objects.kinematics, self._objects.v)]
        return [owner for kind in kinds for owner in kind.owners], rows

    @cached_property
    def _distances(self) -> Distances:
        return Distances(self._objects)


def needs_solver(m: Model, sensor: int) -> bool:
    """Whether a sensor needs a whole evaluation of the dynamics. Under RK4, those of forces are kept from the first."""
    kind = _kind(m, sensor)
    return kind in _OF_FORCES or (kind in _OF_ACTUATOR_FORCES and m.integrator == RK4 and not only_motors(m))


def _kind(m: Model, sensor: int) -> str:
    return str(mujoco.mjtSensor(m.sensor_type[sensor]).name.removeprefix("mjSENS_").lower())


def _obstacle(m: Model, k: int, kind: str) -> str | None:
    target, fields = m.sensor_objid[k], m.sensor_intprm[k, 0]
    if not enabled(m, "sensor"):
        return 'the model has the flag sensor="disable"'
    if m.sensor_delay[k] or m.sensor_interval[k, 0]:
        return "a sensor's delay and interval are not simulated"
    if int(mujoco.mjtObj.mjOBJ_CAMERA) in (m.sensor_objtype[k], m.sensor_reftype[k]):
        return "cameras are not simulated"
    if kind in ("force", "torque") and not m.site_bodyid[target]:
        return "its site is on the world body"
    if kind == "actuatorvel" and m.actuator_trntype[target] == BODY_TRANSMISSION:
        return "the velocity of an adhesion actuator is not simulated"
    if kind == "rangefinder" and fields != _FIRST_FIELD:
        return 'a rangefinder must have data="dist"'
    if kind == "rangefinder":
        return ray_obstacle(m, visible_geoms(m))
    if kind in _OF_DISTANCE:
        return distance_obstacle(m, k)
    on_mesh = kind in ("touch", "contact") and m.sensor_objtype[k] == SITE and m.site_type[target] == MESH
    if on_mesh and len(site_triangles(m, target)) > MOST_TRIANGLES:
        return f"the mesh of its site has over {MOST_TRIANGLES} triangles"
    if kind == "contact" and fields >> len(FIELDS):
        return f"a contact sensor's data must be among {', '.join(FIELDS)}"
    return None
