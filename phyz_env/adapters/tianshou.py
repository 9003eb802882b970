"""The vector env that Tianshou's `Collector` expects. It needs nothing from Tianshou itself."""

from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode
from numpy.typing import ArrayLike, NDArray

from phyz_env._env.results import Info, Mask
from phyz_env._env.vector import PhyzVectorEnv
from phyz_env._observations import Observations, each, one_by_one
from phyz_env._tasks.resolve import GivenTask
from phyz_env.adapters import _common
from phyz_env.wrappers._base import Envs, is_ours

__all__ = ["TianshouVectorEnv"]


class TianshouVectorEnv:
    """Takes the place of `DummyVectorEnv` or `SubprocVectorEnv`. Worlds that a call does not name stand still.

    Args:
        env: A task or its id, or a vector env with autoreset disabled whose `step` takes a `mask`.
        num_envs: The number of worlds, with an id. By default 1.
        full_info: Fills the worlds' infos, which are otherwise empty.
        **keywords: Those of `phyz_env.make_vec`, with an id.

    Attributes:
        env: The vector env inside.
        observation_space, action_space: Lists with the space of each world, as in Tianshou.
    """

    is_async = False

    def __init__(
        self, env: GivenTask | Envs, num_envs: int | None = None, *, full_info: bool = False, **keywords: Any
    ) -> None:
        self.env = env = _common.open_envs(env, num_envs, AutoresetMode.DISABLED, keywords)
        self.env_num = env.num_envs
        self.observation_space = [env.single_observation_space] * self.env_num
        self.action_space = [env.single_action_space] * self.env_num
        self._full_info, self._ours = full_info, is_ours(env)
        self._everyone = np.arange(self.env_num)

    def __len__(self) -> int:
        return self.env_num

    def seed(self, seed: int | list[int] | None = None) -> list[list[int | None]]:
        """Resets all worlds, as Tianshou's own envs do. An int gives world i the seed `seed + i`."""
        self.env.reset(seed=seed)  # type: ignore[arg-type]
        seeds = _common.get_attribute(self.env, "np_random_seed", None)
        self.env.single_action_space.seed(None if seed is None else seeds[0])
        return [[one] for one in seeds]

    def reset(
        self, env_id: _common.Worlds = None, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[NDArray[Any], NDArray[np.object_]]:
        worlds, mask = self._chosen(env_id)
        if mask is not None:
            options = (options or {}) | {"reset_mask": mask}
        observations, info = self.env.reset(seed=seed, options=options)
        return _rows(observations, worlds), self._infos(info, worlds)

    def step(self, action: ArrayLike, id: _common.Worlds = None) -> tuple[Any, ...]:
        worlds, mask = self._chosen(id)
        if mask is None and type(self.env) is PhyzVectorEnv and not self._full_info:
            self.env.step_async(action)
            infos = self._infos({}, worlds)  # These are made while the GPU steps.
            observations, *arrays, _ = self.env.step_wait()
            return _rows(observations), *arrays, infos
        if mask is None:
            *results, info = self.env.step(action)
            observations, *arrays = (result if self._ours else each(np.copy, result) for result in results)
            return _rows(observations), *arrays, self._infos(info, worlds)
        given = np.asarray(action)
        shape = self.env.single_action_space.shape or ()
        if given.shape != (len(worlds), *shape):
            raise ValueError(f"action must have shape {(len(worlds), *shape)}, got {given.shape}")
        actions = np.zeros((self.env_num, *shape), given.dtype)
        actions[worlds] = given
        observations, *arrays, info = self.env.step(actions, mask=mask)  # type: ignore[call-arg]
        return _rows(observations, worlds), *(array[worlds] for array in arrays), self._infos(info, worlds)

    def get_env_attr(self, key: str, id: _common.Worlds = None) -> list[Any]:
        return _common.get_attribute(self.env, key, id)

    def set_env_attr(self, key: str, value: Any, id: _common.Worlds = None) -> None:
        _common.set_attribute(self.env, key, value, id)

    def render(self) -> Any:
        return self.env.render()

    def close(self) -> None:
        self.env.close()

    def _chosen(self, ids: _common.Worlds) -> tuple[NDArray[np.intp], Mask | None]:
        """The worlds in the caller's order, and their mask, or None if they are all worlds in order."""
        if ids is None or (isinstance(ids, np.ndarray) and np.array_equal(ids, self._everyone)):
            return self._everyone, None
        worlds = _common.world_numbers(ids, self.env_num)
        mask = np.zeros(self.env_num, bool)
        mask[worlds] = True
        if np.count_nonzero(mask) < len(worlds):
            raise ValueError(f"each world may be named once, got {ids!r}")
        return worlds, mask

    def _infos(self, info: Info, worlds: NDArray[np.intp]) -> NDArray[np.object_]:
        return np.fromiter(_common.info_dicts(info if self._full_info else {}, worlds), object, len(worlds))


def _rows(observations: Observations, worlds: NDArray[np.intp] | None = None) -> Any:
    """Tianshou takes Dict observations as an array with a dict for each world."""
    chosen = observations if worlds is None else each(lambda array: array[worlds], observations)
    return one_by_one(chosen) if isinstance(chosen, dict) else chosen
