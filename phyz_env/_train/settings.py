"""The settings of a run, each of which is a flag, and their defaults."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Any

import numpy as np

from phyz_env._checks import checked_value, suggestion, whole_number
from phyz_env._tasks import plain_id
from phyz_env._tasks.base import task_id
from phyz_env._tasks.resolve import find_task

# What differs from the flags' defaults. Noise costs Ant more than its reward for staying up, unless it is small.
TASK_DEFAULTS: dict[str, dict[str, Any]] = {
    "Ant-v5": {"target": 5000, "std": 0.25, "final_std": 0.1, "steps": 16, "epochs": 4, "eval_every": 40},
    "HalfCheetah-v5": {"target": 5000, "std": 0.7, "final_std": 0.2, "max_pitch": 1.0},
    "Humanoid-v5": {"target": 6000, "std": 0.6, "final_std": 0.25, "eval_every": 50, "seconds": 300},
    "InvertedPendulum-v5": {"target": 1000, "std": 0.2, "final_std": 0.1, "eval_every": 5, "stop_at_target": True},
}
_SOFTWARE_DEFAULTS = {"num_envs": 256, "hidden": (64, 64), "eval_episodes": 16}
_FIXED = ("seed", "num_envs", "steps", "hidden", "actor_key", "critic_key")  # for the life of a run


def _positive(default: float, text: str, most: float = math.inf) -> Any:
    return field(default=default, metadata={"help": text, "most": most})


@dataclass(frozen=True)
class Settings:
    task: str
    set: Mapping[str, Any] = field(default_factory=dict)  # keywords of the env
    seed: int = 0
    target: float | None = None
    stop_at_target: bool = False
    hidden: tuple[int, ...] = (256, 128, 128)
    actor_key: str = "actor"
    critic_key: str = "critic"
    seconds: float = _positive(120.0, "stop by this time, which includes compiling and evaluating")
    updates: int = _positive(10**9, "stop after so many updates")
    num_envs: int = _positive(4096, "worlds")
    steps: int = _positive(32, "of each world for one update")
    epochs: int = _positive(5, "passes over each rollout")
    minibatches: int = _positive(4, "in each pass")
    lr: float = _positive(1e-3, "the critic's learning rate, and the actor's first")
    kl: float = _positive(0.03, "the actor's learning rate adapts so that an update moves the policy this far")
    clip: float = _positive(0.3, "of the probability ratio")
    gamma: float = _positive(0.99, "the discount", most=1)
    gae_lambda: float = _positive(0.95, "of the advantage estimate", most=1)
    std: float = _positive(0.5, "of the action noise at first, where the bounds are at ±1")
    final_std: float = _positive(0.15, "what the noise decays to")
    std_half_life: float = _positive(200.0, "of that decay, in updates")
    max_pitch: float = _positive(math.inf, "in training only, a planar runner has fallen past this angle")
    eval_every: int = _positive(25, "updates between evaluations, which add no noise")
    eval_episodes: int = _positive(128, "in each evaluation")

    def __post_init__(self) -> None:
        """JSON and argparse give lists in place of tuples."""
        keywords = {name: tuple(x) if isinstance(x, list) else x for name, x in self.set.items()}
        vars(self).update(hidden=tuple(self.hidden), set=keywords)

    def noise(self, update: int) -> float:
        return float(self.final_std + (self.std - self.final_std) * 0.5 ** (update / self.std_half_life))


def file_stem(task: str) -> str:
    return plain_id(task).rpartition(":")[2]


def new_settings(given: Mapping[str, Any], is_software: bool) -> Settings:
    defaults = TASK_DEFAULTS.get(plain_id(given["task"]), {}) | _tasks_own(given["task"])
    return Settings(**{**defaults, **(_SOFTWARE_DEFAULTS if is_software else {}), **given})


def _tasks_own(name: str) -> dict[str, Any]:
    """The task's `train_settings`, checked as the flags are."""
    task, known = find_task(name), {x.name: x for x in fields(Settings) if x.name not in ("task", "set", "seed")}
    own = dict(task.train_settings)
    for key, value in own.items():
        if key not in known:
            raise ValueError(f"{task_id(task)}.train_settings has {key!r}, which is no setting{suggestion(key, known)}")
        where, setting = f"{task_id(task)}.train_settings[{key!r}]", known[key]
        if key == "hidden":
            own[key] = [whole_number(width, where, 1) for width in np.ravel(value).tolist()]
        elif setting.type is int:
            own[key] = whole_number(value, where, 1)
        else:
            own[key] = checked_value(where, value, 0.0 if key == "target" else setting.default)
            if setting.metadata and not 0 < own[key] <= setting.metadata["most"]:
                raise ValueError(f"{where} must be in (0, {setting.metadata['most']}], got {value}")
    return own


def resumed_settings(given: Mapping[str, Any], saved: Settings) -> Settings:
    settings = replace(saved, **{**given, "set": {**saved.set, **given["set"]}})
    for name in _FIXED:
        if (new := getattr(settings, name)) != (old := getattr(saved, name)):
            raise ValueError(f"--resume cannot change --{name.replace('_', '-')} from {old} to {new}")
    return settings
