"""Holds a view against its trace. Each function yields what is untrue, so none should yield."""

import copy
from collections import Counter, defaultdict
from functools import cache
from itertools import groupby

from modelviz.analysis.running_statistics import returned_statistics
from modelviz.ir.traverse import predecessors, reach, successors
from modelviz.passes.simplifying.drop_statistics import without_statistics
from modelviz.passes.vocabulary import is_backward
from modelviz.view.records import Calling, Form


def covered_by(item):
    steps = item.all_nodes() if hasattr(item, "subgraphs") else [item]
    return {name for step in steps for name in step.covers}


def untruths(diagram):
    view, options, outline = diagram._view, diagram._options, diagram._outline
    hidden = {name for number in outline.hidden for name in outline.steps[number].covers}
    shown = {name for box in view.panels[0].content.boxes() for name in box.covers}
    graph = diagram.graph if options.ops else _without_idle_statistics(diagram.graph, outline)
    if options.focus:  # What lies far from the focus is not shown, but has not vanished either.
        model = diagram._model
        bases = [model.raw] if options.ops else [model.recognised, model.simple]
        yield from min((list(_untruths(view, graph, covered_by(b))) for b in bases), key=len)
    else:
        yield from _lost(diagram.graph, shown | hidden)
        yield from (f"{name} is hidden, but has a box" for name in hidden & shown)
        ends = {node.id for node in diagram.graph.nodes if node.kind in ("input", "output")}
        yield from _untruths(view, graph, shown | hidden & ends)  # Panels keep their ports.


def _without_idle_statistics(graph, outline):
    wishes = outline.wishes
    is_default = not (wishes.is_literal or wishes.expand or wishes.collapse or wishes.focus)
    is_default = is_default and not outline.overlay.marks
    returned = returned_statistics(graph) if is_default else ()
    kept = [edge for edge in without_statistics(graph) if edge not in returned]
    nodes, before = {node.id: node for node in graph.all_nodes()}, predecessors(graph.all_edges())
    for edge in returned:  # Whatever the product's rule is, they come straight from a state.
        origins = before[edge.source] if nodes[edge.source].kind == "op" else [edge.source]
        assert {nodes[name].kind for name in origins} == {"state"}
    if len(kept) == len([*graph.all_edges()]):
        return graph
    graph = copy.deepcopy(graph)
    for part in graph.walk():
        part.edges = kept if part is graph else []
    return graph


def _flows(graph, shown, without=frozenset()):
    """By shown node, the shown nodes that it feeds: directly, or through nodes that are not.

    The edges that go round the loops in `without` do not count.
    """
    after = successors(edge for edge in graph.all_edges() if edge.loop not in without)
    hidden = {source: targets for source, targets in after.items() if source not in shown}
    return {source: reach(after[source], hidden) & shown for source in shown}


def _lost(graph, shown):
    """Inputs and outputs must be shown, and all work that turns the one into the other."""
    nodes, edges = list(graph.all_nodes()), list(graph.all_edges())
    before = defaultdict(list)
    for edge in edges:
        before[edge.target].append(edge.source)
    live = reach((node.id for node in nodes if node.kind == "input"), successors(edges))
    live &= reach((node.id for node in nodes if node.kind == "output"), before)
    for node in nodes:
        is_work = node.id in live and (node.flops or node.error)
        if (is_work or node.kind == "output") and node.id not in shown:
            yield f"no box covers {node.title} ({node.id})"


