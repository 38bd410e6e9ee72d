"""Questions that tests ask of a model in which idioms are recognised."""

import copy
from dataclasses import replace

import modelviz
from modelviz.ir.measure import flops_of, params_of
from modelviz.ir.traverse import reach, successors
from modelviz.passes.pipeline import recognised, simplified
from modelviz.passes.records import Step


def assert_true_to(traced, cuts_calls=True):
    """Returns the outline, having checked its edges, its totals and its groups."""
    simple = simplified(traced)
    untouched = copy.deepcopy(simple)
    outline = recognised(simple, traced, cuts_calls=cuts_calls)
    assert simple == untouched
    assert (params_of(outline), flops_of(outline)) == (params_of(simple), flops_of(simple))
    assert list(outline.all_edges()) == outline.edges

    steps = [step.id for step in outline.all_nodes()]
    kept = set(steps)
    assert len(kept) == len(steps)
    assert {s.id for s in simple.all_nodes() if s.kind in ("input", "output") or s.error} <= kept
    after = successors(simple.edges)
    hidden = {source: targets for source, targets in after.items() if source not in kept}
    paths = {(step, end) for step in kept for end in reach(after[step], hidden) & kept}
    assert {(edge.source, edge.target) for edge in outline.edges} == paths

    forward = successors(edge for edge in outline.edges if not edge.loop)
    for block in outline.walk():
        if block.kind == "idiom":
            inside = {step.id for step in block.all_nodes()}
            left = {target for step in inside for target in forward[step]} - inside
            assert not reach(left, forward) & inside
            assert not any(s.kind in ("input", "output") or s.error for s in block.all_nodes())
    return outline


def said(idiom):
    facts = [fact.form.format(fact.value) for fact in idiom.facts if not fact.is_quiet]
    return " · ".join([", ".join([idiom.name, *facts]), *idiom.then])


def boxes(block):
    """What each box would say, in order, if all but layers were open. An open idiom ends in ":"."""
    found = []
    for item in block.items():
        if isinstance(item, Step):
            found += [item.title] * (item.kind not in ("input", "output"))
        elif item.idiom and item.idiom.is_layer:
            found.append(said(item.idiom))
        else:
            found += [said(item.idiom) + ":", *boxes(item)] if item.idiom else boxes(item)
    return found


def read(model, *inputs, **options):
    """The boxes of a model, which is given arrays with these specs."""
    given = [modelviz.spec(one) if isinstance(one, str) else one for one in inputs]
    return boxes(assert_true_to(modelviz.trace(model, *given, **options).graph))


def damaged(graph, rng):
    """The trace, with some of its ops, shapes, settings and wires changed in place."""
    nodes = sorted(graph.all_nodes(), key=lambda node: node.order)
    ops, by_id = [node for node in nodes if node.kind == "op"], {node.id: node for node in nodes}
    for op in rng.choices(ops, k=1 + len(ops) // rng.choice([5, 30, 100])):
        other = rng.choice(ops)
        match rng.randrange(12):
            case 0 | 1 | 2 | 3:
                op.title, op.call = other.title, other.call
            case 4 | 5:
                op.outputs = other.outputs
            case 6 | 7:
                op.outputs = (modelviz.spec(rng.choice(["f32[]", "f32[0]", "i32[3]"])),)
            case 8 | 9:
                op.settings, op.flops = other.settings, other.flops
            case 10:
                op.outputs, op.error = (), "failed"
    for part in graph.walk():
        for place, edge in reversed(list(enumerate(part.edges))):
            if rng.random() < 0.01:
                del part.edges[place]
            elif rng.random() < 0.01 and not edge.loop and by_id[edge.target].kind == "op":
                earlier = [op for op in ops if op.order < by_id[edge.target].order][-8:]
                if earlier and not by_id[edge.target].call_id:
                    part.edges[place] = replace(edge, source=rng.choice(earlier).id, port=0)
    return graph
