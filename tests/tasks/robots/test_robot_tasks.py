"""The tasks for real robots mean what they say, and their kernels agree with `ReferenceEnv`."""

import importlib.util
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from tasks.agreement import assert_close, pair, play
from tasks.robots.toys import BIPED, GANTRY, Climb, Lift, Track, Walk, tumble

import phyz_env
from phyz_env._cli import main
from phyz_env.tasks import TaskError
from scripts import evaluate_robot, record_clip

EXAMPLES = Path(__file__).parents[3] / "scripts/examples/robots"
GHOST = BIPED.replace(' contype="1"', "")  # Contacts would take most of the time to compile.


def reference(task, seed=0, **keywords):
    env = phyz_env.ReferenceEnv(task=task, **keywords)
    return env, env.reset(seed=seed)[0]


def test_following_a_velocity_agrees_with_the_reference():
    results = play(*pair(Walk, 8, vary=None, command_seconds=0.05, push_seconds=0.1), 12)
    assert {name for step in results for name in Walk.term_weights if step[4][name].any()} == set(Walk.term_weights)


def test_an_action_is_an_offset_from_the_keyframe():
    env, _ = reference(Walk, noise_scale=0.0)
    observation = env.step(np.array([1.0, -3.0]))[0]
    assert_allclose(env.data.ctrl, [0.3 + 0.5, -0.3 - 0.25])
    assert_allclose(observation["actor"][9:11], env.data.qpos[7:] - [0.3, -0.3], atol=1e-6)


def test_the_clock_asks_each_foot_up_in_turn():
    """A foot that is up scores during its swing, and one that is down at other times."""
    env, _ = reference(Walk, command_low=(1, 0, 0), command_high=(1, 0, 0), command_seconds=1e9, push_speed=0.0)
    scores = []
    for _ in range(12):
        env.data.qpos[:], env.data.qvel[:] = [0, 0, 0.225, 1, 0, 0, 0, 0, -1.5], 0
        scores.append(env.step(np.array([-0.6, -1.0]))[4])
    assert_allclose([info["gait"] for info in scores], np.repeat([0, 0.05, 0.1, 0.05], [4, 2, 5, 1]))
    assert scores[8]["clearance"] < 0.001 < 0.04 < scores[2]["clearance"]


@pytest.mark.parametrize(("gap", "crowding"), [(0.15, 0.0), (0.25, 0.2), (0.8, 0.75)])
def test_feet_that_are_nearer_than_their_gap_in_the_plane_are_crowding(gap, crowding):
    """They are 0.2 m apart, and one is 0.2 m above the other."""
    env, _ = reference(type("Narrow", (Walk,), {"foot_gap": gap}), push_speed=0.0)
    env.data.qpos[:], env.data.qvel[:] = [0, 0, 1, 1, 0, 0, 0, 0, 0], 0
    assert env.step(np.array([-0.6, 1.2]))[4]["crowding"] == pytest.approx(0.1 * crowding, abs=1e-4)


def test_terrain_agrees_with_the_reference():
    results = play(*pair(Climb, 6, xml_file=Climb.terrain.add_to(GHOST), max_episode_steps=3), 10)
    assert len(set(np.ravel([step[4]["level"] for step in results[::3]]))) == 3


@pytest.mark.parametrize(
    ("place", "speed", "change"),
    [
        ([1.1, 0, 0.8, 1, 0], 0, 1),
        ([0, 0, 0.5, 1, 0], 0.8, 0),
        ([0, 0, 0.5, 1, 0], 0.3, -1),
        ([0, 0, 0.5, 0, 1], 1, -1),
    ],
    ids=["left its tile", "kept up", "lagged", "fell"],
)
def test_the_level_follows_how_an_episode_went(place, speed, change):
    env, _ = reference(Climb, push_speed=0.0)
    env.persistent["next_level"][...] = 1
    env.reset()
    assert_allclose(env.data.qpos[:3], Climb.terrain.origins[1, 0] + [0, 0, 0.24])
    env.memory["command"][:] = 1, 0, 0
    env.data.qpos[:7] = [*Climb.terrain.origins[1, 0] + place[:3], *place[3:], 0, 0]
    env.data.qvel[:] = speed * np.eye(8)[0]
    env.step(np.zeros(2))
    env.reset()
    assert env.memory["level"] == 1 + change


def test_the_scan_turns_with_the_robot_and_the_edge_ends_an_episode():
    env, _ = reference(Climb, noise_scale=0.0, push_speed=0.0)
    env.persistent["next_level"][...] = 2
    env.reset()
    centre = Climb.terrain.origins[2, 0]
    for heading, rise in (([1, 0, 0, 0], 0.3), ([0, 0, 0, 1], 0.0)):  # The stairs lie ahead, and then behind.
        env.data.qpos[:7], env.data.qvel[:] = [*centre + np.array([0.45, 0, 1]), *heading], 0
        observation, _, _, truncated, _ = env.step(np.zeros(2))
        assert_allclose(observation["actor"][-2:], [1, 1 - rise], atol=0.01)
        assert not truncated
    env.data.qpos[0] = 3.6
    assert env.step(np.zeros(2))[3]


def test_tracking_agrees_with_the_reference():
    results = play(*pair(Track, 8, xml_file=GHOST, vary=None, push_seconds=0.1), 16)
    assert any(step[2].any() for step in results)
    assert any(step[3].any() for step in results)


