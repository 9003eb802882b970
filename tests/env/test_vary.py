"""The keyword `vary` on the adapter: physics against MuJoCo, draws, seeds, and the attributes."""

import copy
import pickle

import gymnasium
import mujoco
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from physics.constraint.test_constraint_kinds import compiled, pushing, visit
from physics.internals import sensors_env
from physics.test_varied_physics import field_of
from scipy import stats

import phyz_env
from phyz_env._program.randomisation.variation import DYNAMICS_FIELDS as FIELDS
from phyz_env.tasks import Task

KICKER = """
<mujoco>
  <option timestep="0.004"/>
  <worldbody>
    <geom name="floor" type="plane" size="0 0 1" friction="0.3"/>
    <body name="trunk" pos="0 0 0.1" simple="false">
      <freejoint/>
      <geom name="trunk" type="capsule" fromto="-0.1 0 0 0.1 0 0" size="0.06"/>
      <body name="leg" pos="0.1 0 0">
        <joint name="hip" axis="0 1 0.3" range="-20 20" damping="0.1"/>
        <geom name="foot" pos="0.15 0.05 -0.03" size="0.05"/>
      </body>
    </body>
  </worldbody>
  <contact><pair geom1="floor" geom2="foot" friction="0.8 0.6"/></contact>
  <actuator><position joint="hip" kp="8" kv="0.2"/></actuator>
  <sensor><subtreecom body="trunk"/><subtreeangmom body="trunk"/></sensor>
</mujoco>"""
EVERYTHING = {
    "body_mass": [{"scale": (0.5, 2.0), "log": True, "inertia": True}, {"names": "trunk", "offset": (0.0, 1.0)}],
    "body_inertia": {"scale": (0.8, 1.2)},
    "body_ipos": {"offset": (-0.01, 0.01)},
    "geom_friction": {"range": (0.2, 1.2)},
    "pair_friction": {"scale": (0.5, 1.5)},
    "dof_damping": {"scale": (0.0, 3.0)},
    "dof_armature": {"range": (0.0, 0.02)},
    "dof_frictionloss": {"range": (0.0, 0.5)},
    "actuator_kp": {"scale": (0.5, 2.0)},
    "actuator_kd": {"range": (0.0, 0.5)},
    "gravity": {"offset": (-1.0, 1.0)},
}
TASK = "InvertedPendulum-v5"
SOME = {
    "body_mass": {"scale": (0.5, 2.0), "inertia": True},
    "dof_damping": [{"names": "slider", "range": (0.01, 10.0), "log": True}, {"names": "h*", "range": (1.0, 2.0)}],
    "dof_armature": {"offset": (0.1, 0.3), "shared": True},
    "gravity": {"offset": (-1.0, 1.0), "columns": [0, 1]},
    "actuator_gainprm": {},
}


def values(envs, name):
    return np.array(envs.get_attr(name))


def pendulums(count=6, **keywords):
    return phyz_env.make_vec(TASK, count, vary=SOME, **keywords)


def push(envs, **keywords):
    return envs.step(np.ones(envs.action_space.shape, np.float32), **keywords)


@pytest.fixture(scope="module")
def states():
    starts = [start for start, _ in visit(compiled(KICKER), 1500)]
    return [np.array(column, np.float32) for column in zip(*starts, strict=True)]


def errors(envs, states):
    """Each world's against MuJoCo with that world's values: of q and v, and of the sensors. Then its pushing rows."""
    envs.world_state.upload(q=states[0], v=states[1])
    sensed = envs.step(states[2])[0]
    m, fields, rows, kinds = compiled(KICKER), {name: values(envs, name) for name in FIELDS}, [], []
    d = mujoco.MjData(m)
    for k, (q, v) in enumerate(zip(*envs.world_state.download(), strict=True)):
        for name, array in fields.items():
            field_of(m, name)[:] = array[k]
        mujoco.mj_setConst(m, d)
        d.qpos, d.qvel, d.ctrl = (column[k] for column in states)
        mujoco.mj_step(m, d)
        state = max(abs(q - d.qpos).max(), (abs(v - d.qvel) / (1 + abs(d.qvel))).max())
        rows.append((state, abs(sensed[k] - d.sensordata).max()))
        kinds.append(" ".join(pushing(d)))
    return np.array(rows), kinds


