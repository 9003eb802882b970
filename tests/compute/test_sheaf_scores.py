"""Attention, hotspots and routing against scipy and numpy, from the engine's own energies."""

import numpy as np
import pytest
from compute.sheaf_oracle import mixed_sheaf, star, with_energies
from scipy.special import softmax

from phyz_env.compute import Routing, Sheaf

NAN, INF = np.nan, np.inf


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def random_sheaf(rng, nodes, count, worlds=2):
    edges = rng.integers(nodes, size=(count, 2))
    g = Sheaf(nodes, 2, edges, weights=10 ** rng.uniform(-5, 0, count))
    return g, edges, rng.normal(size=(worlds, nodes, 2))


def leaves_at(*values):
    """A star whose edges have the squares of `values` as energies."""
    return Sheaf(len(values) + 1, 1, star(len(values))), np.array([0, *values])[:, None]


def check_attention(g, edges, x, beta, max_energy=None):
    energies = g.edge_energy(x).astype(np.float64)
    expected = np.zeros_like(energies)
    for world, row in zip(expected, energies, strict=True):
        for source in np.unique(edges[:, 0]):
            group = (edges[:, 0] == source) & (row <= (INF if max_energy is None else max_energy))
            if group.any():
                world[group] = softmax(-beta * row[group])
    got = g.attention(x, beta, max_energy=max_energy)
    np.testing.assert_allclose(got, expected, rtol=0, atol=1e-5)
    return got, expected


@pytest.mark.parametrize("beta", [0.0, 1.0, 30.0])
@pytest.mark.parametrize("max_energy", [None, 2**-8])
@pytest.mark.parametrize("count", [1, 257, 3000])
def test_attention(rng, beta, max_energy, count):
    check_attention(*random_sheaf(rng, 30, count), beta, max_energy)


def test_attention_with_mixed_maps(rng):
    oracle = mixed_sheaf(rng)
    check_attention(oracle.sheaf, oracle.edges, rng.normal(size=(2, 9, 5)), 0.25)


@pytest.mark.loop_cap
def test_attention_at_a_hub_of_degree_100000(rng):
    edges = star(100_000)
    got, expected = check_attention(Sheaf(100_001, 1, edges), edges, rng.normal(size=(1, 100_001, 1)), 0.125)
    np.testing.assert_allclose(got, expected, rtol=1e-5)


def test_attention_shifts_large_energies():
    g, x = with_energies([(0, 1), (0, 2), (1, 0)], [1000, 1001, 0])
    np.testing.assert_allclose(g.attention(x), [0.7310586, 0.2689414, 1], atol=1e-5)


def test_attention_survives_an_exponent_that_overflows():
    g, x = with_energies(star(3), [3e38, 1e30, 1e30])
    assert g.attention(x, 1e30).tolist() == [0, 0.5, 0.5]


def test_masked_edges_get_exactly_zero():
    g, x = with_energies([(0, 1), (0, 2), (0, 3), (1, 2), (1, 3)], [2, 2, 2.5, 3, 4])
    assert g.attention(x, max_energy=2).tolist() == [0.5, 0.5, 0, 0, 0]
    assert g.attention(x, 0, max_energy=3).tolist() == pytest.approx([1 / 3, 1 / 3, 1 / 3, 1, 0])
    assert not g.attention(x, max_energy=-1).any()


def test_a_max_energy_of_either_zero_keeps_edges_that_agree():
    g, x = leaves_at(0, 1)
    assert g.attention(x, max_energy=0.0).tolist() == g.attention(x, max_energy=-0.0).tolist() == [1, 0]


@pytest.mark.parametrize("beta", [0, 1])
def test_infinite_energy_gets_no_attention(beta):
    g, x = leaves_at(INF, 1, 1e30, -1)
    assert g.attention(x, beta).tolist() == [0, 0.5, 0, 0.5]
    g, x = leaves_at(INF, -INF)
    assert g.attention(x, beta).tolist() == [0, 0]


@pytest.mark.parametrize("options", [{}, {"beta": 0}, {"max_energy": 2}], ids=str)
def test_a_nan_spoils_its_own_group_only(options):
    g = Sheaf(5, 1, [(0, 1), (0, 2), (0, 3), (2, 0), (2, 4)])
    got = g.attention([[0], [NAN], [1], [5], [2]], **options)
    np.testing.assert_array_equal(got, [NAN, NAN, NAN, 0.5, 0.5])


def check_hotspots(g, x, k):
    energies = g.edge_energy(x)
    expected = np.argsort(-energies, axis=-1, kind="stable")[..., :k]
    values, indices = g.hotspots(x, k)
    np.testing.assert_array_equal(indices, expected.astype(np.int32), strict=True)
    np.testing.assert_array_equal(values, np.take_along_axis(energies, expected, -1), strict=True)


@pytest.mark.parametrize("count", [1, 31, 32, 33, 255, 256, 257, 1024, 1025])
@pytest.mark.parametrize("ties", [False, True])
def test_hotspots(rng, count, ties):
    x = rng.integers(4, size=(3, 40, 1)) if ties else rng.normal(size=(3, 40, 1))
    g = Sheaf(40, 1, rng.integers(40, size=(count, 2)))
    for k in {min(k, count) for k in (1, 5, 32, 33, 100, count)}:
        check_hotspots(g, x, k)
    check_hotspots(g, x[0], 1)


