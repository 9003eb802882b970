"""The examples do what they say, and run.py recognises a machine without an adapter."""

import runpy
import sys
from pathlib import Path
from types import SimpleNamespace

import gymnasium
import numpy as np
import pytest
from numpy.testing import assert_allclose

from phyz_env import compute

SCRIPTS = Path(__file__).parents[2] / "scripts"


def run(name):
    return SimpleNamespace(**runpy.run_path(str(SCRIPTS / f"{name}.py")))


def test_random_rollout(monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["random_rollout.py", "Reacher-v5"])
    returns = run("random_rollout").returns
    assert len(returns) == 256 * (1000 // 51)  # An episode is 50 steps, and its reset one more.
    assert f"mean return {np.mean(returns):.2f}" in capsys.readouterr().out


def test_the_wgsl_reward_is_that_of_numpy_on_gymnasiums_env():
    example, env = run("examples/wgsl_reward"), gymnasium.make("InvertedPendulum-v5")
    gains = example.policy.weights[0].numpy()
    for world in (0, 100, 255):
        observation, total = env.reset(seed=world)[0], 0.0
        for _ in range(example.STEPS):
            observation = env.step(gains @ observation)[0]
            total += np.cos(observation[1]) * np.exp(-4 * (observation[0] - example.goals[world]) ** 2)
        assert example.returns[world] == pytest.approx(total, rel=1e-4)


def test_planning_swings_the_pendulum_up_and_holds_it():
    heights = -np.cos(run("examples/swing_up").angles)
    assert heights[0] < -0.95
    assert heights[-10:].min() > 0.95


def test_the_pucks_form_a_square_and_the_reward_measures_it():
    example = run("examples/formation")
    misses = example.corners - example.SQUARE
    assert_allclose(misses - misses[:, :1], 0, atol=0.01)
    energies = ((misses - np.roll(misses, 1, axis=1)) ** 2).sum((1, 2))
    assert_allclose(example.rewards, -energies, rtol=0.01, atol=1e-9)


@pytest.mark.parametrize(
    ("backends", "usable"), [([], False), (["OpenGL"], False), (["Vulkan", "OpenGL"], True), (["Metal"], True)]
)
def test_the_probe_counts_every_adapter_but_opengl(monkeypatch, backends, usable):
    launcher = run("run")
    monkeypatch.setattr(compute, "list_adapters", lambda: [SimpleNamespace(backend=name) for name in backends])
    with pytest.raises(SystemExit) as stop:
        exec(launcher.PROBE, {})
    assert stop.value.code == (0 if usable else launcher.NO_ADAPTER)


@pytest.mark.parametrize(
    ("line", "extras"),
    [
        ("rollout test", []),
        ("rollout Ant-v5 --video=ant.mp4", ["video"]),
        ("verify Ant-v5", ["verify"]),
        ("doctor --install", ["driver"]),
    ],
)
def test_the_launcher_installs_the_extras_that_a_command_needs(line, extras):
    command, *rest = line.split()
    assert run("run").needed_extras(command, rest) == extras
