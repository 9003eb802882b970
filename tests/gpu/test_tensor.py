"""Tensors: conversions, round trips, order and lifetime."""

import numpy as np
import pytest
from gpu.sources import DOUBLE, INCREMENT
from numpy.testing import assert_array_equal

from phyz_env._gpu import runtime
from phyz_env.compute import DeviceMismatchError, LimitError, ReleasedError

DTYPES = ["float32", "float16", "int32", "uint32", "uint8"]


def random_bits(length, dtype):
    """Every kind of value, NaN payloads and subnormals among them."""
    return np.frombuffer(np.random.default_rng(length).bytes(length * np.dtype(dtype).itemsize), dtype)


@pytest.mark.parametrize("dtype", DTYPES)
def test_round_trips_and_copies_are_bit_exact(dev, dtype):
    for length in (0, 1, 2, 3, 255, 256, 257, 65_537):
        data = random_bits(length, dtype)
        tensor = dev.tensor(data)
        assert (tensor.shape, tensor.dtype, tensor.nbytes) == ((length,), dtype, data.nbytes)
        for result in (tensor.numpy(), tensor.copy().numpy(), dev.tensor(tensor).numpy()):
            assert result.dtype == dtype
            assert result.tobytes() == data.tobytes()


def test_a_long_round_trip(dev):
    data = random_bits(16_776_961, "uint32")
    assert np.array_equal(dev.tensor(data).numpy(), data)


@pytest.mark.parametrize("shape", [(), (0, 3), (3, 0, 2), (2, 3, 4)])
def test_shapes(dev, shape):
    assert_array_equal(dev.zeros(shape, "int32").numpy(), np.zeros(shape, "int32"), strict=True)
    assert_array_equal(dev.tensor(np.ones(shape, "u1")).numpy(), np.ones(shape, "u1"), strict=True)


@pytest.mark.parametrize(
    ("data", "dtype"),
    [
        (np.array([0.1, 1e-50, -np.inf]), "float32"),
        (np.array([-(2**31), 2**31 - 1]), "int32"),
        (np.array([True, False, True]), "uint8"),
        (np.array([1.5, 2.5], ">f4"), "float32"),
        (np.arange(24, dtype="f4").reshape(4, 6)[::-1, ::2].T, "float32"),
        (np.broadcast_to(np.uint8(7), (3, 5)), "uint8"),
    ],
)
def test_conversions(dev, data, dtype):
    expected, written = data.astype(dtype), dev.empty(data.shape, dtype)
    written.write(data)
    assert_array_equal(dev.tensor(data).numpy(), expected, strict=True)
    assert_array_equal(written.numpy(), expected, strict=True)


@pytest.mark.parametrize(
    ("make", "error", "message"),
    [
        (lambda dev: dev.tensor([2**31]), ValueError, "int32.*2147483648"),
        (lambda dev: dev.tensor([-1], "uint32"), ValueError, "uint32.*-1"),
        (lambda dev: dev.tensor([1.5], "int32"), TypeError, "int32.*float64"),
        (lambda dev: dev.tensor([1j]), TypeError, "float32.*complex128"),
        (lambda dev: dev.zeros(3, "int16"), TypeError, "dtype.*int16"),
        (lambda dev: dev.zeros((2, -1)), ValueError, r"shape.*\(2, -1\)"),
        (lambda dev: dev.empty(2.5), TypeError, r"shape.*2\.5"),
        (lambda dev: dev.empty(1 << 62), LimitError, rf"max-buffer-size.*{1 << 64}, allowed \d+"),
    ],
)
def test_a_bad_request_allocates_nothing(dev, make, error, message):
    with pytest.raises(error, match=message):
        make(dev)
    assert dev.memory.peak == 0


def test_a_bad_write_changes_nothing(dev, other):
    tensor = dev.tensor([1, 2])
    for value, error, message in [
        ([1, 2, 3], ValueError, r"\(2,\).*\(3,\)"),
        (dev.zeros(3, "int32"), ValueError, r"\(2,\).*\(3,\)"),
        ([0.5, 1], TypeError, "int32.*float64"),
        (dev.zeros(2), TypeError, "int32.*float32"),
        (
            other.tensor([3, 4]),
            DeviceMismatchError,
            rf"array.*Device {dev._number}:.*Device {other._number}:",
        ),
    ]:
        with pytest.raises(error, match=message):
            tensor.write(value)
    assert tensor.numpy().tolist() == [1, 2]


