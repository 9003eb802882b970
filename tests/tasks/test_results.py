"""What a task's results tell: the shapes of observations, the reward's terms, and values that are not finite."""

from typing import ClassVar

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from tasks.agreement import ENGINES, assert_close, assert_resumes, pair, play

import phyz_env
from phyz_env.tasks import Task
from phyz_env.wrappers import NormalizeObservation, ToTorch

POLICY = phyz_env.Policy([[[-1.0, 0.3]]], [[0.1]], observation_key="joined")


class Shaped(Task):
    xml_file, max_episode_steps, keep_shapes = "pendulum", 3, True
    bonus: float = 0.0

    def reset(self, world):
        world.qpos = world.random.uniform(-1, 1)

    def reward(self, world):
        return {"angle": world.qpos, "steps": world.steps, "_hidden": 1.0}

    def observe(self, world):
        return {"one": world.qpos[0], "matrix": world.body("pole").xmat[:, :2], "joined": [world.qpos, world.qvel]}

    def compute_reward(self, achieved, desired, info):
        return self.bonus - np.linalg.norm(achieved - desired, axis=-1)


@ENGINES
def test_entries_keep_their_shapes(layout, tmp_path):
    envs, references = pair(Shaped, layout=layout)
    assert [box.shape for box in envs.single_observation_space.values()] == [(), (3, 2), (2,)]
    play(envs, references, 4)
    assert_resumes(envs, phyz_env.make_vec(Shaped, 4, autoreset_mode="SameStep", layout=layout), tmp_path)


def test_shapes_pass_through_the_single_env_wrappers_and_rollouts():
    env = phyz_env.PhyzEnv(task=Shaped)
    assert env.reset()[0] in env.observation_space
    envs = phyz_env.make_vec(Shaped, 5, autoreset_mode="SameStep")
    wrapped = ToTorch(normalized := NormalizeObservation(envs))
    wrapped.reset(seed=0)
    for _ in range(3):
        observations, *_, info = wrapped.step(np.zeros((5, 1)))
    for given in (observations, info["final_obs"]):
        assert [x.shape for x in given.values()] == [(5,), (5, 3, 2), (5, 2)]
    assert [rms.mean.shape for rms in normalized.obs_rms.values()] == [(), (3, 2), (2,)]
    batch = envs.rollout(POLICY, 4)
    assert_array_equal(batch.observations["one"], batch.observations["joined"][..., 0])
    assert batch.final_observations["matrix"].shape == (5, 3, 2)
    with pytest.raises(ValueError, match=r"'matrix' has the shape \(3, 2\)"):
        envs.rollout(phyz_env.Policy([np.ones((1, 3))], [[0.0]], observation_key="matrix"), 1)


@pytest.mark.parametrize(("mode", "steps"), [("SameStep", [1, 2, 3, 1, 2]), ("NextStep", [1, 2, 3, 0, 1])])
def test_a_rollout_records_the_terms(mode, steps):
    envs = phyz_env.make_vec(Shaped, 3, autoreset_mode=mode)
    envs.reset(seed=0)
    batch = envs.rollout(POLICY, 5, terms=True)
    assert list(batch.terms) == ["angle", "steps"]
    assert_array_equal(batch.terms["steps"].T, [steps] * 3)
    assert_allclose(sum(batch.terms.values()) + ~batch.ignored, batch.rewards, rtol=1e-6)
    assert envs.rollout(POLICY, 5).terms == {}


def test_compute_reward_has_each_worlds_parameters():
    envs, goals = phyz_env.make_vec(Shaped, 3), (np.array([[3.0, 4.0]]), np.zeros((1, 2)), None)
    envs.set_attr("_bonus", [0.0, 1.0, 0.0])
    assert_array_equal(envs.call("compute_reward", *goals), [[-5], [-4], [-5]])
    for kind in (phyz_env.PhyzEnv, phyz_env.ReferenceEnv):
        assert kind(task=Shaped, bonus=2.0).compute_reward(*goals) == [-3]


class Faulty(Task):
    """World k has the fault k in its second step."""

    xml_file = "pendulum"
    persistent: ClassVar = {"level": ()}

    def fault(self, world, k, step=2):
        return np.sqrt(1 - 2.0 * ((world.index == k) & (world.steps == step)))

    def control(self, world):
        world.qvel += 1e12 * ((world.index == 6) & (world.steps == 1))
        return self.fault(world, 1, step=1)

    def reward(self, world):
        return {"fine": world.qvel, "root": self.fault(world, 2), "_hidden": self.fault(world, 3)}

    def update(self, world):
        world.persistent["level"] += self.fault(world, 2)

    def step_info(self, world):
        return {"pair": [1.0, self.fault(world, 4)]}

    def observe(self, world):
        return {"state": [world.qpos, world.qvel, self.fault(world, 5), self.fault(world, 7, step=0)]}


NAMES = [None, "the control at [0]", "the reward term 'root'", "the reward term '_hidden'", "the info 'pair' at [1]"]
NAMES += ["the observation 'state' at [2]", None, None]


@ENGINES
def test_what_is_not_finite_is_named_with_its_world(layout):
    (envs, references), actions = pair(Faulty, 8, "NextStep", layout=layout), np.zeros((8, 1))
    with pytest.warns(RuntimeWarning) as caught, np.errstate(invalid="ignore"):  # noqa: PT031
        first = envs.reset(seed=0)
        assert_close(first, references.reset(seed=0))
        assert_close(envs.step(actions), references.step(actions))
        ours, theirs = envs.step(actions), references.step(actions)
    assert first[1]["not_finite"].tolist() == [None] * 7 + ["the observation 'state' at [3]"]
    assert_close(ours, theirs)
    assert (ours[4]["not_finite"].tolist(), ours[4]["diverged"].tolist()) == (NAMES, [False, *[True] * 6, False])
    messages = [str(warning.message).partition(". ")[0] for warning in caught]
    assert all(messages.count(f"{name} is not finite in world {k}") == 1 for k, name in enumerate(NAMES) if name)
    assert envs.get_attr("level")[2] == references.get_attr("level")[2] == 1
