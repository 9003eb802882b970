"""Finds the nodes that a kernel needs, across all of its stages."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from phyz_env._trace.graph import Node, Scalar, Scope, Trace
from phyz_env._trace.variables import Place


def walk(block: Scope) -> Iterator[Node]:
    for node in block.nodes:
        yield node
        if node.op == "loop":
            yield from walk(node.detail.body)


def operands(node: Node) -> Iterable[tuple[Scalar, Scope]]:
    """What a node reads, each with the block in which it reads it."""
    if node.op == "carried":
        assert node.block.owner is not None
        parts = node.block.owner.detail
        return (parts.initial[node.detail], node.block.owner.block), (parts.updated[node.detail], node.block)
    if node.op == "loop":
        return *((x, node.block) for x in node.args), (node.detail.stop, node.detail.body)
    return ((x, node.block) for x in node.args)


def live_nodes(trace: Trace) -> set[Node]:
    """Everything that a stage's result, a call, or a store to a place in shaders/ depends on."""
    stores: dict[Place, list[Node]] = defaultdict(list)
    pending: list[Scalar] = [stage.result for stage in trace.stages]
    for stage in trace.stages:
        for node in walk(stage.body):
            if node.op == "store" and node.detail.name:
                stores[node.detail].append(node)
            elif node.op in ("store", "call"):
                pending.append(node)

    live: set[Node] = set()
    while pending:
        node = pending.pop()
        if not isinstance(node, Node) or node in live:
            continue
        live.add(node)
        pending.append(node.block.owner)
        if node.op == "load":
            pending += stores.pop(node.detail, ())
        if node.op == "result":
            pending.append(node.detail)
        elif node.op in ("carried", "loop"):
            pending += (x for x, _ in operands(node))
        else:
            pending += node.args
    return live
