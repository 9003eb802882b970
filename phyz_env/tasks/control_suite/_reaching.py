"""Things to bring to a target: point_mass, reacher, ball_in_cup, finger and manipulator."""

from collections.abc import Mapping
from typing import Any, ClassVar

import mujoco
import numpy as np

from phyz_env.tasks import World, quat_from_euler, tolerance
from phyz_env.tasks.control_suite._base import MOST_TRIES, SuiteTask, scatter_apart, scatter_joints, sensors, thrift

_XZ = [0, 2]  # the plane of the last three domains
_ARM = ("arm_root", "arm_shoulder", "arm_elbow", "arm_wrist", "finger", "fingertip", "thumb", "thumbtip")
_BALL = ("ball_x", "ball_z", "ball_y")


def _around(angle: Any) -> Any:
    return np.stack([np.sin(angle), np.cos(angle)], axis=-1)


class PointMassEasy(SuiteTask):
    id, domain = "point_mass-easy-v0", "point_mass"

    def reset(self, world: World) -> None:
        scatter_joints(world)

    def reward(self, world: World) -> Any:
        distance = np.linalg.norm(world.geom("pointmass").xpos - world.geom("target").xpos)
        radius = world.model.geom("target").size[0]
        return thrift(world) * tolerance(distance, (0, radius), radius)

    def observe(self, world: World) -> dict[str, Any]:
        return {"position": world.qpos, "velocity": world.qvel}


class ReacherEasy(SuiteTask):
    id, domain = "reacher-easy-v0", "reacher"
    assigns: Mapping[str, Any] = {"geom_pos": "target"}
    radius: ClassVar[float] = 0.05

    def edit(self, spec: mujoco.MjSpec) -> None:
        spec.geom("target").size[0] = self.radius

    def reset(self, world: World) -> None:
        scatter_joints(world)
        direction = _around(world.random.uniform(0, 2 * np.pi))
        world.model.geom("target").pos[:2] = direction * world.random.uniform(0.05, 0.2)

    def reward(self, world: World) -> Any:
        reach = world.model.geom("target").size[0] + world.model.geom("finger").size[0]
        return np.linalg.norm(self._to_target(world)) <= reach

    def observe(self, world: World) -> dict[str, Any]:
        return {"position": world.qpos, "to_target": self._to_target(world), "velocity": world.qvel}

    def _to_target(self, world: World) -> Any:
        return (world.geom("target").xpos - world.geom("finger").xpos)[:2]


class ReacherHard(ReacherEasy):
    id, radius = "reacher-hard-v0", 0.015


class BallInCupCatch(SuiteTask):
    id, domain, frame_skip = "ball_in_cup-catch-v0", "ball_in_cup", 10

    def reset(self, world: World) -> None:
        def place_ball() -> None:
            world.qpos[2:] = world.random.uniform([-0.2, 0.2], [0.2, 0.5])

        world.repeat(place_ball, until=lambda: world.ncon == 0, most=MOST_TRIES)

    def reward(self, world: World) -> Any:
        play = world.model.site("target").size - world.model.geom("ball").size[0]
        return np.all((abs(world.body("ball").xpos - world.site("target").xpos) < play)[_XZ])

    def observe(self, world: World) -> dict[str, Any]:
        return {"position": world.qpos, "velocity": world.qvel}


class _Finger(SuiteTask):
    domain, frame_skip = "finger", 2

    def reset(self, world: World) -> None:
        scatter_apart(world)

    def observe(self, world: World) -> dict[str, Any]:
        return {
            "position": [sensors(world, "proximal", "distal"), self._from_spinner(world, "tip")],
            "velocity": world.qvel,
            "touch": np.log1p(sensors(world, "touchtop", "touchbottom")),
        }

    def _from_spinner(self, world: World, sensor: str) -> Any:
        return (world.sensor(sensor) - world.sensor("spinner"))[_XZ]


