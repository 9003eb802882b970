"""Recording, executing and closing a batch, and what it refuses."""

import gc

import numpy as np
import pytest
from gpu.sources import DOUBLE, INCREMENT, SCALE

from phyz_env.compute import (
    Device,
    DeviceMismatchError,
    LimitError,
    NotExecutedError,
    OutOfMemoryError,
    ReleasedError,
    default_device,
)


@pytest.fixture
def dev():
    device = Device.from_wgpu(default_device()._wgpu)
    yield device
    device.close()


def ones(*shape):
    return np.ones(shape, "f4")


def test_recording_computes_nothing_and_execute_is_one_submit(dev):
    batch, data = dev.batch(), ones(100)
    with dev.track() as recording:
        x = batch.upload(data)
        data[:] = 50
        total = batch.dot(batch.scale(x, 2), batch.scale(x, 3))
    with dev.track() as running:
        batch.execute(wait=True)
    assert (recording.uploaded, recording.submits) == (400, 0)
    assert (running.submits, running.stages) == (1, ["scale", "scale", "dot"])
    assert (batch.num_operations, batch.num_buffers) == (3, 4)
    total.receipt.assert_resident(uploaded=400)
    assert batch.read(total) == 600


def test_executing_again_sees_new_inputs_and_makes_nothing_anew(dev):
    batch, x = dev.batch(), dev.zeros((2, 3))
    assert batch.upload(x) is x
    y = batch.clip(batch.matmul(x, ones(3, 1)), 0, 100)
    batch.execute()
    before = dev.pool.stats(), dev.pipelines.stats()
    for value in range(10):
        x.write(np.full((2, 3), value))
        with dev.track() as receipt:
            batch.execute()
        assert (receipt.uploaded, receipt.uniforms) == (0, 0)
    assert (dev.pool.stats(), dev.pipelines.stats()) == before
    assert y.numpy().tolist() == [[27], [27]]


def test_recording_can_go_on_after_an_execute(dev):
    batch = dev.batch()
    first = batch.scale([1.0], 2)
    batch.execute()
    second = batch.scale(first, 5)
    assert first.numpy().item() == 2
    batch.execute()
    assert second.numpy().item() == 10


def test_read_gives_several_tensors_in_one_submit(dev):
    batch, tensors = dev.batch(), [dev.tensor([1, 2, 3], "uint8"), dev.empty((0, 2)), dev.tensor(0.5)]
    with dev.track() as receipt:
        arrays = batch.read(*tensors)
    assert [array.tolist() for array in arrays] == [[1, 2, 3], [], 0.5]
    assert (receipt.submits, receipt.downloaded, batch.read()) == (1, 7, ())


def test_empty_batches_and_empty_inputs_make_no_dispatch(dev):
    batch = dev.batch()
    with dev.track() as receipt:
        batch.execute(wait=True)
        assert receipt.submits == 0
        dev.tensor(7.0).release()
        total = batch.dot(ones(0), ones(0))
        results = batch.tanh(ones(0, 3)), batch.add(ones(0, 3), ones(3)), batch.matmul(ones(0, 2), ones(2, 3))
        batch.execute()
    assert receipt.dispatches == 0
    assert [array.shape for array in batch.read(*results)] == [(0, 3)] * 3
    assert total.numpy() == 0


def test_a_result_cannot_be_used_before_execute(dev):
    batch, later = dev.batch(), dev.batch()
    y = batch.sigmoid([0.0])
    z = later.scale(y, 4)
    uses = [y.numpy, y.copy, y.reshape(()).numpy, later.execute, lambda: batch.read(y)]
    for use in [*uses, lambda: dev.kernel(DOUBLE)(y, dev.empty(1))]:
        with pytest.raises(NotExecutedError, match="sigmoid"):
            use()
    batch.execute()
    later.execute()
    assert z.numpy().item() == 2


def test_a_batch_may_overwrite_its_own_input(dev):
    batch, state = dev.batch(), dev.zeros(1)
    assert batch.scale(batch.add(state, [1.0]), 2, out=state) is state
    for _ in range(3):
        batch.execute()
    assert state.numpy().item() == 14


