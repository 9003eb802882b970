"""The matmul kernel with each tile on each shape, for tuning `TILES` and `choose_tile` to a GPU."""

from functools import partial

from phyz_env._gpu import runtime
from phyz_env.compute import Device
from phyz_env.compute._matmul import TILES, Tile, choose_tile, matmul

from .rows import Bench
from .tensors import random

_CANDIDATES = (
    Tile(16, 16, 8, 2, 8),
    Tile(8, 16, 8, 2, 8),
    Tile(16, 8, 8, 2, 16),
    Tile(16, 16, 8, 1, 16),
    Tile(8, 16, 4, 2, 16),
    Tile(16, 8, 8, 1, 16),
    Tile(8, 16, 2, 1, 16),
    Tile(2, 64, 2, 1, 16),
)
# Each is m, k, n, and whether it is a layer: transposed, with a bias and tanh.
_SHAPES = (
    (4096, 4096, 4096, False),
    (1024, 1024, 1024, False),
    (65_536, 105, 256, True),
    (65_536, 256, 256, True),
    (65_536, 256, 8, True),
    (4096, 256, 256, True),
    (4096, 256, 8, True),
    (4096, 64, 64, True),
    (256, 256, 256, True),
)
_PER_SUBMIT = 5  # So that the submit and the wait do not hide a short kernel.


def run(device: Device, quick: bool) -> None:
    bench = Bench(device, quick)
    shapes = _SHAPES[-2:] if quick or device.info.is_software else _SHAPES
    operands = [(device.tensor(random(m, k)), device.tensor(random(k, n))) for m, k, n, _ in shapes]
    print("Microseconds for m x k x n, by tile (across, down, rows, quads, depth). * marks the one in use.")
    print(" " * 16 + "".join(f"{f'{m}x{k}x{n}':>15}" for m, k, n, _ in shapes))
    for tile in TILES[-1:] if quick else dict.fromkeys(TILES + _CANDIDATES):
        cells = []
        for (m, k, n, layer), (a, b) in zip(shapes, operands, strict=True):
            out = device.empty((m, n))
            if layer:
                weight, bias = b.reshape((n, k)), device.zeros(n)
                commands = matmul(a, weight, out, transposed=True, bias=bias, activation="tanh", tile=tile)
            else:
                commands = matmul(a, b, out, tile=tile)
            repeats = 1 if m * k * n > 1 << 32 else _PER_SUBMIT
            seconds = bench.time(bench.synchronised(partial(runtime.submit, device, commands * repeats))) / repeats
            cells.append(f"{'*' * (tile == choose_tile(device, m, n))}{seconds * 1e6:.1f}")
        print(f"{','.join(map(str, tile)):<16}" + "".join(f"{cell:>15}" for cell in cells), flush=True)
