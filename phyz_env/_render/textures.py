"""Lays out textures and their mipmaps as texture.wgsl reads them: a word for each texel."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

FLAT_TEXTURE, CUBE_TEXTURE, SKYBOX = range(3)

_SRGB = 2
_LEVELS = np.arange(256) / 255
_LINEAR = np.round(255 * np.where(_LEVELS <= 0.04045, _LEVELS / 12.92, ((_LEVELS + 0.055) / 1.055) ** 2.4))


class Textures:
    """Each texture is stored once, when first asked for. None has the address 0."""

    def __init__(self, m: Any) -> None:
        self._m = m
        self._parts = [np.zeros(1, np.uint32)]
        self._addresses: dict[int, int] = {}

    def table(self) -> NDArray[np.uint32]:
        return np.concatenate(self._parts)

    def sky(self) -> int:
        skies = np.flatnonzero(self._m.tex_type == SKYBOX)
        return self.address(skies[0]) if len(skies) else 0

    def address(self, k: int) -> int:
        """The texture's address, or 0 if it has no colour channels. MuJoCo skips such a texture too."""
        if self._m.tex_nchannel[k] not in (3, 4):
            return 0
        if k not in self._addresses:
            levels = [self._faces(k)]
            while max(levels[-1].shape[1:3]) > 1:
                levels.append(_halved(_halved(levels[-1], 1), 2))
            words = [level.ravel().view(np.uint32) for level in levels]
            address = self._addresses[k] = sum(map(len, self._parts))
            starts = address + 4 + len(levels) + np.cumsum([0, *map(len, words[:-1])])
            faces, height, width, _ = levels[0].shape
            self._parts += [np.array([width, height, faces, len(levels) - 1, *starts], np.uint32), *words]
        return self._addresses[k]

    def _faces(self, k: int) -> NDArray[np.uint8]:
        m = self._m
        width, height, channels = int(m.tex_width[k]), int(m.tex_height[k]), int(m.tex_nchannel[k])
        given = m.tex_data[m.tex_adr[k] :][: width * height * channels]
        given = given.reshape(-1, height if m.tex_type[k] == FLAT_TEXTURE else width, width, channels)
        faces = np.full((*given.shape[:3], 4), 255, np.uint8)
        faces[..., :channels] = given
        if m.tex_type[k] == FLAT_TEXTURE and m.tex_colorspace[k] == _SRGB:
            faces[..., :3] = _LINEAR.astype(np.uint8)[faces[..., :3]]
        return faces


def _halved(faces: NDArray[np.uint8], axis: int) -> NDArray[np.uint8]:
    """Each new texel is the mean over the area that it covers: two old ones, or parts of three."""
    size, rows = faces.shape[axis], np.moveaxis(faces, axis, -1)
    if size == 1:
        return faces
    half, k = size // 2, np.arange(size // 2, dtype=np.float32)
    weights = ((half - k) / size, half / size, (k + 1) / size) if size % 2 else (np.float32(0.5),) * 2
    mean = sum(weight * rows[..., first : first + 2 * half : 2] for first, weight in enumerate(weights))
    return np.moveaxis(np.round(mean).astype(np.uint8), -1, axis)
