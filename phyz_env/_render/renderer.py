"""Keeps a model's scene on the device, and records the commands that draw frames of it."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from phyz_env._assets import shader
from phyz_env._gpu import runtime
from phyz_env._gpu.commands import Command, join, join_apart
from phyz_env._gpu.device import Device
from phyz_env._gpu.errors import LimitError
from phyz_env._gpu.tensor import Tensor
from phyz_env._physics.model import Model
from phyz_env._physics.smooth.tree import Skeleton
from phyz_env._render.camera import Camera
from phyz_env._render.placing import Varied, placing_source, scene_entries
from phyz_env._render.scene import Scene
from phyz_env._render.visuals import Appearance

# In the order of their bindings and bits in cast.wgsl.
CHANNELS: dict[str, tuple[tuple[int, ...], type]] = {
    "rgb": ((3,), np.uint8),
    "depth": ((), np.float32),
    "segmentation": ((), np.int32),
}

_TILE = 8
_SMOOTH_SAMPLES = 5
_RAYS_PER_SUBMISSION = 1 << 24  # Within a slow GPU's watchdog limit, and enough to occupy a fast GPU.


class Poses(NamedTuple):
    """The tensors that the worlds' poses are read from."""

    q: Tensor
    fields: Tensor  # a row for each word, and a column for each world
    rows: Mapping[str, Sequence[int]]
    status: Tensor
    varied: Varied


class Frames(NamedTuple):
    """`draw` fills the tensors, which have a frame for each chosen world."""

    tensors: dict[str, Tensor]
    draw: Command


class Renderer:
    def __init__(
        self,
        device: Device,
        appearance: Appearance,
        model: Model,
        camera: Camera,
        varied: Mapping[str, NDArray[np.bool_]],
        *,
        colours: bool,
        shadows: bool,
        antialias: bool,
    ) -> None:
        """Prepares the tables on the host. The device is first used by `frames`."""
        self.camera, self._device = camera, device
        self._shadows, self._samples = shadows and colours, _SMOOTH_SAMPLES if antialias else 1
        self._skeleton = Skeleton(model)
        self._scene = scene = Scene(appearance, self._skeleton, varied, colours=colours)
        self._room = min(runtime.largest_binding(device), 1 << 32)
        for name, table in (("meshes and height fields", scene.geometry), ("textures", scene.texels)):
            if table.nbytes > self._room:
                raise LimitError(f"the model's {name} take {table.nbytes} bytes to draw, but {self._limit()}")
        self._tables: list[Tensor] = []
        self._owned = runtime.Allocations(device)

    def check_fits(self, count: int, remedy: str) -> None:
        width, height = self.camera.width, self.camera.height
        most = self._room // max(4 * width * height, 16 * scene_entries(self._scene))
        if count > most:
            raise LimitError(
                f"{count} frames of {width}x{height} are too many, as {self._limit()}: {most} fit; {remedy}"
            )

    def frames(self, poses: Poses, worlds: Sequence[int], channels: Sequence[str], ending: int = 0) -> Frames:
        """With `ending`, draws the final pose of each world whose status has one of those bits, and leaves the rest."""
        device, scene, count = self._device, self._scene, len(worlds)
        if not self._tables:
            self._tables = [
                self._owned.upload(table) for table in (scene.shapes.view(np.uint32), scene.geometry, scene.texels)
            ]
        size = (count, self.camera.height, self.camera.width)
        scenes = self._owned.zeros((count, scene_entries(scene), 4), np.float32)
        tensors = {name: self._owned.zeros((*size, *CHANNELS[name][0]), CHANNELS[name][1]) for name in channels}
        outputs = [
            tensors[name]
            if name in channels and name != "rgb"
            else self._owned.zeros(size if name in channels else 1, dtype)
            for name, dtype in zip(CHANNELS, (np.uint32, np.float32, np.int32), strict=True)
        ]

        source = placing_source(self._skeleton, scene, self.camera, poses.rows, poses.varied)
        words = [
            count,
            poses.fields.shape[1],
            scenes.shape[1],
            len(scene.light_mounts),
            len(scene.shapes),
            ending,
            0,
            0,
        ]
        inputs = [
            self._owned.upload(np.array(words, np.uint32)),
            self._tables[0],
            self._owned.upload(np.array(worlds, np.uint32)),
        ]
        place = runtime.kernel(device, source, label="place", trusted=True)
        commands: list[Command] = [place.bind(*inputs, poses.q, poses.fields, poses.status, scenes, n=count, fold=True)]

        source = "\n".join(shader(f"render/{name}") for name in ("scene", "shapes", "texture", "cast"))
        constants = {
            "TRIANGLES": len(scene.geometry) > 1,
            "SHADOWS": self._shadows,
            "OWN_SHAPES": bool(scene.own_shapes),
        }
        cast = runtime.kernel(device, source, constants=constants, label="cast", trusted=True)
        tiles = count * -(-size[1] // _TILE) * -(-size[2] // _TILE)
        rays = _RAYS_PER_SUBMISSION // runtime.watchdog_haste(device)
        most = rays // (_TILE**2 * self._samples) if runtime.has_watchdog(device) else tiles
        for first in range(0, tiles, most):
            settings = self._owned.upload(self._cast_settings(count, channels, first))
            some = cast.bind(settings, *self._tables, scenes, *outputs, workgroups=min(most, tiles - first), fold=True)
            commands.append(some if tiles <= most else join_apart(device, [some]))
        if "rgb" in channels:
            pack = runtime.kernel(device, shader("render/pack"), label="pack", trusted=True)
            commands.append(pack.bind(outputs[0], tensors["rgb"], fold=True))
        return Frames(tensors, join(device, commands))

    def release(self) -> None:
        self._owned.release()

    def _limit(self) -> str:
        return f"{self._device.info.name} can bind {self._room} bytes (max-storage-buffer-binding-size)"

    def _cast_settings(self, count: int, channels: Sequence[str], first_tile: int) -> NDArray[np.uint32]:
        camera, scene = self.camera, self._scene
        left, right, bottom, top = camera.window
        view = np.array([left, top, (right - left) / camera.width, (bottom - top) / camera.height], np.float32)
        depths = np.array([camera.near, camera.far, camera.perspective], np.float32)
        counts = [count, scene_entries(scene), len(scene.light_mounts), len(scene.shapes), scene.sky]
        counts.append(self._samples if "rgb" in channels else 1)
        counts.append(sum(1 << bit for bit, name in enumerate(CHANNELS) if name in channels))
        counts += [first_tile, 0, 0, 0]  # The lights are aligned to four words.
        parts = (
            view,
            np.array([camera.width, camera.height], np.uint32),
            depths,
            np.array(counts, np.uint32),
            scene.lights,
        )
        return np.concatenate([part.view(np.uint32) for part in parts])
