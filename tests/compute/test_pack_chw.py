"""`pack_chw` against its formula in float64, and against torchvision's operations in torch."""

import numpy as np
import pytest
import torch
import wgpu

from phyz_env._gpu import adapters
from phyz_env.compute import (
    Device,
    DeviceMismatchError,
    LimitError,
    NotExecutedError,
    OutOfMemoryError,
    ReleasedError,
    Tensor,
    default_device,
    pack_chw,
)

MEAN, STD = (0.485, 0.456, 0.406, 0.5), (0.229, 0.224, 0.225, 2.5)
IMAGENET = {"mean": MEAN[:3], "std": STD[:3]}
READABLE = wgpu.TextureUsage.TEXTURE_BINDING | wgpu.TextureUsage.COPY_DST

# An area that is a multiple of four takes another kernel than one that is not.
both_kernels = pytest.mark.parametrize("size", [(6, 10), (17, 19)], ids=["quads", "pixels"])


@pytest.fixture
def device():
    return default_device()


@pytest.fixture(scope="module")
def other():
    device = Device()
    yield device
    device.close()


@pytest.fixture(scope="module")
def renderer():
    """A wgpu device that the caller made, and the Device that runs on it."""
    raw = adapters.choose(None).request_device_sync()
    device = Device.from_wgpu(raw)
    yield raw, device
    device.close()


def frames(*shape, seed=0):
    return np.random.default_rng(seed).integers(0, 256, shape, np.uint8)


def planar(images):
    return images[None] if images.ndim == 2 else np.moveaxis(images, -1, -3)


def as_float32(value):
    return np.float32(value).astype(float).reshape(-1, 1, 1)


def assert_packed(result, images, scale=1 / 255, mean=0.0, std=1.0, channels=None, expected=None):
    scale, mean, std = map(as_float32, (scale, mean, std))
    if expected is None:
        expected = (planar(images)[..., :channels, :, :] * scale - mean) / std
    assert (result.shape, result.dtype) == (expected.shape, np.float32)
    assert (np.abs(result - expected) <= 1e-6 * (255 * abs(scale) + abs(mean)) / abs(std)).all()


def assert_exact(images):
    np.testing.assert_array_equal(pack_chw(images, scale=1), planar(images).astype(np.float32), strict=True)


def texture_of(raw, images):
    layers, height, width, _ = images.shape
    texture = raw.create_texture(size=(width, height, layers), format="rgba8uint", usage=READABLE)
    layout = {"bytes_per_row": 4 * width, "rows_per_image": height}
    raw.queue.write_texture({"texture": texture}, images, layout, texture.size)
    return texture


@both_kernels
@pytest.mark.parametrize(("stride", "kept"), [(c, k) for c in (1, 2, 3, 4) for k in range(1, c + 1)])
def test_every_count_of_channels(size, stride, kept):
    images = frames(5, *size, stride)
    options = {"mean": MEAN[:kept], "std": STD[:kept], "channels": kept}
    assert_packed(pack_chw(images, **options), images, **options)


@both_kernels
def test_to_tensor_then_normalize(size):
    images = frames(3, *size, 3)
    mean, std = (torch.tensor(values).view(-1, 1, 1) for values in IMAGENET.values())
    theirs = torch.from_numpy(images).permute(0, 3, 1, 2).contiguous().float().div(255).sub_(mean).div_(std)
    assert_packed(pack_chw(images, **IMAGENET), images, **IMAGENET, expected=theirs.numpy())


@pytest.mark.parametrize(
    "shape",
    [
        (1, 1),
        (1, 1, 1),
        (1, 1, 3),
        (1, 1, 1, 4),
        (5, 7),
        (4, 3),
        (17, 19, 3),
        (3, 4, 4),
        (2, 2, 2, 3),
        (4, 1, 3, 3),
    ],
    ids=str,
)
def test_shapes_are_exact_without_normalisation(shape):
    assert_exact(frames(*shape))


@pytest.mark.parametrize("length", [255, 256, 257, 1020, 1024, 1028, 65_537])
def test_lengths_around_a_workgroup(length):
    assert_exact(frames(1, length, 3))


