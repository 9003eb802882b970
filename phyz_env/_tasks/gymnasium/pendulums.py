"""Gymnasium's InvertedPendulum and InvertedDoublePendulum."""

from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np

from phyz_env._tasks.gymnasium.base import GymnasiumTask, Named, add_noise, clipped, free_camera
from phyz_env._tasks.world.world import World


class InvertedPendulum(GymnasiumTask):
    id = "InvertedPendulum-v5"
    xml_file = "inverted_pendulum.xml"
    env_keywords = free_camera(distance=2.04)
    frame_skip = 2
    reward_threshold = 950.0
    info_dtypes: ClassVar[Mapping[str, str]] = {"reward_survive": "int64"}

    reset_noise_scale: float = 0.01

    def reset(self, world: World) -> None:
        add_noise(world, self.reset_noise_scale, normal_velocity=False)

    def observe(self, world: World) -> Named:
        return {"qpos": world.qpos, "qvel": world.qvel}

    def reward(self, world: World) -> Named:
        return {"reward_survive": np.where(self.terminated(world), 0.0, 1.0)}

    def terminated(self, world: World) -> Any:
        return abs(world.qpos[1]) > 0.2


class InvertedDoublePendulum(GymnasiumTask):
    id = "InvertedDoublePendulum-v5"
    xml_file = "inverted_double_pendulum.xml"
    frame_skip = 5
    reward_threshold = 9100.0

    healthy_reward: float = 10.0
    reset_noise_scale: float = 0.1

    def reset(self, world: World) -> None:
        add_noise(world, self.reset_noise_scale, normal_velocity=True)

    def observe(self, world: World) -> Named:
        return {
            "cart": world.qpos[:1],
            "sin": np.sin(world.qpos[1:]),
            "cos": np.cos(world.qpos[1:]),
            "qvel": clipped(world.qvel, -10.0, 10.0),
            "qfrc_constraint": clipped(world.qfrc_constraint[:1], -10.0, 10.0),
        }

    def reward(self, world: World) -> Named:
        x, _, height = world.site(0).xpos
        lower, upper = world.qvel[1:3]
        return {
            "reward_survive": np.where(self.terminated(world), 0.0, self.healthy_reward),
            "distance_penalty": -(x * x * 0.01 + (height - 2.0) * (height - 2.0)),
            "velocity_penalty": -(lower * lower * 1e-3 + upper * upper * 5e-3),
        }

    def terminated(self, world: World) -> Any:
        return world.site(0).xpos[2] <= 1.0
