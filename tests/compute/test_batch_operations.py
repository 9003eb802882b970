"""Each operation of a batch against its oracle."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from numpy.testing import assert_allclose, assert_array_equal

from phyz_env._gpu import runtime
from phyz_env._gpu.wgsl.reflect import Module
from phyz_env.compute import Device, _matmul, default_device
from phyz_env.compute._activations import source_with
from phyz_env.compute._batch import Batch

LENGTHS = [0, 1, 255, 256, 257, 1025, 65_537]
LONG = 16_776_961
ACTIVATIONS = {
    "relu": (Batch.relu, F.relu, [0, np.inf]),
    "sigmoid": (Batch.sigmoid, F.sigmoid, [0, 1]),
    "tanh": (Batch.tanh, F.tanh, [-1, 1]),
    "swish": (Batch.swish, F.silu, [0, np.inf]),
    "gelu": (Batch.gelu, lambda x: F.gelu(x, approximate="tanh"), [0, np.inf]),
    "gelu_erf": (lambda b, x: b.gelu(x, approximate="none"), F.gelu, [0, np.inf]),
}


def normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def compute(operation, *arguments, device=None):
    with (device or default_device()).batch() as batch:
        result = operation(batch, *arguments)
        result.write(np.full(result.shape, 12345, "f4"))  # So that an element left out shows.
        batch.execute()
        return batch.read(result)


def assert_sum_bound(result, x, y, bias=0.0):
    x, y = x.astype("f8"), y.astype("f8")
    expected = x @ y + bias
    assert result.shape == expected.shape
    assert (abs(result - expected) <= 1e-5 * (abs(x) @ abs(y) + abs(bias))).all()


def test_the_example():
    result = compute(lambda b: b.add(b.scale(b.relu([2, -1, 0.5]), 3), 1.0))
    assert result.tolist() == [7, 1, 2.5]


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_activations_match_torch(name):
    operation, oracle, _ = ACTIVATIONS[name]
    edges = [0, 0.04, 0.040001, 10, 10.00001, 20, 43.5, 44, 45, 87, 88, 89, 100, 1e30, 3.4e38]
    sizes = np.concatenate([np.linspace(0, 12, 20_001), np.geomspace(1e-30, 1e38, 2000), edges])
    x = np.concatenate([sizes, -sizes]).astype("f4")
    result = compute(operation, x)
    assert np.isfinite(result).all()
    assert_allclose(result, oracle(torch.from_numpy(x).double()), rtol=1e-5, atol=1e-6)


def test_tanh_keeps_its_relative_accuracy_near_zero():
    x = np.geomspace(1e-30, 0.2, 5000).astype("f4")
    assert_allclose(compute(Batch.tanh, x), np.tanh(x.astype("f8")), rtol=1e-5)


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_activations_give_their_limits_and_keep_nan(name):
    operation, _, limits = ACTIVATIONS[name]
    nans = np.array([0x7FC00000, 0xFFC00000, 0x7F800001], "u4").view("f4")
    result = compute(operation, np.concatenate([np.float32([-np.inf, np.inf]), nans, np.float32([0])]))
    assert_array_equal(result, [*limits, np.nan, np.nan, np.nan, 0.5 * (name == "sigmoid")])


@pytest.mark.parametrize("name", ["gelu", "gelu_erf"])
def test_gelu_is_relu_beyond_ten(name):
    x = np.float32([10.001, -10.001, 11, -11])
    assert_array_equal(compute(ACTIVATIONS[name][0], x), np.maximum(x, 0))


@pytest.mark.parametrize("length", LENGTHS)
def test_elementwise_operations_at_each_length(length):
    x, y = normal(length), normal(length, seed=1)
    assert_array_equal(compute(Batch.relu, x), np.maximum(x, 0), strict=True)
    assert_array_equal(compute(Batch.clip, x, -0.3, 0.7), np.clip(x, -0.3, 0.7), strict=True)
    for result, expected in [
        (compute(Batch.add, x, y), x + y),
        (compute(Batch.sub, x, y), x - y),
        (compute(Batch.mul, x, y), x * y),
        (compute(Batch.scale, x, -0.1), x * np.float32(-0.1)),
    ]:
        assert result.shape == (length,)
        assert (abs(result - expected) <= np.spacing(abs(expected))).all()
    assert_sum_bound(compute(Batch.dot, x, y), x, y)


def test_the_longest_length():
    x = np.full(LONG, 0.1, "f4")
    x[-1] = 1000
    with default_device().batch() as batch:
        tensor = batch.upload(x)
        results = batch.scale(tensor, 2), batch.dot(tensor, tensor)
        batch.execute()
        doubled, total = batch.read(*results)
    assert np.array_equal(doubled, 2 * x)
    assert_allclose(total, (LONG - 1) * float(x[0]) ** 2 + 1e6, rtol=1e-5)


def test_a_dot_product_of_three_levels():
    x = np.full(4096**2 + 1, 0.1, "f4")
    x[-1] = 1000
    assert_allclose(compute(Batch.dot, x, x), 4096**2 * float(x[0]) ** 2 + 1e6, rtol=1e-5)


def test_folded_grids_give_the_same_bits():
    narrow = Device.from_wgpu(default_device()._wgpu)
    narrow.limits["max-compute-workgroups-per-dimension"] = 11
    x, deep = normal(65_537), normal(53, 4100)
    for case in [
        (Batch.tanh, x),
        (Batch.dot, x, x),
        (Batch.matmul, normal(410, 9), normal(9, 5)),
        (Batch.linear, deep, deep, normal(53)),
    ]:
        assert_array_equal(compute(*case, device=narrow), compute(*case))


@pytest.mark.parametrize("trailing", [(), (7,), (5, 7), (300, 5, 7)])
def test_a_second_operand_repeats_over_leading_axes(trailing):
    x, y = np.round(10 * normal(300, 5, 7)), np.round(10 * normal(*trailing, seed=1))
    for operation, expected in [(Batch.add, x + y), (Batch.sub, x - y), (Batch.mul, x * y)]:
        assert_array_equal(compute(operation, x, y), expected, strict=True)


def test_nan_and_infinity_reach_only_their_own_outputs():
    x = np.float32([np.nan, np.inf, -np.inf, 0.5])
    assert_array_equal(compute(Batch.clip, x, -1, 1), [np.nan, 1, -1, 0.5])
    assert_array_equal(compute(Batch.clip, x, 2, 2), [np.nan, 2, 2, 2])
    assert_array_equal(compute(Batch.scale, x, 0), [np.nan, np.nan, np.nan, 0])
    assert_array_equal(compute(Batch.sub, x, x), [np.nan, np.nan, np.nan, 0])
    assert np.isnan(compute(Batch.dot, x, np.ones(4)))
    assert compute(Batch.dot, [1, np.inf], [1.0, 1.0]) == np.inf

    a, b, expected = np.ones((6, 5), "f4"), np.ones((5, 7), "f4"), np.full((6, 7), 5.0)
    a[2, 0] = np.nan
    b[4, 6] = expected[:, 6] = np.inf
    expected[2] = np.nan
    assert_array_equal(compute(Batch.matmul, a, b), expected)
    assert_array_equal(compute(Batch.linear, a, b.T), expected)


def test_dot_takes_any_shape_and_repeats_its_bits():
    x, y = normal(40, 50, 60), normal(40, 50, 60, seed=1)
    result = compute(Batch.dot, x, y)
    assert_sum_bound(result, x.ravel(), y.ravel())
    assert result.tobytes() == compute(Batch.dot, x, y).tobytes()
    assert compute(Batch.dot, 2.0, 3.0) == 6


@pytest.mark.parametrize(
    ("m", "k", "n"),
    [
        (1, 1, 1),
        (17, 33, 5),
        (40, 132, 8),
        (33, 4, 3),
        (5, 3, 4),
        (0, 3, 4),
        (3, 4, 0),
        (3, 0, 4),
        (9, 4097, 3),
    ],
)
def test_products(m, k, n):
    x, y, bias = normal(m, k), normal(k, n, seed=1), normal(n, seed=2)
    assert_sum_bound(compute(Batch.matmul, x, y), x, y)
    assert_sum_bound(compute(Batch.linear, x, y.T, bias), x, y, bias)


@pytest.mark.parametrize("leading", [(), (2, 3), (2, 0)])
def test_linear_takes_leading_axes_and_needs_no_bias(leading):
    x, weight = normal(*leading, 33), normal(5, 33, seed=1)
    assert_sum_bound(compute(Batch.linear, x, weight), x, weight.T)


@pytest.mark.loop_cap
@pytest.mark.parametrize("k", [4096, 70_000, 1_200_001])
def test_long_sums_of_equal_terms(k):
    x, y, bias = np.full((2, k), 0.1, "f4"), np.ones((k, 3), "f4") * np.float32([1, 3, 7]), normal(3) * k
    assert_sum_bound(compute(Batch.dot, x[0], y[:, 0]), x[0], y[:, 0])
    assert_sum_bound(compute(Batch.matmul, x, y), x, y)
    assert_sum_bound(compute(Batch.linear, x, y.T, bias), x, y, bias)


def test_small_terms_after_a_large_one_stay_within_the_bound():
    x, y = np.full((1, 4096), 5.9e-8, "f4"), np.ones((4096, 1), "f4")
    x[0, 0] = 1
    assert_sum_bound(compute(Batch.matmul, x, y), x, y)


@pytest.mark.loop_cap
@pytest.mark.parametrize(("m", "k", "n"), [(131, 4228, 68), (130, 145, 67)])
@pytest.mark.parametrize("transposed", [False, True])
def test_every_tile_gives_the_same_bits(m, k, n, transposed):
    device, x, y = default_device(), normal(m, k), normal(k, n, seed=1)
    a, b, results = device.tensor(x), device.tensor(y.T if transposed else y), []
    for tile in _matmul.TILES:
        out = device.tensor(np.full((m, n), np.nan))
        runtime.submit(device, _matmul.matmul(a, b, out, transposed=transposed, tile=tile))
        results.append(out.numpy())
    assert_sum_bound(results[0], x, y)
    for result in results[1:]:
        assert_array_equal(result, results[0])


@pytest.mark.parametrize("tile", _matmul.TILES, ids=str)
def test_tiles_fit_webgpus_default_limits(tile):
    module = Module(source_with(None, "matmul", _matmul._definitions(tile, True, True, True, True)), {})
    staged = 4 * tile.depth * (tile.height + tile.width)
    assert staged <= module.workgroup_memory("main") <= 16_384
    assert module.workgroup_size("main")[0] <= 256
