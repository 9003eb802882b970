"""How worlds are shared out among workgroups, dispatches and downloads must not change what they do."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from env.lockstep import every_mode

import phyz_env
from phyz_env._env import engines, sizing, stepper
from phyz_env._trace import storage
from phyz_env.compute import default_device

COUNT = 600  # More than two workgroups in lockstep, and no multiple of one.


def play(steps=14, **keywords):
    envs = phyz_env.make_vec("Hopper-v5", COUNT, max_episode_steps=5, reset_noise_scale=0.06, **keywords)
    results = [envs.reset(seed=0)]
    for actions in np.random.default_rng(0).uniform(-1, 1, (steps, COUNT, 3)).astype(np.float32):
        results.append(envs.step(actions))
        if envs.autoreset_mode.value == "Disabled" and (ended := results[-1][2] | results[-1][3]).any():
            results.append(envs.reset(options={"reset_mask": ended}))
    return envs, results


def leaves(tree):
    if isinstance(tree, dict):
        return leaves([tree[key] for key in sorted(tree)])
    if isinstance(tree, list | tuple) or tree.dtype == object:
        return [leaf for branch in tree if branch is not None for leaf in leaves(branch)]
    return [tree]


def assert_same(ours, theirs, tolerance=0.0):
    for mine, other in zip(leaves(ours), leaves(theirs), strict=True):
        np.testing.assert_allclose(mine, other, rtol=tolerance, atol=tolerance)


@every_mode
def test_the_layouts_agree(mode):
    (free, expected), (lockstep, results) = (play(autoreset_mode=mode, layout=name) for name in ("free", "lockstep"))
    assert (free.layout, lockstep.layout) == ("free", "lockstep")
    assert_same(results, expected, 1e-4)


def test_only_many_worlds_on_a_gpu_leave_the_layout_to_the_model(monkeypatch):
    monkeypatch.setattr(sizing, "needs_split_kernel", lambda *_: False)
    config = phyz_env.make_vec("Hopper-v5")._core.config

    def lockstep(count, software):
        device = SimpleNamespace(_wgpu=SimpleNamespace(features=()), info=SimpleNamespace(is_software=software))
        return engines.options_for(replace(config, count=count), device, {}).lockstep

    assert [lockstep(count, False) for count in (1, 4097, 6144, 6145)] == [False, False, False, None]
    assert lockstep(10**6, True) is False


def test_tables_in_a_scratch_buffer_that_the_worlds_share_in_turns(monkeypatch):
    expected = play()[1]
    monkeypatch.setattr(storage, "PRIVATE_WORDS", 0)
    monkeypatch.setattr(stepper, "_programs", {})
    monkeypatch.setattr(sizing, "_SCRATCH_BYTES", 1)
    envs, results = play()
    assert envs._core.stepper.step_command.dispatches == 3 * (1 if envs.gpu._loop_cap is None else envs.frame_skip)
    assert_same(results, expected, 1e-4)

    scratch = envs._core.stepper._dispatcher._bindings[0][-1]
    scratch.write(np.full(scratch.shape, 0xFFFFFFFF, np.uint32))
    np.testing.assert_array_equal(envs.reset(seed=0)[0], results[0][0])
    actions = np.random.default_rng(0).uniform(-1, 1, (COUNT, 3)).astype(np.float32)
    assert_same(envs.step(actions), results[1])


@every_mode
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_download_in_parts(monkeypatch, mode, dtype):
    expected = play(autoreset_mode=mode, dtype=dtype)[1]
    monkeypatch.setattr(sizing, "worlds_per_download", lambda *_: 256)
    envs, results = play(autoreset_mode=mode, dtype=dtype)
    assert len(envs._core.stepper._parts) == 3
    assert_same(results, expected)


def test_a_wait_that_is_interrupted_between_parts_can_be_repeated(monkeypatch):
    actions = np.ones((COUNT, 3), np.float32)
    expected = play(1)[0].step(actions)
    monkeypatch.setattr(sizing, "worlds_per_download", lambda *_: 256)
    envs, queue = play(1)[0], default_device()._queue
    wait, tickets = queue.wait, []

    def second_fails(ticket):
        tickets.append(ticket)
        if len(tickets) == 2:
            raise KeyboardInterrupt
        return wait(ticket)

    envs.step_async(actions)
    monkeypatch.setattr(queue, "wait", second_fails)
    with pytest.raises(KeyboardInterrupt):
        envs.step_wait()
    assert_same(envs.step_wait(), expected)