def test_a_grid_that_must_be_folded():
    assert_exact(frames(1, 16_776_961))


@pytest.mark.parametrize("size", [(2, 2), (1, 3)], ids=str)
def test_more_frames_than_a_grid_has_rows(size):
    assert_exact(frames(70_000, *size, 3))


@pytest.mark.parametrize("entry", ["quads", "pixels", "texture"])
def test_every_kernel_folds(entry, renderer, monkeypatch):
    raw, device = renderer
    monkeypatch.setitem(device.limits, "max-compute-workgroups-per-dimension", 7)
    images = frames(3, 63, 61 if entry == "pixels" else 60, 4)
    source = texture_of(raw, images) if entry == "texture" else device.tensor(images)
    assert_packed(pack_chw(source, device=device).numpy(), images)


def test_the_defaults_span_zero_to_one():
    ramp = np.arange(256, dtype=np.uint8).reshape(16, 16)
    result = pack_chw(ramp)
    assert_packed(result, ramp)
    assert (result.min(), result.max()) == (0, 1)


@both_kernels
@pytest.mark.parametrize(
    "options",
    [
        {"scale": 0, "mean": 3},
        {"scale": -2.5, "std": -0.5},
        {"scale": np.float32(2), "mean": np.array([1, -2, 3]), "std": [-4, 1, 0.25]},
        {"scale": 1, "mean": 127.5, "std": 127.5},
        {"scale": 3e38, "mean": -3e38, "std": 3e38},
        {"scale": 1e-36, "mean": 1e-35, "std": np.finfo(np.float32).smallest_normal},
    ],
    ids=str,
)
def test_unusual_parameters(size, options):
    images = frames(2, *size, 3)
    assert_packed(pack_chw(images, **options), images, **options)


def test_overflow_reaches_only_the_values_that_overflow():
    result = pack_chw(np.array([[0, 127, 128, 255]], np.uint8), scale=1, mean=128, std=2.0**-126)
    np.testing.assert_array_equal(result, [[[-np.inf, -(2.0**126), 0, np.inf]]])


@pytest.mark.parametrize(
    "view",
    [
        lambda a: a[::-1],
        lambda a: a[:, ::-1],
        lambda a: a[:, :, ::-1],
        lambda a: a[..., ::-1],
        lambda a: a[:, 1::2, 2:, :2],
        np.asfortranarray,
        lambda a: np.broadcast_to(a[0], a.shape),
        lambda a: np.frombuffer(b"\0" + a.tobytes(), np.uint8, offset=1).reshape(a.shape),
    ],
    ids=["frames", "rows", "columns", "colours", "crop", "fortran", "broadcast", "unaligned"],
)
def test_views(view):
    assert_exact(view(frames(2, 17, 19, 3)))


@pytest.mark.parametrize("resident", [False, True])
def test_no_frames(device, resident):
    images = frames(0, 5, 6, 4)
    with device.track() as receipt:
        result = pack_chw(device.tensor(images) if resident else images, channels=3)
    assert isinstance(result, Tensor if resident else np.ndarray)
    assert (result.shape, result.dtype) == ((0, 3, 5, 6), np.float32)
    assert (receipt.dispatches, receipt.submits) == (0, 0)


def test_the_receipt_of_a_tensor(device):
    images = frames(3, 17, 19, 3)
    result = pack_chw(device.tensor(images))
    receipt = result.receipt
    assert (receipt.uploaded, receipt.on_device, receipt.downloaded) == (images.size, 4 * images.size, 0)
    assert (receipt.stages, receipt.dispatches) == (["upload", "pack_chw"], 1)
    assert_packed(result.numpy(), images)
    assert result.receipt.downloaded == 4 * images.size


def test_a_round_trip_is_one_submit_and_results_are_independent(device):
    images = frames(3, 17, 19, 3)
    with device.track() as receipt:
        first = pack_chw(images)
    assert (receipt.uploaded, receipt.downloaded, receipt.submits) == (images.size, 4 * images.size, 1)
    pack_chw(255 - images)[:] = 7
    assert_packed(first, images)


