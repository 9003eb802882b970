"""What every method of a sheaf shares: arrays and Tensors, `out`, `batch`, empty inputs and errors."""

import subprocess
import sys

import numpy as np
import pytest
from compute.sheaf_oracle import mixed_sheaf, ring
from scipy import sparse

from phyz_env.compute import (
    Device,
    DeviceMismatchError,
    LimitError,
    NotExecutedError,
    ReleasedError,
    Restriction,
    Sheaf,
    Tensor,
    default_device,
)

METHODS = [
    "residuals",
    "edge_energy",
    "node_energy",
    "energy",
    "gradient",
    "laplacian_matvec",
    "attention",
    "hotspots",
    "route",
]
every_method = pytest.mark.parametrize("name", METHODS)
NAN, INF = np.nan, np.inf


@pytest.fixture
def device():
    return default_device()


@pytest.fixture
def other():
    device = Device()
    yield device
    device.close()


@pytest.fixture(scope="module")
def g():
    return mixed_sheaf(np.random.default_rng(0)).sheaf


@pytest.fixture
def x():
    return np.random.default_rng(1).normal(size=(3, 9, 5)).astype(np.float32)


def results(g, name, x, out=None, **options):
    """A method's results as a tuple, which is also how `out` is given."""
    if name in ("hotspots", "route"):
        arguments = [min(2, g.num_edges)] if name == "hotspots" else []
        return tuple(getattr(g, name)(x, *arguments, out=out, **options))
    return (getattr(g, name)(x, out=out and out[0], **options),)


def assert_same(got, expected):
    for a, b in zip(got, expected, strict=True):
        np.testing.assert_array_equal(a.numpy() if isinstance(a, Tensor) else a, b, strict=True)


def dirty(device, arrays):
    return tuple(device.tensor(np.full_like(array, 77)) for array in arrays)


@every_method
def test_a_tensor_gives_tensors_in_one_submit_and_moves_no_data(g, x, name, device):
    tensor = device.tensor(x)
    with device.track() as receipt:
        got = results(g, name, tensor)
    receipt.assert_resident()
    assert receipt.submits == 1
    assert all(isinstance(result, Tensor) for result in got)
    assert_same(got, results(g, name, x))


@every_method
def test_an_array_gives_arrays_in_one_submit(g, x, name, device):
    with device.track() as receipt:
        got = results(g, name, x)
    assert all(type(result) is np.ndarray for result in got)
    assert (receipt.submits, receipt.uploaded) == (1, x.nbytes)
    assert receipt.downloaded == sum(result.nbytes for result in got)


@every_method
def test_out_is_filled_and_returned(g, x, name, device):
    expected = results(g, name, x)
    for source in x, device.tensor(x):
        for out in dirty(device, expected), tuple(np.full_like(array, 77) for array in expected):
            assert all(a is b for a, b in zip(results(g, name, source, out), out, strict=True))
            assert_same(out, expected)


@every_method
def test_a_batch_records_and_sees_new_contents(g, x, name, device):
    tensor = device.tensor(x)
    with device.batch() as batch:
        with device.track() as receipt:
            got = results(g, name, batch.scale(tensor, 2), batch=batch)
        assert (receipt.submits, batch.num_operations) == (0, 2)
        with pytest.raises(NotExecutedError, match=name):
            got[-1].numpy()
        for values in x, x + x[::-1]:
            expected = results(g, name, 2 * values)
            tensor.write(values)
            batch.execute()
            assert_same(got, expected)
    with pytest.raises(ReleasedError):
        got[-1].numpy()


def test_calls_in_one_batch_keep_their_own_parameters(g, x, device):
    """There are more of them than a sheaf keeps parameter blocks for."""
    betas = np.linspace(0, 2, 150)
    with device.batch() as batch:
        got = [g.attention(x, beta, batch=batch) for beta in betas]
        batch.execute()
        assert_same(got[::50], [g.attention(x, beta) for beta in betas[::50]])


