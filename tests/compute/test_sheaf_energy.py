"""A sheaf's residuals, energies, gradient and Laplacian against its coboundary as a scipy.sparse matrix."""

import numpy as np
import pytest
from compute.sheaf_oracle import KINDS, Map, Oracle, mixed_sheaf, random_map, ring, star
from scipy import sparse
from scipy.sparse import csgraph

from phyz_env.compute import Restriction, Sheaf

FOLDED = 65_535 * 256 + 1


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def test_the_worked_example():
    g, x = Sheaf(4, 1, [(0, 1), (0, 2)], weights=[1, 0.5]), [[0], [1], [2], [7]]
    assert g.residuals(x).tolist() == [[-1], [-2]]
    assert g.edge_energy(x).tolist() == [1, 2]
    assert g.node_energy(x).tolist() == [3, 1, 2, 0]
    assert g.energy(x).tolist() == 3
    assert g.gradient(x).tolist() == [[-4], [2], [2], [0]]
    np.testing.assert_allclose(g.attention(x), [0.7311, 0.2689], atol=5e-5)
    assert g.route(x).lane.tolist() == [3, 3, 3, 0]
    np.testing.assert_allclose(g.spectrum(4).values, [0, 0, 0.6340, 2.3660], atol=5e-5)


@pytest.mark.parametrize("dim", [1, 3, 4, 20, 511, 512])
@pytest.mark.parametrize("offsets", [None, "shared", "each"])
def test_identity_maps(rng, dim, offsets):
    shapes = {"shared": dim, "each": (50, dim)}
    table = offsets and rng.normal(size=shapes[offsets])
    oracle = Oracle(13, dim, rng.integers(12, size=(50, 2)), rng.random(50), offsets=table)
    oracle.check(rng.normal(size=(13, dim)))
    oracle.check(rng.normal(size=(3, 13, dim)))


@pytest.mark.parametrize("dim", [1, 3, 512])
@pytest.mark.parametrize("kind", KINDS)
def test_one_map_for_all_edges(rng, kind, dim):
    rows = dim if kind in ("identity", "diagonal") else dim // 2 + 3
    source, target = (random_map(rng, kind, dim, rows) for _ in range(2))
    Oracle(7, dim, rng.integers(7, size=(10, 2)), 0.7, source, target).check(rng.normal(size=(2, 7, dim)))


@pytest.mark.parametrize("dim", [1, 3, 8, 70])
def test_mixed_maps_and_lengths(rng, dim):
    oracle = mixed_sheaf(rng, dim=dim)
    oracle.check(rng.normal(size=(9, dim)))
    oracle.check(rng.normal(size=(4, 9, dim)))


@pytest.mark.parametrize("listed", ["source", "target"])
def test_a_list_of_maps_at_one_end_only(rng, listed):
    pair = [random_map(rng, kind, 4, 4) for kind in ("dense", "diagonal")]
    Oracle(6, 4, ring(6), **{listed: pair * 3}).check(rng.normal(size=(6, 4)))


def test_short_residuals_are_padded_to_the_longest():
    maps = [
        Restriction.select([2]),
        Restriction.identity(),
        Restriction.select([]),
        Restriction.select([1, 0]),
    ]
    g = Sheaf(2, 3, [(0, 1)] * 4, source_maps=maps, target_maps=maps)
    assert g.residuals([[1, 2, 3], [0, 0, 0]]).tolist() == [[3, 0, 0], [1, 2, 3], [0, 0, 0], [2, 1, 0]]


def test_biases_reach_the_gradient_but_not_the_laplacian():
    g = Sheaf(2, 1, [(0, 1)], source_maps=Restriction.identity([5]), target_maps=Restriction.diagonal([2], [1]))
    x = [[1], [1]]
    assert g.residuals(x).tolist() == [[3]]
    assert g.gradient(x).tolist() == [[6], [-12]]
    assert g.laplacian_matvec(x).tolist() == [[-1], [2]]


@pytest.mark.parametrize("form", ["csr", "csc", "coo", "lil", "dok", "bsr", "dia"])
def test_sparse_formats(rng, form):
    matrix = np.array([[0, 0, 2, 0], [0, 0, 0, 0], [3, 0, 0, -1]])
    rho = Map(Restriction.sparse(sparse.coo_matrix(matrix).asformat(form)), matrix)
    Oracle(3, 4, ring(3), 1.0, rho, rho).check(rng.normal(size=(3, 4)))


