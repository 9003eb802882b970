"""The file that holds a normaliser's statistics: an .npz of plain arrays."""

import os
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium.wrappers.utils import RunningMeanStd

FilePath = str | os.PathLike[str]

_VERSION = 1


def save(path: FilePath, kind: str, statistics: RunningMeanStd, settings: dict[str, float]) -> None:
    """Replaces the file only once the new one is whole."""
    arrays: dict[str, Any] = {"mean": statistics.mean, "var": statistics.var, "count": statistics.count} | settings
    partial = Path(f"{os.fspath(path)}.{os.getpid()}.part")
    try:
        with partial.open("wb") as file:
            np.savez(file, format=_format(kind), version=_VERSION, **arrays)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def load(path: FilePath, kind: str, statistics: RunningMeanStd, settings: dict[str, float]) -> None:
    """Changes `statistics` only if all of the file is good."""
    with open(path, "rb") as file:
        try:
            with np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
                arrays = {name: np.asarray(values) for name, values in archive.items()}
        except (ValueError, EOFError, zipfile.BadZipFile) as error:
            raise ValueError(f"{path} is not a file of {_format(kind)}: {error}") from None
    if str(arrays.get("format")) != _format(kind):
        raise ValueError(f"{path} is not a file of {_format(kind)}: its format is {arrays.get('format')}")
    if str(arrays.get("version")) != str(_VERSION):
        raise ValueError(f"{path} has version {arrays.get('version')}, and this phyz-env reads version {_VERSION}")
    shape = np.shape(statistics.mean)
    for name, expected in ({"mean": shape, "var": shape} | dict.fromkeys(("count", *settings), ())).items():
        if name not in arrays or arrays[name].dtype.kind not in "fiu":
            raise ValueError(f"{path} has no numbers named {name!r}")
        if arrays[name].shape != expected:
            raise ValueError(f"{name} in {path} must have shape {expected}, got {arrays[name].shape}")
    for name, value in settings.items():
        if arrays[name] != value:
            raise ValueError(f"{path} was saved with {name}={arrays[name]}, and this wrapper has {name}={value}")
    mean, var, count = (arrays[name].astype(np.float64) for name in ("mean", "var", "count"))
    if not (np.isfinite([mean, var]).all() and (var >= 0).all() and 0 < count < np.inf):
        raise ValueError(f"{path} must have finite statistics, a positive count and no negative variance")
    statistics.mean, statistics.var, statistics.count = mean, var, float(count)


def _format(kind: str) -> str:
    return f"phyz-env {kind} statistics"
