"""The narrow phases for boxes, ellipsoids, meshes and pairs of cylinders, fed MuJoCo's poses, against its contacts."""

import functools
import itertools

import mujoco
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from phyz_env._physics.collision.mesh import colliding_hulls
from phyz_env._physics.collision.narrowphase import NARROW_PHASES, NarrowPhases, narrow_phase
from phyz_env._physics.model import BOX, CYLINDER, HFIELD
from phyz_env._verify.posed import DISTANCE, NORMAL, POSITION, USED, PosedPairs, counts, differences, pair_kernel
from phyz_env.compute import default_device

POSES = 600


def mesh(name, points):
    return f'<mesh name="{name}" vertex="{" ".join(map(str, np.ravel(points)))}"/>'


def meshes():
    """A pebble of 150 vertices, and tapered prisms with two faces of 9 and of 110 unequal sides."""
    rng = np.random.default_rng(1)
    pebble = rng.normal(size=(150, 3))
    pebble *= [0.05, 0.07, 0.04] / np.linalg.norm(pebble, axis=1, keepdims=True)

    def prism(sides):
        angles = (np.arange(sides) + rng.uniform(-0.3, 0.3, sides)) * 2 * np.pi / sides
        return [(r * np.cos(x), 0.8 * r * np.sin(x), z) for r, z in ((0.07, -0.03), (0.06, 0.03)) for x in angles]

    return mesh("pebble", pebble) + mesh("prism", prism(9)) + mesh("disc", prism(110))


GEOMS = {
    "plane": 'type="plane" size="1 1 1"',
    "sphere": 'size="0.03"',
    "capsule": 'type="capsule" size="0.02 0.07"',
    "ellipsoid": 'type="ellipsoid" size="0.03 0.05 0.08"',
    "torso": 'type="ellipsoid" size="0.2 0.09 0.11"',
    "tooth": 'type="ellipsoid" size="0.004 0.006 0.007"',
    "chip": 'type="box" size="0.004 0.006 0.007"',
    "pole": 'type="capsule" size="0.01 0.3"',
    "cylinder": 'type="cylinder" size="0.05 0.04"',
    "post": 'type="cylinder" size="0.03 0.09"',
    "box": 'type="box" size="0.04 0.06 0.05"',
    "slab": 'type="box" size="0.3 0.2 0.02"',
    "pebble": 'type="mesh" mesh="pebble"',
    "prism": 'type="mesh" mesh="prism"',
    "disc": 'type="mesh" mesh="disc"',
}


@functools.cache
def kernel(hulls):
    types = [(a, b) for a, b in NARROW_PHASES if a != HFIELD and (hulls or b < BOX)]
    return pair_kernel(default_device(), NarrowPhases(types, colliding_hulls(Scene("disc", "disc").model)))


class Scene:
    """Two geoms, the first on a mocap body, in MuJoCo with its convex search run to convergence."""

    def __init__(self, a, b, margin=0.0):
        self.model = mujoco.MjModel.from_xml_string(
            f'<mujoco><option ccd_tolerance="1e-12" ccd_iterations="500"/><asset>{meshes()}</asset><worldbody>'
            f'<body mocap="true" pos=".3 -.2 .1"><geom {GEOMS[a]} margin="{margin}"/></body>'
            f"<body><freejoint/><geom {GEOMS[b]}/></body></worldbody></mujoco>"
        )
        self.data = mujoco.MjData(self.model)
        self._pairs = PosedPairs(self.model)

    def place(self, frame, offset, turn):
        """Puts the second geom at a pose in the frame of the first."""
        d = self.data
        d.mocap_quat[0], d.qpos[3:] = frame.as_quat(scalar_first=True), (frame * turn).as_quat(scalar_first=True)
        d.qpos[:3] = d.mocap_pos[0] + frame.apply(offset)
        mujoco.mj_kinematics(self.model, d)

    def approach(self, distance):
        """Moves the second geom, which is clear of the first, along the shortest line between them."""
        ends = np.zeros((2, 3))
        gap = mujoco.mj_geomDistance(self.model, self.data, 0, 1, 10.0, ends.ravel())
        self.data.qpos[:3] -= (ends[1] - ends[0]) * (1 - distance / gap)
        mujoco.mj_kinematics(self.model, self.data)

    def record(self):
        mujoco.mj_collision(self.model, self.data)
        self._pairs.record(self.data, [(0, 1)])

    def contacts(self):
        """Ours and MuJoCo's, in every pose recorded."""
        ours = self._pairs.ours(default_device(), kernel(self.model.geom_type[1] >= BOX))
        assert np.isfinite(ours).all()
        assert counts(ours).max() <= narrow_phase(self.model, 0, 1)[1]
        np.testing.assert_allclose(np.linalg.norm(ours[..., NORMAL], axis=2), ours[..., USED], atol=1e-5)
        return ours, self._pairs.theirs()


