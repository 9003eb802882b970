"""One world as a `gymnasium.Env`."""

from __future__ import annotations

import inspect
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from typing import Any

import numpy as np
from gymnasium import Env
from gymnasium.vector import AutoresetMode
from numpy.typing import ArrayLike, NDArray

from phyz_env._env.checkpoint.format import Checkpoint, Resumable
from phyz_env._env.checkpoint.state import capture, pickled, restorer, unpickle
from phyz_env._env.config import EnvConfig, checked_config
from phyz_env._env.core import Core
from phyz_env._env.locking import between_calls, exclusive
from phyz_env._env.render_config import RENDER_MODES
from phyz_env._env.results import Info
from phyz_env._env.vector import PhyzVectorEnv
from phyz_env._load.load import GivenModel
from phyz_env._observations import Observations, each
from phyz_env._program.randomisation.draws import DRAW_STREAM
from phyz_env._program.seeding import set_stream, stream_of
from phyz_env._tasks.goals import GOAL_METHODS
from phyz_env._tasks.resolve import over_env_keywords

_FIXED = {"num_envs": 1, "autoreset_mode": AutoresetMode.DISABLED, "max_episode_steps": -1}


class PhyzEnv(Env[Any, Any], Resumable):
    """Takes the keywords of `PhyzVectorEnv`. It never resets by itself, and leaves the time limit to `TimeLimit`."""

    # The class lists "human", or `gymnasium.make` would try pygame. An instance lists it only if there is a display.
    metadata: dict[str, Any] = {"render_modes": list(RENDER_MODES)}  # noqa: RUF012

    def __init__(self, xml_file: GivenModel | None = None, **keywords: Any) -> None:
        config = single_config(xml_file, keywords)
        core = Core(config, single=True)
        self.action_space, self.observation_space = core.action_space, core.observation_space
        self.metadata = {name: core.metadata[name] for name in ("render_modes", "render_fps")}
        self.gpu, self.world_state = core.device, core.buffers.world_state
        self.render_mode = config.keywords["render_mode"]
        self._rebuild = partial(PhyzEnv, config.keywords["xml_file"], **keywords | {"vary": config.keywords["vary"]})
        self._core = core

    @exclusive
    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Observations, Info]:
        self._core.check_open("reset")
        super().reset(seed=seed)
        if seed is not None:
            self._core.streams.assign([self.np_random])
            self._core.attributes.extra.clear_persistent([seed], None)
        with self._sharing_stream():
            observations, info = self._core.reset(None, None)
        return each(_first_row, observations), _first(info)

    @exclusive
    def step(self, action: ArrayLike) -> tuple[Observations, float, bool, bool, Info]:
        core = self._core
        core.check_running("step")
        with self._sharing_stream() if core.buffers.program.steps_draw else nullcontext():
            observations, rewards, terminated, truncated, info = core.finish_step(core.start_step(action, None, "step"))
        return (
            each(_first_row, observations),
            float(rewards[0]),
            bool(terminated[0]),
            bool(truncated[0]),
            _first(info),
        )

    @exclusive
    def render(self) -> Any:
        return self._core.render(self.render_mode)[0]

    @exclusive
    def close(self) -> None:
        self._core.release()

    def set_state(self, qpos: ArrayLike, qvel: ArrayLike) -> None:
        self._call("set_state", qpos, qvel)

    @exclusive
    def set_table(self, name: str, values: ArrayLike) -> None:
        """Replaces one of the task's tables by another of its shape."""
        self._core.set_table(name, values)

    def state_vector(self) -> NDArray[np.float64]:
        return np.asarray(self._call("state_vector"))

    @exclusive
    def __reduce__(self) -> tuple[Any, ...]:
        return self._rebuild, (), {"spec": self.spec} | pickled(self._core, self._checkpoint)

    def __setstate__(self, state: dict[str, Any]) -> None:
        unpickle(self._core, state, self._restore)
        vars(self).update(state)

    def __getattr__(self, name: str) -> Any:
        if not self._forwards(name):
            raise AttributeError(f"PhyzEnv has no attribute {name!r}")
        return partial(self._call, name) if name in GOAL_METHODS else self._call(name)

    def __setattr__(self, name: str, value: Any) -> None:
        if self._forwards(name) and name not in vars(self):
            self._set(name, value)
            return
        if name == "np_random" and DRAW_STREAM in self._core.buffers.program.state:  # It also seeds `vary`'s draws.
            self._set(name, value)
        if "_core" in vars(self) and not hasattr(self, name) and name != "_elapsed_steps":
            self._core.attributes.check_not_meant(name, "set {}")
        super().__setattr__(name, self._core.config.portable(value) if name == "spec" else value)

    @exclusive
    def _call(self, name: str, /, *args: Any, **keywords: Any) -> Any:
        return self._core.call(name, args, keywords)[0]

    @exclusive
    def _set(self, name: str, value: Any) -> None:
        self._core.set_attr(name, [value])

    @between_calls
    def _capture(self) -> Checkpoint:
        self._core.check_running("save_checkpoint")
        return self._checkpoint()

    @between_calls
    def _resume(self, checkpoint: Checkpoint) -> tuple[Observations, Info]:
        self._core.check_open("load_checkpoint")
        self._restore(checkpoint)
        observations, info = self._core.latest()
        return each(_first_row, observations), _first(info)

    def _checkpoint(self) -> Checkpoint:
        checkpoint = capture(self._core, self._generator_owners())
        checkpoint.header["np_random_seed"] = self._np_random_seed
        return checkpoint

    def _restore(self, checkpoint: Checkpoint) -> None:
        restorer(self._core, self._generator_owners(), checkpoint)()
        self._np_random_seed = checkpoint.header.get("np_random_seed")

    def _generator_owners(self) -> dict[str, Any]:
        return {"single_action_space": self._core.action_space, "env": self}

    @contextmanager
    def _sharing_stream(self) -> Iterator[None]:
        """Copies the state of `np_random` to the world before a call that draws, and back after it."""
        buffers = self._core.buffers
        buffers.write("stream", stream_of(self.np_random)[None])
        yield
        set_stream(self.np_random, buffers.read("stream")[0])

    def _forwards(self, name: str) -> bool:
        """Whether the attribute is one of the world's. The step counters are left to `TimeLimit`."""
        if "_core" not in vars(self) or hasattr(type(self), name) or name in ("_elapsed_steps", "_max_episode_steps"):
            return False
        return name in self._core.attributes.names()


def single_config(xml_file: GivenModel | None, keywords: dict[str, Any], *, timed: bool = False) -> EnvConfig:
    """Fills in the task's defaults and those of `PhyzVectorEnv`.

    Only a `timed` env has a time limit, and one that repeats actions, since `TimeLimit` cannot count the task's steps.
    """
    fixed = {name: value for name, value in _FIXED.items() if not (timed and name == "max_episode_steps")}
    for name in fixed:
        if name in keywords:
            raise TypeError(f"{name} is a keyword of PhyzVectorEnv, not of a single env")
    keywords = over_env_keywords(keywords.get("task"), keywords)
    if keywords.get("action_repeat", 1) != 1:
        fixed.pop("max_episode_steps", None)
    keywords |= fixed
    call = inspect.signature(PhyzVectorEnv).bind(xml_file, **keywords)
    call.apply_defaults()
    others = call.arguments.pop("keywords")
    return checked_config(call.arguments, others)


def _first_row(rows: NDArray[Any]) -> NDArray[Any]:
    return rows[0, ...]


def _first(info: Info) -> Info:
    return {name: values[0] for name, values in info.items() if not name.startswith("_")}
