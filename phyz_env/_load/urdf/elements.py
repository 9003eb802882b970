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
_VECTORS = ("xyz", "rpy", "size", "scale", "rgba", "quat_xyzw")
_MOMENTS = ("ixx", "iyy", "izz", "ixy", "ixz", "iyz")
_NUMBERS = (*_VECTORS, *_MOMENTS, "lower", "upper", "effort", "damping", "friction", "multiplier", "offset")
_SCALAR_JOINTS = ("revolute", "continuous", "prismatic")
_EXPRESSION = re.compile(r"\$\{[^}]*\}?|\$\([^)]*\)?")
_PACKAGE = re.compile(r"\$\(find +[^/)$]+\)")
_FAR = 1e9  # stands for the infinite one of two bounds
_PLAY = 1e-6  # on each side of a joint whose bounds are equal
_THINNEST = 1e-4  # metres, for a size of 0, which MuJoCo refuses


def normalise(robot: Element, file: str, changes: list[str]) -> None:
    """Edits the tree in place. `file` is its name, for errors. Appends to `changes` what it had to mend."""
    _prune(robot, file)
    _check_tree(robot)
    changes += _drop_idle_mimics(robot)
    for origin in robot.iterfind(".//origin[@quat_xyzw]"):
        _quaternion_to_rpy(origin)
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
        if name in (*_NUMBERS, "value", "radius", "length") and "nan" in value.lower():
            raise ValueError(f'{name}="{value}" in line {line_of(element)} is not a number')
    if element.tag in _CHILDREN:
        read = _CHILDREN[element.tag].split()
        element[:] = [x for x in element if f"{x.tag}*" in read or (x.tag in read and x is element.find(x.tag))]
    for child in element:
        _prune(child, file)


def _check_tree(robot: Element) -> None:
    """MuJoCo refuses these too, but without saying which link is at fault."""
    parents: dict[str | None, str | None] = {}
    for link in robot.iterfind("link[@name]"):
        if link.get("name") in parents:
            raise ValueError(f"link {link.get('name')!r} is defined again in line {line_of(link)}")
        parents[link.get("name")] = None
    for joint in robot.iterfind("joint[parent][child]"):
        where = f"joint {joint.get('name')!r} in line {line_of(joint)}"
        parent, child = (joint.findall(tag)[0].get("link", "") for tag in ("parent", "child"))
        for name in (parent, child):
            if name not in parents:
                raise ValueError(f"{where} names the link {name!r}, which is not defined")
        above: str | None = parent
        while above not in (None, child):
            above = parents[above]
        if above == child or parents[child] is not None:
            raise ValueError(f"{where} closes a loop at link {child!r}, and a URDF must be a tree")
        parents[child] = parent


def _drop_idle_mimics(robot: Element) -> list[str]:
    leaders = {joint.get("name") for joint in robot.findall("joint") if joint.get("type") in _SCALAR_JOINTS}
    idle = []
    for joint in robot.findall("joint"):
        mimic = joint.find("mimic")
        if joint.get("name") in leaders and mimic is not None and mimic.get("joint") not in leaders:
            joint.remove(mimic)
            idle.append(f"{joint.get('name')!r} (of {mimic.get('joint')!r})")
    return [f"ignored each <mimic> of a joint that is missing or fixed: {', '.join(idle)}"] if idle else []


def _quaternion_to_rpy(origin: Element) -> None:
    """URDF 1.1 has `quat_xyzw`, which MuJoCo ignores. Sums of half angles stay exact at a pitch of 90 degrees."""
    text = origin.attrib.pop("quat_xyzw")
    try:
        x, y, z, w = map(float, text.split())
    except ValueError:
        x = y = z = w = 0.0
    if "rpy" in origin.attrib or not 0 < math.hypot(x, y, z, w) < math.inf:
        raise ValueError(f'quat_xyzw="{text}" in line {line_of(origin)} must be a quaternion, with no rpy beside it')
    half_sum, half_difference = math.atan2(z + x, w - y), math.atan2(z - x, w + y)
    pitch = 2 * math.atan2(math.hypot(w + y, z - x), math.hypot(w - y, z + x)) - math.pi / 2
    origin.set("rpy", f"{half_sum - half_difference} {pitch} {half_sum + half_difference}")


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
    if joint.get("type") not in ("revolute", "prismatic"):
        limit.attrib = {name: value for name, value in limit.items() if name not in ("lower", "upper")}
    if {"lower", "upper"} & set(limit.attrib):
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
        return float(element.get(name, "0"))
    except ValueError:
        raise ValueError(f'{name}="{element.get(name)}" in line {line_of(element)} is not a number') from None
