"""A train step in the order people tell it: forward, loss, backward, update."""

from dataclasses import replace

from modelviz.ir.graph import GraphKind, NodeKind, Transform
from modelviz.ir.measure import flops_of, params_of
from modelviz.passes.records import Block, Item, Step
from modelviz.passes.regroup import holding, rebuilt, wrapped
from modelviz.passes.vocabulary import is_backward


def mark_phases(graph: Block) -> Block:
    return rebuilt(graph, _phased) if any(map(_is_train_step, graph.walk())) else graph


def _is_train_step(graph: Block) -> bool:
    return graph.kind != GraphKind.MODULE and any(map(_is_gradient, graph.items()))


def _is_gradient(item: Item) -> bool:
    """In PyTorch the whole backward pass is one op."""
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