@every_method
def test_repeated_calls_allocate_compile_and_upload_nothing(g, x, name, device):
    tensor = device.tensor(x)
    results(g, name, tensor)
    before = device.pool.stats().misses, device.pipelines.stats().misses
    with device.track() as receipt:
        for _ in range(3):
            results(g, name, tensor)
    assert (device.pool.stats().misses, device.pipelines.stats().misses) == before
    assert receipt.uniforms == 0


def test_a_sheaf_outlives_the_arena_that_it_was_made_in(device):
    with device.arena():
        g = Sheaf(2, 1, [(0, 1)])
        inside = g.node_energy(device.tensor([[0.0], [3.0]]))
    with pytest.raises(ReleasedError):
        inside.numpy()
    assert g.node_energy([[0], [2]]).tolist() == [4, 4]


def test_a_dropped_sheaf_frees_its_memory(other):
    g = Sheaf(8, 2, ring(8), device=other)
    g.route(np.ones((8, 2)))
    g.spectrum()
    assert other.memory.live
    del g
    assert not other.memory.live


def test_strided_read_only_and_wide_arrays(g, x):
    strided = np.asfortranarray(x[::-1].astype(np.float64))[::-1]
    strided.flags.writeable = False
    np.testing.assert_array_equal(g.gradient(strided), g.gradient(x))


def test_the_graph_may_be_given_as_tensors(device):
    g = Sheaf(
        3,
        1,
        device.tensor([[0, 1], [2, 1]]),
        weights=device.tensor([1.0, 2.0]),
        source_maps=Restriction.dense(device.tensor([[2.0]]), device.tensor([1.0])),
        offsets=device.tensor([[0.0], [4.0]]),
    )
    assert g.edge_energy([[1], [0], [3]]).tolist() == [9, 18]


def test_edges_of_any_integer_type_and_order():
    edges = np.array([[0, 200], [200, 100]], np.uint8).T
    assert Sheaf(300, 1, edges).residuals(np.arange(300)[:, None]).tolist() == [[-200], [100]]


def test_importing_does_not_import_scipy():
    code = "import sys, phyz_env.compute; sys.exit('scipy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@every_method
def test_no_worlds(g, x, name, device):
    with device.track() as receipt:
        got = results(g, name, x[:0])
    assert (receipt.dispatches, receipt.submits) == (0, 0)
    assert_same(got, [array[:0] for array in results(g, name, x)])


@pytest.mark.parametrize("edges", [[], np.zeros((0, 2), int)], ids=["list", "array"])
@pytest.mark.parametrize("lead", [(), (2,)])
def test_no_edges(device, edges, lead):
    g = Sheaf(4, 3, edges, weights=[], source_maps=[], offsets=[])
    x = np.full((*lead, 4, 3), NAN)
    shapes = [(0, 3), (0,), (4,), (), (4, 3), (4, 3), (0,)]
    for name, shape in zip(METHODS, shapes, strict=False):
        expected = [np.zeros(lead + shape, np.float32)]
        with device.track() as receipt:
            assert_same(results(g, name, x, dirty(device, expected)), expected)
        assert receipt.dispatches == 0
    assert [array.shape for array in g.hotspots(x, 0)] == [(*lead, 0)] * 2
    routing = g.route(x)
    assert not routing.lane.any()
    assert (routing.lane_counts == [4, 0, 0, 0]).all()
    np.testing.assert_allclose(routing.confidence, 0.1, rtol=1e-6)


def test_maps_with_no_rows():
    nothing = Restriction.select([])
    g, x = Sheaf(3, 2, [(0, 1), (0, 2)], source_maps=nothing, target_maps=nothing), np.ones((3, 2))
    assert g.residuals(x).shape == (2, 0)
    assert g.energy(x) == 0
    assert g.attention(x).tolist() == [0.5, 0.5]


def test_routing_no_nodes(g, x, device):
    expected = g.route(x, [])
    assert expected.lane.shape == (3, 0)
    with device.track() as receipt:
        got = g.route(x, [], out=dirty(device, expected))
    assert receipt.dispatches == 0
    assert_same(got[-2:], [np.zeros((3, 4), np.int32), np.zeros((3, 4), np.float32)])


