"""Finds mistakes in a task, and says on which of its lines they are."""

import difflib
import inspect
import linecache
import pickle
import random
import re
import sys
import traceback
import warnings
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np

from phyz_env._tasks.array import STACK_FIRST, USE_MEMORY, in_scope
from phyz_env._tasks.base import Task, task_id

_METHODS = [name for name, value in vars(Task).items() if inspect.isfunction(value) and not name.startswith("_")]
_GENERATORS = (np.random.Generator, np.random.RandomState, random.Random)
_PLAIN = (str, int, float, np.generic)
_LIBRARIES = {"phyz_env", "numpy", *sys.stdlib_module_names}
_SETTINGS = ("frame_skip", "max_episode_steps", "keyframe", "env_keywords", "action_space")
_ENV_KEYWORDS = ("vary", "floating_base", "actuation", "servo_gains", "clip_actions", "max_contacts")
_AFFIXES = re.compile(r"^(is|get|compute|check)_|_model$")
_OTHER_NAMES = {"step": "update", "post_step": "update", "pre_step": "control", "apply_action": "control"}
_OTHER_NAMES |= dict.fromkeys(("done", "termination", "terminal"), "terminated")
_OTHER_NAMES |= dict.fromkeys(("max_steps", "episode_length", "max_episode_length"), "max_episode_steps")
_OTHER_NAMES |= dict.fromkeys(("decimation", "action_repeat", "n_substeps"), "frame_skip")


class TaskError(ValueError):
    """A task cannot be made into a kernel. The message begins with the file and the line."""


def is_built_in(task: Task) -> bool:
    return type(task).__module__.startswith("phyz_env.")


@contextmanager
def located(task: Task, name: str) -> Iterator[None]:
    """Turns an error in one of a task's methods, or in what it returns, into one that names the line."""
    draws, state = _other_streams(task), _mutable_state(task)
    try:
        yield
        changed = [key for key, value in _mutable_state(task).items() if state.get(key) != value]
        if changed and in_scope():
            raise ValueError(
                f"it changes self.{changed[0]}, but runs only once; draw from world.random, and {USE_MEMORY}"
            )
    except Exception as error:
        if isinstance(error, IndexError) and is_built_in(task):
            raise TaskError(f"the model has too few joints for {task_id(task)} ({error})") from None
        frames = [
            (frame.f_code.co_filename, line) for frame, line in traceback.walk_tb(error.__traceback__) if _theirs(frame)
        ]
        raise _error(task, name, _explained(error), *(frames[-1] if frames else _definition(task, name))) from error
    if _other_streams(task) != draws:  # Only a warning, since another thread may have drawn.
        message = f"{name} runs only once, so what it draws from another generator is a constant; use world.random"
        warnings.warn_explicit(message, RuntimeWarning, *_definition(task, name))


def check_names(task: Task) -> None:
    """Reports an unused method or attribute whose name is close to one of `Task`'s, as a likely misspelling."""
    members = dict(inspect.getmembers_static(type(task)))
    methods = {name: x for name, x in members.items() if inspect.isfunction(x)}
    used = {name for method in methods.values() for name in _names_in(method.__code__)}
    for name in sorted(members.keys() - used - set(vars(Task)) - set(task.env_keywords)):
        if name.startswith("_"):
            continue
        if name in methods and (hint := _meant_method(task, name)):
            raise _error(task, name, f"nothing calls this method; {hint}", *_definition(task, name))
        if name not in methods and (hint := _meant_setting(task, name)):  # Code outside the class may read it.
            message = f"{type(task).__name__}.{name} has no effect; {hint}"
            warnings.warn_explicit(message, RuntimeWarning, *_definition(task, name))


def _meant_method(task: Task, name: str) -> str:
    if (plain := _AFFIXES.sub("", name)) in ("truncated", "truncation"):
        return "only max_episode_steps truncates an episode"
    return _nearest(plain, [method for method in _METHODS if not overrides(task, method)])


def _meant_setting(task: Task, name: str) -> str:
    if name == "observation_space":
        return "the space follows from what observe returns"
    if name in _ENV_KEYWORDS:
        return f"it is a keyword of the env, so write env_keywords = {{{name!r}: ...}}"
    return _nearest(name, [setting for setting in _SETTINGS if getattr(task, setting) is getattr(Task, setting)])


