"""A trained policy on the host, and its file format."""

import math
import numbers
import os
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import Any, Self

import mujoco
import numpy as np
from numpy.typing import ArrayLike, NDArray

from phyz_env._archive import read_archive, write_archive
from phyz_env._assets import MODELS
from phyz_env._checks import as_float32
from phyz_env._env.config import EnvConfig
from phyz_env._files import checked_path
from phyz_env._gpu.tensor import Tensor
from phyz_env._observations import chosen_entry
from phyz_env._tasks import plain_id
from phyz_env.compute._activations import check_activation

_VERSION_KEY, _VERSION = "phyz_env_policy", 2  # Version 2 adds observation_key. A policy without one is saved as 1.
_NUMBERS = ("observation_mean", "observation_std", "observation_clip", "action_low", "action_high")
_NAMES = ("joints", "driven_joints")  # These and dt are optional in every version, since no action depends on them.

_ACTIVATIONS: dict[str | None, Callable[[Any], Any]] = {
    "relu": lambda x: np.maximum(x, 0),
    "sigmoid": lambda x: (1 + np.tanh(x / 2)) / 2,
    "tanh": np.tanh,
    "swish": lambda x: x * (1 + np.tanh(x / 2)) / 2,
    "gelu": lambda x: x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))) / 2,
    "gelu_erf": lambda x: x * (1 + np.vectorize(math.erf, otypes=[float])(x / math.sqrt(2))) / 2,
    None: lambda x: x,
}


