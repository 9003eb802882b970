"""MLP against torch.nn.Sequential."""

import copy
import itertools

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from torch import nn

from phyz_env._gpu import runtime
from phyz_env.compute import (
    MLP,
    Device,
    DeviceMismatchError,
    NotExecutedError,
    ReleasedError,
    Tensor,
    default_device,
)
from phyz_env.compute._mlp import forward_commands

MODULES = {
    "relu": nn.ReLU(),
    "sigmoid": nn.Sigmoid(),
    "tanh": nn.Tanh(),
    "swish": nn.SiLU(),
    "gelu": nn.GELU("tanh"),
    "gelu_erf": nn.GELU(),
    None: nn.Identity(),
}


def sequential(sizes, activation="tanh", output_activation=None, seed=0, bias=True):
    torch.manual_seed(seed)
    layers = [part for pair in itertools.pairwise(sizes) for part in (nn.Linear(*pair, bias), MODULES[activation])]
    return nn.Sequential(*layers[:-1], MODULES[output_activation])


def normal(*shape):
    return 3 * np.random.default_rng(0).standard_normal(shape, np.float32)


def assert_matches(result, module, obs):
    expected = copy.deepcopy(module).double()(torch.from_numpy(obs).double()).detach().numpy()
    assert (result.shape, result.dtype) == (expected.shape, np.float32)
    assert_allclose(result, expected, rtol=1e-4, atol=1e-5)


@pytest.fixture
def net():
    return sequential((5, 16, 3))


@pytest.fixture
def mlp(net):
    return MLP.from_state_dict(net.state_dict())


@pytest.mark.parametrize("activation", MODULES)
def test_activations(activation):
    net, obs = sequential((5, 16, 3), activation), normal(33, 5)
    assert_matches(MLP.from_state_dict(net.state_dict(), activation)(obs), net, obs)


@pytest.mark.parametrize(
    ("sizes", "rows"),
    [((105, 256, 256, 8), 257), ((64, 256, 256, 8), 1), ((1, 1), 65_537), ((4100, 3, 2), 5), ((5, 16, 3), 0)],
)
def test_sizes_with_an_output_activation(sizes, rows):
    net, obs = sequential(sizes, "tanh", "sigmoid"), normal(rows, sizes[0])
    mlp = MLP.from_state_dict(net.state_dict(), output_activation="sigmoid")
    assert mlp.sizes == sizes
    assert_matches(mlp(obs), net, obs)


def test_leading_axes_strided_float64_input_and_no_biases():
    net = sequential((5, 16, 3), bias=False)
    mlp = MLP.from_state_dict(dict(net.named_parameters()))
    for obs in (normal(5), normal(2, 4, 5), normal(5, 6).astype("f8").T):
        assert_matches(mlp(obs), net, obs)


def test_a_row_depends_on_no_other_row():
    mlp, obs = MLP.from_state_dict(sequential((105, 256, 8)).state_dict()), normal(4100, 105)
    clean = mlp(obs)
    for rows in (slice(0, 1), slice(4000, 4100), slice(7, 1500)):
        assert_array_equal(mlp(obs[rows]), clean[rows])
    obs[5, 104], obs[7, 0] = np.nan, np.inf
    dirty = mlp(obs)
    assert np.isnan(dirty[5]).all()
    assert_array_equal(np.delete(dirty, [5, 7], 0), np.delete(clean, [5, 7], 0))


def test_more_rows_than_a_binding_holds(net, mlp):
    small, obs = Device.from_wgpu(default_device()._wgpu), normal(3, 333, 5)
    small.limits["max-storage-buffer-binding-size"] = 10_000
    assert_array_equal(MLP.from_state_dict(net.state_dict(), device=small)(obs), mlp(obs))


def test_a_tensor_stays_on_the_device_with_one_dispatch_a_layer(net, mlp):
    obs = normal(9, 5)
    tensor = mlp.device.tensor(obs)
    with mlp.device.track() as receipt:
        result = mlp(tensor)
    receipt.assert_resident()
    assert (type(result), receipt.submits, receipt.dispatches) == (Tensor, 1, 2)
    assert_matches(result.numpy(), net, obs)


def test_out_is_filled_and_given_back(net, mlp):
    device, obs = mlp.device, normal(9, 5)
    for source in (obs, device.tensor(obs)):
        tensor, array = device.zeros((9, 3)), np.zeros((9, 6), "f4")[:, ::2]
        assert mlp(source, out=tensor) is tensor
        assert mlp(source, out=array) is array
        assert_matches(tensor.numpy(), net, obs)
        assert_matches(array, net, obs)


def test_a_recorded_call_sees_loaded_weights_without_compiling_or_allocating(net, mlp):
    device, obs, trained = mlp.device, normal(9, 5), sequential((5, 16, 3), seed=1)
    batch = device.batch()
    result = mlp(batch.scale(obs / 2, 2), batch=batch)
    with pytest.raises(NotExecutedError, match="MLP"):
        result.numpy()
    with pytest.raises(NotExecutedError, match="MLP"):
        mlp(runtime.view(result.reshape(-1), 0, 5, "f4"))
    batch.execute()
    assert_matches(result.numpy(), net, obs)
    before = device.pool.stats(), device.pipelines.stats()
    mlp.load_state_dict({name: value.numpy() for name, value in trained.state_dict().items()})
    batch.execute()
    assert (device.pool.stats(), device.pipelines.stats()) == before
    assert_matches(result.numpy(), trained, obs)
    assert (batch.num_operations, batch.num_buffers) == (2, 2)


