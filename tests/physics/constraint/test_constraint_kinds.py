"""Friction loss, equalities, tendon and ball limits, cones and contact parameters, against MuJoCo."""

from collections import Counter

import mujoco
import numpy as np
import pytest
from physics.internals import FloatWorld, floats
from physics.parity import MODELS, PER_KIND, assert_within_bounds

from phyz_env import PhyzVectorEnv
from phyz_env._physics.collision.mixing import surfaces
from phyz_env._verify.compare import verify
from phyz_env._verify.reference import converge

FOLDER = MODELS / "constraints"
# One foot is as stiff as legged robots' often are.
ELLIPTIC = {'impratio="3"': 'impratio="100" cone="elliptic"', 'priority="1"': 'priority="1" solimp="0.015 1 0.01"'}
STIFF_CONES = {"<option": '<option cone="elliptic" impratio="100"', "capsule": "box", "1e-4": "1e-5"}
# A file, changes to its text, and the kinds of row that must push, with their states.
CASES = {
    "rubbing": (
        "rubbing",
        {},
        {"limit_joint quadratic", "limit_tendon quadratic"}
        | {
            f"friction_{kind} {state}"
            for kind in ("dof", "tendon")
            for state in ("quadratic", "linearneg", "linearpos")
        },
    ),
    "equalities": ("equalities", {}, {"equality quadratic"}),
    "pyramidal": ("surfaces", {}, {"contact_frictionless quadratic", "contact_pyramidal quadratic"}),
    "elliptic": (
        "surfaces",
        ELLIPTIC,
        {"contact_frictionless quadratic", "contact_elliptic quadratic", "contact_elliptic cone"},
    ),
}


def text_of(name, changes):
    text = (FOLDER / f"{name}.xml").read_text()
    for old, new in changes.items():
        assert old in text
        text = text.replace(old, new)
    return text


def compiled(text):
    m = mujoco.MjModel.from_xml_string(text)
    converge(m)
    return m


def visit(m, count):
    """States from short episodes of held random controls, each with MuJoCo's data one step later."""
    rng, d = np.random.default_rng(0), mujoco.MjData(m)
    for k in range(count):
        if k % 30 == 0:
            mujoco.mj_resetData(m, d)
            d.qvel = rng.normal(0, 0.5, m.nv)
        if k % 6 == 0:
            d.ctrl = rng.uniform(-1, 1, m.nu).astype(np.float32)
        mujoco.mj_step(m, d, 5)
        d.qpos, d.qvel = d.qpos.astype(np.float32), d.qvel.astype(np.float32)
        start = d.qpos.copy(), d.qvel.copy(), d.ctrl.copy()
        mujoco.mj_step(m, d)
        yield start, d


def pushing(d):
    rows = zip(d.efc_type[d.efc_force != 0], d.efc_state[d.efc_force != 0], strict=True)
    names = ((mujoco.mjtConstraint(kind).name, mujoco.mjtConstraintState(state).name) for kind, state in rows)
    return {" ".join(name.split("_", 1)[1].lower() for name in pair) for pair in names}


def assert_steps_match(m, count, every):
    kinds = set()
    for k, (start, d) in enumerate(visit(m, count)):
        if k % every == 0:
            mujoco.mj_rnePostConstraint(m, d)
            ours = FloatWorld(m).step(*start)
            kinds |= pushing(d)
            for name in ("qpos", "qvel", "qfrc_constraint", "cfrc_ext"):
                theirs = getattr(d, name)
                np.testing.assert_allclose(floats(getattr(ours, name)), theirs, 0, 1e-6 * (1 + abs(theirs).max()), name)
    return kinds


@pytest.mark.parametrize(("name", "changes", "kinds"), CASES.values(), ids=CASES)
def test_in_float64(name, changes, kinds):
    assert assert_steps_match(compiled(text_of(name, changes)), 120, 7) >= kinds


def test_stiff_pyramids_between_links():
    report = verify(text_of("fingers", {}), None, states=1000, per_kind=PER_KIND, frame_skip=4)
    assert_within_bounds(report, {"capsule-capsule contact", "hinge limit"})


@pytest.mark.slow
def test_stiff_cones_between_links():
    """Conjugate gradients that stop at a share of their first error leave ten times as much here."""
    report = verify(text_of("fingers", STIFF_CONES), None, states=100, per_kind=2000)
    assert_within_bounds(report, {"box-box contact", "hinge limit"})
    assert report.rows[0].tail <= 7e-5


