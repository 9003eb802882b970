"""One world as a `gymnasium.Env`."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from operator import itemgetter
from typing import Any

import numpy as np
from gymnasium import Env
from gymnasium.vector import AutoresetMode
from numpy.typing import ArrayLike, NDArray

from phyz_env._env import saving
from phyz_env._env.arguments import checked_actions
from phyz_env._env.checkpoint import Checkpoint, Resumable
from phyz_env._env.locking import between_calls, exclusive
from phyz_env._env.reader import Info
from phyz_env._env.rendering import RENDER_MODES, check_same_mode
from phyz_env._env.vector import PhyzVectorEnv
from phyz_env._load.load import GivenModel
from phyz_env._observations import Observations, each
from phyz_env._program.randomisation.draws import DRAW_STREAM
from phyz_env._program.seeding import set_stream, stream_of


class PhyzEnv(Env[Any, Any], Resumable):
    """Takes the keywords of `PhyzVectorEnv`. It never resets by itself, and leaves the time limit to `TimeLimit`."""

    # An env lists "human" only where there is a display. Without it here, `gymnasium.make` would try pygame instead.
    metadata: dict[str, Any] = {"render_modes": list(RENDER_MODES)}  # noqa: RUF012

    def __init__(self, xml_file: GivenModel | None = None, **keywords: Any) -> None:
        for name in ("num_envs", "autoreset_mode", "max_episode_steps"):
            if name in keywords:
                raise TypeError(f"{name} is a keyword of PhyzVectorEnv, not of a single env")
        envs = PhyzVectorEnv(xml_file, 1, autoreset_mode=AutoresetMode.DISABLED, max_episode_steps=-1, **keywords)
        self.action_space, self.observation_space = envs.single_action_space, envs.single_observation_space
        self.metadata = {name: envs.metadata[name] for name in ("render_modes", "render_fps")}
        self.gpu, self.world_state, self._lock = envs.gpu, envs.world_state, envs._lock
        self.render_mode = envs.render_mode
        given = envs._core.settings.keywords
        self._rebuild = partial(PhyzEnv, given["xml_file"], **keywords | {"vary": given["vary"]})
        self._core, self._envs = envs._core, envs

    @exclusive
    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Observations, Info]:
        self._core.check_open("reset")
        super().reset(seed=seed)
        if seed is not None:
            self._core.streams.assign([self.np_random])
        with self._lending_stream():
            observations, info = self._envs.reset()
        return each(itemgetter(0), observations), _first(info)

    @exclusive
    def step(self, action: ArrayLike) -> tuple[Observations, float, bool, bool, Info]:
        core = self._core
        core.check_running("step")
        values, dtype = checked_actions(action, core.resident.actions.shape[1:])
        core.resident.actions.write(values[None])
        with self._lending_stream() if core.worlds.program.steps_draw else nullcontext():
            observations, rewards, terminated, _, info = core.reader.step(core.worlds.run_step(), dtype)
        return each(itemgetter(0), observations), float(rewards[0]), bool(terminated[0]), False, _first(info)

    def render(self) -> Any:
        check_same_mode(self.render_mode, self._envs.render_mode)
        return self._envs.render()[0]

    def close(self) -> None:
        self._envs.close()

    def set_state(self, qpos: ArrayLike, qvel: ArrayLike) -> None:
        self._envs.call("set_state", qpos, qvel)

    def state_vector(self) -> NDArray[np.float64]:
        return np.asarray(self._envs.call("state_vector")[0])

    @exclusive
    def __reduce__(self) -> tuple[Any, ...]:
        return self._rebuild, (), {"spec": self.spec} | saving.pickled(self._core, self._checkpoint)

    def __setstate__(self, state: dict[str, Any]) -> None:
        saving.unpickle(self._core, state, self._restore)
        vars(self).update(state)

    def __getattr__(self, name: str) -> Any:
        if not self._forwards(name):
            raise AttributeError(f"PhyzEnv has no attribute {name!r}")
        return self._envs.get_attr(name)[0]

    def __setattr__(self, name: str, value: Any) -> None:
        if self._forwards(name) and name not in vars(self):
            self._envs.set_attr(name, [value])
            return
        if name == "np_random" and DRAW_STREAM in self._core.worlds.program.state:  # It starts the draws afresh.
            self._envs.set_attr(name, [value])
        super().__setattr__(name, self._core.settings.portable(value) if name == "spec" else value)

    @between_calls
    def _capture(self) -> Checkpoint:
        self._core.check_running("save_checkpoint")
        return self._checkpoint()

    @between_calls
    def _resume(self, checkpoint: Checkpoint) -> tuple[Observations, Info]:
        self._core.check_open("load_checkpoint")
        self._restore(checkpoint)
        observations, info = self._core.latest()
        return each(itemgetter(0), observations), _first(info)

    def _checkpoint(self) -> Checkpoint:
        checkpoint = saving.capture(self._core, self._generator_owners())
        checkpoint.header["np_random_seed"] = self._np_random_seed
        return checkpoint

    def _restore(self, checkpoint: Checkpoint) -> None:
        saving.restorer(self._core, self._generator_owners(), checkpoint)()
        self._np_random_seed = checkpoint.header.get("np_random_seed")

    def _generator_owners(self) -> dict[str, Any]:
        return saving.action_spaces(self._envs) | {"env": self}

    @contextmanager
    def _lending_stream(self) -> Iterator[None]:
        """Lending the generator's stream to the world for each call that draws keeps the two the same."""
        worlds = self._core.worlds
        worlds.write("stream", stream_of(self.np_random)[None])
        yield
        set_stream(self.np_random, worlds.read("stream")[0])

    def _forwards(self, name: str) -> bool:
        """Whether the world holds the attribute. The counters are `TimeLimit`'s."""
        if "_envs" not in vars(self) or hasattr(type(self), name) or name in ("_elapsed_steps", "_max_episode_steps"):
            return False
        return name in self._core.attributes.names()


def _first(info: Info) -> Info:
    return {name: values[0] for name, values in info.items() if not name.startswith("_")}
