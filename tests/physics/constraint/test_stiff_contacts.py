"""Stiff contacts meet the usual bounds, in whichever engine and precision they need."""

import mujoco
import numpy as np
import pytest
from env.lockstep import assert_same_bits
from physics.parity import assert_states_step_alike, visited_states

from phyz_env import PhyzVectorEnv, Policy, UnsupportedModelError
from phyz_env._gpu import runtime

DIE = """<mujoco><option {}/><default><geom {}/></default><worldbody><geom type="plane" size="0 0 1"/>
  <body pos="0 0 0.06" euler="25 40 10"><freejoint/><geom type="box" size=".02 .025 .03"/></body>
</worldbody></mujoco>"""
GRASPING = 'cone="elliptic" impratio="1000"', 'solimp="0.9999 0.9999 0.001" solref="0.005 1" condim="4"'


def die(option="", geom=""):
    return mujoco.MjModel.from_xml_string(DIE.format(option, geom))


def tumbles(m):
    """States in contact."""
    rng, d, kept = np.random.default_rng(0), mujoco.MjData(m), []
    while len(kept) < 300:
        for state in visited_states(m, 60, 2, rng)[0]:
            d.qpos = state[: m.nq]
            mujoco.mj_fwdPosition(m, d)
            kept += [state] * bool(d.ncon)
    return np.array(kept[:300])


@pytest.mark.parametrize(
    ("option", "geom"),
    [
        GRASPING,
        ("", 'friction="0 0 0"'),
        ("", 'friction="0.05"'),
        pytest.param('impratio="1000"', 'solimp="0.9999 0.9999 0.001"', marks=pytest.mark.slow),
        pytest.param('cone="elliptic" impratio="100"', 'solimp="0.99 0.99 0.001"', marks=pytest.mark.slow),
    ],
)
def test_a_tumbling_die(option, geom):
    m = die(option, geom)
    assert assert_states_step_alike(m, tumbles(m), layout="free") == "team"


def test_an_env_changes_its_kernel_when_a_friction_falls(tmp_path):
    m, slippery, nothing = die(), die("", 'friction="0.001 0.005 0.0001"'), np.zeros((300, 0))
    envs, resumed = (PhyzVectorEnv(m, 300, vary=["geom_friction"]) for _ in range(2))
    envs.reset(seed=0)
    envs.step(nothing)
    envs.set_attr("geom_friction", 0.5 * m.geom_friction)
    assert envs.layout == "free"

    before = envs.world_state.download()
    envs.set_attr("geom_friction", slippery.geom_friction)
    assert_same_bits(envs.world_state.download(), before)
    assert assert_states_step_alike(slippery, tumbles(slippery), envs) == "team"

    envs.save_checkpoint(tmp_path / "worlds.npz")
    resumed.load_checkpoint(tmp_path / "worlds.npz")
    assert_same_bits(resumed.step(nothing), envs.step(nothing))


def test_a_rollout_follows_a_change_of_kernel():
    m = mujoco.MjModel.from_xml_string(
        DIE.format("", "")
        .replace("<freejoint/>", '<freejoint name="root"/>')
        .replace("</mujoco>", '<actuator><motor joint="root"/></actuator></mujoco>')
    )
    envs, policy = PhyzVectorEnv(m, 2, vary={"geom_friction": {"range": (0.5, 1)}}), Policy([np.zeros((1, 13))], [[0]])
    envs.reset(seed=0)
    envs.rollout(policy, 40)
    envs.set_attr("geom_friction_range", np.array([0.05, 1]))
    assert envs.layout == "team"
    envs.reset(seed=0)
    last = envs.rollout(policy, 40).last_observations
    envs.reset(seed=0)
    assert_same_bits(last, [envs.step(np.zeros((2, 1))) for _ in range(40)][-1][0])


def test_without_float64_a_contact_that_needs_it_is_refused_by_name(monkeypatch):
    monkeypatch.setattr(runtime, "has_f64", lambda _: False)
    with pytest.raises(UnsupportedModelError, match=r"geom 0 and geom 1.* stiffness of 1e\+07.* has no float64"):
        PhyzVectorEnv(die(*GRASPING))
    envs = PhyzVectorEnv(m := die(), 300, vary=["geom_friction"])
    with pytest.raises(UnsupportedModelError, match="raise the friction"):
        envs.set_attr("geom_friction", 0 * m.geom_friction)
    envs.reset(seed=0)
    assert assert_states_step_alike(m, tumbles(m), envs) == "free"


def paddles(height, integrator="Euler"):
    """Each turns about its centre of mass. Their dampers are a thousand times their inertias, for a step."""
    paddle = '<joint axis="0 1 0" damping="{}"/><geom type="capsule" size=".01 .05" mass=".02" condim="1"/>'
    return mujoco.MjModel.from_xml_string(
        f'<mujoco><option integrator="{integrator}"/><worldbody><geom type="plane" size="0 0 1" condim="1"/>'
        f'<body pos="0 0 {height}">{paddle.format(10)}</body>'
        f'<body pos="1 0 1">{paddle.format(8)}<body pos="0 0 .1">{paddle.format(5)}</body></body></worldbody></mujoco>'
    )


def test_a_rotor_whose_rim_meets_the_floor():
    rng = np.random.default_rng(0)
    states = np.c_[rng.uniform(0.55, 0.63, 200), rng.normal(size=(200, 2)), rng.normal(0, 0.01, (200, 3))]
    assert assert_states_step_alike(paddles(0.05), np.float32(states)) == "team"


@pytest.mark.parametrize("integrator", ["Euler", "implicitfast"])
def test_heavy_dampers_on_rotors_that_touch_nothing(integrator):
    states = np.random.default_rng(0).normal(size=(200, 6))
    assert assert_states_step_alike(paddles(0.1, integrator), np.float32(states)) == "free"
