"""Commands for matrix products: the choice of a tile, and the split of long sums."""

import math
import struct
from functools import cache
from typing import NamedTuple

from phyz_env._gpu import runtime
from phyz_env._gpu.commands import Command
from phyz_env._gpu.device import Device
from phyz_env._gpu.tensor import Tensor
from phyz_env.compute._activations import source_with
from phyz_env.compute._operands import check_bindable

# The products that one workgroup adds up. With the kernel's blocks of 128, a sum passes through at most 160
# roundings, which keeps it within 1e-5 of its terms' sizes, and far from any driver's cap on loop passes.
_SLICE = 4096
_SLICES_PER_LEVEL = 4
# Enough workgroups to occupy a large GPU, or a CPU. Below that, smaller tiles finish sooner.
_BUSY_GROUPS = 128
_BUSY_GROUPS_SOFTWARE = 4


class Tile(NamedTuple):
    """How a workgroup covers its part of the output. shaders/compute/matmul.wgsl explains the fields."""

    across: int
    down: int
    rows: int
    quads: int
    depth: int

    @property
    def height(self) -> int:
        return self.down * self.rows

    @property
    def width(self) -> int:
        return 4 * self.across * self.quads

    def groups(self, m: int, n: int) -> int:
        return -(-m // self.height) * -(-n // self.width)


# Largest first. All give the same bits, and stay within WebGPU's default 16 KiB of workgroup memory.
TILES = (
    Tile(across=8, down=16, rows=8, quads=2, depth=16),
    Tile(across=16, down=16, rows=4, quads=1, depth=16),
    Tile(across=8, down=8, rows=4, quads=1, depth=16),
    Tile(across=2, down=32, rows=1, quads=1, depth=16),
)


def choose_tile(device: Device, m: int, n: int) -> Tile:
    """The largest tile that wastes little of its area and still gives enough workgroups."""
    busy = _BUSY_GROUPS_SOFTWARE if device.info.is_software else _BUSY_GROUPS
    for tile in TILES[:-1]:
        if 2 * m > tile.height and 2 * n > tile.width and tile.groups(m, n) >= busy:
            return tile
    return TILES[-1]


def matmul(
    a: Tensor,
    b: Tensor,
    out: Tensor,
    *,
    transposed: bool = False,
    bias: Tensor | None = None,
    activation: str | None = None,
    tile: Tile | None = None,
) -> list[Command]:
    """out = activation(a b + bias), for checked tensors: a is (..., k), and b is (k, n) or else (n, k)."""
    device, label = out.device, "linear" if transposed else "matmul"
    m, k, n = math.prod(a.shape[:-1]), a.shape[-1], out.shape[-1]
    if not m * n:
        return []
    tile = tile or choose_tile(device, m, n)
    slices = max(1, -(-k // _SLICE))
    whole = slices == 1
    check_bindable(device, (slices, m, n), f"the partial sums of {label}")
    sums = out if whole else runtime.scratch(device, (slices, m, n))

    definitions = _definitions(tile, transposed, whole and bias is not None, k % 4 == 0, n % 4 == 0)
    source = source_with(activation if whole else None, "matmul", definitions)
    kernel = runtime.kernel(device, source, label=label, trusted=True)
    sizes, groups = struct.pack("4I", m, n, k, slices), slices * tile.groups(m, n)
    commands: list[Command] = [kernel.bind(sizes, a, b, bias or b, sums, workgroups=groups, fold=True)]

    while slices > 1:
        slices = -(-slices // _SLICES_PER_LEVEL)
        last = slices == 1
        terms, sums = sums, out if last else runtime.scratch(device, (slices, m, n))
        source = source_with(activation if last else None, "matmul_slices")
        constants = {"BIASED": last and bias is not None}
        kernel = runtime.kernel(device, source, constants=constants, label=label, trusted=True)
        commands.append(kernel.bind(struct.pack("I", m * n), terms, bias or b, sums, fold=True))
    return commands


@cache
def _definitions(tile: Tile, transposed: bool, biased: bool, k_packed: bool, n_packed: bool) -> str:
    packed = {"A": k_packed, "B": k_packed if transposed else n_packed, "Out": n_packed}
    counts = {**tile._asdict(), "slice": _SLICE}
    flags = {"transposed": transposed, "biased": biased} | {f"{name}_packed": packed[name] for name in packed}
    return "\n".join(
        [
            *(f"const {name.upper()} = {count}u;" for name, count in counts.items()),
            *(f"const {name.upper()} = {str(flag).lower()};" for name, flag in flags.items()),
            *(f"alias {name} = {'vec4f' if flag else 'f32'};" for name, flag in packed.items()),
            f"fn to_out(value: vec4f) -> Out {{ return {'value' if n_packed else 'value.x'}; }}",
        ]
    )
