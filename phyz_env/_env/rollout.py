"""Runs a policy and the worlds for many steps without leaving the GPU."""

import secrets
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from gymnasium.spaces import Box
from numpy.typing import ArrayLike, NDArray

from phyz_env._assets import shader
from phyz_env._checks import LARGEST, checked_value, whole_number
from phyz_env._env.policy import Policy, check_fit, checked_clip, per_entry
from phyz_env._env.results import ResultReader
from phyz_env._env.stepper import Stepper
from phyz_env._gpu import runtime
from phyz_env._gpu.commands import Command, Copy, join
from phyz_env._gpu.errors import DeviceMismatchError, LimitError
from phyz_env._gpu.host import copy_into, fresh_copy
from phyz_env._gpu.receipt import Receipt
from phyz_env._gpu.tensor import Tensor
from phyz_env._migrations import rollout_state
from phyz_env._observations import Observations, chosen_entry, each, entries, packed
from phyz_env._program.buffers import Status
from phyz_env._program.program import FINAL, INFO
from phyz_env.compute._mlp import MLP, check_input, forward_commands


@dataclass(frozen=True, eq=False)
class Rollout:
    """T steps of N worlds. Arrays have the shape (T, N, ...) unless stated.

    Where the observation space is a Dict, the three kinds of observations are dicts of such arrays.

    Attributes:
        observations: What each action was chosen from, before normalisation.
        actions: As sampled, before any clipping.
        log_probs: The log density of each action; 0 without noise.
        ignored: In next-step mode, where the step only reset the world, and so is no transition to learn from.
        final_observations: (K, size): the last observation of each episode that ended, in the order of
            `np.nonzero(terminated | truncated)`.
        last_observations: (N, size): what the next step would start from.
        receipt: All that the device did from the first step to the last.
        terms: Each term of the reward that the info reports, if `rollout` was asked for them.
    """

    observations: Observations
    actions: NDArray[np.float32]
    log_probs: NDArray[np.float32]
    rewards: NDArray[Any]
    terminated: NDArray[np.bool_]
    truncated: NDArray[np.bool_]
    ignored: NDArray[np.bool_]
    diverged: NDArray[np.bool_]
    contact_overflow: NDArray[np.bool_]
    final_observations: Observations
    last_observations: Observations
    receipt: Receipt
    terms: dict[str, NDArray[Any]] = field(default_factory=dict, kw_only=True)

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(rollout_state(state))


