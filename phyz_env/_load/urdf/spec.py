"""Builds the `MjSpec` of a URDF, and records in it what MuJoCo's compiler loses of the links."""

import copy
import json
import re
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, SubElement

import mujoco

from phyz_env._load.urdf.document import parsed, written
from phyz_env._load.urdf.elements import normalise, shapes_of
from phyz_env._load.urdf.inertia import mend_inertias
from phyz_env._load.urdf.mesh_paths import find_mesh
from phyz_env._load.urdf.meshes import Part, mesh_parts
from phyz_env._physics.links import RECORD


def collision_spec(text: str, path: Path, changes: list[str]) -> Any:
    """The robot without its visual elements. `path` need not exist. Appends to `changes` what it had to mend."""
    robot = parsed(text, path.name)
    for link in robot.findall("link"):
        link[:] = [child for child in link if child.tag != "visual"]
    robot[:] = [child for child in robot if child.tag != "material"]
    return spec_of(robot, Meshes(path), changes)


class Meshes:
    """Finds and reads each mesh of a URDF once, and gives its parts unique names."""

    def __init__(self, urdf: Path) -> None:
        self.urdf = urdf
        self.files: dict[str, bytes] = {}
        self._parts: dict[tuple[Path, str], dict[str, Part]] = {}

    def parts(self, reference: str, meshdir: str, kind: str) -> dict[str, Part]:
        path = find_mesh(reference, self.urdf.parent.resolve(), meshdir, kind)
        if (path, kind) not in self._parts:
            # MuJoCo takes two files of one name, such as left/foot.stl and right/foot.stl, for the same mesh.
            stem, parts = re.sub(r"[^A-Za-z0-9]", "_", path.stem), mesh_parts(path, kind)
            named = {f"{k}_{stem}_{part.suffix}": part for k, part in enumerate(parts, len(self.files))}
            self.files |= {name: part.data for name, part in named.items()}
            self._parts[path, kind] = named
        return self._parts[path, kind]


def spec_of(robot: Element, meshes: Meshes, changes: list[str]) -> Any:
    """Edits `robot`. Each geom gets the user data that links.py reads."""
    normalise(robot, meshes.urdf.name, changes)
    compiler = compiler_of(robot)
    meshdir = compiler.get("meshdir", compiler.get("assetdir", ""))
    links = {link.get("name", ""): link for link in robot.findall("link")}
    parts = {name: _split_meshes(link, meshes, meshdir) for name, link in links.items()}
    files = {name: meshes.files[name] for name in (mesh.attrib["filename"] for mesh in robot.iter("mesh"))}
    spec = mujoco.MjSpec.from_string(written(robot), assets=files)
    spec.add_text(name=RECORD, data=json.dumps(dict.fromkeys(links)))

    from_shapes = compiler.get("inertiafromgeom", "false") != "false"
    if not (from_shapes or any(body.mass for body in spec.bodies)) and any(x.contype for x in spec.geoms):
        from_shapes = True
        changes.append("filled the collision shapes with water, since no link has a mass")
    for number, name in enumerate(links, 1):
        body = spec.body(name)
        for geom, (index, colour) in zip(body.geoms, parts[name], strict=True):
            geom.userdata = [number, index]
            if colour:
                geom.rgba = colour
        if from_shapes and name != "world" and (not body.mass or compiler.get("inertiafromgeom") == "true"):
            _fill(spec, body)
        elif not body.explicitinertial and body.geoms and name != "world":
            body.explicitinertial, body.ipos = True, (0, 0, 0)
    changes += mend_inertias(spec, links, free_root=False)
    return spec


def compiler_of(robot: Element) -> Element:
    """The `<compiler>` of the `<mujoco>` extension. Both are added if they are missing."""
    parent = robot
    for tag in ("mujoco", "compiler"):
        parent = found if (found := parent.find(tag)) is not None else SubElement(parent, tag)
    return parent


