"""Builds the tables of a model's visible shapes and its lights, in the layout of scene.wgsl and cast.wgsl."""

import copy
from collections.abc import Mapping
from typing import Any, NamedTuple

import mujoco
import numpy as np
from numpy.typing import NDArray

from phyz_env._physics.model import BOX, CAPSULE, CYLINDER, HFIELD, MESH, PLANE, SPHERE
from phyz_env._physics.smooth.tree import Skeleton
from phyz_env._physics.spatial import quaternion_of
from phyz_env._render.camera import Mount, light_mount
from phyz_env._render.geometry import Geometry, texture_density
from phyz_env._render.textures import FLAT_TEXTURE, Textures
from phyz_env._render.visuals import Appearance

MOST_SHAPES, MOST_LIGHTS = 16_384, 8

_SHOWN_GROUPS = 3  # MuJoCo hides the groups from 3 up, where models keep their shapes for collisions.
_FLAT, _CUBE, _SIDES, _ROUND, _CORNERS = range(5)
_SPOT, _DIRECTIONAL, _POINT = range(3)
_DEFAULT_COLOUR = (0.5, 0.5, 0.5, 1)
_ENDLESS = 1e18  # as a radius
_OWN = 1 << 31  # as in scene.wgsl
_UNLIT = 0.3  # the brightness of a model without lights

_SHAPE = np.dtype(
    [
        *[("size", "f4", 3), ("kind", "u4"), ("position", "f4", 3), ("link", "u4")],
        *[("rotation", "f4", 4), ("colour", "f4", 4)],
        *[(name, "f4") for name in ("radius", "emission", "specular", "shininess")],
        *[
            ("texture_scale", "f4", 3),
            ("texels_per_metre", "f4"),
            ("texture_repeat", "f4", 2),
            ("texture_shift", "f4", 2),
        ],
        *[("geom", "i4"), ("data", "u4"), ("texture", "u4"), ("mapping", "u4")],
    ]
)
_LIGHT = np.dtype(
    [
        *[("diffuse", "f4", 3), ("directional", "u4"), ("specular", "f4", 3), ("casts_shadows", "u4")],
        *[("ambient", "f4", 3), ("cutoff", "f4"), ("attenuation", "f4", 3), ("exponent", "f4")],
    ]
)


class OwnShape(NamedTuple):
    family: str  # "geom" or "site"
    number: int
    varied: list[str]  # among "pos", "size" and "rgba"
    fields: dict[str, Any]  # the file's "bodyid", "pos", "quat" and "type"
    entry: Any  # in the table of shapes, for the file's numbers


def drawn_size(kind: int, size: Any) -> Any:
    return size[{SPHERE: [0, 0, 0], CAPSULE: [0, 0, 1], CYLINDER: [0, 0, 1]}.get(kind, [0, 1, 2])]


