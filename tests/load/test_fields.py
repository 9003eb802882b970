"""Every field of MuJoCo's model is simulated, has no effect, or is refused. A new MuJoCo's fields fail here."""

import copy
import itertools
from collections import Counter

import mujoco
import numpy as np
import pytest
from load.test_refusals import model_text

from phyz_env import UnsupportedModelError
from phyz_env._load import fields
from phyz_env._load.fields import field_names, field_value
from phyz_env._load.unsupported import check_supported

GROUPS = (fields.SIMULATED, fields.REFUSED, fields.DERIVED, fields.DORMANT, fields.NO_EFFECT)
KINDS = {"flex": 80, "plugin_": 4, "oct_": 4, "cam_": 17, "light_": 22, "skin_": 22, "tex_": 9, "mat_": 10}
KINDS |= {"numeric_": 3, "text_": 3, "tuple_": 5, "name_": 23}  # how many fields each prefix stands for

USER = " ".join(f'nuser_{kind}="1"' for kind in ("body", "jnt", "geom", "site", "tendon", "actuator", "sensor"))
BUSY = f"""
<mujoco>
  <size {USER}/>
  <asset><mesh name="wedge" vertex="0 0 0  .1 0 0  0 .1 0  0 0 .1"/></asset>
  <worldbody>
    <geom name="floor" type="plane" size="0 0 1"/><site name="a" pos="0 0 1"/><camera/><light/>
    <body pos="0 0 .09"><joint name="hinge" axis="0 1 0"/><geom name="ball" size=".1" pos=".2 0 0"/></body>
    <body pos="1 0 -.001"><freejoint/><geom type="mesh" mesh="wedge"/><site name="b" size=".2"/></body>
  </worldbody>
  <contact><pair geom1="floor" geom2="ball"/></contact>
  <tendon><spatial name="cord" stiffness="1"><site site="a"/><site site="b"/></spatial></tendon>
  <actuator><position joint="hinge"/><motor tendon="cord"/></actuator>
  <sensor><touch site="b"/><rangefinder site="a"/></sensor>
  <keyframe><key ctrl="1 1"/></keyframe>
</mujoco>
"""


@pytest.fixture
def m():
    return mujoco.MjModel.from_xml_string(BUSY)


def change(m, name):
    if isinstance(value := field_value(m, name), np.ndarray):
        value += 1
    else:
        setattr(m.opt, name.removeprefix("opt."), value + 1)


def test_each_field_is_in_one_list(m):
    assert fields.unknown_fields(m) == []
    assert set().union(*GROUPS) <= set(field_names(m))
    assert not any(a & b for a, b in itertools.combinations(GROUPS, 2))
    kinds = fields.REFUSED_KINDS + fields.NO_EFFECT_KINDS
    assert Counter(kind for name in field_names(m) for kind in kinds if name.startswith(kind)) == KINDS


@pytest.mark.parametrize("name", sorted(fields.REFUSED))
def test_a_refused_field_must_have_its_default(m, name):
    check_supported(m, "the model")
    change(m, name)
    with pytest.raises(UnsupportedModelError):
        check_supported(m, "the model")


def test_mujoco_ignores_the_settings_that_are_said_to_have_no_effect(m):
    def motion(m):
        d = mujoco.MjData(m)
        mujoco.mj_resetDataKeyframe(m, d, 0)
        mujoco.mj_step(m, d, 20)
        return np.r_[d.qpos, d.qvel, d.sensordata]

    choices = (
        "tendon_tensionref",
        "tree_sleep_policy",
        "actuator_ctrlspec",
        "opt.sdf_initpoints",
        "opt.sdf_iterations",
    )
    names = [name for name in field_names(m) if name in fields.DORMANT | fields.NO_EFFECT]
    names += [name for name in field_names(m) if name.startswith(fields.NO_EFFECT_KINDS)]
    numbers = [name for name in names if np.asarray(field_value(m, name)).dtype.kind == "f"]
    searches = ("opt.tolerance", "opt.ls_tolerance", "opt.ccd_tolerance")
    for name in sorted({*numbers, *choices} - {*searches}):
        change(changed := copy.copy(m), name)
        np.testing.assert_array_equal(motion(changed), motion(m), name)


@pytest.mark.parametrize(
    ("name", "parts"),
    [
        ("jnt_margin", {"joint": 'margin="0.1"'}),
        ("geom_solimp", {"geom": 'solimp="0.5 0.6 0.1"'}),
        ("opt.impratio", {"option": 'impratio="2"'}),
        ("opt.wind", {"option": 'wind="0 1 0"'}),
        ("key_mpos", {"world": '<body mocap="true"/>', "rest": "<keyframe><key/></keyframe>"}),
    ],
)
def test_a_field_of_a_later_mujoco_is_refused_unless_it_has_its_default(name, parts, monkeypatch):
    derived = {"dof_Madr", "geom_rbound", "mesh_graph", "bvh_aabb", "actuator_acc0", "sensor_adr"}
    monkeypatch.setattr(fields, "_KNOWN", fields._KNOWN - {name} - derived)
    check_supported(mujoco.MjModel.from_xml_string(BUSY), "the model")
    with pytest.raises(UnsupportedModelError, match=f"simulate:\n  - {name}, a field that is new in MuJoCo [\\d.]+$"):
        check_supported(mujoco.MjModel.from_xml_string(model_text(**parts)), "the model")
