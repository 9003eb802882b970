"""Owns an env's buffers and kernels, and tracks whether it is reset, stepping or closed.

`PhyzVectorEnv` and `PhyzEnv` each hold a `Core`, and both step through `start_step` and `finish_step`.
"""

import weakref
from collections.abc import Sequence
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from gymnasium import error, spaces
from gymnasium.vector import AutoresetMode
from numpy.typing import ArrayLike

from phyz_env._env import arguments
from phyz_env._env.attributes.by_name import Attributes
from phyz_env._env.attributes.streams import Streams
from phyz_env._env.attributes.varied_values import VariedValues
from phyz_env._env.checkpoint.match import keywords_of
from phyz_env._env.config import EnvConfig
from phyz_env._env.refresh import Refresher
from phyz_env._env.render_config import check_same_mode, render_modes
from phyz_env._env.results import Download, Info, Mask, ResultReader, StepResult, WaitingWorlds, resident_tensors
from phyz_env._env.rollout import Collector
from phyz_env._env.stepper import Stepper
from phyz_env._gpu import runtime
from phyz_env._gpu.device import resolve_device
from phyz_env._gpu.errors import DeviceLostError
from phyz_env._gpu.submission.readback import Alarm
from phyz_env._gpu.tensor import Tensor
from phyz_env._observations import Observations, single_space
from phyz_env._tasks.base import task_id
from phyz_env._tasks.declarations import replacing_table
from phyz_env._tasks.gymnasium.base import info_dtypes, observation_structure
from phyz_env.compute._moments import START

if TYPE_CHECKING:
    from phyz_env._env.cameras import Cameras


class PendingStep(NamedTuple):
    """A step that was submitted and whose results are not read yet."""

    download: Download
    action_dtype: np.dtype[Any]
    mask: Mask | None = None
    ended: Mask | None = None  # before the step, with autoreset disabled


