"""The narrow-phase shaders on the adapter, fed MuJoCo's geom poses, against MuJoCo's contacts."""

from dataclasses import dataclass

import mujoco
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from phyz_env._assets import shader
from phyz_env.compute import default_device

MARGIN = 0.004
SLOTS = 4

# A contact is position, distance, normal, tangent and a 1 that marks the slot as used.
POSITION, DISTANCE, NORMAL, TANGENT, USED = slice(0, 3), 3, slice(4, 7), slice(7, 10), 10

HARNESS = """
@group(0) @binding(0) var<storage, read> shapes: array<f32>;
@group(0) @binding(1) var<storage, read_write> contacts: array<f32>;
@group(0) @binding(2) var<storage, read_write> calls: array<u32>;

fn vector(at: u32) -> vec3f { return vec3f(shapes[at], shapes[at + 1u], shapes[at + 2u]); }

fn shape(at: u32) -> Shape {
    return Shape(vector(at), vector(at + 3u), vector(at + 6u), shapes[at + 9u], shapes[at + 10u]);
}

@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3u) {
    if id.x >= arrayLength(&calls) { return; }
    let row = 23u * id.x;
    var at = 44u * id.x;
    for (var index = 0u; index < 5u; index++) {
        let touch = PAIR(shape(row), shape(row + 11u), shapes[row + 22u], index);
        calls[id.x] = index + 1u;
        if touch.found {
            for (var i = 0u; i < 3u; i++) {
                contacts[at + i] = touch.position[i];
                contacts[at + 4u + i] = touch.normal[i];
                contacts[at + 7u + i] = touch.tangent[i];
            }
            contacts[at + 3u] = touch.distance;
            contacts[at + 10u] = 1.0;
            at += 11u;
        }
        if !touch.more { break; }
    }
}
"""


@dataclass(frozen=True)
class Geom:
    kind: str
    radius: float = 0.0
    half_length: float = 0.0

    def xml(self, margin):
        size = "1 1 1" if self.kind == "plane" else f"{self.radius} {self.half_length}"
        return f'<geom type="{self.kind}" size="{size}" margin="{margin / 2}"/>'


PLANE = Geom("plane")
BALL = Geom("sphere", 0.05)
MARBLE = Geom("sphere", 0.02)
ROD = Geom("capsule", 0.02, 0.1)
PILL = Geom("capsule", 0.04, 0.03)
LIMB = Geom("capsule", 0.05, 0.25)
PUCK = Geom("cylinder", 0.05, 0.05)
DISC = Geom("cylinder", 0.2, 0.02)
POST = Geom("cylinder", 0.03, 0.2)


