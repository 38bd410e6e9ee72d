"""The loss, the backward pass and the optimizer of a train step, by name."""

import re
from collections import Counter, defaultdict
from functools import lru_cache

from msgspec.structs import replace

from modelviz.ir.facts import OPTIMIZER
from modelviz.ir.graph import GraphKind, Node, NodeKind, Transform
from modelviz.passes.matching.grouping import group
from modelviz.passes.matching.net import Net
from modelviz.passes.matching.op_names import LAYOUT, LOOKUPS, MASKING, PRODUCTS, SUMS, names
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
_LINEAR = LAYOUT | names("add sub mul")
_BACKWARD = Idiom("backward pass", Role.OP)


def find_loss(net: Net, unit: Unit) -> None:
    if unit.op and (name := _library_loss(unit.op)):
        group(net, [unit], Idiom(f"{name} loss", Role.POOL))


@lru_cache(maxsize=1024)
def _library_loss(op: str) -> str:
    return next((name for pattern, name in _LOSSES.items() if re.search(pattern, op)), "")


def find_phases(net: Net) -> None:
    """`mark_phases` has put a block around each, except around an older trace's backward op."""
    for block in net.tree.blocks():
        if is_transform(block, Transform.LOSS):
            steps = net.tree.steps([block])
            if not any(step.weights and step.flops != 0 for step in steps):
                block.idiom = Idiom(_loss(net, steps) or "loss", Role.POOL)
        elif is_transform(block, Transform.BACKWARD):
            block.idiom = _BACKWARD
        elif is_transform(block, Transform.UPDATE):
            ops = [op for step in net.tree.steps([block]) for op in net.ops_of(step)]
            block.idiom = Idiom(_optimizer(net, ops), Role.OP)
    for unit in net.current():
        if unit.op == "backward":
            group(net, [unit], _BACKWARD)
    if net.late:
        _name_results(net)


def _name_results(net: Net) -> None:
    """The members of a returned tuple have only numbers, as in `output.0.dense.kernel`."""
    members: dict[str, list[Step]] = defaultdict(list)
    for step in net.steps.values():
        if step.kind == NodeKind.OUTPUT and (number := re.match(r"output\.\d+", step.title)):
            members[number[0]].append(step)
    names = {prefix: _result_name(net, steps) for prefix, steps in members.items()}
    counts = Counter(names.values())
    for prefix, name in names.items():
        is_sure = name and counts[name] == 1 and (name != "opt_state" or counts["params"] == 1)
        for step in members[prefix] if is_sure else ():
            net.tree.change(replace(step, title=name + step.title.removeprefix(prefix)))


def _result_name(net: Net, steps: list[Step]) -> str:
    sources = (source for step in steps for source in net.before[step.id])
    around = (b for name in sources for b in net.tree.around(name) if b.kind == GraphKind.TRANSFORM)
    phases = {block.type for block in around}
    scalars = (not net.steps[name].output().shape for name in net.before[steps[0].id])
    if phases == {Transform.LOSS} and not steps[1:] and all(scalars):  # A pmap stacks them.
        return "loss"
    if phases != {Transform.UPDATE}:
        return ""
    if {"params", "opt_state"} <= {"".join(step.title.split(".")[2:3]) for step in steps}:
        return "state"
    is_updated = all(any(net.steps[name].weights for name in net.before[s.id]) for s in steps)
    arrays = sorted((step.output().shape, step.output().dtype) for step in steps)
    on_one_device = sorted((shape[1:], dtype) for shape, dtype in arrays)
    is_alike = sorted((w.shape, w.dtype) for w in net.weights.values()) in (arrays, on_one_device)
    return "params" if is_updated and is_alike else "opt_state"


def _loss(net: Net, steps: list[Step]) -> str:
    """The name of a loss that has a single term, or ""."""
    units = (net.units[step.id] for step in steps if step.id in net.units)
    terms = [unit for unit in units if unit.is_learned and unit.op not in _AVERAGING]
    ops = [unit.op for unit in terms]
    last = max(terms, key=lambda unit: unit.rank).op if terms else ""
    is_entropy = last == "log_softmax" or _library_loss(last) == "cross-entropy"
    if is_entropy and any(map(_compares_examples, terms)):
        return "cross-entropy of similarities"
    if len(ops) == 2 and ops[0] == "sub" and terms[1].is_square:
        return "squared error"
    if ops == ["log_softmax"]:
        return "cross-entropy"
    return _library_loss(ops[0]) if len(ops) == 1 else ""


def _compares_examples(unit: Unit) -> bool:
    """Whether it multiplies each of a batch's results with each, as a contrastive loss does."""
    is_square = len(unit.spec.shape) == 2 and len(set(unit.spec.shape)) == 1
    are_results = bool(unit.data) and all(value.unit.is_learned for value in unit.operands)
    return unit.op in PRODUCTS and is_square and are_results and not unit.has_weights


def _optimizer(net: Net, ops: list[Node]) -> str:
    """A library's optimizer is named in the trace. One's own is SGD if it only adds gradients."""
    if name := next((op.facts[OPTIMIZER] for op in ops if OPTIMIZER in op.facts), ""):
        return name
    read = (net.traced[edge.source] for op in ops for edge in net.traced_into[op.id])
    has_state = any(n.kind in (NodeKind.STATE, NodeKind.INPUT) and n.output().shape for n in read)
    is_linear = all(op.title in _LINEAR for op in ops if op.kind == NodeKind.OP)
    return "SGD" if is_linear and not has_state else "optimizer"
