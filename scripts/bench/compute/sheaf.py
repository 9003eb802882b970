"""The sheaf engine beside numpy, scipy and torch, on random graphs."""

import importlib
import statistics
from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from phyz_env.compute import Device, Restriction, Sheaf

from ..timing import Work, seconds_of
from .rows import Bench, Peer, torch_peers

_REPEATS = 10  # In one submit, so that the time is the kernels' and not the host's.
_BEST = "best of numpy and scipy"
_TOL = 1e-5

_Floats = NDArray[np.float32]


class _Problem:
    """A random weighted graph with identity maps, or with one dense map for each end, and its peers' code."""

    def __init__(
        self, device: Device, nodes: int, edges: int, dim: int, worlds: int | None = None, dense: bool = False
    ) -> None:
        rng = np.random.default_rng(0)
        self.source, self.target = rng.integers(nodes, size=(2, edges))
        self.weights = rng.random(edges, np.float32)
        self.x = rng.standard_normal((nodes, dim) if worlds is None else (worlds, nodes, dim), np.float32)
        self.maps = list(rng.standard_normal((2, dim, dim), np.float32) / dim) if dense else []
        left, right = map(Restriction.dense, self.maps) if dense else (None, None)
        ends = np.c_[self.source, self.target]
        self.sheaf = Sheaf(nodes, dim, ends, weights=self.weights, source_maps=left, target_maps=right, device=device)

    @cached_property
    def incidence(self) -> Any:
        """(E, V) in CSR. Applying it to D columns at once is faster than a matrix of (E D, V D)."""
        count = len(self.source)
        signs = np.repeat(np.array([1, -1], np.float32), count)
        places = np.tile(np.arange(count), 2), np.r_[self.source, self.target]
        sparse = importlib.import_module("scipy.sparse")
        return sparse.csr_array((signs, places), (count, self.sheaf.num_nodes))

    def numpy_residuals(self) -> _Floats:
        left, right = [self.x @ matrix.T for matrix in self.maps] or [self.x, self.x]
        residuals: _Floats = left.take(self.source, -2)
        residuals -= right.take(self.target, -2)
        return residuals

    def numpy_energy(self) -> Any:
        residuals = self.numpy_residuals()
        return np.einsum("...d,...d->...", residuals, residuals) @ self.weights

    def scipy_residuals(self) -> Any:
        """(E, D), or (E, B D) for many worlds."""
        return self.incidence @ np.moveaxis(self.x, -2, 0).reshape(self.sheaf.num_nodes, -1)

    def scipy_energy(self) -> Any:
        squares = self.scipy_residuals()
        squares *= squares
        return (self.weights @ squares).reshape(*self.x.shape[:-2], -1).sum(-1)

    def scipy_gradient(self) -> Any:
        return self.incidence.T @ (2 * self.weights[:, None] * self.scipy_residuals())

    def torch(self, work: Callable[..., object]) -> dict[str, Peer]:
        return torch_peers(work, self.weights, self.x, self.source, self.target, *self.maps)


def _torch_residuals(torch: Any, weights: Any, x: Any, source: Any, target: Any, *maps: Any) -> Any:
    left, right = [x @ matrix.T for matrix in maps] or [x, x]
    return left.index_select(-2, source).sub_(right.index_select(-2, target))


def _torch_energy(torch: Any, weights: Any, *rest: Any) -> Any:
    return _torch_residuals(torch, weights, *rest).square_().sum(-1) @ weights


def _torch_gradient(torch: Any, weights: Any, x: Any, source: Any, target: Any) -> Any:
    pull = _torch_residuals(torch, weights, x, source, target).mul_(2 * weights[:, None])
    return torch.zeros_like(x).index_add_(-2, source, pull).index_add_(-2, target, pull, alpha=-1)


