"""A user's task against the same task in MuJoCo, and the ways to hand it to an env."""

import dataclasses
import json
import pickle
import sys
from functools import partial
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from gymnasium.wrappers import TimeLimit
from numpy.testing import assert_allclose, assert_array_equal
from tasks.agreement import assert_close
from tasks.juggler import LIMIT, Juggler, MuJoCoJuggler

import phyz_env
from phyz_env._cli import main
from phyz_env.tasks import Task

COUNT = 5
ACTIONS = np.random.default_rng(0).uniform(-0.6, 1, (20, COUNT, 2)).astype(np.float32)
BONUS = 1.0


@pytest.mark.loop_cap
@pytest.mark.parametrize("layout", ["free", "lockstep"])
@pytest.mark.parametrize("mode", ["NextStep", "SameStep", "Disabled"])
def test_it_does_what_the_same_task_does_in_mujoco(mode, layout):
    weights = np.linspace(1, 3, COUNT)
    envs = phyz_env.make_vec(Juggler, COUNT, autoreset_mode=mode, layout=layout)
    envs.set_attr("_weight", weights)
    makers = [partial(lambda weight: TimeLimit(MuJoCoJuggler(weight), LIMIT), weight) for weight in weights]
    oracle = gymnasium.vector.SyncVectorEnv(makers, autoreset_mode=gymnasium.vector.AutoresetMode(mode))
    assert envs.single_action_space == oracle.single_action_space
    assert_close(envs.reset(seed=3), oracle.reset(seed=3))
    seen = set()
    for action in ACTIONS:
        assert_close(envs.step(action), expected := oracle.step(action))
        *_, terminated, truncated, info = expected
        seen |= {name for name, flags in (("terminated", terminated), ("truncated", truncated)) if flags.any()}
        seen |= set(info["down"][info["_down"]] if "down" in info else ())
        if mode == "Disabled" and (ended := terminated | truncated).any():
            assert_close(envs.reset(options={"reset_mask": ended}), oracle.reset(options={"reset_mask": ended}))
    assert seen == {"terminated", "truncated", 0.0, 1.0}


def test_the_single_envs_generator_is_the_stream_of_its_steps():
    env, oracle = phyz_env.PhyzEnv(task=Juggler), MuJoCoJuggler()
    assert_close(env.reset(seed=1), oracle.reset(seed=1))
    for action in ACTIONS[:3, 0]:
        assert env.np_random.random() == oracle.np_random.random()
        assert_close(env.step(action), oracle.step(action))


@pytest.mark.parametrize("layout", ["free", "lockstep"])
def test_worlds_outside_a_mask_neither_draw_nor_remember(layout):
    envs, plain = (phyz_env.make_vec(Juggler, COUNT, layout=layout) for _ in range(2))
    envs.reset(seed=0), plain.reset(seed=0)
    for action in ACTIONS[:8]:
        envs.step(action, mask=np.arange(COUNT) < 2)
        np.testing.assert_equal(envs.step(action, mask=np.arange(COUNT) >= 2)[0], plain.step(action)[0])


def test_the_memory_is_an_attribute_and_is_in_snapshots_and_copies():
    envs = phyz_env.make_vec(Juggler(weight=3), COUNT, kick=(1, 1, 1))
    envs.reset(seed=0)
    envs.set_attr("command", np.arange(2.0 * COUNT).reshape(COUNT, 2))
    envs.set_attr("total", -5.0)
    observations, *_, info = envs.step(ACTIONS[0])
    assert_array_equal(observations["actor"][:, -2:].ravel(), np.arange(2 * COUNT))
    assert_array_equal(envs.get_attr("total"), info["reward"])
    assert_allclose(info["reward"], ACTIONS[0, :, 0] - 5)

    snapshot, copied = envs.world_state.snapshot(), pickle.loads(pickle.dumps(envs))
    assert (copied.get_attr("_weight")[0], copied.get_attr("_kick")[0]) == (3.0, (1.0, 1.0, 1.0))
    expected = [envs.step(action) for action in ACTIONS[:8]]
    envs.world_state.restore(snapshot)
    for other in (envs, copied):
        np.testing.assert_equal([other.step(action) for action in ACTIONS[:8]], expected)


def test_every_way_to_name_a_task(monkeypatch, capsys):
    monkeypatch.setattr("sys.path", list(sys.path))
    monkeypatch.setitem(gymnasium.registry, "Juggler-v0", None)
    del gymnasium.registry["Juggler-v0"]
    entry_points = {"entry_point": "phyz_env:PhyzEnv", "vector_entry_point": "phyz_env:PhyzVectorEnv"}
    gymnasium.register("Juggler-v0", **entry_points, kwargs={"task": Juggler})
    file = f"{Path(__file__).with_name('juggler.py')}:Juggler"
    expected = phyz_env.PhyzVectorEnv(num_envs=1, task=Juggler).reset(seed=0)
    for envs in (gymnasium.make_vec("Juggler-v0"), *map(phyz_env.make_vec, ["Juggler-v0", "tasks.juggler:Juggler"])):
        np.testing.assert_equal(envs.reset(seed=0), expected)
    assert main(["rollout", file, "--num-envs", "2", "--steps", "8", "--set", "weight=4", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["episodes"] >= 2
    with pytest.raises(ValueError, match="has no task 'Jugler'; did you mean 'Juggler'"):
        phyz_env.make_vec("tasks.juggler:Jugler")


class Constant(Task):
    xml_file = "<mujoco><worldbody><body><joint/><geom size='1'/></body></worldbody></mujoco>"
    env_keywords = {"actuation": "motors", "vary": ["body_mass"]}  # noqa: RUF012
    offset = 0.0

    def reward(self, world):
        return BONUS + self.offset

    def observe(self, world):
        return world.model.body_mass[1]


def first_reward(task):
    envs = phyz_env.make_vec(task)
    envs.reset()
    return envs.step(np.zeros((1, 1)))[1][0]


def test_no_kernel_is_stale(monkeypatch):
    assert first_reward(Constant) == 1
    monkeypatch.setitem(globals(), "BONUS", 2.0)
    assert first_reward(Constant) == 2
    monkeypatch.setattr(Constant, "offset", 1.0)
    assert first_reward(Constant) == 3
    monkeypatch.setattr(Constant, "reward", lambda self, world: 4)
    assert first_reward(Constant) == 4


def test_a_task_sees_its_worlds_own_model():
    envs = phyz_env.make_vec(Constant, 2)
    envs.set_attr("body_mass", np.array([[0, 2.0], [0, 3.0]]))
    assert envs.reset()[0].tolist() == [[2.0], [3.0]]


def test_a_task_may_be_a_dataclass_or_have_its_own_constructor():
    @dataclasses.dataclass(frozen=True)
    class Decorated(Constant):
        offset: int = 0

    class Constructed(Constant):
        def __init__(self, half):
            self.offset = 2 * half

    assert first_reward(Decorated(offset=2)) == first_reward(Constructed(1)) == 3
    assert phyz_env.make_vec(Decorated, offset=2).get_attr("_offset") == (2,)
    assert phyz_env.make_vec(Constructed, half=1)._core.config.task.offset == 2
