"""A legged robot follows a command: a speed forwards, a speed to the left, and a rate of turn."""

from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import Any, ClassVar

import numpy as np
from gymnasium.spaces import Box

from phyz_env.tasks import Task, World

__all__ = ["FollowVelocity"]

_NOISE = (0.1, 0.2, 0.05, 0.01, 0.5)  # of the five parts of `_senses`
_SWING = 0.4  # the share of a gait's period that a foot spends in the air


class FollowVelocity(Task):
    """The model has a free joint, and then hinges with a position servo each, in the same order.

    An action is each joint's target, from the keyframe's pose and in units of `action_scale`.
    """

    base_body: ClassVar[str] = ""  # Its x axis points forwards, and its z axis up.
    foot_geoms: ClassVar[Sequence[str]] = ()
    foot_bodies: ClassVar[Sequence[str]] = ()  # for feet that are whole bodies, or a URDF's links
    fall_bodies: ClassVar[Sequence[str]] = ()  # Like the base, they end the episode if they touch anything.
    kneel_bodies: ClassVar[Sequence[str]] = ()  # They cost reward if they do.
    foot_gap: ClassVar[float] = 0.2  # Two feet that are nearer than this in the plane are crowding.
    pose_weights: ClassVar[Any] = 0.5  # one for all joints, or one for each
    gait_phases: ClassVar[Sequence[float]] = ()  # When each foot lifts, in periods. Without them there is no clock.
    gait_seconds: ClassVar[float] = 0.8
    swing_heights: ClassVar[tuple[float, float]] = (0.0, 0.1)  # of a foot's origin: on the ground, and in mid-swing
    term_weights: ClassVar[Mapping[str, float]] = {
        **{"track_speed": 1.5, "track_turn": 0.75, "pose": 0.3, "air_time": 2.0, "bounce": -0.5, "sway": -0.05},
        **{"tilt": -5.0, "slip": -0.1, "torque": -1e-4, "action_rate": -0.02, "fidget": -0.01, "kneel": -0.5},
    }

    env_keywords: Mapping[str, Any] = {
        "vary": {
            "body_mass": {"scale": (0.9, 1.1), "inertia": True},
            "geom_friction": {"range": (0.5, 1.1), "shared": True},
            "actuator_kp": {"scale": (0.9, 1.1)},
        }
    }
    train_settings: ClassVar[Mapping[str, Any]] = {"gamma": 0.97, "steps": 24, "std_half_life": 120, "eval_every": 100}

    command_low: tuple[float, ...] = (-1.0, -0.5, -1.0)
    command_high: tuple[float, ...] = (1.0, 0.5, 1.0)
    command_seconds: float = 5.0  # between new commands, on average
    push_seconds: float = 5.0
    push_speed: float = 0.5
    action_scale: float | tuple[float, ...] = 0.6
    noise_scale: float = 1.0

    def action_space(self, model: Any) -> Any:
        if model.nq != model.nu + 7 or list(model.actuator_trnid[:, 0]) != list(range(1, model.njnt)):
            raise ValueError("the model must have a free joint, and then hinges with an actuator each, in their order")
        if not (model.actuator_biasprm[:, 1] < 0).all():
            raise ValueError('the actuators must be position servos, such as those of actuation="servos"')
        return Box(-1, 1, (model.nu,))

    def memory(self, model: Any) -> Any:
        if not (self.base_body and (feet := len(self.foot_geoms) + len(self.foot_bodies))):
            raise ValueError("a subclass must give base_body, and foot_geoms or foot_bodies")
        if len(self.gait_phases) not in (0, feet):
            raise ValueError(f"gait_phases must be empty or have one entry for each of the {feet} feet")
        return {"command": 3, "last_action": model.nu, "air_time": feet} | ({"drift": ()} if self.gait_phases else {})

    def reset(self, world: World) -> None:
        half_heading = world.random.uniform(-np.pi, np.pi) / 2
        world.qpos[3:7] = [np.cos(half_heading), 0, 0, np.sin(half_heading)]
        world.qpos[2] += 0.02
        world.qpos[7:] += world.random.uniform(-0.1, 0.1, world.model.nq - 7)
        world.qvel[:6] = world.random.uniform(-0.3, 0.3, 6)
        world.memory["command"] = self._new_command(world)

    def control(self, world: World) -> Any:
        pushed = world.random.uniform() < world.dt / self.push_seconds
        world.qvel[:2] += pushed * world.random.uniform(-self.push_speed, self.push_speed, 2)
        return self._controls(world, np.clip(world.action, -1, 1) * self.action_scale)

    def reward(self, world: World) -> dict[str, Any]:
        base, command, down = world.body(self.base_body), world.memory["command"], self._feet_down(world)
        error, moving = self._velocity(world) - command, np.any(command != 0)
        slips = np.stack([foot.linvel[:2] for foot in self._feet(world)])
        air_time, feet = world.memory["air_time"], np.stack([foot.xpos for foot in self._feet(world)])
        gaps = [np.linalg.norm(one - other) for one, other in combinations(feet[:, :2], 2)]
        terms = {
            "track_speed": np.exp(-np.sum(error[:2] ** 2) / 0.25),
            "track_closely": np.exp(-np.sum(error[:2] ** 2) / 0.04),
            "speed_error": np.linalg.norm(error[:2]),
            "track_turn": np.exp(-(error[2] ** 2) / 0.25),
            "pose": np.exp(-np.sum(np.asarray(self.pose_weights) * self._angles(world) ** 2)),
            "air_time": moving * np.sum(down * (air_time > 0) * (np.minimum(air_time, 0.4) - 0.15)),
            "bounce": base.linvel[2] ** 2,
            "sway": np.sum((base.angvel @ base.xmat)[:2] ** 2),
            "tilt": np.sum(base.xmat[2, :2] ** 2),
            "slip": np.sum(down[:, None] * slips**2),
            "torque": np.sum(world.qfrc_actuator**2),
            "action_rate": np.sum((world.action - world.memory["last_action"]) ** 2),
            "fidget": ~moving * np.sum(np.abs(world.qvel[6:])),
            "kneel": sum(world.body(name).touches() for name in self.kneel_bodies),
            "crowding": sum(np.maximum(1 - gap / self.foot_gap, 0) for gap in gaps),
            "alive": 1.0,
        }
        if self.gait_phases:
            swing = moving * np.sin(np.pi * np.minimum(self._phases(world) / _SWING, 1))
            low, high = self.swing_heights
            lifts = (feet[:, 2] - self._ground(world, feet[:, :2]) - low) / (high - low)
            terms["gait"] = np.mean(down == (swing < 0.01))
            terms["clearance"] = np.mean(np.maximum(swing - lifts, 0) ** 2)
            terms["track_mean_turn"] = np.exp(-(self._drift(world) ** 2) / 0.15)
        if unknown := self.term_weights.keys() - terms.keys():
            raise ValueError(f"term_weights has {min(unknown)!r}, but the terms are {', '.join(terms)}")
        return {name: weight * terms[name] for name, weight in self.term_weights.items()}

    def terminated(self, world: World) -> Any:
        touching = [world.body(name).touches() for name in (self.base_body, *self.fall_bodies)]
        return np.any(np.stack(touching)) | (world.body(self.base_body).xmat[2, 2] < 0.5)

    def step_info(self, world: World) -> dict[str, Any]:
        return {"velocity": self._velocity(world), "command": world.memory["command"]}

    def update(self, world: World) -> None:
        memory = world.memory
        memory["last_action"] = world.action
        memory["air_time"] = np.where(self._feet_down(world), 0, memory["air_time"] + world.dt)
        if self.gait_phases:
            memory["drift"] = self._drift(world)
        due = world.random.uniform() < world.dt / self.command_seconds
        memory["command"] = np.where(due, self._new_command(world), memory["command"])

    def observe(self, world: World) -> dict[str, Any]:
        senses, known = self._senses(world), [world.memory["last_action"], world.memory["command"]]
        hidden = [world.qpos[2] - self._ground(world, world.qpos[:2]), self._feet_down(world), world.memory["air_time"]]
        if self.gait_phases:
            hidden += [world.memory["drift"]]
            angle, moving = 2 * np.pi * self._phases(world)[0], np.any(world.memory["command"] != 0)
            known += [np.sin(angle), np.cos(angle), moving]
        bounds = np.repeat(_NOISE, [3, 3, 3, world.model.nq - 7, world.model.nv - 6])
        noise = world.random.uniform(-bounds, bounds) * self.noise_scale
        return {"actor": [senses + noise, known], "critic": [senses, known, hidden]}

    def _controls(self, world: World, angles: Any) -> Any:
        return self._home(world) + angles

    def _home(self, world: World) -> Any:
        return (world.model.qpos0 if self.keyframe is None else world.model.key(self.keyframe).qpos)[7:]

    def _angles(self, world: World) -> Any:
        return world.qpos[7:] - self._home(world)

    def _new_command(self, world: World) -> Any:
        """One in ten is to stand still."""
        return world.random.uniform(self.command_low, self.command_high) * (world.random.uniform() > 0.1)

    def _senses(self, world: World) -> Any:
        """What a real robot would estimate: its velocities, which way is up, and its joints."""
        base = world.body(self.base_body)
        in_base = [base.linvel @ base.xmat, base.angvel @ base.xmat, base.xmat[2]]
        return np.concatenate([*in_base, self._angles(world), world.qvel[6:]])

    def _velocity(self, world: World) -> Any:
        return self._senses(world)[[0, 1, 5]]

    def _drift(self, world: World) -> Any:
        """The error in the rate of turn, averaged over about a step, since a biped's hips swing with each one."""
        drift, error = world.memory["drift"], self._velocity(world)[2] - world.memory["command"][2]
        return drift + np.minimum(3 * world.dt / self.gait_seconds, 1) * (error - drift)

    def _phases(self, world: World) -> Any:
        """The periods since each foot was last due to lift."""
        return (world.time % self.gait_seconds / self.gait_seconds - np.asarray(self.gait_phases)) % 1

    def _feet(self, world: World) -> list[Any]:
        return [world.geom(name) for name in self.foot_geoms] + [world.body(name) for name in self.foot_bodies]

    def _feet_down(self, world: World) -> Any:
        return np.stack([foot.touches(world.body(0)) for foot in self._feet(world)])

    def _ground(self, world: World, xy: Any) -> Any:
        return 0.0
