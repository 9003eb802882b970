"""Finds mistakes in a task, and says on which of its lines they are."""

import difflib
import inspect
import linecache
import re
import time
import traceback
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from phyz_env._tasks.arrays.traced import STACK_FIRST, USE_MEMORY, in_scope
from phyz_env._tasks.base import Task, task_id
from phyz_env._tasks.contents import LIBRARIES, names_in, outer_state, own_state

_METHODS = [name for name, value in vars(Task).items() if inspect.isfunction(value) and not name.startswith("_")]
_LEAST_WAIT = 0.05  # seconds
_SETTINGS: tuple[str, ...] = ("frame_skip", "max_episode_steps", "keyframe", "env_keywords", "action_space")
_SETTINGS += ("tables", "persistent", "keep_shapes")
_ENV_KEYWORDS = ("vary", "floating_base", "actuation", "servo_gains", "clip_actions", "max_contacts", "action_repeat")
_AFFIXES = re.compile(r"^(is|get|compute|check)_|_model$")
_OTHER_NAMES = {"step": "update", "post_step": "update", "pre_step": "control", "apply_action": "control"}
_OTHER_NAMES |= {"truncation": "truncated", "physics_step": "substep"}
_OTHER_NAMES |= dict.fromkeys(("done", "termination", "terminal"), "terminated")
_OTHER_NAMES |= dict.fromkeys(("max_steps", "episode_length", "max_episode_length"), "max_episode_steps")
_OTHER_NAMES |= dict.fromkeys(("decimation", "n_substeps"), "frame_skip")


class TaskError(ValueError):
    """A task cannot be made into a kernel. The message begins with the file and the line."""


def is_built_in(task: Task) -> bool:
    return type(task).__module__.startswith("phyz_env.")


@contextmanager
def located(task: Task, name: str) -> Iterator[None]:
    """Turns an error in one of a task's methods, or in what it returns, into one that names the line."""
    state = own_state(task)
    try:
        yield
        changed = [key for key, value in own_state(task).items() if state.get(key) != value]
        if changed and in_scope():
            raise ValueError(_changes(f"self.{changed[0]}"))
    except Exception as error:
        if isinstance(error, IndexError) and is_built_in(task):
            raise TaskError(f"the model has too few joints for {task_id(task)} ({error})") from None
        frames = [
            (frame.f_code.co_filename, line) for frame, line in traceback.walk_tb(error.__traceback__) if _theirs(frame)
        ]
        raise _error(task, name, _explained(error), *(frames[-1] if frames else _definition(task, name))) from error


@contextmanager
def checking_result(task: Task, name: str) -> Iterator[None]:
    """Names the method in an error about what it returned."""
    try:
        yield
    except (TypeError, ValueError) as error:
        raise _error(task, name, str(error), *_definition(task, name)) from error


@contextmanager
def leaving_globals_alone(task: Task) -> Iterator[None]:
    """Refuses a change outside the task. What goes on changing afterwards is another thread's doing, and passes."""
    before, start = outer_state(task), time.perf_counter()
    yield
    after = outer_state(task)
    if changed := [name for name in after if before.get(name) != after[name]]:
        time.sleep(max(2 * (time.perf_counter() - start), _LEAST_WAIT))
        later = outer_state(task)
        for name in changed:
            if later.get(name) == after[name]:
                raise ValueError(_changes(name))


def _changes(name: str) -> str:
    return f"it changes {name}, but does not run at each step; draw from world.random, and {USE_MEMORY}"


def check_names(task: Task) -> None:
    """Reports an unused method or attribute whose name is close to one of `Task`'s, as a likely misspelling."""
    members = dict(inspect.getmembers_static(type(task)))
    methods = {name: x for name, x in members.items() if inspect.isfunction(x)}
    used = {name for method in methods.values() for name in names_in(method.__code__)}
    for name in sorted(members.keys() - used - set(vars(Task)) - set(task.env_keywords)):
        if name.startswith("_"):
            continue
        if name in methods and (hint := _meant_method(task, name)):
            raise _error(task, name, f"nothing calls this method; {hint}", *_definition(task, name))
        if name not in methods and (hint := _meant_setting(task, name)):  # Code outside the class may read it.
            message = f"{type(task).__name__}.{name} has no effect; {hint}"
            warnings.warn_explicit(message, RuntimeWarning, *_definition(task, name))


def _meant_method(task: Task, name: str) -> str:
    return _nearest(_AFFIXES.sub("", name), [method for method in _METHODS if not overrides(task, method)])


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
    if "assignment destination is read-only" in text:
        return "this array is read-only. Of the model's, reset can change those that the env's keyword vary names"
    if "are valid indices" in text:
        return "a numpy array cannot take a traced index: declare it in tables, and index world.tables[name]"
    if "loop of ufunc does not support" in text or "not supported for the input types" in text:
        return f"{text}; {STACK_FIRST}"
    return text if isinstance(error, TypeError | ValueError | AttributeError) else f"{type(error).__name__}: {text}"


def _theirs(frame: Any) -> bool:
    package = str(frame.f_globals.get("__name__")).partition(".")[0]
    return package not in LIBRARIES and frame.f_code.co_filename != "<string>"


def _definition(task: Task, name: str) -> tuple[str, int]:
    if overrides(task, name) if hasattr(Task, name) else True:
        with suppress(AttributeError):
            code = inspect.unwrap(getattr(type(task), name)).__code__
            return code.co_filename, code.co_firstlineno
    with suppress(OSError, TypeError):
        return inspect.getfile(type(task)), inspect.getsourcelines(type(task))[1]
    return type(task).__module__, 0
