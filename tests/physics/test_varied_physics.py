"""A model with varied fields against MuJoCo with the same edit and `mj_setConst`, in float64."""

import mujoco
import numpy as np
import pytest
from physics.constraint.test_constraint_kinds import ELLIPTIC, compiled, text_of, visit
from physics.internals import FloatWorld, floats
from physics.parity import MODELS

from phyz_env._physics.model import Model
from phyz_env._physics.varied import VariedModel
from phyz_env._program.randomisation.variation import DYNAMICS_FIELDS as FIELDS
from phyz_env._program.randomisation.variation import checked_variation
from phyz_env._verify.reference import converge

INERTIAL = ["body_mass", "body_inertia", "body_ipos", "dof_armature"]
FRICTIONS = ["geom_friction", "pair_friction"]
WEIGHTS = ("body_invweight0", "dof_invweight0", "tendon_invweight0")


def puppet(integrator="implicitfast"):
    return (MODELS / "smooth" / "puppet.xml").read_text().replace("implicitfast", integrator)


def field_of(m, name):
    return m.opt.gravity if name == "gravity" else getattr(m, name)


class Edited:
    """Random values in what `vary` declares: in `theirs`, an `MjModel`, and in the cells of `ours`."""

    def __init__(self, text, vary):
        nominal, rng = Model(compiled(text)), np.random.default_rng(1)
        masks = checked_variation(vary, nominal).masks(nominal)
        spec = mujoco.MjSpec.from_string(text)
        for body, moved in zip(spec.bodies, masks.get("body_ipos", ()), strict=False):
            body.simple = not moved.any()
        m = self.theirs = spec.compile()
        converge(m)
        m.opt.tolerance, m.opt.ls_tolerance = 0.0, 1e-8
        self.cells = {}
        self.ours = VariedModel(nominal, masks, self.cells.__getitem__)
        for name, mask in masks.items():
            field_of(m, name)[mask] = self._changed(name, field_of(m, name), rng)[mask]
            self.write(name, field_of(m, name))
        mujoco.mj_setConst(m, mujoco.MjData(m))
        self.cells.update(self.ours.derive())

    def write(self, name, values):
        cells = self.ours.cells[name]
        self.cells.update(zip(cells[cells >= 0].tolist(), values[cells >= 0].tolist(), strict=True))

    def _changed(self, name, values, rng):
        if name.startswith("dof_"):
            return values + rng.uniform(0.01, 0.05, self.theirs.njnt)[self.theirs.dof_jntid]
        if name in ("body_ipos", "gravity"):
            return values + rng.normal(0, 1 if name == "gravity" else 0.02, values.shape)
        if name.startswith("actuator_"):  # One factor for gain and bias, so that a servo stays one.
            return values * np.linspace(0.5, 1.5, len(values))[:, None]
        if name == "body_inertia":
            return values * rng.uniform(0.5, 2, (len(values), 1)) + rng.uniform(0, 0.3, values.shape) * values.min()
        return values * rng.uniform(0.5, 2, values.shape)

    def error(self, count=30, every=10):
        """The worst over some states, relative to each field's size."""
        errors = []
        for k, (start, d) in enumerate(visit(self.theirs, count)):
            if k % every == every - 1:
                fresh = mujoco.MjData(self.theirs)  # without activations
                fresh.qpos, fresh.qvel, fresh.ctrl = start
                mujoco.mj_step(self.theirs, d := fresh)
                mujoco.mj_rnePostConstraint(self.theirs, d)
                ours = FloatWorld(self.theirs, self.ours).step(*start)
                found = {
                    name: getattr(ours, name) for name in ("qvel", "qfrc_constraint", "cinert", "cvel", "cfrc_ext")
                }
                found["subtree_com"] = [ours.subtree_com(b) for b in range(self.theirs.nbody)]
                found["sensordata"] = [x for k in range(self.theirs.nsensor) for x in ours.sensor(k)]
                for name, values in found.items():
                    theirs = getattr(d, name)
                    errors.append(abs(floats(values) - theirs).max(initial=0) / (1 + abs(theirs).max(initial=0)))
        return max(errors)


@pytest.mark.parametrize("name", FIELDS)
def test_each_field_by_itself(name):
    text = text_of("surfaces" if name in FRICTIONS else "rubbing", {})
    text = text.replace('<motor joint="lift" gear="15"/>', '<position joint="lift" kp="60" kv="3"/>')
    edited = Edited(text, [name])
    assert edited.error(20) < 1e-6
    edited.write(name, getattr(edited.ours.nominal, name))
    edited.cells.update(edited.ours.derive())
    assert edited.error(20) > 1e-4


