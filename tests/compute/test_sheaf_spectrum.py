"""A sheaf's spectrum against numpy.linalg.eigvalsh and against the formula for a ring."""

import numpy as np
import pytest
from compute.sheaf_oracle import Oracle, mixed_sheaf, ring, star

from phyz_env.compute import Sheaf, Spectrum

both_ends = pytest.mark.parametrize("which", ["largest", "smallest"])


def check(oracle, k, which, tol=1e-5):
    laplacian = oracle.laplacian()
    exact = np.linalg.eigvalsh(laplacian)
    got = oracle.sheaf.spectrum(k, which, tol=tol)
    assert isinstance(got, Spectrum)
    assert got.converged
    assert got.vectors.shape == (k, oracle.nodes, oracle.dim)
    expected = exact[-k:] if which == "largest" else exact[:k]
    np.testing.assert_allclose(got.values, expected, rtol=0, atol=1e-4 * exact[-1])
    assert (np.diff(got.values) >= 0).all()
    vectors = got.vectors.reshape(k, -1).astype(np.float64)
    np.testing.assert_allclose(vectors @ vectors.T, np.eye(k), atol=1e-5)
    residuals = np.linalg.norm(vectors @ laplacian - got.values[:, None] * vectors, axis=1)
    np.testing.assert_allclose(got.residuals, residuals, rtol=0, atol=1e-6 * exact[-1])
    assert got.residuals.max() <= tol * exact[-1] * (1 + 1e-6)
    return got


@both_ends
@pytest.mark.parametrize("nodes", [16, 64])
def test_rings(nodes, which):
    got = check(Oracle(nodes, 1, ring(nodes)), 3, which)
    exact = np.sort(2 - 2 * np.cos(2 * np.pi * np.arange(nodes) / nodes))
    np.testing.assert_allclose(got.values, exact[-3:] if which == "largest" else exact[:3], atol=4e-4)


@pytest.mark.slow
def test_a_ring_of_256_converges_within_the_default_iterations():
    got = Sheaf(256, 1, ring(256)).spectrum(2, "smallest")
    assert got.converged
    np.testing.assert_allclose(got.values, [0, 2 - 2 * np.cos(2 * np.pi / 256)], atol=4e-4)


@both_ends
@pytest.mark.parametrize("k", [1, 6, 23, 27])
def test_mixed_maps(k, which):
    check(mixed_sheaf(np.random.default_rng(k), dim=3), k, which)


@both_ends
def test_a_block_as_large_as_the_space(which):
    check(Oracle(40, 4, ring(40)), 160, which)


@pytest.mark.parametrize("dim", [1, 3, 4])
def test_each_component_has_dim_zeros(dim):
    """Two triangles and an isolated node."""
    got = check(Oracle(7, dim, np.concatenate([ring(3), ring(3) + 3])), 3 * dim + 1, "smallest")
    np.testing.assert_allclose(got.values, [0] * 3 * dim + [3], atol=3e-4)


def test_algebraic_connectivity_is_at_index_dim():
    got = check(Oracle(10, 2, ring(10)[:-1]), 3, "smallest")
    assert got.values[2] == pytest.approx(2 - 2 * np.cos(np.pi / 10), abs=4e-4)


@both_ends
@pytest.mark.parametrize("k", [1, 4])
def test_a_laplacian_of_lower_rank_than_the_block(k, which):
    check(Oracle(300, 1, [(0, 1), (1, 2)]), k, which)


@both_ends
@pytest.mark.parametrize("weight", [1e-30, 1e30])
def test_extreme_weights(weight, which):
    check(Oracle(12, 1, ring(12), weight), 2, which)


@both_ends
def test_weights_of_very_different_sizes(which):
    check(Oracle(12, 1, ring(12), np.r_[1e6, np.ones(11)]), 3, which)


@pytest.mark.loop_cap
def test_a_hub_of_degree_100000():
    got = Sheaf(100_001, 1, star(100_000)).spectrum(2)
    assert got.converged
    np.testing.assert_allclose(got.values, [1, 100_001], rtol=0, atol=1e-4 * 100_001)


@both_ends
@pytest.mark.parametrize(
    "options",
    [{"edges": []}, {"edges": ring(5), "weights": 0}, {"edges": [(1, 1)]}],
    ids=["no edges", "zero weights", "a self-loop"],
)
def test_a_zero_laplacian(options, which):
    got = Sheaf(5, 2, **options).spectrum(3, which)
    assert got.converged
    assert got.values.tolist() == got.residuals.tolist() == [0, 0, 0]
    vectors = got.vectors.reshape(3, 10)
    np.testing.assert_allclose(vectors @ vectors.T, np.eye(3), atol=1e-5)


@both_ends
def test_running_out_of_iterations_warns(which):
    with pytest.warns(RuntimeWarning, match="max_iter=3") as caught:
        values, vectors, residuals, iterations, converged = Sheaf(64, 1, ring(64)).spectrum(2, which, max_iter=3)
    assert caught[-1].filename == __file__
    assert (iterations, converged) == (3, False)
    rows = vectors[..., 0]
    image = 2 * rows - np.roll(rows, 1, 1) - np.roll(rows, -1, 1)
    np.testing.assert_allclose(residuals, np.linalg.norm(image - values[:, None] * rows, axis=1), rtol=1e-4)


def test_a_looser_tolerance_stops_sooner():
    oracle = Oracle(32, 1, ring(32))
    assert check(oracle, 1, "largest", 1e-3).iterations < check(oracle, 1, "largest").iterations


def test_the_seed_decides_the_bits():
    g = Sheaf(16, 1, ring(16))
    first = g.spectrum(3, rng=7).vectors
    np.testing.assert_array_equal(g.spectrum(3, rng=np.random.default_rng(7)).vectors, first)
    assert not np.array_equal(g.spectrum(3, rng=8).vectors, first)


def test_the_block_stays_on_the_device():
    g = Sheaf(20_001, 1, star(20_000))
    with g.device.track() as receipt:
        got = g.spectrum()
    assert got.vectors.nbytes < receipt.downloaded < 1.1 * got.vectors.nbytes
