"""From a scheduler's GPU to its adapter."""

from types import SimpleNamespace
from uuid import UUID

import pytest

from phyz_env._gpu import adapters, assigned
from phyz_env._gpu.assigned import VulkanDevice, assigned_adapter
from phyz_env.compute import NoAdapterError

BIG, SMALL, RADEON, SOFTWARE = (0x10DE, 1), (0x10DE, 2), (0x1002, 1), (0x10005, 0)


@pytest.fixture
def machine(monkeypatch):
    def adapter(product, backend="Vulkan"):
        kind = "CPU" if product == SOFTWARE else "DiscreteGPU"
        info = {"device": str(product), "vendor": "", "description": "", "adapter_type": kind, "backend_type": backend}
        return SimpleNamespace(info=info | {"vendor_id": product[0], "device_id": product[1]})

    def simulate(products, cuda, hidden=None):
        """Vulkan lists the products, and the UUID of each is its place. CUDA sees the one at the place `cuda`."""
        found = [adapter(product) for place, product in enumerate(products) if place != hidden]
        monkeypatch.setattr(adapters, "_found", sorted([adapter(products[-1], "OpenGL"), *found], key=adapters._rank))
        devices = [VulkanDevice(product, UUID(int=place)) for place, product in enumerate(products)]
        monkeypatch.setattr(assigned, "vulkan_devices", lambda: devices)
        monkeypatch.setattr(assigned, "cuda_uuid", lambda: None if cuda is None else UUID(int=cuda))

    return simulate


@pytest.mark.parametrize("place", [1, 2, 3, 4])
def test_the_uuid_decides_and_not_the_number(machine, place):
    machine([SOFTWARE, BIG, SMALL, BIG, BIG], cuda=place)
    assert assigned_adapter(0) == assigned_adapter("GPU-name") == place - 1


def test_without_cuda_the_number_counts_the_hardware_adapters(machine):
    machine([SOFTWARE, RADEON, RADEON], cuda=None)
    assert [assigned_adapter(0), assigned_adapter("1")] == [0, 1]
    with pytest.raises(NoAdapterError, match="no adapter is the assigned GPU 2"):
        assigned_adapter(2)


@pytest.mark.parametrize(
    ("cuda", "hidden", "message"),
    [(9, None, "Vulkan does not list"), (1, 0, "Vulkan does not list"), (None, None, "does not say which")],
)
def test_it_does_not_guess(machine, cuda, hidden, message):
    machine([BIG, BIG], cuda, hidden)
    with pytest.raises(NoAdapterError, match=message):
        assigned_adapter(0)


def test_the_real_loader_lists_wgpus_vulkan_adapters():
    found = adapters._adapters()
    indices = {assigned.adapter_with_uuid(device.uuid) for device in assigned.vulkan_devices() if device.uuid.int}
    expected = {i for i, adapter in enumerate(found) if adapter.info["backend_type"] == "Vulkan"}
    assert indices - {None} == expected