@pytest.mark.parametrize(
    "text",
    [
        pytest.param(text_of("rubbing", {}), id="rubbing"),
        pytest.param(text_of("equalities", {}), id="equalities"),
        pytest.param(text_of("surfaces", {}), id="pyramidal"),
        pytest.param(text_of("surfaces", ELLIPTIC), id="elliptic"),
    ],
)
def test_all_fields_together_and_not_with_stale_constants(text):
    absent = ["actuator_biasprm", *([] if "<pair" in text else FRICTIONS)]
    edited = Edited(text, [name for name in FIELDS if name not in absent])
    assert edited.error() < 1e-6
    for name in WEIGHTS:
        edited.write(name, getattr(edited.ours.nominal, name))
    assert edited.error(10) > 1e-3


@pytest.mark.parametrize("integrator", ["Euler", "implicitfast", "RK4"])
def test_fluid_gravity_compensation_and_every_kind_of_actuator(integrator):
    vary = [name for name in FIELDS if name not in (*FRICTIONS, "dof_frictionloss")]
    assert Edited(puppet(integrator), vary).error(4, 4) < 1e-9


def test_a_servo_whose_gain_parts_from_its_bias_no_longer_takes_the_short_way_round():
    text = """<mujoco><worldbody><body><joint name="ball" type="ball"/><geom size="0.3"/></body></worldbody>
    <actuator><position joint="ball" gear="0 0.02 0" kp="500"/></actuator></mujoco>"""
    for vary in (["actuator_gainprm"], ["actuator_kp"]):
        assert Edited(text, vary).error(10) < 1e-9


@pytest.mark.parametrize(
    "vary", [*([name] for name in INERTIAL), INERTIAL, {"body_mass": {"names": ["wing", "stage"]}}]
)
def test_derived_constants_are_those_of_mj_setconst(vary):
    """The puppet has simple bodies of both kinds, mocap bodies, and tendons between trees."""
    edited = Edited(puppet(), vary)
    assert {1, 2} <= set(edited.ours.nominal.body_simple)
    for name in (*WEIGHTS, "body_subtreemass"):
        np.testing.assert_allclose(floats(getattr(edited.ours, name)), getattr(edited.theirs, name), 1e-10, 1e-12)
    assert not np.allclose(edited.theirs.dof_invweight0, edited.ours.nominal.dof_invweight0)


@pytest.mark.parametrize("rule", ["max", "geometric", "min"])
def test_some_geoms_and_bodies_vary_among_others(rule):
    text = text_of("surfaces", {'impratio="3"': f'fricmix="{rule}"'})
    vary = {"geom_friction": {"names": ["floor", "finger"]}, "pair_friction": {"names": 1}, "body_mass": {"names": 1}}
    assert Edited(text, vary).error() < 1e-6


def test_sensors_see_the_worlds_own_masses():
    kinds = [f'<subtree{kind} body="arm"/>' for kind in ("com", "linvel", "angmom")]
    kinds += [f'<{kind} site="upper"/>' for kind in ("force", "torque", "accelerometer")]
    kinds += ['<framelinvel objtype="body" objname="forearm"/>', '<framepos objtype="body" objname="forearm"/>']
    text = puppet().replace("</mujoco>", f"<sensor>{''.join(kinds)}</sensor></mujoco>")
    assert Edited(text, [*INERTIAL, "gravity"]).error(4, 4) < 1e-9


def test_a_massless_body_can_take_a_load_and_lose_it_again():
    text = """<mujoco><option density="100" viscosity="0.1"/><worldbody><body>
      <joint type="ball"/><geom size="0.1" pos="0.1 0 0"/><body name="load" pos="0 0.3 0"/>
    </body></worldbody></mujoco>"""
    edited = Edited(text, {"body_mass": {"names": "load"}})
    assert edited.error(10) < 1e-9
    edited.theirs.body_mass[2] = 3.0
    mujoco.mj_setConst(edited.theirs, mujoco.MjData(edited.theirs))
    assert edited.error(10) > 1e-3
    edited.write("body_mass", edited.theirs.body_mass)
    edited.cells.update(edited.ours.derive())
    assert edited.error(10) < 1e-9
