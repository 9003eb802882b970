"""Kernels: checks the arguments of a compiled entry point, and turns them into a dispatch."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import wgpu
from wgpu.classes import GPUBindGroup, GPUError, GPUTexture, GPUTextureView

from phyz_env._gpu.arrays import ShapeLike, as_array, as_shape, padded
from phyz_env._gpu.commands import Dispatch, move
from phyz_env._gpu.errors import DeviceMismatchError, check_limit
from phyz_env._gpu.host import copy_into
from phyz_env._gpu.pipelines import Pipeline, view_dimension
from phyz_env._gpu.queue import Launch, Step, device_of
from phyz_env._gpu.submission.submit import submit, submit_read, upload
from phyz_env._gpu.tensor import Tensor, overlaps
from phyz_env._gpu.wgsl.reflect import Binding

if TYPE_CHECKING:
    from phyz_env._gpu.device import Device

_MAX_GROUPS = "max-compute-workgroups-per-dimension"
_KEPT_BIND_GROUPS = 256

# WGSL has no 8-bit type, and 16-bit floats only as a feature, so both can be read as packed words.
_ACCEPTED = {
    "f32": (np.dtype("float32"),),
    "f16": (np.dtype("float16"),),
    "i32": (np.dtype("int32"),),
    "u32": (np.dtype("uint32"), np.dtype("uint8"), np.dtype("float16")),
}


class Kernel:
    """A compiled WGSL entry point. `Device.kernel` makes one, and calling it runs it."""

    def __init__(self, entry: EntryPoint) -> None:
        self._entry = entry

    def __call__(
        self,
        *bindings: Any,
        n: ShapeLike | None = None,
        workgroups: ShapeLike | None = None,
        indirect: Tensor | None = None,
        fold: bool = False,
        wait: bool = False,
    ) -> None:
        """Runs the kernel on one argument for each binding, in the order of their indices.

        A storage binding takes a Tensor or a numpy array, which is uploaded, and updated in place if the
        binding is writable. A uniform takes bytes, a numpy record or a Tensor.

        Args:
            n: Invocations along up to three axes, rounded up to whole workgroups. By default, one for each
                element of the first writable binding.
            workgroups: Workgroups along up to three axes, in place of `n`.
            indirect: A uint32 tensor that holds the three workgroup counts, in place of `n`.
            fold: Declares that the kernel checks bounds and takes its index to be
                `gid.x + gid.y * num_workgroups.x * size`, so a long grid may be folded into two axes.
            wait: Return only when the kernel has finished.
        """
        self._entry.run(bindings, n, workgroups, indirect, fold)
        if wait:
            self._entry.device.synchronize()

    def __repr__(self) -> str:
        return f"Kernel({self._entry.label!r})"


class EntryPoint:
    """What is behind a `Kernel`, for use within phyz_env. Its calls take the arguments of a `Kernel`'s."""

    def __init__(self, device: Device, pipeline: Pipeline, label: str) -> None:
        self.device, self.label, self._pipeline = device, label, pipeline

    def run(
        self,
        bindings: Sequence[Any],
        n: ShapeLike | None,
        workgroups: ShapeLike | None,
        indirect: Tensor | None,
        fold: bool,
    ) -> None:
        """Submits a dispatch, and downloads into the numpy arrays that it writes."""
        values = self._check_arguments(bindings)
        grid = self._grid(values, n, workgroups, indirect, fold)
        if 0 not in grid:
            placed = self._place(values)
            dispatch = self._dispatch(placed, grid, indirect)
            returned = [
                (given, tensor)
                for binding, given, tensor in zip(self._pipeline.bindings, bindings, placed, strict=True)
                if binding.kind == "read_write" and given is not tensor
            ]
            if returned:
                with submit_read(self.device, (dispatch,), [tensor for _, tensor in returned]) as arrays:
                    for (given, _), array in zip(returned, arrays, strict=True):
                        copy_into(given, array)
            else:
                submit(self.device, (dispatch,))

    def bind(
        self,
        *bindings: Any,
        n: ShapeLike | None = None,
        workgroups: ShapeLike | None = None,
        indirect: Tensor | None = None,
        fold: bool = False,
    ) -> Dispatch:
        """A dispatch to submit later. Host data is uploaded now, and cannot be written to."""
        values = self._check_arguments(bindings)
        for binding, value in zip(self._pipeline.bindings, values, strict=True):
            if binding.kind == "read_write" and not isinstance(value, Tensor):
                raise TypeError(f"{self._name(binding)} must be a Tensor in a recorded call, got a numpy array")
        grid = self._grid(values, n, workgroups, indirect, fold)
        if 0 in grid:
            return Dispatch(self.device, (), (), (), (), 0)
        return self._dispatch(self._place(values), grid, indirect)

    def outputs(self, bindings: Sequence[Any]) -> list[Any]:
        """The arguments of the writable bindings."""
        return [x for binding, x in zip(self._pipeline.bindings, bindings, strict=True) if binding.kind == "read_write"]

    def _name(self, binding: Binding) -> str:
        return f"binding {binding.index} ({binding.name}) of kernel {self.label!r}"

    def _check_arguments(self, arguments: Sequence[Any]) -> list[Any]:
        """Each argument as a Tensor, an array to upload or a texture view. Allocates no device memory."""
        self.device._check()
        bindings = self._pipeline.bindings
        if len(arguments) != len(bindings):
            names = ", ".join(binding.name for binding in bindings)
            raise ValueError(f"kernel {self.label!r} takes {len(bindings)} bindings ({names}), got {len(arguments)}")
        checks = {"uniform": self._check_uniform, "texture": self._check_texture}
        values = [
            checks.get(binding.kind, self._check_storage)(binding, argument)
            for binding, argument in zip(bindings, arguments, strict=True)
        ]
        for binding, argument in zip(bindings, arguments, strict=True):
            if binding.kind == "read_write":
                for other, again in zip(bindings, arguments, strict=True):
                    if other is not binding and _same_memory(argument, again):
                        raise ValueError(
                            f"{self._name(binding)} is writable, so its tensor cannot also be "
                            f"binding {other.index} ({other.name})"
                        )
        return values

    def _check_storage(self, binding: Binding, value: Any) -> Any:
        name, layout = self._name(binding), binding.layout
        if isinstance(value, Tensor):
            self.device._check_tensor(value, name)
        elif not isinstance(value, np.ndarray):
            raise TypeError(f"{name} must be a Tensor or a numpy array, got {type(value).__name__}")
        elif binding.kind == "read_write" and not value.flags.writeable:
            raise ValueError(f"{name} must be writable, got a read-only array")
        else:
            value = as_array(value, name=name)
        if not _holds(binding, value.dtype):
            raise TypeError(f"{name} is {binding.type}, which cannot hold {value.dtype}")
        size = padded(value.nbytes)
        if size < layout.size and (size or not layout.open_ended):
            raise ValueError(f"{name} is {binding.type} and needs at least {layout.size} bytes, got {value.nbytes}")
        check_limit(self.device.limits, "max-storage-buffer-binding-size", size, name)
        return value

    def _check_uniform(self, binding: Binding, value: Any) -> Any:
        name, size = self._name(binding), binding.layout.size
        check_limit(self.device.limits, "max-uniform-buffer-binding-size", size, name)
        if isinstance(value, Tensor):
            self.device._check_tensor(value, name)
            if value.dtype != np.uint32 and not _holds(binding, value.dtype):
                raise TypeError(f"{name} is {binding.type}, which cannot hold {value.dtype}")
            if value.nbytes < size:
                raise ValueError(f"{name} is {binding.type} and needs {size} bytes, got {value.nbytes}")
            return value
        if isinstance(value, np.ndarray | np.generic):
            if value.dtype.kind != "V" and value.dtype != np.uint32 and not _holds(binding, value.dtype):
                raise TypeError(f"{name} is {binding.type}, which cannot hold {value.dtype}")
            data = value.tobytes()
        elif isinstance(value, bytes | bytearray | memoryview):
            data = bytes(value)
        else:
            raise TypeError(f"{name} must be bytes, a numpy record or a Tensor, got {type(value).__name__}")
        if not size <= len(data) <= size + -size % 16:
            raise ValueError(f"{name} is {binding.type} and needs {size} bytes, got {len(data)}")
        return np.frombuffer(data, np.uint8)

    def _check_texture(self, binding: Binding, value: Any) -> GPUTextureView:
        if not isinstance(value, GPUTexture):
            raise TypeError(f"{self._name(binding)} must be a wgpu texture, got {type(value).__name__}")
        check_texture(self.device, value, self._name(binding))
        try:
            return value.create_view(dimension=view_dimension(binding))
        except GPUError as error:
            raise ValueError(f"{self._name(binding)} cannot take this texture: {error}") from None

    def _grid(
        self, values: Sequence[Any], n: Any, workgroups: Any, indirect: Tensor | None, fold: bool
    ) -> tuple[int, int, int]:
        if (n is not None) + (workgroups is not None) + (indirect is not None) > 1:
            given = {"n": n, "workgroups": workgroups, "indirect": indirect}
            names = " and ".join(name for name, value in given.items() if value is not None)
            raise ValueError(f"give at most one of n, workgroups and indirect, got {names}")
        if indirect is not None:
            self._check_indirect(values, indirect)
            return 1, 1, 1
        if n is None and workgroups is None:
            n = self._default_n(values)
        name = "workgroups" if n is None else "n"
        counts = as_shape(workgroups if n is None else n, name)
        if not 1 <= len(counts) <= 3:
            raise ValueError(f"{name} must have one to three axes, got {counts}")
        x, y, z = (*counts, 1, 1)[:3]
        if n is not None:
            x, y, z = (-(-count // size) for count, size in zip((x, y, z), self._pipeline.workgroup_size, strict=True))
        limits = self.device.limits
        if fold:
            if (y, z) != (1, 1) or self._pipeline.workgroup_size[1:] != (1, 1):
                raise ValueError(f"fold=True needs a grid and a workgroup of one axis, got {name}={counts}")
            if x > limits[_MAX_GROUPS]:
                y = -(-x // limits[_MAX_GROUPS])
                x = -(-x // y)
        if x and y and z:
            check_limit(limits, _MAX_GROUPS, max(x, y, z), f"the grid of kernel {self.label!r}")
        return x, y, z

    def _default_n(self, values: Sequence[Any]) -> int:
        for binding, value in zip(self._pipeline.bindings, values, strict=True):
            if binding.kind == "read_write":
                layout = binding.layout
                if not layout.open_ended:
                    return layout.size // layout.stride if layout.stride else 1
                nbytes = value.nbytes if layout.stride < 4 else padded(value.nbytes)
                return max(0, int(nbytes - layout.start) // layout.stride)
        raise ValueError(f"kernel {self.label!r} has no writable binding, so it needs n, workgroups or indirect")

    def _check_indirect(self, values: Sequence[Any], indirect: Tensor) -> None:
        self.device._check_tensor(indirect, "indirect")
        if indirect.dtype != np.uint32:
            raise TypeError(f"indirect must be uint32, got {indirect.dtype}")
        if math.prod(indirect.shape) != 3:
            raise ValueError(f"indirect must hold three counts, got shape {indirect.shape}")
        for binding, value in zip(self._pipeline.bindings, values, strict=True):
            if binding.kind == "read_write" and _same_memory(value, indirect):
                raise ValueError(f"{self._name(binding)} is writable, so its tensor cannot also be indirect")

    def _place(self, values: Sequence[Any]) -> list[Any]:
        """Uploads the arguments that are on the host."""
        placed = list(values)
        for i, (binding, value) in enumerate(zip(self._pipeline.bindings, values, strict=True)):
            if isinstance(value, np.ndarray):
                placed[i] = self.device._scratch(value.shape, value.dtype)
                upload(self.device, placed[i], value, uniform=binding.kind == "uniform")
        return placed

    def _dispatch(self, values: Sequence[Any], grid: tuple[int, int, int], indirect: Tensor | None) -> Dispatch:
        device, pipeline = self.device, self._pipeline
        written = self.outputs(values)
        writes = [tensor._storage for tensor in written]
        reads = []
        steps: list[Step] = []

        def readable(tensor: Tensor) -> Tensor:
            """wgpu lets no dispatch both read and write one buffer, so such a view is read from a copy."""
            reads.append(tensor._storage)
            if tensor._storage not in writes:
                return tensor
            copy = device._scratch(tensor.shape, tensor.dtype)
            steps.append(move(tensor, copy))
            writes.append(copy._storage)
            return copy

        resources = []
        for binding, value in zip(pipeline.bindings, values, strict=True):
            if binding.kind == "texture":
                resources.append(value)
            elif not value.nbytes:  # A binding cannot be empty, so it gets one element that nothing else sees.
                stand_in = device._scratch(padded(binding.layout.size), np.uint8)
                resources.append(stand_in)
                reads.append(stand_in._storage)
            else:
                resources.append(value if binding.kind == "read_write" else readable(value))
        counts = None
        if indirect is not None:
            indirect = readable(indirect)
            counts = indirect._storage.block.buffer, indirect._offset
        steps.append(Launch(pipeline.compiled, self._bind_group(resources), grid, counts))
        textures = [value.texture for value in values if isinstance(value, GPUTextureView)]
        on_device = sum(tensor.nbytes for tensor in written)
        return Dispatch(device, steps, reads, writes, (self.label,), on_device, 1, textures)

    def _bind_group(self, resources: Sequence[Any]) -> GPUBindGroup:
        pipeline = self._pipeline
        key = tuple((r._storage.block.serial, r._offset, r._nbytes) for r in resources if isinstance(r, Tensor))
        cached = len(key) == len(resources)  # A bind group would keep a texture's memory from being freed.
        with self.device._lock:
            group = pipeline.bind_groups.get(key) if cached else None
            if group is not None:
                return group
            entries = []
            for binding, resource in zip(pipeline.bindings, resources, strict=True):
                if isinstance(resource, Tensor):
                    size = padded(binding.layout.size if binding.kind == "uniform" else resource.nbytes)
                    resource = {
                        "buffer": resource._storage.block.buffer,
                        "offset": resource._offset,
                        "size": size,
                    }
                entries.append({"binding": binding.index, "resource": resource})
            try:
                group = self.device._wgpu.create_bind_group(layout=pipeline.layout, entries=entries)
            except GPUError as error:
                raise self.device._failed(error) from error
            if cached:
                if len(pipeline.bind_groups) >= _KEPT_BIND_GROUPS:
                    del pipeline.bind_groups[next(iter(pipeline.bind_groups))]
                pipeline.bind_groups[key] = group
            return group


def check_texture(device: Device, texture: GPUTexture, name: str) -> None:
    if device_of(texture) is not device._wgpu:
        raise DeviceMismatchError(f"{name} must be on {device!r}, but is on another wgpu device")
    if not texture.usage & wgpu.TextureUsage.TEXTURE_BINDING:
        raise ValueError(f"{name} must have the usage TEXTURE_BINDING, got usage {texture.usage}")


def _holds(binding: Binding, dtype: np.dtype[Any]) -> bool:
    """Whether the binding can take a dtype. A struct of several scalar types takes raw words too."""
    scalars = binding.layout.scalars
    if len(scalars) > 1 or not scalars <= _ACCEPTED.keys():
        scalars |= {"u32"}
    return any(dtype in _ACCEPTED.get(scalar, ()) for scalar in scalars)


def _same_memory(a: Any, b: Any) -> bool:
    return a is b or (isinstance(a, Tensor) and isinstance(b, Tensor) and overlaps(a, b))
