"""Changes each attribute that MuJoCo's model editor has, one at a time: the model is refused, or moves as in MuJoCo.

The attributes are found by inspection, so a feature that a new MuJoCo adds to these elements is tried too.
"""

import mujoco
import numpy as np
import pytest
from physics.internals import FloatWorld, floats

from phyz_env import UnsupportedModelError
from phyz_env._load.unsupported import check_supported
from phyz_env._physics.model import Model
from phyz_env._physics.team.engine import needs_team
from phyz_env._verify.reference import converge

# At STATE the hinge is past its limit, and the limb presses on the floor and on the ball.
MODEL = """
<mujoco>
  <compiler angle="radian"/>
  <option density="20" viscosity="0.1"/>
  <worldbody>
    <geom name="floor" type="plane" size="0 0 1" friction="0.6"/>
    <body name="limb" pos="0 0 0.085">
      <joint name="hinge" axis="0.1 1 0.2" range="-0.1 0.19" stiffness="2" damping="0.1"/>
      <geom name="limb" type="capsule" size="0.04 0.1" pos="0.12 0 0" euler="0 1.6 0" friction="0.5"/>
    </body>
    <body name="ball" pos="0.15 0.01 0.14">
      <joint name="free" type="free"/>
      <geom size="0.05" friction="0.4"/>
    </body>
  </worldbody>
  <tendon><fixed name="tendon" stiffness="3" damping="0.2"><joint joint="hinge" coef="0.7"/></fixed></tendon>
  <actuator>
    <motor name="motor" joint="hinge" ctrlrange="-1 1"/>
    <motor name="winch" tendon="tendon"/>
  </actuator>
</mujoco>
"""
Q = np.array([0.22, 0.15, 0.01, 0.14, 1, 0, 0, 0])
V = np.array([0.6, 0.1, -0.2, -0.2, 1.0, -2.0, 0.5])
CTRL = np.array([1.5, -0.7])

ELEMENTS = {
    "option": lambda spec: spec.option,
    "compiler": lambda spec: spec.compiler,
    "body": lambda spec: spec.body("limb"),
    "free body": lambda spec: spec.body("ball"),
    "hinge": lambda spec: spec.joint("hinge"),
    "free joint": lambda spec: spec.joint("free"),
    "geom": lambda spec: spec.geom("limb"),
    "plane": lambda spec: spec.geom("floor"),
    "tendon": lambda spec: spec.tendon("tendon"),
    "motor": lambda spec: spec.actuator("motor"),
    "tendon motor": lambda spec: spec.actuator("winch"),
}
BITS = {"disableflags": int(mujoco.mjtDisableBit.mjNDISABLE), "enableflags": int(mujoco.mjtEnableBit.mjNENABLE)}
# The reference is MuJoCo converged, by its Newton solver.
HINTS = {"solver", "iterations", "ls_iterations", "tolerance"}


def other_values(name, value):
    if name in BITS:
        return [1 << k for k in range(BITS[name])]
    if hasattr(value, "__members__"):
        return [x for x in value.__members__.values() if not x.name.startswith("mjN")]
    if isinstance(value, bool):
        return [not value]
    if isinstance(value, int):
        return [k for k in range(7) if k != value]
    if isinstance(value, float):
        return [value * 1.3 + 0.011, 0.0, -0.011]
    if isinstance(value, np.ndarray) and value.dtype.kind == "f":
        places = np.arange(len(value))
        single = [np.where(places == k, x, value) for k in places[:6] for x in other_values("", float(value[k]))]
        changed = [*single, (places + 1) * 0.011, (places + 1) * -0.011]
        return [x for x in changed if (x != value).any() and (x.any() or name != "quat")]  # XML has no zero quat.
    return []


def changes(element):
    for name, member in vars(type(element)).items():
        if isinstance(member, property) and member.fset and name not in HINTS:
            yield from ((name, value) for value in other_values(name, getattr(element, name)))


def mujoco_step(m):
    converge(m)
    d = mujoco.MjData(m)
    d.qpos, d.qvel, d.ctrl = Q, V, CTRL
    mujoco.mj_step(m, d)
    return d


def test_the_state_exercises_limits_and_both_groups_of_contacts():
    d = mujoco_step(mujoco.MjModel.from_xml_string(MODEL))
    pushing = d.efc_force > 0
    assert pushing[d.efc_type == mujoco.mjtConstraint.mjCNSTR_LIMIT_JOINT].any()
    assert sorted(c.geom1 == 0 for c in d.contact if pushing[c.efc_address : c.efc_address + 4].any()) == [False, True]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", ELEMENTS)
def test_each_change_is_refused_or_simulated(kind, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)  # for MuJoCo's log
    original, wrong, simulated = mujoco.MjSpec.from_string(MODEL), [], 0
    for name, value in changes(ELEMENTS[kind](original)):
        spec = original.copy()
        try:
            setattr(ELEMENTS[kind](spec), name, value)
            m = spec.compile()
        except (ValueError, TypeError):
            continue
        try:
            check_supported(m, "the model")
        except UnsupportedModelError:
            continue
        if m.nq == len(Q) and not needs_team(Model(m)):  # What a team alone has cannot run on floats.
            theirs, ours = mujoco_step(m), FloatWorld(m).step(Q, V, CTRL)
            error = abs(np.r_[floats(ours.qpos) - theirs.qpos, floats(ours.qvel) - theirs.qvel]).max()
            simulated += 1
            if not error < 1e-6:
                wrong.append(f"{name} = {value}: {error:.1e}")
    print(f"{simulated} changes were simulated")
    assert simulated > 20
    assert not wrong, "\n".join(wrong)
