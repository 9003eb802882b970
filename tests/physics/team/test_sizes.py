"""Models at the limits of size that the manual states, against MuJoCo."""

import mujoco
import numpy as np
import pytest
from physics.parity import assert_states_step_alike, visited_states

from phyz_env._load import unsupported
from phyz_env._physics.collision.hfield import WIDEST_PATCH
from phyz_env._physics.collision.pairs import colliding_geoms
from scripts.bench.robots.large import chain

BOX, PLANE, SPHERE, MESH, HFIELD = (
    getattr(mujoco.mjtGeom, f"mjGEOM_{name}") for name in ("BOX", "PLANE", "SPHERE", "MESH", "HFIELD")
)


def scene(*, floor=True):
    spec = mujoco.MjSpec()
    if floor:
        spec.worldbody.add_geom(type=PLANE, size=[0, 0, 1])
    return spec


def loose(spec, **pose):
    body = spec.worldbody.add_body(**pose)
    body.add_freejoint()
    return body


def assert_matches(m, *, least_contacts, **keywords):
    states, contacts = visited_states(m, 100, 3)
    assert contacts >= least_contacts
    assert assert_states_step_alike(m, states, **keywords) == "team"


@pytest.mark.slow
@pytest.mark.parametrize("boxes", [8, 40])
def test_a_pile_of_boxes(boxes):
    spec, rng = scene(), np.random.default_rng(0)
    for k in range(boxes):
        place = [k % 2 * 0.31, k // 2 % 2 * 0.31, 0.055 + k // 4 * 0.11] + rng.uniform(-0.02, 0.02, 3) * [1, 1, 0]
        loose(spec, pos=place, euler=rng.uniform(-1, 1, 3) * [2, 2, 40]).add_geom(type=BOX, size=[0.12, 0.1, 0.05])
    assert_matches(spec.compile(), least_contacts=3 * boxes)


@pytest.mark.slow
@pytest.mark.parametrize("hinges", [60, unsupported.MAX_DOFS])
def test_a_chain_that_falls_on_the_floor(hinges):
    assert_matches(chain(hinges).compile(), least_contacts=hinges // 2)


def beads(body, count, rng, **keywords):
    for place in rng.uniform(-1, 1, (count, 3)) * [0.4, 0.4, 0.03]:
        body.add_geom(type=SPHERE, size=[0.02, 0, 0], pos=place, **keywords)


@pytest.mark.slow
def test_the_most_pairs():
    spec, rng = scene(floor=False), np.random.default_rng(0)
    beads(spec.worldbody, 256, rng)
    beads(loose(spec, pos=[0, 0, 0.1]), 256, rng)
    m = spec.compile()
    assert len(colliding_geoms(m)) == unsupported.MAX_PAIRS
    assert_matches(m, least_contacts=3)


@pytest.mark.slow
def test_the_most_geoms():
    spec, rng = scene(), np.random.default_rng(0)
    for k in range(3):
        beads(loose(spec, pos=[k, 0, 0.06]), 341, rng, conaffinity=0)
    m = spec.compile()
    assert m.ngeom == unsupported.MAX_GEOMS
    assert_matches(m, least_contacts=9, layout="team")


@pytest.mark.slow
def test_the_most_vertices():
    """Five stones lie on five others, which are fixed."""
    spec, count = scene(floor=False), unsupported.MAX_HULL_VERTICES
    height, turn = (np.arange(count) + 0.5) / count * 2 - 1, np.arange(count) * np.pi * (3 - 5**0.5)
    ball = np.c_[np.sqrt(1 - height**2) * np.cos(turn), np.sqrt(1 - height**2) * np.sin(turn), height]
    for k in range(unsupported.MAX_VERTICES_OF_ALL_HULLS // count):
        spec.add_mesh(name=f"stone{k}", uservert=(ball * [0.3, 0.2 + 0.01 * k, 0.1]).ravel())
        pose = {"pos": [k // 2, 0.01 * (k % 2), 0.205 * (k % 2)], "euler": [k, 2, 20 * k]}
        (loose(spec, **pose) if k % 2 else spec.worldbody.add_body(**pose)).add_geom(type=MESH, meshname=f"stone{k}")
    assert_matches(spec.compile(), least_contacts=5, layout="team")


@pytest.mark.slow
def test_the_largest_height_field_under_the_widest_geom():
    """A box lands on its corner. With more of it on the ground, the contacts would be thinned out."""
    spec, rows, columns, cell = scene(floor=False), 2048, 4096, 0.005
    y, x = np.ogrid[:rows, :columns]
    heights = np.sin(x / 170 + 1) * np.cos(y / 130)
    size = [cell * (columns - 1) / 2, cell * (rows - 1) / 2, 0.05, 0.1]
    spec.add_hfield(name="dunes", nrow=rows, ncol=columns, size=size, userdata=heights.ravel())
    spec.worldbody.add_geom(type=HFIELD, hfieldname="dunes")
    radius = (WIDEST_PATCH - 2) * cell / 2
    box = loose(spec, pos=[0.3, 0.2, radius + 0.05], euler=[35.3, 45, 0])
    box.add_geom(type=BOX, size=[radius / 3**0.5] * 3)
    m = spec.compile()
    assert m.nhfielddata == unsupported.MAX_HEIGHTS
    assert_matches(m, least_contacts=1, layout="team")