def run(device: Device, quick: bool) -> None:
    bench = Bench(device, quick)
    shrink = 64 if quick else 1
    for dense in False, True:
        _small_graph(bench, _Problem(device, 2500 // shrink, 10_000 // shrink, 64, dense=dense))
    large = _Problem(device, 100_000 // shrink, 1_000_000 // shrink, 16)
    _energy(bench, large)
    _other_methods(bench, large)
    for dim in 16, 2:
        _energy(bench, _Problem(device, 16, 64, dim, 4096 // shrink))
    for nodes, dim in [(64, 1)] if quick else [(1000, 1), (100_000, 1), (20_000, 16)]:
        _spectrum(bench, _Problem(device, nodes, 5 * nodes, dim))
    _crossovers(bench, [2**power for power in range(6, 8 if quick else 19)])


def _name(problem: _Problem, method: str) -> str:
    g = problem.sheaf
    worlds = f"{len(problem.x):,} x " if problem.x.ndim == 3 else ""
    return f"{method}, {worlds}{g.num_edges:,} edges, D={g.dim}{', dense' if problem.maps else ''}"


def _small_graph(bench: Bench, problem: _Problem) -> None:
    g, device = problem.sheaf, bench.device
    cases: list[tuple[str, float, Work, Work, Callable[..., object]]] = [
        ("residuals", 1e-3, problem.numpy_residuals, problem.scipy_residuals, _torch_residuals),
        ("energy", 5e-4, problem.numpy_energy, problem.scipy_energy, _torch_energy),
    ]
    for name, target, numpy, scipy, torch in cases:
        method = getattr(g, name)
        np.testing.assert_allclose(method(problem.x), np.asarray(numpy()), rtol=1e-4, atol=1e-4)
        peers: dict[str, Peer | float] = {"numpy": bench.time(numpy)}
        if not problem.maps:
            peers["scipy"] = _ready(scipy)
        resident = bench.synchronised(partial(method, device.tensor(problem.x)))
        bench.row(_name(problem, name), resident, {**peers, **problem.torch(torch)}, under=target)
        bench.row("  round trip", partial(method, problem.x), {"numpy": peers["numpy"]})


def _energy(bench: Bench, problem: _Problem) -> None:
    g, device = problem.sheaf, bench.device
    expected = problem.numpy_energy()
    np.testing.assert_allclose(g.energy(problem.x), expected, rtol=1e-3)
    numpy = bench.time(problem.numpy_energy)
    scipy: Peer | float = _ready(problem.scipy_energy)  # If it fails, the row says why.
    try:
        np.testing.assert_allclose(problem.scipy_energy(), expected, rtol=1e-2)
    except ImportError:
        best = numpy
    else:
        scipy = bench.time(problem.scipy_energy)
        best = min(numpy, scipy)

    x = device.tensor(problem.x)
    bench.row(
        _name(problem, "energy"),
        bench.synchronised(lambda: g.energy(x)),
        {_BEST: best, "numpy": numpy, "scipy": scipy, **problem.torch(_torch_energy)},
        beats={_BEST: 10},
    )
    with device.batch() as batch:
        g.energy(x, batch=batch)
        bench.row("  recorded", lambda: batch.execute(wait=True), {_BEST: best}, beats={_BEST: 10})
        for _ in range(_REPEATS - 1):
            g.energy(x, batch=batch)
        each = bench.time(lambda: batch.execute(wait=True)) / _REPEATS
        edges = g.num_edges * np.size(expected)
        bench.row(f"  each of {_REPEATS} in a submit", each, {_BEST: best}, rate=(edges / 1e9, "G edges"))
    bench.row("  round trip", lambda: g.energy(problem.x), {_BEST: best})


def _other_methods(bench: Bench, problem: _Problem) -> None:
    g, x = problem.sheaf, bench.device.tensor(problem.x)
    peers = {
        "scipy": _ready(problem.scipy_gradient),
        "torch CUDA": problem.torch(_torch_gradient)["torch CUDA"],
    }
    bench.row(_name(problem, "gradient"), bench.synchronised(lambda: g.gradient(x)), peers)
    for name in "edge_energy", "node_energy", "attention", "route":
        bench.row(_name(problem, name), bench.synchronised(partial(getattr(g, name), x)))
    bench.row(_name(problem, "100 hotspots"), bench.synchronised(lambda: g.hotspots(x, 100)))


def _spectrum(bench: Bench, problem: _Problem) -> None:
    """Both stop at a residual of tol times the largest eigenvalue. A solve is too slow to time 20."""
    g = problem.sheaf

    def median_of_three(work: Work) -> float:
        return statistics.median(seconds_of(work) for _ in range(3))

    result = g.spectrum(tol=_TOL)
    peers: dict[str, Peer | float] = {}
    try:
        sparse, linalg = (importlib.import_module(f"scipy.sparse{part}") for part in ("", ".linalg"))
        scalar = problem.incidence.T @ sparse.diags_array(problem.weights) @ problem.incidence
        laplacian = sparse.kron(scalar, sparse.eye_array(g.dim, dtype=np.float32), "csr")
        eigsh = partial(linalg.eigsh, laplacian, 1, which="LA", tol=_TOL)
        np.testing.assert_allclose(eigsh()[0], result.values, rtol=1e-4)
        peers["eigsh"] = median_of_three(eigsh)
    except (ImportError, RuntimeError) as error:
        print(f"eigsh n/a ({error})")
    name = f"lambda_max, V={g.num_nodes:,}, D={g.dim}, {result.iterations} iterations"
    bench.row(name, median_of_three(lambda: g.spectrum(tol=_TOL)), peers)


def _crossovers(bench: Bench, counts: list[int]) -> None:
    for route in "resident", "round trip":

        def prepare(edges: int, route: str = route) -> tuple[Work, Work]:
            problem = _Problem(bench.device, edges // 4, edges, 16)
            if route == "round trip":
                return partial(problem.sheaf.energy, problem.x), problem.numpy_energy
            ours = partial(problem.sheaf.energy, bench.device.tensor(problem.x))
            return bench.synchronised(ours), problem.numpy_energy

        bench.crossover(f"energy at D=16 against numpy, {route}", "edges", counts, prepare)


def _ready(work: Work) -> Peer:
    return lambda: work