class FingerSpin(_Finger):
    id = "finger-spin-v0"

    def edit(self, spec: mujoco.MjSpec) -> None:
        spec.joint("hinge").damping[0] = 0.03
        for name in ("target", "tip"):
            spec.site(name).rgba[3] = 0

    def reward(self, world: World) -> Any:
        return world.joint("hinge").qvel <= -15


class FingerTurnEasy(_Finger):
    id = "finger-turn_easy-v0"
    assigns: Mapping[str, Any] = {"site_pos": "target"}
    radius: ClassVar[float] = 0.07

    def edit(self, spec: mujoco.MjSpec) -> None:
        spec.site("target").size[0] = self.radius

    def reset(self, world: World) -> None:
        arm = np.sum(world.model.geom("cap1").size) * _around(world.random.uniform(-np.pi, np.pi))
        world.model.site("target").pos[_XZ] = world.body("spinner").xpos[_XZ] + arm
        super().reset(world)

    def reward(self, world: World) -> Any:
        return self.observe(world)["dist_to_target"] <= 0

    def observe(self, world: World) -> dict[str, Any]:
        target, tip = (self._from_spinner(world, name) for name in ("target", "tip"))
        distance = np.linalg.norm(target - tip) - self.radius
        return super().observe(world) | {"target_position": target, "dist_to_target": distance}


class FingerTurnHard(FingerTurnEasy):
    id, radius = "finger-turn_hard-v0", 0.03


class ManipulatorBringBall(SuiteTask):
    id, domain, frame_skip = "manipulator-bring_ball-v0", "manipulator", 10
    assigns: Mapping[str, Any] = {"body_pos": "target_ball", "body_quat": "target_ball"}

    def edit(self, spec: mujoco.MjSpec) -> None:
        for name in ("cup", "peg", "target_peg", "slot"):
            spec.delete(spec.body(name))

    def reset(self, world: World) -> None:
        world.repeat(lambda: self._lay_out(world), until=lambda: world.ncon == 0, most=MOST_TRIES)

    def reward(self, world: World) -> Any:
        return tolerance(np.linalg.norm(world.site("ball").xpos - world.site("target_ball").xpos), (0, 0.01), 0.02)

    def observe(self, world: World) -> dict[str, Any]:
        def pose(name: str) -> Any:
            return [world.body(name).xpos[_XZ], world.body(name).xquat[[0, 2]]]

        pads = (f"{name}_touch" for name in ("palm", "finger", "thumb", "fingertip", "thumbtip"))
        return {
            "arm_pos": _around(np.concatenate([world.joint(name).qpos for name in _ARM])),
            "arm_vel": [world.joint(name).qvel for name in _ARM],
            "touch": np.log1p(sensors(world, *pads)),
            "hand_pos": pose("hand"),
            "object_pos": pose("ball"),
            "object_vel": [world.joint(name).qvel for name in _BALL],
            "target_pos": pose("target_ball"),
        }

    def _lay_out(self, world: World) -> None:
        """One ball in ten starts in the hand, and one in the target. The others fly."""
        random, target, slide = world.random, world.model.body("target_ball"), world.joint("ball_x")
        scatter_joints(world)
        world.joint("finger").qpos[:] = world.joint("thumb").qpos
        at_target = random.uniform([-0.4, 0.1, -np.pi], [0.4, 0.4, np.pi])
        target.pos[_XZ], target.quat = at_target[:2], quat_from_euler(0, at_target[2], 0)
        grasp = world.site("grasp")
        in_hand = np.append(grasp.xpos[_XZ], np.pi - np.arctan2(grasp.xmat[2, 0], grasp.xmat[0, 0]))
        flying, lot = random.uniform([-0.5, 0, 0], [0.5, 0.7, 2 * np.pi]), random.uniform()
        start = np.where(lot < 0.1, in_hand, np.where(lot < 0.2, at_target, flying))
        for name, value in zip(_BALL, start, strict=True):
            world.joint(name).qpos[:] = value
        # As in dm_control, a ball that does not fly keeps its speed from a start that was rejected.
        slide.qvel[:] = np.where(lot < 0.2, slide.qvel, random.uniform(-5, 5))
