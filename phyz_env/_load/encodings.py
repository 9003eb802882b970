"""Gives MuJoCo, which reads only UTF-8, the files of a model that were saved in another way."""

import codecs
import html
import os
import re
from collections import Counter
from pathlib import Path

_INCLUDE = re.compile(r"""<include\s+file\s*=\s*(["'])(.*?)\1""")
_OBJ = re.compile(r"""<mesh\s[^>]*?\bfile\s*=\s*(["'])([^<>]*?\.obj)\1""", re.IGNORECASE)
_MESH_FOLDER = re.compile(r"""\b(?:mesh|asset)dir\s*=\s*(["'])(.*?)\1""")
_UTF16 = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)


def decoded(data: bytes) -> str:
    """`>` in Windows PowerShell writes UTF-16, and older editors Latin-1."""
    if data.startswith(_UTF16):
        return data.decode("utf-16")
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError:
        return data.decode("latin-1")


def plain_obj(data: bytes) -> bytes:
    """MuJoCo skips a line that starts with a byte-order mark, and that may be the first vertex."""
    return decoded(data).encode() if data.startswith(_UTF16) else data.removeprefix(codecs.BOM_UTF8)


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
    """By name, plain copies of the files of an MJCF that MuJoCo would misread. It takes one for any file so named."""
    included = included_files(data, top)
    objs = _obj_files([(decoded(data), top), *((decoded(x), path.parent) for path, x in included.items())])
    names = Counter(path.name.lower() for path in (*included, *objs))
    copies = {
        path.name: recoded
        for path, contents in included.items()
        if (recoded := decoded(contents).encode()) != contents.removeprefix(codecs.BOM_UTF8)
        and names[path.name.lower()] == 1
    }
    for path in filter(_is_misread, objs):
        if names[path.name.lower()] > 1:
            raise ValueError(f"save {path} as UTF-8 without a byte-order mark, or give it a name of its own")
        copies[path.name] = plain_obj(path.read_bytes())
    return copies


def _obj_files(texts: list[tuple[str, Path]]) -> list[Path]:
    """All that the model may mean. `texts` are those of its files, the top one first, each with its folder."""
    top = texts[0][1]
    folders = [top / name for text, _ in texts for name in _named(_MESH_FOLDER, text)] or [top]
    found = (path for text, beside in texts for name in _named(_OBJ, text) for path in _files(name, *folders, beside))
    return list(dict.fromkeys(found))


def _is_misread(obj: Path) -> bool:
    with obj.open("rb") as file:
        return file.read(4).startswith((*_UTF16, codecs.BOM_UTF8 + b"v"))


def _named(pattern: re.Pattern[str], text: str) -> list[str]:
    return [html.unescape(name).replace("\\", "/") for _, name in pattern.findall(text)]


def _files(name: str, *folders: Path) -> list[Path]:
    return [(folder / name).resolve() for folder in folders if os.path.isfile(folder / name)]
