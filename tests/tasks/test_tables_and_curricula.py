"""Tables, traced indices, whole numbers, the persistent memory and `truncated`, against `ReferenceEnv`."""

import pickle
from typing import ClassVar

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from tasks.agreement import ENGINES, assert_close, assert_resumes, pair, play

import phyz_env
from phyz_env._env.vector import core_of
from phyz_env.tasks import Task

CLIPS = np.random.default_rng(0).normal(size=(3, 7000, 4))


class Tracking(Task):
    xml_file, max_episode_steps = "pendulum", 9
    tables: ClassVar = {"clips": CLIPS, "times": np.linspace(0, 1, 7000) ** 2, "gain": 2.0, "odds": [1, 0, 3]}
    memory: ClassVar = {"clip": (), "frame": (), "visits": (3, 2), "drawn": 9}
    persistent: ClassVar = {"level": (), "ends": 2}

    def reset(self, world):
        memory, random = world.memory, world.random
        memory["clip"], memory["frame"] = random.choice(3, p=world.tables["odds"]), random.integers(6990, 7000)
        world.qpos = 0.1 * world.tables["clips"][memory["clip"]][memory["frame"]][0]
        world.persistent["level"] += 1 + world.index
        traced = random.integers(-2, [1, 5 + world.index], endpoint=True)
        rows = random.choice(world.tables["clips"][0], 1)[0, :2], random.choice([0.5, 1.5, 2.5], 2)
        memory["drawn"] = np.hstack([traced, *rows, random.exponential(2.0, 2), random.integers(2**24) % 100])

    def reward(self, world):
        target = world.tables["clips"][world.memory["clip"], world.memory["frame"] + world.steps, 1]
        return {"near": -((world.qpos - target) ** 2) * world.tables["gain"]}

    def terminated(self, world):
        return (world.index == 1) & (world.steps == 2)

    def truncated(self, world):
        return world.steps >= world.persistent["level"] % 5 + 2

    def update(self, world):
        world.memory["visits"][world.steps - 3, world.index] += 1
        world.memory["visits"][[0, world.index]] *= 2
        world.persistent["ends"] += [self.terminated(world), self.truncated(world)]

    def observe(self, world):
        clips, memory = world.tables["clips"], world.memory
        ahead = clips[memory["clip"], memory["frame"] + np.arange(0, 12, 4), 2:]
        before = clips[-1, -world.steps * 2000], clips[..., world.index - 2, 0], clips[np.array([0.0, 9.0]), 5]
        between = np.interp(0.25 * world.index - 0.2, world.tables["times"], world.tables["times"])
        return [ahead, before, between, *memory.values(), *world.persistent.values(), len(clips[0]), world.index]


@ENGINES
@pytest.mark.parametrize("mode", ["NextStep", "SameStep"])
def test_it_agrees_with_the_reference(mode, layout, tmp_path):
    envs, references = pair(Tracking, 6, mode, layout=layout)
    results = play(envs, references, 12)
    assert any(step[2].any() for step in results)
    assert np.sum([step[3] for step in results]) > 10  # The time limit alone would truncate 5.
    assert min(envs.get_attr("level")) > 2

    for env in (envs, *references.envs):
        env.set_table("clips", -CLIPS)
    play(envs, references, 3, seed=None)
    assert_resumes(envs, phyz_env.make_vec(Tracking, 6, autoreset_mode=mode, layout=layout), tmp_path)
    play(envs, references, 3, seed=5)


def test_only_a_seed_clears_the_persistent_memory():
    envs = phyz_env.make_vec(Tracking, 3)
    envs.reset(seed=0), envs.reset()
    envs.reset(seed=[1, None, 1], options={"reset_mask": np.array([True, True, False])})
    assert_array_equal(envs.get_attr("level"), [1, 6, 6])

    env, reference = phyz_env.PhyzEnv(task=Tracking), phyz_env.ReferenceEnv(task=Tracking)
    for seed, level in ((0, 1), (None, 2), (0, 1)):
        assert_close(env.reset(seed=seed), reference.reset(seed=seed))
        assert env.level == reference.level == level
    assert [env.step([0.0])[3] for _ in range(3)] == [False, False, True]


def test_a_table_is_data_and_not_code(tmp_path):
    envs = phyz_env.make_vec(Tracking, 2)
    other = phyz_env.make_vec(type("Tracking", (Tracking,), {"tables": Tracking.tables | {"clips": 2 * CLIPS}}), 2)
    assert core_of(envs).buffers.program.source == core_of(other).buffers.program.source
    before = envs.reset(seed=0)[0]
    envs.save_checkpoint(tmp_path / "declared.npz")
    envs.set_table("clips", 3 * CLIPS)
    assert_allclose(envs.resident.observations.numpy()[:, :6], 3 * before[:, :6], rtol=1e-6)
    assert_array_equal(pickle.loads(pickle.dumps(envs)).reset(seed=0)[0], envs.reset(seed=0)[0])
    envs.load_checkpoint(tmp_path / "declared.npz")
    assert_array_equal(envs.reset(seed=0)[0], before)

    wrong = [
        ("clip", CLIPS, "no table 'clip'"),
        ("clips", CLIPS[1:], "keep its shape"),
        ("odds", [1, np.nan, 1], "finite"),
    ]
    for name, values, message in wrong:
        with pytest.raises(ValueError, match=message):
            envs.set_table(name, values)
    assert_array_equal(envs.reset(seed=0)[0], before)


class Dice(Task):
    xml_file = "pendulum"

    def reward(self, world):
        return 0.0

    def observe(self, world):
        random = world.random
        return np.stack([random.integers(2, 6, 4000), random.choice(3, 4000, p=[1, 0, 3]), random.exponential(2, 4000)])


def test_the_distributions_of_the_references_draws():
    whole, chosen, waits = phyz_env.ReferenceEnv(task=Dice).reset(seed=0)[0].reshape(3, -1)
    assert_allclose(np.bincount(whole.astype(int)) / 4000, [0, 0, 0.25, 0.25, 0.25, 0.25], atol=0.03)
    assert_allclose(np.bincount(chosen.astype(int)) / 4000, [0.25, 0, 0.75], atol=0.03)
    assert_allclose([waits.mean(), waits.std()], 2, rtol=0.1)
