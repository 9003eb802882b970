"""PPO's update. Its shapes are fixed, and it waits for the device once, to download the new policy."""

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn import functional

from phyz_env._archive import Arrays
from phyz_env._env.policy import Policy
from phyz_env._env.rollout import Rollout
from phyz_env._observations import entries
from phyz_env._train.interface import Interface
from phyz_env._train.network import CudaGraph, Moments, Network
from phyz_env._train.settings import Settings
from phyz_env.wrappers._torch import Bridge

_FALL_PENALTY = 50.0  # More than the control cost that an early end would save.
_ALIGNMENT = 4  # cuBLAS's fast TF32 kernels need rows of a multiple of so many floats.


class Batch(NamedTuple):
    """T steps of N worlds, on the learner's device."""

    observations: dict[str | None, torch.Tensor]  # of T + 1 steps
    actions: torch.Tensor
    rewards: torch.Tensor
    terminated: torch.Tensor
    truncated: torch.Tensor
    ignored: torch.Tensor


def uploaded(rollout: Rollout, interface: Interface, bridge: Bridge) -> Batch:
    small = rollout.actions, rollout.rewards, rollout.terminated, rollout.truncated, rollout.ignored
    tensors = [bridge.small(array) for array in small]
    before, last = entries(rollout.observations), entries(rollout.last_observations)
    observations = {
        key: torch.cat([bridge.observations(before[key]), bridge.observations(last[key])[None]])
        for key in interface.widths
    }
    return Batch(observations, *tensors)


def advantages(
    rewards: torch.Tensor, values: torch.Tensor, terminated: torch.Tensor, ended: torch.Tensor, gamma: float, lam: float
) -> torch.Tensor:
    """Generalised advantage estimates for T steps, from T + 1 values.

    With next-step autoreset, an episode's last step leads to its final observation. So a time limit bootstraps from
    the value of that, as any other step does.
    """
    result = rewards + gamma * values[1:] * ~terminated - values[:-1]
    rows, carried = result.unbind(), (gamma * lam * ~ended).unbind()
    for t in reversed(range(len(rows) - 1)):
        rows[t].addcmul_(carried[t], rows[t + 1])
    return result


