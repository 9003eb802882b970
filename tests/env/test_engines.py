"""Which engine `layout` comes to, and that an env behaves alike with either."""

from types import SimpleNamespace

import mujoco
import numpy as np
import pytest
from env.lockstep import assert_matches, assert_same_bits, make_pair, random_actions, run_lockstep
from env.test_features_together import COUNT, FRAMES, VARY, Chase, play
from gymnasium.vector import AutoresetMode

import phyz_env
from phyz_env import PhyzVectorEnv
from phyz_env._env import engines, sizing
from phyz_env._gpu import runtime
from phyz_env._gpu.adapters import AdapterInfo
from phyz_env._load.load import load_model, resolve_model
from phyz_env._physics.model import Model

pytestmark = pytest.mark.xdist_group("engines")
every_mode = pytest.mark.parametrize("mode", AutoresetMode)


def adapter(vendor, software=False):
    info = AdapterInfo("a card", vendor, "Vulkan", software, "")
    return SimpleNamespace(info=info, limits={"max-compute-workgroup-storage-size": 16384})


def boxes(count, kind="box"):
    row = f'<replicate count="{count}" offset="1 0 0"><body><freejoint/><geom type="{kind}" size=".1 .1 .1"/></body>'
    return Model(mujoco.MjModel.from_xml_string(f"<mujoco><worldbody>{row}</replicate></worldbody></mujoco>"))


def test_auto_goes_by_the_model_the_number_of_worlds_and_the_adapter(monkeypatch):
    monkeypatch.setattr(runtime, "has_f64", lambda _: True)
    humanoid, ant = (load_model(resolve_model(name, gymnasium_first=True)) for name in ("humanoid.xml", "ant.xml"))
    gpu, cpu = adapter("NVIDIA"), adapter("Mesa", software=True)

    def choices(model):
        return [engines.prefers_team(model, *case) for case in ((gpu, 1024), (gpu, 32_768), (cpu, 1024))]

    assert choices(ant) == [False, False, False]
    assert choices(humanoid) == [True, False, False]
    assert choices(boxes(3)) == [True, False, True]
    assert choices(boxes(12)) == [True, True, True]


@pytest.mark.parametrize(("balls", "wanted"), [(4, [True, False, False]), (5, [True, True, False])])
def test_a_model_of_over_24_dofs_keeps_its_team_in_more_worlds(monkeypatch, balls, wanted):
    monkeypatch.setattr(runtime, "has_f64", lambda _: True)
    model = boxes(balls, "sphere")
    assert [engines.prefers_team(model, adapter("NVIDIA"), count) for count in (2048, 8192, 8193)] == wanted


def test_only_nvidia_goes_without_barriers_for_buffers():
    shapes = [engines.team_shape(boxes(40), adapter(vendor), False) for vendor in ("NVIDIA", "AMD", "Apple")]
    assert [shape.coherent for shape in shapes] == [True, False, False]
    assert max(shape.near_bytes for shape in shapes) == 16384


@every_mode
def test_a_team_follows_gymnasium_through_episodes(mode):
    ours, theirs = make_pair("Hopper-v5", 4, mode, max_episode_steps=12, layout="team")
    assert ours.layout == "team"
    assert_matches(ours.reset(seed=0), theirs.reset(seed=0))
    run_lockstep(ours, theirs, random_actions(ours, 30))


@every_mode
def test_a_task_with_every_feature_gives_the_same_with_both(mode):
    results = []
    for layout in ("free", "team"):
        envs = PhyzVectorEnv(num_envs=COUNT, task=Chase, vary=VARY, autoreset_mode=mode, layout=layout, **FRAMES)
        results.append((envs.reset(seed=0), play(envs, 0), play(envs, 1, masks=True)))
    assert_matches(*results, 1e-5)


def final_observations(count, first_seed):
    envs = phyz_env.make_vec("Hopper-v5", count, layout="team")
    envs.reset(seed=first_seed)
    return [envs.step(np.full((count, 3), 0.2))[0] for _ in range(40)][-1]


def test_a_worlds_bits_depend_on_neither_its_index_nor_the_dispatches(monkeypatch):
    few = final_observations(2, 65)
    assert_same_bits(final_observations(70, 0)[65:67], few)
    monkeypatch.setattr(sizing, "worlds_per_dispatch", lambda *_: 3)
    assert_same_bits(final_observations(70, 0)[65:67], few)


@pytest.mark.parametrize("layouts", [("free", "team"), ("team", "free")])
def test_a_checkpoint_of_one_engine_loads_in_the_other(layouts, tmp_path):
    first, second = (phyz_env.make_vec("Hopper-v5", 4, layout=layout) for layout in layouts)
    first.reset(seed=0)
    *earlier, last = random_actions(first, 12)
    for actions in earlier:
        first.step(actions)
    first.save_checkpoint(tmp_path / "worlds.npz")
    with pytest.warns(RuntimeWarning, match=f"the layout '{layouts[0]}'"):
        second.load_checkpoint(tmp_path / "worlds.npz")
    assert_same_bits(second.world_state.download(), first.world_state.download())
    assert_matches(second.step(last), first.step(last))
