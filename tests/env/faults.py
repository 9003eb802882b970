"""Faults that could abort or hang the interpreter. test_env_faults.py runs each in a process of its own."""

import contextlib
import copy
import faulthandler
import gc
import itertools
import os
import pickle
import signal
import sys
import tempfile
import threading
import time
import warnings
from concurrent.futures import ThreadPoolExecutor

import mujoco
import numpy as np
import pytest
from env.lockstep import assert_same_bits, leaves
from gymnasium import error

import phyz_env
from phyz_env._env import sizing
from phyz_env._gpu import runtime
from phyz_env._load.load import resolve_model
from phyz_env._load.messages import mujoco_warnings
from phyz_env.compute import Device, DeviceLostError, GpuError, default_device

TASK = "InvertedPendulum-v5"
POLICY = phyz_env.Policy([[[0.5, 10.0, 1.0, 1.5]]], [[0.0]])


def started(count=4, **keywords):
    envs = phyz_env.make_vec(TASK, count, **keywords)
    envs.reset(seed=0)
    return envs


def push(envs, force=0.1):
    return np.full((envs.num_envs, 1), force, np.float32)


def uses(envs, path):
    """A call of everything that needs the GPU."""
    return [
        envs.reset,
        lambda: envs.step(push(envs)),
        lambda: envs.step(push(envs), mask=np.arange(envs.num_envs) > 0),
        envs.step_resident,
        lambda: envs.rollout(POLICY, 2),
        lambda: envs.get_attr("_elapsed_steps"),
        lambda: envs.save_checkpoint(path),
        envs.world_state.download,
        envs.resident.observations.numpy,
    ]


def in_pieces():
    """An env whose step takes several submissions and downloads, which is the hardest to keep whole."""
    runtime.has_watchdog = lambda _: True
    sizing.safe_worlds = sizing.measured_worlds = lambda *_: 256
    sizing.worlds_per_download = lambda *_: 512
    envs = started(600)
    assert envs._core.stepper.step_command.submits >= 3
    assert len(envs._core.stepper._parts) == 2
    return envs


class Recovery:
    """Checks that an interrupted step happened in all worlds or in none, and that the env then goes on as ever."""

    def __init__(self, envs):
        self.envs, self.start = envs, envs.world_state.snapshot()
        self.expected = [envs.step(push(envs)) for _ in range(2)]
        self.seen = set()
        sys.unraisablehook = lambda _: None  # Python drops an interrupt that falls in a finalizer.

    def rewind(self):
        self.envs.world_state.restore(self.start)

    def check(self):
        with contextlib.suppress(error.NoAsyncCallError):
            assert_same_bits(self.envs.step_wait(), self.expected[0])
        (taken,) = set(self.envs.get_attr("_elapsed_steps"))
        assert_same_bits(self.envs.step(push(self.envs)), self.expected[taken])
        self.seen.add(taken)
        self.envs.gpu.pool.clear()
        assert self.envs.gpu.memory.pooled == 0


def interrupted(call, point):
    """Raises Ctrl-C where Python can: as a function starts, or a built-in one returns. False past the last point."""
    points = itertools.count()

    def profile(_frame, event, _argument):
        if event in ("call", "c_return") and next(points) == point:
            raise KeyboardInterrupt

    with contextlib.suppress(KeyboardInterrupt):
        sys.setprofile(profile)
        call()
        sys.setprofile(None)
    return next(points) > point


def ctrl_c_at_every_point_of_a_step():
    envs = in_pieces()
    recovery = Recovery(envs)
    for call in (lambda: envs.step(push(envs)), lambda: (envs.step_async(push(envs)), envs.step_wait())):
        for point in itertools.count():
            recovery.rewind()
            if not interrupted(call, point):
                break
            recovery.check()
        assert point > 100
    assert recovery.seen == {0, 1}


def ctrl_c_in_other_calls():
    envs = started(autoreset_mode="SameStep")
    expected = envs.step(push(envs)), envs.rollout(POLICY, 2).observations
    sys.unraisablehook = lambda _: None
    for call in uses(envs, None)[:5]:
        for point in itertools.count(0, 3):
            if not interrupted(call, point):
                break
            envs.reset(seed=0)
            assert_same_bits((envs.step(push(envs)), envs.rollout(POLICY, 2).observations), expected)


def ctrl_c_from_a_real_signal():
    envs = in_pieces()
    recovery = Recovery(envs)
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    start = time.perf_counter()
    envs.step(push(envs))
    for delay in np.geomspace(1e-5, 2 * (time.perf_counter() - start), 300):
        recovery.rewind()
        with contextlib.suppress(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_REAL, delay)
            envs.step(push(envs))
            signal.setitimer(signal.ITIMER_REAL, 0)
            time.sleep(0)
        recovery.check()


def a_signal_handler_cannot_save_half_a_step():
    envs, queue = started(), default_device()._queue
    with tempfile.TemporaryDirectory() as folder:
        signal.signal(signal.SIGTERM, lambda *_: envs.save_checkpoint(f"{folder}/run.npz"))
        queue.wait = lambda _: signal.raise_signal(signal.SIGTERM)
        with pytest.raises(RuntimeError, match="set a flag"):
            envs.step(push(envs))
        del queue.wait
        signal.raise_signal(signal.SIGTERM)
        assert os.listdir(folder) == ["run.npz"]