@dataclass
class Scene:
    """Poses of `b` in the frame of `a`, and where that frame lies in the world."""

    a: Geom
    b: Geom
    offsets: np.ndarray
    turns: Rotation
    frames: Rotation
    margin: float = MARGIN

    def in_mujoco(self, tolerance=1e-6):
        """The shapes in MuJoCo's order, as the harness reads them, and MuJoCo's contacts."""
        model = mujoco.MjModel.from_xml_string(
            f'<mujoco><option ccd_tolerance="{tolerance}" ccd_iterations="200"/><worldbody>'
            f'<body mocap="true" pos=".3 -.2 .1">{self.a.xml(self.margin)}</body>'
            f"<body><freejoint/>{self.b.xml(self.margin)}</body></worldbody></mujoco>"
        )
        data = mujoco.MjData(model)
        count = len(self.offsets)
        frames = np.broadcast_to(self.frames.as_quat(scalar_first=True), (count, 4))
        turns = np.broadcast_to((self.frames * self.turns).as_quat(scalar_first=True), (count, 4))
        centres = data.mocap_pos[0] + self.frames.apply(self.offsets)
        order = np.argsort(model.geom_type, kind="stable")
        shapes, contacts = np.zeros((count, 2, 11)), np.zeros((count, SLOTS, 11))
        shapes[:, :, 9:] = np.array([(g.radius, g.half_length) for g in (self.a, self.b)])[order]
        for i in range(count):
            data.mocap_quat[0], data.qpos[:3], data.qpos[3:] = frames[i], centres[i], turns[i]
            mujoco.mj_kinematics(model, data)
            mujoco.mj_collision(model, data)
            shapes[i, :, :3] = data.geom_xpos[order]
            shapes[i, :, 3:9] = data.geom_xmat[order][:, [2, 5, 8, 0, 3, 6]]
            found, contact = contacts[i, : data.ncon], data.contact
            found[:, POSITION], found[:, DISTANCE] = contact.pos, contact.dist
            found[:, 4:10], found[:, USED] = contact.frame[:, :6], 1
        return shapes, contacts

    def on_adapter(self, shapes):
        """The shader's contacts, having checked what must hold for any input."""
        kinds = {self.a.kind, self.b.kind}
        first = "plane" if "plane" in kinds else "capsule"
        second = "cylinder" if "cylinder" in kinds else "capsule"
        source = shader("physics/collision/narrow") + shader("physics/collision/cylinder")
        device, count = default_device(), len(shapes)
        rows = device.tensor(np.column_stack([shapes.reshape(count, 22), np.full(count, self.margin)]))
        out, calls = device.zeros((count, SLOTS, 11)), device.zeros(count, "uint32")
        device.kernel(source + HARNESS.replace("PAIR", f"{first}_{second}"))(rows, out, calls, n=count)

        contacts = out.numpy().astype(float)
        assert np.isfinite(contacts).all()
        np.testing.assert_array_equal(calls.numpy(), np.maximum(counts(contacts), 1), "a call was wasted")
        used = contacts[contacts[..., USED] == 1]
        np.testing.assert_allclose(np.linalg.norm(used[:, NORMAL], axis=1), 1, atol=1e-5)
        np.testing.assert_allclose(np.linalg.norm(used[:, TANGENT], axis=1), 1, atol=1e-5)
        np.testing.assert_allclose((used[:, NORMAL] * used[:, TANGENT]).sum(1), 0, atol=1e-5)
        return contacts


def counts(contacts):
    return contacts[..., USED].sum(1).astype(int)


def errors(ours, theirs):
    """For each pose with contacts, the worst error of each quantity; inf where the counts differ."""
    touching = (counts(ours) > 0) | (counts(theirs) > 0)
    ours, theirs = ours[touching], theirs[touching]
    difference = np.abs(ours[:, :, None] - theirs[:, None])
    cost = difference[..., POSITION].max(-1) + difference[..., USED]
    # Pair each contact with the nearest of the other side, in both directions.
    forward = np.take_along_axis(difference, cost.argmin(2)[:, :, None, None], 2)[:, :, 0]
    backward = np.take_along_axis(difference, cost.argmin(1)[:, None, :, None], 1)[:, 0]
    worst = np.maximum(forward, backward).max(1)
    worst[counts(ours) != counts(theirs)] = np.inf
    parts = {"position": POSITION, "distance": [DISTANCE], "normal": NORMAL, "tangent": TANGENT}
    return {name: worst[:, part].max(1) for name, part in parts.items()}


def tilts(rng, angles):
    """Rotations that lean z by `angles` in a random direction, with a random spin about it."""
    spin, heading = rng.uniform(0, 2 * np.pi, (2, len(angles)))
    return Rotation.from_euler("ZYZ", np.column_stack([heading, angles, spin]))


def anyhow(rng, count):
    return Rotation.from_quat(rng.normal(size=(count, 4)))


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def compare(scene, *, tolerance=1e-6, expect, length=2e-6, angle=2e-5):
    """Hold the shader to MuJoCo, on a scene in which each count in `expect` occurs at least 200 times.

    The bounds are for the 99th percentile, and 50 times looser for the worst pose. A pose may differ in its
    count only if a contact lies within rounding of the margin.
    """
    shapes, theirs = scene.in_mujoco(tolerance)
    ours = scene.on_adapter(shapes)
    seen = np.bincount(counts(theirs), minlength=SLOTS + 1)
    assert (seen[expect] >= 200).all(), seen

    both = np.concatenate([ours, theirs], axis=1)
    marginal = ((np.abs(both[..., DISTANCE] - scene.margin) < 1e-7) & (both[..., USED] == 1)).any(1)
    assert marginal.mean() < 0.05
    measured = errors(ours[~marginal], theirs[~marginal])
    print("poses by contact count:", seen)
    for name, bound in [("position", length), ("distance", 2e-7), ("normal", angle), ("tangent", angle)]:
        usual, worst = np.quantile(measured[name], [0.99, 1], method="higher")
        print(f"{name}: 99th percentile {usual:.0e}, worst {worst:.0e}")
        assert usual <= bound, name
        assert worst <= 50 * bound, name


