"""`noslip_iterations` against MuJoCo. The sweeps are too few to converge, so their number and their order show."""

import mujoco
import numpy as np
import pytest
from physics.constraint.test_constraint_kinds import text_of
from physics.internals import forces_env
from physics.parity import PER_KIND, assert_states_step_alike, assert_within_bounds, visited_states

from phyz_env._env import engines
from phyz_env._physics.collision.pairs import contact_pairs, mujoco_ranks
from phyz_env._physics.model import Model
from phyz_env._physics.smooth.tree import Skeleton
from phyz_env._verify.compare import verify
from phyz_env._verify.reference import converge

slow = pytest.mark.slow

# An arm with friction loss leans on a crate, which lies on a block. The geoms' types are out of order.
STACK = """
<mujoco>
  <option gravity="2 1 -9" timestep="0.004"/>
  <worldbody>
    <geom type="plane" size="0 0 1"/>
    <body pos="0 0 0.15" euler="0 0 20"><freejoint/><geom type="box" size="0.08 0.06 0.05"/></body>
    <body pos="0 0 0.05"><freejoint/><geom type="box" size="0.1 0.07 0.05"/><geom size="0.05" pos="0.2 0 0"/></body>
    <body pos="-0.3 0 0.23">
      <joint name="lean" axis="0 1 0" damping="0.1" frictionloss="0.1"/><joint name="swing" frictionloss="0.1"/>
      <geom type="capsule" size="0.03" fromto="0 0 0 0.3 0 0"/>
    </body>
  </worldbody>
  <actuator><motor joint="swing" gear="2"/></actuator>
</mujoco>
"""


def with_noslip(text, options=""):
    return text.replace("<option", f'<option noslip_iterations="2" {options}', 1)


@slow
@pytest.mark.parametrize(
    "text",
    [
        pytest.param(with_noslip(text_of("rubbing", {})), id="friction loss"),
        pytest.param(with_noslip(text_of("surfaces", {}), 'cone="elliptic"'), id="cones"),
        pytest.param(with_noslip(text_of("surfaces", {})), id="pyramids"),
        pytest.param(with_noslip(text_of("surfaces", {}), 'integrator="RK4"'), id="RK4"),
        pytest.param(with_noslip(text_of("fingers", {})), id="stiff pyramids"),
        pytest.param(with_noslip(STACK, 'cone="elliptic" integrator="implicitfast"'), id="stack"),
    ],
)
def test_steps(text):
    report = verify(text, None, states=300, per_kind=PER_KIND)
    assert_within_bounds(report, {kind for kind, count in report.kinds.items() if count})


@slow
def test_the_forces_that_a_task_reads_are_those_after_the_last_sweep():
    m = mujoco.MjModel.from_xml_string(with_noslip(STACK))
    converge(m)
    d, rng, states, expected = mujoco.MjData(m), np.random.default_rng(0), [], {1: [], 2: [], 3: []}
    for k in range(200):
        if k % 20 == 0:
            mujoco.mj_resetData(m, d)
        d.ctrl = rng.uniform(-1, 1, 1).astype(np.float32)
        mujoco.mj_step(m, d, 5)
        d.qpos, d.qvel = d.qpos.astype(np.float32), d.qvel.astype(np.float32)
        states.append((d.qpos.copy(), d.qvel.copy(), d.ctrl.copy()))
        for m.opt.noslip_iterations in (1, 3, 2):
            mujoco.mj_forward(m, d)
            mujoco.mj_rnePostConstraint(m, d)
            expected[m.opt.noslip_iterations].append(np.r_[d.qfrc_constraint, d.cfrc_ext.flat])
    q, v, ctrl = map(np.array, zip(*states, strict=True))
    envs = forces_env(m, len(q), layout="free")
    assert envs.layout == "team"
    envs.reset()
    envs.world_state.upload(q=q, v=v)
    ours = envs.step(ctrl)[0]
    errors = {n: abs(ours - x).max(axis=1) / (1 + np.abs(x).max(axis=1)) for n, x in expected.items()}
    assert np.percentile(errors[2], 99) <= 3e-5
    assert min(np.median(errors[1]), np.median(errors[3])) > 1e-4


@pytest.mark.parametrize(("cone", "wide"), [("pyramidal", False), ("elliptic", True)])
@pytest.mark.slow
def test_beside_adhesion_capstan_friction_and_the_implicit_integrator(cone, wide, monkeypatch):
    m = mujoco.MjModel.from_xml_string(f"""
    <mujoco>
      <option integrator="implicit" noslip_iterations="3" cone="{cone}" gravity="2 0 -9"/>
      <worldbody>
        <geom type="plane" size="0 0 1" adhesion="1" gap=".01"/>
        <site name="a" pos="0 0 1"/><site name="b" pos=".3 0 .8"/>
        <body pos="0 0 .05">
          <freejoint/><geom type="capsule" size=".05 .1" euler="0 90 0" condim="4"/>
          <body pos=".3 0 0">
            <joint axis="0 1 0" frictionloss=".01"/><geom size=".05" pos=".1 0 0"/><site name="c"/>
          </body>
        </body>
      </worldbody>
      <tendon>
        <spatial stiffness="20" springlength="0 1">
          <site site="a"/><site site="b" capstan=".3"/><site site="c"/>
        </spatial>
      </tendon>
    </mujoco>""")
    if wide:
        monkeypatch.setattr(engines, "_TEAM_CONDITION", 0)
    states = np.concatenate([visited_states(m, 20, 5, np.random.default_rng(k))[0] for k in range(10)])
    assert_states_step_alike(m, states)


@pytest.mark.parametrize("midphase", ["enable", "disable"])
def test_pairs_are_ranked_as_mujoco_lists_their_contacts(midphase):
    rng, spec = (
        np.random.default_rng(0),
        mujoco.MjSpec.from_string(f'<mujoco><option><flag midphase="{midphase}"/></option></mujoco>'),
    )
    bodies = [spec.worldbody]
    for k in range(6):
        bodies.append(bodies[rng.integers(len(bodies))].add_body())
        if k != 2:
            bodies[-1].add_joint()
    for k in range(18):
        kind = rng.choice([mujoco.mjtGeom.mjGEOM_SPHERE, mujoco.mjtGeom.mjGEOM_CAPSULE, mujoco.mjtGeom.mjGEOM_BOX])
        bodies[k % 7].add_geom(name=str(k), type=kind, size=[1, 1, 1], pos=rng.uniform(-0.3, 0.3, 3))
    for a, b in ((15, 3), (1, 10), (8, 3), (6, 0), (13, 4)):
        spec.add_pair(geomname1=str(a), geomname2=str(b))
    m = spec.compile()
    d, model = mujoco.MjData(m), Model(m)
    mujoco.mj_fwdPosition(m, d)
    pairs = contact_pairs(Skeleton(model))
    assert len(pairs) > 50
    ours = [pairs[k].geoms for k in mujoco_ranks(model, pairs).argsort()]
    assert ours == list(dict.fromkeys(map(tuple, d.contact.geom[d.contact.exclude == 0].tolist())))
