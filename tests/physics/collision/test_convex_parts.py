"""The parts of the test of convex contact, on a small model of meshes, and that each can fail."""

import mujoco
import pytest
from physics.parity import MODELS

from phyz_env._load.load import NO_EDITS, resolve_model
from phyz_env._verify import convex, floats, posed

PATH = MODELS / "shapes" / "solids.xml"


def test_the_step_meets_the_bounds_on_mujocos_contacts_and_the_pairs_agree():
    fed, depth, normal = convex.verify_convex(PATH, NO_EDITS, 200, 60)
    assert fed.states == 200
    assert fed.median <= 1e-5
    assert depth.states == normal.states > 400
    assert max(fed.tail, depth.tail, normal.tail) <= 1e-3


def test_a_wrong_hull_fails_only_the_pairs(monkeypatch):
    def swollen(m, hulls=posed.colliding_hulls):
        return {k: hull._replace(points=hull.points * 1.0001) for k, hull in hulls(m).items()}

    monkeypatch.setattr(posed, "colliding_hulls", swollen)
    monkeypatch.setattr(convex, "_FED_STATES", 10)
    fed, depth, _ = convex.verify_convex(PATH, NO_EDITS, 200, 60)
    assert (fed.passed, depth.passed) == (True, False)


def test_a_wrong_friction_fails_only_the_step(monkeypatch):
    def slippery(m, model=floats.Model):
        m = mujoco.MjModel.from_xml_path(str(PATH))
        m.geom_friction[:] = m.geom_friction * 0.98
        return model(m)

    monkeypatch.setattr(floats, "Model", slippery)
    monkeypatch.setattr(convex, "_FED_STATES", 10)
    assert [row.passed for row in convex.verify_convex(PATH, NO_EDITS, 200, 60)] == [False, True, True]


def bar_through_a_disc(height):
    return resolve_model(f"""<mujoco><option gravity="0 0 0"/><worldbody>
      <body pos=".3 .2 .1" euler="20 30 40"><geom type="cylinder" size=".05 .02" solimp=".01 .01"/></body>
      <body pos=".3 .2 .1" euler="20 30 40"><joint/><geom type="box" size=".1 .008 .008" pos=".1 0 {height}"/></body>
    </worldbody></mujoco>""")


@pytest.mark.parametrize(("height", "ties"), [(0.0, True), (1e-6, False)])
def test_the_opposite_normal_passes_only_where_both_ways_out_tie(height, ties, monkeypatch):
    def opposite(*args, ours=posed.PosedPairs.ours):
        contacts = ours(*args)
        contacts[..., posed.NORMAL] *= -1
        return contacts

    monkeypatch.setattr(posed.PosedPairs, "ours", opposite)
    monkeypatch.setattr(convex, "_FED_STATES", 1)
    monkeypatch.setattr(convex, "_TIE_TRIES", 30)
    assert convex.verify_convex(bar_through_a_disc(height), NO_EDITS, 30, 0)[2].passed == ties


def test_a_model_without_convex_contacts_has_no_parts():
    assert convex.verify_convex(MODELS / "ground.xml", NO_EDITS, 20, 0) == []
