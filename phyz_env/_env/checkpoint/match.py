"""Checks that a checkpoint fits the env that loads it.

Models are compared by their numbers under MuJoCo's names, to within rounding, and not by a hash. A keyword is recorded
only if it differs from its default. So a file still loads after a release adds a field or a keyword, or MuJoCo changes.
"""

import dataclasses
import enum
import hashlib
import os
import textwrap
import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np

from phyz_env._archive import Arrays
from phyz_env._env.buffers import WorldBuffers
from phyz_env._env.checkpoint.format import Checkpoint
from phyz_env._env.config import EnvConfig
from phyz_env._env.results import callers_level
from phyz_env._migrations import URDF_READING, misread_urdf_fields
from phyz_env._physics.data.zones import site_triangles
from phyz_env._physics.model import ARRAY_FIELDS, MESH, SENSOR_FIELDS, Model
from phyz_env._tasks.bare import Bare
from phyz_env._tasks.base import Task, keyword_defaults, switches, task_id, task_name

_TOLERANCE, _NEGLIGIBLE = 1e-6, 1e-12
# MuJoCo computes these from other fields, and may do so differently in another version.
_DERIVED = ("invweight0", "simplenum", "length0", "acc0", "body_iquat")
_COLOURS = ("rgba", "matid", "group")


def keywords_of(config: EnvConfig) -> dict[str, Any]:
    """The keywords that affect the simulation. The task's parameters are saved as state instead."""
    task, options = config.task, config.options
    keywords = {"task": None if isinstance(task, Bare) else task_id(task), "frame_skip": config.frame_skip}
    keywords |= {"max_episode_steps": config.time_limit, "autoreset_mode": config.autoreset.value}
    keywords |= changed_fields(options, "split_step", "lockstep", "variation", "final_poses")
    if keywords.pop("joint_actuation", False):
        keywords["actuation"] = "joints"
    if varied := options.variation.masks(config.model):  # The bounds of the draws are state too.
        draws = [
            (d.attribute, d.log, [[t.entry for t in group] for group in d.groups]) for d in options.variation.draws
        ]
        keywords["vary"] = plain([{name: np.flatnonzero(varied[name]) for name in sorted(varied)}, draws])
    defaults, chosen = plain(keyword_defaults(type(task))), plain(switches(task))
    return keywords | {name: value for name, value in chosen.items() if value != defaults[name]}


def model_numbers(model: Model) -> Arrays:
    numbers = {
        name: np.asarray(value)
        for name, value in vars(model).items()
        if (isinstance(value, int | float) or name in (*ARRAY_FIELDS, "gravity", "wind"))
        and not name.endswith(_DERIVED)
    }
    if len(model.sensor_type):
        numbers |= {name: getattr(model, name) for name in (*SENSOR_FIELDS, "magnetic") if not name.endswith(_COLOURS)}
        for site in np.flatnonzero(model.site_type == MESH).tolist():
            numbers[f"mesh of site {site}"] = np.sort(np.unique(site_triangles(model, site).reshape(-1, 3), axis=0).T)
    numbers[URDF_READING] = np.asarray(1)
    w, u = model.body_iquat[:, :1, None], model.body_iquat[:, None, 1:]
    axes = np.eye(3) + 2 * np.cross(u, np.cross(u, np.eye(3)) + w * np.eye(3))
    # As a tensor, since the principal axes of a round body are arbitrary.
    numbers["body_inertia"] = np.einsum("bk,bki,bkj->bij", model.body_inertia, axes, axes).reshape(-1, 9)
    return numbers | {f"mesh {mesh}": np.sort(hull.points.T) for mesh, hull in model.hulls.items()}


def changed_fields(settings: Any, *left_out: str) -> dict[str, Any]:
    """The fields of a dataclass that differ from their defaults."""
    changed = {}
    for field in dataclasses.fields(settings):
        if field.name not in left_out:
            default = field.default_factory() if callable(field.default_factory) else field.default
            if (value := plain(getattr(settings, field.name))) != plain(default):
                changed[field.name] = value
    return changed