POSES = 3000


def box(rng, extents, centre=(0, 0, 0), count=POSES):
    return rng.uniform(-1, 1, (count, 3)) * extents + centre


def name_of(value):
    return f"{value.kind}{value.radius}" if isinstance(value, Geom) else None


@pytest.mark.parametrize("margin", [0, MARGIN])
@pytest.mark.parametrize(
    ("a", "b", "expect"),
    [
        (PLANE, BALL, [0, 1]),
        (PLANE, ROD, [0, 1, 2]),
        (PLANE, PUCK, [0, 1, 2, 4]),
        (PLANE, DISC, [2, 4]),
        (BALL, MARBLE, [0, 1]),
        (BALL, ROD, [0, 1]),
        (LIMB, ROD, [0, 1]),
        (PILL, ROD, [0, 1]),
        (PUCK, MARBLE, [0, 1]),
        (DISC, BALL, [0, 1]),
    ],
    ids=name_of,
)
def test_any_pose(rng, a, b, expect, margin):
    compare(Scene(a, b, box(rng, 0.1), anyhow(rng, POSES), anyhow(rng, POSES), margin), expect=expect)


@pytest.mark.parametrize(("cylinder", "capsule"), [(PUCK, ROD), (DISC, ROD), (POST, PILL)], ids=name_of)
def test_capsule_at_any_depth_in_a_cylinder(rng, cylinder, capsule):
    # Once the axis is inside, MuJoCo's default tolerance leaves its own normals up to 1e-2 from converged.
    scene = Scene(cylinder, capsule, box(rng, 0.1), anyhow(rng, POSES), anyhow(rng, POSES))
    compare(scene, tolerance=1e-12, expect=[0, 1])


def test_capsule_against_a_cylinder_at_default_tolerance(rng):
    scene = Scene(PUCK, ROD, box(rng, 0.12, count=12000), anyhow(rng, 12000), Rotation.identity())
    contacts = scene.in_mujoco()[1]
    axis_outside = (counts(contacts) > 0) & (contacts[..., DISTANCE].min(1) > -0.75 * ROD.radius)
    scene = Scene(PUCK, ROD, scene.offsets[axis_outside], scene.turns[axis_outside], scene.frames)
    compare(scene, expect=[1], angle=1e-4)


@pytest.mark.parametrize("depth", [0, ROD.radius])
@pytest.mark.parametrize("cylinder", [PUCK, DISC], ids=name_of)
def test_capsule_lying_on_a_cap(rng, cylinder, depth):
    offsets = box(rng, [1.5 * cylinder.radius] * 2 + [0.008], (0, 0, cylinder.half_length + ROD.radius - depth))
    offsets[::2] *= -1
    turns = tilts(rng, np.pi / 2 + rng.uniform(-0.12, 0.12, POSES))
    compare(Scene(cylinder, ROD, offsets, turns, anyhow(rng, POSES)), tolerance=1e-12, expect=[1, 2])


def test_level_capsule_against_an_upright_cylinder(rng):
    turns = tilts(rng, np.full(POSES, np.pi / 2))
    scene = Scene(PUCK, ROD, box(rng, [0.1, 0.1, 0.08]), turns, Rotation.identity())
    # Across the sliver between the cap and its 16-gon, the shapes touch along a line and any point will do.
    contacts = scene.in_mujoco(1e-12)[1]
    unique = (counts(contacts) != 1) | (np.abs(contacts[:, 0, NORMAL][:, 2]) < 1 - 1e-8)
    assert unique.mean() > 0.99
    scene = Scene(PUCK, ROD, scene.offsets[unique], turns[unique], scene.frames)
    compare(scene, tolerance=1e-12, expect=[0, 1, 2])