@pytest.mark.slow
def test_a_cone_that_slides_too_fast_for_its_friction_to_show_in_the_residual():
    q = [-0.1585951, 1.167205, 0.8173617, 0.16017187, 1.7771835, 0.0936962]
    v = [61.248207, -179.29283, -57.070526, 6.644196, -171.57338, -46.873833]
    ctrl = [0.35640448, -0.21455364, 0.36191648, 0.1848546, 0.3584506, -0.27331907]
    m = compiled(text := text_of("fingers", STIFF_CONES))
    d, envs = mujoco.MjData(m), PhyzVectorEnv(text)
    d.qpos, d.qvel, d.ctrl = np.float32([q, v, ctrl])
    mujoco.mj_step(m, d)
    assert pushing(d) == {"contact_elliptic cone"}
    envs.reset()
    envs.world_state.upload(q=q, v=v)
    np.testing.assert_allclose(envs.step([ctrl])[0][0, 6:], d.qvel, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("fricmix", [0, 1, 2])
def test_the_parameters_of_a_contact_are_mixed_as_in_mujoco(fricmix):
    m = compiled("<mujoco><worldbody>" + '<body><freejoint/><geom size="1"/></body>' * 12 + "</worldbody></mujoco>")
    rng, d = np.random.default_rng(0), mujoco.MjData(m)
    m.opt.fricmix = fricmix
    m.geom_priority, m.geom_condim = rng.integers(2, size=12), rng.choice([1, 3, 4, 6], 12)
    for values in (m.geom_friction, m.geom_solimp):
        values[:] = rng.random(values.shape) * (rng.random(values.shape) > 0.2)
    m.geom_solref = rng.random((12, 2)) * rng.choice([1, 1, -100], (12, 1))
    mujoco.mj_fwdPosition(m, d)
    assert d.ncon == 66
    ours = surfaces(m, d.contact.geom)
    for mine, name in zip(ours, ("dim", "friction", "includemargin", "solref", "solimp"), strict=True):
        np.testing.assert_allclose(mine, getattr(d.contact, name), 1e-12, 1e-12, err_msg=name)


@pytest.mark.parametrize(
    ("name", "flag"),
    [
        *(("rubbing", flag) for flag in ("constraint", "frictionloss", "limit")),
        *(("equalities", flag) for flag in ("constraint", "equality")),
        *(("surfaces", flag) for flag in ("constraint", "contact")),
    ],
)
def test_a_flag_switches_rows_off(name, flag):
    m = compiled(text_of(name, {"</mujoco>": f'<option><flag {flag}="disable"/></option></mujoco>'}))
    assert not assert_steps_match(m, 40, 13) >= CASES[name if name in CASES else "pyramidal"][2]


def test_without_refsafe_a_spring_may_be_quicker_than_two_steps():
    quick = {
        'solref="0.04 0.8"': 'solref="0.006 1"',
        "</mujoco>": '<option><flag refsafe="disable"/></option></mujoco>',
    }
    assert assert_steps_match(compiled(text_of("equalities", quick)), 10, 5)


def test_without_filterparent_a_body_touches_its_parent():
    m = compiled("""
    <mujoco>
      <option><flag filterparent="disable"/></option>
      <worldbody>
        <body><joint/><geom size="0.1"/><body><joint type="slide"/><geom size="0.1" pos="0 0 0.19"/></body></body>
      </worldbody>
    </mujoco>""")
    assert assert_steps_match(m, 30, 10) == {"contact_pyramidal quadratic"}


@pytest.mark.parametrize(("name", "changes", "kinds"), CASES.values(), ids=CASES)
def test_on_the_adapter(tmp_path, name, changes, kinds):
    path = tmp_path / "model.xml"
    path.write_text(text_of(name, changes))
    m = compiled(path.read_text())
    starts, ends, reached = zip(
        *((start, np.r_[d.qpos, d.qvel], pushing(d)) for start, d in visit(m, 3000)), strict=True
    )
    q, v, ctrl = (np.array(column, np.float32) for column in zip(*starts, strict=True))
    envs = PhyzVectorEnv(path, len(q))
    envs.reset()
    envs.world_state.upload(q=q, v=v)
    ours, theirs = envs.step(ctrl)[0], np.array(ends)
    envs.close()

    errors = (abs(ours - theirs) / (1 + abs(theirs) * (np.arange(m.nq + m.nv) >= m.nq))).max(axis=1)
    counts = Counter(kind for some in reached for kind in some)
    for kind in sorted(kinds):
        median, tail = np.percentile(errors[[kind in some for some in reached]], [50, 99])
        print(f"{kind}: {counts[kind]} states, median {median:.1e}, 99th percentile {tail:.1e}")
        assert counts[kind] >= PER_KIND
        assert median <= 1e-5
        assert tail <= 1e-3
