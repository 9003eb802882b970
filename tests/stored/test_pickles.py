"""Pickles of earlier releases load, and new ones name only public classes. recipes.py wrote the stored ones."""

import functools
import importlib.util
import io
import lzma
import pickle
import pkgutil
import subprocess
import sys
from pathlib import Path

import gymnasium
import pytest
from children import child_environment
from env.lockstep import assert_matches, assert_same_bits
from stored import recipes

import phyz_env
from phyz_env import compute, tasks
from phyz_env._migrations import MOVED

HERE = Path(__file__).parent
RELEASES = ("0.1.0", "0.2.1")

pytestmark = pytest.mark.filterwarnings("ignore:.*may round differently")


@functools.cache
def stored(release):
    return pickle.loads(lzma.decompress((HERE / f"pickles-{release}.xz").read_bytes()))


@pytest.fixture
def _home(monkeypatch):
    compute.default_device()  # The search for drivers reads the real home folder.
    for variable in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(variable, str(HERE))


def load_public(data):
    class Unpickler(pickle.Unpickler):
        def find_class(self, module, name):
            assert not (module.startswith("phyz_env") and "._" in f"{module}.{name}"), f"{module}.{name} is private"
            return super().find_class(module, name)

    return Unpickler(io.BytesIO(data)).load()


@pytest.mark.usefixtures("_home")
@pytest.mark.parametrize(("release", "name"), [(one, name) for one in RELEASES for name in stored(one)["envs"]])
def test_an_old_env_does_what_it_did_and_can_be_pickled_again(release, name):
    data, expected = stored(release)["envs"][name]
    env = pickle.loads(data)
    if release == "0.1.0":
        env.reset(seed=0)
    again = load_public(pickle.dumps(env))
    results = recipes.steps(env, 3)
    assert_matches(results, expected, 1e-4)
    assert_same_bits(recipes.steps(again, 3), results)


@pytest.mark.parametrize("release", RELEASES)
def test_the_spec_of_an_old_env_builds_it_again(release):
    envs = pickle.loads(stored(release)["envs"]["model in a spec"][0])
    again = gymnasium.make_vec(load_public(pickle.dumps(envs.spec)))
    assert_same_bits(again.reset(seed=1), envs.reset(seed=1))


@pytest.mark.parametrize("release", RELEASES)
def test_old_values(release, tmp_path):
    old, new = pickle.loads(stored(release)["values"]), recipes.values()
    assert {name: type(x) for name, x in old.items()} == {name: type(x) for name, x in new.items()}
    old["Policy"].save(tmp_path / "policy.npz")
    for policy in (old["Policy"], phyz_env.Policy.load(tmp_path / "policy.npz")):
        assert policy([1, 0, 9, 0]).tolist() == [7.5]
    for name in vars(new["Rollout"]).keys() - {"receipt"}:
        assert_matches(getattr(old["Rollout"], name), getattr(new["Rollout"], name), 1e-4)
    old["Receipt"].assert_resident()
    assert old["Receipt"] is old["Rollout"].receipt
    assert (old["AdapterInfo"].backend, old["AdapterInfo"].is_software) == ("Vulkan", True)


def test_an_old_pickle_loads_before_phyz_env_is_imported():
    data = b"cphyz_env._tasks.runners\nHopper\n."
    code = f"import pickle; assert pickle.loads({data!r}).id == 'Hopper-v5'"
    subprocess.run([sys.executable, "-c", code], check=True, env=child_environment())


@pytest.mark.parametrize("module", MOVED)
def test_an_old_module_gives_its_classes_and_hides_no_file(module, monkeypatch):
    assert all(isinstance(pkgutil.resolve_name(f"{module}:{name}"), type) for name in MOVED[module])
    assert not hasattr(sys.modules[module], "other")
    monkeypatch.delitem(sys.modules, module)
    assert importlib.util.find_spec(module) is None


@pytest.mark.parametrize(
    "name",
    [
        *("_env.cameras:_SomeFrames", "_gpu.errors:GpuError", "_gpu.pipelines:PipelineStats", "_gpu.pool:Memory"),
        *("_gpu.pool:PoolStats", "_tasks.base:Task", "compute._sheaf.restriction:Restriction"),
        *("compute._sheaf.routing:Routing", "compute._sheaf.spectrum:Spectrum"),
    ],
)
def test_the_classes_that_other_old_pickles_name_stay_where_they_were(name):
    assert isinstance(pkgutil.resolve_name(f"phyz_env.{name}"), type)


@pytest.mark.usefixtures("_home")
@pytest.mark.parametrize("name", recipes.ENVS)
def test_a_new_env_names_only_public_classes(name):
    env = recipes.started(name)
    assert_same_bits(recipes.steps(load_public(pickle.dumps(env)), 3), recipes.steps(env, 3))


def test_new_values_name_only_public_classes():
    errors = [phyz_env.UnsupportedModelError("a"), tasks.TaskError("b"), compute.LimitError("c")]
    load_public(pickle.dumps([recipes.values(), errors, tasks.Task]))
