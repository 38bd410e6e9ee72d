"""Views never lie: boxes are linked exactly where data flows between what they stand for."""

import copy
import itertools
import random
from collections import defaultdict
from xml.etree import ElementTree

import pytest
from random_graphs import PLUMBING_OPS, random_graph

from modelviz.emit.drawing import draw
from modelviz.emit.placement import placements, skeleton
from modelviz.emit.plan import Plan
from modelviz.emit.routes import route
from modelviz.ir.measure import params_of
from modelviz.ir.traverse import reach, successors
from modelviz.layout.run_graphviz import run_graphviz
from modelviz.view.options import PAGE, Options, picture_of, prepared
from modelviz.view.paths import matching

SEEDS = [seed for seed in range(50) if len(list(random_graph(seed).all_nodes())) < 300]


def every_combination(graph, rng):
    paths = [part.path for part in graph.walk() if part.kind == "module"]
    switches = itertools.product([None, rng.randrange(4)], *[[False, True]] * 5)
    for depth, ops, fold, focus, expand, collapse in switches:
        if not paths and (focus or expand or collapse):
            continue
        focused = rng.choice(paths) if focus else None
        within = [path for path in paths if path == focused] or paths
        patterns = {"expand": expand, "collapse": collapse}
        chosen = {
            name: (rng.choice(within),) if wanted else () for name, wanted in patterns.items()
        }
        yield Options(depth=depth, ops=ops, fold=fold, focus=focused, **chosen)


def drawn_links(picture):
    """Between what boxes stand for. A dot is just a bend in a line."""
    nodes = {node.id: node for node in picture.all_nodes()}
    after = successors(picture.edges)
    dots = {name: after[name] for name, node in nodes.items() if node.kind == "junction"}
    return {
        (frozenset(nodes[source].covers), frozenset(nodes[target].covers))
        for source in nodes.keys() - dots.keys()
        for target in reach(after[source], dots) - dots.keys()
    }


def true_links(graph, picture, vanished):
    boxes = defaultdict(set)
    for node in picture.all_nodes():
        for covered in node.covers:
            boxes[covered].add((frozenset(node.covers), node.kind))
    after = successors(graph.all_edges())
    through = {name: after[name] for name in vanished}
    return {
        (first, second)
        for source in list(boxes)
        for target in reach(after[source], through)
        for first, first_kind in boxes[source]
        for second, second_kind in boxes[target]
        if first_kind != "output" and second_kind != "input"
    }


@pytest.mark.parametrize("seed", SEEDS)
def test_every_view_of_a_random_graph_is_true(seed):
    graph = random_graph(seed)
    untouched = copy.deepcopy(graph)
    bases = {ops: prepared(graph, ops) for ops in (False, True)}
    traced = {node.id for node in graph.all_nodes()}
    for options in every_combination(graph, random.Random(seed)):
        base = bases[options.ops]
        shown = {covered for node in base.all_nodes() for covered in node.covers}
        if options.focus and options.focus not in {part.path for part in base.walk()}:
            continue
        if not {*options.expand, *options.collapse} <= {part.path for part in base.walk()}:
            continue  # Nothing but plumbing is in that module.
        picture = picture_of(base, options)
        part = matching(base, options.focus, "")[0] if options.focus else base
        inside = {covered for node in part.all_nodes() for covered in node.covers}
        covered = {name for node in picture.all_nodes() for name in node.covers}
        assert inside <= covered, options
        assert params_of(picture) == (params_of(part) if options.focus else graph.params), options

        def telling(links, inside=inside):
            return {(a, b) for a, b in links if a and b and a != b and (a | b) & inside}

        expected = true_links(graph, picture, traced - shown)
        assert telling(drawn_links(picture)) == telling(expected), options
    assert graph == untouched


@pytest.mark.parametrize("seed", SEEDS)
def test_no_op_that_depends_on_an_input_vanishes(seed):
    graph = random_graph(seed)
    inputs = [node.id for node in graph.all_nodes() if node.kind == "input"]
    live = reach(inputs, successors(graph.all_edges()))
    real = {
        n.id
        for n in graph.all_nodes()
        if n.id in live and n.title not in (*PLUMBING_OPS, "carry", "permute", "transpose")
    }
    assert real <= {name for node in prepared(graph, False).all_nodes() for name in node.covers}


def test_the_random_graphs_exercise_folds_loops_ranges_and_stubs():
    found = set()
    for seed in SEEDS:
        picture = picture_of(prepared(random_graph(seed), False), Options())
        parts = [*picture.walk(), *(node.inner for node in picture.all_nodes() if node.inner)]
        found |= {part.kind for part in parts} | {node.kind for node in picture.all_nodes()}
        found |= {"loop" for edge in picture.edges if edge.loop}
        assert len(list(picture.all_nodes())) <= PAGE.boxes
    assert found >= {"repeat", "range", "stub", "junction", "loop", "box"}


def default_pictures():
    return [picture_of(prepared(random_graph(seed), False), Options()) for seed in SEEDS[:14]]


def test_the_svg_has_every_line_of_the_picture():
    shown = default_pictures()
    for picture, drawing in zip(shown, draw(shown, Options()), strict=True):
        plan = Plan(picture)
        groups = ElementTree.fromstring(drawing.svg).iter("{http://www.w3.org/2000/svg}g")
        drawn = [g.get("data-name").split("->") for g in groups if g.get("class") == "edge"]
        wanted = [[plan.names[line.source], plan.names[line.target]] for line in plan.lines]
        assert sorted(map(sorted, drawn)) == sorted(map(sorted, wanted))


@pytest.mark.parametrize("direction", ["TB", "LR"])
def test_lines_avoid_boxes_and_share_a_way_only_with_their_kin(direction):
    plans = [Plan(picture, direction) for picture in default_pictures()]
    layouts = placements(plans, run_graphviz(list(map(skeleton, plans)), "json0"))
    routes = [(plan, route(plan, rects)) for plan, rects in zip(plans, layouts, strict=True)]
    assert sum(routed is None for _, routed in routes) <= 2
    for plan, routed in routes:
        spans = [
            (line, min(a[0], b[0]), min(a[1], b[1]), max(a[0], b[0]), max(a[1], b[1]))
            for line, path in (routed.paths.items() if routed else ())
            for a, b in itertools.pairwise(path)
        ]
        for _, left, low, right, high in spans:
            assert left == right or low == high
            for box in (routed.rects[name] for name in plan.nodes):
                is_beside = right <= box.left + 0.1 or left >= box.right - 0.1
                assert is_beside or high <= box.low + 0.1 or low >= box.high - 0.1
        for (first, *a), (second, *b) in itertools.combinations(spans, 2):
            across, along = sorted(min(a[i + 2], b[i + 2]) - max(a[i], b[i]) for i in (0, 1))
            if across >= 0 and along > 1:
                assert first.source == second.source or first.target == second.target
