"""An arm with a gripper picks an object up, and holds it at a target."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import numpy as np
from gymnasium.spaces import Box

from phyz_env.tasks import Task, World, quat_from_euler, quat_mul

__all__ = ["LiftObject"]


class LiftObject(Task):
    """The actuators are position servos: one on each of the arm's joints, and last the gripper's.

    An action moves the arm's targets at up to `joint_speed`. Its last entry spans the gripper's range.
    """

    object_body: ClassVar[str] = ""  # It has a free joint.
    grip_site: ClassVar[str] = ""  # between the fingertips
    finger_bodies: ClassVar[Sequence[str]] = ()
    hand_bodies: ClassVar[Sequence[str]] = ()  # Like the fingers, they cost reward if they touch the ground.
    marker_body: ClassVar[str] = ""  # a mocap body that shows the target, if there is one

    max_episode_steps = 150
    memory: Mapping[str, int] = {"target": 3}
    train_settings: ClassVar[Mapping[str, Any]] = {"gamma": 0.97, "steps": 16, "std": 0.6, "final_std": 0.25}

    object_low: tuple[float, ...] = (0.4, -0.2)
    object_high: tuple[float, ...] = (0.7, 0.2)
    target_low: tuple[float, ...] = (0.4, -0.2, 0.2)
    target_high: tuple[float, ...] = (0.7, 0.2, 0.4)
    grip_distance: float = 0.03  # This near to the grip, the object earns reward for nearing the target.
    success_distance: float = 0.05
    joint_speed: float = 2.0
    most_lead: float = 0.1  # of a target over its joint, so that a blocked arm does not wind up

    def action_space(self, model: Any) -> Any:
        if not (self.object_body and self.grip_site and self.finger_bodies):
            raise ValueError("a subclass must give object_body, grip_site and finger_bodies")
        if not ((model.actuator_biasprm[:, 1] < 0).all() and model.nu > 1 and model.actuator_ctrllimited.all()):
            raise ValueError("the arm's actuators, and last the gripper's, must be position servos with a ctrlrange")
        if model.body(self.object_body).dofnum[0] != 6:
            raise ValueError(f"the object {self.object_body!r} must have a free joint")
        return Box(-1, 1, (model.nu,))

    def reset(self, world: World) -> None:
        world.qpos[self._arm(world)] += world.random.uniform(-0.05, 0.05, world.model.nu - 1)
        world.ctrl[:-1] = world.qpos[self._arm(world)]
        pose = world.joint(int(world.model.body(self.object_body).jntadr[0])).qpos
        pose[:2] = world.random.uniform(self.object_low, self.object_high)
        pose[2] += 0.001  # If it just touched the ground, rounding would decide whether it has a contact.
        pose[3:] = quat_mul(quat_from_euler(0, 0, world.random.uniform(-np.pi, np.pi)), pose[3:])
        world.memory["target"] = world.random.uniform(self.target_low, self.target_high)
        if self.marker_body:
            world.body(self.marker_body).mocap_pos[:] = world.memory["target"]

    def control(self, world: World) -> Any:
        action, (low, high) = np.clip(world.action, -1, 1), world.model.actuator_ctrlrange.T
        angles = world.qpos[self._arm(world)]
        arm = world.ctrl[:-1] + self.joint_speed * world.dt * action[:-1]
        arm = np.clip(arm, angles - self.most_lead, angles + self.most_lead)
        return np.clip(np.append(arm, low[-1] + (high[-1] - low[-1]) * (action[-1] + 1) / 2), low, high)

    def reward(self, world: World) -> dict[str, Any]:
        gap, miss = np.linalg.norm(self._gap(world)), np.linalg.norm(self._miss(world))
        in_hand = np.exp(-((gap / self.grip_distance) ** 4))
        scraping = [world.body(name).touches(world.body(0)) for name in (*self.finger_bodies, *self.hand_bodies)]
        return {
            "reach": 1 - (np.tanh(4 * gap) + np.tanh(20 * gap)) / 2,
            "grasp": 0.25 * np.all(self._touching(world)),
            "carry": 6 * in_hand * (1 - np.tanh(3 * miss)),
            "arrive": 2 * in_hand * (1 - np.tanh(miss / self.success_distance)),
            "scrape": -0.5 * np.any(np.stack(scraping)),
            "effort": -0.02 * np.sum(world.action[:-1] ** 2),
        }

    def step_info(self, world: World) -> dict[str, Any]:
        miss = np.linalg.norm(self._miss(world))
        return {"distance": miss, "success": miss < self.success_distance}

    def observe(self, world: World) -> list[Any]:
        grip, thing, arm = world.site(self.grip_site), world.body(self.object_body), self._arm(world)
        first = world.model.body(self.object_body).jntadr[0]
        joints = [world.joint(k) for k in range(world.model.njnt) if k != first]
        robot = [[joint.qpos, joint.qvel] for joint in joints], world.ctrl[:-1] - world.qpos[arm], grip.xpos, grip.xmat
        gap = self._gap(world)
        # Saturated copies keep the last centimetres visible once the observation is normalised.
        errors = gap, np.tanh(20 * gap @ grip.xmat), self._miss(world), np.tanh(10 * self._miss(world))
        return [*robot, *errors, grip.xmat.T @ thing.xmat, thing.linvel, self._touching(world)]

    def _arm(self, world: World) -> Any:
        """The places of the arm's joints in `qpos`."""
        return world.model.jnt_qposadr[world.model.actuator_trnid[:-1, 0]]

    def _gap(self, world: World) -> Any:
        return world.body(self.object_body).xpos - world.site(self.grip_site).xpos

    def _miss(self, world: World) -> Any:
        return world.memory["target"] - world.body(self.object_body).xpos

    def _touching(self, world: World) -> Any:
        return np.stack([world.body(name).touches(world.body(self.object_body)) for name in self.finger_bodies])
