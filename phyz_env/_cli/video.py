"""Writes the frames of `rollout --video` to a file, through imageio."""

import signal
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from phyz_env._env.render_config import IfPresent
from phyz_env._env.vector import PhyzVectorEnv
from phyz_env._files import checked_path, replacing, writing
from phyz_env._render.grid import grid_shape, tiled
from phyz_env._tasks.resolve import over_env_keywords

_MODULES = {".mp4": ("imageio", "imageio_ffmpeg"), ".gif": ("imageio",)}
_FRAME_RATE = 30
_LARGEST_TILE, _SMALLEST_TILE, _GRID_WIDTH = 480, 32, 1280
_LONGEST_SIDE = 8192
_MOST_GIF_PIXELS = 1 << 28  # A GIF is put together in memory.
_CUT_SHORT = "ffmpeg stopped before the video was whole, as it does on a full disk"


def video_keywords(keywords: dict[str, Any], worlds: int) -> dict[str, Any]:
    """The env's keywords, with defaults that suit a video."""
    for name in ("render_mode", "render_worlds"):
        if name in keywords:
            raise ValueError(f"--set cannot set {name} together with --video")
    side = max(_SMALLEST_TILE, min(_LARGEST_TILE, _GRID_WIDTH // grid_shape(worlds)[1] // 8 * 8))
    defaults: dict[str, Any] = {"width": side, "height": side, "shadows": True, "antialias": True}
    chosen = over_env_keywords(keywords["task"], keywords)
    free = chosen.get("default_camera_config")
    if "camera_id" not in chosen and not (isinstance(free, Mapping) and "type" in free):
        defaults["camera_name"] = IfPresent(["track", "side"])
    defaults = {name: value for name, value in defaults.items() if name not in chosen}
    return defaults | keywords | {"render_mode": "rgb_array", "render_worlds": range(worlds)}


@contextmanager
def filming(path: str) -> Iterator["Video"]:
    """Checks the path on entry. An existing file is replaced only once the new one is complete."""
    kind = checked_path(path).suffix.lower()
    if kind not in _MODULES:
        raise ValueError(f"--video must end in .mp4 or .gif, got {path!r}")
    if missing := [name for name in _MODULES[kind] if not find_spec(name)]:
        raise ImportError(f"--video needs {missing[0]}: install phyz-env with its extra [video]")
    with _cleaning_up_on_sigterm(), replacing(path, kind) as draft:
        video = Video(path, draft)
        try:
            yield video
            video.finish()
        finally:
            video.close()


@contextmanager
def _cleaning_up_on_sigterm() -> Iterator[None]:
    """SIGTERM still ends the process, but first unwinds the block as Ctrl-C does.

    To remove the draft at once would not do: ffmpeg outlives the process, and may create the file again.
    """

    def unwind(*_: Any) -> None:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        raise SystemExit

    if threading.current_thread() is not threading.main_thread() or signal.getsignal(signal.SIGTERM) != signal.SIG_DFL:
        yield
        return
    signal.signal(signal.SIGTERM, unwind)
    try:
        yield
    finally:
        if signal.signal(signal.SIGTERM, signal.SIG_DFL) is not unwind:
            signal.raise_signal(signal.SIGTERM)


class Video:
    def __init__(self, path: str, draft: Path) -> None:
        self._path, self._draft, self._kind = path, draft, draft.suffix
        self._writer: Any = None
        self._count = 0
        self._held: list[NDArray[np.uint8]] = []  # A GIF's writer would encode all it has, even after a Ctrl-C.

    def start(self, envs: PhyzVectorEnv, worlds: int, steps: int) -> int:
        """Takes the first frame. Gives the steps from one frame to the next, so that the video runs in real time."""
        import imageio.v2 as imageio

        self._envs, self._worlds = envs, worlds
        stride = max(1, round(1 / (_FRAME_RATE * envs.dt)))
        height, width = np.multiply(grid_shape(worlds), [envs.get_attr(side)[0] for side in ("height", "width")])
        if max(height, width) > _LONGEST_SIDE:
            raise ValueError(f"a video may be {_LONGEST_SIDE} pixels a side, but this one would be {width}x{height}")
        if self._kind == ".gif" and (steps // stride + 1) * int(height * width) > _MOST_GIF_PIXELS:
            raise ValueError(f"{steps // stride + 1} frames of {width}x{height} are too many for a GIF; write an .mp4")
        period = stride * envs.dt
        options: dict[str, Any] = {"fps": 1 / period, "macro_block_size": 1}
        if self._kind == ".gif":
            options = {"duration": 10 * max(2, round(100 * period)), "loop": 0}  # Viewers slow a shorter one down.
        self._writer = imageio.get_writer(self._draft, mode="I", **options)
        self.add_frame()
        return stride

    def add_frame(self) -> None:
        picture = tiled(np.stack(self._envs.render()[: self._worlds]))
        self._count += 1
        if self._kind == ".gif":
            self._held.append(picture)
            return
        even = np.pad(picture, [(0, size % 2) for size in picture.shape[:2]] + [(0, 0)], "edge")  # for H.264
        with writing(self._path):
            try:
                self._writer.append_data(even)
            except OSError:  # Its message is ffmpeg's command line.
                raise OSError(_CUT_SHORT) from None

    def finish(self) -> None:
        with writing(self._path):
            while self._held:
                self._writer.append_data(self._held.pop(0))
            self.close()
            if self._kind == ".mp4" and _frames_in(self._draft) != self._count:
                raise OSError(_CUT_SHORT)

    def close(self) -> None:
        writer, self._writer = self._writer, None
        if writer is not None:
            writer.close()


def _frames_in(path: Path) -> int:
    """imageio ignores ffmpeg's exit status, so only reading the file shows that it is whole."""
    from imageio_ffmpeg import count_frames_and_secs

    try:
        return int(count_frames_and_secs(str(path))[0])
    except RuntimeError:
        return 0
