"""Imports go one way. Those inside functions and those for annotations count too."""

import ast
import graphlib
from pathlib import Path

import phyz_env

ROOT = Path(phyz_env.__file__).parent

# What each part builds on. It may also use whatever those do.
LAYERS = {
    "_assets": "",
    "_exports": "",
    "_migrations": "",
    "_files": "",
    "_archive": "_files",
    "_checks": "",
    "_observations": "",
    "_trace": "",
    "_gpu": "_assets",
    "compute": "_gpu _checks _exports",
    "_physics": "_trace _assets _checks",
    "_load": "_physics _migrations",
    "_tasks": "_load",
    "tasks": "_tasks _exports",
    "_program": "_tasks _observations",
    "_render": "_program _gpu",
    "_env": "_render compute _archive",
    "wrappers": "_env",
    "adapters": "wrappers",
    "_verify": "_env",
    "_cli": "_verify",
    "__init__": "_env",
    "__main__": "_cli",
}

# An owner makes these and hands itself to them, and they name its type.
ANNOTATIONS = {
    *((f"_gpu.{name}", "_gpu.device") for name in ("arena", "commands", "kernel", "submit", "tensor")),
    *((f"_gpu.{name}", "_gpu.tensor") for name in ("arena", "commands", "submit")),
}
DEVICE_BATCH = ("_gpu.device", "compute._batch")  # The public method `Device.batch` imports this when it is called.

FILES = {".".join(path.relative_to(ROOT).with_suffix("").parts): path for path in ROOT.rglob("*.py")}


def imported(tree):
    for node in ast.walk(tree):
        if isinstance(node, ast.Import | ast.ImportFrom):
            assert not getattr(node, "level", 0), "imports must be absolute"
            for alias in node.names:
                top, *parts = f"{getattr(node, 'module', '')}.{alias.name}".strip(".").split(".")
                if top == "phyz_env":
                    names = parts, [*parts, "__init__"], parts[:-1], [*parts[:-1], "__init__"]
                    yield next(name for name in map(".".join, names) if name in FILES)


def imports_of(module):
    """Without the exceptions above."""
    body = ast.parse(FILES[module].read_text(encoding="utf-8")).body
    for statement in body:
        for_types = isinstance(statement, ast.If) and ast.unparse(statement.test) == "TYPE_CHECKING"
        for name in imported(statement):
            if (module, name) != DEVICE_BATCH and not (for_types and (module, name) in ANNOTATIONS):
                yield name


GRAPH = {module: set(imports_of(module)) for module in FILES}


def within_reach(part):
    return {part}.union(*map(within_reach, LAYERS[part].split()))


def test_a_part_imports_only_from_those_below_it():
    def part(module):
        return module.partition(".")[0]

    assert set(map(part, FILES)) == set(LAYERS)
    assert [(a, b) for a, names in GRAPH.items() for b in names if part(b) not in within_reach(part(a))] == []


def test_no_modules_import_each_other():
    assert len(list(graphlib.TopologicalSorter(GRAPH).static_order())) == len(FILES)
