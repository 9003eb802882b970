"""`action_repeat` against a wrapper that steps a plain env several times."""

from functools import partial

import gymnasium
import numpy as np
import pytest
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from tasks.agreement import TEAM_IF_SLOW, assert_close, assert_resumes, play

import phyz_env
from phyz_env.tasks import Task

REPEAT = 3


class Walk(Task):
    xml_file = "pendulum"
    frame_skip = 2
    max_episode_steps = 8
    memory = {"place": ()}  # noqa: RUF012

    def control(self, world):
        world.memory["place"] += world.random.uniform(-0.2, 0.5)
        return world.action

    def reward(self, world):
        return {"time": world.time, "speed": world.qvel[0], "_hidden": world.memory["place"]}

    def terminated(self, world):
        return world.memory["place"] > 1

    def step_info(self, world):
        return {"steps": world.steps}

    def observe(self, world):
        return [world.qpos, world.qvel, world.memory["place"]]


class Repeated(gymnasium.Wrapper):
    def __init__(self, **keywords):
        super().__init__(phyz_env.ReferenceEnv(task=Walk, **keywords))

    def step(self, action):
        steps = [self.env.step(action)]
        while len(steps) < REPEAT and not any(steps[-1][2:4]):
            steps.append(self.env.step(action))
        observation, _, terminated, truncated, info = steps[-1]
        terms = {name: sum(step[4][name] for step in steps) for name in ("time", "speed")}
        return observation, sum(step[1] for step in steps), terminated, truncated, info | terms


def references(make, mode="SameStep", count=12):
    return SyncVectorEnv([partial(make, world_index=k) for k in range(count)], autoreset_mode=AutoresetMode(mode))


def repeating(**keywords):
    return phyz_env.make_vec(Walk, 12, action_repeat=REPEAT, **keywords)


@pytest.mark.loop_cap
@TEAM_IF_SLOW
@pytest.mark.parametrize("mode", ["NextStep", "SameStep"])
def test_rewards_are_summed_until_the_episode_ends(layout, mode):
    results = play(repeating(layout=layout, autoreset_mode=mode), references(Repeated, mode), 12)
    infos = [info.get("final_info", info) for *_, info in results]
    lengths = np.concatenate(
        [info["steps"][ended] for (_, _, ended, *_), info in zip(results, infos, strict=True) if ended.any()]
    )
    assert set(lengths % REPEAT) == {0, 1, 2}
    assert any(truncated.any() for *_, truncated, _ in results)


def test_the_reference_env_repeats_too():
    play(references(partial(phyz_env.ReferenceEnv, task=Walk, action_repeat=REPEAT)), references(Repeated), 12)


def test_worlds_outside_a_mask_stand_still():
    envs, whole, mask = repeating(), repeating(), np.arange(12) % 2 == 0
    first, actions = envs.reset(seed=0)[0], np.ones((12, 1))
    whole.reset(seed=0)
    observations, rewards = whole.step(actions)[:2]
    assert_close(envs.step(actions, mask=mask)[:2], (np.where(mask[:, None], observations, first), rewards * mask))


def test_dt_is_the_envs_step_and_checkpoints_keep_the_count(tmp_path):
    envs, plain = repeating(), phyz_env.make_vec(Walk, 12)
    assert envs.dt == pytest.approx(REPEAT * plain.dt)
    envs.reset(seed=0)
    envs.step(envs.action_space.sample())
    assert_resumes(envs, repeating(), tmp_path)
    with pytest.raises(ValueError, match="saved with action_repeat=3"):
        plain.load_checkpoint(tmp_path / "run.npz")


def test_a_single_env_keeps_the_tasks_time_limit():
    env = phyz_env.PhyzEnv(task=Walk, action_repeat=REPEAT)
    env.reset(seed=0)
    env.place = -10
    assert [env.step([0.0])[3] for _ in range(3)] == [False, False, True]


@pytest.mark.parametrize(("count", "error"), [(0, ValueError), (101, ValueError), (2.5, TypeError)])
def test_a_bad_count_is_refused(count, error):
    with pytest.raises(error, match="action_repeat"):
        phyz_env.make_vec(Walk, action_repeat=count)
