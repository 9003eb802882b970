"""How far a run has got, and the file from which `--resume` takes it up."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from phyz_env._archive import Arrays, read_archive, write_archive
from phyz_env._env.checkpoint.format import Checkpoint
from phyz_env._train.settings import Settings

_VERSION_KEY, _VERSION = "phyz_env_run", 1
_KIND = "a saved run"


@dataclass
class Progress:
    update: int = 0
    seconds: float = 0.0
    out_of_time: bool = False
    best_return: float | None = None
    seconds_to_target: float | None = None
    phases: dict[str, float] = field(default_factory=dict)  # seconds
    curve: list[dict[str, float]] = field(default_factory=list)  # a row for each evaluation


class SavedRun(NamedTuple):
    settings: Settings
    progress: Progress
    learner: Arrays
    worlds: Checkpoint

    def write(self, path: Path) -> None:
        header = json.dumps({"settings": asdict(self.settings), "progress": asdict(self.progress)}).encode()
        groups = {"learner": self.learner, "env": self.worlds.to_arrays()}
        arrays = {f"{group}/{name}": array for group, entries in groups.items() for name, array in entries.items()}
        write_archive(path, {_VERSION_KEY: _VERSION, "header": np.frombuffer(header, np.uint8)} | arrays)

    @classmethod
    def read(cls, path: Path) -> Self:
        if not path.exists():
            raise FileNotFoundError(f"there is no run to resume: {path} does not exist. Give the run's folder as --out")
        arrays = read_archive(path, _KIND)
        version = arrays.get(_VERSION_KEY)
        if version is None or version.shape or version.dtype.kind not in "iu":
            raise ValueError(f"{path} is not {_KIND}: it has no integer named {_VERSION_KEY!r}")
        if version != _VERSION:
            advice = ": upgrade phyz-env" if version > _VERSION else ""
            raise ValueError(f"{path} has version {version} of the run format, but only {_VERSION} can be read{advice}")
        try:
            header: dict[str, Any] = json.loads(arrays["header"].tobytes())
            settings, progress = Settings(**header["settings"]), Progress(**header["progress"])
        except KeyError as error:
            raise ValueError(f"{path} is damaged: it has no entry {error}") from None
        except (AttributeError, TypeError, ValueError) as error:
            raise ValueError(f"{path} is damaged: its header cannot be read ({error})") from None
        learner, env = (
            {name.removeprefix(group): array for name, array in arrays.items() if name.startswith(group)}
            for group in ("learner/", "env/")
        )
        return cls(settings, progress, learner, Checkpoint.from_arrays(env, str(path)))
