"""`ToTorch`, on CUDA where torch has it."""

import subprocess
import sys

import gymnasium
import numpy as np
import pytest
import torch
from env.lockstep import assert_same_bits, every_mode, random_actions
from gymnasium.vector import AutoresetMode

import phyz_env
from phyz_env import wrappers
from phyz_env.wrappers import NormalizeObservation, NormalizeReward, ToTorch, _torch

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")
TASK = "InvertedDoublePendulum-v5"


@pytest.fixture
def pinned(monkeypatch):
    """Records the pinned blocks. Without CUDA it takes CUDA's path all the same, on ordinary memory."""
    blocks, empty, build = [], torch.empty, _torch.Bridge.__init__

    def recording(*args, pin_memory=False, **keywords):
        tensor = empty(*args, pin_memory=pin_memory and DEVICE.type == "cuda", **keywords)
        if pin_memory:
            blocks.append(tensor)
        return tensor

    def off_host(bridge, *args):
        build(bridge, *args)
        bridge._on_host = False

    monkeypatch.setattr(torch, "empty", recording)
    monkeypatch.setattr(_torch, "_takes_pinned_memory", lambda device: True)
    monkeypatch.setattr(_torch.Bridge, "__init__", off_host)
    return blocks


def make(mode="SameStep", source="plain", count=5):
    if source == "gymnasium":  # Without `copy`, it reuses its array of observations.
        keywords = {"autoreset_mode": mode, "copy": False}
        return gymnasium.make_vec(TASK, count, "sync", vector_kwargs=keywords, max_episode_steps=5)
    dtype = np.float64 if source == "float64" else np.float32
    envs = phyz_env.make_vec(TASK, count, autoreset_mode=mode, max_episode_steps=5, dtype=dtype)
    return NormalizeReward(NormalizeObservation(envs)) if source == "normalised" else envs


def on_host(tensors):
    assert {tensor.device.type for tensor in tensors} == {DEVICE.type}
    return tuple(tensor.cpu().numpy() for tensor in tensors)


@every_mode
@pytest.mark.parametrize("source", ["plain", "float64", "normalised", "gymnasium"])
@pytest.mark.parametrize("path", ["usual", "pinned"])
def test_tensors_hold_what_numpy_gives_and_outlast_later_calls(request, mode, source, path):
    if path == "pinned":
        request.getfixturevalue("pinned")
    envs, plain = ToTorch(make(mode, source), DEVICE), make(mode, source)
    tensors, arrays, finals = [envs.reset(seed=0)[0]], [plain.reset(seed=0)[0].copy()], 0
    for action in random_actions(plain, 20):
        *ours, info = envs.step(torch.tensor(action, device=DEVICE))
        *theirs, expected = plain.step(action)
        tensors, arrays = tensors + ours, arrays + [array.copy() for array in theirs]
        assert info.keys() == expected.keys()
        if "final_obs" in info:
            rows = zip(expected["final_obs"], theirs[0], strict=True)
            tensors.append(info["final_obs"])
            arrays.append(np.array([now if last is None else last for last, now in rows]))
            finals += 1
        if mode == AutoresetMode.DISABLED and (ended := theirs[2] | theirs[3]).any():
            tensors.append(envs.reset(options={"reset_mask": ours[2] | ours[3]})[0])
            arrays.append(plain.reset(options={"reset_mask": ended})[0].copy())
    assert_same_bits(on_host(tensors), tuple(arrays))
    assert (finals > 0) == (mode == AutoresetMode.SAME_STEP)


@pytest.mark.parametrize("source", ["plain", "normalised"])
def test_observations_are_downloaded_straight_into_pinned_memory(pinned, monkeypatch, source):
    envs = ToTorch(make(source=source), DEVICE)
    monkeypatch.delattr(_torch, "copy_into")
    monkeypatch.delattr(_torch, "fresh_copy")
    for call in (envs.reset, *[lambda: envs.step(torch.zeros(5, 1, device=DEVICE))] * 6):
        pinned.clear()
        observations = call()[0]
        (block,) = pinned
        assert block.is_pinned() == (DEVICE.type == "cuda")
        assert torch.equal(block, observations.cpu())
    pinned.clear()
    envs.unwrapped.step(np.zeros((5, 1)))
    assert not pinned


