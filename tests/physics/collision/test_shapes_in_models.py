"""Boxes, ellipsoids and meshes in whole models: the step, the broad phase, and what a mesh may cost."""

import mujoco
import numpy as np
import pytest
from physics.parity import MODELS, PER_KIND, assert_within_bounds

from phyz_env import UnsupportedModelError
from phyz_env._load import unsupported
from phyz_env._physics.collision import driver
from phyz_env._physics.collision.broadphase import CANDIDATES
from phyz_env._physics.forward import ThreadEngine
from phyz_env._physics.model import Model
from phyz_env._program.program import Options, build_program
from phyz_env._tasks.bare import Bare
from phyz_env._trace.ops import vector, zeros
from phyz_env._verify.compare import verify

KINDS = "plane-box plane-mesh plane-ellipsoid plane-capsule capsule-box capsule-mesh ellipsoid-box ellipsoid-mesh"
SHAPES = ("sphere", "capsule", "ellipsoid", "cylinder", "box", "mesh")


def test_solids_move_as_in_mujoco():
    report = verify(str(MODELS / "shapes" / "solids.xml"), None, states=400, per_kind=PER_KIND)
    assert_within_bounds(report, {f"{kind} contact" for kind in [*KINDS.split(), "box-box", "box-mesh", "mesh-mesh"]})


def ball(name, vertices):
    points = np.random.default_rng(0).normal(size=(vertices, 3))
    points *= [0.03, 0.08, 0.05] / np.linalg.norm(points, axis=1, keepdims=True)
    return f'<mesh name="{name}" vertex="{" ".join(map(str, points.ravel()))}"/>'


def heap(bodies, geoms, extra=""):
    """Free bodies with geoms of every shape, a floor and a step."""
    rng = np.random.default_rng(0)

    def numbers(low, high):
        return " ".join(map(str, rng.uniform(low, high, 3)))

    def geom(k):
        shape = SHAPES[k % len(SHAPES)]
        size = 'mesh="ball"' if shape == "mesh" else f'size="{numbers(0.02, 0.07)}"'
        return f'<geom type="{shape}" {size} pos="{numbers(-0.1, 0.1)}" euler="{numbers(0, 180)}" margin="0.01"/>'

    parts = "".join(f"<body><freejoint/>{''.join(map(geom, range(k, k + geoms)))}{extra}</body>" for k in range(bodies))
    return mujoco.MjModel.from_xml_string(
        f"<mujoco><asset>{ball('ball', 30)}{ball('fine', 500)}</asset><worldbody>"
        f'<geom type="plane" size="0 0 1" euler="5 10 0"/><geom type="box" size=".1 .2 .1" pos=".2 0 0"/>{parts}'
        "</worldbody></mujoco>"
    )


@pytest.mark.parametrize("unrolled", [256, 0])
def test_candidates_hold_every_contact_and_few_other_pairs(unrolled, monkeypatch):
    monkeypatch.setattr(driver, "_UNROLLED_TESTS", unrolled)
    m, rng, bodies = heap(3, 6), np.random.default_rng(0), 3
    d, dynamics = mujoco.MjData(m), ThreadEngine(Model(m))
    pairs, touching, candidates = dynamics.collision.pairs, 0, 0
    for _ in range(25):
        turns = rng.normal(size=(bodies, 4))
        turns /= np.linalg.norm(turns, axis=1, keepdims=True)
        d.qpos = np.c_[rng.uniform([-0.2, -0.2, 0], 0.3, (bodies, 3)), turns].ravel()
        mujoco.mj_fwdPosition(m, d)
        dynamics._base.set(zeros(m.nq))
        dynamics._offset.set(vector(d.qpos))
        dynamics.kinematics()
        dynamics.find_candidates()
        chosen = {pair.geoms for k, pair in enumerate(pairs) if CANDIDATES.load(k // 32) >> k % 32 & 1}
        contacts = set(map(tuple, d.contact.geom))
        assert contacts <= chosen
        touching, candidates = touching + len(contacts), candidates + len(chosen)
    assert touching >= 200
    assert candidates < 3 * touching


def program(m):
    return build_program(Model(m), Bare(), Options())


def test_the_kernel_grows_with_the_geoms_and_not_with_their_pairs():
    few, many = (len(program(heap(2, geoms)).source) for geoms in (18, 72))  # 396 and 5,472 pairs
    assert many < 2 * few


def test_a_visual_mesh_costs_nothing():
    visual = '<geom type="mesh" mesh="fine" contype="0" conaffinity="0" mass="0"/>'
    plain, dressed = program(heap(1, 6)), program(heap(1, 6, visual))
    assert plain.source == dressed.source
    np.testing.assert_array_equal(plain.table, dressed.table)


@pytest.mark.parametrize(
    ("limit", "value", "message"),
    [
        ("MAX_HULL_VERTICES", 499, r"hulls of over 499 vertices \(maxhullvert.*mesh 'fine'$"),
        ("MAX_VERTICES_OF_ALL_HULLS", 529, r"529 vertices in all.*mesh 'ball', 'fine'$"),
        ("MAX_GEOMS", 8, "9 geoms that can collide, over the limit of 8"),
    ],
)
def test_limits_on_size(limit, value, message, monkeypatch):
    m = heap(1, 6, '<geom type="mesh" mesh="fine"/>')
    monkeypatch.setattr(unsupported, limit, value + 1)
    unsupported.check_supported(m, "the model")
    monkeypatch.setattr(unsupported, limit, value)
    with pytest.raises(UnsupportedModelError, match=message):
        unsupported.check_supported(m, "the model")
