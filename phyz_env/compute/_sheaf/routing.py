"""Sorts nodes into four lanes by their energy."""

from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from phyz_env._gpu import runtime
from phyz_env._gpu.tensor import Tensor
from phyz_env.compute._sheaf.checks import narrow, reals
from phyz_env.compute._sheaf.graph import Fold, Graph
from phyz_env.compute._sheaf.operators import count_worlds, incident_bindings
from phyz_env.compute._sheaf.plan import Plan, Recipe

LANES = 4
_LOAD = Fold("folds/load", "Load", 3)

_Data = TypeVar("_Data")


class Routing(NamedTuple, Generic[_Data]):
    """The result of `Sheaf.route`, as arrays or as Tensors. Each field keeps the B axis of `x`.

    Attributes:
        lane: For each routed node, how many thresholds are at most its energy. 3 for NaN.
        confidence: Ten times the distance to the nearest threshold, up to 1. 0 for NaN.
        energy: The node's energy.
        max_edge: The largest energy among its edges.
        num_high: How many of its edges are above `high_energy`.
        escalation: 1 if `num_high` > 2, else 2 if `max_edge` is above the top threshold, else 0.
        lane_counts: The routed nodes in each of the four lanes.
        lane_energy: Their energy.
    """

    lane: _Data
    confidence: _Data
    energy: _Data
    max_edge: _Data
    num_high: _Data
    escalation: _Data
    lane_counts: _Data
    lane_energy: _Data


def layout(entries: int) -> list[tuple[tuple[int, ...], type]]:
    """The shape in one world, and the dtype, of each field."""
    each = [np.int32, np.float32, np.float32, np.float32, np.int32, np.int32]
    return [*(((entries,), dtype) for dtype in each), ((LANES,), np.int32), ((LANES,), np.float32)]


def check_thresholds(thresholds: Any) -> tuple[float, ...]:
    values = narrow(reals(thresholds, "thresholds"))
    if values.shape != (3,) or not 0 < values[0] < values[1] < values[2] < np.inf:
        raise ValueError(f"thresholds must be three increasing positive values, finite as float32, got {thresholds!r}")
    return tuple(values.tolist())


def route(
    graph: Graph, plan: Plan, x: Tensor, *tensors: Tensor, thresholds: tuple[float, ...], high_energy: float
) -> None:
    """`tensors` are the nodes to route, unless all are, and then the fields of the Routing to fill."""
    nodes = tensors[0] if len(tensors) > len(Routing._fields) else None
    out = Routing(*tensors[-len(Routing._fields) :])
    entries = out.lane.shape[-1]
    if not entries:
        plan.clear(out.lane_counts)
        plan.clear(out.lane_energy)
        return
    loads = plan.scratch((count_worlds(graph, x), graph.num_nodes, _LOAD.words))
    if graph.is_trivial:
        plan.clear(loads)
    else:
        terms = Recipe("node_load", ("terms/node_load", "incident"))
        graph.reduce_nodes(plan, _LOAD, terms, incident_bindings(graph, plan, x, high_energy), loads)

    header = plan.uniform("3f3I", *thresholds, graph.num_nodes, entries, int(nodes is not None))
    listed = plan.scratch((1,), np.uint32) if nodes is None else runtime.view(nodes, 0, nodes.shape, np.uint32)
    plan.launch(Recipe("route", ("route", _LOAD.file)), (header, loads, listed, *out[:6]), runtime.size(out.lane))
    for label, counting, totals in (
        ("lane_counts", "true", out.lane_counts),
        ("lane_energy", "false", out.lane_energy),
    ):
        terms = Recipe(label, ("terms/lane_totals",), f"const COUNTING = {counting};")
        plan.sum_rows(terms, (out.lane, out.energy), entries, totals)