def test_new_parameters_and_sizes_allocate_and_compile_nothing(device):
    def pack(i):
        pack_chw(frames(2, 4, 1 + i % 3, 3), mean=i, std=1 + i)

    for i in range(3):
        pack(i)
    before = device.pool.stats().misses, device.pipelines.stats().misses
    for i in range(3, 30):
        pack(i)
    assert (device.pool.stats().misses, device.pipelines.stats().misses) == before


@pytest.mark.parametrize("resident_in", [False, True])
@pytest.mark.parametrize("resident_out", [False, True])
def test_out_is_filled_and_returned(device, resident_in, resident_out):
    images = frames(2, 5, 7, 3)
    strided = np.full((2, 3, 5, 14), np.nan, np.float32)[..., ::2]
    out = device.tensor(strided) if resident_out else strided
    source = device.tensor(images) if resident_in else images
    with device.track() as receipt:
        assert pack_chw(source, out=out) is out
    assert receipt.downloaded == (0 if resident_out else out.nbytes)
    assert_packed(out.numpy() if resident_out else out, images)


def test_an_arena_owns_the_result(device):
    with device.arena():
        result = pack_chw(device.tensor(frames(2, 2)))
    with pytest.raises(ReleasedError, match="arena"):
        result.numpy()


def test_the_device_follows_the_arguments(other):
    images = frames(4, 4)
    with other.track() as receipt:
        assert pack_chw(other.tensor(images)).device is other
        pack_chw(images, out=other.empty((1, 4, 4)))
        assert_packed(pack_chw(images, device=other), images)
    assert receipt.dispatches == 3


@pytest.mark.parametrize("layers", [1, 3])
@pytest.mark.parametrize("channels", [None, 3, 1])
def test_a_texture(renderer, layers, channels):
    raw, device = renderer
    images = frames(layers, 17, 19, 4)
    options = {"mean": MEAN[:channels], "std": STD[:channels], "channels": channels}
    result = pack_chw(texture_of(raw, images), device=device, **options)
    result.receipt.assert_resident()
    assert_packed(result.numpy(), images if layers > 1 else images[0], **options)


def test_a_batch_sees_the_current_contents_of_a_texture(renderer):
    raw, device = renderer
    images = frames(1, 3, 5, 4)
    texture, batch = texture_of(raw, 255 - images), device.batch()
    result = pack_chw(texture, batch=batch)
    raw.queue.write_texture({"texture": texture}, images, {"bytes_per_row": 20}, texture.size)
    batch.execute()
    assert_packed(result.numpy(), images[0])


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"format": "rgba8unorm"}, TypeError, "rgba8uint, got rgba8unorm"),
        ({"dimension": "3d"}, ValueError, "2d texture.*got 3d"),
        ({"usage": wgpu.TextureUsage.COPY_DST}, ValueError, "images must have the usage TEXTURE_BINDING"),
        (
            {"sample_count": 4, "usage": READABLE | wgpu.TextureUsage.RENDER_ATTACHMENT},
            ValueError,
            "2d and 4",
        ),
    ],
)
def test_a_wrong_texture(renderer, change, error, message):
    raw, device = renderer
    texture = raw.create_texture(**{"size": (4, 4, 1), "format": "rgba8uint", "usage": READABLE} | change)
    with pytest.raises(error, match=message):
        pack_chw(texture, device=device)


def test_a_texture_of_another_device(renderer):
    with pytest.raises(DeviceMismatchError, match="images"):
        pack_chw(texture_of(renderer[0], frames(1, 2, 2, 4)))


def test_a_destroyed_texture_is_an_error_and_no_abort(renderer):
    raw, device = renderer
    texture = texture_of(raw, frames(1, 2, 2, 4))
    device.synchronize()
    texture.destroy()
    with pytest.raises(ValueError, match="destroyed"):
        pack_chw(texture, device=device)