@dataclass(frozen=True, eq=False, repr=False)
class Policy:
    """A multilayer perceptron with its observation normalisation and action bounds. It needs no device.

    Args:
        weights: A matrix of shape (out, in) for each layer. All arrays are kept as read-only float32 copies.
        biases: A vector of shape (out,) for each layer.
        activation: What follows each layer but the last, by the names of `phyz_env.compute.MLP`.
        task: The id of the task that it is for. An env of another task refuses it.
        observation_key: The entry that it reads, where observations are a dict.
        observation_mean, observation_std: One value, or one for each entry.
        observation_clip: A bound on the magnitude of each normalised entry.
        action_low, action_high: What the actions are clipped to: one value, or one for each.
        dt: The control period: the seconds for which each action is held.
        joints: The names of the model's joints in the order of `qpos`, without the free ones.
        driven_joints: The joint that each control drives, in the order of `ctrl`. Where that is no joint, the
            actuator's name.
    """

    weights: Sequence[Any]
    biases: Sequence[Any]
    activation: str | None = "tanh"
    _: KW_ONLY
    task: str | None = None
    observation_key: str | None = None
    observation_mean: Any = 0.0
    observation_std: Any = 1.0
    observation_clip: float | None = None
    action_low: Any = -math.inf
    action_high: Any = math.inf
    dt: float | None = None
    joints: Sequence[str] | None = None
    driven_joints: Sequence[str] | None = None

    def __post_init__(self) -> None:
        check_activation(self.activation, "activation")
        if not isinstance(self.task, str | None):
            raise TypeError(f"task must be an id such as 'Ant-v5', or None, got {self.task!r}")
        if not isinstance(self.observation_key, str | None):
            raise TypeError(f"observation_key must be a string or None, got {self.observation_key!r}")
        weights, biases = _checked_layers(self.weights, self.biases)
        size, nu = weights[0].shape[1], len(biases[-1])
        low, high = _broadcast(self.action_low, "action_low", nu), _broadcast(self.action_high, "action_high", nu)
        if not np.all((low <= high) & (low < np.inf) & (high > -np.inf)):
            raise ValueError(f"action_low and action_high must enclose finite actions, got {low} and {high}")
        clip = checked_clip(self.observation_clip)
        vars(self).update(
            weights=weights,
            biases=biases,
            task=plain_id(self.task) if self.task else None,
            observation_mean=per_entry(self.observation_mean, "observation_mean", size, positive=False),
            observation_std=per_entry(self.observation_std, "observation_std", size),
            observation_clip=None if clip == math.inf else clip,
            action_low=low,
            action_high=high,
            dt=None if self.dt is None else _checked_period(self.dt),
            **{name: _checked_names(getattr(self, name), name) for name in _NAMES},
        )

    @property
    def sizes(self) -> tuple[int, ...]:
        """The width of the input, and of each layer's output."""
        return (len(self.observation_mean), *map(len, self.biases))

    def __call__(self, observations: ArrayLike | dict[str, Any]) -> NDArray[np.float32]:
        """The actions for observations of shape (..., sizes[0]), computed by numpy in float32."""
        own = chosen_entry(observations, self.observation_key) if isinstance(observations, dict) else observations
        x = as_float32(own, "observations")
        if x.shape[-1:] != self.sizes[:1]:
            raise ValueError(f"observations must have shape (..., {self.sizes[0]}), got {x.shape}")
        bound = self.observation_clip or math.inf
        x = np.clip((x - self.observation_mean) / self.observation_std, -bound, bound)
        for weight, bias in zip(self.weights[:-1], self.biases[:-1], strict=True):
            x = _ACTIVATIONS[self.activation](x @ weight.T + bias)
        return np.asarray(np.clip(x @ self.weights[-1].T + self.biases[-1], self.action_low, self.action_high), "f4")

    def __repr__(self) -> str:
        return f"Policy(task={self.task!r}, sizes={self.sizes}, activation={self.activation!r})"

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes an .npz file. One that is already there is replaced only once the new one is whole."""
        arrays: dict[str, Any] = {_VERSION_KEY: 1, "task": self.task or "", "activation": self.activation or ""}
        if self.observation_key is not None:
            arrays |= {_VERSION_KEY: _VERSION, "observation_key": self.observation_key}
        arrays |= {name: getattr(self, name) for name in _NUMBERS}
        arrays["observation_clip"] = np.float32(self.observation_clip or math.inf)
        arrays |= {name: np.array(names, str) for name in _NAMES if (names := getattr(self, name)) is not None}
        if self.dt is not None:
            arrays["dt"] = self.dt
        for i, (weight, bias) in enumerate(zip(self.weights, self.biases, strict=True)):
            arrays |= {f"weight_{i}": weight, f"bias_{i}": bias}
        write_archive(path, arrays | {"layers": len(self.weights)})

    @classmethod
    def load(cls, name: str | os.PathLike[str]) -> Self:
        """Reads a file from `save`, or a policy that comes with phyz-env, by its task's id. Nothing is unpickled."""
        path = _find(name)
        arrays: dict[str, Any] = read_archive(path, "a policy file")
        try:
            version = _single(arrays, _VERSION_KEY, "iu")
            if 1 <= version <= _VERSION:
                layers = range(_single(arrays, "layers", "iu"))
                return cls(
                    [arrays[f"weight_{i}"] for i in layers],
                    [arrays[f"bias_{i}"] for i in layers],
                    _single(arrays, "activation", "U") or None,
                    task=_single(arrays, "task", "U"),
                    observation_key=_single(arrays, "observation_key", "U") if version > 1 else None,
                    **{key: arrays[key] for key in _NUMBERS},
                    **{key: arrays[key].tolist() for key in ("dt", *_NAMES) if key in arrays},
                )
        except KeyError as error:
            raise ValueError(f"{path} is not a policy file: it has no entry {error}") from None
        except (TypeError, ValueError) as error:
            raise ValueError(f"{path} is not a valid policy: {error}") from None
        advice = ": upgrade phyz-env" if version > _VERSION else ""
        raise ValueError(f"{path} has version {version} of the policy format, but this reads 1 to {_VERSION}{advice}")


def policy_names() -> list[str]:
    """The policies in models/, each of which is named after its task."""
    return sorted(path.stem for path in MODELS.glob("*.npz"))


def built_in(name: str) -> Path:
    return MODELS / f"{name}.npz"


def control_facts(config: EnvConfig) -> dict[str, Any]:
    """The keywords `dt`, `joints` and `driven_joints` of a policy for this env."""
    m, kinds = config.model.compiled, mujoco.mjtTrn
    names = [m.joint(j).name or f"joint #{j}" for j in range(m.njnt)]
    if config.options.joint_actuation:
        driven = [names[j] for j in m.dof_jntid]
    else:
        on_joint = np.isin(m.actuator_trntype, [kinds.mjTRN_JOINT, kinds.mjTRN_JOINTINPARENT])
        driven = [
            names[m.actuator_trnid[k, 0]] if on_joint[k] else m.actuator(k).name or f"actuator #{k}"
            for k in np.repeat(range(m.nactuator), m.actuator_ctrlnum).astype(int)
        ]
    joints = [name for name, kind in zip(names, m.jnt_type, strict=True) if kind != mujoco.mjtJoint.mjJNT_FREE]
    return {"dt": config.dt, "joints": joints, "driven_joints": driven}


