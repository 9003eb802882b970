"""Finds the machine's adapters and chooses among them."""

import operator
import os
import re
import tempfile
import threading
import warnings
from dataclasses import dataclass
from typing import Any

import wgpu
from wgpu.classes import GPUAdapter

from phyz_env._gpu import driver
from phyz_env._gpu.errors import NoAdapterError

VARIABLE = "PHYZ_GPU"

_KIND_ORDER = {
    "high-performance": ("DiscreteGPU", "IntegratedGPU"),
    "low-power": ("IntegratedGPU", "DiscreteGPU"),
}
_SOFTWARE_NAMES = ("llvmpipe", "lavapipe", "swiftshader", "basic render driver")
_FIRST_CURRENT_MESA = 25

_lock = threading.Lock()
_found: list[GPUAdapter] = []
_warned = False


@dataclass(frozen=True)
class AdapterInfo:
    """Describes an adapter. `is_software` is true of those that run on the CPU."""

    name: str
    vendor: str
    backend: str
    is_software: bool
    driver: str

    def __str__(self) -> str:
        return f"{self.name} ({self.backend})"


def describe(adapter: GPUAdapter) -> AdapterInfo:
    info = adapter.info
    name = info["device"]
    is_software = info["adapter_type"] == "CPU" or any(part in name.lower() for part in _SOFTWARE_NAMES)
    return AdapterInfo(name, info["vendor"], info["backend_type"], is_software, info["description"])


def list_adapters() -> list[AdapterInfo]:
    """The adapters, in the order that indices refer to: GPUs, then software (the newest first), then OpenGL."""
    return [describe(adapter) for adapter in _adapters()]


def choose(request: int | str | None, power: str = "high-performance") -> GPUAdapter:
    """The adapter at an index, or the best one whose name contains a string. None defers to PHYZ_GPU."""
    if power not in _KIND_ORDER:
        raise ValueError(f"power must be one of {list(_KIND_ORDER)}, got {power!r}")
    if isinstance(request, bool) or not (isinstance(request, str | None) or hasattr(request, "__index__")):
        raise TypeError(f"adapter must be an index, part of a name or None, got {request!r}")
    asked = f"adapter {request!r}"
    if request is None:
        request = os.environ.get(VARIABLE, "").strip()
        asked = f"{VARIABLE}={request}" if request else "any adapter but OpenGL"

    adapters = _adapters()
    # One or two digits are an index, while "4090" is part of a name.
    if isinstance(request, str) and not (request.isdecimal() and len(request) <= 2):
        text = request.lower()
        matches = [
            adapter
            for adapter in sorted(adapters, key=lambda adapter: _rank(adapter, power))
            if text in str(describe(adapter)).lower() and ("opengl" in text or not _is_opengl(adapter))
        ]
    else:
        index = int(request) if isinstance(request, str) else operator.index(request)
        matches = adapters[index : index + 1] if index >= 0 else []
    if not matches:
        found = ", ".join(f"{i}: {describe(adapter)}" for i, adapter in enumerate(adapters)) or "none"
        raise NoAdapterError(f"No match for {asked}. Adapters found: {found}.\n{driver.INSTALL_HINT}")
    return matches[0]


def warn_if_software(info: AdapterInfo) -> None:
    """Says once in a process that the work runs on the CPU."""
    global _warned
    if info.is_software and not _warned:
        _warned = True
        message = f"phyz-env is running on the software adapter {info}, which is far slower than a GPU."
        if 0 < _lavapipe_release(info) < _FIRST_CURRENT_MESA:
            message += " Its driver is old, too: `phyz-env doctor --install` adds a faster one."
        warnings.warn(message, RuntimeWarning, stacklevel=3)


def _is_opengl(adapter: GPUAdapter) -> bool:
    return str(adapter.info["backend_type"]).startswith("OpenGL")


def _rank(adapter: GPUAdapter, power: str = "high-performance") -> tuple[Any, ...]:
    info, kinds = describe(adapter), _KIND_ORDER[power]
    kind = adapter.info["adapter_type"]
    place = kinds.index(kind) if kind in kinds else len(kinds)
    return _is_opengl(adapter), info.is_software, place, info.backend != "Vulkan", -_lavapipe_release(info)


def _lavapipe_release(info: AdapterInfo) -> int:
    """Mesa's major version, or 0 for any other adapter. Old releases are slower and cut long loops short."""
    match = re.search(r"Mesa (\d+)", info.driver)
    return int(match[1]) if match and info.is_software else 0


def _adapters() -> list[GPUAdapter]:
    with _lock:
        if not _found:
            driver.activate()
            # Mesa looks for a Wayland display as it lists devices, and complains if it has nowhere to look.
            unset = "XDG_RUNTIME_DIR" not in os.environ
            if unset:
                os.environ["XDG_RUNTIME_DIR"] = tempfile.gettempdir()
            try:
                _found.extend(sorted(wgpu.gpu.enumerate_adapters_sync(), key=_rank))
            finally:
                if unset:
                    del os.environ["XDG_RUNTIME_DIR"]
        return list(_found)