class Collector:
    """Keeps the buffers and commands of the latest rollout, for the next with the same policy and length."""

    def __init__(
        self,
        stepper: Stepper,
        reader: ResultReader,
        same_step: bool,
        task: str | None,
        clipped_to: Box | None,
        first_world: int = 0,
    ) -> None:
        self._task, self._clipped_to, self._first_world = task, clipped_to, first_world
        self._uploaded: tuple[Policy, MLP] | None = None
        self._stepper, self._reader, self._same_step = stepper, reader, same_step
        self._buffers = buffers = stepper.buffers
        self._observations, self._actions = buffers.observations(), buffers.actions
        device, (count, nu) = buffers.device, self._actions.shape
        self._clip = runtime.permanent(device, ())
        self._settings, self._deviations = runtime.permanent(device, 8, np.uint32), runtime.permanent(device, nu)
        self._draws = runtime.permanent(device, count, np.uint32)
        self._mean = runtime.permanent(device, (count, nu))
        self._log_probs = runtime.permanent(device, count)
        self._key = _key(secrets.randbits(64))
        self._planned: tuple[MLP, int, str | None, Command, tuple[str, ...]] | None = None

    def configure(
        self,
        policy: MLP | Policy,
        steps: int,
        action_std: ArrayLike | None,
        observation_mean: ArrayLike,
        observation_std: ArrayLike,
        observation_clip: float | None,
        observation_key: str | None,
        seed: int | None,
        terms: bool = False,
    ) -> None:
        if isinstance(policy, Policy) and policy.observation_key is not None:
            if observation_key not in (None, policy.observation_key):
                raise ValueError(
                    f"the policy reads the observation {policy.observation_key!r}, not {observation_key!r}"
                )
            observation_key = policy.observation_key
        seen = chosen_entry(self._observations, observation_key)
        if len(seen.shape) != 2:
            raise ValueError(f"a policy reads one axis, but {observation_key!r} has the shape {seen.shape[1:]}")
        (count, nu), size = self._actions.shape, seen.shape[1]
        if isinstance(policy, Policy):
            check_fit(policy, self._task, size, nu)
            self._check_bounds(policy)
            if np.any(observation_mean != 0) or np.any(observation_std != 1) or observation_clip is not None:
                raise ValueError("a Policy has its own observation_mean, observation_std and observation_clip")
            observation_mean, observation_std = policy.observation_mean, policy.observation_std
            observation_clip = policy.observation_clip
        else:
            self._check_policy(policy, seen, nu)
        steps = whole_number(steps, "steps", 0)
        mean = per_entry(observation_mean, "observation_mean", size, positive=False)
        deviation = per_entry(observation_std, "observation_std", size)
        noise = per_entry(1.0 if action_std is None else action_std, "action_std", nu)
        clip = np.array(min(checked_clip(observation_clip), LARGEST), np.float32)
        key = None if seed is None else _key(whole_number(seed, "seed", 0))
        self._terms = self._buffers.program.reward_terms if checked_value("terms", terms, False) else ()
        if isinstance(policy, Policy):
            policy = self._upload(policy)
        if self._planned != (policy, steps, observation_key, self._stepper.step_command, self._terms):
            self._plan(policy, steps, observation_key)
        if key is not None:
            self._key = key
            self._draws.write(np.zeros(count, np.uint32))
        self._clip.write(clip)
        self._columns.write(np.column_stack([mean, deviation]))
        self._deviations.write(noise)
        self._settings.write(np.array([*self._key, nu, action_std is not None, self._first_world, 0, 0, 0], np.uint32))

    def run(self) -> Receipt:
        """Queues all steps without waiting."""
        with self._buffers.device.track() as receipt:
            for command in self._submits:
                runtime.submit(self._buffers.device, [command])
        return receipt

    def download(self, receipt: Receipt, dtype: np.dtype[Any]) -> Rollout:
        fields = self._buffers.program.observations
        tensors = self._records | {"last " + name: self._buffers.result(name) for name in fields.values()}
        with runtime.submit_read(self._buffers.device, (), list(tensors.values())) as arrays:
            got = dict(zip(tensors, arrays, strict=True))

            def observations(prefix: str) -> Observations:
                return packed((key, got[prefix + name]) for key, name in fields.items())

            def following(before: NDArray[Any], last: NDArray[Any]) -> NDArray[Any]:
                return np.concatenate([before[1:][ended[:-1]], last[ended[-1:].any(axis=0)]])

            def allocated(rows: NDArray[Any]) -> NDArray[Any]:
                copy_into(result := self._reader.allocate(rows.shape, dtype), rows)
                return result

            status = got["status"].astype(np.uint8)
            if status.size:
                self._reader.faults(got["status"])
            flags = {flag: status & int(flag) != 0 for flag in Status}
            ended = flags[Status.TERMINATED] | flags[Status.TRUNCATED]
            terms = {name: fresh_copy(got[INFO + name], dtype) for name in self._terms}
            if self._same_step:
                finals = each(lambda rows: rows[ended], observations(FINAL))
                for name, values in terms.items():
                    values[ended] = got[FINAL + INFO + name][ended]
            else:
                finals = each(following, observations(""), observations("last "))
            return Rollout(
                each(allocated, observations("")),
                fresh_copy(got["actions"]),
                fresh_copy(got["log_probs"]),
                fresh_copy(got["rewards"], dtype),
                flags[Status.TERMINATED],
                flags[Status.TRUNCATED],
                flags[Status.RESET] & ~ended,
                flags[Status.DIVERGED],
                flags[Status.CONTACT_OVERFLOW],
                each(lambda rows: rows.astype(dtype, copy=False), finals),
                each(allocated, observations("last ")),
                receipt,
                terms=terms,
            )

    def noise(self) -> NDArray[np.uint32]:
        """For each world, the two words of the noise's key and the number of its draws."""
        draws = self._draws.numpy()
        return np.column_stack([np.tile(np.array(self._key, np.uint32), (len(draws), 1)), draws])

    def set_noise(self, noise: NDArray[np.uint32]) -> None:
        self._key = noise[0, :2].tolist()
        self._draws.write(noise[:, 2])

    def _check_policy(self, policy: MLP, seen: Tensor, nu: int) -> None:
        size = seen.shape[1]
        if not isinstance(policy, MLP):
            raise TypeError(f"policy must be a phyz_env.Policy or a phyz_env.compute.MLP, got {type(policy).__name__}")
        if policy.device is not self._buffers.device:
            raise DeviceMismatchError(f"policy must be on {self._buffers.device!r}, but is on {policy.device!r}")
        if (policy.sizes[0], policy.sizes[-1]) != (size, nu):
            raise ValueError(f"policy must map {size} observations to {nu} actions, but its sizes are {policy.sizes}")
        check_input(policy, seen)

    def _check_bounds(self, policy: Policy) -> None:
        """The env must clip to the policy's bounds, since a rollout records actions before clipping."""
        bounds, space = [policy.action_low, policy.action_high], self._clipped_to
        if np.isfinite(bounds).any() and (space is None or not np.array_equal(bounds, [space.low, space.high])):
            raise ValueError("a policy with action bounds needs an env with those bounds and clip_actions=True")

    def _upload(self, policy: Policy) -> MLP:
        """Reuses the MLP of the last policy of this form, and with it the commands."""
        last, mlp = self._uploaded or (None, None)
        if last is None or mlp is None or (last.sizes, last.activation) != (policy.sizes, policy.activation):
            mlp = MLP(policy.weights, policy.biases, policy.activation, device=self._buffers.device)
        elif last is not policy:
            self._uploaded = None  # An interrupted upload must not be reused.
            mlp.load(policy.weights, policy.biases)
        self._uploaded = policy, mlp
        return mlp

    def _plan(self, policy: MLP, steps: int, observation_key: str | None) -> None:
        buffers, device = self._buffers, self._buffers.device
        observations = {name: buffers.result(name) for name in buffers.program.observations.values()}
        before = observations | {"actions": self._actions, "log_probs": self._log_probs}
        after = {"rewards": buffers.result("reward"), "status": buffers.result("status", np.uint32)}
        after |= {INFO + name: buffers.result(INFO + name) for name in self._terms}
        if self._same_step:
            kept = [*observations, *(INFO + name for name in self._terms)]
            after |= {FINAL + name: buffers.result(FINAL + name) for name in kept}
        step_bytes = sum(tensor.nbytes for tensor in (before | after).values())
        most = (device.limits["max-buffer-size"] * 7 // 8 - sum(x.nbytes for x in observations.values())) // step_bytes
        if steps > most:
            raise LimitError(f"{steps} steps of {step_bytes} bytes exceed max-buffer-size: at most {most} fit")

        self._planned = None
        self._submits: list[Command] = []
        self._records: dict[str, Tensor] = {}
        for name, tensor in (before | after).items():
            self._records[name] = runtime.permanent(device, (steps, *tensor.shape), tensor.dtype)
        seen = entries(self._observations)[observation_key]
        self._columns, self._normalised = (
            runtime.permanent(device, (seen.shape[1], 2)),
            runtime.permanent(device, seen.shape),
        )
        normalise = runtime.kernel(device, shader("compute/normalise"), label="normalise")
        sample = runtime.kernel(device, shader("env/policy"), label="sample")
        outputs = (self._actions, self._log_probs, self._draws)
        act = [
            normalise.bind(self._clip, self._columns, seen, self._normalised, fold=True),
            *forward_commands(policy, self._normalised, self._mean),
            sample.bind(self._settings, self._deviations, self._mean, *outputs, n=buffers.count, fold=True),
        ]

        def record(tensors: dict[str, Tensor], step: int) -> list[Command]:
            return [
                Copy(
                    tensor,
                    runtime.view(self._records[name], step * tensor.nbytes, tensor.shape, tensor.dtype, alignment=4),
                )
                for name, tensor in tensors.items()
            ]

        together = self._stepper.steps_per_submission
        for first in range(0, steps, together):
            commands: list[Command] = []
            for step in range(first, min(first + together, steps)):
                commands += [*act, *record(before, step), self._stepper.step_command, *record(after, step)]
            self._submits.append(join(device, commands))
        self._planned = policy, steps, observation_key, self._stepper.step_command, self._terms


def _key(seed: int) -> list[int]:
    return [int(word) for word in np.random.SeedSequence(seed).generate_state(2)]
