"""Every figure is drawn cleanly, on every page. `geometry.misdrawn` says what that means."""

import math
from functools import cache

import pytest
from geometry import lines_in, misdrawn
from random_graphs import random_graph
from random_models import FAMILIES, random_model

import modelviz
from modelviz.layout.scene import Group, placed
from modelviz.view.records import Box, Link

SEEDS = [seed for seed in range(24) if len(list(random_graph(seed).all_nodes())) < 150]
PAGES = ["paper", "column", "slide"]
model = cache(random_model)


@pytest.mark.parametrize("page", PAGES)
@pytest.mark.parametrize("seed", range(len(FAMILIES)))
def test_a_random_model_is_drawn_cleanly_within_its_page(seed, page):
    diagram = model(seed).view(page=page)
    assert not list(misdrawn(diagram))
    assert diagram._figure.scene.fits_page


@pytest.mark.parametrize(
    "options", [{}, {"page": "slide"}, {"depth": 9}, {"ops": True, "direction": "LR"}], ids=str
)
@pytest.mark.parametrize("seed", SEEDS)
def test_a_random_graph_is_drawn_cleanly(seed, options):
    assert not list(misdrawn(modelviz.Diagram(random_graph(seed)).view(**options)))


def places(diagram):
    """The middle of each box of the overview, by its name."""
    shown = set(diagram._view.panels[0].content.boxes())
    groups = (g for g in diagram._figure.scene.groups if isinstance(g.subject, Box))
    return {
        g.subject.uses[0].title or g.subject.id: g.marks[0].rect.centre
        for g in groups
        if g.subject in shown and g.subject.form != "stub"
    }


def test_nested_skips_make_a_u():
    at = places(model(list(FAMILIES).index("u")))
    assert at["down_0"][0] < at["up_0"][0]
    assert at["down_0"][1] < at["down_1"][1] < at["middle"][1] > at["up_1"][1] > at["up_0"][1]


@pytest.mark.parametrize("family", ["translator", "twins"])
def test_two_towers_stand_side_by_side(family):
    scene = model(list(FAMILIES).index(family))._figure.scene
    stacks = [g for g in scene.groups if getattr(g.subject, "copies", 1) > 1]
    first, second = sorted(group.marks[0].rect for group in stacks[:2])
    assert first.right < second.left
    assert first.top < second.bottom
    assert second.top < first.bottom


def test_a_long_chain_is_wrapped_into_columns():
    scene = model(list(FAMILIES).index("chain"))._figure.scene
    assert any(points[0][1] - points[-1][1] > scene.height / 4 for _, points in lines_in(scene))


def test_the_check_notices_a_line_that_is_out_of_place():
    diagram = model(0).view()
    groups = diagram._figure.scene.groups
    place = next(i for i, group in enumerate(groups) if isinstance(group.subject, Link))
    groups[place] = Group([placed(m, 0, 12) for m in groups[place].marks], groups[place].subject)
    assert any("crosses" in fault for fault in misdrawn(diagram))


def test_a_view_with_too_many_boxes_is_refused_before_any_layout(monkeypatch):
    monkeypatch.setattr("modelviz.view.size_limit.MOST_BOXES", 20)
    monkeypatch.setattr("modelviz.layout.placing.run_graphviz.Graphviz.x_positions", math.nan)
    with pytest.raises(modelviz.ModelvizError, match=r"limit is 20\.\nLeave out --ops"):
        model(0).view(ops=True).to_svg()
