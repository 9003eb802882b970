"""A task as a `gymnasium.Env` over MuJoCo itself."""

import warnings
from collections import Counter
from collections.abc import Iterator
from typing import Any

import mujoco
import numpy as np
from gymnasium import Env, error, spaces
from numpy.typing import ArrayLike, NDArray

from phyz_env._checks import LARGEST, checked_value, whole_number
from phyz_env._env import arguments
from phyz_env._env.config import EnvConfig
from phyz_env._env.results import Info
from phyz_env._env.single import single_config
from phyz_env._load.load import GivenModel
from phyz_env._load.messages import mujoco_warnings
from phyz_env._observations import Observations, as_space, each, entries
from phyz_env._program import suspects
from phyz_env._program.buffers import DIVERGED_STATE
from phyz_env._reference.world import MujocoWorld, Seen
from phyz_env._tasks.base import Task, keyword_defaults, parameters
from phyz_env._tasks.goals import call_with, goal_methods
from phyz_env._tasks.methods import Outcome

_BLOW_UPS = [int(getattr(mujoco.mjtWarning, f"mjWARN_BAD{name}")) for name in ("QPOS", "QVEL", "QACC")]


class ReferenceEnv(Env[Any, Any]):
    """Runs a task's methods untraced, on float64 numpy arrays, with MuJoCo as the physics. It needs no GPU.

    It takes the keywords of `PhyzEnv` but for those that draw, and applies the time limit itself. With the seed
    `s + i` and `world_index=i` it does what world i of a vector env with the seed `s` does. Building it runs one reset,
    to find the observation's shape.

    Attributes:
        task: The task, whose parameters may be set between steps.
        model: The `MjModel`, with the file's own solver settings.
        data: The `MjData`.
    """

    def __init__(self, xml_file: GivenModel | None = None, *, world_index: int = 0, **keywords: Any) -> None:
        self._config: EnvConfig = single_config(xml_file, keywords, timed=True)
        if self._config.rendering is not None:
            raise ValueError("ReferenceEnv draws no frames; mujoco.Renderer and mujoco.viewer take its model and data")
        self._world = world = MujocoWorld(self._config, whole_number(world_index, "world_index", 0))
        self._started = self._seeded = False
        self.action_space = spaces.Box(*world.declared.action_bounds, dtype=np.float32)
        with mujoco_warnings(), np.errstate(all="ignore"):
            observation = self._flattened(world.reset(np.random.default_rng(0)).observation)
        world.kept["persistent"] = world.zeros("persistent")
        world.own.write({name: getattr(self._config.model, name) for name in world.own.masks})
        dtype = self._config.dtype.type
        self.observation_space = as_space(each(lambda x: spaces.Box(-np.inf, np.inf, x.shape, dtype), observation))

    @property
    def task(self) -> Task:
        return self._config.task

    @property
    def model(self) -> Any:
        return self._world.compiled

    @property
    def data(self) -> Any:
        return self._world.data

    @property
    def memory(self) -> dict[str, NDArray[np.float64]]:
        """The task's memory, which may be changed between steps."""
        return self._world.kept["memory"]

    @property
    def persistent(self) -> dict[str, NDArray[np.float64]]:
        return self._world.kept["persistent"]

    @property
    def dt(self) -> float:
        return self._config.dt

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Observations, Info]:
        super().reset(seed=seed)
        if seed is not None:
            self._world.kept["persistent"] = self._world.zeros("persistent")
        if seed is not None or not self._seeded:
            self._world.own.seed(self.np_random)
        self._seeded = True
        with mujoco_warnings():
            self._world.own.draw()
            seen = self._world.reset(self.np_random)
        self._started = True
        return self._given(seen, seen.info, self._not_finite(self._outputs(seen, {})))

    def step(self, action: ArrayLike) -> tuple[Observations, float, bool, bool, Info]:
        if not self._started:
            raise error.ResetNeeded("step was called before reset")
        world, data, limit = self._world, self.data, self._config.time_limit
        values = arguments.checked_actions(action, world.declared.action_bounds.shape[1:])[0].astype(float)
        data.warning.number[:], sums = 0, Counter[str]()
        for _ in range(self._config.options.action_repeat):
            with mujoco_warnings():
                outcome, seen = world.step(values, self.np_random)
            late = limit is not None and world.steps >= limit
            blown = data.warning.number[_BLOW_UPS].any() or not abs(self.state_vector()).max() <= DIVERGED_STATE
            fault = self._not_finite(self._results(outcome, seen, blown=blown))
            if fault or blown:
                observation, info = self._given(seen, seen.info | outcome.info, fault | {"diverged": True})
                return observation, 0.0, True, late, info
            sums.update(outcome.terms)
            terminated, truncated = bool(outcome.terminated), late or bool(outcome.truncated)
            if terminated or truncated:
                break
        terms = {name: total for name, total in sums.items() if name in outcome.info}
        observation, info = self._given(seen, seen.info | outcome.info | terms, {})
        return observation, float(sums.total()), terminated, truncated, info

    def set_state(self, qpos: ArrayLike, qvel: ArrayLike) -> None:
        self.data.qpos[:], self.data.qvel[:] = qpos, qvel
        with mujoco_warnings():
            self._world.forward()

    def state_vector(self) -> NDArray[np.float64]:
        return np.concatenate([self.data.qpos, self.data.qvel])

    def set_table(self, name: str, values: ArrayLike) -> None:
        """Replaces one of the task's tables by another of its shape."""
        self._world.set_table(name, values)

    def __setattr__(self, name: str, value: Any) -> None:
        """Takes the names that `set_attr` does, so that a `SyncVectorEnv` of these can stand in for a vector env."""
        world = vars(self).get("_world")
        if world is None or hasattr(type(self), name) or name in vars(self):
            return super().__setattr__(name, value)
        if name[0] == "_" and name[1:] in (own := parameters(self.task)):
            return setattr(self.task, name[1:], checked_value(name[1:], value, own[name[1:]]))
        for arrays in world.kept.values():
            if name in arrays:
                arrays[name] = np.broadcast_to(value, arrays[name].shape).astype(float)
                return None
        if name.removeprefix("_") in keyword_defaults(type(self.task)):
            raise AttributeError(f"setting {name} on the env would not reach its task: set it on env.task")
        return super().__setattr__(name, value)

    def __getattr__(self, name: str) -> Any:
        if "_world" in vars(self):
            known = {f"_{key}": x for key, x in parameters(self.task).items()} | self.memory | self.persistent
            if name in goal_methods(self.task):
                return lambda *args, **keywords: call_with(self.task, parameters(self.task), name, args, keywords)
            if name in known:
                return known[name]
        raise AttributeError(f"ReferenceEnv has no attribute {name!r}")

    def _flattened(self, observation: Observations) -> Observations:
        joined = self.task.flat_observation and isinstance(observation, dict)
        return np.concatenate(list(observation.values())) if joined else observation

    def _given(self, seen: Seen, info: dict[str, Any], faults: Info) -> tuple[Observations, Info]:
        """After a fault, all numbers are 0."""

        def converted(values: Any) -> Any:
            return np.array(np.zeros_like(values) if faults else values, self._config.dtype)

        return each(converted, self._flattened(seen.observation)), {
            k: converted(x)[()] for k, x in info.items()
        } | faults

    def _results(self, outcome: Outcome, seen: Seen, *, blown: bool) -> Iterator[tuple[str, Any]]:
        yield suspects.CONTROLS, self._world.ctrl
        if not blown:
            yield from ((suspects.term(name), value) for name, value in outcome.terms.items())
            yield from self._outputs(seen, outcome.info)

    def _outputs(self, seen: Seen, step_info: dict[str, Any]) -> Iterator[tuple[str, Any]]:
        yield from ((suspects.observation(key), x) for key, x in entries(self._flattened(seen.observation)).items())
        yield from ((suspects.info(name), x) for name, x in (seen.info | step_info).items())

    def _not_finite(self, named: Iterator[tuple[str, Any]]) -> Info:
        if fault := self._world.own.fault():
            warnings.warn(f"{fault.name} {fault.problem}", RuntimeWarning, stacklevel=3)
            return {"not_finite": fault.name}
        for name, values in named:
            if len(found := np.flatnonzero(~(np.abs(values) <= LARGEST))):
                what = suspects.entry(name, np.shape(values), int(found[0]))
                warnings.warn(f"{what} is not finite", RuntimeWarning, stacklevel=3)
                return {"not_finite": what}
        return {}