def _nearest(name: str, choices: list[str]) -> str:
    meant = difflib.get_close_matches(_OTHER_NAMES.get(name, name), choices, n=1, cutoff=0.85)
    return f"did you mean {meant[0]!r}?" if meant else ""


def overrides(task: Task, name: str) -> bool:
    return getattr(type(task), name) is not getattr(Task, name)


def _error(task: Task, name: str, message: str, file: str, line: int) -> TaskError:
    if is_built_in(task):
        return TaskError(f"{task_id(task)}: {message}")
    source = linecache.getline(file, line).strip()
    return TaskError(f"{file}:{line}: in {type(task).__name__}.{name}: {message}" + f"\n    {source}" * bool(source))


def _explained(error: BaseException) -> str:
    """The error's text, with advice added where numpy's message about a traced value would be obscure."""
    text = str(error.args[0]) if isinstance(error, KeyError) and " " in str(error) else str(error)
    if "setting an array element with a sequence" in text:
        return "a numpy array cannot hold traced values: join them with np.stack or np.hstack"
    if "are valid indices" in text:
        return f"{text}; an index cannot be traced, so choose with np.where(condition, a, b)"
    if "loop of ufunc does not support" in text or "not supported for the input types" in text:
        return f"{text}; {STACK_FIRST}"
    return text if isinstance(error, TypeError | ValueError | AttributeError) else f"{type(error).__name__}: {text}"


def _theirs(frame: Any) -> bool:
    package = str(frame.f_globals.get("__name__")).partition(".")[0]
    return package not in _LIBRARIES and frame.f_code.co_filename != "<string>"


def _definition(task: Task, name: str) -> tuple[str, int]:
    if overrides(task, name) if hasattr(Task, name) else True:
        with suppress(AttributeError):
            code = inspect.unwrap(getattr(type(task), name)).__code__
            return code.co_filename, code.co_firstlineno
    with suppress(OSError, TypeError):
        return inspect.getfile(type(task)), inspect.getsourcelines(type(task))[1]
    return type(task).__module__, 0


def _names_in(code: Any) -> Iterator[str]:
    yield from code.co_names
    for constant in filter(inspect.iscode, code.co_consts):
        yield from _names_in(constant)


def _other_streams(task: Task) -> bytes:
    """The states of the global generators, and of those in the globals and the closures of the task's methods."""
    methods = [x for _, x in inspect.getmembers_static(type(task), inspect.isfunction) if not is_built_in(task)]
    values = [x for names in {id(m.__globals__): m.__globals__ for m in methods}.values() for x in list(names.values())]
    for cell in (cell for method in methods for cell in method.__closure__ or ()):
        with suppress(ValueError):  # It is empty.
            values.append(cell.cell_contents)
    generators = [x for x in values if type(x) in _GENERATORS]
    return pickle.dumps((np.random.get_state(), random.getstate(), generators))  # noqa: NPY002


def _mutable_state(task: Task) -> dict[str, Any]:
    return {name: _contents(x, task) for name, x in inspect.getmembers_static(task) if not name.startswith("__")}


def _contents(attribute: Any, task: Task) -> list[Any]:
    """A fingerprint of a value, which changes if the value is modified in place at any depth."""
    values, seen = [attribute], {id(task)}
    for value in values:
        if not isinstance(value, _PLAIN) and id(value) not in seen:
            seen.add(id(value))
            values += _parts(value)
    return list(map(_mark, values))


def _mark(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return value.tobytes()
    if type(value) in _GENERATORS:
        return pickle.dumps(value)
    return repr(value) if isinstance(value, _PLAIN) else id(value)


def _parts(value: Any) -> list[Any]:
    """The values inside a container or a user's object. Libraries' objects are skipped, since many keep caches."""
    if isinstance(value, dict):
        return [*value, *value.values()]
    if isinstance(value, list | tuple | set | deque):
        return list(value)
    if isinstance(value, SimpleNamespace) or _is_users(type(value)):
        lazy = {name for name, x in inspect.getmembers_static(type(value)) if isinstance(x, cached_property)}
        return [x for name, x in getattr(value, "__dict__", {}).items() if name not in lazy and name[:2] != "__"]
    return []


def _is_users(cls: type) -> bool:
    folders = Path(getattr(sys.modules.get(cls.__module__), "__file__", None) or "").parts
    installed = "site-packages" in folders or "dist-packages" in folders
    return not installed and cls.__module__.partition(".")[0] not in _LIBRARIES
