"""The simulators of the robot benchmark. Each imports its library when it is built, which counts in its cold start."""

from abc import ABC, abstractmethod
from typing import Any

import mujoco
import numpy as np

from ..report import machine
from ..timing import CORES
from . import episode


class Simulator(ABC):
    """Some worlds of one model, with an episode's actions already on the device."""

    device: str
    details: dict[str, Any]  # saved beside the rate

    @abstractmethod
    def reset(self) -> None:
        """Puts every world at the episode's start. This is not timed."""

    @abstractmethod
    def play(self, steps: int) -> None:
        """Takes the episode's first env steps, and waits for them."""

    @abstractmethod
    def qpos(self) -> Any:
        """The positions of all worlds after `play`."""

    def close(self) -> None:  # noqa: B027 - Most free their memory when they are dropped.
        """Frees the device's memory."""


class Phyz(Simulator):
    """Resident steps of an env without a task. Unlike the peers, it also observes and checks for resets."""

    def __init__(self, model: Any, worlds: int, layout: str) -> None:
        from phyz_env import PhyzVectorEnv
        from phyz_env.compute import default_device

        gpu, keyframe = default_device(), 0 if model.nkey else None
        before = gpu.memory.live
        self._envs = PhyzVectorEnv(model, worlds, frame_skip=episode.FRAME_SKIP, keyframe=keyframe, layout=layout)
        self.device = machine(gpu.info)
        self.details = {"layout": self._envs.layout, "bytes_per_world": round((gpu.memory.live - before) / worlds)}
        self._actions = [gpu.tensor(batch) for batch in episode.actions(model, worlds)]

    def reset(self) -> None:
        self._envs.reset(seed=0)

    def play(self, steps: int) -> None:
        for batch in self._actions[:steps]:
            self._envs.step_resident(batch)
        self._envs.gpu.synchronize()

    def qpos(self) -> Any:
        return self._envs.world_state.download()[0]

    def close(self) -> None:
        self._envs.close()


class Warp(Simulator):
    """MuJoCo Warp, with Newton's method at the model's own iteration limits, and a captured graph for an env step."""

    def __init__(self, model: Any, worlds: int) -> None:
        import mujoco_warp
        import warp

        self._warp, warp.config.log_level = warp, warp.LOG_WARNING
        model.opt.solver = mujoco.mjtSolver.mjSOL_NEWTON
        contacts, rows = episode.largest_counts(model)
        self.details = {"nconmax": int(1.5 * contacts) + 8, "njmax": int(1.5 * rows) + 16}
        self._model = mujoco_warp.put_model(model)
        self._model.opt.warn_overflow = 0  # Otherwise the GPU prints whenever the solver reaches its limit.
        self._data = mujoco_warp.put_data(model, episode.start(model), nworld=worlds, **self.details)
        self._start = {name: warp.clone(getattr(self._data, name)) for name in ("qpos", "qvel", "qacc_warmstart")}
        self._actions = [warp.array(batch) for batch in episode.actions(model, worlds)]
        self.device = warp.get_device().name
        mujoco_warp.step(self._model, self._data)  # Compiles the kernels before the capture.
        with warp.ScopedCapture() as capture:
            for _ in range(episode.FRAME_SKIP):
                mujoco_warp.step(self._model, self._data)
        self._graph = capture.graph

    def reset(self) -> None:
        for name, values in self._start.items():
            self._warp.copy(getattr(self._data, name), values)
        self._warp.synchronize()

    def play(self, steps: int) -> None:
        for batch in self._actions[:steps]:
            self._warp.copy(self._data.ctrl, batch)
            self._warp.capture_launch(self._graph)
        self._warp.synchronize()

    def qpos(self) -> Any:
        return self._data.qpos.numpy()


class MuJoCo(Simulator):
    """`mujoco.rollout`, with a thread for each core."""

    def __init__(self, model: Any, worlds: int) -> None:
        from mujoco import rollout

        self.device, self.details = f"{CORES} CPU cores", {}
        self._rollout, self._model = rollout.rollout, model
        self._threads = [mujoco.MjData(model) for _ in range(CORES)]
        self._start = np.empty(mujoco.mj_stateSize(model, mujoco.mjtState.mjSTATE_FULLPHYSICS))
        mujoco.mj_getState(model, episode.start(model), self._start, mujoco.mjtState.mjSTATE_FULLPHYSICS)
        self._controls = episode.actions(model, worlds).repeat(episode.FRAME_SKIP, axis=0).swapaxes(0, 1)
        self._states: Any = None

    def reset(self) -> None:
        self._states = None

    def play(self, steps: int) -> None:
        controls = self._controls[:, : steps * episode.FRAME_SKIP]
        self._states, _ = self._rollout(self._model, self._threads, self._start, controls)

    def qpos(self) -> Any:
        return self._states[:, -1, 1 : 1 + self._model.nq]  # A state begins with its time.
