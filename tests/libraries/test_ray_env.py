"""The Ray-backed env against one env, on a Ray instance of this machine."""

import copy
import os
import signal
import time
from contextlib import closing
from pathlib import Path

import gymnasium
import mujoco
import numpy as np
import pytest
from gymnasium import error
from libraries.local_ray import local_ray
from numpy.testing import assert_array_equal

import phyz_env
from phyz_env.compute import MLP, NoAdapterError

pytestmark = [pytest.mark.libraries, pytest.mark.xdist_group("ray")]

TASK, WORLDS = "InvertedDoublePendulum-v5", 7
KEYWORDS = {"layout": "free", "max_episode_steps": 9, "clip_actions": True, "dtype": np.float64}
SHARED = {"num_cpus": 0, "num_gpus": 0}


@pytest.fixture(scope="module")
def ray():
    """One GPU is declared but does not exist, so that Ray has something to assign."""
    with local_ray(num_cpus=2, num_gpus=1) as ray:
        yield ray


@pytest.fixture(scope="module")
def adapter(ray):
    from phyz_env.adapters import ray as adapter

    return adapter


@pytest.fixture(scope="module", params=["NextStep", "SameStep", "Disabled"])
def pair(request, adapter):
    keywords = KEYWORDS | {"autoreset_mode": request.param}
    with closing(adapter.RayVectorEnv(TASK, WORLDS, num_actors=2, actor_options=SHARED, **keywords)) as sharded:
        yield sharded, phyz_env.make_vec(TASK, WORLDS, **keywords)


def assert_same(ours, expected):
    assert type(ours) is type(expected)
    if isinstance(expected, dict):
        assert ours.keys() == expected.keys()
        for key in expected:
            assert_same(ours[key], expected[key])
    elif isinstance(expected, tuple) or (isinstance(expected, np.ndarray) and expected.dtype == object):
        for pair in zip(ours, expected, strict=True):
            assert_same(*pair)
    else:
        assert_array_equal(ours, expected, strict=True)
        assert not isinstance(ours, np.ndarray) or ours.flags.writeable


def both(pair, method, *args, **keywords):
    ours, expected = (getattr(envs, method)(*args, **keywords) for envs in pair)
    assert_same(ours, expected)
    return ours


def chosen(*worlds):
    return np.isin(np.arange(WORLDS), worlds)


def random_policy(rng, task=TASK):
    weights, biases = [rng.normal(size=(8, 9)), rng.normal(size=(1, 8))], [rng.normal(size=8), [0.1]]
    return phyz_env.Policy(weights, biases, task=task, observation_std=3.0, action_low=-1, action_high=1)


def test_it_describes_itself_as_one_env_does(pair):
    sharded, one = pair
    assert sharded.shards == (range(3), range(3, 7))
    assert sharded.adapters == (one.gpu.info,) * 2
    for name in ("observation_space", "action_space", "single_action_space", "autoreset_mode", "dt"):
        assert getattr(sharded, name) == getattr(one, name)
    assert sharded.metadata == one.metadata | {"render_modes": []}
    assert (sharded.layout, sharded.max_episode_steps, sharded.frame_skip) == ("free", 9, 5)
    assert gymnasium.make_vec(sharded.spec).num_envs == WORLDS
    with pytest.raises(TypeError, match="cannot be copied"):
        copy.deepcopy(sharded)


def test_frames_are_observed_but_not_rendered(adapter):
    with pytest.raises(ValueError, match="has no render_mode"):
        adapter.RayVectorEnv(TASK, WORLDS, render_mode="rgb_array")
    keywords = KEYWORDS | {"observe": ["rgb", "depth", "state"], "width": 15, "height": 9, "autoreset_mode": "SameStep"}
    with closing(adapter.RayVectorEnv(TASK, WORLDS, num_actors=2, actor_options=SHARED, **keywords)) as sharded:
        pair, actions = (sharded, phyz_env.make_vec(TASK, WORLDS, **keywords)), np.ones((WORLDS, 1))
        both(pair, "reset", seed=0)
        both(pair, "step", actions, mask=chosen(0))
        assert sum("final_obs" in both(pair, "step", actions)[4] for _ in range(9))


def test_steps_give_the_bits_of_one_env(pair):
    rng, ends = np.random.default_rng(0), np.zeros(2, int)
    both(pair, "reset", seed=2**70)
    masks = [None, None, None, chosen(0, 2), chosen(1, 6), chosen(4)]
    for step in range(60):
        actions = rng.uniform(-2, 2, (WORLDS, 1)) * chosen(0, 1, 5)[:, None]
        actions = actions.astype(np.float32) if step % 2 else actions.tolist()
        _, _, terminated, truncated, _ = both(pair, "step", actions, mask=masks[step % 6])
        ends += terminated.sum(), truncated.sum()
        if pair[1].autoreset_mode.value == "Disabled" and (ended := terminated | truncated).any():
            for envs in pair:
                with pytest.raises(AssertionError, match=f"world {ended.argmax()} has finished"):
                    envs.step(actions)
            both(pair, "reset", options={"reset_mask": ended})
    assert ends.all()


