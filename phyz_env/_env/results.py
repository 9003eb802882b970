"""The results of a step or a reset: as tensors on the device, on their way to the host, and as Gymnasium's arrays."""

import itertools
import sys
import traceback
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from phyz_env._env.buffers import WorldBuffers
from phyz_env._gpu import runtime
from phyz_env._gpu.commands import Clear
from phyz_env._gpu.errors import LOOPS_CUT, GpuError
from phyz_env._gpu.host import copy_into, fresh_array, fresh_copy
from phyz_env._gpu.submission.readback import Readback
from phyz_env._gpu.tensor import Tensor
from phyz_env._observations import Observations, each, entries, final_obs, packed
from phyz_env._program import suspects
from phyz_env._program.buffers import Status
from phyz_env._program.program import FINAL, INFO
from phyz_env._tasks.base import ACTION_DTYPE

Allocator = Callable[[tuple[int, ...], np.dtype[Any]], NDArray[Any]]
Info = dict[str, Any]
Mask = NDArray[np.bool_]
StepResult = tuple[Observations, NDArray[Any], Mask, Mask, Info]

_TERMINATED, _TRUNCATED, _RESET = (np.uint8(flag) for flag in (Status.TERMINATED, Status.TRUNCATED, Status.RESET))
_LEAST_FAULT = int(Status.DIVERGED)
_WAITING = int(Status.DIVERGED | Status.CONTACT_OVERFLOW)  # A world that did diverge is terminated too.
_OWN_FRAMES = ("phyz_env.", "contextlib")


class WaitingWorlds(Exception):
    """A step is unfinished, since the worlds of `mask` need more room for contacts."""

    def __init__(self, mask: Mask) -> None:
        self.mask = mask


def callers_level() -> int:
    """The `stacklevel` of the first frame outside this package, for a warning from the function that asks."""
    frames = (frame for frame, _ in traceback.walk_stack(sys._getframe(1)))
    return 1 + len(
        list(itertools.takewhile(lambda frame: frame.f_globals.get("__name__", "").startswith(_OWN_FRAMES), frames))
    )


@dataclass(frozen=True)
class Resident:
    """The tensors that every step reads and overwrites. Flags are uint32, 0 or 1; all else is float32.

    Attributes:
        actions: What the next step applies unless it is given others. This is `world_state.ctrl`.
        observations: A tensor, or a dict of tensors where the observation space is a Dict.
        final_observations: In same-step mode, the last observation of each world whose episode just ended.
            Other rows are stale.
        info: The task's entries, and the flags `diverged` and `contact_overflow`.
    """

    actions: Tensor
    observations: Observations
    rewards: Tensor
    terminated: Tensor
    truncated: Tensor
    final_observations: Observations
    info: Mapping[str, Tensor]


def resident_tensors(buffers: WorldBuffers) -> Resident:
    program = buffers.program
    info = {name: buffers.result(INFO + name) for name in (*program.reset_info, *program.step_info)}
    info |= {name: buffers.result(name, np.uint32) for name in ("diverged", "contact_overflow")}
    return Resident(
        buffers.actions,
        buffers.observations(),
        buffers.result("reward"),
        buffers.result("terminated", np.uint32),
        buffers.result("truncated", np.uint32),
        buffers.observations(FINAL),
        MappingProxyType(info),
    )


class Download:
    """Observations arrive in parts, so that the host copies one while the GPU steps the next.

    Each part holds the observations of a range of worlds. The last also holds every world's other results.
    """

    def __init__(self, tensors: Observations, parts: list[tuple[slice, Readback]]) -> None:
        self._tensors = tensors
        self._parts = deque(parts)
        self._observations: Observations = None

    @property
    def spent(self) -> bool:
        """Whether the results were read. It stays False after an interrupted wait."""
        return self._parts[0][1].spent

    @contextmanager
    def opened(self, dtype: np.dtype[Any], allocate: Allocator) -> Iterator[tuple[Any, ...]]:
        """Gives a copy of the observations, and mapped views of the other results and of the final ones."""
        if self._observations is None:
            self._observations = each(lambda tensor: allocate(tensor.shape, dtype), self._tensors)
        targets = entries(self._observations).values()
        while True:
            worlds, readback = self._parts[0]
            with readback as arrays:
                for target, source in zip(targets, arrays, strict=False):
                    copy_into(target[worlds], source)
                if others := arrays[len(targets) :]:
                    yield self._observations, others[0], others[1]
                    return
            self._parts.popleft()


