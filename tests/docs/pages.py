"""Reads the README, the changelog and docs/: their code blocks, commands, links and anchors."""

import ast
import re
import shlex
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parents[2]
PAGES = {path.name: path for path in [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]}
MOST_WORLDS, MOST_PASSES = 48, 50

_FENCE = re.compile(r"^```(\w*)\n(.*?)^```$", re.DOTALL | re.MULTILINE)
_HEADING = re.compile(r"^#+ (.*)", re.MULTILINE)
_COMMAND = re.compile(r"phyz-env |python scripts/|python -m (scripts|phyz_env)")


class Block(NamedTuple):
    language: str
    code: str
    heading: str
    lines_above: int


def text(path):
    return path.read_text(encoding="utf-8")


def prose(source):
    return _FENCE.sub("", source)


def blocks(path, language=None):
    source, found = text(path), []
    for fence in _FENCE.finditer(source):
        above = source[: fence.start(2)]
        found.append(Block(fence[1], fence[2], _HEADING.findall(prose(above))[-1], above.count("\n")))
    return [block for block in found if language in (None, block.language)]


def program(path, heading=None):
    """The Python of the page or of one heading, with its own line numbers, and with few worlds and short loops."""
    chosen = [block for block in blocks(path, "python") if heading in (None, block.heading)]
    code = [ast.increment_lineno(ast.parse(block.code), block.lines_above) for block in chosen]
    tree = ast.Module([statement for block in code for statement in block.body], [])
    for node in ast.walk(tree):
        if isinstance(node, ast.For) and isinstance(node.iter, ast.Call) and ast.unparse(node.iter.func) == "range":
            _cap(node.iter.args, MOST_PASSES)
        elif isinstance(node, ast.Call):
            _cap([keyword.value for keyword in node.keywords if keyword.arg == "num_envs"], MOST_WORLDS)
            if ast.unparse(node.func).endswith(("make_vec", "VecEnv", "VectorEnv")):
                _cap(node.args[1:2], MOST_WORLDS)
    return tree


def _cap(nodes, most):
    for node in nodes:
        if isinstance(node, ast.Constant):
            node.value = min(node.value, most)


def imports(tree):
    """The top-level packages that the code imports."""
    names = [alias.name for node in ast.walk(tree) if isinstance(node, ast.Import) for alias in node.names]
    names += [node.module for node in ast.walk(tree) if isinstance(node, ast.ImportFrom)]
    return {name.partition(".")[0] for name in names}


def strings(tree):
    return [node.value for node in ast.walk(tree) if isinstance(node, ast.Constant) and isinstance(node.value, str)]


def commands(path):
    """The words of the project's commands in the page's shell blocks."""
    lines = [line for block in blocks(path, "sh") for line in block.code.splitlines()]
    return [shlex.split(line, comments=True) for line in lines if _COMMAND.match(line)]


def mentioned_commands(path):
    """Those within sentences and tables, which may leave out arguments."""
    spans = re.findall(r"`([^`]+)`", prose(text(path)))
    return [shlex.split(span) for span in spans if _COMMAND.match(span) and "…" not in span]


def links(path):
    """The targets of the page's relative links and images."""
    targets = re.findall(r"\]\(([^)\s]+)\)", prose(text(path)))
    return [target for target in targets if not re.match(r"https?:", target)]


def anchors(path):
    """As GitHub makes them from headings."""
    return [
        re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in _HEADING.findall(prose(text(path)))
    ]