def test_capsule_almost_parallel_to_a_cylinder(rng):
    offsets = box(rng, [0.07, 0.07, 0.18])
    offsets = offsets[np.hypot(*offsets[:, :2].T) > 0.01]
    turns = tilts(rng, 10 ** rng.uniform(-4, -1, len(offsets)))
    compare(Scene(PUCK, ROD, offsets, turns, anyhow(rng, len(offsets))), tolerance=1e-12, expect=[0, 1])


def assert_no_worse_a_way_out(shapes, ours, theirs):
    """For capsules in cylinders where a circle of directions ties, so that MuJoCo runs out of iterations."""
    capsule, cylinder = shapes[:, 0], shapes[:, 1]

    def separation(contacts):
        normal = contacts[:, 0, NORMAL] / np.linalg.norm(contacts[:, 0, NORMAL], axis=1, keepdims=True)
        along = np.abs(np.vecdot(normal, shapes[:, :, 3:6].swapaxes(0, 1)))
        across = np.linalg.norm(np.cross(normal, cylinder[:, 3:6]), axis=1)
        extents = capsule[:, 9] + capsule[:, 10] * along[0] + cylinder[:, 9] * across + cylinder[:, 10] * along[1]
        return np.vecdot(normal, cylinder[:, :3] - capsule[:, :3]) - extents

    np.testing.assert_allclose(ours[:, 0, DISTANCE], separation(ours), atol=1e-7)
    assert (separation(ours) > separation(theirs) - 1e-7).all()


def test_capsule_almost_coaxial_with_a_cylinder(rng):
    turns = tilts(rng, 10 ** rng.uniform(-4, -1, 500))
    scene = Scene(PUCK, ROD, box(rng, [0.01, 0.01, 0.1], count=500), turns, Rotation.identity())
    shapes, theirs = scene.in_mujoco(1e-12)
    assert_no_worse_a_way_out(shapes, scene.on_adapter(shapes), theirs)


def test_capsule_parallel_to_a_cylinder_touches_in_the_middle_of_the_shared_stretch(rng):
    scene = Scene(PUCK, ROD, box(rng, [0.005, 0.02, 0.13], (0.06, 0, 0)), *[Rotation.identity()] * 2)
    shapes, theirs = scene.in_mujoco(1e-12)
    height = scene.offsets[:, 2]
    shared = np.clip([height - ROD.half_length, height + ROD.half_length], -PUCK.half_length, PUCK.half_length)
    theirs[:, 0, 2] = shapes[:, 1, 2] + shared.mean(0)
    np.testing.assert_allclose(scene.on_adapter(shapes), theirs, atol=1e-5)


@pytest.mark.parametrize(("a", "b"), [(LIMB, ROD), (ROD, LIMB)], ids=name_of)
def test_parallel_capsules(rng, a, b):
    turns = tilts(rng, rng.choice([0, 1e-6, 3e-5, 9.8e-5], POSES) + rng.choice([0, np.pi], POSES))
    compare(Scene(a, b, box(rng, [0.07, 0.07, 0.42]), turns, anyhow(rng, POSES)), expect=[0, 2])


def test_parallel_capsules_with_one_end_beyond_the_margin(rng):
    offsets = box(rng, [1e-5, 0, 0.3], (LIMB.radius + ROD.radius + MARGIN, 0, 0))
    turns = tilts(rng, np.full(POSES, 9e-5))
    compare(Scene(LIMB, ROD, offsets, turns, anyhow(rng, POSES)), expect=[0, 1, 2])


def test_capsules_just_short_of_parallel(rng):
    turns = tilts(rng, 10 ** rng.uniform(np.log10(1.02e-4), -1, POSES))
    scene = Scene(LIMB, ROD, box(rng, [0.07, 0.07, 0.42]), turns, anyhow(rng, POSES))
    compare(scene, expect=[0, 1], length=2e-5)


def test_coplanar_capsules(rng):
    turns, frames = (Rotation.from_euler("y", rng.uniform(-np.pi, np.pi, (POSES, 1))) for _ in range(2))
    scene = Scene(LIMB, ROD, box(rng, [0.15, 0, 0.35]), turns, frames)
    crossing = np.abs(scene.in_mujoco()[1][:, 0, NORMAL][:, 1]) > 0.5
    assert crossing.sum() >= 200
    compare(scene, expect=[0, 1])


