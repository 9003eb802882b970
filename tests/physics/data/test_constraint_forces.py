"""The kernel's collision and solver on the adapter, for one physics step from MuJoCo's states, against its forces."""

import mujoco
import numpy as np
import pytest
from physics.internals import forces_env
from physics.parity import MODELS, PER_KIND, sample

from phyz_env import PhyzVectorEnv
from phyz_env._verify.reference import converge


@pytest.mark.parametrize("name", ["limits", "ground", "bodies", "cylinders", "filters", "crowd"])
def test_joint_and_body_forces(name):
    path = MODELS / f"{name}.xml"
    reference, cases, controls = sample(path, 200, PER_KIND)
    m, d = reference.model, reference.data
    expected = []
    for case, ctrl in zip(cases, controls[0], strict=True):
        reference.set_state(case.q, case.v)
        reference.step(ctrl)
        mujoco.mj_rnePostConstraint(m, d)
        expected.append(np.r_[d.qfrc_constraint, d.cfrc_ext.ravel()])

    envs = forces_env(path, len(cases))
    envs.reset()
    envs.world_state.upload(q=[case.q for case in cases], v=[case.v for case in cases])
    observed = envs.step(controls[0])[0]
    envs.close()

    for ours, theirs in zip(np.hsplit(observed, [m.nv]), np.hsplit(np.array(expected), [m.nv]), strict=True):
        errors = abs(ours - theirs).max(axis=1) / (1 + abs(theirs).max(axis=1))
        for kind in sorted({kind for case in cases for kind in case.kinds}):
            chosen = errors[[kind in case.kinds for case in cases]]
            print(f"{kind}: {len(chosen)} states, 99th percentile {np.percentile(chosen, 99):.1e}")
            assert np.percentile(chosen, 99) <= 1e-3


def test_past_capacity_the_deepest_contacts_push_as_if_alone(tmp_path):
    """A ring of beads lies a little tilted in the floor, and a ball presses on it, so both groups lose contacts."""
    path = tmp_path / "ring.xml"
    path.write_text("""
    <mujoco>
      <worldbody>
        <geom type="plane" size="0 0 1"/>
        <body><freejoint/><replicate count="6" euler="0 0 60"><geom size="0.05" pos="0.1 0 0"/></replicate></body>
        <body pos="0 0 0.2"><joint type="slide" axis="0 0 1"/><geom size="0.1"/></body>
      </worldbody>
    </mujoco>""")
    m = mujoco.MjModel.from_xml_path(str(path))
    converge(m)
    rng, count, capacity = np.random.default_rng(0), 100, 4
    q = np.array([0, 0, 0.046, 1, 0, 0, 0, -0.047]) + rng.uniform(-1, 1, (count, 8)) * [3, 3, 1, 0, 9, 9, 99, 1] * 1e-3
    q = q.astype(np.float32)
    expected, kept_groups = [], set()
    for start in q:
        d = mujoco.MjData(m)
        d.qpos = start
        mujoco.mj_fwdPosition(m, d)
        order = np.argsort(d.contact.dist)
        assert len(order) > capacity
        kept_groups.add(frozenset(d.contact.geom1[order[:capacity]] == 0))
        d.contact.exclude[order[capacity:]] = 1
        d.contact.efc_address[:] = -1
        for stage in (
            "makeConstraint",
            "island",
            "projectConstraint",
            "fwdVelocity",
            "fwdAcceleration",
            "fwdConstraint",
            "Euler",
        ):
            getattr(mujoco, f"mj_{stage}")(m, d)
        expected.append(d.qvel.copy())
    assert frozenset({True, False}) in kept_groups

    envs = PhyzVectorEnv(path, count, max_contacts=capacity)
    envs.reset()
    envs.world_state.upload(q=q, v=np.zeros((count, m.nv)))
    with pytest.warns(Warning, match="max_contacts"):
        observation, *_, info = envs.step(np.zeros((count, 0)))
    envs.close()
    assert info["contact_overflow"].all()
    np.testing.assert_allclose(observation[:, m.nq :], expected, atol=1e-4)