def fork():
    envs, single = started(), phyz_env.PhyzEnv(task=TASK)
    single.reset()
    holding, done = threading.Event(), threading.Event()

    def hold():  # As threads in the middle of a step and of a build do.
        with envs._core.lock, envs.gpu._lock, envs.gpu.pool._lock, mujoco_warnings():
            holding.set()
            done.wait()

    threading.Thread(target=hold, daemon=True).start()
    holding.wait()
    if (child := os.fork()) == 0:
        signal.alarm(60)
        for use in (*uses(envs, "unwritten"), started, lambda: single.step([0]), lambda: pickle.dumps(envs)):
            with pytest.raises(GpuError, match="spawn"):
                use()
        envs.close()
        del envs, single
        gc.collect()
        os._exit(0)
    assert os.waitpid(child, 0)[1] == 0
    done.set()
    assert_same_bits(envs.step(push(envs)), started().step(push(envs)))


def threads_that_compile_their_first_model():
    """Every other model makes MuJoCo warn, and each thread gives way to the rest whenever it can."""

    def load(k):
        together.wait()
        resolve_model(f'<mujoco><worldbody><site pos="{"nan" if k % 2 else 0} 0 0"/></worldbody></mujoco>')

    def give_way(frame, *_):  # For longest in what MuJoCo's bindings evaluate as they set their first handler.
        time.sleep(0.2 if frame.f_code.co_name == "<module>" else 1e-4)

    together, warned = threading.Barrier(4), []
    warnings.simplefilter("always")
    warnings.showwarning = lambda *_: warned.append(threading.current_thread().name)
    threading.setprofile(give_way)
    threads = [threading.Thread(target=load, args=(k,), name=str(k)) for k in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert sorted(warned) == ["1", "3"]
    assert mujoco.get_mju_user_warning() is None


def threads_with_an_env_each():
    def run(force):
        envs = started()
        results = tuple(envs.step(push(envs, force)) for _ in range(50)), envs.rollout(POLICY, 5).observations
        envs.close()
        return results

    sys.setswitchinterval(1e-6)
    with ThreadPoolExecutor(4) as pool:
        together = tuple(pool.map(run, [-0.2, -0.1, 0.1, 0.2]))
    assert_same_bits(together, tuple(map(run, [-0.2, -0.1, 0.1, 0.2])))


def threads_on_one_env():
    """Reacher reports the cost of each action, which tells whose action a step took."""
    envs = phyz_env.make_vec("Reacher-v5", 3, max_episode_steps=-1)
    envs.reset(seed=0)

    def run(force, steps=100):
        for _ in range(steps):
            info = envs.step(np.full((3, 2), force, np.float32))[4]
            assert info["reward_ctrl"].tolist() == [-2 * force**2] * 3

    sys.setswitchinterval(1e-6)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(run, [0.125, 0.25, 0.5, 1.0]))
        assert envs.get_attr("_elapsed_steps") == (400,) * 3
        runs = [pool.submit(run, 0.5, 10**9) for _ in range(3)]
        assert len(set(copy.deepcopy(envs).get_attr("_elapsed_steps"))) == 1
        envs.close()
        assert all(isinstance(each.exception(), error.ClosedEnvironmentError) for each in runs)


def results_kept_after_close():
    device = Device()
    envs = started(40_000, gpu=device, autoreset_mode="SameStep", max_episode_steps=1)  # Large arrays are pooled.
    batch = envs.rollout(POLICY, 2)
    kept = envs.reset(), envs.step(push(envs))[:4], envs.world_state.download(), batch.observations, batch.rewards
    expected, resident, state = copy.deepcopy(kept), envs.resident, envs.world_state
    envs.step_async(push(envs))
    envs.close()
    for use in (resident.observations.numpy, state.download, state.snapshot):
        with pytest.raises(GpuError, match="used after"):
            use()
    device.close()
    del envs, batch, device, resident, state
    gc.collect()
    other = started(40_000)
    other.step(push(other, 3.0))
    assert_same_bits(kept, expected)
    for array in leaves(kept):
        array[...] = 0


def a_lost_device():
    raw = default_device()._wgpu.adapter.request_device_sync()
    many = [started(gpu=Device.from_wgpu(raw)) for _ in range(9)]
    with tempfile.TemporaryDirectory() as folder:
        many[0].step(push(many[0]))
        many[0].save_checkpoint(path := f"{folder}/run.npz")
        expected = many[0].step(push(many[0]))
        raw.destroy()
        for k, envs in enumerate(many):  # Each meets the loss in another call.
            for use in (uses(envs, path)[k], *uses(envs, path)):
                with pytest.raises(DeviceLostError, match="lost"):
                    use()
            envs.close()
        resumed = started()
        resumed.load_checkpoint(path)
    assert_same_bits(resumed.step(push(resumed)), expected)


def a_destroyed_texture_in_a_batch():
    from wgpu import TextureUsage

    device = default_device()
    texture = device._wgpu.create_texture(size=(4, 4, 1), format="rgba8uint", usage=TextureUsage.TEXTURE_BINDING)
    batch = device.batch()
    phyz_env.compute.pack_chw(texture, batch=batch)
    batch.execute(wait=True)
    texture.destroy()
    with pytest.raises(phyz_env.compute.ReleasedError, match="destroyed"):
        batch.execute()
    assert device.tensor([2.0]).numpy().item() == 2


if __name__ == "__main__":
    faulthandler.dump_traceback_later(120, exit=True)  # A hang then shows where each thread is.
    globals()[sys.argv[1]]()
