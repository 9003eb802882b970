"""Checks an env's keywords and loads its model. That needs no device, so most mistakes are refused at once."""

from collections.abc import Mapping
from copy import copy, deepcopy
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from gymnasium.envs.registration import EnvSpec
from gymnasium.vector import AutoresetMode

from phyz_env._checks import checked_value, whole_number
from phyz_env._env import arguments
from phyz_env._env.render_config import RenderConfig, checked_rendering
from phyz_env._load.edits import ModelEdits
from phyz_env._load.load import CompiledModel, Source, load_model, resolve_model
from phyz_env._physics.model import Model
from phyz_env._program.program import Options
from phyz_env._program.randomisation.validity import Validity
from phyz_env._program.randomisation.variation import checked_variation
from phyz_env._tasks import SUITE_TASKS
from phyz_env._tasks.bare import Bare
from phyz_env._tasks.base import Task, task_id
from phyz_env._tasks.errors import is_built_in
from phyz_env._tasks.gymnasium.base import GymnasiumTask
from phyz_env._tasks.resolve import made_task, model_of, names_task


@dataclass(frozen=True)
class EnvConfig:
    task: Task
    count: int
    autoreset: AutoresetMode
    frame_skip: int
    time_limit: int | None
    dtype: np.dtype[Any]
    rendering: RenderConfig | None
    source: Source
    edits: ModelEdits
    model: Model
    validity: Validity
    options: Options  # Stepper sets the ones that depend on the device.
    keywords: dict[str, Any]  # They build the same env in any process and working folder.

    @property
    def name(self) -> str:
        """For messages: the model's file, or the task that made the model."""
        is_the_tasks = isinstance(self.source, CompiledModel) and not isinstance(self.task, Bare)
        return task_id(self.task) if is_the_tasks else self.source.name

    @property
    def physics_steps(self) -> int:
        """In one step of the env."""
        return self.frame_skip * self.options.action_repeat

    @property
    def dt(self) -> float:
        return float(self.model.timestep * self.physics_steps)

    @property
    def task_dt(self) -> float:
        return float(self.model.timestep * self.frame_skip)

    @property
    def same_step(self) -> bool:
        return self.autoreset == AutoresetMode.SAME_STEP

    def portable(self, spec: EnvSpec | None) -> EnvSpec | None:
        """Puts the compiled model in place of a spec's `MjSpec` or `MjModel`, since Gymnasium pickles specs."""
        given = None if spec is None else spec.kwargs.get("xml_file")
        if spec is None or not isinstance(self.source, CompiledModel) or isinstance(given, str | None):
            return spec
        return replace(spec, kwargs=spec.kwargs | {"xml_file": self.source})


def checked_config(named: Mapping[str, Any], others: Mapping[str, Any]) -> EnvConfig:
    """`named` has the parameters of `PhyzVectorEnv`, and `others` the keywords of the camera and the task."""
    xml_file = named["xml_file"]
    if named["task"] is None and xml_file is None:
        raise TypeError("PhyzVectorEnv needs a model file, a task, or both")
    if names_task(xml_file):
        raise ValueError(f"{xml_file!r} is a task, not a model file: use phyz_env.make_vec({xml_file!r}, num_envs)")
    edits = arguments.checked_edits(named)
    keywords = {**named, **arguments.CAMERA_KEYWORDS, **others}
    envs_own = [*named, *arguments.CAMERA_KEYWORDS]
    tasks_own = {name: value for name, value in others.items() if name not in envs_own}
    task = made_task(Bare if named["task"] is None else named["task"], tasks_own, envs_own)

    if isinstance(named["task"], Task):
        keywords["task"] = copy(named["task"])  # A later change to the caller's instance must not reach a pickle.

    count = whole_number(named["num_envs"], "num_envs", 1)
    autoreset = arguments.checked_autoreset(named["autoreset_mode"])
    frame_skip = task.frame_skip if named["frame_skip"] is None else named["frame_skip"]
    frame_skip = arguments.checked_count(frame_skip, "frame_skip", arguments.MAX_FRAME_SKIP)
    action_repeat = arguments.checked_count(named["action_repeat"], "action_repeat", arguments.MAX_ACTION_REPEAT)
    time_limit = arguments.checked_time_limit(named["max_episode_steps"], task.max_episode_steps)
    dtype = arguments.checked_dtype(named["dtype"])
    clip_actions = checked_value("clip_actions", named["clip_actions"], False)
    max_contacts = None if named["max_contacts"] is None else whole_number(named["max_contacts"], "max_contacts", 1)
    rendering = checked_rendering(keywords, count)

    given = model_of(task) if xml_file is None else xml_file
    source = resolve_model(given, edits, gymnasium_first=isinstance(task, GymnasiumTask))
    model = load_model(source, edits)
    if isinstance(source, CompiledModel):
        is_installed = xml_file is None and is_built_in(task) and task.id in SUITE_TASKS
        keywords["xml_file"] = None if is_installed else source  # A compiled model is large, and bound to its MuJoCo.
    elif not source.is_absolute():
        keywords["xml_file"] = source = source.absolute()

    joints = named["actuation"] == "joints"
    validity = Validity(model, checked_variation(named["vary"], model, task.assigns, joint_actuation=joints))
    keywords["vary"] = deepcopy(named["vary"])
    final_poses = bool(autoreset == AutoresetMode.SAME_STEP and rendering and rendering.observed)
    options = Options(
        max_contacts=max_contacts,
        joint_actuation=joints,
        clip_actions=clip_actions,
        action_repeat=action_repeat,
        variation=validity.variation,
        final_poses=final_poses,
    )
    episodes = autoreset, frame_skip, time_limit
    return EnvConfig(task, count, *episodes, dtype, rendering, source, edits, model, validity, options, keywords)
