"""Every migration of data that an earlier release stored. Nothing else in the package knows an old name or layout."""

import pkgutil
import sys
import time
from collections.abc import Callable, Mapping
from functools import partial
from types import ModuleType, SimpleNamespace
from typing import Any

import numpy as np

_FIELDS_ONLY = "types:SimpleNamespace"  # The object is loaded as plain attributes, which its owner converts or drops.
_GYMNASIUM = "phyz_env._tasks.gymnasium"

# The modules that pickles of releases 0.1.0 to 0.2.1 name and that no longer exist, and where their classes are now.
MOVED = {
    "phyz_env._env.reader": {"Reader": _FIELDS_ONLY},  # A ToTorch on a CUDA device held it.
    "phyz_env._physics.fittings": {"Fittings": _FIELDS_ONLY},
    "phyz_env._physics.load": {"Snapshot": _FIELDS_ONLY},
    "phyz_env._physics.support": {"UnsupportedModelError": "phyz_env:UnsupportedModelError"},
    "phyz_env._tasks.ant": {"Ant": f"{_GYMNASIUM}.ant:Ant"},
    "phyz_env._tasks.arms": {name: f"{_GYMNASIUM}.arms:{name}" for name in ("Pusher", "Reacher")},
    "phyz_env._tasks.gymnasium_task": {"GymnasiumTask": f"{_GYMNASIUM}.base:GymnasiumTask"},
    "phyz_env._tasks.humanoids": {name: f"{_GYMNASIUM}.humanoids:{name}" for name in ("Humanoid", "HumanoidStandup")},
    "phyz_env._tasks.misuse": {"TaskError": "phyz_env.tasks:TaskError"},
    "phyz_env._tasks.pendulums": {
        name: f"{_GYMNASIUM}.pendulums:{name}" for name in ("InvertedDoublePendulum", "InvertedPendulum")
    },
    "phyz_env._tasks.runners": {
        name: f"{_GYMNASIUM}.runners:{name}" for name in ("HalfCheetah", "Hopper", "Swimmer", "Walker2d")
    },
}
# The same for classes that have left a module which still exists. It takes `left_behind` as its `__getattr__`.
REMOVED = {"phyz_env.wrappers._base": {"Turns": _FIELDS_ONLY}}

# Checkpoints of releases up to 0.2.1 lack these fields, which are then zero.
ADDED_FIELDS = ("field q_carry", "field v_carry", "field act_carry", "field first_controls")

URDF_READING = "urdf_reading"  # Among a checkpoint's numbers of the model since 0.3.0.
_MISREAD = (
    *("body_mass", "body_inertia", "body_ipos", "body_simple", "jnt_limited", "jnt_range", "jnt_actfrc"),
    *("actuator_ctrl", "ngeom", "geom_", "mesh ", "exclude_", "qpos0", "qpos_spring", "key_qpos"),
)


def register_moved_modules() -> None:
    """Puts an alias for each old module into `sys.modules`, where `pickle` finds it after it has imported phyz_env."""
    for name in MOVED:
        alias = sys.modules[name] = ModuleType(name)
        vars(alias)["__getattr__"] = left_behind(name)


def left_behind(module: str) -> Callable[[str], Any]:
    """A module's `__getattr__`, which finds the classes that it used to have."""
    return partial(_moved_class, module)


def _moved_class(module: str, name: str) -> Any:
    if name not in (classes := (MOVED | REMOVED)[module]):
        raise AttributeError(f"module {module!r} has no attribute {name!r}")
    return pkgutil.resolve_name(classes[name])


def model_fields(stored: SimpleNamespace) -> dict[str, Any]:
    """The fields of a pickled `CompiledModel`, with `edits` as a dict. Up to 0.2.1 that field was named `fittings`."""
    fields = dict(vars(stored))
    if "fittings" in fields:
        fields["edits"] = vars(fields.pop("fittings"))
    return fields


def misread_urdf_fields(saved: Mapping[str, Any], ours: Mapping[str, Any]) -> set[str]:
    """Which of a URDF's numbers may differ from a checkpoint's because releases up to 0.2.1 misread the file."""
    if URDF_READING in saved:
        return set()
    fields = {name for name in ours if name.startswith(_MISREAD)}
    below_root = [numbers["body_pos"][2:] for numbers in (saved, ours) if "body_pos" in numbers]
    if below_root[0].shape == below_root[-1].shape and np.allclose(below_root[0], below_root[-1]):
        fields.add("body_pos")  # A floating base stands at another height on other hulls.
    return fields


def rollout_state(state: dict[str, Any]) -> dict[str, Any]:
    """A pickled `Rollout`'s fields. Up to 0.2.1 it had no `terms`."""
    return {"terms": {}} | state


def wrapper_state(state: dict[str, Any]) -> dict[str, Any]:
    """A pickled wrapper's state in the present layout. Up to 0.2.1 it held helper objects in place of their data."""
    state = dict(state)
    if not isinstance(turns := state.get("_turns", {}), dict):
        state["_turns"] = {} if (due := vars(turns)["_due"]) is None else {"due": due}
    if "_bridge" in state:
        state["_device"] = state.pop("_bridge").device
    if "_normalizers" in state:
        state["_latest"] = {key: one.latest for key, one in state.pop("_normalizers").items()}
    elif "obs_rms" in state:  # Release 0.1.0 kept no shifts, and it kept a normaliser's fields on the wrapper.
        state = {"_latest": {}} | {key: x for key, x in state.items() if key not in ("_in_place", "_no_rows", "_fold")}
    if "_starts" in state:  # Release 0.1.0 did not store the time of pickling.
        state.setdefault("_clock", time.perf_counter())
    return state