class Core:
    """The caller holds `lock`. The argument `call` is the public method's name, for errors in the order of calls.

    With `single`, it follows `gymnasium.Env`: an action has no axis of worlds, and a finished world may be stepped.
    """

    def __init__(self, config: EnvConfig, *, single: bool = False) -> None:
        self.config, self.device = config, resolve_device(config.keywords["gpu"])
        self.cameras = cameras = self._make_cameras()
        self.stepper = Stepper(config, self.device)
        self.buffers = buffers = self.stepper.buffers
        self.lock, self.moments = buffers.contents.lock, buffers.contents.moments
        self.refresher = Refresher(self.stepper, self.unfinished_step)
        buffers.contents.follower = weakref.ref(self.refresher)
        self.resident = resident_tensors(buffers)
        low, high = buffers.program.action_bounds
        self.action_space = spaces.Box(low, high, dtype=np.float32)
        self.observation_space = single_space(self.resident.observations, config.dtype)
        if cameras:
            self.resident = cameras.attach(self.stepper, self.resident)
            self.observation_space = cameras.space(self.observation_space)
        self.metadata: dict[str, Any] = {
            "render_modes": render_modes(),
            "render_fps": round(1 / config.dt),
            "autoreset_mode": config.autoreset,
        }

        reader = cameras.reader if cameras else ResultReader
        self.reader = reader(buffers, config.dtype, info_dtypes(config.task), same_step=config.same_step)
        self.alarm = Alarm(buffers.alarms, self.reader.faults)  # for steps whose results stay on the device
        self.streams = Streams(buffers)
        self.varied_values = values = VariedValues(buffers, config.validity, self.stepper.admit)
        self.stepper.admit(dict.fromkeys(buffers.program.assigned_fields, np.zeros(1)))  # It may assign any friction.
        self.attributes = Attributes(buffers, self.streams, values, config.task, self._shared_attributes())
        self.saved_keywords = keywords_of(config)
        self.collector: Collector | None = None
        self.started = self.closed = False
        self.pending: PendingStep | None = None
        self.ended: Mask | None = None  # A host copy of the field "ended", or None if it is out of date.
        self._restores = 0  # How many snapshots had been restored when `ended` was read.
        self._action_shape = buffers.actions.shape[1:] if single else buffers.actions.shape
        self._refuses_ended = config.autoreset == AutoresetMode.DISABLED and not single
        self.stepper.fit_to_watchdog()

    def reset(self, seed: Any, options: dict[str, Any] | None) -> tuple[Observations, Info]:
        self.check_idle("reset")
        seeds, mask = arguments.checked_reset(seed, options, self.config.count, started=self.started)
        if seeds is not None:
            self.streams.seed(seeds, mask)
            self.attributes.extra.clear_persistent(seeds, mask)
        ended, self.ended = self.ended, None
        self.moments.advance(mask)  # In case the reset is interrupted.
        download = self.stepper.reset(mask)
        self.moments.go_to(START, mask)
        self.started = True
        if ended is not None and mask is not None:
            self.ended = ended & ~mask
        return self.reader.reset(download, mask)

    def latest(self) -> tuple[Observations, Info]:
        """The present observations, as a reset would give them."""
        return self.reader.reset(self.stepper.latest(), None)

    def start_step(self, actions: ArrayLike, mask: Mask | None, call: str) -> PendingStep:
        self.check_running(call)
        if mask is not None:
            mask = arguments.checked_mask(mask, self.config.count, "mask")
        actions, dtype = arguments.checked_actions(actions, self._action_shape)
        ended = self._check_none_ended(mask) if self._refuses_ended else None
        self.ended = None
        self.moments.advance(mask)
        return PendingStep(self.stepper.step(actions.reshape(self.buffers.actions.shape), mask), dtype, mask, ended)

    def finish_step(self, step: PendingStep) -> StepResult:
        try:
            result = self.reader.step(step.download, step.action_dtype, step.mask)
        except WaitingWorlds as waiting:
            result = self.reader.step(self.stepper.step_waiting(waiting.mask), step.action_dtype, step.mask)
        if step.ended is not None:
            self.ended = step.ended | result[2] | result[3]
        self.refresher.after_wait()
        return result

    def step_resident(self, actions: Tensor | None) -> None:
        self.check_running("step_resident")
        own = self.buffers.actions
        if actions is not None and actions is not own:
            runtime.check_tensor(self.device, actions, "actions")
            if actions.dtype != np.float32:
                raise TypeError(f"actions must be float32, got {actions.dtype}")
            if actions.shape != own.shape:
                raise ValueError(f"actions must have shape {own.shape}, got {actions.shape}")
        self.make_room()
        self.ended = None
        self.moments.advance()
        self.stepper.step_resident(own if actions is None else actions)
        runtime.watch(self.alarm)

    def make_room(self) -> None:
        """Before steps that cannot be taken again: has the room for contacts grow, if a world has run out of it."""
        if self.reader.ran_out_of_room:
            self.stepper.grow_room()
            self.reader.ran_out_of_room = False

    def unfinished_step(self) -> PendingStep | None:
        """The step that `step_async` started, until its results are read. An interrupted wait can thus be repeated."""
        if self.pending is not None and self.pending.download.spent:
            self.pending = None
        return self.pending

    def rollout_collector(self, first_world: int = 0) -> Collector:
        """The first call makes it. `first_world` is this env's offset in a larger one, for the noise on actions."""
        if self.collector is None:
            config = self.config
            task = None if config.keywords["task"] is None else task_id(config.task)
            bounds = self.action_space if config.options.clip_actions else None
            self.collector = Collector(self.stepper, self.reader, config.same_step, task, bounds, first_world)
        return self.collector

    def render(self, mode: str | None) -> tuple[Any, ...]:
        check_same_mode(mode, self.config.keywords["render_mode"])
        if self.cameras is None or mode is None:
            raise error.UnsupportedMode("this env has no render mode: make it with render_mode='rgb_array'")
        self.check_running("render")
        return self.cameras.render()

    def call(self, name: str, args: Sequence[Any], kwargs: dict[str, Any]) -> tuple[Any, ...]:
        if name not in self.attributes.shared:
            self.check_idle(f"call({name!r})")
        return self.attributes.call(name, args, kwargs)

    def set_attr(self, name: str, values: Any, mask: Mask | None = None) -> None:
        self.check_idle("set_attr")
        with self.refresher.around_change() if self.started and name != "np_random" else nullcontext():
            self.attributes.set(name, values, mask)

    def set_table(self, name: str, values: ArrayLike) -> None:
        self.check_idle("set_table")
        table = replacing_table(self.buffers.tables, name, values)
        with self.refresher.around_change() if self.started else nullcontext():
            self.stepper.set_table(name, table)

    def release(self) -> None:
        if self.closed:
            return
        self.closed, self.pending, self.collector = True, None, None
        try:
            if runtime.is_watched(self.alarm) and runtime.is_usable(self.device):
                with suppress(DeviceLostError):  # No later wait can read the alarm.
                    self.device.synchronize()
        finally:
            self.stepper.release()
            if self.cameras:
                self.cameras.release()

    def check_open(self, call: str) -> None:
        if self.closed:
            raise error.ClosedEnvironmentError(f"{call} was called after close")

    def check_idle(self, call: str) -> None:
        self.check_open(call)
        if self.pending is not None and self.unfinished_step():
            runtime.check_usable(self.device)  # A step on a lost device stays unfinished.
            raise error.AlreadyPendingCallError(f"{call} was called between step_async and step_wait", "step")

    def check_running(self, call: str) -> None:
        self.check_idle(call)
        if not self.started:
            raise error.ResetNeeded(f"{call} was called before reset")

    def _check_none_ended(self, mask: Mask | None) -> Mask:
        """Gives the finished worlds, and raises if one of them is about to step."""
        restores = self.buffers.contents.restores
        if self.ended is None or self._restores != restores:
            self.ended, self._restores = self.buffers.read("ended")[:, 0] != 0, restores
        arguments.check_none_ended(self.ended, mask)
        return self.ended

    def _make_cameras(self) -> "Cameras | None":
        if self.config.rendering is None:
            return None
        from phyz_env._env.cameras import Cameras  # An env that draws nothing does not import the renderer.

        return Cameras(self.config.rendering, self.config, self.device)

    def _shared_attributes(self) -> dict[str, Any]:
        config, model = self.config, self.config.model
        return {name: config.keywords[name] for name in arguments.CAMERA_KEYWORDS} | {
            "action_space": self.action_space,
            "observation_space": self.observation_space,
            "observation_structure": observation_structure(config.task, model.nq, self.buffers.program.blocks),
            "reward_terms": self.buffers.program.reward_terms,
            "metadata": self.metadata,
            "render_mode": config.keywords["render_mode"],
            "dt": config.dt,
            "frame_skip": config.frame_skip,
            "fullpath": str(config.source) if isinstance(config.source, Path) else None,
            "init_qpos": model.qpos0,
            "init_qvel": np.broadcast_to(0.0, model.nv),
            "_max_episode_steps": config.time_limit,
        }
