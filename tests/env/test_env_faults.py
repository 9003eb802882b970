"""Interrupts, forks, threads, lack of memory, a lost device and a GPU's limits, as an env meets them."""

import itertools
import re
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from children import child_environment
from env.faults import POLICY, TASK, push, started
from env.lockstep import assert_same_bits, every_mode, random_actions, step_and_reset
from wgpu.classes import GPUValidationError

import phyz_env
from phyz_env._env import sizing
from phyz_env._gpu import runtime
from phyz_env._gpu.queue import Launch
from phyz_env._load.load import GYMNASIUM_MODELS, load_model
from phyz_env._render import renderer
from phyz_env.compute import Device, DeviceLostError, LimitError, OutOfMemoryError, default_device


@pytest.mark.parametrize(
    "fault",
    [
        "ctrl_c_at_every_point_of_a_step",
        "ctrl_c_in_other_calls",
        "ctrl_c_from_a_real_signal",
        "a_signal_handler_cannot_save_half_a_step",
        "fork",
        "threads_that_compile_their_first_model",
        "threads_with_an_env_each",
        "threads_on_one_env",
        "results_kept_after_close",
        "a_lost_device",
        "a_destroyed_texture_in_a_batch",
    ],
)
def test_the_process_survives(fault):
    environment = child_environment()
    command = [sys.executable, "-m", "env.faults", fault]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=300, check=False)
    assert done.returncode == 0, done.stderr


@pytest.fixture
def device():
    """One whose limits and driver a test may change."""
    device = Device.from_wgpu(default_device()._wgpu)
    yield device
    device.close()


def most_that_fit(refusal):
    return int(re.search(r"at most (\d+) worlds fit", str(refusal.value))[1])


@pytest.mark.parametrize("mode", ["NextStep", "SameStep"])
@pytest.mark.parametrize("refuser", ["memory_limit", "driver"])
def test_lack_of_memory_names_the_most_worlds_that_fit(device, monkeypatch, refuser, mode):
    def create_buffer(*, size, usage):
        if device.pool._live + device.pool._pooled + size > 1 << 20:
            raise GPUValidationError("Not enough memory left")
        return create(size=size, usage=usage)

    if refuser == "driver":
        create = device._wgpu.create_buffer
        monkeypatch.setattr(device._wgpu, "create_buffer", create_buffer)
    else:
        device.pool._memory_limit = 1 << 20
    with pytest.raises(OutOfMemoryError, match="100000 worlds") as refusal:
        started(100_000, gpu=device, autoreset_mode=mode)
    assert device.memory.live == 0
    with pytest.raises(OutOfMemoryError):
        started(most_that_fit(refusal) + 1, gpu=device, autoreset_mode=mode)
    envs = started(most_that_fit(refusal), gpu=device, autoreset_mode=mode)
    with pytest.raises(OutOfMemoryError):
        envs.rollout(POLICY, 100)
    results = envs.step(push(envs))
    monkeypatch.undo()
    assert_same_bits(results, started(envs.num_envs, autoreset_mode=mode).step(push(envs)))


def test_more_worlds_than_a_binding_holds_are_refused(device):
    device.limits["max-storage-buffer-binding-size"] = 1 << 16
    with pytest.raises(LimitError) as refusal:
        started(10**12, gpu=device)
    with pytest.raises(LimitError):
        started(most_that_fit(refusal) + 1, gpu=device)
    envs = started(most_that_fit(refusal), gpu=device)
    assert_same_bits(envs.step(push(envs)), started(envs.num_envs).step(push(envs)))


def test_more_workgroups_than_one_axis_holds_are_folded(device):
    def run(envs):
        envs.world_state.upload(v=[0.1, 0.2], worlds=np.arange(0, 1000, 7))
        return envs.step(push(envs)), envs.rollout(POLICY, 3, action_std=0.1, seed=0).observations

    device.limits["max-compute-workgroups-per-dimension"] = 9
    envs = started(1000, gpu=device)
    assert envs._core.stepper.step_command.steps[0].grid[1] > 1
    assert_same_bits(run(envs), run(started(1000)))


