"""The sensors of limits and of distances, and a contact sensor beside a gap, against `sensordata`."""

import itertools

import mujoco
import numpy as np
import pytest
from physics.constraint.test_constraint_kinds import compiled, text_of, visit
from physics.data.test_sensors import ALL_DATA, each
from physics.internals import FloatWorld, floats, sensors_env

slow = pytest.mark.slow


def with_sensors(text, sensors):
    return compiled(text.replace("</mujoco>", f"<sensor>{''.join(sensors)}</sensor></mujoco>"))


def limited(integrator="Euler"):
    """Both ends of the wrist's range can be within the margin at once."""
    changes = {
        'name="wrist"': 'name="wrist" range="-3 3" margin="0.08"',
        "<option": f'<option integrator="{integrator}"',
    }
    sensors = each("jointlimitpos jointlimitvel jointlimitfrc", "joint", "yaw ball wrist")
    sensors += each("tendonlimitpos tendonlimitvel tendonlimitfrc", "tendon", "cord")
    return with_sensors(text_of("rubbing", changes), sensors)


def gapped(integrator="Euler", cone="pyramidal"):
    changes = {
        'gap="0.01"': 'gap="0.06"',
        'gap="0.002"': 'gap="0.03"',
        "<option": f'<option cone="{cone}" integrator="{integrator}"',
    }
    sensors = [f'<contact num="4" {ALL_DATA}/>', f'<contact geom1="bar" num="2" reduce="mindist" {ALL_DATA}/>']
    sensors += ['<contact geom1="ghost" reduce="netforce" data="found force"/>']
    return with_sensors(text_of("surfaces", changes), sensors)


def errors_by_sensor(m, ours, theirs):
    parts = zip(*(np.hsplit(np.array(x), m.sensor_adr[1:]) for x in (ours, theirs)), strict=True)
    return np.array([abs(a - b).max(axis=1) / (1 + abs(b).max(axis=1)) for a, b in parts])


@pytest.mark.parametrize("build", [limited, gapped])
def test_on_floats(build):
    m, ours, theirs = build(), [], []
    world = FloatWorld(m)
    for start, d in itertools.islice(visit(m, 200), 0, None, 5):
        data = world.step(*start)
        ours.append(np.concatenate([floats(data.sensor(k)) for k in range(m.nsensor)]))
        theirs.append(d.sensordata.copy())
    assert all(part.any() for part in np.hsplit(np.array(theirs), m.sensor_adr[1:]))
    assert errors_by_sensor(m, ours, theirs).max() <= 1e-6


@pytest.mark.parametrize(
    ("m", "layout"),
    [
        pytest.param(limited(), "team", id="limits", marks=slow),
        pytest.param(limited("RK4"), "team", id="limits, RK4", marks=slow),
        pytest.param(limited("RK4"), "free", id="limits, threads"),
        pytest.param(gapped(), "team", id="gap", marks=slow),
        pytest.param(gapped("RK4", "elliptic"), "team", id="gap, cones", marks=slow),
        pytest.param(gapped(cone="elliptic"), "free", id="gap, threads", marks=slow),
    ],
)
def test_in_the_kernel(m, layout):
    starts, ends, theirs = zip(
        *((start, d.qvel.copy(), d.sensordata.copy()) for start, d in visit(m, 600)), strict=True
    )
    q, v, ctrl = map(np.float32, zip(*starts, strict=True))
    envs = sensors_env(m, len(q), layout=layout)
    envs.reset()
    envs.world_state.upload(q=q, v=v)
    assert np.percentile(errors_by_sensor(m, envs.step(ctrl)[0], theirs), 99, axis=1).max() <= 1e-3
    assert np.percentile(abs(envs.world_state.download()[1] - ends).max(axis=1), 99) <= 1e-3


ROUND = {"sphere": ".1", "capsule": ".05 .15"}
SOLID = ROUND | {"ellipsoid": ".1 .15 .07", "cylinder": ".1 .12", "box": ".1 .15 .07", "mesh": "1"}


@pytest.mark.parametrize(
    ("sizes", "layout"),
    [(ROUND, "free"), pytest.param(SOLID, "team", marks=slow), pytest.param(SOLID, "free", marks=slow)],
    ids=["round", "solid", "solid, threads"],
)
def test_distances(sizes, layout):
    """Between the shapes of two bodies that collide with nothing."""

    def shapes(side):
        for kind, size in sizes.items():
            shape = f'name="{side}{kind}" type="{kind}" pos="0.02 0 0.01" euler="10 20 30"'
            yield (
                f'<geom {shape} mesh="rock"/>'
                if kind == "mesh"
                else f'<geom {shape} size="{size}"/><site {shape} size="{size}"/>'
            )

    ends = [f'geom1="a{a}" geom2="b{b}" cutoff="1"' for a, b in itertools.product(sizes, repeat=2)]
    ends += [f'geom1="a{a}" geom2="floor" cutoff="1"' for a in sizes]
    ends += [f'site1="a{a}" geom2="bcapsule" cutoff="1"' for a in sizes if a != "mesh"]
    ends += [
        'body1="a" body2="b" cutoff="0.05"',
        'body1="world" body2="b"',
        'geom1="floor" site2="asphere" cutoff="0.1"',
    ]
    sensors = [f"<{kind} {text}/>" for text in ends for kind in ("distance", "normal", "fromto")]
    bodies = "".join(f'<body name="{side}"><freejoint/>{"".join(shapes(side))}</body>' for side in "ab")
    m = with_sensors(
        f"""<mujoco><default><geom contype="0" conaffinity="0"/></default>
        <asset><mesh name="rock" vertex="0 0 0  .2 0 0  0 .25 0  0 0 .15  .1 .2 .2"/></asset>
        <worldbody><geom name="floor" type="plane" size="0 0 1" euler="5 0 0"/>{bodies}</worldbody></mujoco>""",
        sensors,
    )
    rng, d, theirs = np.random.default_rng(0), mujoco.MjData(m), []
    turns = rng.normal(size=(400, 2, 4))
    places = rng.uniform(-0.3, 0.3, (400, 2, 3)) + np.array([3, 0, 0.2])
    q = np.float32(np.dstack([places, turns / np.linalg.norm(turns, axis=2, keepdims=True)]).reshape(400, 14))
    for d.qpos in q:
        mujoco.mj_forward(m, d)
        theirs.append(d.sensordata.copy())
    assert 0.02 < (np.array(theirs)[:, 0] < 0).mean() < 0.5
    envs = sensors_env(m, len(q), layout=layout)
    envs.reset()
    envs.world_state.upload(q=q)
    tails = np.percentile(errors_by_sensor(m, envs.step(np.zeros((len(q), 0)))[0], theirs), 99, axis=1)
    assert not {
        text: tail for text, tail in zip(sensors, tails, strict=True) if tail > (1e-5 if "<dist" in text else 1e-3)
    }
