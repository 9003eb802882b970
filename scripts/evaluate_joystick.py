"""How well a policy follows the joystick, here and in MuJoCo: python scripts/evaluate_joystick.py FILE_OR_NAME"""

import argparse
import json
from collections.abc import Callable
from contextlib import closing
from functools import partial
from typing import Any

import gymnasium
import mujoco
import numpy as np
from gymnasium.spaces import Box, Dict
from gymnasium.vector import SyncVectorEnv

import phyz_env
from phyz_env.tasks.joystick import QuadrupedJoystick

AXES = ("forwards", "sideways", "turn")


class Frame:
    """What the task reads of a body or a geom, from MuJoCo."""

    def __init__(self, model: Any, data: Any, kind: str, name: str) -> None:
        own, self._contacts, motion = getattr(data, kind)(name), data.contact.geom, np.zeros(6)
        self.geoms = [own.id] if kind == "geom" else np.flatnonzero(model.geom_bodyid == own.id)
        code = mujoco.mjtObj.mjOBJ_GEOM if kind == "geom" else mujoco.mjtObj.mjOBJ_XBODY
        mujoco.mj_objectVelocity(model, data, code, own.id, motion, 0)
        self.xmat, self.angvel, self.linvel = own.xmat.reshape(3, 3), motion[:3], motion[3:]

    def touches(self, other: "Frame | None" = None) -> Any:
        return np.bool_(
            any(
                a in self.geoms and (other is None or b in other.geoms)
                for a, b in [*self._contacts, *self._contacts[:, ::-1]]
            )
        )


class MuJoCoJoystick(gymnasium.Env[Any, Any]):
    """Runs the task's methods on plain numbers, with MuJoCo as the physics. This object is their `world`."""

    action_space = Box(-1, 1, (12,))
    observation_space = Dict(actor=Box(-np.inf, np.inf, (48,)), critic=Box(-np.inf, np.inf, (57,)))

    def __init__(self, path: str, **keywords: Any) -> None:
        self.task: Any = QuadrupedJoystick(**keywords)
        self.model = mujoco.MjModel.from_xml_path(path)
        self.data = data = mujoco.MjData(self.model)
        self.qpos, self.qvel, self.qfrc_actuator = data.qpos, data.qvel, data.qfrc_actuator
        self.body, self.geom = (partial(Frame, self.model, data, kind) for kind in ("body", "geom"))
        self.dt = self.model.opt.timestep * self.task.frame_skip

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        mujoco.mj_resetDataKeyframe(self.model, self.data, self.model.key(self.task.keyframe).id)
        self.random, self.action = self.np_random, np.zeros(12)
        self.memory = {name: np.zeros(shape) for name, shape in self.task.memory.items()}
        self.task.reset(self)
        mujoco.mj_forward(self.model, self.data)
        return self._observation(), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        self.action = np.array(action, float)
        self.data.ctrl = self.task.control(self)
        mujoco.mj_step(self.model, self.data, self.task.frame_skip)
        terms, terminated, info = self.task.reward(self), self.task.terminated(self), self.task.step_info(self)
        self.task.update(self)
        return self._observation(), sum(terms.values()), bool(terminated), False, info | terms

    def _observation(self) -> dict[str, Any]:
        entries = self.task.observe(self).items()
        return {key: np.hstack([np.hstack(part) for part in parts], dtype=np.float32) for key, parts in entries}


def play(envs: Any, policy: Callable[[Any], Any], steps: int, seed: int) -> dict[str, float]:
    """Plays one episode of at most `steps` steps in each world, and gives the tracking errors and the return."""
    (observations, _), running = envs.reset(seed=seed), np.ones(envs.num_envs, bool)
    errors, rewards = [], []
    for _ in range(steps):
        observations, reward, terminated, _, info = envs.step(policy(observations))
        errors.append((info["velocity"] - info["command"])[running])
        rewards.append(reward * running)
        if not (running := running & ~terminated).any():
            break
    means = dict(zip(AXES, np.abs(np.concatenate(errors)).mean(axis=0).tolist(), strict=True))
    return means | {"fell": float(1 - running.mean()), "return": float(np.sum(rewards) / envs.num_envs)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("policy", metavar="FILE_OR_NAME", help=f"an .npz policy for {QuadrupedJoystick.id}")
    parser.add_argument("--episodes", type=int, default=16, help="in each simulator (default: %(default)s)")
    parser.add_argument("--steps", type=int, default=1000, help="of each episode (default: %(default)s)")
    parser.add_argument("--seed", type=int, default=0, help="of the first episode (default: %(default)s)")
    parser.add_argument("--json", action="store_true", help="print the report as one JSON object")
    args = parser.parse_args()
    if min(args.episodes, args.steps) < 1 or args.seed < 0:
        parser.error("--episodes and --steps must be at least 1, and --seed at least 0")
    try:
        policy = phyz_env.Policy.load(args.policy)
        if policy.task != QuadrupedJoystick.id:
            raise ValueError(f"{args.policy} is for {policy.task}, not {QuadrupedJoystick.id}")
    except (OSError, ValueError) as error:
        parser.error(str(error))

    with closing(
        phyz_env.make_vec(QuadrupedJoystick.id, args.episodes, clip_actions=True, max_episode_steps=-1)
    ) as ours:
        theirs = SyncVectorEnv([partial(MuJoCoJoystick, ours.get_attr("fullpath")[0])] * args.episodes)
        report = {
            "standing still": play(ours, lambda _: np.zeros((args.episodes, 12)), args.steps, args.seed),
            "policy": play(ours, policy, args.steps, args.seed),
            "policy in MuJoCo": play(theirs, policy, args.steps, args.seed),
        }
    if args.json:
        print(json.dumps(report))
        return
    print(f"{args.episodes} episodes, with pushes and noise: mean absolute error from the command")
    print(f"{'':16} forwards m/s  sideways m/s  turn rad/s   fell   return")
    for name, row in report.items():
        print("{:16} {:12.3f} {:13.3f} {:11.3f} {:6.0%} {:8.0f}".format(name, *row.values()))


if __name__ == "__main__":
    main()
