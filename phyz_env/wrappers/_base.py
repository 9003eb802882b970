"""The wrappers' base class and helpers."""

from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv, VectorWrapper
from numpy.typing import NDArray

from phyz_env._archive import Arrays
from phyz_env._env.checkpoint.format import Checkpoint, Resumable, checkpoint_of, resume_from
from phyz_env._env.checkpoint.match import check_keywords, plain
from phyz_env._env.results import Info, Mask, StepResult
from phyz_env._migrations import left_behind
from phyz_env._observations import Observations, gathered

Envs = VectorEnv[Any, Any, Any]

globals()["__getattr__"] = left_behind(__name__)


def autoreset_mode(env: Envs) -> AutoresetMode:
    if "autoreset_mode" not in env.metadata:
        raise ValueError(f"env must publish its mode as metadata['autoreset_mode'], but {env} does not")
    return AutoresetMode(env.metadata["autoreset_mode"])


def is_ours(env: Envs) -> bool:
    """Whether every layer is this package's, so that none keeps or reuses an array that passes through it."""
    ours = type(env).__module__.partition(".")[0] == "phyz_env"
    return ours and (not isinstance(env, VectorWrapper) or is_ours(env.env))


def final_rows(info: Info) -> tuple[NDArray[np.intp], Observations]:
    """The worlds that have a `final_obs`, and those observations as one new array, or a dict of them."""
    worlds = info["_final_obs"].nonzero()[0]
    return worlds, gathered(np.array, info["final_obs"][worlds].tolist())


class Wrapper(VectorWrapper, Resumable):
    """A vector wrapper whose checkpoint holds the state of the env and of every wrapper in between."""

    def __init__(self, env: Envs) -> None:
        super().__init__(env)
        self._mode = autoreset_mode(env)

    @property
    def autoreset_mode(self) -> AutoresetMode:
        """TorchRL reads this attribute, which Gymnasium's wrappers do not pass on."""
        return self._mode

    def _reset(self, seed: Any, options: dict[str, Any] | None) -> tuple[Any, Info, Mask | None]:
        """Also gives the reset's mask. The env gets a copy of the options, since `SyncVectorEnv` takes the mask out."""
        observations, info = self.env.reset(seed=seed, options=options.copy() if isinstance(options, dict) else options)
        return observations, info, None if options is None else options.get("reset_mask")

    def _step(self, actions: Any, mask: Mask | None) -> StepResult:
        return self.env.step(actions) if mask is None else self.env.step(actions, mask=mask)  # type: ignore[call-arg]

    def _settings(self) -> dict[str, Any]:
        """The keywords that must match when a saved state is loaded."""
        return {}

    def _state(self) -> Arrays:
        """The arrays that `_restorer` takes back."""
        return {}

    def _restorer(self, arrays: Arrays, name: str) -> Callable[[], None]:
        """Checks the values of arrays like those of `_state`, and gives the function that puts them in place."""
        return lambda: None

    def _shown(self, observations: Observations) -> Observations:
        """The env's observations as the wrapper gives them out, with no effect on its state."""
        return observations

    def _capture(self) -> Checkpoint:
        layers, inner = self._layers()
        checkpoint = checkpoint_of(inner)
        for k, layer in enumerate(layer for layer in layers if layer._state()):
            checkpoint.header["wrappers"].append([type(layer).__name__, plain(layer._settings())])
            checkpoint.wrappers |= {f"{k} {name}": array for name, array in layer._state().items()}
        return checkpoint

    def _resume(self, checkpoint: Checkpoint) -> tuple[Observations, Info]:
        layers, inner = self._layers()
        stateful, saved = [layer for layer in layers if layer._state()], checkpoint.header["wrappers"]
        ours, theirs = [type(layer).__name__ for layer in stateful], [name for name, _ in saved]
        if ours != theirs:
            checkpoint.refuse(f"was saved with the wrappers {theirs}, from the inside out, and this env has {ours}")
        checkpoint.check_count(self.num_envs)
        restorers = []
        for k, layer in enumerate(stateful):
            check_keywords(checkpoint, saved[k][1], plain(layer._settings()), ours[k])
            restorers.append(layer._restorer(layer._saved(checkpoint, f"{k} "), checkpoint.name))
        observations, info = resume_from(inner, checkpoint)
        for restore in restorers:
            restore()
        for layer in layers:
            observations = layer._shown(observations)
        return observations, info

    def _saved(self, checkpoint: Checkpoint, prefix: str) -> Arrays:
        like = {name: x for name, x in self._state().items() if name != "partial"}
        if prefix + "partial" in checkpoint.wrappers:  # It is stored only where a wrapper has missed steps.
            like["partial"] = np.zeros(self.num_envs, bool)
        return {name: checkpoint.array("wrappers", prefix + name, x.shape, x.dtype) for name, x in like.items()}

    def _layers(self) -> tuple[list["Wrapper"], Resumable]:
        """The wrappers from the inside out, and their env."""
        if isinstance(self.env, Wrapper):
            layers, inner = self.env._layers()
            return [*layers, self], inner
        if not isinstance(self.env, Resumable):
            raise TypeError(f"a checkpoint cannot hold the state of {type(self.env).__name__}: pickle the env instead")
        return [self], self.env
