"""Bodies whose mass lies far from their joint, and other inertias that float32 cannot solve with."""

import mujoco
import numpy as np
import pytest
from physics.parity import PER_KIND, assert_states_step_alike, assert_within_bounds, visited_states

from phyz_env import PhyzVectorEnv, UnsupportedModelError
from phyz_env._env import engines
from phyz_env._env.stepper import Stepper
from phyz_env._gpu import runtime
from phyz_env._verify.compare import verify

FAR = '<geom type="capsule" size="0.05 0.15" pos="2.4 1.8 0" euler="20 50 0"/>'
ROD = '<geom type="capsule" size="0.007" fromto="0 0 0 0 0 0.5"/>'
ARM = '<body><joint pos="2.4 1.8 0.1" axis="0 1 0" damping="0.01"/><geom size="0.05" pos="2.4 1.8 0.3"/></body>'
PLANAR = '<joint type="slide" axis="1 0 0"/><joint type="slide" axis="0 0 1"/><joint axis="0 1 0"/>'
FREE, BALL = "<freejoint/>", '<joint type="ball"/>'


def scene(body, options="", height=0.3):
    body = f'<body name="part" pos="0 0 {height}" euler="0 3 0">{body}</body>'
    return f'<mujoco><option {options}/><worldbody><geom type="plane" size="0 0 1"/>{body}</worldbody></mujoco>'


SLOW = {
    "on a ball joint": scene(BALL + FAR, height=2.1),
    "in a plane": scene(PLANAR + FAR),
    "a thin rod, askew": scene(FREE + '<geom type="capsule" size="0.007" fromto="0 0 0 0.3 0.3 0.25"/>'),
    "5 m away": scene(FREE + FAR.replace("2.4 1.8", "4 3")),
    "with an arm, in water": scene(FREE + FAR + ARM, 'integrator="implicitfast" density="1000" viscosity="0.01"'),
    **{name: scene(FREE + FAR, f'integrator="{name}"') for name in ("RK4", "implicit", "implicitfast")},
}


@pytest.mark.parametrize(
    "model",
    [
        pytest.param(scene(FREE + FAR), id="free"),
        *(pytest.param(model, id=name, marks=pytest.mark.slow) for name, model in SLOW.items()),
    ],
)
def test_a_mass_far_from_its_joint(model):
    report = verify(model, None, states=300, per_kind=PER_KIND)
    assert_within_bounds(report, report.kinds)


@pytest.mark.slow
def test_such_a_mass_can_vary():
    m = mujoco.MjModel.from_xml_string(scene(FREE + FAR))
    envs = PhyzVectorEnv(m, 150, vary=["body_mass", "body_ipos"])
    m.body_mass[1] *= 2
    m.body_ipos[1] = np.float32(m.body_ipos[1] + 0.03)
    mujoco.mj_setConst(m, mujoco.MjData(m))
    for name in ("body_mass", "body_ipos"):
        envs.set_attr(name, getattr(m, name))
    envs.reset(seed=0)
    assert_states_step_alike(m, visited_states(m, 150, 2)[0], envs)


def solver_of(model, monkeypatch, **keywords):
    """Builds an env only until it has chosen."""

    class Chosen(Exception):
        pass

    def choose(_, config, device):
        team = engines.options_for(config, device, {}).team
        raise Chosen("threads" if team is None else "float64" if team.wide else "float32")

    monkeypatch.setattr(Stepper, "__init__", choose)
    with pytest.raises(Chosen) as chosen:
        PhyzVectorEnv(model, **keywords)
    return str(chosen.value)


@pytest.mark.parametrize(
    ("body", "layout", "solver"),
    [
        ('<joint axis="0 1 0"/>' + FAR, "free", "threads"),
        ('<joint axis="0 1 0"/>' + FAR, "team", "float32"),
        ('<freejoint align="true"/>' + FAR, "free", "threads"),
        (BALL + ROD, "free", "threads"),
        (BALL + ROD, "team", "float64"),
        (BALL + FAR, "free", "float64"),
        (PLANAR + FAR, "free", "float64"),
    ],
)
def test_only_a_model_that_needs_float64_gets_it(body, layout, solver, monkeypatch):
    assert solver_of(scene(body), monkeypatch, layout=layout) == solver


@pytest.mark.parametrize(("beads", "solver"), [(0, "float32"), (70, "float64")])
def test_the_condition_counts_for_more_in_a_large_tree(beads, solver, monkeypatch):
    """Two hinges that almost coincide have a condition of about 1,000, to which the beads add nothing."""
    bead = '<body><joint axis="1 0 0" armature="1"/><geom size="0.01" contype="0"/></body>'
    hinges = '<joint axis="0 1 0" armature="8e-5"/>' * 2 + '<geom size="0.1" mass="10"/>'
    assert solver_of(scene(hinges + bead * beads), monkeypatch, layout="team") == solver


def test_without_float64_a_body_that_needs_it_is_refused_by_name(monkeypatch):
    monkeypatch.setattr(runtime, "has_f64", lambda _: False)
    with pytest.raises(UnsupportedModelError, match=r"body 'part' lies far from its joint.* has no float64.*align"):
        PhyzVectorEnv(scene(FREE + FAR))
    assert solver_of(scene(FREE + FAR.replace("2.4 1.8", "0.8 0.6")), monkeypatch, layout="free") == "threads"
