"""The pool, arenas and the limits on memory."""

import threading

import numpy as np
import pytest
import wgpu
from gpu.sources import DOUBLE, SCALE, wgsl, write

from phyz_env._gpu import runtime
from phyz_env.compute import Device, OutOfMemoryError, ReleasedError

KIB = 256  # In float32 elements.


def alive(tensor):
    try:
        tensor.numpy()
    except ReleasedError:
        return False
    return True


def test_the_pool_reuses_released_and_collected_buffers(dev):
    dev.empty(KIB).release()
    dev.empty(KIB)
    held = dev.empty(KIB), dev.empty(2 * KIB)
    held[1].release()
    stats, memory = dev.pool.stats(), dev.memory
    assert (stats.hits, stats.misses, stats.buffers, stats.bytes) == (2, 2, 1, 2048)
    assert (memory.live, memory.pooled, memory.peak) == (1024, 2048, 3072)
    dev.pool.clear()
    assert (dev.memory.live, dev.memory.pooled, dev.memory.peak) == (1024, 0, 3072)


def test_a_free_list_keeps_32_buffers(dev):
    for tensor in [dev.empty(KIB) for _ in range(40)]:
        tensor.release()
    assert (dev.pool.stats().buffers, dev.memory.live) == (32, 0)


@pytest.mark.parametrize("dtype", ["float32", "uint8"])
def test_zeros_clears_a_recycled_buffer(dev, dtype):
    dev.tensor(np.full(101, 7, dtype)).release()
    tensor = dev.zeros(101, dtype)
    assert dev.pool.stats().hits == 1
    assert not tensor.numpy().any()


def test_a_staging_buffer_never_serves_a_tensor(dev):
    source = dev.tensor(np.ones(KIB))
    source.numpy()
    assert dev.pool.stats().buffers == 1
    result = dev.empty(KIB)
    assert dev.pool.stats().hits == 0
    dev.kernel(DOUBLE)(source, result)
    assert (result.numpy() == 2).all()
    assert dev.pool.stats().hits == 1


def test_a_kernel_sees_the_logical_size_of_a_recycled_buffer(dev):
    kernel = dev.kernel(wgsl([write("x", "u32")], "x[0] = arrayLength(&x);"))
    for length in (48, 3, 33):
        tensor = dev.empty(length, "uint32")
        kernel(tensor, n=1)
        assert tensor.numpy()[0] == length
        tensor.release()
    assert dev.pool.stats().misses == 2


def test_a_buffer_released_while_in_flight_gives_its_old_contents(dev):
    source, result = dev.tensor([1.0]), dev.empty(1)
    dev.kernel(DOUBLE)(source, result)
    source.release()
    dev.tensor([50.0]).release()
    dev.pool.clear()
    assert result.numpy().item() == 2


def test_a_warm_loop_allocates_and_compiles_nothing(dev):
    def one_pass(value):
        with dev.arena():
            x, y = dev.tensor(np.full(100, value, "f4")), dev.zeros(100)
            dev.kernel(DOUBLE)(x, y)
            dev.kernel(SCALE)(np.float32(3), y)
            return y.numpy()[-1]

    one_pass(0)
    warm = dev.pool.stats().misses, dev.pipelines.stats().misses, dev.memory.peak
    assert [one_pass(i) for i in range(1000)] == list(range(0, 6000, 6))
    assert (dev.pool.stats().misses, dev.pipelines.stats().misses, dev.memory.peak) == warm


def test_memory_limit_empties_the_pool_before_it_refuses():
    device = Device(memory_limit=10_000)
    device.empty(8 * KIB).release()
    held = device.empty(6 * KIB)
    assert device.memory.pooled == 0
    with pytest.raises(OutOfMemoryError, match="4096 bytes requested, 6144 in use, 10000 allowed"):
        device.empty(4 * KIB)
    held.release()
    assert device.empty(2500).nbytes == device.memory.peak == 10_000
    device.close()


def test_the_drivers_refusal_empties_the_pool_and_leaves_the_device_usable(dev, monkeypatch):
    create = dev._wgpu.create_buffer

    def scarce(size, usage):
        if dev.pool._live + dev.pool._pooled + size > 10_000:
            raise wgpu.GPUValidationError("Not enough memory left")
        return create(size=size, usage=usage)

    monkeypatch.setattr(dev._wgpu, "create_buffer", scarce)
    dev.empty(8 * KIB).release()
    held = dev.tensor(np.ones(4 * KIB))
    with pytest.raises(OutOfMemoryError, match="8192 bytes requested, 4096 in use"):
        dev.empty(8 * KIB)
    assert held.numpy().all()


def test_an_arena_releases_its_tensors_even_after_an_exception(dev):
    outside, inside = dev.zeros(KIB), []

    def fail():
        with dev.arena():
            inside.extend([dev.zeros(KIB), outside.copy(), dev.tensor([1.0]).reshape(())])
            raise KeyError

    with pytest.raises(KeyError):
        fail()
    assert dev.memory.live == 1024
    for tensor in inside:
        with pytest.raises(ReleasedError, match="exit of its arena"):
            tensor.numpy()
    assert alive(outside)
    assert dev.zeros(1)._storage.arena is None


def test_keep_hands_a_tensor_to_the_enclosing_scope(dev):
    with dev.arena() as outer:
        with dev.arena() as inner:
            dropped, once, twice = dev.zeros(1), inner.keep(dev.zeros(1)), inner.keep(dev.zeros(1))
            inner.keep(once)
        assert [alive(t) for t in (dropped, once, twice)] == [False, True, True]
        outer.keep(twice)
    assert [alive(t) for t in (once, twice)] == [False, True]


def test_an_early_release_does_not_free_the_buffers_next_owner(dev):
    with dev.arena() as arena:
        early = dev.zeros(KIB)
        early.release()
        heir = arena.keep(dev.tensor(np.ones(KIB)))
        early.release()
    dev.zeros(KIB)
    assert heir.numpy().all()


def test_an_arenas_limit_covers_nested_arenas_and_is_refunded(dev):
    with dev.arena(limit=3072):
        first = dev.empty(2 * KIB)
        with dev.arena(), pytest.raises(OutOfMemoryError, match="2048 bytes requested, 2048 in use, 3072"):
            dev.empty(2 * KIB)
        first.release()
        assert alive(dev.empty(3 * KIB))
    with pytest.raises(ValueError, match=r"limit.*-1"):
        dev.arena(limit=-1)


def test_an_arena_belongs_to_its_thread_and_its_device(dev, other):
    made = []
    with dev.arena():
        thread = threading.Thread(target=lambda: made.append(dev.zeros(1)))
        thread.start()
        thread.join()
        made += [other.zeros(1), runtime.permanent(dev, 1), runtime.scratch(dev, 1), dev.zeros(1)]
    assert [alive(tensor) for tensor in made] == [True, True, True, True, False]


def test_an_open_arena_cannot_be_entered_again(dev):
    with dev.arena() as arena, pytest.raises(ValueError, match="already open"):
        arena.__enter__()
