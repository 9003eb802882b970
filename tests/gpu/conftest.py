import pytest

from phyz_env.compute import Device, default_device


@pytest.fixture
def dev():
    """A device with an empty pool and cache."""
    device = Device.from_wgpu(default_device()._wgpu)
    yield device
    device.close()


@pytest.fixture
def other():
    device = Device.from_wgpu(default_device()._wgpu)
    yield device
    device.close()
