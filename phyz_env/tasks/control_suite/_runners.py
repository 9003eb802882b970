"""Bodies on one or two legs: cheetah, hopper, walker and humanoid. A `speed` of 0 is to stand."""

from typing import Any, ClassVar

import mujoco
import numpy as np

from phyz_env.tasks import World, tolerance
from phyz_env.tasks.control_suite._base import SuiteTask, reaching, scatter_apart, scatter_joints, sensors, thrift


def _velocity(world: World) -> Any:
    """Of the centre of mass."""
    return world.sensor("torso_subtreelinvel")


class CheetahRun(SuiteTask):
    id, domain = "cheetah-run-v0", "cheetah"

    def edit(self, spec: mujoco.MjSpec) -> None:
        """Does what the file's `settotalmass` would, since MuJoCo warns of that attribute at each compile."""
        total, spec.compiler.settotalmass = spec.compiler.settotalmass, -1
        scale = total / spec.compile().body_mass.sum() if total > 0 else 1.0
        for geom in spec.geoms:
            geom.density *= scale

    def reset(self, world: World) -> None:
        world.qpos[3:] = world.random.uniform(*world.model.jnt_range[3:].T)
        world.settle(200)

    def reward(self, world: World) -> Any:
        return reaching(_velocity(world)[0], 10, 10)

    def observe(self, world: World) -> dict[str, Any]:
        return {"position": world.qpos[1:], "velocity": world.qvel}


class HopperStand(SuiteTask):
    id, domain, frame_skip = "hopper-stand-v0", "hopper", 4
    speed: ClassVar[float] = 0.0

    def reset(self, world: World) -> None:
        scatter_joints(world)

    def reward(self, world: World) -> Any:
        torso, foot = (
            world.body(name).xpos[2] + world.body(name).xmat[2] @ world.model.body(name).ipos
            for name in ("torso", "foot")
        )
        style = reaching(_velocity(world)[0], self.speed, self.speed) if self.speed else thrift(world)
        return tolerance(torso - foot, (0.6, 2)) * style

    def observe(self, world: World) -> dict[str, Any]:
        touch = np.log1p(sensors(world, "touch_toe", "touch_heel"))
        return {"position": world.qpos[1:], "velocity": world.qvel, "touch": touch}


class HopperHop(HopperStand):
    id, speed = "hopper-hop-v0", 2.0


class WalkerStand(SuiteTask):
    id, domain, frame_skip = "walker-stand-v0", "walker", 10
    speed: ClassVar[float] = 0.0

    def reset(self, world: World) -> None:
        scatter_joints(world)

    def reward(self, world: World) -> Any:
        torso = world.body("torso")
        stance = 3 / 4 * tolerance(torso.xpos[2], (1.2, np.inf), 0.6) + (1 + torso.xmat[2, 2]) / 8
        return stance * (1 + 5 * reaching(_velocity(world)[0], self.speed, self.speed)) / 6 if self.speed else stance

    def observe(self, world: World) -> dict[str, Any]:
        orientations = [world.body(k).xmat[0, [0, 2]] for k in range(1, world.model.nbody)]
        return {"orientations": orientations, "height": world.body("torso").xpos[2], "velocity": world.qvel}


class WalkerWalk(WalkerStand):
    id, speed = "walker-walk-v0", 1.0


class WalkerRun(WalkerStand):
    id, speed = "walker-run-v0", 8.0


class HumanoidStand(SuiteTask):
    id, domain, frame_skip = "humanoid-stand-v0", "humanoid", 5
    speed: ClassVar[float] = 0.0

    def reset(self, world: World) -> None:
        scatter_apart(world)

    def reward(self, world: World) -> Any:
        tall = tolerance(world.body("head").xpos[2], (1.4, np.inf), 0.35)
        upright, drift = reaching(world.body("torso").xmat[2, 2], 0.9, 1.9), _velocity(world)[:2]
        if self.speed:
            pace = (1 + 5 * reaching(np.linalg.norm(drift), self.speed, self.speed)) / 6
        else:
            pace = np.mean(tolerance(drift, margin=2))
        return tall * upright * pace * thrift(world)

    def observe(self, world: World) -> dict[str, Any]:
        torso, ends = world.body("torso"), ("left_hand", "left_foot", "right_hand", "right_foot")
        return {
            "joint_angles": world.qpos[7:],
            "head_height": world.body("head").xpos[2],
            "extremities": [(world.body(name).xpos - torso.xpos) @ torso.xmat for name in ends],
            "torso_vertical": torso.xmat[2],
            "com_velocity": _velocity(world),
            "velocity": world.qvel,
        }


class HumanoidWalk(HumanoidStand):
    id, speed = "humanoid-walk-v0", 1.0


class HumanoidRun(HumanoidStand):
    id, speed = "humanoid-run-v0", 10.0
