"""Models without a task against live MuJoCo: the built-in ones, and a small one for each feature."""

import numpy as np
import pytest
from physics.parity import MODELS, PER_KIND, assert_within_bounds, sample

from phyz_env import PhyzVectorEnv
from phyz_env._load.load import model_names
from phyz_env._verify.compare import state_errors, step_ours, step_reference, verify

BUILT_IN = {
    "pendulum": "",
    "cartpole": "slide",
    "double_pendulum": "",
    "arm": "hinge plane-sphere plane-capsule sphere-capsule capsule-capsule",
    "quadruped": "hinge plane-sphere plane-capsule sphere-sphere sphere-capsule capsule-capsule",
}
FEATURES = {
    "joints": "",
    "trees": "",
    "tendons": "",
    "fluid": "",
    "tumbling": "",
    "limits": "hinge slide",
    "ground": "plane-sphere plane-capsule plane-cylinder",
    "bodies": "sphere-sphere sphere-capsule capsule-capsule",
    "cylinders": "sphere-cylinder capsule-cylinder",
    "filters": "hinge capsule-capsule",
    "crowd": "plane-sphere sphere-sphere",
    "wheel": "slide plane-capsule sphere-capsule",
}


def kinds(names):
    return {name + (" contact" if "-" in name else " limit") for name in names.split()}


def test_every_model_is_listed_here():
    assert sorted(BUILT_IN) == model_names()
    assert sorted(FEATURES) == sorted(path.stem for path in MODELS.glob("*.xml"))


@pytest.mark.parametrize("name", [pytest.param(x, marks=[pytest.mark.slow] * (x == "quadruped")) for x in BUILT_IN])
def test_built_in_model(name):
    assert_within_bounds(verify(name, None, states=500, per_kind=PER_KIND, frame_skip=4), kinds(BUILT_IN[name]))


@pytest.mark.parametrize("name", [pytest.param(n, marks=[pytest.mark.loop_cap] * (n == "crowd")) for n in FEATURES])
def test_feature(name):
    report = verify(str(MODELS / f"{name}.xml"), None, states=500, per_kind=PER_KIND, frame_skip=3)
    assert_within_bounds(report, kinds(FEATURES[name]))


@pytest.mark.parametrize("name", ["joints", "fluid"])
def test_generalised_forces_as_actions(name):
    assert_within_bounds(verify(str(MODELS / f"{name}.xml"), None, states=300, actuation="joints"), ())


@pytest.mark.parametrize(
    ("name", "shifts"),
    [
        ("crowd", {0: 3000.0, 1: -5000.0, 7: 3000.0, 8: -5000.0}),  # two trees that touch, kilometres away
        ("trees", {0: 1e4, 1: -4000.0, 2: 2000.0, 3: -1e4, 4: 3000.0}),  # wound hinges and long slides
    ],
)
def test_far_from_the_origin(name, shifts):
    """Downloaded positions are rounded to float32, so those far away are allowed that rounding."""
    path = MODELS / f"{name}.xml"
    reference, cases, actions = sample(path, 400, 0, frame_skip=3)
    envs = PhyzVectorEnv(path, 400, frame_skip=3)
    for case in cases:
        case.q[list(shifts)] = np.float32(case.q[list(shifts)] + list(shifts.values()))
    for ours, theirs in zip(step_ours(envs, cases, actions), step_reference(reference, cases, actions), strict=True):
        rounding = np.spacing(abs(ours["q"]).astype(np.float32)) / 2
        ours["q"] += np.clip(theirs["q"] - ours["q"], -rounding, rounding)
        median, tail = np.percentile(state_errors(ours, theirs), [50, 99])
        assert median <= 1e-5
        assert tail <= 1e-3
    envs.close()


def dropped(geom, body='euler="20 50 0"', height=0.3, joint="<freejoint/>"):
    return f'<body pos="0 0 {height}" {body}>{joint}<geom {geom}/></body>'


ROD = 'type="capsule" size="0.05 0.15"'
DRUM = 'type="cylinder" size="0.2 0.1"'

# Exact alignments, which random poses never have, and the ends of the ranges that docs/fidelity.md gives.
HARD_CASES = {
    "upright capsule": ("", dropped(ROD, "")),
    "upright cylinder": ("", dropped(DRUM, "", 0.15)),
    "lying cylinder": ("", dropped(DRUM, 'euler="90 0 0"')),
    "capsule lying on a cylinder": ("", dropped(DRUM, "", 0.1) + dropped(ROD, 'euler="0 90 0"', 0.26)),
    "mass ratio of 10000": (
        "",
        dropped('size="0.1"', "", 0.1) + dropped('size="0.1" pos="1e-3 0 0" density="1e7"', ""),
    ),
    "a millimetre thick": ("", dropped('type="capsule" size="0.0005 0.0015"', height=0.003)),
    "low friction": ('friction="0.2"', dropped(ROD)),
    "high impedance": ('solimp="0.999 0.999 0.001"', dropped(ROD)),
    "aligned far from its frame": (
        "",
        dropped(f'{ROD} pos="3 0 0" euler="20 50 0"', "", joint='<freejoint align="true"/>'),
    ),
}


def on_a_floor(folder, defaults, bodies):
    path = folder / "scene.xml"
    floor = '<geom type="plane" size="0 0 1" conaffinity="1"/>'
    path.write_text(f"<mujoco><default><geom {defaults}/></default><worldbody>{floor}{bodies}</worldbody></mujoco>")
    return str(path)


@pytest.mark.parametrize("name", HARD_CASES)
def test_hard_case(name, tmp_path):
    report = verify(on_a_floor(tmp_path, *HARD_CASES[name]), None, states=300, per_kind=PER_KIND, frame_skip=4)
    assert_within_bounds(report, report.kinds)


@pytest.mark.slow
def test_66_degrees_of_freedom_with_132_contacts(tmp_path):
    """Two rings of beads lie on the floor, beside nine bodies that touch nothing."""
    beads = f'<replicate count="66" euler="0 0 {360 / 66}"><geom size="0.03" pos="0.4 0 0"/></replicate>'
    rings = f'<body pos="0 0 0.03"><freejoint/>{beads}</body>' * 2
    path = on_a_floor(tmp_path, 'conaffinity="0"', rings + dropped(f'{ROD} contype="0"') * 9)
    assert_within_bounds(verify(path, None, states=300, per_kind=PER_KIND), {"plane-sphere contact"})