def test_seeds_and_partial_resets(pair):
    both(pair, "reset", seed=list(range(70, 0, -10)))
    both(pair, "reset", seed=[None, 1, None, None, 2, None, 3])
    both(pair, "reset", seed=5, options={"reset_mask": chosen(4, 6)})
    assert both(pair, "get_attr", "np_random_seed") == (70, 1, 50, 40, 9, 20, 11)
    for envs in pair:
        envs.np_random = np.random.default_rng(0).spawn(WORLDS)
    both(pair, "reset")
    assert_same(*(tuple(generator.random() for generator in envs.np_random) for envs in pair))


def test_rollouts_give_the_bits_of_one_env(pair):
    both(pair, "reset", seed=1)
    rng = np.random.default_rng(1)
    if pair[1].autoreset_mode.value == "Disabled":
        with pytest.raises(ValueError, match="other than disabled"):
            pair[0].rollout(random_policy(rng), 1)
        return
    for steps, seed in ((25, 3), (25, None), (0, None)):
        policy = random_policy(rng)
        ours, expected = (vars(envs.rollout(policy, steps, action_std=0.5, seed=seed)) for envs in pair)
        assert_same(ours | {"receipt": None}, expected | {"receipt": None})
        assert len(ours["final_observations"]) > WORLDS or not steps
        assert ours["receipt"].dispatches == 2 * expected["receipt"].dispatches
        ours["receipt"].assert_resident()


def test_attributes_reach_the_right_worlds(pair):
    both(pair, "reset", seed=0)
    rng = np.random.default_rng(2)
    both(pair, "call", "set_state", rng.normal(0, 0.01, (WORLDS, 3)), qvel=[0.1, 0.0, 0.0])
    both(pair, "call", "state_vector")
    for values in (np.arange(WORLDS), list(range(WORLDS, 0, -1)), 10.0):
        both(pair, "set_attr", "_healthy_reward", values)
        both(pair, "get_attr", "_healthy_reward")
        both(pair, "step", np.zeros((WORLDS, 1)))


def test_varied_values_reach_the_right_worlds(adapter):
    keywords = KEYWORDS | {"vary": {"body_mass": {"scale": (0.5, 2.0)}, "gravity": {}}}
    with closing(adapter.RayVectorEnv(TASK, WORLDS, num_actors=2, actor_options=SHARED, **keywords)) as sharded:
        pair = sharded, phyz_env.make_vec(TASK, WORLDS, **keywords)
        both(pair, "reset", seed=0)
        both(pair, "set_attr", "gravity", np.arange(3.0 * WORLDS).reshape(-1, 3), mask=chosen(0, 5))
        both(pair, "set_attr", "body_mass_scale", (3, 4), mask=chosen(4))
        with pytest.raises(ValueError, match="could take body_mass"):
            sharded.set_attr("body_mass_scale", [(1, 2)] * 6 + [(0, 1)])
        for _ in range(12):
            both(pair, "step", np.ones((WORLDS, 1)))
        for name in ("body_mass", "body_mass_scale", "gravity"):
            both(pair, "get_attr", name)


def test_refused_calls_move_no_shard(pair):
    sharded, _ = pair
    both(pair, "reset", seed=0)
    actions, last = np.zeros((WORLDS, 1)), chosen(6)[:, None]
    with pytest.raises(ValueError, match="world 6 is nan"):
        sharded.step(np.where(last, np.nan, actions))
    with pytest.raises(ValueError, match="one for each of the 7 worlds"):
        sharded.reset(seed=[1, 2])
    with pytest.raises(ValueError, match="qvel must be finite"):
        sharded.call("set_state", np.ones(3), np.where(last, np.inf, np.ones(3)))
    with pytest.raises(ValueError, match="_elapsed_steps must be at least 0") as refusal:
        sharded.set_attr("_elapsed_steps", [8] * 6 + [-1])
    assert "actor 1 (worlds 3 to 6)" in refusal.value.__notes__[0]
    with pytest.raises(ValueError, match="a generator of its own"):
        sharded.np_random = [*(generators := np.random.default_rng(0).spawn(6)), generators[0]]
    with pytest.raises(AttributeError, match="no attribute 'gravity'"):
        sharded.get_attr("gravity")
    with pytest.raises(TypeError, match=r"phyz_env\.Policy"):
        sharded.rollout(MLP([np.ones((1, 9))], [None]), 1)
    with pytest.raises(TypeError, match="action_sd"):
        sharded.rollout(random_policy(np.random.default_rng(0)), 1, action_sd=1)
    with pytest.raises(error.NoAsyncCallError):
        sharded.step_wait()
    both(pair, "step_async", actions)
    with pytest.raises(error.AlreadyPendingCallError):
        sharded.reset()
    both(pair, "step_wait")


