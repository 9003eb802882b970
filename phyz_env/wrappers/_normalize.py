"""Normalisation by running statistics that all worlds share."""

import math
from collections.abc import Callable
from numbers import Real
from typing import Any

import numpy as np
from gymnasium.spaces import Box
from gymnasium.wrappers.utils import RunningMeanStd
from numpy.typing import NDArray

from phyz_env._archive import Arrays
from phyz_env._env.results import Info, Mask, StepResult
from phyz_env._files import FilePath
from phyz_env._gpu.host import fresh_array
from phyz_env._migrations import wrapper_state
from phyz_env._observations import Observations, as_space, batched_space, check_boxes, entries, one_by_one, packed
from phyz_env.wrappers import _statistics
from phyz_env.wrappers._base import Envs, Wrapper, final_rows, is_ours
from phyz_env.wrappers._turns import EpisodeWrapper

_FLOAT32 = np.dtype(np.float32)
_LONG_ROW = 4096  # entries


class NormalizeObservation(Wrapper):
    """Gives `(observation - mean) / sqrt(var + epsilon)` as float32, within ±`clip`, and `final_obs` likewise.

    Each observation enters the statistics once, before it is normalised. Each entry of a Dict has statistics of its
    own, but integers, such as colours and geom ids, pass unchanged.

    Attributes:
        obs_rms: The statistics, as Gymnasium's `RunningMeanStd` or a dict of them. Wrappers may share one.
        update_running_mean: False freezes the statistics.
    """

    def __init__(self, env: Envs, epsilon: float = 1e-8, *, clip: float | None = None) -> None:
        super().__init__(env)
        check_boxes(space := env.single_observation_space)
        self._epsilon, self._clip = _checked_epsilon(epsilon), _checked_clip(clip)
        self._ours, boxes = is_ours(env), entries(space)
        self._normalizers = {
            key: _Normalizer(box, self.num_envs, self._epsilon, self._clip, self._ours)
            for key, box in boxes.items()
            if key is None or box.dtype.kind not in "iu"
        }
        boxes |= {key: Box(-self._clip, self._clip, boxes[key].shape, np.float32) for key in self._normalizers}
        self.single_observation_space = as_space(packed(boxes.items()))
        self.observation_space = batched_space(self.single_observation_space, self.num_envs)
        self.obs_rms = packed((key, _fresh_statistics(boxes[key].shape)) for key in self._normalizers)
        self.update_running_mean = True

    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> tuple[Any, Info]:
        observations, info, mask = self._reset(seed, options)
        return self._normalize(observations, mask, None)[0], info

    def step(self, actions: Any, *, mask: Mask | None = None) -> StepResult:
        observations, rewards, terminated, truncated, info = self._step(actions, mask)
        if "final_obs" not in info:
            return self._normalize(observations, mask, None)[0], rewards, terminated, truncated, info
        worlds, finals = final_rows(info)
        observations, finals = self._normalize(observations, mask, finals)
        final_obs = info["final_obs"] if self._ours else info["final_obs"].copy()
        final_obs[worlds] = one_by_one(finals)
        return observations, rewards, terminated, truncated, info | {"final_obs": final_obs}

    def save(self, path: FilePath) -> None:
        """Writes the statistics, with `epsilon` and `clip`, to an .npz file."""
        _statistics.save(path, "observation", self.obs_rms, self._settings())

    def load(self, path: FilePath) -> None:
        """Takes the statistics that a wrapper with the same keywords saved."""
        _statistics.load(path, "observation", self.obs_rms, self._settings())

    def __getstate__(self) -> dict[str, Any]:
        state = dict(vars(self))
        state["_latest"] = {key: one.latest for key, one in state.pop("_normalizers").items()}
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = wrapper_state(state)
        NormalizeObservation.__init__(self, state["env"], state["_epsilon"], clip=state["_clip"])
        for key, latest in state.pop("_latest").items():
            self._normalizers[key].latest = latest
        vars(self).update(state)

    def _settings(self) -> dict[str, float]:
        return {"epsilon": self._epsilon, "clip": self._clip}

    def _state(self) -> Arrays:
        latest = {_statistics.entry_name("latest", key): np.stack(one.latest) for key, one in self._normalizers.items()}
        return _statistics.as_arrays(self.obs_rms) | latest

    def _restorer(self, arrays: Arrays, name: str) -> Callable[[], None]:
        restore_statistics = _statistics.restorer(self.obs_rms, arrays, name)

        def restore() -> None:
            restore_statistics()
            for key, normalizer in self._normalizers.items():
                normalizer.latest = tuple(arrays[_statistics.entry_name("latest", key)])

        return restore

    def _shown(self, observations: Observations) -> Observations:
        now = entries(observations)
        return packed((now | {key: one.again(now[key]) for key, one in self._normalizers.items()}).items())

    def _normalize(self, observations: Observations, new: Mask | None, finals: Observations) -> tuple[Any, Any]:
        now, last, statistics = entries(observations), entries(finals), entries(self.obs_rms)
        for key, normalize in self._normalizers.items():
            now[key], last[key] = normalize(statistics[key], self.update_running_mean, now[key], new, last.get(key))
        return packed(now.items()), packed(last.items())


