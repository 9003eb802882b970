"""Extreme eigenpairs of the Laplacian, by power iteration on a block of vectors.

The block Q and its image L Q stay on the device. One submit mixes them into the next block, applies L and
takes inner products; from those the host solves the small Rayleigh-Ritz problem and chooses the next mix.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from phyz_env._gpu import runtime
from phyz_env._gpu.commands import Command, join
from phyz_env._gpu.tensor import Tensor
from phyz_env.compute._sheaf import operators
from phyz_env.compute._sheaf.checks import Floats, narrow
from phyz_env.compute._sheaf.graph import Graph
from phyz_env.compute._sheaf.plan import Plan, Recipe, check_size

_EXTRA_VECTORS = 4
# The iterated operator is L + MARGIN lambda_max or (1 + MARGIN) lambda_max - L. Either has a condition
# number of about 100, so a block keeps its rank in float32 even where L annihilates most of it.
_MARGIN = 0.01
# lambda_max only sets the shift and the scale of the tolerance, so a rough one serves "smallest".
_ROUGH_TOL = 2e-3
_MAX_REPAIRS = 8

_Matrix = NDArray[np.float64]


class Spectrum(NamedTuple):
    """The result of `Sheaf.spectrum`.

    Attributes:
        values: The k eigenvalues, ascending.
        vectors: Their orthonormal eigenvectors, of shape (k, V, D).
        residuals: `|L v - lambda v|` for each.
        iterations: The power iterations made.
        converged: Whether every residual is within the tolerance.
    """

    values: Floats
    vectors: Floats
    residuals: Floats
    iterations: int
    converged: bool


class _Products(NamedTuple):
    gram: _Matrix  # Q Q^T, with a vector in each row of Q.
    projected: _Matrix  # Q (L Q)^T
    image_gram: _Matrix  # (L Q) (L Q)^T
    norms: _Matrix  # Of the probes.


class _Subspace:
    """Q and `scale` L Q on the device. Beside Q lie a few probes: mixes of which only the norm is wanted."""

    def __init__(self, graph: Graph, size: int, probes: int, scale: float, rng: np.random.Generator) -> None:
        device, length = graph.device, graph.num_nodes * graph.dim
        check_size(device, (size + probes) * length, "the spectrum's block of vectors")
        check_size(device, 2 * (size * (2 * size + 1) + probes), "the spectrum's table of inner products")
        self.size, self._probes = size, probes
        self._graph = graph
        self._triangle = np.triu_indices(2 * size)
        vectors = np.r_[:size, size + probes : 2 * size + probes]
        pairs = np.concatenate([vectors[np.array(self._triangle).T], np.c_[2 * (size + np.arange(probes),)]])

        plan = Plan(graph.library)
        self._bases = [plan.scratch((size + probes, length)) for _ in range(2)]
        self._image = plan.scratch((size, length))
        self._factors = plan.scratch((size + probes, size, 2))
        self._products = plan.scratch((len(pairs),))
        self._pairs = plan.scratch(pairs.shape, np.uint32)
        self._pairs.write(pairs)
        start = np.zeros((size + probes, length), np.float32)
        rng.standard_normal(dtype=np.float32, out=start[:size])
        self._bases[0].write(start)
        self._start = self._command(None, self._bases[0], scale)
        self._steps = [self._command(old, new, scale) for old, new in (self._bases, self._bases[::-1])]

    def start(self) -> _Products:
        return self._run(self._start)

    def step(self, of_basis: _Matrix, of_image: _Matrix) -> _Products:
        """Makes the block, then the probes, `of_basis @ Q + of_image @ L Q`. Missing rows are zero."""
        self._write_factors(of_basis, of_image)
        products = self._run(self._steps[0])
        self._steps.reverse()
        self._bases.reverse()
        return products

    def mix_previous(self, of_basis: _Matrix) -> Floats:
        """Downloads `of_basis @ Q` for the block as it was before the last step."""
        plan = Plan(self._graph.library)
        self._write_factors(of_basis, np.zeros_like(of_basis))
        vectors = plan.scratch((len(of_basis), self._image.shape[1]))
        self._mix(plan, self._bases[1], vectors)
        runtime.submit(self._graph.device, plan.commands)
        return vectors.numpy()

    def _write_factors(self, of_basis: _Matrix, of_image: _Matrix) -> None:
        factors = np.zeros(self._factors.shape, np.float32)
        factors[: len(of_basis), :, 0], factors[: len(of_image), :, 1] = of_basis, of_image
        self._factors.write(factors)

    def _mix(self, plan: Plan, basis: Tensor, out: Tensor) -> None:
        header = plan.uniform("2I", *self._image.shape)
        plan.launch(Recipe("mix", ("mix",)), (header, out, self._factors, basis, self._image), runtime.size(out))

    def _command(self, old: Tensor | None, new: Tensor, scale: float) -> Command:
        graph = self._graph
        plan = Plan(graph.library)
        if old is not None:
            self._mix(plan, old, new)
        block = runtime.view(new, 0, self._image.shape, np.float32)
        operators.pullback(graph, plan, block, self._image, affine=False, scale=scale)
        terms = Recipe("inner_products", ("terms/inner_products",))
        plan.sum_rows(terms, (self._pairs, new, self._image), new.shape[1], self._products)
        return join(graph.device, plan.commands)

    def _run(self, command: Command) -> _Products:
        with runtime.submit_read(self._graph.device, (command,), (self._products,)) as (mapped,):
            products = mapped.astype(np.float64)
        size, table = self.size, np.empty((2 * self.size, 2 * self.size))
        table[self._triangle] = table.T[self._triangle] = products[: -self._probes]
        norms = np.sqrt(products[-self._probes :])
        return _Products(table[:size, :size], table[:size, size:], table[size:, size:], norms)


class _Outcome(NamedTuple):
    values: _Matrix
    coefficients: _Matrix  # Of the eigenvectors, in the block before the last step.
    residuals: _Matrix
    iterations: int
    converged: bool


def spectrum(graph: Graph, k: int, largest: bool, tol: float, max_iter: int, rng: np.random.Generator) -> Spectrum:
    shape = k, graph.num_nodes, graph.dim
    length = graph.num_nodes * graph.dim
    if graph.is_trivial or not graph.magnitude:
        vectors = np.eye(k, length, dtype=np.float32).reshape(shape)
        return Spectrum(np.zeros(k, np.float32), vectors, np.zeros(k, np.float32), 0, True)

    # Inner products of L Q square the weights, so L is brought near 1 by a power of two.
    scale = 2.0 ** -min(126, max(-126, round(math.log2(graph.magnitude))))
    block = _Subspace(graph, min(k + _EXTRA_VECTORS, length), k, scale, rng)
    top = None
    if not largest:
        rough = _Subspace(graph, min(1 + _EXTRA_VECTORS, length), 1, scale, rng)
        top = float(_iterate(rough, 1, None, _ROUGH_TOL, max_iter).values[0])
    outcome = _iterate(block, k, top, tol, max_iter)
    return Spectrum(
        narrow(np.maximum(outcome.values, 0) / scale),
        block.mix_previous(outcome.coefficients).reshape(shape),
        narrow(outcome.residuals / scale),
        outcome.iterations,
        outcome.converged,
    )


def _iterate(block: _Subspace, k: int, top: float | None, tol: float, max_iter: int) -> _Outcome:
    """Finds the k largest eigenpairs or, given an estimate `top` of lambda_max, the k smallest."""
    wanted = slice(-k, None) if top is None else slice(k)
    products, iterations = block.start(), 0
    while True:
        whitening, spread = _inverse_root(products.gram)
        for _ in range(_MAX_REPAIRS):  # Only a random start is far from orthonormal.
            if spread < 2:
                break
            products = block.step(whitening, np.zeros_like(whitening))
            whitening, spread = _inverse_root(products.gram)

        projected = (products.projected + products.projected.T) / 2
        values, rotation = np.linalg.eigh(whitening @ projected @ whitening)
        ritz = rotation.T @ whitening  # The Ritz vectors are ritz @ Q.
        image_gram = ritz @ products.image_gram @ ritz.T
        reach = math.sqrt(max(0.0, image_gram.diagonal().max()))  # The largest |L v|, which is at most lambda_max.
        if top is None:
            lambda_max, shift = values[-1], -_MARGIN * reach
        else:
            lambda_max = top = max(top, reach)
            shift = (1 + _MARGIN) * top
        shift = shift or 1.0  # L may be zero, as with nothing but self-loops.

        # The next block is L - shift on the Ritz vectors, made orthonormal. The probes are the residuals.
        advance = _inverse_root(image_gram + np.diag(shift * (shift - 2 * values)))[0] @ ritz
        products = block.step(
            np.concatenate([-shift * advance, -values[wanted, None] * ritz[wanted]]),
            np.concatenate([advance, ritz[wanted]]),
        )
        iterations += 1
        converged = bool(products.norms.max() <= tol * max(0.0, lambda_max))
        if converged or iterations == max_iter:
            return _Outcome(values[wanted], ritz[wanted], products.norms, iterations, converged)


def _inverse_root(gram: _Matrix) -> tuple[_Matrix, float]:
    """`gram` to the power -1/2, which makes its vectors orthonormal, and the condition number of `gram`."""
    values, vectors = np.linalg.eigh(gram)
    values = np.maximum(values, 1e-7 * values[-1])  # Anything less is rounding error.
    return (vectors / np.sqrt(values)) @ vectors.T, float(values[-1] / values[0])