@pytest.mark.loop_cap
@pytest.mark.parametrize("k", [10, 2000, 65_537])
def test_hotspots_among_many_edges(rng, k):
    check_hotspots(Sheaf(65_538, 1, star(65_537)), rng.integers(3000, size=(65_538, 1)), k)


def test_hotspots_put_nan_first():
    g, x = leaves_at(1, -NAN, INF, 3, NAN)
    values, indices = g.hotspots(x, 4)
    np.testing.assert_array_equal(values, [NAN, NAN, INF, 9])
    assert indices.tolist() == [1, 4, 2, 3]


def check_routing(g, edges, x, nodes=None, **options):
    thresholds = np.array(options.get("thresholds", (0.01, 0.1, 1.0)), np.float32)
    high = np.float32(options.get("high_energy", thresholds[1]))
    chosen = slice(None) if nodes is None else nodes
    edge, energy = g.edge_energy(x).T, g.node_energy(x)[:, chosen]
    largest, many = np.zeros((2, g.num_nodes, len(x)))
    for end, counted in (edges[:, 0], True), (edges[:, 1], edges[:, :1] != edges[:, 1:]):
        np.maximum.at(largest, end, edge)
        np.add.at(many, end, (edge > high) & counted)
    largest, many = largest.T[:, chosen], many.T[:, chosen]
    lane = np.searchsorted(thresholds, energy, side="right")
    members = lane[..., None] == np.arange(4)

    got = g.route(x, nodes, **options)
    assert isinstance(got, Routing)
    np.testing.assert_array_equal(got.energy, energy, strict=True)
    np.testing.assert_array_equal(got.lane, lane.astype(np.int32), strict=True)
    np.testing.assert_array_equal(got.max_edge, largest)
    np.testing.assert_array_equal(got.num_high, many)
    np.testing.assert_array_equal(got.escalation, np.where(many > 2, 1, 2 * (largest > thresholds[2])))
    np.testing.assert_array_equal(got.lane_counts, members.sum(1))
    wide = energy.astype(np.float64)[..., None]
    np.testing.assert_allclose(got.confidence, np.minimum(1, 10 * abs(wide - thresholds).min(-1)), rtol=1e-6)
    np.testing.assert_allclose(got.lane_energy, (members * wide).sum(1), rtol=1e-5)
    return got


@pytest.mark.parametrize("nodes", [1, 255, 256, 257, 65_537])
def test_routing_every_node(rng, nodes):
    got = check_routing(*random_sheaf(rng, nodes, 3 * nodes))
    if nodes > 1:
        assert got.lane_counts.all()
        assert set(got.escalation.ravel()) == {0, 1, 2}


def test_routing_chosen_nodes_with_other_thresholds(rng):
    g, edges, x = random_sheaf(rng, 60, 200)
    check_routing(g, edges, x, rng.integers(60, size=5000), thresholds=(0.002, 0.5, 3))
    check_routing(g, edges, x, [59, 0, 59], high_energy=1e-4)
    check_routing(g, edges, x, high_energy=-1.0)


@pytest.mark.loop_cap
def test_routing_at_a_hub_of_degree_100000(rng):
    edges = star(100_000)
    got = check_routing(Sheaf(100_001, 1, edges), edges, rng.normal(size=(2, 100_001, 1)))
    assert got.num_high[:, 0].min() > 65_535


def test_ties_go_up_a_lane_but_are_not_high():
    thresholds = np.array([0.01, 0.1, 1.0], np.float32)
    energies = np.concatenate([thresholds, np.nextafter(thresholds, 0)])
    g, x = with_energies([(i, i) for i in range(6)], energies, nodes=7)
    got = g.route(x)
    assert got.lane.tolist() == [1, 2, 3, 0, 1, 2, 0]
    assert got.confidence[:3].tolist() == [0, 0, 0]
    assert got.num_high.tolist() == [0, 0, 1, 0, 0, 1, 0]
    assert not got.escalation.any()


def test_many_high_edges_escalate_before_one_large_edge():
    g, x = with_energies(star(3), [5, 0.5, 0.5])
    assert g.route(x).escalation.tolist() == [1, 2, 0, 0]
    assert g.route(x, high_energy=0.5).escalation.tolist() == [2, 2, 0, 0]


def test_routing_nan_and_infinity():
    g, x = leaves_at(NAN, INF, 0.25, 0)
    got = g.route(x)
    assert got.lane.tolist() == [3, 3, 3, 1, 0]
    assert got.confidence[:3].tolist() == [0, 0, 1]
    np.testing.assert_array_equal(got.max_edge, [NAN, NAN, INF, 0.0625, 0])
    assert got.num_high.tolist() == [1, 0, 1, 0, 0]
    assert got.escalation.tolist() == [0, 0, 2, 0, 0]
    assert got.lane_counts.tolist() == [1, 1, 0, 3]
    np.testing.assert_array_equal(got.lane_energy, [0, 0.0625, 0, NAN])


def test_a_tensor_of_nodes_is_not_scanned():
    g, x = leaves_at(0.25)
    got = g.route(np.stack([x, x]), g.device.tensor([1, 2, -1]))
    assert got.lane.tolist() == [[1, 3, 3]] * 2
    np.testing.assert_array_equal(got.energy, [[0.0625, NAN, NAN]] * 2)
