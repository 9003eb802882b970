"""Poles to swing up or to balance: pendulum, acrobot and cartpole."""

from typing import Any, ClassVar

import numpy as np

from phyz_env.tasks import World, tolerance
from phyz_env.tasks.control_suite._base import SuiteTask, scatter_joints, thrift


class PendulumSwingup(SuiteTask):
    id, domain = "pendulum-swingup-v0", "pendulum"

    def reset(self, world: World) -> None:
        scatter_joints(world)

    def reward(self, world: World) -> Any:
        return world.body("pole").xmat[2, 2] >= np.cos(np.radians(8))

    def observe(self, world: World) -> dict[str, Any]:
        return {"orientation": world.body("pole").xmat[[2, 0], 2], "velocity": world.qvel}


class AcrobotSwingup(SuiteTask):
    id, domain = "acrobot-swingup-v0", "acrobot"
    margin: ClassVar[float] = 1.0

    def reset(self, world: World) -> None:
        scatter_joints(world)

    def reward(self, world: World) -> Any:
        distance = np.linalg.norm(world.site("tip").xpos - world.site("target").xpos)
        return tolerance(distance, (0, world.model.site("target").size[0]), self.margin)

    def observe(self, world: World) -> dict[str, Any]:
        axes = np.stack([world.body(arm).xmat[:, 2] for arm in ("upper_arm", "lower_arm")])
        return {"orientations": [axes[:, 0], axes[:, 2]], "velocity": world.qvel}


class AcrobotSwingupSparse(AcrobotSwingup):
    id, margin = "acrobot-swingup_sparse-v0", 0.0


class CartpoleBalance(SuiteTask):
    id, domain = "cartpole-balance-v0", "cartpole"
    starts_hanging: ClassVar[bool] = False
    is_sparse: ClassVar[bool] = False

    def reset(self, world: World) -> None:
        if self.starts_hanging:
            world.qpos = world.random.normal([0, np.pi], 0.01)
        else:
            world.qpos = world.random.uniform([-0.1, -0.034], [0.1, 0.034])
        world.qvel = world.random.normal(0, 0.01, 2)

    def reward(self, world: World) -> Any:
        cart, cosine = world.qpos[0], world.body("pole_1").xmat[2, 2]
        if self.is_sparse:
            return (abs(cart) <= 0.25) & (cosine >= 0.995)
        factors = np.stack([cosine, tolerance(cart, margin=2), tolerance(world.qvel[1], margin=5)])
        return thrift(world) * np.prod((1 + factors) / 2)

    def observe(self, world: World) -> dict[str, Any]:
        return {"position": [world.qpos[0], world.body("pole_1").xmat[[2, 0], 2]], "velocity": world.qvel}


class CartpoleBalanceSparse(CartpoleBalance):
    id, is_sparse = "cartpole-balance_sparse-v0", True


class CartpoleSwingup(CartpoleBalance):
    id, starts_hanging = "cartpole-swingup-v0", True


class CartpoleSwingupSparse(CartpoleSwingup):
    id, is_sparse = "cartpole-swingup_sparse-v0", True
