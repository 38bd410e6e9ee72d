"""Removes the steps that are not the story: reshapes, masks, index arithmetic, constants."""

from collections import Counter, defaultdict

from modelviz.ir.graph import NodeKind
from modelviz.passes.idioms.sinusoids import is_sinusoidal
from modelviz.passes.matching.net import Net
from modelviz.passes.matching.op_names import CUTS, FLIPS, JOINS, MASKING, names
from modelviz.passes.matching.search import upstream
from modelviz.passes.matching.units import IMAGE_RANK, Unit, Value
from modelviz.passes.records import Block, Item, Role, Step
from modelviz.passes.regroup import rebuilt
from modelviz.passes.simplifying.merge_expressions import bridged
from modelviz.passes.vocabulary import THRESHOLDS

_FEW_STEPS = 3
"""A table that is read more often than this is in a loop."""
_ENDS = (NodeKind.INPUT, NodeKind.OUTPUT)
_SPLITS = CUTS - {"index", "select"}
"""These keep the order of what they take."""
_TO_PYTHON = names("item tolist numpy")
_CHOICES = names("argmax argmin argsort topk top_k sort categorical multinomial")


def side_work(net: Net) -> set[str]:
    """The ids of the steps that a figure leaves out, unless they lie within a layer."""
    kept = _discrete_results(net) | net.late
    found = net.side | _occasional_choices(net)
    masks: set[str] = set()
    for step in reversed(net.steps.values()):
        unit = net.units.get(step.id)
        if step.kind in _ENDS or step.error or step.flops != 0:
            continue
        if unit and (unit.merged or step.weights or step.id in kept):
            continue
        if unit and _makes_mask(net, unit, masks):
            masks.add(step.id)
        elif not unit or _is_aside(net, unit, masks) or _pads_for_skip(unit) or _cuts_nothing(unit):
            found.add(step.id)  # One with no unit hands on, or is a dead end.
    found |= masks
    is_all = all(step.kind in _ENDS or step.id in found for step in net.steps.values())
    return set() if is_all else found


def _makes_mask(net: Net, unit: Unit, masks: set[str]) -> bool:
    """Whether only attentions read it, as their mask, or steps that are known to make `masks`."""
    if unit.is_learned and not (unit.op in MASKING | CUTS or unit.op == "add"):
        return False
    users = [user.step.id for user in unit.users]
    return bool(users) and all((unit.step.id, u) in net.masks or u in masks for u in users)


def _is_aside(net: Net, unit: Unit, masks: set[str]) -> bool:
    """Whether it is a constant or index arithmetic. A choice that the model makes is neither."""
    if not (unit.is_live or unit.is_learned):
        return not _is_shown_constant(net, unit, masks)
    if unit.op in _TO_PYTHON:
        return _come_of_integers(unit.data)
    learned = [value.spec for value in unit.operands if value.unit.is_learned]
    is_choice = unit.op in _CHOICES and not all(spec.is_discrete for spec in learned)
    # What gathers choices stays too. Else each round of a decoder would have a line to all later.
    is_comparison = learned and sum(not value.spec.is_discrete for value in unit.data) > 1
    is_comparison = is_comparison or (unit.op in ("eq", "ne") and _scores_a_choice(unit))
    is_data = is_choice or len(learned) > 1 or is_comparison or unit.step.kind == NodeKind.RANDOM
    is_data = is_data or _is_threshold(unit)
    is_reversal = unit.op in FLIPS and any(reader.name == "Embedding" for reader in unit.readers)
    return _is_discrete(unit.step) and not (is_data or is_reversal)


def _is_threshold(unit: Unit) -> bool:
    """Whether it makes zeros and ones of activations, and those go on as numbers, as spikes do."""
    if unit.op not in THRESHOLDS or len(unit.data) != 1:
        return False
    is_of_activations = unit.data[0].unit.is_learned and not unit.data[0].spec.is_discrete
    readers = (reader for reader in unit.readers if not reader.spec.is_discrete)
    return is_of_activations and any(
        reader.role in (Role.LINEAR, Role.CONV) or reader.op in ("mul", "add", "sub", "mean")
        for reader in readers
    )


