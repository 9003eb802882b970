"""Turns a mesh file into one or more parts that MuJoCo reads."""

import json
import re
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from phyz_env._load.encodings import as_utf8
from phyz_env._text import decoded

# The formats that trimesh reads, with the modules that each needs.
_CONVERTED = {".dae": ("trimesh", "collada"), ".ply": ("trimesh",), ".gltf": ("trimesh",), ".glb": ("trimesh",)}
_STL_VERTEX = re.compile(rb"\bvertex\s+(\S+\s+\S+\s+\S+)", re.IGNORECASE)
_STL_FACET = np.dtype([("normal", "<f4", 3), ("corners", "<f4", (3, 3)), ("attributes", "<u2")])
_MOST_STL_FACETS = 200_000  # that MuJoCo reads
_OBJ_SECTION = re.compile(rb"^[ \t]*[og](?:[ \t].*)?$", re.MULTILINE)
_OBJ_VERTEX = re.compile(rb"^[ \t]*v\s", re.MULTILINE)
_FLAT = 1e-4  # A part is flat if its thickness is below this share of its width.

Triangles = NDArray[np.float64]  # (n, 3, 3)


class Part(NamedTuple):
    suffix: str
    data: bytes
    colour: tuple[float, ...] | None = None


def mesh_parts(path: Path, kind: str) -> list[Part]:
    """A collision OBJ has a part for each object, and a visual mesh one for each colour that its file gives."""
    suffix, data = path.suffix.lower(), path.read_bytes()
    if data.startswith(b"version https://git-lfs"):
        raise ValueError(f"the {kind} mesh {path} is only a pointer to its data; run `git lfs pull`")
    if suffix in _CONVERTED:
        coloured = _converted(path, kind)
        if kind == "collision":
            return [_obj(_solid(np.concatenate(list(coloured.values()))))]
        return [_obj(triangles)._replace(colour=colour) for colour, triangles in coloured.items()]
    if suffix not in (".stl", ".obj", ".msh"):
        raise ValueError(f"the {kind} mesh {path} must be converted to STL, OBJ, DAE, PLY or glTF")
    try:
        if suffix == ".msh":
            return [Part(suffix, data)]
        return _obj_parts(data, kind) if suffix == ".obj" else [_stl_part(data, kind)]
    except (IndexError, ValueError) as error:
        raise ValueError(f"the {kind} mesh {path} is damaged: {error}") from None


def _obj_parts(data: bytes, kind: str) -> list[Part]:
    data = b"\n".join(as_utf8(data).splitlines()) + b"\n"
    if not _OBJ_VERTEX.search(data):
        raise ValueError("it has no vertices")
    objects = list(_objects(data)) if kind == "collision" else []
    if len(objects) > 1 or (objects and _thickening(objects[0]).any()):
        return [_obj(triangles) for triangles in _solids(objects)]
    return [Part(".obj", _OBJ_SECTION.sub(b"", data))]  # MuJoCo would read only the first section's faces.


def _stl_part(data: bytes, kind: str) -> Part:
    """A binary file goes to MuJoCo as it is, unless MuJoCo would refuse it."""
    count = int.from_bytes(data[80:84], "little")
    size = 84 + _STL_FACET.itemsize * count
    if len(data) != size and (corners := _STL_VERTEX.findall(data)):
        triangles = np.array([corner.split() for corner in corners], float).reshape(-1, 3, 3)
    elif count and len(data) >= size:
        triangles = np.frombuffer(data, _STL_FACET, count, 84)["corners"].astype(float)
        if count <= _MOST_STL_FACETS and (kind == "visual" or not _thickening(triangles).any()):
            return Part(".stl", data[:size])
    else:
        raise ValueError("it has no triangles, or it is cut short")
    return _obj(_solid(triangles) if kind == "collision" else triangles)


