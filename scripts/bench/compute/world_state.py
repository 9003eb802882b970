"""`WorldState`: transfers beside plain wgpu-py, and snapshots."""

import numpy as np
import wgpu

from phyz_env.compute import Device, WorldState

from ..timing import Work
from .rows import Bench, torch_on
from .tensors import random

_WIDTH = 16
_TARGET_WORLDS = 4096


def run(device: Device, quick: bool) -> None:
    bench = Bench(device, quick)
    for count in (_TARGET_WORLDS,) if quick else (_TARGET_WORLDS, 262_144):
        _measure(bench, count)


def _measure(bench: Bench, count: int) -> None:
    state, rows = WorldState(count, _WIDTH, _WIDTH, device=bench.device), random(count, _WIDTH)
    name = f"{count:,} worlds x {_WIDTH}"
    under = 0.5e-3 if count == _TARGET_WORLDS else None

    def read_buffers() -> Work:
        plain = bench.device._wgpu.adapter.request_device_sync()
        usage = wgpu.BufferUsage.STORAGE | wgpu.BufferUsage.COPY_SRC
        buffers = [plain.create_buffer_with_data(data=rows.data, usage=usage) for _ in "qv"]
        return lambda: [plain.queue.read_buffer(buffer) for buffer in buffers]

    def cuda_download() -> Work:
        tensors = [torch_on("cuda").from_numpy(rows).cuda() for _ in "qv"]
        return lambda: [tensor.cpu() for tensor in tensors]

    bench.row(f"upload q and v, {name}", bench.synchronised(lambda: state.upload(rows, rows)), under=under)
    peers = {"two read_buffer": read_buffers, "torch CUDA": cuda_download}
    bench.row(f"download q and v, {name}", state.download, peers, under=under, beats={"two read_buffer": 1})

    some = np.arange(0, count, 16)
    part = rows[some]
    bench.row("  upload every 16th world", bench.synchronised(lambda: state.upload(part, part, worlds=some)))
    bench.row("  download every 16th world", lambda: state.download(worlds=some))
    snapshot = state.snapshot()
    bench.row("  snapshot", bench.synchronised(state.snapshot))
    bench.row("  restore", bench.synchronised(lambda: state.restore(snapshot)))