def each(*maps):
    return [Restriction.identity()] * (3 - len(maps)) + list(maps)


BAD_SHEAVES = [
    ({"num_nodes": 0}, ValueError, "num_nodes must be at least 1, got 0"),
    ({"num_nodes": 3.0}, TypeError, "num_nodes must be an integer, got 3.0"),
    ({"dim": 0}, ValueError, "dim must be from 1 to 512, got 0"),
    ({"dim": 513}, ValueError, "dim must be from 1 to 512, got 513"),
    ({"edges": [(0.0, 1.0)]}, TypeError, "edges must hold integers, got float64"),
    ({"edges": [0, 1]}, ValueError, r"edges must have shape \(E, 2\), got \(2,\)"),
    ({"edges": [(0, 1, 2)]}, ValueError, r"edges must have shape \(E, 2\), got \(1, 3\)"),
    ({"edges": [(0, 1), (2,)]}, ValueError, "edges must be a rectangular array"),
    ({"edges": [(0, 1), (2, 3)]}, IndexError, r"edges\[1, 1\].*num_nodes is 3.*got 3"),
    ({"edges": [(-1, 1)]}, IndexError, r"edges\[0, 0\].*got -1"),
    ({"edges": [(2**32, 1)]}, IndexError, "got 4294967296"),
    ({"weights": [1, -2, 1]}, ValueError, "edge 1.*got -2"),
    ({"weights": [1, 1, NAN]}, ValueError, "edge 2.*got nan"),
    ({"weights": 1e39}, ValueError, r"every edge.*got 1e\+39"),
    ({"weights": [1]}, ValueError, "weights.*3 edges, got 1"),
    ({"weights": "1"}, TypeError, "weights must hold real numbers"),
    ({"source_maps": each()[:2]}, ValueError, "source_maps.*3 edges, got 2"),
    ({"target_maps": np.eye(2)}, TypeError, "target_maps must be a Restriction.*ndarray"),
    ({"target_maps": each(None)}, TypeError, r"target_maps\[2\] must be a Restriction"),
    (
        {"source_maps": each(Restriction.dense(np.eye(3)))},
        ValueError,
        "source map of edge 2.*length 2.*takes 3",
    ),
    ({"target_maps": Restriction.diagonal([1])}, ValueError, "target map of every edge.*length 2.*takes 1"),
    ({"source_maps": Restriction.sparse(sparse.eye_array(2, 5))}, ValueError, "length 2.*takes 5"),
    ({"target_maps": each(Restriction.select([0, 2]))}, IndexError, "target map of edge 2.*dim is 2.*got 2"),
    ({"source_maps": Restriction.select([-1, 0])}, IndexError, "got -1"),
    (
        {"source_maps": each(Restriction.select([0]))},
        ValueError,
        "edge 2.*1 from the source.*2 from the target",
    ),
    ({"source_maps": each(Restriction.diagonal([1, INF]))}, ValueError, "source map of edge 2.*got inf"),
    ({"source_maps": Restriction.dense([[1, 0], [0, 1e39]])}, ValueError, r"finite.*got 1e\+39"),
    ({"source_maps": Restriction.sparse(NAN * sparse.eye_array(2))}, ValueError, "finite.*got nan"),
    ({"source_maps": Restriction.dense(np.ones((4097, 2)))}, ValueError, "at most 4096 rows, got 4097"),
    (
        {"target_maps": each(Restriction.identity([1]))},
        ValueError,
        "bias of the target map of edge 2.*2, got 1",
    ),
    ({"target_maps": Restriction.identity([1, NAN])}, ValueError, "bias.*finite.*got nan"),
    ({"offsets": np.zeros((2, 2))}, ValueError, "offsets.*3 edges, got 2"),
    ({"offsets": [[0, 0]]}, ValueError, "offsets.*3 edges, got 1"),
    ({"offsets": np.zeros((3, 3))}, ValueError, "offset of edge 0.*length 2.*got 3"),
    ({"offsets": [[0, 0], [0], [0, 0]]}, ValueError, "offset of edge 1.*length 2.*got 1"),
    ({"offsets": [0, 0, 0]}, ValueError, "length 2.*got 3"),
    ({"offsets": 1.0}, ValueError, r"offsets must have shape \(3, 2\) or \(2,\), got \(\)"),
    ({"offsets": [[0, 0], [0, INF], [0, 0]]}, ValueError, "offset of edge 1.*got inf"),
    (
        dict.fromkeys(["source_maps", "target_maps"], each(Restriction.select([0]))) | {"offsets": np.ones((3, 2))},
        ValueError,
        "offset of edge 2.*length 1.*got 2",
    ),
    ({"num_nodes": 2**40}, LimitError, "max-storage-buffer-binding-size"),
]


