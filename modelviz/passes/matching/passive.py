"""Finds the steps that only hand values on: reshapes, splits, dropout that is off."""

import re
from collections import defaultdict
from collections.abc import Mapping

from modelviz.ir.graph import Edge, Node, NodeKind
from modelviz.ir.specs import Spec
from modelviz.passes.matching.op_names import CUTS, JOINS, LAYOUT, RESIZES
from modelviz.passes.records import Step
from modelviz.passes.vocabulary import op_name, picks_by_list

_JOINS_AND_CUTS = JOINS | CUTS
_MOVES = _JOINS_AND_CUTS | LAYOUT
_MANY_STEPS = 8
"""A loop of more may leave one row unread, as a decoder does with its last target."""
_MANY_SHARES = 8
"""Fewer parts of an array, such as q, k and v, each have a meaning of their own."""
_FIRST_AND_REST = {"[:,0]", "[:,1:]"}
"""If the first loses its axis, these take a class token from the others, and do not just split."""
_SYNONYMS = {"power": "pow", "multiply": "mul", "subtract": "sub", "negative": "neg"}
_SYNONYMS |= {"divide": "div", "true_divide": "div"}


def main_op(step: Step, ops: list[Node]) -> str:
    """The step's title, unless that is of a library's helper and hides what the ops do."""
    working = [op for op in ops if op.title not in LAYOUT]
    if working and step.title not in _MOVES:
        return _SYNONYMS.get(step.title, step.title)
    if any(op.title == "repeat" for op in ops):  # PyTorch's, unlike NumPy's, repeats the whole.
        return "tile"
    if step.title in CUTS and step.flops:
        return "matmul"
    if step.title in CUTS and {op.title for op in working} == {"rev"}:  # As in `x[::-1]`.
        return "rev"
    computing = [op for op in working if op.title not in _JOINS_AND_CUTS]
    if step.title in JOINS and computing:
        return op_name(Node("", computing[-1].title))
    if step.title in LAYOUT and step.title not in ("repeat", "tile") and working:
        return op_name(Node("", (computing or working)[-1].title))
    return step.title if step.title in _MOVES else "reshape"


def passive_steps(
    steps: Mapping[str, Step], op: dict[str, str], into: Mapping[str, list[Edge]]
) -> set[str]:
    """The ids of those among `steps`, given the main op of each and the edges into each.

    Copying each pixel of an image is no mere layout, and gets "upsample" for its op.
    """
    found = set()
    starts: dict[str, Spec] = {}
    cuts: dict[tuple[str, int], list[Step]] = defaultdict(list)
    joins = [step for step in steps.values() if op[step.id] in JOINS and step.kind == NodeKind.OP]
    gathering = {join.source for join in joins if join.source and into[join.id][2:]}
    for step in steps.values():
        edges = into[step.id]
        if step.kind != NodeKind.OP or step.weights or step.error or step.flops != 0 or not edges:
            continue
        name, given = op[step.id], steps[edges[0].source].output(edges[0].port)
        if name in JOINS and step.source in gathering:
            continue  # A dense block's first layer joins one tensor, and is like the others.
        is_unary = sum(not edge.loop for edge in edges) <= 1
        is_whole = is_unary and step.output().size == given.size
        start = starts.get(edges[0].source, given)
        if name in LAYOUT and _is_enlarged(start.shape, step.output().shape):
            op[step.id] = name if name == "tile" else "upsample"
            continue
        starts |= {step.id: start} if "repeat" in name else {}
        if (
            name in LAYOUT
            or _is_dropout_off(step)
            or (is_whole and _changes_nothing(step, name, given))
        ):
            found.add(step.id)
        elif is_unary and name in CUTS:
            cuts[edges[0].source, edges[0].port].append(step)
    for (source, port), parts in cuts.items():
        found.update(step.id for step in _handing_on(parts, steps[source].output(port).size))
    shares = {join.id for join in joins if _joins_parts(join, steps, into, found)}
    if shares:
        shares -= {edge.source for name in op if op[name] not in CUTS for edge in into[name]}
    return found | shares | {join.id for join in joins if rejoins(join, steps, into)}