def check_fit(policy: Policy, task: str | None, size: int, nu: int) -> None:
    """Checks the task's id as well as the sizes, since HalfCheetah and Walker2d have the same sizes."""
    if policy.task and task and policy.task != task:
        raise ValueError(f"the policy is for {policy.task}, not {task}")
    if (policy.sizes[0], policy.sizes[-1]) != (size, nu):
        raise ValueError(f"policy must map {size} observations to {nu} actions, but its sizes are {policy.sizes}")


def checked_clip(clip: float | None) -> float:
    value = as_float32(math.inf if clip is None else clip, "observation_clip")
    if value.shape or not value > 0:
        raise ValueError(f"observation_clip must be one positive number or None, got {clip!r}")
    return float(value)


def per_entry(value: ArrayLike, name: str, size: int, *, positive: bool = True) -> NDArray[np.float32]:
    array = _broadcast(value, name, size)
    bad = ~np.isfinite(array) | (positive & (array < np.finfo(np.float32).tiny))
    if bad.any():
        kind = "positive and finite" if positive else "finite"
        raise ValueError(f"{name} must be {kind} as float32, but entry {bad.argmax()} is {array[bad.argmax()]}")
    return array


def _broadcast(value: ArrayLike, name: str, size: int) -> NDArray[np.float32]:
    array = _frozen(value, name)
    if array.shape not in ((), (size,), (1, size)):
        raise ValueError(f"{name} must be one value or {size}, got shape {array.shape}")
    return _frozen(np.broadcast_to(array.ravel(), size), name)


def _frozen(value: Any, name: str) -> NDArray[np.float32]:
    if isinstance(value, Tensor):
        raise TypeError(f"{name} must be a number or an array on the host, got a Tensor")
    if hasattr(value, "detach"):  # A torch tensor, which may need a gradient or be on a GPU.
        value = value.detach().cpu().numpy()
    array = as_float32(value, name).copy()
    array.flags.writeable = False
    return array


def _checked_period(dt: Any) -> float:
    if isinstance(dt, bool) or not isinstance(dt, numbers.Real):
        raise TypeError(f"dt must be a number of seconds or None, got {dt!r}")
    if not 0 < float(dt) < math.inf:
        raise ValueError(f"dt must be positive and finite, got {dt}")
    return float(dt)


def _checked_names(names: Any, what: str) -> tuple[str, ...] | None:
    if names is None:
        return None
    if not isinstance(names, list | tuple) or not all(isinstance(name, str) for name in names):
        raise TypeError(f"{what} must be a list of names or None, got {names!r}")
    return tuple(map(str, names))


def _checked_layers(weights: Sequence[Any], biases: Sequence[Any]) -> tuple[tuple[Any, ...], tuple[Any, ...]]:
    weights = tuple(_frozen(weight, f"weights[{i}]") for i, weight in enumerate(weights))
    biases = tuple(_frozen(bias, f"biases[{i}]") for i, bias in enumerate(biases))
    if not weights or len(weights) != len(biases):
        raise ValueError(
            f"weights and biases must list the same one or more layers, got {len(weights)} and {len(biases)}"
        )
    for i, (weight, bias) in enumerate(zip(weights, biases, strict=True)):
        if weight.ndim != 2 or bias.shape != weight.shape[:1]:
            raise ValueError(f"layer {i} must have the shapes (out, in) and (out,), got {weight.shape}, {bias.shape}")
        if i and weight.shape[1] != len(biases[i - 1]):
            raise ValueError(f"layer {i} takes {weight.shape[1]} inputs, but layer {i - 1} gives {len(biases[i - 1])}")
        if not (np.isfinite(weight).all() and np.isfinite(bias).all()):
            raise ValueError(f"layer {i} must be finite as float32")
    return weights, biases


def _find(name: str | os.PathLike[str]) -> Path:
    if not isinstance(name, str | os.PathLike):
        raise TypeError(f"a policy must be given as a path or a name, got {type(name).__name__}")
    names, path = policy_names(), checked_path(name)
    if path.is_file():
        return path
    if (plain := plain_id(os.fspath(name))) in names:
        return built_in(plain)
    raise FileNotFoundError(
        f"there is no policy file {os.fspath(name)!r}; the built-in policies are: {', '.join(names) or 'none'}"
    )


def _single(arrays: dict[str, Any], key: str, kinds: str) -> Any:
    if arrays[key].shape or arrays[key].dtype.kind not in kinds:
        raise ValueError(f"{key} must be one {'text' if kinds == 'U' else 'integer'}, got {arrays[key]!r}")
    return arrays[key].item()
