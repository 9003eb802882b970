"""Traces the kernel that finds the camera, the lights and the links from a world's state.

Positions are made relative to the camera before rounding, so frames lose no precision far from the origin.
"""

import copy
from collections.abc import Mapping, Sequence
from typing import NamedTuple, TypeAlias

import mujoco
import numpy as np
from numpy.typing import NDArray

from phyz_env._assets import shader
from phyz_env._physics.collision.bounds import bounding_radius
from phyz_env._physics.data.data import Data, State
from phyz_env._physics.smooth.kinematics import Kinematics
from phyz_env._physics.smooth.tree import Skeleton
from phyz_env._physics.spatial import cross, quaternion_of, rotation_of, unit_quaternion
from phyz_env._program.buffers import DIVERGED_STATE, STATE, load
from phyz_env._render.camera import FIXED, TARGET, TARGET_CENTRE, TRACK, TRACK_CENTRE, Camera, Mount
from phyz_env._render.scene import OwnShape, Scene, drawn_size
from phyz_env._trace.graph import U32, Scalar, Trace, Vector
from phyz_env._trace.ops import from_bits, magnitude_bits, maximum, norm, to_bits, vector, where, zeros
from phyz_env._trace.variables import Place
from phyz_env._trace.wgsl import print_trace

_CAMERA_ENTRIES = 3
_NO_LENGTH, _NO_MASS = 1e-12, 1e-15

# For each varied field of the model, the state field that holds a world's values, and a mask of the varied entries.
Varied: TypeAlias = Mapping[str, tuple[str, NDArray[np.bool_]]]


class _Pose(NamedTuple):
    anchor: Vector  # A world position, kept apart from small offsets so that differences stay exact.
    offset: Vector
    axes: Vector


def scene_entries(scene: Scene) -> int:
    return _CAMERA_ENTRIES + 2 * (
        len(scene.light_mounts) + len(scene.shapes) + len(scene.links) + 2 * len(scene.own_shapes)
    )


def placing_source(
    skeleton: Skeleton, scene: Scene, camera: Camera, rows: Mapping[str, Sequence[int]], varied: Varied
) -> str:
    """`rows` locates "low", "mocap_pos" and "mocap_quat" in the state table, and any "final" copies of them and q."""

    def kinematics() -> Scalar:
        state = {name: _recall(name, rows) for name in ("low", "mocap_pos", "mocap_quat")}
        state |= {name: _recall(name, rows) for name, _ in varied.values()}
        state["q"] = load("q", skeleton.model.nq)
        if "final q" in rows:
            ending = Place("settings.ending", U32).load() > 0
            state = {
                name: where(ending, _recall(f"final {name}", rows), x) if len(x) else x for name, x in state.items()
            }
        own = {field: (mask, state.pop(name)) for field, (name, mask) in varied.items()}
        _store_scene(_World(_with_entries(skeleton, own), **state), scene, camera)
        return magnitude_bits(np.concatenate(list(state.values()))) <= to_bits(DIVERGED_STATE)

    trace = Trace()
    with trace.recording():
        trace.stage(kinematics)
    return "\n".join([*map(shader, ("env/numeric", "render/scene", "render/place")), print_trace(trace).text])


def _recall(name: str, rows: Mapping[str, Sequence[int]]) -> Vector:
    return vector(from_bits(STATE.load(row)) for row in rows.get(name, ()))


def _with_entries(skeleton: Skeleton, own: Mapping[str, tuple[NDArray[np.bool_], Vector]]) -> Skeleton:
    """A copy whose model has a world's own values in place of the file's."""
    skeleton = copy.copy(skeleton)
    skeleton.model = m = copy.copy(skeleton.model)
    for field, (mask, values) in own.items():
        vars(m)[field] = entries = getattr(m, field).astype(object)
        entries[mask] = values
    moved = (own[field][0].any(axis=1) for field in own.keys() & {"body_pos", "body_quat"})
    skeleton.shift_bodies(sum(moved, np.zeros(m.nbody)))
    return skeleton


def _store_scene(world: "_World", scene: Scene, camera: Camera) -> None:
    eye = world.pose(camera.mount)
    entries = list(eye.axes.T)
    for mount in scene.light_mounts:
        light = eye if mount is None else world.pose(mount)
        entries += [light.anchor - eye.anchor + (light.offset - eye.offset), -light.axes[:, 2]]
    placed = dict(enumerate(entries))
    for k, link in enumerate(scene.links):
        position, rotation = world.link(link)
        first = len(entries) + 2 * (len(scene.shapes) + k)
        placed |= {first: position - eye.anchor - eye.offset, first + 1: np.roll(quaternion_of(rotation), -1)}
    for k, shape in enumerate(scene.own_shapes):
        position, *others = world.own_shape(shape)
        first = len(entries) + 2 * (len(scene.shapes) + len(scene.links) + 2 * k)
        placed |= dict(enumerate([position - eye.anchor - eye.offset, *others], first))
    for index, values in placed.items():
        for component, value in zip("xyzw", values, strict=False):
            Place(f"scenes[scene + {{}}].{component}").store(value, index)