def link_names(spec: Any) -> list[str]:
    """None but a URDF's spec has any."""
    record = spec.text(RECORD)
    return list(json.loads(record.data)) if record else []


def join_records(spec: Any) -> list[int]:
    """Makes one record of those of the URDFs that were attached to a spec, whose names have a prefix or a suffix.

    Gives the number of each link's robot. A URDF that is attached to a link of another is part of that robot.
    """
    names: list[str] = []
    robot_of: dict[str, int] = {}
    records = [text for text in spec.texts if RECORD in text.name]
    for robot, record in enumerate(sorted(records, key=lambda text: text.name != RECORD)):
        prefix, _, suffix = record.name.partition(RECORD)
        links = [f"{prefix}{name}{suffix}" for name in json.loads(record.data)]
        for body in filter(None, map(spec.body, links)):
            for geom in body.geoms:
                if len(geom.userdata) == 2 and geom.userdata[0]:
                    geom.userdata[0] += len(names)
        names += links
        robot_of |= dict.fromkeys(links, robot)
    for body in spec.bodies[1:]:  # Parents come first.
        if body.parent.name != "world" and body.parent.name in robot_of:
            robot_of[body.name] = robot_of[body.parent.name]
    for record in records:
        spec.delete(record)
    if records:
        spec.add_text(name=RECORD, data=json.dumps(dict.fromkeys(names)))
        spec.nuser_geom = max(spec.nuser_geom, 2, *(len(geom.userdata) for geom in spec.geoms))
    return [robot_of[name] for name in names]


def compiled_with_links(spec: Any) -> Any:
    """Compiles a copy, and records in `spec` the body that holds each link and the link's pose in it."""
    trial, names = spec.copy(), link_names(spec)
    sites = {name: body.add_site(name=f"{RECORD} {name}").name for name in names if (body := trial.body(name))}
    m = trial.compile()
    poses = {name: [*x.bodyid.tolist(), *x.pos, *x.quat] for name in sites for x in [m.site(sites[name])]}
    spec.text(RECORD).data = json.dumps({name: poses.get(name) for name in names})
    return m


def _split_meshes(link: Element, meshes: Meshes, meshdir: str) -> list[tuple[int, tuple[float, ...] | None]]:
    """Repeats each mesh element for each of its parts. Gives, for each shape, which part it is and its own colour."""
    shapes = []
    described: list[tuple[int, tuple[float, ...] | None]] = []
    for shape in shapes_of(link):
        link.remove(shape)
        if (mesh := shape.find("geometry/mesh")) is None:
            shapes.append(shape)
            described.append((0, None))
            continue
        for index, (name, part) in enumerate(meshes.parts(mesh.get("filename", ""), meshdir, shape.tag).items()):
            shapes.append(copy.deepcopy(shape) if index else shape)
            shapes[-1].findall("geometry/mesh")[0].set("filename", name)
            if index:
                shapes[-1].attrib.pop("name", None)
            described.append((index, part.colour))
    link.extend(shapes)
    return described


def _fill(spec: Any, body: Any) -> None:
    """Gives a link the mass of its collision shapes, as numbers that can be added to those of other links."""
    alone = mujoco.MjSpec()
    alone.assets = spec.assets
    holder = alone.worldbody.add_body()
    for geom in (geom for geom in body.geoms if geom.contype):
        if geom.meshname and not alone.mesh(geom.meshname):
            mesh = spec.mesh(geom.meshname)
            alone.add_mesh(name=mesh.name, file=mesh.file, scale=mesh.scale)
        holder.add_geom(type=geom.type, size=geom.size, pos=geom.pos, quat=geom.quat, meshname=geom.meshname)
    if holder.geoms:
        filled = alone.compile().body(1)
        body.explicitinertial, body.mass, body.fullinertia[0] = True, filled.mass[0], float("nan")
        body.ipos, body.iquat, body.inertia = filled.ipos, filled.iquat, filled.inertia
