"""Views never lie: boxes are linked exactly where data flows between what they stand for."""

import copy
import itertools
import math
import random
from collections import Counter
from functools import cache

import pytest
from drawn import items, labels
from random_graphs import PLUMBING_OPS, random_graph
from random_models import EDITS, FAMILIES, random_model
from truth import covered_by, untruths

import modelviz
from modelviz.ir.measure import params_of
from modelviz.ir.traverse import reach, successors
from modelviz.view.choosing.choose import chosen_view
from modelviz.view.choosing.fitting import Fitting
from modelviz.view.outlining import outline_of
from modelviz.view.paths import focused

SEEDS = [seed for seed in range(50) if len(list(random_graph(seed).all_nodes())) < 300]
MODELS = range(2 * len(FAMILIES))
model = cache(random_model)


def with_room_for(count, diagram):
    """Chooses as if a page held so many boxes. That reaches many choices, and needs no layout."""
    outline = outline_of(diagram._model, diagram._options)

    class Counting(Fitting):
        def strain(self, view, most):
            return math.inf if list(view.boxes())[count:] else 0

    diagram._view = chosen_view(outline, diagram._options, Counting())
    return diagram


def every_combination(diagram, rng):
    """Modules that hold nothing but plumbing cannot be named, and are left out."""
    paths = [part.path for part in diagram._model.simple.walk() if part.kind == "module"]
    switches = itertools.product([None, rng.randrange(4)], *[[False, True]] * 5)
    for depth, ops, fold, focus, expand, collapse in switches:
        if not paths and (focus or expand or collapse):
            continue
        target = rng.choice(paths) if focus else None
        within = [path for path in paths if path == target] or paths
        patterns = {"expand": expand, "collapse": collapse}
        chosen = {name: rng.choice(within) for name, wanted in patterns.items() if wanted}
        yield {"depth": depth, "ops": ops, "fold": fold, "focus": target, **chosen}


@pytest.mark.parametrize("seed", SEEDS)
def test_every_view_of_a_random_graph_is_true(seed):
    diagram = modelviz.Diagram(random_graph(seed))
    untouched, rng = copy.deepcopy(diagram.graph), random.Random(seed)
    for options in every_combination(diagram, rng):
        view = with_room_for(rng.choice([6, 15, 40, 72]), diagram.view(**options))
        assert not list(untruths(view)), options
        whole = diagram._model.raw if options["ops"] else diagram._model.simple
        part = focused(whole, options["focus"]) if options["focus"] else diagram.graph
        assert params_of(view.picture) == params_of(part), options
    assert diagram.graph == untouched


@pytest.mark.parametrize("seed", SEEDS)
def test_no_op_that_depends_on_an_input_vanishes(seed):
    graph = random_graph(seed)
    inputs = [node.id for node in graph.all_nodes() if node.kind == "input"]
    live = reach(inputs, successors(graph.all_edges()))
    plumbing = (*PLUMBING_OPS, "carry", "permute", "transpose")
    real = [node for node in graph.all_nodes() if node.id in live and node.title not in plumbing]
    diagram = modelviz.Diagram(graph)
    assert {node.id for node in real} <= covered_by(diagram._model.simple)
    calls = Counter(node.call_id for node in graph.all_nodes())
    lone = (
        n for n in real if n.title != "concatenate" and (not n.call_id or calls[n.call_id] == 1)
    )
    assert {node.id for node in lone} <= covered_by(with_room_for(40, diagram).picture)
    assert {node.id for node in graph.all_nodes()} == covered_by(diagram.view(ops=True).picture)


@pytest.mark.parametrize("page", ["paper", "column", "slide", "none"])
@pytest.mark.parametrize("seed", range(len(FAMILIES)))
def test_the_figure_of_a_random_model_is_true(seed, page):
    assert not list(untruths(model(seed).view(page=page)))


@pytest.mark.parametrize("seed", MODELS)
def test_every_choice_of_boxes_for_a_random_model_is_true(seed):
    for count in range(4, 72, 6):
        assert not list(untruths(with_room_for(count, model(seed).view()))), count


@pytest.mark.parametrize("edit", EDITS)
@pytest.mark.parametrize("seed", range(len(FAMILIES)))
def test_a_count_never_hides_that_one_block_differs(seed, edit):
    """The odd block must change what the figure says, or be drawn apart from all the others."""
    plain, edited = model(seed), random_model(seed, edit)
    assert not list(untruths(edited))
    assert labels(edited) != labels(plain) or "not all equal" in "".join(labels(edited))


def test_the_random_graphs_and_models_reach_every_kind_of_box_frame_and_link():
    diagrams = [with_room_for(15, modelviz.Diagram(random_graph(seed))) for seed in SEEDS]
    diagrams += map(model, MODELS)
    found = set()
    for diagram in diagrams:
        panels = diagram._view.panels
        found |= {item.form for item in items(diagram)}
        found |= {item.uses[0].kind for item in items(diagram) if item.uses}
        found |= {"line round" for panel in panels for link in panel.links if link.loop}
        found |= {"mixed calls" for box in diagram._view.boxes() if box.calls[1:]}
        found |= {"shared panel" for panel in panels if panel.content.uses[1:]}
    assert found >= {"repeat", "stage", "range", "idiom", "stub", "port", "loop", "copies"}
    assert found >= {"line round", "mixed calls", "shared panel"}


@pytest.mark.parametrize("place", [0, -1])
def test_the_check_notices_a_lost_line_and_a_false_one(place):
    diagram = model(0).view()
    links = diagram._view.panels[place].links
    link = links.pop(len(links) // 2)
    assert list(untruths(diagram))
    links += [link, link._replace(source=link.target, target=link.source)]
    assert list(untruths(diagram))
