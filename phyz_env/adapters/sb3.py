"""Stable-Baselines3's `VecEnv`."""

from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode
from numpy.typing import NDArray

from phyz_env._env.results import Info, Mask
from phyz_env._env.vector import PhyzVectorEnv
from phyz_env._observations import Observations, each
from phyz_env._tasks.goals import GOAL_METHODS
from phyz_env._tasks.resolve import GivenTask
from phyz_env.adapters import _common
from phyz_env.wrappers._base import Envs, is_ours

with _common.needs_extra("sb3"):
    from stable_baselines3.common.vec_env import VecEnv

__all__ = ["SB3VecEnv"]


class SB3VecEnv(VecEnv):  # type: ignore[misc]
    """Takes the place of `make_vec_env`. Wrap it in `VecMonitor` to log returns.

    Args:
        env: A task or its id, or a vector env in same-step mode.
        num_envs: The number of worlds, with an id. By default 1.
        full_info: Fills every world's info on every step. Otherwise only the step that ends an episode has any.
        **keywords: Those of `phyz_env.make_vec`, with an id.

    Attributes:
        env: The vector env inside.
    """

    def __init__(
        self, env: GivenTask | Envs, num_envs: int | None = None, *, full_info: bool = False, **keywords: Any
    ) -> None:
        self.env = env = _common.open_envs(env, num_envs, AutoresetMode.SAME_STEP, keywords)
        self._full_info, self._ours = full_info, is_ours(env)
        self._async_env = env if type(env) is PhyzVectorEnv else None
        self._actions: NDArray[Any] | None = None
        self._everyone = np.arange(env.num_envs)
        super().__init__(env.num_envs, env.single_observation_space, env.single_action_space)
        if "render_fps" in env.metadata:  # `VecVideoRecorder` reads this.
            self.metadata["render_fps"] = env.metadata["render_fps"]

    def reset(self) -> Observations:
        if any(self._options):
            self._reset_options()
            raise ValueError("the worlds take no reset options, but set_options gave some")
        observations, info = self.env.reset(seed=None if self._seeds[0] is None else self._seeds)
        self._reset_seeds()
        self.reset_infos = _common.info_dicts(info, self._everyone)
        return self._own(observations)

    def step_async(self, actions: NDArray[Any]) -> None:
        if self._async_env is None:
            self._actions = actions
        else:
            self._async_env.step_async(actions)

    def step_wait(self) -> tuple[Observations, NDArray[np.float32], Mask, list[Info]]:
        infos = _common.empty_dicts(0 if self._full_info else self.num_envs)  # These are made while the GPU steps.
        result = self.env.step(self._actions) if self._async_env is None else self._async_env.step_wait()
        observations, rewards, terminated, truncated, info = result
        if self._full_info:
            infos = _common.info_dicts(info | {"TimeLimit.truncated": np.zeros(self.num_envs, bool)}, self._everyone)
        dones = terminated | truncated
        ended = dones.nonzero()[0]
        if len(ended):
            starts = _common.info_dicts(info, ended) if self._full_info else None
            last_infos = _common.info_dicts(info["final_info"], ended)
            columns = ended.tolist(), last_infos, info["final_obs"][ended].tolist(), (~terminated[ended]).tolist()
            for world, last, observation, timed_out in zip(*columns, strict=True):
                last["terminal_observation"], last["TimeLimit.truncated"] = observation, timed_out
                infos[world] = last
            if starts is not None:
                for world, start in zip(columns[0], starts, strict=True):
                    self.reset_infos[world] = start
        return self._own(observations), rewards.astype(np.float32, copy=not self._ours), dones, infos

    def get_images(self) -> list[Any]:
        """The frames of the env's `render_worlds`, which `render` tiles."""
        return [frame for frame in self.env.render() or () if frame is not None]

    def close(self) -> None:
        self.env.close()

    def get_attr(self, attr_name: str, indices: _common.Worlds = None) -> list[Any]:
        return _common.get_attribute(self.env, attr_name, indices)

    def set_attr(self, attr_name: str, value: Any, indices: _common.Worlds = None) -> None:
        _common.set_attribute(self.env, attr_name, value, indices)

    def env_method(self, method_name: str, *args: Any, indices: _common.Worlds = None, **kwargs: Any) -> list[Any]:
        """Calls the method of all worlds at once, so only one that changes nothing can take `indices`."""
        worlds = _common.world_numbers(indices, self.num_envs).tolist()
        if method_name not in ("state_vector", *GOAL_METHODS) and len(set(worlds)) < self.num_envs:
            raise ValueError(
                f"{method_name} cannot be called on some worlds only; "
                "env.unwrapped.world_state.upload(q, v, worlds=...) sets the state of some"
            )
        results = self.env.unwrapped.call(method_name, *args, **kwargs)  # type: ignore[attr-defined]
        return [results[world] for world in worlds]

    def env_is_wrapped(self, wrapper_class: type, indices: _common.Worlds = None) -> list[bool]:
        return [False] * len(_common.world_numbers(indices, self.num_envs))

    def _own(self, observations: Observations) -> Observations:
        """Copies observations if the env may reuse them, since the learner keeps them across the next step."""
        return observations if self._ours else each(np.copy, observations)
