"""What the comparisons with MuJoCo share: the small models, states to compare in, and the bounds."""

from pathlib import Path

import numpy as np
from gymnasium.spaces import Box

from phyz_env._verify.reference import BareReference
from phyz_env._verify.states import Sampler

MODELS = Path(__file__).parent / "models"
PER_KIND = 200


def sample(path, played, per_kind, frame_skip=1):
    """MuJoCo's world for a model, states of it, and two rounds of controls for them."""
    reference, rng = BareReference(path, frame_skip), np.random.default_rng(0)
    cases = Sampler(reference, Box(-1, 1, (reference.model.nu,)), rng).draw(played, per_kind)
    return reference, cases, rng.uniform(-1.5, 1.5, (2, len(cases), reference.model.nu)).astype(np.float32)


def assert_within_bounds(report, kinds):
    """`kinds` are the contacts and limits that must be reached, each in PER_KIND states.

    The bounds are written out, so that a change to those of `verify` cannot relax the tests.
    """
    print(report)
    assert {kind for kind, count in report.kinds.items() if count} == set(kinds)
    assert all(report.kinds[kind] >= PER_KIND for kind in kinds), report.kinds
    for row in report.rows:
        assert row.tail <= 1e-3, row
        if row.name.startswith(("q and v", "  with a")):
            assert row.median <= 1e-5, row
    assert not report.mujoco_warnings
    assert report.passed
