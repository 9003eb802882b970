"""Checkpoints, pickles and deep copies keep an env's whole state."""

import copy
import json
import os
import pickle
import subprocess
import sys
import zipfile
from dataclasses import replace
from pathlib import Path

import gymnasium
import mujoco
import numpy as np
import pytest
from env.lockstep import assert_matches, assert_same_bits, every_mode, step_and_reset
from gymnasium import error

import phyz_env
from phyz_env import PhyzVectorEnv, Policy
from phyz_env._env.checkpoint import match
from phyz_env._env.checkpoint.format import Checkpoint
from phyz_env._load.load import GYMNASIUM_MODELS
from phyz_env._physics.model import Model
from phyz_env.adapters._shards import Shard
from phyz_env.compute import default_device
from phyz_env.wrappers import NormalizeObservation, NormalizeReward, RecordEpisodeStatistics, ToTorch

COUNT = 5
POLICY = Policy([np.full((3, 11), 0.1)], [np.zeros(3)])
ROBOT = """<mujoco><worldbody>
    <body mocap="true" pos="0 0 3"/>
    <body><joint name="hinge" axis="0 1 0"/><geom size="0.1" pos="0.5 0 0"/></body>
</worldbody><actuator><general joint="hinge" dyntype="filter" dynprm="0.1" ctrlrange="-1 1"/></actuator></mujoco>"""
VARY = {"body_mass": {"scale": (0.5, 2.0)}}

copies = pytest.mark.parametrize(
    "duplicate", [copy.deepcopy, lambda envs: pickle.loads(pickle.dumps(envs))], ids=["deepcopy", "pickle"]
)
pytestmark = pytest.mark.filterwarnings("error:.*may round differently")


def hoppers(count=COUNT, **keywords):
    return phyz_env.make_vec("Hopper-v5", count, **{"max_episode_steps": 7} | keywords)


def play(envs, steps=16):
    return tuple(step_and_reset(envs, envs.action_space.sample()) for _ in range(steps))


def running(**keywords):
    """Some of its worlds have just ended an episode, and each has its own weights."""
    envs = hoppers(**keywords)
    envs.reset(seed=[3, 2**70, 5, 6, 7])
    envs.action_space.seed(1)
    envs.set_attr("_ctrl_cost_weight", np.linspace(0.1, 0.7, COUNT))
    envs.set_attr("_elapsed_steps", [0, 4, 1, 4, 2])
    return envs, play(envs, 3)[-1][-1]


def attributes(envs):
    return [envs.get_attr(name) for name in ("_ctrl_cost_weight", "_elapsed_steps", "np_random_seed")]


@pytest.fixture
def path(tmp_path):
    running()[0].save_checkpoint(tmp_path / "run.npz")
    return tmp_path / "run.npz"


def rewrite(path, changes=None, **header):
    """Changes entries of the file, or of its header. None removes an entry."""
    with np.load(path) as archive:
        entries = {name: x for name, x in (dict(archive) | (changes or {})).items() if x is not None}
    old = json.loads(entries["header"].tobytes()) | {"entries": [name for name in entries if "/" in name]}
    np.savez(path, **entries | {"header": np.frombuffer(json.dumps(old | header).encode(), np.uint8)})


def assert_refused(path, message, **keywords):
    envs = hoppers(**keywords)
    envs.reset(seed=0)
    envs.action_space.seed(0)
    twin = copy.deepcopy(envs)
    with pytest.raises(ValueError, match=rf"run\.npz .*{message}"):
        envs.load_checkpoint(path)
    assert attributes(envs) == attributes(twin)
    assert_same_bits(play(envs, 2), play(twin, 2))


