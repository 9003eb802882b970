"""Bodies on four legs: quadruped and dog. A `speed` of 0 is to stand."""

from collections.abc import Mapping
from typing import Any, ClassVar

import mujoco
import numpy as np

from phyz_env.tasks import World, quat_from_euler, tolerance
from phyz_env.tasks.control_suite._base import MOST_TRIES, SuiteTask, reaching, seen_from, sensors, unit

_WALLS = ("wall_px", "wall_py", "wall_nx", "wall_ny")
_SOLID_GROUP = 3  # of the dog's geoms


def _of_type(world: World, *kinds: mujoco.mjtSensor) -> Any:
    chosen = np.flatnonzero(np.isin(world.model.sensor_type, [int(kind) for kind in kinds]))
    return np.concatenate([world.sensor(k) for k in chosen.tolist()])


def _arcsinh(x: Any) -> Any:
    return np.sign(x) * np.log1p(abs(x) + x**2 / (1 + np.hypot(x, 1)))


class QuadrupedWalk(SuiteTask):
    id, domain, frame_skip = "quadruped-walk-v0", "quadruped", 4
    env_keywords = seen_from(2)
    speed: ClassVar[float] = 0.5

    def edit(self, spec: mujoco.MjSpec) -> None:
        spec.geom("floor").size[:2] = 20 * self.speed
        rays = [sensor for sensor in spec.sensors if sensor.type == mujoco.mjtSensor.mjSENS_RANGEFINDER]
        for unused in (*rays, *map(spec.geom, (*_WALLS, "terrain")), spec.body("ball"), spec.site("target")):
            spec.delete(unused)

    def reset(self, world: World) -> None:
        """In any orientation, at the lowest whole centimetre at which nothing touches."""

        def lift() -> None:
            world.qpos[2] = np.round(100 * world.qpos[2] + 1) / 100

        world.qpos[2], world.qpos[3:7] = -0.01, unit(world.random.standard_normal(4))
        world.repeat(lift, until=lambda: world.ncon == 0, most=MOST_TRIES)

    def reward(self, world: World) -> Any:
        pace = reaching(world.sensor("velocimeter")[0], self.speed, 2 * self.speed)
        return pace * reaching(world.body("torso").xmat[2, 2], 1, 2)

    def observe(self, world: World) -> dict[str, Any]:
        kinds = mujoco.mjtSensor
        return {
            "egocentric_state": [world.qpos[7:], world.qvel[6:], world.act],
            "torso_velocity": world.sensor("velocimeter"),
            "torso_upright": world.body("torso").xmat[2, 2],
            "imu": _of_type(world, kinds.mjSENS_ACCELEROMETER, kinds.mjSENS_GYRO),
            "force_torque": _arcsinh(_of_type(world, kinds.mjSENS_FORCE, kinds.mjSENS_TORQUE)),
        }


class QuadrupedRun(QuadrupedWalk):
    id, speed = "quadruped-run-v0", 5.0


class DogStand(SuiteTask):
    id, domain, frame_skip = "dog-stand-v0", "dog", 3
    memory: Mapping[str, int] = {"stand_heights": 2}
    actuated_at_reset = False
    speed: ClassVar[float] = 0.0

    def edit(self, spec: mujoco.MjSpec) -> None:
        """Frames cannot show a skin, so the shapes that collide take its place."""
        spec.geom("floor").size[:2] = 15 * max(self.speed, 1)
        cameras = map(spec.camera, ("ball", "head"))
        for unused in (*spec.skins, *cameras, *map(spec.geom, (*_WALLS, "target")), spec.body("ball")):
            spec.delete(unused)
        for geom in spec.geoms:
            if geom.group == _SOLID_GROUP:
                geom.group, geom.rgba = 0, (0.72, 0.56, 0.38, 1)

    def reset(self, world: World) -> None:
        world.memory["stand_heights"] = 0.9 * self._heights(world)
        world.qpos[3:7] = quat_from_euler(0, 0, world.random.uniform(0, 2 * np.pi))
        world.qvel[[0, 1, 5]] = world.random.normal(0, 2, 3)
        world.act = world.random.uniform(*world.model.actuator_ctrlrange.T)

    def reward(self, world: World) -> Any:
        seen, heights, level = self.observe(world), world.memory["stand_heights"], np.cos(np.radians(30))
        weight = -world.model.opt.gravity[2] * world.model.body("torso").subtreemass[0]
        stance = np.prod(tolerance(self._heights(world), (heights, np.inf), heights))
        stance *= np.prod(reaching(seen["z_projection"][2::3], level, 1 + level))
        stance *= reaching(np.sum(seen["touch_sensors"]), weight, 10 * weight)
        pace = reaching(seen["torso_com_velocity"][0], self.speed, max(self.speed, 1), top=2 * self.speed)
        return stance * (1 + 4 * pace) / 5 if self.speed else stance

    def observe(self, world: World) -> dict[str, Any]:
        return {
            "joint_angles": world.qpos[7:],
            "joint_velocites": world.qvel[6:],  # dm_control's spelling
            "torso_pelvis_height": self._heights(world),
            "z_projection": np.concatenate([world.body(name).xmat[2] for name in ("skull", "torso", "pelvis")]),
            "torso_com_velocity": world.sensor("torso_linvel") @ world.body("torso").xmat,
            "inertial_sensors": sensors(world, "accelerometer", "velocimeter", "gyro"),
            "foot_forces": sensors(world, "foot_L", "foot_R", "hand_L", "hand_R"),
            "touch_sensors": sensors(world, "palm_L", "palm_R", "sole_L", "sole_R"),
            "actuator_state": world.act,
        }

    def _heights(self, world: World) -> Any:
        return np.stack([world.body(name).xpos[2] for name in ("torso", "pelvis")])


class DogWalk(DogStand):
    id, speed = "dog-walk-v0", 1.0


class DogTrot(DogStand):
    id, speed = "dog-trot-v0", 3.0


class DogRun(DogStand):
    id, speed = "dog-run-v0", 9.0
