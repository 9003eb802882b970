"""Finds the file of a URDF's mesh. MuJoCo knows nothing of ROS packages."""

import os
import re
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from urllib.parse import unquote

_IN_PACKAGE = re.compile(r"(?:package://+|model://+|\$\(find +)([^/)]+)\)?/+(.*)")
_FOLDERS_UP = 3  # how far above a URDF to look for its package, in case that folder was renamed


def find_mesh(reference: str, folder: Path, meshdir: str, kind: str) -> Path:
    """Errors call it a `kind` mesh."""
    places = list(_places(reference.strip().replace("\\", "/").removeprefix("file://"), folder, meshdir))
    for find in (Path, _as_on_disk):
        for place in places:
            if os.path.isfile(path := find(place)):
                return path.resolve()
    hint = "; add the folder that holds its package to ROS_PACKAGE_PATH" if _IN_PACKAGE.search(reference) else ""
    raise ValueError(f"the {kind} mesh {reference!r} was not found from {folder}{hint}")


def _places(reference: str, folder: Path, meshdir: str) -> Iterator[Path]:
    """Where a mesh may be, the likeliest first."""
    above = [folder, *folder.parents]
    if match := _IN_PACKAGE.fullmatch(reference):
        package, reference = match.groups()
        listed = [*_listed("ROS_PACKAGE_PATH"), *(prefix / "share" for prefix in _listed("AMENT_PREFIX_PATH"))]
        for root in (*above, *listed):
            yield (root if root.name == package else root / package) / reference
    yield folder / meshdir / reference
    yield from (root / reference for root in above[: _FOLDERS_UP + 1])
    yield folder / meshdir / PurePosixPath(reference).name


def _listed(variable: str) -> list[Path]:
    return [Path(entry) for entry in os.environ.get(variable, "").split(os.pathsep) if entry]


def _as_on_disk(path: Path) -> Path:
    """Resolves percent escapes in a path, and matches each part without regard to case."""
    found = Path()
    for part in map(unquote, path.parts):
        if not os.path.exists(found / part) and os.path.isdir(found) and os.access(found, os.R_OK):
            part = next((name for name in sorted(os.listdir(found)) if name.lower() == part.lower()), part)
        found /= part
    return found