@pytest.mark.parametrize(("changes", "error", "message"), BAD_SHEAVES)
def test_a_bad_sheaf_is_refused_before_any_upload(device, changes, error, message):
    with device.track() as receipt, pytest.raises(error, match=message):
        Sheaf(**{"num_nodes": 3, "dim": 2, "edges": ring(3), **changes})
    receipt.assert_resident()


@pytest.mark.parametrize(
    ("make", "error", "message"),
    [
        (lambda: Restriction.diagonal(np.eye(2)), ValueError, r"d must have 1 axis, got shape \(2, 2\)"),
        (lambda: Restriction.dense([1, 2]), ValueError, r"A must have 2 axes, got shape \(2,\)"),
        (lambda: Restriction.dense([[1j]]), TypeError, "A must hold real numbers, got complex128"),
        (lambda: Restriction.select([0.5]), TypeError, "indices must hold integers"),
        (lambda: Restriction.select([True]), TypeError, "indices must hold integers"),
        (lambda: Restriction.sparse(np.eye(2)), TypeError, "scipy.sparse matrix, got ndarray"),
        (lambda: Restriction.sparse(sparse.coo_array(np.ones(2))), ValueError, "must have 2 axes"),
        (lambda: Restriction.identity(bias=1.0), ValueError, "bias must have 1 axis"),
    ],
)
def test_bad_restrictions(make, error, message):
    with pytest.raises(error, match=message):
        make()


