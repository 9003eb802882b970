"""Adds the residuals, the energies and what follows from them to a plan. `x` holds at least one world."""

import numpy as np

from phyz_env._gpu import runtime
from phyz_env._gpu.tensor import Tensor
from phyz_env.compute._sheaf.graph import SUM, Fold, Graph
from phyz_env.compute._sheaf.plan import Plan, Recipe, check_index

_MERGED_RUNS = 32


def count_worlds(graph: Graph, x: Tensor) -> int:
    return runtime.size(x) // (graph.num_nodes * graph.dim)


def residuals(graph: Graph, plan: Plan, x: Tensor, out: Tensor, *, affine: bool = True) -> None:
    recipe = Recipe("residuals", ("residuals", *graph.files), graph.declarations)
    plan.launch(recipe, (out, *graph.bindings(x, affine=affine)), runtime.size(out) // graph.lanes)


def edge_energy(graph: Graph, plan: Plan, x: Tensor, out: Tensor) -> None:
    _sum_energy(graph, plan, x, out, "edge_energy", 1)


def energy(graph: Graph, plan: Plan, x: Tensor, out: Tensor) -> None:
    check_index(count_worlds(graph, x) * graph.num_edges, "the edges of all worlds")
    _sum_energy(graph, plan, x, out, "energy", graph.num_edges)


def _sum_energy(graph: Graph, plan: Plan, x: Tensor, out: Tensor, label: str, edges_per_sum: int) -> None:
    if graph.is_trivial:
        plan.clear(out)
        return
    terms = Recipe(label, ("terms/energy", *graph.files), graph.declarations)
    plan.sum_rows(terms, graph.bindings(x), edges_per_sum * graph.rows // graph.lanes, out)


def _edge_energies(graph: Graph, plan: Plan, x: Tensor) -> Tensor:
    energies = plan.scratch((count_worlds(graph, x), graph.num_edges))
    edge_energy(graph, plan, x, energies)
    return energies


def incident_bindings(
    graph: Graph, plan: Plan, x: Tensor, threshold: float = 0.0, beta: float = 0.0
) -> tuple[Tensor, ...]:
    """Computes the edge energies, and gives the bindings of incident.wgsl."""
    energies = _edge_energies(graph, plan, x)
    return plan.uniform("I2f", graph.num_edges, threshold, beta), energies, graph.incidence


def node_energy(graph: Graph, plan: Plan, x: Tensor, out: Tensor) -> None:
    if graph.is_trivial:
        plan.clear(out)
        return
    terms = Recipe("node_energy", ("terms/node_energy", "incident"))
    graph.reduce_nodes(plan, SUM, terms, incident_bindings(graph, plan, x), out)


def pullback(graph: Graph, plan: Plan, x: Tensor, out: Tensor, *, affine: bool, scale: float) -> None:
    """`scale * delta^T W r`, where r leaves out biases and offsets unless `affine`."""
    if graph.is_trivial:
        plan.clear(out)
        return
    vectors = x
    if graph.is_mapped:
        vectors = plan.scratch((count_worlds(graph, x), graph.num_edges, graph.rows))
        residuals(graph, plan, x, vectors, affine=affine)
    terms = Recipe("gradient" if affine else "laplacian", ("terms/pullback", *graph.files), graph.declarations)
    bindings = graph.incidence, *graph.bindings(vectors, affine=affine, scale=scale)
    fold = Fold(SUM.file, graph.vector, graph.lanes)
    graph.reduce_nodes(plan, fold, terms, bindings, out, graph.dim // graph.lanes)


def attention(graph: Graph, plan: Plan, x: Tensor, out: Tensor, *, beta: float, max_energy: float) -> None:
    incident = incident_bindings(graph, plan, x, max_energy, beta)
    shape = count_worlds(graph, x), graph.num_nodes
    least, sums = plan.scratch(shape), plan.scratch(shape)
    terms = Recipe("attention_least", ("terms/attention_least", "incident"))
    graph.reduce_nodes(plan, Fold("folds/least", "f32"), terms, incident, least)
    shifted = plan.uniform("I", graph.num_nodes), graph.ends, least, *incident
    graph.reduce_nodes(plan, SUM, Recipe("attention_sum", ("terms/attention_sum", "incident")), shifted, sums)
    plan.launch(Recipe("attention", ("attention", "incident")), (out, sums, *shifted), runtime.size(out))


def hotspots(graph: Graph, plan: Plan, x: Tensor, out_energies: Tensor, out_indices: Tensor) -> None:
    worlds, k = count_worlds(graph, x), out_energies.shape[-1]
    energies, indices = _edge_energies(graph, plan, x), plan.scratch((1,), np.int32)
    span, width = 1, graph.num_edges
    while energies is not out_energies:
        merged_span = span * _MERGED_RUNS
        full_runs, rest = divmod(graph.num_edges, merged_span)
        merged_width = full_runs * min(k, merged_span) + min(k, rest)
        merged = out_energies, out_indices
        if merged_span < graph.num_edges:
            merged = plan.scratch((worlds, merged_width)), plan.scratch((worlds, merged_width), np.int32)
        header = plan.uniform("5I", k, span, _MERGED_RUNS, width, merged_width)
        plan.launch(Recipe("hotspots", ("hotspots",)), (header, energies, indices, *merged), worlds * width)
        (energies, indices), span, width = merged, merged_span, merged_width
