"""Gymnasium's Ant."""

from typing import Any

import numpy as np

from phyz_env._tasks.gymnasium.base import Named, Range, clipped, cost, free_camera
from phyz_env._tasks.gymnasium.runners import Locomotion, ground_position
from phyz_env._tasks.world.world import World


class Ant(Locomotion):
    id = "Ant-v5"
    xml_file = "ant.xml"
    env_keywords = free_camera(distance=4.0)
    frame_skip = 5
    reward_threshold = 6000.0
    ground_coordinates = 2
    normal_velocity_noise = True

    forward_reward_weight: float = 1.0
    ctrl_cost_weight: float = 0.5
    contact_cost_weight: float = 5e-4
    healthy_reward: float = 1.0
    main_body: int | str = 1
    terminate_when_unhealthy: bool = True
    healthy_z_range: Range = (0.2, 1.0)
    contact_force_range: Range = (-1.0, 1.0)
    include_cfrc_ext_in_observation: bool = True

    def observe(self, world: World) -> Named:
        forces = clipped(world.cfrc_ext[1:], *self.contact_force_range)
        return super().observe(world) | {"cfrc_ext": forces if self.include_cfrc_ext_in_observation else np.zeros(0)}

    def info(self, world: World) -> Named:
        return ground_position(world)

    def reward(self, world: World) -> Named:
        return {
            "reward_forward": self.velocity(world)[0] * self.forward_reward_weight,
            "reward_ctrl": cost(world.action, self.ctrl_cost_weight),
            "reward_contact": cost(clipped(world.cfrc_ext, *self.contact_force_range), self.contact_cost_weight),
            "reward_survive": np.where(self.healthy(world), self.healthy_reward, 0.0),
        }

    def terminated(self, world: World) -> Any:
        return ~self.healthy(world) & self.terminate_when_unhealthy

    def step_info(self, world: World) -> Named:
        return {"x_velocity": self.velocity(world)[0], "y_velocity": self.velocity(world)[1]}

    def velocity(self, world: World) -> Any:
        return (world.body(self.main_body).xpos - world.previous.body(self.main_body).xpos) / world.dt

    def healthy(self, world: World) -> Any:
        return (world.qpos[2] >= self.healthy_z_range[0]) & (world.qpos[2] <= self.healthy_z_range[1])