def test_repeated_sparse_entries_add_and_the_callers_matrix_is_left_alone(rng):
    matrix = sparse.coo_array(([1.0, 2.0, 4.0], ([0, 0, 0], [1, 0, 1])), (1, 2))
    rho = Map(Restriction.sparse(matrix), [[2, 5]])
    assert matrix.nnz == 3
    matrix.data[:] = 0
    Oracle(3, 2, ring(3), 1.0, rho, rho).check(rng.normal(size=(3, 2)))


def test_a_restriction_copies_its_data():
    d, bias = np.array([2], np.float32), np.array([1], np.float32)
    rho = Restriction.diagonal(d, bias)
    d[:] = bias[:] = 0
    assert Sheaf(2, 1, [(0, 1)], source_maps=rho).residuals([[1], [0]]).tolist() == [[3]]


def test_residuals_serve_as_offsets(rng):
    maps = [Restriction.select([2]), Restriction.identity(), Restriction.select([1, 0])]
    x = rng.normal(size=(3, 3))
    offsets = Sheaf(3, 3, ring(3), source_maps=maps, target_maps=maps).residuals(x)
    assert Sheaf(3, 3, ring(3), source_maps=maps, target_maps=maps, offsets=offsets).energy(x) == 0


def test_scalar_residuals_take_a_flat_list_of_offsets():
    assert Sheaf(3, 1, ring(3), offsets=[1, 2, 3]).residuals(np.zeros((3, 1))).tolist() == [[-1], [-2], [-3]]


def test_identity_maps_give_the_graph_laplacian_on_each_component(rng):
    edges, weights = rng.integers(6, size=(20, 2)), rng.integers(4, size=20)
    adjacency = sparse.coo_array((weights, edges.T), (6, 6)).toarray()
    expected = np.kron(csgraph.laplacian(adjacency + adjacency.T), np.eye(2))
    g = Sheaf(6, 2, edges, weights=weights)
    np.testing.assert_array_equal(g.laplacian_matvec(np.eye(12).reshape(12, 6, 2)).reshape(12, 12), expected)
    x = rng.integers(-4, 5, size=12)
    assert g.energy(x.reshape(6, 2)) == x @ expected @ x


def test_self_loops_count_once_and_parallel_edges_add():
    g = Sheaf(3, 1, [(0, 0), (0, 1), (0, 1)], source_maps=Restriction.diagonal([3]))
    x = [[1], [2], [9]]
    assert g.edge_energy(x).tolist() == [4, 1, 1]
    assert g.node_energy(x).tolist() == [6, 2, 0]
    assert g.gradient(x).tolist() == [[20], [-4], [0]]


def test_descending_the_gradient_reaches_a_formation(rng):
    shape, edges = rng.normal(size=(6, 2)), ring(6)
    g = Sheaf(6, 2, edges, offsets=shape[edges[:, 0]] - shape[edges[:, 1]])
    x, step = rng.normal(size=(5, 6, 2)), 0.9 / g.spectrum().values[0]
    np.testing.assert_allclose(g.energy(x + 3), g.energy(x), rtol=1e-4)
    for _ in range(80):
        x -= step * g.gradient(x)
    assert np.ptp(x - shape, axis=1).max() < 1e-4


@pytest.mark.parametrize("count", [1, 255, 256, 257, 4096, 4097, 65_537])
def test_edge_counts(rng, count):
    nodes = count // 3 + 2
    Oracle(nodes, 1, rng.integers(nodes, size=(count, 2)), rng.random(count)).check(rng.normal(size=(2, nodes, 1)))


@pytest.mark.parametrize("worlds", [1, 255, 256, 257, 65_537])
def test_world_counts(rng, worlds):
    Oracle(3, 2, ring(3), offsets=rng.normal(size=(3, 2))).check(rng.normal(size=(worlds, 3, 2)))


@pytest.mark.parametrize("degree", [63, 64, 65, 128, 4096, 4097])
def test_degrees_around_the_length_of_a_segment(rng, degree):
    edges = np.concatenate([star(degree) + 1, star(70)[:, ::-1] + 3])
    Oracle(degree + 80, 4, edges).check(rng.normal(size=(2, degree + 80, 4)))


