"""`pack_chw` as an observation wrapper for vector environments."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np
from gymnasium.spaces import Box
from gymnasium.vector import VectorEnv, VectorWrapper
from gymnasium.vector.utils import batch_space
from numpy.typing import ArrayLike

from phyz_env._gpu.device import Device, resolve_device
from phyz_env._gpu.tensor import Tensor
from phyz_env.compute._image import pack_chw


# Gymnasium's VectorObservationWrapper refuses same-step autoreset, and leaves `final_obs` as it is.
class PackCHW(VectorWrapper):
    """Turns a vector environment's uint8 frames, (H, W) or (H, W, C), into normalised float32 (C, H, W).

    It works in every autoreset mode, and packs `info["final_obs"]` too. The keywords are those of `pack_chw`.
    `device` is by default the environment's own `gpu`, if it has one.
    """

    def __init__(
        self,
        env: VectorEnv[Any, Any, Any],
        *,
        scale: float = 1 / 255,
        mean: ArrayLike = 0.0,
        std: ArrayLike = 1.0,
        channels: int | None = None,
        device: Device | int | str | None = None,
    ) -> None:
        super().__init__(env)
        space = env.single_observation_space
        if not isinstance(space, Box) or space.dtype != np.uint8:
            raise TypeError(f"the observation space of env must be a Box of uint8, got {space}")
        if len(space.shape) not in (2, 3):
            raise ValueError(f"the observations of env must have shape (H, W) or (H, W, C), got {space.shape}")
        if device is None and isinstance(own := getattr(env.unwrapped, "gpu", None), Device):
            device = own
        self._frame_shape = (*space.shape, 1)[:3]
        self._pack = partial(
            pack_chw,
            scale=scale,
            mean=np.array(mean),
            std=np.array(std),
            channels=channels,
            device=resolve_device(device),
        )
        # The bounds go through the same kernel as the frames, so rounding cannot put a frame outside them.
        ends = self._pack(space.low), self._pack(space.high)
        self.single_observation_space = Box(np.minimum(*ends), np.maximum(*ends), dtype=np.float32)
        self.observation_space = batch_space(self.single_observation_space, env.num_envs)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        frames, info = self.env.reset(seed=seed, options=options)
        return self._pack_frames(frames), info

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        frames, rewards, terminated, truncated, info = self.env.step(actions)
        if "final_obs" in info:
            info = {**info, "final_obs": self._pack_final(info["final_obs"])}
        return self._pack_frames(frames), rewards, terminated, truncated, info

    def _pack_frames(self, frames: Any) -> Any:
        # Without its channel axis, a batch of grey frames would pass for one image.
        return self._pack(frames.reshape((frames.shape[0], *self._frame_shape)))

    def _pack_final(self, final: Any) -> Any:
        """Takes Gymnasium's object array, with None for the worlds that go on, or a frame for every world."""
        if isinstance(final, Tensor) or final.dtype != object:
            return self._pack_frames(final)
        ended = [world for world, frame in enumerate(final) if frame is not None]
        packed = np.full(len(final), None, object)
        if ended:
            for world, planes in zip(ended, self._pack_frames(np.stack(list(final[ended]))), strict=True):
                packed[world] = planes
        return packed
