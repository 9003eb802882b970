"""A task finds the links on a URDF's fixed joints. The oracle is MuJoCo with those links as bodies of their own."""

import mujoco
import numpy as np
import pytest
from load.urdfs import collision, inertial, joint, link, urdf
from numpy.testing import assert_allclose

import phyz_env
from phyz_env.tasks import Task, TaskError

ROBOT = urdf(
    link("base", inertial(2)),
    link("imu"),
    link("shin", inertial(), collision(xyz="0.3 0 -0.3")),
    link("ankle"),
    link("foot", inertial(0.2), collision(xyz="0 0.02 0")),
    joint("base", "imu", "fixed", "0.1 0.2 0.3", "0.5 0 1"),
    joint("base", "shin", xyz="0 0 -0.2"),
    joint("shin", "ankle", "fixed", "0 0 -0.2", "0.1 0.2 0.3"),
    joint("ankle", "foot", "fixed", "0 0 -0.1", "0 0.4 0"),
)
LINKS = ("imu", "ankle", "foot")
START = [0, 0, 0.585, 1, 0, 0, 0, 0.05], [0.1, 0.2, -0.3, 0.4, 0.5, 0.6, 0.7]


class Links(Task):
    xml_file, frame_skip = ROBOT, 1

    def reset(self, world):
        world.qpos, world.qvel = (
            np.array(x[-len(own) :]) for x, own in zip(START, (world.qpos, world.qvel), strict=True)
        )

    def reward(self, world):
        return 0.0

    def observe(self, world):
        bodies = {name: world.body(name) for name in (*LINKS, "base", "shin")}
        poses = {name: [x.xpos, x.xmat.ravel(), x.angvel, x.linvel] for name, x in bodies.items()}
        return poses | {f"on {name}": [x.touches(), x.contact_force()] for name, x in bodies.items()}


def stepped(floating, fused):
    spec = mujoco.MjSpec.from_string(ROBOT)
    spec.compiler.fusestatic = fused
    if floating:
        spec.body("base").add_freejoint()
        spec.worldbody.add_geom(type=mujoco.mjtGeom.mjGEOM_PLANE, size=(0, 0, 1))
    d = mujoco.MjData(m := spec.compile())
    d.qpos, d.qvel = START[0][-m.nq :], START[1][-m.nv :]
    mujoco.mj_step(m, d)
    return m, d


@pytest.mark.parametrize("floating", [True, False])
def test_a_link_has_its_own_pose_velocity_and_contacts(floating):
    envs = phyz_env.make_vec(Links, 1, floating_base=floating, ground=floating)
    envs.reset()
    seen = envs.step(np.zeros((1, 0)))[0]

    m, d = stepped(floating, fused=False)
    velocity = np.zeros(6)
    for name in (*LINKS, "base"):
        mujoco.mj_objectVelocity(m, d, mujoco.mjtObj.mjOBJ_XBODY, m.body(name).id, velocity, 0)
        assert_allclose(seen[name][0], [*d.body(name).xpos, *d.body(name).xmat, *velocity], atol=1e-5)

    m, d = stepped(floating, fused=True)  # A contact's softness depends on its body's centre of mass.
    expected, force = {name: np.zeros(4) for name in (*LINKS, "base", "shin")}, np.zeros(6)
    assert d.ncon == 2 * floating
    for k, contact in enumerate(d.contact):
        mujoco.mj_contactForce(m, d, k, force)
        for name in ("shin", "foot") if contact.geom2 == m.ngeom - 1 else ("shin",):
            expected[name][0] = 1
            expected[name][1:] += force[:3] @ contact.frame.reshape(3, 3)
    for name, values in expected.items():
        assert_allclose(seen[f"on {name}"][0], values, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize(
    ("read", "message"),
    [
        (lambda world: world.body("foot").subtree_com, "'foot' has no subtree_com: it is fixed to body 'shin'"),
        (lambda world: world.body("toe").xpos, "no body 'toe'.*'foot'"),
    ],
)
def test_what_a_link_lacks(read, message):
    class Reading(Links):
        def observe(self, world):
            return read(world)

    with pytest.raises(TaskError, match=message):
        phyz_env.make_vec(Reading, 1)


def test_the_mass_of_a_link_varies_with_its_body():
    with pytest.raises(ValueError, match="its mass is part of body 'shin'"):
        phyz_env.PhyzVectorEnv(ROBOT, vary={"body_mass": {"names": "foot", "scale": (1, 2)}})
