"""The public class `Sheaf`."""

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from phyz_env._checks import LARGEST
from phyz_env._gpu import runtime
from phyz_env._gpu.device import Device, resolve_device
from phyz_env._gpu.tensor import Tensor
from phyz_env.compute._batch import Batch
from phyz_env.compute._operands import Data
from phyz_env.compute._sheaf import checks, operators, routing
from phyz_env.compute._sheaf.call import Array, ResultType, as_vectors, call
from phyz_env.compute._sheaf.graph import Graph
from phyz_env.compute._sheaf.maps import Maps, pack_maps
from phyz_env.compute._sheaf.plan import check_size
from phyz_env.compute._sheaf.routing import Routing
from phyz_env.compute._sheaf.spectrum import Spectrum, spectrum

_MAX_DIM = 512
_ENDS = ("largest", "smallest")


class Sheaf:
    """A graph with a vector on each node, and on each edge two maps whose results should agree.

    An edge from s to t has the residual `r = rho_s(x_s) - rho_t(x_t) - offset` and the energy `weight |r|^2`.

    Methods take `x` of shape (V, D), or (B, V, D) for B worlds, and their results keep the B axis. They give
    numpy arrays for an array and Tensors for a Tensor. `out` is filled and returned in place of a new result,
    and with `batch` the call is recorded there and gives Tensors.

    Args:
        dim: The length D of a node's vector, from 1 to 512.
        edges: Integers of shape (E, 2): each edge's source and target.
        weights: One for all edges, or one for each. An edge of weight 0 adds nothing, not even NaN.
        source_maps: One Restriction for all edges, or a list with one for each. By default, the identity. The
            same goes for `target_maps`.
        offsets: One vector for all edges, or one for each.
        device: By default, the default device.
    """

    def __init__(
        self,
        num_nodes: int,
        dim: int,
        edges: Data,
        *,
        weights: Data = 1.0,
        source_maps: Maps = None,
        target_maps: Maps = None,
        offsets: Data | None = None,
        device: Device | int | str | None = None,
    ) -> None:
        num_nodes, dim = checks.whole(num_nodes, "num_nodes", 1), checks.whole(dim, "dim", 1, _MAX_DIM)
        ends = _edges(edges, num_nodes)
        edge_weights = _weights(weights, len(ends))
        maps = pack_maps(source_maps, target_maps, offsets, len(ends), dim)
        self._graph = Graph(resolve_device(device), num_nodes, dim, ends, edge_weights, maps)

    @property
    def num_nodes(self) -> int:
        return self._graph.num_nodes

    @property
    def num_edges(self) -> int:
        return self._graph.num_edges

    @property
    def dim(self) -> int:
        return self._graph.dim

    @property
    def device(self) -> Device:
        return self._graph.device

    def residuals(self, x: Data, *, out: Array | None = None, batch: Batch | None = None) -> Any:
        """Shape (E, m), where m is the longest residual's length and shorter ones are padded with zeros."""
        return self._call("residuals", operators.residuals, (self.num_edges, self._graph.rows), x, out, batch)

    def edge_energy(self, x: Data, *, out: Array | None = None, batch: Batch | None = None) -> Any:
        """`weight |r|^2` for each edge."""
        return self._call("edge_energy", operators.edge_energy, (self.num_edges,), x, out, batch)

    def node_energy(self, x: Data, *, out: Array | None = None, batch: Batch | None = None) -> Any:
        """For each node, the energy of the edges that touch it. A self-loop counts once."""
        return self._call("node_energy", operators.node_energy, (self.num_nodes,), x, out, batch)

    def energy(self, x: Data, *, out: Array | None = None, batch: Batch | None = None) -> Any:
        """The energy of all edges, of shape () or (B,)."""
        return self._call("energy", operators.energy, (), x, out, batch)

    def gradient(self, x: Data, *, out: Array | None = None, batch: Batch | None = None) -> Any:
        """The gradient of `energy`: `2 delta^T W r`."""
        build = partial(operators.pullback, affine=True, scale=2.0)
        return self._call("gradient", build, (self.num_nodes, self.dim), x, out, batch)

    def laplacian_matvec(self, x: Data, *, out: Array | None = None, batch: Batch | None = None) -> Any:
        """`L x` for `L = delta^T W delta`, in which biases and offsets play no part."""
        build = partial(operators.pullback, affine=False, scale=1.0)
        return self._call("laplacian_matvec", build, (self.num_nodes, self.dim), x, out, batch)

    def hotspots(
        self, x: Data, k: int, *, out: tuple[Array, Array] | None = None, batch: Batch | None = None
    ) -> tuple[Any, Any]:
        """The k largest edge energies, descending, and their edges. NaN is largest, and ties go by index."""
        inputs = {"x": as_vectors(self._graph, x)}
        shape = (checks.whole(k, "k", min(1, self.num_edges), self.num_edges),)
        layouts: list[ResultType] = [(shape, np.float32), (shape, np.int32)]
        energies, indices = call(self._graph, "hotspots", operators.hotspots, inputs, layouts, out, batch)
        return energies, indices

    def attention(
        self,
        x: Data,
        beta: float = 1.0,
        *,
        max_energy: float | None = None,
        out: Array | None = None,
        batch: Batch | None = None,
    ) -> Any:
        """For each edge, the softmax of `-beta * edge_energy` over the edges that leave its source.

        An edge above `max_energy`, or of infinite energy, gets 0. A NaN makes its whole group NaN.
        """
        sharpness = checks.finite(beta, "beta")
        if beta < 0:
            raise ValueError(f"beta must not be negative, got {beta}")
        limit = LARGEST if max_energy is None else checks.finite(max_energy, "max_energy")
        build = partial(operators.attention, beta=sharpness, max_energy=limit)
        return self._call("attention", build, (self.num_edges,), x, out, batch)

    def route(
        self,
        x: Data,
        nodes: Data | None = None,
        *,
        thresholds: ArrayLike = (0.01, 0.1, 1.0),
        high_energy: float | None = None,
        out: Routing[Any] | None = None,
        batch: Batch | None = None,
    ) -> Routing[Any]:
        """Sorts nodes into four lanes by their energy.

        Args:
            nodes: The nodes to route, in every world, repeats allowed. By default, all. A Tensor is not
                scanned: an entry that is out of range routes as NaN does.
            thresholds: The three energies between the lanes.
            high_energy: The edge energy above which `num_high` counts. By default, the middle threshold.
        """
        inputs = {"x": as_vectors(self._graph, x)}
        limits = routing.check_thresholds(thresholds)
        high = limits[1] if high_energy is None else checks.finite(high_energy, "high_energy")
        entries = self.num_nodes
        if nodes is not None:
            inputs["nodes"] = self._routed_nodes(nodes)
            (entries,) = inputs["nodes"].shape
        build = partial(routing.route, thresholds=limits, high_energy=high)
        return Routing(*call(self._graph, "route", build, inputs, routing.layout(entries), out, batch))

    def spectrum(
        self,
        k: int = 1,
        which: str = "largest",
        *,
        tol: float = 1e-5,
        max_iter: int = 5000,
        rng: int | np.random.Generator | None = 0,
    ) -> Spectrum:
        """The k "largest" or "smallest" eigenvalues of L and their vectors, as numpy arrays.

        The iteration stops when every `|L v - lambda v|` is at most `tol * lambda_max`, or else at
        `max_iter`, with a RuntimeWarning. `rng` seeds the starting vectors.
        """
        k = checks.whole(k, "k", 1, self.num_nodes * self.dim)
        if not isinstance(which, str) or which not in _ENDS:
            raise ValueError(f"which must be one of {list(_ENDS)}, got {which!r}")
        if checks.finite(tol, "tol") <= 0:
            raise ValueError(f"tol must be positive as float32, got {tol}")
        max_iter = checks.whole(max_iter, "max_iter", 1)
        runtime.check_usable(self.device)
        result = spectrum(self._graph, k, which == "largest", float(tol), max_iter, np.random.default_rng(rng))
        if not result.converged:
            warnings.warn(
                f"the spectrum did not reach tol={tol} in max_iter={max_iter} iterations: "
                f"the largest residual is {result.residuals.max():.3g}",
                RuntimeWarning,
                stacklevel=2,
            )
        return result

    def __repr__(self) -> str:
        return f"Sheaf(num_nodes={self.num_nodes}, dim={self.dim}, num_edges={self.num_edges})"

    def _call(
        self,
        name: str,
        build: Callable[..., None],
        shape: tuple[int, ...],
        x: Data,
        out: Array | None,
        batch: Batch | None,
    ) -> Any:
        """A call with one float32 result, which has `shape` in each world."""
        inputs = {"x": as_vectors(self._graph, x)}
        targets = None if out is None else (out,)
        return call(self._graph, name, build, inputs, [(shape, np.float32)], targets, batch)[0]

    def _routed_nodes(self, nodes: Data) -> Array:
        if isinstance(nodes, Tensor):
            runtime.check_tensor(self.device, nodes, "nodes")
            if nodes.dtype not in (np.int32, np.uint32):
                raise TypeError(f"nodes must be int32 or uint32, got {nodes.dtype}")
        else:
            nodes = checks.integers(nodes, "nodes")
        if len(nodes.shape) != 1:
            raise ValueError(f"nodes must have 1 axis, got shape {nodes.shape}")
        if isinstance(nodes, Tensor):
            return nodes
        checks.check_nodes(nodes, "nodes", self.num_nodes)
        check_size(self.device, len(nodes), "nodes")
        return nodes.astype(np.uint32)


def _edges(edges: Data, num_nodes: int) -> NDArray[Any]:
    ends = checks.integers(edges, "edges")
    if ends.shape == (0,):
        return ends.reshape(0, 2)
    if ends.ndim != 2 or ends.shape[1] != 2:
        raise ValueError(f"edges must have shape (E, 2), got {ends.shape}")
    checks.check_nodes(ends, "edges", num_nodes)
    return ends


def _weights(weights: Data, num_edges: int) -> checks.Floats:
    given = checks.reals(weights, "weights")
    if given.shape not in ((), (num_edges,)):
        got = len(given) if given.ndim == 1 else f"shape {given.shape}"
        raise ValueError(f"weights must be one number, or one for each of the {num_edges} edges, got {got}")
    rounded = checks.narrow(given)
    if (place := checks.first_true(np.asarray(~np.isfinite(rounded) | (given < 0)))) is not None:
        edge = f"edge {place[0]}" if place else "every edge"
        raise ValueError(f"the weight of {edge} must be finite as float32 and not negative, got {given[place]}")
    return np.full(num_edges, rounded)
