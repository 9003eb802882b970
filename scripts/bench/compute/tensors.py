"""Tensor batches and MLPs."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from phyz_env.compute import MLP, Device, Tensor
from phyz_env.compute._batch import Batch

from ..timing import Work
from .rows import Bench, Peer, torch_peers

# The same ten operations on a batch, on numpy and on torch.
_CHAIN: list[tuple[Callable[[Batch, Any, Any], Tensor], Callable[[Any, Any, Any], Any]]] = [
    (lambda b, x, y: b.mul(x, y), lambda xp, x, y: x * y),
    (lambda b, x, y: b.add(x, y), lambda xp, x, y: x + y),
    (lambda b, x, y: b.relu(x), lambda xp, x, y: xp.clip(x, 0, None)),
    (lambda b, x, y: b.scale(x, 0.5), lambda xp, x, y: x * 0.5),
    (lambda b, x, y: b.tanh(x), lambda xp, x, y: xp.tanh(x)),
    (lambda b, x, y: b.sub(x, y), lambda xp, x, y: x - y),
    (lambda b, x, y: b.sigmoid(x), lambda xp, x, y: 1 / (1 + np.exp(-x)) if xp is np else xp.sigmoid(x)),
    (lambda b, x, y: b.mul(x, y), lambda xp, x, y: x * y),
    (lambda b, x, y: b.clip(x, -1, 1), lambda xp, x, y: xp.clip(x, -1, 1)),
    (lambda b, x, y: b.add(x, y), lambda xp, x, y: x + y),
]


def run(device: Device, quick: bool) -> None:
    bench = Bench(device, quick)
    _chain(bench, 1 << 16 if quick else 1_000_000)
    _bandwidth(bench, min(1 << 20 if quick else 256 << 20, device.limits["max-storage-buffer-binding-size"]))
    _matmul(bench, 128 if quick else 1024, under=2 * 1024**3 / 1e12)
    if not (quick or device.info.is_software):
        _matmul(bench, 4096, beats={"torch CUDA": 0.4})
    _mlp(bench, (64, 256, 256, 8), 256 if quick else 4096, under=1e-3, beats={"torch CPU": 3})
    for rows in (256,) if quick else (4096,) if device.info.is_software else (4096, 32_768, 262_144):
        _mlp(bench, (105, 256, 256, 8), rows, under=rows / 20e6)
    _crossovers(bench)


def random(*shape: int) -> NDArray[np.float32]:
    values = np.random.default_rng(shape).random(shape, np.float32)
    values -= 0.5
    return values


def _resident(batch: Batch) -> Work:
    return lambda: batch.execute(wait=True)


def _record_chain(device: Device, x: Any, y: Any) -> tuple[Batch, Tensor]:
    batch = device.batch()
    x, y = batch.upload(x), batch.upload(y)
    for record, _ in _CHAIN:
        x = record(batch, x, y)
    return batch, x


def _host_chain(xp: Any, x: Any, y: Any) -> Any:
    for _, apply in _CHAIN:
        x = apply(xp, x, y)
    return x


def _round_trip(device: Device, record: Callable[..., Tensor], *arrays: Any) -> NDArray[Any]:
    with device.batch() as batch:
        result = record(batch, *arrays)
        batch.execute()
        return batch.read(result)


def _chain(bench: Bench, size: int) -> None:
    device, x, y = bench.device, random(size), random(1, size)[0]

    def one_trip() -> None:
        batch, result = _record_chain(device, x, y)
        batch.execute()
        batch.read(result)
        batch.close()

    def ten_trips() -> None:
        value = x
        for record, _ in _CHAIN:
            value = _round_trip(device, record, value, y)

    numpy: dict[str, Peer] = {"numpy": lambda: lambda: _host_chain(np, x, y)}
    name, resident = f"10 operations on {size:,}", _resident(_record_chain(device, x, y)[0])
    bench.row(f"{name}, resident", resident, numpy | torch_peers(_host_chain, x, y), beats={"numpy": 5})
    peers = {"ten round trips": lambda: ten_trips, **numpy}
    bench.row(f"{name}, round trip", one_trip, peers, beats={"ten round trips": 3})
    bench.row(
        f"relu on {size:,}, round trip",
        lambda: _round_trip(device, Batch.relu, x),
        {"numpy": lambda: lambda: np.maximum(x, 0)},
    )


def _bandwidth(bench: Bench, nbytes: int) -> None:
    """Each operation beside the time in which a copy moves as many bytes."""
    device, host = bench.device, random(nbytes // 4)
    x, y, out = device.tensor(host), device.tensor(host), device.empty(host.shape)
    size = f"{nbytes >> 20} MiB"
    copy = bench.row(f"copy {size}", bench.synchronised(lambda: out.write(x)), rate=(2 * nbytes / 1e9, "GB"))
    cases: list[tuple[str, int, Callable[[Batch], Tensor], Callable[..., object]]] = [
        ("relu", 2, lambda b: b.relu(x, out=out), lambda torch, x, y: torch.relu(x)),
        ("tanh", 2, lambda b: b.tanh(x, out=out), lambda torch, x, y: torch.tanh(x)),
        ("gelu", 2, lambda b: b.gelu(x, "none", out=out), lambda torch, x, y: torch.nn.functional.gelu(x)),
        ("add", 3, lambda b: b.add(x, y, out=out), lambda torch, x, y: x + y),
        ("dot", 2, lambda b: b.dot(x, y), lambda torch, x, y: torch.dot(x, y)),
    ]
    for name, arrays, record, peer in cases:
        with device.batch() as batch:
            record(batch)
            bench.row(
                f"{name} on {size}, resident",
                _resident(batch),
                {"copy": copy * arrays / 2, "torch CUDA": torch_peers(peer, host, host)["torch CUDA"]},
                beats={"copy": 0.6},
                rate=(arrays * nbytes / 1e9, "GB"),
            )


def _matmul(bench: Bench, size: int, **targets: Any) -> None:
    device, x, y = bench.device, random(size, size), random(1, size, size)[0]
    numpy: dict[str, Peer] = {"numpy": lambda: lambda: x @ y}
    with device.batch() as batch:
        batch.matmul(x, y)
        peers = numpy | torch_peers(lambda torch, x, y: x @ y, x, y)
        rate = (2 * size**3 / 1e12, "TFLOP")
        bench.row(f"matmul {size}^3, resident", _resident(batch), peers, rate=rate, **targets)
    bench.row(f"matmul {size}^3, round trip", lambda: _round_trip(device, Batch.matmul, x, y))


def _parameters(sizes: Sequence[int]) -> list[NDArray[np.float32]]:
    """Weights and biases in turn."""
    return [p for n, m in itertools.pairwise(sizes) for p in (random(m, n) / np.float32(n**0.5), random(m))]


def _host_mlp(xp: Any, x: Any, *parameters: Any) -> Any:
    for i in range(0, len(parameters), 2):
        x, (weight, bias) = xp.tanh(x) if i else x, parameters[i : i + 2]
        x = x @ weight.T + bias if xp is np else xp.nn.functional.linear(x, weight, bias)
    return x


def _mlp(bench: Bench, sizes: Sequence[int], rows: int, **targets: Any) -> None:
    device, obs, parameters = bench.device, random(rows, sizes[0]), _parameters(sizes)
    mlp = MLP(parameters[::2], parameters[1::2], device=device)
    peers = torch_peers(_host_mlp, obs, *parameters)
    if rows <= 32_768:
        peers = {"numpy": lambda: lambda: _host_mlp(np, obs, *parameters), **peers}
    name, rate = f"MLP {'-'.join(map(str, sizes))} x {rows:,}", (rows / 1e6, "M rows")
    with device.batch() as batch:
        mlp(obs, batch=batch)
        bench.row(f"{name}, resident", _resident(batch), peers, rate=rate, **targets)
    bench.row(f"{name}, round trip", lambda: mlp(obs), rate=rate)


def _crossovers(bench: Bench) -> None:
    device, parameters = bench.device, _parameters((64, 256, 256, 8))
    mlp = MLP(parameters[::2], parameters[1::2], device=device)

    def chain(size: int) -> tuple[Work, Work]:
        x = random(size)
        return _resident(_record_chain(device, x, x)[0]), lambda: _host_chain(np, x, x)

    def product(size: int) -> tuple[Work, Work]:
        x, batch = random(size, size), device.batch()
        batch.matmul(x, x)
        return _resident(batch), lambda: x @ x

    def policy(rows: int) -> tuple[Work, Work]:
        obs = random(rows, 64)
        return lambda: mlp(obs), lambda: _host_mlp(np, obs, *parameters)

    count = 2 if bench.quick else None
    bench.crossover("10 operations, resident", "elements", [1 << i for i in range(10, 22)][:count], chain)
    bench.crossover("square matmul, resident", "rows", [64, 128, 192, 256, 384, 512, 1024][:count], product)
    bench.crossover("MLP 64-256-256-8, round trip", "rows", [1 << i for i in range(3, 13)][:count], policy)
