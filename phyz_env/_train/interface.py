"""How the actor meets an env: what it reads, the scale of its actions, and its form as a `Policy`."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from phyz_env._env.policy import Policy, control_facts
from phyz_env._env.vector import PhyzVectorEnv, core_of
from phyz_env._observations import entries
from phyz_env._tasks.base import task_id
from phyz_env._train.settings import Settings

OBSERVATION_CLIP = 5.0


def layer_shapes(sizes: Sequence[int]) -> list[tuple[int, ...]]:
    """A network is one vector, which holds the weights and then the biases of each layer in turn."""
    return [shape for before, after in itertools.pairwise(sizes) for shape in ((after, before), (after,))]


@dataclass(frozen=True)
class Interface:
    """The actor's outputs have the action bounds at ±1. An unbounded action keeps its own units."""

    widths: dict[str | None, int]  # of the entry that the actor reads, and last of the critic's
    hidden: tuple[int, ...]
    low: NDArray[np.float32]
    high: NDArray[np.float32]
    labels: dict[str, Any]  # keywords of `Policy`

    @classmethod
    def of(cls, envs: PhyzVectorEnv, settings: Settings) -> Self:
        boxes, config = entries(envs.single_observation_space), core_of(envs).config
        widths = {}
        for key in [None] if None in boxes else [settings.actor_key, settings.critic_key]:
            if key not in boxes:
                raise ValueError(f"--actor-key and --critic-key must be among {list(boxes)}, got {key!r}")
            if len(shape := boxes[key].shape) != 1:
                raise ValueError(f"a network reads one axis, but the observation {key!r} has the shape {shape}")
            widths[key] = shape[0]
        actions = core_of(envs).action_space
        if not actions.low.size:
            raise ValueError(f"{settings.task} has no actions to learn: give it actuators, or --set actuation=motors")
        labels = {"task": task_id(config.task), "observation_key": next(iter(widths))} | control_facts(config)
        return cls(widths, settings.hidden, actions.low, actions.high, labels)

    @property
    def actor_sizes(self) -> tuple[int, ...]:
        return next(iter(self.widths.values())), *self.hidden, len(self.low)

    @property
    def critic_sizes(self) -> tuple[int, ...]:
        return next(reversed(self.widths.values())), *self.hidden, 1

    @property
    def bounded(self) -> NDArray[np.bool_]:
        return np.asarray(np.isfinite(self.high - self.low) & (self.high > self.low))

    @property
    def centre(self) -> NDArray[np.float32]:
        return np.asarray((np.where(self.bounded, self.high, 1) + np.where(self.bounded, self.low, -1)) / 2, np.float32)

    @property
    def scale(self) -> NDArray[np.float32]:
        return np.asarray(np.where(self.bounded, self.high - self.low, 2) / 2, np.float32)

    def policy(self, actor: NDArray[np.float32] | None = None, mean: Any = 0.0, std: Any = 1.0) -> Policy:
        """With no `actor`, the policy that always takes the middle action."""
        shapes = layer_shapes(self.actor_sizes)
        ends = np.cumsum([np.prod(shape) for shape in shapes])
        parts = np.split(np.zeros(ends[-1], np.float32) if actor is None else actor, ends[:-1])
        *hidden, weight, bias = map(np.reshape, parts, shapes)
        return Policy(
            [*hidden[::2], weight * self.scale[:, None]],
            [*hidden[1::2], bias * self.scale + self.centre],
            "swish",
            observation_mean=mean,
            observation_std=std,
            observation_clip=OBSERVATION_CLIP,
            action_low=self.low,
            action_high=self.high,
            **self.labels,
        )
