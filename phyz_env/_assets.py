"""Finds shaders/ and models/, which lie inside the package in a wheel and beside it in a checkout."""

from functools import cache
from pathlib import Path

_PACKAGE = Path(__file__).parent
_ROOT = _PACKAGE / "_data" if (_PACKAGE / "_data").is_dir() else _PACKAGE.parent

MODELS = _ROOT / "models"


@cache
def shader(name: str) -> str:
    """The text of shaders/NAME.wgsl."""
    return (_ROOT / "shaders" / f"{name}.wgsl").read_text(encoding="utf-8")