class _World:
    def __init__(self, skeleton: Skeleton, q: Vector, low: Vector, mocap_pos: Vector, mocap_quat: Vector) -> None:
        skeleton.mocap_pos.set(mocap_pos)
        skeleton.mocap_quat.set(mocap_quat)
        base, offset = skeleton.split(q, low)
        still = zeros(skeleton.model.nv)
        state = State(offset, still)
        self._skeleton, self._kinematics = skeleton, Kinematics(skeleton, base, offset)
        self._data = Data(skeleton, base, state, lambda: state, still)

    def link(self, link: int) -> tuple[Vector, Vector]:
        pose = self._kinematics.poses[link]
        return self._kinematics.in_world(self._skeleton.tree_of(link), pose.position), pose.rotation

    def own_shape(self, shape: OwnShape) -> list[Vector]:
        """Its position, its rotation, its size with its radius, and its colour."""
        m, fields, entry = self._skeleton.model, shape.fields, shape.entry
        own = {name: getattr(m, f"{shape.family}_{name}")[shape.number] for name in shape.varied}
        frame = self._skeleton.attached(fields["bodyid"], own.get("pos", fields["pos"]), fields["quat"])
        position, rotation = self.link(self._skeleton.body_link[fields["bodyid"]])
        extent = [*entry["size"].tolist(), float(entry["radius"])]
        if "size" in own:
            extent = [*drawn_size(fields["type"], own["size"]), 1.001 * bounding_radius(m, shape.number)]
        colour = [*own.get("rgba", entry["colour"])[:3].tolist(), float(entry["colour"][3])]
        turn = np.roll(quaternion_of(rotation @ frame.rotation), -1)
        return [position + rotation @ frame.position, turn, vector(extent), vector(colour)]

    def pose(self, mount: Mount) -> _Pose:
        body, offset, axes = int(mount.body), vector(mount.position), mount.axes.astype(object)
        m, (family, k) = self._skeleton.model, mount.source
        if family and getattr(m, f"{family}_pos").dtype == object and mount.mode not in (TRACK, TRACK_CENTRE):
            offset = getattr(m, f"{family}_pos")[k]
        if family == "cam" and m.cam_quat.dtype == object and mount.mode == FIXED:
            axes = rotation_of(unit_quaternion(m.cam_quat[k]))
        if family == "light" and m.light_dir.dtype == object and mount.mode == FIXED:
            axes = np.outer(-_unit(m.light_dir[k]), vector([0.0, 0.0, 1.0]))
        if mount.mode == TRACK_CENTRE and not mount.free:
            offset = offset - self._shift_at_rest(body)
        if mount.mode in (TRACK, TRACK_CENTRE):
            return _Pose(self._point(body, mount.mode == TRACK_CENTRE), offset, axes)
        rotation = self.link(self._skeleton.body_link[body])[1] @ self._skeleton.attached(body, zeros(3)).rotation
        pose = _Pose(self._data.xpos(body), rotation @ offset, rotation @ axes)
        if mount.mode not in (TARGET, TARGET_CENTRE) or mount.target < 0:
            return pose
        back = _unit(pose.anchor - self._point(int(mount.target), mount.mode == TARGET_CENTRE) + pose.offset)
        right = _unit(cross(vector([0.0, 0.0, 1.0]), back))
        return pose._replace(axes=np.column_stack([right, cross(back, right), back]))

    def _shift_at_rest(self, root: int) -> Vector:
        """How far a world's own masses move a subtree's centre at `qpos0`. `mj_setConst` keeps the camera in place."""
        m, bodies = self._skeleton.model, self._data.objects.subtree(root)
        if object not in (m.body_mass.dtype, m.body_ipos.dtype) or not m.compiled.body_subtreemass[root]:
            return zeros(3)
        rest = mujoco.MjData(m.compiled)
        mujoco.mj_kinematics(m.compiled, rest)
        mujoco.mj_comPos(m.compiled, rest)
        arms = {b: rest.xpos[b] - rest.subtree_com[root] + rest.xmat[b].reshape(3, 3) @ m.body_ipos[b] for b in bodies}
        moment = sum((vector(arm) * m.body_mass[b] for b, arm in arms.items()), zeros(3))
        return vector(moment / maximum(sum(m.body_mass[b] for b in bodies), _NO_MASS))

    def _point(self, body: int, centre_of_mass: bool) -> Vector:
        return self._data.subtree_com(body) if centre_of_mass else self._data.xpos(body)


def _unit(v: Vector) -> Vector:
    """As in MuJoCo, a vector of length 0 becomes the x axis."""
    length = norm(v)
    return vector(where(length < _NO_LENGTH, vector([1.0, 0.0, 0.0]), v / maximum(length, _NO_LENGTH)))