def areas(contacts):
    a, b, c, d = contacts[:, :4, POSITION].swapaxes(0, 1)
    return np.linalg.norm([np.cross(a - b, c - d), np.cross(a - c, b - d), np.cross(a - d, b - c)], axis=2).max(0)


def errors(ours, theirs, has_caps):
    """For each pose, the worst error of the distances, of the normals and of the positions."""
    worst = differences(ours, theirs)
    # Many choices among the corners of a cylinder's cap tie in area, and MuJoCo's rounding decides them.
    # Its search goes on from there, so now and then it ends with another area.
    fours = (counts(theirs) == 4) & has_caps
    ratios = np.divide(areas(ours), areas(theirs), out=np.ones(len(ours)), where=fours)
    assert (abs(ratios - 1) > 1e-5).mean() < 0.05
    worst[fours & (abs(ratios - 1) < 0.2), :4] = 0
    # Where a vertex all but touches an edge, the normal is the direction of their tiny gap.
    worst[:, NORMAL] *= np.minimum(abs(theirs[:, :1, DISTANCE]) / 5e-4, 1)
    worst[counts(ours) != counts(theirs)] = np.inf
    return {"distance": worst[:, DISTANCE], "normal": worst[:, NORMAL].max(1), "position": worst[:, POSITION].max(1)}


def assert_agree(scene, *, several=0):
    """Holds 99% of the poses to MuJoCo's contacts. At least `several` of them must have more than one."""
    ours, theirs = scene.contacts()
    touching = counts(ours) + counts(theirs) > 0
    print("poses by contact count:", np.bincount(counts(theirs)))
    assert touching.sum() >= 200
    assert (counts(theirs) > 1).sum() >= several
    measured = errors(ours[touching], theirs[touching], CYLINDER in scene.model.geom_type)
    for name, bound in [("distance", 3e-7), ("normal", 1e-4), ("position", 2e-5)]:
        assert np.quantile(measured[name], 0.99, method="higher") <= bound, name


def in_the_same_order(ours, theirs):
    """The share of the poses with several contacts."""
    return (abs(ours - theirs)[counts(theirs) > 1][..., POSITION].max(axis=(1, 2)) < 1e-4).mean()


def anyhow(rng):
    return Rotation.from_quat(rng.normal(size=4))


def in_any_pose(a, b, margin, deepest):
    rng, scene = np.random.default_rng(0), Scene(a, b, margin)
    for _ in range(POSES):
        direction = anyhow(rng).apply([0, 0, 0.5])
        scene.place(anyhow(rng), [0, 0, 0.5] if a == "plane" else direction, anyhow(rng))
        scene.approach(rng.uniform(-deepest, margin + 0.001))
        scene.record()
    return scene


def almost_level(a, b, margin):
    """The second geom on top of the first, tilted by up to 0.1 radians from one of its axes."""
    rng, scene, quarter_turns = np.random.default_rng(0), Scene(a, b, margin), Rotation.create_group("O")
    top = Rotation.from_euler("x", np.pi / 2 * (a == "capsule"))  # A capsule lies on its side.
    for _ in range(POSES):
        lean = Rotation.from_euler("ZYZ", [rng.uniform(0, 7), 10 ** rng.uniform(-3, -1), rng.uniform(0, 7)])
        offset, turn = [*rng.uniform(-0.05, 0.05, 2), 0.2], lean * quarter_turns[rng.integers(24)]
        scene.place(anyhow(rng), top.apply(offset), top * turn)
        scene.approach(rng.uniform(-0.003, margin))
        scene.record()
    return scene


ROUND = ("plane", "sphere", "capsule")
SOLID = ("ellipsoid", "cylinder", "box", "pebble", "prism")
PAIRS = [
    *((a, b) for a in ROUND for b in SOLID if b != "cylinder"),
    *itertools.combinations_with_replacement(SOLID, 2),
    ("cylinder", "post"),
    ("capsule", "slab"),
    ("slab", "box"),
    ("slab", "pebble"),
    ("slab", "disc"),
    ("disc", "disc"),
]
FLAT_PAIRS = [pair for pair in PAIRS if not {"sphere", "ellipsoid", "pebble"} & set(pair)]


@pytest.mark.parametrize(("margin", "deepest"), [(0.0, 0.004), (0.004, 0.012)])
@pytest.mark.parametrize(("a", "b"), PAIRS)
def test_any_pose(a, b, margin, deepest):
    assert_agree(in_any_pose(a, b, margin, deepest))


