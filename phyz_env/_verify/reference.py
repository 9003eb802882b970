"""One world in MuJoCo itself: Gymnasium's env for a task, or a bare model."""

from typing import Any

import gymnasium
import mujoco
import numpy as np
from gymnasium.envs.registration import load_env_creator
from numpy.typing import NDArray

from phyz_env._load.edits import ModelEdits
from phyz_env._load.load import NO_EDITS, Source, compile_model

Array = NDArray[np.float64]
Step = tuple[Array, float, bool, dict[str, Any]]  # observation, reward, terminated, info


def converge(model: Any) -> None:
    """A model's solver, iterations and tolerances are hints about cost. What it means is where they converge."""
    model.opt.solver = mujoco.mjtSolver.mjSOL_NEWTON
    model.opt.iterations, model.opt.ls_iterations = 200, 100
    model.opt.tolerance, model.opt.noslip_tolerance = 1e-12, 0.0
    model.opt.disableflags &= ~int(mujoco.mjtDisableBit.mjDSBL_NATIVECCD)
    model.opt.ccd_tolerance, model.opt.ccd_iterations = 1e-12, 500


class BareReference:
    def __init__(
        self, source: Source, frame_skip: int, fittings: ModelEdits = NO_EDITS, *, joint_actuation: bool = False
    ) -> None:
        self.model = compile_model(source, fittings)
        self.data = mujoco.MjData(self.model)
        self._frame_skip, self.joint_actuation = frame_skip, joint_actuation
        self.dt = self.model.opt.timestep * frame_skip
        self._own_search = self.model.opt.ccd_tolerance, self.model.opt.ccd_iterations
        converge(self.model)
        if joint_actuation:  # A servo would pull towards zero.
            self.model.opt.disableflags |= int(mujoco.mjtDisableBit.mjDSBL_ACTUATION)

    def restore_search(self) -> None:
        """Goes back to the model's own `ccd_tolerance` and `ccd_iterations`."""
        self.model.opt.ccd_tolerance, self.model.opt.ccd_iterations = self._own_search

    def reset(self, seed: int) -> None:
        """Starts from `qpos0` and from each keyframe in turn."""
        mujoco.mj_resetDataKeyframe(self.model, self.data, seed % (self.model.nkey + 1) - 1)

    def set_state(self, q: Array, v: Array, act: Array | float = 0.0) -> None:
        mujoco.mj_resetData(self.model, self.data)
        self.data.act[:] = act
        self.data.qpos, self.data.qvel = q, v
        mujoco.mj_forward(self.model, self.data)

    def step(self, action: NDArray[Any]) -> Step:
        (self.data.qfrc_applied if self.joint_actuation else self.data.ctrl)[:] = action
        mujoco.mj_step(self.model, self.data, self._frame_skip)
        return np.concatenate([self.data.qpos, self.data.qvel]), 0.0, False, {}


class TaskReference:
    joint_actuation = False

    def __init__(self, task: str, keywords: dict[str, Any]) -> None:
        """Among `keywords`, `xml_file` is an `MjModel`. Gymnasium's env would take only a plain file."""
        model, spec = keywords["xml_file"], gymnasium.spec(task)
        original: Any = load_env_creator(str(spec.entry_point))
        members = {"_initialize_simulation": lambda _: (model, mujoco.MjData(model))}
        others = {name: value for name, value in keywords.items() if name != "xml_file"}
        self._env = type(original.__name__, (original,), members)(**spec.kwargs | others)
        self.model, self.data, self.dt = self._env.model, self._env.data, self._env.dt
        converge(self.model)

    def reset(self, seed: int) -> None:
        self._env.reset(seed=seed)

    def set_state(self, q: Array, v: Array, act: Array | float = 0.0) -> None:
        mujoco.mj_resetData(self.model, self.data)
        self.data.act[:] = act
        self._env.set_state(q, v)

    def step(self, action: NDArray[Any]) -> Step:
        observation, reward, terminated, _, info = self._env.step(action)
        return observation, float(reward), bool(terminated), {name: np.copy(x) for name, x in info.items()}


Reference = BareReference | TaskReference
