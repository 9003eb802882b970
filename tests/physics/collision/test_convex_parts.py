"""The parts of the test of convex contact, on a small model of meshes, and that each can fail."""

import mujoco
from physics.parity import MODELS

from phyz_env._load.load import NO_EDITS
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


def test_a_model_without_convex_contacts_has_no_parts():
    assert convex.verify_convex(MODELS / "ground.xml", NO_EDITS, 20, 0) == []