def _untruths(view, graph, shown):
    ids = Counter(box.id for box in view.boxes())
    yield from (f"two boxes have the id {name}" for name, count in ids.items() if count > 1)
    flows_without = cache(lambda loops: _flows(graph, shown, loops))
    flows, feeders = flows_without(frozenset()), defaultdict(set)
    yield from _overview_faults(view.panels[0], flows)
    for source, targets in flows.items():
        for target in targets:
            feeders[target].add(source)
    idle = _with_idle_results(graph)
    late = {node.id for part in graph.walk() if is_backward(part) for node in part.all_nodes()}
    # What is saved for the backward pass leaves a box of the overview, and has no port in a panel.
    flows = {name: targets if name in late else targets - late for name, targets in flows.items()}
    looping = {edge.loop for edge in graph.all_edges()}
    loops = {g.id: {node.id for node in g.all_nodes()} for g in graph.walk() if g.id in looping}
    for panel in view.panels[1:]:
        for use in panel.content.uses:
            inside, own = covered_by(use) & shown, {part.id for part in use.walk()}
            around = frozenset(k for k, nodes in loops.items() if inside <= nodes and k not in own)
            inner = {name: flows_without(around)[name] & inside for name in inside}
            faults = _use_faults(panel, inner, flows, feeders, idle, is_in_loop=bool(around))
            yield from (f"({panel.letter}) in {use.path or use.id}: {fault}" for fault in faults)
    yield from _call_faults(view, shown)


def _with_idle_results(graph):
    """The nodes of which a result leads nowhere, as the last state of a recurrence may."""
    edges = list(graph.all_edges())
    needed = reach((n.id for n in graph.all_nodes() if n.kind == "output"), predecessors(edges))
    read = {(edge.source, edge.port) for edge in edges if edge.target in needed}
    several = (node for node in graph.all_nodes() if node.outputs[1:])
    return {n.id for n in several if any((n.id, i) not in read for i in range(len(n.outputs)))}


def _originals(panel):
    """By id, the first box that covers the same. A stand-in is one more drawing of that box."""
    first = {}
    boxes = sorted(panel.content.boxes(), key=lambda box: box.form == Form.STUB)
    return {
        box.id: first.setdefault((box.covers, _is_outlet(box, panel), _port_key(box)), box)
        for box in boxes
    }


def _port_key(box):
    """Two ports may lead to one traced node, and a port's stand-in has its title and result."""
    return (box.title, box.result, box.id * (not box.title)) if not box.uses else None


def _is_outlet(box, panel):
    is_end = box.uses[0].kind == "output" if box.uses else True
    return is_end and any(link.target == box.id for link in panel.links)


def _drawn(panel):
    boxes = _originals(panel)
    return {(boxes[link.source], boxes[link.target]) for link in panel.links}


def _flowing(covers, flows):
    """The pairs of boxes between whose `covers` data flows."""
    owners = defaultdict(list)
    for box, names in covers.items():
        for name in names:
            owners[name].append(box)
    return {
        (first, second)
        for source, firsts in owners.items()
        for target in flows.get(source, ())
        for second in owners.get(target, ())
        for first in firsts
    }


def _compared(drawn, true):
    yield from (f"{a.title} → {b.title} is false" for a, b in drawn - true)
    yield from (f"{a.title} → {b.title} is lost" for a, b in true - drawn if a is not b)


def _overview_faults(panel, flows):
    def may_link(first, second):
        """The neighbours of a focus stand only for what enters and what leaves."""
        kinds = first.uses[0].kind, second.uses[0].kind
        is_between_neighbours = "input-" in first.id and "output-" in second.id
        return kinds[0] != "output" and kinds[1] != "input" and not is_between_neighbours

    covers = {box: box.covers for box in _originals(panel).values()}
    yield from _compared(_drawn(panel), {p for p in _flowing(covers, flows) if may_link(*p)})


