"""A sheaf's coboundary as a float64 scipy.sparse matrix, and random sheaves to compare the engine with it."""

import numpy as np
from scipy import sparse

from phyz_env.compute import Restriction, Sheaf

KINDS = ("identity", "diagonal", "select", "dense", "sparse")


def rounded(values):
    return np.asarray(values, np.float32).astype(np.float64)


def ring(nodes):
    return np.c_[np.arange(nodes), (np.arange(nodes) + 1) % nodes]


def star(leaves):
    return np.c_[np.zeros(leaves, int), np.arange(1, leaves + 1)]


class Map:
    """A Restriction beside the matrix and the bias that it should stand for."""

    def __init__(self, restriction, matrix, bias=None):
        self.restriction = restriction
        self.matrix = sparse.coo_array(rounded(matrix))
        self.bias = np.zeros(len(matrix)) if bias is None else rounded(bias)


def random_map(rng, kind, dim, rows, biased=True):
    """`rows` must equal `dim` for the identity and for a diagonal."""
    bias = rng.normal(size=rows) if biased else None
    if kind == "identity":
        return Map(Restriction.identity(bias), np.eye(dim), bias)
    if kind == "diagonal":
        d = rng.normal(size=dim)
        return Map(Restriction.diagonal(d, bias), np.diag(d), bias)
    if kind == "select":
        indices = rng.integers(dim, size=rows)
        return Map(Restriction.select(indices, bias), np.eye(dim)[indices], bias)
    matrix = rng.normal(size=(rows, dim)) / np.sqrt(dim)
    if kind == "dense":
        return Map(Restriction.dense(matrix, bias), matrix, bias)
    matrix *= rng.random(matrix.shape) < 0.4
    return Map(Restriction.sparse(sparse.csr_array(matrix), bias), matrix, bias)


class Oracle:
    """Builds `sheaf`, and answers the same questions on the host. Maps are one Map, or one for each edge."""

    def __init__(self, nodes, dim, edges, weights=1.0, source=None, target=None, offsets=None, device=None):
        def restrictions(maps):
            return [m.restriction for m in maps] if isinstance(maps, list) else maps and maps.restriction

        self.sheaf = Sheaf(
            nodes,
            dim,
            edges,
            weights=weights,
            source_maps=restrictions(source),
            target_maps=restrictions(target),
            offsets=offsets,
            device=device,
        )
        self.nodes, self.dim, self.edges = nodes, dim, np.asarray(edges)
        count = len(edges)
        self.weights = np.broadcast_to(rounded(weights), count)
        sides = [maps or Map(None, np.eye(dim)) for maps in (source, target)]
        self.rows = max(len(m.bias) for m in (sides[0] if isinstance(sides[0], list) else sides[:1]))
        (left, left_bias), (right, right_bias) = (self._side(maps, i) for i, maps in enumerate(sides))
        offset = np.zeros(count * self.rows) if offsets is None else self._padded(offsets)
        self.delta, self.constant = left - right, left_bias - right_bias - offset
        self._delta_size = abs(left) + abs(right)
        self._constant_size = abs(left_bias) + abs(right_bias) + abs(offset)
        self.W = sparse.diags_array(np.repeat(self.weights, self.rows))

    def _padded(self, vectors):
        if isinstance(vectors, np.ndarray):
            return np.broadcast_to(rounded(vectors), (len(self.edges), self.rows)).ravel()
        return np.concatenate([np.pad(rounded(v), (0, self.rows - len(v))) for v in vectors])

    def _side(self, maps, end):
        count = len(self.edges)
        picks = sparse.coo_array((np.ones(count), (np.arange(count), self.edges[:, end])), (count, self.nodes))
        if isinstance(maps, Map):
            return sparse.kron(picks, maps.matrix, "csr"), self._padded(maps.bias)
        shape = self.rows, self.dim
        blocks = sparse.block_diag([sparse.coo_array((m.matrix.data, m.matrix.coords), shape) for m in maps])
        gather = sparse.kron(picks, sparse.eye_array(self.dim), "csr")
        return sparse.csr_array(blocks @ gather), self._padded([m.bias for m in maps])

    def laplacian(self):
        return (self.delta.T @ self.W @ self.delta).toarray()

    def check(self, x):
        """Compares the residuals, the three energies, the gradient and L x."""
        g, lead = self.sheaf, x.shape[:-2]
        columns = rounded(x).reshape(-1, self.nodes * self.dim).T
        linear, linear_size = self.delta @ columns, self._delta_size @ abs(columns)
        r, size = linear + self.constant[:, None], linear_size + self._constant_size[:, None]
        back, back_size = self.delta.T @ self.W, self._delta_size.T @ self.W
        residual_shape = (*lead, len(self.edges), self.rows)
        within_sum_bound(g.residuals(x), r, size, residual_shape)
        within_sum_bound(g.gradient(x), 2 * back @ r, 2 * back_size @ size, x.shape)
        within_sum_bound(g.laplacian_matvec(x), back @ linear, back_size @ linear_size, x.shape)

        edge = self.weights * (r.T.reshape(residual_shape) ** 2).sum(-1)
        node = np.zeros((self.nodes, *lead))
        source, target = self.edges.T
        np.add.at(node, source, edge.T)
        np.add.at(node, target, (edge * (source != target)).T)
        for got, expected in (
            (g.edge_energy(x), edge),
            (g.node_energy(x), node.T),
            (g.energy(x), edge.sum(-1)),
        ):
            assert (got.shape, got.dtype) == (expected.shape, np.float32)
            np.testing.assert_allclose(got, expected, rtol=1e-4, atol=1e-6)


def within_sum_bound(got, expected, size, shape):
    assert (got.shape, got.dtype) == (shape, np.float32)
    excess = abs(got - expected.T.reshape(shape)) - 1e-5 * size.T.reshape(shape)
    assert excess.max() <= 0


def mixed_sheaf(rng, nodes=9, dim=5, count=40, device=None):
    """Every kind of map at both ends, mixed lengths, biases, offsets, self-loops and parallel edges."""
    edges = rng.integers(nodes - 1, size=(count, 2))
    edges[0, 1], edges[1] = edges[0, 0], edges[2]
    source, target, offsets = [], [], []
    for edge in range(count):
        kinds = KINDS[edge % 5], KINDS[edge // 5 % 5]
        rows = dim if {"identity", "diagonal"} & set(kinds) else int(rng.integers(1, dim + 4))
        source.append(random_map(rng, kinds[0], dim, rows, biased=edge % 3 > 0))
        target.append(random_map(rng, kinds[1], dim, rows, biased=edge % 2 > 0))
        offsets.append(rng.normal(size=rows))
    weights = rng.random(count) * (np.arange(count) != 3)
    return Oracle(nodes, dim, edges, weights, source, target, offsets, device)


def with_energies(edges, energies, nodes=None):
    """A sheaf and an x that give exactly these edge energies, as the weights of residuals of 1."""
    nodes = nodes or int(np.max(edges)) + 1
    return Sheaf(nodes, 1, edges, weights=energies, offsets=[-1.0]), np.zeros((nodes, 1), np.float32)
