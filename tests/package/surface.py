"""Lists what users can name, a line for each: `python tests/package/surface.py` prints all of it."""

import argparse
import importlib
import inspect
import re
from unittest import mock

_TASKS = (f"phyz_env.tasks.{name}" for name in ("joystick", "velocity", "rough", "tracking", "lift", "control_suite"))
CORE = ("phyz_env", "phyz_env.compute", "phyz_env.wrappers", "phyz_env.tasks", *_TASKS, "phyz-env")
NEED_LIBRARIES = (
    "phyz_env.wrappers.ToTorch",
    *(f"phyz_env.adapters.{name}" for name in ("ray", "rsl_rl", "sb3", "tianshou")),
)


def signature(function):
    try:
        found = inspect.signature(function)
    except (TypeError, ValueError):
        return ""
    bare = [one.replace(annotation=one.empty) for one in found.parameters.values()]
    return re.sub(r"<(?:class ')?([\w.]+)[^>]*>", r"\1", str(inspect.Signature(bare)))


def members(name, value):
    yield name + signature(value)
    ours = [cls for cls in getattr(value, "__mro__", ()) if cls.__module__.partition(".")[0] == "phyz_env"]
    names = {key for cls in ours for key in (*vars(cls), *inspect.get_annotations(cls)) if not key.startswith("_")}
    for key in sorted(names):
        if name.endswith(".Task") or key not in task_members(value):
            member = getattr(value, key, None)
            yield f"{name}.{key}{signature(member) if inspect.isroutine(member) else ''}"


def task_members(cls):
    """A task need not repeat what every task has."""
    return next((dir(base) for base in cls.__mro__ if base.__name__ == "Task"), ())


def flags():
    from phyz_env._cli import main

    with mock.patch.object(argparse.ArgumentParser, "parse_args", autospec=True, side_effect=SystemExit) as parse:
        main([])
    parsers = [parse.call_args.args[0]]
    for parser in parsers:
        for action in parser._actions:
            yield from (f"{parser.prog} {flag}" for flag in action.option_strings if flag not in ("-h", "--help"))
            if isinstance(action.choices, dict):
                parsers += action.choices.values()


def surface(part):
    if part == "phyz-env":
        return list(flags())
    if part.endswith("ToTorch"):
        return list(members(part, importlib.import_module("phyz_env.wrappers").ToTorch))
    module = importlib.import_module(part)
    own = [name for name, x in vars(module).items() if getattr(x, "__module__", None) == part and name[0] != "_"]
    names = getattr(module, "__all__", own)
    lines = [line for name in names if name != "ToTorch" for line in members(f"{part}.{name}", getattr(module, name))]
    if part == "phyz_env.tasks":  # What a world hands out has no name to import.
        for name, kind in inspect.getmembers(importlib.import_module("phyz_env._tasks.world.world"), inspect.isclass):
            if name in ("Actuator", "Body", "Geom", "Joint", "Random", "Site"):
                lines += list(members(f"{part}.World/{name}", kind))[1:]
    return lines


if __name__ == "__main__":
    for part in (*CORE, *NEED_LIBRARIES):
        print(f"[{part}]", *surface(part), "", sep="\n")
