"""What a test leaves unseeded follows from its name and `--entropy`, so that a failure can be repeated."""

import random
import secrets
import sys

import numpy as np
import pytest

from phyz_env._env import engines


def pytest_addoption(parser):
    parser.addoption("--entropy", type=int, default=0, help="seeds the draws that the tests leave unseeded")
    parser.addoption("--team", action="store_true", help='has layout="auto" take the team engine for every model')


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item):
    """A hook, since a fixture would come after those of wider scope."""
    draw = random.Random(f"{item.config.getoption('entropy')} {item.path.name} {item.name}").getrandbits
    np.random.seed(draw(32))  # noqa: NPY002 - The RL libraries draw from it.
    torch_seed = draw(32)  # Drawn in any case, so that later draws do not depend on what has been imported.
    if "torch" in sys.modules:
        sys.modules["torch"].manual_seed(torch_seed)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(secrets, "randbits", draw)  # Unseeded worlds and rollouts.
        patch.setattr(np.random.bit_generator, "randbits", draw)  # Unseeded generators, and so spaces and single envs.
        return (yield)


@pytest.fixture(scope="session", autouse=True)
def _team_in_place_of_auto(pytestconfig):
    with pytest.MonkeyPatch.context() as patch:
        if pytestconfig.getoption("team"):
            patch.setattr(engines, "prefers_team", lambda *_: True)
        yield
