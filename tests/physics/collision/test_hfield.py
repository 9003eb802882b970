"""Height fields: their contacts pair by pair, rays, and a whole model."""

import contextlib
import functools

import mujoco
import numpy as np
import pytest
from physics.collision.test_solids import GEOMS, anyhow, meshes
from physics.internals import sensors_env
from physics.parity import MODELS, PER_KIND, assert_within_bounds, sample
from scipy.spatial.transform import Rotation

from phyz_env._physics.collision import driver
from phyz_env._physics.collision.bounds import bounding_radius
from phyz_env._physics.collision.broadphase import CANDIDATES
from phyz_env._physics.collision.hfield import HeightField, terrain_among
from phyz_env._physics.collision.narrowphase import NARROW_PHASES, NarrowPhases
from phyz_env._physics.collision.ray import MISSED, hfield_distance
from phyz_env._physics.forward import ThreadEngine
from phyz_env._physics.model import HFIELD, Model
from phyz_env._trace.ops import vector, zeros
from phyz_env._verify.compare import verify
from phyz_env._verify.posed import DISTANCE, NORMAL, POSITION, PosedPairs, counts, differences, pair_kernel
from phyz_env.compute import GpuError, default_device

PATH = MODELS / "shapes" / "terrain.xml"
POSES = 200
SHAPES = ("sphere", "capsule", "ellipsoid", "cylinder", "box", "pebble", "prism")
GROUNDS = {
    "flat": lambda rng, shape: np.full(shape, 0.5),
    "gentle": lambda rng, shape: rng.random(shape) * 0.04,
    "rough": lambda rng, shape: rng.random(shape) * 0.4,
    "stairs": lambda rng, shape: np.indices(shape)[1] // 3 * 0.3,
}


@functools.cache
def kernel():
    return pair_kernel(default_device(), NarrowPhases([pair for pair in NARROW_PHASES if pair[0] == HFIELD], {}))


def on_ground(shape, ground, margin=0.0, samples=(9, 12)):
    m = mujoco.MjModel.from_xml_string(
        f'<mujoco><option ccd_tolerance="1e-12" ccd_iterations="500"/><asset>{meshes()}'
        f'<hfield name="ground" nrow="{samples[0]}" ncol="{samples[1]}" size=".5 .45 .1 .1"/></asset><worldbody>'
        f'<geom type="hfield" hfield="ground" margin="{margin}" pos="1 2 3" euler="10 20 30"/>'
        f"<body><freejoint/><geom {GEOMS[shape]}/></body></worldbody></mujoco>"
    )
    m.hfield_data = GROUNDS[ground](np.random.default_rng(0), samples).ravel()
    return m


def pressed(m, deepest, *, level=False, from_above=True):
    """Ours and MuJoCo's contacts, with the shape pushed a little beyond where it first touches."""
    rng, d, pairs = np.random.default_rng(0), mujoco.MjData(m), PosedPairs(m)
    frame, quarter_turns = Rotation.from_quat(m.geom_quat[0], scalar_first=True), Rotation.create_group("O")

    def touches(position):
        d.qpos[:3] = position
        mujoco.mj_kinematics(m, d)
        mujoco.mj_collision(m, d)
        return d.ncon > 0

    for _ in range(POSES):
        lean = Rotation.from_euler("ZYZ", [rng.uniform(0, 7), 10 ** rng.uniform(-3, -1), rng.uniform(0, 7)])
        turn = frame * lean * quarter_turns[rng.integers(24)] if level else anyhow(rng)
        d.qpos[3:] = turn.as_quat(scalar_first=True)
        target, way = m.geom_pos[0] + frame.apply([*rng.uniform(-0.3, 0.3, 2), -0.03]), frame.apply([0, 0, 1])
        way, distance = way if from_above else anyhow(rng).apply(way), 0.0
        for step in 0.5 ** np.arange(14):
            distance += step * touches(target + way * (distance + step))
        touches(target + way * (distance - rng.uniform(0, deepest)))
        pairs.record(d, [(0, 1)])
    return pairs.ours(default_device(), kernel()), pairs.theirs()


def long_search(long=True):
    """An old lavapipe cuts such a search short. There the only right answer is the error that says so."""
    is_cut = long and default_device()._loop_cap is not None
    return pytest.raises(GpuError, match="loops short") if is_cut else contextlib.nullcontext()


def share_that_agrees(ours, theirs):
    assert (counts(theirs) > 0).all()
    worst = differences(ours, theirs)
    near = (worst[:, POSITION].max(1) < 2e-5) & (worst[:, DISTANCE] < 3e-7) & (worst[:, NORMAL].max(1) < 1e-3)
    return (near & (counts(ours) == counts(theirs))).mean()


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(
    ("ground", "margin", "deepest", "from_above"),
    [("flat", 0, 0.006, True), ("rough", 0, 0.006, True), ("rough", 0.004, 0.03, True), ("rough", 0, 0.006, False)],
)
def test_any_pose(shape, ground, margin, deepest, from_above):
    with long_search(shape == "ellipsoid" and deepest > 0.01):
        assert share_that_agrees(*pressed(on_ground(shape, ground, margin), deepest, from_above=from_above)) >= 0.98


