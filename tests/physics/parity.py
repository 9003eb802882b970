"""What the comparisons with MuJoCo share: the small models, states to compare in, and the bounds."""

import copy
from pathlib import Path

import mujoco
import numpy as np
from gymnasium.spaces import Box

from phyz_env import PhyzVectorEnv
from phyz_env._verify.reference import BareReference, converge
from phyz_env._verify.states import Sampler

MODELS = Path(__file__).parent / "models"
PER_KIND = 200


def sample(path, played, per_kind, frame_skip=1):
    """MuJoCo's world for a model, states of it, and two rounds of controls for them."""
    reference, rng = BareReference(path, frame_skip), np.random.default_rng(0)
    cases = Sampler(reference, Box(-1, 1, (reference.model.nu,)), rng).draw(played, per_kind)
    return reference, cases, rng.uniform(-1.5, 1.5, (2, len(cases), reference.model.nu)).astype(np.float32)


def assert_within_bounds(report, kinds):
    """`kinds` are the contacts and limits that must be reached, each in PER_KIND states.

    The bounds are written out, so that a change to those of `verify` cannot relax the tests.
    """
    print(report)
    assert {kind for kind, count in report.kinds.items() if count} == set(kinds)
    assert all(report.kinds[kind] >= PER_KIND for kind in kinds), report.kinds
    for row in report.rows:
        assert row.tail <= 1e-3, row
        if row.name.startswith(("q and v", "  with a")):
            assert row.median <= 1e-5, row
    assert not report.mujoco_warnings
    assert report.passed


def visited_states(m, count, every, rng=None):
    """States of one episode in MuJoCo, `every` steps apart and rounded to float32, and the most contacts in it."""
    d, states, contacts = mujoco.MjData(m), [], 0
    if rng is not None:
        d.qvel = rng.normal(size=m.nv)
    for _ in range(count):
        mujoco.mj_step(m, d, every)
        states.append(np.r_[d.qpos, d.qvel])
        contacts = max(contacts, d.ncon)
    return np.float32(states), contacts


def assert_states_step_alike(m, states, envs=None, **keywords):
    """Takes one env step from each state, without controls, and gives the layout that did so."""
    if envs is None:
        envs = PhyzVectorEnv(m, len(states), **keywords)
        envs.reset(seed=0)
    envs.world_state.upload(*np.split(states, [m.nq], axis=1))
    ours, *_, info = envs.step(np.zeros((len(states), m.nu)))
    assert info == {}
    converge(m := copy.copy(m))
    d, theirs = mujoco.MjData(m), []
    for state in states:
        mujoco.mj_resetData(m, d)
        d.qpos, d.qvel = np.split(state, [m.nq])
        mujoco.mj_step(m, d, envs.frame_skip)
        theirs.append(np.r_[d.qpos, d.qvel])
    errors = abs(ours - theirs) / (1 + np.abs(theirs) * (np.arange(m.nq + m.nv) >= m.nq))
    median, tail = np.percentile(errors.max(axis=1), [50, 99])
    print(f"median {median:.1e}, 99th percentile {tail:.1e}")
    assert median <= 1e-5
    assert tail <= 1e-3
    return envs.layout