def _scores_a_choice(comparison: Unit) -> bool:
    """Whether it holds the model's choice against an input, as an accuracy does."""
    given = [value.unit for value in comparison.data]
    return any(u.op in _CHOICES for u in given) and any(
        u.step.kind == NodeKind.INPUT for u in given
    )


def _occasional_choices(net: Net) -> set[str]:
    """The `argmax` between some steps of a decoder but not all, as with teacher forcing by chance.

    With a box for each, no two steps would be alike.
    """
    lookups, fed = Counter[frozenset[str]](), defaultdict(list)
    for unit in (unit for unit in net.current() if unit.name == "Embedding"):
        table = frozenset(name for step in unit.steps for name in step.weights)
        lookups[table] += 1
        if (choice := unit.source) and choice.op == "argmax" and choice.reader is unit:
            fed[table].append(choice.step.id)
    steps = {table: count - 1 for table, count in lookups.items()}  # The first token is given.
    return {
        name
        for table, names in fed.items()
        if len(names) < steps[table] >= _FEW_STEPS
        for name in names
    }


def _cuts_nothing(unit: Unit) -> bool:
    """Whether it cuts an array at places that the data gives, and keeps all of it, as where packed
    images or their windows are split."""
    if unit.op not in _SPLITS or not unit.is_arithmetic:
        return False
    sizes = [value.spec.size for value in unit.data if value.spec and not value.spec.is_discrete]
    is_whole = sizes == [sum(spec.size for spec in unit.step.outputs)]
    return is_whole and _come_of_integers(unit.data[1:])


def _come_of_integers(values: list[Value]) -> bool:
    """Whether no float leads to them. A line that goes on from one would seem to carry data."""
    making = upstream((value.unit for value in values), lambda unit: unit.is_live)
    return all(unit.spec.is_discrete or unit.op in _TO_PYTHON for unit in making)


def _pads_for_skip(unit: Unit) -> bool:
    """Whether it pads an image by the one pixel that an odd size has lost, to meet its skip."""
    join = unit.reader if unit.op == "pad" and unit.data else None
    if not (join and join.op in JOINS) or len(shape := unit.spec.shape) < IMAGE_RANK:
        return False
    if join.spec.shape[2:-1] != shape[2:-1]:  # A skip is joined along the channels.
        return False
    sizes = zip(unit.data[0].spec.shape, shape, join.spec.shape, strict=False)
    return all(new - old in (0, new % 2 * (new == joined)) for old, new, joined in sizes)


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


def _is_shown_constant(net: Net, unit: Unit, masks: set[str]) -> bool:
    """Whether it is a result, floats that are added to the data, or waves that are joined to it."""
    if any(user.step.kind == NodeKind.OUTPUT for user in unit.users):
        return True
    is_table = not unit.spec.is_discrete and sum(size > 1 for size in unit.spec.shape) > 1
    ops = {u.op for u in unit.users if u.is_live and not u.merged and u.step.id not in masks}
    return is_table and ("add" in ops or ("concat" in ops and is_sinusoidal(net, unit)))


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
        lost: list[Item] = [step for step in part.nodes if step.id in gone]
        lost += (inner for inner in part.subgraphs if not (inner.nodes or inner.subgraphs))
        for item in lost:
            part.weights, part.turns = part.weights | item.weights, part.turns.union(item.turns)
        part.nodes = [step for step in part.nodes if step.id not in gone]
        part.subgraphs = [inner for inner in part.subgraphs if inner.nodes or inner.subgraphs]
        return part

    order = {step.id: step.order for step in block.all_nodes()}
    kept = {name: name for name in order if name not in gone}
    return rebuilt(block, without, dict.fromkeys(bridged(block.edges, kept, order)))