def test_a_batch_records_and_then_sees_current_contents(device):
    images = frames(2, 6, 10, 3)
    source, batch = device.tensor(images), device.batch()
    with device.track() as receipt:
        plain = pack_chw(source, batch=batch)
        doubled = batch.scale(pack_chw(source, **IMAGENET, batch=batch), 2)
    assert (receipt.dispatches, batch.num_operations) == (0, 3)
    with pytest.raises(NotExecutedError, match="pack_chw"):
        plain.numpy()
    for images in (frames(2, 6, 10, 3, seed=1), frames(2, 6, 10, 3, seed=2)):
        source.write(images)
        with device.track() as receipt:
            batch.execute()
        assert (receipt.submits, receipt.uploaded, receipt.uniforms) == (1, 0, 0)
        assert_packed(plain.numpy(), images)
        assert_packed(doubled.numpy() / 2, images, **IMAGENET)
    batch.close()
    with pytest.raises(ReleasedError, match="close of its batch"):
        plain.numpy()


def test_a_batch_copies_host_images_at_once(device):
    images, out, batch = frames(17, 19, 3), device.zeros((3, 17, 19)), device.batch()
    assert pack_chw(images, out=out, batch=batch) is out
    images[:] = 0
    batch.execute()
    batch.close()
    assert_packed(out.numpy(), frames(17, 19, 3))


def test_no_frames_in_a_batch(device):
    batch = device.batch()
    result = pack_chw(frames(0, 2, 2, 3), batch=batch)
    batch.execute()
    assert result.numpy().shape == (0, 3, 2, 2)


def test_wrong_uses_of_a_batch_record_nothing(device, other):
    images, batch = frames(2, 2), device.batch()
    with pytest.raises(TypeError, match="out must be a Tensor in a batch, got ndarray"):
        pack_chw(images, out=np.zeros((1, 2, 2), np.float32), batch=batch)
    with pytest.raises(DeviceMismatchError, match="batch must be on"):
        pack_chw(images, device=other, batch=batch)
    with pytest.raises(DeviceMismatchError, match="images must be on"):
        pack_chw(other.tensor(images), batch=batch)
    with pytest.raises(TypeError, match="batch must come from"):
        pack_chw(images, batch=True)
    assert batch.num_operations == 0
    batch.close()
    with device.track() as receipt, pytest.raises(ReleasedError):
        pack_chw(images, batch=batch)
    assert receipt.stages == []


RGB = frames(2, 5, 6, 3)


