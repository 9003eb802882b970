"""Random mixes of all supported features: many in float64, and a few on the adapter."""

import mujoco
import numpy as np
import pytest
from physics.internals import FloatWorld, floats
from physics.parity import assert_states_step_alike, sample, visited_states

from phyz_env._verify.compare import verify

AXES = np.vstack([np.eye(3), -np.eye(3)])


def enrich(spec, rng):
    """Adds what robots have beyond Gymnasium's models."""
    spec.option.integrator, spec.option.cone = rng.choice([0, 1, 3]), rng.integers(2)
    spec.option.impratio = rng.choice([1.0, 10.0])
    for geom in spec.geoms:
        geom.condim, geom.priority, geom.friction[1:] = rng.choice([1, 3, 4, 6]), rng.integers(2), [0.02, 0.01]
    for k, body in enumerate(body for body in spec.bodies[1:] if not body.mocap):
        body.name, body.gravcomp = f"body{k}", rng.choice([0.0, 0.7])
        body.geoms[0].type = rng.choice([2, 3, 4, 5, 6])
        if not body.joints:
            body.add_joint(type=mujoco.mjtJoint.mjJNT_BALL, range=[0, rng.choice([0.0, 0.6])], armature=0.02)
    for joint in spec.joints:
        joint.frictionloss = rng.choice([0.0, 0.3])
    for actuator in spec.actuators[::2]:
        actuator.set_to_position(kp=20.0, kv=rng.choice([0.0, 1.0]))
        actuator.forcerange = [-3.0, 4.0]
    if rng.random() < 0.5:
        spec.add_equality(type=rng.integers(2), objtype=mujoco.mjtObj.mjOBJ_BODY, name1="body4")


def random_model(seed, folder, rich=False, on_mocap=False):
    """Values are as often aligned or zero as not, since the link frames and the tracer treat those apart."""
    rng, spec = np.random.default_rng(seed), mujoco.MjSpec()

    def maybe(value, otherwise=0.0):
        return value if rng.random() < 0.5 else np.zeros_like(value) + otherwise

    def pose(reach):
        quat = [rng.normal(size=4), [1, 0, 0, 0], [1, *AXES[rng.integers(6)]]][rng.integers(3)]
        return {"pos": rng.uniform(-reach, reach, 3) * rng.integers(2, size=3), "quat": quat}

    def surface():
        return {
            "condim": rng.choice([1, 3]),
            "friction": [rng.uniform(0.4, 1.5), 0, 0],
            "margin": float(maybe(0.003)),
            "solref": [rng.uniform(0.01, 0.05), rng.uniform(0.7, 1.3)],
        }

    spec.compiler.degree = False
    spec.option.timestep, spec.option.integrator = 0.003, rng.integers(2)
    spec.option.density, spec.option.viscosity, spec.option.wind = maybe(10.0), maybe(0.1), maybe(rng.normal(size=3))
    spec.worldbody.add_geom(type=mujoco.mjtGeom.mjGEOM_PLANE, size=[0, 0, 1], pos=[0, 0, -0.5], **surface())

    bodies, joints = [spec.worldbody], []
    if on_mocap:
        bodies.append(spec.worldbody.add_body(mocap=True, **pose(0.3)))
    for k in range(5):
        parent = bodies[-1] if rng.random() < 0.5 else bodies[rng.integers(len(bodies))]
        bodies.append(body := parent.add_body(**pose(0.3)))
        shape = mujoco.mjtGeom.mjGEOM_CAPSULE if rng.random() < 0.5 else mujoco.mjtGeom.mjGEOM_SPHERE
        centre = rng.uniform(-0.1, 0.1, 3)
        body.add_geom(type=shape, size=rng.uniform(0.04, 0.08, 3), pos=centre, quat=rng.normal(size=4), **surface())
        body.add_site(**pose(0.1))
        if parent is bodies[0] and k < 4 and rng.random() < 0.3:
            body.add_freejoint()
            continue
        for _ in range(rng.integers(k == 4, 4)):
            joints.append(f"joint{len(joints)}")
            ref = float(maybe(rng.uniform(-0.3, 0.3)))
            body.add_joint(
                name=joints[-1],
                type=mujoco.mjtJoint.mjJNT_SLIDE if rng.random() < 0.4 else mujoco.mjtJoint.mjJNT_HINGE,
                pos=pose(0.1)["pos"],
                axis=maybe(rng.normal(size=3), AXES[rng.integers(6)]),
                ref=ref,
                range=maybe(ref + np.array([-0.3, 0.5])),
                armature=0.02,
                damping=float(maybe(0.3)),
                stiffness=float(maybe(5.0)),
                springref=float(maybe(0.2)),
            )
    tendon = spec.add_tendon(name="tendon", stiffness=float(maybe(3.0)), damping=0.1)
    for joint in joints[::2]:
        tendon.wrap_joint(joint, rng.uniform(-1, 1))
        spec.add_actuator(target=joint, trntype=mujoco.mjtTrn.mjTRN_JOINT, ctrlrange=maybe(np.array([-1.0, 0.5])))
    spec.add_actuator(target="tendon", trntype=mujoco.mjtTrn.mjTRN_TENDON)
    if rich:
        enrich(spec, rng)
    path = folder / "random.xml"
    path.write_text(spec.to_xml())
    return path


@pytest.mark.parametrize("seed", range(50))
def test_in_float64(seed, tmp_path):
    reference, cases, controls = sample(random_model(seed, tmp_path, rich=seed >= 30), 40, 0)
    m, d = reference.model, reference.data
    m.opt.tolerance = 0  # On cones, even 1e-12 of the cost leaves 1e-6 of the forces.
    for case, ctrl in zip(cases[::13], controls[0, ::13].astype(float), strict=True):
        reference.set_state(case.q, case.v)
        reference.step(ctrl)
        mujoco.mj_rnePostConstraint(m, d)
        data = FloatWorld(m).step(case.q, case.v, ctrl)
        ours = {name: getattr(data, name) for name in ("qpos", "qvel", "cinert", "cvel", "cfrc_ext")}
        ours["subtree_com"] = [data.subtree_com(body) for body in range(m.nbody)]
        for name, values in ours.items():
            theirs = getattr(d, name)
            np.testing.assert_allclose(floats(values), theirs, 0, 1e-7 * (1 + abs(theirs).max()), err_msg=name)


@pytest.mark.parametrize("seed", [2, 3])
def test_on_the_adapter(seed, tmp_path):
    report = verify(str(random_model(seed, tmp_path)), None, states=300, per_kind=200, frame_skip=2)
    print(report)
    assert report.passed


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(100, 124))
def test_substeps_of_a_team(seed, tmp_path):
    """Half of the models hang from a mocap body, and a third are stiff enough for float64."""
    m = mujoco.MjModel.from_xml_path(str(random_model(seed, tmp_path, rich=seed % 4 > 1, on_mocap=seed % 2)))
    if seed % 3 == 0:
        m.opt.impratio, m.geom_solimp[:, :2] = 100, 0.999
    m.opt.ccd_tolerance, rng = 1e-12, np.random.default_rng(seed)
    states = np.concatenate([visited_states(m, 30, 7, rng)[0] for _ in range(10)])
    assert_states_step_alike(m, states, frame_skip=3, layout="team")
