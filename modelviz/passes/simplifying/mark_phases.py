"""A train step in the order people tell it: forward, loss, backward, update."""

from msgspec.structs import replace

from modelviz.ir.facts import SAVED, results_of
from modelviz.ir.graph import GraphKind, NodeKind, Transform
from modelviz.ir.measure import flops_of, params_of
from modelviz.passes.records import Block, Item, Step
from modelviz.passes.regroup import copied, holding, rebuilt, with_steps, wrapped
from modelviz.passes.vocabulary import is_backward


def mark_phases(graph: Block) -> Block:
    graph = _without_saved_outputs(graph)
    return rebuilt(graph, _phased) if any(map(_is_train_step, graph.walk())) else graph


def _without_saved_outputs(graph: Block) -> Block:
    """What an op saves for its gradient leaves it by the line of its first result."""
    results = {step.id: results_of(step) for step in graph.all_nodes() if SAVED in step.facts}
    if not results:
        return graph

    def trimmed(step: Step) -> Step:
        if step.id in results:
            step = copied(step)
            step.outputs = results[step.id] or step.outputs[:1]
            step.facts = {name: text for name, text in step.facts.items() if name != SAVED}
        return step

    edges = (
        replace(e, port=0) if e.source in results and e.port >= len(results[e.source]) else e
        for e in graph.edges
    )
    return rebuilt(with_steps(graph, trimmed), lambda part: part, dict.fromkeys(edges))


def _is_train_step(graph: Block) -> bool:
    return graph.kind != GraphKind.MODULE and any(map(_is_gradient, graph.items()))


def _is_gradient(item: Item) -> bool:
    """In an older trace of PyTorch, the whole backward pass is one op."""
    return is_backward(item) or (item.kind, item.title) == (NodeKind.OP, "backward")


def _phased(graph: Block) -> Block:
    if not _is_train_step(graph):
        return graph
    items: list[Item] = []
    pending: list[Item] = []
    for item in graph.items():
        if isinstance(item, Step) and item.kind in (NodeKind.INPUT, NodeKind.OUTPUT):
            items.append(item)
        elif _is_gradient(item):
            end = _end_of_forward(pending)
            items += [
                *_phase(Transform.FORWARD, pending[:end]),
                *_phase(Transform.LOSS, pending[end:]),
                item,
            ]
            pending = []
        else:
            pending.append(item)
    is_update = any(params_of(item) for item in pending)
    return holding(graph, items + (_phase(Transform.UPDATE, pending) if is_update else pending))


def _end_of_forward(items: list[Item]) -> int:
    """The model ends with its last module or matmul by a weight; failing that, its last weight."""
    weighted = [i for i, item in enumerate(items) if params_of(item)]
    layers = [i for i in weighted if isinstance(items[i], Block) or flops_of(items[i]).known]
    return 1 + max(layers or weighted, default=len(items) - 1)


def _phase(name: Transform, items: list[Item]) -> list[Item]:
    if not items:
        return []
    phase = wrapped(items, name.value, GraphKind.TRANSFORM, name)
    return [replace(phase, path=name.value, params=params_of(phase))]
