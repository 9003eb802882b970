"""Bodies in a fluid: swimmer and fish."""

from collections.abc import Mapping
from typing import Any, ClassVar

import mujoco
import numpy as np

from phyz_env.tasks import World, tolerance
from phyz_env.tasks.control_suite._base import SuiteTask, scatter_joints, unit


class SwimmerSwimmer6(SuiteTask):
    id, domain, frame_skip = "swimmer-swimmer6-v0", "swimmer", 15
    assigns: Mapping[str, Any] = {"geom_pos": "target", "light_pos": "target_light"}
    links: ClassVar[int] = 6

    def edit(self, spec: mujoco.MjSpec) -> None:
        """The file has only the head."""
        link, swimmer = spec.body("head"), spec.find_default("swimmer")
        for k in range(self.links - 1):
            link = link.add_body(swimmer, name=f"segment_{k}", pos=(0, 0.1, 0))
            for kind in ("visual", "inertial"):
                link.add_geom(spec.find_default(kind), name=f"{kind}_{k}")
            link.add_site(swimmer, name=f"site_{k}")
            joint = link.add_joint(swimmer, name=f"joint_{k}", range=np.array([-360, 360]) / self.links)
            spec.add_actuator(spec.default, name=f"motor_{k}", trntype=mujoco.mjtTrn.mjTRN_JOINT, target=joint.name)
        for camera in spec.cameras:
            if camera.mode == mujoco.mjtCamLight.mjCAMLIGHT_TRACKCOM:
                camera.pos *= self.links / 6

    def reset(self, world: World) -> None:
        """One target in five is near."""
        scatter_joints(world)
        extent = np.where(world.random.uniform() < 0.2, 0.3, 2.0)
        place = world.random.uniform(-extent, extent, 2)
        world.model.geom("target").pos[:2] = world.model.light("target_light").pos[:2] = place

    def reward(self, world: World) -> Any:
        radius = world.model.geom("target").size[0]
        return tolerance(np.linalg.norm(self._to_target(world)), (0, radius), 5 * radius, "long_tail")

    def observe(self, world: World) -> dict[str, Any]:
        sites = [world.site(k) for k in range(self.links)]
        velocities = [[(site.linvel @ site.xmat)[:2], site.angvel[2]] for site in sites]
        return {"joints": world.qpos[3:], "to_target": self._to_target(world), "body_velocities": velocities}

    def _to_target(self, world: World) -> Any:
        return ((world.geom("target").xpos - world.geom("nose").xpos) @ world.body("head").xmat)[:2]


class SwimmerSwimmer15(SwimmerSwimmer6):
    id, links = "swimmer-swimmer15-v0", 15


class _Fish(SuiteTask):
    domain, frame_skip = "fish", 10

    def reset(self, world: World) -> None:
        world.qpos[3:7] = unit(world.random.standard_normal(4))
        world.qpos[7:] = world.random.uniform(-0.2, 0.2, 7)

    def _posture(self, world: World) -> dict[str, Any]:
        return {"joint_angles": world.qpos[7:], "upright": world.body("torso").xmat[2, 2]}


class FishUpright(_Fish):
    id = "fish-upright-v0"

    def edit(self, spec: mujoco.MjSpec) -> None:
        spec.geom("target").rgba[3] = 0

    def reward(self, world: World) -> Any:
        return tolerance(world.body("torso").xmat[2, 2], (1, 1), 1)

    def observe(self, world: World) -> dict[str, Any]:
        return self._posture(world) | {"velocity": world.qvel}


class FishSwim(_Fish):
    id = "fish-swim-v0"
    assigns: Mapping[str, Any] = {"geom_pos": "target"}

    def reset(self, world: World) -> None:
        super().reset(world)
        world.model.geom("target").pos = world.random.uniform([-0.4, -0.4, 0.1], [0.4, 0.4, 0.3])

    def reward(self, world: World) -> Any:
        reach = world.model.geom("mouth").size[0] + world.model.geom("target").size[0]
        near = tolerance(np.linalg.norm(self._to_target(world)), (0, reach), 2 * reach)
        return 7 / 8 * near + (1 + world.body("torso").xmat[2, 2]) / 16

    def observe(self, world: World) -> dict[str, Any]:
        return self._posture(world) | {"target": self._to_target(world), "velocity": world.qvel}

    def _to_target(self, world: World) -> Any:
        return (world.geom("target").xpos - world.geom("mouth").xpos) @ world.geom("mouth").xmat
