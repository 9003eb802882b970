"""One vector env whose worlds are shared out among Ray actors, one for each GPU. It needs the extra `ray`."""

import inspect
import itertools
import math
import numbers
import os
import time
import warnings
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, NoReturn

import numpy as np
from gymnasium import error
from gymnasium.vector import AutoresetMode, VectorEnv
from numpy.typing import ArrayLike

from phyz_env._checks import as_float32, whole_number
from phyz_env._env import arguments
from phyz_env._env.attributes.by_name import checked_attribute_mask, merged, spread
from phyz_env._env.attributes.streams import check_distinct
from phyz_env._env.attributes.varied_values import one_for_each
from phyz_env._env.checkpoint.format import Checkpoint, Resumable
from phyz_env._env.checkpoint.state import action_spaces, generator_restorer, generator_states
from phyz_env._env.policy import Policy
from phyz_env._env.results import Info, Mask, StepResult
from phyz_env._env.rollout import Rollout
from phyz_env._env.vector import PhyzVectorEnv
from phyz_env._gpu.adapters import AdapterInfo
from phyz_env._gpu.assigned import assigned_adapter
from phyz_env._gpu.device import Device
from phyz_env._gpu.errors import GpuError
from phyz_env._load.load import GivenModel, is_xml, resolve_model
from phyz_env._observations import Observations, batched_box, batched_space
from phyz_env._tasks.resolve import GivenTask, names_task, over_env_keywords
from phyz_env.adapters._shards import Reply, Shard, join, join_infos, join_rollouts
from phyz_env.compute._moments import START, Moments

try:
    import ray
except ImportError as missing:
    raise ImportError("phyz_env.adapters.ray needs Ray: install phyz-env with its extra [ray]") from missing

__all__ = ["ActorLostError", "RayVectorEnv"]


class ActorLostError(GpuError):
    """An actor died or did not answer in time. Its worlds are gone, so the env is closed."""


class _Actor(Shard):
    def build(self, source: Any, worlds: range, keywords: dict[str, Any]) -> dict[str, Any]:
        if keywords.get("gpu") is None and (assigned := ray.get_gpu_ids()):
            keywords = keywords | {"gpu": assigned_adapter(assigned[0])}
        return super().build(source, worlds, keywords)