def _use_faults(panel, inner, flows, feeders, idle, is_in_loop):
    """`inner` has the flows within this use. What goes round a loop around it leaves and enters."""
    boxes, drawn = _originals(panel).values(), _drawn(panel)
    covers = {box: inner.keys() & box.covers for box in boxes if box.uses}
    if set().union(*covers.values()) != inner.keys():
        yield "its boxes do not cover it"
    lacked = [box for box, names in covers.items() if not names]
    for box in sorted(lacked, key=lambda box: box.form == Form.SUM):
        said = " ".join((*panel.content.lines, *box.lines))
        if "optional" not in said and "only where" not in said:
            yield f"it lacks {box.title}, which is not told"
        drawn = _led_past(box, drawn)
    yield from _compared({(a, b) for a, b in drawn if a.uses and b.uses}, _flowing(covers, inner))

    leaving = {box for box, names in covers.items() if any(flows[n] - inner[n] for n in names)}
    left = {a for a, b in drawn if not b.uses}
    yield from (f"what leaves {box.title} is lost" for box in leaving - left)
    if not is_in_loop:  # There, one node may feed another both in this round and in the next.
        unread = {box for box in left if not any(a is box and b.uses for a, b in drawn)}
        unread |= {box for box in left if not idle.isdisjoint(covers[box])}
        yield from (f"nothing leaves {box.title}" for box in left - leaving - unread)
    readers, inlets = defaultdict(set), defaultdict(set)
    for box, names in covers.items():
        for source in {s for name in names for s in feeders[name] if name not in inner.get(s, ())}:
            readers[source].add(box)
    for port, box in drawn:
        if not port.uses:
            inlets[port].add(box)
    for boxes in readers.values():
        if not boxes <= set().union(*(f for f in inlets.values() if is_in_loop or f <= boxes)):
            yield f"no inlet feeds just {sorted(box.title for box in boxes)}"
    lackable = {port for port in inlets if port.lines}  # Its note says which uses have it.
    for fed in () if is_in_loop else (inlets[port] for port in inlets.keys() - lackable):
        if not any(fed <= boxes for boxes in readers.values()):
            yield f"nothing feeds all of {sorted(box.title for box in fed)}"


def _led_past(box, drawn):
    """The lines of a use that lacks a box. One without a sum has no residual either."""
    sources = {a for a, b in drawn if b is box}
    if box.form == Form.SUM:
        after = {a: [d for c, d in drawn if c is a] for a, _ in drawn}
        sources = {a for a in sources if len(reach([a], after) & sources) == 1}
    past = {(source, b) for a, b in drawn if a is box for source in sources}
    return {pair for pair in drawn if box not in pair} | past


def _call_faults(view, shown):
    """A box's letters are those of the panels that show its blocks, in every use of its own."""
    uses = [
        (panel.letter, use.order, covered_by(use) & shown, {part.id for part in use.walk()})
        for panel in view.panels[1:]
        for use in panel.content.uses
    ]
    uses.sort(key=lambda use: use[1])
    called = set()
    for panel in view.panels:
        outer = [covered_by(use) for use in panel.content.uses] if panel.letter else [None]
        for box in (box for box in panel.content.boxes() if box.calls):
            drawn = (call for call in box.calls if call.letter)
            if not (said := [call.letter for call in drawn for _ in range(call.times)]):
                continue
            called.update(said)
            for around in outer:
                names = set(box.covers) if around is None else around.intersection(box.covers)
                if not names:  # This use lacks the box.
                    continue
                held = [use for use in uses if use[2] <= names and use[0] != panel.letter]
                held = [a for a in held if not any(a[2] < b[2] or a[3] < b[3] for b in held)]
                true = [letter for letter, *_ in held]
                if box.calling == Calling.EITHER:
                    yield from (f"{box.title} holds ({t}), untold" for t in true if t not in said)
                    continue
                rounds = len(true) // len(said)
                tidy = {Calling.IN_ORDER: list, Calling.HELD: set}.get(box.calling, sorted)
                if tidy(true) != tidy(said * max(rounds, 1)):
                    yield f"{box.title} calls {_runs(said)}, but holds {_runs(true)}"
    if called != {panel.letter for panel in view.panels[1:]}:
        yield f"the boxes call {sorted(called)}, of {len(view.panels) - 1} panels"


def _runs(letters):
    return [(letter, len(list(run))) for letter, run in groupby(letters)]
