"""dm_control's own tasks, stepped from given states."""

import functools
import os
from unittest import mock

import mujoco
import numpy as np

from phyz_env._load.messages import mujoco_warnings
from phyz_env._tasks.resolve import find_task
from phyz_env._verify.reference import converge

_MOST_CANDIDATES = 4000


@functools.cache
def suite():
    """Imports dm_control without OpenGL, and without leaving its handler of MuJoCo's warnings in place."""
    with mock.patch.dict(os.environ, MUJOCO_GL="disable"), mujoco_warnings():
        from dm_control import suite
    return suite


class Original:
    """A state is a dict of `qpos`, `qvel`, `act` and the model's fields that a reset changes."""

    def __init__(self, name, seed=0):
        domain, task, _ = name.split("-")
        with mujoco_warnings():
            self.env = suite().load(domain, task, {"random": seed})
        self.physics, self.rng = self.env.physics, np.random.default_rng(seed)
        self.model, self.data = self.physics.model.ptr, self.physics.data.ptr
        self.assigned = list(find_task(name).assigns)
        converge(self.model)
        self.env.reset()

    def actions(self, count):
        bounds = self.env.action_spec()
        return self.rng.uniform(bounds.minimum, bounds.maximum, (count, *bounds.shape)).astype(np.float32)

    def state(self):
        """As float32 holds it."""
        fields = {name: getattr(self.data, name) for name in ("qpos", "qvel", "act")}
        fields |= {name: getattr(self.model, name) for name in self.assigned}
        return {name: values.astype(np.float32).astype(float) for name, values in fields.items()}

    def observe(self, state):
        """As a reset that ended in this state would."""
        with self.physics.reset_context():
            for name, values in state.items():
                getattr(self.model if name in self.assigned else self.data, name)[:] = values
        return self.env.task.get_observation(self.physics)

    def step(self, state, action):
        self.observe(state)
        self.env._step_count = 0
        step = self.env.step(action)
        return {**step.observation, "reward": step.reward, "q": self.data.qpos.copy(), "v": self.data.qvel.copy()}

    def played_states(self, count):
        """From episodes of random actions."""
        states = []
        for k in range(count):
            if k % 20 == 0:
                self.env.reset()
            for action in np.repeat(self.actions(3), 5, axis=0):
                self.env.step(action)
            states.append(self.state())
        return states

    def rewarded_states(self, count):
        """Random actions earn next to nothing in most tasks, so these are picked from starts and from upright poses."""
        states, fastest = [], 0.2 if self.model.opt.density else 20
        for k in range(_MOST_CANDIDATES):
            self.env.reset()
            if k % 2:
                self.data.qpos = self.model.qpos0
                mujoco.mj_integratePos(self.model, self.data.qpos, self.rng.normal(0, 0.03, self.model.nv), 1)
                self.data.qvel[:6] = self.rng.normal(0, fastest * 10 ** -self.rng.uniform(0, 2), min(self.model.nv, 6))
            self.physics.after_reset()
            if self.env.task.get_reward(self.physics) > 0.05:
                states.append(self.state())
            if len(states) == count:
                break
        return states