def assert_match(found):
    rows, kinds = found
    for kind in ("contact_pyramidal", "limit_joint", "friction_dof"):
        chosen = rows[[kind in text for text in kinds]]
        median, tail = np.percentile(chosen, [50, 99], axis=0).max(axis=1)
        print(f"{kind}: {len(chosen)} states, median {median:.1e}, 99th percentile {tail:.1e}")
        assert len(chosen) >= 200
        assert median <= 1e-5
        assert tail <= 1e-3


@pytest.mark.parametrize(("layout", "mode"), [("free", "NextStep"), ("lockstep", "SameStep")])
def test_worlds_match_mujoco_after_a_reset_and_an_autoreset(states, layout, mode):
    envs = sensors_env(KICKER, len(states[0]), vary=EVERYTHING, layout=layout, autoreset_mode=mode, max_episode_steps=2)
    envs.reset(seed=0)
    first = {name: values(envs, name) for name in FIELDS}
    assert_match(errors(envs, states))
    for _ in range(2 if mode == "NextStep" else 1):
        envs.step_resident()
    for name, before in first.items():
        assert (values(envs, name) != before).reshape(envs.num_envs, -1).any(axis=1).all(), name
    assert_match(errors(envs, states))
    assert_array_equal(values(envs, "actuator_gainprm")[..., 0], -values(envs, "actuator_biasprm")[..., 1])


@pytest.mark.loop_cap
def test_worlds_match_mujoco_after_a_write_but_not_with_stale_constants(states):
    envs = sensors_env(KICKER, len(states[0]), vary=EVERYTHING, layout="free")
    envs.reset(seed=0)
    for name in FIELDS:
        envs.set_attr(name, values(envs, name)[::-1], mask=np.arange(envs.num_envs) % 3 > 0)
    envs.set_attr("dof_frictionloss", np.zeros(7), mask=np.arange(envs.num_envs) < 100)
    assert_match(errors(envs, states))

    envs._core.buffers.outdate_constants = lambda: None
    envs.set_attr("dof_armature", values(envs, "dof_armature")[::-1])  # The link inertias stay right.
    assert np.percentile(errors(envs, states)[0][:, 0], 99) > 1e-2


def test_draws_have_their_distributions():
    envs, m = pendulums(4000), gymnasium.make(TASK).unwrapped.model
    envs.reset(seed=0)
    factors = values(envs, "body_mass")[:, 1:] / m.body_mass[1:]
    damping, armature, gravity = (values(envs, name) for name in ("dof_damping", "dof_armature", "gravity"))
    shares = [*((factors.T - 0.5) / 1.5), np.log(damping[:, 0] / 0.01) / np.log(1000), damping[:, 1] - 1]
    shares += [(armature[:, 0] - 0.1) / 0.2, *((gravity.T[:2] + 1) / 2)]
    for share in shares:
        assert stats.kstest(share, "uniform").pvalue > 1e-3
        assert -1e-6 <= share.min() < share.max() <= 1 + 1e-6
    starts = envs.reset(seed=0)[0].T
    assert abs(np.corrcoef([*shares, *starts]) - np.eye(len(shares) + len(starts))).max() < 0.06
    assert_allclose(values(envs, "body_inertia")[:, 1:], m.body_inertia[1:] * factors[..., None], 1e-6)
    assert_array_equal(armature[:, 0], armature[:, 1])
    assert_array_equal(gravity[:, 2], -9.81)


