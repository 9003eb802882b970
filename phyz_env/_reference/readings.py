"""What a task reads of the physics, from MuJoCo's own `MjData`."""

from collections.abc import Collection
from typing import Any

import mujoco
import numpy as np

from phyz_env._physics.collision.ray import MISSED
from phyz_env._physics.data.ground import LEAST_RISE, ground_geoms
from phyz_env._physics.links import urdf_links
from phyz_env._physics.model import HFIELD, MESH, PLANE
from phyz_env._physics.smooth.frames import GEOM, SITE
from phyz_env._tasks.world.readings import LINK, OF_FORCES, FrameId, Readings, senses_forces
from phyz_env._trace.graph import Vector


class MujocoReadings(Readings):
    """Forces, and the sensors of forces, are those of `forces`. All else is that of `data`."""

    def __init__(self, model: Any, data: Any, forces: Any = None, *, joint_actuation: bool = False) -> None:
        self._model, self._data, self._forces = model, data, forces or data
        self._joint_actuation = joint_actuation
        self.sensors_read: set[int] = set()

    def xpos(self, frame: FrameId) -> Vector:
        if frame.kind == LINK:
            arm = self._data.xmat[frame.body].reshape(3, 3) @ urdf_links(self._model)[frame.key].position
            return np.array(self._data.xpos[frame.body] + arm)
        return np.array(
            {GEOM: self._data.geom_xpos, SITE: self._data.site_xpos}.get(frame.kind, self._data.xpos)[frame.key]
        )

    def xmat(self, frame: FrameId) -> Vector:
        mujoco.mju_quat2Mat(matrix := np.zeros(9), self.xquat(frame))
        return matrix.reshape(3, 3)

    def xquat(self, frame: FrameId) -> Vector:
        m, result = self._model, np.array(self._data.xquat[frame.body])
        if frame.kind == LINK:
            mujoco.mju_mulQuat(result, result.copy(), np.array(urdf_links(m)[frame.key].quaternion, float))
        elif frame.kind in (GEOM, SITE):
            mujoco.mju_mulQuat(result, result.copy(), (m.geom_quat if frame.kind == GEOM else m.site_quat)[frame.key])
        return result

    def velocity(self, frame: FrameId) -> tuple[Vector, Vector]:
        motion, origin = np.zeros(6), self._data.xpos[frame.body]
        mujoco.mj_objectVelocity(self._model, self._data, mujoco.mjtObj.mjOBJ_XBODY, frame.body, motion, 0)
        return motion[:3], motion[3:] + np.cross(motion[:3], self.xpos(frame) - origin)

    def jacobian(self, frame: FrameId) -> tuple[Vector, Vector]:
        angular, linear = np.zeros((2, 3, self._model.nv))
        mujoco.mj_jac(self._model, self._data, linear, angular, self.xpos(frame), frame.body)
        return angular, linear

    def subtree_com(self, body: int) -> Vector:
        return np.array(self._data.subtree_com[body])

    def field(self, name: str) -> Vector:
        m, data = self._model, self._forces if name in OF_FORCES else self._data
        if name == "mass_matrix":
            columns = np.zeros((m.nv, m.nv))
            for column, unit in zip(columns, np.eye(m.nv), strict=True):
                mujoco.mj_mulM(m, data, column, unit)
            return columns
        return np.array(getattr(data, "qfrc_applied" if name == "qfrc_actuator" and self._joint_actuation else name))

    def sensor(self, sensor: int) -> Vector:
        self.sensors_read.add(sensor)
        data, m = self._forces if senses_forces(self._model, sensor) else self._data, self._model
        return np.array(data.sensordata[m.sensor_adr[sensor] :][: m.sensor_dim[sensor]])

    def contacts(self, first: Collection[int], second: Collection[int]) -> Vector:
        total, wrench, listed = np.zeros(4), np.zeros(6), self._forces.contact
        for k, (a, b) in enumerate(listed.geom.tolist()):
            sign = 1 if a in first and b in second else -1 if b in first and a in second else 0
            if sign:  # Within a gap, a contact does not count, but it may pull by adhesion.
                mujoco.mj_contactForce(self._model, self._forces, k, wrench)
                total += [
                    listed.dist[k] < listed.includemargin[k],
                    *(sign * wrench[:3] @ listed.frame[k].reshape(3, 3)),
                ]
        return total

    def rays(self, geoms: list[int], starts: Vector, directions: Vector) -> Vector:
        """`mj_ray` chooses geoms by their groups, so these are in a group of their own meanwhile."""
        m, groups, found = self._model, self._model.geom_group.copy(), np.zeros(1, np.int32)
        first_group = np.array([1, 0, 0, 0, 0, 0], np.uint8)
        try:
            m.geom_group[:] = ~np.isin(range(m.ngeom), geoms)
            rays = zip(np.ascontiguousarray(starts), np.ascontiguousarray(directions), strict=True)
            return np.array([mujoco.mj_ray(m, self._data, *ray, first_group, True, -1, found) for ray in rays])
        finally:
            m.geom_group[:] = groups

    def ground_heights(self, points: Vector) -> Vector:
        heights = [[self._height(geom, point) for geom in ground_geoms(self._model)] for point in points]
        return np.array(np.max(heights, axis=1, initial=-MISSED))

    def _height(self, geom: int, point: Vector) -> Any:
        m, d = self._model, self._data
        kind, centre, normal = m.geom_type[geom], d.geom_xpos[geom], d.geom_xmat[geom, 2::3]
        if kind == PLANE:
            return centre[2] - normal[:2] @ (point - centre[:2]) / normal[2] if normal[2] > LEAST_RISE else -MISSED
        ray = np.array([*point, centre[2] + m.geom_rbound[geom] + 1]), np.array([0, 0, -1.0])
        if kind in (HFIELD, MESH):
            distance = (mujoco.mj_rayHfield if kind == HFIELD else mujoco.mj_rayMesh)(m, d, geom, *ray)
        else:
            distance = mujoco.mju_rayGeom(centre, d.geom_xmat[geom], m.geom_size[geom], *ray, kind)
        return ray[0][2] - distance if distance >= 0 else -MISSED
