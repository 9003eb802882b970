"""Commands for elementwise operations and dot products. Their callers have checked the tensors."""

from phyz_env._assets import shader
from phyz_env._gpu import runtime
from phyz_env._gpu.commands import Clear, Command
from phyz_env._gpu.tensor import Tensor
from phyz_env.compute._activations import source_with

_ELEMENTS_PER_GROUP = 1024
_TERMS_PER_GROUP = 4096


def activate(activation: str, x: Tensor, out: Tensor) -> list[Command]:
    source = source_with(activation, "elementwise")
    kernel = runtime.kernel(out.device, source, "activation", label=activation, trusted=True)
    return [kernel.bind(x, x, out, workgroups=-(-runtime.size(out) // _ELEMENTS_PER_GROUP), fold=True)]


def combine(entry: str, x: Tensor, y: Tensor, out: Tensor) -> list[Command]:
    """`y` is the second operand of add, sub or mul, or holds the constants of scale or clip."""
    constants = {"BROADCAST": True} if entry in ("add", "sub", "mul") and runtime.size(y) < runtime.size(x) else None
    kernel = runtime.kernel(out.device, source_with(None, "elementwise"), entry, constants=constants, trusted=True)
    return [kernel.bind(x, y, out, workgroups=-(-runtime.size(out) // _ELEMENTS_PER_GROUP), fold=True)]


def dot(x: Tensor, y: Tensor, out: Tensor) -> list[Command]:
    if not runtime.size(x):
        return [Clear(out)]
    device = out.device
    commands: list[Command] = []
    while x is not out:
        groups = -(-runtime.size(x) // _TERMS_PER_GROUP)
        sums = out if groups == 1 else runtime.scratch(device, groups)
        constants = {"PRODUCTS": not commands}
        kernel = runtime.kernel(device, shader("compute/dot"), constants=constants, label="dot", trusted=True)
        commands.append(kernel.bind(x, y, sums, workgroups=groups, fold=True))
        x = y = sums
    return commands
