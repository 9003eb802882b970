"""`ReferenceEnv` against tasks that are written out for MuJoCo, and `phyz-env verify` on a user's task."""

from pathlib import Path

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from gymnasium.wrappers import TimeLimit
from numpy.testing import assert_allclose
from tasks.agreement import assert_close, pair, play
from tasks.juggler import LIMIT, Juggler, MuJoCoJuggler

import phyz_env
from phyz_env._cli import main
from phyz_env._tasks import TASKS
from phyz_env._tasks.arrays.plain import is_plain
from phyz_env.tasks import Task, TaskError

JUGGLER = f"{Path(__file__).with_name('juggler.py')}:Juggler"


def lockstep(ours, theirs, steps, check):
    check(ours.reset(seed=3), theirs.reset(seed=3))
    for action in np.random.default_rng(0).uniform(-0.6, 1, (steps, *ours.action_space.shape)).astype(np.float32):
        check(ours.step(action), expected := theirs.step(action))
        if expected[2] or expected[3]:
            check(ours.reset(), theirs.reset())


def test_it_does_what_the_task_written_for_mujoco_does():
    ours = phyz_env.ReferenceEnv(task=Juggler, weight=9.0)
    ours._weight = 3.0
    lockstep(ours, TimeLimit(MuJoCoJuggler(3.0), LIMIT), 20, assert_close)


@pytest.mark.parametrize("name", TASKS)
def test_it_does_what_gymnasiums_env_does(name):
    def check(ours, expected):
        for a, b in zip(ours[:-1], expected[:-1], strict=True):
            assert_allclose(a, b, rtol=1e-5, atol=1e-5)
        assert_close(ours[-1], expected[-1])

    lockstep(phyz_env.ReferenceEnv(task=name, dtype=np.float64), gymnasium.make(name), 8, check)


class Pole(Task):
    xml_file, max_episode_steps = "pendulum", 3

    def reset(self, world):
        world.qpos += world.random.uniform(-1, 1)

    def reward(self, world):
        return {"high": world.geom("bob").xpos[2]}

    def observe(self, world):
        return [world.qpos, world.qvel, world.model.body_mass, world.model.opt.gravity, world.qfrc_actuator]


@pytest.mark.filterwarnings("ignore:.*(infinity|symmetric and normalized)")
def test_it_is_a_gymnasium_env():
    check_env(phyz_env.ReferenceEnv(task=Pole), skip_render_check=True)


def test_it_draws_what_vary_does_and_takes_the_envs_keywords():
    masses = [{"scale": (0.5, 2), "inertia": True, "log": True}, {"offset": (0, 1)}]
    vary = {"body_mass": masses, "body_ipos": {"offset": (-0.1, 0.1)}, "gravity": {"range": (-5, 5)}}
    results = play(*pair(Pole, vary=vary, frame_skip=4, actuation="joints"), 7)
    assert len(np.unique([step[0][:, 3] for step in results])) == 12


def test_a_method_runs_on_numbers_at_every_step(capsys):
    class Printing(Pole):
        def reward(self, world):
            print(f"{world.steps:.0f}", world.qpos.shape, isinstance(world.qpos, np.ndarray))
            return 1 / 0 if world.steps > 2 else 0.0

    env = phyz_env.ReferenceEnv(task=Printing)
    env.reset(), env.step([0.0]), env.step([0.0])
    assert capsys.readouterr().out == "1 (1,) True\n2 (1,) True\n"
    with pytest.raises(ZeroDivisionError):
        env.step([0.0])


@pytest.mark.parametrize(
    ("method", "error", "message"),
    [
        (lambda self, world: world.qpos.__setitem__(0, 1), ValueError, "read-only"),
        (lambda self, world: setattr(self, "last", 1), AttributeError, "world.memory"),
        (lambda self, world: world.random.random(), AttributeError, "reward cannot draw"),
        (lambda self, world: None, TaskError, r"test_reference_env.py:\d+: .* returned nothing"),
    ],
)
def test_it_refuses_what_a_method_may_not_do(method, error, message):
    env = phyz_env.ReferenceEnv(task=type("Wrong", (Pole,), {"reward": method}))
    env.reset()
    with pytest.raises(error, match=message):
        env.step([0.0])


def test_verify_passes_a_users_task_term_by_term(capsys):
    assert main(["verify", JUGGLER, "--states", "200"]) == 0
    rows = {line.split("  ")[0] for line in capsys.readouterr().out.splitlines()}
    assert {"q and v", "reward term status", "observation critic, after a reset", "memory total", "info down"} <= rows


class Uneven(Pole):
    def reward(self, world):
        return {"same": world.qpos, "other": 1.0 * is_plain()}


def test_verify_names_the_term_that_differs(capsys):
    assert main(["verify", f"{__name__}:Uneven", "--states", "32"]) == 1
    failed = [line.split("  ")[0] for line in capsys.readouterr().out.splitlines() if "OUT OF" in line]
    assert failed == ["reward", "reward term other"]
