"""Names the loss, the backward pass, the update and the results of a train step."""

import re
from collections import Counter, defaultdict

from msgspec.structs import replace

from modelviz.ir.facts import RETURNED_AS
from modelviz.ir.graph import GraphKind, NodeKind, Transform
from modelviz.passes.idioms.losses import loss_idiom
from modelviz.passes.idioms.update import Updates
from modelviz.passes.matching.grouping import group
from modelviz.passes.matching.net import Net
from modelviz.passes.records import Idiom, Role, Step
from modelviz.passes.vocabulary import is_transform

_BACKWARD = Idiom("backward pass", Role.OP)
_ABBREVIATION = 2
"""A variable of more letters, such as `acc`, says what a returned number is."""


def find_phases(net: Net) -> None:
    """`mark_phases` has put a block around each, except around an older trace's backward op."""
    updates = []
    for block in net.tree.blocks():
        if is_transform(block, Transform.LOSS):
            steps = net.tree.steps([block])
            if not any(step.weights and step.flops != 0 for step in steps):
                block.idiom = loss_idiom(net, steps)
        elif is_transform(block, Transform.BACKWARD):
            block.idiom = _BACKWARD
        elif is_transform(block, Transform.UPDATE):
            updates.append(block)
    for unit in net.current():
        if unit.op == "backward":
            group(net, [unit], _BACKWARD)
    if updates:
        describe = Updates(net).idiom
        for block in updates:
            block.idiom = describe(block)
    if net.late:
        has_state = not all(block.idiom and block.idiom.name == "SGD" for block in updates)
        _name_results(net, has_state)


def _name_results(net: Net, has_state: bool) -> None:
    """The members of a returned tuple have only numbers, as in `output.0.dense.kernel`."""
    members: dict[str, list[Step]] = defaultdict(list)
    for step in net.steps.values():
        if step.kind == NodeKind.OUTPUT and (number := re.match(r"output\.\d+", step.title)):
            members[number[0]].append(step)
    names = {prefix: _result_name(net, steps) for prefix, steps in members.items()}
    counts = Counter(names.values())
    for prefix, name in names.items():
        is_sure = name and counts[name] == 1
        is_state = has_state or not any(step.output().shape for step in members[prefix])
        is_sure = is_sure and (name != "opt_state" or (is_state and counts["params"] == 1))
        for step in members[prefix] if is_sure else ():
            net.tree.change(replace(step, title=name + step.title.removeprefix(prefix)))


def _result_name(net: Net, steps: list[Step]) -> str:
    sources = (source for step in steps for source in net.before[step.id])
    around = (b for name in sources for b in net.tree.around(name) if b.kind == GraphKind.TRANSFORM)
    phases = {block.type for block in around}
    scalars = (not net.steps[name].output().shape for name in net.before[steps[0].id])
    if phases == {Transform.LOSS} and not steps[1:] and all(scalars):  # A pmap stacks them.
        own = steps[0].facts.get(RETURNED_AS, "")
        return "loss" if own == "loss" or len(own) <= _ABBREVIATION else ""
    if phases != {Transform.UPDATE}:
        return ""
    if {"params", "opt_state"} <= {"".join(step.title.split(".")[2:3]) for step in steps}:
        return "state"
    is_updated = all(any(net.steps[name].weights for name in net.before[s.id]) for s in steps)
    arrays = sorted((step.output().shape, step.output().dtype) for step in steps)
    on_one_device = sorted((shape[1:], dtype) for shape, dtype in arrays)
    weights = Counter((w.shape, w.dtype) for w in net.weights.values())  # Some may be frozen.
    is_alike = Counter(arrays) <= weights or Counter(on_one_device) <= weights
    return "params" if is_updated and is_alike else "opt_state"
