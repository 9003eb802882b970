"""Imports go one way. Those inside functions and those for annotations count too."""

import ast
import graphlib
from collections import Counter, defaultdict
from pathlib import Path

import phyz_env

ROOT = Path(phyz_env.__file__).parent

# What each part builds on. It may also use whatever those do.
LAYERS = {
    "_assets": "",
    "_exports": "",
    "_migrations": "",
    "_drafts": "",
    "_files": "_drafts",
    "_archive": "_files",
    "_checks": "",
    "_observations": "",
    "_text": "",
    "_trace": "",
    "_gpu": "_assets",
    "compute": "_gpu _checks _exports",
    "_physics": "_trace _assets _checks _text",
    "_load": "_physics _migrations",
    "_tasks": "_load",
    "tasks": "_tasks _exports",
    "_program": "_tasks _observations",
    "_render": "_program _gpu",
    "_env": "_render compute _archive",
    "wrappers": "_env",
    "adapters": "wrappers",
    "_reference": "_env",
    "_verify": "_reference",
    "_train": "wrappers",
    "_cli": "_verify _train",
    "__init__": "_reference",
    "__main__": "_cli",
}

# An owner makes these and hands itself to them, and they name its type.
ANNOTATIONS = {
    *((f"_gpu.{name}", "_gpu.device") for name in ("arena", "commands", "kernel", "tensor")),
    *((f"_gpu.{name}", "_gpu.tensor") for name in ("arena", "commands")),
    *((f"_gpu.submission.{a}", f"_gpu.{b}") for a in ("readback", "submit") for b in ("device", "tensor")),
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


def part_of(module):
    return module.partition(".")[0]


def within_reach(part):
    return {part}.union(*map(within_reach, LAYERS[part].split()))


def test_a_part_imports_only_from_those_below_it():
    assert set(map(part_of, FILES)) == set(LAYERS)
    assert [(a, b) for a, names in GRAPH.items() for b in names if part_of(b) not in within_reach(part_of(a))] == []


def test_no_modules_import_each_other():
    assert len(list(graphlib.TopologicalSorter(GRAPH).static_order())) == len(FILES)


def private_names(module):
    """The underscore members that a module defines, and those that it uses on other objects."""
    defined, used = set(), set()
    for node in ast.walk(ast.parse(FILES[module].read_text(encoding="utf-8"))):
        if isinstance(node, ast.Attribute):
            (defined if ast.unparse(node.value) in ("self", "cls") else used).add(node.attr)
        elif isinstance(node, ast.FunctionDef):
            defined.add(node.name)
        elif isinstance(node, ast.AnnAssign):
            defined.add(ast.unparse(node.target))
    return defined, {name for name in used if name.startswith("_") and not name.endswith("__")}


def test_only_its_own_package_uses_a_private_member():
    """It goes by names alone, so it skips a name that an unchecked package or a library has too."""
    checked = {"_env", "_gpu", "_render", "_tasks", "compute", "wrappers", "adapters"}
    names = {module: private_names(module) for module in FILES}
    owners = defaultdict(set, {"_fields": {"NamedTuple"}, "_shape": {"Box"}})
    for module, (defined, _) in names.items():
        for name in defined:
            owners[name].add(part_of(module))
    uses = [(module, name) for module, (_, used) in names.items() for name in used if owners[name]]
    assert [(module, name) for module, name in uses if owners[name] <= checked - {part_of(module)}] == []


def test_no_folder_holds_more_than_twenty_files():
    assert max(Counter(path.parent for path in FILES.values()).values()) <= 20