@pytest.mark.parametrize(
    ("keywords", "kind", "message"),
    [
        ({"num_actors": 8}, ValueError, "at most num_envs=7"),
        ({"num_actors": 2}, ValueError, "2 actors need a GPU each, but the cluster has 1"),
        ({"actor_options": {"max_restarts": -1}}, ValueError, "restarts"),
        ({"timeout": 0}, ValueError, "timeout must be"),
        ({"actor_options": SHARED, "healthy_rewad": 1}, TypeError, "did you mean 'healthy_reward'"),
    ],
)
def test_bad_arguments(adapter, keywords, kind, message):
    with pytest.raises(kind, match=message):
        adapter.RayVectorEnv(TASK, WORLDS, **keywords)


def test_an_assigned_gpu_without_an_adapter_is_an_error_and_not_a_fall_back(adapter):
    variables = {"VK_DRIVER_FILES": os.devnull, "VK_ICD_FILENAMES": os.devnull}
    with pytest.raises(NoAdapterError, match="assigned GPU"):
        adapter.RayVectorEnv(TASK, WORLDS, actor_options={"runtime_env": {"env_vars": variables}})


def test_an_actor_that_cannot_be_placed_times_out(adapter):
    with pytest.raises(adapter.ActorLostError, match=r"actor 0 .* timeout=0\.5 s; the cluster may lack"):
        adapter.RayVectorEnv(TASK, WORLDS, actor_options={"num_gpus": 2}, timeout=0.5)


def test_a_death_is_reported_while_another_actor_hangs(ray, adapter, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # The actors' directory is another.
    (tmp_path / "ball.xml").write_text(
        '<mujoco><worldbody><body><joint type="slide"/><geom size="1"/></body></worldbody></mujoco>'
    )
    envs = adapter.RayVectorEnv("ball.xml", 4, num_actors=2, actor_options=SHARED, timeout=None)
    with pytest.raises(error.ResetNeeded):
        envs.step(np.zeros((4, 0)))
    envs.reset(seed=0)
    assert envs.step(np.zeros((4, 0)))[0][:, 1] == pytest.approx([-9.81 * envs.dt] * 4)

    busy, doomed = envs._actors
    busy.__ray_call__.remote(lambda _: time.sleep(3600))
    os.kill(ray.get(doomed.__ray_call__.remote(lambda _: os.getpid())), signal.SIGKILL)
    with pytest.raises(adapter.ActorLostError, match=r"actor 1 \(worlds 2 to 3\) was lost during step"):
        envs.step(np.zeros((4, 0)))
    with pytest.raises(error.ClosedEnvironmentError):
        envs.reset()
    with pytest.raises(ray.exceptions.RayActorError):
        ray.get(busy.__ray_call__.remote(lambda _: None), timeout=60)


def test_an_mjspec_reaches_the_actors_with_its_fittings(adapter):
    spec = mujoco.MjSpec.from_string('<mujoco><worldbody><body><joint/><geom size="1"/></body></worldbody></mujoco>')
    with closing(adapter.RayVectorEnv(spec, 2, num_actors=1, actor_options=SHARED, actuation="motors")) as sharded:
        one = phyz_env.PhyzVectorEnv(spec, 2, actuation="motors")
        assert_same(sharded.reset(seed=0), one.reset(seed=0))
        assert_same(sharded.step([[1.0], [2.0]]), one.step([[1.0], [2.0]]))


def test_a_checkpoint_passes_between_actors_and_one_env(pair):
    def go_on(envs):
        results = []
        for _ in range(12):
            results.append(envs.step(envs.action_space.sample()))
            if envs.autoreset_mode.value == "Disabled" and (ended := results[-1][2] | results[-1][3]).any():
                results.append(envs.reset(options={"reset_mask": ended}))
        return tuple(results)

    for saver, loader in (pair, pair[::-1]):
        saver.reset(seed=5)
        last = go_on(saver)[-1][0]
        saver.save_checkpoint("run.npz")
        assert_same(loader.load_checkpoint("run.npz")[0], last)
        assert_same(go_on(loader), go_on(saver))
    other = phyz_env.make_vec(TASK, WORLDS, **KEYWORDS | {"frame_skip": 2})
    other.reset()
    other.save_checkpoint("other.npz")
    with pytest.raises(ValueError, match="frame_skip=2"):
        pair[0].load_checkpoint("other.npz")
    assert_same(go_on(pair[0]), go_on(pair[1]))


def test_a_tasks_index_tables_and_persistent_memory_span_the_actors(adapter, tmp_path):
    task = f"{Path(__file__).parents[1] / 'tasks/tracking.py'}:Tracking"
    one, actions = phyz_env.make_vec(task, 5), np.zeros((5, 1), np.float32)
    with closing(adapter.RayVectorEnv(task, 5, num_actors=2, actor_options=SHARED)) as sharded:
        for envs in (one, sharded):
            envs.set_table("gain", 3.0)
        assert_same(sharded.reset(seed=0), one.reset(seed=0))
        for _ in range(6):
            assert_same(sharded.step(actions), one.step(actions))
        sharded.save_checkpoint(tmp_path / "run.npz")
    (resumed := phyz_env.make_vec(task, 5)).load_checkpoint(tmp_path / "run.npz")
    assert_same(resumed.step(actions), one.step(actions))
