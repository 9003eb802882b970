"""Prepares a URDF for MuJoCo, which knows nothing of ROS packages or xacro.

The text is edited rather than parsed, so that whatever MuJoCo tolerates still loads and its line numbers stay true.
"""

import html
import os
import re
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from urllib.parse import unquote

from phyz_env._load.encodings import as_utf8


def element_pattern(names: str) -> re.Pattern[str]:
    return re.compile(rf"<({names})(?=[\s/>])(?:[^>]*/>|.*?</\1\s*>)", re.DOTALL)


_COMMENT = re.compile(r"<!--.*?-->", re.DOTALL)
_ROOT = re.compile(r"<([A-Za-z][^\s/>]*)")
_FOREIGN, _VISUAL = element_pattern("gazebo|ros2_control"), element_pattern("visual")
_MESH = re.compile(r"""(<mesh\s[^>]*?\bfilename\s*=\s*)(["'])(.*?)\2""")
_MESHDIR = re.compile(r"""<compiler\s[^>]*?\b(?:mesh|asset)dir\s*=\s*(["'])(.*?)\1""")
_IN_PACKAGE = re.compile(r"(?:package://|model://|\$\(find +)([^/)]+)\)?/+(.*)")
_VERTEX = re.compile(rb"\bvertex\s+(\S+\s+\S+\s+\S+)", re.IGNORECASE)
_FOLDERS_UP = 3  # how far above a URDF to look for its package, in case that folder was renamed


def is_urdf(text: str) -> bool:
    root = _ROOT.search(_COMMENT.sub("", text))
    return root is not None and root[1] == "robot"


def prepared_urdf(text: str, folder: Path, name: str) -> tuple[str, dict[str, bytes]]:
    """Removes the visual elements and renames the collision meshes. Gives the new text, and the meshes by name."""
    return with_meshes(_VISUAL.sub(_blank, plain_urdf(text, name)), folder, "collision")


def plain_urdf(text: str, name: str) -> str:
    """Removes comments and the elements of Gazebo and ros2_control. Refuses xacro."""
    text = _COMMENT.sub(_blank, text)
    plain = _FOREIGN.sub(_blank, text)
    if "<xacro:" in text or "${" in plain:
        raise ValueError(
            f"it is xacro, which must be expanded first: pip install xacro, then xacro {name} -o robot.urdf"
        )
    return plain


def with_meshes(text: str, folder: Path, kind: str) -> tuple[str, dict[str, bytes]]:
    """Gives each mesh a unique name. Returns the new text, and the meshes by name. Errors call them `kind` meshes."""
    meshdir = found[2] if (found := _MESHDIR.search(text)) else ""
    names: dict[Path, str] = {}
    meshes: dict[str, bytes] = {}

    def rename(match: re.Match[str]) -> str:
        path = _find_mesh(html.unescape(match[3]), folder, meshdir, kind)
        if path not in names:
            suffix, data = _read_mesh(path, kind)
            # MuJoCo takes two files of one name, such as left/foot.stl and right/foot.stl, for the same mesh.
            names[path] = f"{len(names)}_{re.sub(r'[^A-Za-z0-9]', '_', path.stem)}_{suffix}"
            meshes[names[path]] = data
        return f'{match[1]}"{names[path]}"'

    return _MESH.sub(rename, text), meshes


def _blank(match: re.Match[str]) -> str:
    return "\n" * match[0].count("\n")


def _find_mesh(reference: str, folder: Path, meshdir: str, kind: str) -> Path:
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


def _read_mesh(path: Path, kind: str) -> tuple[str, bytes]:
    """Gives a suffix and contents that MuJoCo reads. An ASCII STL becomes an OBJ."""
    suffix, data = path.suffix.lower(), path.read_bytes()
    if suffix not in (".stl", ".obj", ".msh"):
        raise ValueError(f"the {kind} mesh {path} must be converted to STL or OBJ")
    if suffix == ".obj":
        return suffix, as_utf8(data)
    is_binary = len(data) == 84 + 50 * int.from_bytes(data[80:84], "little")
    if suffix != ".stl" or is_binary or not (corners := _VERTEX.findall(data)):
        return suffix, data
    numbers = {corner: k for k, corner in enumerate(dict.fromkeys(corners), 1)}
    lines = [b"v " + b" ".join(corner.split()) for corner in numbers]
    lines += [b"f %d %d %d" % tuple(numbers[c] for c in corners[k : k + 3]) for k in range(0, len(corners) - 2, 3)]
    return ".obj", b"\n".join(lines)
