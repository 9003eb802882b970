"""Which function of shaders/physics finds the contacts of two geoms, and what those functions need."""

from collections.abc import Collection, Mapping
from itertools import combinations_with_replacement
from typing import Any

from phyz_env._physics.collision.hfield import WIDEST_PATCH, HeightField
from phyz_env._physics.collision.hull_addresses import CUBE_KEY, hull_address
from phyz_env._physics.collision.mesh import CUBE, Hull
from phyz_env._physics.model import BOX, CAPSULE, CYLINDER, ELLIPSOID, HFIELD, MESH, PLANE, SPHERE
from phyz_env._trace.graph import Trace

PLANE_CAPSULE, CAPSULE_CAPSULE, PLANE_CYLINDER, CAPSULE_CYLINDER = range(4)  # as in collide.wgsl
PLANE_SOLID, CAPSULE_BOX, BOX_BOX, CONVEX, TERRAIN, NEAREST = range(4, 10)  # as in manifold.wgsl
MOST_TERRAIN_CONTACTS = 50  # MuJoCo's limit for one pair
_GATHERED = 128  # contacts that a pair with a height field can hold before it chooses among them
_LEAST_CORNERS, _MOST_CORNERS = 48, 256  # of a face that can be clipped whole. The search needs room for the first.

_MOST_CONVEX_CONTACTS = {SPHERE: 1, CAPSULE: 2, ELLIPSOID: 1, CYLINDER: 4, BOX: 4, MESH: 4}

# By the two geom types: the function that finds the contacts, and the most that it finds.
NARROW_PHASES = {
    (a, b): (CONVEX, min(_MOST_CONVEX_CONTACTS[a], _MOST_CONVEX_CONTACTS[b]))
    for a, b in combinations_with_replacement(_MOST_CONVEX_CONTACTS, 2)
} | {
    (PLANE, SPHERE): (PLANE_CAPSULE, 1),
    (PLANE, CAPSULE): (PLANE_CAPSULE, 2),
    (PLANE, ELLIPSOID): (PLANE_SOLID, 1),
    (PLANE, CYLINDER): (PLANE_CYLINDER, 4),
    (PLANE, BOX): (PLANE_SOLID, 4),
    (PLANE, MESH): (PLANE_SOLID, 4),
    (SPHERE, SPHERE): (CAPSULE_CAPSULE, 1),
    (SPHERE, CAPSULE): (CAPSULE_CAPSULE, 1),
    (SPHERE, CYLINDER): (CAPSULE_CYLINDER, 1),
    (SPHERE, BOX): (CAPSULE_BOX, 1),
    (CAPSULE, CAPSULE): (CAPSULE_CAPSULE, 2),
    (CAPSULE, CYLINDER): (CAPSULE_CYLINDER, 4),
    (CAPSULE, BOX): (CAPSULE_BOX, 2),
    (BOX, BOX): (BOX_BOX, 8),
}
NARROW_PHASES |= {(HFIELD, b): (TERRAIN, MOST_TERRAIN_CONTACTS) for b in _MOST_CONVEX_CONTACTS}

_SOLID_SHADERS = ("solid", "patch", "plane", "box", "convex", "multicontact", "manifold")
_TERRAIN_SHADERS = ("prism", "hfield_edges", "hfield")


def narrow_phase(m: Any, a: int, b: int) -> tuple[int, int]:
    """The function for two geoms in MuJoCo's order, and the most contacts that it finds."""
    return NARROW_PHASES[m.geom_type[a], m.geom_type[b]]


def distance_phase(first: int, second: int, has_site: bool) -> int:
    """For the distance of two types of shape. MuJoCo takes the convex search for two boxes, and for any site."""
    phase = NARROW_PHASES[first, second][0]
    searched = phase in (BOX_BOX, CONVEX) or (first == CAPSULE and (second == CYLINDER or (second == BOX and has_site)))
    return NEAREST if searched else phase


def add_shapes(trace: Trace, m: Any, geoms: list[int]) -> dict[int, int]:
    """Appends the geoms' hulls and height fields to the trace's table, and gives each geom's address there."""
    meshes = {geom: int(m.geom_dataid[geom]) for geom in geoms if m.geom_type[geom] == MESH}
    starts = {mesh: hull_address(trace, mesh, m.hulls[mesh]) for mesh in sorted(set(meshes.values()))}
    addresses = dict.fromkeys(geoms, hull_address(trace, CUBE_KEY, CUBE))
    addresses |= {geom: starts[k] for geom, k in meshes.items()}
    return addresses | {geom: HeightField(m, geom).address(trace) for geom in geoms if m.geom_type[geom] == HFIELD}


class NarrowPhases:
    """The part of a kernel that the narrow phases for some pairs of geom types take up.

    `measured` are further pairs of types, each with its narrow phase, whose distance a sensor asks for.
    """

    def __init__(
        self,
        types: Collection[tuple[int, int]],
        hulls: Mapping[int, Hull],
        measured: Collection[tuple[int, int, int]] = (),
    ) -> None:
        self.types, uses = types, {*((a, b, NARROW_PHASES[a, b][0]) for a, b in types), *measured}
        phases = {phase for *_, phase in uses}
        self.has_solids = any(phase >= PLANE_SOLID for phase in phases)
        self.has_terrain = TERRAIN in phases
        has_convex = any(phase >= CONVEX for phase in phases)
        solids = (*_SOLID_SHADERS, *(_TERRAIN_SHADERS if self.has_terrain else ["no_hfield"]))
        names = ("narrow", "cylinder", *(solids if self.has_solids else ["no_manifold"]), "pair")
        names += ("distance",) * bool(measured)
        self.shaders = tuple(f"physics/collision/{name}" for name in names)
        self.constants: dict[str, int | bool] = {
            "HAS_CYLINDERS": PLANE_CYLINDER in phases or CAPSULE_CYLINDER in phases,
            "HAS_SOLIDS": self.has_solids,
        }
        self.private_words = 0
        if self.has_solids:
            corners = max((len(face) for hull in hulls.values() for face in hull.faces), default=0)
            points = 2 * min(max(corners, _LEAST_CORNERS), _MOST_CORNERS) if has_convex else 12
            self.constants |= {
                "HAS_PLANE_SOLID": PLANE_SOLID in phases,
                "HAS_CAPSULE_BOX": CAPSULE_BOX in phases,
                "HAS_BOX_BOX": BOX_BOX in phases,
                "HAS_CONVEX": has_convex,
                "HAS_TERRAIN": self.has_terrain,
                "HAS_HULLS": self.has_terrain
                or any(b >= BOX and phase in (BOX_BOX, CONVEX, NEAREST) for _, b, phase in uses),
                "HAS_MESHES": any(b == MESH for _, b, _ in uses),
                "HAS_NEAREST": NEAREST in phases,
                "POINTS": points,
            }
            # The points, the search's faces and horizon, the manifold, and an allowance for spilled registers.
            self.private_words = 4 * points + 21 * min(points, 2 * _LEAST_CORNERS) // 4 + 32 + 128
        if self.has_terrain:
            self.constants |= {
                "TERRAIN_CONTACTS": MOST_TERRAIN_CONTACTS,
                "GATHERED": _GATHERED,
                "WIDEST_PATCH": WIDEST_PATCH,
            }
            self.private_words += 9 * _GATHERED + 96
