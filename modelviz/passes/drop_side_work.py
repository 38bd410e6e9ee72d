"""Removes the steps that are not the story: reshapes, masks, index arithmetic, constants."""

from dataclasses import replace

from modelviz.ir.graph import NodeKind
from modelviz.ir.traverse import rebuilt
from modelviz.passes.matching.net import Net
from modelviz.passes.matching.op_names import CUTS, MASKING, names
from modelviz.passes.merge_expressions import bridged
from modelviz.passes.records import Block, Step

_ENDS = (NodeKind.INPUT, NodeKind.OUTPUT)
_CHOICES = names("argmax argmin argsort topk top_k sort categorical multinomial")


def side_work(net: Net) -> set[str]:
    """The ids of the steps that a figure leaves out, unless they lie within a layer."""
    results = _discrete_results(net)
    found = set(net.side)
    for step in reversed(net.steps.values()):
        if (
            step.kind in _ENDS
            or step.id in net.late
            or step.error
            or step.weights
            or step.flops != 0
        ):
            continue
        unit = net.units.get(step.id)
        if not unit:  # It hands values on, or is a dead end.
            found.add(step.id)
        elif unit.merged or step.id in results:
            continue
        elif not (unit.is_live or unit.is_learned):
            found.update([step.id] * (not _is_shown_constant(net, step)))
        elif _is_discrete(step):
            is_choice = unit.op in _CHOICES and any(
                not v.spec.is_discrete and v.unit.is_learned for v in unit.operands
            )
            found.update([step.id] * (not is_choice and step.kind != NodeKind.RANDOM))
        elif not unit.is_learned or unit.op in MASKING | CUTS or unit.op == "add":
            users = [user.step.id for user in unit.users]
            if users and all(
                (step.id, user) in net.masks or (user, "") in net.masks for user in users
            ):
                found.add(step.id)
                net.masks.add((step.id, ""))
    is_all = all(step.kind in _ENDS or step.id in found for step in net.steps.values())
    return set() if is_all else found


def _is_discrete(step: Step) -> bool:
    return bool(step.outputs) and all(spec.is_discrete for spec in step.outputs)


def _discrete_results(net: Net) -> set[str]:
    """The integer and boolean steps that lead straight to an output."""
    found = {step.id for step in net.steps.values() if step.kind == NodeKind.OUTPUT}
    todo = list(found)
    for name in todo:
        fresh = {s for s in net.before[name] if s not in found and _is_discrete(net.steps[s])}
        found |= fresh
        todo += fresh
    return found


def _is_shown_constant(net: Net, step: Step) -> bool:
    """Whether it is a result, or a table of floats that is added to the data."""
    unit = net.units[step.id]
    if any(user.step.kind == NodeKind.OUTPUT for user in unit.users):
        return True
    is_table = not unit.spec.is_discrete and sum(size > 1 for size in unit.spec.shape) > 1
    return is_table and any(
        user.op == "add"
        and not user.merged
        and user.is_live
        and (user.step.id, "") not in net.masks
        for user in unit.users
    )


def drop_side_work(block: Block, side: set[str]) -> Block:
    """Without those steps. A path through them becomes an edge, and an empty block goes too."""
    gone = set()
    todo = [block]
    for part in todo:
        is_layer = part.idiom and part.idiom.is_layer
        for step in part.all_nodes() if is_layer else part.nodes:
            if step.id in side and not (is_layer and step.kind == NodeKind.OP):
                gone.add(step.id)
        todo += [] if is_layer else part.subgraphs

    def without(part: Block) -> Block:
        for inner in part.subgraphs:
            if not inner.nodes and not inner.subgraphs:
                part.weights = part.weights | inner.weights
        nodes = [step for step in part.nodes if step.id not in gone]
        return replace(
            part, nodes=nodes, subgraphs=[b for b in part.subgraphs if b.nodes or b.subgraphs]
        )

    order = {step.id: step.order for step in block.all_nodes()}
    kept = {name: name for name in order if name not in gone}
    return rebuilt(block, without, dict.fromkeys(bridged(block.edges, kept, order)))
