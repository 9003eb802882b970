"""A legged robot tracks a reference motion from a table."""

import os
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import numpy as np

from phyz_env.tasks import Task, World, quat_error, quat_inv, quat_rotate, quat_to_mat
from phyz_env.tasks.velocity import FollowVelocity

__all__ = ["TrackMotion"]

_NOISE = (0.1, 0.2, 0.05, 0.01, 0.5)  # of the five parts of `_senses`


class TrackMotion(Task):
    """The model has a free joint, and then hinges with a position servo each, in the same order.

    `clip` is an array or a .npy file, with a `qpos` for each step. An episode starts at a random row, and is cut short
    at the last. An action is each joint's target, from the clip's next pose and in units of `action_scale`.
    """

    preview_steps: ClassVar[Sequence[int]] = (1, 5)  # The robot sees the rows that lie so far ahead.

    max_episode_steps = 500
    env_keywords: Mapping[str, Any] = {
        "vary": {"body_mass": {"scale": (0.9, 1.1), "inertia": True}, "actuator_kp": {"scale": (0.9, 1.1)}}
    }
    train_settings: ClassVar[Mapping[str, Any]] = {"gamma": 0.97, "steps": 24, "std": 0.3, "final_std": 0.1}

    clip: Any = None
    push_seconds: float = 5.0  # between pushes, on average
    push_speed: float = 0.3
    action_scale: float | tuple[float, ...] = 0.6
    noise_scale: float = 1.0
    most_drop: float = 0.25  # The episode ends if the base is so many metres from the clip's height,
    most_turn: float = 0.8  # or so many radians from its orientation.

    action_space: Any = FollowVelocity.action_space

    def memory(self, model: Any) -> Any:
        return {"start": (), "last_action": model.nu}

    def tables(self, model: Any) -> Any:
        """`rates` is the change in each step, in the axes of `qvel`."""
        if self.clip is None:
            raise ValueError("the keyword clip must give the motion, as an array or a .npy file")
        poses = np.array(np.load(self.clip) if isinstance(self.clip, str | os.PathLike) else self.clip, float)
        if poses.ndim != 2 or len(poses) < 2 or poses.shape[1] != model.nq:
            raise ValueError(f"the clip must have at least 2 rows of {model.nq} numbers, got the shape {poses.shape}")
        quats = poses[:, 3:7]
        if not np.allclose(np.linalg.norm(quats, axis=1), 1, atol=0.01):
            raise ValueError("columns 3 to 6 of the clip must be unit quaternions, as (w, x, y, z)")
        turns = quat_rotate(quat_inv(quats[:-1]), quat_error(quats[1:], quats[:-1]))
        moves = np.hstack([np.diff(poses[:, :3], axis=0), turns, np.diff(poses[:, 7:], axis=0)])
        moves = np.pad(moves, [(1, 1), (0, 0)], "edge")
        return {"poses": poses, "rates": (moves[:-1] + moves[1:]) / 2}

    def reset(self, world: World) -> None:
        world.memory["start"] = world.random.integers(len(world.tables["poses"]) - 1)
        world.qpos[:], world.qvel[:] = self._reference(world)
        world.qpos[7:] += world.random.uniform(-0.03, 0.03, world.model.nu)
        world.qvel[:6] += world.random.uniform(-0.1, 0.1, 6)

    def control(self, world: World) -> Any:
        pushed = world.random.uniform() < world.dt / self.push_seconds
        world.qvel[:2] += pushed * world.random.uniform(-self.push_speed, self.push_speed, 2)
        return self._reference(world, 1)[0][7:] + np.clip(world.action, -1, 1) * self.action_scale

    def reward(self, world: World) -> dict[str, Any]:
        qpos, qvel = self._reference(world)
        return {
            "joints": 1.5 * np.exp(-np.mean((world.qpos[7:] - qpos[7:]) ** 2) / 0.1**2),
            "joint_rates": 0.25 * np.exp(-np.mean((world.qvel[6:] - qvel[6:]) ** 2) / 2.0**2),
            "height": 0.5 * np.exp(-((world.qpos[2] - qpos[2]) ** 2) / 0.05**2),
            "orientation": 0.75 * np.exp(-np.sum(self._turn(world) ** 2) / 0.3**2),
            "speed": 1.0 * np.exp(-np.sum((world.qvel[:3] - qvel[:3]) ** 2) / 0.5**2),
            "spin": 0.25 * np.exp(-np.sum((world.qvel[3:6] - qvel[3:6]) ** 2) / 1.5**2),
            "action_rate": -0.02 * np.sum((world.action - world.memory["last_action"]) ** 2),
        }

    def terminated(self, world: World) -> Any:
        drop = np.abs(world.qpos[2] - self._reference(world)[0][2])
        return (drop > self.most_drop) | (np.linalg.norm(self._turn(world)) > self.most_turn)

    def truncated(self, world: World) -> Any:
        return world.memory["start"] + world.steps >= len(world.tables["poses"]) - 1

    def step_info(self, world: World) -> dict[str, Any]:
        return {"joint_error": np.mean(np.abs(world.qpos[7:] - self._reference(world)[0][7:]))}

    def update(self, world: World) -> None:
        world.memory["last_action"] = world.action

    def observe(self, world: World) -> dict[str, Any]:
        senses, (qpos, qvel), axes = self._senses(world), self._reference(world), quat_to_mat(world.qpos[3:7])
        ahead = [self._reference(world, steps)[0][7:] - qpos[7:] for steps in self.preview_steps]
        known = [self._turn(world) @ axes, qvel[:3] @ axes, qvel[3:6], qpos[7:], ahead, world.memory["last_action"]]
        bounds = np.repeat(_NOISE, [3, 3, 3, world.model.nu, world.model.nu])
        noise = world.random.uniform(-bounds, bounds) * self.noise_scale
        return {"actor": [senses + noise, known], "critic": [senses, known, world.qpos[2] - qpos[2]]}

    def _reference(self, world: World, ahead: int = 0) -> tuple[Any, Any]:
        """The clip's `qpos` and `qvel`. An index past the last row reads that row."""
        row = world.memory["start"] + world.steps + ahead
        return world.tables["poses"][row], world.tables["rates"][row] / world.dt

    def _turn(self, world: World) -> Any:
        return quat_error(self._reference(world)[0][3:7], world.qpos[3:7])

    def _senses(self, world: World) -> Any:
        """What a real robot would estimate: its velocities, which way is up, and its joints, less the clip's angles."""
        axes, errors = quat_to_mat(world.qpos[3:7]), world.qpos[7:] - self._reference(world)[0][7:]
        return np.concatenate([world.qvel[:3] @ axes, world.qvel[3:6], axes[2], errors, world.qvel[6:]])
