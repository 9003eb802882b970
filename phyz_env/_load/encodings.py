"""Makes UTF-8 copies of a model's files, since MuJoCo reads no other encoding."""

import html
import os
import re
from collections import Counter
from pathlib import Path

from phyz_env._text import decoded

_INCLUDE = re.compile(r"""<include\s+file\s*=\s*(["'])(.*?)\1""")
_OBJ = re.compile(r"""<mesh\s[^>]*?\bfile\s*=\s*(["'])([^<>]*?\.obj)\1""", re.IGNORECASE)
_MESH_FOLDER = re.compile(r"""\b(?:mesh|asset)dir\s*=\s*(["'])(.*?)\1""")


def as_utf8(data: bytes) -> bytes:
    return decoded(data).encode()


def included_files(data: bytes, top: Path) -> dict[Path, bytes]:
    """The files that one in the folder `top` includes, at any depth, and their contents."""
    files: dict[Path, bytes] = {}
    waiting = [(decoded(data), top)]
    for including, beside in waiting:
        for name in _named(_INCLUDE, including):
            if (paths := _files(name, top, beside)) and paths[0] not in files:
                files[paths[0]] = data = paths[0].read_bytes()
                waiting.append((decoded(data), paths[0].parent))
    return files


def stand_ins(data: bytes, top: Path) -> dict[str, bytes]:
    """UTF-8 copies, by file name, of the includes and OBJ meshes of an MJCF that MuJoCo would misread.

    MuJoCo uses such a copy for every file of that name in any folder, so a name that two files share gets none.
    """
    included = included_files(data, top)
    objs = _obj_files([(decoded(data), top), *((decoded(x), path.parent) for path, x in included.items())])
    names = Counter(path.name.lower() for path in (*included, *objs))
    copies = {
        path.name: recoded
        for path, contents in included.items()
        if not contents.endswith(recoded := as_utf8(contents))  # MuJoCo's XML parser skips a UTF-8 byte-order mark.
        and names[path.name.lower()] == 1
    }
    for path in filter(_is_misread, objs):
        if names[path.name.lower()] > 1:
            raise ValueError(f"save {path} as UTF-8 without a byte-order mark, or give it a name of its own")
        copies[path.name] = as_utf8(path.read_bytes())
    return copies


def _obj_files(texts: list[tuple[str, Path]]) -> list[Path]:
    """The OBJ files that the model may refer to. `texts` has each XML file's text and folder, the top file first."""
    top = texts[0][1]
    folders = [top / name for text, _ in texts for name in _named(_MESH_FOLDER, text)] or [top]
    found = (path for text, beside in texts for name in _named(_OBJ, text) for path in _files(name, *folders, beside))
    return list(dict.fromkeys(found))


def _is_misread(obj: Path) -> bool:
    """Whether MuJoCo would miss vertices: all of them in UTF-16, or one that follows a byte-order mark."""
    data = obj.read_bytes()
    return (recoded := as_utf8(data)) != data and _vertex_lines(recoded) != _vertex_lines(data)


def _vertex_lines(obj: bytes) -> int:
    return sum(line.lstrip().startswith(b"v") for line in obj.splitlines())


def _named(pattern: re.Pattern[str], text: str) -> list[str]:
    return [html.unescape(name).replace("\\", "/") for _, name in pattern.findall(text)]


def _files(name: str, *folders: Path) -> list[Path]:
    return [(folder / name).resolve() for folder in folders if os.path.isfile(folder / name)]