class _Normalizer:
    """Normalises one Box."""

    def __init__(self, space: Box, count: int, epsilon: float, clip: float, ours: bool) -> None:
        self._epsilon, self._clip = epsilon, clip
        self._in_place = ours and space.dtype == _FLOAT32
        self._no_rows = np.empty((0, math.prod(space.shape)), _FLOAT32)
        self._fold = _worlds_per_row(count, math.prod(space.shape))
        self._unmoved = zeros = np.zeros(math.prod(space.shape), _FLOAT32)
        self.latest: tuple[NDArray[Any], ...] = (zeros, zeros, zeros + 1)  # The last call's two shifts and its scale.

    def __call__(
        self, statistics: RunningMeanStd, update: bool, observations: NDArray[Any], new: Mask | None, finals: Any
    ) -> tuple[Any, Any]:
        """The moments are taken about the old mean, which keeps float32 sums from cancelling."""
        fold, moved = self._fold, self._unmoved
        shift = statistics.mean.astype(_FLOAT32).ravel()
        in_place = self._in_place and observations.flags.carray
        result = observations if in_place else fresh_array(observations.shape, _FLOAT32)
        folded = result.reshape(len(result) // fold, -1)
        np.subtract(observations.reshape(folded.shape), _repeated(shift, fold), out=folded)
        last = self._no_rows if finals is None else np.asarray(finals.reshape(len(finals), -1) - shift, _FLOAT32)
        if update:
            self._update(statistics, folded if new is None else result.reshape(len(result), -1)[new], last, shift)
            moved = (statistics.mean.ravel() - shift).astype(_FLOAT32)
            folded -= _repeated(moved, fold)
            last -= moved
        scale = ((statistics.var.ravel() + self._epsilon) ** -0.5).astype(_FLOAT32)
        self.latest = shift, moved, scale
        folded *= _repeated(scale, fold)
        last *= scale
        if self._clip < math.inf:
            for part in (folded, last):
                part.clip(-self._clip, self._clip, out=part)
        return result, None if finals is None else last.reshape(finals.shape)

    def again(self, observations: NDArray[Any]) -> NDArray[Any]:
        """Normalises with the last call's shifts and scale, and so gives the same bits as it did."""
        shift, moved, scale = (row.reshape(observations.shape[1:]) for row in self.latest)
        return np.asarray(((observations - shift).astype(_FLOAT32) - moved) * scale).clip(-self._clip, self._clip)

    def _update(
        self, statistics: RunningMeanStd, folded: NDArray[Any], last: NDArray[Any], shift: NDArray[Any]
    ) -> None:
        count = (folded.size + last.size) // len(shift)
        # With little history the old mean may be far off, and a square may overflow float32.
        if statistics.count < count or not (sums := _sums(folded, last))[1].max() < math.inf:
            sums = _sums(folded.astype(np.float64), last.astype(np.float64))
            if not np.isfinite(sums).all():
                raise ValueError("an observation is not finite, and would spoil the statistics of all worlds")
        moments = np.divide(sums, count, dtype=np.float64).reshape(2, *statistics.mean.shape)
        mean, square = moments[0], moments[1]
        _merge(statistics, mean + shift.reshape(mean.shape), np.maximum(square - mean * mean, 0.0), count)


class NormalizeReward(EpisodeWrapper):
    """Divides rewards by the running deviation of the discounted return, and keeps them within ±`clip`.

    A world's discounted return starts from 0 in each episode. Steps that only reset a world are not counted.

    Attributes:
        return_rms: The statistics, as Gymnasium's `RunningMeanStd`. Wrappers may share one.
        update_running_mean: False freezes the statistics.
    """

    def __init__(self, env: Envs, gamma: float = 0.99, epsilon: float = 1e-8, *, clip: float | None = None) -> None:
        super().__init__(env)
        self._gamma = _number(gamma, "gamma")
        if not 0 <= self._gamma <= 1:
            raise ValueError(f"gamma must be between 0 and 1, got {gamma}")
        self._epsilon, self._clip = _checked_epsilon(epsilon), _checked_clip(clip)
        self.return_rms = _fresh_statistics(())
        self.update_running_mean = True
        self._returns = np.zeros(self.num_envs)

    def _count(self, result: StepResult, ended: Mask, called: Mask | None, acted: Mask | None) -> StepResult:
        observations, rewards, terminated, truncated, info = result
        returns = self._returns * self._gamma
        returns += rewards
        count, idle = len(returns), None
        if acted is not None:
            idle = (~acted).nonzero()[0]
            returns[idle] = 0
            count -= len(idle)
        if self.update_running_mean and count:
            mean, square = float(returns.sum()) / count, float(np.einsum("i,i", returns, returns)) / count
            if not math.isfinite(square):
                raise ValueError("a reward is not finite, and would spoil the statistics of all worlds")
            _merge(self.return_rms, mean, max(square - mean * mean, 0), count)
        if idle is not None:
            returns[idle] = self._returns[idle]
        returns[ended] = 0
        self._returns = returns
        rewards = rewards * (1 / math.sqrt(self.return_rms.var + self._epsilon))
        if self._clip < math.inf:
            rewards.clip(-self._clip, self._clip, out=rewards)
        return observations, rewards, terminated, truncated, info

    def save(self, path: FilePath) -> None:
        """Writes the statistics, with `gamma`, `epsilon` and `clip`, to an .npz file."""
        _statistics.save(path, "reward", self.return_rms, self._settings())

    def load(self, path: FilePath) -> None:
        """Takes the statistics that a wrapper with the same keywords saved."""
        _statistics.load(path, "reward", self.return_rms, self._settings())

    def _restart(self, worlds: Any) -> None:
        self._returns[worlds] = 0

    def _settings(self) -> dict[str, float]:
        return {"gamma": self._gamma, "epsilon": self._epsilon, "clip": self._clip}

    def _state(self) -> Arrays:
        return _statistics.as_arrays(self.return_rms) | self._episodes() | {"returns": self._returns}

    def _restorer(self, arrays: Arrays, name: str) -> Callable[[], None]:
        restore_statistics = _statistics.restorer(self.return_rms, arrays, name)

        def restore() -> None:
            restore_statistics()
            self._returns = arrays["returns"]
            self._restore_episodes(arrays)

        return restore


def _fresh_statistics(shape: tuple[int, ...]) -> RunningMeanStd:
    return RunningMeanStd(shape=shape)  # type: ignore[no-untyped-call]


def _merge(statistics: RunningMeanStd, mean: Any, var: Any, count: int) -> None:
    """Chan's update. On plain floats it is several times faster than `update_from_moments` on 0-d arrays."""
    total = statistics.count + count
    new, old, change = count / total, statistics.count / total, mean - statistics.mean
    statistics.mean = statistics.mean + new * change
    statistics.var = old * statistics.var + new * (var + old * change * change)
    statistics.count = total


def _worlds_per_row(count: int, width: int) -> int:
    """numpy broadcasts over short rows at half its speed or less, so several worlds are treated as one row."""
    enough = _LONG_ROW // max(width, 1) + 1
    divisors = [fold for fold in range(1, min(count, 2 * enough) + 1) if count % fold == 0]
    return next((fold for fold in divisors if fold >= enough), divisors[-1])


def _repeated(row: NDArray[Any], times: int) -> NDArray[Any]:
    return row[None].repeat(times, 0).ravel()


def _sums(folded: NDArray[Any], rows: NDArray[Any]) -> NDArray[Any]:
    """Each entry's sum and sum of squares, over `rows` and the observations in `folded`. einsum overflows quietly."""
    length, width = folded.shape[1], rows.shape[1]
    terms = np.empty((2, length + rows.size), folded.dtype)
    np.einsum("ij->j", folded, out=terms[0, :length])
    np.einsum("ij,ij->j", folded, folded, out=terms[1, :length])
    if rows.size:
        terms[0, length:] = flat = rows.ravel()
        np.einsum("i,i->i", flat, flat, out=terms[1, length:])
    return np.einsum("kij->kj", terms.reshape(2, -1, width))  # type: ignore[no-any-return]


def _number(value: Any, name: str) -> float:
    if isinstance(value, bool) or not isinstance(value, Real):
        raise TypeError(f"{name} must be a number, got {value!r}")
    return float(value)


def _checked_epsilon(epsilon: Any) -> float:
    if not 0 < _number(epsilon, "epsilon") < math.inf:
        raise ValueError(f"epsilon must be positive and finite, got {epsilon}")
    return float(epsilon)


def _checked_clip(clip: Any) -> float:
    if clip is not None and not _number(clip, "clip") > 0:
        raise ValueError(f"clip must be positive or None, got {clip}")
    return math.inf if clip is None else float(clip)
