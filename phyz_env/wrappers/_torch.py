"""Converts an env's results to torch tensors, and its actions from them."""

import time
from functools import partial
from operator import itemgetter
from typing import Any

import numpy as np
import torch
from gymnasium.spaces import Box
from numpy.typing import NDArray

from phyz_env._env.results import Info, Mask
from phyz_env._env.vector import PhyzVectorEnv, core_of
from phyz_env._gpu import runtime
from phyz_env._gpu.host import copy_into, fresh_copy
from phyz_env._migrations import wrapper_state
from phyz_env._observations import Observations, check_boxes, each
from phyz_env.wrappers._base import Envs, Wrapper, final_rows, is_ours

_SLICE_SECONDS = 0.002  # CUDA's work would interrupt a longer step, which costs two more switches.


class Bridge:
    """Carries an env's arrays to a torch device, and actions back.

    While it is entered, a `PhyzVectorEnv` downloads its observations straight into pinned memory. Each call takes a new
    block from torch's caching allocator, which does not hand it out again until the transfer from it has ended.

    A GPU takes about 0.2 ms to switch between CUDA and wgpu. So each is sent a token piece of work before its turn, and
    the GPU switches while the host prepares the step or copies its results.
    """

    def __init__(self, env: Envs, device: torch.device | str) -> None:
        check_boxes(env.single_observation_space)
        self.device = torch.empty(0, device=device).device
        self._on_host, self._pinned = self.device.type == "cpu", _takes_pinned_memory(self.device)
        self._ours = is_ours(env)
        inner = env.unwrapped
        self._core = core_of(inner) if self._pinned and self._ours and isinstance(inner, PhyzVectorEnv) else None
        self._is_quick = False  # The last call was too short to be interrupted.
        self._blocks: dict[int, tuple[NDArray[Any], torch.Tensor]] = {}  # by the id of the array
        self._dtypes: dict[np.dtype[Any], torch.dtype] = {}
        self._actions: tuple[NDArray[Any], torch.Tensor] | None = None
        with torch.inference_mode(False):
            self._token = torch.empty(1, device=self.device)
            if self._pinned and self._ours and isinstance(env.action_space, Box):
                self._actions = self._pinned_pair(env.action_space.shape, np.dtype(np.float32))

    def __enter__(self) -> None:
        if self._core is not None:
            self._blocks.clear()
            self._entered, self._usual = time.perf_counter(), self._core.reader.allocate
            self._core.reader.allocate = self._allocate

    def __exit__(self, *_: object) -> None:
        if self._core is not None:
            self._core.reader.allocate = self._usual
            self._is_quick = time.perf_counter() - self._entered < _SLICE_SECONDS

    def to_host(self, values: Any) -> Any:
        if not isinstance(values, torch.Tensor):
            return values
        return (values.float() if values.dtype == torch.bfloat16 else values).numpy(force=True)

    def actions(self, actions: Any) -> Any:
        """The actions as a host array, which the next call may overwrite."""
        if self._actions is None or not isinstance(actions, torch.Tensor) or actions.shape != self._actions[0].shape:
            return self.to_host(actions)
        array, tensor = self._actions
        tensor.copy_(actions.detach() if actions.requires_grad else actions)  # This waits for the device.
        if self._core is not None and actions.device == self.device:
            runtime.wake(self._core.device)
        return array

    def small(self, array: NDArray[Any]) -> torch.Tensor:
        """Transfers a small array without pinned memory, which would cost more than it saves."""
        tensor = torch.from_numpy(array if self._ours and array.flags.writeable else array.copy())
        return tensor if self._on_host else tensor.to(self.device, non_blocking=self._pinned)

    def observations(self, arrays: Observations) -> Observations:
        """Transfers observations. Call it after `small`, whose transfers would otherwise wait for this one."""
        return each(self._large, arrays)

    def with_finals(self, arrays: Observations, info: Info) -> tuple[Observations, Observations]:
        """The observations, and a copy of them in which the worlds that ended have their last one."""
        worlds, rows = final_rows(info)
        pairs = each(partial(self._with_finals, worlds), arrays, rows)
        return each(itemgetter(0), pairs), each(itemgetter(1), pairs)

    def _large(self, array: NDArray[Any]) -> torch.Tensor:
        if not self._pinned:
            tensor = torch.from_numpy(array if self._ours and array.flags.writeable else fresh_copy(array))
            return tensor if self._on_host else tensor.to(self.device)
        block = self._blocks.pop(id(array), None)
        if block is None:
            block = self._pinned_pair(array.shape, array.dtype)
            copy_into(block[0], array)
        return block[1].to(self.device, non_blocking=True)

    def _with_finals(self, worlds: NDArray[np.intp], array: NDArray[Any], rows: NDArray[Any]) -> tuple[Any, Any]:
        rows = rows.astype(array.dtype, copy=False)
        if self._on_host:
            finals = fresh_copy(array)
            finals[worlds] = rows
            return self._large(array), torch.from_numpy(finals)
        indices, replacements = self.small(worlds), self.small(rows)
        observations = self._large(array)
        return observations, observations.index_copy(0, indices, replacements)

    def _allocate(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> NDArray[Any]:
        """The env calls this between its submit and its wait."""
        if self._is_quick and not self._blocks:
            self._token.zero_()
        block = self._pinned_pair(shape, dtype)
        self._blocks[id(block[0])] = block
        return block[0]

    def _pinned_pair(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> tuple[NDArray[Any], torch.Tensor]:
        if dtype not in self._dtypes:
            self._dtypes[dtype] = torch.from_numpy(np.empty(0, dtype)).dtype
        tensor = torch.empty(shape, dtype=self._dtypes[dtype], device="cpu", pin_memory=True)
        return tensor.numpy(), tensor


def _takes_pinned_memory(device: torch.device) -> bool:
    return bool(device.type == "cuda")


class ToTorch(Wrapper):
    """Takes actions and masks as tensors, and gives observations, rewards and flags as new tensors on `device`.

    `info["final_obs"]` becomes a tensor too, with the step's own observation for the worlds that go on. The rest of
    the info stays in numpy. Dict observations become dicts of tensors.
    """

    __module__ = "phyz_env.wrappers"

    def __init__(self, env: Envs, device: torch.device | str = "cpu") -> None:
        super().__init__(env)
        self._bridge = Bridge(env, device)

    @property
    def device(self) -> torch.device:
        return self._bridge.device

    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> tuple[Observations, Info]:
        bridge = self._bridge
        if isinstance(options, dict) and "reset_mask" in options:
            options = options | {"reset_mask": bridge.to_host(options["reset_mask"])}
        with bridge:
            observations, info, _ = self._reset(seed, options)
        return bridge.observations(observations), info

    def step(self, actions: Any, *, mask: torch.Tensor | Mask | None = None) -> tuple[Any, Any, Any, Any, Info]:
        bridge = self._bridge
        with bridge:
            array, rewards, terminated, truncated, info = self._step(bridge.actions(actions), bridge.to_host(mask))
        small = bridge.small(rewards), bridge.small(terminated), bridge.small(truncated)
        if "final_obs" not in info:
            return bridge.observations(array), *small, info
        observations, finals = bridge.with_finals(array, info)
        return observations, *small, info | {"final_obs": finals}

    def __getstate__(self) -> dict[str, Any]:
        return {name: x for name, x in vars(self).items() if name != "_bridge"} | {"_device": self.device}

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = wrapper_state(state)
        self._bridge = Bridge(state["env"], state.pop("_device"))
        vars(self).update(state)

    def _shown(self, observations: Observations) -> Observations:
        return self._bridge.observations(observations)
