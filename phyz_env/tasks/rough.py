"""A legged robot follows a velocity over terrain, which gets harder as it learns."""

from typing import Any, ClassVar

import numpy as np

from phyz_env.tasks import Terrain, World, from_yaw_frame
from phyz_env.tasks.velocity import FollowVelocity

__all__ = ["FollowVelocityOnTerrain"]

_EDGE = 0.5  # metres from the end of the terrain, at which an episode is cut short


class FollowVelocityOnTerrain(FollowVelocity):
    """`xml_file` must hold the terrain: `terrain.add_to(model)`. Each world keeps to one kind of tile.

    A world starts at a random level. It goes up one if it walks off its tile, and down one if it falls or makes under
    half of the way that it was told to. Past the last level, it gets a random one again.
    """

    terrain: ClassVar[Terrain]
    scan_points: ClassVar[Any] = np.mgrid[-0.4:0.6:11j, -0.3:0.3:5j].reshape(2, -1).T  # forwards, and to the left

    persistent: Any = {"next_level": (), "started": ()}

    def tables(self, model: Any) -> Any:
        if not (hasattr(self, "terrain") and model.nhfield):
            raise ValueError("a subclass must give a terrain, and xml_file = terrain.add_to(model)")
        return {"origins": self.terrain.origins}

    def memory(self, model: Any) -> Any:
        return {**super().memory(model), "level": (), "left_tile": (), "lead": ()}

    def reset(self, world: World) -> None:
        super().reset(world)
        levels, wanted = len(self.terrain.origins), world.persistent["next_level"]
        earned = (world.persistent["started"] > 0) & (wanted < levels)
        world.memory["level"] = np.where(earned, np.maximum(wanted, 0), world.random.integers(levels))
        world.persistent["started"], world.persistent["next_level"] = 1, world.memory["level"]
        world.qpos[:3] += self._origin(world)

    def truncated(self, world: World) -> Any:
        return np.any(np.abs(world.qpos[:2]) > np.divide(self.terrain.size, 2) - _EDGE)

    def step_info(self, world: World) -> dict[str, Any]:
        climbed = self._ground(world, world.qpos[:2]) - self._origin(world)[2]
        progress = {"level": world.memory["level"], "left_tile": self._has_left(world), "climbed": climbed}
        return super().step_info(world) | progress

    def update(self, world: World) -> None:
        memory, command = world.memory, world.memory["command"][:2]
        memory["lead"] += world.dt * np.dot(self._velocity(world)[:2] - command / 2, command)
        memory["left_tile"] = left = self._has_left(world)
        failed = self.terminated(world) | (memory["lead"] < 0)
        world.persistent["next_level"] = memory["level"] + np.where(left, 1, np.where(failed, -1, 0))
        super().update(world)

    def observe(self, world: World) -> dict[str, Any]:
        seen = super().observe(world)
        if not len(self.scan_points):
            return seen
        points = world.qpos[:2] + from_yaw_frame(world.qpos[3:7], self.scan_points)
        scan = world.qpos[2] - self._ground(world, points)
        noise = world.random.uniform(-0.02, 0.02, len(self.scan_points)) * self.noise_scale
        return {"actor": [seen["actor"], scan + noise], "critic": [seen["critic"], scan]}

    def _origin(self, world: World) -> Any:
        return world.tables["origins"][world.memory["level"], world.index % self.terrain.origins.shape[1]]

    def _has_left(self, world: World) -> Any:
        outside = np.any(np.abs(world.qpos[:2] - self._origin(world)[:2]) > self.terrain.tile_size / 2)
        return outside | (world.memory["left_tile"] > 0)

    def _ground(self, world: World, xy: Any) -> Any:
        return world.terrain_height(xy)