@pytest.mark.parametrize("length", [4, 1 << 20])
def test_host_arrays_are_independent_of_the_tensor_and_of_each_other(dev, length):
    data = np.ones(length, "f4")
    tensor = dev.tensor(data)
    data[:] = 2
    kept = tensor.numpy()[1:]  # A view outlives the array that it was taken from.
    tensor.write(data)
    second = tensor.numpy()
    second += 1
    assert [set(np.unique(array)) for array in (kept, second, tensor.numpy())] == [{1}, {3}, {2}]


@pytest.mark.parametrize("length", [5, 1 << 20])
def test_numpy_fills_a_strided_out(dev, length):
    data, wide = np.arange(length, dtype="f4"), np.zeros((length, 2), "f4")
    out = wide[:, 1]
    assert dev.tensor(data).numpy(out=out) is out
    assert_array_equal(wide, np.stack([0 * data, data], 1))


def test_a_bad_host_out(dev):
    for out, error, message in [
        (np.zeros(4, "f4"), ValueError, r"out.*\(3,\).*\(4,\)"),
        (np.zeros(3), TypeError, "out.*float32.*float64"),
        ([0, 0, 0], TypeError, "out.*list"),
        (np.broadcast_to(np.float32(0), 3), ValueError, "out.*read-only"),
    ]:
        with pytest.raises(error, match=message):
            dev.zeros(3).numpy(out=out)


def test_reshape_shares_storage_and_copy_does_not(dev):
    tensor = dev.zeros(6)
    matrix, copy = tensor.reshape((2, -1)), tensor.copy()
    matrix.write([[0, 1, 2], [3, 4, 5]])
    assert (tensor.numpy().tolist(), copy.numpy().tolist()) == ([0, 1, 2, 3, 4, 5], [0] * 6)
    for shape in (5, (4, -1), (-1, -1), (0, -1)):
        with pytest.raises(ValueError, match=r"6 elements of \(6,\)"):
            tensor.reshape(shape)


def test_writes_kernels_and_reads_take_effect_in_call_order(dev):
    double, increment = dev.kernel(DOUBLE), dev.kernel(INCREMENT)
    x, first, second = dev.tensor([1.0]), dev.empty(1), dev.empty(1)
    double(x, first)
    x.write([10])
    increment(x)
    saved = x.copy()
    x.write([100])
    double(x, second)
    x.write(x)
    assert [t.numpy().item() for t in (first, saved, second, x)] == [2, 11, 200, 100]


def test_use_after_release(dev):
    tensor, kernel = dev.zeros(4), dev.kernel(INCREMENT)
    view = tensor.reshape((2, 2))
    tensor.release()
    tensor.release()
    assert dev.pool.stats().buffers == 1
    uses = [view.numpy, view.copy, lambda: view.buffer, lambda: view.reshape(4), lambda: kernel(view)]
    for use in [*uses, lambda: tensor.write(np.ones(4)), lambda: dev.zeros(4).write(tensor)]:
        with pytest.raises(ReleasedError, match="after its release"):
            use()


def test_numpy_never_downloads_implicitly(dev):
    with pytest.raises(TypeError, match=r"numpy\(\)"):
        np.asarray(dev.zeros(3))


def test_a_kernel_reads_one_view_of_a_buffer_and_writes_another(dev):
    whole = dev.tensor(np.arange(128, dtype="f4"))
    dev.kernel(DOUBLE)(runtime.view(whole, 0, 3, "f4"), runtime.view(whole, 256, 3, "f4"))
    assert whole.numpy()[63:68].tolist() == [63, 0, 2, 4, 67]
    for offset, length in ((4, 1), (256, 65)):
        with pytest.raises(ValueError, match=r"multiple of 256|end within 512"):
            runtime.view(whole, offset, length, "f4")