def plain(value: Any) -> Any:
    """Converts a value to JSON's types. A function, a class or an unknown object becomes its name."""
    if isinstance(value, np.ndarray | np.generic):
        return plain(value.tolist())
    if isinstance(value, enum.Enum):
        return plain(value.value)
    if isinstance(value, float) and not np.isfinite(value):
        return str(value)
    if isinstance(value, str | int | float | None):
        return value
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, Mapping):
        return {str(key): plain(entry) for key, entry in value.items()}
    if isinstance(value, list | tuple | range):
        return [plain(entry) for entry in value]
    if isinstance(value, set | frozenset):
        return sorted(map(plain, value), key=repr)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return changed_fields(value)
    return getattr(value, "__qualname__", type(value).__qualname__)


def kernel_of(buffers: WorldBuffers) -> dict[str, str]:
    """The properties of the kernel and the adapter that affect rounding."""
    info, program = buffers.device.info, buffers.program
    return {
        "layout": program.layout,
        "adapter": str(info),
        "driver": info.driver,
        "source": hashlib.sha256((program.source + (program.team.source if program.team else "")).encode()).hexdigest()[
            :16
        ],
    }


def check_keywords(checkpoint: Checkpoint, saved: Mapping[str, Any], ours: Mapping[str, Any], whose: str) -> None:
    def shown(keywords: Mapping[str, Any], name: str) -> str:
        return textwrap.shorten(f"{name}={keywords[name]!r}", 120) if name in keywords else f"the default {name}"

    for name in {**ours, **saved}:
        if (name in saved, saved.get(name)) != (name in ours, ours.get(name)):
            checkpoint.refuse(f"was saved with {shown(saved, name)}, and this {whose} has {shown(ours, name)}")


def check_task(checkpoint: Checkpoint, task: Task) -> None:
    """Releases up to 0.2.1 recorded only the id, among the keywords."""
    if (saved := checkpoint.header.get("task", task_name(task))) != task_name(task):
        checkpoint.refuse(
            f"is of the task {saved}, and this env has {task_name(task)}. "
            "Classes share their checkpoints if each of them sets the same id"
        )


def check_parameter(checkpoint: Checkpoint, why_fixed: str) -> None:
    """Releases up to 0.2.1 let the worlds hold such values, and their files must still open."""
    if why_fixed and "task" in checkpoint.header:
        checkpoint.refuse(f"does not fit this env: {why_fixed}")
    if why_fixed:
        warnings.warn(f"{checkpoint.name}: {why_fixed}", RuntimeWarning, stacklevel=callers_level())


def check_model(checkpoint: Checkpoint, model: Model) -> list[str]:
    """Gives the fields in which a URDF's model has been corrected since the checkpoint was saved."""
    saved, ours = checkpoint.model, model_numbers(model)
    misread = misread_urdf_fields(saved, ours) if model.urdf_links else set()
    differing = [name for name in ours if name in saved and not _same(saved[name], ours[name])]
    for name in differing:
        if name not in misread:
            checkpoint.refuse(f"is of another model: its {name} differs from this env's")
    return differing


def warn_of_corrections(checkpoint: Checkpoint, fields: list[str]) -> None:
    warnings.warn(
        f"{checkpoint.name} was saved by an earlier release, and the model of its URDF was corrected since, in "
        f"{textwrap.shorten(', '.join(fields), 120)}. The state is restored, but later steps will differ",
        RuntimeWarning,
        stacklevel=callers_level(),
    )


def warn_of_other_bits(checkpoint: Checkpoint, buffers: WorldBuffers) -> None:
    saved = checkpoint.header["kernel"]
    for name, ours in kernel_of(buffers).items():
        if saved.get(name) != ours:
            what = f"the {name} {saved.get(name)!r}, and this env has {ours!r}"
            warnings.warn(
                f"{checkpoint.name} was saved with {'another kernel' if name == 'source' else what}. "
                "The state is restored exactly, but later steps may round differently",
                RuntimeWarning,
                stacklevel=callers_level(),
            )
            return


def _same(saved: Any, ours: Any) -> bool:
    if saved.shape != ours.shape or saved.dtype.kind not in "biuf":
        return False
    if ours.dtype.kind != "f" or not ours.size:
        return bool(np.array_equal(saved, ours))
    sizes = np.where(np.isfinite(ours), abs(ours), 0)
    scale = sizes.max(axis=-1, keepdims=True) if ours.ndim > 1 else sizes
    return bool(np.isclose(saved, ours, rtol=0, atol=_TOLERANCE * scale + _NEGLIGIBLE, equal_nan=True).all())