def test_a_driver_that_gives_up_on_a_kernel_loses_only_that_device(device, monkeypatch):
    def lose(**_):
        raise GPUValidationError("Parent device is lost")

    assert device._loop_cap == default_device()._loop_cap
    with monkeypatch.context() as patch:
        patch.setattr(device._wgpu, "create_compute_pipeline", lose)
        with pytest.raises(DeviceLostError, match="private memory"):
            started(gpu=device)
    with pytest.raises(DeviceLostError):
        started(gpu=device)
    assert started().step(np.zeros((4, 1)))[1].tolist() == [1] * 4


def test_a_failed_download_never_gives_stale_results(device, monkeypatch):
    def fail(_):
        raise DeviceLostError("the device did not finish its work")

    envs = started(gpu=device)
    envs.step(push(envs))
    envs.step_async(push(envs))
    with monkeypatch.context() as patch:
        patch.setattr(device._queue, "wait", fail)
        with pytest.raises(DeviceLostError):
            envs.step_wait()
    with pytest.raises(DeviceLostError):
        envs.step_wait()


def kill_next_submission(device, monkeypatch):
    """As Apple's watchdog does: it never runs, and wgpu reports it as finished."""
    submit = device._queue._submit_one
    monkeypatch.setattr(device._queue, "_submit_one", lambda _: setattr(device._queue, "_submit_one", submit))


@pytest.mark.parametrize(
    "use",
    [
        lambda envs: envs.step(push(envs)),
        lambda envs: envs.reset(),
        lambda envs: envs.resident.rewards.numpy(),
        lambda envs: (envs.step_async(push(envs)), envs.step_wait()),
        lambda envs: (envs.step_resident(), envs.step_resident().rewards.numpy()),
        lambda envs: (envs.step_resident(), envs.gpu.synchronize()),
        lambda envs: (envs.step_resident(), envs.gpu.synchronize(60)),
        lambda envs: (envs.world_state.snapshot(), envs.world_state.download()),
        lambda envs: envs.rollout(POLICY, 12),
    ],
    ids=["step", "reset", "numpy", "step_wait", "resident", "synchronize", "timed", "copy", "rollout"],
)
def test_a_killed_submission_loses_the_device_at_the_next_wait(device, monkeypatch, use):
    envs = started(gpu=device)
    use(envs)  # It leaves plausible data in the staging buffer.
    kill_next_submission(device, monkeypatch)
    with pytest.raises(DeviceLostError, match="watchdog"):
        use(envs)
    with pytest.raises(DeviceLostError, match="watchdog"):
        envs.step(push(envs))


def test_a_killed_pass_is_noticed_though_the_rest_of_its_submission_runs(device, monkeypatch):
    def without_the_first_pass(encoder, steps):
        encode(encoder, list(itertools.dropwhile(lambda step: isinstance(step, Launch), steps)))

    envs, encode = started(gpu=device), device._queue._encode
    monkeypatch.setattr(device._queue, "_encode", without_the_first_pass)
    with pytest.raises(DeviceLostError, match="watchdog"):
        envs.rollout(POLICY, 2)


