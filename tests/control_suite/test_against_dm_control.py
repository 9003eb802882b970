"""The Control Suite's tasks against dm_control. With `-m slow`, the rest of them run on the adapter."""

from contextlib import closing

import numpy as np
import pytest
from control_suite.original import Original, suite
from scipy import stats

import phyz_env
from phyz_env._tasks import SUITE_TASKS
from phyz_env._verify.compare import MEDIAN_BOUND, Row, state_errors
from phyz_env._verify.reference import converge

SAMPLE = ("cartpole-swingup-v0", "hopper-hop-v0", "reacher-hard-v0")
ON_THE_ADAPTER = [pytest.param(name, marks=[] if name in SAMPLE else pytest.mark.slow) for name in SUITE_TASKS]
# The dog's tasks differ only in a speed, and its model is slow to load.
ON_MUJOCO = [
    pytest.param(name, marks=pytest.mark.slow if name in ("dog-walk-v0", "dog-trot-v0") else []) for name in SUITE_TASKS
]


def error(ours, theirs):
    assert np.shape(ours) == np.shape(theirs)
    return np.max(np.abs(ours - theirs)) / (1 + np.max(np.abs(theirs)))


def test_the_tasks_are_the_benchmarks_with_the_quadruped_and_the_dog():
    others = [("quadruped", "walk"), ("quadruped", "run"), *(("dog", x) for x in ("stand", "walk", "trot", "run"))]
    assert set(SUITE_TASKS) == {f"{domain}-{task}-v0" for domain, task in (*suite().BENCHMARKING, *others)}


@pytest.mark.parametrize("name", ON_MUJOCO)
def test_on_mujoco_a_task_is_dm_controls_to_rounding(name):
    original, env = Original(name), phyz_env.ReferenceEnv(task=f"dm_control/{name}", dtype=np.float64)
    converge(env.model)
    bounds = original.env.action_spec()
    assert (env.dt, env.task.max_episode_steps) == pytest.approx(
        (original.env.control_timestep(), original.env._step_limit)
    )
    np.testing.assert_allclose([env.action_space.low, env.action_space.high], [bounds.minimum, bounds.maximum])

    first = env.reset(seed=0)[0]
    start = {key: getattr(env.model if key in original.assigned else env.data, key) for key in original.state()}
    expected = original.observe(start)
    assert list(first) == list(expected)
    assert max(error(first[key], expected[key]) for key in first) < 1e-7

    states, rewards = original.played_states(6) + original.rewarded_states(10), []
    for state, action in zip(states, original.actions(len(states)), strict=True):
        for key, values in state.items():
            getattr(env.model if key in original.assigned else env.data, key)[:] = values
        env.data.qacc_warmstart[:] = 0
        observation, reward, terminated, truncated, _ = env.step(action)
        expected = original.step(state, action)
        errors = {key: error(x, expected[key]) for key, x in (observation | {"reward": reward}).items()}
        assert max(errors.values()) < 1e-7, errors
        assert not terminated
        assert not truncated
        rewards.append(reward)
    assert np.ptp(rewards) > 0.02


@pytest.mark.parametrize("name", ON_THE_ADAPTER)
def test_starts_and_steps_are_dm_controls(name):
    original = Original(name)
    states = original.played_states(300) + original.rewarded_states(100)
    with closing(phyz_env.make_vec(f"dm_control/{name}", len(states), dtype=np.float64)) as envs:
        check_starts(envs, original)
        check_steps(envs, original, states)


def states_of(envs, original):
    fields = dict(zip(("qpos", "qvel"), envs.world_state.download(), strict=True))
    fields["act"] = envs.get_attr("act") if original.model.na else np.zeros((envs.num_envs, 0))
    fields |= {name: envs.get_attr(name) for name in original.assigned}
    return [{name: np.array(rows[k], float) for name, rows in fields.items()} for k in range(envs.num_envs)]


def check_starts(envs, original):
    observations, ours, theirs = envs.reset(seed=0)[0], states_of(envs, original), []
    for _ in ours:
        original.env.reset()
        theirs.append(original.state())
    for name in ours[0]:
        columns = [np.round([state[name].ravel() for state in each], 5).T for each in (ours, theirs)]
        for k, pair in enumerate(zip(*columns, strict=True)):
            assert stats.ks_2samp(*pair, method="asymp").pvalue > 1e-5, (name, k)
    assert_in_bounds(observations, [original.observe(state) for state in ours])


def check_steps(envs, original, states):
    fields = {name: np.array([state[name] for state in states]) for name in states[0]}
    envs.world_state.upload(q=fields.pop("qpos"), v=fields.pop("qvel"))
    for name, values in fields.items():
        if values.size:
            envs.set_attr(name, values)
    actions = original.actions(len(states))
    observations, rewards, terminated, truncated, _ = envs.step(actions)
    assert not (terminated | truncated).any()
    expected = list(map(original.step, states, actions))
    ours = dict(zip("qv", envs.world_state.download(), strict=True))
    errors = state_errors(ours, {key: np.array([step[key] for step in expected]) for key in "qv"})
    assert_in_bounds(observations | {"reward": rewards}, expected, Row.of("q and v", errors, MEDIAN_BOUND))


def assert_in_bounds(ours, expected, *rows):
    for key, values in ours.items():
        rows += (Row.of(key, np.array([error(x, other[key]) for x, other in zip(values, expected, strict=True)])),)
    print(*(f"{row.name} {row.median:.1e} {row.tail:.1e}" for row in rows), sep=", ")
    assert [row for row in rows if not row.passed] == []
