"""rsl-rl's `VecEnv`."""

from typing import Any, Self

import numpy as np
from gymnasium.vector import AutoresetMode

from phyz_env._observations import Observations, each
from phyz_env._tasks.resolve import GivenTask
from phyz_env.adapters import _common
from phyz_env.wrappers._base import Envs

with _common.needs_extra("rsl-rl"):
    import torch
    from rsl_rl.env import VecEnv
    from tensordict import TensorDict

    from phyz_env.wrappers._torch import Bridge

__all__ = ["RslRlVecEnv"]

_NO_LIMIT = 2**31 - 1


class RslRlVecEnv(VecEnv):  # type: ignore[misc]
    """An env for rsl-rl's runners. It resets itself when it is built.

    Each entry of a Dict observation is a group. A Box is the one group "policy".

    Args:
        env: A task or its id, or a vector env in same-step mode.
        num_envs: The number of worlds, with an id. By default 1.
        device: Where the tensors go: the runner's device.
        seed: Of that reset.
        final_obs: Gives `extras["final_obs"]`, which SAC needs and PPO does not read.
        **keywords: Those of `phyz_env.make_vec`, with an id.

    Attributes:
        env: The vector env inside.
    """

    _lengths: torch.Tensor | None = None  # The tensor that `episode_length_buf` gave out, which each step updates.
    _terms: tuple[str, ...] = ()  # of the reward. `_sums` has a row for each, with its sum over each world's episode.

    def __init__(
        self,
        env: GivenTask | Envs,
        num_envs: int | None = None,
        *,
        device: torch.device | str = "cpu",
        seed: int | None = None,
        final_obs: bool = False,
        **keywords: Any,
    ) -> None:
        self.env = envs = _common.open_envs(env, num_envs, AutoresetMode.SAME_STEP, keywords)
        self._bridge, self._final_obs = Bridge(envs, device), final_obs
        self.device, self.num_envs = self._bridge.device, envs.num_envs
        (self.num_actions,) = envs.single_action_space.shape or ()
        self.max_episode_length = _common.get_attribute(envs, "_max_episode_steps", 0)[0] or _NO_LIMIT
        self.cfg = {"env": str(env), "num_envs": self.num_envs, "seed": seed} | keywords
        self._batch_size = torch.Size([self.num_envs])
        terms = _common.get_attribute(envs, "reward_terms", 0)[0] if hasattr(envs.unwrapped, "set_table") else ()
        self._terms, self._sums = terms, np.zeros((len(terms), self.num_envs), np.float32)
        observations = each(_as_float32, envs.reset(seed=seed)[0])
        self._observations = self._group(self._bridge.observations(observations))

    @property
    def episode_length_buf(self) -> torch.Tensor:
        """The worlds' step counters. Assign to it, as the runners do, or change it in place."""
        if self._lengths is None:
            with torch.inference_mode(False):
                self._lengths = torch.zeros(self.num_envs, dtype=torch.long, device=self.device)
        else:
            self._write_lengths()
        self._read_lengths()
        return self._lengths

    @episode_length_buf.setter
    def episode_length_buf(self, steps: torch.Tensor) -> None:
        self.env.unwrapped.set_attr("_elapsed_steps", steps.tolist())  # type: ignore[attr-defined]
        self._lengths = self._lengths if steps is self._lengths else None
        self._read_lengths()

    @property
    def unwrapped(self) -> Self:
        return self

    @property
    def step_dt(self) -> float:
        """The seconds in a step, by which RND scales its weight."""
        return float(_common.get_attribute(self.env, "dt", 0)[0])

    def get_observations(self) -> TensorDict:
        return self._observations

    def step(self, actions: torch.Tensor) -> tuple[TensorDict, torch.Tensor, torch.Tensor, dict[str, Any]]:
        bridge = self._bridge
        self._write_lengths()
        with bridge:
            array, earned, terminated, truncated, info = self.env.step(bridge.actions(actions))
        self._read_lengths()
        array, ended = each(_as_float32, array), terminated | truncated
        rewards, dones = bridge.small(_as_float32(earned)), bridge.small(ended)
        extras: dict[str, Any] = {"time_outs": bridge.small(truncated & ~terminated)}
        if self._final_obs and "final_obs" in info:
            observations, finals = bridge.with_finals(array, info)
            extras["final_obs"] = self._group(finals)
        else:
            observations = bridge.observations(array)
        self._observations = self._group(observations)
        if log := self._episode_sums(info, ended):  # Last, while the observations are on their way.
            extras["log"] = log
        return self._observations, rewards, dones, extras

    def close(self) -> None:
        self.env.close()

    def _episode_sums(self, info: dict[str, Any], ended: Any) -> dict[str, torch.Tensor]:
        """Adds up the terms, and gives their sums over the episodes that have ended."""
        if not self._terms:
            return {}
        for name, sums in zip(self._terms, self._sums, strict=True):
            sums += info.get(name, 0.0)  # It is 0 in the worlds that were reset.
        if not len(worlds := ended.nonzero()[0]):
            return {}
        totals = self._sums.take(worlds, axis=1)
        totals += [info["final_info"][name][worlds] for name in self._terms]
        self._sums[:, worlds] = 0
        return {f"Episode_Reward/{name}": torch.from_numpy(row) for name, row in zip(self._terms, totals, strict=True)}

    def _read_lengths(self) -> None:
        if self._lengths is not None:
            self._given_lengths = _common.get_attribute(self.env, "_elapsed_steps", None)
            self._lengths.copy_(torch.tensor(self._given_lengths))

    def _write_lengths(self) -> None:
        if self._lengths is not None and self._lengths.tolist() != self._given_lengths:
            self.episode_length_buf = self._lengths

    def _group(self, observations: Observations) -> TensorDict:
        groups = observations if isinstance(observations, dict) else {"policy": observations}
        return TensorDict(groups, batch_size=self._batch_size)


def _as_float32(array: Any) -> Any:
    return array.astype(np.float32, copy=False)