def test_apples_watchdog_gets_shorter_submissions(device):
    def sizes():
        model = load_model(GYMNASIUM_MODELS / "humanoid.xml")
        return np.array(
            [
                sizing.safe_worlds(device, model, 5),
                sizing.substeps_per_dispatch(device, model, 100),
                sizing.steps_per_submission(device, model, 5, 1000),
                sizing.measured_worlds(lambda count: count / 2**20, 1024, 10**6, runtime.watchdog_haste(device)),
            ]
        )

    device.info, device._loop_cap = replace(device.info, is_software=False, backend="Vulkan"), None
    usual = sizes()
    device.info = replace(device.info, backend="Metal")
    assert sizes().tolist() == (usual // 4).tolist()


def play_hoppers(**keywords):
    envs = phyz_env.make_vec("Hopper-v5", 600, max_episode_steps=5, layout="free", **keywords)
    state, results = envs.world_state.download(("q", "v", "qdd")), [envs.reset(seed=0)]
    results += [step_and_reset(envs, actions) for actions in random_actions(envs, 7)]
    results.append(envs.step(random_actions(envs, 1)[0], mask=np.arange(600) % 3 > 0))
    return envs, (state, *results)


@every_mode
def test_splitting_the_worlds_for_a_watchdog_changes_no_bit(monkeypatch, mode):
    def slow(seconds_for, safe, *_):
        assert seconds_for(safe) > 0
        return safe

    whole, expected = play_hoppers(autoreset_mode=mode)
    monkeypatch.setattr(runtime, "has_watchdog", lambda _: True)
    monkeypatch.setattr(sizing, "safe_worlds", lambda *_: 256)
    monkeypatch.setattr(sizing, "measured_worlds", slow)
    envs, results = play_hoppers(autoreset_mode=mode)
    assert envs._core.stepper.step_command.submits == 3 * whole._core.stepper.step_command.dispatches
    assert_same_bits(results, expected)


def test_each_step_of_a_large_rollout_is_a_submission_of_its_own(monkeypatch):
    expected = started(600).rollout(POLICY, 8)
    monkeypatch.setattr(runtime, "has_watchdog", lambda _: True)
    monkeypatch.setattr(sizing, "safe_worlds", lambda *_: 256)
    monkeypatch.setattr(sizing, "measured_worlds", lambda *_: 600)
    batch = started(600).rollout(POLICY, 8)
    assert expected.receipt.submits < 8 <= batch.receipt.submits
    assert_same_bits(batch.observations, expected.observations)


def test_a_long_step_is_split_in_time(monkeypatch):
    def run():
        envs = phyz_env.make_vec("Hopper-v5", 3, frame_skip=300)
        envs.reset(seed=0)
        return envs, envs.step(np.zeros((3, 3)))

    monkeypatch.setattr(runtime, "has_watchdog", lambda _: False)
    _, expected = run()
    monkeypatch.setattr(runtime, "has_watchdog", lambda _: True)
    envs, results = run()
    assert envs._core.stepper.step_command.submits == (300 if envs.gpu._loop_cap else 3)
    assert_same_bits(results, expected)


def test_splitting_frames_changes_no_pixel(monkeypatch):
    def run():
        envs = started(5, observe=["rgb", "depth", "segmentation", "state"], width=31, height=21)
        return envs._core.stepper.step_command.submits, envs.step(push(envs))

    _, expected = run()
    monkeypatch.setattr(runtime, "has_watchdog", lambda _: True)
    monkeypatch.setattr(renderer, "_RAYS_PER_SUBMISSION", 7 * 64)
    submits, results = run()
    assert submits >= 5 * 12 / 7
    assert_same_bits(results, expected)
    assert all(len(np.unique(frame)) > 1 for frame in results[0]["segmentation"])


def test_the_usual_sizes_are_neither_split_nor_timed(device, monkeypatch):
    monkeypatch.setattr(runtime, "has_watchdog", lambda _: True)
    device._loop_cap = None
    for task in phyz_env._tasks.TASKS.values():
        model = load_model(GYMNASIUM_MODELS / task.xml_file)
        assert not sizing.needs_split_kernel(device, model, 4 * task.frame_skip)
        assert sizing.safe_worlds(device, model, task.frame_skip) >= 8192
    assert phyz_env.make_vec(TASK, 8192, gpu=device, layout="free")._core.stepper.step_command.submits == 1


@pytest.mark.parametrize(
    ("latency", "rate", "least", "most"),
    [(0.001, 1e8, 10**6, 10**6), (0.002, 1e6, 25_000, 50_000), (0.1, 1e5, 10_000, 30_000), (0, 2e3, 1000, 1000)],
    ids=["fast", "slow", "bound by latency", "very slow"],
)
def test_the_size_of_a_submission_follows_the_gpus_speed(latency, rate, least, most):
    spent = []

    def seconds_for(count):
        spent.append(latency + count / rate)
        return spent[-1]

    assert least <= sizing.measured_worlds(seconds_for, 1000, 10**6) <= most
    assert sum(spent) < 1