def test_commands_can_be_submitted_many_times(net, mlp):
    device = mlp.device
    obs, out = device.empty((9, 5)), device.empty((9, 3))
    with device.arena():
        commands = forward_commands(mlp, obs, out)
    for gain in (1, -2):
        obs.write(gain * normal(9, 5))
        runtime.submit(device, commands)
        assert_matches(out.numpy(), net, gain * normal(9, 5))


def test_arrays_are_copied_and_tensors_are_shared():
    device = Device.from_wgpu(default_device()._wgpu)
    weight, bias = np.ones((1, 2), "f4"), device.tensor([10.0])
    with device.arena():
        mlp = MLP([weight], [bias])
    weight[:] = 0
    assert (mlp.device, mlp([1.0, 2.0]).item()) == (device, 13)
    bias.write([20])
    mlp.weights[0].write([[2, 2]])
    assert mlp([1.0, 2.0]).item() == 26
    bias.release()
    with pytest.raises(ReleasedError, match=r"biases\[0\]"):
        mlp([1.0, 2.0])


W, B = [np.ones((4, 2)), np.ones((3, 4))], [np.ones(4), np.ones(3)]


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        (([], []), ValueError, "one or more layers, got 0 and 0"),
        ((W, B[:1]), ValueError, "got 2 and 1"),
        (([W[0], np.ones((3, 5))], B), ValueError, "layer 1 takes 5 inputs, but layer 0 gives 4"),
        ((B, B), ValueError, r"weights\[0\].*\(4,\)"),
        ((W, B[::-1]), ValueError, r"biases\[0\].*\(4,\).*\(3,\)"),
        ((W, [B[0], np.arange(3)]), TypeError, r"biases\[1\].*int64"),
        ((W, [B[0], [0, 1e39, 0]]), ValueError, r"biases\[1\].*finite.*\(1,\)"),
        ((W, B, "elu"), ValueError, "activation.*'relu'.*'elu'"),
        ((W, B, "relu", nn.Tanh), ValueError, "output_activation.*'relu'"),
    ],
)
def test_bad_layers_allocate_nothing(arguments, error, message):
    device = Device.from_wgpu(default_device()._wgpu)
    with pytest.raises(error, match=message):
        MLP(*arguments, device=device)
    assert device.memory.peak == 0


def test_a_state_dict_with_more_than_linear_layers_is_refused(net):
    with pytest.raises(ValueError, match=r"Linear.*'1\.weight', '1\.bias'"):
        MLP.from_state_dict(nn.Sequential(nn.Linear(2, 4), nn.LayerNorm(4)).state_dict())
    with pytest.raises(ValueError, match="log_std"):
        MLP.from_state_dict({**net.state_dict(), "log_std": torch.zeros(3)})


def test_a_refused_load_changes_nothing():
    mlp, new = MLP(W, B), [2 * weight for weight in W]
    before, pending = mlp([0.1, 0.2]), mlp.device.batch().relu(B[1])
    for weights, biases, error, message in [
        (new[:1], B[:1], ValueError, r"\(2, 4, 3\).*\(2, 4\)"),
        (new, [B[0], None], ValueError, r"biases\[1\] must not be None"),
        (new, [B[0], B[1] * np.nan], ValueError, r"biases\[1\].*finite"),
        (new, [B[0], pending], NotExecutedError, "relu"),
    ]:
        with pytest.raises(error, match=message):
            mlp.load(weights, biases)
    assert_array_equal(mlp([0.1, 0.2]), before)


def test_bad_calls():
    mlp, foreign = MLP([np.eye(2)], [None]), Device.from_wgpu(default_device()._wgpu)
    device = mlp.device
    obs, closed = device.zeros((2, 2)), device.batch()
    closed.close()
    for arguments, error, message in [
        ((np.ones((4, 3)),), ValueError, r"obs.*\(\.\.\., 2\).*\(4, 3\)"),
        ((1.0,), ValueError, r"obs.*\(\)"),
        ((np.ones(2, "i4"),), TypeError, "obs.*int32"),
        ((foreign.zeros(2),), DeviceMismatchError, "obs"),
        ((obs, device.zeros(4)), ValueError, r"out.*\(2, 2\).*\(4,\)"),
        ((obs, np.zeros((2, 2))), TypeError, "out.*float64"),
        ((obs, obs), ValueError, "share memory with obs"),
        ((obs, mlp.weights[0]), ValueError, r"share memory with weights\[0\]"),
        ((obs, np.zeros((2, 2), "f4"), device.batch()), TypeError, "out must be a Tensor"),
        ((obs, None, foreign.batch()), DeviceMismatchError, "batch"),
        ((obs, None, device), TypeError, "batch.*Device"),
        ((obs, None, closed), ReleasedError, "batch"),
    ]:
        with pytest.raises(error, match=message):
            mlp(*arguments)
