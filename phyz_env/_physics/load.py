"""Finds a model file and has MuJoCo compile it."""

import codecs
import difflib
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import gymnasium
import mujoco

from phyz_env._assets import MODELS
from phyz_env._physics.model import Model
from phyz_env._physics.support import check_supported

GYMNASIUM_MODELS = Path(gymnasium.__file__).parent / "envs" / "mujoco" / "assets"


def model_names() -> list[str]:
    return sorted(path.stem for path in MODELS.glob("*.xml"))


def find_model(name: str | os.PathLike[str], *, gymnasium_first: bool = False) -> Path:
    """A path, a model of ours by name, or one of Gymnasium's by file name, as its `xml_file` takes them."""
    if not isinstance(name, str | os.PathLike):
        raise TypeError(f"a model must be given as a path or a name, got {type(name).__name__}")
    text = os.fspath(name)
    candidates = [Path(os.path.expanduser(text))]
    if isinstance(name, str) and not text.startswith((".", "~")):
        candidates += [MODELS / f"{text}.xml", MODELS / text]
        candidates.insert(0 if gymnasium_first else len(candidates), GYMNASIUM_MODELS / text)
    for path in candidates:
        if os.path.isfile(path):
            return path
    if text.lstrip().startswith("<"):
        raise ValueError("the model is XML text, not a path; save it to a file and name that")
    if os.path.isdir(candidates[0]):
        raise IsADirectoryError(f"the model {text!r} is a folder; name the XML file inside it")
    nearest = difflib.get_close_matches(text, model_names(), n=1)
    hint = f"did you mean {nearest[0]!r}?" if nearest else f"the built-in models are {', '.join(model_names())}"
    raise FileNotFoundError(f"there is no model file {text!r}; {hint}")


def _as_utf8(path: Path) -> dict[str, bytes]:
    """A stand-in for a file in UTF-16, which MuJoCo cannot read and which `>` writes in Windows PowerShell."""
    data = path.read_bytes()
    wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return {str(path): data.decode("utf-16").encode()} if wide else {}


@contextmanager
def mujoco_warnings() -> Iterator[list[str]]:
    """Collects what MuJoCo would otherwise print, and write to a log file in the current folder."""
    messages: list[str] = []
    handler = mujoco.get_mju_user_warning()
    mujoco.set_mju_user_warning(messages.append)
    try:
        yield messages
    finally:
        mujoco.set_mju_user_warning(handler)


def compile_model(path: Path) -> Any:
    """The `MjModel` of a file. MuJoCo's warnings become Python's."""
    with mujoco_warnings() as messages:
        try:
            compiled = mujoco.MjModel.from_xml_path(str(path), _as_utf8(path))
        except (ValueError, mujoco.FatalError) as error:
            cause = " ".join([*messages, *str(error).split()])
            raise ValueError(f"MuJoCo cannot compile {path}: {cause}") from None
    if path.parent != GYMNASIUM_MODELS:
        for message in messages:
            warnings.warn(f"{path}: {message}", stacklevel=2)
    return compiled


def load_model(path: Path) -> Model:
    compiled = compile_model(path)
    check_supported(compiled, str(path))
    return Model(compiled)
