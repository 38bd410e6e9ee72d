"""Values that are gathered along the edges of a graph and summed at their ends."""

from modelviz.ir.graph import NodeKind
from modelviz.passes.idioms.attention_facts import heads_fact
from modelviz.passes.matching.grouping import group, group_first
from modelviz.passes.matching.net import Net
from modelviz.passes.matching.op_names import LOOKUPS, SCATTERS
from modelviz.passes.matching.search import LONGEST, following, private, upstream
from modelviz.passes.matching.units import Unit
from modelviz.passes.records import Fact, Idiom, Role

GRAPH_ATTENTION = "graph attention"


def find_message_passing(net: Net, unit: Unit) -> None:
    """A scatter of messages, which are made of rows that the same number of indices has taken."""
    indices = [v.spec for v in unit.operands if v.spec.is_discrete and not v.unit.is_learned]
    if unit.op not in SCATTERS or not (indices and indices[0].shape and unit.spec.shape[1:]):
        return
    edges = indices[0].shape[0]
    units, gathers = _messages(net, unit, edges)
    if _normalises(unit) or not any(gather.spec.size > edges for gather in gathers):
        return
    places = [{v.key for v in u.operands if v.spec.is_discrete} for u in (unit, *gathers)]
    if all(own == places[0] for own in places):  # Each node gets only its own values back.
        return
    softmax = [v.unit for u in units if _normalises(u) for v in u.data if v.unit.op == "exp"]

    def is_side(other: Unit) -> bool:
        """Degrees, or what a node adds to the scores of its edges."""
        is_score = softmax and other.op in ("mul", "sum") and other.source
        return bool(is_score or (other.is_arithmetic and not other.is_learned))

    side = upstream((value.unit for found in units for value in found.operands), is_side)
    is_layer = not any(other.has_weights and other.idiom for other in units)
    within = (u.name for u in reversed(units) if u.role in (Role.ACTIVATION, Role.RANDOM))
    on_edges = ", ".join(dict.fromkeys(filter(None, within))) * is_layer
    facts: tuple[Fact, ...] = (
        _aggregation(unit),
        Fact("on edges", on_edges, "{} on each edge", is_quiet=not on_edges),
    )
    idiom = Idiom("message passing", Role.ATTENTION, facts, is_layer=is_layer)
    if softmax:
        facts = (heads_fact(softmax[0].spec.size // max(edges, 1)),)
        idiom = idiom._replace(name=GRAPH_ATTENTION, facts=facts)
    mean = following(unit, lambda u: u.op in ("div", "mul") and _learned_operands(u) == 1)[:1]
    side += upstream((value.unit for found in mean for value in found.operands), is_side)
    units += mean
    options = [[*units, *private(side, units)], units, _after(gathers, units)]
    options.append([unit, *private(units, [unit])])
    if group_first(net, options, idiom) and not is_layer:
        group(net, [unit], Idiom("aggregate at nodes", Role.POOL))
        for gather in gathers:
            group(net, [gather], Idiom("gather along edges", Role.OP))


def _aggregation(scatter: Unit) -> Fact:
    """What becomes of the messages that reach one node. A sum goes without saying."""
    said = f"{scatter.op} {scatter.step.facts.get('reduce', '')}"
    kind = next((kind for kind in ("max", "min", "mean", "prod") if kind in said), "sum")
    return Fact("aggregation", kind, "by {}", is_quiet=kind == "sum")


def _messages(net: Net, scatter: Unit, edges: int) -> tuple[list[Unit], list[Unit]]:
    """Back through all that has a row for each edge, as far as the gathers; and those."""
    units = [scatter]
    gathers: list[Unit] = []
    for unit in units:
        given = [value.unit for value in unit.data if not value.spec.is_discrete]
        if _is_gather(unit):
            totals = upstream(given, lambda u: _normalises(u) or _is_offset(u), 2)
            is_total = any(map(_normalises, totals))
            given, gathers = totals * is_total, gathers + [unit] * (not is_total)
        else:
            given = [u for u in given if u.spec.shape[:1] == (edges,) and not _is_taken(net, u)]
        fresh = [u for u in given if u not in units and u.step.kind != NodeKind.INPUT]
        fresh = [u for u in fresh if not _is_for_all_rounds(u, scatter)]
        units += fresh * (len(units) <= 2 * LONGEST)
    return units, gathers


def _after(gathers: list[Unit], units: list[Unit]) -> list[Unit]:
    """The gathers and those of the units that follow from them, unlike the edges' own state."""
    found = list(gathers)
    for unit in found:
        found += [reader for reader in unit.readers if reader in units and reader not in found]
    return found


def _is_for_all_rounds(unit: Unit, scatter: Unit) -> bool:
    """Whether it is a feature of the edges that calls after this one read too, as a distance is."""
    return not unit.is_learned and any(reader.rank > scatter.rank for reader in unit.readers)


def _is_taken(net: Net, unit: Unit) -> bool:
    """Whether it is part of an earlier round, which has handed on the state of the edges."""
    idioms = (block.idiom for block in net.tree.around(unit.step.id))
    return any(idiom and idiom.role == Role.ATTENTION for idiom in idioms)


def _learned_operands(unit: Unit) -> int:
    return sum(value.unit.is_learned for value in unit.operands) + unit.has_weights


def _is_gather(unit: Unit) -> bool:
    return unit.op in LOOKUPS and any(value.spec.is_discrete for value in unit.operands)


def _is_offset(unit: Unit) -> bool:
    return unit.op == "add" and len(unit.operands) == 1


def _normalises(unit: Unit) -> bool:
    """Whether it takes a sum or a maximum at each node only to hand it back to the same edges."""
    steps = following(unit, lambda u: _is_offset(u) or _is_gather(u)) if unit.op in SCATTERS else []
    last = steps[-1].reader if any(map(_is_gather, steps)) else None
    scores = {value.unit for value in unit.data}
    return bool(last and last.op in ("div", "sub") and any(v.unit in scores for v in last.data))
