"""The output that the benchmarks share: Markdown tables, JSON files, and what the figures were measured with."""

import json
from collections.abc import Iterable, Sequence
from importlib import metadata
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .timing import CORES

if TYPE_CHECKING:
    from phyz_env._gpu.adapters import AdapterInfo


def machine(info: "AdapterInfo") -> str:
    return f"{info}, {info.driver}, {CORES} CPU cores"


def versions(*packages: str) -> str:
    """Names those of the packages that are installed."""
    found = {name: each.version for name in packages for each in list(metadata.distributions(name=name))[:1]}
    return ", ".join(f"{name} {version}" for name, version in found.items())


def row(cells: Iterable[object]) -> str:
    return f"| {' | '.join(map(str, cells))} |"


def table(header: Sequence[str], rows: Iterable[Iterable[object]] = ()) -> str:
    return "\n".join([row(header), "|---" * len(header) + "|", *map(row, rows)])


def millions(rate: float) -> str:
    return f"{rate / 1e6:.3g}"


def duration(seconds: float) -> str:
    for unit, size in (("s", 1.0), ("ms", 1e-3)):
        if seconds >= 0.9995 * size:
            return f"{seconds / size:.3g} {unit}"
    return f"{seconds * 1e6:.3g} us"


def save(path: Path | None, figures: dict[str, Any]) -> None:
    if path is not None:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(figures, indent=1), encoding="utf-8")
