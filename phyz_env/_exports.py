"""Gives exported classes their public names."""

import sys
from collections.abc import Iterable


def export(module: str, names: Iterable[str]) -> None:
    """Sets `__module__` of the named classes, so that pickles and tracebacks do not show the files that define them."""
    for name in names:
        if isinstance(value := getattr(sys.modules[module], name), type):
            value.__module__ = module
