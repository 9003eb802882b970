"""Rewrites a URDF's elements so that MuJoCo's importer gives them the meaning that other readers do."""

import math
import re
from xml.etree.ElementTree import Element, SubElement

from phyz_env._load.urdf.document import XacroError, line_of

# The children that are read. Of those without a star, only the first is, as in ROS.
_CHILDREN = {
    "robot": "link* joint* material* mujoco*",
    "link": "inertial collision* visual*",
    "inertial": "origin mass inertia",
    "collision": "origin geometry",
    "visual": "origin geometry material",
    "material": "color",
    "joint": "origin parent child axis limit dynamics mimic",
}
_VECTORS = ("xyz", "rpy", "size", "scale", "rgba")
_NUMBERS = (*_VECTORS, "lower", "upper", "effort", "damping", "friction", "multiplier", "offset")
_MOMENTS = ("ixx", "iyy", "izz", "ixy", "ixz", "iyz")
_EXPRESSION = re.compile(r"\$\{[^}]*\}?|\$\([^)]*\)?")
_PACKAGE = re.compile(r"\$\(find +[^/)$]+\)")
_FAR = 1e9  # stands for the infinite one of two bounds
_PLAY = 1e-6  # on each side of a joint whose bounds are equal
_THINNEST = 1e-4  # metres, for a size of 0, which MuJoCo refuses


def normalise(robot: Element, file: str) -> None:
    """Edits the tree in place. `file` is its name, for errors."""
    _prune(robot, file)
    for inertial in robot.findall("link/inertial"):
        inertia = found if (found := inertial.find("inertia")) is not None else SubElement(inertial, "inertia")
        inertia.attrib = dict.fromkeys(_MOMENTS, "0") | inertia.attrib
    names = set()
    for link in robot.findall("link"):
        for shape in shapes_of(link):
            if shape.get("name") in names:
                del shape.attrib["name"]
            names.add(shape.get("name", ""))
            if shape.find("geometry/*") is None:
                link.remove(shape)
            for solid in shape.findall("geometry/*"):
                _size(solid)
    for joint in robot.findall("joint"):
        _joint(joint)


def shapes_of(link: Element) -> list[Element]:
    """In the order of the geoms that MuJoCo makes of them."""
    return [child for child in link if child.tag in ("collision", "visual")]


def _prune(element: Element, file: str) -> None:
    for name, value in element.items():
        if found := _EXPRESSION.search(_PACKAGE.sub("", value) if name == "filename" else value):
            raise XacroError(f"{found[0]} in line {line_of(element)}", file)
        if name in _VECTORS:  # A comma between two digits may be a decimal one, and stays an error.
            element.set(name, re.sub(r",\s|\s,", " ", value))
        if name in _NUMBERS and not value.strip():
            del element.attrib[name]
    if element.tag in _CHILDREN:
        read = _CHILDREN[element.tag].split()
        element[:] = [x for x in element if f"{x.tag}*" in read or (x.tag in read and x is element.find(x.tag))]
    for child in element:
        _prune(child, file)


def _size(solid: Element) -> None:
    for name in ("size", "radius", "length"):
        if name in solid.attrib:
            solid.set(name, " ".join(re.sub(r"^0*\.?0*$", str(_THINNEST), x) for x in solid.attrib[name].split()))
    if len(scale := solid.get("scale", "").split()) == 1:
        solid.set("scale", " ".join(scale * 3))


def _joint(joint: Element) -> None:
    if joint.get("type") == "fixed":
        joint[:] = [child for child in joint if child.tag in ("origin", "parent", "child")]
    joint[:] = [child for child in joint if child.tag != "axis" or "xyz" in child.attrib]
    if (limit := joint.find("limit")) is None:
        return
    if not 0 < _number(limit, "effort") < math.inf:
        limit.attrib.pop("effort", None)
    if joint.get("type") in ("revolute", "prismatic") and {"lower", "upper"} & set(limit.attrib):
        lower, upper = _number(limit, "lower"), _number(limit, "upper")
        if lower > upper:
            raise ValueError(
                f"joint {joint.get('name')!r} has lower={lower:g} above upper={upper:g} in line {line_of(limit)}, "
                "where a missing bound is 0; correct them, or remove both for a joint without limits"
            )
        if lower == upper != 0:  # CAD exporters write two zeros where no limits were set, and MuJoCo warns of those.
            lower, upper = lower - _PLAY, upper + _PLAY
        if (lower, upper) == (-math.inf, math.inf):
            del limit.attrib["lower"], limit.attrib["upper"]
        else:
            limit.set("lower", repr(-_FAR if lower == -math.inf else lower))
            limit.set("upper", repr(_FAR if upper == math.inf else upper))


def _number(element: Element, name: str) -> float:
    try:
        if not math.isnan(value := float(element.get(name, "0"))):
            return value
    except ValueError:
        pass
    raise ValueError(f'{name}="{element.get(name)}" in line {line_of(element)} is not a number')
