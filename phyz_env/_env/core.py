"""The parts of an env, and how far it has got. The vector env and the single env are two faces of this."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from gymnasium import error, spaces
from gymnasium.vector import AutoresetMode
from numpy.typing import ArrayLike

from phyz_env._env import arguments, identity, launch, watchdog
from phyz_env._env.attributes import Attributes
from phyz_env._env.download import Download
from phyz_env._env.reader import Info, Mask, Reader, StepResult
from phyz_env._env.rendering import render_modes
from phyz_env._env.resident import resident_tensors
from phyz_env._env.rollout import Collector
from phyz_env._env.settings import Settings
from phyz_env._env.streams import Streams
from phyz_env._env.varied_values import VariedValues
from phyz_env._env.worlds import Worlds
from phyz_env._gpu import runtime
from phyz_env._gpu.commands import Copy
from phyz_env._gpu.device import Device
from phyz_env._gpu.tensor import Tensor
from phyz_env._observations import Observations, single_space
from phyz_env._tasks.base import task_id
from phyz_env._tasks.gymnasium.base import info_dtypes, observation_structure

if TYPE_CHECKING:
    from phyz_env._env.cameras import Cameras

Begun = tuple[Download, np.dtype[Any]]  # a step's results on their way, and the dtype of its actions


class Core:
    """It takes no lock, and checks the order of calls only where a method has the argument `call`."""

    def __init__(self, settings: Settings, device: Device) -> None:
        self.settings, same_step = settings, settings.same_step
        self.cameras = cameras = _cameras(settings, device)
        self.worlds = worlds = _worlds(settings, device)
        self.resident = resident_tensors(worlds)
        low, high = worlds.program.action_bounds
        self.action_space = spaces.Box(low, high, dtype=np.float32)
        self.observation_space = single_space(self.resident.observations, settings.dtype)
        if cameras:
            varied = settings.options.variation.masks(settings.model)
            self.resident = cameras.attach(worlds, self.resident, settings.dt, varied, same_step=same_step)
            self.observation_space = cameras.space(self.observation_space)
        self.metadata: dict[str, Any] = {
            "render_modes": render_modes(),
            "render_fps": round(1 / settings.dt),
            "autoreset_mode": settings.autoreset,
        }

        reader = cameras.reader if cameras else Reader
        self.reader = reader(worlds, settings.dtype, info_dtypes(settings.task), same_step=same_step)
        self.streams = Streams(worlds)
        values = VariedValues(worlds, settings.validity)
        self.attributes = Attributes(worlds, self.streams, values, settings.task, self._shared_attributes())
        self.saved_keywords = identity.keywords_of(settings)
        self.collector: Collector | None = None
        self.started = self.closed = False
        self.pending: Begun | None = None
        self.ended: Mask | None = None  # The host's copy, if known, as of `_restores` restores.
        self._restores = 0
        self._manual = settings.autoreset == AutoresetMode.DISABLED
        worlds.pace()

    def reset(self, seed: Any, options: dict[str, Any] | None) -> tuple[Observations, Info]:
        seeds, mask = arguments.checked_reset(seed, options, self.settings.count, started=self.started)
        if seeds is not None:
            self.streams.seed(seeds, mask)
        ended, self.ended = self.ended, None
        download = self.worlds.reset(mask)
        self.started = True
        if ended is not None and mask is not None:
            self.ended = ended & ~mask
        return self.reader.reset(download, mask)

    def latest(self) -> tuple[Observations, Info]:
        """The present observations, as a reset would give them."""
        return self.reader.reset(self.worlds.latest(), None)

    def begin(self, actions: ArrayLike, call: str) -> Begun:
        self.check_running(call)
        ctrl = self.resident.actions
        values, dtype = arguments.checked_actions(actions, ctrl.shape)
        if self._manual:
            self._check_none_ended()
        ctrl.write(values)
        self.ended = None
        return self.worlds.run_step(), dtype

    def finish(self, download: Download, action_dtype: np.dtype[Any]) -> StepResult:
        result = self.reader.step(download, action_dtype)
        if self._manual:
            self.ended = result[2] | result[3]
        return result

    def step_some(self, actions: ArrayLike, mask: Mask, call: str) -> StepResult:
        self.check_running(call)
        mask = arguments.checked_mask(mask, self.settings.count, "mask")
        values, dtype = arguments.checked_actions(actions, self.resident.actions.shape)
        ended = self._check_none_ended(mask) if self._manual else None
        self.worlds.state.upload(ctrl=values[mask], worlds=mask)
        self.ended = None
        result = self.reader.step(self.worlds.run_step(mask), dtype, mask)
        if ended is not None:
            self.ended = ended | result[2] | result[3]
        return result

    def step_resident(self, actions: Tensor | None, call: str) -> None:
        self.check_running(call)
        device, commands, ctrl = self.worlds.device, [self.worlds.step], self.resident.actions
        if actions is not None and actions is not ctrl:
            runtime.check_tensor(device, actions, "actions")
            if actions.dtype != np.float32:
                raise TypeError(f"actions must be float32, got {actions.dtype}")
            if actions.shape != ctrl.shape:
                raise ValueError(f"actions must have shape {ctrl.shape}, got {actions.shape}")
            commands.insert(0, Copy(actions, ctrl))
        self.ended = None
        runtime.submit(device, commands)

    def collecting(self, first_world: int = 0) -> Collector:
        """The collector of rollouts, which the first call makes."""
        if self.collector is None:
            settings = self.settings
            task = None if settings.keywords["task"] is None else task_id(settings.task)
            bounds = self.action_space if settings.options.clip_actions else None
            self.collector = Collector(self.worlds, self.reader, settings.same_step, task, bounds, first_world)
        return self.collector

    def unfinished_step(self) -> Begun | None:
        """That of `step_async`, until its results are read. So a wait that was interrupted can be repeated."""
        if self.pending is not None and self.pending[0].spent:
            self.pending = None
        return self.pending

    def release(self) -> None:
        self.closed, self.pending, self.collector = True, None, None
        self.worlds.release()
        if self.cameras:
            self.cameras.release()

    def check_open(self, call: str) -> None:
        if self.closed:
            raise error.ClosedEnvironmentError(f"{call} was called after close")

    def check_idle(self, call: str) -> None:
        self.check_open(call)
        if self.pending is not None and self.unfinished_step():
            raise error.AlreadyPendingCallError(f"{call} was called between step_async and step_wait", "step")

    def check_running(self, call: str) -> None:
        self.check_idle(call)
        if not self.started:
            raise error.ResetNeeded(f"{call} was called before reset")

    def _check_none_ended(self, mask: Mask | None = None) -> Mask:
        """Gives the finished worlds, which must all lie outside `mask`."""
        if self.ended is None or self._restores != self.worlds.state._restores:
            self.ended, self._restores = self.worlds.read("ended")[:, 0] != 0, self.worlds.state._restores
        arguments.check_none_ended(self.ended, mask)
        return self.ended

    def _shared_attributes(self) -> dict[str, Any]:
        settings, model = self.settings, self.settings.model
        return {name: settings.keywords[name] for name in arguments.CAMERA_KEYWORDS} | {
            "action_space": self.action_space,
            "observation_space": self.observation_space,
            "observation_structure": observation_structure(settings.task, model.nq, self.worlds.program.blocks),
            "metadata": self.metadata,
            "render_mode": settings.keywords["render_mode"],
            "dt": settings.dt,
            "frame_skip": settings.frame_skip,
            "fullpath": str(settings.source) if isinstance(settings.source, Path) else None,
            "init_qpos": model.qpos0,
            "init_qvel": np.broadcast_to(0.0, model.nv),
            "_max_episode_steps": settings.time_limit,
        }


def _cameras(settings: Settings, device: Device) -> "Cameras | None":
    if settings.rendering is None:
        return None
    from phyz_env._env.cameras import Cameras  # An env that draws nothing does not import the renderer.

    return Cameras(settings.rendering, device, settings.source, settings.fittings, settings.model, settings.count)


def _worlds(settings: Settings, device: Device) -> Worlds:
    capped = watchdog.needs_split_kernel(device, settings.model, settings.frame_skip)
    lockstep = launch.lockstep(settings.keywords["layout"], device, settings.count)
    return Worlds(
        device,
        settings.model,
        settings.task,
        replace(settings.options, split_step=capped, lockstep=lockstep),
        label=settings.source.name,
        count=settings.count,
        frame_skip=settings.frame_skip,
        autoreset=settings.autoreset,
        time_limit=settings.time_limit,
    )
