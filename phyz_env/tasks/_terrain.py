"""Builds a height field of square tiles, whose difficulty rises from row to row."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import mujoco
import numpy as np
from numpy.typing import NDArray

from phyz_env._checks import checked_value, suggestion, whole_number
from phyz_env._load.load import spec_of

Heights = NDArray[np.float64]
Tile = Callable[[Heights, Heights, float, np.random.Generator], Heights]

_BASE = 0.5  # metres of solid ground under the lowest point
_MOST_POINTS = 2**24


@dataclass(frozen=True, eq=False)
class Terrain:
    """A height field centred on the origin. Levels follow each other along x, and kinds along y.

    Attributes:
        heights: Of the grid's points, with a row for each y and a column for each x.
        size: Its extent along x and y.
        origins: Of shape (levels, kinds, 3): the point on the ground at the centre of each tile.
        tile_size: The width of a tile.
    """

    heights: Heights
    size: tuple[float, float]
    origins: Heights
    tile_size: float

    def add_to(self, model: Any, name: str = "terrain") -> Any:
        """A new `MjSpec` of a model with this terrain.

        The model's first plane becomes the terrain, and keeps its name, its friction and its contact pairs. A model
        without one gets a geom of this `name`.
        """
        spec = spec_of(model)
        low, span = self.heights.min(), max(float(np.ptp(self.heights)), 1e-6)
        rows, columns = self.heights.shape
        size = [self.size[0] / 2, self.size[1] / 2, span, _BASE]
        spec.add_hfield(name=name, size=size, nrow=rows, ncol=columns, userdata=((self.heights - low) / span).ravel())
        planes = [geom for geom in spec.worldbody.geoms if geom.type == mujoco.mjtGeom.mjGEOM_PLANE]
        geom = planes[0] if planes else spec.worldbody.add_geom(name=name)
        geom.type, geom.hfieldname = mujoco.mjtGeom.mjGEOM_HFIELD, name
        geom.pos, geom.quat, geom.alt.type = [0, 0, low], [1, 0, 0, 0], mujoco.mjtOrientation.mjORIENTATION_QUAT
        return spec


def tiled_terrain(
    kinds: Sequence[str | Tile] = ("slope", "stairs", "rough"),
    levels: int = 5,
    *,
    tile_size: float = 8.0,
    resolution: float = 0.1,
    platform: float = 2.0,
    slope: float = 0.4,
    step_height: float = 0.15,
    step_width: float = 0.4,
    roughness: float = 0.1,
    border: float = 0.0,
    seed: int = 0,
) -> Terrain:
    """Level 0 is flat, and the last has the given `slope`, `step_height` and `roughness`. Lengths are in metres.

    Args:
        kinds: "flat", "rough", "slope", "stairs", "slope_up" and "stairs_up". The last two lead up from the centre, and
            the two before them down. A function `(x, y, difficulty, generator)` gives the heights of a tile of your
            own, at points measured from its centre, for a difficulty from 0 to 1.
        platform: The width of the level square at the centre of each tile.
        border: The width of the flat ground around all tiles.
    """
    lengths = {"tile_size": tile_size, "resolution": resolution, "step_width": step_width}
    others = {"platform": platform, "slope": slope, "step_height": step_height, "roughness": roughness}
    others["border"] = border
    for name, value in (lengths | others).items():
        if checked_value(name, value, 0.0) < 0 or (name in lengths and not value):
            raise ValueError(f"{name} must be {'positive' if name in lengths else 'at least 0'}, got {value}")
    if isinstance(kinds, str) or not kinds:
        raise ValueError(f"kinds must be a list of at least one kind, got {kinds!r}")
    if not max(platform, 2 * resolution) <= tile_size:
        raise ValueError(f"a tile of {tile_size} m has no room for the platform and two cells")
    levels, cells = whole_number(levels, "levels", 1), 2 * round(tile_size / resolution / 2)
    margin = round(border * cells / tile_size)  # in cells
    if (points := (levels * cells + 2 * margin + 1) * (len(kinds) * cells + 2 * margin + 1)) > _MOST_POINTS:
        raise ValueError(f"the terrain would have {points} points, and the most is {_MOST_POINTS}: raise resolution")

    x, y = np.meshgrid(*[np.linspace(-tile_size / 2, tile_size / 2, cells + 1)] * 2)
    inwards = np.minimum(tile_size / 2 - np.maximum(abs(x), abs(y)), (tile_size - platform) / 2)
    uneven = (inwards > 0) & (inwards < inwards.max())
    shapes = {"flat": 0 * x, "slope": slope * inwards, "stairs": step_height * np.floor(inwards / step_width + 1e-9)}
    shapes |= {f"{name}_up": -shapes[name] for name in ("slope", "stairs")}

    def tile(kind: str | Tile, difficulty: float) -> Heights:
        if callable(kind):
            if np.shape(own := kind(x, y, difficulty, generator)) != x.shape or not np.isfinite(own).all():
                raise ValueError(f"the heights of a tile must be finite, and have the shape {x.shape} of x and y")
            return own
        if kind == "rough":
            return np.where(uneven, difficulty * roughness * generator.uniform(-0.5, 0.5, x.shape), 0.0)
        if kind not in shapes:
            raise ValueError(f"there is no kind of terrain {kind!r}{suggestion(kind, [*shapes, 'rough'])}")
        return difficulty * shapes[kind]

    generator, size = np.random.default_rng(seed), (levels * tile_size, len(kinds) * tile_size)
    heights, origins = np.zeros((len(kinds) * cells + 1, levels * cells + 1)), np.zeros((levels, len(kinds), 3))
    for level, k in np.ndindex(levels, len(kinds)):
        own = tile(kinds[k], level / (levels - 1) if levels > 1 else 1.0)
        heights[k * cells :, level * cells :][: cells + 1, : cells + 1] = own
        centre = (np.array([level, k]) + 0.5) * tile_size - np.divide(size, 2)
        origins[level, k] = *centre, own[cells // 2, cells // 2]
    extra = 2 * margin * tile_size / cells
    return Terrain(np.pad(heights, margin), (size[0] + extra, size[1] + extra), origins, tile_size)