@pytest.mark.parametrize(("geom", "expect"), [(ROD, [1, 2]), (PUCK, [0, 3, 4])], ids=name_of)
def test_upright_on_a_plane(rng, geom, expect):
    compare(Scene(PLANE, geom, box(rng, 0.1), Rotation.identity(), anyhow(rng, POSES)), expect=expect)


@pytest.mark.parametrize(("geom", "expect"), [(ROD, [0, 1]), (PUCK, [0, 3])], ids=name_of)
def test_almost_upright_on_the_floor(rng, geom, expect):
    turns = tilts(rng, 10 ** rng.uniform(-5, -1, POSES) + rng.choice([0, np.pi], POSES))
    offsets = box(rng, [1, 1, 0.03], (0, 0, geom.half_length + 0.01))
    compare(Scene(PLANE, geom, offsets, turns, Rotation.identity()), expect=expect)


def test_upright_capsule_on_every_wall(rng):
    frames = Rotation.concatenate([Rotation.create_group("O")] * 10)
    compare(Scene(PLANE, ROD, box(rng, 0.05, count=240), Rotation.identity(), frames), expect=[1])


@pytest.mark.parametrize(("a", "b"), [(PLANE, ROD), (PLANE, PUCK), (ROD, LIMB), (DISC, ROD)], ids=name_of)
def test_contacts_come_in_mujocos_order(rng, a, b):
    if a is PLANE:
        offsets, turns = box(rng, 0.1), anyhow(rng, POSES)
    elif a is ROD:
        offsets, turns = box(rng, 0.05), Rotation.from_euler("x", np.pi * rng.integers(2, size=(POSES, 1)))
    else:
        offsets, turns = box(rng, 0.05) * [1, 1, 0] + [0, 0, 0.037], tilts(rng, rng.normal(np.pi / 2, 0.02, POSES))
    scene = Scene(a, b, offsets, turns, anyhow(rng, POSES))
    shapes, theirs = scene.in_mujoco(1e-12)
    misses = abs(scene.on_adapter(shapes) - theirs)[counts(theirs) > 1][..., POSITION].max(axis=(1, 2))
    assert len(misses) >= 200
    assert np.percentile(misses, 99) < 1e-4


@pytest.mark.parametrize(("a", "b"), [(PLANE, BALL), (BALL, MARBLE), (BALL, ROD), (PUCK, BALL)], ids=name_of)
def test_a_sphere_needs_no_axes(rng, a, b):
    scene = Scene(a, b, box(rng, 0.1), anyhow(rng, POSES), anyhow(rng, POSES))
    shapes, _ = scene.in_mujoco()
    with_axes = scene.on_adapter(shapes)
    shapes[(shapes[..., 9] > 0) & (shapes[..., 10] == 0), 3:9] = 0
    np.testing.assert_allclose(scene.on_adapter(shapes), with_axes, atol=1e-6)


@pytest.mark.parametrize("b", [BALL, ROD, PILL], ids=name_of)
@pytest.mark.parametrize("a", [PLANE, MARBLE, ROD, PUCK, POST], ids=name_of)
def test_aligned_and_coincident_shapes_have_mujocos_depth(a, b):
    """Centres on each other's centres, axes, faces and rims, where many normals are equally right."""
    steps = [-0.05, 0, 0.03, 0.05]
    offsets = np.array([(x, 0, z) for x in steps for z in steps])
    turns = Rotation.concatenate([Rotation.create_group("O"), Rotation.from_euler("y", [[np.pi / 4]])])
    which_offset, which_turn = np.divmod(np.arange(len(offsets) * len(turns)), len(turns))
    scene = Scene(a, b, offsets[which_offset], turns[which_turn], Rotation.identity())
    shapes, theirs = scene.in_mujoco(1e-12)
    ours = scene.on_adapter(shapes)
    np.testing.assert_array_equal(counts(ours) > 0, counts(theirs) > 0)
    differs = np.abs(ours[..., DISTANCE].min(1) - theirs[..., DISTANCE].min(1)) > 1e-6
    if (a.kind, b.kind) == ("cylinder", "capsule"):
        assert_no_worse_a_way_out(shapes[differs], ours[differs], theirs[differs])
    else:
        assert not differs.any()
