"""What the keyword `vary` covers, refuses and costs. Nothing here compiles a kernel."""

import re

import mujoco
import numpy as np
import pytest
from env.test_vary import EVERYTHING, KICKER
from physics.parity import MODELS

from phyz_env import PhyzVectorEnv
from phyz_env._physics.model import Model
from phyz_env._program.program import Options, build_program
from phyz_env._program.randomisation.validity import Validity
from phyz_env._program.randomisation.variation import checked_variation
from phyz_env._tasks.bare import Bare


def model_of(text=KICKER):
    return Model(mujoco.MjModel.from_xml_string(text))


def validity(vary, text=KICKER):
    return Validity(m := model_of(text), checked_variation(vary, m))


def with_option(option):
    return KICKER.replace("</mujoco>", f"{option}</mujoco>")


@pytest.mark.parametrize(
    ("vary", "message"),
    [
        ("body_mass", "a list of fields, or a dict"),
        (["body_mas"], "did you mean 'body_mass'"),
        (["geom_margin"], "'geom_margin' cannot vary"),
        ({"body_mass": (0.8, 1.2)}, "must be a dict"),
        ({"body_mass": {"scales": (1, 2)}}, "did you mean 'scale'"),
        ({"body_mass": {"scale": (1, 2), "offset": (0, 1)}}, "both scale and offset"),
        ({"body_mass": {"log": True}}, "needs a scale, an offset or a range"),
        ({"body_mass": {"scale": 2}}, "must be a pair"),
        ({"body_mass": {"scale": (1, np.nan)}}, "NaN"),
        ({"body_mass": {"scale": (1, np.inf)}}, "within 1e"),
        ({"body_mass": {"scale": (1, 2), "shared": "yes"}}, "True or False"),
        ({"body_mass": {"names": "arm"}}, "no body 'arm'"),
        ({"body_mass": {"names": "arm*"}}, "no body 'arm"),
        ({"body_mass": {"names": []}}, "is empty"),
        ({"body_mass": {"names": [True, False]}}, "names and indices"),
        ({"body_mass": {"names": "world"}}, "it has no mass"),
        ({"body_mass": {"offset": (-1, 0)}}, "body_mass of body 'leg' to -0.47"),
        ({"body_mass": [{"scale": (0.1, 1)}, {"names": "trunk", "offset": (-1, 0)}]}, "body 'trunk' to -0.68"),
        ({"body_mass": {"scale": (1, 1e10)}}, "beyond 1e"),
        ({"body_inertia": {"scale": (1, 2), "columns": 0}}, "no option 'columns'"),
        ({"body_ipos": {"offset": (0, 1), "columns": [3]}}, "one or more of 0 to 2"),
        ({"geom_friction": {"offset": (-0.4, 0)}}, "geom 'floor' to -0.1, but it must be at least 0"),
        ({"geom_friction": {"offset": (-0.1, 0), "columns": 1}}, "at least 0"),
        ({"pair_friction": {"range": (-0.04, 1)}}, "at least 0"),
        ({"dof_damping": {"offset": (-0.2, 0)}}, "joint 'hip' to -0.1"),
        ({"dof_armature": {"scale": (1, 2)}}, "no effect on dof_armature, which is 0"),
        ({"dof_frictionloss": {"range": (0, 1), "log": True}}, "0 < low"),
        ({"actuator_kd": {"offset": (-0.3, 0)}}, "make the gain negative"),
        ({"actuator_gainprm": {"range": (0, 1), "columns": 1}}, "use none of its columns"),
        ({"gravity": {"names": "z"}}, "no option 'names'"),
    ],
)
def test_a_bad_declaration_is_refused(vary, message):
    with pytest.raises((ValueError, TypeError), match=message):
        PhyzVectorEnv(KICKER, vary=vary)


@pytest.mark.parametrize(
    ("flag", "name"),
    [
        ("gravity", "gravity"),
        ("damper", "dof_damping"),
        ("frictionloss", "dof_frictionloss"),
        ("contact", "geom_friction"),
        ("actuation", "actuator_kp"),
    ],
)
def test_what_a_flag_switches_off_cannot_vary(flag, name):
    with pytest.raises(ValueError, match=f'{flag}="disable"'):
        PhyzVectorEnv(with_option(f'<option><flag {flag}="disable"/></option>'), vary=[name])


def test_gains_need_actuators_that_have_them():
    with pytest.raises(ValueError, match="actuation='joints'"):
        PhyzVectorEnv(KICKER, actuation="joints", vary=["actuator_gainprm"])
    with pytest.raises(ValueError, match="no actuator with"):
        PhyzVectorEnv("cartpole", vary=["actuator_kp"])
    with pytest.raises(ValueError, match="it has no bias"):
        PhyzVectorEnv("cartpole", vary={"actuator_biasprm": {"names": 0}})


def test_a_velocity_servo_keeps_its_gain_with_its_kd():
    text = KICKER.replace('position joint="hip" kp="8"', 'velocity joint="hip"')
    (draw,) = validity({"actuator_kd": {"range": (1, 2)}}, text).variation.draws
    assert [target[:3] for target in draw.targets] == [("actuator_gainprm", 0, 1), ("actuator_biasprm", 2, -1)]


def test_an_offset_must_not_break_the_triangle_inequality():
    text = KICKER.replace("<freejoint/>", '<freejoint/><inertial pos="0 0 0" mass="1" diaginertia="2 1.1 1"/>')
    validity({"body_inertia": {"names": "trunk", "offset": (-0.09, 0)}}, text)
    with pytest.raises(ValueError, match="triangle inequality"):
        validity({"body_inertia": {"names": "trunk", "offset": (-0.11, 0)}}, text)


def test_the_least_friction_follows_the_draws_in_turn():
    draws = [{"names": "floor", "range": (0.2, 1)}, {"names": "floor", "scale": (0.5, 2)}]
    least = validity({"geom_friction": draws}).least_friction
    assert list(least) == ["geom_friction"]
    np.testing.assert_allclose(least["geom_friction"][:, 0], [0.1, *model_of().geom_friction[1:, 0]])


def test_a_floating_base_varies_only_by_name_and_evenly():
    assert validity(["dof_damping"]).variation.entries == (("dof_damping", (6,)),)
    check = validity({"dof_damping": {"names": [0, 1]}}).check_values
    check("dof_damping", np.array([[1, 1, 1, 2, 3, 4, 5.0]]), [0])
    with pytest.raises(ValueError, match="free joint's three translations"):
        check("dof_damping", np.array([[1, 1, 2, 2, 3, 4, 5.0]]), [0])


def program(m, vary):
    return build_program(m, Bare(), Options(variation=checked_variation(vary, m)))


def test_only_what_is_declared_takes_memory():
    m = model_of()
    rows = program(m, None).state.rows
    assert program(m, {}).source == program(m, None).source
    assert program(m, {"geom_friction": {"names": "floor"}}).state.rows == rows + 3
    assert program(m, EVERYTHING).state.rows > rows + 80


def test_the_code_for_contacts_does_not_grow_with_the_pairs():
    def selects(count):
        m = model_of((MODELS / "crowd.xml").read_text().replace('count="18"', f'count="{count}"'))
        source = program(m, {"geom_friction": {"names": list(range(0, m.ngeom, 2))}, "body_mass": {}}).source
        return re.search(r"fn make_constraint.*?\n}", source, re.DOTALL)[0].count("select(")

    assert selects(40) == selects(18)
