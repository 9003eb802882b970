"""Models that are not files: XML text, an MjModel, an MjSpec."""

import copy
import pickle

import gymnasium
import mujoco
import numpy as np
import pytest

import phyz_env
from phyz_env import PhyzEnv, PhyzVectorEnv
from phyz_env._assets import MODELS
from phyz_env._load.load import GYMNASIUM_MODELS, load_model, resolve_model
from phyz_env._verify.compare import verify

PENDULUM = (MODELS / "pendulum.xml").read_text()
FORMS = {
    "text": lambda text: "\ufeff\n  " + text,
    "MjModel": mujoco.MjModel.from_xml_string,
    "MjSpec": mujoco.MjSpec.from_string,
}


def first_step(envs):
    envs.reset(seed=0)
    observation = envs.step(np.ones(envs.action_space.shape))[0]
    envs.close()
    return observation.ravel()


@pytest.mark.parametrize("form", FORMS)
def test_each_form_and_its_copies_move_as_the_file_does(form):
    expected = first_step(PhyzVectorEnv("pendulum"))
    for envs in (PhyzVectorEnv(FORMS[form](PENDULUM)), PhyzEnv(FORMS[form](PENDULUM))):
        for each in (copy.deepcopy(envs), pickle.loads(pickle.dumps(envs)), envs):
            np.testing.assert_array_equal(first_step(each), expected)


def test_a_file_that_mujoco_has_compiled(tmp_path):
    mujoco.mj_saveModel(FORMS["MjModel"](PENDULUM), str(path := tmp_path / "pendulum.MJB"))
    np.testing.assert_array_equal(first_step(PhyzVectorEnv(path)), first_step(PhyzVectorEnv("pendulum")))
    with pytest.raises(ValueError, match=r"pendulum\.MJB is already compiled"):
        PhyzVectorEnv(path, ground=True)
    path.write_bytes(path.read_bytes()[:500])
    with pytest.raises(ValueError, match=r"cannot compile .*pendulum\.MJB"):
        PhyzVectorEnv(path)


def test_later_edits_reach_neither_the_env_nor_its_copies():
    model, spec = FORMS["MjModel"](PENDULUM), FORMS["MjSpec"](PENDULUM)
    built = [PhyzVectorEnv(model), PhyzVectorEnv(spec)]
    model.actuator_gear[0, 0] = spec.actuators[0].gear[0] = 7.0
    for envs in built:
        assert envs.get_attr("fullpath") == (None,)
        assert copy.copy(envs)._core.config.model.actuator_gear[0, 0] == 2.0
    for edited in (model, spec):
        assert load_model(resolve_model(edited)).actuator_gear[0, 0] == 7.0


@pytest.mark.parametrize("given", ["robot.xml", '<mujoco><include file="robot.xml"/></mujoco>'])
def test_a_copy_does_not_need_the_working_directory(given, tmp_path, monkeypatch):
    (tmp_path / "robot.xml").write_text(PENDULUM)
    monkeypatch.chdir(tmp_path)
    envs = PhyzVectorEnv(given)
    monkeypatch.chdir(tmp_path.parent)
    np.testing.assert_array_equal(first_step(copy.copy(envs)), first_step(envs))


def test_a_task_on_an_mjspec_has_a_spec_that_rebuilds_it_and_verifies():
    spec = mujoco.MjSpec.from_file(str(GYMNASIUM_MODELS / "inverted_pendulum.xml"))
    spec.actuators[0].gear[0] = 50.0
    envs = phyz_env.make_vec("InvertedPendulum-v5", xml_file=spec)
    env = gymnasium.make("phyz/InvertedPendulum-v5", xml_file=spec)
    again = [gymnasium.make_vec(pickle.loads(pickle.dumps(envs.spec))), gymnasium.make(env.spec), copy.deepcopy(env)]
    expected = first_step(envs)
    for each in (env, *again):
        np.testing.assert_array_equal(first_step(each), expected)
    assert (expected != first_step(phyz_env.make_vec("InvertedPendulum-v5"))).any()
    assert verify(spec, "InvertedPendulum-v5", states=50, per_kind=0).passed
