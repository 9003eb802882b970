"""The base class of tasks and their keywords. A task's methods are traced, and become part of the kernel."""

from __future__ import annotations

import inspect
import numbers
import pickle
import uuid
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

from phyz_env._checks import checked_value, is_parameter, suggestion
from phyz_env._tasks.arrays.plain import is_plain
from phyz_env._tasks.arrays.traced import USE_MEMORY, in_scope

if TYPE_CHECKING:
    from phyz_env._tasks.world.world import World

ACTION_DTYPE = "action"

_MAY_BE_KEYWORDS = ("keyframe", "flat_observation")

LINEAGE = "__lineage__"  # The attribute that holds an id which a task shares with its copies.
ARGUMENTS = "__arguments__"  # The one that holds the `Arguments` of its `__init__`.
PINNED = "__pinned__"  # While `__init__` runs, the one that holds the keywords which it must not overwrite.


class Arguments(NamedTuple):
    args: tuple[Any, ...]
    keywords: Mapping[str, Any]

    def __deepcopy__(self, memo: Any) -> Arguments:
        return self

    def __reduce_ex__(self, protocol: Any) -> Any:
        """Becomes a plain tuple, or None if it cannot be pickled: the task itself may not hold what it was given."""
        try:
            pickle.dumps(tuple(self))
        except Exception:
            return type(None), ()
        return tuple, (tuple(self),)


class Task(ABC):
    """Subclass this, and give the class or an instance to an env as `task`.

    Each method runs only when the env is built, on a `World` whose values are traced. A step calls them in the order
    `control`, the physics, `reward`, `terminated`, `truncated`, `step_info`, `update`, `observe`, `info`. A reset
    calls `reset`, `observe` and `info`.

    Annotated class attributes are keywords, of the task and of its env. Floats and tuples of floats are parameters:
    each world holds its own, which `set_attr` changes with no recompile. Any other is fixed when the env is built.

    Attributes:
        id: The task's name in messages and policy files. By default that of the class.
        xml_file: The model, as `PhyzVectorEnv` takes it. A relative path is first looked for beside the task's file.
            A property can make it when the env is built.
        keyframe: The name or index of the keyframe that `reset` starts from. By default it starts from `qpos0`.
        env_keywords: Defaults for the env's own keywords, such as `floating_base`.
        assigns: The model's fields that `reset` assigns, each with the names of its elements, or None for all.
        memory: The shape of each array that a world keeps between steps, or a method `(self, model)` that gives them.
        persistent: The same for arrays that outlast an episode. A reset with a seed clears them.
        tables: Arrays that all worlds share, by name, or a method `(self, model)` that gives them.
        action_space: A `Box` of one axis, or a method `(self, model)` that gives one. By default that of the controls.
        flat_observation: Joins the dict from `observe` into one Box, and keeps its sizes as `observation_structure`.
        keep_shapes: The arrays in the dict from `observe` keep their shapes.
        refresh: Poses, velocities and their sensors are those of the present state, and do not lag it.
        actuated_at_reset: If false, the forces that a reset reports are those without actuators, as in dm_control.
        train_settings: Defaults for the flags of `phyz-env train`, such as `{"gamma": 0.97}`.
    """

    id: ClassVar[str] = ""
    xml_file: ClassVar[Any] = None
    frame_skip: ClassVar[int] = 1
    max_episode_steps: ClassVar[int | None] = 1000
    keyframe: int | str | None = None
    env_keywords: Mapping[str, Any] = {}
    assigns: Mapping[str, Any] = {}
    memory: Any = None
    persistent: Any = None
    tables: Any = None
    action_space: Any = None
    flat_observation: bool = False
    keep_shapes: ClassVar[bool] = False
    refresh: ClassVar[bool] = False
    actuated_at_reset: ClassVar[bool] = True
    train_settings: ClassVar[Mapping[str, Any]] = {}

    def __init__(self, **keywords: Any) -> None:
        vars(self).update(checked_keywords(type(self), keywords) | vars(self).get(PINNED, {}))

    def __new__(cls, *args: Any, **keywords: Any) -> Self:
        task = super().__new__(cls)
        vars(task)[ARGUMENTS] = Arguments(args, keywords)
        return task

    __new__.__signature__ = inspect.signature(__init__)  # type: ignore[attr-defined]

    def reset(self, world: World) -> None:  # noqa: B027
        """Changes the start of an episode: the state, the controls, the mocap poses, and the memory, which is 0."""

    def control(self, world: World) -> Any:
        """The controls for `world.action`. It may also change `qvel`, applied forces, and what `update` may."""
        return world.action

    def substep(self, world: World) -> Any:
        """The controls for one physics step. `world.ctrl` is what `control` gave, and poses and velocities do not lag.

        It may also change `xfrc_applied` and `qfrc_applied` for this physics step, and the memory.
        """
        return world.ctrl

    @abstractmethod
    def reward(self, world: World) -> Any:
        """A number, or a dict of terms to sum. Each term is in the step's info, unless its name begins with "_"."""

    def terminated(self, world: World) -> Any:
        """Whether the step ends the episode."""
        return False

    def truncated(self, world: World) -> Any:
        """Whether the step cuts the episode short, as the time limit does."""
        return False

    def step_info(self, world: World) -> Mapping[str, Any]:
        """The info that only steps report."""
        return {}

    def update(self, world: World) -> None:  # noqa: B027
        """Changes the memory, the mocap poses and `eq_active`, after the reward and before the observation."""

    @abstractmethod
    def observe(self, world: World) -> Any:
        """An array, or a list of arrays and numbers to join. A dict of those gives a Dict observation."""

    def info(self, world: World) -> Mapping[str, Any]:
        """The info that both resets and steps report."""
        return {}

    def __setattr__(self, name: str, value: Any) -> None:
        if in_scope() or is_plain():
            raise AttributeError(f"self.{name} cannot be set, since a method does not run at each step; {USE_MEMORY}")
        if name not in vars(self).get(PINNED, ()):
            super().__setattr__(name, value)

    def __getstate__(self) -> Any:
        vars(self).setdefault(LINEAGE, uuid.uuid4().hex)
        return super().__getstate__()

    def __setstate__(self, state: Any) -> None:
        attributes, slots = state if isinstance(state, tuple) else (state, {})
        vars(self).update({ARGUMENTS: None} | attributes)
        for name, value in slots.items():
            object.__setattr__(self, name, value)