class Learner:
    """An actor, and a critic of normalised returns.

    `_descend` reads and writes only tensors that last as long as the learner, so on CUDA it is one graph.
    """

    def __init__(self, interface: Interface, settings: Settings, device: str) -> None:
        self.interface, self.settings, self.device = interface, settings, device
        generator = torch.Generator().manual_seed(_seed(settings.seed, 0))
        self.actor = Network(interface.actor_sizes, 0.01, settings.lr, generator, device)
        self.critic = Network(interface.critic_sizes, 0.1, settings.lr, generator, device)
        self._moments = [Moments((width,), device) for width in interface.widths.values()]
        self._returns, self._shuffler = Moments((), device), torch.Generator(device)
        self._centre, self._scale, self._bounded = (
            torch.tensor(array, dtype=torch.float32, device=device)
            for array in (interface.centre, interface.scale, interface.bounded)
        )

        def zeros(*shape: int) -> torch.Tensor:
            return torch.zeros(shape, device=device)

        steps, count = settings.steps, settings.num_envs
        self._inputs = [zeros(steps + 1, count, width + -width % _ALIGNMENT) for width in interface.widths.values()]
        self._actions = zeros(steps * count, len(interface.low))
        self._columns = zeros(steps * count, 4)  # each step's weight, advantage, target, and old squared noise
        self._rows = zeros(max(1, steps * count // settings.minibatches)).long()
        self._precision, self._value_loss, self._kl = zeros(), zeros(), zeros()  # The first is 1 / (2 std²).
        self._step = CudaGraph(self._descend) if device == "cuda" else self._descend

    def observe(self, batch: Batch) -> None:
        """Adds the observations to their moments."""
        for raw, moments in zip(batch.observations.values(), self._moments, strict=True):
            moments.add(raw)

    def update(self, batch: Batch, number: int) -> None:
        settings, total, size = self.settings, len(self._actions), len(self._rows)
        self._precision.fill_(0.5 / settings.noise(number) ** 2)
        self.critic.rate.fill_(settings.lr)
        self._shuffler.manual_seed(_seed(settings.seed, number))
        with torch.no_grad():
            old_means = self._prepare(batch)
        for _ in range(settings.epochs):
            order = torch.randperm(total, generator=self._shuffler, device=self.device)
            for rows in order.split(size)[: min(settings.minibatches, total)]:
                self._rows.copy_(rows)
                self._step()
        with torch.no_grad():
            moves = (self.actor(self._inputs[0][:-1].flatten(0, 1)) - old_means).square().sum(1)
            self._kl.copy_(_mean(moves, self._columns[:, 0]) * self._precision)
            factor = (settings.kl / (self._kl + 1e-9)).clamp(0.5, 1.5).sqrt()
            self.actor.rate.mul_(factor).clamp_(1e-5, 3 * settings.lr)

    def download(self) -> tuple[Policy, dict[str, float]]:
        """The policy, and the figures of the latest update."""
        figures = {"kl": self._kl, "lr": self.actor.rate, "value_loss": self._value_loss}
        moments = self._moments[0]
        parts = [self.actor.weights.detach(), moments.mean, moments.std, torch.stack(list(figures.values()))]
        whole = torch.cat(parts).cpu()
        if not whole.isfinite().all():
            raise ValueError("the networks are no longer finite: lower --lr, or bound the rewards and observations")
        actor, mean, std, values = (part.numpy() for part in whole.split([len(part) for part in parts]))
        return self.interface.policy(actor, mean, std), dict(zip(figures, values.tolist(), strict=True))

    def state(self) -> Arrays:
        return {name: tensor.cpu().numpy().copy() for name, tensor in self._lasting().items()}

    def restore(self, arrays: Mapping[str, NDArray[Any]], name: str) -> None:
        for key, tensor in self._lasting().items():
            if key not in arrays or arrays[key].shape != tuple(tensor.shape) or arrays[key].dtype != np.float32:
                raise ValueError(f"{name} does not fit this task: its {key!r} must have shape {tuple(tensor.shape)}")
            tensor.copy_(torch.tensor(arrays[key]))

    def _lasting(self) -> dict[str, torch.Tensor]:
        parts: dict[str, Network | Moments] = {"actor": self.actor, "critic": self.critic, "returns": self._returns}
        parts |= {f"observations {k}": moments for k, moments in enumerate(self._moments)}
        return {f"{name} {key}": tensor for name, part in parts.items() for key, tensor in part.state().items()}

    def _prepare(self, batch: Batch) -> torch.Tensor:
        """Fills the tensors that `_descend` reads, and gives the actor's outputs."""
        settings, returns = self.settings, self._returns
        for raw, moments, inputs in zip(batch.observations.values(), self._moments, self._inputs, strict=True):
            inputs[..., : raw.shape[-1]] = moments.normalised(raw)
        self.observe(batch)
        rewards, terminated, ignored = batch.rewards, batch.terminated, batch.ignored
        if settings.max_pitch < math.inf:  # HalfCheetah never terminates, and would learn to slide on its back.
            fallen = has_fallen(next(iter(batch.observations.values())), settings)
            rewards, terminated = rewards - _FALL_PENALTY * fallen[1:], terminated | fallen[1:]
            ignored = ignored | fallen[:-1]

        values = self.critic(self._inputs[-1])[..., 0] * returns.std + returns.mean
        ended = terminated | batch.truncated
        gains = advantages(rewards, values, terminated, ended, settings.gamma, settings.gae_lambda)
        returns.add(targets := gains + values[:-1])
        targets = ((targets - returns.mean) / returns.std).flatten()
        weights, gains = (~ignored).flatten().float(), gains.flatten()
        gains = gains - _mean(gains, weights)
        gains = gains / (_mean(gains.square(), weights).sqrt() + 1e-8)
        self._actions.copy_((batch.actions.flatten(0, 1) - self._centre) / self._scale)
        means = self.actor(self._inputs[0][:-1].flatten(0, 1))
        self._columns.copy_(torch.stack([weights, gains, targets, (self._actions - means).square().sum(1)], 1))
        return means

    def _descend(self) -> None:
        """One step of Adam on the minibatch `_rows`."""
        inputs = [whole.flatten(0, 1).index_select(0, self._rows) for whole in self._inputs]
        weights, gains, targets, old_squares = self._columns.index_select(0, self._rows).unbind(1)
        means, clip = self.actor(inputs[0]), self.settings.clip
        squares = (self._actions.index_select(0, self._rows) - means).square().sum(1)
        ratios = ((old_squares - squares) * self._precision).clamp(max=5).exp()
        objective = torch.minimum(ratios * gains, ratios.clamp(1 - clip, 1 + clip) * gains)
        excess = functional.softshrink(means * self._bounded, 1.1).square().mean(1)  # Clipped actions have no gradient.
        value_loss = _mean((self.critic(inputs[-1])[:, 0] - targets).square(), weights)
        loss = value_loss + _mean(0.1 * excess - objective, weights)
        of_actor, of_critic = torch.autograd.grad(loss, [self.actor.weights, self.critic.weights])
        self.actor.descend(of_actor / torch.linalg.vector_norm(of_actor).clamp(min=1))
        self.critic.descend(of_critic)
        self._value_loss.copy_(value_loss.detach())


def has_fallen(observations: Any, settings: Settings) -> Any:
    return abs(observations[..., 1]) > settings.max_pitch


def best_device() -> str:
    return "cuda" if torch.cuda.is_available() else "cpu"


def rehearse(device: str, worlds: int = Settings.num_envs) -> None:
    """Makes one update on zeros, with the default size of a minibatch. CUDA loads each kernel at its first use."""
    settings, bound = Settings("", num_envs=worlds, steps=8, epochs=1, minibatches=1), np.ones(8, np.float32)
    learner = Learner(Interface({None: 64}, settings.hidden, -bound, bound, {}), settings, device)
    zeros = torch.zeros((settings.steps + 1, settings.num_envs, 64), device=device)
    rewards, flags = zeros[1:, :, 0], zeros[1:, :, 0] > 0
    learner.update(Batch({None: zeros}, zeros[1:, :, :8], rewards, flags, flags, flags), 1)
    learner.download()


@contextmanager
def tensor_cores(device: str) -> Iterator[None]:
    before = torch.get_float32_matmul_precision()
    torch.set_float32_matmul_precision("high" if device == "cuda" else "highest")
    try:
        yield
    finally:
        torch.set_float32_matmul_precision(before)


@contextmanager
def half_the_threads() -> Iterator[None]:
    """torch's threads spin, which is ruinous on busy cores."""
    before = torch.get_num_threads()
    torch.set_num_threads(max(1, before // 2))
    try:
        yield
    finally:
        torch.set_num_threads(before)


def _mean(values: torch.Tensor, weights: torch.Tensor) -> torch.Tensor:
    return (values * weights).sum() / weights.sum().clamp(min=1)


def _seed(seed: int, update: int) -> int:
    """Each update has its own stream, so a resumed run needs no generator's state."""
    return int(np.random.SeedSequence([seed, update]).generate_state(1)[0])
