"""Makes the task that an env was given, by its id, its import path, its class or an instance."""

import importlib
import importlib.util
import inspect
import linecache
import re
import sys
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import wraps
from pathlib import Path
from typing import Any, ParamSpec, TypeAlias

from phyz_env._checks import suggestion
from phyz_env._tasks import OWN_TASKS, SUITE_TASKS, TASK_IDS, TASKS, plain_id
from phyz_env._tasks.base import Task, checked_keywords, keyword_defaults, task_id
from phyz_env._tasks.building import built, changed, init_parameters

GivenTask: TypeAlias = str | Task | type[Task]
P = ParamSpec("P")

_IMPORT_PATH = re.compile(r"([\w.]{2,}|[^<>]+\.py):(\w+)")
_sources: dict[Path, bytes] = {}  # The contents of each task file when it was last imported.


def names_task(name: Any) -> bool:
    """Whether the argument is a task or names one, rather than a model."""
    if isinstance(name, str):
        return plain_id(name) in TASK_IDS or bool(_IMPORT_PATH.fullmatch(plain_id(name)))
    return isinstance(name, Task) or (isinstance(name, type) and issubclass(name, Task))


def find_task(name: GivenTask) -> Task | type[Task]:
    if not isinstance(name, str):
        if not names_task(name):
            raise TypeError(
                f"a task must be a phyz_env.tasks.Task, or be given by its id such as 'Ant-v5', got {name!r}"
            )
        return name
    if (plain := plain_id(name)) in TASKS:
        return TASKS[plain]
    if not (match := _IMPORT_PATH.fullmatch((OWN_TASKS | SUITE_TASKS).get(plain, plain))):
        raise ValueError(f"there is no task {name!r}{suggestion(plain, TASK_IDS)}")
    tasks = {key: x for key, x in vars(_module(match[1])).items() if names_task(x) and not isinstance(x, str)}
    if match[2] not in tasks:
        raise ValueError(f"{match[1]} has no task {match[2]!r}{suggestion(match[2], tasks) if tasks else ''}")
    return tasks[match[2]]  # type: ignore[no-any-return]


def _module(name: str) -> Any:
    """A file is imported under its own name, with its folder on the path, so that its classes can be pickled."""
    path = Path(name if name.endswith(".py") else name.partition(".")[0] + ".py").resolve()
    if name.endswith(".py") and not path.is_file():
        raise FileNotFoundError(f"there is no file {name!r}")
    if path.is_file() and str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))
    if not name.endswith(".py"):
        return importlib.import_module(name)
    if "." in path.stem:
        raise ValueError(f"{name} cannot be imported with a second dot in its name: rename it")
    source = path.read_bytes()
    if _sources.get(path, source) != source:
        _forget(path)
    importlib.invalidate_caches()
    module = importlib.import_module(path.stem)
    if Path(module.__file__ or "").resolve() != path:
        raise ValueError(f"{name} has the name of another module, {module!r}: rename it")
    _sources[path] = source
    return module


def _forget(path: Path) -> None:
    """Makes the next import read an edited file into a new module. Older envs keep the globals of the old one."""
    sys.modules.pop(path.stem, None)
    with suppress(OSError):  # Cached bytecode is matched by whole seconds, so it can hide a quick edit.
        Path(importlib.util.cache_from_source(str(path))).unlink()
    linecache.checkcache(str(path))


def made_task(given: GivenTask, keywords: Mapping[str, Any], envs_own: Iterable[str]) -> Task:
    """A new instance with the keywords applied. An instance that the caller gave is copied."""
    found, envs_own = find_task(given), [*envs_own, "elapsed_steps"]
    cls = found if isinstance(found, type) else type(found)
    for name in keyword_defaults(cls).keys() & set(envs_own):
        raise TypeError(f"{task_id(cls)}.{name} has the name of a keyword of the env: rename it, or use env_keywords")
    takes = init_parameters(cls) if found is cls else {}
    own = {name: x for name, x in keywords.items() if name in takes and name not in keyword_defaults(cls)}
    checked = checked_keywords(cls, {name: x for name, x in keywords.items() if name not in own}, envs_own)
    return built(cls, (), own | checked) if isinstance(found, type) else changed(found, checked)


def model_of(task: Task) -> Any:
    """A relative path is first looked for beside the file of the class that gives it."""
    if (given := task.xml_file) is None:
        raise TypeError(f"{task_id(task)} has no xml_file, so the env needs a model")
    giver = "__init__" if "xml_file" in vars(task) else "xml_file"
    owner = next((cls for cls in type(task).__mro__ if giver in vars(cls) and cls is not Task), type(task))
    with suppress(OSError, TypeError, ValueError):
        if (beside := Path(inspect.getfile(owner)).parent / given).is_file():
            return beside
    return given


def over_env_keywords(task: GivenTask | None, keywords: Mapping[str, Any]) -> dict[str, Any]:
    """The keywords, and those of the task's `env_keywords` that they lack."""
    return {**({} if task is None else find_task(task).env_keywords), **keywords}


def with_env_keywords(init: Callable[P, None]) -> Callable[P, None]:
    """Makes the task's `env_keywords` the defaults of an env's constructor."""

    @wraps(init)
    def filled(*args: P.args, **keywords: P.kwargs) -> None:
        task: Any = keywords.get("task")
        init(*args, **over_env_keywords(task, keywords))

    return filled