@pytest.mark.parametrize(("a", "b"), [("torso", "tooth"), ("torso", "chip"), ("pole", "tooth")])
def test_a_small_shape_on_a_large_one(a, b):
    assert_agree(in_any_pose(a, b, 0.0, 0.002))


def test_a_rim_that_meets_a_face_exactly_at_its_edge():
    """As where a leg's joint lies in the plane of the trunk's end."""
    rng, scene = np.random.default_rng(0), Scene("cylinder", "slab")
    for _ in range(POSES):
        lean, frame = Rotation.from_euler("x", rng.uniform(0.3, 1.2)), anyhow(rng)
        reach = abs(lean.inv().apply([[0, 0.05, 0], [0, 0, 0.04]])[:, 2]).sum()
        scene.place(frame, lean.apply([0.3, 0, rng.uniform(0.001, 0.008) - reach - 0.02]), lean)
        scene.record()
    assert_agree(scene)


@pytest.mark.parametrize("margin", [0.0, 0.002])
@pytest.mark.parametrize(("a", "b"), FLAT_PAIRS)
def test_flat_parts_touch_at_several_points(a, b, margin):
    assert_agree(almost_level(a, b, margin), several=30)


@pytest.mark.parametrize(("a", "b"), [("box", "prism"), ("slab", "disc")])
def test_aligned_faces_have_mujocos_depth_however_they_round(a, b):
    """Their differences have many points on one line, from which the search builds slivers."""
    rng, scene = np.random.default_rng(0), Scene(a, b)
    for _, x, turn in itertools.product(range(30), [0, 0.04], Rotation.create_group("O")[:12]):
        scene.place(Rotation.from_rotvec(rng.normal(size=3) * 10 ** rng.uniform(-8, 0)), [x, 0, 0], turn)
        scene.record()
    ours, theirs = (contacts[..., DISTANCE].min(1) for contacts in scene.contacts())
    assert (abs(ours - theirs) > 3e-7).mean() < 0.002


@pytest.mark.parametrize(("a", "b"), [pair for pair in PAIRS if "pebble" not in pair])
def test_aligned_and_coincident_shapes_have_mujocos_depth(a, b):
    """Centres on each other's centres, axes and faces, where many normals and points are equally right."""
    scene = Scene(a, b)
    offsets = itertools.product([0, 0.04], [0], [0, 0.05, 0.078])
    for offset, turn in itertools.product(offsets, Rotation.create_group("O")[:12]):
        scene.place(Rotation.identity(), offset, turn)
        scene.record()
    ours, theirs = scene.contacts()
    ours, theirs = (contacts[..., DISTANCE].min(1) for contacts in (ours, theirs))
    if {"cylinder", "ellipsoid"} & {a, b} and "plane" not in (a, b):
        # Near a curved shape's axis a whole circle of directions almost ties, and the search runs out of vertices.
        np.testing.assert_allclose(ours, theirs, rtol=0.02, atol=3e-7)
        assert np.median(abs(ours - theirs)) < 3e-7
    else:
        np.testing.assert_allclose(ours, theirs, rtol=0, atol=3e-7)


@pytest.mark.parametrize(
    ("a", "b", "height", "count"),
    [
        ("box", "box", 0.099, 4),
        ("slab", "box", 0.069, 4),
        ("cylinder", "cylinder", 0.079, 4),
        ("capsule", "slab", 0, 2),
    ],
)
def test_an_exactly_level_stack_rests_on_its_corners(a, b, height, count):
    rng, scene = np.random.default_rng(0), Scene(a, b)
    offset, turn = (
        ([0.039, 0, 0], Rotation.from_euler("y", np.pi / 2))
        if a == "capsule"
        else ([0, 0, height], Rotation.identity())
    )
    for frame in [Rotation.identity(), *(anyhow(rng) for _ in range(100))]:
        scene.place(frame, offset, turn)
        scene.record()
    ours, theirs = scene.contacts()
    assert (counts(ours) == count).all()
    np.testing.assert_allclose(ours[:, :count, DISTANCE], -0.001, atol=3e-7)
    np.testing.assert_allclose(
        ours[:, :count, POSITION].mean(1),
        [theirs[k, :n, POSITION].mean(0) for k, n in enumerate(counts(theirs))],
        atol=0.02,
    )


@pytest.mark.parametrize(("a", "b"), [("plane", "box"), ("plane", "prism"), ("capsule", "box"), ("box", "box")])
def test_contacts_come_in_mujocos_order(a, b):
    assert in_the_same_order(*almost_level(a, b, 0.0).contacts()) >= 0.99
