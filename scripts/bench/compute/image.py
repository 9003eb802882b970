"""`pack_chw` beside numpy, OpenCV and torch."""

import importlib
import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from phyz_env._gpu import runtime
from phyz_env._gpu.commands import Copy
from phyz_env.compute import Device, pack_chw

from ..timing import Work
from .rows import Bench, Peer, torch_on, torch_peers

# One std for all channels, because blobFromImages takes no more.
_MEAN, _STD = (0.485, 0.456, 0.406), 0.226
_REPEATS = 10  # In one submit, so that the time is the kernel's and not the host's.

_Frames = NDArray[np.uint8]


def run(device: Device, quick: bool) -> None:
    bench = Bench(device, quick)
    for shape in [(8, 84, 84, 3)] if quick else [(256, 84, 84, 3), (1, 1080, 1920, 3)]:
        _against_peers(bench, _frames(*shape))
    nbytes = min(1_000_000 if quick else 256_000_000, device.limits["max-storage-buffer-binding-size"])
    for frame in (84, 84, 3), (84, 84, 1), (84, 84, 4), (85, 85, 3):
        _against_a_copy(bench, (nbytes // (4 * math.prod(frame)), *frame))
    _crossovers(bench, [1, 4] if quick else [2**power for power in range(10)])


def _frames(*shape: int) -> _Frames:
    return np.random.default_rng(0).integers(0, 256, shape, np.uint8)


def _ours(device: Device, images: Any, **options: Any) -> Any:
    return pack_chw(images, mean=_MEAN, std=_STD, device=device, **options)


def _numpy(frames: _Frames) -> NDArray[np.float32]:
    """One allocation and three passes, which is faster than the formula as it is written."""
    planes = frames.transpose(0, 3, 1, 2).astype(np.float32, order="C")
    planes *= np.float32(1 / 255 / _STD)
    planes -= np.array(_MEAN, np.float32).reshape(3, 1, 1) / _STD
    return planes


def _torch(torch: Any, frames: Any, shift: Any) -> Any:
    planes = frames.permute(0, 3, 1, 2).to(torch.float32, memory_format=torch.contiguous_format)
    return planes.mul_(1 / 255 / _STD).sub_(shift)


def _against_peers(bench: Bench, frames: _Frames) -> None:
    device, name = bench.device, "x".join(map(str, frames.shape))
    expected = _numpy(frames)
    np.testing.assert_allclose(_ours(device, frames), expected, atol=1e-5)
    shift = np.array(_MEAN, np.float32).reshape(3, 1, 1) / _STD

    def opencv() -> Work:
        dnn, images = importlib.import_module("cv2").dnn, list(frames)

        def work() -> Any:
            return dnn.blobFromImages(images, 1 / 255 / _STD, mean=[255 * value for value in _MEAN])

        if not np.allclose(work(), expected, atol=1e-5):
            raise RuntimeError("its result differs")
        return work

    def through_cuda(download: bool) -> Peer:
        def prepare() -> Work:
            torch = torch_on("cuda")
            host, offset = torch.from_numpy(frames), torch.from_numpy(shift).cuda()

            def work() -> object:
                planes = _torch(torch, host.cuda(), offset)
                return planes.cpu() if download else torch.cuda.synchronize()

            return work

        return prepare

    numpy = bench.time(lambda: _numpy(frames))
    with device.arena():
        source, out = device.tensor(frames), device.empty(expected.shape)
        bench.row(
            f"{name}, resident",
            bench.synchronised(lambda: _ours(device, source, out=out)),
            {"numpy": numpy, "cv2": opencv, **torch_peers(_torch, frames, shift)},
            beats={"numpy": 10, "cv2": 3},
        )
        with device.batch() as batch:
            _ours(device, source, out=out, batch=batch)
            bench.row(f"{name}, resident, recorded", lambda: batch.execute(wait=True), {"numpy": numpy})
        bench.row(
            f"{name}, with the upload",
            bench.synchronised(lambda: _ours(device, frames, out=out)),
            {"numpy": numpy, "torch CUDA": through_cuda(download=False)},
            beats={"numpy": 2},
        )
    bench.row(
        f"{name}, round trip",
        lambda: _ours(device, frames),
        {"numpy": numpy, "torch CUDA": through_cuda(download=True)},
    )


def _against_a_copy(bench: Bench, shape: tuple[int, ...]) -> None:
    """The copies read and write as many bytes in all as the packing does, so ratios compare bandwidths."""
    device, values = bench.device, math.prod(shape)
    traffic = 5 * values
    repeats = 1 if device.info.is_software else _REPEATS

    def cuda_copy() -> Work:
        torch = torch_on("cuda")
        source, target = (torch.zeros(traffic // 8, device="cuda") for _ in range(2))
        return lambda: ([target.copy_(source) for _ in range(repeats)], torch.cuda.synchronize())

    def copy() -> Work:
        copies = [Copy(device.zeros(traffic // 8), device.empty(traffic // 8))] * repeats
        return bench.synchronised(lambda: runtime.submit(device, copies))

    with device.arena(), device.batch() as batch:
        source = device.tensor(_frames(*shape))
        out = device.empty((shape[0], shape[3], shape[1], shape[2]))
        for _ in range(repeats):
            pack_chw(source, mean=0.5, std=_STD, out=out, batch=batch)
        bench.row(
            f"{'x'.join(map(str, shape))} to {out.nbytes / 1e6:.0f} MB, {repeats} in a submit",
            lambda: batch.execute(wait=True),
            {"copy": copy, "torch CUDA copy": cuda_copy},
            beats={"copy": 0.6},
            rate=(repeats * traffic / 1e9, "GB"),
        )


def _crossovers(bench: Bench, counts: list[int]) -> None:
    device = bench.device
    for route in "resident", "with the upload", "round trip":

        def prepare(count: int, route: str = route) -> tuple[Work, Work]:
            frames = _frames(count, 84, 84, 3)
            if route == "round trip":
                return lambda: _ours(device, frames), lambda: _numpy(frames)
            source = device.tensor(frames) if route == "resident" else frames
            out = device.empty((count, 3, 84, 84))
            return bench.synchronised(lambda: _ours(device, source, out=out)), lambda: _numpy(frames)

        bench.crossover(f"84x84x3 against numpy, {route}", "frames", counts, prepare)
