"""Compiles a URDF again with its visual elements, which the simulated model leaves out."""

import copy
import warnings
from typing import Any, NamedTuple
from xml.etree.ElementTree import Element, SubElement

import mujoco
import numpy as np
from numpy.typing import NDArray

from phyz_env._load.edits import ModelEdits
from phyz_env._load.load import Source, urdf_of
from phyz_env._load.messages import mujoco_warnings
from phyz_env._load.urdf.document import parsed
from phyz_env._load.urdf.spec import Meshes, compiler_of, spec_of
from phyz_env._physics.links import first_hulls

_VISUAL_GROUP, _HIDDEN_GROUP = 1, 3
_FAILURES = (OSError, ValueError, mujoco.FatalError)


class Appearance(NamedTuple):
    compiled: Any  # an MjModel with the bodies of the simulated one
    geom_ids: NDArray[np.intp]  # for each of its geoms, the index that users know the simulated geom by


def appearance(source: Source, edits: ModelEdits, simulated: Any) -> Appearance:
    """A link shows its visual elements if they can all be read, and otherwise its collision shapes."""
    plain = Appearance(simulated, np.cumsum(first_hulls(simulated)) - 1)
    if (urdf := urdf_of(source)) is None:
        return plain
    robot, meshes = parsed(urdf[0], urdf[1].name), Meshes(urdf[1])
    compiler_of(robot).set("discardvisual", "false")
    unread = []
    for link in robot.findall("link"):
        if visuals := link.findall("visual"):
            alone = Element("robot")
            alone.extend(copy.deepcopy(robot.findall("mujoco")))
            SubElement(alone, "link", name="alone").extend(copy.deepcopy(visuals))
            try:
                _compile(alone, meshes, ModelEdits())
            except _FAILURES as error:
                unread.append((link.get("name", ""), error))
                link[:] = [child for child in link if child not in visuals]
    if unread:
        _warn(source, ", ".join(name for name, _ in unread), unread[0][1])
    if robot.find("link/visual") is None:
        return plain
    try:
        compiled = _compile(robot, meshes, edits)
    except _FAILURES as error:
        _warn(source, "all links", error)
        return plain
    return Appearance(compiled, _geom_ids(compiled))


def _warn(source: Source, links: str, error: Exception) -> None:
    cause = " ".join(str(error).split())
    warnings.warn(f"{source}: frames show the collision shapes of {links}, not the visual ones: {cause}", stacklevel=1)


def _compile(robot: Element, meshes: Meshes, edits: ModelEdits) -> Any:
    with mujoco_warnings():
        spec = spec_of(robot, meshes, [])
        for link in spec.bodies:
            visuals = [geom for geom in link.geoms if geom.group == _VISUAL_GROUP]
            for geom in link.geoms if visuals else ():
                if geom.group != _VISUAL_GROUP:
                    geom.group = _HIDDEN_GROUP
                elif geom.meshname:  # A visual mesh need not enclose a volume.
                    spec.mesh(geom.meshname).inertia = mujoco.mjtMeshInertia.mjMESH_INERTIA_SHELL
        return edits.compile(spec, [])


def _geom_ids(m: Any) -> NDArray[np.intp]:
    """A visual shape takes the id of its link's first collision shape, or else the number of collision shapes."""
    visual, links = m.geom_group == _VISUAL_GROUP, m.geom_user[:, 0].tolist()
    counted = ~visual & first_hulls(m)
    ids = np.cumsum(counted) - 1
    first = {links[k]: ids[k] for k in np.flatnonzero(counted)[::-1]}
    return np.where(visual, [first.get(link, counted.sum()) for link in links], ids)
