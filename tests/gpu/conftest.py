import pytest

from phyz_env._gpu import native
from phyz_env.compute import Device, default_device


@pytest.fixture(params=["native", "public"])
def dev(request, monkeypatch):
    """A device with an empty pool and cache, once on each route to the driver."""
    raw = default_device()._wgpu
    with monkeypatch.context() as patch:
        patch.setattr(native, "ENABLED", request.param == "native")
        device = Device.from_wgpu(raw)
    assert isinstance(device._queue, native.NativeQueue) == (request.param == "native")
    yield device
    device.close()


@pytest.fixture
def other():
    device = Device.from_wgpu(default_device()._wgpu)
    yield device
    device.close()
