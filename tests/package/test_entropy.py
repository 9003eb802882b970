"""The seeding in `tests/conftest.py` reaches every source of chance that the tests use."""

import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
DRAWS = """
import gymnasium, numpy, phyz_env, pytest, torch

@pytest.fixture(scope="module")
def early():
    return numpy.random.default_rng().random()

def test_draws(early):
    space, starts = gymnasium.spaces.Discrete(2**60), phyz_env.make_vec("InvertedPendulum-v5", 1).reset()[0]
    print("drawn", early, space.sample(), numpy.random.random(), torch.rand(1).item(), starts[0, 0])
"""


def test_unseeded_draws_follow_the_entropy_option(tmp_path):
    shutil.copy(ROOT / "tests/conftest.py", tmp_path)
    (tmp_path / "test_draws.py").write_text(DRAWS)

    def draws(*options):
        command = [sys.executable, "-m", "pytest", "-qs", tmp_path, *options]
        out = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=300, check=True).stdout
        return out.partition("drawn")[2].split()[:5]

    first = draws()
    assert draws() == first
    assert [one != other for one, other in zip(first, draws("--entropy=1"), strict=True)] == [True] * 5
