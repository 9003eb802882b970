"""Says what a task should write in place of a name that a world, or one of its elements, does not have."""

import re
from collections.abc import Iterable

import mujoco

from phyz_env._checks import suggestion

_OF_FRAMES = {"pos": "xpos", "position": "xpos", "quat": "xquat", "orientation": "xquat", "mat": "xmat"}
_OF_FRAMES |= {"vel": "linvel", "velocity": "linvel", "xvelp": "linvel", "xvelr": "angvel", "jac": "jacp"}
_OF_FRAMES |= {name: name for name in ("xpos", "xquat", "xmat", "linvel", "angvel", "jacp", "jacr")}
_OF_WORLDS = {
    "data": "the world's own arrays, as in world.qpos",
    "subtree_com": "world.body(name).subtree_com",
    "xipos": "world.body(name).xpos + world.body(name).xmat @ world.model.body(name).ipos",
    **dict.fromkeys(("sensordata", "sensors"), "world.sensor(name)"),
    **dict.fromkeys(("contact", "contacts", "touches"), "world.geom(name).touches(other) or .contact_force(other)"),
    **dict.fromkeys(("np_random", "rng"), "world.random"),
    **dict.fromkeys(("M", "qM", "fullM"), "world.mass_matrix"),
    **dict.fromkeys(("id", "env_id", "world_id"), "world.index"),
    **dict.fromkeys(("timestep", "gravity"), "world.model.opt.{name}"),
    **dict.fromkeys(("subtree_linvel", "subtree_angmom"), "world.sensor(name), with such a sensor in the model"),
}
_ELEMENT = re.compile(r"(?:(body|geom|site)_)?(\w+)")


def for_world(name: str, known: Iterable[str]) -> str:
    kind, field = match.groups() if (match := _ELEMENT.fullmatch(name)) else (None, name)
    if name in _OF_WORLDS:
        return f"; use {_OF_WORLDS[name].format(name=name)}"
    if hasattr(mujoco.MjModel, name):
        return f"; use world.model.{name}"
    if field in _OF_FRAMES:
        return f"; use world.{kind or 'body'}(name).{_OF_FRAMES[field]}"
    if hasattr(mujoco.MjData, name):
        return f"; tasks cannot read that field of MjData, but these: {', '.join(known)}"
    return suggestion(name, known)


def for_element(kind: str, name: str, known: list[str]) -> str:
    fixed = any(hasattr(mujoco.MjModel, f"{prefix}_{name}") for prefix in {"joint": ("jnt", "dof")}.get(kind, [kind]))
    meant = [f"world.{kind}(name).{_OF_FRAMES[name]}"] if _OF_FRAMES.get(name) in known else []
    meant += [f"world.model.{kind}(name).{name} for the model's value"] * fixed
    return f"; use {', or '.join(meant)}" if meant else suggestion(name, known)
