"""`phyz-env export` writes a graph that acts as the policy does in onnxruntime, and says what robot it is for."""

import json
from pathlib import Path

import gymnasium
import numpy as np
import onnx
import onnxruntime
import pytest
from numpy.testing import assert_allclose

from phyz_env import Policy
from phyz_env._cli import main
from phyz_env._env.policy import _ACTIVATIONS

STORED = Path(__file__).parents[1] / "stored"
ROBOT = """<mujoco><option timestep="0.004"/><worldbody><body><freejoint/><geom size=".1"/><site name="jet"/>
<body><joint name="genou à droite"/><geom size=".1"/><body><joint/><geom size=".1"/></body></body></body></worldbody>
<actuator><motor name="thrust" site="jet"/><motor name="drive" joint="genou à droite"/></actuator></mujoco>"""


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def exported(policy, *flags):
    """The graph as a function, and its metadata."""
    assert main(["export", str(policy), "out.onnx", *flags]) == 0
    onnx.checker.check_model("out.onnx", full_check=True)
    session = onnxruntime.InferenceSession("out.onnx")
    facts = session.get_modelmeta().custom_metadata_map
    facts = {name: text if name in ("task", "observation_key") else json.loads(text) for name, text in facts.items()}
    return lambda x: session.run(["actions"], {"observations": np.float32(x)})[0], facts


@pytest.mark.parametrize("activation", _ACTIVATIONS)
def test_the_graph_acts_as_the_policy_for_any_batch(activation):
    rng, facts = np.random.default_rng(0), {"dt": 0.1, "joints": ["a", 'b,"c'], "driven_joints": []}
    policy = Policy(
        [rng.normal(size=shape) for shape in ((8, 5), (6, 8), (3, 6))],
        [rng.normal(size=size) for size in (8, 6, 3)],
        activation,
        observation_mean=rng.normal(size=5),
        observation_std=rng.uniform(0.5, 2, 5),
        observation_clip=2,
        action_low=[-0.5, -np.inf, 0],
        action_high=[0.25, np.inf, np.inf],
        **facts,
    )
    policy.save("policy.npz")
    act, found = exported("policy.npz")
    assert found == facts
    for count in (1, 200):
        observations = rng.normal(0, 3, (count, 5))
        assert_allclose(act(observations), policy(observations), rtol=1e-5, atol=2e-5)


def test_a_built_in_policy_has_its_tasks_joints_in_mujocos_order():
    env = gymnasium.make("Ant-v5").unwrapped
    act, facts = exported("Ant-v5")
    names = [env.model.joint(j).name for j in range(env.model.njnt)]
    driven = [names[j] for j in env.model.actuator_trnid[:, 0]]
    assert facts == {"task": "Ant-v5", "dt": env.dt, "joints": names[1:], "driven_joints": driven}
    assert driven != names[1:]
    observations = env.reset(seed=0)[0][None]
    assert_allclose(act(observations), Policy.load("Ant-v5")(observations), atol=1e-5)


def test_old_files_export_with_a_warning(capsys):
    act, facts = exported(STORED / "policy-1.npz")
    assert (act([[3], [-1], [99], [-99]]).tolist(), facts) == ([[1.5], [2.5], [3.5], [6.0]], {"task": "Mine-v0"})
    assert "has no dt, joints, driven_joints" in capsys.readouterr().err
    act, facts = exported(STORED / "policy-2.npz")
    assert (act([[3, 1]]).tolist(), facts["observation_key"]) == ([[5.5]], "actor")


def test_a_model_supplies_what_the_file_lacks(capsys):
    Path("robot.xml").write_text(ROBOT, encoding="utf-8")
    Policy([np.ones((2, 3))], [np.zeros(2)]).save("policy.npz")
    _, facts = exported("policy.npz", "--task", "robot.xml", "--set", "frame_skip=5")
    joints = ["genou à droite", "joint #2"]
    assert facts == {"dt": 0.02, "joints": joints, "driven_joints": ["thrust", joints[0]]}
    assert not capsys.readouterr().err
    _, facts = exported("policy.npz", "--task", "robot.xml", "--set", "actuation=joints")
    assert facts["driven_joints"] == ["joint #0"] * 6 + joints


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("missing.npz out.onnx", "no policy file 'missing.npz'"),
        ("policy.npz policy.npz", "must end in .onnx"),
        ("policy.npz nowhere/out.onnx", "there is no folder"),
        ("policy.npz out.onnx --set frame_skip=2", "--set needs --task"),
        ("policy.npz out.onnx --task Walker2d-v5", "is for Hopper-v5, not Walker2d-v5"),
        ("policy.npz out.onnx --task Hopper-v5", "has dt=0.5, but --task has 0.008"),
    ],
)
def test_bad_input_is_refused_and_writes_nothing(line, message, capsys):
    Policy([[[1.0]]], [[0.0]], task="Hopper-v5", dt=0.5).save("policy.npz")
    assert main(["export", *line.split()]) == 2
    assert message in capsys.readouterr().err.splitlines()[-1]
    assert [path.name for path in Path().iterdir()] == ["policy.npz"]


@pytest.mark.parametrize("keyword", [{"dt": 0}, {"dt": np.nan}, {"dt": "1"}, {"joints": "hip"}, {"driven_joints": [1]}])
def test_a_policy_checks_what_it_is_told(keyword):
    with pytest.raises((TypeError, ValueError), match=f"^{next(iter(keyword))} must"):
        Policy([[[1.0]]], [[0.0]], **keyword)