def task_id(task: Task | type[Task]) -> str:
    return task.id or (task if isinstance(task, type) else type(task)).__name__


def task_name(task: Task) -> str:
    """The id, and also the class where that only inherits it. It tells one task's checkpoints from another's."""
    inherited = task.id and "id" not in vars(type(task)) and "id" not in vars(task)
    return f"{task.id} ({type(task).__name__})" if inherited else task_id(task)


def keyword_defaults(cls: type[Task]) -> dict[str, Any]:
    """A task's keywords: its annotated attributes that have a value. Few of `Task`'s own can be."""
    defaults = {}
    for base in reversed(cls.__mro__):
        for name, annotation in {} if base is Task else inspect.get_annotations(base).items():
            reserved = name.startswith("_") or (hasattr(Task, name) and name not in _MAY_BE_KEYWORDS)
            if hasattr(cls, name) and not reserved and "ClassVar" not in str(annotation):
                defaults[name] = _as_annotated(getattr(cls, name), str(annotation))
    return defaults


def _as_annotated(default: Any, annotation: str) -> Any:
    """Converts an int default to float if its annotation says float, and a tuple if any of its items is one."""
    items = default if isinstance(default, tuple) else (default,)
    if not items or not all(isinstance(x, numbers.Real) and not isinstance(x, bool) for x in items):
        return default
    if "float" not in annotation and all(isinstance(x, numbers.Integral) for x in items):
        return default
    return tuple(map(float, default)) if isinstance(default, tuple) else float(default)


def checked_keywords(cls: type[Task], keywords: Mapping[str, Any], others: Iterable[str] = ()) -> dict[str, Any]:
    """`others` are the env's own keywords, for the suggestion after a typo."""
    defaults = keyword_defaults(cls)
    for name in keywords:
        if name not in defaults:
            hint = suggestion(name, [*defaults, *others]) if defaults or others else ""
            hint = f"; annotate it to make it one, as in {name}: float = 1.0" if name in vars(cls) else hint
            hint = '; a class gives one as keyframe: str = "home", and then takes it' if name == "keyframe" else hint
            raise TypeError(f"{task_id(cls)} has no keyword {name!r}{hint}")
    return {name: _checked_keyword(name, value, defaults[name]) for name, value in keywords.items()}


def _checked_keyword(name: str, value: Any, default: Any) -> Any:
    names_an_element = name in ("keyframe", "main_body")
    if names_an_element and (isinstance(value, bool) or not isinstance(value, str | numbers.Integral | None)):
        raise TypeError(f"{name} must be a name or an index, got {value!r}")
    return checked_value(name, value, default)


def parameters(task: Task) -> dict[str, Any]:
    defaults = keyword_defaults(type(task)).items()
    return {name: checked_value(name, getattr(task, name), x) for name, x in defaults if is_parameter(x)}


def switches(task: Task) -> dict[str, Any]:
    return {name: getattr(task, name) for name, x in keyword_defaults(type(task)).items() if not is_parameter(x)}
