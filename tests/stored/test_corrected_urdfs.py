"""Release 0.2.1 misread misread.urdf, and stored envs of it after three steps. They load into the corrected model."""

import lzma
import pickle
import warnings
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
from env.lockstep import assert_same_bits
from stored.recipes import ROBOT, steps

from phyz_env import PhyzVectorEnv, compute

HERE = Path(__file__).parent
CHECKPOINT, URDF = HERE / "checkpoint-1-misread.npz", (HERE / "misread.urdf").read_text()
PICKLES = pickle.loads(lzma.decompress((HERE / "pickles-0.2.1-misread.xz").read_bytes()))  # each with its q and v


@pytest.fixture(autouse=True)
def _places(monkeypatch):
    compute.default_device()  # The search for drivers reads the real home folder.
    for variable in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(variable, str(HERE))
    monkeypatch.setenv("ROS_PACKAGE_PATH", str(HERE.parent))


@contextmanager
def one_warning():
    with pytest.warns(RuntimeWarning, match="was corrected since, in .*body_mass") as said:
        yield
    assert len([one for one in said if "software adapter" not in str(one.message)]) == 1


def assert_is_corrected(envs, state):
    assert_same_bits(envs.world_state.download(), state)
    assert envs.single_action_space.high == np.inf
    with warnings.catch_warnings(action="error"):
        again = pickle.loads(pickle.dumps(envs))
    assert_same_bits(steps(again, 2), steps(envs, 2))


def test_a_checkpoint():
    envs = PhyzVectorEnv(HERE / "misread.urdf", 2, **ROBOT)
    with one_warning():
        envs.load_checkpoint(CHECKPOINT)
    assert_is_corrected(envs, PICKLES["file"][1])


@pytest.mark.parametrize("name", PICKLES)
def test_a_pickle(name):
    data, state = PICKLES[name]
    with one_warning():
        envs = pickle.loads(data)
    assert_is_corrected(envs, state)


@pytest.mark.filterwarnings("ignore:.*may round differently")
def test_a_pickle_of_text_keeps_its_model_where_the_meshes_are_gone(monkeypatch):
    monkeypatch.delenv("ROS_PACKAGE_PATH")
    with pytest.warns(UserWarning, match=r"as an earlier release read it.*parts\.obj' was not found"):
        envs = pickle.loads(PICKLES["text"][0])
    assert_same_bits(envs.world_state.download(), PICKLES["text"][1])


@pytest.mark.parametrize(("old", "new", "field"), [("0 0 1", "0 1 0", "jnt_axis"), ("0 0 0.5", "0 0 0.6", "body_pos")])
def test_other_joints_are_refused(old, new, field):
    with pytest.raises(ValueError, match=f"another model: its {field} differs"):
        PhyzVectorEnv(URDF.replace(old, new), 2, **ROBOT).load_checkpoint(CHECKPOINT)


def test_a_new_checkpoint_with_other_masses_is_refused(tmp_path):
    envs = PhyzVectorEnv(URDF, 2, **ROBOT)
    envs.reset()
    envs.save_checkpoint(tmp_path / "run.npz")
    with pytest.raises(ValueError, match="another model: its body_mass differs"):
        PhyzVectorEnv(URDF.replace('value="2"', 'value="3"'), 2, **ROBOT).load_checkpoint(tmp_path / "run.npz")


@pytest.mark.filterwarnings("error", "ignore:.*(may round differently|software adapter)")
def test_version_1_of_the_record_of_links_needs_no_file(monkeypatch):
    monkeypatch.delenv("ROS_PACKAGE_PATH")
    model = pickle.loads(lzma.decompress((HERE / "urdf-links-1.xz").read_bytes()))._core.config.model
    assert model.urdf_links["cover"] == (2, (0, 0, 0.2), (1, 0, 0, 0), {3})
    assert model.geom_index.tolist() == [0, 1, 1, 2]
