"""Compiles WGSL into pipelines, and keeps them."""

import math
import numbers
import re
import threading
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import wgpu
from wgpu.classes import GPUBindGroup, GPUBindGroupLayout, GPUComputePipeline, GPUDevice, GPUError

from phyz_env._gpu.adapters import AdapterInfo
from phyz_env._gpu.errors import DeviceLostError, FeatureError, OutOfMemoryError, ShaderError, check_limit, translate
from phyz_env._gpu.queue import Queue
from phyz_env._gpu.wgsl.direct3d import for_direct3d
from phyz_env._gpu.wgsl.reflect import Binding, Module, ReflectionError

_BUFFER_TYPES = {"read": "read-only-storage", "read_write": "storage", "uniform": "uniform"}
_SAMPLE_TYPES = {"f32": "unfilterable-float", "i32": "sint", "u32": "uint"}
_FLOAT32_MAX = float(np.finfo(np.float32).max)


@dataclass(frozen=True)
class PipelineStats:
    """The cache's hits and misses so far, and the number of pipelines that it now holds."""

    hits: int
    misses: int
    size: int


@dataclass(frozen=True, eq=False)
class Pipeline:
    """A compiled entry point, with the bind groups that it used last."""

    compiled: GPUComputePipeline
    layout: GPUBindGroupLayout
    bindings: tuple[Binding, ...]
    workgroup_size: tuple[int, int, int]
    bind_groups: dict[tuple[Any, ...], GPUBindGroup] = field(default_factory=dict)


class PipelineCache:
    """The pipelines of one device, keyed by source text, entry point and constants."""

    def __init__(self, device: GPUDevice, queue: Queue, info: AdapterInfo) -> None:
        self._device = device
        self._queue = queue
        self._info = info
        self._lock = threading.Lock()
        self._pipelines: dict[tuple[Any, ...], Pipeline] = {}
        self._hits = self._misses = 0

    def stats(self) -> PipelineStats:
        return PipelineStats(self._hits, self._misses, len(self._pipelines))

    def clear(self) -> None:
        """Forgets every pipeline. Kernels that already exist go on working."""
        self._pipelines.clear()

    def _get(
        self, source: str, entry: str, constants: Mapping[str, float] | None, label: str, trusted: bool
    ) -> Pipeline:
        for name, text in (("wgsl", source), ("entry", entry), ("label", label)):
            if not isinstance(text, str):
                raise TypeError(f"{name} must be a str, got {type(text).__name__}")
        values = {str(name): _constant(name, value) for name, value in (constants or {}).items()}
        # By repr, since 0.0 and -0.0 are equal but are different constants.
        spelled = frozenset((name, repr(float(value))) for name, value in values.items())
        key = (source, entry, spelled, trusted)
        with self._lock:
            pipeline = self._pipelines.get(key)
            if pipeline is None:
                try:
                    pipeline = self._pipelines[key] = self._compile(source, entry, values, label, trusted)
                except (GPUError, ReflectionError) as error:
                    place = re.search(r"wgsl:(\d+):\d+", str(error))
                    if not place and isinstance(fault := translate(error), DeviceLostError | OutOfMemoryError):
                        raise fault from None
                    line = f", line {place[1]}" if place else ""
                    raise ShaderError(f"kernel {label!r}{line}: {str(error).strip()}") from None
                self._misses += 1
            else:
                self._hits += 1
            return pipeline

    def _compile(self, source: str, entry: str, constants: dict[str, float], label: str, trusted: bool) -> Pipeline:
        module = Module(source, constants)
        if module.enables_f16 and "shader-f16" not in self._device.features:
            raise FeatureError(f"kernel {label!r} needs the feature shader-f16, which {self._info} lacks")
        what = f"kernel {label!r}"
        try:
            shader = self._queue.compile(
                for_direct3d(source) if self._info.backend == "D3D12" else source, label, trusted
            )
        except GPUError as error:
            if "Workgroup size is out of range" in str(error) and entry in module.entries:
                self._check_limits((), module.workgroup_size(entry), 0, what)
            raise
        if entry not in module.entries:
            raise ShaderError(f"kernel {label!r} has no entry {entry!r}. Entries present: {list(module.entries)}")
        for name in constants:
            if name not in module.overrides and name not in module.overrides.values():
                raise ValueError(f"constants must name overrides, which are {list(module.overrides)}, got {name!r}")
        bindings, size = module.bindings(entry), module.workgroup_size(entry)
        self._check_limits(bindings, size, module.workgroup_memory(entry), what)
        layout = self._device.create_bind_group_layout(entries=[layout_entry(binding) for binding in bindings])
        compiled = self._device.create_compute_pipeline(
            label=label,
            layout=self._device.create_pipeline_layout(bind_group_layouts=[layout]),
            compute={
                "module": shader,
                "entry_point": entry,
                "constants": {module.overrides.get(name, name): value for name, value in constants.items()},
            },
        )
        return Pipeline(compiled, layout, bindings, size)

    def _check_limits(self, bindings: tuple[Binding, ...], size: tuple[int, int, int], memory: int, what: str) -> None:
        for name, requested in limits_needed(bindings, size, memory).items():
            check_limit(self._device.limits, name, requested, what)


def limits_needed(bindings: tuple[Binding, ...], size: tuple[int, int, int], memory: int) -> dict[str, int]:
    kinds = [binding.kind for binding in bindings]
    return {
        **{f"max-compute-workgroup-size-{axis}": count for axis, count in zip("xyz", size, strict=True)},
        "max-compute-invocations-per-workgroup": math.prod(size),
        "max-compute-workgroup-storage-size": memory,  # wgpu does not check this one.
        "max-storage-buffers-per-shader-stage": kinds.count("read") + kinds.count("read_write"),
        "max-uniform-buffers-per-shader-stage": kinds.count("uniform"),
    }


def _constant(name: str, value: Any) -> float:
    if not isinstance(value, numbers.Real | np.bool_):
        raise TypeError(f"constant {name!r} must be a number, got {value!r}")
    if not abs(float(value)) <= _FLOAT32_MAX:
        raise ValueError(f"constant {name!r} must be finite as float32, got {value}")
    return int(value) if isinstance(value, numbers.Integral | np.bool_) else float(value)


def layout_entry(binding: Binding) -> dict[str, Any]:
    entry: dict[str, Any] = {"binding": binding.index, "visibility": wgpu.ShaderStage.COMPUTE}
    if binding.kind == "texture":
        (scalar,) = binding.layout.scalars
        entry["texture"] = {"sample_type": _SAMPLE_TYPES[scalar], "view_dimension": view_dimension(binding)}
    else:
        entry["buffer"] = {"type": _BUFFER_TYPES[binding.kind]}
    return entry


def view_dimension(binding: Binding) -> str:
    return "2d-array" if "_array" in binding.type else "2d"
