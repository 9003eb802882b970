"""Tables, traced indices, whole numbers, the persistent memory and `truncated`, against `ReferenceEnv`."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from tasks.agreement import ENGINES, assert_close, assert_resumes, pair, play
from tasks.tracking import CLIPS, Tracking

import phyz_env
from phyz_env._env.vector import core_of
from phyz_env.tasks import Task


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