def test_a_seed_gives_gymnasiums_starts_and_the_same_draws_whatever_the_other_worlds_do():
    envs, theirs, alone = pendulums(), gymnasium.make_vec(TASK, 6), pendulums(1)
    drawn = []
    for seed in (5, None, None):
        assert_allclose(envs.reset(seed=seed)[0], theirs.reset(seed=seed)[0], 0, 1e-8)
        alone.reset(seed=seed and seed + 2)
        drawn.append(values(envs, "body_mass"))
        assert_array_equal(values(alone, "body_mass")[0], drawn[-1][2])
    assert len(np.unique(np.array(drawn)[..., 1])) == 18

    envs.reset(seed=[5, None, 7, 8, 9, 10], options={"reset_mask": np.arange(6) < 3})
    now = values(envs, "body_mass")
    assert_array_equal(now[[0, 2]], drawn[0][[0, 2]])
    assert_array_equal(now[3:], drawn[2][3:])
    assert now[1, 1] not in np.array(drawn)
    envs.np_random = [np.random.default_rng(5 + k) for k in range(6)]
    envs.reset()
    assert_array_equal(values(envs, "body_mass"), drawn[0])


def test_a_reset_replaces_only_what_is_drawn():
    envs = pendulums()
    gains = values(envs, "actuator_gainprm") * np.arange(6)[:, None, None]
    envs.set_attr("actuator_gainprm", gains)
    envs.set_attr("gravity", (5, 5, -1))
    envs.reset(seed=0)
    assert_array_equal(values(envs, "actuator_gainprm"), gains)
    assert (abs(values(envs, "gravity")[:, :2]) <= 1).all()
    assert_array_equal(values(envs, "gravity")[:, 2], -1)
    with pytest.raises(ValueError, match="read-only"):
        envs.get_attr("gravity")[0][2] = 0


def test_bounds_change_for_the_next_draw():
    envs, mask = pendulums(), np.arange(6) < 2
    envs.reset(seed=0)
    before = values(envs, "dof_damping")
    envs.set_attr("dof_damping_range", [(20, 21), (0, 0)], mask=mask)
    envs.set_attr("dof_armature_offset", np.arange(6)[:, None] * [1, 1])
    assert_array_equal(values(envs, "dof_damping"), before)
    assert_array_equal(values(envs, "dof_damping_range")[1:3], [[(20, 21), (0, 0)], [(0.01, 10), (1, 2)]])
    envs.reset()
    damping = values(envs, "dof_damping")
    assert_array_equal(damping[:, 0] >= 20, mask)
    assert_array_equal(damping[:, 1] == 0, mask)
    assert_array_equal(values(envs, "dof_armature")[:, 0], np.arange(6))
    wider = phyz_env.make_vec(TASK, 6, vary=SOME | {"body_mass": {"scale": (1, 9), "inertia": True}})
    assert wider._core.buffers.program is envs._core.buffers.program


def test_a_snapshot_holds_the_values_the_bounds_and_the_next_draws():
    envs = pendulums(max_episode_steps=2)
    envs.reset(seed=0)
    envs.set_attr("body_mass", values(envs, "body_mass") * 2)
    snapshot = envs.world_state.snapshot()
    runs = []
    for _ in range(2):
        runs.append([np.c_[push(envs)[0], values(envs, "body_mass")] for _ in range(5)])
        envs.set_attr("body_mass_scale", (3, 4))
        envs.world_state.restore(snapshot)
    assert_array_equal(*runs)


def test_a_checkpoint_has_its_constants_worked_out_again(tmp_path):
    envs, resumed = pendulums(), pendulums()
    for seed, each in enumerate((envs, resumed)):
        each.reset(seed=seed)
    envs.save_checkpoint(tmp_path / "run.npz")
    resumed.load_checkpoint(tmp_path / "run.npz")
    assert_array_equal(push(resumed)[0], push(envs)[0])