def test_grids_of_more_than_65535_workgroups():
    g = Sheaf(1, 1, [(0, 0)], source_maps=Restriction.diagonal([3]))
    values = (np.arange(FOLDED, dtype=np.int32) % 1021).astype(np.float32)
    x = g.device.tensor(values.reshape(-1, 1, 1))
    assert np.array_equal(g.gradient(x).numpy().ravel(), 8 * values)
    assert np.array_equal(g.attention(x, max_energy=4 * 500**2).numpy().ravel(), values <= 500)
    assert np.array_equal(g.hotspots(x, 1)[0].numpy().ravel(), 4 * values**2)


@pytest.mark.loop_cap
@pytest.mark.parametrize("kind", [None, "dense"])
def test_a_hub_of_degree_100000(rng, kind):
    rho = kind and random_map(rng, kind, 3, 2)
    oracle = Oracle(100_001, 3, star(100_000), 1.0, rho, rho)
    oracle.check(rng.normal(size=(100_001, 3)))
    # Equal terms, whose rounding errors in one accumulator would not cancel.
    oracle.check(np.concatenate([np.zeros((1, 3)), np.full((100_000, 3), 0.1)]))


@pytest.mark.loop_cap
def test_a_total_that_needs_three_levels():
    count = 4096**2 // 511 + 1
    g = Sheaf(2, 511, [(0, 1)] * count, weights=0.1)
    np.testing.assert_allclose(g.energy([[1] * 511, [0] * 511]), count * 511 * 0.1, rtol=1e-5)


@pytest.mark.loop_cap
@pytest.mark.parametrize(("dim", "rows", "count"), [(512, 512, 66), (2, 4096, 70), (512, 4096, 2)])
def test_the_largest_maps_on_self_loops(dim, rows, count):
    """Both ends of an edge, and both kinds of matrix, draw on the loop passes of one invocation."""
    matrix = np.full((rows, dim), 0.1)
    dense = Restriction.dense(matrix)
    stored = Restriction.sparse(sparse.csr_array(-matrix))
    maps = [dense, stored] * (count // 2)
    g = Sheaf(1, dim, [(0, 0)] * count, source_maps=maps, target_maps=maps[::-1])
    x, r = np.ones((2, 1, dim)), 0.2 * dim
    np.testing.assert_allclose(abs(g.residuals(x)), r, rtol=1e-5)
    np.testing.assert_allclose(g.energy(x), count * rows * r**2, rtol=1e-4)
    np.testing.assert_allclose(g.gradient(x), 2 * count * rows * 0.2 * r, rtol=1e-5)


def test_a_world_has_the_same_bits_alone_and_in_a_batch(rng):
    g = Sheaf(50, 8, rng.integers(50, size=(5000, 2)), weights=rng.random(5000))
    x = rng.normal(size=(3, 50, 8))
    for method in g.energy, g.edge_energy, g.node_energy, g.gradient, g.attention:
        np.testing.assert_array_equal(method(x)[2], method(x[2]))


@pytest.mark.parametrize("bad", [np.nan, np.inf])
@pytest.mark.parametrize("maps", [None, Restriction.dense(np.eye(4))], ids=["identity", "dense"])
def test_nan_and_infinity_reach_only_what_depends_on_them(bad, maps):
    g = Sheaf(5, 4, [(0, 1), (1, 2), (0, 3)], weights=[1, 1, 0], source_maps=maps)
    clean = np.arange(40.0).reshape(2, 5, 4)
    x = clean.copy()
    x[1, 0, 2] = x[0, 4] = bad
    spoiled = {
        "residuals": [(1, 0, 2), (1, 2, 2)],
        "edge_energy": [(1, 0)],
        "node_energy": [(1, 0), (1, 1)],
        "energy": [(1,)],
        "gradient": [(1, 0, 2), (1, 1, 2)],
        "laplacian_matvec": [(1, 0, 2), (1, 1, 2)],
    }
    for name, places in spoiled.items():
        expected = abs(getattr(g, name)(clean))
        for place in places:
            expected[place] = bad
        np.testing.assert_array_equal(abs(getattr(g, name)(x)), expected, name)


@pytest.mark.parametrize(
    "rho",
    [Restriction.select([0, 0]), Restriction.diagonal([1, 0]), Restriction.sparse(sparse.eye_array(2, k=-1))],
    ids=repr,
)
def test_a_component_that_a_map_ignores_may_be_nan(rho):
    g = Sheaf(2, 2, [(0, 1)], source_maps=rho, target_maps=rho)
    np.testing.assert_array_equal(g.gradient([[3, np.nan], [1, np.inf]]), g.gradient([[3, 0], [1, 0]]))
