"""A train step in the order people tell it: forward, loss, backward, update."""

from msgspec.structs import replace

from modelviz.ir.facts import OPTIMIZER, SAVED, results_of
from modelviz.ir.graph import GraphKind, NodeKind, Transform
from modelviz.ir.measure import flops_of, params_of
from modelviz.ir.traverse import reach, successors
from modelviz.passes.records import Block, Item, Step
from modelviz.passes.regroup import copied, holding, rebuilt, with_steps, wrapped
from modelviz.passes.vocabulary import is_backward


def mark_phases(graph: Block) -> Block:
    graph = _without_saved_outputs(graph)
    if not any(map(_is_train_step, graph.walk())):
        return graph
    gradients = (item for part in graph.walk() for item in part.items() if _is_gradient(item))
    after = successors(graph.edges)
    late = reach((step.id for item in gradients for step in _steps(item)), after)
    return rebuilt(graph, lambda part: _phased(part, late, after))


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


def _steps(item: Item) -> list[Step]:
    return [item] if isinstance(item, Step) else [*item.all_nodes()]


def _phased(graph: Block, late: set[str], after: dict[str, list[str]]) -> Block:
    """`late` has the steps that follow from a gradient, and `after` the readers of each step."""
    if not _is_train_step(graph):
        return graph
    items: list[Item] = []
    pending: list[Item] = []
    updated: set[str] = set()
    for item in graph.items():
        if isinstance(item, Step) and item.kind in (NodeKind.INPUT, NodeKind.OUTPUT):
            items.append(item)
        elif _is_gradient(item):
            update = pending[: _end_of_update(pending, late)]
            pending = pending[len(update) :]
            updated |= {name for part in update for step in _steps(part) for name in after[step.id]}
            end = _end_of_forward(pending, updated)
            items += [
                *_phase(Transform.UPDATE, update),
                *_phase(Transform.FORWARD, pending[:end]),
                *_phase(Transform.LOSS, pending[end:]),
                item,
            ]
            pending = []
        else:
            pending.append(item)
    is_update = any(params_of(item) for item in pending)
    return holding(graph, items + (_phase(Transform.UPDATE, pending) if is_update else pending))


def _end_of_update(items: list[Item], late: set[str]) -> int:
    """How many apply an earlier gradient before the next layer runs, as in the step of a GAN."""
    end = 0
    for place, item in enumerate(items, 1):
        if any(OPTIMIZER in step.facts for step in _steps(item)):
            end = place
        elif flops_of(item).known or item.kind == GraphKind.MODULE:
            break
        elif any(step.weights and step.id in late for step in _steps(item)):
            end = place
    return end


def _end_of_forward(items: list[Item], updated: set[str]) -> int:
    """The model ends with its last module or matmul by a weight; failing that, its last weight.
    The steps in `updated` get their weights from an update."""
    weighted = [
        i
        for i, item in enumerate(items)
        if params_of(item) or any(step.id in updated for step in _steps(item))
    ]
    layers = [i for i in weighted if isinstance(items[i], Block) or flops_of(items[i]).known]
    return 1 + max(layers or weighted, default=len(items) - 1)


def _phase(name: Transform, items: list[Item]) -> list[Item]:
    if not items:
        return []
    phase = wrapped(items, name.value, GraphKind.TRANSFORM, name)
    return [replace(phase, path=name.value, params=params_of(phase))]
