"""The sensors distance, normal and fromto. One loop runs the narrow phases of distance.wgsl on all their pairs."""

import itertools
from types import SimpleNamespace
from typing import NamedTuple
from weakref import WeakKeyDictionary

import mujoco
import numpy as np

from phyz_env._physics.collision.bounds import core_size, half_length, rounding
from phyz_env._physics.collision.hull_addresses import CUBE_KEY, hull_address
from phyz_env._physics.collision.mesh import CUBE, Hull, hull_vertex_count, mesh_hull
from phyz_env._physics.collision.narrowphase import distance_phase
from phyz_env._physics.model import HFIELD, MESH, PLANE, Model
from phyz_env._physics.smooth.frames import GEOM, INERTIAL, SITE, Object, Objects
from phyz_env._physics.smooth.tree import WORLD
from phyz_env._physics.spatial import join
from phyz_env._trace.graph import U32, Scalar, Trace, Vector, current_block
from phyz_env._trace.ops import dot, maximum, vector, where, zeros
from phyz_env._trace.variables import Place, call, lookup, loop, spare_table

_TYPES = [int(getattr(mujoco.mjtSensor, f"mjSENS_GEOM{name}")) for name in ("DIST", "NORMAL", "FROMTO")]
_POSE_FIELDS = [f"{name}.{axis}" for name in ("centre", "axis", "side") for axis in "xyz"]
_TOUCH_FIELDS = ["distance", *(f"{name}.{axis}" for name in ("position", "normal") for axis in "xyz")]


class Measured(NamedTuple):
    """What a kernel's narrow phases must handle, for the sensors that its task reads."""

    phases: set[tuple[int, int, int]]  # two types of shape, and their narrow phase
    hulls: dict[int, Hull]


_measured: WeakKeyDictionary[Trace, Measured] = WeakKeyDictionary()


def measured_in(trace: Trace) -> Measured:
    return _measured.setdefault(trace, Measured(set(), {}))


class _Query(NamedTuple):
    """Sensors that differ only in their kind share one. Shapes are numbered as geoms, and sites come after those."""

    first: tuple[int, ...]
    second: tuple[int, ...]
    cutoff: float

    @staticmethod
    def of(m: Model, sensor: int) -> "_Query":
        def shapes(kind: int, index: int) -> tuple[int, ...]:
            if kind == INERTIAL:
                return tuple(np.flatnonzero(m.geom_bodyid == index).tolist())
            return (int(index) + m.ngeom * int(kind == SITE),)

        sides = (m.sensor_objtype[sensor], m.sensor_objid[sensor]), (m.sensor_reftype[sensor], m.sensor_refid[sensor])
        return _Query(shapes(*sides[0]), shapes(*sides[1]), float(m.sensor_cutoff[sensor]))


def distance_obstacle(m: Model, sensor: int) -> str | None:
    query, types = _Query.of(m, sensor), np.r_[m.geom_type, m.site_type]
    for shape in (*query.first, *query.second):
        if types[shape] == HFIELD or types[shape] > MESH:
            return "the distance to a height field or an SDF is not simulated"
        if types[shape] == MESH and (shape >= m.ngeom or not hull_vertex_count(m.compiled, m.geom_dataid[shape])):
            return "the distance to a mesh is simulated only for a geom that has a convex hull"
    return None


