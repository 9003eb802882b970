"""The team engine against MuJoCo, on a sample of the models. `pytest --team` gives it every other test too."""

import pytest
from physics.constraint.test_constraint_kinds import ELLIPTIC, text_of
from physics.parity import MODELS, PER_KIND, assert_within_bounds

from phyz_env._verify.compare import verify

SAMPLE = ("crowd", "shapes/solids", "shapes/terrain", "smooth/puppet", "constraints/equalities")
ALL = sorted(path.relative_to(MODELS).with_suffix("").as_posix() for path in MODELS.rglob("*.xml"))


def assert_team_matches(model, task=None, **keywords):
    report = verify(model, task, states=300, per_kind=PER_KIND, layout="team", **keywords)
    assert_within_bounds(report, {kind for kind, count in report.kinds.items() if count})


@pytest.mark.parametrize("name", [pytest.param(name, marks=[pytest.mark.slow] * (name not in SAMPLE)) for name in ALL])
def test_model(name):
    assert_team_matches(str(MODELS / f"{name}.xml"))


def test_elliptic_cones_of_every_dimension():
    assert_team_matches(text_of("surfaces", ELLIPTIC))


@pytest.mark.loop_cap
def test_a_task_that_observes_contact_forces_under_rk4():
    assert_team_matches(None, "Ant-v5")
