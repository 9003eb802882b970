"""States that a formula would divide by zero on, and states far beyond any sense."""

import itertools

import mujoco
import numpy as np
import pytest
from env.small_models import mujoco_step
from physics.internals import candidate_pairs
from physics.parity import MODELS

from phyz_env import PhyzVectorEnv

SURFACES = (MODELS / "constraints" / "surfaces.xml").read_text()
SOURCES = {name: (MODELS / f"{name}.xml").read_text() for name in ("bodies", "cylinders", "ground", "shapes/solids")}
SOURCES["pyramids"] = SURFACES
SOURCES["cones"] = SURFACES.replace("<option", '<option cone="elliptic"')
SOURCES["heavy on light"] = """
<mujoco><worldbody>
  <geom type="plane" size="0 0 1"/>
  <body pos="0 0 0.1"><freejoint/><geom size="0.1"/></body>
  <body pos="0 0 0.3"><freejoint/><geom type="capsule" size="0.1 0.1" density="4e6"/></body>
</worldbody></mujoco>
"""
every_model = pytest.mark.parametrize("name", SOURCES)

TURNS = np.array([[1, 0, 0, 0], [0, 1, 0, 0], [1, 1, 0, 0], [1, 0, 1, 0], [1, 0, 0, 1]], float)
SHIFTS = np.vstack([np.zeros(3), np.eye(3) * 0.03, [0, 0, 1e-20], [0, 0, -0.05]])


def free_joints(m):
    return m.jnt_qposadr[m.jnt_type == mujoco.mjtJoint.mjJNT_FREE]


def aligned_poses(m):
    """For each pair, one geom on the other's centre or straight beside it, with their axes in line or square."""
    d, poses = mujoco.MjData(m), []
    mujoco.mj_kinematics(m, d)
    for pair, turn, shift in itertools.product(candidate_pairs(m), TURNS, SHIFTS):
        for moved, fixed in (pair, pair[::-1]):
            body = m.body(m.geom_bodyid[moved])
            if body.jntnum[0] and (at := m.jnt_qposadr[body.jntadr[0]]) in free_joints(m):
                q, wanted, offset = m.qpos0.copy(), np.zeros(4), np.zeros(3)
                mujoco.mju_mat2Quat(wanted, d.geom_xmat[fixed])
                mujoco.mju_mulQuat(wanted, wanted.copy(), turn / np.linalg.norm(turn))
                mujoco.mju_mulQuat(q[at + 3 : at + 7], wanted, m.geom_quat[moved] * [1, -1, -1, -1])
                mujoco.mju_rotVecQuat(offset, m.geom_pos[moved], q[at + 3 : at + 7])
                q[at : at + 3] = d.geom_xpos[fixed] + d.geom_xmat[fixed].reshape(3, 3) @ shift - offset
                poses.append(np.r_[q, np.zeros(m.nv)])
                break
    return np.array(poses)


def with_quaternions_scaled(m, scales):
    states = np.tile(np.r_[m.qpos0, np.ones(m.nv)], (len(scales), 1))
    for at in free_joints(m):
        states[:, at + 3 : at + 7] *= np.array(scales)[:, None]
    return states


def wild_states(m):
    rng, speeds = np.random.default_rng(0), 10.0 ** np.repeat([2, 3, 4, 6, 9, 19, 37], 4)
    poses = aligned_poses(m)
    fast = poses[rng.integers(len(poses), size=len(speeds))]
    fast[:, m.nq :] = rng.normal(size=(len(speeds), m.nv)) * speeds[:, None]
    buried = np.tile(np.r_[m.qpos0, np.zeros(m.nv)], (3, 1))
    buried[:, free_joints(m) + 2] = [[-10.0], [-1e5], [-1e9]]
    return np.vstack([fast, buried, with_quaternions_scaled(m, [0.0, 1e-30, 1e9, 1e30])])


def stepped(name, states, steps, **keywords):
    """The observations and the `terminated` flags of each step. With no task, only diverging ends an episode."""
    envs = PhyzVectorEnv(SOURCES[name], len(states), frame_skip=2, **keywords)
    envs.reset()
    q, v = np.split(states, [envs.world_state.nq], axis=1)
    envs.world_state.upload(q=q, v=v)
    results = [envs.step(np.zeros(envs.action_space.shape)) for _ in range(steps)]
    envs.close()
    return np.array([result[0] for result in results]), np.array([result[2] for result in results])


@every_model
def test_shapes_that_coincide_or_align_exactly_part_at_a_sane_speed(name):
    m = mujoco.MjModel.from_xml_string(SOURCES[name])
    poses = aligned_poses(m)
    observations, diverged = stepped(name, poses, 3)
    assert len(poses) >= 60
    assert not diverged.any(), np.flatnonzero(diverged.any(axis=0))

    d, fastest = mujoco.MjData(m), 0.0
    for pose in poses:
        mujoco.mj_resetData(m, d)
        d.qpos = pose[: m.nq]
        mujoco.mj_step(m, d, 6)
        fastest = max(fastest, abs(d.qvel).max())
    assert 0 < abs(observations[-1, :, m.nq :]).max() < 3 * fastest


@pytest.mark.filterwarnings("ignore:a world had more than max_contacts")
@pytest.mark.parametrize(("name", "layout"), [*((name, "free") for name in SOURCES), ("heavy on light", "lockstep")])
def test_wild_worlds_hand_out_finite_numbers_and_leave_their_neighbours_alone(name, layout):
    m = mujoco.MjModel.from_xml_string(SOURCES[name])
    wild = wild_states(m)
    calm = np.resize(aligned_poses(m)[1::7], (2 * len(wild), wild.shape[1]))
    mixed = calm.copy()
    mixed[1::2] = wild
    (expected, _), (observations, diverged) = (stepped(name, states, 3, layout=layout) for states in (calm, mixed))
    assert np.isfinite(observations).all()
    assert observations[:, ::2].tobytes() == expected[:, ::2].tobytes()
    assert diverged[0, 1::2][abs(wild[:, m.nq :]).max(axis=1) > 1e18].all()
    assert not diverged[:, ::2].any()


def test_a_quaternion_of_any_length_means_what_it_does_in_mujoco():
    m = mujoco.MjModel.from_xml_string(SOURCES["bodies"])
    states = with_quaternions_scaled(m, [0.0, 1e-30, 1e-17, 1e-12, 1e-3, -2.0, 1e9])
    expected = mujoco_step(MODELS / "bodies.xml", states, np.zeros((len(states), 0)), 2)
    np.testing.assert_allclose(stepped("bodies", states, 1)[0][0], expected, atol=1e-5)
