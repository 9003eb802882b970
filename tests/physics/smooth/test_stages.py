"""The traced stages, run on floats, against MuJoCo's fields. A failure here is a wrong formula, never rounding."""

import mujoco
import numpy as np
import pytest
from physics.internals import FloatWorld, candidate_pairs, floats, smooth_stages
from physics.parity import MODELS, sample

from phyz_env._load.load import find_model, model_names

GYMNASIUM = "ant half_cheetah hopper humanoid inverted_double_pendulum pusher_v5 reacher swimmer walker2d_v5"
# The wheel's rigid contact has forces of 1e16, which are rounding noise in MuJoCo too.
PATHS = [path for path in sorted(MODELS.glob("*.xml")) if path.stem != "wheel"]
PATHS += [find_model(name) for name in (*model_names(), *(f"{name}.xml" for name in GYMNASIUM.split()))]


@pytest.fixture(scope="module", params=PATHS, ids=lambda path: path.stem)
def states(request):
    """MuJoCo's model and data, and a function that puts the data in each of some states in turn."""
    reference, cases, controls = sample(request.param, 40, 3)

    def visit():
        for case, ctrl in list(zip(cases, controls[0].astype(float), strict=True))[::-1][:: 1 + len(cases) // 12]:
            reference.set_state(case.q, case.v)
            reference.data.ctrl = ctrl
            yield case.q, case.v, ctrl

    return reference.model, reference.data, visit


def assert_close(name, ours, theirs, tolerance):
    scale = 1 + abs(theirs).max(initial=0)
    np.testing.assert_allclose(floats(ours).reshape(theirs.shape), theirs, 0, tolerance * scale, err_msg=name)


def test_smooth_forces_and_acceleration(states):
    m, d, visit = states
    for state in visit():
        mujoco.mj_forward(m, d)
        for name, ours in smooth_stages(m, *state).items():
            assert_close(name, ours, getattr(d, name), 1e-10)


def test_a_step_and_all_that_a_task_reads_after_it(states):
    m, d, visit = states
    for state in visit():
        mujoco.mj_step(m, d)
        mujoco.mj_rnePostConstraint(m, d)
        data = FloatWorld(m).step(*state)
        for name in ("qpos", "qvel", "cinert", "cvel", "ten_length", "ten_velocity", "qfrc_constraint", "cfrc_ext"):
            assert_close(name, getattr(data, name), getattr(d, name), 1e-7)
        for name in ("xpos", "subtree_com"):
            assert_close(name, [getattr(data, name)(k) for k in range(m.nbody)], getattr(d, name), 1e-7)
        objects = data.objects
        for k in range(m.nsite):
            tree = objects.tree(site := objects.find(mujoco.mjtObj.mjOBJ_SITE, k))
            position = objects.kinematics.in_world(tree, objects.pose(site, tree).position)
            assert_close("site_xpos", position, d.site_xpos[k], 1e-7)


@pytest.mark.parametrize("path", PATHS, ids=lambda path: path.stem)
def test_the_pairs_are_those_that_mujoco_collides_given_a_huge_margin(path):
    spec = mujoco.MjSpec.from_file(str(path))
    spec.compiler.settotalmass = -1
    ours = candidate_pairs(spec.compile())
    for geom in spec.geoms:
        geom.margin = 10.0
    m = spec.compile()
    d = mujoco.MjData(m)
    mujoco.mj_fwdPosition(m, d)
    assert sorted(ours) == sorted({tuple(c.geom) for c in d.contact})
