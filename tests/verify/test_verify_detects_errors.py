"""`verify` must fail when the two simulators differ, in the rows that the difference concerns."""

import numpy as np
import pytest
from physics.parity import MODELS

from phyz_env._verify import compare, reference
from phyz_env._verify.compare import Row, verify


def failures(report):
    assert ("OUT OF BOUNDS" in str(report)) == (not report.passed)
    return {row.name.strip() for row in report.rows if not row.passed}


@pytest.fixture
def scale_in_mujoco(monkeypatch):
    def install(field, factor):
        def converge(model, original=reference.converge):
            original(model)
            getattr(model, field)[:] *= factor

        monkeypatch.setattr(reference, "converge", converge)

    return install


@pytest.mark.xdist_group("Hopper-v5")
@pytest.mark.parametrize(
    ("field", "factor", "row"),
    [
        ("body_mass", 1.001, "q and v"),
        ("dof_damping", 1.01, "q and v"),
        ("actuator_gear", 1.001, "q and v, second step"),
        ("geom_friction", 1.01, "with a plane-capsule contact"),
        ("geom_solref", 1.01, "with a capsule-capsule contact"),
        ("jnt_solref", 1.01, "with a hinge limit"),
    ],
)
def test_slightly_different_physics_fails(scale_in_mujoco, field, factor, row):
    scale_in_mujoco(field, factor)
    assert row in failures(verify(None, "Hopper-v5", states=200, per_kind=100))


@pytest.mark.xdist_group("Pusher-v5")
def test_a_contact_that_random_actions_miss_is_still_judged(scale_in_mujoco):
    scale_in_mujoco("geom_margin", 1.5)
    assert "with a capsule-cylinder contact" in failures(verify(None, "Pusher-v5", states=200, per_kind=100))


@pytest.mark.xdist_group("Hopper-v5")
@pytest.mark.parametrize(
    ("keywords", "rows"),
    [
        ({"ctrl_cost_weight": 0.01}, {"reward", "info reward_ctrl"}),
        ({"terminate_when_unhealthy": False}, {"terminated"}),
    ],
)
def test_a_different_task_fails_only_its_own_rows(monkeypatch, keywords, rows):
    monkeypatch.setattr(compare, "TaskReference", lambda task, given: reference.TaskReference(task, given | keywords))
    assert failures(verify(None, "Hopper-v5", states=200, per_kind=0)) == rows


@pytest.mark.parametrize(
    ("errors", "passed"),
    [([9e-6] * 199 + [1.0], True), ([2e-5] * 200, False), ([0.0] * 196 + [2e-3] * 4, False), ([0.0, np.nan], False)],
    ids=["one outlier", "median", "tail", "nan"],
)
def test_the_bounds(errors, passed):
    assert Row.of("q and v", np.array(errors), compare.MEDIAN_BOUND).passed == passed


@pytest.mark.parametrize(
    ("median", "tail", "shift", "passed"),
    [(0, 5e-3, 2e-3, True), (0, 7e-3, 2e-3, False), (0, 2e-3, 9e-4, False), (2e-5, 5e-3, 2e-3, False)],
)
def test_the_bound_where_mujocos_convex_contacts_are_uncertain(median, tail, shift, passed):
    assert Row("q and v", 200, median, tail, False).given_shift(shift).passed == passed


def test_keywords_that_gymnasium_lacks_go_only_to_our_env():
    assert verify(None, "InvertedPendulum-v5", states=50, per_kind=0, dtype=np.float64, max_contacts=4).passed


def test_a_seed_repeats_its_report_and_unreached_kinds_are_named():
    first, again, other = (
        verify(str(MODELS / "cylinders.xml"), None, states=50, per_kind=20, seed=seed) for seed in (1, 1, 2)
    )
    assert first == again != other
    assert first.unreached == ["sphere-capsule contact"]
    assert "No pose reached a sphere-capsule contact." in str(first)


def test_a_model_that_is_unstable_in_mujoco_says_so_and_leaves_no_log(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    path = tmp_path / "unstable.xml"
    path.write_text("""
    <mujoco>
      <worldbody><body><joint type="slide" stiffness="1e9"/><geom size="0.1"/></body></worldbody>
    </mujoco>""")
    report = verify(str(path), None, states=100)
    assert not report.passed
    assert "The simulation is unstable" in str(report)
    assert list(tmp_path.iterdir()) == [path]