BAD_THRESHOLDS = [(1, 2), (1, 2, 2), (3, 2, 1), (0, 1, 2), (1, 2, INF), (1, NAN, 2), (1, 1 + 1e-9, 2)]
BAD_CALLS = [
    (lambda g, x: g.energy(x[..., :4]), ValueError, r"\(9, 5\) or \(B, 9, 5\), got \(3, 9, 4\)"),
    (lambda g, x: g.energy(x[None]), ValueError, r"got \(1, 3, 9, 5\)"),
    (lambda g, x: g.energy(x[0].ravel()), ValueError, r"got \(45,\)"),
    (lambda g, x: g.energy(x * 1j), TypeError, "x must hold real numbers, got complex64"),
    (lambda g, x: g.energy(g.device.empty((9, 5), "int32")), TypeError, "x must be float32, got int32"),
    (lambda g, x: g.energy(np.broadcast_to(x[0], (2**40, 9, 5))), LimitError, "x exceeds max-storage"),
    (lambda g, x: g.attention(x, -1), ValueError, "beta must not be negative, got -1"),
    (lambda g, x: g.attention(x, NAN), ValueError, "beta must be finite"),
    (lambda g, x: g.attention(x, max_energy=1e39), ValueError, "max_energy must be finite"),
    (lambda g, x: g.hotspots(x, 0), ValueError, "k must be from 1 to 40, got 0"),
    (lambda g, x: g.hotspots(x, 41), ValueError, "k must be from 1 to 40, got 41"),
    (lambda g, x: g.hotspots(x, 1.0), TypeError, "k must be an integer"),
    (lambda g, x: g.route(x, [0, 9]), IndexError, r"nodes\[1\].*num_nodes is 9.*got 9"),
    (lambda g, x: g.route(x, [-1]), IndexError, "got -1"),
    (lambda g, x: g.route(x, [[0]]), ValueError, "nodes must have 1 axis"),
    (lambda g, x: g.route(x, [0.0]), TypeError, "nodes must hold integers"),
    (lambda g, x: g.route(x, g.device.empty(2)), TypeError, "nodes must be int32 or uint32, got float32"),
    (lambda g, x: g.route(x, high_energy=INF), ValueError, "high_energy must be finite"),
    *[(lambda g, x, t=t: g.route(x, thresholds=t), ValueError, "three increasing") for t in BAD_THRESHOLDS],
    (lambda g, x: g.spectrum(0), ValueError, "k must be from 1 to 45, got 0"),
    (lambda g, x: g.spectrum(46), ValueError, "k must be from 1 to 45, got 46"),
    (lambda g, x: g.spectrum(1, "LA"), ValueError, "largest.*smallest.*got 'LA'"),
    (lambda g, x: g.spectrum(tol=0), ValueError, "tol must be positive.*got 0"),
    (lambda g, x: g.spectrum(tol=NAN), ValueError, "tol must be finite"),
    (lambda g, x: g.spectrum(max_iter=0), ValueError, "max_iter must be at least 1, got 0"),
    (lambda g, x: g.energy(x, out=g.device.empty(4)), ValueError, r"out must have shape \(3,\), got \(4,\)"),
    (lambda g, x: g.energy(x, out=g.device.empty(3, "int32")), TypeError, "out must be float32, got int32"),
    (lambda g, x: g.energy(x, out=np.empty(3)), TypeError, "out must be float32, got float64"),
    (lambda g, x: g.energy(x, out=x[:, 0, 0], batch=g.device.batch()), TypeError, "out must be a Tensor"),
    (lambda g, x: g.energy(x, batch=True), TypeError, "batch must be the result of Device.batch"),
    (lambda g, x: g.gradient(t := g.device.empty((9, 5)), out=t), ValueError, "share memory with x"),
    (lambda g, x: g.hotspots(x, 1, out=g.device.empty((3, 1))), TypeError, "out must be a tuple of 2"),
    (lambda g, x: g.route(x, out=()), ValueError, "out must hold 8.*got 0"),
]


@pytest.mark.parametrize(("make", "error", "message"), BAD_CALLS)
def test_a_bad_call_does_nothing(g, x, make, error, message):
    with g.device.track() as receipt, pytest.raises(error, match=message):
        make(g, x)
    assert (receipt.uploaded, receipt.uniforms, receipt.submits) == (0, 0, 0)


@pytest.mark.parametrize("name", ["residuals", "node_energy"])
def test_a_result_or_an_intermediate_over_the_limit_leaves_nothing_behind(device, name):
    count = 2**16
    worlds = device.limits["max-storage-buffer-binding-size"] // (4 * count) + 1
    g = Sheaf(2, 1, [(0, 1)] * count)
    x = device.zeros((worlds, 2, 1))
    with device.arena(limit=8 * worlds), device.batch() as batch:
        with pytest.raises(LimitError, match="result"):
            getattr(g, name)(x, batch=batch)
        assert (batch.num_operations, batch.num_buffers) == (0, 0)
        device.empty(2 * worlds)


def test_tensors_and_batches_of_another_device(g, x, other):
    with pytest.raises(DeviceMismatchError, match="x must be on"):
        g.energy(other.tensor(x))
    with pytest.raises(DeviceMismatchError, match="out must be on"):
        g.energy(x, out=other.empty(3))
    with pytest.raises(DeviceMismatchError, match="nodes must be on"):
        g.route(x, other.tensor([0]))
    with pytest.raises(DeviceMismatchError, match="batch must be on"):
        g.energy(x, batch=other.batch())


def test_inputs_that_are_released_or_not_yet_computed(g, x, device, other):
    with device.batch() as batch:
        pending = batch.relu(x)
        with pytest.raises(NotExecutedError, match="x is the result of relu"):
            g.energy(pending)
    with pytest.raises(ReleasedError, match="x was used after"):
        g.energy(pending)
    closed = Sheaf(2, 1, [], device=other)
    other.close()
    for use in lambda: closed.energy([[0], [1]]), closed.spectrum:
        with pytest.raises(ReleasedError, match="close"):
            use()
