"""What could abort or hang the process, each in a process of its own."""

import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import pytest
from gpu.sources import INCREMENT

from phyz_env._gpu.submission.readback import Readback
from phyz_env._gpu.tensor import Storage
from phyz_env.compute import DeviceLostError

ROOT = Path(__file__).parents[2]

PRELUDE = """
import os, signal, sys, time
import numpy as np, pytest
sys.path.insert(0, "tests")
from gpu.sources import INCREMENT, wgsl, write
from phyz_env._gpu import runtime
from phyz_env.compute import *

def slow_work(dev):
    "A call that keeps the device busy for 0.25 s or more, and the tensor that counts its runs."
    body = '''var s = i + x[0];
        for (var n = 0u; n < 50000u; n++) { s = (s ^ (s >> 7u)) * 747796405u + 1u; }
        if s == 12345u { x[1] = s; }
        if i == 0u && id.y == 0u { x[2] += 1u; }'''
    kernel, x, groups = dev.kernel(wgsl([write("x", "u32")], body)), dev.zeros(3, "uint32"), 1
    kernel(x, workgroups=1, wait=True)
    while True:
        call = lambda: kernel(x, workgroups=(min(groups, 1024), -(-groups // 1024)))
        start = time.perf_counter()
        call()
        dev.synchronize()
        if time.perf_counter() - start > 0.25:
            x.write([0, 0, 0])
            dev.synchronize()
            return call, x
        groups *= 2
"""


def run(program):
    command = [sys.executable, "-c", PRELUDE + textwrap.dedent(program)]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=120, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    return done


def test_importing_opens_no_device_and_a_software_adapter_warns_once():
    run("""
        import warnings
        from phyz_env._gpu import adapters
        assert not adapters._found and "wgpu.backends.wgpu_native" not in sys.modules
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            first = default_device()
            first.close()
            assert default_device().zeros(1).numpy().item() == 0
        assert sum("software adapter" in str(w.message) for w in caught) == first.info.is_software
    """)


def test_a_wait_can_expire_or_be_interrupted_and_the_device_goes_on():
    run("""
        dev = Device()
        call, x = slow_work(dev)
        call()
        with pytest.raises(TimeoutError, match="after 0.001 seconds"):
            dev.synchronize(0.001)
        dev.synchronize(60)

        signal.signal(signal.SIGALRM, signal.default_int_handler)
        for runs, wait in enumerate([x.numpy, dev.synchronize, x.numpy], 2):
            call()
            with pytest.raises(KeyboardInterrupt):
                signal.setitimer(signal.ITIMER_REAL, 0.02)
                wait()
                time.sleep(60)
            assert x.numpy()[2] == runs
        call()  # The process ends with this still running.
    """)


def test_tensors_that_outlive_the_modules_die_quietly():
    done = run("""
        import warnings
        warnings.simplefilter("ignore")
        os.kept = runtime.permanent(default_device(), 4, "uint32"), default_device().zeros(4)
        sys.modules_held_as_by_pyopengl = list(sys.modules.values())
    """)
    assert "Exception ignored" not in done.stderr


def test_a_forked_child_gets_an_error_and_exits():
    run("""
        import gc
        dev = default_device()
        x, kernel = dev.tensor([1.0]), dev.kernel(INCREMENT)
        kernel(x, wait=True)
        if (child := os.fork()) == 0:
            signal.alarm(60)
            uses = x.numpy, lambda: x.write([2]), lambda: kernel(x), dev.synchronize
            for use in (*uses, Device, default_device):
                with pytest.raises(GpuError, match="spawn"):
                    use()
            x.release()
            dev.pool.clear()
            dev.close()
            del x, kernel, dev, uses
            gc.collect()
            os._exit(0)
        assert os.waitpid(child, 0)[1] == 0
        assert x.numpy().item() == 2
    """)


def test_freed_buffers_never_reach_the_driver():
    run("""
        dev = Device()
        x, batch = dev.tensor([1.0]), dev.batch()
        batch.call(dev.kernel(INCREMENT), x)
        batch.execute()
        x.write([5])
        x.release()
        dev.pool.clear()
        with pytest.raises(ReleasedError):
            batch.execute()
        assert dev.tensor([3.0]).numpy().item() == 3

        y = dev.zeros(1)
        buffer = y.buffer
        y.release()
        dev.pool.clear()
        dev._wgpu.queue.read_buffer(buffer)
        assert dev.tensor([5.0]).numpy().item() == 5
    """)


def test_a_lost_device_is_reported():
    run("""
        raw = default_device()._wgpu.adapter.request_device_sync()
        devices = [Device.from_wgpu(raw) for _ in range(6)]
        tensors = [dev.zeros(1) for dev in devices]
        kernels = [dev.kernel(INCREMENT) for dev in devices]
        for tensor in tensors:
            tensor.numpy()
        raw.destroy()
        uses = [
            tensors[0].numpy,
            lambda: tensors[1].write([1]),
            lambda: kernels[2](tensors[2]),
            lambda: devices[3].zeros(1000),
            lambda: devices[4].kernel(INCREMENT + " "),
            lambda: (devices[5].synchronize(), tensors[5].copy()),
        ]
        for use in uses * 2:
            with pytest.raises(DeviceLostError, match="lost"):
                use()
        for dev in devices:
            dev.close()
    """)


def test_a_device_that_is_lost_during_a_download_is_reported():
    run("""
        raw = default_device()._wgpu.adapter.request_device_sync()
        devices = [Device.from_wgpu(raw) for _ in range(2)]
        arrived = runtime.submit_read(devices[0], (), [devices[0].zeros(1)])
        devices[0].synchronize()
        under_way = runtime.submit_read(devices[1], (), [devices[1].zeros(1)])
        raw.destroy()
        for readback in (arrived, under_way):
            with pytest.raises(DeviceLostError, match="lost"), readback:
                pass
    """)


@pytest.mark.parametrize("submitted", [False, True])
def test_ctrl_c_around_a_submit_is_not_taken_for_lost_work(dev, monkeypatch, submitted):
    def interrupted(steps):
        if submitted:
            submit(steps)
        raise KeyboardInterrupt

    x, kernel, submit = dev.zeros(1), dev.kernel(INCREMENT), dev._queue.submit
    with monkeypatch.context() as patch:
        patch.setattr(dev._queue, "submit", interrupted)
        for _ in range(2):
            with pytest.raises(KeyboardInterrupt):
                kernel(x)
    assert x.numpy().item() == 2 * submitted


def test_a_download_that_fills_the_largest_buffer_is_stamped_too(dev, monkeypatch):
    x = dev.tensor(np.arange(1024.0))
    dev.limits["max-buffer-size"] = x.nbytes
    assert x.numpy().tolist() == list(range(1024))
    assert dev.memory.peak == 2 * x.nbytes
    monkeypatch.setattr(dev._queue, "_submit_one", lambda _: None)
    with pytest.raises(DeviceLostError, match="watchdog"):
        x.numpy()


@pytest.mark.parametrize("kind", [Readback, Storage])
def test_an_object_that_ctrl_c_left_unbuilt_is_collected_quietly(monkeypatch, kind):
    complaints = []
    monkeypatch.setattr(sys, "unraisablehook", complaints.append)
    kind.__new__(kind)
    assert not complaints