@pytest.mark.parametrize(
    ("images", "options", "error", "message"),
    [
        *[(RGB.astype(t), {}, TypeError, f"images must be uint8, got {t}") for t in ("float32", "int8", "bool")],
        ([[1, 2]], {}, TypeError, "uint8, got int64"),
        (frames(), {}, ValueError, r"got \(\)\.$"),
        (frames(6), {}, ValueError, r"got \(6,\)\.$"),
        (frames(1, 2, 3, 4, 3), {}, ValueError, r"got \(1, 2, 3, 4, 3\)\.$"),
        (frames(5, 6, 0), {}, ValueError, r"C from 1 to 4, got \(5, 6, 0\)\.$"),
        (frames(2, 8, 8, 5), {}, ValueError, r"got \(2, 8, 8, 5\)\.$"),
        (frames(3, 8, 8), {}, ValueError, r"got \(3, 8, 8\).*channel-first"),
        (frames(9, 3, 8, 8), {}, ValueError, r"got \(9, 3, 8, 8\).*channel-first"),
        (frames(9, 8, 8), {}, ValueError, r"got \(9, 8, 8\)\. A batch of grey"),
        (frames(0, 6), {}, ValueError, r"height and a width.*\(0, 6\)"),
        (frames(0, 5, 0, 3), {}, ValueError, r"height and a width.*\(0, 5, 0, 3\)"),
        (RGB, {"channels": 0}, ValueError, "channels must be from 1 to the 3 of images, got 0"),
        (RGB, {"channels": 4}, ValueError, "the 3 of images, got 4"),
        (RGB, {"channels": 2.0}, TypeError, "channels must be an integer"),
        (RGB, {"channels": True}, TypeError, "channels must be an integer"),
        (RGB, {"mean": [0, 0]}, ValueError, "mean must be a scalar or 3 values.*got 2"),
        (RGB, {"std": [1, 1, 1], "channels": 2}, ValueError, "std must be a scalar or 2 values.*got 3"),
        (RGB, {"mean": np.zeros((3, 1, 1))}, ValueError, r"mean.*got shape \(3, 1, 1\)"),
        (RGB, {"scale": [1, 1, 1]}, ValueError, r"scale must be one number, got shape \(3,\)"),
        (RGB, {"scale": "1"}, TypeError, "scale must be real"),
        (RGB, {"mean": None}, TypeError, "mean must be real"),
        (RGB, {"scale": np.nan}, ValueError, "scale must be finite as float32, got nan$"),
        (RGB, {"scale": 1e39}, ValueError, r"scale must be finite as float32, got 1e\+39"),
        (RGB, {"mean": [0, -np.inf, 0]}, ValueError, "mean must be finite.*got -inf in channel 1"),
        (RGB, {"std": [1, 1, np.inf]}, ValueError, "std must be finite.*got inf in channel 2"),
        (RGB, {"std": 0}, ValueError, "std.*neither zero nor subnormal.*got 0$"),
        (RGB, {"std": [-1e-39, 1, 1]}, ValueError, "std.*got -1e-39 in channel 0"),
        (RGB, {"std": [1, 1e-60, 1]}, ValueError, "std.*got 1e-60 in channel 1"),
        (RGB, {"out": np.zeros((2, 3, 5, 6))}, TypeError, "out must be float32, got float64"),
        (RGB, {"out": np.float32(RGB)}, ValueError, r"out.*\(2, 3, 5, 6\), got \(2, 5, 6, 3\)"),
        (RGB, {"out": np.broadcast_to(np.float32(0), (2, 3, 5, 6))}, ValueError, "out must be writable"),
        (RGB, {"out": []}, TypeError, "out must be a Tensor or a numpy array, got list"),
    ],
)
def test_bad_arguments_are_named_before_any_work(device, images, options, error, message):
    before = device.pool.stats()
    with device.track() as receipt, pytest.raises(error, match=message):
        pack_chw(images, **options)
    after = device.pool.stats()
    assert (receipt.stages, after.hits, after.misses) == ([], before.hits, before.misses)


def test_bad_tensors(device, other):
    with pytest.raises(TypeError, match="images must be uint8, got uint32"):
        pack_chw(device.zeros((2, 2), "uint32"))
    with pytest.raises(TypeError, match="out must be float32, got int32"):
        pack_chw(RGB, out=device.zeros((2, 3, 5, 6), "int32"))
    with pytest.raises(ValueError, match=r"out must have shape \(2, 3, 5, 6\), got \(180,\)"):
        pack_chw(RGB, out=device.zeros(180))
    source, out = device.tensor(RGB), device.zeros((2, 3, 5, 6))
    with pytest.raises(DeviceMismatchError, match="images must be on"):
        pack_chw(source, device=other)
    with pytest.raises(DeviceMismatchError, match="out must be on"):
        pack_chw(other.tensor(RGB), out=out)
    source.release()
    out.release()
    with pytest.raises(ReleasedError, match="images"):
        pack_chw(source)
    with pytest.raises(ReleasedError, match="out"):
        pack_chw(RGB, out=out)


def test_too_many_frames_are_refused_before_they_are_copied():
    endless = np.broadcast_to(np.uint8(0), (10**9, 84, 84, 3))
    with pytest.raises(LimitError, match=f"requested {4 * endless.size} bytes"):
        pack_chw(endless)


def test_the_largest_count_named_does_fit(other, monkeypatch):
    monkeypatch.setitem(other.limits, "max-storage-buffer-binding-size", 7 * 240)
    images = frames(8, 4, 5, 4)
    with pytest.raises(LimitError, match=r"1920 bytes, allowed 1680; the largest N that fits is 7$"):
        pack_chw(images, channels=3, device=other)
    assert_packed(pack_chw(images[:7], channels=3, device=other), images[:7], channels=3)


def test_nothing_is_uploaded_if_the_result_has_no_room():
    device = Device(memory_limit=200_000)
    with device.track() as receipt, pytest.raises(OutOfMemoryError):
        pack_chw(frames(300, 300), device=device)
    assert (receipt.uploaded, device.memory.live) == (0, 0)
    device.close()
