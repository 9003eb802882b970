"""Joins the renderer to an env: the frames that `render` gives, and those in the observation."""

from dataclasses import replace
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from phyz_env._env.config import EnvConfig
from phyz_env._env.render_config import STATE, IfPresent, RenderConfig
from phyz_env._env.results import Allocator, Download, Info, Mask, Resident, ResultReader, StepResult
from phyz_env._env.stepper import Stepper
from phyz_env._gpu import runtime
from phyz_env._gpu.commands import Command, join
from phyz_env._gpu.device import Device
from phyz_env._gpu.host import copy_into, fresh_array
from phyz_env._gpu.tensor import Tensor
from phyz_env._observations import Observations, as_space, each, entries, one_by_one
from phyz_env._program.buffers import Status
from phyz_env._program.randomisation.draws import VARIED
from phyz_env._program.randomisation.variation import DRAWN_FIELDS
from phyz_env._render.camera import camera_names, choose_camera
from phyz_env._render.renderer import Frames, Poses, Renderer
from phyz_env._render.visuals import appearance
from phyz_env._render.window import Window

_CHANNELS = {
    None: (),
    "human": ("rgb",),
    "rgb_array": ("rgb",),
    "depth_array": ("depth",),
    "rgbd_tuple": ("rgb", "depth"),
}


