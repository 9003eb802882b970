"""The device runtime: allocation, the host's cost of a dispatch, and transfers."""

import importlib
from statistics import median
from typing import Any

import numpy as np
import wgpu

from phyz_env.compute import Device

from ..timing import Work, seconds_of
from .rows import Bench, torch_on

_DOUBLE = """
@group(0) @binding(0) var<storage, read> x: array<f32>;
@group(0) @binding(1) var<storage, read_write> y: array<f32>;

@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3u) {
    if id.x < arrayLength(&y) {
        y[id.x] = 2.0 * x[id.x];
    }
}
"""
_RECORDED = 100


def run(device: Device, quick: bool) -> None:
    bench = Bench(device, quick)
    _allocation(bench)
    _dispatch(bench)
    _transfers(bench)
    _repeated_calls(bench)


def _allocation(bench: Bench) -> None:
    device, count = bench.device, 1 << 18
    device.pool.clear()
    held = []
    times = [seconds_of(lambda: held.append(device.empty(count))) for _ in range(30)]
    bench.row("allocate 1 MiB, new", median(times), under=1e-3)
    held.clear()
    bench.row("allocate and release 1 MiB, pooled", lambda: device.empty(count).release(), under=20e-6)


def _dispatch(bench: Bench) -> None:
    device = bench.device
    kernel, x, y = device.kernel(_DOUBLE), device.zeros(64), device.zeros(64)

    def record() -> Any:
        batch = device.batch()
        for _ in range(_RECORDED):
            batch.call(kernel, x, y)
        return batch

    def host_seconds(work: Work) -> float:
        """Until `work` returns, starting on an idle device."""
        times = []
        for _ in range(50):
            device.synchronize()
            times.append(seconds_of(work))
        return median(times)

    bench.row("record a dispatch", bench.time(record) / _RECORDED, under=100e-6)
    bench.row("submit a recorded dispatch, host", host_seconds(record().execute) / _RECORDED, under=100e-6)
    bench.row("call a kernel, host", host_seconds(lambda: kernel(x, y)))
    bench.row("call a kernel and wait", lambda: kernel(x, y, wait=True))


def _transfers(bench: Bench) -> None:
    device = bench.device
    data = np.random.default_rng(0).random(4 << 20, np.float32)
    tensor, rate = device.tensor(data), (data.nbytes / 1e9, "GB")
    # The peer is a program of its own, on a device of its own.
    plain = device._wgpu.adapter.request_device_sync()
    usage = wgpu.BufferUsage.STORAGE | wgpu.BufferUsage.COPY_SRC | wgpu.BufferUsage.COPY_DST
    buffer = plain.create_buffer(size=data.nbytes, usage=usage)

    def plain_upload() -> None:
        plain.queue.write_buffer(buffer, 0, data.data)
        plain.queue.submit([])
        plain.queue.on_submitted_work_done_sync()

    def cuda_upload() -> Work:
        torch = torch_on("cuda")
        source = torch.from_numpy(data)
        target = source.cuda()
        return lambda: (target.copy_(source), torch.cuda.synchronize())

    def cuda_download() -> Work:
        download: Work = torch_on("cuda").from_numpy(data).cuda().cpu
        return download

    target = {"wgpu-py": 1 / 1.2}
    peers = {"wgpu-py": lambda: plain_upload, "torch CUDA": cuda_upload}
    bench.row("upload 16 MiB", bench.synchronised(lambda: tensor.write(data)), peers, beats=target, rate=rate)
    peers = {"wgpu-py": lambda: lambda: plain.queue.read_buffer(buffer), "torch CUDA": cuda_download}
    bench.row("download 16 MiB", tensor.numpy, peers, beats=target, rate=rate)


def _repeated_calls(bench: Bench) -> None:
    x, y = np.ones(1 << 16, np.float32), np.empty(1 << 16, np.float32)

    def helper() -> Work:
        compute = importlib.import_module("wgpu.utils.compute").compute_with_buffers
        return lambda: compute({0: x}, {1: (y.size, "f")}, _DOUBLE, n=y.size // 64)

    bench.row(
        "kernel on 65,536 floats, round trip",
        lambda: bench.device.kernel(_DOUBLE)(x, y),
        {"compute_with_buffers": helper, "numpy": lambda: lambda: np.multiply(x, 2, out=y)},
        beats={"compute_with_buffers": 5},
    )