class RayVectorEnv(VectorEnv[Any, Any, Any], Resumable):
    """Behaves as one `PhyzVectorEnv` of `num_envs` worlds, without the members that are tensors on one device.

    Args:
        id: A task as `make_vec` takes it, or a model as `PhyzVectorEnv` does. Every node must have the files.
        num_envs: The number of worlds in all.
        num_actors: By default, one for each GPU of the cluster, or one if it has none.
        actor_options: Ray's options for each actor. They start from `num_cpus=1`, and `num_gpus=1` if there are GPUs.
        timeout: The seconds that a call may wait for the actors, to be scheduled and to compile too. None has no limit.
        **keywords: Those of `phyz_env.make_vec` for a task, or of `PhyzVectorEnv` for a model.

    Attributes:
        shards: The range of worlds of each actor.
        adapters: The adapter of each actor.
    """

    def __init__(
        self,
        id: GivenModel | GivenTask,
        num_envs: int = 1,
        *,
        num_actors: int | None = None,
        actor_options: Mapping[str, Any] | None = None,
        timeout: float | None = 300.0,
        **keywords: Any,
    ) -> None:
        self._actors: list[Any] = []
        self._pending: list[Any] | None = None
        self.num_envs = whole_number(num_envs, "num_envs", 1)
        if timeout is not None and not (isinstance(timeout, numbers.Real) and timeout > 0):
            raise ValueError(f"timeout must be a positive number of seconds or None, got {timeout!r}")
        self._timeout = None if timeout == math.inf else timeout
        if isinstance(keywords.get("gpu"), Device):
            raise TypeError("gpu must be an adapter's index or name, since a Device cannot leave its process")
        if keywords.get("render_mode") is not None:
            raise ValueError("RayVectorEnv has no render_mode: watch a PhyzVectorEnv, or take frames with observe=")
        count, options = _plan(self.num_envs, num_actors, actor_options)
        edges = [self.num_envs * k // count for k in range(count + 1)]
        self.shards = tuple(itertools.starmap(range, itertools.pairwise(edges)))
        task: Any = id if names_task(id) else keywords.get("task")
        fitted = over_env_keywords(task, keywords)
        id = id if names_task(id) else _portable(id, fitted)
        if "xml_file" in keywords:
            keywords["xml_file"] = _portable(keywords["xml_file"], fitted)
        try:
            for _ in self.shards:
                self._actors.append(ray.remote(_Actor).options(**options).remote())
            built = self._run("build", ((id, worlds, keywords) for worlds in self.shards))
        except BaseException:
            self.close()
            raise

        first = built[0]
        self.adapters: tuple[AdapterInfo, ...] = tuple(each["adapter"] for each in built)
        self.single_observation_space = first["single_observation_space"]
        self.single_action_space = first["single_action_space"]
        self.observation_space = batched_space(first["single_observation_space"], self.num_envs)
        self.action_space = batched_box(first["single_action_space"], self.num_envs)
        self.metadata, spec = first["metadata"] | {"render_modes": []}, first["spec"]
        self.spec = spec and replace(spec, kwargs=spec.kwargs | {"num_envs": self.num_envs, "gpu": keywords.get("gpu")})
        self.autoreset_mode: AutoresetMode = first["autoreset_mode"]
        self.frame_skip: int = first["frame_skip"]
        self.dt: float = first["dt"]
        self.max_episode_steps: int | None = first["max_episode_steps"]
        self.layout: str = first["layout"]
        self._varied: dict[str, tuple[int, ...]] = first["varied"]
        self._started = False
        self._moments = Moments()  # The wrappers read it.
        self._ended = np.zeros(self.num_envs, bool)  # Kept only with autoreset disabled.

    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> tuple[Observations, Info]:
        """As `PhyzVectorEnv.reset`."""
        self._check_idle("reset")
        seeds, mask = arguments.checked_reset(seed, options, self.num_envs, started=self._started)
        firsts = [part.start if isinstance(part, range) else part for part in self._split(seeds)]
        self._moments.advance(mask)  # In case the reset is interrupted.
        observations, infos = zip(*self._run("reset", zip(firsts, self._split(mask), strict=True)), strict=True)
        self._moments.go_to(START, mask)
        self._started = True
        self._ended[slice(None) if mask is None else mask] = False
        return join(observations), join_infos(infos, self.shards)

    def step(self, actions: ArrayLike, *, mask: Mask | None = None) -> StepResult:
        """As `PhyzVectorEnv.step`."""
        return self._finish(self._receive(self._begin(actions, mask, "step"), "step"))

    def step_async(self, actions: ArrayLike) -> None:
        """Starts a step and returns at once, so that the caller can work until `step_wait`."""
        self._pending = self._begin(actions, None, "step_async")

    def step_wait(self) -> StepResult:
        """The results of the step that `step_async` started."""
        self._check_open("step_wait")
        if self._pending is None:
            raise error.NoAsyncCallError("step_wait needs a step_async before it", "step")
        replies = self._receive(self._pending, "step")  # An interrupted wait can be repeated.
        self._pending = None
        return self._finish(replies)

    def rollout(self, policy: Policy, steps: int, **keywords: Any) -> Rollout:
        """As `PhyzVectorEnv.rollout`, run inside the actors: only the policy and the batch travel."""
        self._check_running("rollout")
        inspect.signature(PhyzVectorEnv.rollout).bind(self, policy, steps, **keywords)
        if not isinstance(policy, Policy):
            raise TypeError(f"policy must be a phyz_env.Policy, which is on no device; got {type(policy).__name__}")
        self._moments.advance()
        return join_rollouts(self._run("rollout", [(ray.put(policy), steps, keywords)] * len(self.shards)))

    def render(self) -> None:
        raise error.UnsupportedMode("this env has no render mode")

    def call(self, name: str, *args: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Calls a method of every world, or reads an attribute of each."""
        if name == "spec":
            return (self.spec,) * self.num_envs
        self._check_idle(f"call({name!r})")
        requests: Iterable[Any] = [(name, args, kwargs)] * len(self.shards)
        if name == "set_state":
            requests = ((name, state, {}) for state in self._split_state(*args, **kwargs))
        return tuple(_writable(value) for values in self._run("call", requests) for value in values)

    def get_attr(self, name: str) -> tuple[Any, ...]:
        """An attribute of each world, under the name that Gymnasium's env has for it."""
        return self.call(name)

    def set_attr(self, name: str, values: Any, *, mask: Mask | None = None) -> None:
        """As `PhyzVectorEnv.set_attr`."""
        self._check_idle("set_attr")
        before: Sequence[Any] = self.get_attr(name) if name != "set_state" else (None,) * self.num_envs
        mask = checked_attribute_mask(name, mask, self.num_envs)
        if name in self._varied:
            values = list(one_for_each(name, values, self._varied[name], self.num_envs))
        values = spread(values, np.ndim(before[0]) if isinstance(values, np.ndarray) else 0, self.num_envs)
        values = values if mask is None else merged(values, before, mask)
        if name == "np_random":
            check_distinct(values)
        replies = self._receive(self._send("set_attr", ((name, part) for part in self._split(values))), "set_attr")
        if any(reply.error for reply in replies):  # The others have taken their values.
            self._receive(self._send("set_attr", ((name, part) for part in self._split(before))), "set_attr")
        self._values(replies)

    def set_table(self, name: str, values: ArrayLike) -> None:
        """As `PhyzVectorEnv.set_table`."""
        self._check_idle("set_table")
        self._run("set_table", [(name, ray.put(as_float32(values, "a table")))] * len(self.shards))

    @property
    def np_random(self) -> Any:
        """Copies of the worlds' generators. Assign to this to change their streams."""
        return self.get_attr("np_random")

    @np_random.setter
    def np_random(self, generators: Any) -> None:
        self.set_attr("np_random", generators)

    @property
    def np_random_seed(self) -> Any:
        return self.get_attr("np_random_seed")

    def close_extras(self, **kwargs: Any) -> None:
        actors, self._actors, self._pending = self._actors, [], None
        # After a shutdown they are gone. Using them would start Ray again, or be refused by its next instance.
        if actors and ray.is_initialized():
            for actor in actors:
                with suppress(Exception):
                    ray.kill(actor)

    def __reduce__(self) -> NoReturn:
        raise TypeError("a RayVectorEnv cannot be copied or pickled; build another, and load a checkpoint into it")

    def _capture(self) -> Checkpoint:
        self._check_running("save_checkpoint")
        checkpoint = Checkpoint.joined(self._run("capture", [()] * len(self.shards)))
        checkpoint.header["generators"] = generator_states(action_spaces(self))
        return checkpoint

    def _resume(self, checkpoint: Checkpoint) -> tuple[Observations, Info]:
        self._check_idle("load_checkpoint")
        checkpoint.check_count(self.num_envs)
        restore_spaces = generator_restorer(action_spaces(self), checkpoint)
        parts = [(ray.put(checkpoint.part(worlds)),) for worlds in self.shards]
        self._run("check", parts)
        self._moments.advance()
        observations, infos, ended = zip(*self._run("resume", parts), strict=True)
        restore_spaces()
        self._started, self._ended = True, np.concatenate(ended) & (self.autoreset_mode == AutoresetMode.DISABLED)
        return join(observations), join_infos(infos, self.shards)

    def _begin(self, actions: ArrayLike, mask: Mask | None, call: str) -> list[Any]:
        """Checks the arguments for all shards first, so that an error leaves every shard unchanged."""
        self._check_running(call)
        mask = None if mask is None else arguments.checked_mask(mask, self.num_envs, "mask")
        values, dtype = arguments.checked_actions(actions, self.action_space.shape or ())
        arguments.check_none_ended(self._ended, mask)
        self._moments.advance(mask)
        return self._send("step", zip(self._split(values.astype(dtype, copy=False)), self._split(mask), strict=True))

    def _finish(self, replies: list[Reply]) -> StepResult:
        *arrays, infos = zip(*self._values(replies), strict=True)
        observations, rewards, terminated, truncated = map(join, arrays)
        if self.autoreset_mode == AutoresetMode.DISABLED:
            self._ended |= terminated | truncated
        return observations, rewards, terminated, truncated, join_infos(infos, self.shards)

    def _split(self, rows: Any) -> list[Any]:
        return [None if rows is None else rows[worlds.start : worlds.stop] for worlds in self.shards]

    def _split_state(self, qpos: Any, qvel: Any) -> Iterable[tuple[Any, ...]]:
        parts = []
        for name, value in (("qpos", qpos), ("qvel", qvel)):
            rows = as_float32(value, name)
            if not np.isfinite(rows).all():
                raise ValueError(f"{name} must be finite as float32")
            if rows.ndim == 2 and len(rows) not in (1, self.num_envs):
                raise ValueError(f"{name} must have one row or {self.num_envs}, got {len(rows)}")
            parts.append(
                self._split(np.asarray(value)) if rows.ndim == 2 and len(rows) > 1 else [value] * len(self.shards)
            )
        return zip(*parts, strict=True)

    def _run(self, method: str, requests: Iterable[Sequence[Any]]) -> list[Any]:
        return self._values(self._receive(self._send(method, requests), method))

    def _send(self, method: str, requests: Iterable[Sequence[Any]]) -> list[Any]:
        return [actor.run.remote(method, *request) for actor, request in zip(self._actors, requests, strict=True)]

    def _receive(self, calls: list[Any], method: str) -> list[Reply]:
        """Takes the replies as they come, so that a death shows at once, however busy the other actors are."""
        deadline = None if self._timeout is None else time.monotonic() + self._timeout
        replies: dict[Any, Reply] = {}
        while waiting := [call for call in calls if call not in replies]:
            left = None if deadline is None else max(0.0, deadline - time.monotonic())
            ready, _ = ray.wait(waiting, timeout=left)
            if not ready:
                hint = "; the cluster may lack the free resources that actor_options ask for" * (method == "build")
                self._lose(calls.index(waiting[0]), f"did not finish {method} within timeout={self._timeout:g} s{hint}")
            try:
                replies[ready[0]] = ray.get(ready[0])
            except ray.exceptions.RayError as failure:
                self._lose(calls.index(ready[0]), f"was lost during {method}", failure)
        return [replies[call] for call in calls]

    def _values(self, replies: list[Reply]) -> list[Any]:
        for message in {str(message): message for reply in replies for message in reply.warnings}.values():
            warnings.warn(message, stacklevel=4)
        for k, reply in enumerate(replies):
            if reply.error is not None:
                reply.error.add_note(f"Raised in {self._name(k)}, which counts its own worlds from 0.")
                raise reply.error
        return [reply.value for reply in replies]

    def _lose(self, k: int, what: str, cause: Exception | None = None) -> NoReturn:
        self.close()
        raise ActorLostError(f"{self._name(k)} {what}. The env is closed: build a new one to go on") from cause

    def _name(self, k: int) -> str:
        return f"actor {k} (worlds {self.shards[k][0]} to {self.shards[k][-1]})"

    def _check_open(self, call: str) -> None:
        if not ray.is_initialized():
            self.close()
        if self.closed:
            raise error.ClosedEnvironmentError(f"{call} was called after close, or after Ray was shut down")

    def _check_idle(self, call: str) -> None:
        self._check_open(call)
        if self._pending is not None:
            raise error.AlreadyPendingCallError(f"{call} was called between step_async and step_wait", "step")

    def _check_running(self, call: str) -> None:
        self._check_idle(call)
        if not self._started:
            raise error.ResetNeeded(f"{call} was called before reset")


def _plan(num_envs: int, num_actors: int | None, given: Mapping[str, Any] | None) -> tuple[int, dict[str, Any]]:
    """How many actors to start, and their options."""
    if not ray.is_initialized():
        raise RuntimeError("call ray.init() before building a RayVectorEnv")
    resources = ray.cluster_resources()
    gpus = int(resources.get("GPU", 0))
    count = min(gpus or 1, num_envs) if num_actors is None else whole_number(num_actors, "num_actors", 1)
    if count > num_envs:
        raise ValueError(f"num_actors must be at most num_envs={num_envs}, got {count}")
    options = {"num_cpus": 1, "num_gpus": min(gpus, 1), **(given or {})}
    if options.get("max_restarts") or options.get("max_concurrency", 1) != 1:
        raise ValueError("actor_options cannot allow restarts or concurrency: an actor's worlds live and step in order")
    for resource in ("GPU", "CPU") if given is None else ():
        if count * options[f"num_{resource.lower()}s"] > (total := resources.get(resource, 0)):
            raise ValueError(
                f"{count} actors need a {resource} each, but the cluster has {total:g}; to share them, or to wait for "
                f"the cluster to grow, give actor_options={{'num_{resource.lower()}s': ...}}"
            )
    return count, options


def _portable(source: Any, keywords: Mapping[str, Any]) -> Any:
    """The model as an absolute path or compiled, since an actor has its own folder and cannot receive an `MjSpec`."""
    if is_xml(source) or not isinstance(source, str | os.PathLike | None):
        return resolve_model(source, arguments.checked_edits(keywords))
    return os.path.abspath(source) if source is not None and os.path.isfile(source) else source


def _writable(value: Any) -> Any:
    """Ray's arrays are read-only views of its object store."""
    return value.copy() if isinstance(value, np.ndarray) else value
