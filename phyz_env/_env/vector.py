"""The vector env."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from gymnasium import error
from gymnasium.vector import AutoresetMode, VectorEnv
from numpy.typing import ArrayLike, DTypeLike

from phyz_env._env.checkpoint.format import Checkpoint, Resumable
from phyz_env._env.checkpoint.state import action_spaces, capture, pickled, restorer, unpickle
from phyz_env._env.config import checked_config
from phyz_env._env.core import Core
from phyz_env._env.locking import between_calls, exclusive
from phyz_env._env.policy import Policy
from phyz_env._env.results import Info, Mask, Resident, StepResult
from phyz_env._env.rollout import Rollout
from phyz_env._gpu.device import Device
from phyz_env._gpu.tensor import Tensor
from phyz_env._load.load import GivenModel
from phyz_env._observations import Observations, batched_box, batched_space
from phyz_env._program.randomisation.variation import Vary
from phyz_env._tasks.resolve import GivenTask, with_env_keywords
from phyz_env.compute._mlp import MLP
from phyz_env.compute._world_state import WorldState


class PhyzVectorEnv(VectorEnv[Any, Any, Any], Resumable):
    """Steps `num_envs` worlds of one model in a single GPU dispatch.

    Args:
        xml_file: An MJCF or URDF file or its text, the name of a built-in model, an `MjModel` or an `MjSpec`.
            By default, the task's own.
        num_envs: The number of worlds.
        task: An id such as "Ant-v5", or a `phyz_env.tasks.Task`: its class, an instance or "module:Class". With none,
            the observation is q then v, the reward is 0, and episodes start from `qpos0` or the keyword `keyframe`.
        frame_skip: Physics steps in one env step. By default the task's, or 1.
        action_repeat: A step of the env is this many of the task, or fewer if the episode ends. It sums the rewards.
        max_episode_steps: The time limit. By default the task's, if it has one; -1 removes it.
        autoreset_mode: When a finished world starts again, as in Gymnasium.
        dtype: Of observations, rewards and infos. float64 gives Gymnasium's spaces and dtypes.
        actuation: "actuators" takes the model's controls as actions, and "joints" nv generalised forces. For a
            model without actuators, "motors" takes a force for each hinge and slide, and "servos" a target position.
        servo_gains: The servos' (kp, kd), each one number or one for each joint.
        floating_base: Frees the model's root body from the world.
        ground: Adds a plane at z = 0, and raises a floating base until the model is clear of it.
        self_collision: False leaves out all contacts between the bodies of one robot.
        clip_actions: Clips actions to the action space before their cost is taken.
        max_contacts: The most contacts in one world. Past it the deepest stay, and `info["contact_overflow"]` says so.
            By default none is dropped.
        vary: The fields of the model that differ between worlds, and how each reset draws them, such as
            `{"body_mass": {"scale": (0.8, 1.2)}}`. `get_attr` and `set_attr` reach their values and their bounds.
        layout: "team", "free" or "lockstep" pins the engine, and so the bits of its results, whatever `num_envs`.
            A model that needs the team engine gets it in any case.
        gpu: An adapter's index or name, or a `Device`. By default the variable PHYZ_GPU decides, or the best is taken.
        render_mode: "rgb_array", "depth_array", "rgbd_tuple" or "human", as in Gymnasium.
        render_worlds: The indices of the worlds that `render` draws. By default the first 16.
        observe: "state", or frames: "rgb", "depth" or "segmentation". A list of these gives a Dict.
        shadows, antialias: Make frames finer and slower.
        **keywords: The task's own, which for Gymnasium's tasks are Gymnasium's.
    """

    @with_env_keywords
    def __init__(
        self,
        xml_file: GivenModel | None = None,
        num_envs: int = 1,
        *,
        task: GivenTask | None = None,
        frame_skip: int | None = None,
        action_repeat: int = 1,
        max_episode_steps: int | None = None,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        dtype: DTypeLike = np.float32,
        actuation: str = "actuators",
        servo_gains: tuple[ArrayLike, ArrayLike] | None = None,
        floating_base: bool = False,
        ground: bool = False,
        self_collision: bool = True,
        clip_actions: bool = False,
        max_contacts: int | None = None,
        vary: Vary | None = None,
        layout: str = "auto",
        gpu: int | str | Device | None = None,
        render_mode: str | None = None,
        render_worlds: Sequence[int] | None = None,
        observe: str | Sequence[str] = "state",
        shadows: bool = False,
        antialias: bool = False,
        **keywords: Any,
    ) -> None:
        named = {name: value for name, value in locals().items() if name not in ("self", "keywords")}
        self._core = core = Core(checked_config(named, keywords))
        self.num_envs, self.render_mode = core.config.count, render_mode
        self.gpu, self.metadata = core.device, core.metadata
        self._moments = core.moments  # The wrappers read it.
        self.world_state: WorldState = core.buffers.world_state
        self.resident: Resident = core.resident
        self.single_action_space, self.single_observation_space = core.action_space, core.observation_space
        self.action_space = batched_box(core.action_space, self.num_envs)
        self.observation_space = batched_space(core.observation_space, self.num_envs)

    @exclusive
    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> tuple[Observations, Info]:
        """Starts new episodes: in all worlds, or in those of the bool array `options["reset_mask"]`.

        An int `seed` gives world i the seed `seed + i`. A list has a seed or None for each world.
        """
        return self._core.reset(seed, options)

    @exclusive
    def step(self, actions: ArrayLike, *, mask: Mask | None = None) -> StepResult:
        """Advances every world by `frame_skip` physics steps. The arrays that it returns are the caller's to keep.

        With a bool array `mask`, the other worlds stand still. Their rows of `actions` have no effect, and they give
        their present observation, with reward 0, no flags and no info.
        """
        return self._core.finish_step(self._core.start_step(actions, mask, "step"))

    @exclusive
    def step_async(self, actions: ArrayLike) -> None:
        """Starts a step and returns at once, so that the caller can work until `step_wait`."""
        self._core.pending = self._core.start_step(actions, None, "step_async")

    @exclusive
    def step_wait(self) -> StepResult:
        """The results of the step that `step_async` started."""
        self._core.check_open("step_wait")
        if (pending := self._core.unfinished_step()) is None:
            raise error.NoAsyncCallError("step_wait needs a step_async before it", "step")
        result, self._core.pending = self._core.finish_step(pending), None
        return result

    @exclusive
    def step_resident(self, actions: Tensor | None = None) -> Resident:
        """Queues a step on the GPU and returns `resident`, with no transfer and no wait.

        Nothing checks the actions' values: a world whose action is not finite diverges. With autoreset disabled,
        finished worlds run on. The next wait on the device warns of any contact overflow.
        """
        self._core.step_resident(actions)
        return self.resident

    @exclusive
    def rollout(
        self,
        policy: MLP | Policy,
        steps: int,
        *,
        action_std: ArrayLike | None = None,
        observation_mean: ArrayLike = 0.0,
        observation_std: ArrayLike = 1.0,
        observation_clip: float | None = None,
        observation_key: str | None = None,
        seed: int | None = None,
        terms: bool = False,
    ) -> Rollout:
        """Runs the policy and the worlds for `steps` steps on the GPU, and then downloads all that happened.

        Args:
            policy: Maps `clip((observation - observation_mean) / observation_std)` to the mean action.
                A `Policy` brings its own normalisation.
            action_std: The deviation of Gaussian noise on the actions, one value or one for each. None adds none.
            observation_key: The entry of a Dict observation that the policy reads. A `Policy` brings its own.
            seed: Restarts the noise. It has its own stream, apart from the worlds'.
            terms: Also records each term of the reward.
        """
        self._core.check_running("rollout")
        if self.autoreset_mode == AutoresetMode.DISABLED:
            raise ValueError("rollout needs an autoreset_mode other than disabled")
        if self._core.cameras and self._core.cameras.config.observed:
            raise ValueError("rollout runs an MLP on the state, so it needs observe='state'; use step or step_resident")
        self._core.make_room()
        collector, normalisation = self._core.rollout_collector(), (observation_mean, observation_std, observation_clip)
        collector.configure(policy, steps, action_std, *normalisation, observation_key, seed, terms)
        self._core.moments.advance()
        return collector.download(collector.run(), self._core.config.dtype)

    @exclusive
    def render(self) -> tuple[Any, ...]:
        """A frame for each of `render_worlds`, and None in the place of every other world."""
        return self._core.render(self.render_mode)

    @exclusive
    def call(self, name: str, *args: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Calls a method of every world, or reads an attribute of each."""
        if name == "render":
            return self.render()
        if name == "spec":
            return (self.spec,) * self.num_envs
        return self._core.call(name, args, kwargs)

    def get_attr(self, name: str) -> tuple[Any, ...]:
        """An attribute of each world, under the name that Gymnasium's env has for it."""
        return self.call(name)

    @exclusive
    def set_attr(self, name: str, values: Any, *, mask: Mask | None = None) -> None:
        """Sets an attribute such as `_ctrl_cost_weight`. A list, tuple or array may have a value for each world.

        With a bool array `mask`, the other worlds keep theirs.
        """
        self._core.set_attr(name, values, mask)

    @exclusive
    def set_table(self, name: str, values: ArrayLike) -> None:
        """Replaces one of the task's tables by another of its shape. That compiles nothing."""
        self._core.set_table(name, values)

    @property
    def autoreset_mode(self) -> AutoresetMode:
        return self._core.config.autoreset

    @property
    def frame_skip(self) -> int:
        return self._core.config.frame_skip

    @property
    def dt(self) -> float:
        """The simulated seconds in one step."""
        return self._core.config.dt

    @property
    def max_episode_steps(self) -> int | None:
        return self._core.config.time_limit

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
        if hasattr(self, "_core"):
            self._release()

    @property
    def layout(self) -> str:
        """The layout in use: "team", "free" or "lockstep"."""
        return self._core.buffers.program.layout

    @exclusive
    def __reduce__(self) -> tuple[Any, ...]:
        state = pickled(self._core, lambda: capture(self._core, action_spaces(self)))
        return partial(PhyzVectorEnv, **self._core.config.keywords), (), {"spec": self.spec} | state

    def __setstate__(self, state: dict[str, Any]) -> None:
        unpickle(self._core, state, self._restore)
        vars(self).update(state)

    def __setattr__(self, name: str, value: Any) -> None:
        if "_core" in vars(self) and not hasattr(self, name):
            self._core.attributes.check_not_meant(name, "use set_attr({!r}, values)")
        super().__setattr__(name, self._core.config.portable(value) if name == "spec" else value)

    @between_calls
    def _capture(self) -> Checkpoint:
        self._core.check_running("save_checkpoint")
        return capture(self._core, action_spaces(self))

    @between_calls
    def _resume(self, checkpoint: Checkpoint) -> tuple[Observations, Info]:
        self._core.check_idle("load_checkpoint")
        self._restore(checkpoint)
        return self._core.latest()

    def _restore(self, checkpoint: Checkpoint) -> None:
        restorer(self._core, action_spaces(self), checkpoint)()

    @exclusive
    def _release(self) -> None:
        self.closed = True
        self._core.release()


def core_of(envs: PhyzVectorEnv) -> Core:
    """The env's parts, for the other packages of phyz_env."""
    return envs._core