@every_mode
def test_a_run_goes_on_bit_for_bit(tmp_path, mode):
    envs, last = running(autoreset_mode=mode)
    envs.save_checkpoint(tmp_path / "run.npz")
    before, expected = attributes(envs), play(envs)
    for resumed in (hoppers(autoreset_mode=mode), envs):
        observations, info = resumed.load_checkpoint(tmp_path / "run.npz")
        assert_same_bits(observations, last[0])
        assert_same_bits(info["x_position"] * last[-1]["_x_position"] + 0, last[-1]["x_position"])
        assert attributes(resumed) == before
        assert_same_bits(play(resumed), expected)
    assert os.listdir(tmp_path) == ["run.npz"]


def test_a_new_process_goes_on_bit_for_bit_with_the_noise_of_rollouts(tmp_path):
    envs, _ = running()
    envs.rollout(POLICY, 3, action_std=0.5)
    envs.save_checkpoint(tmp_path / "run.npz")
    program = """
import sys, numpy as np
sys.path.insert(0, "tests")
from env.test_checkpoints import POLICY, hoppers, play
envs = hoppers()
envs.load_checkpoint(sys.argv[1] + "/run.npz")
np.savez(sys.argv[1] + "/after.npz", envs.rollout(POLICY, 9, action_std=0.5).actions, play(envs)[-1][0][0])
"""
    subprocess.run([sys.executable, "-c", program, tmp_path], cwd=Path(__file__).parents[2], check=True, timeout=300)
    with np.load(tmp_path / "after.npz") as after:
        assert_same_bits(tuple(after.values()), (envs.rollout(POLICY, 9, action_std=0.5).actions, play(envs)[-1][0][0]))


def test_activations_mocap_poses_and_varied_values_are_kept(tmp_path):
    def make(vary=VARY):
        return PhyzVectorEnv(ROBOT, 3, vary=vary, max_episode_steps=6)

    envs = make()
    envs.reset(seed=0)
    envs.set_attr("body_mass_scale", (3.0, 4.0))
    envs.set_attr("mocap_pos", np.arange(9.0).reshape(3, 1, 3))
    play(envs, 4)
    envs.save_checkpoint(tmp_path / "run.npz")
    resumed = make({"body_mass": {"scale": (0.9, 1.1)}})
    resumed.load_checkpoint(tmp_path / "run.npz")
    for _ in range(2):
        for name in ("act", "mocap_pos", "body_mass"):
            assert_same_bits(resumed.get_attr(name), envs.get_attr(name))
        assert_same_bits(play(resumed, 8), play(envs, 8))
    with pytest.raises(ValueError, match=r"saved with vary=.*body_mass.*this env has the default vary"):
        make(None).load_checkpoint(tmp_path / "run.npz")


def test_a_single_env(tmp_path):
    def go_on(env):
        return [env.step(env.action_space.sample())[0], env.reset()[0], env.np_random.random(3)]

    env, resumed = (gymnasium.make("phyz/Hopper-v5").unwrapped for _ in range(2))
    env.reset(seed=4)
    observation = env.step(env.action_space.sample())[0]
    env.save_checkpoint(tmp_path / "run.npz")
    twins = [resumed, copy.deepcopy(env), pickle.loads(pickle.dumps(env))]
    assert_same_bits(resumed.load_checkpoint(tmp_path / "run.npz")[0], observation)
    expected = tuple(go_on(env))
    for twin in twins:
        assert twin.np_random_seed == 4
        assert_same_bits(tuple(go_on(twin)), expected)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"count": 4}, "num_envs=5, and this env has num_envs=4"),
        ({"frame_skip": 2}, "frame_skip=4, and this env has frame_skip=2"),
        ({"max_episode_steps": -1}, "max_episode_steps=7, and this env has max_episode_steps=None"),
        ({"autoreset_mode": "SameStep"}, "autoreset_mode='NextStep', and this env has autoreset_mode='SameStep'"),
        ({"clip_actions": True}, "the default clip_actions, and this env has clip_actions=True"),
    ],
)
def test_other_keywords_are_refused(path, keywords, message):
    assert_refused(path, f"was saved with {message}", **keywords)