def test_two_batches_may_feed_each_other(dev):
    there, back, x, y = dev.batch(), dev.batch(), dev.tensor([1.0]), dev.empty(1)
    there.scale(x, 2, out=y)
    back.scale(y, 3, out=x)
    for batch in (there, back, there, back):
        batch.execute()
    assert x.numpy().item() == 36


@pytest.mark.parametrize("closed", [False, True])
def test_an_abandoned_batch_leaves_its_out_readable(dev, closed):
    batch, out = dev.batch(), dev.tensor([5.0])
    batch.relu([1.0], out=out)
    with pytest.raises(NotExecutedError, match="relu"):
        out.numpy()
    if closed:
        batch.close()
    else:
        del batch
        gc.collect()
    assert out.numpy().item() == 5


def test_calls_of_kernels_run_in_order_with_the_operations(dev):
    batch = dev.batch()
    x = batch.relu([1.0, 2.0])
    batch.call(dev.kernel(SCALE), np.float32(10), x)
    batch.call(dev.kernel(INCREMENT), x, n=2)
    y = batch.scale(x, 2)
    batch.execute()
    batch.execute()
    assert (y.numpy().tolist(), batch.num_operations) == ([22, 42], 4)


def test_what_a_batch_uses_is_never_recycled(dev):
    batch = dev.batch()
    y = batch.scale(batch.mul(dev.tensor([3.0]), [5.0]), 2)
    gc.collect()
    others = [dev.tensor([-1.0]) for _ in range(8)]
    batch.execute()
    assert [t.numpy().item() for t in (y, *others)] == [30] + [-1] * 8


def test_executing_after_a_release_raises_and_runs_nothing(dev):
    batch, counter, x = dev.batch(), dev.zeros(1), dev.zeros(1)
    batch.call(dev.kernel(INCREMENT), counter)
    batch.relu(x)
    batch.execute()
    x.release()
    with pytest.raises(ReleasedError, match="its release"):
        batch.execute()
    assert counter.numpy().item() == 1

    batch = dev.batch()
    with dev.arena():
        batch.relu(counter)
    with pytest.raises(ReleasedError, match="exit of its arena"):
        batch.execute()


def test_close_releases_only_the_batchs_own_tensors(dev):
    x, out = dev.tensor(ones(5000)), dev.empty(())
    live = dev.memory.live
    with dev.batch() as batch:
        uploaded = batch.upload(ones(5000))
        scaled = batch.scale(x, 2)
        batch.dot(uploaded, scaled, out=out)
        batch.execute()
    batch.close()
    assert (dev.memory.live, out.numpy(), x.numpy()[0]) == (live, 10_000, 1)
    for use in (uploaded.numpy, scaled.numpy):
        with pytest.raises(ReleasedError, match="close of its batch"):
            use()
    for use in (batch.execute, batch.read, lambda: batch.relu(x), lambda: batch.upload(x)):
        with pytest.raises(ReleasedError, match="batch was used after its close"):
            use()


def test_a_result_outlives_a_batch_that_is_not_closed(dev):
    batch = dev.batch()
    y = batch.relu([4.0])
    batch.execute()
    del batch
    gc.collect()
    assert y.numpy().item() == 4


