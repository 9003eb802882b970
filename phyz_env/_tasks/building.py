"""Builds a task with its keywords, and finds what it derives from them before any method runs.

`__init__` may compute an attribute from a keyword. To find which, the task is built again with another value.
"""

import copy
import inspect
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any

from phyz_env._tasks.base import ARGUMENTS, LINEAGE, PINNED, Arguments, Task, keyword_defaults, task_id
from phyz_env._tasks.contents import names_in, value_of

_SETTINGS = (
    "xml_file",
    "frame_skip",
    "max_episode_steps",
    "keyframe",
    "memory",
    "persistent",
    "tables",
    "action_space",
)


def init_parameters(cls: type[Task]) -> dict[str, inspect.Parameter]:
    return dict(list(inspect.signature(cls.__init__).parameters.items())[1:])


def built(cls: type[Task], args: Iterable[Any], keywords: Mapping[str, Any]) -> Task:
    """Keywords that `__init__` does not take are set before it runs, and it cannot overwrite them."""
    takes = init_parameters(cls)
    takes_all = any(parameter.kind == parameter.VAR_KEYWORD for parameter in takes.values())
    passed = {name: x for name, x in keywords.items() if takes_all or name in takes}
    positional = [x.name for x in takes.values() if x.kind == x.POSITIONAL_OR_KEYWORD]
    args = [passed.pop(positional[k], x) if k < len(positional) else x for k, x in enumerate(args)]
    pinned = {name: x for name, x in keywords.items() if not takes_all and name not in takes}
    task = cls.__new__(cls, *args, **passed)
    vars(task).update(pinned | {PINNED: pinned})
    task.__init__(*args, **passed)  # type: ignore[misc]
    del vars(task)[PINNED]
    vars(task)[ARGUMENTS] = Arguments(tuple(args), passed | pinned)
    return task


def changed(task: Task, keywords: Mapping[str, Any]) -> Task:
    """A copy with other keywords, and with all that `__init__` derives from them."""
    result = copy.copy(task)
    new = {name: x for name, x in keywords.items() if value_of(x, task) != value_of(getattr(task, name), task)}
    if new and (before := _rebuilt(task, {})):
        after = _rebuilt(task, new)
        assert after
        vars(after)[LINEAGE] = vars(result)[LINEAGE]  # Its closures then read the worlds' parameters too.
        old, own = _attributes(before), _attributes(task)
        for name in _differing(task, new, old, _attributes(after), _attributes) - new.keys():
            if own.get(name) != old.get(name):
                raise ValueError(
                    f"{task_id(task)} computes self.{name} from {', '.join(new)} in __init__, and this instance has a "
                    f"{name} of its own: give the keyword to the class, or give the env the class"
                )
            vars(result).pop(name, None)
            vars(result).update({name: vars(after)[name]} if name in vars(after) else {})
        vars(result)[ARGUMENTS] = vars(after)[ARGUMENTS]
    vars(result).update(keywords)
    return result


def derived_from(task: Task, name: str, value: Any, model: Any) -> str | None:
    """An attribute that would differ if the task had been built with this value of a keyword."""

    def described(probe: Task) -> dict[str, Any]:
        values = {key: getattr(probe, key) for key in _SETTINGS}
        return _attributes(probe) | {key: value_of(x(model) if callable(x) else x, probe) for key, x in values.items()}

    before, after = _rebuilt(task, {}), _rebuilt(task, {name: value})
    if before is None or after is None:
        before, after = task, copy.copy(task)
        vars(after)[name] = value
    return min(_differing(task, [name], described(before), described(after), described) - {name}, default=None)


def _rebuilt(task: Task, keywords: Mapping[str, Any]) -> Task | None:
    """None for a task without an `__init__`, and for one whose pickle lacks the arguments."""
    cls, arguments = type(task), vars(task).get(ARGUMENTS)
    if cls.__init__ is Task.__init__ or arguments is None:
        return None
    result = built(cls, arguments[0], {**arguments[1], **keywords})
    for name in vars(task):
        if isinstance(inspect.getattr_static(cls, name, None), cached_property):
            getattr(result, name)
    return result


def _attributes(task: Task) -> dict[str, Any]:
    values = {name: getattr(task, name) for name in keyword_defaults(type(task))} | vars(task)
    return {name: value_of(x, task) for name, x in values.items() if not name.startswith("__")}


def _differing(
    task: Task, keywords: Iterable[str], old: dict[str, Any], new: dict[str, Any], describe: Any
) -> set[str]:
    """What `__init__` draws at random differs anyway. That counts only if its code names one of the keywords."""
    names = {name for name in old.keys() | new.keys() if old.get(name) != new.get(name)}
    inits = [vars(cls).get("__init__") for cls in type(task).__mro__ if cls is not Task]
    codes = [init.__code__ for init in inits if inspect.isfunction(init)]
    if any(name in (*names_in(code), *code.co_varnames) for code in codes for name in keywords):
        return names
    again = describe(_rebuilt(task, {}) or task)
    return {name for name in names if old.get(name) == again.get(name)}
