"""Rays at a scene of every shape, against `mj_ray` and against rangefinders."""

import mujoco
import numpy as np
import pytest
from physics.internals import FloatWorld, floats, sensors_env

from phyz_env._physics.data import rays
from phyz_env._physics.data.rays import RayScene, visible_geoms
from phyz_env._physics.model import Model
from phyz_env._physics.smooth.tree import WORLD
from phyz_env._program.program import Options, build_program
from phyz_env._tasks.bare import Bare
from phyz_env._trace.ops import vector

SHAPES = [f'type="{kind}" size=".2 .3 .15"' for kind in ("sphere", "capsule", "ellipsoid", "cylinder", "box")]
SHAPES += ['type="mesh" mesh="ring"', 'type="mesh" mesh="rock"', 'type="hfield" hfield="a"', 'type="hfield" hfield="b"']


def scene(eyes=0, copies=1):
    """Each shape is there twice, fixed and on one of two moving bodies."""
    rng = np.random.default_rng(0)

    def posed():
        return 'pos="{} {} {}" euler="{} {} {}"'.format(*rng.uniform(-1, 1, 3), *rng.uniform(-180, 180, 3))

    def geoms(shapes):
        return "".join(f'<geom {shape} {posed()} group="{rng.integers(3)}"/>' for shape in shapes * copies)

    sites = ["".join(f'<site name="{k}" {posed()}/>' for k in range(first, eyes, 2)) for first in (0, 1)]
    m = mujoco.MjModel.from_xml_string(f"""
    <mujoco>
      <default><geom contype="0" conaffinity="0"/></default>
      <asset>
        <mesh name="ring" builtin="supertorus" params="12 0.3 1 1" scale=".4 .4 .4"/>
        <mesh name="rock" vertex="0 0 0  .6 0 0  0 .5 0  0 0 .7"/>
        <hfield name="a" nrow="4" ncol="5" size=".4 .3 .2 .05"/><hfield name="b" nrow="7" ncol="3" size=".2 .5 .1 .1"/>
      </asset>
      <worldbody>
        <geom type="plane" size="2 0 1" pos="0 0 -1.5"/><geom type="plane" size="1 1 1" pos="0 2 0" zaxis="0 -1 0"/>
        {geoms(SHAPES)}
        <body>
          <freejoint/>{geoms(SHAPES[::2])}{sites[0]}
          <body><joint/>{geoms(SHAPES[1::2])}{sites[1]}</body>
        </body>
      </worldbody>
      <sensor>{"".join(f'<rangefinder site="{k}"/>' for k in range(eyes))}</sensor>
    </mujoco>""")
    m.hfield_data = rng.random(m.nhfielddata)
    return m


def poses(rng, count):
    turns = rng.normal(size=(count, 4))
    turns /= np.linalg.norm(turns, axis=1, keepdims=True)
    return np.c_[rng.uniform(-0.5, 0.5, (count, 3)), turns, rng.uniform(-3, 3, count)].astype(np.float32)


@pytest.mark.parametrize(("groups", "body"), [(None, -1), (None, 2), ((0, 2), 1)])
def test_rays_on_floats(groups, body):
    m, rng = scene(), np.random.default_rng(1)
    d, q = mujoco.MjData(m), poses(rng, 1)[0].astype(float)
    d.qpos = q
    mujoco.mj_forward(m, d)
    objects = FloatWorld(m).step(q, np.zeros(m.nv), []).objects
    starts = rng.uniform(-1.3, 1.3, (250, 3))
    directions = d.geom_xpos[rng.integers(m.ngeom, size=250)] + rng.normal(0, 0.2, (250, 3)) - starts
    directions[:30] = np.tile(np.r_[np.eye(3), -np.eye(3)], (5, 1))
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    mask, hit, met, expected = np.isin(range(6), groups or range(6)).astype(np.uint8), np.zeros(1, np.int32), set(), []
    for start, direction in zip(starts, directions, strict=True):
        expected.append(mujoco.mj_ray(m, d, start, direction, mask, 1, body, hit))
        met.add(m.geom_type[hit[0]] if hit[0] >= 0 else -1)
    assert len(met) >= (6 if groups else 9)
    rays = vector(starts.tolist()), vector(directions.tolist())
    without = RayScene(objects, visible_geoms(objects.model, groups=groups, left_out=[body]), WORLD)
    np.testing.assert_allclose(floats(without.distances(*rays)), expected, 0, 1e-8)
    skipping = RayScene(objects, visible_geoms(objects.model, groups=groups), WORLD)
    np.testing.assert_allclose(
        floats(skipping.distances(*(x[:50] for x in rays), [float(body)] * 50)), expected[:50], 0, 1e-8
    )


@pytest.mark.parametrize("layout", ["free", pytest.param("team", marks=pytest.mark.slow)])
def test_rangefinders_in_the_kernel(layout):
    m, q, expected = scene(eyes=6), poses(np.random.default_rng(1), 300), []
    d = mujoco.MjData(m)
    for d.qpos in q:
        mujoco.mj_forward(m, d)
        expected.append(d.sensordata.copy())
    envs = sensors_env(m, len(q), layout=layout)
    envs.reset()
    envs.world_state.upload(q=q)
    errors = abs(envs.step(np.zeros((len(q), 0)))[0] - expected) / (1 + np.abs(expected))
    assert 0.3 < (np.array(expected) > 0).mean() < 0.9
    assert np.percentile(errors, 99) <= 1e-5
    assert errors.max() <= 1e-3


class Ranging(Bare):
    def observe(self, data):
        return {str(k): data.sensor(k) for k in range(len(data.model.sensor_type))}


def test_more_geoms_and_more_rangefinders_add_no_loops():
    few, many = (build_program(Model(m), Ranging(), Options()).source for m in (scene(2), scene(20, copies=10)))
    assert few.count("for (") == many.count("for (")
    assert len(many) < 1.2 * len(few)


def test_too_many_triangles_are_refused(monkeypatch):
    monkeypatch.setattr(rays, "MOST_TRIANGLES", 100)
    with pytest.raises(
        ValueError, match=r"cannot be read: the meshes in sight have \d+ triangles, over the limit of 100"
    ):
        sensors_env(scene(eyes=1), 1)