def _converted(path: Path, kind: str) -> dict[tuple[float, ...] | None, Triangles]:
    """The triangles of the file's scene in metres, by their colour. As in ROS, a DAE's `up_axis` has no effect."""
    if not all(map(find_spec, _CONVERTED[path.suffix.lower()])):
        raise ValueError(f"the {kind} mesh {path} needs the `meshes` extra: pip install trimesh pycollada")
    import trimesh

    coloured: dict[tuple[float, ...] | None, list[Triangles]] = {}
    try:
        if path.suffix.lower() == ".gltf":
            json.loads(decoded(path.read_bytes()))  # trimesh would report bad JSON as a missing file.
        scene = trimesh.load_scene(path, process=False)
        for node in scene.graph.nodes_geometry:
            pose, name = scene.graph[node]
            if isinstance(mesh := scene.geometry[name], trimesh.Trimesh) and len(mesh.faces):
                metres = trimesh.units.unit_conversion(mesh.units or "meters", "meters")
                faces = mesh.faces[:, ::-1] if np.linalg.det(pose) < 0 else mesh.faces
                triangles = metres * trimesh.transform_points(mesh.vertices, pose)[faces]
                coloured.setdefault(_colour(mesh), []).append(triangles)
    except Exception as error:  # Each of trimesh's readers has errors of its own.
        raise ValueError(f"the {kind} mesh {path} cannot be read: {type(error).__name__}: {error}") from None
    if not coloured:
        raise ValueError(f"the {kind} mesh {path} has no triangles")
    return {colour: np.concatenate(lists) for colour, lists in coloured.items()}


def _colour(mesh: Any) -> tuple[float, ...] | None:
    """The plain colour of a mesh's material, made opaque, since exporters disagree on which alpha means that."""
    material: Any = getattr(mesh.visual, "material", None)
    if getattr(material, "baseColorFactor", None) is None or material.baseColorTexture is not None:
        return None
    return (*(material.baseColorFactor[:3] / 255).tolist(), 1.0)


def _objects(obj: bytes) -> Iterator[Triangles]:
    vertices: list[list[bytes]] = []
    objects: list[list[list[int]]] = [[]]
    for line in obj.replace(b"\\\n", b" ").splitlines():
        keyword, *words = line.partition(b"#")[0].split() or [b""]
        if keyword == b"v":
            vertices.append(words[:3])
        elif keyword == b"o":
            objects.append([])
        elif keyword == b"f":
            ids = [k - 1 if k > 0 else len(vertices) + k for k in (int(word.partition(b"/")[0]) for word in words)]
            objects[-1] += [[ids[0], *ids[k : k + 2]] for k in range(1, len(ids) - 1)]
    points = np.array(vertices, float)
    return (points[faces] for faces in map(np.array, objects) if len(faces))


def _solids(objects: list[Triangles]) -> list[Triangles]:
    """Flat objects, such as the faces of one solid, have no hulls of their own. They make one part together."""
    flat = [triangles for triangles in objects if _thickening(triangles).any()]
    solids = [triangles for triangles in objects if not _thickening(triangles).any()]
    return [*solids, _solid(np.concatenate(flat))] if flat else solids


def _solid(triangles: Triangles) -> Triangles:
    shift = _thickening(triangles)
    return np.concatenate([triangles + shift, triangles[:, ::-1] - shift]) if shift.any() else triangles


def _thickening(triangles: Triangles) -> NDArray[np.float64]:
    """How far to move a copy of a flat part each way, so that it has a hull. It is 0 for any other part."""
    points = triangles.reshape(-1, 3) - triangles.mean(axis=(0, 1))
    axes = np.linalg.eigh(points.T @ points)[1]
    thickness, _, width = np.ptp(points @ axes, axis=0)
    return np.asarray(axes[:, 0] * _FLAT * width * (thickness < _FLAT * width))


def _obj(triangles: Triangles) -> Part:
    """Equal corners become one vertex, in the order in which they first appear."""
    corners = list(map(tuple, triangles.reshape(-1, 3).tolist()))
    numbers = {corner: k for k, corner in enumerate(dict.fromkeys(corners), 1)}
    vertices = b"v %.9g %.9g %.9g\n" * len(numbers) % tuple(x for corner in numbers for x in corner)
    return Part(".obj", vertices + b"f %d %d %d\n" * len(triangles) % tuple(map(numbers.get, corners)))
