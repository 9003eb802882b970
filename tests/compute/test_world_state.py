"""WorldState against numpy indexing, bit for bit. Snapshots of an env are in tests/env/test_resident.py."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from phyz_env.compute import (
    Device,
    DeviceMismatchError,
    LimitError,
    NotExecutedError,
    ReleasedError,
    WorldState,
    default_device,
)

FIELDS = ("q", "v", "ctrl", "qdd")
MASK = np.array([True, False, False, True, True, False, False])
SELECTIONS = [None, [5, 0, 2], [6], np.arange(7, dtype=np.uint8)[::-1], MASK, [], np.zeros(7, bool)]


@pytest.fixture
def dev():
    device = Device.from_wgpu(default_device()._wgpu)
    yield device
    device.close()


@pytest.fixture
def state(dev):
    """Seven worlds with distinct values everywhere."""
    return filled(WorldState(7, 4, 3, 2, device=dev), seed=1)


def filled(state, seed):
    rng = np.random.default_rng(seed)
    for name in FIELDS:
        tensor = getattr(state, name)
        tensor.write(rng.standard_normal(tensor.shape, np.float32))
    return state


def contents(state):
    return {name: getattr(state, name).numpy() for name in FIELDS}


def assert_bits(got, expected):
    assert (got.dtype, got.shape) == (np.float32, expected.shape)
    assert_array_equal(got.view(np.uint32), expected.astype(np.float32).view(np.uint32))


def assert_holds(state, expected):
    for name, array in contents(state).items():
        assert_bits(array, expected[name])


def index(worlds):
    return slice(None) if worlds is None else worlds


def test_a_new_state_is_zero_even_after_the_pool_was_used(dev):
    for _ in FIELDS:
        dev.tensor(np.ones((5, 3))).release()
    state = WorldState(5, 4, 3, device=dev)
    assert (state.num_worlds, state.nq, state.nv, state.nu, state.device) == (5, 4, 3, 3, dev)
    assert_holds(state, {"q": np.zeros((5, 4))} | dict.fromkeys(FIELDS[1:], np.zeros((5, 3))))


@pytest.mark.parametrize("count", [1, 255, 256, 257, 65_537])
@pytest.mark.parametrize("widths", [(1, 1, 1), (17, 100, 3)])
def test_round_trips_round_float64_to_nearest(dev, count, widths):
    rng, state = np.random.default_rng(count), WorldState(count, *widths, device=dev)
    values = [rng.standard_normal((count, width)) for width in widths]
    state.upload(*values)
    for got, expected in zip(state.download(FIELDS[:3]), values, strict=True):
        assert_bits(got, expected)

    order = rng.permutation(count)
    state.upload(v=values[1], worlds=order)
    assert_bits(state.v.numpy()[order], values[1])
    assert_bits(state.download("v", worlds=order)[0], values[1])


def test_more_words_than_one_axis_of_workgroups_holds(dev):
    count = 65_535 * 256 + 1
    state = WorldState(count, 1, 0, device=dev)
    state.upload(q=[3.0])
    assert (state.q.numpy() == 3).all()


def test_a_kernel_finds_the_rows_unpadded(dev, state):
    source = """
    @group(0) @binding(0) var<storage, read_write> v: array<f32>;
    @compute @workgroup_size(1) fn main() { v[5u * 3u + 2u] = 42.0; }
    """
    expected = contents(state)
    dev.kernel(source)(state.v, n=1)
    expected["v"][5, 2] = 42
    assert_holds(state, expected)


@pytest.mark.parametrize("worlds", SELECTIONS, ids=str)
@pytest.mark.parametrize("rows", ["each", "one", "one in a table"])
@pytest.mark.parametrize("resident", [False, True])
def test_an_upload_touches_only_its_fields_and_worlds(dev, state, worlds, rows, resident):
    expected, given = contents(state), {}
    for name in ("q", "ctrl"):
        count, width = expected[name][index(worlds)].shape
        shape = {"each": (count, width), "one": (width,), "one in a table": (1, width)}[rows]
        expected[name][index(worlds)] = values = np.random.default_rng(width).standard_normal(shape)
        given[name] = dev.tensor(values) if resident else values
    state.upload(**given, worlds=worlds)
    assert_holds(state, expected)


@pytest.mark.parametrize("worlds", [*SELECTIONS, [3, 3, 1] * 4], ids=str)
def test_a_download_follows_the_order_of_fields_and_worlds(state, worlds):
    expected, fields = contents(state), ("qdd", "q", "ctrl", "q")
    for name, got in zip(fields, state.download(fields, worlds=worlds), strict=True):
        assert_bits(got, expected[name][index(worlds)])


def test_strided_read_only_and_integer_inputs(state):
    q, v = np.arange(56.0).reshape(8, 7)[::-2].T, np.broadcast_to(np.arange(3), (7, 3))
    expected = contents(state) | {"q": q, "v": v, "ctrl": np.ones((7, 2))}
    state.upload(q, v, [[1, 1]] * 7)
    assert_holds(state, expected)


@pytest.mark.parametrize("worlds", [None, [6, 5, 4, 3, 2, 1, 0]])
def test_an_upload_may_read_the_fields_that_it_writes(dev, worlds):
    state = filled(WorldState(7, 3, 3, device=dev), seed=2)
    before = contents(state)
    state.upload(q=state.v, v=state.q, ctrl=state.ctrl, worlds=worlds)
    swapped = {"q": before["v"], "v": before["q"], "ctrl": before["ctrl"]}
    assert_holds(state, before | {name: rows[index(worlds)] for name, rows in swapped.items()})


def test_tensors_are_not_scanned_and_keep_every_bit(dev, state):
    odd = np.array([[0x7FC12345, 0xFF800000, 0x80000000, 1]], np.uint32).view(np.float32)
    state.upload(q=dev.tensor(odd), worlds=[2])
    snapshot = state.snapshot()
    state.upload(q=np.zeros(4))
    state.restore(snapshot, [2])
    assert_bits(state.download("q", worlds=[2])[0], odd)
    assert_bits(state.download()[0][2:3], odd)


@pytest.mark.parametrize("worlds", [None, [1, 0]])
def test_zero_widths(dev, worlds):
    state = WorldState(2, 0, 1, 0, device=dev)
    state.upload(np.zeros((2, 0)), [[5], [5]], [], worlds=worlds)
    state.restore(state.snapshot(), worlds)
    assert [array.tolist() for array in state.download(FIELDS[:3], worlds=worlds)] == [[[], []], [[5], [5]], [[], []]]


def test_an_empty_selection_submits_nothing(dev, state):
    snapshot = state.snapshot()
    with dev.track() as receipt:
        state.upload(q=np.zeros(4), worlds=[])
        state.upload(worlds=[1])
        state.download(worlds=[])
        state.restore(snapshot, [])
        assert state.download(()) == ()
    assert (receipt.submits, receipt.uploaded) == (0, 0)


@pytest.mark.parametrize(("worlds", "rows"), [(None, 7), ([4, 1], 2)])
def test_a_download_is_one_submit_through_reused_memory(dev, state, worlds, rows):
    first = state.download(worlds=worlds)
    kept, misses = [array.copy() for array in first], dev.pool.stats().misses
    filled(state, seed=5)
    with dev.track() as receipt:
        second = state.download(worlds=worlds)
    assert (receipt.submits, receipt.downloaded, dev.pool.stats().misses) == (1, rows * (4 + 3) * 4, misses)
    for old, copy, new in zip(first, kept, second, strict=True):
        assert_bits(old, copy)
        assert new.flags.writeable
        assert not np.shares_memory(old, new)


@pytest.mark.parametrize("worlds", [None, [4, 1]])
def test_out_is_filled_and_returned(state, worlds):
    expected = [contents(state)[name][index(worlds)] for name in "qv"]
    out = [np.empty_like(array, order="F") for array in expected]
    for got, target, array in zip(state.download(worlds=worlds, out=out), out, expected, strict=True):
        assert got is target
        assert_bits(target, array)


@pytest.mark.parametrize("worlds", [*SELECTIONS, [3, 3]], ids=str)
def test_restoring_some_worlds(state, worlds):
    then, snapshot = contents(state), state.snapshot()
    for seed in (2, 3):
        expected = contents(filled(state, seed))
        state.restore(snapshot, worlds)
        for name in FIELDS:
            expected[name][index(worlds)] = then[name][index(worlds)]
        assert_holds(state, expected)


def test_a_snapshot_moves_to_another_state_of_the_same_dimensions(dev, state):
    twin = WorldState(7, 4, 3, 2, device=dev)
    twin.restore(state.snapshot())
    assert_holds(twin, contents(state))


def test_tensors_and_snapshots_stay_on_the_device(dev, state):
    table, row = dev.zeros((7, 4)), dev.zeros(3)
    with dev.track() as receipt:
        snapshot = state.snapshot()
        state.upload(q=table, v=row)
        state.restore(snapshot)
    receipt.assert_resident()


def test_an_arena_owns_snapshots_but_not_the_state(dev):
    with dev.arena():
        state = filled(WorldState(7, 4, 3, device=dev), seed=1)
        expected, snapshot = contents(state), state.snapshot()
    with pytest.raises(ReleasedError, match=r"snapshot.*arena"):
        state.restore(snapshot)
    assert_holds(state, expected)


def test_releasing_a_snapshot_frees_its_memory(dev, state):
    before, snapshot = dev.memory.live, state.snapshot()
    assert dev.memory.live > before
    snapshot.release()
    snapshot.release()
    assert dev.memory.live == before
    with pytest.raises(ReleasedError, match="snapshot"):
        state.restore(snapshot)


@pytest.mark.parametrize(
    ("sizes", "error", "message"),
    [
        ((0, 1, 1), ValueError, "num_worlds .* got 0"),
        ((1, -1, 1), ValueError, "nq .* got -1"),
        ((1, 1, -2), ValueError, "nv .* got -2"),
        ((1, 1, 1, -3), ValueError, "nu .* got -3"),
        ((2.0, 1, 1), TypeError, "num_worlds .* got 2.0"),
        ((True, 1, 1), TypeError, "num_worlds .* got True"),
        ((np.array([2, 3]), 1, 1), TypeError, "num_worlds must be an integer"),
    ],
)
def test_bad_sizes(dev, sizes, error, message):
    with pytest.raises(error, match=message):
        WorldState(*sizes, device=dev)


def test_too_many_worlds_name_the_field_and_the_most_that_fit(dev):
    dev.limits["max-storage-buffer-binding-size"] = 4096
    with pytest.raises(LimitError, match=r"^v for 11 worlds .* at most 10 worlds"):
        WorldState(11, 2, 100, 1, device=dev)
    assert dev.memory.peak == 0
    assert WorldState(10, 2, 100, 1, device=dev).v.shape == (10, 100)


def with_entry(value, count):
    rows = np.zeros((count, 3))
    rows[1, 2] = rows[-1, 2] = value
    return rows


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"v": np.zeros((7, 4))}, ValueError, r"v must have shape \(7, 3\).* got \(7, 4\)"),
        ({"v": np.zeros((3, 7))}, ValueError, r"got \(3, 7\)"),
        ({"v": np.zeros(21)}, ValueError, r"got \(21,\)"),
        ({"v": 0.0}, ValueError, r"got \(\)"),
        ({"v": np.zeros((7, 3)), "worlds": [0, 1]}, ValueError, r"\(2, 3\).* got \(7, 3\)"),
        ({"v": [[1, 2, 3], [1]]}, ValueError, "v .* differ in length"),
        ({"v": np.zeros(3, complex)}, TypeError, "v .* complex128"),
        ({"v": with_entry(np.nan, 7)}, ValueError, "v must be finite .* world 1, coordinate 2"),
        ({"v": with_entry(1e39, 7)}, ValueError, "world 1, coordinate 2"),
        ({"v": with_entry(-np.inf, 3), "worlds": [6, 4, 0]}, ValueError, "world 4, coordinate 2"),
        ({"worlds": [1, 4, 4]}, ValueError, "index 4 more than once"),
    ],
)
def test_a_refused_upload_changes_nothing(state, arguments, error, message):
    before = contents(state)
    with pytest.raises(error, match=message):
        state.upload(q=np.ones(4), **arguments)
    assert_holds(state, before)


def test_refused_tensors(dev, state):
    before, released, batch = contents(state), dev.zeros(3), dev.batch()
    released.release()
    for tensor, error, message in [
        (dev.zeros(3, "int32"), TypeError, "v must be float32, got int32"),
        (dev.zeros(4), ValueError, r"v must have shape .* got \(4,\)"),
        (default_device().zeros(3), DeviceMismatchError, "v must be on"),
        (released, ReleasedError, "v was used after"),
        (batch.relu(dev.zeros(3)), NotExecutedError, "v is the result of relu"),
    ]:
        with dev.track() as receipt, pytest.raises(error, match=message):
            state.upload(q=state.q, v=tensor)
        assert receipt.submits == 0
    assert_holds(state, before)


@pytest.mark.parametrize(
    ("worlds", "error", "message"),
    [
        ([0, 7], IndexError, "index 7, .* 7 worlds"),
        ([-1], IndexError, "index -1, .* 7 worlds"),
        ([2**32], IndexError, "index 4294967296"),
        (MASK[:6], ValueError, r"\(7,\), got \(6,\)"),
        ([0.0], TypeError, "float64"),
        ([[0]], ValueError, "one axis"),
        (3, ValueError, "one axis"),
    ],
    ids=str,
)
def test_bad_worlds(state, worlds, error, message):
    snapshot = state.snapshot()
    before = contents(filled(state, seed=2))
    with pytest.raises(error, match=message):
        state.upload(q=np.ones(4), worlds=worlds)
    with pytest.raises(error, match=message):
        state.download(worlds=worlds)
    with pytest.raises(error, match=message):
        state.restore(snapshot, worlds)
    assert_holds(state, before)


def test_worlds_must_be_on_the_host(dev, state):
    with pytest.raises(TypeError, match=r"worlds .* host"):
        state.download(worlds=dev.tensor([5, 0]))


def test_bad_downloads(state):
    q = np.zeros((7, 4), np.float32)
    with pytest.raises(ValueError, match=r"'q', 'v', 'ctrl', 'qdd'.* got 'qpos'"):
        state.download(("q", "qpos"))
    with pytest.raises(ValueError, match=r"one array for each .* got 1"):
        state.download(out=[q])
    with pytest.raises(ValueError, match=r"\(7, 3\), got \(7, 4\)"):
        state.download(out=[q, q])
    with pytest.raises(TypeError, match="float64"):
        state.download(out=[q, np.zeros((7, 3))])
    assert not q.any()


def test_bad_snapshots(dev, state):
    with pytest.raises(TypeError, match="got tuple"):
        state.restore(state.download())
    with pytest.raises(ValueError, match=r"'worlds': 7.* got .*'worlds': 8"):
        state.restore(WorldState(8, 4, 3, 2, device=dev).snapshot())
    with pytest.raises(ValueError, match=r"'q': 4, 'v': 3.* got .*'q': 3, 'v': 4"):
        state.restore(WorldState(7, 3, 4, 2, device=dev).snapshot())
    with pytest.raises(DeviceMismatchError, match="snapshot"):
        state.restore(WorldState(7, 4, 3, 2).snapshot())


def test_use_after_the_device_closed(dev, state):
    snapshot = state.snapshot()
    dev.close()
    for call in (state.upload, state.download, state.snapshot, lambda: state.restore(snapshot)):
        with pytest.raises(ReleasedError, match="close"):
            call()