@pytest.mark.parametrize("shape", ["capsule", "cylinder", "box", "prism"])
@pytest.mark.parametrize("ground", ["flat", "gentle", "stairs"])
def test_flat_parts_touch_each_cell_at_several_points(shape, ground):
    ours, theirs = pressed(on_ground(shape, ground), 0.006, level=True)
    assert counts(theirs).mean() > 1.8
    assert share_that_agrees(ours, theirs) >= (0.95 if shape == "cylinder" else 0.98)  # A cap's corners tie in area.


@pytest.mark.parametrize("shape", ["sphere", "capsule", "box"])
def test_a_buried_shape_leaves_by_the_top(shape):
    assert share_that_agrees(*pressed(on_ground(shape, "stairs"), 0.1)) >= 0.98


def test_a_pair_keeps_fifty_contacts_far_apart():
    with long_search():
        ours, theirs = pressed(on_ground("box", "flat", samples=(50, 60)), 0.006, level=True)
        assert (counts(theirs) == 50).mean() > 0.2
        assert share_that_agrees(ours, theirs) >= 0.98


def test_hundreds_of_contacts_still_span_the_whole_face():
    with long_search():
        ours, theirs = pressed(on_ground("box", "flat", samples=(120, 130)), 0.006, level=True)
        full = counts(theirs) == 50
        assert (counts(ours)[full] == 50).all()
        np.testing.assert_allclose(ours[..., DISTANCE].min(1), theirs[..., DISTANCE].min(1), atol=3e-7)
        assert differences(ours[full], theirs[full])[:, POSITION].max() < 0.02  # on faces of about 0.1


@pytest.mark.parametrize("shape", SHAPES)
def test_contacts_merge_by_mujocos_bounding_radius(shape):
    m = on_ground(shape, "flat")
    assert bounding_radius(m, 1) == pytest.approx(m.geom_rbound[1])


@pytest.mark.parametrize("ground", GROUNDS)
def test_rays_meet_the_top_the_sides_and_the_foot(ground):
    m, rng = on_ground("sphere", ground), np.random.default_rng(0)
    m.geom_pos[0], m.geom_quat[0], m.geom_sameframe[0] = 0, [1, 0, 0, 0], 0
    d, model, hits = mujoco.MjData(m), Model(m), 0
    mujoco.mj_kinematics(m, d)
    for k in range(400):
        start = rng.uniform([-0.8, -0.8, -0.3], [0.8, 0.8, 0.3])
        towards = np.eye(3)[k % 3] * rng.choice([-1, 1]) if k < 100 else rng.uniform(-0.5, 0.5, 3) * [1, 1, 0.2] - start
        direction = towards / np.linalg.norm(towards)
        expected = mujoco.mj_rayHfield(m, d, 0, start, direction)
        ours = hfield_distance(terrain_among([HeightField(model, 0)], 0), vector(start), vector(direction))
        assert (ours if ours < MISSED else -1) == pytest.approx(expected, abs=1e-9), (start, direction)
        hits += expected >= 0
    assert 200 < hits < 390


@pytest.mark.parametrize("unrolled", [256, 0])
def test_only_what_is_below_the_highest_point_is_a_candidate(unrolled, monkeypatch):
    monkeypatch.setattr(driver, "_UNROLLED_TESTS", unrolled)
    m = on_ground("sphere", "flat", margin=0.01)
    dynamics, frame = ThreadEngine(Model(m)), Rotation.from_quat(m.geom_quat[0], scalar_first=True)
    for height, expected in [(0.089, 1), (0.091, 0)]:
        dynamics._base.set(zeros(m.nq))
        dynamics._offset.set(vector([*m.geom_pos[0] + frame.apply([0.1, 0.2, height]), 1, 0, 0, 0]))
        dynamics.kinematics()
        dynamics.find_candidates()
        assert CANDIDATES.load(0) == expected


def test_solids_move_on_rough_ground_as_in_mujoco():
    report = verify(str(PATH), None, states=400, per_kind=PER_KIND)
    assert_within_bounds(report, {f"hfield-{shape} contact" for shape in ("sphere", "capsule", "box", "mesh")})
    assert f"{report.unconverged.tail:.1e} (99th pct) from that" in str(report)


def test_rangefinders_see_the_ground():
    reference, cases, _ = sample(PATH, 200, 0)
    m = reference.model
    m.opt.disableflags |= mujoco.mjtDisableBit.mjDSBL_CONTACT  # for a kernel that is quick to compile
    expected = []
    for case in cases:
        reference.set_state(case.q, case.v)
        expected.append(reference.data.sensordata.copy())
    envs = sensors_env(m, len(cases))
    envs.reset(seed=0)
    envs.world_state.upload(q=[case.q for case in cases], v=[case.v for case in cases])
    np.testing.assert_allclose(envs.step(np.zeros((len(cases), 0)))[0], expected, atol=1e-5)
    assert (np.array(expected) > 0).mean() > 0.5
    envs.close()