class _SomeFrames(tuple[Any, ...]):
    """The result of `render` with None for some worlds. Converting it to an array raises an error that says why."""

    def __array__(self, *_: Any, **__: Any) -> NDArray[Any]:
        raise ValueError(
            f"render() drew {sum(frame is not None for frame in self)} of the {len(self)} worlds, and gave None for "
            "the rest: pass render_worlds=range(num_envs) to draw all, or give RecordVideo record_first_only=True"
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return tuple, (list(self),)


class Cameras:
    """Draws an env's frames. It is built before the step kernel, so that bad keywords are refused without a compile."""

    def __init__(self, config: RenderConfig, env: EnvConfig, device: Device) -> None:
        model, count = env.model, env.count
        shown = appearance(env.source, env.edits, model.compiled)
        compiled = shown.compiled
        self.config, self._env, self._device, self._count = config, env, device, count
        name = config.camera_name
        if isinstance(name, IfPresent):
            name = next((each for each in name if each in camera_names(compiled)), None)
        camera = choose_camera(compiled, config.width, config.height, name, config.camera_id, config.free_camera)
        colours = "rgb" in (*config.observed, *_CHANNELS[config.mode])
        self._renderer = Renderer(
            device,
            shown,
            model,
            camera,
            env.options.variation.masks(model),
            colours=colours,
            shadows=config.shadows,
            antialias=config.antialias,
        )
        if config.observed:
            self._renderer.check_fits(count, "lower num_envs, width or height")
        if config.mode:
            self._renderer.check_fits(len(config.worlds), "lower width or height, or choose fewer render_worlds")
        self._rendered: Frames | None = None
        self._window: Window | None = None
        self._observed: dict[str, Tensor] = {}
        self._finals: dict[str, Tensor] = {}

    def attach(self, stepper: Stepper, resident: Resident) -> Resident:
        """Makes each step and reset draw the observed frames. Gives `resident` with those frames as observations."""
        buffers, masks = stepper.buffers, self._env.options.variation.masks(self._env.model)
        rows = {name: range(field.row, field.row + field.width) for name, field in buffers.program.state.items()}
        varied = {name: (VARIED + name, masks[name]) for name in DRAWN_FIELDS if name in masks}
        self._poses = Poses(buffers.world_state.q, buffers.state, rows, buffers.result("status", np.uint32), varied)
        if not (channels := self.config.observed):
            return resident
        if STATE in self.config.observe and (taken := entries(resident.observations).keys() & set(channels)):
            raise ValueError(f"observe names {taken.pop()!r}, which is already a key of the task's observation")
        self._observed, draw = self._renderer.frames(self._poses, range(self._count), channels)
        self._finals = self._observed
        if self._env.same_step:
            ending = int(Status.TERMINATED | Status.TRUNCATED)
            self._finals, draw_finals = self._renderer.frames(self._poses, range(self._count), channels, ending)
            draw = join(self._device, [draw, draw_finals])
        stepper.follow_with(draw)
        return replace(
            resident,
            observations=self.merged(resident.observations, self._observed),
            final_observations=self.merged(resident.final_observations, self._finals),
        )

    def space(self, state: spaces.Space[Any]) -> spaces.Space[Any]:
        """The observation space of one world, given that of its state."""
        bounds: dict[str, tuple[Any, Any]] = {
            "rgb": (0, 255),
            "depth": (0, np.float32(self._renderer.camera.far)),
            "segmentation": (-1, len(self._env.model.names["geom"])),
        }
        boxes = {name: spaces.Box(*bounds[name], x.shape[1:], x.dtype.type) for name, x in self._observed.items()}
        return as_space(self.merged(each(lambda box: box, state), boxes))

    def merged(self, state: Observations, frames: dict[str, Any]) -> Observations:
        """The observation that `observe` asks for. The entries of a task's Dict keep their own keys."""
        observe = self.config.observe
        if isinstance(observe, str):
            return state if observe == STATE else frames[observe]
        own = state if isinstance(state, dict) else {STATE: state}
        return {key: x for name in observe for key, x in (own.items() if name == STATE else [(name, frames[name])])}

    def observed(self, allocate: Allocator) -> dict[str, NDArray[Any]]:
        return self._download(self._observed, allocate)

    def finals(self, ended: Mask) -> dict[str, NDArray[Any]]:
        """Downloads the final frames of the worlds that ended, with one copy for each run of consecutive worlds."""
        runs = np.flatnonzero(np.diff(ended, prepend=False, append=False)).reshape(-1, 2).tolist()
        finals = {}
        for name, whole in self._finals.items():
            size = whole.nbytes // self._count
            spans = [(first * size, last * size) for first, last in runs]
            # A copy starts at a whole word.
            parts = [runtime.view(whole, a - a % 4, b - a + a % 4, np.uint8, alignment=4) for a, b in spans]
            with runtime.submit_read(self._device, (), parts) as arrays:
                data = np.concatenate([array[a % 4 :] for array, (a, _) in zip(arrays, spans, strict=True)])
            finals[name] = data.view(whole.dtype).reshape(-1, *whole.shape[1:])
        return finals

    def render(self) -> tuple[Any, ...]:
        """An entry for each world, as from Gymnasium's vector envs."""
        mode, worlds = self.config.mode, self.config.worlds
        if self._window is not None and self._window.closed:
            return (None,) * self._count
        if self._rendered is None:
            self._rendered = self._renderer.frames(self._poses, worlds, _CHANNELS[mode])
        drawn = self._download(self._rendered.tensors, fresh_array, self._rendered.draw)
        if mode == "human":
            self._window = self._window or Window(self._env.dt)
            self._window.show(drawn["rgb"])
            return (None,) * self._count
        if "depth" in drawn:
            drawn["depth"] = self._renderer.camera.buffer_depth(drawn["depth"])
        frames: list[Any] = [None] * self._count
        for world, parts in zip(worlds, zip(*drawn.values(), strict=True), strict=True):
            frames[world] = parts if mode == "rgbd_tuple" else parts[0]
        return tuple(frames) if len(worlds) == self._count else _SomeFrames(frames)

    def reader(self, *arguments: Any, **keywords: Any) -> ResultReader:
        """Takes the arguments of `ResultReader`."""
        return _FrameReader(self, *arguments, **keywords)

    def release(self) -> None:
        self._renderer.release()
        if self._window is not None:
            self._window.close()

    def _download(self, tensors: dict[str, Tensor], allocate: Allocator, *work: Command) -> dict[str, NDArray[Any]]:
        if not tensors:
            return {}
        readback = runtime.submit_read(self._device, work, list(tensors.values()))
        frames = {name: allocate(tensor.shape, tensor.dtype) for name, tensor in tensors.items()}
        with readback as arrays:
            for frame, array in zip(frames.values(), arrays, strict=True):
                copy_into(frame, array)
        return frames


class _FrameReader(ResultReader):
    """Adds the frames to each result, and shows it in the window if there is one.

    Frames are read first, so that a wait for them which is interrupted can be repeated.
    """

    def __init__(self, cameras: Cameras, *arguments: Any, **keywords: Any) -> None:
        super().__init__(*arguments, **keywords)
        self._cameras = cameras

    def reset(self, download: Download, mask: Mask | None) -> tuple[Observations, Info]:
        frames = self._frames()
        state, info = super().reset(download, mask)
        return self._cameras.merged(state, frames), info

    def step(self, download: Download, action_dtype: np.dtype[Any], chosen: Mask | None = None) -> StepResult:
        frames = self._frames()
        state, rewards, terminated, truncated, info = super().step(download, action_dtype, chosen)
        if frames and "final_obs" in info:
            ended, finals = info["_final_obs"], info["final_obs"]
            for world, last in zip(np.flatnonzero(ended), one_by_one(self._cameras.finals(ended)), strict=True):
                finals[world] = self._cameras.merged(finals[world], last)
        return self._cameras.merged(state, frames), rewards, terminated, truncated, info

    def _frames(self) -> dict[str, NDArray[Any]]:
        if self._cameras.config.mode == "human":
            self._cameras.render()
        return self._cameras.observed(self.allocate)
