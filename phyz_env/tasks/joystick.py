"""The built-in robot dog follows a joystick."""

from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np

from phyz_env.tasks import World
from phyz_env.tasks.velocity import FollowVelocity

__all__ = ["QuadrupedJoystick"]

_LEGS = ("front_left", "front_right", "rear_left", "rear_right")


class QuadrupedJoystick(FollowVelocity):
    """An action is each joint's target angle, in units of `action_scale`. A step is 20 ms."""

    id = "QuadrupedJoystick-v0"
    xml_file = "quadruped"
    keyframe = "home"
    frame_skip = 5
    env_keywords: Mapping[str, Any] = {}
    action_space: Any = None
    memory: Any = {"command": 3, "last_action": 12, "air_time": 4}
    train_settings: ClassVar[Mapping[str, Any]] = {**FollowVelocity.train_settings, "seconds": 60}

    base_body = "torso"
    foot_geoms = tuple(f"{leg}_foot" for leg in _LEGS)
    kneel_bodies = tuple(f"{leg}_thigh" for leg in _LEGS)
    pose_weights = (1.0, 0.5, 0.2) * 4

    def _controls(self, world: World, angles: Any) -> Any:
        """A joint's spring and damper are a servo about the angle 0, and a steady torque moves its target."""
        return angles * world.model.jnt_stiffness[1:] / world.model.actuator_gear[:, 0]

    def _home(self, world: World) -> Any:
        return 0.0

    def _feet_down(self, world: World) -> Any:
        return np.stack([foot.touches(world.geom("floor")) for foot in self._feet(world)])