@pytest.mark.parametrize(("slice_seconds", "tokens"), [(0.0, 0), (np.inf, 3)])
def test_each_side_is_woken_before_its_turn_but_cuda_interrupts_no_long_step(
    pinned, monkeypatch, slice_seconds, tokens
):
    monkeypatch.setattr(_torch, "_SLICE_SECONDS", slice_seconds)
    envs = ToTorch(make(), DEVICE)
    envs.reset(seed=0)
    queue, token = envs.unwrapped.gpu._queue, envs._bridge._token
    submitted, version = queue.submitted, token._version
    for _ in range(3):
        envs.step(torch.zeros(5, 1, device=DEVICE))
    assert (queue.submitted - submitted, token._version - version) == (6, tokens)


def test_a_busy_device_still_gets_each_steps_own_observations():
    """A pinned block that was reused before its transfer had run would give a later step's."""
    envs, plain = ToTorch(make(count=512), DEVICE), make(count=512)
    envs.reset(seed=0)
    plain.reset(seed=0)
    actions = random_actions(plain, 10)
    load = torch.ones((4096, 4096) if DEVICE.type == "cuda" else (2, 2), device=DEVICE)
    for _ in range(50):
        load @ load
    tensors = [tensor for action in actions for tensor in envs.step(action)[:4]]
    assert_same_bits(on_host(tensors), tuple(array for action in actions for array in plain.step(action)[:4]))


@pytest.mark.parametrize("path", ["usual", "pinned"])
@pytest.mark.parametrize(
    "convert",
    [
        pytest.param(lambda action: action.requires_grad_() * 1, id="with gradients"),
        pytest.param(lambda action: action.double(), id="float64"),
        pytest.param(lambda action: action.bfloat16(), id="bfloat16"),
        pytest.param(lambda action: action.repeat(1, 2)[:, :1], id="strided"),
        pytest.param(lambda action: action.cpu(), id="on the host"),
        pytest.param(lambda action: action.tolist(), id="lists"),
    ],
)
def test_other_forms_of_actions_and_a_mask(request, path, convert):
    if path == "pinned":
        request.getfixturevalue("pinned")
    with torch.inference_mode():
        envs, plain = ToTorch(make(), DEVICE), make()
        envs.reset(seed=0)
    plain.reset(seed=0)
    action, mask = np.arange(-2, 3, dtype=np.float32)[:, None] / 4, np.arange(5) != 1
    result = envs.step(convert(torch.tensor(action, device=DEVICE)), mask=torch.tensor(mask, device=DEVICE))
    assert_same_bits(on_host(result[:4]), plain.step(action, mask=mask)[:4])


def test_actions_are_never_broadcast_and_a_refused_step_gives_the_allocator_back(pinned):
    envs = ToTorch(make(), DEVICE)
    envs.reset()
    with pytest.raises(ValueError, match=r"shape \(5, 1\), got \(1, 1\)"):
        envs.step(torch.zeros(1, 1, device=DEVICE))
    pinned.clear()
    envs.unwrapped.reset()
    assert not pinned


def test_torch_is_imported_only_on_request():
    code = "import sys, phyz_env.adapters.tianshou; from phyz_env.wrappers import *; sys.exit('torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
    assert not hasattr(wrappers, "ToJax")


def test_a_rollout_for_the_learner_is_downloaded_straight_into_pinned_memory(pinned):
    envs, plain = (make("NextStep") for _ in range(2))
    bridge, policy = _torch.Bridge(envs, DEVICE), phyz_env.Policy([np.ones((1, 9))], [[0.0]])
    envs.reset(seed=0), plain.reset(seed=0), pinned.clear()
    with bridge:
        batch = envs.rollout(policy, 3)
    arrays, expected = (batch.observations, batch.last_observations), plain.rollout(policy, 3)
    assert_same_bits(on_host([*map(bridge.observations, arrays)]), (expected.observations, expected.last_observations))
    assert [block.data_ptr() for block in pinned] == [array.ctypes.data for array in arrays]