def _joins_parts(
    join: Step, steps: Mapping[str, Step], into: Mapping[str, list[Edge]], passive: set[str]
) -> bool:
    """Whether it joins a few of the many parts that one array is dealt out in. If that is only cut
    up again, it is a block's share, as of the modulations that one layer has made for all."""
    whole = _whole_behind(join, steps, into)
    are_passive = all(edge.source in passive for edge in into[join.id])
    return whole is not None and are_passive and _MANY_SHARES * join.output().size <= whole.size


def _whole_behind(
    join: Step, steps: Mapping[str, Step], into: Mapping[str, list[Edge]]
) -> Spec | None:
    """The one array from which all its operands were cut, if there is one."""
    cuts = [steps[edge.source] for edge in into[join.id]]
    wholes = {(edge.source, edge.port) for cut in cuts for edge in into[cut.id]}
    if len(wholes) != 1 or any(cut.title not in CUTS for cut in cuts):
        return None
    source, port = wholes.pop()
    return steps[source].output(port)


def rejoins(join: Step, steps: Mapping[str, Step], into: Mapping[str, list[Edge]]) -> bool:
    """Whether it puts together what was cut from one array, as in `concat(x[:4], x[4:])`."""
    if join.weights or join.error or _whole_behind(join, steps, into) != join.output():
        return False
    cuts = [steps[edge.source] for edge in into[join.id]]
    is_split = len({cut.id for cut in cuts}) == 1
    is_in_order = (
        [edge.port for edge in into[join.id]] == list(range(len(cuts[0].outputs)))
        if is_split
        else re.fullmatch(r"(\[[:,]*):(\d+)\]\1\2:\]", "".join(cut.part for cut in cuts))
    )
    return bool(is_in_order)


def _is_enlarged(before: tuple[int, ...], after: tuple[int, ...]) -> bool:
    """Whether two or more axes have grown by one factor, and the others are as they were."""
    pairs = [(old, new) for old, new in zip(before, after, strict=False) if old != new]
    factors = {new / old if old > 1 else 0 for old, new in pairs}
    return len(before) == len(after) > len(pairs) > 1 == len(factors) and min(factors) > 1


def _changes_nothing(step: Step, op: str, given: Spec) -> bool:
    """Whether a step that keeps the size of its only operand also keeps its numbers."""
    keeps_sides = op in RESIZES and step.output().shape == given.shape
    pads_nothing = op == "pad" and not shift_of(step)
    return is_identity(step) or op in JOINS or keeps_sides or pads_nothing or op == "einsum"


def shift_of(pad: Step) -> int:
    """The most that it puts before or after an axis. If it keeps its size, it cuts as much off."""
    amounts = pad.facts.get("pad") or pad.facts.get("padding_config", "")
    return max(map(int, re.findall(r"-?\d+", amounts)), default=0)


def is_identity(step: Step) -> bool:
    """Whether it hands on its input, as dropout that is off does, or scales that by 1."""
    sides = {"mul": ("right", "left"), "div": ("right",)}.get(_SYNONYMS.get(step.title, step.title))
    is_by_one = any((step.settings | step.facts).get(side) == "1" for side in sides or ())
    return is_by_one or step.title == "identity" or _is_dropout_off(step)


def _is_dropout_off(step: Step) -> bool:
    """One that is on is of the kind random, unless it drops everything."""
    is_total = step.settings.get("rate") in ("1", "1.0")
    return "dropout" in step.title and step.kind == NodeKind.OP and not is_total


def _handing_on(cuts: list[Step], size: int) -> list[Step]:
    """Those cuts of one array that select nothing: splits, and slices that share all of it out."""
    cuts = [step for step in cuts if not (step.output().size == size and picks_by_list(step))]
    splits = [step for step in cuts if step.outputs[1:] or step.output().size == size]
    slices = [step for step in cuts if not step.outputs[1:] and step.output().size != size]
    shared = sum({step.part or step.id: step.output().size for step in slices}.values())
    shared += slices[0].output().size if slices[_MANY_STEPS:] else 0
    takes_token = {step.part for step in slices} == _FIRST_AND_REST
    takes_token &= len({len(step.output().shape) for step in slices}) > 1
    return cuts if slices[1:] and shared >= size and not takes_token else splits