def test_an_episode_starts_on_the_clip_and_ends_with_it(tmp_path):
    np.save(tmp_path / "clip.npy", Track.clip)
    weightless = BIPED.replace("<option", '<option gravity="0 0 0"')
    env, _ = reference(Track, 3, xml_file=weightless, clip=str(tmp_path / "clip.npy"), push_speed=0.0)
    start = int(env.memory["start"])
    assert_allclose(env.data.qpos, tumble(0.02 * start), atol=0.03)
    assert_allclose(env.data.qvel, [0.5, 0, 0, 2, 0, 0, 0.3, -0.1], atol=0.1)
    steps = [env.step(np.zeros(2)) for _ in range(29 - start)]
    assert [step[3] for step in steps] == [False] * (28 - start) + [True]
    assert_allclose(env.data.ctrl, Track.clip[-1, 7:], atol=1e-6)
    assert steps[-1][4]["joint_error"] == pytest.approx(abs(env.data.qpos[7:] - Track.clip[-1, 7:]).mean(), abs=1e-6)

    env.reset(seed=3)
    assert env.step(np.ones(2))[1] < steps[0][1] - 0.5


def pick_up(observation):
    """Moves above the ball, comes down, closes the gripper, and then goes to the target."""
    gap, miss, held = observation[..., 20:23], observation[..., 26:29], observation[..., -2:].all(-1, keepdims=True)
    above = gap + np.array([0, 0, 0.06]) * (abs(gap[..., :1]) > 0.005)
    move = 15 * np.where(held, miss, above)[..., ::2] - 30 * observation[..., 6:8]
    return np.concatenate([move, np.where(held | (abs(gap).max(-1, keepdims=True) < 0.008), -1, 1)], -1)


def test_the_reward_rises_along_a_grasp_here_and_in_the_reference():
    envs, references = pair(Lift, 2)
    assert_close(envs.reset(seed=0), references.reset(seed=0))
    ours, theirs = (evaluate_robot.play(each, pick_up, 100, 0) for each in (envs, references))
    assert_allclose(list(ours.values()), list(theirs.values()), rtol=0.01, atol=1e-3)
    assert ours["success"].all()
    assert not evaluate_robot.play(envs, lambda _: np.zeros((2, 3)), 100, 0)["success"].any()

    observations, _ = envs.reset(seed=0)
    assert_allclose(np.array(envs.get_attr("mocap_pos"))[:, 0], envs.get_attr("target"))
    rewards = []
    for _ in range(100):
        observations, reward, *_ = envs.step(pick_up(observations))
        rewards.append(reward)
    assert (np.diff(rewards[::10], axis=0) > -0.05).all()
    assert (rewards[0] < 1).all()
    assert (rewards[-1] > 8).all()


def test_a_blocked_arm_does_not_wind_up():
    env, _ = reference(Lift)
    infos = [env.step(np.array([0.0, -1.0, 1.0]))[4] for _ in range(40)]
    assert infos[0]["scrape"] == 0 > infos[-1]["scrape"]
    assert env.data.qpos[1] - env.data.ctrl[1] == pytest.approx(Lift.most_lead, abs=1e-3)


MOTORS = BIPED.replace('<position joint="left" kp="10"/>', '<motor joint="left"/>')
SWAPPED = BIPED.replace('joint="left"', 'joint="right"')


@pytest.mark.parametrize(
    ("task", "changes", "message"),
    [
        *((task, {"xml_file": MOTORS}, "must be position servos") for task in (Walk, Track)),
        *((task, {"xml_file": SWAPPED}, "an actuator each, in their order") for task in (Walk, Track)),
        (Walk, {"base_body": ""}, "must give base_body"),
        (Walk, {"foot_geoms": ("lift",)}, "no geom 'lift'"),
        (Walk, {"gait_phases": (0.0,)}, "each of the 2 feet"),
        (Walk, {"term_weights": {"speed": 1.0}}, "'speed', but the terms are track_speed"),
        (Climb, {"xml_file": BIPED}, r"terrain.add_to\(model\)"),
        (Track, {"clip": None}, "the keyword clip"),
        (Track, {"clip": Track.clip[:, 1:]}, "rows of 9 numbers"),
        (Track, {"clip": 2 * Track.clip}, "unit quaternions"),
        (Lift, {"grip_site": ""}, "must give object_body, grip_site"),
        (Lift, {"object_body": "thumb"}, "must have a free joint"),
        (Lift, {"xml_file": GANTRY.replace(' ctrlrange="0 0.03"', "")}, "with a ctrlrange"),
    ],
)
def test_a_wrong_set_up_is_named(task, changes, message):
    with pytest.raises(TaskError, match=message):
        phyz_env.make_vec(type("Wrong", (task,), changes), 1, vary=None)


def test_a_recorded_clip_is_the_policys_motion(tmp_path, monkeypatch):
    joystick = "QuadrupedJoystick-v0"
    monkeypatch.setattr("sys.argv", ["", joystick, joystick, str(tmp_path / "trot.npy"), "--steps=3", "--skip=2"])
    record_clip.main()
    (env, observation), policy, poses = reference(joystick), phyz_env.Policy.load(joystick), []
    for _ in range(5):
        observation = env.step(policy(observation))[0]
        poses.append(env.data.qpos.copy())
    assert_allclose(np.load(tmp_path / "trot.npy"), poses[2:])
    with pytest.raises(ValueError, match="the episode ended"):
        record_clip.record(phyz_env.ReferenceEnv(task=Walk), lambda _: np.ones(2), 200, 0, 0)


@pytest.mark.slow
@pytest.mark.skipif(not importlib.util.find_spec("envpool_assets_mujoco_large"), reason="needs the extra bench")
@pytest.mark.parametrize(
    "task", ["go1.py:Go1Flat", "go1.py:Go1Rough", "g1.py:G1Flat", "g1.py:G1Rough", "panda.py:PandaLift"]
)
def test_the_real_robots_agree_with_the_reference(task):
    assert main(["verify", str(EXAMPLES / task), "--states", "320"]) == 0