def test_another_task_switch_or_model_is_refused(path):
    with pytest.raises(ValueError, match="task='Hopper-v5', and this env has task='Reacher-v5'"):
        phyz_env.make_vec("Reacher-v5", COUNT).load_checkpoint(path)
    heavier = mujoco.MjModel.from_xml_path(str(GYMNASIUM_MODELS / "hopper.xml"))
    heavier.body_mass[2] *= 1.0001
    rewrite(path, {f"model/{name}": x for name, x in match.model_numbers(Model(heavier)).items()})
    assert_refused(path, "is of another model: its body_mass differs")
    rewrite(path, keywords=hoppers()._core.saved_keywords | {"terminate_when_unhealthy": False})
    assert_refused(path, "terminate_when_unhealthy=False, and this env has the default")


def test_a_moved_or_resaved_model_is_accepted_and_one_with_an_edited_sensor_refused(tmp_path):
    text = ROBOT.replace("</mujoco>", '<sensor><jointpos joint="hinge" cutoff="1"/></sensor></mujoco>')
    envs, model, path = PhyzVectorEnv(text, 2), tmp_path / "modèle.xml", tmp_path / "run.npz"
    envs.reset(seed=0)
    observations = play(envs, 2)[-1][0][0]
    envs.save_checkpoint(path)
    for encoding in ("utf-8-sig", "utf-16"):
        model.write_text(text, encoding, newline="\r\n")
        assert_same_bits(PhyzVectorEnv(model, 2).load_checkpoint(path)[0], observations)
    for old, new, field in [("jointpos", "jointvel", "sensor_type"), ('cutoff="1"', 'cutoff="2"', "sensor_cutoff")]:
        with pytest.raises(ValueError, match=f"another model: its {field} differs"):
            PhyzVectorEnv(text.replace(old, new), 2).load_checkpoint(path)


def test_keywords_that_are_sets_or_ranges_are_known_by_their_members():
    assert match.plain([{"toe", "heel"}, frozenset([2]), range(1, 3)]) == [["heel", "toe"], [2], [1, 2]]


def test_a_model_is_known_by_its_meaning_and_not_by_its_bits_or_its_list_of_fields(path):
    other = mujoco.MjModel.from_xml_path(str(GYMNASIUM_MODELS / "hopper.xml"))
    other.body_mass *= 1 + 1e-9
    other.dof_invweight0 *= 1.1
    other.geom_rgba = 0.5
    mujoco.mju_mulQuat(other.body_iquat[1], other.body_iquat[1].copy(), np.array([0.8, 0, 0, 0.6]))  # A capsule's axis.
    numbers = {f"model/{name}": x for name, x in match.model_numbers(Model(other)).items()}
    rewrite(path, numbers | {"model/geom_margin": None, "model/a_retired_field": np.ones(3)})
    resumed = hoppers()
    resumed.load_checkpoint(path)
    assert_same_bits(play(resumed, 2), play(running()[0], 2))


@pytest.mark.parametrize(
    ("changes", "header", "message"),
    [
        ({"phyz_env_checkpoint": 2}, {}, "version 2 .* upgrade phyz-env"),
        ({"phyz_env_checkpoint": None}, {}, "is not a checkpoint"),
        ({"worlds/field stream": None}, {}, "it has no 'field stream'"),
        ({"worlds/field low": np.zeros((COUNT, 9), np.uint32)}, {}, "its 'field low' must be uint32 of shape"),
        ({"worlds/field more": np.zeros((COUNT, 1), np.uint32)}, {}, "which has no 'field more'"),
        ({"worlds/field q": np.array([{}])}, {}, "allow_pickle=False"),
        ({}, {"entries": ["worlds/gone"]}, "no entry 'worlds/gone'"),
        ({}, {"keywords": 3}, "its header has keywords=3"),
        ({}, {"seeds": [1]}, "an integer seed for each world"),
        ({}, {"generators": {"action_space": {"bit_generator": "eval"}}}, "the generator of action_space"),
    ],
)
def test_an_inconsistent_file_is_refused(path, changes, header, message):
    rewrite(path, changes, **header)
    assert_refused(path, message)