class Distances:
    """Measures for all the model's sensors at once, since a driver compiles each call of a narrow phase anew."""

    def __init__(self, objects: Objects) -> None:
        m = self._model = objects.model
        self._objects = objects
        self._shapes = SimpleNamespace(
            geom_type=np.r_[m.geom_type, m.site_type], geom_size=np.r_[m.geom_size, m.site_size]
        )
        sensors = [k for k in np.flatnonzero(np.isin(m.sensor_type, _TYPES)).tolist() if not distance_obstacle(m, k)]
        self._queries = list(dict.fromkeys(_Query.of(m, k) for k in sensors))
        self._nearest = spare_table("nearest", len(self._queries), len(_TOUCH_FIELDS), fold=False)
        for number, query in enumerate(self._queries):
            self._nearest[number] = [query.cutoff, *zeros(6)]
        types = self._shapes.geom_type
        self._pairs = [
            (number, *((b, a, -1.0) if types[a] > types[b] else (a, b, 1.0)))
            for number, query in enumerate(self._queries)
            for a, b in itertools.product(query.first, query.second)
            if types[a] != PLANE or types[b] != PLANE
        ]
        if self._pairs:
            self._measure()

    def distance(self, sensor: int) -> Vector:
        return self._result(sensor)[0]

    def normal(self, sensor: int) -> Vector:
        """From the first surface to the second, so it turns round when they overlap."""
        distance, _, normal = self._result(sensor)
        return normal * where(distance[0] < 0.0, -1.0, 1.0)

    def fromto(self, sensor: int) -> Vector:
        query, (distance, middle, normal) = _Query.of(self._model, sensor), self._result(sensor)
        ends = (middle + normal * (distance[0] * side) for side in (-0.5, 0.5))
        in_world = (self._objects.kinematics.in_world(self._tree(query), end) for end in ends)
        return vector(where(distance[0] < query.cutoff, join(*in_world), 0.0))

    def _result(self, sensor: int) -> list[Vector]:
        return np.split(self._nearest[self._queries.index(_Query.of(self._model, sensor))], [1, 4])

    def _object(self, shape: int) -> Object:
        return self._objects.find(*((GEOM, shape) if shape < self._model.ngeom else (SITE, shape - self._model.ngeom)))

    def _tree(self, query: _Query) -> int:
        """That from whose origin it measures."""
        return max((self._objects.tree(self._object(shape)) for shape in (*query.first, *query.second)), default=WORLD)

    def _measure(self) -> None:
        m, shapes, trace = self._model, self._shapes, current_block().trace
        numbers, firsts, seconds, signs = zip(*self._pairs, strict=True)
        trees = [self._tree(query) for query in self._queries]
        sides = [[(shape, trees[n]) for shape, n in zip(side, numbers, strict=True)] for side in (firsts, seconds)]
        slots = {key: np.uint32(slot) for slot, key in enumerate(sorted({*sides[0], *sides[1]}))}
        poses = spare_table("measured_shapes", len(slots), len(_POSE_FIELDS))
        for (shape, tree), slot in slots.items():
            pose = self._objects.pose(self._object(shape), tree)
            axis = pose.rotation[:, 2]
            centre = axis * dot(axis, pose.position) if shapes.geom_type[shape] == PLANE else pose.position
            poses[slot] = join(centre, axis, pose.rotation[:, 0])

        types = [(int(shapes.geom_type[a]), int(shapes.geom_type[b])) for a, b in zip(firsts, seconds, strict=True)]
        phases = [
            distance_phase(*pair, max(a, b) >= m.ngeom) for pair, a, b in zip(types, firsts, seconds, strict=True)
        ]
        meshes = {shape: int(m.geom_dataid[shape]) for shape, _ in slots if shapes.geom_type[shape] == MESH}
        hulls = {mesh: mesh_hull(m.compiled, mesh) for mesh in sorted(set(meshes.values()))}
        addresses = {key: np.uint32(hull_address(trace, key, hull)) for key, hull in {CUBE_KEY: CUBE, **hulls}.items()}
        measured_in(trace).phases.update((*pair, phase) for pair, phase in zip(types, phases, strict=True))
        measured_in(trace).hulls.update(hulls)

        def measure(k: Scalar, _: Vector) -> None:
            for name, side in zip("ab", sides, strict=True):
                for field, value in zip(_POSE_FIELDS, poses[lookup([slots[key] for key in side], k)], strict=True):
                    Place(f"current.{name}.{field}").store(value)
                sizes = [(rounding(shapes, s), half_length(shapes, s), *core_size(shapes, s)) for s, _ in side]
                places = (
                    f"current.{name}.radius",
                    f"current.{name}.half_length",
                    *(f"form_{name}.size.{x}" for x in "xyz"),
                )
                for place, column in zip(places, zip(*sizes, strict=True), strict=True):
                    Place(place).store(lookup(column, k))
                Place(f"form_{name}.kind", U32).store(lookup([np.uint32(shapes.geom_type[s]) for s, _ in side], k))
                Place(f"form_{name}.hull", U32).store(lookup([addresses[meshes.get(s, CUBE_KEY)] for s, _ in side], k))
            number = lookup(list(map(np.uint32, numbers)), k)
            before = self._nearest[number]
            Place("current.margin").store(maximum(before[0], 0.0))
            Place("current.narrow_phase", U32).store(lookup(list(map(np.uint32, phases)), k))
            call("measure_pair", None)
            found = vector(Place(f"measured.{field}").load() for field in _TOUCH_FIELDS)
            found[4:] *= lookup(signs, k)
            self._nearest[number] = where(found[0] < before[0], found, before)

        loop(0, len(self._pairs), measure)
