"""The loss, the backward pass and the optimizer of a train step, by name."""

import re

from modelviz.ir.graph import Node, NodeKind, Transform
from modelviz.ir.traverse import reach, successors
from modelviz.passes.matching.grouping import group
from modelviz.passes.matching.net import Net
from modelviz.passes.matching.op_names import LAYOUT, LOOKUPS, MASKING, SUMS, names
from modelviz.passes.matching.units import Unit
from modelviz.passes.records import Idiom, Role, Step
from modelviz.passes.vocabulary import is_transform

_LOSSES = {
    r"binary_cross_entropy|sigmoid_.*cross_entropy": "binary cross-entropy",
    r"cross_entropy|nll_loss": "cross-entropy",
    r"mse_loss|l2_loss|squared_error": "squared error",
    r"huber|smooth_l1": "Huber",
    r"l1_loss": "absolute error",
    r"kl_div": "KL divergence",
    r"ctc_loss": "CTC",
}
"""By a pattern for the name of the library's function. The first that matches holds."""
_AVERAGING = SUMS | LOOKUPS | MASKING | names("mul div neg one_hot")
_ON_MOMENTS = LAYOUT | names("add sub mul div sqrt rsqrt")
_BACKWARD = Idiom("backward pass", Role.OP)


def find_loss(net: Net, unit: Unit) -> None:
    if unit.op and (name := _library_loss(unit.op)):
        group(net, [unit], Idiom(f"{name} loss", Role.POOL))


def _library_loss(op: str) -> str:
    return next((name for pattern, name in _LOSSES.items() if re.search(pattern, op)), "")


def find_phases(net: Net) -> None:
    """`mark_phases` has put a block around each, except around PyTorch's one backward op."""
    for block in net.tree.blocks():
        if is_transform(block, Transform.LOSS):
            steps = list(net.tree.steps([block]))
            if not any(step.weights and step.flops != 0 for step in steps):
                block.idiom = Idiom(f"{_loss(net, steps)} loss".strip(), Role.POOL)
        elif is_transform(block, Transform.BACKWARD):
            block.idiom = _BACKWARD
        elif is_transform(block, Transform.UPDATE):
            ops = [op for step in net.tree.steps([block]) for op in net.ops_of(step)]
            name = next((op.facts["optimizer"] for op in ops if "optimizer" in op.facts), "")
            name = name or _optimizer(net, ops)
            block.idiom = Idiom(f"{name or 'optimizer'} update", Role.OP)
    for unit in net.current():
        if unit.op == "backward":
            group(net, [unit], _BACKWARD)


def _loss(net: Net, steps: list[Step]) -> str:
    """The name of a loss that has a single term, or ""."""
    units = (net.units[step.id] for step in steps if step.id in net.units)
    terms = [unit for unit in units if unit.is_learned and unit.op not in _AVERAGING]
    ops = [unit.op for unit in terms]
    if ops == ["sub", "square"] or (ops == ["sub", "pow"] and terms[1].number("right") == 2):
        return "squared error"
    if ops == ["log_softmax"]:
        return "cross-entropy"
    return _library_loss(ops[0]) if len(ops) == 1 else ""


def _optimizer(net: Net, ops: list[Node]) -> str:
    """Tells the common ones by how many arrays they keep for each parameter, and by their ops."""
    ops = sorted((op for op in ops if op.output().size > 1), key=lambda op: op.order)
    read = {e.source: net.traced[e.source] for op in ops for e in net.traced_into[op.id]}
    arrays = [node for node in read.values() if node.output().size > 1]
    params = {node.title for node in arrays if node.kind == NodeKind.PARAM}
    kept = {node.id for node in arrays if node.kind in (NodeKind.STATE, NodeKind.INPUT)}
    after = successors(edge for op in ops for edge in net.traced_into[op.id])
    moments = reach(kept, after)
    titles = {op.title for op in ops if op.kind == NodeKind.OP and (op.id in moments or not kept)}
    has_root = bool(titles & {"sqrt", "rsqrt"})
    if not params or not titles <= _ON_MOMENTS or len(kept) % len(params):
        return ""
    weights = {node.id for node in arrays if node.kind == NodeKind.PARAM}
    decays = {user for name in weights for user in after[name] if net.traced[user].title == "mul"}
    is_decoupled = decays and not any(net.traced[n].title == "sqrt" for n in reach(decays, after))
    known = {
        (0, False): "SGD",
        (1, False): "SGD with momentum",
        (2, True): "AdamW" if is_decoupled else "Adam",
    }
    return known.get((len(kept) // len(params), has_root), "")