def test_a_task_reads_its_worlds_values_by_field_and_by_name():
    def seen(m):
        by_field = [m.body_mass, m.body_subtreemass, m.opt.gravity, m.dof_invweight0, m.body_invweight0[2]]
        return [*by_field, m.body("pole").mass, m.body(1).inertia, m.joint("hinge").damping, m.actuator(0).gainprm]

    class Critic(Task):
        xml_file = "inverted_pendulum.xml"

        def reward(self, world):
            return 0.0

        def observe(self, world):
            return seen(world.model)

    envs = phyz_env.make_vec(Critic, 3, vary=SOME)
    envs.set_attr("actuator_gainprm", values(envs, "actuator_gainprm") * 2)
    m = gymnasium.make(TASK).unwrapped.model
    for k, observation in enumerate(envs.reset(seed=0)[0]):
        for name in (*SOME, "body_inertia"):
            field_of(m, name)[:] = envs.get_attr(name)[k]
        mujoco.mj_setConst(m, mujoco.MjData(m))
        assert_allclose(observation, np.hstack(seen(m)), 1e-5)


def test_copies_and_the_single_env_draw_the_same():
    vary = copy.deepcopy(SOME)
    envs = gymnasium.make_vec(f"phyz_env:phyz/{TASK}", 2, vary=vary)
    env = gymnasium.make(f"phyz_env:phyz/{TASK}", vary=vary).unwrapped
    vary.clear()
    others = [
        pickle.loads(pickle.dumps(envs)),
        gymnasium.make_vec(type(envs.spec).from_json(pendulums(2).spec.to_json())),
    ]
    single = copy.deepcopy(env)
    for seed in (3, None, 3):
        for each in (envs, *others, env, single):
            each.reset(seed=seed)
        for masses in (*(values(other, "body_mass")[0] for other in others), env.body_mass, single.body_mass):
            assert_array_equal(masses, values(envs, "body_mass")[0])
    env.np_random = np.random.default_rng(4)
    env.reset()
    assert_array_equal(env.body_mass, values(envs, "body_mass")[1])
    env.gravity = [0, 0, -2]
    assert_array_equal(env.gravity, [0, 0, -2])


def test_other_attributes_take_a_mask_too():
    envs, mask = pendulums(3), np.array([True, False, True])
    envs.set_attr("_reset_noise_scale", 0.5, mask=mask)
    assert envs.get_attr("_reset_noise_scale") == (0.5, 0.01, 0.5)
    with pytest.raises(ValueError, match="takes no mask"):
        envs.set_attr("np_random", np.random.default_rng(0).spawn(3), mask=mask)


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("body_mass", [[0, 1, 1], [0, 1, 0]], "body_mass of body 'pole' is 0 in world 1, but must be at least 1e-15"),
        ("body_mass", [0, -1, 1], "'cart' is -1 in world 0"),
        ("body_mass", [0, 1, np.nan], "must be finite"),
        ("body_mass", [1, 1, 1], "'world' is 1 in world 0, but vary does not cover it"),
        ("body_mass", [1, 1], r"shape \(3,\) or \(2, 3\), got shape \(2,\)"),
        ("body_mass", [[0, 1, 1], [0, 1]], "rows differ"),
        ("body_mass", "heavy", "must be numbers"),
        ("body_inertia", [[0, 0, 0], [1, 1, 1], [1, 2.1, 1]], "sum of the body's other two"),
        ("dof_damping", [0, -1e-9], "joint 'hinge' is -1e-09"),
        ("gravity", [0, 0, 1e11], "at most 1e"),
        ("body_mass_scale", [(1, 2), (0, 2)], r"\(0, 2\) could take body_mass of body 'cart' to 0"),
        ("body_mass_scale", (2, 1), "low <= high"),
        ("dof_damping_range", [(0, 1), (0, 1)], "0 < low"),
        ("dof_armature_offset", (np.nan, 1), "low <= high"),
        ("body_ipos", np.zeros((3, 3)), r"unless the env is built with vary=\['body_ipos'\]"),
        ("body_mass_range", (1, 2), "did you mean 'body_mass_scale'"),
    ],
)
def test_a_bad_value_changes_nothing(name, value, message):
    envs = pendulums(2)
    before = envs._core.buffers.state.numpy()
    with pytest.raises((ValueError, TypeError, AttributeError), match=message):
        envs.set_attr(name, value)
    assert_array_equal(envs._core.buffers.state.numpy(), before)