class Scene:
    """
    Attributes:
        links: The links that carry a shape, in the order in which the shapes number them.
        light_mounts: None for the headlight.
        own_shapes: The geoms and sites whose place, size or colour varies. Each takes two links' entries, after theirs.
    """

    def __init__(
        self, appearance: Appearance, skeleton: Skeleton, varied: Mapping[str, NDArray[np.bool_]], *, colours: bool
    ) -> None:
        m, self._geom_ids = appearance
        self._m, self._skeleton, self._colours = m, skeleton, colours
        self._geometry, self._textures = Geometry(m), Textures(m)
        self.links: list[int] = []
        shown = [("geom", k) for k in range(m.ngeom)] + [("site", k) for k in range(m.nsite * colours)]
        shown = [(family, k) for family, k in shown if self._is_shown(family, k)]
        if len(shown) > MOST_SHAPES:
            raise ValueError(f"at most {MOST_SHAPES} geoms and sites can be drawn, but the model shows {len(shown)}")
        self.shapes = np.zeros(len(shown), _SHAPE)
        for shape, (family, k) in zip(self.shapes, shown, strict=True):
            self._describe(shape, family, k)
        self.own_shapes = self._own_shapes(shown, varied)
        self.light_mounts, self.lights = _lights(m)
        self.sky = self._textures.sky() if colours else 0
        self.geometry, self.texels = self._geometry.table(), self._textures.table()

    def _own_shapes(self, shown: list[tuple[str, int]], varied: Mapping[str, NDArray[np.bool_]]) -> list[OwnShape]:
        """A URDF's visual elements are not the simulated geoms, so they only follow their bodies."""
        shifted, own = copy.copy(self._skeleton), list[OwnShape]()
        moved = (varied[name].any(axis=1) for name in varied.keys() & {"body_pos", "body_quat"})
        shifted.shift_bodies(sum(moved, np.zeros(shifted.model.nbody)))
        simulated = self._m is shifted.model.compiled
        for shape, (family, k) in zip(self.shapes, shown, strict=True):
            names = [x for x in ("pos", "size", "rgba") if simulated and f"{family}_{x}" in varied]
            names = [x for x in names if varied[f"{family}_{x}"][k].any()]
            if names or self._field(family, "bodyid", k) in shifted.shifted:
                given = {x: self._field(family, x, k) for x in ("bodyid", "pos", "quat", "type")}
                own.append(OwnShape(family, k, names, given, shape.copy()))
                shape["link"] = len(self.links) + 2 * (len(own) - 1) | _OWN
                shape["position"], shape["rotation"] = 0, (0, 0, 0, 1)
        return own

    def _field(self, family: str, name: str, k: int) -> Any:
        return getattr(self._m, f"{family}_{name}")[k]

    def _colour(self, family: str, k: int) -> Any:
        own, material = self._field(family, "rgba", k), self._field(family, "matid", k)
        return self._m.mat_rgba[material] if material >= 0 and tuple(own) == _DEFAULT_COLOUR else own

    def _is_shown(self, family: str, k: int) -> bool:
        known = self._field(family, "type", k) <= (MESH if family == "geom" else BOX)
        return bool(known and self._field(family, "group", k) < _SHOWN_GROUPS and self._colour(family, k)[3] > 0)

    def _describe(self, shape: Any, family: str, k: int) -> None:
        m = self._m
        kind, size, body, position, turn, material = (
            self._field(family, name, k) for name in ("type", "size", "bodyid", "pos", "quat", "matid")
        )
        data = m.geom_dataid[k] if family == "geom" else -1
        frame, link = self._skeleton.attached(body, position, turn), self._skeleton.body_link[body]
        if link not in self.links:
            self.links.append(link)
        shape["link"], shape["position"] = self.links.index(link), frame.position
        shape["rotation"] = np.roll(quaternion_of(frame.rotation), -1)
        shape["kind"], shape["colour"] = kind, self._colour(family, k)
        shape["geom"] = self._geom_ids[k] if family == "geom" else -1
        size = drawn_size(kind, size)
        shape["size"] = m.hfield_size[data, :3] if kind == HFIELD else size
        if kind == PLANE:
            shape["radius"] = np.hypot(*size[:2]) if (size[:2] > 0).all() else _ENDLESS
        else:
            shape["radius"] = 1.001 * (m.geom_rbound[k] if family == "geom" else size.sum())

        shape["specular"], shape["shininess"] = 0.5, 64
        if material >= 0 and self._colours:
            shape["emission"], shape["specular"] = m.mat_emission[material], m.mat_specular[material]
            shape["shininess"] = 128 * m.mat_shininess[material]
            if (texture := m.mat_texid[material, mujoco.mjtTextureRole.mjTEXROLE_RGB]) >= 0:
                self._add_texture(shape, material, texture, data)
        if not any(_lights_in_use(m)):
            shape["emission"] += _UNLIT
        if kind == HFIELD:
            shape["data"] = self._geometry.height_field(data)
        elif kind == MESH:
            shape["data"] = self._geometry.mesh(data, textured=bool(shape["mapping"] == _CORNERS))

    def _add_texture(self, shape: Any, material: int, texture: int, data: int) -> None:
        m, kind, uniform = self._m, shape["kind"], self._m.mat_texuniform[material]
        size = np.where(shape["size"] > 0, shape["size"], 1.0)
        shape["texture"] = self._textures.address(texture)
        if m.tex_type[texture] != FLAT_TEXTURE:
            shape["mapping"], shape["texture_scale"] = _CUBE, 1.0 if uniform or kind == MESH else 1 / size
            shape["texels_per_metre"] = m.tex_width[texture] / (2 * size[:2].min())
            return
        repeat = np.where(m.mat_texrepeat[material] > 0, m.mat_texrepeat[material], 1.0) * (size[:2] if uniform else 1)
        shape["texture_scale"], shape["texture_repeat"] = 1 / size, repeat
        per_metre = repeat / (2 * size[:2])
        if kind == MESH and m.mesh_texcoordadr[data] >= 0:
            shape["mapping"], per_metre = _CORNERS, repeat * texture_density(m, data)
        elif kind == PLANE:
            finite = shape["size"][:2] > 0
            shape["texture_shift"] = 0.5 * repeat * finite - 0.5 * (not finite.all())
        elif kind in (MESH, HFIELD):
            shape["texture_shift"] = -0.5
        else:
            shape["mapping"], per_metre = (_SIDES, per_metre) if kind == BOX else (_ROUND, per_metre / 2)
        shape["texels_per_metre"] = (per_metre * (m.tex_width[texture], m.tex_height[texture])).max()


def _lights_in_use(m: Any) -> NDArray[np.bool_]:
    """The headlight, and then each of the model's."""
    return np.append(bool(m.vis.headlight.active), m.light_active.astype(bool) & (m.light_type <= _POINT))


def _lights(m: Any) -> tuple[list[Mount | None], NDArray[Any]]:
    used = np.flatnonzero(_lights_in_use(m))[:MOST_LIGHTS] - 1
    lights = np.zeros(MOST_LIGHTS, _LIGHT)
    for light, k in zip(lights, used, strict=False):
        for name in ("ambient", "diffuse", "specular"):
            light[name] = getattr(m.vis.headlight, name) if k < 0 else getattr(m, f"light_{name}")[k]
        light["directional"] = k < 0 or m.light_type[k] == _DIRECTIONAL
        if k >= 0:
            spot = m.light_type[k] == _SPOT
            light["casts_shadows"], light["attenuation"] = m.light_castshadow[k], m.light_attenuation[k]
            light["cutoff"] = np.cos(np.radians(m.light_cutoff[k])) if spot else -2
            light["exponent"] = m.light_exponent[k] * spot
    return [None if k < 0 else light_mount(m, k) for k in used], lights