class ResultReader:
    """Turns a download into Gymnasium's arrays and info dict. None of them refers to mapped memory."""

    def __init__(
        self, buffers: WorldBuffers, dtype: np.dtype[Any], info_dtypes: Mapping[str, str], *, same_step: bool
    ) -> None:
        program, stride = buffers.program, buffers.stride
        self._count, self._dtype, self._same_step = buffers.count, dtype, same_step
        self._info_dtypes = info_dtypes if dtype == np.float64 else {}
        self._reset_info, self._step_info = program.reset_info, program.step_info
        self._buffers, self._observations = buffers, program.observations
        self._warned: set[str] = set()
        self.ran_out_of_room = False  # A world has ended for that, and nobody has acted on it yet.
        self.allocate: Allocator = fresh_array  # Allocates observations. ToTorch replaces it to use pinned memory.
        self._places = {}  # Each field's slice and shape in the downloaded array that holds it.
        for name, field in program.results.items():
            start = (field.row - (buffers.final_rows.start if name.startswith(FINAL) else 0)) * stride
            self._places[name] = slice(start, start + buffers.count * field.width), (buffers.count, *field.shape)

    def reset(self, download: Download, mask: Mask | None) -> tuple[Observations, Info]:
        with download.opened(self._dtype, self.allocate) as (observations, floats, _):
            chosen = np.ones(self._count, bool) if mask is None else mask
            info = self._masked(floats, self._reset_info, chosen, "", None)
            return observations, info | self.faults(self._field(floats, "status").view(np.uint32) * chosen)

    def step(self, download: Download, action_dtype: np.dtype[Any], chosen: Mask | None = None) -> StepResult:
        with download.opened(self._dtype, self.allocate) as (observations, floats, finals):
            words = self._field(floats, "status").view(np.uint32)
            status = words.astype(np.uint8)
            if (waiting := status == _WAITING).any():
                raise WaitingWorlds(waiting)
            small = fresh_copy(floats, self._dtype)
            if chosen is not None:
                status, words = status * chosen, words * chosen
                for name in ("reward", *(INFO + name for name in (*self._reset_info, *self._step_info))):
                    self._field(small, name)[~chosen] = 0
            terminated, truncated = (status & _TERMINATED).view(bool), (status & _TRUNCATED).astype(bool)
            restarted = status & _RESET != 0
            reported, stepped = (
                (np.ones(self._count, bool), ~restarted) if chosen is None else (chosen, chosen & ~restarted)
            )

            info: Info = {}
            for names, mask in ((self._reset_info, reported), (self._step_info, stepped)):
                if names is self._reset_info or mask.any():
                    for name in names:
                        info[name], info["_" + name] = self._field(small, INFO + name), mask.copy()
            self._convert(info, action_dtype)
            faults = self.faults(words)
            if self._same_step and restarted.any():
                info |= self._finals(finals, restarted, action_dtype)
                info["final_info"] |= self.faults(words * restarted)
        return observations, self._field(small, "reward"), terminated, truncated, info | faults

    def faults(self, status: NDArray[Any]) -> Info:
        """The info entries for divergence and contact overflow. Raises if the driver cut a loop short."""
        if status.max() < _LEAST_FAULT:
            return {}
        if (status & int(Status.LOOPS_CUT)).any():
            runtime.submit(self._buffers.device, [Clear(self._buffers.alarms)])  # Later steps may be sound.
            raise GpuError(LOOPS_CUT)
        info = self._not_finite(status >> suspects.SHIFT)
        for name, flag in (("diverged", Status.DIVERGED), ("contact_overflow", Status.CONTACT_OVERFLOW)):
            if (marked := status & int(flag) != 0).any():
                info[name], info["_" + name] = marked, marked.copy()
        if "contact_overflow" in info:
            self._warn_of_overflow(ended=(info["contact_overflow"] & info.get("diverged", False)).any())
        return info

    def _not_finite(self, numbers: NDArray[Any]) -> Info:
        """Names the task's values that were not finite, and warns once of each. The last axis is that of the worlds."""
        if not numbers.any():
            return {}
        names = np.full(numbers.shape, None, object)
        for number in np.unique(numbers[numbers > 0]).tolist():
            what, _, problem = suspects.named(self._buffers.program.suspects, number)
            names[numbers == number] = what
            if what not in self._warned:
                self._warned.add(what)
                world = self._buffers.first_world + np.nonzero(numbers == number)[-1][0]
                message = f"{what} {problem} in world {world}. info['not_finite'] names such values"
                warnings.warn(message, RuntimeWarning, stacklevel=callers_level())
        return {"not_finite": names, "_not_finite": numbers > 0}

    def _warn_of_overflow(self, *, ended: bool) -> None:
        program = self._buffers.program
        most = program.max_contacts
        if program.may_drop_contacts and not ended:
            what = f"a world had more than max_contacts={most} contacts and kept only the deepest; raise max_contacts"
        else:
            what = f"a world ran out of room for contacts and ended as diverged; pass a max_contacts above {most}"
            self.ran_out_of_room = True
        if what not in self._warned:
            self._warned.add(what)
            message = f"{what}. info['contact_overflow'] marks such worlds"
            warnings.warn(message, RuntimeWarning, stacklevel=callers_level())

    def _field(self, array: NDArray[Any], name: str) -> NDArray[Any]:
        span, shape = self._places[name]
        return array[span].reshape(shape)

    def _masked(
        self,
        floats: NDArray[Any],
        names: Iterable[str],
        mask: Mask,
        prefix: str,
        action_dtype: np.dtype[Any] | None,
    ) -> Info:
        info: Info = {}
        chosen = np.flatnonzero(mask)
        for name in names:
            source = self._field(floats, prefix + INFO + name)
            values = info[name] = np.zeros(source.shape, self._dtype)
            values[chosen] = source[chosen]
            info["_" + name] = mask.copy()
        self._convert(info, action_dtype)
        return info

    def _convert(self, info: Info, action_dtype: np.dtype[Any] | None) -> None:
        for name, dtype in self._info_dtypes.items():
            if name in info:
                info[name] = info[name].astype(action_dtype if dtype == ACTION_DTYPE else dtype)

    def _finals(self, floats: NDArray[Any], ended: Mask, action_dtype: np.dtype[Any]) -> Info:
        rows = packed(
            (key, self._field(floats, FINAL + name)[ended].astype(self._dtype, copy=False))
            for key, name in self._observations.items()
        )
        final_info = self._masked(floats, (*self._reset_info, *self._step_info), ended, FINAL, action_dtype)
        return {
            "final_obs": final_obs(rows, ended),
            "_final_obs": ended,
            "final_info": final_info,
            "_final_info": ended.copy(),
        }
