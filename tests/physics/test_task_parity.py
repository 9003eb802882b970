"""The eleven tasks against live Gymnasium: single steps from the same states, and whole episodes."""

import inspect

import gymnasium
import mujoco
import numpy as np
import pytest
from gymnasium.envs.registration import load_env_creator
from physics.parity import PER_KIND, assert_within_bounds

import phyz_env
from phyz_env._load.load import GYMNASIUM_MODELS
from phyz_env._verify.compare import verify

HINGE, SLIDE = "hinge limit", "slide limit"
CAPSULES, FLOOR = "capsule-capsule contact", "plane-capsule contact"
HUMANOID = {HINGE, FLOOR, CAPSULES, "plane-sphere contact", "sphere-capsule contact", "sphere-sphere contact"}

# Every kind of contact and limit that a task's model can reach.
KINDS = {
    "Ant-v5": {HINGE, FLOOR, "plane-sphere contact"},
    "HalfCheetah-v5": {HINGE, FLOOR},
    "Hopper-v5": {HINGE, FLOOR, CAPSULES},
    "Humanoid-v5": HUMANOID,
    "HumanoidStandup-v5": HUMANOID,
    "InvertedDoublePendulum-v5": {SLIDE},
    "InvertedPendulum-v5": {HINGE, SLIDE},
    "Pusher-v5": {HINGE, SLIDE, FLOOR, "capsule-cylinder contact", "plane-cylinder contact"},
    "Reacher-v5": {HINGE, SLIDE},
    "Swimmer-v5": {HINGE},
    "Walker2d-v5": {HINGE, FLOOR},
}

# A value for every keyword of any task, unlike all of their defaults.
CHANGED = {
    "frame_skip": 3,
    "reset_noise_scale": 0.03,
    "forward_reward_weight": 2.5,
    "ctrl_cost_weight": 0.3,
    "contact_cost_weight": 2e-5,
    "contact_cost_range": (0.5, 4.0),
    "contact_force_range": (-20.0, 50.0),
    "impact_cost_weight": 2e-6,
    "impact_cost_range": (0.5, 4.0),
    "uph_cost_weight": 3.0,
    "healthy_reward": 2.0,
    "healthy_z_range": (0.5, 1.2),
    "healthy_angle_range": (-0.5, 0.1),
    "healthy_state_range": (-4.0, 5.0),
    "terminate_when_unhealthy": False,
    "main_body": "aux_1",
    "reward_near_weight": 0.2,
    "reward_dist_weight": 1.5,
    "reward_control_weight": 0.4,
    "exclude_current_positions_from_observation": False,
    "include_cinert_in_observation": False,
    "include_cvel_in_observation": False,
    "include_qfrc_actuator_in_observation": False,
    "include_cfrc_ext_in_observation": False,
}

EPISODES = 32
EPISODE_STEPS = 100

each_task = pytest.mark.parametrize("task", [pytest.param(task, marks=pytest.mark.xdist_group(task)) for task in KINDS])


def gymnasium_defaults(task):
    parameters = inspect.signature(load_env_creator(gymnasium.spec(task).entry_point)).parameters
    return {name: p.default for name, p in parameters.items() if name not in ("default_camera_config", "kwargs")}


def altered_model(source, folder):
    """The same robot with other gravity, time step, gears, damping and friction."""
    spec = mujoco.MjSpec.from_file(str(GYMNASIUM_MODELS / source))
    spec.option.gravity = spec.option.gravity * 0.8
    spec.option.timestep *= 0.75
    for actuator in spec.actuators:
        actuator.gear = actuator.gear * 0.7
    for joint in spec.joints:
        joint.damping = joint.damping * 1.5
    for geom in spec.geoms:
        geom.friction = geom.friction * 0.6
    path = folder / source
    path.write_text(spec.to_xml())
    return str(path)


@each_task
def test_default_keywords(task):
    assert_within_bounds(verify(None, task, states=1000, per_kind=PER_KIND), KINDS[task])


@each_task
def test_episodes_have_the_same_mean_return_and_length(task):
    """Equal seeds and actions pair the episodes, so the sampling error is that of their differences."""
    outcomes = []
    for make in (phyz_env.make_vec, gymnasium.make_vec):
        envs = make(task, EPISODES, max_episode_steps=EPISODE_STEPS)
        envs.reset(seed=11)
        space, rng = envs.action_space, np.random.default_rng(0)
        returns, lengths, running = np.zeros(EPISODES), np.zeros(EPISODES), np.ones(EPISODES, bool)
        while running.any():
            _, reward, terminated, truncated, _ = envs.step(rng.uniform(space.low, space.high).astype(np.float32))
            returns += reward * running
            lengths += running
            running &= ~(terminated | truncated)
        envs.close()
        outcomes.append((returns, lengths))
    for name, ours, theirs in zip(("return", "length"), *outcomes, strict=True):
        sampling_error = (ours - theirs).std(ddof=1) / EPISODES**0.5
        rounding = 1e-5 * (1 + abs(theirs).mean())
        print(f"mean {name}: {ours.mean():.5g}, Gymnasium's {theirs.mean():.5g}, sampling error {sampling_error:.1g}")
        assert abs(ours.mean() - theirs.mean()) <= 4 * sampling_error + rounding


@pytest.mark.parametrize(
    "task",
    [pytest.param(x, marks=[pytest.mark.xdist_group(x), *[pytest.mark.slow] * ("Humanoid" in x)]) for x in KINDS],
)
@pytest.mark.filterwarnings("ignore:.*settotalmass")
def test_every_keyword_changed(task, tmp_path):
    defaults = gymnasium_defaults(task)
    path = altered_model(defaults.pop("xml_file"), tmp_path)
    keywords = {name: CHANGED[name] for name in defaults}
    assert all(keywords[name] != defaults[name] for name in defaults)
    assert_within_bounds(verify(path, task, states=400, per_kind=PER_KIND, **keywords), KINDS[task])
