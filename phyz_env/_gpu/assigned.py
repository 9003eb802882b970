"""Finds the adapter of the GPU that a scheduler has assigned to this process.

Schedulers assign by CUDA_VISIBLE_DEVICES, which Vulkan ignores, and the two need not list the GPUs in one order.
Both know a GPU's UUID, but wgpu does not report it, so this asks CUDA's driver and the Vulkan loader directly.
"""

import ctypes
import struct
import sys
from typing import NamedTuple
from uuid import UUID

from phyz_env._gpu import adapters
from phyz_env._gpu.errors import NoAdapterError

_CUDA, _VULKAN = ("nvcuda.dll", "vulkan-1.dll") if sys.platform == "win32" else ("libcuda.so.1", "libvulkan.so.1")
_NVIDIA = 0x10DE
_VULKAN_1_1 = 1 << 22 | 1 << 12
_APPLICATION_INFO, _INSTANCE_CREATE_INFO, _PROPERTIES_2, _ID_PROPERTIES = 0, 1, 1000059001, 1000071004


class VulkanDevice(NamedTuple):
    product: tuple[int, int]  # The vendor's id and the device's, which twin GPUs share.
    uuid: UUID


def assigned_adapter(gpu_id: int | str) -> int:
    """The adapter's index. `gpu_id` is the scheduler's name for the GPU, which decides only without CUDA."""
    found = adapters._adapters()
    gpus = [i for i, adapter in enumerate(found) if not adapters.describe(adapter).is_software]
    gpus = [i for i in gpus if found[i].info["backend_type"] == found[gpus[0]].info["backend_type"]]
    if (uuid := cuda_uuid()) is not None:
        if (index := adapter_with_uuid(uuid)) is not None:
            return index
        problem = f"Vulkan does not list the assigned GPU {gpu_id}, whose UUID is {uuid}"
    elif sum(found[i].info["vendor_id"] == _NVIDIA for i in gpus) > 1:
        problem = f"CUDA's driver does not say which of the NVIDIA adapters is the assigned GPU {gpu_id}"
    elif str(gpu_id).isdecimal() and int(gpu_id) < len(gpus):
        return gpus[int(gpu_id)]
    else:
        problem = f"no adapter is the assigned GPU {gpu_id}"
    names = ", ".join(f"{i}: {info}" for i, info in enumerate(adapters.list_adapters())) or "none"
    raise NoAdapterError(f"{problem}. Adapters found: {names}. Run `phyz-env doctor` on that machine.")


def adapter_with_uuid(uuid: UUID) -> int | None:
    """wgpu lists GPUs of the same product in Vulkan's order, so the position among them identifies one."""
    found, devices = adapters._adapters(), vulkan_devices()
    for product in (device.product for device in devices if device.uuid == uuid):
        uuids = [device.uuid for device in devices if device.product == product]
        twins = [
            i
            for i, adapter in enumerate(found)
            if adapter.info["backend_type"] == "Vulkan"
            and (adapter.info["vendor_id"], adapter.info["device_id"]) == product
        ]
        if len(twins) == len(uuids):
            return twins[uuids.index(uuid)]
    return None


def cuda_uuid() -> UUID | None:
    """The UUID of CUDA's first visible device, if there is one. It creates no CUDA context."""
    try:
        cuda = ctypes.CDLL(_CUDA)
    except OSError:
        return None
    device, uuid = ctypes.c_int(), ctypes.create_string_buffer(16)
    failed = cuda.cuInit(0) or cuda.cuDeviceGet(ctypes.byref(device), 0) or cuda.cuDeviceGetUuid(uuid, device)
    return None if failed else UUID(bytes=uuid.raw)


def vulkan_devices() -> list[VulkanDevice]:
    """The physical devices, in the loader's order."""
    try:
        vulkan = ctypes.CDLL(_VULKAN)
    except OSError:
        return []
    application = _structure("IPPIPII", _APPLICATION_INFO, 0, 0, 0, 0, 0, _VULKAN_1_1)
    request = _structure("IPIPIPIP", _INSTANCE_CREATE_INFO, 0, 0, ctypes.addressof(application), 0, 0, 0, 0)
    instance, handles, count = ctypes.c_void_p(), (ctypes.c_void_p * 256)(), ctypes.c_uint32(256)
    if vulkan.vkCreateInstance(request, None, ctypes.byref(instance)):
        return []
    try:
        if vulkan.vkEnumeratePhysicalDevices(instance, ctypes.byref(count), handles):
            return []
        devices = []
        for handle in handles[: count.value]:
            identity = _structure("IP", _ID_PROPERTIES, 0)
            properties = _structure("IP", _PROPERTIES_2, ctypes.addressof(identity))
            vulkan.vkGetPhysicalDeviceProperties2(ctypes.c_void_p(handle), properties)
            *_, vendor, device = struct.unpack_from("IPIIII", properties)  # After the API's and driver's versions.
            devices.append(VulkanDevice((vendor, device), UUID(bytes=struct.unpack_from("IP16s", identity)[2])))
        return devices
    finally:
        vulkan.vkDestroyInstance(instance, None)


def _structure(layout: str, *fields: int) -> ctypes.Array[ctypes.c_uint64]:
    """A C structure that starts with these fields, with zeroed room for the rest of any that is used here."""
    memory = (ctypes.c_uint64 * 256)()
    struct.pack_into(layout, memory, 0, *fields)
    return memory
