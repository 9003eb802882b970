"""What a task reads of the physics, and how the kernel computes it. `ReferenceEnv` has MuJoCo give the same."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection
from typing import Any, NamedTuple

import mujoco
import numpy as np

from phyz_env._physics.collision.probe import Touching
from phyz_env._physics.data.contact_sensors import ContactSensors
from phyz_env._physics.data.data import Data
from phyz_env._physics.data.ground import ground_heights
from phyz_env._physics.data.rays import RayScene
from phyz_env._physics.smooth.frames import Object, Objects
from phyz_env._physics.smooth.tree import WORLD
from phyz_env._trace.graph import Scalar, Vector
from phyz_env._trace.ops import vector, where

LINK = -1  # a URDF's link on a fixed joint, beside MuJoCo's types of objects
OF_FORCES = ("actuator_force", "qfrc_actuator", "qfrc_constraint", "cfrc_ext", "qacc")


class FrameId(NamedTuple):
    kind: int
    key: Any  # an index, or a link's name
    body: int


def senses_forces(compiled: Any, sensor: int) -> bool:
    return bool(compiled.sensor_needstage[sensor] == mujoco.mjtStage.mjSTAGE_ACC)


class Readings(ABC):
    """Vectors have the world's axes."""

    @abstractmethod
    def xpos(self, frame: FrameId) -> Vector: ...

    @abstractmethod
    def xmat(self, frame: FrameId) -> Vector: ...

    @abstractmethod
    def xquat(self, frame: FrameId) -> Vector: ...

    @abstractmethod
    def velocity(self, frame: FrameId) -> tuple[Vector, Vector]:
        """Angular and linear."""

    @abstractmethod
    def jacobian(self, frame: FrameId) -> tuple[Vector, Vector]:
        """Angular and linear, each of shape (3, nv)."""

    @abstractmethod
    def subtree_com(self, body: int) -> Vector: ...

    @abstractmethod
    def field(self, name: str) -> Vector:
        """An array of `MjData`, or `mass_matrix`."""

    @abstractmethod
    def sensor(self, sensor: int) -> Vector: ...

    @abstractmethod
    def contacts(self, first: Collection[int], second: Collection[int]) -> Vector:
        """How many contacts two sets of geoms have, and then the force on the second."""

    @abstractmethod
    def rays(self, geoms: list[int], starts: Vector, directions: Vector) -> Vector:
        """The distance along each unit direction to the first of these geoms, or -1."""

    @abstractmethod
    def ground_heights(self, points: Vector) -> Vector:
        """Under each (x, y). Where there is no ground it is below -1e29."""

    def contact_count(self, first: Collection[int], second: Collection[int]) -> Scalar:
        return self.contacts(first, second)[0]


class TracedReadings(Readings):
    """Forces, and the sensors of forces, are those of `forces`. All else is that of `data`."""

    def __init__(self, data: Data, forces: Data | None = None) -> None:
        self._data, self._forces, self._model = data, forces or data, data.model
        self._contacts: dict[Any, Vector] = {}  # Each sum over the contacts is a loop, so it is kept.

    def xpos(self, frame: FrameId) -> Vector:
        objects, thing = self._data.objects, self._object(frame)
        tree = objects.tree(thing)
        return objects.kinematics.in_world(tree, objects.pose(thing, tree).position)

    def xmat(self, frame: FrameId) -> Vector:
        return self._data.objects.rotation(self._object(frame))

    def xquat(self, frame: FrameId) -> Vector:
        return self._data.objects.quaternion(self._object(frame))

    def velocity(self, frame: FrameId) -> tuple[Vector, Vector]:
        return self._data.objects.velocity(self._object(frame))

    def jacobian(self, frame: FrameId) -> tuple[Vector, Vector]:
        kinematics, thing = self._data.objects.kinematics, self._object(frame)
        columns = [Objects(kinematics, unit).velocity(thing) for unit in np.eye(self._model.nv).astype(object)]
        angular, linear = vector(columns).reshape(-1, 2, 3).transpose(1, 2, 0)
        return angular, linear

    def subtree_com(self, body: int) -> Vector:
        return self._data.subtree_com(body)

    def field(self, name: str) -> Vector:
        return getattr(self._forces if name in OF_FORCES else self._data, name)  # type: ignore[no-any-return]

    def sensor(self, sensor: int) -> Vector:
        return (self._forces if senses_forces(self._model.compiled, sensor) else self._data).sensor(sensor)

    def contacts(self, first: Collection[int], second: Collection[int]) -> Vector:
        if (first, second) not in self._contacts:
            sensors = ContactSensors(self._forces.objects, self._forces.solution().contacts)
            self._contacts[first, second] = sensors.between(first, second)
        return self._contacts[first, second]

    def rays(self, geoms: list[int], starts: Vector, directions: Vector) -> Vector:
        return RayScene(self._data.objects, geoms, WORLD).distances(starts, directions)

    def ground_heights(self, points: Vector) -> Vector:
        return ground_heights(self._data.objects, points)

    def _object(self, frame: FrameId) -> Object:
        if frame.kind != LINK:
            return self._data.objects.find(frame.kind, frame.key)
        link = self._model.urdf_links[frame.key]
        return Object(link.body, vector(link.position), vector(link.quaternion))


class ProbedReadings(TracedReadings):
    """Those of a pose that a reset tries. Of the contacts it knows their number in all, and which geoms have any."""

    def __init__(self, data: Data, probe: Callable[[], Touching]) -> None:
        super().__init__(data)
        self._probe = probe

    def contact_count(self, first: Collection[int], second: Collection[int]) -> Scalar:
        if len(first) == len(second) == self._model.ngeom:
            return self._probe().ncon
        return where(self._probe().between(first, second), 1.0, 0.0)
