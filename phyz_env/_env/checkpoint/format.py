"""An env's whole state on the host, and its file format."""

from __future__ import annotations

import io
import json
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from phyz_env._archive import Arrays, read_archive, read_arrays, write_archive
from phyz_env._env.results import Info
from phyz_env._files import FilePath
from phyz_env._observations import Observations

_VERSION_KEY, _VERSION = "phyz_env_checkpoint", 1
_KIND = "a checkpoint"
_GROUPS = ("model", "worlds", "wrappers")
_HEADER = {
    "num_envs": int,
    "keywords": dict,
    "kernel": dict,
    "seeds": list | dict,
    "generators": dict,
    "wrappers": list,
}


@dataclass
class Checkpoint:
    header: dict[str, Any]  # stored as JSON
    model: Arrays  # the numbers that identify the model
    worlds: Arrays  # each with a row for each world
    wrappers: Arrays = field(default_factory=dict)  # the state of the wrappers that the header lists
    name: str = "the checkpoint"  # in errors

    def write(self, path: FilePath) -> None:
        write_archive(path, self.to_arrays())

    @classmethod
    def read(cls, path: FilePath) -> Checkpoint:
        return cls.from_arrays(read_archive(path, _KIND), str(path))

    def to_bytes(self) -> bytes:
        stream = io.BytesIO()
        np.savez(stream, **self.to_arrays())
        return stream.getvalue()

    @classmethod
    def from_bytes(cls, data: bytes) -> Checkpoint:
        return cls.from_arrays(read_arrays(io.BytesIO(data), "the pickled env", _KIND), "the pickled env")

    @property
    def seeds(self) -> Sequence[int]:
        seeds, count = self.header["seeds"], self.header["num_envs"]
        listed: Any = [seeds.get("first")] if isinstance(seeds, dict) else seeds
        if not all(type(seed) is int for seed in listed) or (listed is seeds and len(seeds) != count):
            self.refuse("is not valid: it must have an integer seed for each world")
        return listed if listed is seeds else range(listed[0], listed[0] + count)

    def array(self, group: str, name: str, shape: tuple[int, ...], dtype: Any) -> NDArray[Any]:
        found: NDArray[Any] | None = getattr(self, group).get(name)
        if found is None:
            self.refuse(f"does not fit this env: it has no {name!r}")
        if (found.shape, found.dtype) != (shape, dtype):
            wanted = f"{np.dtype(dtype)} of shape {shape}"
            self.refuse(f"does not fit this env: its {name!r} must be {wanted}, got {found.dtype} of {found.shape}")
        return found

    def check_count(self, count: int) -> None:
        if self.header["num_envs"] != count:
            self.refuse(f"was saved with num_envs={self.header['num_envs']}, and this env has num_envs={count}")

    def refuse(self, reason: str) -> NoReturn:
        raise ValueError(f"{self.name} {reason}")

    def part(self, worlds: range) -> Checkpoint:
        """The checkpoint of a range of the worlds."""
        rows = slice(worlds.start, worlds.stop)
        worlds_rows = {name: x[rows] if x.ndim else x for name, x in self.worlds.items()}
        header = self.header | {"num_envs": len(worlds), "seeds": stored_seeds(self.seeds[rows])}
        return replace(self, header=header, worlds=worlds_rows, wrappers={})

    @staticmethod
    def joined(parts: Sequence[Checkpoint]) -> Checkpoint:
        """The inverse of `part`."""
        seeds = [seed for part in parts for seed in part.seeds]
        worlds = {name: np.concatenate([part.worlds[name] for part in parts]) for name in parts[0].worlds}
        return replace(parts[0], header=parts[0].header | {"num_envs": len(seeds), "seeds": seeds}, worlds=worlds)

    def to_arrays(self) -> dict[str, Any]:
        arrays = {f"{group}/{name}": array for group in _GROUPS for name, array in getattr(self, group).items()}
        header = json.dumps(self.header | {"entries": list(arrays)}).encode()
        return {_VERSION_KEY: _VERSION, "header": np.frombuffer(header, np.uint8), **arrays}

    @classmethod
    def from_arrays(cls, arrays: Arrays, name: str) -> Checkpoint:
        self = cls({}, {}, {}, name=name)
        version = arrays.get(_VERSION_KEY)
        if version is None or version.shape or version.dtype.kind not in "iu":
            self.refuse(f"is not {_KIND}: it has no integer named {_VERSION_KEY!r}")
        if version != _VERSION:
            advice = ": upgrade phyz-env" if version > _VERSION else ""
            self.refuse(f"has version {version} of the checkpoint format, but only {_VERSION} can be read{advice}")
        try:
            self.header = header = json.loads(arrays["header"].tobytes())
            for entry in header.pop("entries"):  # No checksum covers the archive's own list.
                group, key = entry.split("/", 1)
                getattr(self, _GROUPS[_GROUPS.index(group)])[key] = arrays[entry]
            wrong = [key for key, kind in _HEADER.items() if not isinstance(header[key], kind)]
        except KeyError as error:
            raise ValueError(f"{name} is damaged: it has no entry {error}") from None
        except (AttributeError, TypeError, ValueError) as error:
            raise ValueError(f"{name} is damaged: its header cannot be read ({error})") from None
        if not all(isinstance(x, list) and [*map(type, x)] == [str, dict] for x in wrong or header["wrappers"]):
            wrong.append("wrappers")
        if wrong:
            self.refuse(f"is damaged: its header has {wrong[0]}={header[wrong[0]]!r}")
        return self


def stored_seeds(seeds: Sequence[int]) -> Any:
    return {"first": seeds[0]} if isinstance(seeds, range) else list(seeds)


class Resumable:
    """Adds `save_checkpoint` and `load_checkpoint` to an env that implements `_capture` and `_resume`."""

    def save_checkpoint(self, path: FilePath) -> None:
        """Writes the env's whole state to one file. A file that is there is replaced only once the new one is whole."""
        self._capture().write(path)

    def load_checkpoint(self, path: FilePath) -> tuple[Observations, Info]:
        """Returns to the state that an env of the same model and keywords saved. A refused file changes nothing.

        Call it in place of `reset`. Like `reset`, it gives the present observations and their info.
        """
        return self._resume(Checkpoint.read(path))

    def _capture(self) -> Checkpoint:
        raise NotImplementedError

    def _resume(self, checkpoint: Checkpoint) -> tuple[Observations, Info]:
        raise NotImplementedError


def checkpoint_of(env: Resumable) -> Checkpoint:
    """As `save_checkpoint`, without the file."""
    return env._capture()


def resume_from(env: Resumable, checkpoint: Checkpoint) -> tuple[Observations, Info]:
    """As `load_checkpoint`, without the file."""
    return env._resume(checkpoint)