def test_a_truncated_or_damaged_file_is_refused(path):
    whole, envs = path.read_bytes(), hoppers()
    expected = envs.load_checkpoint(path), play(envs, 1)
    for length in (0, 1, 30, len(whole) // 2, len(whole) - 1):
        path.write_bytes(whole[:length])
        assert_refused(path, "is (truncated|not a checkpoint)")
    places, refusals = range(0, len(whole), 499), []
    for place in places:
        path.write_bytes(whole[:place] + bytes([whole[place] ^ 0x55]) + whole[place + 1 :])
        try:
            loaded = envs.load_checkpoint(path)
        except ValueError as refusal:
            refusals.append(str(refusal))
        else:  # Such as a date in the archive's list.
            assert_same_bits((loaded, play(envs, 1)), expected)
    assert len(refusals) > len(places) // 2
    assert all(refusal.startswith(str(path)) for refusal in refusals)


def test_a_header_cannot_ask_for_memory_that_the_file_does_not_fill(path):
    with zipfile.ZipFile(path, "a") as archive, archive.open("huge.npy", "w") as entry:
        np.lib.format.write_array_header_1_0(entry, {"descr": "<f8", "fortran_order": False, "shape": (2**50,)})
    assert_refused(path, "'huge.npy' is too short for the shape")


def test_a_failed_save_keeps_the_old_file(path, monkeypatch):
    def fail(_):
        raise OSError("no space left")

    whole = path.read_bytes()
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(OSError, match="no space"):
        running(frame_skip=1)[0].save_checkpoint(path)
    assert (path.read_bytes(), list(path.parent.iterdir())) == (whole, [path])


def test_calls_at_the_wrong_time_or_with_a_wrong_path(path):
    envs = hoppers()
    with pytest.raises(error.ResetNeeded):
        envs.save_checkpoint(path)
    with pytest.raises(FileNotFoundError):
        envs.load_checkpoint(path.with_name("other.npz"))
    envs.reset()
    with pytest.raises(FileNotFoundError, match="there is no folder"):
        envs.save_checkpoint(path.parent / "nowhere" / "run.npz")
    with pytest.raises(IsADirectoryError):
        envs.save_checkpoint(path.parent)
    with pytest.raises(TypeError, match="path must be"):
        envs.load_checkpoint(3)
    envs.step_async(envs.action_space.sample())
    for kind in (error.AlreadyPendingCallError, error.ClosedEnvironmentError):
        for call in (envs.save_checkpoint, envs.load_checkpoint):
            with pytest.raises(kind):
                call(path)
        envs.close()


@pytest.mark.parametrize("difference", ["layout", "kernel"])
def test_another_kernel_takes_the_state_exactly_and_warns(path, monkeypatch, difference):
    envs, last = running()
    if difference == "kernel":  # That of an old lavapipe has fields of its own.
        monkeypatch.setattr(default_device(), "_loop_cap", None if default_device()._loop_cap else 65535)
    resumed = hoppers(layout="lockstep" if difference == "layout" else "free")
    with pytest.warns(RuntimeWarning, match=f"{difference}.*restored exactly"):
        assert_same_bits(resumed.load_checkpoint(path)[0], last[0])
    assert_same_bits(resumed.world_state.download(), envs.world_state.download())
    assert_matches(play(resumed, 2), play(envs, 2), 1e-4)


@copies
@every_mode
def test_a_copy_keeps_the_state_and_goes_its_own_way(duplicate, mode):
    envs, _ = running(autoreset_mode=mode)
    twin = duplicate(envs)
    assert attributes(twin) == attributes(envs)
    expected = play(envs)
    envs.close()
    assert_same_bits(play(twin), expected)


@copies
def test_a_copy_keeps_a_pending_step(duplicate):
    envs, _ = running(dtype=np.float64)
    envs.step_async(envs.action_space.sample())
    twin = duplicate(envs)
    assert_same_bits((twin.step_wait(), play(twin)), (envs.step_wait(), play(envs)))


@copies
def test_copies_of_an_env_that_is_not_running(duplicate):
    envs = hoppers()
    envs.set_attr("_healthy_reward", 0.3)
    first, second = duplicate(envs), duplicate(envs)
    assert first.get_attr("_healthy_reward") == (0.3,) * COUNT
    with pytest.raises(error.ResetNeeded):
        first.step(first.action_space.sample())
    assert not np.array_equal(first.reset()[0], second.reset()[0])

    envs.np_random = np.random.default_rng(0).spawn(COUNT)
    assert_same_bits(duplicate(envs).reset(), envs.reset())
    envs.close()
    assert_same_bits(duplicate(envs).reset(seed=0), hoppers().reset(seed=0))


def wrapped(envs, gamma=0.9):
    return ToTorch(NormalizeReward(NormalizeObservation(RecordEpisodeStatistics(envs, 4), clip=5), gamma))


@pytest.mark.parametrize("mode", ["NextStep", "SameStep"])
def test_wrappers_are_resumed_with_their_env(tmp_path, mode):
    def go_on(envs):
        results = [envs.step(envs.action_space.sample()) for _ in range(16)]
        episodes = envs.env.env.env
        kept = episodes.episode_count, list(episodes.return_queue), list(episodes.length_queue)
        return [(step[0].tolist(), step[1].tolist()) for step in results], kept

    envs = wrapped(hoppers(autoreset_mode=mode))
    envs.reset(seed=0)
    last = [envs.step(envs.action_space.sample()) for _ in range(7)][-1]
    envs.save_checkpoint(path := tmp_path / "run.npz")
    twin, resumed = pickle.loads(pickle.dumps(envs)), wrapped(hoppers(autoreset_mode=mode))
    assert_same_bits(resumed.load_checkpoint(path)[0].numpy(), last[0].numpy())
    assert go_on(resumed) == go_on(twin) == go_on(envs)

    with pytest.raises(ValueError, match=r"gamma=0\.9, and this NormalizeReward has gamma=0\.5"):
        wrapped(hoppers(autoreset_mode=mode), 0.5).load_checkpoint(path)
    with pytest.raises(ValueError, match=r"saved with the wrappers \['RecordEpisodeStatistics', 'Normal"):
        NormalizeReward(hoppers(autoreset_mode=mode)).load_checkpoint(path)
    other = wrapped(hoppers(autoreset_mode=mode, frame_skip=2))
    with pytest.raises(ValueError, match="frame_skip"):
        other.load_checkpoint(path)
    assert other.env.return_rms.count < 1
    with pytest.raises(TypeError, match="cannot hold the state of ClipAction"):
        NormalizeReward(gymnasium.wrappers.vector.ClipAction(hoppers())).save_checkpoint(path)


def test_the_checkpoints_of_shards_join_into_that_of_one_env(path):
    whole = Checkpoint.read(path)
    shards = [Shard(), Shard()]
    for shard, worlds in zip(shards, (range(2), range(2, 5)), strict=True):
        shard.build("Hopper-v5", worlds, {"max_episode_steps": 7})
        shard.resume(whole.part(worlds))
    joined = Checkpoint.joined([shard.capture() for shard in shards])
    replace(joined, header=joined.header | {"generators": whole.header["generators"]}).write(path)
    envs, resumed = running()[0], hoppers()
    resumed.load_checkpoint(path)
    assert attributes(resumed) == attributes(envs)
    assert_same_bits(play(resumed), play(envs))
