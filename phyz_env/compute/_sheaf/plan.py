"""Assembles kernels from the WGSL files, and collects the commands of one call."""

import math
import struct
from collections.abc import Sequence
from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from phyz_env._assets import shader
from phyz_env._gpu import runtime
from phyz_env._gpu.commands import Clear, Command
from phyz_env._gpu.device import Device
from phyz_env._gpu.errors import LimitError, check_limit
from phyz_env._gpu.kernel import EntryPoint
from phyz_env._gpu.tensor import Tensor

GROUP = 256
_MAX_STEPS = 16
_MIN_STEPS = 4
_MAX_INDEX = 2**32 - 1 - GROUP * _MAX_STEPS
_KEPT_UNIFORMS = 128


class Recipe(NamedTuple):
    """A kernel: the files of shaders/compute/sheaf that make it up, and declarations that they leave open."""

    label: str
    files: tuple[str, ...]
    declarations: str = ""


class Library:
    """The kernels and parameter blocks of one sheaf, kept so that a repeated call makes none."""

    def __init__(self, device: Device) -> None:
        @cache
        def kernel(recipe: Recipe) -> EntryPoint:
            texts = (shader(f"compute/sheaf/{name}") for name in ("common", *recipe.files))
            return runtime.kernel(device, "\n".join([*texts, recipe.declarations]), label=f"sheaf.{recipe.label}")

        @lru_cache(_KEPT_UNIFORMS)
        def uniform(layout: str, *fields: float) -> Tensor:
            data = struct.pack(f"<{layout}", *fields)
            words = np.frombuffer(data + bytes(-len(data) % 16), np.uint32)
            tensor = runtime.scratch(device, words.shape, np.uint32)
            runtime.upload(device, tensor, words, uniform=True)
            return tensor

        self.device = device
        self.kernel = kernel
        self.uniform = uniform


class Plan:
    """The commands of one call. They keep their scratch tensors alive."""

    def __init__(self, library: Library) -> None:
        self.commands: list[Command] = []
        self.uniform = library.uniform
        self._device = library.device
        self._kernel = library.kernel

    def scratch(self, shape: tuple[int, ...], dtype: DTypeLike = np.float32) -> Tensor:
        check_size(self._device, math.prod(shape), "an intermediate result")
        return runtime.scratch(self._device, shape, dtype)

    def clear(self, tensor: Tensor) -> None:
        self.commands.append(Clear(tensor))

    def launch(self, recipe: Recipe, bindings: Sequence[Tensor], invocations: int) -> None:
        self.commands.append(self._kernel(recipe).bind(*bindings, n=invocations, fold=True))

    def sum_rows(self, terms: Recipe, bindings: Sequence[Tensor], columns: int, out: Tensor) -> None:
        """Fills each element of `out` with the sum of `columns` terms, in a fixed order."""
        check_index(columns, "the terms of one sum")
        value = "alias Value = i32;" if out.dtype == np.int32 else "alias Value = f32;"
        rows = runtime.size(out)
        while True:
            lanes = min(GROUP, 1 << ((columns - 1) // _MIN_STEPS).bit_length())
            steps = min(_MAX_STEPS, -(-columns // lanes))
            pieces = -(-columns // (lanes * steps))
            sums = out if pieces == 1 else self.scratch((rows, pieces), out.dtype)
            recipe = Recipe(terms.label, ("sum_rows", *terms.files), terms.declarations + value)
            shape = self.uniform("4I", columns, pieces, lanes, steps)
            self.launch(recipe, (shape, sums, *bindings), rows * pieces * lanes)
            if sums is out:
                return
            terms, bindings, columns = Recipe("sum", ("terms/row_partials",)), (sums,), pieces


def check_size(device: Device, elements: int, what: str) -> None:
    check_limit(device.limits, "max-storage-buffer-binding-size", 4 * elements, what)


def check_index(count: int, what: str, allowed: int = _MAX_INDEX) -> None:
    if count > allowed:
        raise LimitError(f"{what} exceed the range of a 32-bit index: requested {count}, allowed {allowed}")