def test_a_refused_operation_changes_nothing(dev):
    b, foreign = dev.batch(), Device.from_wgpu(dev._wgpu)
    x, square, integers, gone = dev.zeros((2, 3)), dev.zeros((3, 3)), dev.zeros((2, 3), "int32"), dev.zeros(1)
    gone.release()
    dev.limits["max-storage-buffer-binding-size"] = 4000
    cases = [
        (lambda: b.add(ones(2, 3), ones(2)), ValueError, r"add.*\(2, 3\) and \(2,\)"),
        (lambda: b.sub(ones(3), x), ValueError, r"sub.*\(3,\) and \(2, 3\)"),
        (lambda: b.mul(x, ones(1, 3)), ValueError, r"mul.*\(2, 3\) and \(1, 3\)"),
        (lambda: b.dot(x, ones(6)), ValueError, r"dot.*\(2, 3\) and \(6,\)"),
        (lambda: b.matmul(x, ones(2, 3)), ValueError, r"matmul.*\(2, 3\) and \(2, 3\)"),
        (lambda: b.matmul(x, ones(3)), ValueError, r"matmul.*\(2, 3\) and \(3,\)"),
        (lambda: b.linear(x, ones(3, 2)), ValueError, r"linear.*\(2, 3\) and \(3, 2\)"),
        (lambda: b.linear(1.0, ones(3, 1)), ValueError, r"linear.*\(\) and \(3, 1\)"),
        (lambda: b.linear(x, ones(4, 3), ones(3)), ValueError, r"bias of shape \(4,\).*\(3,\)"),
        (lambda: b.relu(integers), TypeError, "x of relu must be float32, got int32"),
        (lambda: b.add(ones(3), np.arange(3)), TypeError, "y of add must be float32, got int64"),
        (lambda: b.tanh(np.ones(3, "f2")), TypeError, "float32, got float16"),
        (lambda: b.scale(ones(3), np.nan), ValueError, "c must be finite.*nan"),
        (lambda: b.scale(ones(3), 1e39), ValueError, r"c must be finite.*1e\+39"),
        (lambda: b.scale(ones(3), np.float32("inf")), ValueError, "c must be finite.*inf"),
        (lambda: b.scale(ones(3), "2"), TypeError, "c must be a number.*str"),
        (lambda: b.clip(ones(3), -np.inf, 1), ValueError, "lo must be finite"),
        (lambda: b.clip(ones(3), 2, 1), ValueError, "lo=2 and hi=1"),
        (lambda: b.gelu(ones(3), "erf"), ValueError, "'tanh', 'none'.*'erf'"),
        (lambda: b.relu(ones(6), out=x), ValueError, r"out.*\(6,\).*\(2, 3\)"),
        (lambda: b.relu(ones(2, 3), out=integers), TypeError, "out.*int32"),
        (lambda: b.relu(x, out=ones(2, 3)), TypeError, "out must be a Tensor"),
        (lambda: b.relu(x.reshape(6), out=x.reshape(6)), ValueError, "out.*share memory with x"),
        (lambda: b.matmul(ones(3, 3), square, out=square), ValueError, "out.*share memory with y"),
        (lambda: b.add(ones(1), gone), ReleasedError, "y of add"),
        (lambda: b.add(ones(1), foreign.zeros(1)), DeviceMismatchError, "y of add"),
        (lambda: b.upload(foreign.zeros(1)), DeviceMismatchError, "array"),
        (lambda: b.read(x, ones(1)), TypeError, r"tensors\[1\]"),
        (lambda: b.relu(ones(1001)), LimitError, "x of relu.*requested 4004, allowed 4000"),
        (lambda: b.matmul(ones(40, 1), ones(1, 40)), LimitError, "result of matmul.*6400"),
        (lambda: b.call(DOUBLE, x, square), TypeError, "kernel.*str"),
        (lambda: b.call(foreign.kernel(INCREMENT), x), DeviceMismatchError, "kernel"),
        (lambda: b.call(dev.kernel(INCREMENT), ones(3)), TypeError, "must be a Tensor"),
    ]
    pool = dev.pool.stats()
    for record, error, message in cases:
        with pytest.raises(error, match=message):
            record()
    assert (b.num_operations, b.num_buffers, dev.pool.stats()) == (0, 0, pool)
    assert not x.numpy().any()


def test_running_out_of_memory_midway_leaves_the_batch_as_it_was():
    device = Device(memory_limit=10_000)
    batch = device.batch()
    with pytest.raises(OutOfMemoryError):
        batch.add(ones(1000), ones(1000))
    gc.collect()
    assert (batch.num_operations, batch.num_buffers, device.memory.live) == (0, 0, 0)
    device.close()
