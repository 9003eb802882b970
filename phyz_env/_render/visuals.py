"""Compiles a URDF again with its visual elements, which the simulated model leaves out."""

import re
import warnings
from pathlib import Path
from typing import Any, NamedTuple

import mujoco
import numpy as np
from numpy.typing import NDArray

from phyz_env._load.edits import ModelEdits
from phyz_env._load.load import Source, urdf_of
from phyz_env._load.messages import mujoco_warnings
from phyz_env._load.urdf import element_pattern, plain_urdf, with_meshes

_LINK, _VISUAL = element_pattern("link"), element_pattern("visual")
_NAME = re.compile(r"""\bname\s*=\s*(["'])(.*?)\1""")
_COMPILER = re.compile(r"<compiler\b[^>]*>")
_DISCARD = re.compile(r"""\bdiscardvisual\s*=\s*(["']).*?\1""")
_VISUAL_GROUP, _HIDDEN_GROUP = 1, 3
_FAILURES = (OSError, ValueError, mujoco.FatalError)


class Appearance(NamedTuple):
    compiled: Any  # an MjModel with the bodies of the simulated one
    geom_ids: NDArray[np.intp]  # for each of its geoms, the simulated model's geom that it stands for


def appearance(source: Source, fittings: ModelEdits, simulated: Any) -> Appearance:
    """A link shows its visual elements if MuJoCo can read them all, and otherwise its collision shapes."""
    plain = Appearance(simulated, np.arange(simulated.ngeom))
    if (urdf := urdf_of(source)) is None:
        return plain
    text, path = plain_urdf(urdf[0], urdf[1].name), urdf[1]
    compiler = found[0].rstrip("/>") + "/>" if (found := _COMPILER.search(text)) else ""
    unread = []

    def readable(link: re.Match[str]) -> str:
        if visuals := "".join(visual[0] for visual in _VISUAL.finditer(link[0])):
            try:
                _compile(f'<robot name="r"><mujoco>{compiler}</mujoco><link name="a">{visuals}</link></robot>', path)
            except _FAILURES as error:
                unread.append((name[2] if (name := _NAME.search(link[0])) else "", error))
                return _VISUAL.sub("", link[0])
        return link[0]

    text = _LINK.sub(readable, text)
    if unread:
        _warn(source, ", ".join(name for name, _ in unread), unread[0][1])
    if not _VISUAL.search(text):
        return plain
    try:
        compiled = _compile(text, path, fittings)
    except _FAILURES as error:
        _warn(source, "all links", error)
        return plain
    return Appearance(compiled, _geom_ids(compiled))


def _warn(source: Source, links: str, error: Exception) -> None:
    cause = " ".join(str(error).split())
    warnings.warn(f"{source}: frames show the collision shapes of {links}, not the visual ones: {cause}", stacklevel=1)


def _compile(text: str, path: Path, fittings: ModelEdits | None = None) -> Any:
    """Each geom's user data is the number of its link, from 1, since MuJoCo fuses links that are fixed together."""
    text, files = with_meshes(_keeping_visuals(text), path.parent.resolve(), "visual")
    with mujoco_warnings():
        spec = mujoco.MjSpec.from_string(text, assets=files)
        for mesh in spec.meshes:
            mesh.inertia = mujoco.mjtMeshInertia.mjMESH_INERTIA_SHELL  # A visual mesh need not enclose a volume.
        spec.compiler.boundmass = spec.compiler.boundinertia = 1e-6
        spec.nuser_geom = 1
        for number, link in enumerate(spec.bodies, 1):
            dressed = any(geom.group == _VISUAL_GROUP for geom in link.geoms)
            for geom in link.geoms:
                geom.userdata = [number]
                if dressed and geom.group != _VISUAL_GROUP:
                    geom.group = _HIDDEN_GROUP
        return (fittings or ModelEdits()).compile(spec)


def _keeping_visuals(text: str) -> str:
    """MuJoCo's parser must find this setting in the text. Each step adds the element that the next one edits."""
    if not re.search(r"<mujoco[\s/>]", text):
        text = re.sub(r"<robot\b[^>]*>", r"\g<0><mujoco/>", text, count=1)
    if not _COMPILER.search(text):
        text = re.sub(r"<mujoco\s*/>", "<mujoco></mujoco>", text, count=1)
        text = re.sub(r"<mujoco\b[^>]*>", r"\g<0><compiler/>", text, count=1)
    return _DISCARD.sub("", text).replace("<compiler", '<compiler discardvisual="false"', 1)


def _geom_ids(m: Any) -> NDArray[np.intp]:
    """A visual shape takes the id of its link's first collision shape, or else the number of collision shapes."""
    visual, links = m.geom_group == _VISUAL_GROUP, m.geom_user[:, 0].tolist()
    ids = np.cumsum(~visual) - 1
    first = {links[k]: ids[k] for k in np.flatnonzero(~visual)[::-1]}
    return np.where(visual, [first.get(link, np.sum(~visual)) for link in links], ids)
