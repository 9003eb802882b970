"""Compute utilities on the runtime that the environments use. Importing them opens no device."""

from phyz_env import _exports
from phyz_env._gpu.adapters import AdapterInfo, list_adapters
from phyz_env._gpu.device import Device, default_device
from phyz_env._gpu.errors import (
    DeviceLostError,
    DeviceMismatchError,
    FeatureError,
    GpuError,
    LimitError,
    NoAdapterError,
    NotExecutedError,
    OutOfMemoryError,
    ReleasedError,
    ResidencyError,
    ShaderError,
    TimeoutError,
)
from phyz_env._gpu.receipt import Receipt
from phyz_env._gpu.tensor import Tensor
from phyz_env.compute._image import pack_chw
from phyz_env.compute._image_wrapper import PackCHW
from phyz_env.compute._mlp import MLP
from phyz_env.compute._sheaf import Restriction, Routing, Sheaf, Spectrum
from phyz_env.compute._world_state import Snapshot, WorldState

__all__ = [
    "MLP",
    "AdapterInfo",
    "Device",
    "DeviceLostError",
    "DeviceMismatchError",
    "FeatureError",
    "GpuError",
    "LimitError",
    "NoAdapterError",
    "NotExecutedError",
    "OutOfMemoryError",
    "PackCHW",
    "Receipt",
    "ReleasedError",
    "ResidencyError",
    "Restriction",
    "Routing",
    "ShaderError",
    "Sheaf",
    "Snapshot",
    "Spectrum",
    "Tensor",
    "TimeoutError",
    "WorldState",
    "default_device",
    "list_adapters",
    "pack_chw",
]

_exports.export(__name__, __all__)
